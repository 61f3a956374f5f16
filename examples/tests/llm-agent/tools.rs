//! `read_file`, `write_file` and `shell`.

use std::fs;

use acp_client::v1::StopReason;
use serde_json::json;

use crate::editor::{Editor, User, ask};
use crate::server::{KEY, Reply, call, calls, finish};

fn write_and_run(reason: &str) -> Reply {
    let write = call(0, "write_file", json!({"path": "a.txt", "content": "new"}));
    let run = call(
        1,
        "shell",
        json!({"command": "echo made> b.txt && echo ran"}),
    );
    Reply::Chunks([write, run, vec![finish(reason)]].concat())
}

fn is_untouched(editor: &Editor) -> bool {
    fs::read_dir(editor.project()).unwrap().next().is_none()
}

#[tokio::test]
async fn allowed_tools_run_through_the_client_and_a_write_shows_its_diff() {
    let editor = Editor::new(User::Allows, [write_and_run("tool_calls")]).await;
    let file = editor.project().join("a.txt");
    fs::write(&file, "old").unwrap();
    let reason = ask(&editor.session().await, "go").await;
    assert_eq!(reason, StopReason::EndTurn);

    let diff = json!({"type": "diff", "path": file, "oldText": "old", "newText": "new"});
    let questions = editor.questions();
    assert_eq!(questions[0]["content"], json!([diff]));
    assert_eq!(questions[1]["title"], "echo made> b.txt && echo ran");
    assert_eq!(fs::read_to_string(file).unwrap(), "new");
    assert!(editor.project().join("b.txt").exists());
    assert!(editor.output().contains("fs/write_text_file"));
    assert!(editor.output().contains("terminal/release"));
    assert_eq!(editor.last_tool_status(), "completed");

    let tools = editor.server.offered_tools();
    assert_eq!(tools, ["read_file", "write_file", "shell"]);
    let messages = &editor.server.requests()[1]["messages"];
    let arguments = json!({"path": "a.txt", "content": "new"}).to_string();
    let function = json!({"name": "write_file", "arguments": arguments});
    let sent_back = json!({"id": "call0", "type": "function", "function": function});
    assert_eq!(messages[2]["tool_calls"][0], sent_back);
    assert_eq!(messages[4]["tool_call_id"], "call1");
    assert_eq!(editor.server.conversation()[3].trim(), "Exit code 0\nran");
}

#[tokio::test]
async fn rejected_tools_do_not_run_and_the_model_is_told() {
    let editor = Editor::new(User::Rejects, [write_and_run("tool_calls")]).await;
    ask(&editor.session().await, "go").await;
    assert!(is_untouched(&editor));
    assert_eq!(editor.last_tool_status(), "failed");
    assert_eq!(
        editor.server.conversation()[2..],
        ["The user rejected this"; 2]
    );
}

#[tokio::test]
async fn tools_that_the_client_lacks_are_neither_offered_nor_run() {
    let editor = Editor::new(User::HasNoTools, [write_and_run("tool_calls")]).await;
    ask(&editor.session().await, "go").await;
    assert_eq!(editor.server.requests()[0].get("tools"), None);
    assert!(is_untouched(&editor) && editor.questions().is_empty());
    assert_eq!(
        editor.server.conversation()[2..],
        ["There is no such tool"; 2]
    );
}

#[tokio::test]
async fn calls_in_an_answer_that_was_cut_short_do_not_run() {
    let editor = Editor::new(User::Allows, [write_and_run("length")]).await;
    let reason = ask(&editor.session().await, "go").await;
    assert_eq!(reason, StopReason::MaxTokens);
    assert!(is_untouched(&editor));
}

#[tokio::test]
async fn a_cancel_at_the_question_runs_nothing_and_leaves_no_call_unanswered() {
    let editor = Editor::new(User::NeverAnswers, [write_and_run("tool_calls")]).await;
    let session = editor.session().await;
    let turn = session.prompt("go");
    editor.prompted.notified().await;
    session.cancel();
    assert_eq!(turn.await.unwrap().stop_reason, StopReason::Cancelled);
    ask(&session, "next").await;
    assert!(is_untouched(&editor));
    let cancelled = "Cancelled by the user";
    assert_eq!(
        editor.server.conversation(),
        [
            "go",
            "",
            cancelled,
            cancelled,
            "(I was interrupted.)",
            "next"
        ]
    );
}

#[tokio::test]
async fn reading_asks_only_outside_the_workspace() {
    let replies = [
        calls("read_file", json!({"path": "a.txt", "line": 2, "limit": 1})),
        calls("read_file", json!({"path": "../outside.txt"})),
    ];
    let editor = Editor::new(User::Rejects, replies).await;
    fs::write(editor.project().join("a.txt"), "one\ntwo\nthree\n").unwrap();
    ask(&editor.session().await, "go").await;
    let conversation = editor.server.conversation();
    assert_eq!(conversation[2], "two\n");
    assert_eq!(conversation[4], "The user rejected this");
    assert_eq!(editor.questions().len(), 1);
}

#[tokio::test]
async fn the_model_hears_of_bad_arguments_failed_commands_and_long_results() {
    let replies = [
        calls("shell", json!("ls")),
        calls("write_file", json!({"path": "a.txt"})),
        calls("shell", json!({"command": "exit 3"})),
        calls("read_file", json!({"path": "a.txt"})),
    ];
    let editor = Editor::new(User::Allows, replies).await;
    fs::write(editor.project().join("a.txt"), "é".repeat(60_000)).unwrap();
    ask(&editor.session().await, "go").await;
    let conversation = editor.server.conversation();
    assert_eq!(conversation[2], "The arguments are not a JSON object");
    let sent_back = &editor.server.requests()[1]["messages"][2]["tool_calls"][0];
    assert_eq!(sent_back["function"]["arguments"], "{}");
    assert_eq!(conversation[4], "The argument `content` must be a string");
    assert_eq!(conversation[6], "Exit code 3\n");
    assert!(conversation[8] == "é".repeat(50_000) + "\n[The rest is cut off.]");
}

#[tokio::test]
async fn a_key_in_a_file_is_hidden_and_never_overwritten() {
    let replies = [
        calls("read_file", json!({"path": ".env"})),
        calls(
            "write_file",
            json!({"path": ".env", "content": "KEY=[hidden]"}),
        ),
    ];
    let editor = Editor::new(User::Allows, replies).await;
    let file = editor.project().join(".env");
    fs::write(&file, format!("KEY={KEY}")).unwrap();
    ask(&editor.session().await, "go").await;
    assert_eq!(editor.server.conversation()[2], "KEY=[hidden]");
    assert!(!editor.traces().contains(KEY));
    assert!(fs::read_to_string(file).unwrap().contains(KEY));
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_not_replaced_as_if_it_were_new() {
    let write = |path| calls("write_file", json!({"path": path, "content": "new"}));
    let editor = Editor::new(User::Allows, [write("latin1.txt"), write("new.txt")]).await;
    let file = editor.project().join("latin1.txt");
    fs::write(&file, b"caf\xe9").unwrap();
    ask(&editor.session().await, "go").await;
    assert_eq!(fs::read(file).unwrap(), b"caf\xe9");
    assert!(editor.server.conversation()[2].starts_with("The file cannot be read"));
    assert_eq!(editor.questions().len(), 1);
    assert_eq!(fs::read(editor.project().join("new.txt")).unwrap(), b"new");
}

#[tokio::test]
async fn the_approved_line_is_the_terminals_whole_command() {
    let editor = Editor::new(
        User::Allows,
        [calls("shell", json!({"command": "echo a b"}))],
    )
    .await;
    ask(&editor.session().await, "go").await;
    let output = editor.output();
    let create = output
        .split_once("terminal/create")
        .unwrap()
        .1
        .split_once('}')
        .unwrap()
        .0;
    assert!(
        create.contains(r#""command":"echo a b""#) && !create.contains(r#""args":[""#),
        "{create}"
    );
    assert_eq!(editor.server.conversation()[2].trim(), "Exit code 0\na b");
}
