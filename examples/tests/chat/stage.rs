//! Runs `acp-chat` on an agent that only relays two named pipes, so that a test plays the agent.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

const RELAY: &str = "echo $$ >pid; cat <to-chat & exec cat >from-chat";

pub(crate) fn acp_chat() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_acp-chat"));
    command.env("NO_COLOR", "1").env("TERM", "xterm");
    command.stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub(crate) fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).unwrap();
}

/// Reads until `wanted` has come, and returns all that was read.
pub(crate) fn read_until(source: &mut impl Read, wanted: &str) -> String {
    let mut seen = Vec::new();
    while !seen.ends_with(wanted.as_bytes()) {
        let mut byte = [0];
        let read = source.read_exact(&mut byte);
        assert!(
            read.is_ok(),
            "no {wanted:?} in {:?}",
            String::from_utf8_lossy(&seen)
        );
        seen.extend(byte);
    }
    String::from_utf8(seen).unwrap()
}

pub(crate) struct Outcome {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    pub(crate) fn of(chat: Child) -> Self {
        let output = chat.wait_with_output().unwrap();
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

pub(crate) struct Stage {
    pub(crate) chat: Child,
    pub(crate) agent: Agent,
    folder: TempDir,
}

impl Stage {
    pub(crate) fn start(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut mkfifo = Command::new("mkfifo");
        mkfifo.args(["to-chat", "from-chat"]).current_dir(&folder);
        assert!(mkfifo.status().unwrap().success());
        command.current_dir(&folder).args(["--", "sh", "-c", RELAY]);
        let chat = command.spawn().unwrap();
        let agent = Agent::connect(&folder);
        Self {
            chat,
            agent,
            folder,
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub(crate) fn kill_agent(&self) {
        let pid = fs::read_to_string(self.path("pid")).unwrap();
        signal(pid.trim().parse().unwrap(), Signal::KILL);
    }

    pub(crate) fn await_new_agent(&mut self) {
        self.agent = Agent::connect(&self.folder);
    }

    pub(crate) fn finish(self) -> Outcome {
        Outcome::of(self.chat)
    }
}

pub(crate) struct Agent {
    input: BufReader<File>,
    output: File,
}

impl Agent {
    fn connect(folder: &TempDir) -> Self {
        Self {
            input: BufReader::new(File::open(folder.path().join("from-chat")).unwrap()),
            output: File::create(folder.path().join("to-chat")).unwrap(),
        }
    }

    pub(crate) fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.output
            .write_all(format!("{message}\n").as_bytes())
            .unwrap();
    }

    pub(crate) fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.input.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    pub(crate) fn expect(&mut self, method: &str) -> Value {
        let message = self.receive();
        assert_eq!(message["method"], method, "{message}");
        message
    }

    pub(crate) fn answer(&mut self, request: &Value, result: Value) {
        self.send(json!({"id": request["id"], "result": result}));
    }

    /// Answers the next request, and returns its params.
    pub(crate) fn serve(&mut self, method: &str, result: Value) -> Value {
        let mut request = self.expect(method);
        self.answer(&request, result);
        request["params"].take()
    }

    pub(crate) fn initialize(&mut self, capabilities: Value) -> Value {
        let result = json!({"protocolVersion": 1, "agentCapabilities": capabilities});
        self.serve("initialize", result)["clientCapabilities"].take()
    }

    pub(crate) fn open_session(&mut self) {
        self.initialize(json!({"sessionCapabilities": {"resume": {}}}));
        self.serve("session/new", json!({"sessionId": "s"}));
    }

    /// Plays up to the first prompt, and returns it.
    pub(crate) fn open_turn(&mut self) -> Value {
        self.open_session();
        self.expect("session/prompt")
    }

    pub(crate) fn stop(&mut self, prompt: &Value, reason: &str) {
        self.answer(prompt, json!({"stopReason": reason}));
    }

    pub(crate) fn update(&mut self, kind: &str, mut update: Value) {
        update["sessionUpdate"] = kind.into();
        let params = json!({"sessionId": "s", "update": update});
        self.send(json!({"method": "session/update", "params": params}));
    }

    pub(crate) fn say(&mut self, text: &str) {
        let content = json!({"content": {"type": "text", "text": text}});
        self.update("agent_message_chunk", content);
    }

    pub(crate) fn request(&mut self, method: &str, mut params: Value) {
        params["sessionId"] = "s".into();
        self.send(json!({"id": method, "method": method, "params": params}));
    }

    /// Asks with ids that say the opposite of their kinds.
    pub(crate) fn request_permission(&mut self, tool_call: Value) {
        let options = json!([
            {"optionId": "always", "name": "Always", "kind": "allow_always"},
            {"optionId": "no", "name": "Yes", "kind": "allow_once"},
            {"optionId": "yes", "name": "No", "kind": "reject_once"},
        ]);
        let params = json!({"toolCall": tool_call, "options": options});
        self.request("session/request_permission", params);
    }
}
