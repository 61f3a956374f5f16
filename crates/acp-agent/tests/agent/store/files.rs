//! A session's file: its format, its lock, and damage to it.

use std::fs;

use serde_json::{Value, json};
use tempfile::tempdir;

use super::{connect, files, listed, stored};
use crate::options::values;
use crate::wire::*;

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

#[cfg(feature = "store-kit")]
#[tokio::test]
async fn a_folder_passes_the_test_kit() {
    let folder = tempdir().unwrap();
    acp_agent::store::check(async || super::store(&folder).page_size(2)).await;
}
