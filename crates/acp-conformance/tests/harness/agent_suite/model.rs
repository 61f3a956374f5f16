//! An agent of version 2 that is written from the specification, on none of our libraries. It has
//! what the mock agent lacks: background work, items that can be cancelled, and siblings at work.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{Arc, LazyLock, Mutex},
};

use jsonschema::Validator;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::shim::update;

static PARAMS: LazyLock<HashMap<String, Validator>> = LazyLock::new(|| {
    let schema: Value = include_str!(concat!(env!("OUT_DIR"), "/schema-v2.json"))
        .parse()
        .unwrap();
    let definitions = schema["$defs"].as_object().unwrap().iter();
    let served =
        definitions.filter(|(name, body)| body["x-side"] == "agent" && name.ends_with("Request"));
    served
        .map(|(name, body)| {
            let root = json!({"$ref": format!("#/$defs/{name}"), "$defs": schema["$defs"]});
            (
                text(&body["x-method"]),
                jsonschema::validator_for(&root).unwrap(),
            )
        })
        .collect()
});

/// What outlives a connection.
#[derive(Default)]
pub(super) struct Store {
    sessions: BTreeMap<String, Stored>,
    ids: u64,
}

#[derive(Default)]
struct Stored {
    cwd: Value,
    history: Vec<Value>,
    keys: HashMap<String, String>,
    values: [usize; 2],
}

#[derive(Default)]
struct Active {
    is_working: bool,
    questions: Vec<Question>,
    held: VecDeque<Value>,
    background: Vec<String>,
}

struct Question {
    id: String,
    /// The session or child that asks.
    asker: String,
    /// A form has none.
    tool: Option<String>,
}

#[derive(Default)]
struct Link {
    capabilities: Option<Value>,
    has_served: bool,
    is_signed_in: bool,
    active: HashMap<String, Active>,
    children: HashMap<String, String>,
    out: Vec<Value>,
}

struct Model<'a> {
    store: &'a mut Store,
    link: &'a mut Link,
}

/// A result, an error, or `None` for a prompt, which is answered when it is inserted.
type Answer = Result<Option<Value>, Value>;

const OPTIONS: [(&str, [&str; 2]); 2] =
    [("tone", ["plain", "loud"]), ("length", ["short", "long"])];
const PAGE: usize = 4;

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn error(code: i64) -> Value {
    json!({"code": code, "message": "No"})
}

fn require(holds: bool, code: i64) -> Result<(), Value> {
    if holds { Ok(()) } else { Err(error(code)) }
}

pub(super) async fn serve(store: Arc<Mutex<Store>>, input: DuplexStream, mut output: DuplexStream) {
    let (mut lines, mut link) = (BufReader::new(input).lines(), Link::default());
    while let Ok(Some(line)) = lines.next_line().await {
        Model {
            store: &mut store.lock().unwrap(),
            link: &mut link,
        }
        .receive(&line);
        let text: String = link
            .out
            .drain(..)
            .map(|message| format!("{message}\n"))
            .collect();
        if output.write_all(text.as_bytes()).await.is_err() {
            return;
        }
    }
}

impl Model<'_> {
    fn receive(&mut self, line: &str) {
        let Ok(mut message) = line.parse::<Value>() else {
            return self.respond(&Value::Null, Err(error(-32700)));
        };
        match (message["method"].as_str(), message.get("id").cloned()) {
            (None, Some(id)) if message.get("method").is_none() => {
                self.answered(&id, &message["result"])
            }
            (None, _) => self.respond(&Value::Null, Err(error(-32600))),
            (Some("session/cancel"), None) => self.cancel(&text(&message["params"]["sessionId"])),
            (Some(_), None) => {}
            (Some(_), Some(id)) => {
                if message["params"]["_meta"].is_number() {
                    message["params"]["_meta"] = Value::Null;
                }
                if let Some(answer) = self.request(&message).transpose() {
                    self.respond(&id, answer);
                }
            }
        }
    }

    fn respond(&mut self, id: &Value, answer: Result<Value, Value>) {
        self.link.out.push(match answer {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
        });
    }

    fn id(&mut self, kind: &str) -> String {
        self.store.ids += 1;
        format!("{kind}-{:04}", self.store.ids)
    }

    fn request(&mut self, request: &Value) -> Answer {
        let (method, params) = (text(&request["method"]), &request["params"]);
        if method == "initialize" {
            return self.initialize(params).map(Some);
        }
        require(self.link.capabilities.is_some(), -32600)?;
        self.link.has_served = true;
        require(
            PARAMS.get(&method).ok_or(error(-32601))?.is_valid(params),
            -32602,
        )?;
        let id = text(&params["sessionId"]);
        let missing =
            json!({"code": -32002, "message": "No such session", "data": {"sessionId": id}});
        require(!self.link.children.contains_key(&id), -32602)?;
        if method.starts_with("auth/") {
            self.link.is_signed_in = method == "auth/login";
            return Ok(Some(json!({})));
        }
        require(self.link.is_signed_in, -32000)?;
        Ok(Some(match &*method {
            "session/new" => {
                check_setup(params)?;
                let id = self.id("session");
                let cwd = params["cwd"].clone();
                self.store.sessions.insert(
                    id.clone(),
                    Stored {
                        cwd,
                        ..Stored::default()
                    },
                );
                self.link.active.insert(id.clone(), Active::default());
                let commands = json!([{"type": "command", "name": "wait", "description": "Waits"}]);
                json!({"sessionId": id, "configOptions": self.options(&id), "availableCommands": commands})
            }
            "session/list" => self.list(params)?,
            "session/close" | "session/delete" => {
                self.cancel(&id);
                self.link.active.remove(&id);
                self.store
                    .sessions
                    .retain(|other, _| method == "session/close" || *other != id);
                json!({})
            }
            "session/resume" => {
                check_setup(params)?;
                let replays = !params["replayFrom"].is_null();
                require(!replays || params["replayFrom"]["type"] == "start", -32602)?;
                let history = self.store.sessions.get(&id).ok_or(missing)?.history.clone();
                self.resume(&id, history, replays)
            }
            _ if !self.link.active.contains_key(&id) => return Err(missing),
            "session/set_config_option" => {
                let option = OPTIONS
                    .iter()
                    .position(|(name, _)| params["configId"] == *name && params["type"] == "id");
                let option = option.ok_or(error(-32602))?;
                let value = OPTIONS[option]
                    .1
                    .iter()
                    .position(|value| params["value"] == *value);
                self.store.sessions.get_mut(&id).unwrap().values[option] =
                    value.ok_or(error(-32602))?;
                json!({"configOptions": self.options(&id)})
            }
            "session/prompt" => {
                let known = ["text", "resource_link", "resource", "image", "audio"];
                require(
                    list(&params["prompt"])
                        .iter()
                        .all(|block| known.contains(&&*text(&block["type"]))),
                    -32602,
                )?;
                self.active(&id).held.push_back(request.clone());
                self.work(&id);
                return Ok(None);
            }
            _ => {
                let tool = text(&params["toolCallId"]);
                require(self.active(&id).background.contains(&tool), -32602)?;
                self.active(&id).background.retain(|other| *other != tool);
                let end = json!({"sessionUpdate": "tool_call_update", "toolCallId": tool, "status": "cancelled", "capabilities": null});
                self.record(&id, end);
                let state = if self.active(&id).is_working {
                    "running"
                } else {
                    "idle"
                };
                self.state(&id, state, None);
                json!({})
            }
        }))
    }

    fn initialize(&mut self, params: &Value) -> Result<Value, Value> {
        require(!self.link.has_served, -32600)?;
        let offered = params["protocolVersion"]
            .as_u64()
            .filter(|version| *version <= 65_535);
        if offered.ok_or(error(-32602))? < 2 {
            return Err(
                json!({"code": -32022, "message": "Too old", "data": {"requested": offered, "supported": [2]}}),
            );
        }
        require(
            offered != Some(2) || PARAMS["initialize"].is_valid(params),
            -32602,
        )?;
        self.link.capabilities = Some(params["capabilities"].clone());
        Ok(json!({
            "protocolVersion": 2,
            "info": {"name": "model", "version": "1"},
            "authMethods": [{"type": "agent", "methodId": "mock-login", "name": "Sign in"}],
            "capabilities": {"session": {
                "prompt": {"image": {}, "audio": {}, "embeddedContext": {}},
                "mcp": {"stdio": {}, "http": {}},
                "delete": {},
                "additionalDirectories": {},
                "systemPrompt": {"mode": {"override": {}}},
            }},
        }))
    }

    fn active(&mut self, id: &str) -> &mut Active {
        self.link.active.get_mut(id).unwrap()
    }

    fn options(&self, id: &str) -> Value {
        let chosen = OPTIONS.iter().zip(self.store.sessions[id].values);
        chosen
            .map(|((name, values), index)| {
                let options = values.map(|value| json!({"value": value, "name": value}));
                json!({"configId": name, "name": name, "type": "select", "currentValue": values[index], "options": options})
            })
            .collect()
    }

    fn list(&self, params: &Value) -> Result<Value, Value> {
        let start = params["cursor"]
            .as_str()
            .map_or(Ok(0), str::parse)
            .map_err(|_| error(-32602))?;
        let sessions = self.store.sessions.iter().rev();
        let mut sessions = sessions
            .filter(|(_, stored)| {
                !stored.history.is_empty()
                    && (params["cwd"].is_null() || params["cwd"] == stored.cwd)
            })
            .map(|(id, stored)| json!({"sessionId": id, "cwd": stored.cwd}))
            .skip(start);
        let page: Vec<_> = sessions.by_ref().take(PAGE).collect();
        Ok(
            json!({"sessions": page, "nextCursor": sessions.next().map(|_| (start + PAGE).to_string())}),
        )
    }

    fn resume(&mut self, id: &str, history: Vec<Value>, replays: bool) -> Value {
        self.link.active.entry(id.to_owned()).or_default();
        if replays {
            let speakers = history
                .iter()
                .map(|message| text(&message["params"]["sessionId"]));
            let mut speakers: Vec<_> = speakers.chain([id.to_owned()]).collect();
            speakers.sort();
            speakers.dedup();
            self.link.out.extend(history);
            for speaker in speakers.iter().rev() {
                self.send(speaker, json!({"sessionUpdate": "replay_complete"}));
            }
        }
        self.state(id, "idle", None);
        json!({"configOptions": self.options(id)})
    }

    fn send(&mut self, session: &str, fields: Value) {
        self.link.out.push(update(&session.into(), fields));
    }

    /// Sends an update that is part of the history.
    fn record(&mut self, session: &str, fields: Value) {
        let root = self
            .link
            .children
            .get(session)
            .map_or(session, String::as_str);
        let message = update(&session.into(), fields);
        self.store
            .sessions
            .get_mut(root)
            .unwrap()
            .history
            .push(message.clone());
        self.link.out.push(message);
    }

    fn say(&mut self, session: &str, text: &str) {
        let id = self.id("message");
        self.record(
            session,
            json!({"sessionUpdate": "agent_message", "messageId": id, "content": []}),
        );
        let content = json!({"type": "text", "text": text});
        self.record(
            session,
            json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": content}),
        );
    }

    fn state(&mut self, session: &str, state: &str, reason: Option<&str>) {
        let mut fields = json!({"state": state});
        if let Some(reason) = reason {
            fields["stopReason"] = reason.into();
        }
        let parent = self.link.children.get(session).cloned();
        let mirror =
            json!({"sessionUpdate": "subagent_update", "sessionId": session, "state": fields});
        if let Some(active) = self.link.active.get(session) {
            let listed = active.background.iter();
            fields["background"] = listed
                .map(|tool| json!({"type": "tool_call", "toolCallId": tool}))
                .collect();
        }
        fields["sessionUpdate"] = "state_update".into();
        self.send(session, fields);
        if let Some(parent) = parent {
            self.send(&parent, mirror);
        }
    }

    /// Inserts the held prompts, for as long as the session is idle.
    fn work(&mut self, id: &str) {
        while !self.active(id).is_working
            && let Some(request) = self.active(id).held.pop_front()
        {
            let (params, fresh) = (&request["params"], self.id("message"));
            let keys = &mut self.store.sessions.get_mut(id).unwrap().keys;
            let key = params["idempotencyKey"].as_str();
            let message = key.map_or(fresh.clone(), |key| {
                keys.entry(key.to_owned()).or_insert(fresh.clone()).clone()
            });
            self.respond(&request["id"], Ok(json!({"messageId": message})));
            if message == fresh {
                self.record(id, json!({"sessionUpdate": "user_message", "messageId": message, "content": params["prompt"]}));
                self.active(id).is_working = true;
                self.state(id, "running", None);
                self.run(id, &text(&params["prompt"][0]["text"]));
            }
        }
    }

    fn run(&mut self, id: &str, command: &str) {
        let takes_forms =
            self.link.capabilities.as_ref().unwrap()["elicitation"]["form"].is_object();
        match command {
            "/wait" => return self.say(id, "Waiting."),
            "/tool" => return self.ask(id, id),
            "/form" if takes_forms => {
                let form = json!({"type": "object", "properties": {"name": {"type": "string"}}});
                let params = json!({"sessionId": id, "mode": "form", "message": "Who are you?", "requestedSchema": form});
                return self.question(id, id, None, "elicitation/create", params);
            }
            "/subagents" => {
                for capabilities in [json!({"cancel": {}}), json!({"cancel": {}}), json!({})] {
                    let child = self.id(&format!("{id}-child"));
                    self.link.children.insert(child.clone(), id.to_owned());
                    self.record(id, json!({"sessionUpdate": "subagent_update", "sessionId": child, "capabilities": capabilities}));
                    let task = json!({"sessionUpdate": "session_message", "messageId": "task", "senderSessionId": id, "recipientSessionId": child});
                    self.record(&child, task);
                    self.state(&child, "running", None);
                    self.ask(id, &child);
                }
                return;
            }
            "/tour" => {
                self.send(
                    id,
                    json!({"sessionUpdate": "notice", "severity": "info", "title": "A tour"}),
                );
                let tool = self.id("watch");
                let start = json!({"sessionUpdate": "tool_call_update", "toolCallId": tool, "title": "Watch", "status": "in_progress", "capabilities": {"cancel": {}}});
                self.record(id, start);
                self.active(id).background.push(tool);
            }
            _ => self.say(id, "OK"),
        }
        self.finish(id, "end_turn");
    }

    fn ask(&mut self, id: &str, asker: &str) {
        let tool = self.id("call");
        self.record(asker, json!({"sessionUpdate": "tool_call_update", "toolCallId": tool, "title": "Edit", "status": "pending"}));
        let options = ["allow_once", "reject_once"]
            .map(|kind| json!({"optionId": kind, "name": kind, "kind": kind}));
        let subject = json!({"type": "tool_call", "toolCall": {"toolCallId": tool}});
        let params =
            json!({"sessionId": asker, "title": "Edit?", "subject": subject, "options": options});
        self.question(id, asker, Some(tool), "session/request_permission", params);
    }

    fn question(
        &mut self,
        id: &str,
        asker: &str,
        tool: Option<String>,
        method: &str,
        params: Value,
    ) {
        let question = Question {
            id: self.id("question"),
            asker: asker.to_owned(),
            tool,
        };
        self.state(asker, "requires_action", None);
        self.link
            .out
            .push(json!({"jsonrpc": "2.0", "id": question.id, "method": method, "params": params}));
        self.active(id).questions.push(question);
    }

    fn tool_status(&mut self, question: &Question, status: &str) {
        if let Some(tool) = &question.tool {
            self.record(
                &question.asker,
                json!({"sessionUpdate": "tool_call_update", "toolCallId": tool, "status": status}),
            );
        }
    }

    fn answered(&mut self, request: &Value, result: &Value) {
        let mut sessions = self.link.active.iter_mut();
        let Some((id, question)) = sessions.find_map(|(id, active)| {
            Some((
                id.clone(),
                active
                    .questions
                    .extract_if(.., |open| *request == open.id)
                    .next()?,
            ))
        }) else {
            return;
        };
        self.state(&question.asker, "running", None);
        if result["outcome"] == json!({"outcome": "selected", "optionId": "allow_once"}) {
            self.tool_status(&question, "in_progress");
            self.tool_status(&question, "completed");
        } else {
            self.tool_status(&question, "failed");
        }
        let name = result["content"]["name"]
            .as_str()
            .filter(|_| result["action"] == "accept");
        self.say(&question.asker, name.unwrap_or("That is done."));
        self.settle(&id, &question, "end_turn");
    }

    fn settle(&mut self, id: &str, question: &Question, reason: &str) {
        if question.asker != id {
            self.state(&question.asker, "idle", Some(reason));
        }
        if self.active(id).questions.is_empty() {
            self.finish(id, "end_turn");
            self.work(id);
        }
    }

    fn finish(&mut self, id: &str, reason: &str) {
        self.active(id).is_working = false;
        self.state(id, "idle", Some(reason));
    }

    fn withdraw(&mut self, question: &Question) {
        let params = json!({"requestId": question.id});
        self.link
            .out
            .push(json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": params}));
        self.tool_status(question, "cancelled");
    }

    fn cancel(&mut self, id: &str) {
        if let Some(parent) = self.link.children.get(id).cloned() {
            let history = &self.store.sessions[&parent].history;
            let mut updates = history.iter().map(|message| &message["params"]["update"]);
            let may = updates.any(|update| {
                update["sessionId"] == id && update["capabilities"]["cancel"].is_object()
            });
            let open = self
                .active(&parent)
                .questions
                .extract_if(.., |open| may && open.asker == id)
                .next();
            if let Some(question) = open {
                self.withdraw(&question);
                self.settle(&parent, &question, "cancelled");
            }
        } else if self
            .link
            .active
            .get(id)
            .is_some_and(|active| active.is_working)
        {
            for request in std::mem::take(&mut self.active(id).held) {
                self.respond(&request["id"], Err(error(-32800)));
            }
            for question in std::mem::take(&mut self.active(id).questions) {
                self.withdraw(&question);
            }
            self.finish(id, "cancelled");
        }
    }
}

fn check_setup(params: &Value) -> Result<(), Value> {
    let (servers, prompt) = (list(&params["mcpServers"]), &params["systemPrompt"]);
    let is_sound = |server: &Value| {
        let has_namesake = servers
            .iter()
            .filter(|other| other["name"] == server["name"])
            .count()
            > 1;
        let is_rooted = std::path::Path::new(&text(&server["command"])).has_root();
        !has_namesake && (server["type"] == "http" || (server["type"] == "stdio" && is_rooted))
    };
    let is_text = list(&prompt["content"])
        .iter()
        .all(|block| block["type"] == "text");
    let is_known = prompt.is_null() || prompt["mode"] == "append" || prompt["mode"] == "override";
    require(servers.iter().all(is_sound) && is_text && is_known, -32602)
}
