//! Gives a restored session its stored option values, each as soon as the session lists it.
//!
//! A value waits in the session's options until it is set, refused, or outdated by a newer pick.
//! The journal keeps it for that long.

use std::task::{Context, Waker};

use super::{OptionChange, SessionHandle};
use crate::Result;
use crate::dispatch::report;
use crate::routes::State;
use crate::table::{Live, Purpose};
use crate::unwind::catch_panic;

impl SessionHandle {
    /// Sets those of the `stored` values that the session lists. The rest wait.
    #[cfg(feature = "store")]
    pub(crate) async fn restore_options(&self, state: &State, stored: super::Values) -> Result<()> {
        self.0.options.lock().waiting = stored;
        self.restore_listed(state).await
    }

    /// Sets the waiting values that a new list has brought, in the queue as a user's pick is.
    ///
    /// The caller may hold a lock that the agent's hook needs, so it must never wait for the hook.
    /// It runs the hook as far as that goes without waiting, which is to the end for an agent that
    /// only reads its values from the session, and a task does the rest.
    pub(crate) fn restore_newly_listed(&self) {
        let client = self.client();
        if self.0.options.lock().due(client.capabilities()).is_none() {
            return;
        }
        let Ok(ticket) = client.table().enqueue(self.id(), Purpose::Change) else {
            return;
        };
        let restore = async move {
            ticket.ready().await;
            if let Ok(Live { state, handle }) = ticket.live() {
                while let Err(error) = handle.restore_listed(&state).await {
                    report(handle.client(), &error);
                }
            }
        };
        let mut restore = Box::pin(restore);
        let _in_runtime = client.runtime().enter();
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
            let due = self.0.options.lock().due(self.client().capabilities());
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
            self.0.options.lock().waiting.remove(id.as_str());
            outcome?;
        }
    }

    async fn put_to_agent(&self, state: &State, mut change: OptionChange) -> Result<()> {
        let agent = &self.client().routes().agent;
        match catch_panic(async { agent.change(state, &mut change).await }).await {
            Ok(()) => change.commit(drop),
            // A read-only mode must not silently reset. Another option may fall to its default.
            Err(refusal) if change.mode().is_some() => Err(refusal),
            Err(_) => Ok(()),
        }
    }
}
