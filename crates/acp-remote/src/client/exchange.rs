//! Requests to the endpoint: their credentials and cookies, and what a refusal means.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};

use super::cookies::Jar;
use super::dial::Dialer;
use crate::failure::{Failure, printable};
use crate::{Limits, Token, headers, lock};

pub(super) type Response = http::Response<Incoming>;

/// An endpoint, and how to get in.
#[derive(Clone)]
pub(super) struct Target {
    /// With the scheme `http` or `https`.
    pub(super) uri: Uri,
    pub(super) is_websocket: bool,
    pub(super) http2_only: bool,
    pub(super) token: Option<Arc<dyn Fn() -> Token + Send + Sync>>,
    pub(super) headers: HeaderMap,
    pub(super) dialer: Dialer,
    pub(super) limits: Limits,
    jar: Arc<Mutex<Jar>>,
}

impl Target {
    pub(super) fn new(uri: Uri, is_websocket: bool) -> Self {
        Self {
            uri,
            is_websocket,
            http2_only: false,
            token: None,
            headers: HeaderMap::new(),
            dialer: Dialer::default(),
            limits: Limits::default(),
            jar: Arc::default(),
        }
    }
}

/// A pool of sockets to a target. Each dial has its own, so that none inherits a dead socket.
#[derive(Clone)]
pub(super) struct Exchange {
    client: Client<Dialer, Full<Bytes>>,
    target: Arc<Target>,
    /// The connection's id, once the server has it.
    pub(super) connection: Option<HeaderValue>,
}

impl Exchange {
    /// A socket that has been unused for `idle` is not used again.
    pub(super) fn new(target: &Arc<Target>, idle: Duration) -> Self {
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(idle)
            .http2_only(target.http2_only && !target.is_websocket)
            .build(target.dialer.clone());
        Self {
            client,
            target: target.clone(),
            connection: None,
        }
    }

    pub(super) async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, Failure> {
        let target = &self.target;
        headers.extend(target.headers.clone());
        if let Some(token) = &target.token
            && let Ok(mut value) = HeaderValue::try_from(format!("Bearer {}", token().reveal()))
        {
            value.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, value);
        }
        headers.extend(
            self.connection
                .clone()
                .map(|id| (headers::CONNECTION_ID, id)),
        );
        lock(&target.jar).add_to(&mut headers);

        let mut request = http::Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = target.uri.clone();
        *request.headers_mut() = headers;
        let response = self.client.request(request).await;
        let response = response.map_err(|error| Failure::from_error(&error))?;
        lock(&target.jar).store(response.headers());
        Ok(response)
    }

    pub(super) async fn post(
        &self,
        mut headers: HeaderMap,
        media_type: &'static str,
        body: Bytes,
    ) -> Result<Response, Failure> {
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
        let accept = HeaderValue::from_static("application/json, text/event-stream");
        headers.insert(header::ACCEPT, accept);
        self.send(Method::POST, headers, body).await
    }

    /// Asks for an event stream. A server sends the headers at once.
    pub(super) async fn get(&self, mut headers: HeaderMap) -> Result<Response, Failure> {
        headers.insert(
            header::ACCEPT,
            HeaderValue::from_static(headers::EVENT_STREAM),
        );
        let response = self
            .promptly(self.send(Method::GET, headers, Bytes::new()))
            .await?;
        if response.status().is_success()
            && !headers::is_type(response.headers(), headers::EVENT_STREAM)
        {
            return Err(Failure::lost(
                "the server answered a GET with no event stream",
            ));
        }
        Ok(response)
    }

    /// Gives the socket and the headers of the server's 101.
    pub(super) async fn upgrade(
        &self,
        mut headers: HeaderMap,
    ) -> Result<(Upgraded, HeaderMap), Failure> {
        let key = generate_key();
        headers.extend(pair(header::CONNECTION, "Upgrade"));
        headers.extend(pair(header::UPGRADE, "websocket"));
        headers.extend(pair(header::SEC_WEBSOCKET_VERSION, "13"));
        headers.extend(pair(header::SEC_WEBSOCKET_KEY, &key));
        let mut response = self
            .promptly(self.send(Method::GET, headers, Bytes::new()))
            .await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(self.refusal(response).await);
        }
        let headers = std::mem::take(response.headers_mut());
        let accept = headers::text(&headers, &header::SEC_WEBSOCKET_ACCEPT);
        if accept != Some(&derive_accept_key(key.as_bytes())) {
            return Err(Failure::protocol(
                "the server's answer is no WebSocket handshake",
            ));
        }
        let socket = hyper::upgrade::on(response).await;
        Ok((
            socket.map_err(|error| Failure::from_error(&error))?,
            headers,
        ))
    }

    async fn promptly(
        &self,
        response: impl Future<Output = Result<Response, Failure>>,
    ) -> Result<Response, Failure> {
        let silence = self.target.limits.silence;
        timeout(silence, response)
            .await
            .map_err(|_| Failure::silent(silence))?
    }

    pub(super) async fn accepted(&self, response: Response) -> Result<Response, Failure> {
        match response.status().is_success() {
            true => Ok(response),
            false => Err(self.refusal(response).await),
        }
    }

    /// What a response that is no success means for the connection.
    pub(super) async fn refusal(&self, response: Response) -> Failure {
        let status = response.status();
        let (kind, meaning) = match status.as_u16() {
            401 if self.target.token.is_none() => {
                (ErrorKind::PermissionDenied, "the server wants a token")
            }
            401 => (ErrorKind::PermissionDenied, "the server refused the token"),
            403 => (ErrorKind::PermissionDenied, "the server refused access"),
            404 | 410 if self.connection.is_some() => (
                ErrorKind::NotFound,
                "the server no longer has the connection",
            ),
            404 => (ErrorKind::NotFound, "no agent is at this URL"),
            413 => (
                ErrorKind::FileTooLarge,
                "the server refused a message for its size",
            ),
            408 => (ErrorKind::TimedOut, "the request did not arrive whole"),
            409 | 429 | 500.. => (ErrorKind::ResourceBusy, "the server cannot serve this now"),
            _ => (
                ErrorKind::InvalidData,
                "the server did not take the request",
            ),
        };
        let mut message = format!("{meaning} (HTTP {status})");
        if headers::is_type(response.headers(), "text/plain")
            && let Ok(Ok(text)) = timeout(Duration::from_secs(2), read(response, 4096)).await
            && !text.is_empty()
        {
            message = format!("{message}: {}", printable(&String::from_utf8_lossy(&text)));
        }
        Failure::new(kind, message)
    }
}

/// A header, unless `value` cannot be one.
pub(super) fn pair(name: HeaderName, value: &str) -> Option<(HeaderName, HeaderValue)> {
    Some((name, HeaderValue::from_bytes(value.as_bytes()).ok()?))
}

pub(super) async fn read(response: Response, limit: usize) -> Result<Bytes, Failure> {
    match Limited::new(response.into_body(), limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<http_body_util::LengthLimitError>() => {
            Err(Failure::too_large(limit))
        }
        Err(error) => Err(Failure::from_error(&*error)),
    }
}

/// The next bytes of an event stream, or `None` at its end.
pub(super) async fn piece(
    body: &mut Incoming,
    silence: Duration,
) -> Result<Option<Bytes>, Failure> {
    let frame = timeout(silence, body.frame())
        .await
        .map_err(|_| Failure::silent(silence))?;
    let frame = frame
        .transpose()
        .map_err(|error| Failure::from_error(&error))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}
