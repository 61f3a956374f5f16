//! What every store does, and what this one costs the database.

use std::time::Duration;

use crate::agent::{Client, about};
use crate::database::Database;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_passes_the_test_kit() {
    let database = Database::empty().await;
    // The kit drops a lease, and waits for it to run out.
    let builder = database
        .builder()
        .page_size(2)
        .lease_time(Duration::from_secs(6));
    acp_agent::store::check(async || builder.clone().connect().await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_turn_longer_than_the_backlog_comes_back_whole_on_another_server() {
    let database = Database::empty().await;
    let mut first = Client::of(database.store().await).await;
    let session = first.new_session().await;
    let mut all = String::new();
    for prompt in ["a\0🚀", "long", "b"] {
        all = all + prompt + &first.turn(&session, prompt).await.unwrap();
    }
    assert!(first.load(&session).await.unwrap() == all);
    first.call("session/close", about(&session)).await.unwrap();

    let mut second = Client::of(database.store().await).await;
    assert!(second.load(&session).await.unwrap() == all);
    assert_eq!(second.turn(&session, "c").await.unwrap(), "[a\0🚀bc]");
    second
        .call("session/delete", about(&session))
        .await
        .unwrap();
    assert!(database.run("SELECT FROM acp_records").await.is_empty());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn many_sessions_keep_their_leases_on_a_few_connections() {
    let database = Database::empty().await;
    let url = format!("{}&application_name=many", database.url);
    let store = acp_postgres::PostgresStore::builder(url).pool_size(2);
    let store = store
        .lease_time(Duration::from_secs(3))
        .timeout(Duration::from_secs(60));
    let mut client = Client::of(store.connect().await.unwrap()).await;
    for _ in 0..200 {
        client.new_session().await;
    }

    let renewal = "SELECT min(leased_until)::text FROM acp_sessions";
    let latest = "SELECT max(leased_until)::text FROM acp_sessions";
    let before: String = database.run(latest).await[0].get(0);
    tokio::time::timeout(Duration::from_secs(60), async {
        while database.run(renewal).await[0].get::<_, String>(0) <= before {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    })
    .await
    .expect("a lease was not renewed");
    let connections = "SELECT FROM pg_stat_activity WHERE application_name = 'many'";
    assert!((1..=3).contains(&database.run(connections).await.len()));
}
