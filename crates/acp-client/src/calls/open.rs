//! `session/new`, load and resume.

use std::sync::Arc;
use std::time::Duration;

use acp_peer::Call;
use acp_types::{Request, sharing, v1};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{close, start};
use crate::app::setup::SetupGuard;
use crate::connection::Connection;
use crate::context::History;
use crate::event::event;
use crate::run::Run;
use crate::sync::serial;
use crate::table::entry::{Attaching, Entry};
use crate::table::life::{Attempt, Life, Setback};
use crate::table::setup::Setup;
use crate::table::state::Table;
use crate::table::steps::Steps;
use crate::{Capability, Error, ErrorKind, Reopened, Result};

/// How often a session whose lease another process holds is asked for, as that may let go early.
const LEASE_POLL: Duration = Duration::from_secs(1);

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

/// Fits what the app gave to the agent, and lets the app's hooks add to it.
async fn prepare(
    connection: &Connection,
    run: &Run,
    given: v1::NewSessionRequest,
) -> Result<(Arc<Setup>, Option<SetupGuard>, v1::NewSessionRequest)> {
    let (setup, mut request) = Setup::fit(given, run.initialization(), connection.is_local())?;
    if connection.app.setup_hooks.is_empty() {
        return Ok((setup, None, request));
    }
    let agent = run.initialization().clone();
    let is_local = connection.is_local();
    let hooks = SetupGuard::new(agent, is_local, setup.given.clone());
    for hook in &connection.app.setup_hooks {
        hook(hooks.setup()).await?;
    }
    request.mcp_servers.extend(hooks.take_servers());
    Ok((setup, Some(hooks), request))
}

/// Creates a session, which may go on with the saved conversation of the session that it
/// `continues`. Returns its id and serial.
pub(crate) async fn create(
    connection: &Arc<Connection>,
    given: v1::NewSessionRequest,
    continues: Option<v1::SessionId>,
) -> Result<(v1::SessionId, u64)> {
    let run = start::running(connection).await?;
    let (setup, hooks, request) = prepare(connection, &run, given).await?;
    let (claim, claimed) = oneshot::channel();
    let (owner, answering) = (connection.clone(), run.clone());
    let hook = move |answer: &mut acp_peer::Result<v1::NewSessionResponse>| {
        let (run, mut bound) = (&answering, None);
        let work = owner.on_reader(|table, steps| {
            if let Ok(answer) = &answer {
                bound = Some(
                    bind(table, run, &answer.session_id, setup, steps).map(|entry| {
                        entry.set_hooks(hooks);
                        entry.report_opened(continues.map(|id| (id, Reopened::Fresh)), steps);
                        (entry.id.clone(), entry.serial)
                    }),
                );
            }
            table.early.request_answered();
            table.release_held(run, &owner.app.limits, steps);
            // The held updates came first, so where the answer speaks too, it has the last word.
            if let (Ok(answer), Some(Ok(_))) = (&answer, &bound)
                && let Some(entry) = table.sessions.get_mut(&answer.session_id)
            {
                entry.take_answer(answer.clone());
                entry.report_settings(steps);
            }
        });
        if let Some(bound) = bound {
            let _ = claim.send(bound.map(|session| {
                // Nobody else knows the id, so a session whose caller has gone is closed.
                scopeguard::guard(session, move |(id, serial)| {
                    if let Some((_, call)) = close::close(&owner, &id, serial, None) {
                        call.map(Call::detach).ok();
                    }
                })
            }));
        }
        work
    };
    let call = {
        let mut table = connection.table();
        let call = run.prepare(&request).on_response(hook).send();
        call.inspect(|_| table.early.request_sent())
    };
    run.answer(call).await?;
    let claimed = claimed.await.map_err(|_| Error::connection_closed())?;
    claimed.map(scopeguard::ScopeGuard::into_inner)
}

/// Enters a session that the agent has just created.
fn bind<'a>(
    table: &'a mut Table,
    run: &Run,
    id: &v1::SessionId,
    setup: Arc<Setup>,
    steps: &mut Steps,
) -> Result<&'a mut Entry> {
    let in_use = |entry: &Entry| entry.life.is_open() && !entry.scope.is_ended();
    if table.sessions.get(id).is_some_and(in_use) || table.subagents.get(id).is_some() {
        return Err(Error::new(
            ErrorKind::Decode,
            "the agent gave the new session the id of an open one; close that one first",
        ));
    }
    let mut life = Life::created();
    // A dying agent's last answers can be read after its run has ended.
    if run.scope.is_ended() {
        life.end_run(table.loss());
    }
    let scope = run.scope.session(id.clone(), setup.folders.clone());
    Ok(table.enter(Entry::new(id.clone(), life, scope, setup), steps))
}

/// How a stored session is opened, and what its replay is to the app.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    Resume,
    /// A load whose replay the app has asked for.
    Load,
    /// A load whose replay the app has had before.
    LoadAgain,
    /// A load of a shared session, which has gone on since the app last had its history.
    Rejoin,
}

impl Method {
    /// The ways to open a session whose history the app has, best first. A resume sends none.
    pub(crate) fn for_known(agent: &v1::InitializeResponse) -> impl Iterator<Item = Self> + use<> {
        let loads = Capability::LoadSession.is_in(agent);
        let rejoins = loads && sharing::is_announced(&agent.agent_capabilities);
        let resumes = Capability::ResumeSession.is_in(agent);
        let all = [
            (Self::Rejoin, rejoins),
            (Self::Resume, resumes && !rejoins),
            (Self::LoadAgain, loads && !rejoins),
        ];
        all.into_iter()
            .filter_map(|(method, has)| has.then_some(method))
    }

    pub(crate) fn reopened(self) -> Reopened {
        match self {
            Self::Resume => Reopened::Resumed,
            _ => Reopened::Loaded,
        }
    }

    fn history(self) -> History {
        match self {
            Self::Resume => History::Live,
            Self::Load => History::Replay,
            Self::LoadAgain | Self::Rejoin => History::Repeat,
        }
    }
}

/// On whose behalf a stored session is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The app's own load or resume.
    Open,
    /// The app goes on with a saved conversation.
    Reopen,
    /// The library's restore, which decides itself what a failure means.
    Restore(Attempt),
}

/// Loads or resumes a session, and returns its serial.
pub(crate) async fn attach(
    connection: &Arc<Connection>,
    run: &Arc<Run>,
    id: &v1::SessionId,
    given: v1::NewSessionRequest,
    method: Method,
    purpose: Purpose,
) -> Result<u64> {
    match method {
        Method::Resume => Capability::ResumeSession.require(run.initialization())?,
        _ => Capability::LoadSession.require(run.initialization())?,
    }
    let (setup, hooks, request) = prepare(connection, run, given).await?;
    let (attempt, is_restore) = match purpose {
        Purpose::Restore(attempt) => (attempt, true),
        _ => (Attempt(serial()), false),
    };
    let attach = Attach {
        connection,
        run,
        // A resume has the fields of a load, and so has its answer.
        request: carry!(request request => v1::LoadSessionRequest::new(id, "")),
        method,
        attempt,
        is_restore,
    };
    let attaching = Attaching {
        setup,
        hooks,
        puts_settings_back: is_restore && method != Method::Rejoin,
        reopened: (purpose == Purpose::Reopen).then(|| method.reopened()),
    };
    let begun = connection.change(|table, steps| {
        let life = match is_restore {
            true => table.awaiting(id, attempt)?.life,
            false => table.life_for_load(id, attempt)?,
        };
        Ok::<_, Error>(attach.send().map(|call| {
            let entry = table.begin_attach(run, id, life, method.history(), attaching, steps);
            let scope = &entry.scope;
            let started = || {
                event!(
                    scope,
                    ReplayStarted {
                        session_id: id.clone()
                    }
                )
            };
            match method {
                Method::Rejoin => steps.tell(scope, started()),
                Method::Load => steps.report(scope, started),
                Method::Resume | Method::LoadAgain => {}
            }
            (entry.serial, call)
        }))
    });
    let (serial, call) = run.settle(begun?).await?;
    if is_restore {
        return attach.answer(call).await.map(|()| serial);
    }

    let dropped = Error::new(ErrorKind::Cancelled, "the app gave up on the load");
    let mut unanswered = scopeguard::guard(Some(dropped), |cause| {
        connection.change(|table, steps| table.abandon(id, attempt, cause, steps));
    });
    let result = attach.answer(call).await;
    *unanswered = result.clone().err();
    match &result {
        // It is the app that is behind, and it still gets the whole replay.
        Err(error) if error.kind() == ErrorKind::Overloaded => *unanswered = None,
        Err(error) if error.kind() == ErrorKind::Timeout => {}
        // An answer has been seen to already, unless it was one that is retried.
        Err(error) => connection.change(|table, steps| {
            table.fail(id, attempt, Setback::Failed, error.clone().into(), steps);
        }),
        Ok(()) => {}
    }
    result.map(|()| serial)
}

struct Attach<'a> {
    connection: &'a Arc<Connection>,
    run: &'a Arc<Run>,
    request: v1::LoadSessionRequest,
    method: Method,
    attempt: Attempt,
    is_restore: bool,
}

impl Attach<'_> {
    /// Call this under the table's lock, so that the answer finds the table ready for it.
    fn send(&self) -> acp_peer::Result<Call<v1::LoadSessionResponse>> {
        let name = match self.method {
            Method::Resume => v1::ResumeSessionRequest::METHOD,
            _ => v1::LoadSessionRequest::METHOD,
        };
        let mut call = self.run.prepare_untyped(name, &self.request);
        if self.method == Method::Load {
            call = call.fenced();
        }
        let (connection, run) = (self.connection.clone(), self.run.clone());
        let (id, attempt, is_restore) = (
            self.request.session_id.clone(),
            self.attempt,
            self.is_restore,
        );
        let hook = move |answer: &mut acp_peer::Result<v1::LoadSessionResponse>| {
            connection.on_reader(|table, steps| match answer {
                Ok(answer) => {
                    let new = v1::NewSessionResponse::new(&id);
                    let answer =
                        carry!(answer.clone() => new; modes, config_options, meta, unknown);
                    table.accept(attempt, answer, steps);
                }
                Err(error)
                    if is_restore || error.remote().and_then(sharing::retry_after).is_some() => {}
                Err(error) => {
                    let failure = run.failure(error);
                    table.fail(&id, attempt, Setback::of(&failure), failure, steps);
                }
            })
        };
        call.on_response(hook).send()
    }

    /// Waits for the answer. While another process holds the session's lease, it asks again, until
    /// that lease would have run out had its holder died.
    async fn answer(&self, call: Call<v1::LoadSessionResponse>) -> Result<()> {
        let (connection, mut call, mut deadline) = (self.connection, Ok(call), None);
        loop {
            let answer = self.run.answer(call);
            let result = match self.method {
                Method::Load => connection.order.behind(answer).await,
                _ => answer.await,
            };
            let Err(error) = result else {
                return Ok(());
            };
            let Some(left) = error.remote().and_then(sharing::retry_after) else {
                return Err(error);
            };
            let wait = left.min(connection.app.limits.lease_wait);
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + wait + LEASE_POLL);
            if Instant::now() >= deadline {
                return Err(error);
            }
            let pause = left.clamp(LEASE_POLL / 20, LEASE_POLL);
            let _ = tokio::time::timeout(pause, self.run.scope.ended()).await;
            let mut table = connection.table();
            table.awaiting(&self.request.session_id, self.attempt)?;
            call = self.send();
        }
    }
}
