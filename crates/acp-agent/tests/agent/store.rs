//! Sessions in a folder. Killing the process and filling the disk are tested on `mock-agent`.

use std::fs;
use std::path::PathBuf;

use acp_agent::*;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::options::{mode, offer, set, values};
use crate::scripted::{echo, serve};
use crate::subagents::delegating;
use crate::wire::*;

/// Says all the prompts of its session. The request's `_meta` may choose the id.
struct Rememberer;

#[async_trait]
impl Agent for Rememberer {
    type Session = Saved<String>;

    async fn new_session(
        &self,
        setup: Setup,
        request: v1::NewSessionRequest,
    ) -> Result<Saved<String>> {
        if let Some(id) = request.meta.as_ref().and_then(|meta| meta["id"].as_str()) {
            setup.set_id(id)?;
        }
        offer(setup.clone()).await?;
        setup.saved("prompts")
    }

    async fn prompt(
        &self,
        prompts: &Saved<String>,
        turn: Turn,
        request: v1::PromptRequest,
    ) -> Result<v1::PromptResponse> {
        let text = request.text();
        if let Some(title) = text.strip_prefix("title ") {
            turn.update(v1::SessionInfoUpdate::new().title(title))
                .await?;
        }
        match text.as_str() {
            "reset" => prompts.replace([text])?,
            "undo" => prompts.truncate(prompts.len() - 1)?,
            _ => prompts.push(text)?,
        }
        turn.update(v1::Notice::new("info", "Noted")).await?;
        turn.say(format!("[{}]", prompts.to_vec().join(",")))
            .await?;
        Ok(v1::PromptResponse::end_turn())
    }
}

impl CloseSession for Rememberer {}

fn store(folder: &TempDir) -> FileStore {
    FileStore::open(folder.path().join("sessions")).unwrap()
}

async fn connect(folder: &TempDir) -> Wire {
    let server = serve(Rememberer).store(store(folder).page_size(2));
    Wire::initialized(server.close_session(), everything()).await
}

fn files(folder: &TempDir) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.path().join("sessions")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// A session with these prompts, on a connection that has ended.
async fn stored(folder: &TempDir, prompts: &[&str]) -> Value {
    let mut wire = connect(folder).await;
    let session = wire.new_session().await;
    for text in prompts {
        wire.turn(&session, text).await;
    }
    wire.hang_up().await;
    session
}

async fn listed(wire: &mut Wire, mut params: Value) -> Vec<Value> {
    let mut all = Vec::new();
    loop {
        let page = wire.ok("session/list", params.clone()).await;
        all.extend(page["sessions"].as_array().unwrap().iter().cloned());
        params["cursor"] = page["nextCursor"].clone();
        if params["cursor"].is_null() {
            return all;
        }
    }
}

#[tokio::test]
async fn a_load_replays_the_conversation_and_restores_the_agents_state() {
    let folder = tempdir().unwrap();
    let session = stored(&folder, &["a", "reset", "b"]).await;
    let mut wire = connect(&folder).await;
    let (_, replay) = wire.call("session/load", reopen(&session)).await;
    assert_eq!(said(&replay), "a[a]reset[reset]b[reset,b]");
    assert_eq!(
        kinds(&replay),
        ["user_message_chunk", "agent_message_chunk"].repeat(3)
    );
    assert_eq!(said(&wire.turn(&session, "c").await.1), "[reset,b,c]");

    // Loading it again, while it is open, neither doubles the history nor meets its own lock.
    assert_eq!(wire.call("session/load", reopen(&session)).await.1.len(), 8);
    assert!(
        wire.call("session/resume", reopen(&session))
            .await
            .1
            .is_empty()
    );
    assert_eq!(said(&wire.turn(&session, "d").await.1), "[reset,b,c,d]");
}

#[tokio::test]
async fn a_truncated_list_comes_back_truncated() {
    let folder = tempdir().unwrap();
    let session = stored(&folder, &["a", "b", "undo"]).await;
    let mut wire = connect(&folder).await;
    wire.ok("session/resume", reopen(&session)).await;
    assert_eq!(said(&wire.turn(&session, "c").await.1), "[a,c]");
}

#[tokio::test]
async fn a_turn_is_in_the_file_before_its_response() {
    let folder = tempdir().unwrap();
    let mut wire = connect(&folder).await;
    let session = wire.new_session().await;
    wire.turn(&session, "a").await;
    assert!(
        fs::read_to_string(&files(&folder)[0])
            .unwrap()
            .contains(r#""text":"[a]""#)
    );
}

#[tokio::test]
async fn the_mode_and_options_come_back_through_the_agents_hook() {
    let folder = tempdir().unwrap();
    let mut wire = connect(&folder).await;
    let session = wire.new_session().await;
    wire.ok("session/set_mode", mode(&session, "read")).await;
    wire.ok("session/set_config_option", set(&session, "model", "b"))
        .await;
    wire.hang_up().await;

    // An agent that cannot go back to the mode fails the load, and loses nothing by it.
    let refusing = echo()
        .on_setup(offer)
        .on_change(|_| async { Err(Error::failed("No")) });
    let mut wire = Wire::initialized(refusing.server().store(store(&folder)), json!({})).await;
    assert_eq!(wire.code("session/resume", reopen(&session)).await, -32603);

    let result = connect(&folder)
        .await
        .ok("session/resume", reopen(&session))
        .await;
    assert_eq!(values(&result), "read b false");
    assert_eq!(result["modes"]["currentModeId"], "read");
}

#[tokio::test]
async fn a_session_is_locked_against_another_server_until_it_closes() {
    let folder = tempdir().unwrap();
    let (mut first, mut second) = (connect(&folder).await, connect(&folder).await);
    let session = first.new_session().await;
    for method in ["session/load", "session/delete"] {
        let (refusal, _) = second.call(method, reopen(&session)).await;
        assert!(
            refusal["error"]["message"]
                .as_str()
                .unwrap()
                .contains("open in another")
        );
    }
    assert_eq!(listed(&mut second, json!({})).await.len(), 1);
    first.ok("session/close", about(&session)).await;
    second.ok("session/load", reopen(&session)).await;
}

#[tokio::test]
async fn a_file_cut_at_any_byte_of_a_turn_loads_the_turns_before_it() {
    let folder = tempdir().unwrap();
    let session = stored(&folder, &["a"]).await;
    let file = &files(&folder)[0];
    let answered = fs::read(file).unwrap().len();
    let mut wire = connect(&folder).await;
    wire.ok("session/resume", reopen(&session)).await;
    wire.turn(&session, "é").await;
    wire.ok("session/close", about(&session)).await;

    let whole = fs::read(file).unwrap();
    for end in answered - 1..whole.len() {
        fs::write(file, &whole[..end]).unwrap();
        let (response, replay) = wire.call("session/load", reopen(&session)).await;
        assert!(
            response["error"].is_null() && said(&replay).starts_with("a[a]"),
            "{end}"
        );
        wire.ok("session/close", about(&session)).await;
        assert!(fs::read(file).unwrap().ends_with(b"}\n"), "{end}");
    }
}

#[tokio::test]
async fn a_damaged_file_is_named_left_alone_and_hides_no_other() {
    let folder = tempdir().unwrap();
    let damaged = stored(&folder, &["a"]).await;
    let file = &files(&folder)[0];
    let text = fs::read_to_string(file).unwrap();
    let sound = stored(&folder, &["b"]).await;
    let mut wire = connect(&folder).await;
    for (text, complaint) in [
        (text.replacen('\n', "\ngarbage\n", 1), "damaged at line 2"),
        (text.replace(r#""format":1"#, r#""format":2"#), "format 2"),
        (String::new(), "No such session"),
    ] {
        fs::write(file, &text).unwrap();
        let (refusal, _) = wire.call("session/load", reopen(&damaged)).await;
        assert!(
            refusal["error"]["message"]
                .as_str()
                .unwrap()
                .contains(complaint),
            "{refusal}"
        );
        assert_eq!(fs::read_to_string(file).unwrap(), text);
        let all = listed(&mut wire, json!({})).await;
        assert!(all.iter().any(|info| info["sessionId"] == sound));
    }
    wire.ok("session/delete", about(&damaged)).await;
    assert_eq!(files(&folder).len(), 1);
}

/// Every later release must open this.
const FORMAT_1: &str = r#"{"format":1,"sessionId":"pinned","cwd":"/old"}
{"sent":{"sessionId":"pinned","update":{"sessionUpdate":"user_message_chunk","content":{"type":"text","text":"a"}}}}
{"saved":"prompts","add":["a","gone"]}
{"saved":"prompts","keep":1,"add":["b"]}
{"later":"a kind of line that this release does not know"}
{"sent":{"sessionId":"pinned","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"[a]"}}}}
{"format":1,"sessionId":"pinned","cwd":"/old","additionalDirectories":["/more"],"title":"T","options":{"fast":true,"mode":"read"}}
"#;

#[tokio::test]
async fn format_1_opens_also_as_an_editor_would_save_it() {
    let windows = format!("\u{feff}{}\r\n", FORMAT_1.replace('\n', "\r\n"));
    for text in [FORMAT_1, FORMAT_1.trim_end(), &windows] {
        let folder = tempdir().unwrap();
        let mut wire = connect(&folder).await;
        fs::write(
            folder
                .path()
                .join("sessions/9b191d46-68c2-5768-b40c-a21f43d506a9.jsonl"),
            text,
        )
        .unwrap();
        let info = &listed(&mut wire, json!({})).await[0];
        assert_eq!(
            (&info["title"], &info["additionalDirectories"]),
            (&json!("T"), &json!(["/more"]))
        );

        let session = json!("pinned");
        let (response, replay) = wire.call("session/load", reopen(&session)).await;
        assert_eq!(
            (said(&replay).as_str(), values(&response["result"]).as_str()),
            ("a[a]", "read a true")
        );
        assert_eq!(said(&wire.turn(&session, "c").await.1), "[a,b,c]");
        assert_eq!(wire.call("session/load", reopen(&session)).await.1.len(), 4);
        // The request's folders replace the stored ones.
        let info = &listed(&mut wire, json!({})).await[0];
        assert_eq!(
            (&info["cwd"], &info["additionalDirectories"]),
            (&json!(CWD), &Value::Null)
        );
    }
}

#[tokio::test]
async fn a_list_pages_filters_and_follows_deletes() {
    let folder = tempdir().unwrap();
    let mut wire = connect(&folder).await;
    assert_eq!(
        wire.ok("session/list", json!({})).await,
        json!({"sessions": []})
    );
    let mut sessions = Vec::new();
    for number in 0..5 {
        let cwd = in_cwd(if number < 2 { "one" } else { "two" });
        let params = json!({"cwd": cwd, "mcpServers": []});
        sessions.push(wire.ok("session/new", params).await["sessionId"].clone());
    }
    assert_eq!(listed(&mut wire, json!({})).await.len(), 5);
    let page = wire.ok("session/list", json!({"cwd": in_cwd("one")})).await;
    assert_eq!(
        (
            page["sessions"].as_array().unwrap().len(),
            &page["nextCursor"]
        ),
        (2, &Value::Null)
    );
    assert_eq!(
        wire.code("session/list", json!({"cursor": "made up"}))
            .await,
        -32602
    );
    assert_eq!(
        wire.code("session/list", json!({"cwd": "relative"})).await,
        -32602
    );

    for _ in 0..2 {
        wire.ok("session/delete", about(&sessions[4])).await;
    }
    assert_eq!(
        listed(&mut wire, json!({"cwd": in_cwd("two")})).await.len(),
        2
    );
    assert_eq!(
        wire.code("session/load", reopen(&sessions[4])).await,
        -32002
    );
}

#[tokio::test]
async fn a_list_is_newest_first_and_reads_no_history() {
    let folder = tempdir().unwrap();
    let long = "x".repeat(100_000);
    stored(&folder, &["title Mine", &long]).await;
    let file = &files(&folder)[0];
    let mut bytes = fs::read(file).unwrap();
    let spoiled = bytes.len() - 4096;
    bytes[..spoiled].fill(0);
    fs::write(file, bytes).unwrap();
    let file = fs::File::options().write(true).open(file).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    stored(&folder, &["\n First line \nsecond"]).await;

    let all = listed(&mut connect(&folder).await, json!({})).await;
    assert_eq!(
        (&all[0]["title"], &all[1]["title"]),
        (&json!("First line"), &json!("Mine"))
    );
    assert_eq!(all[1]["updatedAt"], "1970-01-01T00:00:00.000Z");
}

#[tokio::test]
async fn an_id_is_never_a_path_and_never_overwrites_a_session() {
    let folder = tempdir().unwrap();
    let mut wire = connect(&folder).await;
    let params = json!({"cwd": CWD, "mcpServers": [], "_meta": {"id": "../outside"}});
    let session = wire.ok("session/new", params.clone()).await["sessionId"].clone();
    wire.turn(&session, "a").await;
    wire.ok("session/close", about(&session)).await;
    assert_eq!(wire.code("session/new", params).await, -32603);
    assert_eq!(
        said(&wire.call("session/load", reopen(&session)).await.1),
        "a[a]"
    );
    assert_eq!(
        (
            fs::read_dir(folder.path()).unwrap().count(),
            files(&folder).len()
        ),
        (1, 1)
    );
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_store() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempdir().unwrap();
    stored(&folder, &[]).await;
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let file = &files(&folder)[0];
    assert_eq!((mode(file), mode(file.parent().unwrap())), (0o600, 0o700));
}

#[tokio::test]
async fn subagents_replay_as_they_ran_to_a_client_that_has_them() {
    let folder = tempdir().unwrap();
    let server = || delegating().store(store(&folder));
    let (mut wire, parent) = Wire::open(server()).await;
    let (_, mut live) = wire.turn(&parent, "talk").await;
    live.retain(|it| it["params"]["update"]["sessionUpdate"] != "config_option_update");
    wire.hang_up().await;

    let mut wire = Wire::initialized(server(), everything()).await;
    assert_eq!(
        wire.call("session/load", reopen(&parent)).await.1[1..],
        live
    );
    wire.ok("session/resume", reopen(&parent)).await;
    assert_eq!(
        wire.code("session/delete", about(&json!("child"))).await,
        -32602
    );
    assert_eq!(stop(&wire.turn(&parent, "talk").await.0), "end_turn");
    wire.hang_up().await;

    let mut wire = Wire::initialized(server(), json!({})).await;
    let (_, replay) = wire.call("session/load", reopen(&parent)).await;
    assert_eq!(
        (said(&replay), replay.len()),
        ("talkOk(EndTurn)".repeat(2), 4)
    );
}
