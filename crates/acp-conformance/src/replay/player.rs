//! Plays a script. No I/O: the client's lines go in, and the agent's lines and departures come out.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::compare::{difference, parse};
use super::mapping::Mapping;
use super::script::{Exchange, Script, Step};
use crate::record::splice;

/// A place where the live client did not do as the recorded one did.
pub(super) struct Departure {
    pub(super) line: u64,
    pub(super) message: String,
}

#[derive(Default)]
pub(super) struct Output {
    pub(super) lines: Vec<Vec<u8>>,
    pub(super) departures: Vec<Departure>,
}

/// An exchange that the live client has begun.
struct Playing {
    call: Value,
    /// The id of the call as the client wrote it, until the call is answered.
    unanswered: Option<String>,
    steps: VecDeque<Step>,
    cancelled: bool,
}

pub(super) struct Player {
    /// The exchanges that the client has yet to ask for, by method, in recorded order.
    unplayed: HashMap<String, VecDeque<Exchange>>,
    /// By the line of the recorded call.
    playing: BTreeMap<u64, Playing>,
    /// The client's answers that no step has taken yet, by id.
    answers: HashMap<String, Value>,
    mapping: Mapping,
    output: Output,
    /// The line of the recording that was played last.
    position: u64,
    last_line: u64,
    is_v2: bool,
    strict: bool,
    stopped: bool,
}

impl Player {
    pub(super) fn new(script: Script, strict: bool) -> Self {
        let mut unplayed = HashMap::<_, VecDeque<_>>::new();
        for exchange in script.exchanges {
            unplayed
                .entry(method(&exchange.call.message).to_owned())
                .or_default()
                .push_back(exchange);
        }
        Self {
            unplayed,
            playing: BTreeMap::new(),
            answers: HashMap::new(),
            mapping: Mapping::default(),
            output: Output {
                lines: script.prelude,
                departures: Vec::new(),
            },
            position: 1,
            last_line: script.last_line,
            is_v2: script.is_v2,
            strict,
            stopped: false,
        }
    }

    pub(super) fn take_output(&mut self) -> Output {
        mem::take(&mut self.output)
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.stopped
    }

    pub(super) fn awaits_cancel(&self) -> bool {
        self.playing
            .values()
            .any(|playing| matches!(playing.steps.front(), Some(Step::Cancel(_))))
    }

    pub(super) fn receive(&mut self, line: &[u8]) {
        if line.trim_ascii().is_empty() {
            return;
        }
        match parse(line).filter(Value::is_object) {
            Some(call) if call["method"].is_string() => {
                let raw = serde_json::from_slice::<&RawValue>(line).ok();
                let id = raw
                    .and_then(|raw| splice::member(raw, "id"))
                    .map(|id| id.get().to_owned());
                self.called(call, id);
            }
            Some(answer) => drop(self.answers.insert(answer["id"].to_string(), answer)),
            None => self.depart(
                self.position,
                "the client sent a line that is no JSON-RPC message".into(),
            ),
        }
        self.advance();
    }

    pub(super) fn give_up_on_cancels(&mut self) {
        let mut missed = Vec::new();
        for playing in self.playing.values_mut() {
            if let Some(Step::Cancel(line)) = playing.steps.front() {
                missed.push(*line);
                playing.cancelled = true;
            }
        }
        for line in missed {
            self.depart(
                line,
                "the recorded client cancelled here, and the live one did not".into(),
            );
        }
        self.advance();
    }

    /// The client has hung up: what is left of the recording is a departure.
    pub(super) fn end(&mut self) {
        let waits = self
            .playing
            .values()
            .filter_map(|playing| match playing.steps.front()? {
                Step::Answer(method, recorded) => Some((
                    recorded.line,
                    format!("the client left without answering {method}"),
                )),
                step => Some((step.line(), "the client left without cancelling".into())),
            });
        let calls = self.unplayed.iter().filter_map(|(method, exchanges)| {
            let more = if exchanges.len() > 1 {
                format!(", nor {} more of them", exchanges.len() - 1)
            } else {
                String::new()
            };
            Some((
                exchanges.front()?.call.line,
                format!("the client never sent this {method}{more}"),
            ))
        });
        for (line, message) in waits.chain(calls).collect::<BTreeMap<_, _>>() {
            self.depart(line, message);
        }
    }

    fn called(&mut self, call: Value, id: Option<String>) {
        let method = method(&call).to_owned();
        if ["session/cancel", "session/close", "$/cancel_request"].contains(&method.as_str()) {
            self.cancel(&call["params"]);
            if id.is_none() {
                return;
            }
        }
        let Some(exchange) = self.take_exchange(&method, &call["params"]["sessionId"]) else {
            let (code, what) = match self.unplayed.contains_key(&method) {
                true => (
                    -32603,
                    format!("the client sent one {method} more than the recording has"),
                ),
                false => (
                    -32601,
                    format!("the client sent {method}, which the recording does not have"),
                ),
            };
            if let Some(id) = id {
                self.refuse(&id, code, &what);
            }
            return self.depart(self.position, what);
        };
        let recorded = exchange.call;
        self.mapping
            .learn(&recorded.message["params"], &call["params"]);
        if let Some(id) = &id {
            self.mapping.learn_request(&recorded.message["id"], id);
        }
        let differs = difference(&method, &recorded.message, &call, &self.mapping);
        self.position = recorded.line;
        self.playing.insert(
            recorded.line,
            Playing {
                call,
                unanswered: id,
                steps: exchange.steps,
                cancelled: false,
            },
        );
        if let Some(difference) = differs {
            self.depart(recorded.line, difference);
        }
    }

    /// The next recorded call of this method for this session, or else for any.
    fn take_exchange(&mut self, method: &str, session: &Value) -> Option<Exchange> {
        let exchanges = self.unplayed.get_mut(method)?;
        let same_session = |exchange: &Exchange| {
            exchange.call.message["params"]["sessionId"]
                .as_str()
                .map(|id| self.mapping.name(id))
                == session.as_str()
        };
        exchanges.remove(exchanges.iter().position(same_session).unwrap_or(0))
    }

    /// A turn that the recording does not cancel ends here, as it would with a real agent.
    fn cancel(&mut self, target: &Value) {
        let is_v2 = self.is_v2;
        let hit = self.playing.values_mut().find(|playing| {
            let (call, by_session) = (&playing.call, target.get("sessionId"));
            (playing.unanswered.is_some() || is_v2 && by_session.is_some())
                && by_session.map_or(call["id"] == target["requestId"], |session| {
                    method(call) == "session/prompt" && call["params"]["sessionId"] == *session
                })
        });
        let Some(playing) = hit else { return };
        let expected = playing.cancelled
            || playing
                .steps
                .iter()
                .any(|step| matches!(step, Step::Cancel(_)));
        playing.cancelled = true;
        if expected {
            return;
        }
        let is_turn = method(&playing.call) == "session/prompt";
        let line = playing.steps.front().map_or(self.position, Step::line);
        let waited_for = mem::take(&mut playing.steps).pop_front();
        match playing.unanswered.take() {
            unanswered if is_turn && is_v2 => {
                if let Some(id) = unanswered {
                    self.refuse(&id, -32800, "the client cancelled the turn");
                }
                if let Some(Step::Answer(_, answer)) = waited_for {
                    self.notify(
                        "$/cancel_request",
                        json!({"requestId": answer.message["id"]}),
                    );
                }
                let idle = json!({"sessionUpdate": "state_update", "state": "idle", "stopReason": "cancelled"});
                self.notify(
                    "session/update",
                    json!({"sessionId": target["sessionId"], "update": idle}),
                );
            }
            Some(id) if is_turn => self.respond(&id, "result", json!({"stopReason": "cancelled"})),
            Some(id) => self.refuse(&id, -32800, "the client cancelled the request"),
            None => {}
        }
        self.depart(
            line,
            "the client cancelled here, and the recorded one did not".into(),
        );
    }

    /// Plays every step that waits for nothing, in recorded order.
    fn advance(&mut self) {
        while let Some(key) = self.next_ready() {
            let Some(mut playing) = self.playing.remove(&key) else {
                break;
            };
            let Some(step) = playing.steps.pop_front() else {
                if let Some(id) = playing.unanswered {
                    self.refuse(
                        &id,
                        -32603,
                        &format!(
                            "the recording ends at line {} with no answer to this request",
                            self.last_line
                        ),
                    );
                }
                continue;
            };
            self.position = step.line();
            let answers = matches!(step, Step::Respond(..))
                .then(|| playing.unanswered.take())
                .flatten();
            self.playing.insert(key, playing);
            match step {
                Step::Send(_, line) => self.output.lines.push(self.mapping.line(line, None)),
                Step::Respond(_, line) if answers.is_some() => self
                    .output
                    .lines
                    .push(self.mapping.line(line, answers.as_deref())),
                Step::Answer(method, recorded) => {
                    let answer = self
                        .answers
                        .remove(&recorded.message["id"].to_string())
                        .unwrap_or_default();
                    self.mapping
                        .learn(&recorded.message["result"], &answer["result"]);
                    if let Some(difference) =
                        difference(&method, &recorded.message, &answer, &self.mapping)
                    {
                        self.depart(recorded.line, difference);
                    }
                }
                Step::Respond(..) | Step::Cancel(_) => {}
            }
        }
    }

    fn next_ready(&self) -> Option<u64> {
        let ready = self
            .playing
            .iter()
            .filter(|(_, playing)| match playing.steps.front() {
                Some(Step::Answer(_, recorded)) => self
                    .answers
                    .contains_key(&recorded.message["id"].to_string()),
                Some(Step::Cancel(_)) => playing.cancelled,
                _ => true,
            });
        ready
            .min_by_key(|(_, playing)| playing.steps.front().map(Step::line))
            .map(|(key, _)| *key)
    }

    fn depart(&mut self, line: u64, message: String) {
        if self.stopped {
            return;
        }
        if self.strict {
            self.stopped = true;
            for id in mem::take(&mut self.playing)
                .into_values()
                .filter_map(|playing| playing.unanswered)
            {
                self.refuse(&id, -32603, &format!("line {line}: {message}"));
            }
        }
        self.output.departures.push(Departure { line, message });
    }

    fn refuse(&mut self, id: &str, code: i32, why: &str) {
        self.respond(
            id,
            "error",
            json!({"code": code, "message": format!("Replay: {why}")}),
        );
    }

    fn notify(&mut self, method: &str, params: Value) {
        let note = json!({"jsonrpc": "2.0", "method": method, "params": params});
        self.output.lines.push(note.to_string().into_bytes());
    }

    fn respond(&mut self, id: &str, key: &str, value: Value) {
        self.output
            .lines
            .push(format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":{value}}}"#).into_bytes());
    }
}

fn method(call: &Value) -> &str {
    call["method"].as_str().unwrap_or_default()
}
