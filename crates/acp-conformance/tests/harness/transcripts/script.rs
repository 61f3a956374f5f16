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
//!
//! In version 2, `prompt` also has the echo, the result and `running`, and `end` is the `idle`. There are more:
//!
//! | Line | Stands for |
//! | --- | --- |
//! | `state idle {…}`, `echo u`, `marker` | a `state_update`, the user's message `u`, `replay_complete` |
//! | `keyed 1`, `replay` | a prompt with this id and a key, the resume `"r"` from the start |
//! | `diff add TEXT` | a tool call that adds `/a` with this patch |

use serde_json::{Value, json};

use super::dialect;

const PERMISSION: &str = r#"< "q" session/request_permission {S,"toolCall":{"toolCallId":"t"},"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}"#;

pub(crate) fn transcript(script: &str) -> String {
    transcript_in(1, script)
}

pub(super) fn transcript_in(version: u16, script: &str) -> String {
    let mut writer = Writer {
        is_v2: version == 2,
        ..Writer::default()
    };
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
    is_v2: bool,
    turns: usize,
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
            "prompt" if self.is_v2 => {
                self.turns += 1;
                self.step(r#"> "p" session/prompt {S,"prompt":[{"type":"text","text":"hi"}]}"#);
                self.step(&format!("echo u{}", self.turns));
                self.step(&format!(r#"< "p" = {{"messageId":"u{}"}}"#, self.turns));
                self.step("state running");
            }
            "end" if self.is_v2 => {
                let reason = if rest.is_empty() { "end_turn" } else { rest };
                self.step(&format!("state idle {}", json!({"stopReason": reason})));
            }
            "state" => {
                let (state, fields) = first_word(rest);
                self.step(&format!("update s state_update {}", with(fields, "state", state)));
            }
            "echo" => {
                let fields = with(r#"{"content":[{"type":"text","text":"hi"}]}"#, "messageId", rest);
                self.step(&format!("update s user_message {fields}"));
            }
            "marker" => self.step("update s replay_complete"),
            "keyed" => self.step(&format!(
                r#"> {rest} session/prompt {{S,"prompt":[{{"type":"text","text":"hi"}}],"idempotencyKey":"a-key-of-some-length"}}"#
            )),
            "replay" => self.step(r#"> "r" session/resume {S,"cwd":"/w","replayFrom":{"type":"start"}}"#),
            "diff" => {
                let (operation, text) = first_word(rest);
                let patch = json!({"format": "git_patch", "text": text.replace("\\n", "\n").replace("\\t", "\t")});
                let diff = json!({"type": "diff", "changes": [{"operation": operation, "path": "/a"}], "patch": patch});
                let call = json!({"toolCallId": "t", "title": "T", "content": [diff]});
                self.step(&format!("update s tool_call_update {call}"));
            }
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
        let mut keys = ["clientCapabilities", "agentCapabilities"];
        if self.is_v2 {
            params = json!({"protocolVersion": 2, "info": info});
            result = json!({"protocolVersion": 2, "info": info, "capabilities": {"session": {"mcp": {"http": {}}}}});
            keys = ["capabilities"; 2];
        }
        for setting in settings.split_whitespace() {
            // What version 2 has no capability for is simply there.
            let is_gone = [
                "C.subagents",
                "C.plan",
                "C.session",
                "A.loadSession",
                ".list",
                ".close",
                ".resume",
            ];
            let setting = match self.is_v2 {
                true if is_gone.iter().any(|name| setting.contains(name)) => continue,
                true => dialect::capability(setting)
                    .replace("=true", "")
                    .replace("=false", "=null"),
                false => setting.to_owned(),
            };
            let setting = setting.as_str();
            let (path, value) = setting.split_once('=').unwrap_or((setting, "{}"));
            let root = match &path[..2] {
                "C." => &mut params[keys[0]],
                "P." => &mut params,
                "A." => &mut result[keys[1]],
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
            if self.is_v2 {
                dialect::translate(&mut message, self.turns);
            }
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
