//! The relay's one task, which reads both sides and carries out the verdicts. Each side also has a
//! writer, so that this task never waits for one side while the other has something to say.

use std::cell::OnceCell;

use tokio::time::Instant;

use super::cancel::{Cancel, TurnPart};
use super::flow::{Call, Event, Flow, Held, Source};
use super::interceptor::Decision;
use super::{Interceptor, Message, Relay, RelayHandle, Side, Verdict};
use crate::panic::contain;
use crate::transport::Direction;
use crate::wire::{Envelope, Frame, Framer, Outline};
use crate::{Closed, Error, ErrorKind, Transport, error};

pub(super) fn spawn(relay: Relay) -> RelayHandle {
    let handle = RelayHandle::new(relay.limits);
    let flows = [(Side::Client, relay.client), (Side::Agent, relay.agent)];
    let switch = Switch {
        flows: flows.map(|(side, transport)| open(side, transport, &handle)),
        relay: handle.clone(),
        interceptor: relay.interceptor,
        verbatim: relay.verbatim,
        refused_early: [false; 2],
    };
    tokio::spawn(switch.run());
    handle
}

/// Starts the writer to `side`, and returns the flow from it.
fn open(side: Side, transport: Transport, relay: &RelayHandle) -> Flow {
    let Transport {
        input, output, tap, ..
    } = transport;
    let (relay, written) = (relay.clone(), tap.clone());
    let framer = Framer::new(relay.limits().line_bytes);
    tokio::spawn(async move {
        let port = relay.port(side);
        let why = tokio::select! {
            biased;
            () = relay.stopped() => Closed::Locally,
            result = port.outbox.write_to(output, written) => match result {
                Ok(()) => relay.port(side.other()).input_end.get().cloned().unwrap_or(Closed::Locally),
                Err(error) => Closed::OutputFailed(error.into()),
            },
        };
        port.outbox.abandon();
        if let Closed::OutputFailed(_) = why {
            port.fail_requests();
        }
        relay.port(side.other()).ended.send_replace(Some(why));
    });
    Flow::new(side, Source { input, tap, framer })
}

struct Switch {
    flows: [Flow; 2],
    relay: RelayHandle,
    interceptor: Option<Box<dyn Interceptor>>,
    verbatim: bool,
    /// For each side, whether the oversized line that it is sending has had its error.
    refused_early: [bool; 2],
}

impl Switch {
    async fn run(mut self) {
        while self.flows.iter().any(|flow| !flow.is_done) {
            let [client, agent] = &mut self.flows;
            let (from, event) = tokio::select! {
                event = client.next(&self.relay) => (Side::Client, event),
                event = agent.next(&self.relay) => (Side::Agent, event),
            };
            match event {
                Event::Read(Ok(1..)) => self.take_input(from),
                Event::Read(Ok(_)) => {
                    if let Some(source) = &mut self.flow(from).source {
                        source.framer.end();
                    }
                    self.take_input(from);
                    self.end_input(from, Closed::InputEnded);
                }
                Event::Read(Err(error)) => self.end_input(from, Closed::InputFailed(error.into())),
                Event::Decided => {}
                Event::ReceiverGone(why) => {
                    self.flow(from).withdraw(|_| true);
                    self.end_input(from, why);
                }
            }
            // A cancel from one side can also free what the other has sent.
            self.release(Side::Client);
            self.release(Side::Agent);
        }
    }

    fn flow(&mut self, from: Side) -> &mut Flow {
        &mut self.flows[from as usize]
    }

    fn end_input(&mut self, from: Side, why: Closed) {
        let port = self.relay.port(from);
        port.fail_requests();
        port.input_end.get_or_init(|| why);
        let deadline = Instant::now().checked_add(self.relay.limits().stall);
        self.flow(from).end_input(deadline);
    }

    /// Carries out the verdicts at the front of the queue, and ends the flow after its last.
    fn release(&mut self, from: Side) {
        while let Some(held) = self.flow(from).next_decided() {
            self.carry_out(from, &held.line, &held.call, held.decision);
        }
        let flow = &mut self.flows[from as usize];
        if let Some(why) = self.relay.port(from).input_end.get()
            && !flow.is_holding()
            && !std::mem::replace(&mut flow.is_done, true)
        {
            if let Some(interceptor) = &mut self.interceptor {
                contain(|| interceptor.ended(from, why, &self.relay));
            }
            self.relay.port(from.other()).outbox.seal();
        }
    }

    fn take_input(&mut self, from: Side) {
        let Some(mut source) = self.flow(from).source.take() else {
            return;
        };
        if self.verbatim {
            self.piece(from, source.framer.take_all());
        }
        while let Some(frame) = source.framer.next() {
            match frame {
                Frame::Line { line, whole } => {
                    source.tap.line(Direction::Incoming, line);
                    self.line(from, line, whole);
                }
                Frame::Overflowing(so_far) => {
                    self.refused_early[from as usize] = self.refuse_oversized(from, &so_far);
                }
                Frame::Oversized(outline) => {
                    if !std::mem::take(&mut self.refused_early[from as usize]) {
                        self.refuse_oversized(from, &outline);
                    }
                }
            }
        }
        self.flow(from).source = Some(source);
    }

    fn piece(&mut self, from: Side, bytes: &[u8]) {
        if let Some(interceptor) = &mut self.interceptor {
            let (text, envelope, relay) = ("", OnceCell::new(), &self.relay);
            let piece = Message {
                from,
                bytes,
                text,
                envelope,
                relay,
            };
            let _ = contain(|| interceptor.message(&piece));
        }
        self.relay.port(from.other()).outbox.forward(bytes);
    }

    fn line(&mut self, from: Side, bytes: &[u8], whole: &[u8]) {
        if self.interceptor.is_none() && !self.relay.has_asked() {
            return self.relay.port(from.other()).outbox.forward(whole);
        }
        let (relay, text) = (self.relay.clone(), String::from_utf8_lossy(bytes));
        let message = Message {
            from,
            bytes,
            text: &text,
            envelope: OnceCell::new(),
            relay: &relay,
        };
        if relay.has_asked() && relay.takes(&message) {
            return;
        }
        let Verdict(decision) = match &mut self.interceptor {
            Some(interceptor) => contain(|| interceptor.message(&message))
                .unwrap_or_else(|| Verdict::refuse(error::internal())),
            None => Verdict::pass(),
        };
        let is_holding = self.flows.iter().any(Flow::is_holding);
        if matches!(decision, Decision::Pass) && !is_holding {
            return relay.port(from.other()).outbox.forward(whole);
        }
        let goes_on = matches!(decision, Decision::Pass | Decision::Replace(_));
        match Cancel::of(&message).filter(|_| goes_on) {
            Some(cancel) => {
                // The cancel goes first, so that the answers that it causes come as no surprise.
                if !self.flow(from).holds_target_of(&cancel) {
                    self.carry_out(from, whole, &Call::None, decision);
                }
                self.cancel(from, &cancel);
            }
            None => self.flow(from).hold(Held {
                line: whole.to_vec(),
                call: Call::of(message.envelope()),
                part: TurnPart::of(&message),
                decision,
            }),
        }
        self.release(from);
    }

    /// Answers the held requests that `cancel` ends.
    fn cancel(&mut self, from: Side, cancel: &Cancel) {
        match cancel {
            Cancel::Request(id) => {
                for held in self.flow(from).withdraw(|held| held.is_request(id)) {
                    self.carry_out(from, b"", &held.call, Decision::Refuse(error::cancelled()));
                }
            }
            Cancel::Turn(session) => {
                let is_part =
                    |held: &Held| held.part.as_ref().is_some_and(|p| p.session == *session);
                for side in [Side::Client, Side::Agent] {
                    for held in self.flow(side).withdraw(is_part) {
                        if let Some(part) = held.part {
                            self.carry_out(side, b"", &held.call, (part.cancelled)().0);
                        }
                    }
                }
            }
        }
    }

    /// Returns whether the outline showed a call, which then gets an error.
    fn refuse_oversized(&mut self, from: Side, outline: &Outline) -> bool {
        let refusal = error::too_long(self.relay.limits().line_bytes);
        tracing::warn!(?from, why = refusal.message(), "a line was not relayed");
        let call = Call::of(Envelope::parse(outline.as_bytes()).as_ref());
        let failure = || {
            Err(Error::new(
                ErrorKind::TooLarge,
                refusal.message().to_owned(),
            ))
        };
        match &call {
            Call::None => return false,
            Call::Response(id) if self.relay.resolve(from, id, &failure) => return true,
            _ => {}
        }
        let decision = Decision::Refuse(refusal);
        self.flow(from).hold(Held {
            line: Vec::new(),
            call,
            part: None,
            decision,
        });
        self.release(from);
        true
    }

    fn carry_out(&self, from: Side, line: &[u8], call: &Call, decision: Decision) {
        let onward = &self.relay.port(from.other()).outbox;
        let result = match &decision {
            Decision::Pass => return onward.forward(line),
            Decision::Replace(line) => return onward.forward(line),
            Decision::Discard | Decision::Later(_) => return,
            Decision::Answer(result) => Ok(&**result as _),
            Decision::Refuse(error) => Err(error),
        };
        match call {
            Call::Request(id) => self.relay.port(from).outbox.respond(id, result),
            Call::Response(id) => onward.respond(id, result),
            Call::None => {}
        }
    }
}
