//! What each request of an authenticated user does.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, stream};
use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, StatusCode};
use hyper::upgrade::OnUpgrade;
use serde::de::IgnoredAny;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::auth::User;
use super::body::{self, Refusal, RequestBody, Response};
use super::connections::{Connection, Connections, Profile};
use super::router::Router;
use crate::failure::Failure;
use crate::head::Head;
use crate::headers::{self, CONNECTION_ID, Handshake, SESSION_ID};
use crate::pipe::{BATCH_BYTES, Lease};
use crate::pulse::Pulse;
use crate::websocket::{self, Role};
use crate::{Limits, sse};

/// The subprotocol that a browser offers beside its token, since one of them must be selected.
const SUBPROTOCOL: &str = "acp.v1";

type Outcome = Result<Response, Refusal>;

pub(super) struct Request<'a> {
    pub(super) connections: &'a Arc<Connections>,
    pub(super) limits: &'a Limits,
    pub(super) user: User,
    pub(super) headers: &'a HeaderMap,
}

impl Request<'_> {
    pub(super) async fn answer(
        &self,
        method: &Method,
        upgrade: Option<OnUpgrade>,
        body: RequestBody,
    ) -> Outcome {
        match *method {
            Method::GET if headers::has(self.headers, &header::UPGRADE, "websocket") => {
                self.upgrade(upgrade)
            }
            Method::GET => self.get(),
            Method::POST => self.post(body).await,
            Method::DELETE => {
                self.connection()?.pipe.hang_up();
                Ok(body::empty(StatusCode::ACCEPTED))
            }
            _ => {
                let why = "the methods are GET, POST and DELETE";
                Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, why))
            }
        }
    }

    fn connection(&self) -> Result<Arc<Connection>, Refusal> {
        let id = headers::text(self.headers, &CONNECTION_ID);
        let id = id.ok_or_else(|| Refusal::bad("the header Acp-Connection-Id is missing"))?;
        self.connections.find(id, &self.user)
    }

    fn http_connection(&self) -> Result<Arc<Connection>, Refusal> {
        let connection = Some(self.connection()?).filter(|it| it.profile == Profile::Http);
        connection.ok_or_else(Refusal::unknown_connection)
    }

    fn upgrade(&self, upgrade: Option<OnUpgrade>) -> Outcome {
        let key = self.headers.get(header::SEC_WEBSOCKET_KEY);
        let is_current = headers::has(self.headers, &header::SEC_WEBSOCKET_VERSION, "13");
        let (Some(upgrade), Some(key), true) = (upgrade, key, is_current) else {
            return Err(Refusal::bad("this is no upgrade to WebSocket version 13"));
        };
        let offer = Handshake::read(self.headers);
        let connection = match &offer {
            Some(_) if self.headers.contains_key(CONNECTION_ID) => self.connection()?,
            offer => self.open(Profile::WebSocket, offer.as_ref())?,
        };
        let mut response = accepted(StatusCode::SWITCHING_PROTOCOLS, &connection);
        let (lease, received) = match &offer {
            Some(offer) => resume(
                &connection,
                Profile::WebSocket,
                offer,
                response.headers_mut(),
            )?,
            None => (connection.pipe.lease(), 0),
        };
        tokio::spawn(async move {
            let pipe = lease.pipe.clone();
            match tokio::time::timeout(pipe.limits.silence, upgrade).await {
                Ok(Ok(socket)) => _ = websocket::carry(socket, Role::Server, lease, received).await,
                _ if pipe.state().resumes() => {}
                _ => pipe.fail(Failure::lost("the upgrade was cut")),
            }
        });

        let accept = HeaderValue::try_from(derive_accept_key(key.as_bytes()));
        let reply = response.headers_mut();
        reply.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
        reply.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
        reply.extend(accept.map(|accept| (header::SEC_WEBSOCKET_ACCEPT, accept)));
        if headers::has(self.headers, &header::SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL) {
            let selected = HeaderValue::from_static(SUBPROTOCOL);
            reply.insert(header::SEC_WEBSOCKET_PROTOCOL, selected);
        }
        Ok(response)
    }

    fn open(
        &self,
        profile: Profile,
        offer: Option<&Handshake>,
    ) -> Result<Arc<Connection>, Refusal> {
        (self.connections).open(&self.user, profile, offer, self.limits)
    }

    fn get(&self) -> Outcome {
        if !headers::has(self.headers, &header::ACCEPT, headers::EVENT_STREAM) {
            let why = "a GET must accept text/event-stream, or upgrade to a WebSocket";
            return Err(Refusal::new(StatusCode::NOT_ACCEPTABLE, why));
        }
        let connection = self.http_connection()?;
        if let Some(router) = &connection.router {
            let session = headers::text(self.headers, &SESSION_ID).map(str::to_owned);
            return Ok(body::events(router.read(session)?));
        }
        let offer = Handshake::read(self.headers);
        let offer = offer.ok_or_else(|| Refusal::bad("the header Acp-Resume is missing"))?;
        let mut reply = HeaderMap::new();
        let (lease, _) = resume(&connection, Profile::Http, &offer, &mut reply)?;
        let mut response = body::events(numbered_events(lease));
        response.headers_mut().extend(reply);
        Ok(response)
    }

    async fn post(&self, body: RequestBody) -> Outcome {
        let is_numbered = self.headers.contains_key(headers::FIRST);
        let media_type = if is_numbered {
            headers::JSON_LINES
        } else {
            headers::JSON
        };
        if !headers::is_type(self.headers, media_type) {
            let why = format!("the content type must be {media_type}");
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
        }
        if !self.headers.contains_key(CONNECTION_ID) {
            let uploads = &self.connections.uploads;
            let message = body::read(body, self.limits, 0, uploads, &Pulse::new()).await?;
            return self.initialize(&message).await;
        }
        let connection = self.http_connection()?;
        let Connection { pipe, uploads, .. } = &*connection;
        pipe.pulse.beat();
        let extra = if is_numbered { BATCH_BYTES + 1 } else { 0 };
        let bytes = body::read(body, self.limits, extra, uploads, &pipe.pulse).await?;
        match &connection.router {
            Some(router) => post_plain(&connection, router, &bytes).await?,
            None => self.post_numbered(&connection, &bytes)?,
        }
        Ok(body::empty(StatusCode::ACCEPTED))
    }

    async fn initialize(&self, message: &[u8]) -> Outcome {
        let offer = Handshake::read(self.headers);
        // With resuming, the agent answers whatever comes first, as it would on a pipe.
        if offer.is_none() {
            let head = parse(message)?;
            if !head.is_request() || head.method().as_deref() != Some("initialize") {
                return Err(Refusal::bad(
                    "only `initialize` may come without Acp-Connection-Id",
                ));
            }
        }
        let connection = self.open(Profile::Http, offer.as_ref())?;
        let pipe = &connection.pipe;
        if let Some(offer) = offer {
            if connection.profile != Profile::Http || connection.router.is_some() {
                return Err(Refusal::unknown_connection());
            }
            pipe.receive(1, message).map_err(Refusal::bad)?;
            let mut response = accepted(StatusCode::ACCEPTED, &connection);
            (pipe.handshake(&connection.id, offer.attempt)).write(response.headers_mut());
            return Ok(response);
        }
        let router = connection.router.as_ref();
        let answer = router
            .ok_or_else(Refusal::unknown_connection)?
            .first_response();
        pipe.deliver(message).await;
        let Ok(answer) = answer.await else {
            let failure = pipe.state().failure();
            return Err(
                match failure.filter(|it| it.kind == std::io::ErrorKind::TimedOut) {
                    Some(failure) => Refusal::new(StatusCode::GATEWAY_TIMEOUT, failure),
                    None => Refusal::new(
                        StatusCode::BAD_GATEWAY,
                        "the agent ended before it answered",
                    ),
                },
            );
        };
        pipe.pulse.beat();
        let mut response = body::whole(StatusCode::OK, headers::JSON, answer);
        name_connection(&mut response, &connection);
        Ok(response)
    }

    fn post_numbered(&self, connection: &Connection, lines: &[u8]) -> Result<(), Refusal> {
        let number = |name| {
            self.headers
                .get(name)
                .and_then(|it| sse::number(it.as_bytes()))
        };
        let first = number(headers::FIRST);
        let first = first.ok_or_else(|| Refusal::bad("the header Acp-Resume-First is missing"))?;
        if lines.last().is_some_and(|&last| last != b'\n') {
            return Err(Refusal::bad("the last message has no line end"));
        }
        let pipe = &connection.pipe;
        let apply = || {
            let mut start = 0;
            for (index, end) in memchr::memchr_iter(b'\n', lines).enumerate() {
                pipe.receive(first.saturating_add(index as u64), &lines[start..end])?;
                start = end + 1;
            }
            number(headers::ACK).map_or(Ok(()), |number| pipe.acknowledged(number))
        };
        apply().map_err(|failure| {
            pipe.fail(failure.clone());
            Refusal::bad(failure)
        })
    }
}

async fn post_plain(
    connection: &Connection,
    router: &Router,
    message: &[u8],
) -> Result<(), Refusal> {
    router.posted(&parse(message)?);
    let delivered = connection.pipe.deliver(message).await;
    delivered
        .then_some(())
        .ok_or_else(Refusal::unknown_connection)
}

fn parse(message: &[u8]) -> Result<Head<'_>, Refusal> {
    Head::parse(message).ok_or_else(
        || match serde_json::from_slice::<Vec<IgnoredAny>>(message) {
            Ok(_) => Refusal::new(StatusCode::NOT_IMPLEMENTED, "batches are not supported"),
            Err(_) => Refusal::bad("the body is not a JSON-RPC message in UTF-8"),
        },
    )
}

fn accepted(status: StatusCode, connection: &Connection) -> Response {
    let mut response = body::empty(status);
    name_connection(&mut response, connection);
    response
}

fn name_connection(response: &mut Response, connection: &Connection) {
    let id = HeaderValue::try_from(&connection.id).map(|id| (CONNECTION_ID, id));
    response.headers_mut().extend(id);
}

/// Gives `connection` to the socket that brought `offer`, and writes this end's handshake.
fn resume(
    connection: &Connection,
    profile: Profile,
    offer: &Handshake,
    reply: &mut HeaderMap,
) -> Result<(Lease, u64), Refusal> {
    let pipe = &connection.pipe;
    if connection.profile != profile || !pipe.state().resumes() {
        return Err(Refusal::unknown_connection());
    }
    let lease = pipe
        .resume(offer)
        .map_err(|why| Refusal::new(StatusCode::GONE, why))?;
    let lease =
        lease.ok_or_else(|| Refusal::new(StatusCode::CONFLICT, "a later attempt came first"))?;
    let ours = pipe.handshake(&connection.id, offer.attempt);
    ours.write(reply);
    Ok((lease, ours.received))
}

/// The one stream of a connection that resumes. If the connection fails, its last event says why.
fn numbered_events(lease: Lease) -> impl Stream<Item = Bytes> {
    let timer = lease.ping_timer();
    stream::unfold(Some((lease, timer)), |carrier| async {
        let (lease, mut timer) = carrier?;
        let mut events = Vec::new();
        let Some(batch) = lease.next_or_ping(&mut timer).await else {
            let failure = lease.pipe.state().failure()?;
            let data = format!("{} {failure}", failure.close_code());
            sse::write(&mut events, Some("close"), None, data.as_bytes());
            return Some((events.into(), None));
        };
        events.reserve(batch.messages.iter().map(|it| it.len() + 32).sum());
        if let Some(number) = batch.ack {
            sse::write(
                &mut events,
                Some("ack"),
                None,
                number.to_string().as_bytes(),
            );
        }
        for (message, number) in batch.messages.iter().zip(batch.first..) {
            sse::write(&mut events, None, Some(number), message);
        }
        Some((events.into(), Some((lease, timer))))
    })
}
