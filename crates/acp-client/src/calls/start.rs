//! Starting the agent, watching over that run, and starting it again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use acp_peer::{Config, JsonRpcPeer, Noise};
use acp_types::{Request, sharing, v1};
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use crate::app::order::{AppCall, Ticket};
use crate::connection::Connection;
use crate::event::event;
use crate::run::Run;
use crate::scope::Scope;
use crate::serve::Incoming;
use crate::{Context, Error, ErrorKind, Event, Result};

/// The pauses between dials double from the first to the last of these.
const DIAL_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(8)];

/// The agent, initialized. It is started if it does not run.
pub(crate) async fn running(connection: &Arc<Connection>) -> Result<Arc<Run>> {
    if let Some(run) = connection.table().usable_run()? {
        return Ok(run);
    }
    start_unless_running(connection).await
}

/// Boxed, so that each call's future need not hold all that a start takes.
fn start_unless_running(connection: &Arc<Connection>) -> BoxFuture<'_, Result<Arc<Run>>> {
    Box::pin(async move {
        let mut restarts = connection.restarts.lock().await;
        if let Some(run) = connection.table().usable_run()? {
            return Ok(run);
        }
        let (previous, rejoins) = {
            let table = connection.table();
            (table.run.clone(), table.rejoins)
        };
        if let Some(previous) = &previous {
            let reason = previous.end_reason().await;
            if !connection.launcher.can_relaunch() {
                return Err(reason);
            }
            // For a shared agent, a dial that gets nowhere is no restart: the network may be down.
            if !previous.is_excused() && (previous.is_initialized() || !rejoins) {
                count_restart(connection, &mut restarts, &reason)?;
                if rejoins {
                    previous.excuse();
                }
            }
            // What is left of the old process may still hold the lock on a stored session.
            previous.end_process().await;
            previous.read_to_end().await;
        }
        start(connection).await
    })
}

/// Like [`running`], but dials again and again for a while, and tells the app how that goes.
pub(crate) async fn redial(connection: &Arc<Connection>) -> Result<Arc<Run>> {
    let began = Instant::now();
    let mut given_up = connection.redial.lock().await;
    let lost = {
        let table = connection.table();
        match (table.usable_run()?, &table.run, &*given_up) {
            (Some(run), ..) => return Ok(run),
            (_, _, Some((when, error))) if *when >= began => return Err(error.clone()),
            (_, run, _) => run.clone().ok_or_else(Error::connection_closed)?,
        }
    };
    let (scope, reason) = (&lost.scope, lost.end_reason().await);
    lost.read_to_end().await;
    if reason.is_final() {
        return Err(reason);
    }
    tell(connection, scope, event!(scope, LinkDown { reason }));

    let mut pause = DIAL_PAUSES[0];
    let error = loop {
        let error = match running(connection).await {
            Ok(run) => {
                tell(connection, &run.scope, event!(run.scope, LinkUp {}));
                return Ok(run);
            }
            Err(error) => error,
        };
        let is_hopeless = error.is_final() || error.kind() == ErrorKind::VersionMismatch;
        if is_hopeless || began.elapsed() >= connection.app.limits.redial_window {
            break error;
        }
        tokio::time::sleep(pause).await;
        pause = DIAL_PAUSES[1].min(pause * 2);
    };
    *given_up = Some((Instant::now(), error.clone()));
    let (cx, reason) = (Context::new(scope.clone()), error.clone());
    connection.call_app(disconnected(cx, reason));
    Err(error)
}

fn disconnected(cx: Context, reason: Error) -> AppCall {
    Box::new(|client| Box::pin(async move { client.disconnected(cx, &reason).await }))
}

fn tell(connection: &Arc<Connection>, scope: &Arc<Scope>, event: Event) {
    connection.change(|_, steps| steps.tell(scope, event));
}

fn count_restart(
    connection: &Connection,
    restarts: &mut VecDeque<Instant>,
    reason: &Error,
) -> Result<()> {
    let limits = &connection.app.limits;
    restarts.retain(|at| at.elapsed() < limits.restart_window);
    if restarts.len() < limits.restarts {
        restarts.push_back(Instant::now());
        return Ok(());
    }
    let error = Error::new(
        ErrorKind::RestartLimit,
        format!(
            "the agent has ended again after {} restarts within {:?}; fix the cause, or wait and \
             try again",
            limits.restarts, limits.restart_window
        ),
    );
    Err(match reason.exit() {
        Some(exit) => error.with_exit(exit.clone()),
        None => error,
    })
}

async fn start(connection: &Arc<Connection>) -> Result<Arc<Run>> {
    let run = launch(connection).await?;
    // A start that fails, or that its caller gives up, leaves no agent behind.
    let unfinished = scopeguard::guard((), |()| {
        connection.hang_up(&run);
        drop(run.end_process());
    });
    let answer = Arc::new(initialize(connection, &run).await?);
    connection.change(|table, steps| {
        table.rejoins =
            connection.launcher.is_dialled() && sharing::is_announced(&answer.agent_capabilities);
        table.initialization = Some(answer.clone());
        steps.report(&run.scope, || {
            event!(
                run.scope,
                Connected {
                    initialization: Box::new((*answer).clone())
                }
            )
        });
        run.set_initialization(answer);
    });
    scopeguard::ScopeGuard::into_inner(unfinished);
    Ok(run)
}

async fn launch(connection: &Arc<Connection>) -> Result<Arc<Run>> {
    let app = &connection.app;
    let (mut transport, process) = connection.launcher.launch(app).await?;
    let outage = transport.outage.take();
    if let Some(tap) = app.tap.clone() {
        transport = transport.tap(move |direction, line| tap(direction, line));
    }
    let config = Config::new()
        .limits(app.limits.peer.clone())
        .noise(Noise::Skip);

    // The lock keeps a close from passing between the check and the run's entry in the table.
    let mut table = connection.table();
    if table.closed {
        return Err(Error::connection_closed());
    }
    let (last_ticket, read) = oneshot::channel();
    JsonRpcPeer::start(transport, config, |peer| {
        let scope = Scope::for_run(connection.origin.clone());
        let run = Arc::new(Run::new(peer.clone(), process, scope, &app.limits));
        table.run = Some(run.clone());
        let supervisor = supervise(connection.clone(), run.clone(), outage, read);
        connection.spawn(Box::pin(supervisor));
        Incoming::new(connection.clone(), run, last_ticket)
    });
    table.run.clone().ok_or_else(Error::connection_closed)
}

async fn initialize(connection: &Connection, run: &Arc<Run>) -> Result<v1::InitializeResponse> {
    let patience = connection.app.limits.initialize_timeout;
    let request = connection.app.offer(connection.launcher.is_local());
    let call = run
        .peer
        .prepare_untyped(v1::InitializeRequest::METHOD, &request)
        .send();
    let Ok(answer) = tokio::time::timeout(patience, run.answer::<Value>(call)).await else {
        return Err(Error::new(
            ErrorKind::Timeout,
            format!(
                "the agent did not answer `initialize` within {patience:?}; check that the command \
                 starts it in ACP mode, or allow more time"
            ),
        ));
    };
    read_initialization(&answer?)
}

/// Reads the version first: under another version, the rest may have any shape.
fn read_initialization(answer: &Value) -> Result<v1::InitializeResponse> {
    let version = v1::ProtocolVersion::deserialize(&answer["protocolVersion"]).ok();
    let version = version.and_then(|version| serde_json::json!(version).as_u64());
    let version = answer["protocolVersion"].as_u64().or(version);
    if let Some(version) = version.filter(|version| *version != 1) {
        let remedy = if version > 1 { "this app" } else { "the agent" };
        return Err(Error::new(
            ErrorKind::VersionMismatch,
            format!(
                "the agent speaks version {version} of the protocol and this app version 1; \
                 update {remedy}"
            ),
        ));
    }
    v1::InitializeResponse::deserialize(answer).map_err(|error| {
        Error::new(
            ErrorKind::Decode,
            format!(
                "the answer to `initialize` is not valid ({error}); check that the command starts \
                 an ACP agent"
            ),
        )
    })
}

/// Tells the app of a run's outages, and in the end why it is over, after all that it sent.
async fn supervise(
    connection: Arc<Connection>,
    run: Arc<Run>,
    outage: Option<watch::Receiver<Option<String>>>,
    last_ticket: oneshot::Receiver<Ticket>,
) {
    let scope = &run.scope;
    tokio::select! {
        biased;
        () = scope.ended() => {}
        Some(()) = report_outages(&connection, scope, outage) => {}
    }
    let reason = run.diagnose().await;
    run.finish().await;
    if let (Ok(ticket), true) = (last_ticket.await, run.is_initialized()) {
        let cx = Context::new(scope.clone());
        ticket.spend_on(disconnected(cx, reason)).await;
    }
}

/// Returns only once the transport has nothing more to tell.
async fn report_outages(
    connection: &Arc<Connection>,
    scope: &Arc<Scope>,
    outage: Option<watch::Receiver<Option<String>>>,
) -> Option<()> {
    let (mut outage, mut was_down) = (outage?, false);
    loop {
        outage.changed().await.ok()?;
        let reason = outage.borrow_and_update().clone();
        match (std::mem::replace(&mut was_down, reason.is_some()), reason) {
            (false, Some(why)) => {
                let why = format!("the link to the agent is down ({why}); reconnecting");
                let reason = Error::new(ErrorKind::Closed, why);
                tell(connection, scope, event!(scope, LinkDown { reason }));
            }
            (true, None) => tell(connection, scope, event!(scope, LinkUp {})),
            _ => {}
        }
    }
}
