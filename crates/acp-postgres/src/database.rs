//! Runs one statement on a pooled connection, and tries again while the trouble may pass.
//!
//! A statement whose answer was lost may have been applied, so each one in this crate is harmless
//! to repeat. None is prepared: that takes one round trip, works behind a transaction pooler, and
//! keeps the driver from logging the values.

use std::error::Error;
use std::time::Duration;
use std::{fmt, io, iter};

use acp_agent::store::StoreError;
use deadpool_postgres::{Manager, Object, Pool, PoolError};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(crate) type Values<'a> = [(&'a (dyn ToSql + Sync), Type)];

pub(crate) struct Database {
    pool: Pool,
    timeout: Duration,
}

impl Database {
    pub(crate) fn new(manager: Manager, connections: usize, timeout: Duration) -> Self {
        let pool = Pool::builder(manager).max_size(connections).build();
        let pool = pool.expect("only the pool's own timeouts can be set wrongly");
        Self { pool, timeout }
    }

    pub(crate) async fn run(&self, sql: &str, values: &Values<'_>) -> Result<Vec<Row>, Failure> {
        self.send(0, sql, values).await
    }

    /// Like [`run`](Self::run), with the time to send this many `bytes`.
    pub(crate) async fn send(
        &self,
        bytes: usize,
        sql: &str,
        values: &Values<'_>,
    ) -> Result<Vec<Row>, Failure> {
        let timeout = self.timeout + Duration::from_secs(bytes as u64 >> 20);
        let mut cause = format!("no answer within {timeout:?}");
        let attempts = async {
            loop {
                match self.attempt(sql, values).await {
                    Err(failure) if failure.may_pass => cause = failure.cause.0,
                    outcome => return outcome,
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        };
        let outcome = tokio::time::timeout(timeout, attempts).await;
        outcome.unwrap_or_else(|_| {
            // After a failover the idle connections are as dead, and each would cost a timeout.
            self.pool.retain(|_, _| false);
            Err(Failure::unreachable(cause))
        })
    }

    async fn attempt(&self, sql: &str, values: &Values<'_>) -> Result<Vec<Row>, Failure> {
        let connection = self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => Failure::from(error),
            error => Failure::unreachable(error.to_string()),
        })?;
        let mut in_use = InUse(Some(connection));
        let connection = in_use.0.as_ref().expect("it was just put there");
        let rows = connection.query_typed(sql, values).await?;
        in_use.0 = None;
        Ok(rows)
    }
}

/// Keeps a connection out of the pool if its statement failed or was given up.
struct InUse(Option<Object>);

impl Drop for InUse {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

/// Its own text is for the user, and its source for whoever runs the agent.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    may_pass: bool,
    cause: Cause,
}

#[derive(Clone, Debug)]
struct Cause(String);

impl Failure {
    fn unreachable(cause: String) -> Self {
        let (may_pass, cause) = (true, Cause(cause));
        Self { may_pass, cause }
    }

    pub(crate) fn cause(&self) -> &str {
        &self.cause.0
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            return Self::unreachable(describe(&error));
        };
        // The connection, a conflict, too many connections, a shutdown, and a former primary.
        let passing = ["08", "40", "53300", "57P", "25006"];
        let code = refusal.code().code();
        Self {
            may_pass: passing.iter().any(|class| code.starts_with(class)),
            // Its detail may quote a row.
            cause: Cause(format!("{} ({code})", refusal.message())),
        }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        tracing::warn!(cause = failure.cause(), "a statement failed");
        io::Error::other(failure).into()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.may_pass {
            true => "the database is out of reach; try again shortly",
            false => "the database refused; the agent's log says why",
        })
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.cause)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Cause {}

/// The driver's own text names only the kind of error.
pub(crate) fn describe(error: &tokio_postgres::Error) -> String {
    let chain = iter::successors(Some(error as &dyn Error), |&error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}
