//! One direction of a relay: its input, and the messages that wait for a verdict.

use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::io;
use std::sync::Arc;
use std::task::Poll;

use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep_until};

use super::cancel::{Cancel, TurnPart};
use super::interceptor::Decision;
use super::{RelayHandle, Side, Verdict};
use crate::panic::contain;
use crate::transport::{Input, Tap};
use crate::wire::{self, Envelope, Framer};
use crate::{Closed, error};

/// What a held message costs beyond its bytes, so that tiny ones count too.
const HELD_OVERHEAD: usize = 256;

/// The side from which a direction reads.
pub(super) struct Source {
    pub(super) input: Input,
    pub(super) tap: Tap,
    pub(super) framer: Framer,
}

/// The call that a line belongs to, with its id as JSON text.
pub(super) enum Call {
    Request(Arc<str>),
    Response(Arc<str>),
    None,
}

impl Call {
    pub(super) fn of(envelope: Option<&Envelope<'_>>) -> Self {
        match envelope {
            Some(&Envelope::Request { id, .. }) => Self::Request(id.into()),
            Some(&(Envelope::Response { id, .. } | Envelope::Bare { id })) => {
                Self::Response(id.into())
            }
            _ => Self::None,
        }
    }
}

pub(super) struct Held {
    /// With its line end.
    pub(super) line: Vec<u8>,
    pub(super) call: Call,
    pub(super) part: Option<TurnPart>,
    pub(super) decision: Decision,
}

impl Held {
    pub(super) fn is_request(&self, canonical: &Arc<str>) -> bool {
        matches!(&self.call, Call::Request(id) if wire::canonical_id(id) == *canonical)
    }
}

pub(super) enum Event {
    Read(io::Result<usize>),
    /// The first held message has its verdict.
    Decided,
    ReceiverGone(Closed),
}

pub(super) struct Flow {
    pub(super) from: Side,
    /// `None` once the input has ended, which also closes it.
    pub(super) source: Option<Source>,
    /// After the end of input, when the verdicts that are still awaited are given up.
    deadline: Option<Instant>,
    pub(super) is_done: bool,
    held: VecDeque<Held>,
    held_bytes: usize,
}

impl Flow {
    pub(super) fn new(from: Side, source: Source) -> Self {
        Self {
            from,
            source: Some(source),
            deadline: None,
            is_done: false,
            held: VecDeque::new(),
            held_bytes: 0,
        }
    }

    pub(super) fn end_input(&mut self, deadline: Option<Instant>) {
        (self.source, self.deadline) = (None, deadline);
    }

    pub(super) fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Whether `cancel` names a request that its receiver will never see.
    pub(super) fn holds_target_of(&self, cancel: &Cancel) -> bool {
        matches!(cancel, Cancel::Request(id) if self.held.iter().any(|held| held.is_request(id)))
    }

    pub(super) fn hold(&mut self, message: Held) {
        self.held_bytes += message.line.len() + HELD_OVERHEAD;
        self.held.push_back(message);
    }

    /// The first held message, if it has its verdict.
    pub(super) fn next_decided(&mut self) -> Option<Held> {
        if let Decision::Later(_) = self.held.front()?.decision {
            return None;
        }
        let message = self.held.pop_front()?;
        self.held_bytes -= message.line.len() + HELD_OVERHEAD;
        Some(message)
    }

    /// Takes out the held messages that are `wanted`.
    pub(super) fn withdraw(&mut self, wanted: impl Fn(&Held) -> bool) -> VecDeque<Held> {
        if !self.held.iter().any(&wanted) {
            return VecDeque::new();
        }
        let (taken, kept): (VecDeque<_>, _) = self.held.drain(..).partition(wanted);
        self.held = kept;
        self.held_bytes -= taken
            .iter()
            .map(|held| held.line.len() + HELD_OVERHEAD)
            .sum::<usize>();
        taken
    }

    /// Waits for the next thing to do. Dropping the future loses nothing.
    pub(super) async fn next(&mut self, relay: &RelayHandle) -> Event {
        if self.is_done {
            return pending().await;
        }
        let (from, backlog) = (self.from, relay.limits().backlog_bytes);
        let source = self.source.as_mut().filter(|_| self.held_bytes <= backlog);
        let read = async {
            let Some(source) = source else {
                return pending().await;
            };
            // Nothing marks a relay's outbox as stalled, so this only waits.
            let _ = relay.port(from.other()).outbox.room().await;
            relay.port(from).outbox.responses_below(backlog).await;
            source.input.read_buf(source.framer.buffer()).await
        };
        let (first, deadline) = (self.held.front_mut(), self.deadline);
        let decide = async {
            match first {
                Some(first) => decide(&mut first.decision, deadline).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            why = relay.ended(from) => Event::ReceiverGone(why),
            () = decide => Event::Decided,
            count = read => Event::Read(count),
        }
    }
}

async fn decide(decision: &mut Decision, deadline: Option<Instant>) {
    let Decision::Later(future) = decision else {
        return;
    };
    let panicked = || Poll::Ready(Verdict::refuse(error::internal()));
    let verdict = poll_fn(|cx| contain(|| future.as_mut().poll(cx)).unwrap_or_else(panicked));
    let Verdict(decided) = match deadline {
        None => verdict.await,
        Some(deadline) => tokio::select! {
            biased;
            verdict = verdict => verdict,
            () = sleep_until(deadline) => Verdict::refuse(error::cancelled()),
        },
    };
    *decision = decided;
}
