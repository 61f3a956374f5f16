//! The HTTP+SSE transport of MCP 2024-11-05, which ACP still has and `rmcp` no longer does.
//!
//! One GET is an endless stream of the server's messages. Its first event names the URL to which
//! ours are posted.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use acp_types::v1::HttpHeader;
use futures_util::{StreamExt, stream::BoxStream};
use reqwest::{Client, Url, header::ACCEPT};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::{RoleClient, transport::Transport};
use sse_stream::SseStream;

use super::{BoxError, http};

/// The limit that `rmcp` has on its own transports.
const MAX_EVENT: usize = 16 << 20;

pub(super) struct Sse {
    client: Client,
    endpoint: Url,
    events: BoxStream<'static, Result<sse_stream::Sse, sse_stream::Error>>,
}

impl Sse {
    pub(super) async fn open(url: &str, headers: &[HttpHeader]) -> Result<Self, BoxError> {
        let (client, url) = http::client(url, headers)?;
        let request = client.get(url.clone()).header(ACCEPT, "text/event-stream");
        let response = request.send().await?.error_for_status()?;

        let unfinished = Arc::new(AtomicUsize::new(0));
        let counted = unfinished.clone();
        let bytes = response.bytes_stream().map(move |bytes| match bytes {
            Ok(bytes) if counted.fetch_add(bytes.len(), Relaxed) <= MAX_EVENT => Ok(bytes),
            Ok(_) => Err(io::Error::other("an event is over 16 MiB")),
            Err(error) => Err(io::Error::other(error)),
        });
        let events = SseStream::from_bytes_stream(bytes);
        let mut events = events
            .inspect(move |_| unfinished.store(0, Relaxed))
            .boxed();

        let endpoint = loop {
            let event = events
                .next()
                .await
                .ok_or("its stream named no endpoint")??;
            if event.event.as_deref() == Some("endpoint") {
                break url.join(event.data.unwrap_or_default().trim())?;
            }
        };
        if endpoint.origin() != url.origin() {
            return Err("its endpoint is on another origin, which must not get its headers".into());
        }
        Ok(Self {
            client,
            endpoint,
            events,
        })
    }
}

impl Transport<RoleClient> for Sse {
    type Error = reqwest::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = reqwest::Result<()>> + Send + 'static {
        let sent = self
            .client
            .post(self.endpoint.clone())
            .json(&message)
            .send();
        async {
            let accepted = sent.await.and_then(reqwest::Response::error_for_status);
            // The endpoint's query names the MCP session, which is as good as a token.
            accepted.map(drop).map_err(reqwest::Error::without_url)
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let (None | Some("message"), Some(data)) = (event.event.as_deref(), event.data) {
                // A message that cannot be read ends the connection, so that no call waits for it.
                return serde_json::from_str(&data).ok();
            }
        }
    }

    async fn close(&mut self) -> reqwest::Result<()> {
        Ok(())
    }
}
