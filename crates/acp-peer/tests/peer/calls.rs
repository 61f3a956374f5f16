//! Every call ends.

use std::time::Duration;

use acp_peer::{Call, Config, Error, ErrorCode, ErrorKind, JsonRpcPeer, Template, Work};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::rig::{Echo, connect, idle, limited, outcome, text};

#[test]
fn handles_cross_threads() {
    fn send_and_sync<T: Send + Sync + 'static>() {}
    send_and_sync::<(JsonRpcPeer, Call<Echo>, Error)>();
}

#[tokio::test(start_paused = true)]
async fn a_request_is_queued_when_it_is_made_and_cancelled_when_dropped() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let call = peer.request(text("hi"));
    let request = raw.receive().await;
    let expected = json!({"jsonrpc": "2.0", "id": 0, "method": "echo", "params": {"text": "hi"}});
    assert_eq!(request, expected);

    drop(call);
    raw.answer(&request, "too late").await;
    let cancel =
        json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": 0}});
    assert_eq!(raw.rest().await, [cancel]);
    assert_eq!(peer.open_requests(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_answered_or_detached_call_sends_no_cancel() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let answered = peer.request(text("1"));
    peer.request(text("2")).detach();
    let requests = [raw.receive().await, raw.receive().await];
    raw.answer(&requests[0], "!").await;
    idle().await;
    drop(answered);
    assert!(raw.rest().await.is_empty());
    assert_eq!(peer.open_requests(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_fails_the_call_and_cancels_the_request() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let call = peer
        .prepare(&text("?"))
        .timeout(Duration::from_secs(5))
        .send()
        .unwrap();
    assert_eq!(outcome(call).await, "Timeout");
    assert_eq!(raw.rest().await[1]["method"], "$/cancel_request");
}

#[tokio::test(start_paused = true)]
async fn a_hook_sees_the_response_of_an_abandoned_call_or_else_the_end() {
    let (peer, journal, mut raw) = connect(Config::new());
    for _ in 0..2 {
        let journal = journal.clone();
        let hook = move |result: &mut acp_peer::Result<Echo>| {
            journal.add(format!(
                "{:?}",
                result.as_ref().map(|e| &e.text).map_err(Error::kind)
            ));
            Work::done()
        };
        drop(peer.prepare(&text("?")).on_response(hook).send().unwrap());
    }
    let request = raw.receive().await;
    raw.answer(&request, "late").await;
    raw.hang_up().await;
    peer.closed().await;
    assert_eq!(
        journal.entries(),
        [r#"Ok("late")"#, "closing", "Err(Closed)"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_remote_error_keeps_its_code_and_data() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let call = peer.request(text("?"));
    raw.send(json!({"id": 0, "error": {"code": 400, "message": "no", "data": [1]}}))
        .await;
    let error = call.await.unwrap_err();
    let remote = error.remote().unwrap();
    assert_eq!(
        (remote.code(), remote.data()),
        (ErrorCode::new(400), Some(&json!([1])))
    );
}

#[tokio::test(start_paused = true)]
async fn an_odd_response_still_ends_its_call() {
    let cases: [(&[u8], &str); 8] = [
        (
            br#""id":0,"method":null,"params":null,"result":{"text":"a"}"#,
            "a",
        ),
        (br#""id":0,"result":{"text":"a"},"error":null"#, "a"),
        (br#""id":"0","result":{"text":"a"}"#, "a"),
        (br#""id":0.0,"result":{"text":"a"}"#, "a"),
        (br#""id":0,"result":{"text":5}"#, "Decode"),
        (br#""id":0,"error":"boom""#, "Remote"),
        (br#""id":0"#, "Decode"),
        (b"\"id\":0,\"result\":{\"text\":\"caf\xe9\"}", "caf\u{fffd}"),
    ];
    for (members, expected) in cases {
        let (peer, _journal, mut raw) = connect(Config::new());
        let call = peer.request(text("?"));
        raw.write([br#"{"jsonrpc":"2.0","#, members, b"}\n"].concat())
            .await;
        assert_eq!(outcome(call).await, expected, "{}", members.escape_ascii());
    }
}

#[tokio::test(start_paused = true)]
async fn null_is_read_as_an_empty_result() {
    #[derive(serde::Deserialize)]
    struct Empty {
        note: Option<String>,
    }
    let (peer, _journal, mut raw) = connect(Config::new());
    let call = peer.request_untyped::<_, Empty>("m", &());
    assert_eq!(raw.receive().await["params"], json!({}));
    raw.send(json!({"id": 0, "result": null})).await;
    assert_eq!(call.await.unwrap().note, None);
}

#[tokio::test(start_paused = true)]
async fn pretty_printed_raw_params_stay_on_one_line() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let params = RawValue::from_string("{\r\n  \"a\": \"b\\n\"\n}".into()).unwrap();
    let _call = peer.request_untyped::<_, Value>("m", &params);
    assert_eq!(raw.receive().await["params"], json!({"a": "b\n"}));
}

#[tokio::test(start_paused = true)]
async fn a_template_writes_what_its_notification_would() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let template = Template::new(|string| text(string)).unwrap();
    for string in ["", "plain", "\"quoted\"\n\\ \u{1b} 🚀"] {
        peer.notify_now_from(&template, string).unwrap();
        peer.notify_now(&text(string)).unwrap();
        assert_eq!(raw.line().await, raw.line().await);
    }
}

#[test]
fn a_template_must_use_its_argument_once_and_unchanged() {
    let builds: [fn(&str) -> String; 5] = [
        |_| String::new(),
        |string| string.repeat(2),
        |string| string.to_uppercase(),
        |string| format!("> {string}"),
        |string| format!("\"{string}"),
    ];
    for build in builds {
        let error = Template::new(|string| text(build(string))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Misuse);
    }
}

#[tokio::test(start_paused = true)]
async fn a_log_line_with_the_id_of_a_call_does_not_answer_it() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let call = peer.request(text("?"));
    raw.write("{\"level\":\"warn\",\"id\":0,\"error\":\"retrying\"}\n")
        .await;
    raw.answer(&json!({"id": 0}), "!").await;
    assert_eq!(outcome(call).await, "!");
}

#[tokio::test(start_paused = true)]
async fn a_reserved_request_passes_the_limit_on_open_ones() {
    let (peer, _journal, _raw) = connect(limited(|limits| limits.open_requests = 1));
    let _open = peer.request(text("1"));
    assert!(peer.prepare(&text("2")).send().is_err());
    let _reserved = peer.prepare(&text("2")).reserved().send().unwrap();
    assert!(peer.prepare(&text("3")).reserved().send().is_err());
}
