//! Every request is answered once.

use acp_peer::Config;
use serde_json::json;

use crate::rig::{connect, idle};

#[tokio::test(start_paused = true)]
async fn a_panic_anywhere_in_a_handler_is_an_internal_error() {
    let (peer, journal, mut raw) = connect(Config::new());
    for (id, method) in ["panic_now", "panic_first", "panic_later"]
        .into_iter()
        .enumerate()
    {
        raw.send(json!({"id": id, "method": method})).await;
    }
    raw.notify("panic", "").await;
    raw.notify("log", "the lane lives").await;
    assert_eq!(
        raw.errors().await,
        json!([[0, -32603], [1, -32603], [2, -32603]])
    );
    assert_eq!(journal.entries(), ["the lane lives"]);
    assert_eq!(peer.open_requests(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_cannot_be_written_is_an_internal_error() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    raw.send(json!({"id": 1, "method": "unwritable"})).await;
    assert_eq!(raw.errors().await, json!([[1, -32603]]));
}

#[tokio::test(start_paused = true)]
async fn bad_params_name_the_path_and_repeat_no_value() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    let cases = [
        (
            json!([{"text": "a"}, {"text": 271828}]),
            "at `[1].text`, expected a string",
        ),
        (
            json!(["secret, expected secret"]),
            "at `[0]`, expected struct Echo",
        ),
        (
            json!([{"other": "secret"}]),
            "at `[0]`, missing field `text`",
        ),
    ];
    for (params, problem) in cases {
        raw.send(json!({"id": 1, "method": "list", "params": params}))
            .await;
        let expected = json!({"code": -32602, "message": format!("Invalid params: {problem}.")});
        assert_eq!(raw.receive().await["error"], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_too_deep_to_decode_is_still_answered() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    raw.write(format!(r#"{{"jsonrpc":"2.0","method":"any","params":{deep},"id":7}}"#) + "\n")
        .await;
    let answer = raw.receive().await;
    assert_eq!(
        (&answer["id"], &answer["error"]["code"]),
        (&json!(7), &json!(-32602))
    );
    assert!(
        answer["error"]["message"]
            .as_str()
            .unwrap()
            .contains("limit of 128 levels")
    );
}

#[tokio::test(start_paused = true)]
async fn an_unknown_request_is_refused_and_an_unknown_notification_is_not() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    raw.send(json!({"method": "_x/unknown"})).await;
    raw.send(json!({"id": 1, "method": "_x/unknown"})).await;
    assert_eq!(raw.errors().await, json!([[1, -32601]]));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_request_is_answered_once() {
    let (peer, journal, mut raw) = connect(Config::new());
    raw.send(json!({"id": "a", "method": "held"})).await;
    raw.send(json!({"id": "b", "method": "held"})).await;
    for id in [r#""\u0061""#, r#""a""#, "99"] {
        let params = format!(r#"{{"requestId":{id}}}"#);
        raw.write(format!(
            r#"{{"jsonrpc":"2.0","method":"$/cancel_request","params":{params}}}"#
        ))
        .await;
        raw.write("\n").await;
    }
    assert_eq!(raw.errors().await, json!([["a", -32800]]));
    journal.open_gate();
    assert_eq!(
        raw.rest().await,
        [json!({"jsonrpc": "2.0", "id": "b", "result": "released"})]
    );
    assert_eq!(peer.open_requests(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_request_cancelled_before_it_starts_never_runs() {
    let (_peer, journal, mut raw) = connect(Config::new());
    raw.notify("held", "").await;
    raw.send(json!({"id": 1, "method": "start"})).await;
    raw.send(json!({"method": "$/cancel_request", "params": {"requestId": 1}}))
        .await;
    idle().await;
    journal.open_gate();
    assert_eq!(raw.errors().await, json!([[1, -32800]]));
    assert_eq!(journal.entries(), ["released"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_hook_leaves_the_answer_to_the_handler() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    raw.send(json!({"id": 1, "method": "polite"})).await;
    raw.send(json!({"method": "$/cancel_request", "params": {"requestId": 1}}))
        .await;
    assert_eq!(
        raw.rest().await,
        [json!({"jsonrpc": "2.0", "id": 1, "result": "stopped"})]
    );
}

#[tokio::test(start_paused = true)]
async fn requests_that_share_an_id_are_each_answered() {
    let (_peer, journal, mut raw) = connect(Config::new());
    for _ in 0..2 {
        raw.send(json!({"id": 1, "method": "held"})).await;
    }
    idle().await;
    journal.open_gate();
    assert_eq!(raw.rest().await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_remote_error_passed_on_becomes_an_internal_error() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    raw.send(json!({"id": "outer", "method": "relay"})).await;
    let inner = raw.receive().await;
    raw.send(json!({"id": inner["id"], "error": {"code": -32000, "message": "secret"}}))
        .await;
    assert_eq!(
        raw.receive().await["error"],
        json!({"code": -32603, "message": "Internal error."})
    );
}
