//! The table itself: finding a session, and ending one or all.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use acp_types::v1;

use super::early::Early;
use super::entry::Entry;
use super::life::Loss;
use super::steps::Steps;
use super::subagents::Subagents;
use crate::event::event;
use crate::run::Run;
use crate::scope::Scope;
use crate::{Context, Error, ErrorKind, Limits, Result};

#[derive(Default)]
pub(crate) struct Table {
    /// The latest run of the agent, which may still be starting or already over.
    pub(crate) run: Option<Arc<Run>>,
    /// The latest answer to `initialize`.
    pub(crate) initialization: Option<Arc<v1::InitializeResponse>>,
    /// The agent is dialled and shares its sessions, so they go on when a connection is lost.
    pub(crate) rejoins: bool,
    pub(crate) closed: bool,
    pub(crate) sessions: HashMap<v1::SessionId, Entry>,
    pub(crate) subagents: Subagents,
    pub(crate) early: Early,
    /// URL elicitations that the agent may yet complete, by a hash of their ids.
    pub(crate) open_urls: VecDeque<u64>,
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
            .filter(|entry| entry.serial == serial && entry.life.is_open())
            .ok_or_else(Error::session_closed)
    }

    /// The scope of a session or subagent that `run` names, and whether its work is cancelled.
    pub(crate) fn find(&self, run: &Run, id: &v1::SessionId) -> Option<(Arc<Scope>, bool)> {
        let (scope, cancelled, root) = match self.sessions.get(id) {
            Some(entry) => (&entry.scope, entry.turns.is_cancelled(), Some(entry)),
            None => {
                let child = self.subagents.get(id)?;
                let root = self.sessions.get(&child.root);
                (&child.scope, child.is_cancelled(), root)
            }
        };
        let closing = root.is_none_or(|root| !root.life.is_open());
        (scope.run == run.scope.key).then(|| (scope.clone(), cancelled || closing))
    }

    /// Takes note of an update and gives its context, or `None` if the session is unknown. What it
    /// adds to `steps` belongs after the update.
    pub(crate) fn route(
        &mut self,
        run: &Run,
        notification: &v1::SessionNotification,
        limits: &Limits,
        steps: &mut Steps,
    ) -> Option<Context> {
        let id = &notification.session_id;
        let (scope, history) = match self.sessions.get_mut(id) {
            Some(entry) if entry.scope.run == run.scope.key => {
                (entry.scope.clone(), entry.note(&notification.update, steps))
            }
            _ => {
                let child = self.subagents.get(id)?;
                (child.scope.clone(), self.sessions.get(&child.root)?.history)
            }
        };
        if let v1::SessionUpdate::SubagentUpdate(update) = &notification.update {
            let sessions = &mut self.sessions;
            self.subagents
                .note(&scope, update, history, sessions, limits, steps);
        }
        Some(Context {
            scope,
            history,
            size: 0,
        })
    }

    /// Passes on, in order, the held updates that need no longer be held.
    pub(crate) fn release_held(&mut self, run: &Run, limits: &Limits, steps: &mut Steps) {
        for (update, size) in self.early.take() {
            let place = steps.calls.len();
            let cx = match self.route(run, &update, limits, steps) {
                Some(cx) => cx,
                None if self.early.is_holding() => {
                    self.early.hold(update, size, limits);
                    continue;
                }
                None => Context::new(run.scope.clone()),
            };
            steps.pass_on(place, cx.sized(size), update);
        }
    }

    /// Cancels the running turn, whoever prompted it, and the app's own if that waits at the agent.
    pub(crate) fn cancel(&mut self, id: &v1::SessionId, meta: Option<v1::Meta>, steps: &mut Steps) {
        let Some(entry) = self.sessions.get_mut(id) else {
            return;
        };
        if let Some(turn) = &mut entry.turns.active {
            turn.cancelled = true;
        }
        if let Some(turn) = &mut entry.turns.others {
            turn.cancelled = true;
        }
        entry.note_cancel(steps);
        let scope = entry.scope.clone();
        self.send_cancel(&scope, meta);
    }

    /// The answers to withdrawn questions are queued under the table's lock, and so follow this.
    pub(crate) fn send_cancel(&self, scope: &Scope, meta: Option<v1::Meta>) {
        if let (Some(run), Some(id)) = (self.run_of(scope), &scope.session_id) {
            let mut cancel = v1::CancelNotification::new(id.clone());
            cancel.meta = meta;
            // It fails only on a closed connection, which ends the turn as well.
            let _ = run.peer.notify_now(&cancel);
        }
    }

    /// Ends the scopes of a session and of its subagents, and forgets the latter.
    pub(crate) fn end_scopes(&mut self, id: &v1::SessionId, steps: &mut Steps) {
        let Some(entry) = self.sessions.get_mut(id) else {
            return;
        };
        steps.end(&entry.scope);
        for descendant in entry.descendants.drain() {
            self.subagents.remove(&descendant, steps);
        }
        let unseen = "this client has lost sight of the turn, which may go on";
        entry.end_others_turn(Err(Error::new(ErrorKind::Closed, unseen)), steps);
    }

    /// Lets go of all that a closed session holds. Its entry goes once its turn is answered.
    pub(crate) fn release(&mut self, id: &v1::SessionId, steps: &mut Steps) {
        self.end_scopes(id, steps);
        let Some(entry) = self.sessions.get_mut(id) else {
            return;
        };
        let closed = Error::session_closed().into();
        entry.life.release();
        (entry.hooks, entry.attaching) = (None, None);
        entry.fail_waiting(&closed);
        entry.end_replay(Err(closed), steps);
        let session_id = id.clone();
        steps.report(&entry.scope, || {
            event!(entry.scope, SessionClosed { session_id })
        });
        steps.changed.push(id.clone());
    }

    /// What the end of a run means for its sessions.
    pub(crate) fn loss(&self) -> Loss {
        match self.rejoins && !self.closed {
            true => Loss::Cut,
            false => Loss::Ended,
        }
    }

    /// Takes note that a run is over. Its sessions stay, to be restored.
    pub(crate) fn end_run(&mut self, run: &Run, steps: &mut Steps) {
        if !run.scope.end() {
            return;
        }
        self.open_urls.clear();
        let loss = self.loss();
        let on_run = |entry: &&mut Entry| entry.scope.run == run.scope.key;
        let mut ids = Vec::new();
        for entry in self.sessions.values_mut().filter(on_run) {
            entry.life.end_run(loss);
            entry.hooks = None;
            ids.push((entry.serial, entry.id.clone()));
        }
        // Oldest first, whatever the order of the map.
        ids.sort_unstable_by_key(|(serial, _)| *serial);
        for (_, id) in ids {
            self.end_scopes(&id, steps);
            steps.changed.push(id);
        }
    }
}
