//! Registration, and the life of one connection.

mod drafts;
#[cfg(feature = "store")]
mod stores;
mod users;

use std::sync::Arc;
use std::{fmt, io};

use acp_peer::Transport;
use acp_types::{Notification, Request, v1};
use serde_json::value::to_raw_value;

use crate::link::{Method, Service};
use crate::routes::{Guarded, Routes, SignIn};
use crate::routes::{NotificationRoute, RequestRoute, new_session, route, typed};
use crate::table::State;
use crate::{
    Agent, Authenticate, CloseSession, DeleteSession, Error, Extension, ExtensionNotification,
    Handshake, Limits, ListSessions, LoadSession, Logout, ResumeSession, Setup, link,
};

/// One of the author's own requests, from the `session/new` that it amounts to.
macro_rules! from_workspace {
    ($request:ident, $setup:expr, $new:expr) => {{
        let mut request = v1::$request::new($setup.session().id().clone(), $new.cwd);
        request.additional_directories = $new.additional_directories;
        request.mcp_servers = $new.mcp_servers;
        request.system_prompt = $new.system_prompt;
        request.meta = $new.meta;
        request.unknown = $new.unknown;
        request
    }};
}

/// Serves an [`Agent`] to a client.
///
/// The server advertises exactly what is registered here. Before any handler runs, it gives the
/// protocol's error to a request that comes before `initialize` or sign-in, names an unknown
/// session, mode or option, has a relative path, or uses anything that was not advertised.
///
/// ```no_run
/// # use acp_agent::{Agent, LoadSession, Server, Transport, v1};
/// # async fn run(agent: impl LoadSession) -> std::io::Result<()> {
/// Server::new(v1::Implementation::new("my-agent", "1.0.0"), agent)
///     .load_session() // compiles only if the agent implements `LoadSession`
///     .accept_images()
///     .serve(Transport::stdio()?)
///     .await
/// # }
/// ```
///
/// To serve several connections with one agent, clone the server. Each connection has its own
/// sign-in and, unless they are [shared](#method.share_sessions), its own sessions.
#[must_use = "a server does nothing until `serve` is awaited"]
pub struct Server<A> {
    agent: Arc<A>,
    service: Service,
}

impl<A: Agent> Server<A> {
    /// A server that offers the baseline: new sessions, prompts of text and links, cancellation,
    /// and stdio MCP servers.
    pub fn new(info: v1::Implementation, agent: A) -> Self {
        let agent = Arc::new(agent);
        let service = Service::new(Routes::new(info, agent.clone(), new_session(&agent)));
        Self { agent, service }
    }

    /// Serves `session/load`.
    ///
    /// # Panics
    ///
    /// If the server has a `store`, which serves it already.
    #[track_caller]
    pub fn load_session(mut self) -> Self
    where
        A: LoadSession,
    {
        self.assert_no_store("load_session");
        let load = route(
            &self.agent,
            |agent, setup: Setup, new: v1::NewSessionRequest| async move {
                let request = from_workspace!(LoadSessionRequest, setup, new);
                Ok(Arc::new(agent.load_session(setup, request).await?) as State)
            },
        );
        self.routes().optional.load = Some(load);
        self.offer(&[Method::LOAD])
    }

    /// Serves `session/resume`.
    ///
    /// # Panics
    ///
    /// If the server has a `store`, which serves it already.
    #[track_caller]
    pub fn resume_session(mut self) -> Self
    where
        A: ResumeSession,
    {
        self.assert_no_store("resume_session");
        let resume = route(
            &self.agent,
            |agent, setup: Setup, new: v1::NewSessionRequest| async move {
                let request = from_workspace!(ResumeSessionRequest, setup, new);
                Ok(Arc::new(agent.resume_session(setup, request).await?) as State)
            },
        );
        self.routes().optional.resume = Some(resume);
        self.offer(&[Method::RESUME])
    }

    /// Serves `session/list`.
    ///
    /// # Panics
    ///
    /// If the server has a `store`, which serves it already.
    #[track_caller]
    pub fn list_sessions(mut self) -> Self
    where
        A: ListSessions,
    {
        self.assert_no_store("list_sessions");
        self.routes().optional.list = Some(route(&self.agent, |agent, cx, request| async move {
            agent.list_sessions(cx, request).await
        }));
        self.offer(&[Method::LIST])
    }

    /// Serves `session/close`.
    pub fn close_session(mut self) -> Self
    where
        A: CloseSession,
    {
        self.routes().optional.close =
            Some(route(&self.agent, |agent, state, request| async move {
                agent.close_session(typed::<A>(&state), request).await
            }));
        self.offer(&[Method::CLOSE])
    }

    /// Serves `session/delete`.
    ///
    /// # Panics
    ///
    /// If the server has a `store`, which serves it already.
    #[track_caller]
    pub fn delete_session(mut self) -> Self
    where
        A: DeleteSession,
    {
        self.assert_no_store("delete_session");
        self.routes().optional.delete = Some(route(&self.agent, |agent, cx, request| async move {
            agent.delete_session(cx, request).await
        }));
        self.offer(&[Method::DELETE])
    }

    /// Lists the agent's sign-in methods, serves `authenticate`, and requires a sign-in.
    ///
    /// # Panics
    ///
    /// If two methods share an id.
    pub fn authenticate(mut self) -> Self
    where
        A: Authenticate,
    {
        let methods = self.agent.auth_methods();
        link::assert_distinct(&methods);
        let agent = self.agent.clone();
        self.routes().optional.sign_in = Some(SignIn {
            methods,
            has_credentials: Arc::new(move || agent.has_credentials()),
            authenticate: route(&self.agent, |agent, cx, request| async move {
                agent.authenticate(cx, request).await
            }),
        });
        self.offer(&[Method::AUTHENTICATE])
    }

    /// Serves `logout`, and implies [`authenticate`](Self::authenticate).
    pub fn logout(mut self) -> Self
    where
        A: Logout,
    {
        self.routes().optional.logout = Some(route(&self.agent, |agent, cx, request| async move {
            agent.logout(cx, request).await
        }));
        self.offer(&[Method::LOGOUT]).authenticate()
    }

    /// Serves the extension request `R`.
    ///
    /// # Panics
    ///
    /// If its method does not start with `_`, or is registered already.
    #[track_caller]
    pub fn extension<R: Request>(self) -> Self
    where
        A: Extension<R>,
    {
        assert_extension(R::METHOD);
        self.add_request::<R>()
    }

    #[track_caller]
    fn add_request<R: Request>(mut self) -> Self
    where
        A: Extension<R>,
    {
        let agent = self.agent.clone();
        let route: RequestRoute = Arc::new(move |cx, request| {
            let (agent, request) = (agent.clone(), request.params::<R>()?);
            Ok(Box::pin(async move {
                Ok(to_raw_value(&agent.handle(cx, request).await?)?)
            }))
        });
        let guarded = Guarded {
            route,
            needs_sign_in: A::NEEDS_SIGN_IN,
        };
        let earlier = self.routes().optional.requests.insert(R::METHOD, guarded);
        assert!(earlier.is_none(), "`{}` is registered twice", R::METHOD);
        self
    }

    /// Takes the extension notification `N`.
    ///
    /// # Panics
    ///
    /// If its method does not start with `_`, or is registered already.
    #[track_caller]
    pub fn extension_notification<N: Notification>(self) -> Self
    where
        A: ExtensionNotification<N>,
    {
        assert_extension(N::METHOD);
        self.add_notification::<N>()
    }

    #[track_caller]
    fn add_notification<N: Notification>(mut self) -> Self
    where
        A: ExtensionNotification<N>,
    {
        let agent = self.agent.clone();
        let route: NotificationRoute = Arc::new(move |cx, note| {
            let (agent, note) = (agent.clone(), note.params::<N>()?);
            Ok(Box::pin(async move { agent.notified(cx, note).await }))
        });
        let guarded = Guarded {
            route,
            needs_sign_in: A::NEEDS_SIGN_IN,
        };
        let notifications = &mut self.routes().optional.notifications;
        let earlier = notifications.insert(N::METHOD, guarded);
        assert!(earlier.is_none(), "`{}` is registered twice", N::METHOD);
        self
    }

    /// Takes images in prompts.
    pub fn accept_images(mut self) -> Self {
        self.routes().accepts.images = true;
        self
    }

    /// Takes audio in prompts.
    pub fn accept_audio(mut self) -> Self {
        self.routes().accepts.audio = true;
        self
    }

    /// Takes embedded resources, such as the text of a mentioned file, in prompts.
    pub fn accept_embedded_context(mut self) -> Self {
        self.routes().accepts.embedded_context = true;
        self
    }

    /// Takes MCP servers over HTTP, as a new agent that uses MCP should.
    pub fn accept_mcp_http(mut self) -> Self {
        self.routes().accepts.mcp_http = true;
        self
    }

    /// Takes MCP servers over server-sent events.
    pub fn accept_mcp_sse(mut self) -> Self {
        self.routes().accepts.mcp_sse = true;
        self
    }

    /// Takes workspace folders beside a session's `cwd`.
    pub fn accept_additional_directories(mut self) -> Self {
        self.routes().accepts.additional_directories = true;
        self
    }

    /// Takes a system prompt to append to the agent's own.
    pub fn accept_system_prompt(mut self) -> Self {
        self.routes().accepts.system_prompt = true;
        self
    }

    /// Takes a system prompt to append to the agent's own, or to replace it.
    pub fn accept_system_prompt_override(mut self) -> Self {
        self.routes().accepts.system_prompt_override = true;
        self.accept_system_prompt()
    }

    /// Calls `hook` on `initialize`, to read the client's offer and add `_meta` to the answer. No
    /// other message is read meanwhile, so it must not block. It replaces an earlier hook.
    pub fn on_initialize(
        mut self,
        hook: impl Fn(&mut Handshake<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.routes().optional.on_initialize = Some(Arc::new(hook));
        self
    }

    /// Calls `hook` when a request fails, with the cause that the client does not get to see.
    /// It replaces an earlier hook.
    pub fn on_error(mut self, hook: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.routes().optional.on_error = Some(Arc::new(hook));
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.service.limits = limits;
        self
    }

    /// Serves one client, as the default user, until it hangs up. Then its sessions close, unless
    /// they are shared and still have a viewer or a turn. Dropping the future ends the connection too.
    ///
    /// Fails only if reading or writing does, for another reason than the client having gone, or if
    /// the server has been [shut down](Self::shutdown) or dropped a viewer that fell too far behind.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime. Either flavour will do, with its timer enabled.
    pub async fn serve(self, transport: Transport) -> io::Result<()> {
        self.service.serve(None, transport).await
    }

    fn offer(mut self, methods: &[Method]) -> Self {
        Arc::make_mut(&mut self.service.methods).extend(methods);
        self
    }

    /// Clones share their routes until one of them registers more.
    fn routes(&mut self) -> &mut Routes {
        Arc::make_mut(&mut self.service.routes)
    }

    #[track_caller]
    fn assert_no_store(&self, method: &str) {
        assert!(
            self.service.routes.optional.store.is_none(),
            "`store` and `{method}` serve the same request; register only one of them"
        );
    }
}

#[track_caller]
fn assert_extension(method: &str) {
    assert!(
        method.starts_with('_'),
        "the extension method `{method}` must start with `_`; for a draft of the protocol, call `draft`"
    );
}

impl<A> Clone for Server<A> {
    fn clone(&self) -> Self {
        Self {
            agent: self.agent.clone(),
            service: self.service.clone(),
        }
    }
}

impl<A> fmt::Debug for Server<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("info", &self.service.routes.info)
            .field("limits", &self.service.limits)
            .finish_non_exhaustive()
    }
}
