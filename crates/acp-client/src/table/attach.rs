//! What the beginning and the end of a load, resume or restore do to a session's entry.

use std::mem;

use acp_types::{ErrorCode, v1};

use super::entry::{Attaching, Entry};
use super::life::{Attempt, Life, Setback};
use super::state::Table;
use super::steps::Steps;
use crate::context::History;
use crate::run::{Failure, Run};
use crate::{Context, Error, ErrorKind, Result};

impl Setback {
    pub(crate) fn of(failure: &Failure) -> Self {
        let Failure::Known(error) = failure else {
            return Self::Unanswered;
        };
        match error.remote().map(|remote| remote.code()) {
            Some(ErrorCode::RESOURCE_NOT_FOUND) => Self::NotStored,
            Some(
                ErrorCode::INVALID_PARAMS
                | ErrorCode::INVALID_REQUEST
                | ErrorCode::METHOD_NOT_FOUND
                | ErrorCode::AUTH_REQUIRED,
            ) => Self::Rejected,
            Some(_) => Self::Failed,
            None => Self::Unanswered,
        }
    }
}

impl Table {
    /// The session, if the outcome of `attempt` still counts for it.
    pub(crate) fn awaiting(&mut self, id: &v1::SessionId, attempt: Attempt) -> Result<&mut Entry> {
        let entry = self.sessions.get_mut(id);
        let entry = entry.filter(|entry| entry.life.awaits(attempt));
        entry.ok_or_else(Error::session_closed)
    }

    /// The life that the app's load or resume would give the session, or why it may not go out.
    pub(crate) fn life_for_load(&self, id: &v1::SessionId, attempt: Attempt) -> Result<Life> {
        self.subagents.refuse(id)?;
        let Some(entry) = self.sessions.get(id).filter(|entry| entry.life.is_open()) else {
            return Ok(Life::opening(attempt));
        };
        let mut life = entry.life;
        if entry.turns.is_running() || !life.reload(attempt, entry.is_needed()) {
            return Err(Error::misuse(
                "the session is in a turn or being opened; cancel that, or wait for it",
            ));
        }
        Ok(life)
    }

    /// Gives a session whose load or resume has gone out a new scope in which to take its replay.
    /// Its subagents and terminals end, and its settings are put aside.
    pub(crate) fn begin_attach(
        &mut self,
        run: &Run,
        id: &v1::SessionId,
        life: Life,
        history: History,
        attaching: Attaching,
        steps: &mut Steps,
    ) -> &mut Entry {
        let scope = run
            .scope
            .session(id.clone(), attaching.setup.folders.clone());
        if self
            .sessions
            .get(id)
            .is_some_and(|entry| entry.life.is_open())
        {
            self.end_scopes(id, steps);
        } else {
            let setup = attaching.setup.clone();
            self.enter(Entry::new(id.clone(), life, scope.clone(), setup), steps);
        }
        let entry = self.sessions.get_mut(id).expect("it was open, or entered");
        let replaced = Error::new(ErrorKind::Cancelled, "another load has taken its place");
        entry.end_replay(Err(replaced.into()), steps);
        entry.wanted.get_or_insert(mem::take(&mut entry.settings));
        let cx = Context {
            history,
            ..Context::new(scope.clone())
        };
        if let Some(hooks) = &attaching.hooks {
            hooks.set_context(Context::new(scope.clone()));
        }
        entry.replay = cx.is_replay().then_some(cx);
        (entry.life, entry.scope, entry.history) = (life, scope, history);
        entry.attaching = Some(attaching);
        entry
    }

    /// Enters a session in place of any earlier one of that id, whose turns still get their ends.
    pub(crate) fn enter(&mut self, mut entry: Entry, steps: &mut Steps) -> &mut Entry {
        let id = entry.id.clone();
        if self
            .sessions
            .get(&id)
            .is_some_and(|old| !old.life.is_closed())
        {
            self.release(&id, steps);
        }
        if let Some(earlier) = self.sessions.remove(&id) {
            entry.turns = earlier.turns;
        }
        steps.changed.push(id.clone());
        self.sessions.entry(id).or_insert(entry)
    }

    /// The agent has accepted a load or a resume.
    pub(crate) fn accept(
        &mut self,
        attempt: Attempt,
        answer: v1::NewSessionResponse,
        steps: &mut Steps,
    ) {
        let id = answer.session_id.clone();
        let Ok(entry) = self.awaiting(&id, attempt) else {
            return;
        };
        let Some(attaching) = entry.attaching.take() else {
            return;
        };
        entry.history = History::Live;
        entry.end_replay(Ok(()), steps);
        entry.take_answer(answer);
        entry.setup = attaching.setup;
        entry.set_hooks(attaching.hooks);
        entry.report_opened(attaching.reopened.map(|way| (id.clone(), way)), steps);
        if !attaching.puts_settings_back {
            entry.wanted = None;
            self.succeed(&id, attempt, steps);
        }
    }

    /// The session is ready, unless the agent has ended since it said so.
    pub(crate) fn succeed(&mut self, id: &v1::SessionId, attempt: Attempt, steps: &mut Steps) {
        let loss = self.loss();
        let Ok(entry) = self.awaiting(id, attempt) else {
            return;
        };
        if let Some(wanted) = entry.wanted.take() {
            entry.settings.fill_in(wanted);
        }
        entry.life.succeed(attempt);
        if entry.scope.is_ended() {
            entry.life.end_run(loss);
            entry.hooks = None;
        }
        entry.report_settings(steps);
        steps.changed.push(id.clone());
    }

    /// A load, resume or restore has failed for good.
    pub(crate) fn fail(
        &mut self,
        id: &v1::SessionId,
        attempt: Attempt,
        setback: Setback,
        failure: Failure,
        steps: &mut Steps,
    ) {
        let loss = self.loss();
        let run = self.run.clone().filter(|run| run.is_usable());
        let Ok(entry) = self.awaiting(id, attempt) else {
            return;
        };
        let was_restore = entry.life.is_restoring();
        let was_sent = entry.attaching.take().is_some();
        entry.life.fail(attempt, setback);
        let run_has_ended = was_sent && entry.scope.is_ended();
        if run_has_ended {
            entry.life.end_run(loss);
        }
        // The replay of a request that was given up can still come.
        entry.history = match setback == Setback::Unanswered && entry.history != History::Live {
            true => History::Repeat,
            false => History::Live,
        };
        entry.end_replay(Err(failure.clone()), steps);
        // What waits behind the app's own load is sent or restores, unless the agent has ended.
        if !entry.life.is_ready() && (was_restore || run_has_ended || entry.life.is_closed()) {
            entry.fail_waiting(&failure);
        }
        let life = entry.life;
        steps.changed.push(id.clone());
        match run.filter(|_| life.may_be_held()) {
            _ if life.is_closed() => self.release(id, steps),
            Some(run) => self.take_back(&run, id, was_sent, steps),
            None if was_sent => self.end_scopes(id, steps),
            None => {}
        }
    }

    /// Puts a session back as it was before a load or a resume that has come to nothing.
    fn take_back(&mut self, run: &Run, id: &v1::SessionId, was_sent: bool, steps: &mut Steps) {
        if was_sent {
            self.end_scopes(id, steps);
        }
        let Some(entry) = self.sessions.get_mut(id) else {
            return;
        };
        if entry.scope.is_ended() {
            entry.scope = run.scope.session(id.clone(), entry.setup.folders.clone());
            let hooks = entry.hooks.take();
            entry.set_hooks(hooks);
        }
        if entry.life.is_ready() {
            entry.history = History::Live;
            if let Some(wanted) = entry.wanted.take() {
                entry.settings = wanted;
            }
        }
    }

    /// The caller of a load or a resume no longer waits. With a `cause`, the app is told so, and
    /// what may still come of the replay is marked for it to skip.
    pub(crate) fn abandon(
        &mut self,
        id: &v1::SessionId,
        attempt: Attempt,
        cause: Option<Error>,
        steps: &mut Steps,
    ) {
        let Ok(entry) = self.awaiting(id, attempt) else {
            return;
        };
        entry.life.abandon(attempt);
        if !entry.life.is_open() {
            entry.fail_waiting(&Error::session_closed().into());
        }
        if let Some(cause) = cause.filter(|_| entry.replay.is_some()) {
            entry.history = History::Repeat;
            entry.end_replay(Err(cause.into()), steps);
        }
        steps.changed.push(id.clone());
    }
}
