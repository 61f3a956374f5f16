//! The lifetime of a session on one run of the agent, which handlers observe without a lock.

use std::any::Any;
use std::collections::HashMap;
use std::iter;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use acp_types::v1;
use tokio::sync::Notify;

use crate::AgentEntry;
use crate::sync::{lock, serial};

/// Names one session on one run of one agent, uniquely within this process.
///
/// Session ids alone do not: two agents may choose the same one, and an id outlives a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContextKey(pub(crate) u64);

/// What all scopes of a connection share.
pub(crate) struct Origin {
    /// What the app's handles hold, for them alone to look into.
    pub(crate) owner: Weak<dyn Any + Send + Sync>,
    /// An agent that has a name reports every event.
    pub(crate) name: Option<String>,
    pub(crate) entry: Option<AgentEntry>,
}

/// A session, a subagent, or (without an id) all else that happens on one run of the agent.
pub(crate) struct Scope {
    pub(crate) key: ContextKey,
    /// The key of the scope of the run itself.
    pub(crate) run: ContextKey,
    pub(crate) origin: Arc<Origin>,
    pub(crate) session_id: Option<v1::SessionId>,
    pub(crate) parent: Option<Arc<Scope>>,
    pub(crate) folders: Arc<[PathBuf]>,
    pub(crate) terminal_news: Mutex<HashMap<v1::TerminalId, TerminalNews>>,
    reported_cwd: Mutex<Option<PathBuf>>,
    ended: AtomicBool,
    /// The running turn is cancelled, and has yet to end.
    cancelled: AtomicBool,
    /// A question is withdrawn once this differs from what it was when the question was read.
    /// It changes only under the table's lock, under which answers are sent too.
    epoch: AtomicU64,
    withdrawal: Notify,
}

/// What a terminal has done that the app has yet to hear of.
#[derive(Default)]
pub(crate) struct TerminalNews {
    pub(crate) output: String,
    pub(crate) truncated: bool,
    pub(crate) exit_status: Option<v1::TerminalExitStatus>,
}

impl Scope {
    pub(crate) fn for_run(origin: Arc<Origin>) -> Self {
        let key = ContextKey(serial());
        Self {
            key,
            run: key,
            origin,
            session_id: None,
            parent: None,
            folders: Arc::new([]),
            terminal_news: Mutex::default(),
            reported_cwd: Mutex::new(None),
            ended: AtomicBool::new(false),
            cancelled: AtomicBool::new(false),
            epoch: AtomicU64::new(0),
            withdrawal: Notify::new(),
        }
    }

    pub(crate) fn session(&self, id: v1::SessionId, folders: Arc<[PathBuf]>) -> Arc<Self> {
        Arc::new(Self {
            run: self.run,
            // A dying agent's last answers can be read after its run has ended.
            ended: AtomicBool::new(self.is_ended()),
            session_id: Some(id),
            folders,
            ..Self::for_run(self.origin.clone())
        })
    }

    pub(crate) fn child(self: &Arc<Self>, id: v1::SessionId) -> Arc<Self> {
        Arc::new(Self {
            run: self.run,
            session_id: Some(id),
            parent: Some(self.clone()),
            folders: self.folders.clone(),
            ..Self::for_run(self.origin.clone())
        })
    }

    /// This scope, its parent, and so on up to a session of the app's.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |scope| scope.parent.as_deref())
    }

    pub(crate) fn cwd(&self) -> Option<PathBuf> {
        self.lineage()
            .find_map(|scope| lock(&scope.reported_cwd).clone())
            .or_else(|| self.folders.first().cloned())
    }

    pub(crate) fn report_cwd(&self, cwd: Option<PathBuf>) {
        *lock(&self.reported_cwd) = cwd;
    }

    pub(crate) fn is_ended(&self) -> bool {
        self.ended.load(Ordering::SeqCst)
    }

    /// Ends the scope, and says whether it was still going.
    pub(crate) fn end(&self) -> bool {
        let was_ended = self.ended.swap(true, Ordering::SeqCst);
        self.withdraw_questions();
        !was_ended
    }

    pub(crate) async fn ended(&self) {
        self.until(|| self.is_ended()).await;
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::SeqCst)
    }

    pub(crate) fn set_cancelled(&self, cancelled: bool) {
        self.cancelled.store(cancelled, Ordering::SeqCst);
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::SeqCst)
    }

    pub(crate) fn withdraw_questions(&self) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
        self.withdrawal.notify_waiters();
    }

    /// Resolves once the questions that were read in `epoch` are withdrawn.
    pub(crate) async fn withdrawn(&self, epoch: u64) {
        self.until(|| self.epoch() != epoch).await;
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        loop {
            // Made before the check, so that a withdrawal right after the check still wakes it.
            let withdrawal = self.withdrawal.notified();
            if holds() {
                return;
            }
            withdrawal.await;
        }
    }
}
