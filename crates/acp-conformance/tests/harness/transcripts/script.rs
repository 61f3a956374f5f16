//! A shorthand for transcripts. `>` is the client and `<` the agent.
//!
//! | Line | Stands for |
//! | --- | --- |
//! | `init C.plan A.loadSession=true R.authMethods=[]` | `initialize` and its result; a bare path is `{}` |
//! | `session {"modes":…}` | `session/new`, whose result is the session `s` with these fields |
//! | `prompt`, `end cancelled`, `turn`, `cancel` | the prompt `"p"` in `s`, its response, both, `session/cancel` |
//! | `say`, `ask` | a chunk of the agent's text, the permission request `"q"` |
//! | `update s notice {…}` | `session/update` for a session, with its kind and fields |
//! | `> 2 session/close {…}`, `> - session/cancel {…}` | a request, a notification; `S` is `"sessionId":"s"` |
//! | `< 2 = {…}`, `< 2 ! -32601 {…}` | a result, an error with optional data |
//! | `< raw TEXT` | a line as it is; `\xff` is that byte |
//! | `at 250` | the time of the lines that follow, in milliseconds |

use serde_json::{Value, json};

const PERMISSION: &str = r#"< "q" session/request_permission {S,"toolCall":{"toolCallId":"t"},"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}"#;

pub(crate) fn transcript(script: &str) -> String {
    let mut writer = Writer::default();
    script
        .lines()
        .flat_map(|line| line.split(" ; "))
        .map(str::trim)
        .filter(|step| !step.is_empty())
        .for_each(|step| writer.step(step));
    writer.out
}

#[derive(Default)]
struct Writer {
    out: String,
    time: Option<String>,
}

impl Writer {
    fn step(&mut self, step: &str) {
        let (word, rest) = first_word(step);
        match word {
            ">" => self.line("client", rest),
            "<" => self.line("agent", rest),
            "at" => {
                self.time = Some(
                    jiff::Timestamp::from_millisecond(rest.parse().unwrap())
                        .unwrap()
                        .to_string(),
                )
            }
            "init" => self.initialize(rest),
            "session" => {
                self.step(r#"> "n" session/new {"cwd":"/w","mcpServers":[]}"#);
                self.step(&format!(r#"< "n" = {}"#, with(rest, "sessionId", "s")));
            }
            "prompt" => {
                self.step(r#"> "p" session/prompt {S,"prompt":[{"type":"text","text":"hi"}]}"#)
            }
            "end" => self.step(&format!(
                r#"< "p" = {{"stopReason":"{}"}}"#,
                if rest.is_empty() { "end_turn" } else { rest }
            )),
            "turn" => ["prompt", "say", "end"]
                .into_iter()
                .for_each(|step| self.step(step)),
            "cancel" => self.step("> - session/cancel {S}"),
            "ask" => self.step(PERMISSION),
            "say" => {
                let session = if rest.is_empty() { "s" } else { rest };
                self.step(&format!(r#"update {session} agent_message_chunk {{"content":{{"type":"text","text":"ok"}}}}"#));
            }
            "update" => {
                let (session, rest) = first_word(rest);
                let (kind, fields) = first_word(rest);
                self.step(&format!(
                    "< - session/update {}",
                    json!({"sessionId": session, "update": with(fields, "sessionUpdate", kind)})
                ));
            }
            _ => panic!("no such step: {step}"),
        }
    }

    fn initialize(&mut self, settings: &str) {
        let info = json!({"name": "test", "version": "1"});
        let mut params = json!({"protocolVersion": 1, "clientInfo": info});
        let mut result = json!({"protocolVersion": 1, "agentInfo": info, "agentCapabilities": {"mcpCapabilities": {"http": true}}});
        for setting in settings.split_whitespace() {
            let (path, value) = setting.split_once('=').unwrap_or((setting, "{}"));
            let root = match &path[..2] {
                "C." => &mut params["clientCapabilities"],
                "P." => &mut params,
                "A." => &mut result["agentCapabilities"],
                _ => &mut result,
            };
            *path[2..]
                .split('.')
                .fold(root, |object, key| &mut object[key]) = parse(value);
        }
        self.step(&format!("> 0 initialize {params}"));
        self.step(&format!("< 0 = {result}"));
    }

    fn line(&mut self, from: &str, text: &str) {
        let (id, rest) = first_word(text);
        let mut entry = if id == "raw" {
            json!({"raw": rest.replace("\\xff", "\u{fffd}"), "invalidUtf8": rest.contains("\\xff")})
        } else {
            let mut message = match first_word(rest) {
                ("=", result) => json!({"result": parse(result)}),
                ("!", error) => {
                    let (code, data) = first_word(error);
                    json!({"error": {"code": parse(code), "message": "No", "data": parse(data)}})
                }
                (method, params) => json!({"method": method, "params": parse(params)}),
            };
            message["jsonrpc"] = "2.0".into();
            if id != "-" {
                message["id"] = parse(id);
            }
            json!({"message": message})
        };
        entry["from"] = from.into();
        entry["time"] = json!(self.time);
        self.out += &format!("{entry}\n");
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

fn parse(text: &str) -> Value {
    let text = if text.is_empty() {
        "{}".to_owned()
    } else {
        text.replace("{S", r#"{"sessionId":"s""#)
    };
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn with(object: &str, key: &str, value: &str) -> Value {
    let mut object = parse(object);
    object[key] = value.into();
    object
}
