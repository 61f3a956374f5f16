//! A killed agent, a crashed database and a failing network, each in the middle of a turn.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use acp_postgres::PostgresStore;
use serde_json::{Value, json};

use crate::agent::{Client, about, serve_if_spawned};
use crate::database::Database;

fn is_outage(error: &Value) -> bool {
    let message = error["message"].as_str().unwrap();
    message.starts_with("Cannot ") && message.ends_with("is out of reach; try again shortly")
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_killed_agent_loses_no_answered_turn_and_another_takes_over() {
    serve_if_spawned().await;
    let database = Database::empty().await;
    let (mut client, mut process) = Client::of_process(&database.url).await;
    let session = client.new_session().await;
    let mut answered = String::new();
    for (prompt, chunks_before_kill) in [("a", 0), ("b", 1), ("c", 40), ("d", 1500)] {
        answered = answered + prompt + &client.turn(&session, prompt).await.unwrap();
        client.start(&session, "endless").await;
        for _ in 0..chunks_before_kill {
            client.next().await;
        }
        process.kill().await.unwrap();
        (client, process) = Client::of_process(&database.url).await;
        let loaded = client.take_over(&session).await;
        assert_eq!(loaded.replace('.', "").replace("endless", ""), answered);
    }
    assert!(answered.ends_with("[abcd]"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_crash_of_the_database_is_a_clear_error_and_then_the_session_works_again() {
    let database = Database::empty().await;
    // The outage outlasts the lease.
    let store = database.builder().timeout(Duration::from_secs(3));
    let store = store.lease_time(Duration::from_secs(1)).connect().await;
    let mut client = Client::of(store.unwrap()).await;
    let session = client.new_session().await;
    let mut shown = "a".to_owned() + &client.turn(&session, "a").await.unwrap();

    client.start(&session, "endless").await;
    client.next().await;
    let (failed, ()) = tokio::join!(client.response(), database.control("crash"));
    shown = shown + "endless" + &client.text;
    let mut errors = vec![failed.err(), client.turn(&session, "refused").await.err()];
    errors.push(client.load(&session).await.err());
    errors.push(client.call("session/list", json!({})).await.err());
    errors.push(client.call("session/new", about(&session)).await.err());
    database.control("start").await;
    assert!(
        errors.iter().all(|it| it.as_ref().is_some_and(is_outage)),
        "{errors:?}"
    );

    assert_eq!(client.turn(&session, "b").await.unwrap(), "[ab]");
    // That turn was answered, so it outlasts a crash right behind it.
    database.control("crash").await;
    database.control("start").await;
    assert!(client.load(&session).await.unwrap() == shown + "b[ab]");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_whose_answer_is_lost_is_applied_once() {
    let database = Database::empty().await;
    let network = database.network().await;
    let store = PostgresStore::builder(&network.url).timeout(Duration::from_secs(60));
    let mut client = Client::of(store.connect().await.unwrap()).await;
    let session = client.new_session().await;
    network.answers_to_lose.store(3, SeqCst);
    client.turn(&session, "a").await.unwrap();
    assert_eq!(network.answers_to_lose.load(SeqCst), 0);
    assert_eq!(client.load(&session).await.unwrap(), "a[a]");
    assert_eq!(client.turn(&session, "b").await.unwrap(), "[ab]");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_that_was_cut_off_adds_nothing_to_a_session_that_another_has_taken() {
    let database = Database::empty().await;
    let network = database.network().await;
    let store = PostgresStore::builder(&network.url).timeout(Duration::from_secs(3));
    let store = store.lease_time(Duration::from_secs(2)).connect().await;
    let mut stale = Client::of(store.unwrap()).await;
    let (writing, waiting) = (stale.new_session().await, stale.new_session().await);
    stale.turn(&writing, "a").await.unwrap();

    network.is_down.store(true, SeqCst);
    assert!(is_outage(&stale.turn(&writing, "x").await.unwrap_err()));
    stale.start(&waiting, "wait").await;
    let mut other = Client::of(database.store().await).await;
    // Nothing more is written here yet, so only the fence tells the two holders apart.
    assert_eq!(other.take_over(&writing).await, "a[a]");
    other.take_over(&waiting).await;

    // The turn that waits ends only because its lease is found to be lost.
    network.is_down.store(false, SeqCst);
    stale.response().await.unwrap_err();
    stale.turn(&writing, "y").await.unwrap_err();
    let refusal = stale.load(&writing).await.unwrap_err();
    assert!(
        refusal["data"]["acp-rs/leased"]["retryAfterMs"].as_u64() > Some(0),
        "{refusal}"
    );
    assert_eq!(other.turn(&writing, "b").await.unwrap(), "[ab]");
    assert_eq!(other.load(&writing).await.unwrap(), "a[a]b[ab]");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_fence_refuses_a_holder_that_does_not_know_yet_that_its_lease_ran_out() {
    let database = Database::empty().await;
    let unaware = database.builder().lease_time(Duration::from_secs(3600));
    let mut stale = Client::of(unaware.connect().await.unwrap()).await;
    let session = stale.new_session().await;
    stale.turn(&session, "a").await.unwrap();
    database
        .run("UPDATE acp_sessions SET leased_until = now()")
        .await;

    let mut other = Client::of(database.store().await).await;
    other.load(&session).await.unwrap();
    stale.turn(&session, "x").await.unwrap_err();
    assert_eq!(other.load(&session).await.unwrap(), "a[a]");
}
