//! A client that speaks raw lines, reads only when it is told to, and keeps what it has been shown.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use acp_agent::{Server, Transport, v1};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};

use crate::agent::{Ledger, SESSION};

pub(crate) const USERS: [&str; 2] = ["ann", "bob"];
const CWD: &str = if cfg!(windows) { r"C:\work" } else { "/work" };

/// A fault that a test puts in on purpose, to see that it is noticed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sabotage {
    LoseChunk,
    LoseQuestion,
    LoseWithdrawal,
    OneUser,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    User(String),
    Agent(String),
    Tool(Box<v1::ToolCall>),
}

pub(crate) struct Link {
    pub(crate) user: &'static str,
    pub(crate) is_stalled: bool,
    /// It has been shown the session from its start, once.
    pub(crate) has_all: bool,
    pub(crate) is_attached: bool,
    pub(crate) entries: Vec<Entry>,
    pub(crate) prompts: Vec<String>,
    /// The method of each unanswered request, and the text of a prompt.
    pub(crate) requests: BTreeMap<u64, (&'static str, String)>,
    /// The tool call of each open question.
    pub(crate) questions: BTreeMap<u64, String>,
    /// How often it has attached or closed.
    pub(crate) moves: usize,
    sees_others_turn: bool,
    last_id: u64,
    output: DuplexStream,
    input: DuplexStream,
    unread: Vec<u8>,
    ledger: Ledger,
    sabotage: Option<Sabotage>,
}

#[derive(Deserialize)]
struct Message<'a> {
    id: Option<u64>,
    method: Option<&'a str>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    result: Option<Value>,
    error: Option<Value>,
}

impl Link {
    pub(crate) fn connect(
        server: &Server<Ledger>,
        user: &'static str,
        wants_all: bool,
        ledger: &Ledger,
        sabotage: Option<Sabotage>,
    ) -> Self {
        let (output, agent_input) = tokio::io::duplex(1 << 16);
        let (agent_output, input) = tokio::io::duplex(700);
        let name = if sabotage == Some(Sabotage::OneUser) {
            USERS[0]
        } else {
            user
        };
        tokio::spawn(
            server
                .clone()
                .serve_as(name, Transport::io(agent_input, agent_output)),
        );
        let mut link = Self {
            user,
            is_stalled: false,
            has_all: false,
            is_attached: false,
            entries: Vec::new(),
            prompts: Vec::new(),
            requests: BTreeMap::new(),
            questions: BTreeMap::new(),
            moves: 0,
            sees_others_turn: false,
            last_id: 0,
            output,
            input,
            unread: Vec::new(),
            ledger: ledger.clone(),
            sabotage,
        };
        let meta = wants_all.then(|| json!({"acp-rs/sharing": {"questions": "all"}}));
        let offer = json!({"protocolVersion": 1, "clientCapabilities": {"_meta": meta}});
        link.request("initialize", offer, String::new());
        link
    }

    fn write(&mut self, members: std::fmt::Arguments<'_>) {
        let line = format!("{{\"jsonrpc\":\"2.0\",{members}}}\n");
        let cx = &mut Context::from_waker(Waker::noop());
        let written = Pin::new(&mut self.output).poll_write(cx, line.as_bytes());
        assert!(matches!(written, Poll::Ready(Ok(all)) if all == line.len()));
    }

    fn request(&mut self, method: &'static str, params: Value, text: String) {
        self.last_id += 1;
        let id = self.last_id;
        self.requests.insert(id, (method, text));
        self.write(format_args!(
            r#""id":{id},"method":"{method}","params":{params}"#
        ));
    }

    /// Sends `session/new`, `session/load`, `session/resume`, `session/close` or `session/list`.
    pub(crate) fn call(&mut self, method: &'static str) {
        if method != "session/list" {
            // What is on its way from an earlier attachment would be taken for part of a replay.
            let is_fresh =
                !self.is_attached && self.requests.values().all(|it| it.0 == "initialize");
            self.has_all = is_fresh && matches!(method, "session/new" | "session/load");
            self.entries.clear();
            self.moves += 1;
        }
        let params = json!({"sessionId": SESSION, "cwd": CWD, "mcpServers": []});
        self.request(method, params, String::new());
    }

    pub(crate) fn prompt(&mut self, seed: u32) {
        let text = format!("{} {seed}", self.user);
        self.prompts.push(text.clone());
        let params = json!({"sessionId": SESSION, "prompt": [{"type": "text", "text": text}]});
        self.request("session/prompt", params, text);
    }

    pub(crate) fn cancel(&mut self) {
        self.write(format_args!(
            r#""method":"session/cancel","params":{{"sessionId":"{SESSION}"}}"#
        ));
    }

    pub(crate) fn hang_up(&mut self) {
        (self.input, self.output) = tokio::io::duplex(1);
    }

    /// Answers the oldest open question, if there is one.
    pub(crate) fn answer(&mut self, answer: &'static str) -> bool {
        let Some((id, tool)) = self.questions.pop_first() else {
            return false;
        };
        self.ledger.lock().answers.insert((tool, answer));
        let member = match answer {
            "error" => r#""error":{"code":-32603,"message":"On purpose"}"#.to_owned(),
            "cancelled" => r#""result":{"outcome":{"outcome":"cancelled"}}"#.to_owned(),
            _ => {
                format!(r#""result":{{"outcome":{{"outcome":"selected","optionId":"{answer}"}}}}"#)
            }
        };
        self.write(format_args!(r#""id":{id},{member}"#));
        true
    }

    /// Takes what has arrived, unless it is stalled. Returns whether there was anything.
    pub(crate) fn read(&mut self) -> bool {
        let mut bytes = [0; 700];
        let mut buffer = ReadBuf::new(&mut bytes);
        if !self.is_stalled {
            let cx = &mut Context::from_waker(Waker::noop());
            let _ = Pin::new(&mut self.input).poll_read(cx, &mut buffer);
        }
        self.unread.extend(buffer.filled());
        if buffer.filled().contains(&b'\n') {
            let end = self.unread.iter().rposition(|byte| *byte == b'\n').unwrap();
            let rest = self.unread.split_off(end + 1);
            let lines = String::from_utf8(std::mem::replace(&mut self.unread, rest)).unwrap();
            lines.lines().for_each(|line| self.take(line));
        }
        !buffer.filled().is_empty()
    }

    fn take(&mut self, line: &str) {
        let other = if self.user == USERS[0] {
            "bob "
        } else {
            "ann "
        };
        if line.contains(other) {
            self.ledger
                .fault(format!("{} saw another user's session: {line}", self.user));
        }
        let message: Message<'_> = serde_json::from_str(line).unwrap();
        let params = message.params.map_or("null", RawValue::get);
        match (message.method, self.sabotage) {
            (Some("session/request_permission"), Some(Sabotage::LoseQuestion))
            | (Some("$/cancel_request"), Some(Sabotage::LoseWithdrawal)) => {}
            (Some("session/update"), _) => {
                let note: v1::SessionNotification = serde_json::from_str(params).unwrap();
                self.show(note.update);
            }
            (Some("session/request_permission"), _) => {
                let request: v1::RequestPermissionRequest = serde_json::from_str(params).unwrap();
                self.hear(message.id.unwrap(), request.tool_call.tool_call_id.as_str());
            }
            (Some("$/cancel_request"), _) => {
                let params: Value = serde_json::from_str(params).unwrap();
                self.questions
                    .remove(&params["requestId"].as_u64().unwrap());
            }
            (None, _) => self.conclude(message),
            _ => self.ledger.fault(format!("an unexpected message: {line}")),
        }
    }

    fn hear(&mut self, id: u64, tool: &str) {
        if self.questions.values().any(|open| open == tool) {
            self.ledger.fault(format!("{tool} was asked twice at once"));
        }
        let is_pending = |entry: &Entry| matches!(entry, Entry::Tool(call) if call.tool_call_id == tool && call.status == v1::ToolCallStatus::Pending);
        if self.has_all && !(self.is_attached && self.entries.iter().any(is_pending)) {
            self.ledger.fault(format!(
                "{tool} was asked before it was shown, or once it was decided"
            ));
        }
        self.questions.insert(id, tool.to_owned());
    }

    fn conclude(&mut self, response: Message<'_>) {
        let Some((method, text)) = self.requests.remove(&response.id.unwrap()) else {
            return self.ledger.fault("a request was answered twice");
        };
        match (method, response.result, response.error) {
            ("session/new" | "session/load" | "session/resume", Some(_), _) => {
                self.is_attached = true
            }
            ("session/close", Some(_), _) => self.is_attached = false,
            ("session/prompt", Some(result), _) if result["stopReason"] == "end_turn" => {
                let end = format!("{text}/end;");
                let has_end = |it: &Entry| matches!(it, Entry::Agent(said) if said.ends_with(&end));
                if self.has_all && !self.entries.last().is_some_and(has_end) {
                    self.ledger
                        .fault(format!("the response to {text} did not follow its updates"));
                }
            }
            (_, _, Some(error)) => {
                self.has_all &= method == "session/prompt";
                let is_superseded = self.moves > 1 && error["message"] == "The session is closed";
                if error["code"] != -32002 && error["message"] != "On purpose" && !is_superseded {
                    self.ledger.fault(format!("{method} failed: {error}"));
                }
            }
            _ => {}
        }
    }

    fn show(&mut self, update: v1::SessionUpdate) {
        use acp_types::sharing::TurnMarker;
        if let Some(marker @ (TurnMarker::Started | TurnMarker::Ended(_))) = TurnMarker::of(&update)
        {
            let starts = marker == TurnMarker::Started;
            if std::mem::replace(&mut self.sees_others_turn, starts) == starts && self.moves == 1 {
                self.ledger.fault(format!("{marker:?} came twice in a row"));
            }
        }
        let text = |chunk: v1::ContentChunk| chunk.content.as_text().unwrap().to_owned();
        match update {
            v1::SessionUpdate::AgentMessageChunk(_)
                if self.sabotage == Some(Sabotage::LoseChunk) && self.is_attached => {}
            v1::SessionUpdate::UserMessageChunk(chunk) => {
                self.entries.push(Entry::User(text(chunk)))
            }
            v1::SessionUpdate::AgentMessageChunk(chunk) => {
                self.entries.push(Entry::Agent(text(chunk)))
            }
            v1::SessionUpdate::ToolCall(call) => self.entries.push(Entry::Tool(Box::new(call))),
            v1::SessionUpdate::ToolCallUpdate(patch) => {
                let call = self.entries.iter_mut().find_map(|entry| match entry {
                    Entry::Tool(call) if call.tool_call_id == patch.tool_call_id => Some(call),
                    _ => None,
                });
                match call {
                    Some(call) => call.apply(patch),
                    None if self.has_all => {
                        self.ledger.fault("an update came before its tool call")
                    }
                    None => {}
                }
            }
            _ => {}
        }
    }

    /// A conversation as this link is to have it: without the link's own prompts, which a client
    /// shows by itself, and with each run of chunks joined.
    pub(crate) fn as_shown(&self, entries: &[Entry]) -> Vec<Entry> {
        let mut shown = Vec::new();
        for entry in entries {
            match (entry, shown.last_mut()) {
                (Entry::User(text), _) if self.prompts.contains(text) => {}
                (Entry::Agent(more), Some(Entry::Agent(text))) => text.push_str(more),
                _ => shown.push(entry.clone()),
            }
        }
        shown
    }
}
