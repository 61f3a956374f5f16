//! The users that a server and its clones serve, and how their connections are ended.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{Keeper, Sessions};
use crate::routes::Routes;
use crate::session::LinkId;
use crate::signal::Signal;
use crate::table::Table;
use crate::unwind::Lock;
use crate::{Limits, task};

pub(crate) struct Host {
    is_shared: bool,
    /// `None` once the server has been shut down.
    users: Lock<Option<HashMap<Option<Arc<str>>, User>>>,
    /// Every connection has ended, after a shutdown.
    stopped: Signal,
}

#[derive(Default)]
struct User {
    quota: Option<Arc<Semaphore>>,
    /// Lives while the user has a connection or an open session.
    shared: Weak<Sessions>,
    links: HashMap<LinkId, Arc<Lifeline>>,
}

/// The host's hold on one connection.
struct Lifeline {
    sessions: Arc<Sessions>,
    hang_up: Signal,
    ended: Signal,
}

/// A connection's place among its user's. Dropping it says that the connection has ended.
pub(crate) struct Admission {
    host: Arc<Host>,
    id: LinkId,
    lifeline: Arc<Lifeline>,
}

impl Host {
    pub(crate) fn new(is_shared: bool) -> Arc<Self> {
        Arc::new(Self {
            is_shared,
            users: Lock::new(Some(HashMap::new())),
            stopped: Signal::default(),
        })
    }

    /// Takes a connection for `owner`, unless the server has been shut down.
    pub(crate) fn admit(
        self: &Arc<Self>,
        owner: Option<Arc<str>>,
        routes: &Arc<Routes>,
        keeper: Option<&'static dyn Keeper>,
        limits: Limits,
    ) -> Option<Admission> {
        static LAST_LINK: AtomicU64 = AtomicU64::new(0);
        let id = LAST_LINK.fetch_add(1, Relaxed) + 1;
        let mut users = self.users.lock();
        let users = users.as_mut()?;
        if users.len() == users.capacity() {
            users.retain(|_, user| !user.links.is_empty() || user.shared.strong_count() > 0);
        }
        let user = users.entry(owner.clone()).or_default();
        if owner.is_some() && user.quota.is_none() {
            let permits = limits.user_sessions.min(Semaphore::MAX_PERMITS);
            user.quota = Some(Arc::new(Semaphore::new(permits)));
        }
        let sessions = user.shared.upgrade().unwrap_or_else(|| {
            Arc::new(Sessions {
                table: Table::new(limits, self.is_shared),
                routes: routes.clone(),
                keeper,
                owner,
                quota: user.quota.clone(),
            })
        });
        if self.is_shared {
            user.shared = Arc::downgrade(&sessions);
        }
        let lifeline = Arc::new(Lifeline {
            sessions,
            hang_up: Signal::default(),
            ended: Signal::default(),
        });
        user.links.insert(id, lifeline.clone());
        Some(Admission {
            host: self.clone(),
            id,
            lifeline,
        })
    }

    pub(crate) async fn end_user(&self, name: &str) {
        let name = Some(Arc::from(name));
        let user = self.users.lock().as_mut().and_then(|it| it.remove(&name));
        all(end(user, Duration::ZERO)).await;
    }

    pub(crate) async fn shutdown(self: &Arc<Self>, grace: Duration) {
        let users = self.users.lock().take();
        if let Some(users) = users {
            let (ending, host) = (end(users.into_values(), grace), self.clone());
            // A task, so that a caller who stops waiting leaves no connection half ended.
            let stop = async move {
                all(ending).await;
                host.stopped.trip();
            };
            task::spawn(&Handle::current(), Box::pin(stop));
        }
        self.stopped.wait().await;
    }
}

/// Ends each table of sessions, and the connections that reach it.
fn end(users: impl IntoIterator<Item = User>, grace: Duration) -> Vec<JoinHandle<()>> {
    let mut ending = Vec::new();
    let mut start = |sessions: Arc<Sessions>, links| {
        sessions.table.stop();
        if grace.is_zero() {
            sessions.table.cancel_all();
        }
        let job = Box::pin(wind_down(sessions, links, grace));
        ending.push(task::spawn(&Handle::current(), job));
    };
    for user in users {
        let links = user.links.into_values();
        match user.shared.upgrade() {
            Some(shared) => start(shared, links.collect()),
            None => links.for_each(|link| start(link.sessions.clone(), vec![link])),
        }
    }
    ending
}

async fn all(tasks: Vec<JoinHandle<()>>) {
    for task in tasks {
        let _ = task.await;
    }
}

async fn wind_down(sessions: Arc<Sessions>, links: Vec<Arc<Lifeline>>, grace: Duration) {
    let (table, limits) = (&sessions.table, sessions.table.limits());
    // What a step takes at most, unless the store or a client has stopped answering.
    let patience = limits.cancel_grace.saturating_add(limits.peer.grace);
    let _ = timeout(grace, table.idle()).await;
    table.cancel_all();
    let _ = timeout(patience, table.idle()).await;
    links.iter().for_each(|link| link.hang_up.trip());
    let all_ended = async {
        for link in &links {
            link.ended.wait().await;
        }
        table.emptied().await;
    };
    let _ = timeout(patience.saturating_mul(3), all_ended).await;
    drop(table.drain());
}

impl Admission {
    pub(crate) fn id(&self) -> LinkId {
        self.id
    }

    pub(crate) fn sessions(&self) -> &Arc<Sessions> {
        &self.lifeline.sessions
    }

    /// Waits until the app wants this connection ended.
    pub(crate) async fn revoked(&self) {
        self.lifeline.hang_up.wait().await;
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let owner = &self.lifeline.sessions.owner;
        if let Some(user) = self
            .host
            .users
            .lock()
            .as_mut()
            .and_then(|it| it.get_mut(owner))
        {
            user.links.remove(&self.id);
        }
        self.lifeline.ended.trip();
    }
}
