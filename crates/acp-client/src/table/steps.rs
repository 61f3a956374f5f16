//! What is left to do after the table has changed. Calls into the app never run under its lock.

use std::sync::Arc;

use acp_types::v1;
use tokio::sync::oneshot;

use crate::app::order::AppCall;
use crate::run::Failure;
use crate::scope::Scope;
use crate::{Context, Event, Result};

/// Whoever awaits a turn.
pub(crate) type Caller = oneshot::Sender<Result<v1::PromptResponse>>;

#[derive(Default)]
pub(crate) struct Steps {
    /// Sessions that may now be able to send a prompt, begin a restore or be forgotten.
    pub(crate) changed: Vec<v1::SessionId>,
    /// Scopes whose terminals are to end.
    pub(crate) ended: Vec<Arc<Scope>>,
    pub(crate) calls: Vec<Call>,
}

/// A call into the app.
pub(crate) enum Call {
    Ready(AppCall),
    TurnEnded(Context, Result<v1::PromptResponse, Failure>, Caller),
    LoadEnded(Context, Result<(), Failure>),
    /// The settings may be far larger than the update that changed them. So they are copied only
    /// when this is delivered, and only if no later version is on its way.
    Settings(Context, u64),
    /// Tells the app nothing, and its sender that the app has had all before it.
    Mark(oneshot::Sender<()>),
}

impl Steps {
    pub(crate) fn is_empty(&self) -> bool {
        self.changed.is_empty() && self.ended.is_empty() && self.calls.is_empty()
    }

    /// Ends a session's scope now, and has its terminals ended.
    pub(crate) fn end(&mut self, scope: &Arc<Scope>) {
        if scope.end() {
            self.ended.push(scope.clone());
        }
    }

    pub(crate) fn tell(&mut self, scope: &Arc<Scope>, event: Event) {
        let cx = Context::new(scope.clone());
        let call: AppCall = Box::new(|client| client.event(cx, event));
        self.calls.push(Call::Ready(call));
    }

    /// Gives an update its `place` among the calls.
    pub(crate) fn pass_on(
        &mut self,
        place: usize,
        cx: Context,
        update: Box<v1::SessionNotification>,
    ) {
        let call: AppCall = Box::new(|client| client.session_update(cx, *update));
        self.calls.insert(place, Call::Ready(call));
    }

    /// Tells an app that has asked for every event. Others do not pay for making it.
    pub(crate) fn report(&mut self, scope: &Arc<Scope>, event: impl FnOnce() -> Event) {
        if scope.origin.name.is_some() {
            self.tell(scope, event());
        }
    }
}
