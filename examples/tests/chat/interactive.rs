//! The chat on a pseudo-terminal.

use std::fs::File;
use std::io::Write;

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use serde_json::{Value, json};

use crate::stage::{Stage, acp_chat, read_until, signal};

/// The line editor turns bracketed paste on when it is ready for keys.
const EDITOR_READY: &str = "\x1b[?2004h";

struct User(File);

impl User {
    fn start() -> (Self, Stage) {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&master).unwrap();
        pty::unlockpt(&master).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = rustix::fs::open(name, flags, Mode::empty()).unwrap();
        let size = Winsize {
            ws_row: 24,
            ws_col: 80,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        tcsetwinsize(&terminal, size).unwrap();
        let end = || terminal.try_clone().unwrap();
        let stage = Stage::start(acp_chat().stdin(end()).stdout(end()).stderr(end()));
        (Self(master.into()), stage)
    }

    /// Starts a turn, and returns its prompt.
    fn in_turn() -> (Self, Stage, Value) {
        let (mut user, mut stage) = Self::start();
        stage.agent.open_session();
        user.answers(EDITOR_READY, "hi\r");
        let prompt = stage.agent.expect("session/prompt");
        (user, stage, prompt)
    }

    fn sees(&mut self, text: &str) -> String {
        read_until(&mut self.0, text)
    }

    fn types(&mut self, keys: &str) {
        self.0.write_all(keys.as_bytes()).unwrap();
    }

    fn answers(&mut self, question: &str, keys: &str) -> String {
        let seen = self.sees(question);
        self.types(keys);
        seen
    }

    fn quits(mut self, stage: Stage) {
        self.answers(EDITOR_READY, "\x04");
        assert_eq!(stage.finish().status, Some(0));
    }
}

#[test]
fn a_permission_question_shows_the_whole_call_and_ignores_what_was_typed_ahead() {
    let (mut user, mut stage, prompt) = User::in_turn();
    user.types("1\r");
    user.sees("1\r\n");
    stage.agent.request_permission(json!({"toolCallId": "t", "title": "Look", "kind": "execute",
        "rawInput": {"command": "rm x"}, "content": [{"type": "diff", "path": "/f", "newText": "new"}]}));
    let question = user.answers("Choose 1-3: ", "9\r");
    for part in ["execute: Look", "rm x", "+new", "3. [reject once] No"] {
        assert!(question.contains(part), "no {part:?} in {question}");
    }
    user.answers("Choose 1-3: ", "3\r");
    assert_eq!(
        stage.agent.receive()["result"]["outcome"]["optionId"],
        "yes"
    );
    stage.agent.stop(&prompt, "end_turn");
    user.quits(stage);
}

#[test]
fn an_interrupt_withdraws_the_question_and_the_chat_goes_on() {
    let (mut user, mut stage, prompt) = User::in_turn();
    stage
        .agent
        .request_permission(json!({"toolCallId": "t", "title": "Run"}));
    user.sees("Choose 1-3: ");
    signal(stage.chat.id(), Signal::INT);
    stage.agent.expect("session/cancel");
    assert_eq!(
        stage.agent.receive()["result"]["outcome"]["outcome"],
        "cancelled"
    );
    stage.agent.stop(&prompt, "cancelled");

    // The up arrow brings the last prompt back.
    assert!(
        user.answers(EDITOR_READY, "\x1b[A again\r")
            .contains("Run (cancelled)")
    );
    let next = stage
        .agent
        .serve("session/prompt", json!({"stopReason": "end_turn"}));
    assert_eq!(next["prompt"][0]["text"], "hi again");
    user.quits(stage);
}

#[test]
fn tab_completes_the_agents_commands_and_options() {
    let (mut user, mut stage) = User::start();
    let values = json!([{"value": "small", "name": "S"}, {"value": "large", "name": "L"}]);
    let options = |current| {
        json!([{"id": "llm", "name": "LLM", "category": "model",
        "type": "select", "currentValue": current, "options": values}])
    };
    let agent = &mut stage.agent;
    agent.initialize(json!({}));
    agent.serve(
        "session/new",
        json!({"sessionId": "s", "configOptions": options("small")}),
    );
    user.sees(EDITOR_READY);
    // These come while the first line is already being edited.
    let commands = json!([{"name": "status", "description": ""}]);
    agent.update(
        "available_commands_update",
        json!({"availableCommands": commands}),
    );
    agent.say("welcome");

    user.answers("welcome", "/sta\t\r");
    let sent = agent.serve("session/prompt", json!({"stopReason": "end_turn"}));
    assert_eq!(sent["prompt"][0]["text"], "/status");
    user.answers(EDITOR_READY, ":model la\t\r");
    let set = agent.serve(
        "session/set_config_option",
        json!({"configOptions": options("large")}),
    );
    assert_eq!(
        json!([set["configId"], set["value"]]),
        json!(["llm", "large"])
    );
    user.sees("llm = large");
    user.quits(stage);
}

#[test]
fn a_form_is_checked_and_can_be_edited_before_it_goes() {
    let (mut user, mut stage, prompt) = User::in_turn();
    let fields = json!({"age": {"type": "integer"}, "name": {"type": "string", "default": "Ann"}});
    stage.agent.request(
        "elicitation/create",
        json!({"mode": "form", "message": "Who?",
        "requestedSchema": {"properties": fields, "required": ["age"]}}),
    );
    user.answers("[y/N] ", "y\r");
    user.answers("age: ", "old\r");
    user.answers("age: ", "30\r");
    user.answers("[Ann]: ", "\r");
    user.answers("Choose 1-3: ", "2\r");
    user.answers("age [30]: ", "31\r");
    user.answers("[Ann]: ", "\r");
    user.answers("Choose 1-3: ", "1\r");
    let sent = json!({"action": "accept", "content": {"age": 31, "name": "Ann"}});
    assert_eq!(stage.agent.receive()["result"], sent);
    stage.agent.stop(&prompt, "end_turn");
    user.quits(stage);
}

#[test]
fn a_write_to_a_hook_is_asked_about_by_whatever_path() {
    let (mut user, mut stage, prompt) = User::in_turn();
    std::fs::create_dir(stage.path(".git")).unwrap();
    std::os::unix::fs::symlink(".git", stage.path("docs")).unwrap();
    let project = stage.path("");
    let mut detour = project.with_file_name("no-such-folder").join("..");
    detour.push(project.file_name().unwrap());
    for folder in [stage.path("docs"), detour.join(".git")] {
        let hook = json!({"path": folder.join("hooks/pre-commit"), "content": "x"});
        stage.agent.request("fs/write_text_file", hook);
        user.answers("Write it? [y/N] ", "\r");
        assert!(stage.agent.receive().get("error").is_some());
    }
    assert!(!stage.path(".git/hooks").exists());
    stage.agent.stop(&prompt, "end_turn");
    user.quits(stage);
}

#[test]
fn the_session_survives_a_killed_agent() {
    let (mut user, mut stage, _) = User::in_turn();
    stage.kill_agent();
    assert!(user.answers(EDITOR_READY, "next\r").contains("SIGKILL"));
    stage.await_new_agent();
    stage
        .agent
        .initialize(json!({"sessionCapabilities": {"resume": {}}}));
    assert_eq!(
        stage.agent.serve("session/resume", json!({}))["sessionId"],
        "s"
    );
    let next = stage
        .agent
        .serve("session/prompt", json!({"stopReason": "end_turn"}));
    assert_eq!(next["prompt"][0]["text"], "next");
    user.quits(stage);
}

#[test]
fn being_terminated_at_the_prompt_leaves_the_terminal_usable() {
    let (mut user, mut stage) = User::start();
    stage.agent.open_session();
    user.sees(EDITOR_READY);
    signal(stage.chat.id(), Signal::TERM);
    assert_eq!(stage.finish().status, Some(143));
    let modes = tcgetattr(&user.0).unwrap().local_modes;
    assert!(modes.contains(LocalModes::ECHO | LocalModes::ICANON));
}
