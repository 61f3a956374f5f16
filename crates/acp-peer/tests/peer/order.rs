//! Order without deadlock.

use acp_peer::{Config, Transport, Work};
use serde_json::json;

use crate::rig::{connect, idle, outcome, start, text};

#[tokio::test(start_paused = true)]
async fn the_reader_never_waits_on_a_handler() {
    let (_peer, journal, mut raw) = connect(Config::new());
    raw.notify("held", "").await;
    raw.send(json!({"id": 1, "method": "echo", "params": {"text": "hi"}}))
        .await;
    assert_eq!(raw.receive().await["result"]["text"], "hi");
    assert!(journal.entries().is_empty());
}

#[tokio::test(start_paused = true)]
async fn notifications_run_one_at_a_time_and_requests_start_in_their_place() {
    let (_peer, journal, mut raw) = connect(Config::new());
    raw.notify("held", "").await;
    raw.send(json!({"id": 1, "method": "start"})).await;
    raw.notify("log", "last").await;
    idle().await;
    assert!(journal.entries().is_empty());

    journal.open_gate();
    idle().await;
    assert_eq!(journal.entries(), ["released", "started", "last"]);
}

#[tokio::test(start_paused = true)]
async fn a_started_request_runs_beside_later_ones() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    raw.send(json!({"id": 1, "method": "held"})).await;
    raw.send(json!({"id": 2, "method": "start"})).await;
    assert_eq!(raw.receive().await["id"], 2);
}

#[tokio::test(start_paused = true)]
async fn an_ordinary_response_passes_a_busy_lane() {
    let (peer, _journal, mut raw) = connect(Config::new());
    raw.notify("held", "").await;
    let call = peer.request(text("?"));
    let request = raw.receive().await;
    raw.answer(&request, "!").await;
    assert_eq!(outcome(call).await, "!");
}

#[tokio::test(start_paused = true)]
async fn requests_start_early_while_the_lane_awaits_a_call() {
    let (_peer, journal, mut raw) = connect(Config::new());
    raw.notify("ask", "").await;
    raw.send(json!({"id": "queued before", "method": "start"}))
        .await;
    let question = raw.receive().await;
    assert_eq!(raw.receive().await["id"], "queued before");
    raw.send(json!({"id": "sent after", "method": "start"}))
        .await;
    assert_eq!(raw.receive().await["id"], "sent after");

    raw.answer(&question, "answer").await;
    raw.notify("held", "").await;
    idle().await;
    raw.send(json!({"id": "in order again", "method": "start"}))
        .await;
    idle().await;
    assert_eq!(journal.entries(), ["started", "started", "answer"]);
}

#[tokio::test(start_paused = true)]
async fn a_fenced_response_follows_every_earlier_notification() {
    let (peer, journal, mut raw) = connect(Config::new());
    let hooked = journal.clone();
    let hook = move |_: &mut _| Work::future(async move { hooked.add("hook") });
    let call = peer
        .prepare(&text("?"))
        .fenced()
        .on_response(hook)
        .send()
        .unwrap();
    let request = raw.receive().await;
    raw.notify("slow", "update").await;
    raw.answer(&request, "!").await;
    assert_eq!(outcome(call).await, "!");
    assert_eq!(journal.entries(), ["update", "hook"]);
}

#[tokio::test(start_paused = true)]
async fn the_fence_holds_at_the_end_of_input() {
    let (peer, journal, mut raw) = connect(Config::new());
    let answered = peer.prepare(&text("?")).fenced().send().unwrap();
    let unanswered = peer.prepare(&text("?")).fenced().send().unwrap();
    let request = raw.receive().await;
    for _ in 0..50 {
        raw.notify("slow", "update").await;
    }
    raw.answer(&request, "!").await;
    raw.notify("slow", "update").await;
    raw.hang_up().await;

    let updates = || {
        journal
            .entries()
            .iter()
            .filter(|entry| *entry == "update")
            .count()
    };
    assert_eq!((outcome(answered).await.as_str(), updates()), ("!", 50));
    assert_eq!(
        (outcome(unanswered).await.as_str(), updates()),
        ("Closed", 51)
    );
}

#[tokio::test(start_paused = true)]
async fn a_fenced_call_from_the_lane_is_misuse_and_sends_nothing() {
    let (_peer, journal, mut raw) = connect(Config::new());
    raw.notify("ask_fenced", "").await;
    assert!(raw.rest().await.is_empty());
    assert_eq!(journal.entries(), ["Misuse"]);
}

async fn no_response_overtakes_its_notifications() {
    let (near, far) = Transport::pair();
    let (peer, journal) = start(near, Config::new());
    start(far, Config::new());
    let call = peer
        .prepare_untyped::<_, ()>("stream", &[20_000])
        .fenced()
        .send()
        .unwrap();
    call.await.unwrap();
    assert!(
        journal
            .entries()
            .into_iter()
            .eq((0..20_000).map(|n| n.to_string()))
    );
}

#[tokio::test]
async fn no_response_overtakes_its_notifications_on_one_thread() {
    no_response_overtakes_its_notifications().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_response_overtakes_its_notifications_on_many_threads() {
    no_response_overtakes_its_notifications().await;
}
