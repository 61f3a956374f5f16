//! Closing, deleting and listing sessions.

use acp_types::v1;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Sessions;
use crate::table::{Live, Owned, Purpose, Ticket};
use crate::task::Job;
use crate::unwind::isolate;
use crate::{ClientConnection, Context, Error, Result};

impl Sessions {
    /// Takes the place of a `session/close`, which cancels turns at once.
    pub(crate) fn place_close(
        &self,
        id: &v1::SessionId,
        client: &ClientConnection,
    ) -> Result<Ticket> {
        let purpose = match self.table.is_shared() {
            true => Purpose::Leave,
            false => Purpose::End,
        };
        self.table.enqueue(id, purpose, Some(client.id()))
    }

    /// Closes the session or, while a shared one is still wanted, only detaches `client`.
    pub(crate) async fn close(
        &self,
        ticket: &Ticket,
        client: &ClientConnection,
        request: v1::CloseSessionRequest,
    ) -> Result<v1::CloseSessionResponse> {
        ticket.ready().await;
        let (session, _closing) = if !self.table.is_shared() {
            (ticket.take(), None)
        } else if ticket.outlet().is_some_and(|it| it.detach(client.id())) {
            // Lets another's turn withdraw its question from this link before the response.
            tokio::task::yield_now().await;
            ticket.take_if_unwanted().unzip()
        } else {
            (None, None)
        };
        match session {
            Some(session) => self.retire(session, request).await,
            None => Ok(v1::CloseSessionResponse::new()),
        }
    }

    pub(crate) async fn delete(
        &self,
        ticket: &Ticket,
        cx: Context,
        request: v1::DeleteSessionRequest,
    ) -> Result<v1::DeleteSessionResponse> {
        ticket.ready().await;
        if let Some(session) = ticket.take() {
            self.retire_quietly(session).await;
        }
        let routes = &self.routes.optional;
        if let Some(delete) = &routes.delete {
            return isolate(delete(cx, request)).await;
        }
        if let Some(store) = &routes.store {
            store.delete(self.owner.as_deref(), ticket.id()).await?;
        }
        Ok(v1::DeleteSessionResponse::new())
    }

    pub(crate) async fn list(
        &self,
        cx: Context,
        request: v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse> {
        let routes = &self.routes.optional;
        match (&routes.store, &routes.list) {
            (Some(store), _) => store.list(self.owner.as_deref(), &request).await,
            (None, Some(list)) => isolate(list(cx, request)).await,
            (None, None) => Err(Error::not_served()),
        }
    }

    /// Closes the sessions of a connection that has ended and cancelled their turns.
    pub(crate) async fn close_all(self: &std::sync::Arc<Self>) {
        let grace = self.table.limits().cancel_grace;
        let _ = timeout(grace, self.table.idle()).await;
        let closing = self.table.drain().into_iter().map(|session| {
            let sessions = self.clone();
            Box::pin(async move { sessions.retire_quietly(session).await }) as Job
        });
        let _ = timeout(grace, JoinSet::from_iter(closing).join_all()).await;
    }

    /// Closes a session whose turns have ended.
    async fn retire(
        &self,
        (live, _closer): Owned,
        request: v1::CloseSessionRequest,
    ) -> Result<v1::CloseSessionResponse> {
        let outlet = live.session.outlet().clone();
        let response = self.free(live, request).await;
        match outlet.journal() {
            Some(journal) => journal.close().await.and(response),
            None => response,
        }
    }

    /// Lets the agent free what the session holds, while its subagents stop.
    async fn free(
        &self,
        live: Live,
        request: v1::CloseSessionRequest,
    ) -> Result<v1::CloseSessionResponse> {
        let Live { state, session } = live;
        session.family.closing.trip();
        let handler = async {
            match &self.routes.optional.close {
                Some(close) => isolate(close(state, request)).await,
                None => {
                    drop(state);
                    Ok(v1::CloseSessionResponse::new())
                }
            }
        };
        let stopped = session
            .outlet()
            .until(|it| (!it.has_busy_subagent()).then_some(()));
        let (response, _) =
            tokio::join!(handler, timeout(self.table.limits().cancel_grace, stopped));
        session.close();
        response
    }

    /// Closes a session when no `session/close` asked for it, so that no request can take the error.
    pub(super) async fn retire_quietly(&self, session: Owned) {
        let (request, report) = unasked(&session.0);
        report(self.retire(session, request).await);
    }

    /// Like [`retire_quietly`](Self::retire_quietly), but leaves the journal open.
    pub(super) async fn free_quietly(&self, live: Live) {
        let (request, report) = unasked(&live);
        report(self.free(live, request).await);
    }
}

/// The request for a close that nobody asked for, and what to do with its outcome.
fn unasked(
    live: &Live,
) -> (
    v1::CloseSessionRequest,
    impl FnOnce(Result<v1::CloseSessionResponse>) + use<>,
) {
    let client = live
        .session
        .outlet()
        .lock()
        .newest()
        .map(ClientConnection::of);
    let report = move |outcome: Result<_>| {
        if let (Err(error), Some(client)) = (outcome, client) {
            client.report(&error);
        }
    };
    (
        v1::CloseSessionRequest::new(live.session.id().clone()),
        report,
    )
}
