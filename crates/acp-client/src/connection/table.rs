//! The sessions of a connection, behind its one lock.
//!
//! Whatever the agent says changes this table on the reader, in wire order. Whatever the app
//! says is queued for the wire under the same lock as the change that it makes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use acp_types::v1;
use tokio::sync::oneshot;

use crate::connection::run::{Failure, Run};
use crate::connection::steps::Steps;
use crate::serve::context::History;
use crate::session::early::Early;
use crate::session::queue::Turns;
use crate::session::scope::{Scope, serial};
use crate::session::settings::Settings;
use crate::session::setup::Setup;
use crate::session::subagent::Child;
use crate::{Context, Error, Limits, Result};

#[derive(Default)]
pub(crate) struct Table {
    /// The latest run of the agent, which may still be starting or already over.
    pub(crate) run: Option<Arc<Run>>,
    /// The latest answer to `initialize`.
    pub(crate) initialization: Option<Arc<v1::InitializeResponse>>,
    pub(crate) closed: bool,
    pub(crate) sessions: HashMap<v1::SessionId, Entry>,
    pub(crate) subagents: HashMap<v1::SessionId, Child>,
    pub(crate) early: Early,
    /// URL elicitations that the agent may yet complete.
    pub(crate) open_urls: VecDeque<v1::ElicitationId>,
}

pub(crate) struct Entry {
    /// Tells this session from an earlier one with the same id, whose handles may still exist.
    pub(crate) serial: u64,
    /// Until it ends, the session is known to the table's run.
    pub(crate) scope: Arc<Scope>,
    pub(crate) phase: Phase,
    pub(crate) history: History,
    pub(crate) setup: Arc<Setup>,
    /// The agent's answer to the latest setup, whatever the method.
    pub(crate) response: Option<Arc<v1::NewSessionResponse>>,
    /// What the agent last reported.
    pub(crate) settings: Settings,
    /// What was in force when the session was lost, until it is in force again.
    pub(crate) wanted: Option<Settings>,
    pub(crate) turns: Turns,
    pub(crate) descendants: Vec<v1::SessionId>,
    /// Calls other than prompts that wait for the session to be live.
    pub(crate) waiters: Vec<oneshot::Sender<Result<(), Failure>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The app's load or resume is unanswered.
    Opening,
    Live,
    /// The agent no longer has the session as the app left it. The next call restores it.
    Lost,
    Restoring,
    /// `session/close` is unanswered.
    Closing,
    /// Kept only until the cancelled turn is answered, to refuse its late questions.
    Closed,
}

impl Entry {
    pub(crate) fn new(scope: Arc<Scope>, setup: Arc<Setup>, phase: Phase) -> Self {
        Self {
            serial: serial(),
            scope,
            phase,
            history: History::Live,
            setup,
            response: None,
            settings: Settings::default(),
            wanted: None,
            turns: Turns::default(),
            descendants: Vec::new(),
            waiters: Vec::new(),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        !matches!(self.phase, Phase::Closing | Phase::Closed)
    }

    /// Takes note that the agent has the session as the app wants it, unless it has ended since.
    pub(crate) fn go_live(&mut self) {
        self.phase = if self.scope.is_ended() {
            Phase::Lost
        } else {
            Phase::Live
        };
    }

    /// The modes and options that the next prompt will run with.
    pub(crate) fn effective_settings(&self) -> &Settings {
        self.wanted.as_ref().unwrap_or(&self.settings)
    }

    /// Nobody has prompted during a restore, so a message then is an echo: some agents confirm in
    /// words each setting that is put back, as they did the first time.
    fn history_of(&self, update: &v1::SessionUpdate) -> History {
        use v1::SessionUpdate::{AgentMessageChunk, AgentThoughtChunk, UserMessageChunk};

        match (self.phase, update) {
            (
                Phase::Restoring,
                UserMessageChunk(_) | AgentMessageChunk(_) | AgentThoughtChunk(_),
            ) => History::Repeat,
            _ => self.history,
        }
    }

    /// Fails all that waits for the session.
    pub(crate) fn fail_waiting(&mut self, failure: &Failure) {
        self.turns.fail_waiting(failure);
        for waiter in self.waiters.drain(..) {
            let _ = waiter.send(Err(failure.clone()));
        }
    }
}

impl Table {
    /// The run, if calls can go to it now.
    pub(crate) fn usable_run(&self) -> Result<Option<Arc<Run>>> {
        if self.closed {
            return Err(Error::connection_closed());
        }
        Ok(self.run.clone().filter(|run| run.is_usable()))
    }

    /// The run that knows the session of `scope`.
    pub(crate) fn run_of(&self, scope: &Scope) -> Option<Arc<Run>> {
        self.run.clone().filter(|_| !scope.is_ended())
    }

    /// The session that a handle stands for.
    pub(crate) fn open_entry(&mut self, id: &v1::SessionId, serial: u64) -> Result<&mut Entry> {
        if self.closed {
            return Err(Error::connection_closed());
        }
        self.sessions
            .get_mut(id)
            .filter(|entry| entry.serial == serial && entry.is_open())
            .ok_or_else(Error::session_closed)
    }

    /// The scope of a session or subagent that `run` names, and whether its work is cancelled.
    pub(crate) fn find(&self, run: &Run, id: &v1::SessionId) -> Option<(Arc<Scope>, bool)> {
        let (scope, cancelled) = match self.sessions.get(id) {
            Some(entry) => (&entry.scope, entry.turns.is_cancelled() || !entry.is_open()),
            None => {
                let child = self.subagents.get(id)?;
                let closing = self
                    .sessions
                    .get(&child.root)
                    .is_none_or(|root| !root.is_open());
                (&child.scope, child.is_cancelled() || closing)
            }
        };
        (scope.run == run.scope.key).then(|| (scope.clone(), cancelled))
    }

    /// Takes note of an update and gives its context, or `None` if the session is unknown.
    pub(crate) fn route(
        &mut self,
        run: &Run,
        notification: &v1::SessionNotification,
        limits: &Limits,
    ) -> Option<Context> {
        let id = &notification.session_id;
        let (scope, history) = match self.sessions.get_mut(id) {
            Some(entry) if entry.scope.run == run.scope.key => {
                entry.settings.note(&notification.update);
                (entry.scope.clone(), entry.history_of(&notification.update))
            }
            _ => {
                let child = self.subagents.get(id)?;
                (child.scope.clone(), self.sessions.get(&child.root)?.history)
            }
        };
        if let v1::SessionUpdate::SubagentUpdate(update) = &notification.update {
            self.note_subagent(&scope, update, history, limits);
        }
        Some(Context {
            scope,
            history,
            size: 0,
        })
    }

    /// Ends the scopes of a session and of its subagents, and forgets the latter.
    pub(crate) fn end_scopes(&mut self, id: &v1::SessionId, steps: &mut Steps) {
        let Some(entry) = self.sessions.get_mut(id) else {
            return;
        };
        steps.end(&entry.scope);
        for descendant in entry.descendants.drain(..) {
            if let Some(child) = self.subagents.remove(&descendant) {
                steps.end(&child.scope);
            }
        }
    }

    /// Takes note that a run is over. Its sessions stay, to be restored.
    pub(crate) fn end_run(&mut self, run: &Run, steps: &mut Steps) {
        if !run.scope.end() {
            return;
        }
        self.open_urls.clear();
        for (_, child) in self.subagents.drain() {
            steps.end(&child.scope);
        }
        for entry in self.sessions.values_mut() {
            steps.end(&entry.scope);
            entry.descendants.clear();
            if entry.phase == Phase::Live {
                entry.phase = Phase::Lost;
            }
        }
    }
}
