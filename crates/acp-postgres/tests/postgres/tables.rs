//! Making and checking the tables, and what a wrong URL is told.

use acp_postgres::PostgresStore;
use tokio::task::JoinSet;

use crate::database::Database;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn servers_that_start_together_make_the_tables_once_and_refuse_later_ones() {
    let database = Database::empty().await;
    let starts = JoinSet::from_iter((0..6).map(|_| database.builder().connect()));
    for started in starts.join_all().await {
        started.unwrap();
    }
    assert_eq!(
        database
            .run("UPDATE acp_version SET version = 2 RETURNING 1")
            .await
            .len(),
        1
    );
    let refusal = database.builder().connect().await.unwrap_err().to_string();
    assert!(
        refusal.contains("version 2") && refusal.contains("update the agent"),
        "{refusal}"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_wrong_password_is_named_as_the_cause_and_not_shown() {
    let database = Database::empty().await;
    let url = database.url.replace("agent:", "agent:secret");
    let refusal = PostgresStore::connect(url).await.unwrap_err().to_string();
    assert!(
        refusal.contains("password authentication failed"),
        "{refusal}"
    );
    assert!(!refusal.contains("secret"));
}

#[tokio::test]
async fn a_url_that_cannot_be_read_says_what_is_wrong() {
    let url = "postgres://a:secret@localhost/b?sslrootcert=ca.pem";
    let refusal = PostgresStore::connect(url).await.unwrap_err().to_string();
    assert!(
        refusal.contains("sslrootcert") && !refusal.contains("secret"),
        "{refusal}"
    );
}
