//! `--prompt`, and prompts from a pipe.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::stage::{Outcome, Stage, acp_chat, read_until, signal};

fn start(flags: &[&str]) -> Stage {
    Stage::start(acp_chat().args(["--prompt", "hi"]).args(flags))
}

#[test]
fn the_agents_text_goes_to_stdout_at_once_and_all_else_to_stderr() {
    let mut stage = start(&[]);
    let prompt = stage.agent.open_turn();
    assert_eq!(
        prompt["params"]["prompt"],
        json!([{"type": "text", "text": "hi"}])
    );
    stage.agent.say("lone");
    read_until(stage.chat.stdout.as_mut().unwrap(), "lone");

    let agent = &mut stage.agent;
    agent.say(" chunk");
    agent.update(
        "agent_thought_chunk",
        json!({"content": {"type": "text", "text": "pondering"}}),
    );
    agent.update(
        "plan",
        json!({"entries": [{"content": "step", "priority": "low", "status": "completed"}]}),
    );
    agent.update(
        "tool_call",
        json!({"toolCallId": "t", "title": "Edit f", "kind": "edit"}),
    );
    let diff = json!({"type": "diff", "path": "/f", "oldText": "a\nb\n", "newText": "a\nc\n"});
    agent.update(
        "tool_call_update",
        json!({"toolCallId": "t", "status": "completed", "content": [diff]}),
    );
    agent.say("done");
    agent.stop(&prompt, "end_turn");

    let outcome = stage.finish();
    assert_eq!(
        (outcome.status, &*outcome.stdout),
        (Some(0), " chunk\ndone")
    );
    for line in [
        "session: s",
        "pondering",
        "  [x] step",
        "✓ edit: Edit f",
        "  -b",
        "  +c",
    ] {
        assert!(
            outcome.stderr.lines().any(|l| l == line),
            "no {line:?} in {}",
            outcome.stderr
        );
    }
}

#[test]
fn any_other_end_than_end_turn_is_explained() {
    for reason in ["max_tokens", "refusal", "cancelled", "_private"] {
        let mut stage = start(&[]);
        let prompt = stage.agent.open_turn();
        stage.agent.stop(&prompt, reason);
        let outcome = stage.finish();
        assert_eq!(outcome.status, Some(1));
        assert!(outcome.stderr.contains(&format!("stopped: {reason} (")));
    }
}

#[test]
fn only_allow_approves_writes_and_runs() {
    for (flags, allowed) in [(&["--allow"][..], true), (&["--deny"], false), (&[], false)] {
        let mut stage = start(flags);
        let (written, made) = (stage.path("written"), stage.path("made"));
        let agent = &mut stage.agent;
        let prompt = agent.open_turn();
        agent.request_permission(json!({"toolCallId": "t"}));
        let chosen = agent.receive()["result"]["outcome"]["optionId"].take();
        assert_eq!(chosen, if allowed { "no" } else { "yes" });

        agent.request(
            "fs/write_text_file",
            json!({"path": written, "content": "x"}),
        );
        assert_eq!(agent.receive().get("result").is_some(), allowed);
        agent.request(
            "terminal/create",
            json!({"command": "touch", "args": ["made"]}),
        );
        if let Some(terminal) = agent.receive().get("result") {
            agent.request("terminal/wait_for_exit", terminal.clone());
            agent.receive();
        }
        assert_eq!([written.exists(), made.exists()], [allowed; 2]);
        agent.stop(&prompt, "end_turn");
        assert_eq!(stage.finish().status, Some(0));
    }
}

#[test]
fn no_control_sequence_gets_through_by_any_field() {
    let text = "a\x1b[2J\x1b]0;title\x07\u{9b}1m\rb\x1b";
    let content = json!({"type": "text", "text": text});
    let mut stage = start(&["--allow"]);
    let agent = &mut stage.agent;
    let prompt = agent.open_turn();
    agent.say(text);
    agent.say("[31m");
    agent.update("agent_thought_chunk", json!({"content": content}));
    agent.update(
        "plan",
        json!({"entries": [{"content": text, "priority": "low", "status": "pending"}]}),
    );
    agent.update(
        "notice",
        json!({"severity": text, "title": text, "description": text}),
    );
    agent.update(
        "subagent_update",
        json!({"sessionId": text, "state": {"state": text}}),
    );
    agent.update(
        "tool_call",
        json!({"toolCallId": "t", "title": text, "status": "failed", "content": [
        {"type": "content", "content": content}, {"type": "diff", "path": text, "newText": text}]}),
    );
    agent.request(
        "terminal/create",
        json!({"command": "printf", "args": [text]}),
    );
    let terminal = agent.receive()["result"].take();
    agent.request("terminal/wait_for_exit", terminal);
    agent.receive();
    agent.send(json!({"id": prompt["id"], "error": {"code": 400, "message": text}}));

    let outcome = stage.finish();
    assert_eq!(
        (outcome.status, &*outcome.stdout),
        (Some(1), r"a\u{9b}1mb\u{1b}[31m")
    );
    assert!(outcome.stderr.chars().all(|c| c == '\n' || !c.is_control()));
}

#[test]
fn an_interrupt_cancels_the_turn_and_a_second_stops_waiting() {
    for confirms in [true, false] {
        let mut stage = start(&[]);
        let prompt = stage.agent.open_turn();
        signal(stage.chat.id(), Signal::INT);
        stage.agent.expect("session/cancel");
        match confirms {
            true => stage.agent.stop(&prompt, "cancelled"),
            false => signal(stage.chat.id(), Signal::INT),
        }
        let outcome = stage.finish();
        assert_eq!(outcome.status, Some(130));
        assert!(outcome.stderr.contains("stopped: cancelled"));
    }
}

#[test]
fn resume_falls_back_to_a_load_whose_history_stays_off_stdout() {
    let mut stage = start(&["--resume", "s", "--set", "Mode=PLAN"]);
    let agent = &mut stage.agent;
    agent.initialize(json!({"loadSession": true}));
    let load = agent.expect("session/load");
    agent.say("old");
    let modes = json!([{"id": "ask", "name": "Ask"}, {"id": "plan", "name": "Planning"}]);
    agent.answer(
        &load,
        json!({"modes": {"currentModeId": "ask", "availableModes": modes}}),
    );
    assert_eq!(agent.serve("session/set_mode", json!({}))["modeId"], "plan");
    let prompt = agent.expect("session/prompt");
    agent.say("new");
    agent.stop(&prompt, "end_turn");
    assert_eq!(stage.finish().stdout, "new");
}

#[test]
fn a_missing_sign_in_gets_guidance_and_no_login_is_started() {
    let mut stage = start(&[]);
    let methods = json!([{"id": "api-key", "name": "Use a key"}]);
    let agent = &mut stage.agent;
    agent.serve(
        "initialize",
        json!({"protocolVersion": 1, "authMethods": methods}),
    );
    let new = agent.expect("session/new");
    agent.send(json!({"id": new["id"], "error": {"code": -32000, "message": "No key"}}));
    let outcome = stage.finish();
    assert_eq!(outcome.status, Some(1));
    assert!(
        outcome.stderr.contains("--login api-key"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_closed_stdout_ends_the_run() {
    let mut stage = start(&[]);
    drop(stage.chat.stdout.take());
    stage.agent.open_turn();
    stage.agent.say("nobody reads this");
    let outcome = stage.finish();
    assert_eq!(outcome.status, Some(1));
    assert!(outcome.stderr.contains("cannot write to stdout"));
}

#[test]
fn each_piped_line_is_a_prompt() {
    let mut stage = Stage::start(acp_chat().stdin(Stdio::piped()));
    let mut stdin = stage.chat.stdin.take().unwrap();
    stdin
        .write_all("\u{feff}one\r\n\r\ntwo".as_bytes())
        .unwrap();
    drop(stdin);
    stage.agent.open_session();
    for text in ["one", "two"] {
        let prompt = stage.agent.expect("session/prompt");
        assert_eq!(prompt["params"]["prompt"][0]["text"], text);
        stage.agent.say(text);
        stage.agent.stop(&prompt, "end_turn");
    }
    let outcome = stage.finish();
    assert_eq!((outcome.status, &*outcome.stdout), (Some(0), "one\ntwo"));
}

#[test]
fn a_failure_to_start_names_its_cause() {
    for (args, status, cause) in [
        (&["--", "no-such-agent"][..], 1, "was not found"),
        (
            &["--", "sh", "-c", r"printf 'bro\033[2Jken' >&2; exit 3"],
            1,
            "agent: broken",
        ),
        (&["--preset", "other"], 2, "claude, codex, gemini"),
        (&["--cwd", "/no/such", "--", "sh"], 2, "no such folder"),
        (&["--allow", "--deny", "--", "sh"], 2, "--deny"),
        (&[], 2, "--preset"),
    ] {
        let outcome = Outcome::of(
            acp_chat()
                .args(["--prompt", "hi"])
                .args(args)
                .spawn()
                .unwrap(),
        );
        assert_eq!(outcome.status, Some(status), "{args:?}");
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn a_command_replaces_the_presets_and_keeps_its_settings() {
    let mut stage = start(&["--preset", "gemini"]);
    let prompt = stage.agent.open_turn();
    let missing = json!({"path": stage.path("missing")});
    stage.agent.request("fs/read_text_file", missing);
    assert_eq!(stage.agent.receive()["result"], json!({"content": ""}));
    stage.agent.stop(&prompt, "end_turn");
    assert_eq!(stage.finish().status, Some(0));
}

#[test]
fn a_policy_judges_requests_and_also_what_the_agent_does_without_asking() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let policy = "\u{feff}{\r\n// Notes\r\n\"allow\": [{\"kind\": \"edit\", \"folder\": \"src\"}, {\"command\": \"touch\"}],\r\n\"reject\": [{\"kind\": \"read\", \"folder\": \"secret\"}]}";
    std::fs::write(&file, policy).unwrap();
    let mut stage = start(&["--policy", file.path().to_str().unwrap()]);
    std::fs::write(stage.path("secret"), "").unwrap();
    let agent = &mut stage.agent;
    let prompt = agent.open_turn();
    for (id, path, expected) in [("a", "src/a", "no"), ("b", "b", "yes")] {
        let call = json!({"toolCallId": id, "title": "Edit", "kind": "edit", "locations": [{"path": path}]});
        agent.update("tool_call", call);
        agent.request_permission(json!({"toolCallId": id}));
        assert_eq!(agent.receive()["result"]["outcome"]["optionId"], expected);
    }
    for (method, params, served) in [
        (
            "fs/write_text_file",
            json!({"path": "src/a", "content": ""}),
            true,
        ),
        (
            "fs/write_text_file",
            json!({"path": "b", "content": ""}),
            false,
        ),
        ("fs/read_text_file", json!({"path": "src/a"}), true),
        ("fs/read_text_file", json!({"path": "secret"}), false),
        (
            "terminal/create",
            json!({"command": "touch", "args": ["c"]}),
            true,
        ),
        (
            "terminal/create",
            json!({"command": "touch c; touch d"}),
            false,
        ),
    ] {
        agent.request(method, params.clone());
        assert_eq!(agent.receive().get("result").is_some(), served, "{params}");
    }
    agent.stop(&prompt, "end_turn");
    assert_eq!(stage.finish().status, Some(0));

    std::fs::write(&file, r#"{"alow": []}"#).unwrap();
    let mut chat = acp_chat();
    let outcome = Outcome::of(
        chat.arg("--policy")
            .arg(file.path())
            .args(["--", "sh"])
            .spawn()
            .unwrap(),
    );
    assert!(
        outcome.status == Some(2) && outcome.stderr.contains("alow"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_commands_output_and_failure_are_shown_once() {
    let mut stage = start(&["--allow"]);
    let agent = &mut stage.agent;
    let prompt = agent.open_turn();
    agent.request(
        "terminal/create",
        json!({"command": "expr 6 '*' 7; exit 3"}),
    );
    let mut terminal = agent.receive()["result"].take();
    terminal["type"] = "terminal".into();
    agent.update(
        "tool_call",
        json!({"toolCallId": "t", "title": "Count", "content": [terminal]}),
    );
    agent.request("terminal/wait_for_exit", terminal);
    agent.receive();
    agent.update(
        "tool_call_update",
        json!({"toolCallId": "t", "status": "failed"}),
    );
    agent.stop(&prompt, "end_turn");
    let stderr = stage.finish().stderr;
    for line in ["42", "  exit status 3"] {
        assert_eq!(stderr.lines().filter(|l| *l == line).count(), 1, "{stderr}");
    }
}

#[test]
fn an_agent_that_is_slightly_off_loses_no_text_in_silence() {
    let mut stage = start(&["--set", "model=big"]);
    let agent = &mut stage.agent;
    agent.initialize(json!({}));
    let models =
        json!({"currentModelId": "small", "availableModels": [{"modelId": "big", "name": "Big"}]});
    agent.serve("session/new", json!({"sessionId": "s", "models": models}));
    assert_eq!(
        agent.serve("session/set_model", json!({}))["modelId"],
        "big"
    );
    let prompt = agent.expect("session/prompt");
    for content in [
        json!("a"),
        json!([{"type": "text", "text": "b"}]),
        json!(42),
    ] {
        agent.update("agent_message_chunk", json!({"content": content}));
    }
    let stray = json!({"sessionId": "x", "update": {"sessionUpdate": "agent_message_chunk", "content": "stray"}});
    agent.send(json!({"method": "session/update", "params": stray}));
    let error =
        json!({"code": -32603, "message": "Internal error", "data": {"details": "Out of quota"}});
    agent.send(json!({"id": prompt["id"], "error": error}));
    let outcome = stage.finish();
    assert_eq!((outcome.status, &*outcome.stdout), (Some(1), "ab"));
    for text in ["was dropped", "[x] stray", "Out of quota"] {
        assert!(outcome.stderr.contains(text), "{}", outcome.stderr);
    }
}
