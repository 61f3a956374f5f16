//! The handle to a running relay, and the requests that the relay makes itself.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use acp_types::{Notification, Request, RpcError};
use serde::Serialize;
use serde::de::IgnoredAny;
use tokio::sync::{oneshot, watch};

use super::{Message, Side};
use crate::outbox::{Outbox, Room};
use crate::panic::lock;
use crate::wire::{self, Json};
use crate::{Closed, Error, ErrorKind, Limits, Result};

/// A running relay. Clones are handles to the same one.
///
/// What it sends goes out at once, ahead of any message that is held for a verdict.
#[derive(Clone)]
pub struct RelayHandle(Arc<RelayState>);

struct RelayState {
    limits: Limits,
    ports: [Port; 2],
    /// Starts the id of each request of the relay's own. It is random, so that it clashes with
    /// neither side's ids nor another relay's.
    id_prefix: String,
    requests_sent: AtomicU64,
    stopped: watch::Sender<bool>,
}

/// What the relay keeps for one side.
pub(super) struct Port {
    /// What is on its way to this side.
    pub(super) outbox: Outbox,
    /// Why nothing more is read from this side.
    pub(super) input_end: OnceLock<Closed>,
    /// Set once all that this side sent has been passed on, or never will be.
    pub(super) ended: watch::Sender<Option<Closed>>,
    /// The relay's own requests to this side, until it can answer none.
    asked: Mutex<Option<BTreeMap<String, oneshot::Sender<Result<String>>>>>,
}

impl RelayHandle {
    pub(super) fn new(limits: Limits) -> Self {
        let port = || Port {
            outbox: Outbox::new(limits.clone()),
            input_end: OnceLock::new(),
            ended: watch::Sender::new(None),
            asked: Mutex::new(Some(BTreeMap::new())),
        };
        Self(Arc::new(RelayState {
            ports: [port(), port()],
            limits,
            id_prefix: format!("relay-{:016x}-", RandomState::new().hash_one(())),
            requests_sent: AtomicU64::new(0),
            stopped: watch::Sender::new(false),
        }))
    }

    /// Sends a notification of the relay's own. It fails rather than wait for room.
    pub fn notify<N: Notification>(&self, to: Side, note: &N) -> Result<()> {
        let (method, params) = (N::METHOD, &Json(note));
        let note = wire::Message::Notification { method, params };
        self.port(to).outbox.push(note, Room::Backlog)
    }

    /// Sends a request of the relay's own, such as a question to the user. The other side never
    /// sees the response. Dropping the future sends `$/cancel_request`.
    pub async fn request<R: Request>(&self, to: Side, request: R) -> Result<R::Response> {
        let number = self.0.requests_sent.fetch_add(1, Relaxed);
        let id = format!("{}{number}", self.0.id_prefix);
        let answer = self.send_request(to, &id, R::METHOD, &Json(request))?;
        let _open = OwnRequest {
            relay: self,
            to,
            id,
        };
        let json = answer.await.map_err(|_| Error::closed())??;
        wire::decode(&json).map_err(Error::invalid_response)
    }

    /// Answers a request that was [discarded](super::Verdict::discard), or that the other side will
    /// never answer. `id` is from [`Message::id`].
    pub fn respond(
        &self,
        to: Side,
        id: &str,
        result: Result<impl Serialize, RpcError>,
    ) -> Result<()> {
        if id.contains('\n') || serde_json::from_str::<IgnoredAny>(id).is_err() {
            return Err(Error::new(
                ErrorKind::Misuse,
                "the id is not JSON on one line",
            ));
        }
        let outbox = &self.port(to).outbox;
        match result {
            Ok(result) => outbox.respond(id, Ok(&Json(result))),
            Err(error) => outbox.respond(id, Err(&error)),
        }
        Ok(())
    }

    /// Waits until everything from a side has been written to the other, and that stream closed,
    /// and says why there is no more. A proxy is done when the agent has ended.
    pub async fn ended(&self, from: Side) -> Closed {
        let mut state = self.port(from).ended.subscribe();
        let ended = state.wait_for(Option::is_some).await;
        ended
            .ok()
            .and_then(|why| why.clone())
            .unwrap_or(Closed::Locally)
    }

    /// Ends both directions now and drops both transports, with whatever is still on its way.
    pub fn stop(&self) {
        self.0.stopped.send_replace(true);
    }

    pub(super) async fn stopped(&self) {
        let _ = self
            .0
            .stopped
            .subscribe()
            .wait_for(|stopped| *stopped)
            .await;
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub(super) fn port(&self, side: Side) -> &Port {
        &self.0.ports[side as usize]
    }

    fn send_request(
        &self,
        to: Side,
        id: &str,
        method: &str,
        params: &dyn wire::Payload,
    ) -> Result<oneshot::Receiver<Result<String>>> {
        let port = self.port(to);
        let mut asked = lock(&port.asked);
        let asked = asked.as_mut().ok_or_else(Error::closed)?;
        if asked.len() >= self.0.limits.open_requests {
            return Err(Error::too_many_calls(asked.len()));
        }
        let request = wire::Message::Request {
            id: &Json(id),
            method,
            params,
        };
        port.outbox.push(request, Room::Backlog)?;
        let (sender, answer) = oneshot::channel();
        asked.insert(id.to_owned(), sender);
        Ok(answer)
    }

    /// Whether the relay has made a request, and so has to look for responses.
    pub(super) fn has_asked(&self) -> bool {
        self.0.requests_sent.load(Relaxed) > 0
    }

    /// Takes `message` if it answers a request of the relay's own, also one that was given up.
    pub(super) fn takes(&self, message: &Message<'_>) -> bool {
        let id = message.id().filter(|_| message.method().is_none());
        let result = || message.raw_result().unwrap_or_else(|| Err(Error::closed()));
        id.is_some_and(|id| self.resolve(message.from, id, &result))
    }

    /// Returns whether `id`, which is JSON text, is one of the relay's own.
    pub(super) fn resolve<'a>(
        &self,
        from: Side,
        id: &str,
        result: &dyn Fn() -> Result<&'a str>,
    ) -> bool {
        let id = id.trim_matches('"');
        if let Some(caller) = self.port(from).forget(id) {
            let _ = caller.send(result().map(str::to_owned));
        }
        id.starts_with(&self.0.id_prefix)
    }
}

impl Port {
    fn forget(&self, id: &str) -> Option<oneshot::Sender<Result<String>>> {
        lock(&self.asked).as_mut()?.remove(id)
    }

    /// Fails the relay's own requests to this side, now and from now on.
    pub(super) fn fail_requests(&self) {
        lock(&self.asked).take();
    }
}

impl fmt::Debug for RelayHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RelayHandle").finish_non_exhaustive()
    }
}

/// Withdraws a request that is dropped unanswered.
struct OwnRequest<'a> {
    relay: &'a RelayHandle,
    to: Side,
    id: String,
}

impl Drop for OwnRequest<'_> {
    fn drop(&mut self) {
        if self.relay.port(self.to).forget(&self.id).is_some() {
            let cancel = acp_types::v1::CancelRequestNotification::new(self.id.as_str());
            let _ = self.relay.notify(self.to, &cancel);
        }
    }
}
