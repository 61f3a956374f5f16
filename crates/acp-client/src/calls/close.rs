//! Closing and deleting a session.

use std::sync::Arc;

use acp_peer::Call;
use acp_types::v1;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::start;
use crate::connection::Connection;
use crate::run::Run;
use crate::table::state::Table;
use crate::table::steps::Steps;
use crate::{Capability, Error, Result};

type Sent = (Arc<Run>, acp_peer::Result<Call<v1::CloseSessionResponse>>);

/// Closes a session. If that takes a request to the agent, it is returned.
pub(crate) fn close(
    connection: &Arc<Connection>,
    id: &v1::SessionId,
    serial: u64,
    meta: Option<v1::Meta>,
) -> Option<Sent> {
    connection.change(|table, steps| {
        let scope = table.open_entry(id, serial).ok()?.scope.clone();
        wind_down(table, id, steps);
        let run = table.run_of(&scope);
        let run = run.filter(|run| Capability::CloseSession.is_in(run.initialization()));
        let sent = run.map(|run| {
            let mut request = v1::CloseSessionRequest::new(id);
            request.meta = meta;
            let mut call = run.prepare(&request);
            // In a handler nobody waits for it: it has dropped its `new_session`.
            if !connection.order.is_current() {
                call = call.fenced();
            }
            let (answer, answered) = oneshot::channel();
            let overdue = release_if_overdue(connection.clone(), id.clone(), serial, answered);
            connection.spawn(Box::pin(overdue));
            let (connection, id) = (connection.clone(), id.clone());
            let call = call.on_response(move |_| {
                drop(answer);
                connection.on_reader(|table, steps| release(table, &id, serial, steps))
            });
            let call = call.send();
            (run, call)
        });
        if !matches!(sent, Some((_, Ok(_)))) {
            table.release(id, steps);
        }
        sent
    })
}

/// The agent's answer may be waiting for one of the session's terminals, which only the release
/// ends. Dropping the sender of `answered` calls this off.
async fn release_if_overdue(
    connection: Arc<Connection>,
    id: v1::SessionId,
    serial: u64,
    answered: oneshot::Receiver<()>,
) {
    let grace = connection.app.limits.shutdown_grace;
    if timeout(grace, answered).await.is_err() {
        connection.change(|table, steps| release(table, &id, serial, steps));
    }
}

/// Deletes a stored session, and forgets it here once the agent has agreed.
pub(crate) async fn delete(
    connection: &Arc<Connection>,
    request: v1::DeleteSessionRequest,
) -> Result<v1::DeleteSessionResponse> {
    let (connection, id) = (connection.clone(), request.session_id.clone());
    let run = start::running(&connection).await?;
    Capability::DeleteSession.require(run.initialization())?;
    connection.table().subagents.refuse(&id)?;
    let call = run.prepare(&request).on_response(move |answer| {
        connection.on_reader(|table, steps| {
            if let (Ok(_), Some(entry)) = (answer, table.sessions.get(&id)) {
                let serial = entry.serial;
                wind_down(table, &id, steps);
                release(table, &id, serial, steps);
            }
        })
    });
    let call = call.send();
    run.answer(call).await
}

/// Takes no more calls for the session, and cancels all of the app's that is open in it and below
/// it. A turn that someone else runs goes on.
fn wind_down(table: &mut Table, id: &v1::SessionId, steps: &mut Steps) {
    let Some(entry) = table.sessions.get_mut(id) else {
        return;
    };
    entry.life.close();
    entry.turns.cancel_waiting(|_| true);
    entry.fail_waiting(&Error::session_closed().into());
    steps.changed.push(id.clone());
    let children = entry.descendants.iter();
    for child in children.filter_map(|id| table.subagents.get(id)) {
        child.scope.withdraw_questions();
    }
    // Behind another's turn, the app's own prompt is cancelled by the close.
    if entry.turns.is_running() && entry.turns.others.is_none() {
        table.cancel(id, None, steps);
    } else {
        entry.scope.withdraw_questions();
    }
}

fn release(table: &mut Table, id: &v1::SessionId, serial: u64, steps: &mut Steps) {
    // The app may have loaded the id again while the close was unanswered.
    let entry = table.sessions.get(id);
    if entry.is_some_and(|entry| entry.serial == serial && !entry.life.is_closed()) {
        table.release(id, steps);
    }
}
