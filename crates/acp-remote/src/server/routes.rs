//! Which event stream each message of a plain HTTP connection belongs on. No I/O.
//!
//! Nothing orders two streams, so whatever must stay in order shares one:
//!
//! - A session's updates, requests and responses go on its stream, and wait there until it opens.
//! - A subagent's go with those of its root session.
//! - A load or a resume, with its replay and its error, goes on the session's stream if that is
//!   open, and on the connection's if not: some clients open the stream only after a success.
//! - A `$/cancel_request` follows the request that it names.
//! - What names a session that the client has no reason to read goes on the connection's stream.

use std::collections::{HashMap, HashSet};

use crate::head::{Effect, Head};

/// A session's id, or `None` for the connection's own stream.
pub(super) type StreamId = Option<String>;

/// The most entries in each table. Past it, a message goes on the connection's stream.
const ENTRIES: usize = 16_384;

#[derive(Default)]
pub(super) struct Routes {
    /// The sessions that the client has made or loaded.
    known: HashSet<String>,
    /// The root session of each subagent.
    roots: HashMap<String, String>,
    /// The client's open requests that name a session.
    calls: HashMap<String, Call>,
    /// How many loads of each session are being answered on the connection's stream.
    diverted: HashMap<String, usize>,
    /// The agent's open requests.
    questions: HashMap<String, String>,
}

struct Call {
    session: String,
    effect: Effect,
    diverted: bool,
}

impl Routes {
    /// Notes a message from the client.
    pub(super) fn incoming(&mut self, head: &Head<'_>, is_open: impl Fn(&str) -> bool) {
        let Some(id) = head.id() else { return };
        if head.is_response() {
            self.questions.remove(&id);
        } else if let Some(session) = head.subject().session
            && self.calls.len() < ENTRIES
            && !self.calls.contains_key(&id)
        {
            let effect = head.effect();
            let diverted = effect == Effect::Reopens && !is_open(&session);
            if diverted {
                *self.diverted.entry(session.clone()).or_default() += 1;
            }
            let call = Call {
                session,
                effect,
                diverted,
            };
            self.calls.insert(id, call);
        }
    }

    /// Picks the stream for a message from the agent.
    pub(super) fn outgoing(&mut self, head: &Head<'_>, is_open: impl Fn(&str) -> bool) -> StreamId {
        if head.is_response() {
            if let Some(session) = head.new_session() {
                self.learn(session);
            }
            let call = self.calls.remove(&head.id()?)?;
            let stream = self.stream(&call.session, is_open);
            self.settle(call, head.is_success());
            return stream;
        }
        let subject = head.subject();
        let Some(session) = subject.session else {
            return self.questions.get(&subject.request?).cloned();
        };
        let stream = self.stream(&session, is_open);
        if let Some(subagent) = subject.subagent
            && self.roots.len() < ENTRIES
        {
            let root = self.roots.get(&session).cloned().unwrap_or(session);
            self.roots.insert(subagent, root);
        }
        if let (Some(id), Some(stream)) = (head.id(), &stream)
            && self.questions.len() < ENTRIES
        {
            self.questions.insert(id, stream.clone());
        }
        stream
    }

    fn stream(&self, session: &str, is_open: impl Fn(&str) -> bool) -> StreamId {
        let root = self.roots.get(session).map_or(session, String::as_str);
        let is_read = self.known.contains(root) || is_open(root);
        (is_read && !self.diverted.contains_key(root)).then(|| root.to_owned())
    }

    fn settle(&mut self, call: Call, succeeded: bool) {
        if call.diverted
            && let Some(count) = self.diverted.get_mut(&call.session)
        {
            *count -= 1;
            if *count == 0 {
                self.diverted.remove(&call.session);
            }
        }
        match call.effect {
            Effect::Reopens if succeeded => self.learn(call.session),
            Effect::Closes if succeeded && self.known.remove(&call.session) => {
                self.roots.retain(|_, root| *root != call.session);
            }
            _ => {}
        }
    }

    fn learn(&mut self, session: String) {
        if self.known.len() < ENTRIES {
            self.roots.remove(&session);
            self.known.insert(session);
        }
    }
}
