//! One session's records: queued in memory, committed under its fencing number, read back.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use acp_agent::async_trait;
use acp_agent::store::{Batch, Lease, StoreError};
use tokio::time::Instant;
use tokio_postgres::types::Type;

use crate::database::{Database, Failure};
use crate::renewal::{Renewal, Tenure};
use crate::tables::cwd_key;

/// The size of a row of `acp_records` at most, and about that of a read.
const PAGE_BYTES: i32 = 256 << 10;
/// Batches are written together until they reach this size.
const WRITE_BYTES: usize = 1 << 20;

/// Appends `$4` at `$3` if the fence and the position are both current. It waits for the disk even
/// on a server that is set not to.
const APPEND: &str = "
WITH session AS (
    UPDATE acp_sessions
    SET length = length + octet_length($4), info = $5, cwd_hash = sha256($6),
        updated_at = greatest(clock_timestamp(), updated_at + interval '1 microsecond')
    WHERE number = $1 AND fence = $2 AND length = $3
    RETURNING updated_at
), records AS (
    INSERT INTO acp_records (session, position, written_at, bytes)
    SELECT $1, $3 + skipped, updated_at, substring($4 FROM skipped + 1 FOR $7)
    FROM session, generate_series(0, octet_length($4) - 1, $7) AS skipped
)
SELECT CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
FROM session";

const LENGTH: &str = "SELECT length FROM acp_sessions WHERE number = $1 AND fence = $2";

const READ: &str = "
SELECT substring(bytes FROM greatest($2 - position, 0)::integer + 1) FROM acp_records
WHERE session = $1 AND position < $2 + $3
    AND position >= (SELECT max(position) FROM acp_records WHERE session = $1 AND position <= $2)
ORDER BY position";

const RELEASE: &str = "
UPDATE acp_sessions SET fence = fence + 1, claim = 0, leased_until = 'epoch'
WHERE number = $1 AND fence = $2";

pub(crate) struct PostgresLease {
    database: Arc<Database>,
    renewal: Renewal,
    queue: Mutex<VecDeque<Write>>,
    /// Held through a commit. It has the latest failure and its time, so that commits which waited
    /// for that attempt share its outcome instead of each waiting as long again.
    committing: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

/// Whole batches that one statement writes.
#[derive(Clone)]
struct Write {
    position: i64,
    /// It grows only until the first attempt, so that each attempt sends the same.
    records: Arc<Vec<u8>>,
    is_attempted: bool,
    info: String,
    cwd: Vec<u8>,
}

impl Write {
    fn end(&self) -> i64 {
        self.position + self.records.len() as i64
    }
}

impl PostgresLease {
    pub(crate) fn new(database: Arc<Database>, renewal: Renewal) -> Self {
        Self {
            database,
            renewal,
            queue: Mutex::default(),
            committing: tokio::sync::Mutex::default(),
        }
    }

    fn queue(&self) -> MutexGuard<'_, VecDeque<Write>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_write(&self, before: i64) -> Option<Write> {
        let mut queue = self.queue();
        let write = queue.front_mut().filter(|it| it.position < before)?;
        write.is_attempted = true;
        Some(write.clone())
    }

    /// Whether the records are in the database, through this attempt or an earlier one.
    async fn write(&self, write: &Write) -> Result<bool, Failure> {
        let Tenure { session, fence } = self.renewal.tenure;
        let values = [
            (&session as _, Type::INT8),
            (&fence as _, Type::INT8),
            (&write.position as _, Type::INT8),
            (&*write.records as _, Type::BYTEA),
            (&write.info as _, Type::TEXT),
            (&write.cwd as _, Type::BYTEA),
            (&PAGE_BYTES as _, Type::INT4),
        ];
        let appended = self.database.send(write.records.len(), APPEND, &values);
        if !appended.await?.is_empty() {
            return Ok(true);
        }
        let rows = self.database.run(LENGTH, &values[..2]).await?;
        Ok(rows.first().map(|row| row.get(0)) == Some(write.end()))
    }
}

#[async_trait]
impl Lease for PostgresLease {
    fn append(&self, batch: Batch<'_>) -> Result<(), StoreError> {
        if self.renewal.has_ended() {
            return Err(StoreError::Lost);
        }
        let info = serde_json::to_string(batch.info()).map_err(io::Error::from)?;
        let cwd = cwd_key(&batch.info().cwd);
        let mut queue = self.queue();
        match queue.back_mut() {
            Some(last) if !last.is_attempted && last.records.len() < WRITE_BYTES => {
                Arc::make_mut(&mut last.records).extend_from_slice(batch.records());
                (last.info, last.cwd) = (info, cwd);
            }
            _ => queue.push_back(Write {
                position: batch.position().cast_signed(),
                records: batch.records().to_vec().into(),
                is_attempted: false,
                info,
                cwd,
            }),
        }
        Ok(())
    }

    async fn commit(&self) -> Result<(), StoreError> {
        if self.renewal.has_ended() {
            return Err(StoreError::Lost);
        }
        let Some(end) = self.queue().back().map(Write::end) else {
            return Ok(());
        };
        let called = Instant::now();
        let mut last_failure = self.committing.lock().await;
        while let Some(write) = self.next_write(end) {
            if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > called) {
                return Err(failure.clone().into());
            }
            match self.write(&write).await {
                Ok(true) => drop(self.queue().pop_front()),
                // Another holder has the session, or the database has gone back to an earlier state.
                Ok(false) => {
                    self.renewal.end();
                    return Err(StoreError::Lost);
                }
                Err(failure) => {
                    *last_failure = Some((Instant::now(), failure.clone()));
                    return Err(failure.into());
                }
            }
        }
        Ok(())
    }

    async fn read(&self, position: u64) -> Result<Vec<u8>, StoreError> {
        let values = [
            (&self.renewal.tenure.session as _, Type::INT8),
            (&position.cast_signed() as _, Type::INT8),
            (&PAGE_BYTES as _, Type::INT4),
        ];
        let rows = self.database.run(READ, &values).await?;
        Ok(Vec::from_iter(rows.iter().map(|row| row.get::<_, &[u8]>(0))).concat())
    }

    async fn release(&self) {
        self.renewal.end();
        let Tenure { session, fence } = self.renewal.tenure;
        let values = [(&session as _, Type::INT8), (&fence as _, Type::INT8)];
        if let Err(failure) = self.database.run(RELEASE, &values).await {
            tracing::warn!(cause = failure.cause(), "a lease was left to run out");
        }
    }

    async fn lost(&self) {
        self.renewal.ended().await;
    }
}
