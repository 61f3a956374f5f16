//! The ways in which a connection ends.

use std::time::Duration;

use acp_peer::{Closed, Config, ErrorKind, Transport};
use serde_json::json;
use tokio::time::Instant;

use crate::rig::{connect, idle, outcome, start, text};

#[tokio::test(start_paused = true)]
async fn at_the_end_of_input_read_responses_arrive_and_other_calls_fail_at_once() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let (answered, unanswered) = (peer.request(text("1")), peer.request(text("2")));
    raw.send(json!({"id": 1, "method": "held"})).await;
    raw.answer(&json!({"id": 0}), "!").await;
    raw.hang_up().await;

    let began = Instant::now();
    assert_eq!(
        [outcome(answered).await, outcome(unanswered).await],
        ["!", "Closed"]
    );
    assert_eq!(outcome(peer.request(text("3"))).await, "Closed");
    assert_eq!(began.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn accepted_requests_finish_after_the_end_of_input() {
    let (peer, journal, mut raw) = connect(Config::new());
    raw.send(json!({"id": 1, "method": "held"})).await;
    raw.hang_up().await;
    idle().await;
    assert_eq!(journal.entries(), ["closing"]);

    journal.open_gate();
    assert_eq!(raw.receive().await["result"], "released");
    assert_eq!(raw.line().await, "");
    assert!(matches!(peer.closed().await, Closed::InputEnded));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_outlasts_the_grace_period_is_answered_as_cancelled() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let began = Instant::now();
    raw.send(json!({"id": 1, "method": "held"})).await;
    raw.hang_up().await;
    assert_eq!(raw.receive().await["error"]["code"], -32800);
    assert_eq!(
        (raw.line().await.as_str(), began.elapsed().as_secs()),
        ("", 2)
    );
    assert_eq!(peer.open_requests(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_stuck_handler_holds_neither_the_end_nor_a_fenced_call_forever() {
    let (peer, journal, mut raw) = connect(Config::new());
    let call = peer.prepare(&text("?")).fenced().send().unwrap();
    raw.notify("held", "").await;
    raw.notify("log", "kept").await;
    raw.hang_up().await;
    peer.closed().await;
    assert_eq!(outcome(call).await, "Overloaded");

    journal.open_gate();
    idle().await;
    assert_eq!(journal.entries(), ["closing", "released", "kept"]);
}

#[tokio::test(start_paused = true)]
async fn a_closed_output_ends_the_connection_after_its_last_responses() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let answered = peer.request(text("1"));
    let request = raw.receive().await;
    raw.input = tokio::io::BufReader::new(tokio::io::duplex(1).0);
    let unanswered = peer.request(text("2"));
    idle().await;
    raw.answer(&request, "last words").await;

    assert_eq!(
        [outcome(answered).await, outcome(unanswered).await],
        ["last words", "Closed"]
    );
    assert!(matches!(peer.closed().await, Closed::OutputFailed(_)));
    assert_eq!(
        peer.notify(text("")).await.unwrap_err().kind(),
        ErrorKind::Closed
    );
}

#[tokio::test(start_paused = true)]
async fn close_flushes_then_still_reads_responses() {
    let (peer, _journal, mut raw) = connect(Config::new());
    let call = peer.request(text("x".repeat(100_000)));
    peer.begin_close();
    assert!(peer.is_closed());
    let request = raw.receive().await;
    assert_eq!(raw.line().await, "");
    raw.answer(&request, "!").await;
    assert_eq!(outcome(call).await, "!");
    assert!(matches!(peer.closed().await, Closed::Locally));
}

#[tokio::test(start_paused = true)]
async fn close_ends_when_the_other_end_neither_reads_nor_hangs_up() {
    let (peer, _journal, _raw) = connect(Config::new());
    let call = peer.request(text("x".repeat(100_000)));
    let began = Instant::now();
    peer.close().await;
    assert!(began.elapsed() <= Duration::from_secs(6));
    assert_eq!(outcome(call).await, "Closed");
}

#[tokio::test(start_paused = true)]
async fn two_idle_peers_close_without_waiting() {
    let (near, far) = Transport::pair();
    let (near, far) = (start(near, Config::new()).0, start(far, Config::new()).0);
    let began = Instant::now();
    near.close().await;
    assert!(matches!(far.closed().await, Closed::InputEnded));
    assert_eq!(began.elapsed(), Duration::ZERO);
}

#[test]
fn a_call_ends_when_the_runtime_of_its_connection_does() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    let (call, _raw) = runtime().block_on(async {
        let (peer, _journal, raw) = connect(Config::new());
        (peer.request(text("?")), raw)
    });
    assert_eq!(runtime().block_on(outcome(call)), "Closed");
}
