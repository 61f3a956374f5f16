//! Whatever a session took, a load gives back within the limit on a line.

use acp_agent::{Limits, v1};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::store;
use crate::scripted::on_prompt;
use crate::wire::*;

const LINE: usize = 4000;

async fn connect(folder: &TempDir, line: usize) -> Wire {
    let agent = on_prompt(|turn, text| async move {
        for _ in 0..text.parse().unwrap_or(0) {
            turn.say("é".repeat(500)).await?;
        }
        if text == "tool" {
            let call = v1::ToolCall::new("t", "Read").raw_input(json!("x".repeat(LINE)));
            let mut tool = turn.tool_call(call).await?;
            tool.add("x".repeat(LINE)).await?;
            tool.complete().await?;
        }
        if let Some(size) = text.strip_prefix("meta ") {
            let meta = v1::Meta::from_iter([("a".into(), "x".repeat(size.parse()?).into())]);
            let usage = v1::UsageUpdate::new(1, 2);
            turn.update_with_meta(usage, meta.clone()).await?;
            let long = v1::SessionUpdate::agent_message("y".repeat(LINE));
            turn.update_with_meta(long, meta).await?;
        }
        Ok(())
    });
    let mut limits = Limits::default();
    limits.peer.line_bytes = line;
    let server = agent.server().store(store(folder)).limits(limits);
    Wire::initialized(
        server.accept_images().accept_embedded_context(),
        everything(),
    )
    .await
}

async fn replay(wire: &mut Wire, session: &Value) -> Vec<Value> {
    let (response, replay) = wire.call("session/load", reopen(session)).await;
    assert!(response["error"].is_null(), "{response}");
    assert!(replay.iter().all(|it| it.to_string().len() <= LINE));
    replay
}

#[tokio::test]
async fn a_prompt_just_under_the_limit_loads() {
    let text = |text: &str| json!({"type": "text", "text": text});
    let file = |text: &str| json!({"type": "resource", "resource": {"uri": "a:", "text": text}});
    let image = |data: &str| json!({"type": "image", "mimeType": "image/png", "data": data});
    let blocks = [
        (text as fn(&str) -> Value, Some("/content/text")),
        (file, Some("/content/resource/text")),
        (image, None),
    ];
    for (block, text_at) in blocks {
        let folder = tempdir().unwrap();
        let mut wire = connect(&folder, LINE).await;
        let session = wire.new_session().await;
        let params = |text| json!({"sessionId": session, "prompt": [block(text)]});
        let empty =
            json!({"jsonrpc": "2.0", "id": 3, "method": "session/prompt", "params": params("")});
        let text = "é".repeat((LINE - 10 - empty.to_string().len()) / 2);
        wire.ok("session/prompt", params(&text)).await;

        let replay = replay(&mut wire, &session).await;
        match text_at {
            Some(pointer) => assert_eq!(each(&replay, pointer).concat(), text),
            None => assert!(said(&replay).contains("too large")),
        }
    }
}

#[tokio::test]
async fn joined_chunks_and_a_large_tool_call_load_under_a_lower_limit() {
    let folder = tempdir().unwrap();
    let mut wire = connect(&folder, 100 * LINE).await;
    let session = wire.new_session().await;
    let text = said(&wire.turn(&session, "40").await.1);
    wire.turn(&session, "tool").await;
    wire.hang_up().await;

    let replay = replay(&mut connect(&folder, LINE).await, &session).await;
    assert_eq!(said(&replay), format!("40{text}tool"));
    assert_eq!(each(&replay, "/title"), ["Read"]);
    assert!(each(&replay, "/content/0/content/text")[0].contains("too large"));
    assert_eq!(each(&replay, "/status").last(), Some(&"completed"));
}

#[tokio::test]
async fn a_notifications_meta_is_kept_on_each_piece_unless_it_is_what_does_not_fit() {
    for (size, is_kept) in [(10, true), (2 * LINE, false)] {
        let folder = tempdir().unwrap();
        let mut wire = connect(&folder, 100 * LINE).await;
        let session = wire.new_session().await;
        let prompt = format!("meta {size}");
        wire.turn(&session, &prompt).await;
        wire.hang_up().await;

        let replay = replay(&mut connect(&folder, LINE).await, &session).await;
        assert_eq!(said(&replay), prompt + &"y".repeat(LINE));
        assert_eq!(kinds(&replay)[..2], ["user_message_chunk", "usage_update"]);
        for note in &replay[1..] {
            assert_eq!(note["params"]["_meta"].is_object(), is_kept, "{note}");
        }
    }
}
