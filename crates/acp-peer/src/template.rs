//! A notification that is serialized once and sent many times.

use std::fmt;

use acp_types::Notification;
use serde::Serialize;

use crate::wire::escape::write_string;
use crate::wire::{Json, Message, Payload};
use crate::{Error, Result};

/// A notification with one string left open, for
/// [`notify_now_from`](crate::JsonRpcPeer::notify_now_from).
///
/// The chunks of a streamed message differ only in their text, and the rest is most of the work
/// of writing one. This is for `acp-agent`, and no part of the API.
///
/// ```
/// use acp_peer::Template;
/// use acp_types::v1::{SessionNotification, SessionUpdate};
///
/// let chunk = Template::new(|text| SessionNotification::new("s1", SessionUpdate::agent_message(text)))?;
/// # Ok::<(), acp_peer::Error>(())
/// ```
#[derive(Clone)]
pub struct Template {
    pub(crate) method: &'static str,
    /// The whole message with the string, quotes and all, taken out at `gap`.
    text: Vec<u8>,
    gap: usize,
}

impl Template {
    /// `build` must put its argument, unchanged, into exactly one string of the notification, and
    /// otherwise build the same one each time. Anything else is
    /// [`Misuse`](crate::ErrorKind::Misuse).
    pub fn new<N: Notification>(build: impl Fn(&str) -> N) -> Result<Self> {
        Self::untyped(N::METHOD, build)
    }

    /// Like [`new`](Self::new), for params of any type.
    pub fn untyped<P: Serialize>(
        method: &'static str,
        build: impl Fn(&'static str) -> P,
    ) -> Result<Self> {
        Self::from_samples(method, &Json(build("")), &Json(build("x")))
    }

    /// The gap is where the two samples first differ.
    fn from_samples(method: &'static str, empty: &dyn Payload, x: &dyn Payload) -> Result<Self> {
        let line = |params| {
            let mut line = Vec::new();
            let written = Message::Notification { method, params }.write(&mut line);
            written.map(|()| line).map_err(Error::unwritable)
        };
        let (mut text, x) = (line(empty)?, line(x)?);
        let gap = text.iter().zip(&x).take_while(|(a, b)| a == b).count() - 1;
        let tail = text[gap..].strip_prefix(br#""""#);
        let opens_a_value = matches!(text[..gap].last(), Some(b':' | b',' | b'['));
        if !opens_a_value || tail.is_none() || tail != x[gap..].strip_prefix(br#""x""#) {
            let message = "a template must use its argument as one whole string, exactly once";
            return Err(Error::new(crate::ErrorKind::Misuse, message));
        }
        text.drain(gap..gap + 2);
        Ok(Self { method, text, gap })
    }

    #[inline]
    pub(crate) fn fill(&self, string: &str, out: &mut Vec<u8>) {
        let (head, tail) = self.text.split_at(self.gap);
        out.extend_from_slice(head);
        write_string(out, string);
        out.extend_from_slice(tail);
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Template")
            .field("method", &self.method)
            .finish_non_exhaustive()
    }
}
