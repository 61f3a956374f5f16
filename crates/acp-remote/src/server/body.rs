//! The bodies of requests and responses.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Body, Frame, SizeHint};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::failure::Failure;
use crate::pipe::BATCH_BYTES;
use crate::pulse::Pulse;
use crate::{Limits, headers, sse};

pub(super) type RequestBody = UnsyncBoxBody<Bytes, ()>;
pub(super) type Response = http::Response<ResponseBody>;

/// How long a refused body is still read, so that its sender gets to see the refusal.
const DRAINING: Duration = Duration::from_secs(5);

/// The body of an [`Endpoint`](crate::Endpoint)'s response.
pub struct ResponseBody(Content);

enum Content {
    Whole(Bytes),
    Events(BoxStream<'static, Bytes>),
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let data = match &mut self.0 {
            Content::Whole(bytes) => {
                Poll::Ready((!bytes.is_empty()).then(|| std::mem::take(bytes)))
            }
            Content::Events(events) => events.poll_next_unpin(cx),
        };
        data.map(|data| data.map(|data| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.0, Content::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Content::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Content::Events(_) => SizeHint::new(),
        }
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(ResponseBody(Content::Whole(Bytes::new())));
    *response.status_mut() = status;
    response
}

pub(super) fn whole(status: StatusCode, media_type: &'static str, bytes: Bytes) -> Response {
    let mut response = empty(status).map(|_| ResponseBody(Content::Whole(bytes)));
    let media_type = HeaderValue::from_static(media_type);
    response.headers_mut().insert(CONTENT_TYPE, media_type);
    response
}

pub(super) fn events(events: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    // Some proxies hold the headers back until the body has begun.
    let events = stream::iter([Bytes::from_static(sse::COMMENT)]).chain(events);
    let mut response = Response::new(ResponseBody(Content::Events(events.fuse().boxed())));
    let headers = response.headers_mut();
    headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static(headers::EVENT_STREAM),
    );
    headers.insert(
        CACHE_CONTROL,
        HeaderValue::from_static("no-store, no-transform"),
    );
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// A request that is turned away, with the reason as text.
#[derive(Debug)]
pub(super) struct Refusal(StatusCode, String);

impl Refusal {
    pub(super) fn new(status: StatusCode, why: impl fmt::Display) -> Self {
        Self(status, format!("{why}\n"))
    }

    pub(super) fn bad(why: impl fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    pub(super) fn unknown_connection() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no connection has this id")
    }

    pub(super) fn into_response(self) -> Response {
        let Self(status, why) = self;
        tracing::debug!(%status, why = why.trim(), "a request was refused");
        let mut response = whole(status, "text/plain; charset=utf-8", why.into());
        let extra = match status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => Some((http::header::ALLOW, "GET, POST, DELETE")),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                Some((RETRY_AFTER, "1"))
            }
            _ => None,
        };
        let extra = extra.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(extra);
        response
    }
}

/// Reads a request's body: one message, and up to `extra` bytes more. A long one waits for a permit
/// of `uploads`, which bounds what requests in parallel can make the server hold.
pub(super) async fn read(
    mut body: RequestBody,
    limits: &Limits,
    extra: usize,
    uploads: &Semaphore,
    pulse: &Pulse,
) -> Result<Vec<u8>, Refusal> {
    let limit = limits.message_bytes.saturating_add(extra) as u64;
    let (mut bytes, mut permit) = (Vec::new(), None);
    while body.size_hint().lower().saturating_add(bytes.len() as u64) <= limit {
        if bytes.len() > BATCH_BYTES && permit.is_none() {
            permit = Some(uploads.acquire().await);
        }
        match timeout(limits.silence, body.frame()).await {
            Ok(Some(Ok(frame))) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Ok(Some(Err(()))) => {
                return Err(Refusal::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "the body was cut",
                ));
            }
            Ok(None) => return Ok(bytes),
            Err(_) => {
                return Err(Refusal::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "the body stalled",
                ));
            }
        }
        pulse.beat();
    }
    tokio::spawn(timeout(DRAINING, async move {
        while let Some(Ok(_)) = body.frame().await {}
    }));
    let why = Failure::too_large(limits.message_bytes);
    Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why))
}
