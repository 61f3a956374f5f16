//! The registered handlers, with the agent's types erased so that the rest of the crate is
//! compiled once, not once for each agent.

use std::collections::HashMap;
use std::sync::Arc;

use acp_peer::{IncomingNotification, IncomingRequest};
use acp_types::v1;
use serde_json::value::RawValue;

use crate::client::Hooks;
use crate::journal::{Archive, Pending};
use crate::table::State;
use crate::{Agent, Context, Error, Handshake, OptionChange, Result, SessionHandle, Setup, Turn};

/// A handler that takes a context `C` and a request `R`.
pub(crate) type Route<C, R, T> = Arc<dyn Fn(C, R) -> Pending<'static, T> + Send + Sync>;

/// Decodes an extension request on the reader, and gives the future that answers it.
pub(crate) type RequestRoute = Arc<
    dyn Fn(Context, &IncomingRequest<'_>) -> Result<Pending<'static, Box<RawValue>>> + Send + Sync,
>;

pub(crate) type NotificationRoute =
    Arc<dyn Fn(Context, &IncomingNotification<'_>) -> Result<Pending<'static, ()>> + Send + Sync>;

pub(crate) type InitializeHook = Arc<dyn Fn(&mut Handshake<'_>) + Send + Sync>;
pub(crate) type ErrorHook = Arc<dyn Fn(&Error) + Send + Sync>;

/// Everything that a [`Server`](crate::Server) was told.
#[derive(Clone)]
pub(crate) struct Routes {
    pub(crate) info: v1::Implementation,
    pub(crate) agent: Arc<dyn AnyAgent>,
    pub(crate) new: Route<Setup, v1::NewSessionRequest, State>,
    pub(crate) optional: Optional,
    pub(crate) accepts: Accepts,
}

impl Routes {
    pub(crate) fn new(
        info: v1::Implementation,
        agent: Arc<dyn AnyAgent>,
        new: Route<Setup, v1::NewSessionRequest, State>,
    ) -> Self {
        Self {
            info,
            agent,
            new,
            optional: Optional::default(),
            accepts: Accepts::default(),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Optional {
    pub(crate) store: Option<Arc<dyn Archive>>,
    /// Restores stored values of options.
    pub(crate) on_listed: Option<fn(&SessionHandle)>,
    /// The capabilities of drafts, each under its path below `agentCapabilities`.
    pub(crate) drafts: Vec<(String, serde_json::Value)>,
    /// This and `resume` take the `session/new` that their request amounts to.
    pub(crate) load: Option<Route<Setup, v1::NewSessionRequest, State>>,
    pub(crate) resume: Option<Route<Setup, v1::NewSessionRequest, State>>,
    pub(crate) close: Option<Route<State, v1::CloseSessionRequest, v1::CloseSessionResponse>>,
    pub(crate) list: Option<Route<Context, v1::ListSessionsRequest, v1::ListSessionsResponse>>,
    pub(crate) delete: Option<Route<Context, v1::DeleteSessionRequest, v1::DeleteSessionResponse>>,
    pub(crate) sign_in: Option<SignIn>,
    pub(crate) logout: Option<Route<Context, v1::LogoutRequest, v1::LogoutResponse>>,
    pub(crate) requests: HashMap<&'static str, Guarded<RequestRoute>>,
    pub(crate) notifications: HashMap<&'static str, Guarded<NotificationRoute>>,
    pub(crate) on_initialize: Option<InitializeHook>,
    pub(crate) on_error: Option<ErrorHook>,
}

#[derive(Clone)]
pub(crate) struct SignIn {
    pub(crate) methods: Vec<v1::AuthMethod>,
    pub(crate) has_credentials: Arc<dyn Fn() -> bool + Send + Sync>,
    pub(crate) authenticate: Route<Context, v1::AuthenticateRequest, v1::AuthenticateResponse>,
}

#[derive(Clone)]
pub(crate) struct Guarded<R> {
    pub(crate) route: R,
    pub(crate) needs_sign_in: bool,
}

/// The optional parts of requests that the agent takes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Accepts {
    pub(crate) images: bool,
    pub(crate) audio: bool,
    pub(crate) embedded_context: bool,
    pub(crate) mcp_http: bool,
    pub(crate) mcp_sse: bool,
    pub(crate) mcp_acp: bool,
    /// A named user's stdio servers reach the agent.
    pub(crate) users_mcp_stdio: bool,
    pub(crate) additional_directories: bool,
    pub(crate) system_prompt: bool,
    pub(crate) system_prompt_override: bool,
}

/// The methods of [`Agent`] that borrow a session's state.
pub(crate) trait AnyAgent: Send + Sync {
    fn run_turn<'a>(
        &'a self,
        state: &'a State,
        turn: Turn,
        request: v1::PromptRequest,
    ) -> Pending<'a, v1::PromptResponse>;

    fn change<'a>(&'a self, state: &'a State, change: &'a mut OptionChange) -> Pending<'a, ()>;
}

impl<A: Agent> AnyAgent for A {
    fn run_turn<'a>(
        &'a self,
        state: &'a State,
        turn: Turn,
        request: v1::PromptRequest,
    ) -> Pending<'a, v1::PromptResponse> {
        self.prompt(typed::<A>(state), turn, request)
    }

    fn change<'a>(&'a self, state: &'a State, change: &'a mut OptionChange) -> Pending<'a, ()> {
        self.set_config_option(typed::<A>(state), change)
    }
}

impl Hooks for Routes {
    fn change<'a>(&'a self, state: &'a State, change: &'a mut OptionChange) -> Pending<'a, ()> {
        self.agent.change(state, change)
    }

    fn listed(&self, session: &SessionHandle) {
        self.optional.on_listed.inspect(|hook| hook(session));
    }

    fn failed(&self, error: &Error) {
        if let Some(hook) = &self.optional.on_error {
            hook(error);
        }
    }
}

pub(crate) fn typed<A: Agent>(state: &State) -> &A::Session {
    let state = state.downcast_ref();
    state.expect("every route of a server makes its own agent's state")
}

pub(crate) fn new_session(agent: &Arc<impl Agent>) -> Route<Setup, v1::NewSessionRequest, State> {
    route(agent, |agent, setup, request| async move {
        Ok(Arc::new(agent.new_session(setup, request).await?) as State)
    })
}

/// Makes a route of a handler that takes a clone of `owner`.
pub(crate) fn route<O, C, R, T, F>(owner: &O, handler: fn(O, C, R) -> F) -> Route<C, R, T>
where
    O: Clone + Send + Sync + 'static,
    C: 'static,
    R: 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let owner = owner.clone();
    Arc::new(move |context, request| Box::pin(handler(owner.clone(), context, request)))
}
