//! Reads the endpoint's responses, each within a limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::{StreamExt, TryStreamExt, future::ready, stream, stream::BoxStream};
use reqwest::{Response, header::CONTENT_TYPE};
use serde_json::Value;
use sse_stream::SseStream;

use crate::failure::Failure;

/// How large one event of a stream may be, or a whole answer that is not streamed.
const MAX_JSON: usize = 32 << 20;
/// How much of an error's body is read.
const MAX_ERROR: usize = 64 << 10;

/// The start of an error's body.
pub(crate) async fn start(response: Response) -> String {
    let body = read(response, MAX_ERROR).await.unwrap_or_default();
    String::from_utf8_lossy(&body).into_owned()
}

pub(crate) async fn json(response: Response) -> Result<Value, Failure> {
    let body = read(response, MAX_JSON).await.map_err(unreadable)?;
    match body.len() > MAX_JSON {
        true => Err(unreadable(too_large())),
        false => serde_json::from_slice(&body).map_err(unreadable),
    }
}

/// The chunks of a completion. A server that does not stream gives just one.
pub(crate) fn chunks(response: Response) -> BoxStream<'static, Result<Value, Failure>> {
    let kind = response.headers().get(CONTENT_TYPE);
    if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json")) {
        return stream::once(json(response)).boxed();
    }
    let unfinished = Arc::new(AtomicUsize::new(0));
    let counted = unfinished.clone();
    let bytes = response.bytes_stream().map(move |bytes| {
        let bytes = bytes.map_err(|error| std::io::Error::other(error.without_url()))?;
        match counted.fetch_add(bytes.len(), Relaxed) > MAX_JSON {
            true => Err(std::io::Error::other(too_large())),
            false => Ok(bytes),
        }
    });
    SseStream::from_bytes_stream(bytes)
        .inspect(move |_| unfinished.store(0, Relaxed))
        .map_err(unreadable)
        .try_filter_map(|event| ready(Ok(event.data.filter(|data| !data.is_empty()))))
        .try_take_while(|data| ready(Ok(data.trim() != "[DONE]")))
        .and_then(|data| ready(serde_json::from_str(&data).map_err(unreadable)))
        .boxed()
}

/// Stops once it has more than `limit`.
async fn read(mut response: Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(bytes) = response.chunk().await.map_err(|it| it.without_url())?
    {
        body.extend(bytes);
    }
    Ok(body)
}

fn too_large() -> String {
    format!("a part of it is over {} MiB", MAX_JSON >> 20)
}

fn unreadable(cause: impl ToString) -> Failure {
    Failure::Unreadable(cause.to_string())
}
