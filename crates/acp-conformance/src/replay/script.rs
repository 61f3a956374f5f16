//! A transcript, regrouped into exchanges: one call of the client and all that followed from it.
//!
//! A live client seldom repeats a recording line by line. It numbers its requests otherwise, skips
//! one, or swaps two. Exchanges can be played in whatever order it asks for them.

use std::collections::{HashMap, VecDeque};
use std::io::BufRead;

use serde_json::Value;

use crate::{Error, Result, Side, transcript};

/// A message of the recorded client.
pub(super) struct Recorded {
    pub(super) line: u64,
    pub(super) message: Value,
}

pub(super) enum Step {
    /// Send this line of the agent.
    Send(u64, Vec<u8>),
    /// Send the response to the exchange's own call.
    Respond(u64, Vec<u8>),
    /// Wait for the client's answer to a request of the agent with this method.
    Answer(String, Recorded),
    /// Wait for the client to end the turn early.
    Cancel(u64),
}

impl Step {
    pub(super) fn line(&self) -> u64 {
        match self {
            Self::Send(line, _) | Self::Respond(line, _) | Self::Cancel(line) => *line,
            Self::Answer(_, recorded) => recorded.line,
        }
    }
}

pub(super) struct Exchange {
    pub(super) call: Recorded,
    pub(super) steps: VecDeque<Step>,
}

#[derive(Default)]
pub(super) struct Script {
    /// What the agent wrote before the client's first call.
    pub(super) prelude: Vec<Vec<u8>>,
    pub(super) exchanges: Vec<Exchange>,
    pub(super) last_line: u64,
    /// The connection agreed on version 2, where a prompt is answered as soon as it is taken, and
    /// its turn lasts until the session is idle.
    pub(super) is_v2: bool,
}

/// Where each kind of line belongs, as indices of exchanges.
#[derive(Default)]
struct Owners {
    /// The client's open requests, by id.
    calls: HashMap<String, usize>,
    /// The agent's open requests, by id, with their methods.
    questions: HashMap<String, (usize, String)>,
    /// Each session's open prompt or load.
    turns: HashMap<String, usize>,
    /// The exchange that last concerned each session.
    sessions: HashMap<String, usize>,
    /// For each subagent, the session whose turns its traffic is part of.
    roots: HashMap<String, String>,
    latest: Option<usize>,
}

impl Script {
    pub(super) fn read(name: &str, input: impl BufRead) -> Result<Self> {
        let (mut script, mut owners) = (Self::default(), Owners::default());
        let mut reader = transcript::Reader::new(name, input);
        while let Some(entry) = reader.next_entry()? {
            script.last_line = entry.number;
            let message = super::compare::parse(&entry.line).unwrap_or_default();
            match entry.from {
                Side::Client => script.add_client(
                    &mut owners,
                    Recorded {
                        line: entry.number,
                        message,
                    },
                ),
                Side::Agent => {
                    script.add_agent(&mut owners, entry.number, &message, entry.line.into_owned())
                }
            }
        }
        if script.exchanges.is_empty() {
            let advice = "Make a transcript with `acp-conformance record`";
            return Err(Error::input(format!(
                "{name} holds no call of a client, so there is nothing to answer. {advice}"
            )));
        }
        Ok(script)
    }

    fn add_client(&mut self, owners: &mut Owners, recorded: Recorded) {
        let message = &recorded.message;
        let Some(method) = message["method"].as_str() else {
            if let Some((owner, method)) = owners.questions.remove(&message["id"].to_string()) {
                self.exchanges[owner]
                    .steps
                    .push_back(Step::Answer(method, recorded));
            }
            return;
        };
        let session = message["params"]["sessionId"].as_str();
        let cancelled = match method {
            "session/cancel" | "session/close" => {
                session.and_then(|session| owners.turns.get(session))
            }
            "$/cancel_request" => owners
                .calls
                .get(&message["params"]["requestId"].to_string()),
            _ => None,
        };
        if let Some(&turn) = cancelled {
            self.exchanges[turn]
                .steps
                .push_back(Step::Cancel(recorded.line));
        }
        // A cancel that found nothing to stop lost a race, which a live client need not repeat.
        if ["session/cancel", "$/cancel_request"].contains(&method) {
            return;
        }
        let index = self.exchanges.len();
        if let Some(id) = message.get("id") {
            owners.calls.insert(id.to_string(), index);
            owners.latest = Some(index);
        }
        let replays = method == "session/load" || self.is_v2 && method == "session/resume";
        if let Some(session) = session.filter(|_| replays || method == "session/prompt") {
            owners.turns.insert(session.into(), index);
        }
        self.exchanges.push(Exchange {
            call: recorded,
            steps: VecDeque::new(),
        });
    }

    fn add_agent(&mut self, owners: &mut Owners, line: u64, message: &Value, bytes: Vec<u8>) {
        let id = message.get("id").map(Value::to_string);
        let method = message["method"].as_str();
        if method.is_none()
            && let Some(id) = &id
        {
            // An answer to nothing answers a bad line of the recorded client, not of the live one.
            let Some(owner) = owners.calls.remove(id) else {
                return;
            };
            let exchange = &mut self.exchanges[owner];
            let called = &exchange.call.message["method"];
            if called == "initialize" {
                self.is_v2 = message["result"]["protocolVersion"] == 2;
            }
            let goes_on = self.is_v2 && called == "session/prompt" && message["error"].is_null();
            let asked = exchange.call.message["params"]["sessionId"].as_str();
            if let Some(session) = asked.or(message["result"]["sessionId"].as_str()) {
                if owners.turns.get(session) == Some(&owner) && !goes_on {
                    owners.turns.remove(session);
                }
                owners.sessions.insert(session.into(), owner);
            }
            exchange.steps.push_back(Step::Respond(line, bytes));
            return;
        }
        let (session, update) = (
            message["params"]["sessionId"].as_str(),
            &message["params"]["update"],
        );
        let root = session.map(|session| {
            owners
                .roots
                .get(session)
                .map_or(session, String::as_str)
                .to_owned()
        });
        let of_session = root
            .as_ref()
            .and_then(|root| owners.turns.get(root).or(owners.sessions.get(root)))
            .copied();
        if let (Some(root), Some(child)) = (root, update["sessionId"].as_str()) {
            owners.roots.insert(child.into(), root);
        }
        // A client need not answer a question that was withdrawn, nor answer it alike.
        let withdrawn = (self.is_v2 && method == Some("$/cancel_request")).then(|| {
            owners
                .questions
                .remove(&message["params"]["requestId"].to_string())
        });
        let asker = withdrawn.flatten().map(|(owner, _)| owner);
        let Some(owner) = asker.or(of_session).or(owners.latest) else {
            return self.prelude.push(bytes);
        };
        if let Some(session) = session.filter(|_| self.is_v2 && is_idle(update)) {
            // The idle of an earlier turn may come while this prompt is still held.
            let is_taken = !owners.calls.values().any(|call| *call == owner);
            if is_taken && owners.turns.get(session) == Some(&owner) {
                owners.turns.remove(session);
            }
        }
        if let (Some(id), Some(method)) = (id, method) {
            owners.questions.insert(id, (owner, method.into()));
        }
        self.exchanges[owner]
            .steps
            .push_back(Step::Send(line, bytes));
    }
}

fn is_idle(update: &Value) -> bool {
    update["sessionUpdate"] == "state_update" && update["state"] == "idle"
}
