//! An event stream, read strictly enough to judge it.

use std::time::Duration;

use acp_remote::http::{Method, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use tokio::time::timeout;

use super::requests::{Connection, EVENTS, SESSION_ID, has_type, status};
use super::{Miss, Seen, answers, expect};

const EVENT_BYTES: usize = 64 << 20;

pub(super) struct Stream {
    body: Incoming,
    /// What has come and is not yet an event, with every line end as LF.
    text: Vec<u8>,
    /// No event ends before this.
    searched: usize,
    after_cr: bool,
}

impl Stream {
    pub(super) async fn request(
        connection: &Connection<'_>,
        session: Option<&str>,
    ) -> Seen<Response<Incoming>> {
        let mut headers = vec![EVENTS];
        headers.extend(session.map(|session| (SESSION_ID, session)));
        connection.send(Method::GET, &headers, String::new()).await
    }

    pub(super) async fn open(connection: &Connection<'_>, session: Option<&str>) -> Seen<Self> {
        Self::of(Self::request(connection, session).await?)
    }

    pub(super) fn of(response: Response<Incoming>) -> Seen<Self> {
        status(&response, &[200], "the GET of a stream")?;
        expect(has_type(&response, EVENTS.1), || {
            "a stream is not text/event-stream".into()
        })?;
        Ok(Self {
            body: response.into_body(),
            text: Vec::new(),
            searched: 0,
            after_cr: false,
        })
    }

    /// Reads more bytes. False at the end of the stream.
    pub(super) async fn fill(&mut self) -> bool {
        let Some(Ok(frame)) = self.body.frame().await else {
            return false;
        };
        for byte in frame.into_data().unwrap_or_default() {
            if !(std::mem::replace(&mut self.after_cr, byte == b'\r') && byte == b'\n') {
                self.text.push(if byte == b'\r' { b'\n' } else { byte });
            }
        }
        self.text.len() <= EVENT_BYTES
    }

    /// The next message. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Seen<Value> {
        loop {
            let Some(end) = memchr::memmem::find(&self.text[self.searched..], b"\n\n") else {
                self.searched = self.text.len().saturating_sub(1);
                if !self.fill().await {
                    return Err(Miss::Untried("the server ended the stream".into()));
                }
                continue;
            };
            let event: Vec<_> = self
                .text
                .drain(..std::mem::take(&mut self.searched) + end + 2)
                .collect();
            let event = String::from_utf8_lossy(&event);
            let lines = || event.trim_start_matches('\u{feff}').lines();
            let data: Vec<_> = lines()
                .filter_map(|line| line.strip_prefix("data:"))
                .collect();
            let kind = lines()
                .filter_map(|line| line.strip_prefix("event:"))
                .next_back();
            let data = data.join("\n");
            if data.trim().is_empty() || kind.is_some_and(|kind| kind.trim() != "message") {
                continue;
            }
            let message = serde_json::from_str(&data).ok().filter(Value::is_object);
            return message
                .ok_or_else(|| Miss::Broken("an event's data is not one JSON object".into()));
        }
    }

    /// The response to request `id`, or `None` if it does not come within `limit`.
    pub(super) async fn answer(&mut self, id: u64, limit: Duration) -> Seen<Option<Value>> {
        let found = async {
            loop {
                let message = self.next().await?;
                if answers(&message, id) {
                    return Ok(message);
                }
            }
        };
        timeout(limit, found).await.ok().transpose()
    }

    pub(super) async fn ends(&mut self, limit: Duration) -> bool {
        timeout(limit, async { while self.fill().await {} })
            .await
            .is_ok()
    }
}
