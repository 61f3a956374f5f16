//! The handle to a connection.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use acp_types::{Notification, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};

use crate::incoming::Incoming;
use crate::lane::Lane;
use crate::outbox::{Outbox, Room};
use crate::outgoing::{OpenCall, Outgoing};
use crate::wire::{CANCEL_REQUEST, CancelParams, Json, Message, Payload};
use crate::{
    Call, Closed, Config, Error, ErrorKind, Handler, Prepared, Result, Template, Transport,
};

/// One end of a JSON-RPC connection. Clones are handles to the same connection.
///
/// The connection lasts until the other end hangs up or [`close`](Self::close) is called, whether
/// or not a handle is kept.
#[derive(Clone)]
pub struct JsonRpcPeer {
    state: Arc<PeerState>,
}

/// What the handles and the connection's tasks share.
pub(crate) struct PeerState {
    pub(crate) config: Config,
    pub(crate) outbox: Outbox,
    pub(crate) lane: Arc<Lane>,
    pub(crate) incoming: Incoming,
    pub(crate) outgoing: Outgoing,
    /// Tells a paused reader that a new call needs its response read.
    pub(crate) called: Notify,
    /// The reader has stalled with its whole backlog used, so no response can be read.
    pub(crate) jammed: AtomicBool,
    pub(crate) close_requested: Notify,
    pub(crate) why_closing: std::sync::OnceLock<Closed>,
    pub(crate) closed: watch::Sender<Option<Closed>>,
}

impl PeerState {
    pub(crate) fn send_request(
        &self,
        method: &str,
        params: &dyn Payload,
        room: Room,
        entry: OpenCall,
    ) -> Result<u64> {
        let reserved = room == Room::Reserved;
        if !reserved && self.jammed.load(Relaxed) {
            return Err(Error::stalled());
        }
        let write = |id: u64| {
            self.outbox.push(
                Message::Request {
                    id: &Json(id),
                    method,
                    params,
                },
                room,
            )
        };
        let limit = self
            .config
            .limits
            .open_requests
            .saturating_mul(1 + usize::from(reserved));
        let id = self.outgoing.open(entry, limit, &write)?;
        self.called.notify_one();
        tracing::debug!(method, id, "request sent");
        Ok(id)
    }

    /// Gives up on a request of ours, and says so if it is still unanswered.
    pub(crate) fn cancel_request(&self, id: u64) {
        if self.outgoing.abandon(id) {
            let _ = self.send_notification(CANCEL_REQUEST, &CancelParams(id), Room::Reserved);
        }
    }

    fn send_notification(&self, method: &str, params: &dyn Payload, room: Room) -> Result<()> {
        self.outbox
            .push(Message::Notification { method, params }, room)?;
        tracing::trace!(method, "notification sent");
        Ok(())
    }
}

impl JsonRpcPeer {
    /// Starts a connection. `handler` builds the handler, and may keep a clone of the peer.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime. Either flavour will do, with its timer enabled.
    pub fn start<H: Handler>(
        transport: Transport,
        config: Config,
        handler: impl FnOnce(&JsonRpcPeer) -> H,
    ) -> Self {
        let state = PeerState {
            outbox: Outbox::new(config.limits.clone()),
            config,
            lane: Arc::new(Lane::new()),
            incoming: Incoming::default(),
            outgoing: Outgoing::default(),
            called: Notify::new(),
            jammed: AtomicBool::new(false),
            close_requested: Notify::new(),
            why_closing: std::sync::OnceLock::new(),
            closed: watch::Sender::new(None),
        };
        let peer = Self {
            state: Arc::new(state),
        };
        crate::connection::spawn(peer.state.clone(), transport, Box::new(handler(&peer)));
        peer
    }

    /// Queues a request now, before the call is awaited.
    pub fn request<R: Request>(&self, request: R) -> Call<R::Response> {
        self.request_untyped(R::METHOD, &request)
    }

    /// Like [`request`](Self::request), for a method that has no type.
    pub fn request_untyped<P, T>(&self, method: &str, params: &P) -> Call<T>
    where
        P: Serialize + ?Sized,
        T: DeserializeOwned + Send + 'static,
    {
        self.prepare_untyped(method, params)
            .send()
            .unwrap_or_else(Call::failed)
    }

    /// Begins a request that needs a timeout, a fence or a hook.
    pub fn prepare<'a, R: Request>(&'a self, request: &'a R) -> Prepared<'a, R, R::Response> {
        self.prepare_untyped(R::METHOD, request)
    }

    /// Like [`prepare`](Self::prepare), for a method that has no type.
    pub fn prepare_untyped<'a, P, T>(&'a self, method: &'a str, params: &'a P) -> Prepared<'a, P, T>
    where
        P: Serialize + ?Sized,
        T: DeserializeOwned + Send + 'static,
    {
        Prepared::new(&self.state, method, params)
    }

    /// Waits for room in the output queue, then queues a notification.
    pub async fn notify<N: Notification>(&self, note: N) -> Result<()> {
        self.notify_untyped(N::METHOD, note).await
    }

    /// Like [`notify`](Self::notify), for a method that has no type.
    pub async fn notify_untyped(&self, method: &str, params: impl Serialize) -> Result<()> {
        loop {
            self.room().await?;
            match self
                .state
                .send_notification(method, &Json(&params), Room::Ordinary)
            {
                // A sender on another thread took the room.
                Err(error) if error.kind() == ErrorKind::Overloaded => {}
                result => return result,
            }
        }
    }

    /// Queues a notification, or fails with [`Overloaded`](ErrorKind::Overloaded) where
    /// [`notify`](Self::notify) would wait.
    pub fn try_notify<N: Notification>(&self, note: &N) -> Result<()> {
        self.state
            .send_notification(N::METHOD, &Json(note), Room::Ordinary)
    }

    /// Queues a notification in reserved room, even when the queue is full. This is for what
    /// cannot wait, such as a cancel or a message sent on drop, and for use after
    /// [`room`](Self::room).
    pub fn notify_now<N: Notification>(&self, note: &N) -> Result<()> {
        self.notify_now_untyped(N::METHOD, note)
    }

    /// Like [`notify_now`](Self::notify_now), for a method that has no type.
    pub fn notify_now_untyped<P>(&self, method: &str, params: &P) -> Result<()>
    where
        P: Serialize + ?Sized,
    {
        self.state
            .send_notification(method, &Json(params), Room::Reserved)
    }

    /// Like [`notify_now`](Self::notify_now), with `text` in the template's open place.
    #[doc(hidden)]
    pub fn notify_now_from(&self, template: &Template, text: &str) -> Result<()> {
        self.state.outbox.push_filled(template, text)?;
        tracing::trace!(method = template.method, "notification sent");
        Ok(())
    }

    /// Waits until the output queue has room. Followed by [`notify_now`](Self::notify_now), it
    /// lets a sender check its own state and queue a message under one lock.
    ///
    /// It fails with [`Overloaded`](ErrorKind::Overloaded) only when neither direction has moved
    /// for [`Limits::stall`](crate::Limits::stall). A slow reader alone just makes it wait.
    #[inline]
    pub async fn room(&self) -> Result<()> {
        if self.state.outbox.has_room() {
            return Ok(());
        }
        // Boxed, to keep the future small for the senders that never wait.
        Box::pin(self.state.outbox.room()).await
    }

    /// Whether [`room`](Self::room) would return at once. This is for `acp-agent`.
    #[doc(hidden)]
    #[inline]
    pub fn has_room(&self) -> bool {
        self.state.outbox.has_room()
    }

    /// How many writes have succeeded, which tells `acp-agent` a slow reader from a stalled one.
    #[doc(hidden)]
    pub fn writes(&self) -> u64 {
        self.state.outbox.progress()
    }

    /// How many requests are unanswered, in both directions together.
    pub fn open_requests(&self) -> usize {
        self.state.incoming.len() + self.state.outgoing.len()
    }

    /// Closes the connection: accepted requests finish, the output is flushed and closed, and
    /// responses are read until the other end hangs up. No step outlasts
    /// [`Limits::grace`](crate::Limits::grace) without progress.
    pub async fn close(&self) {
        self.begin_close();
        self.closed().await;
    }

    /// Starts what [`close`](Self::close) does, without waiting. New calls fail from now on.
    pub fn begin_close(&self) {
        self.state.outgoing.close();
        self.state.close_requested.notify_one();
    }

    /// Waits until the connection has ended and its output is flushed, and says why it ended.
    pub async fn closed(&self) -> Closed {
        let mut state = self.state.closed.subscribe();
        let closed = state.wait_for(Option::is_some).await;
        closed
            .ok()
            .and_then(|closed| closed.clone())
            .unwrap_or(Closed::Locally)
    }

    /// Whether the connection has ended or is ending, so that a new call would fail.
    pub fn is_closed(&self) -> bool {
        self.state.outgoing.is_closed()
    }

    /// Like [`begin_close`](Self::begin_close), but only what is queued by now is sent, so accepted
    /// requests get no answer. This is for `acp-client`, and no part of the API.
    #[doc(hidden)]
    pub fn leave(&self) {
        self.begin_close();
        self.state.outbox.seal();
    }

    /// What [`closed`](Self::closed) will give, from the moment that the connection starts to end.
    /// This is for `acp-client`, and no part of the API.
    #[doc(hidden)]
    pub fn why_closing(&self) -> Option<&Closed> {
        self.state.why_closing.get()
    }
}

impl fmt::Debug for JsonRpcPeer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonRpcPeer")
            .field("closed", &self.is_closed())
            .finish_non_exhaustive()
    }
}
