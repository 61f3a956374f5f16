//! Turns that the agent starts itself.

use std::sync::Arc;

use acp_types::v1::{self, StopReason};

use super::SessionHandle;
use crate::table::Purpose;
use crate::turn::Origin;
use crate::{ClientConnection, Error, Result, Turn};

tokio::task_local! {
    /// The address of the session whose queue this task's handler holds up.
    static HOLDING: usize;
}

impl SessionHandle {
    /// Runs a turn that no prompt asked for, as when a build has finished or a timer has run out.
    ///
    /// It waits in the session's queue as a prompt does, and can do all that a prompted turn can.
    /// Its client is the one that prompted or attached last, and any viewer can cancel it, which
    /// gives `Ok(StopReason::Cancelled)`. Dropping the future ends the turn.
    ///
    /// ```
    /// use acp_agent::{SessionHandle, v1};
    ///
    /// fn report_later(session: SessionHandle, build: impl Future<Output = String> + Send + 'static) {
    ///     tokio::spawn(async move {
    ///         let summary = build.await;
    ///         session
    ///             .start_turn(|turn| async move {
    ///                 turn.say(summary).await?;
    ///                 Ok(v1::StopReason::EndTurn)
    ///             })
    ///             .await
    ///     });
    /// }
    /// ```
    ///
    /// A handler of this session holds up its queue, so there it fails with
    /// [`ErrorKind::Misuse`](crate::ErrorKind::Misuse): call it from a task.
    ///
    /// Version 1 has no such turns. Its clients get the updates between two `_meta` markers, which
    /// `acp-client` reads; an editor that does not may show them with no way to cancel.
    pub async fn start_turn<F>(&self, work: impl FnOnce(Turn) -> F) -> Result<StopReason>
    where
        F: Future<Output = Result<StopReason>>,
    {
        let session = &self.session;
        if session.parent.is_some() {
            return Err(Error::misuse(
                "A subagent's turns start with `run` or `delegate`",
            ));
        }
        if HOLDING.try_with(|held| *held == self.address()) == Ok(true) {
            let message = "This turn would wait for the handler that starts it; spawn a task";
            return Err(Error::misuse(message));
        }
        let queued = async {
            session.family.opened.wait().await;
            let table = self.client.table();
            let ticket = table.enqueue(self.id(), Purpose::Turn(0), None)?;
            ticket.ready().await;
            Ok::<_, Error>(ticket)
        };
        let ticket = tokio::select! {
            biased;
            () = self.closed() => return Err(Error::closed()),
            ticket = queued => ticket?,
        };
        if ticket.stop().is_tripped() {
            return Ok(StopReason::Cancelled);
        }
        let client = session.lock()?.newest().ok_or_else(Error::closed)?;
        let handle = Self::new(session.clone(), ClientConnection::of(client));
        let underway = session.outlet().begin_own_turn(ticket.stop());
        let running = Turn::start(handle, ticket.stop().clone(), Origin::Agent);
        let handler = |turn| async { work(turn).await.map(v1::PromptResponse::new) };
        let result = running.conduct(handler).await;
        let outcome = result.as_ref().cloned().map_err(Error::to_answer);
        ticket.leave(|| underway.end(outcome));
        result.map(|response| response.stop_reason)
    }

    /// Runs a handler for which this session's later turns wait.
    pub(crate) fn holding_queue<F: Future>(
        &self,
        handler: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        HOLDING.scope(self.address(), handler)
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.session).addr()
    }
}
