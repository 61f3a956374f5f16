//! A small, correct client with every capability, which the words on its command line can break.
//!
//! It is written on raw lines, like a client in another language, and runs as a second copy of
//! the test program. A word such as `die-on=TEXT` is a fault; any other is a habit or a bug that
//! the code asks for by name. `slips` has the faults in what it sends.

mod files;
mod sender;
mod slips;
mod terminals;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{self, Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use sender::Sender;

/// A result, or an error code.
type Answer = Result<Value, i64>;

fn words(prefix: &str) -> Vec<String> {
    std::env::args()
        .filter_map(|word| word.strip_prefix(prefix).map(String::from))
        .collect()
}

fn has(word: &str) -> bool {
    std::env::args().any(|argument| argument == word)
}

/// The agent's command, if this process was started as a client.
pub(super) fn agent() -> Option<Vec<String>> {
    shlex::split(&words("agent=").pop()?)
}

struct Client {
    _agent: Child,
    input: BufReader<ChildStdout>,
    output: Sender,
    root: PathBuf,
    terminals: terminals::Terminals,
    /// The result of `initialize`.
    offer: Value,
    children: Vec<Value>,
    completed: Vec<Value>,
    requests: u64,
    had_turn: bool,
    in_turn: bool,
    asks_user: bool,
}

pub(super) fn run(agent: &[String]) -> ! {
    let mut client = Client::connect(agent);
    if has("restart-agent") {
        client.initialize();
        client = Client::connect(agent);
    }
    let mut offer = client.initialize();
    let setup = json!({"cwd": client.root, "mcpServers": []});
    if has("list") {
        client.list(&offer);
    }
    let session = loop {
        let outcome = if has("load") && offer["agentCapabilities"]["loadSession"] == true {
            let params = json!({"sessionId": "stored-1", "cwd": client.root, "mcpServers": []});
            client.call("session/load", params.clone()).map(|_| params)
        } else {
            client.call("session/new", setup.clone())
        };
        match (outcome, &offer["authMethods"][0]) {
            (Ok(result), _) => break result["sessionId"].clone(),
            (Err(-32000), method)
                if method["type"] == "terminal" && !has("authenticate-anyhow") =>
            {
                log_in(agent, method);
                if !has("keep-connection") {
                    client = Client::connect(agent);
                    offer = client.initialize();
                }
            }
            (Err(-32000), method) => {
                drop(client.call("authenticate", json!({"methodId": method["id"]})))
            }
            (Err(_), _) => process::exit(1),
        }
    };
    #[cfg(unix)]
    sender::cancel_on_interrupt(client.output.clone(), session.clone());
    client.slip_before_prompt(&session);
    client.idle();
    let mut outcome = client.turn(&session);
    if has("two-turns") && outcome.is_ok() {
        outcome = client.turn(&session);
    }
    client.idle();
    if has("close-children")
        && client.offer["agentCapabilities"]["sessionCapabilities"]["close"].is_object()
    {
        for child in client.children.clone() {
            let _ = client.call("session/close", json!({"sessionId": child}));
        }
    }
    if offer["agentCapabilities"]["sessionCapabilities"]["close"].is_object()
        || has("close-ungated")
    {
        let _ = client.call("session/close", json!({"sessionId": session}));
        if !has("close-keeps-questions") {
            client.output.withdraw_questions(None);
        }
    }
    if has("linger") || has("close-keeps-questions") && !client.output.lock().questions.is_empty() {
        let _ = client.until(&"never".into());
    }
    process::exit(match outcome {
        Err(code) if code != -32603 && has("odd-code-is-success") => 0,
        outcome => outcome.is_err().into(),
    })
}

fn log_in(agent: &[String], method: &Value) {
    let mut login = Command::new(&agent[0]);
    login.args(&agent[1..]).args(
        method["args"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str),
    );
    for (name, value) in method["env"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|_| !has("login-without-env"))
    {
        login.env(name, value.as_str().unwrap());
    }
    if !login.status().unwrap().success() {
        process::exit(1);
    }
}

fn fetch(url: &Value) {
    let (address, path) = url
        .as_str()
        .unwrap()
        .strip_prefix("http://")
        .unwrap()
        .split_once('/')
        .unwrap();
    assert!(
        address.starts_with("127.0.0.1:"),
        "the harness handed out {url}"
    );
    let mut socket = TcpStream::connect(address).unwrap();
    socket
        .write_all(format!("GET /{path} HTTP/1.1\r\n\r\n").as_bytes())
        .unwrap();
    let _ = socket.read(&mut [0; 64]);
}

impl Client {
    fn connect(agent: &[String]) -> Self {
        let stderr = if has("never-read-stderr") {
            Stdio::piped()
        } else {
            Stdio::null()
        };
        let mut command = Command::new(&agent[0]);
        let mut agent = command
            .args(&agent[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr)
            .spawn()
            .unwrap();
        if has("say-nothing") {
            agent.wait().unwrap();
            process::exit(1);
        }
        let output = Sender::default();
        output.lock().pipe = agent.stdin.take();
        Self {
            input: BufReader::new(agent.stdout.take().unwrap()),
            _agent: agent,
            output,
            root: std::env::current_dir().unwrap(),
            terminals: terminals::Terminals::default(),
            offer: Value::Null,
            children: Vec::new(),
            completed: Vec::new(),
            requests: 0,
            had_turn: false,
            in_turn: false,
            asks_user: false,
        }
    }

    fn initialize(&mut self) -> Value {
        let capabilities = match has("minimal") {
            true => json!({}),
            false => json!({
                "fs": {"readTextFile": true, "writeTextFile": true}, "terminal": true, "auth": {"terminal": true},
                "elicitation": {"form": {}, "url": {}}, "subagents": {}, "plan": {},
                "session": {"notices": {}, "compaction": {}, "configOptions": {"boolean": {}}},
            }),
        };
        let params = json!({"protocolVersion": 1, "clientCapabilities": capabilities, "clientInfo": {"name": "model", "version": "1"}});
        let offer = if has("hasty") {
            self.output
                .send(json!({"id": "first", "method": "initialize", "params": params}));
            self.output.send(json!({"id": "early", "method": "session/new", "params": {"cwd": self.root, "mcpServers": []}}));
            self.until(&"first".into()).unwrap()
        } else {
            self.call("initialize", params).unwrap()
        };
        self.offer = offer.clone();
        if offer["protocolVersion"] != 1 && !has("any-version")
            || has("needs-load") && offer["agentCapabilities"]["loadSession"] != true
        {
            process::exit(1);
        }
        offer
    }

    fn list(&mut self, offer: &Value) {
        let mut params = json!({});
        for _ in (0..30)
            .filter(|_| offer["agentCapabilities"]["sessionCapabilities"]["list"].is_object())
        {
            match self
                .call("session/list", params.clone())
                .unwrap_or_default()
                .get("nextCursor")
            {
                Some(cursor) => params["cursor"] = cursor.clone(),
                None if has("page-forever") => params = json!({}),
                None => break,
            }
        }
    }

    fn turn(&mut self, session: &Value) -> Answer {
        self.in_turn = true;
        let params = json!({"sessionId": session, "prompt": [{"type": "text", "text": "hi"}]});
        let outcome = self.call("session/prompt", params);
        (self.in_turn, self.had_turn) = (false, true);
        outcome
    }

    /// Serves the agent outside a turn, for two round trips.
    fn idle(&mut self) {
        for _ in (0..2).filter(|_| !has("minimal") && !has("leave-at-once")) {
            let _ = self.call("_model/idle", json!({}));
        }
    }

    /// Sends a request, and serves the agent until it is answered.
    fn call(&mut self, method: &str, mut params: Value) -> Answer {
        self.put(method, &mut params);
        self.requests += 1;
        let id = if has("minimal") {
            json!(format!("r{}", self.requests))
        } else {
            json!(self.requests)
        };
        self.output
            .send(json!({"id": id, "method": method, "params": params}));
        self.until(&id)
    }

    /// Serves the agent until it has answered this request.
    fn until(&mut self, request: &Value) -> Answer {
        loop {
            if has("slow") {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            let mut line = String::new();
            if self.input.read_line(&mut line).unwrap() == 0
                || words("die-on=").iter().any(|text| line.contains(text))
            {
                process::exit(1);
            }
            if words("ignore=").iter().any(|text| line.contains(text)) {
                continue;
            }
            let Ok(message) = serde_json::from_str::<Value>(&line) else {
                self.output.answer(&Value::Null, Err(-32700));
                continue;
            };
            match (message["method"].as_str(), message.get("id")) {
                (None, id) if id != Some(request) => {}
                (None, _) => {
                    return message
                        .get("result")
                        .cloned()
                        .ok_or_else(|| message["error"]["code"].as_i64().unwrap());
                }
                (Some(_), None) if words("answer=").iter().any(|text| line.contains(text)) => {
                    self.output.answer(&Value::Null, Err(-32601))
                }
                (Some(_), Some(id)) if !self.in_turn && has("refuse-between-turns") => {
                    self.output.answer(id, Err(-32603))
                }
                (Some(method), None) => self.notice(method, &message["params"]),
                (Some(_), Some(id)) if words("refuse=").iter().any(|text| line.contains(text)) => {
                    self.output.answer(id, Err(-32603))
                }
                (Some(method), Some(id)) => {
                    let Some(answer) = self.serve(method, id, &message["params"]).transpose()
                    else {
                        continue;
                    };
                    let refused = answer.is_err();
                    if has("answer-twice") && *id == -7 {
                        self.output.answer(id, answer.clone());
                    }
                    self.output.answer(id, answer);
                    if refused && has("leave-after-refusing") {
                        process::exit(1);
                    }
                }
            }
        }
    }

    fn notice(&mut self, method: &str, params: &Value) {
        let update = &params["update"];
        if method == "$/cancel_request" {
            return self.terminals.cancel(&params["requestId"]);
        }
        if method == "session/update" && !self.in_turn && has("updates-only-in-turns") {
            process::exit(1);
        }
        if !self.in_turn
            && !self.had_turn
            && words("die-before-turn-on=")
                .iter()
                .any(|kind| update["sessionUpdate"] == **kind)
        {
            process::exit(1);
        }
        if method == "elicitation/complete" {
            if self.completed.contains(params) && has("die-on-second-completion") {
                process::exit(1);
            }
            self.completed.push(params.clone());
        }
        if update["severity"] == "error" && has("cancel-on-error") {
            self.output.send(
                json!({"method": "session/cancel", "params": {"sessionId": params["sessionId"]}}),
            );
        }
        if let Some(text) = update["content"]["text"]
            .as_str()
            .filter(|_| !has("minimal"))
        {
            std::io::stdout().write_all(text.as_bytes()).unwrap();
        }
        if update["content"]["type"] == "resource_link" && has("fetch-links") {
            fetch(&update["content"]["uri"]);
        }
        // Commands are what this client leaves to its user, who never comes.
        self.asks_user = false;
        if update["sessionUpdate"] == "tool_call" {
            self.asks_user = update["kind"] == "execute";
        }
        if update["sessionUpdate"] == "subagent_update" {
            self.terminals.note_child(&params["sessionId"], update);
            let is_grandchild = self.children.contains(&params["sessionId"]);
            self.children.push(update["sessionId"].clone());
            let forgets = has("forget-child-questions")
                || is_grandchild && has("forget-grandchild-questions");
            if update["state"]["stopReason"] == "cancelled" && !forgets {
                self.output.withdraw_questions(Some(&update["sessionId"]));
            }
        }
    }

    /// `None` for a request that is answered later.
    fn serve(&mut self, method: &str, id: &Value, params: &Value) -> Result<Option<Value>, i64> {
        let known = ["fs/", "terminal/", "elicitation/"]
            .iter()
            .any(|prefix| method.starts_with(prefix))
            && !has("minimal");
        if !known && method != "session/request_permission" {
            return if has("accept-any-method") {
                Ok(Some(json!({})))
            } else {
                Err(-32601)
            };
        }
        if !params["sessionId"].is_string() && params.get("requestId").is_none() {
            return Err(-32602);
        }
        let (answer, on_cancel) = match method {
            "session/request_permission" => (
                permit(params)?,
                json!({"outcome": {"outcome": "cancelled"}}),
            ),
            "elicitation/create" => (elicit(params)?, json!({"action": "cancel"})),
            _ if method.starts_with("fs/") => {
                return files::serve(method, params, &self.root).map(Some);
            }
            _ => {
                return self
                    .terminals
                    .serve(method, id, params, &self.root, &self.output);
            }
        };
        if self.asks_user
            && params["toolCall"]["kind"] != "read"
            && !has("minimal")
            && has("ask-user")
        {
            self.output
                .lock()
                .questions
                .push((params["sessionId"].clone(), id.clone(), on_cancel));
            return Ok(None);
        }
        Ok(Some(answer))
    }
}

fn permit(params: &Value) -> Answer {
    let options = params["options"].as_array().ok_or(-32602)?;
    let wanted = if has("deny") { "reject" } else { "allow" };
    let chosen = options.iter().find(|option| {
        option["kind"]
            .as_str()
            .is_some_and(|kind| kind.starts_with(wanted))
    });
    Ok(
        match chosen.filter(|option| option["optionId"].is_string()) {
            Some(option) if has("flat-outcome") => {
                json!({"outcome": "selected", "optionId": option["optionId"]})
            }
            Some(option) => {
                json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}})
            }
            None => json!({"outcome": {"outcome": "cancelled"}}),
        },
    )
}

fn elicit(params: &Value) -> Answer {
    match params["mode"].as_str() {
        Some("url") if has("prefetch") => fetch(&params["url"]),
        Some("url") if has("accept-links") => return Ok(json!({"action": "accept"})),
        Some("url" | "form") => {}
        _ if has("any-mode-is-a-form") => {
            return Ok(json!({"action": "accept", "content": {"name": "test"}}));
        }
        _ => return Err(-32602),
    }
    Ok(json!({"action": "decline"}))
}
