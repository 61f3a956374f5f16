//! The task that closes a stored session when no request will: once it has lost its lease or, if it
//! is shared, once it has neither a viewer nor a turn.

use std::future::pending;
use std::sync::Arc;

use acp_types::v1;

use crate::host::Sessions;
use crate::journal::Voice;
use crate::session::{Audience, Chunk, Keep, Outlet, Session};
use crate::table::{Owned, Purpose, Ticket};
use crate::unique_id;

const RETRY_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);
const UNWATCHED: &str =
    "\n\nThis turn was cancelled because it ran for too long with nobody watching.";

impl Sessions {
    pub(super) fn watch(self: &Arc<Self>, session: &Session) {
        let (sessions, id, outlet) = (self.clone(), session.id().clone(), session.outlet().clone());
        tokio::spawn(async move {
            let ended = tokio::select! {
                biased;
                () = outlet.closed().wait() => None,
                ended = sessions.lease_lost(&id, &outlet) => ended,
                ended = sessions.unwanted(&id, &outlet), if outlet.is_shared() => ended,
            };
            if let Some((session, _ticket)) = ended {
                // Boxed, since a session that is merely open should cost little.
                Box::pin(sessions.retire_quietly(session)).await;
            }
        });
    }

    async fn lease_lost(
        &self,
        id: &v1::SessionId,
        outlet: &Arc<Outlet>,
    ) -> Option<(Owned, Ticket)> {
        loop {
            let journal = outlet.journal()?;
            let is_replaced = |it: &Audience| {
                it.journal()
                    .filter(|it| !Arc::ptr_eq(it, &journal))
                    .map(drop)
            };
            tokio::select! {
                biased;
                () = journal.lost() => break,
                () = outlet.until(is_replaced) => {}
            }
        }
        tracing::warn!(
            session = id.as_str(),
            "another process has taken over a session"
        );
        let ticket = self.table.enqueue(id, Purpose::End, None).ok()?;
        ticket.ready().await;
        ticket
            .live()
            .ok()
            .filter(|it| Arc::ptr_eq(it.session.outlet(), outlet))?;
        Some((ticket.take()?, ticket))
    }

    async fn unwanted(&self, id: &v1::SessionId, outlet: &Outlet) -> Option<(Owned, Ticket)> {
        loop {
            outlet.until(|it| it.is_deserted().then_some(())).await;
            let ticket = self.table.enqueue(id, Purpose::Release, None).ok()?;
            let _counted = ticket
                .is_behind_turn()
                .then(|| self.table.count_unwatched());
            let overdue = async {
                tokio::time::sleep(self.table.limits().unwatched_time).await;
                self.give_up(id, outlet);
                pending::<()>().await;
            };
            tokio::select! {
                biased;
                () = ticket.ready() => {}
                () = outlet.until(|it| (!it.is_deserted()).then_some(())) => continue,
                () = Box::pin(overdue) => {}
            }
            // Without a session, whoever has taken it out closes it.
            ticket.live().ok()?;
            // What the store has refused is only here, so the session waits for the store too.
            let saved = async {
                while outlet.commit().await.is_err() {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            };
            let saved = tokio::time::timeout(self.table.limits().unwatched_time, saved);
            let _ = Box::pin(saved).await;
            if let Some(unwanted) = ticket.take_if_unwanted() {
                return Some(unwanted);
            }
        }
    }

    fn give_up(&self, id: &v1::SessionId, outlet: &Outlet) {
        let mut audience = outlet.lock();
        if audience.has_turn() {
            audience.cancel_turn(None, None);
            let note = Chunk {
                session: id,
                voice: Voice::Message,
                message_id: Some(&unique_id().into()),
                text: UNWATCHED,
            };
            // No link is its origin, and so none can refuse it.
            let _ = audience.send(0, &note.to_note(), Keep::Regardless);
        }
        drop(audience);
        self.table.cancel_session(id);
    }
}
