//! The agent that the harness plays: what it advertises, and how it answers the client's calls.
//!
//! By default it is plain, correct and offers everything. A probe changes one thing.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::live::Line;

pub(super) const MODE: &str = "ask";
pub(super) const TURN_FAILED: &str = "The turn failed";

pub(super) struct Persona {
    /// The result for each method. One that has none gets -32601.
    pub(super) results: HashMap<&'static str, Value>,
    /// Updates that go out just before the result of a method.
    pub(super) before: HashMap<&'static str, Vec<Value>>,
    /// Updates that go out right behind it.
    pub(super) after: HashMap<&'static str, Vec<Value>>,
    /// Whether sessions are refused until a sign-in.
    pub(super) signed_out: bool,
    /// The code with which every turn fails.
    pub(super) prompt_error: Option<i64>,
    pub(super) list_pages: usize,
    /// How many bytes the agent writes to stderr before it reads anything.
    pub(super) stderr_flood: usize,
    /// Keeps the client's stdin open, so that a client which asks its user there goes on waiting.
    pub(super) silent_user: bool,
    /// Whether the agent takes a moment over each answer, in which a hasty client shows itself.
    pub(super) slow: bool,
    sessions: usize,
}

impl Default for Persona {
    fn default() -> Self {
        let capabilities = json!({
            "loadSession": true,
            "promptCapabilities": {"image": true, "audio": true, "embeddedContext": true},
            "mcpCapabilities": {"http": true, "sse": true},
            "sessionCapabilities": {
                "list": {}, "delete": {}, "resume": {}, "close": {}, "additionalDirectories": {},
                "systemPrompt": {"mode": {"override": {}}},
            },
            "auth": {"logout": {}},
        });
        let modes = json!({"currentModeId": MODE, "availableModes": [{"id": MODE, "name": "Ask"}, {"id": "code", "name": "Code"}]});
        let options = json!([select("model", Some("model"))]);
        let setup = json!({"modes": modes, "configOptions": options});
        let mut persona = Self::bare();
        persona.result("initialize")["agentCapabilities"] = capabilities;
        persona.result("initialize")["agentInfo"] =
            json!({"name": "acp-conformance", "version": env!("CARGO_PKG_VERSION")});
        for method in ["session/new", "session/load", "session/resume"] {
            *persona.result(method) = setup.clone();
        }
        for method in [
            "authenticate",
            "logout",
            "session/list",
            "session/close",
            "session/delete",
            "session/set_mode",
        ] {
            *persona.result(method) = json!({});
        }
        *persona.result("session/set_config_option") = json!({"configOptions": options});
        persona
    }
}

impl Persona {
    /// An agent with no capability at all.
    pub(super) fn bare() -> Self {
        let results = [
            ("initialize", json!({"protocolVersion": 1})),
            ("session/new", json!({})),
            ("session/prompt", json!({"stopReason": "end_turn"})),
        ];
        Self {
            results: results.into(),
            before: HashMap::new(),
            after: HashMap::new(),
            signed_out: false,
            prompt_error: None,
            list_pages: 1,
            stderr_flood: 0,
            silent_user: false,
            slow: false,
            sessions: 0,
        }
    }

    pub(super) fn result(&mut self, method: &'static str) -> &mut Value {
        self.results.entry(method).or_default()
    }

    /// Changes the result of each way to set up a session.
    pub(super) fn with_setup(mut self, change: impl Fn(&mut Value)) -> Self {
        for method in ["session/new", "session/load", "session/resume"] {
            change(self.result(method));
        }
        self
    }

    /// The messages that answer `request`. `project` is where the sessions that it lists live.
    pub(super) fn answer(&mut self, request: &Line, project: &str) -> Vec<Value> {
        let (method, params) = (request.method().unwrap_or_default(), request.params());
        let Some(mut result) = self.results.get(method).cloned() else {
            return vec![error(request, -32601, "Method not found")];
        };
        match method {
            "authenticate" => self.signed_out = false,
            _ if self.signed_out && method.starts_with("session/") => {
                return vec![error(request, -32000, "Authentication required")];
            }
            "session/prompt" => {
                if let Some(code) = self.prompt_error {
                    return vec![error(request, code, TURN_FAILED)];
                }
            }
            "session/new" => {
                self.sessions += 1;
                result["sessionId"] = format!("session-{}", self.sessions).into();
            }
            "session/list" => result = self.page(params, project),
            "session/set_config_option" if params["value"].is_string() => {
                result["configOptions"][0]["currentValue"] = params["value"].clone();
            }
            _ => {}
        }
        let session = result
            .get("sessionId")
            .unwrap_or(&params["sessionId"])
            .clone();
        let updates = |updates: Option<&Vec<Value>>| -> Vec<_> {
            updates
                .into_iter()
                .flatten()
                .map(|content| update(&session, content.clone()))
                .collect()
        };
        let response = json!({"jsonrpc": "2.0", "id": request.id(), "result": result});
        [
            updates(self.before.get(method)),
            vec![response],
            updates(self.after.get(method)),
        ]
        .concat()
    }

    fn page(&self, params: &Value, project: &str) -> Value {
        // It looks like something that a client might be tempted to decode.
        let cursor = |page: usize| format!("page={page}&at=%2F+=");
        let page = (2..=self.list_pages)
            .find(|page| params["cursor"] == cursor(*page))
            .unwrap_or(1);
        let cwd = params["cwd"].as_str().unwrap_or(project);
        let mut result = json!({"sessions": [{"sessionId": format!("stored-{page}"), "cwd": cwd}]});
        if page < self.list_pages {
            result["nextCursor"] = cursor(page + 1).into();
        }
        result
    }
}

pub(super) fn error(request: &Line, code: i64, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": request.id(), "error": {"code": code, "message": message}})
}

pub(super) fn update(session: &Value, update: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": session, "update": update}})
}

pub(super) fn chunk(text: &str) -> Value {
    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": format!("{text}\n")}})
}

pub(super) fn select(id: &str, category: Option<&str>) -> Value {
    let values = json!([{"value": "small", "name": "Small"}, {"value": "large", "name": "Large"}]);
    let mut option =
        json!({"id": id, "name": id, "type": "select", "currentValue": "small", "options": values});
    if let Some(category) = category {
        option["category"] = category.into();
    }
    option
}
