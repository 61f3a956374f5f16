//! Renews all the leases of a store with one statement, and finds those that are lost.
//!
//! A lease that has run out is lost only once another holder has taken it. So after an outage of any
//! length, a session that nobody else wanted simply goes on.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::MissedTickBehavior;
use tokio_postgres::types::Type;

use crate::database::Database;

const RENEW: &str = "
UPDATE acp_sessions s SET leased_until = clock_timestamp() + make_interval(secs => $3)
FROM unnest($1, $2) AS held (number, fence)
WHERE s.number = held.number AND s.fence = held.fence
RETURNING s.number, s.fence";

/// One holder's time with one session.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Tenure {
    pub(crate) session: i64,
    pub(crate) fence: i64,
}

pub(crate) struct Leases {
    time: Duration,
    /// Dropping a sender tells its holder that the lease is gone.
    held: Mutex<HashMap<Tenure, watch::Sender<()>>>,
}

impl Leases {
    pub(crate) fn start(database: Database, time: Duration) -> Arc<Self> {
        let held = Mutex::default();
        let leases = Arc::new(Self { time, held });
        tokio::spawn(keep_renewing(Arc::downgrade(&leases), database, time / 3));
        leases
    }

    pub(crate) fn seconds(&self) -> f64 {
        self.time.as_secs_f64()
    }

    pub(crate) fn renew(self: &Arc<Self>, tenure: Tenure) -> Renewal {
        let (sender, ended) = watch::channel(());
        self.held().insert(tenure, sender);
        let leases = self.clone();
        Renewal {
            tenure,
            leases,
            ended,
        }
    }

    fn held(&self) -> MutexGuard<'_, HashMap<Tenure, watch::Sender<()>>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn renew_all(&self, database: &Database) {
        let mut tenures: HashSet<Tenure> = self.held().keys().copied().collect();
        if tenures.is_empty() {
            return;
        }
        let columns = tenures.iter().map(|it| (it.session, it.fence));
        let (sessions, fences): (Vec<_>, Vec<_>) = columns.unzip();
        let values = [
            (&sessions as _, Type::INT8_ARRAY),
            (&fences as _, Type::INT8_ARRAY),
            (&self.seconds() as _, Type::FLOAT8),
        ];
        let renewed = match database.run(RENEW, &values).await {
            Ok(rows) => rows,
            Err(failure) => return tracing::warn!(cause = failure.cause(), "cannot renew leases"),
        };
        for row in renewed {
            let (session, fence) = (row.get(0), row.get(1));
            tenures.remove(&Tenure { session, fence });
        }
        self.held().retain(|tenure, _| !tenures.contains(tenure));
    }
}

async fn keep_renewing(leases: Weak<Leases>, database: Database, period: Duration) {
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        match leases.upgrade() {
            Some(leases) => leases.renew_all(&database).await,
            None => return,
        }
    }
}

/// Has one lease renewed until it ends or this is dropped.
pub(crate) struct Renewal {
    pub(crate) tenure: Tenure,
    leases: Arc<Leases>,
    ended: watch::Receiver<()>,
}

impl Renewal {
    pub(crate) fn end(&self) {
        self.leases.held().remove(&self.tenure);
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended.has_changed().is_err()
    }

    pub(crate) async fn ended(&self) {
        let _ = self.ended.clone().changed().await;
    }
}

impl Drop for Renewal {
    fn drop(&mut self) {
        self.end();
    }
}
