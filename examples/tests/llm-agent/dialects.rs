//! The ways in which "compatible" endpoints differ in what they stream, and want back.

use acp_client::v1::StopReason;
use serde_json::{Value, json};

use crate::editor::{Editor, User, ask, refusal};
use crate::server::{Reply, call, delta, finish};

/// The model's message as it comes back in the next request.
async fn sent_back(chunks: Vec<Value>) -> Value {
    let reply = Reply::Chunks([chunks, vec![finish("tool_calls")]].concat());
    let editor = Editor::new(User::Allows, [reply]).await;
    assert_eq!(
        ask(&editor.session().await, "go").await,
        StopReason::EndTurn
    );
    editor.server.requests()[1]["messages"][2].take()
}

#[tokio::test]
async fn reasoning_goes_back_under_the_key_that_it_came_in() {
    let (first, second) = (
        json!({"type": "reasoning.text", "text": "a"}),
        json!({"data": "signed"}),
    );
    let cases = [
        (
            json!([{"reasoning_content": "H"}, {"reasoning_content": "m"}]),
            json!({"reasoning_content": "Hm"}),
        ),
        (json!([{"reasoning": ""}]), json!({"reasoning": ""})),
        (
            json!([{"reasoning_details": [first]}, {"reasoning_details": [second]}]),
            json!({"reasoning_details": [first, second]}),
        ),
        (json!([{"content": ""}]), json!({})),
    ];
    for (deltas, expected) in cases {
        let deltas = deltas.as_array().unwrap().iter().cloned().map(delta);
        let mut message = sent_back(deltas.chain(call(0, "any", json!({}))).collect()).await;
        message
            .as_object_mut()
            .unwrap()
            .retain(|key, _| key.starts_with("reasoning"));
        assert_eq!(message, expected);
    }
}

#[tokio::test]
async fn calls_are_put_together_from_any_pieces() {
    let whole = |name: &str| json!({"name": name, "arguments": "{\"n\":1}"});
    let (start, end) = (
        json!({"name": "a", "arguments": "{\"n\""}),
        json!({"arguments": ":1}"}),
    );
    let cases = [
        (
            json!([{"index": 0, "id": "x", "function": whole("a")}, {"index": 0, "id": "y", "function": whole("b")}]),
            vec!["a", "b"],
        ),
        (
            json!([{"index": 0, "id": "x", "function": {"arguments": "{\"n\":1}"}}, {"index": 0, "function": {"name": "a"}}]),
            vec!["a"],
        ),
        (
            json!([{"index": 0, "id": "x"}, {"index": 0, "id": "", "function": whole("a")}]),
            vec!["a"],
        ),
        (
            json!([{"index": 0, "id": "x", "function": start}, {"function": end}]),
            vec!["a"],
        ),
        (
            json!([{"function": whole("a")}, {"function": whole("b")}]),
            vec!["a", "b"],
        ),
        (
            json!([{"index": 0, "function": start}, {"index": 1, "function": whole("b")}, {"index": 0, "function": end}]),
            vec!["a", "b"],
        ),
    ];
    for (pieces, names) in cases {
        let chunks = pieces
            .as_array()
            .unwrap()
            .iter()
            .map(|piece| delta(json!({"tool_calls": [piece]})));
        let message = sent_back(chunks.collect()).await;
        let functions = message["tool_calls"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["function"].clone());
        assert_eq!(
            Vec::from_iter(functions),
            Vec::from_iter(names.into_iter().map(whole)),
            "{pieces}"
        );
    }
}

#[tokio::test]
async fn an_answer_that_ends_oddly_runs_no_calls() {
    let ending = |word| {
        Reply::Chunks(
            [
                call(0, "shell", json!({"command": "true"})),
                vec![finish(word)],
            ]
            .concat(),
        )
    };
    let words = ["error", "insufficient_system_resource", "novel"];
    let editor = Editor::new(User::Allows, words.map(ending)).await;
    let session = editor.session().await;
    for word in &words[..2] {
        assert!(refusal(&session, "go").await.contains(word));
    }
    assert_eq!(ask(&session, "go").await, StopReason::EndTurn);
    assert!(editor.notices().contains("`novel`"));
    assert!(editor.updates("tool_call").is_empty());
}

#[tokio::test]
async fn content_may_be_a_list_of_parts_and_an_event_may_be_large() {
    let large = "x".repeat(4 << 20);
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]});
    let parts = json!([thinking, {"type": "text", "text": "Hi"}]);
    let chunks = vec![
        delta(json!({"content": parts})),
        delta(json!({"content": large})),
        finish("stop"),
    ];
    let editor = Editor::new(User::Allows, [Reply::Chunks(chunks)]).await;
    ask(&editor.session().await, "go").await;
    assert_eq!(editor.texts("agent_thought_chunk"), ["Hm"]);
    assert!(editor.texts("agent_message_chunk").concat() == format!("Hi{large}"));
}
