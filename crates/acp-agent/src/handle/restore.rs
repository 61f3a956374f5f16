//! Gives a restored session its stored option values, each as soon as the session lists it.
//!
//! A value waits in the session's options until it is set, refused, or outdated by a newer pick.
//! The journal keeps it for that long.

use std::task::{Context, Waker};

use super::{OptionChange, SessionHandle};
use crate::Result;
use crate::journal::Values;
use crate::table::{Live, Purpose, State};
use crate::unwind::catch_panic;

impl SessionHandle {
    /// Sets those of the `stored` values that the session lists. The rest wait.
    pub(crate) async fn restore_options(&self, state: &State, stored: Values) -> Result<()> {
        self.session.options.lock().waiting = stored;
        self.restore_listed(state).await
    }

    /// Sets the waiting values that a new list has brought, in the queue as a user's pick is.
    ///
    /// The caller may hold a lock that the agent's hook needs, so it must never wait for the hook.
    /// It runs the hook as far as that goes without waiting, which is to the end for an agent that
    /// only reads its values from the session, and a task does the rest.
    pub(crate) fn restore_newly_listed(&self) {
        let client = self.client();
        if self
            .session
            .options
            .lock()
            .due(client.has_booleans())
            .is_none()
        {
            return;
        }
        let Ok(ticket) = client.table().enqueue(self.id(), Purpose::Change, None) else {
            return;
        };
        let client = client.clone();
        let runtime = client.runtime().clone();
        let restore = async move {
            ticket.ready().await;
            if let Ok(Live { state, session }) = ticket.live() {
                let handle = Self::new(session, client);
                while let Err(error) = handle.restore_listed(&state).await {
                    handle.client().report(&error);
                }
            }
        };
        let mut restore = Box::pin(restore);
        let _in_runtime = runtime.enter();
        let first_poll = restore
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()));
        if first_poll.is_pending() {
            let session = self.clone();
            tokio::spawn(async move {
                tokio::select! {
                    () = restore => {}
                    () = session.closed() => {}
                }
            });
        }
    }

    /// Goes down the list as it stands, since one pick can bring other options with it. A value
    /// that fails waits no longer.
    async fn restore_listed(&self, state: &State) -> Result<()> {
        loop {
            let due = self
                .session
                .options
                .lock()
                .due(self.client().has_booleans());
            let Some((id, value)) = due else {
                return Ok(());
            };
            let mut outcome = Ok(());
            if self.value(id.as_str()).as_ref() != Some(&value) {
                // The list has changed again, so the value waits on.
                let Ok(change) = OptionChange::restore(self.clone(), id.clone(), value) else {
                    continue;
                };
                outcome = self.put_to_agent(state, change).await;
            }
            self.session.options.lock().waiting.remove(id.as_str());
            outcome?;
        }
    }

    async fn put_to_agent(&self, state: &State, mut change: OptionChange) -> Result<()> {
        let agent = self.client().hooks();
        match catch_panic(async { agent.change(state, &mut change).await }).await {
            Ok(()) => change.commit(|_| || ()),
            // A read-only mode must not silently reset. Another option may fall to its default.
            Err(refusal) if change.mode().is_some() => Err(refusal),
            Err(_) => Ok(()),
        }
    }
}
