//! Bounded queues and tables.

use std::time::Duration;

use acp_peer::{Config, ErrorKind, JsonRpcPeer, Transport};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::rig::{Raw, connect, idle, limited, outcome, start, text};

const SECOND: Duration = Duration::from_secs(1);

/// Sends until the queue stays full. Returns how many notifications it took.
async fn fill(peer: &JsonRpcPeer) -> usize {
    let mut sent = 0;
    while timeout(3600 * SECOND, peer.notify(text(format!("{sent:0100}"))))
        .await
        .is_ok()
    {
        sent += 1;
        assert!(sent < 10_000, "the queue has no bound");
    }
    sent
}

/// Sends until the peer stops reading. Returns how many messages it took.
async fn flood(raw: &mut Raw, message: Value) -> usize {
    let mut sent = 0;
    while timeout(SECOND, raw.send(message.clone())).await.is_ok() {
        sent += 1;
        assert!(sent < 20_000, "the reader never paused");
    }
    sent
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_slows_the_sender_and_loses_nothing() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let sent = fill(&peer).await;
    assert_eq!(
        peer.try_notify(&text("")).unwrap_err().kind(),
        ErrorKind::Overloaded
    );
    for n in 0..sent {
        assert_eq!(raw.receive().await["params"]["text"], format!("{n:0100}"));
    }
    assert!(raw.rest().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn waiting_senders_take_turns() {
    let (peer, _journal, mut raw) = connect(limited(|limits| limits.outbox_bytes = 1000));
    for name in ["a", "b"] {
        let peer = peer.clone();
        tokio::spawn(async move { while peer.notify(text(name)).await.is_ok() {} });
    }
    let mut from_b = 0;
    for _ in 0..2000 {
        from_b += usize::from(raw.receive().await["params"]["text"] == "b");
    }
    assert!((800..1200).contains(&from_b), "{from_b} of 2000");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_uses_reserved_room_and_follows_its_request() {
    let (peer, _journal, mut raw) = connect(limited(|limits| limits.backlog_bytes = 100_000));
    let sent = fill(&peer).await;
    let call = peer.request(text("x".repeat(100_000)));
    assert_eq!(
        outcome(peer.request(text("past the backlog"))).await,
        "Overloaded"
    );
    drop(call);

    let rest = raw.rest().await;
    assert_eq!(rest.len(), sent + 2);
    assert_eq!(rest[sent + 1]["method"], "$/cancel_request");
    assert_eq!(rest[sent + 1]["params"]["requestId"], rest[sent]["id"]);
}

#[tokio::test(start_paused = true)]
async fn reserved_room_has_a_limit_too() {
    let (peer, _journal, _raw) = connect(limited(|limits| limits.backlog_bytes = 1000));
    fill(&peer).await;
    let taken = (0..100)
        .take_while(|_| peer.notify_now(&text("")).is_ok())
        .count();
    assert!((1..100).contains(&taken), "{taken}");
}

#[tokio::test(start_paused = true)]
async fn an_empty_queue_takes_any_legal_message() {
    let (peer, _journal, mut raw) = connect(limited(|limits| limits.line_bytes = 1 << 20));
    let too_large = peer.try_notify(&text("x".repeat(1 << 20))).unwrap_err();
    assert_eq!(too_large.kind(), ErrorKind::TooLarge);
    peer.try_notify(&text("x".repeat(1_000_000))).unwrap();
    assert_eq!(raw.rest().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_reader_pauses_for_a_long_lane_and_resumes() {
    let (_peer, journal, mut raw) = connect(Config::new());
    raw.notify("held", "").await;
    let sent = flood(&mut raw, json!({"method": "log", "params": {"text": "x"}})).await;
    journal.open_gate();
    idle().await;
    assert_eq!(journal.entries().len(), 1 + sent);
}

#[tokio::test(start_paused = true)]
async fn the_reader_pauses_while_its_responses_are_unread() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    let sent = flood(&mut raw, json!({"id": 1, "method": "unknown"})).await;
    for _ in 0..sent {
        assert_eq!(raw.receive().await["error"]["code"], -32601);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_from_the_lane_gets_its_response_from_behind_a_flood() {
    let (_peer, journal, mut raw) = connect(Config::new());
    raw.notify("ask", "").await;
    let question = raw.receive().await;
    for _ in 0..5000 {
        raw.notify("log", "x").await;
    }
    raw.answer(&question, "answer").await;
    idle().await;
    assert_eq!(
        (journal.entries()[0].as_str(), journal.entries().len()),
        ("answer", 5001)
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_pause_keeps_from_its_response_is_overloaded() {
    let (peer, journal, mut raw) = connect(limited(|limits| limits.backlog_bytes = 300_000));
    let began = Instant::now();
    let call = peer.request(text("?"));
    raw.notify("held", "").await;
    flood(&mut raw, json!({"method": "log"})).await;
    assert_eq!(outcome(call).await, "Overloaded");
    assert_eq!(outcome(peer.request(text("?"))).await, "Overloaded");
    assert_eq!(began.elapsed().as_secs(), 30);

    journal.open_gate();
    idle().await;
    assert!(peer.prepare(&text("?")).send().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_lane_that_is_slow_but_moving_fails_no_call() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let call = peer.prepare(&text("?")).fenced().send().unwrap();
    let request = raw.receive().await;
    for _ in 0..2000 {
        raw.notify("slow", "").await;
    }
    raw.answer(&request, "!").await;
    assert_eq!(outcome(call).await, "!");
}

#[tokio::test(start_paused = true)]
async fn peers_that_flood_each_other_with_requests_all_finish() {
    let (near, far) = Transport::pair();
    let peers = [start(near, Config::new()).0, start(far, Config::new()).0];
    let big = "x".repeat(10_000);
    let calls = peers
        .iter()
        .flat_map(|peer| (0..200).map(|_| outcome(peer.request(text(&big)))));
    assert!(join_all(calls).await.iter().all(|outcome| *outcome == big));
}

#[tokio::test(start_paused = true)]
async fn peers_that_both_pause_for_unsent_responses_recover() {
    let config = limited(|limits| (limits.inbox_bytes, limits.backlog_bytes) = (1000, 400_000));
    let (near, far) = Transport::pair();
    let peers = [start(near, config.clone()).0, start(far, config).0];
    let big = text("x".repeat(10_000));
    let calls = peers
        .iter()
        .flat_map(|peer| (0..39).map(|_| outcome(peer.request_untyped("twice_as_long", &big))));
    assert!(join_all(calls).await.contains(&"Overloaded".to_owned()));

    tokio::time::sleep(60 * SECOND).await;
    for peer in &peers {
        assert_eq!(outcome(peer.request(text("alive"))).await, "alive");
    }
}

#[tokio::test(start_paused = true)]
async fn peers_whose_handlers_wait_for_each_other_do_not_deadlock() {
    let (near, far) = Transport::pair();
    let (peer, near_journal) = start(near, Config::new());
    let (_far, far_journal) = start(far, Config::new());
    peer.notify_untyped("amplify", text("x".repeat(10_000)))
        .await
        .unwrap();
    timeout(3600 * SECOND, peer.closed())
        .await
        .expect("deadlock");
    let entries = [near_journal.entries(), far_journal.entries()].concat();
    assert!(entries.contains(&"Overloaded".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn requests_past_the_open_limit_are_refused_in_both_directions() {
    let (peer, journal, mut raw) = connect(limited(|limits| limits.open_requests = 2));
    for id in 1..=3 {
        raw.send(json!({"id": id, "method": "held"})).await;
    }
    let refusal = raw.receive().await;
    assert_eq!(
        (&refusal["id"], &refusal["error"]["code"]),
        (&json!(3), &json!(-32800))
    );
    journal.open_gate();
    assert_eq!(raw.rest().await.len(), 2);

    let _open = [peer.request(text("1")), peer.request(text("2"))];
    assert_eq!(outcome(peer.request(text("3"))).await, "Overloaded");
}

#[tokio::test(start_paused = true)]
async fn open_requests_are_limited_by_size_as_well() {
    let (_peer, _journal, mut raw) = connect(limited(|limits| limits.open_request_bytes = 1000));
    raw.send(json!({"id": 1, "method": "held", "params": ["x".repeat(1000)]}))
        .await;
    raw.send(json!({"id": 2, "method": "held"})).await;
    assert_eq!(raw.errors().await, json!([[2, -32800]]));
}

#[tokio::test(start_paused = true)]
async fn an_oversized_line_is_refused_under_its_id_wherever_that_stands() {
    let (_peer, _journal, mut raw) = connect(limited(|limits| limits.line_bytes = 1000));
    for size in [1000, 300_000] {
        let big = r#"\"id\":9}] "#.repeat(size / 10);
        raw.write(format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"any","params":["{big}"]}}"#
        ))
        .await;
        raw.write(format!(
            "\n{{\"params\":{{\"id\":\"{big}\"}},\"x\":\"{big}\","
        ))
        .await;
        raw.write("\"method\":\"any\",\"jsonrpc\":\"2.0\",\"id\":\"two\"}\n")
            .await;
        raw.notify("log", &big).await;
        raw.write("x".repeat(size + 1) + "\n").await;
        assert_eq!(
            raw.errors().await,
            json!([[1, -32600], ["two", -32600], [null, -32600]])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_line_of_exactly_the_limit_passes() {
    let (_peer, _journal, mut raw) = connect(limited(|limits| limits.line_bytes = 100));
    raw.write(format!(
        "{:100}\r",
        r#"{"jsonrpc":"2.0","id":1,"method":"unit"}"#
    ))
    .await;
    idle().await;
    raw.write("\n").await;
    assert_eq!(raw.receive().await["result"], json!({}));
}

#[tokio::test(start_paused = true)]
async fn an_oversized_response_fails_its_own_call_alone() {
    let (peer, _journal, mut raw) = connect(limited(|limits| limits.line_bytes = 1000));
    let (first, second) = (peer.request(text("1")), peer.request(text("2")));
    let requests = [raw.receive().await, raw.receive().await];
    raw.answer(&requests[0], &"x".repeat(100_000)).await;
    raw.answer(&requests[1], "fine").await;
    assert_eq!(
        [outcome(first).await, outcome(second).await],
        ["TooLarge", "fine"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_result_over_the_limit_becomes_an_error() {
    let (_peer, _journal, mut raw) = connect(limited(|limits| limits.line_bytes = 1000));
    raw.send(json!({"id": 1, "method": "twice_as_long", "params": {"text": "x".repeat(600)}}))
        .await;
    assert_eq!(raw.errors().await, json!([[1, -32603]]));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_keeps_its_code_under_a_limit_shorter_than_itself() {
    let (_peer, _journal, mut raw) = connect(limited(|limits| limits.line_bytes = 10));
    raw.send(json!({"id": 1, "method": "unit"})).await;
    assert_eq!(raw.receive().await["error"]["code"], -32600);
}

#[tokio::test(start_paused = true)]
async fn a_response_that_never_ends_fails_its_call_as_the_limit_is_passed() {
    for start in [
        r#"{"jsonrpc":"2.0","id":0,"result":{"text":""#,
        r#"{"id":0,"result":""#,
        r#"{"jsonrpc":"2.0","id":0,"error":["#,
        r#"{"jsonrpc":"2.0","result":{"text":""#,
    ] {
        let (peer, _journal, mut raw) = connect(limited(|limits| limits.line_bytes = 1000));
        let (call, began) = (peer.request(text("?")), Instant::now());
        raw.write(start.to_owned() + &"1".repeat(2000)).await;
        assert_eq!(outcome(call).await, "TooLarge", "{start}");
        assert!(began.elapsed() < SECOND, "{start}");
    }
}

#[tokio::test(start_paused = true)]
async fn any_other_line_that_never_ends_fails_the_calls_behind_it() {
    let (peer, _journal, mut raw) = connect(limited(|limits| limits.line_bytes = 1000));
    let began = Instant::now();
    raw.write(r#"{"method":"log","params":""#.to_owned() + &"x".repeat(2000))
        .await;
    for round in 1..=2 {
        assert_eq!(outcome(peer.request(text("?"))).await, "TooLarge");
        assert_eq!(began.elapsed().as_secs(), 30 * round);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_would_cost_too_much_is_refused_and_text_of_its_length_is_not() {
    let config = limited(|limits| limits.decoded_bytes = 1 << 20).noise(acp_peer::Noise::Skip);
    for item in [r#"{"":0},"#, "[[0]],", "0,", r#""","#] {
        let (peer, journal, mut raw) = connect(config.clone());
        let heavy = format!("[{}0]", item.repeat(20_000));
        let payload = format!(r#"{{"text":"a\\","_meta":{heavy}}}"#);
        for (noise, id) in [("", 1), ("\"", 2)] {
            raw.write(format!("{noise}{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"any\",\"params\":{payload}}}\n")).await;
        }
        raw.write(format!(
            "{{\"jsonrpc\":\"2.0\",\"method\":\"log\",\"params\":{payload}}}\n"
        ))
        .await;
        raw.notify("log", &payload).await;
        assert_eq!(
            raw.errors().await,
            json!([[1, -32600], [2, -32600]]),
            "{item}"
        );
        assert_eq!(
            journal.entries(),
            ["skipped ", "skipped \\\"", "skipped ", "skipped ", &payload]
        );

        let call = peer.request(text("?"));
        raw.write(format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":0,\"result\":{payload}}}\n"
        ))
        .await;
        assert_eq!(outcome(call).await, "TooLarge");
    }
}

#[tokio::test(start_paused = true)]
async fn queues_count_what_a_message_takes_once_decoded() {
    let (_peer, _journal, mut raw) = connect(limited(|limits| limits.open_request_bytes = 100_000));
    raw.send(json!({"id": 1, "method": "held", "params": vec![json!({"": 0}); 1000]}))
        .await;
    raw.send(json!({"id": 2, "method": "held"})).await;
    assert_eq!(raw.errors().await, json!([[2, -32800]]));
}
