//! Ending a session.

use std::sync::Arc;

use acp_peer::Call;
use acp_types::v1;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::connection::run::Run;
use crate::connection::shared::Shared;
use crate::connection::steps::Steps;
use crate::connection::table::{Phase, Table};
use crate::{Capability, Error};

type Sent = (Arc<Run>, acp_peer::Result<Call<v1::CloseSessionResponse>>);

/// Closes a session. If that takes a request to the agent, it is returned.
pub(crate) fn close(
    shared: &Arc<Shared>,
    id: &v1::SessionId,
    serial: u64,
    meta: Option<v1::Meta>,
) -> Option<Sent> {
    shared.change(|table, steps| {
        let scope = table.open_entry(id, serial).ok()?.scope.clone();
        table.wind_down(id);
        let run = table.run_of(&scope);
        let run = run.filter(|run| Capability::CloseSession.is_in(run.initialization()));
        let sent = run.map(|run| {
            let mut request = v1::CloseSessionRequest::new(id);
            request.meta = meta;
            let mut call = run.prepare(&request);
            // On the lane nobody waits for it: a handler has dropped its `new_session`.
            if !shared.lane.is_current() {
                call = call.fenced();
            }
            let (answer, answered) = oneshot::channel();
            let overdue = release_if_overdue(shared.clone(), id.clone(), serial, answered);
            shared.runtime.spawn(overdue);
            let (shared, answering, id) = (shared.clone(), run.clone(), id.clone());
            let call = call.on_response(move |_| {
                drop(answer);
                let mut steps = Steps::default();
                shared.table().release(&shared, &id, serial, &mut steps);
                steps.into_work(&shared, &answering)
            });
            let call = call.send();
            (run, call)
        });
        match sent {
            Some((_, Ok(_))) => table.advance(shared, id, steps),
            _ => table.release(shared, id, serial, steps),
        }
        sent
    })
}

/// The agent's answer may be waiting for one of the session's terminals, which only the release
/// ends. Dropping the sender of `answered` calls this off.
async fn release_if_overdue(
    shared: Arc<Shared>,
    id: v1::SessionId,
    serial: u64,
    answered: oneshot::Receiver<()>,
) {
    let grace = shared.registry.limits.shutdown_grace;
    if timeout(grace, answered).await.is_err() {
        shared.change(|table, steps| table.release(&shared, &id, serial, steps));
    }
}

/// Forgets a session that the agent has deleted.
pub(crate) fn forget(shared: &Arc<Shared>, id: &v1::SessionId, steps: &mut Steps) {
    let mut table = shared.table();
    if let Some(serial) = table.sessions.get(id).map(|entry| entry.serial) {
        table.wind_down(id);
        table.release(shared, id, serial, steps);
    }
}

impl Table {
    /// Takes no more calls for the session, and cancels all that is open in it and below it.
    fn wind_down(&mut self, id: &v1::SessionId) {
        let Some(entry) = self.sessions.get_mut(id) else {
            return;
        };
        entry.phase = Phase::Closing;
        entry.turns.cancel_waiting(|_| true);
        entry.fail_waiting(&Error::session_closed().into());
        let children = entry
            .descendants
            .iter()
            .filter_map(|id| self.subagents.get(id));
        children.for_each(|child| child.scope.withdraw_questions());
        if entry.turns.is_running() {
            self.cancel_active(id, None);
        } else {
            entry.scope.withdraw_questions();
        }
    }

    fn release(
        &mut self,
        shared: &Arc<Shared>,
        id: &v1::SessionId,
        serial: u64,
        steps: &mut Steps,
    ) {
        // The app may have loaded the id again while the close was unanswered.
        if let Some(entry) = self.sessions.get_mut(id)
            && entry.serial == serial
        {
            entry.phase = Phase::Closed;
            self.end_scopes(id, steps);
            self.advance(shared, id, steps);
        }
    }
}
