//! Creates, leases and deletes sessions.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use acp_agent::store::{Lease, SessionStore, StoreError};
use acp_agent::{async_trait, v1};
use tokio::time::Instant;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::database::{Database, Values};
use crate::lease::PostgresLease;
use crate::listing;
use crate::renewal::{Leases, Tenure};
use crate::tables::owner_key;

/// A holder whose client has just gone may still be closing the session, so wait a little.
const PATIENCE: Duration = Duration::from_secs(1);

// `claim` is a random number by which a repeated statement knows the lease that it took itself.
const CREATE: &str = "
INSERT INTO acp_sessions AS s (owner_hash, id_hash, claim, leased_until, owner)
VALUES (sha256($1), sha256($2), $3, clock_timestamp() + make_interval(secs => $4), $5)
ON CONFLICT (owner_hash, id_hash) DO UPDATE SET leased_until = excluded.leased_until
WHERE s.claim = $3
RETURNING number, fence";

const LEASE: &str = "
UPDATE acp_sessions
SET fence = fence + 1, claim = $3, leased_until = clock_timestamp() + make_interval(secs => $4)
WHERE owner_hash = sha256($1) AND id_hash = sha256($2)
    AND (leased_until <= clock_timestamp() OR claim = $3)
RETURNING number, fence";

const DELETE: &str = "
DELETE FROM acp_sessions
WHERE owner_hash = sha256($1) AND id_hash = sha256($2) AND leased_until <= clock_timestamp()
RETURNING number";

const SECONDS_LEFT: &str = "
SELECT extract(epoch FROM leased_until - clock_timestamp())::float8 FROM acp_sessions
WHERE owner_hash = sha256($1) AND id_hash = sha256($2)";

/// Sessions in a PostgreSQL database, for [`Server::store_in`](acp_agent::Server::store_in).
///
/// Clones share one pool. The Tokio runtime on which it connected renews its leases.
#[derive(Clone)]
pub struct PostgresStore {
    database: Arc<Database>,
    leases: Arc<Leases>,
    page_size: usize,
}

impl PostgresStore {
    pub(crate) fn new(database: Database, leases: Arc<Leases>, page_size: usize) -> Self {
        Self {
            database: Arc::new(database),
            leases,
            page_size,
        }
    }

    fn hold(&self, row: &Row) -> Box<dyn Lease> {
        let (session, fence) = (row.get(0), row.get(1));
        let renewal = self.leases.renew(Tenure { session, fence });
        Box::new(PostgresLease::new(self.database.clone(), renewal))
    }

    /// Runs a statement that needs a session to be free. Its first two values name the session.
    async fn when_free(&self, sql: &str, values: &Values<'_>) -> Result<Row, StoreError> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(row) = self.database.run(sql, values).await?.pop() {
                return Ok(row);
            }
            let rows = self.database.run(SECONDS_LEFT, &values[..2]).await?;
            let left: f64 = rows.first().ok_or(StoreError::NotFound)?.get(0);
            if Instant::now() > deadline {
                // A lease that has just ended is worth another try too.
                return Err(StoreError::Leased(Duration::from_secs_f64(left.max(0.001))));
            }
            tokio::time::sleep(PATIENCE / 10).await;
        }
    }
}

fn claim() -> i64 {
    RandomState::new().hash_one(()).cast_signed()
}

#[async_trait]
impl SessionStore for PostgresStore {
    async fn create(
        &self,
        owner: Option<&str>,
        id: &v1::SessionId,
    ) -> Result<Box<dyn Lease>, StoreError> {
        let readable = owner.map(|name| name.replace('\0', "\u{fffd}"));
        let values = [
            (&owner_key(owner) as _, Type::BYTEA),
            (&id.as_str().as_bytes() as _, Type::BYTEA),
            (&claim() as _, Type::INT8),
            (&self.leases.seconds() as _, Type::FLOAT8),
            (&readable as _, Type::TEXT),
        ];
        let rows = self.database.run(CREATE, &values).await?;
        rows.first()
            .map(|row| self.hold(row))
            .ok_or(StoreError::Exists)
    }

    async fn lease(
        &self,
        owner: Option<&str>,
        id: &v1::SessionId,
    ) -> Result<Box<dyn Lease>, StoreError> {
        let (owner, id) = (owner_key(owner), id.as_str().as_bytes());
        let values = [
            (&owner as _, Type::BYTEA),
            (&id as _, Type::BYTEA),
            (&claim() as _, Type::INT8),
            (&self.leases.seconds() as _, Type::FLOAT8),
        ];
        Ok(self.hold(&self.when_free(LEASE, &values).await?))
    }

    async fn list(
        &self,
        owner: Option<&str>,
        request: &v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse, StoreError> {
        listing::page(&self.database, owner, request, self.page_size).await
    }

    async fn delete(&self, owner: Option<&str>, id: &v1::SessionId) -> Result<(), StoreError> {
        let (owner, id) = (owner_key(owner), id.as_str().as_bytes());
        let name = [(&owner as _, Type::BYTEA), (&id as _, Type::BYTEA)];
        match self.when_free(DELETE, &name).await {
            Ok(_) | Err(StoreError::NotFound) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}
