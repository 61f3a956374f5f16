//! The service: it checks the origin and the credentials of every request.

use std::convert::Infallible;
use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::SystemTime;
use std::{fmt, io};

use acp_peer::Transport;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::upgrade::OnUpgrade;
use subtle::ConstantTimeEq;

use super::auth::{Credentials, Denied, User};
use super::body::{self, Refusal, RequestBody, Response};
use super::connections::Connections;
use super::requests::Request;
use crate::{Limits, Token};

type Authenticator = dyn Fn(Credentials) -> BoxFuture<'static, Result<User, Denied>> + Send + Sync;

/// Serves ACP at one URL, over WebSocket and Streamable HTTP.
///
/// It is a tower service, which answers whatever path it is mounted at. Clones share their
/// connections.
///
/// ```
/// # use acp_remote::{Credentials, Denied, Endpoint, User};
/// # async fn look_up(token: &str) -> Option<String> { None }
/// # fn app(server: acp_agent::Server<impl acp_agent::Agent>) -> axum::Router {
/// let endpoint = Endpoint::with_authenticator(
///     |credentials: Credentials| async move {
///         let token = credentials.token().ok_or(Denied::Unauthorized)?;
///         look_up(token).await.map(User::named).ok_or(Denied::Unauthorized)
///     },
///     move |transport, user: User| {
///         server.clone().serve_as(user.name().unwrap_or_default().to_owned(), transport)
///     },
/// );
/// axum::Router::new().route_service("/acp", endpoint)
/// # }
/// ```
#[derive(Clone)]
pub struct Endpoint {
    pub(super) connections: Arc<Connections>,
    pub(super) settings: Arc<Settings>,
}

#[derive(Clone)]
pub(super) struct Settings {
    authenticator: Arc<Authenticator>,
    origins: Vec<String>,
    pub(super) limits: Limits,
}

/// A request's extension, by which a listener learns that its socket has shown good credentials.
#[derive(Clone, Default)]
pub(super) struct Admitted(Arc<AtomicBool>);

impl Admitted {
    pub(super) fn get(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl Endpoint {
    /// Admits whoever has `token`, as the default user.
    ///
    /// `handler` serves one connection. It is called in a task of its own when the first message
    /// has come, and should return once its input has ended or failed. Ten seconds after the
    /// connection is over, it is dropped.
    pub fn new<F>(
        token: Token,
        handler: impl Fn(Transport, User) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let authenticator = move |credentials: Credentials| {
            let given = credentials.token().unwrap_or_default().as_bytes();
            let matches = bool::from(given.ct_eq(token.reveal().as_bytes()));
            ready(matches.then(User::default).ok_or(Denied::Unauthorized))
        };
        Self::with_authenticator(authenticator, handler)
    }

    /// Admits whomever `authenticator` names. It is asked about every request, so it should be
    /// quick. `handler` is as for [`new`](Self::new).
    pub fn with_authenticator<A, F>(
        authenticator: impl Fn(Credentials) -> A + Send + Sync + 'static,
        handler: impl Fn(Transport, User) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: Future<Output = Result<User, Denied>> + Send + 'static,
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let settings = Settings {
            authenticator: Arc::new(move |credentials| authenticator(credentials).boxed()),
            origins: Vec::new(),
            limits: Limits::default(),
        };
        let handler = move |transport, user| handler(transport, user).boxed();
        Self {
            connections: Connections::new(Box::new(handler)),
            settings: Arc::new(settings),
        }
    }

    /// Lets web pages from `origin` connect, such as `https://app.example`. They still need
    /// credentials. A packaged desktop app may need `null` or `file://`; any page can claim `null`,
    /// so never list it if your authenticator takes cookies.
    #[must_use]
    pub fn allow_origin(mut self, origin: impl AsRef<str>) -> Self {
        let origin = plain_origin(origin.as_ref());
        Arc::make_mut(&mut self.settings).origins.push(origin);
        self
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        Arc::make_mut(&mut self.settings).limits = limits;
        self
    }

    /// Ends all connections of `user`, and says how many there were. Have your authenticator refuse
    /// the user first. Turns of shared sessions outlive a connection: end them on the `Server`.
    pub fn disconnect(&self, user: &User) -> usize {
        self.connections.disconnect(user)
    }

    /// Refuses new connections with 503, awaits `drain`, then ends the input of every handler and
    /// waits up to 10 seconds for them to return.
    ///
    /// While `drain` lets the running turns end, their clients can still answer, cancel and resume.
    pub async fn shutdown(&self, drain: impl Future) {
        self.connections.refuse_new();
        drain.await;
        self.connections.close().await;
    }

    async fn respond(self, request: Parts, body: RequestBody) -> Response {
        let origin = request.headers.get(header::ORIGIN).cloned();
        let Some(origin) = origin else {
            let outcome = self.authenticated(request, body).await;
            return outcome.unwrap_or_else(Refusal::into_response);
        };
        let listed = |origin| self.settings.origins.contains(&plain_origin(origin));
        if !origin.to_str().is_ok_and(listed) {
            let why = "pages from this origin are not allowed";
            return Refusal::new(StatusCode::FORBIDDEN, why).into_response();
        }
        let mut response = match request.method {
            Method::OPTIONS => preflight(&request),
            _ => (self.authenticated(request, body).await).unwrap_or_else(Refusal::into_response),
        };
        let fixed = [
            (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, "true"),
            (
                header::ACCESS_CONTROL_EXPOSE_HEADERS,
                "acp-connection-id, acp-resume",
            ),
            (header::VARY, "origin"),
        ];
        let headers = response.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }

    async fn authenticated(
        &self,
        mut parts: Parts,
        body: RequestBody,
    ) -> Result<Response, Refusal> {
        let upgrade = parts.extensions.remove::<OnUpgrade>();
        let parts = Arc::new(parts);
        let user = (self.settings.authenticator)(Credentials::new(parts.clone())).await;
        let user = user.map_err(|denied| match denied {
            Denied::Unauthorized => {
                Refusal::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong")
            }
            Denied::Forbidden => {
                Refusal::new(StatusCode::FORBIDDEN, "this user may not use the agent")
            }
            Denied::Unavailable => Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "credentials cannot be checked now",
            ),
        })?;
        if user.until.is_some_and(|until| until <= SystemTime::now()) {
            return Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "the credentials have expired",
            ));
        }
        if let Some(admitted) = parts.extensions.get::<Admitted>() {
            admitted.0.store(true, Relaxed);
        }
        let request = Request {
            connections: &self.connections,
            limits: &self.settings.limits,
            user,
            headers: &parts.headers,
        };
        request.answer(&parts.method, upgrade, body).await
    }
}

/// An origin as a browser writes it.
fn plain_origin(origin: &str) -> String {
    let origin = origin.trim().trim_end_matches('/').to_ascii_lowercase();
    let default_port = if origin.starts_with("https:") {
        ":443"
    } else {
        ":80"
    };
    origin
        .strip_suffix(default_port)
        .unwrap_or(&origin)
        .to_owned()
}

/// A browser asks this, without credentials, before it sends a request that has them.
fn preflight(request: &Parts) -> Response {
    let mut response = body::empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    let methods = HeaderValue::from_static("GET, POST, DELETE");
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, methods);
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from(600));
    if let Some(asked) = request.headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone());
    }
    response
}

impl<B> tower_service::Service<http::Request<B>> for Endpoint
where
    B: Body<Data = Bytes> + Send + 'static,
{
    type Response = http::Response<body::ResponseBody>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let (parts, body) = request.into_parts();
        let body = body.map_err(|_| ()).boxed_unsync();
        Box::pin(self.clone().respond(parts, body).map(Ok))
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("origins", &self.settings.origins)
            .field("limits", &self.settings.limits)
            .finish_non_exhaustive()
    }
}
