//! Binding a session on the reader, as its `session/new`, load or resume is answered.

use std::mem;
use std::sync::Arc;

use acp_peer::{Call, Work};
use acp_types::{Request, v1};
use tokio::sync::oneshot;

use crate::app::setup::SetupGuard;
use crate::connection::run::{Failure, Run};
use crate::connection::shared::Shared;
use crate::connection::steps::{Step, Steps};
use crate::connection::table::{Entry, Phase, Table};
use crate::serve::context::History;
use crate::session::closing;
use crate::session::scope::Scope;
use crate::session::setup::{Setup, bind_hooks, run_hooks};
use crate::{Capability, Context, Error, ErrorKind, Result};

/// Copies the fields that the three requests, or their three answers, have in common.
macro_rules! carry {
    ($from:expr => $to:expr; $($field:ident),*) => {{
        let (from, mut to) = ($from, $to);
        $(to.$field = from.$field;)*
        to
    }};
    (request $from:expr => $to:expr) => {
        carry!($from => $to; cwd, additional_directories, mcp_servers, system_prompt, meta, unknown)
    };
}
pub(crate) use carry;

/// Creates a session, and returns its id and serial.
pub(crate) async fn create(
    shared: &Arc<Shared>,
    request: v1::NewSessionRequest,
) -> Result<(v1::SessionId, u64)> {
    let run = shared.run().await?;
    let (setup, mut request) = Setup::fit(request, &run)?;
    let guard = run_hooks(shared, &run, &setup, &mut request.mcp_servers).await?;
    let (claim, claimed) = oneshot::channel();
    let hook = {
        let (shared, run) = (shared.clone(), run.clone());
        move |answer: &mut acp_peer::Result<v1::NewSessionResponse>| {
            let (bound, work) = created(&shared, &run, setup, guard, answer.as_ref().ok());
            if let Some(bound) = bound {
                let _ = claim.send(bound.map(|session| {
                    // Nobody else knows the id, so a session whose caller has gone is closed.
                    scopeguard::guard(session, move |(id, serial)| {
                        if let Some((_, call)) = closing::close(&shared, &id, serial, None) {
                            call.map(Call::detach).ok();
                        }
                    })
                }));
            }
            work
        }
    };
    let call = {
        let mut table = shared.table();
        let call = run.prepare(&request).on_response(hook).send();
        call.inspect(|_| table.early.request_sent())
    };
    run.answer(call).await?;
    let claimed = claimed.await.map_err(|_| Error::connection_closed())?;
    claimed.map(scopeguard::ScopeGuard::into_inner)
}

fn created(
    shared: &Arc<Shared>,
    run: &Run,
    setup: Arc<Setup>,
    guard: Option<SetupGuard>,
    answer: Option<&v1::NewSessionResponse>,
) -> (Option<Result<(v1::SessionId, u64)>>, Work) {
    let mut steps = Steps::default();
    let mut table = shared.table();
    let bound = answer.map(|answer| table.bind(shared, run, &answer.session_id, setup, &mut steps));
    table.new_session_answered(run, &shared.registry.limits, &mut steps);
    // The held updates came first, so where the answer speaks too, it has the last word.
    if let (Some(answer), Some(Ok(_))) = (answer, &bound)
        && let Some(entry) = table.sessions.get_mut(&answer.session_id)
    {
        entry.take_answer(answer.clone());
        bind_hooks(guard, &entry.scope);
    }
    drop(table);
    (bound, steps.into_work(shared, run))
}

/// The two ways to open a session that the agent has stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Load,
    Resume,
}

/// Loads or resumes a session for the app, and returns its serial.
pub(crate) async fn reopen(
    shared: &Arc<Shared>,
    id: &v1::SessionId,
    request: v1::NewSessionRequest,
    way: Way,
) -> Result<u64> {
    if way == Way::Load {
        shared.lane.refuse_if_current()?;
    }
    let run = shared.run().await?;
    let attach = Attach::new(shared, &run, id, request, way).await?;
    let (serial, call) = shared.change(|table, steps| {
        table.refuse_subagent(id)?;
        if table.sessions.get(id).is_some_and(Entry::is_busy) {
            return Err(Error::misuse(
                "the session is in a turn or being opened; cancel that, or wait for it",
            ));
        }
        Ok(attach.send(table, Phase::Opening, steps))
    })?;
    match way {
        Way::Load => shared.lane.behind(run.answer(call)).await?,
        Way::Resume => run.answer(call).await?,
    };
    Ok(serial)
}

/// A load or a resume that has passed the gate.
pub(crate) struct Attach {
    shared: Arc<Shared>,
    run: Arc<Run>,
    id: v1::SessionId,
    setup: Arc<Setup>,
    request: v1::LoadSessionRequest,
    guard: Option<SetupGuard>,
    way: Way,
}

impl Attach {
    pub(crate) async fn new(
        shared: &Arc<Shared>,
        run: &Arc<Run>,
        id: &v1::SessionId,
        request: v1::NewSessionRequest,
        way: Way,
    ) -> Result<Self> {
        match way {
            Way::Load => Capability::LoadSession.require(run.initialization())?,
            Way::Resume => Capability::ResumeSession.require(run.initialization())?,
        }
        let (setup, mut request) = Setup::fit(request, run)?;
        let guard = run_hooks(shared, run, &setup, &mut request.mcp_servers).await?;
        Ok(Self {
            guard,
            shared: shared.clone(),
            run: run.clone(),
            id: id.clone(),
            setup,
            request: carry!(request request => v1::LoadSessionRequest::new(id, "")),
            way,
        })
    }

    /// Sends the request, and gives the session a new scope in which to take its replay.
    /// `phase` says on whose behalf: the app's (`Opening`) or the library's (`Restoring`).
    pub(crate) fn send(
        mut self,
        table: &mut Table,
        phase: Phase,
        steps: &mut Steps,
    ) -> (u64, acp_peer::Result<Call<v1::LoadSessionResponse>>) {
        let guard = self.guard.take();
        let Self { run, id, setup, .. } = &self;
        let scope = run.scope.session(id.clone(), setup.folders.clone());
        // A resume has the fields of a load, and so has its answer.
        let (method, history) = match (self.way, phase) {
            (Way::Resume, _) => (v1::ResumeSessionRequest::METHOD, History::Live),
            (Way::Load, Phase::Restoring) => (v1::LoadSessionRequest::METHOD, History::Repeat),
            (Way::Load, _) => (v1::LoadSessionRequest::METHOD, History::Replay),
        };
        let attached = Attached {
            shared: self.shared.clone(),
            run: run.clone(),
            cx: Context {
                history,
                ..Context::new(scope.clone())
            },
            setup: setup.clone(),
            was_live: table
                .sessions
                .get(id)
                .is_some_and(|entry| entry.phase == Phase::Live),
        };
        let mut call = run.prepare_untyped(method, &self.request);
        if history == History::Replay {
            call = call.fenced();
        }
        let id_for_hook = id.clone();
        let call = call.on_response(move |answer| attached.answered(id_for_hook, answer));
        let call = match call.send() {
            Ok(call) => call,
            Err(error) => return (0, Err(error)),
        };

        bind_hooks(guard, &scope);
        let entry = match table.sessions.get(id) {
            Some(entry) if entry.is_open() => table.rescope(id, scope, steps),
            _ => Some(table.replace(id, Entry::new(scope, setup.clone(), phase), steps)),
        };
        let serial = entry.map_or(0, |entry| {
            entry.phase = phase;
            entry.history = history;
            entry.serial
        });
        (serial, Ok(call))
    }
}

/// What the answer to an [`Attach`] needs.
struct Attached {
    shared: Arc<Shared>,
    run: Arc<Run>,
    cx: Context,
    setup: Arc<Setup>,
    was_live: bool,
}

impl Attached {
    fn answered(
        self,
        id: v1::SessionId,
        answer: &acp_peer::Result<v1::LoadSessionResponse>,
    ) -> Work {
        let answer = answer.clone().map_err(|error| self.run.failure(&error));
        let mut steps = Steps::default();
        if self.cx.is_replay() {
            let result = answer.as_ref().map(drop).map_err(Failure::clone);
            steps.push(Step::LoadEnded(self.cx.clone(), result));
        }

        let mut table = self.shared.table();
        let entry = table.sessions.get_mut(&id);
        if let Some(entry) = entry.filter(|entry| Arc::ptr_eq(&entry.scope, &self.cx.scope)) {
            entry.history = History::Live;
            let by_app = entry.phase == Phase::Opening;
            match answer {
                Ok(answer) => {
                    let new = v1::NewSessionResponse::new(&id);
                    entry.take_answer(carry!(answer => new; modes, config_options, meta, unknown));
                    entry.setup = self.setup;
                    if by_app {
                        entry.wanted = None;
                        entry.go_live();
                    }
                }
                // A refusal leaves a live session as it was.
                Err(Failure::Known(_)) if by_app && self.was_live => {
                    let scope = self
                        .run
                        .scope
                        .session(id.clone(), entry.setup.folders.clone());
                    if let Some(entry) = table.rescope(&id, scope, &mut steps) {
                        entry.settings = entry.wanted.take().unwrap_or_default();
                        entry.go_live();
                    }
                }
                Err(failure) => {
                    if by_app {
                        // A session that was lost can still be restored as it was.
                        let was_open = entry.response.is_some();
                        entry.phase = if was_open { Phase::Lost } else { Phase::Closed };
                        entry.fail_waiting(&failure);
                    }
                    table.end_scopes(&id, &mut steps);
                }
            }
            table.advance(&self.shared, &id, &mut steps);
        }
        drop(table);
        steps.into_work(&self.shared, &self.run)
    }
}

impl Entry {
    fn is_busy(&self) -> bool {
        matches!(self.phase, Phase::Opening | Phase::Restoring) || self.turns.is_running()
    }

    fn take_answer(&mut self, answer: v1::NewSessionResponse) {
        self.settings.take_answer(&answer);
        self.response = Some(Arc::new(answer));
    }
}

impl Table {
    /// Enters a session that the agent has just created.
    fn bind(
        &mut self,
        shared: &Arc<Shared>,
        run: &Run,
        id: &v1::SessionId,
        setup: Arc<Setup>,
        steps: &mut Steps,
    ) -> Result<(v1::SessionId, u64)> {
        let in_use = |entry: &Entry| entry.is_open() && !entry.scope.is_ended();
        if self.sessions.get(id).is_some_and(in_use) || self.subagents.contains_key(id) {
            return Err(Error::new(
                ErrorKind::Decode,
                "the agent gave the new session the id of an open one; close that one first",
            ));
        }
        let scope = run.scope.session(id.clone(), setup.folders.clone());
        let entry = self.replace(id, Entry::new(scope, setup, Phase::Opening), steps);
        entry.go_live();
        let serial = entry.serial;
        self.advance(shared, id, steps);
        Ok((id.clone(), serial))
    }

    /// Enters a session in place of any earlier one of that id, whose turns still get their ends.
    fn replace(&mut self, id: &v1::SessionId, mut entry: Entry, steps: &mut Steps) -> &mut Entry {
        self.end_scopes(id, steps);
        if let Some(mut earlier) = self.sessions.remove(id) {
            earlier.fail_waiting(&Error::session_closed().into());
            entry.turns = earlier.turns;
        }
        self.sessions.entry(id.clone()).or_insert(entry)
    }

    /// Starts an open session afresh. Its subagents and terminals end, and its settings are put
    /// aside for the case that it has to be restored.
    fn rescope(
        &mut self,
        id: &v1::SessionId,
        scope: Arc<Scope>,
        steps: &mut Steps,
    ) -> Option<&mut Entry> {
        self.end_scopes(id, steps);
        let entry = self.sessions.get_mut(id)?;
        entry.scope = scope;
        let settings = mem::take(&mut entry.settings);
        entry.wanted.get_or_insert(settings);
        Some(entry)
    }
}
