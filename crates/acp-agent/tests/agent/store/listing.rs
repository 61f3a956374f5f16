//! `session/list` over a folder.

use std::fs;

use serde_json::{Value, json};
use tempfile::tempdir;

use super::{connect, files, listed, stored};
use crate::wire::*;

#[tokio::test]
async fn a_list_pages_filters_and_follows_deletes() {
    let folder = tempdir().unwrap();
    let mut wire = connect(&folder).await;
    assert_eq!(
        wire.ok("session/list", json!({})).await,
        json!({"sessions": []})
    );
    let mut sessions = Vec::new();
    for number in 0..5 {
        let cwd = in_cwd(if number < 2 { "one" } else { "two" });
        let params = json!({"cwd": cwd, "mcpServers": []});
        sessions.push(wire.ok("session/new", params).await["sessionId"].clone());
    }
    assert_eq!(listed(&mut wire, json!({})).await.len(), 5);
    let page = wire.ok("session/list", json!({"cwd": in_cwd("one")})).await;
    assert_eq!(
        (
            page["sessions"].as_array().unwrap().len(),
            &page["nextCursor"]
        ),
        (2, &Value::Null)
    );
    assert_eq!(
        wire.code("session/list", json!({"cursor": "made up"}))
            .await,
        -32602
    );
    assert_eq!(
        wire.code("session/list", json!({"cwd": "relative"})).await,
        -32602
    );

    for _ in 0..2 {
        wire.ok("session/delete", about(&sessions[4])).await;
    }
    assert_eq!(
        listed(&mut wire, json!({"cwd": in_cwd("two")})).await.len(),
        2
    );
    assert_eq!(
        wire.code("session/load", reopen(&sessions[4])).await,
        -32002
    );
}

#[tokio::test]
async fn a_list_is_newest_first_and_reads_no_history() {
    let folder = tempdir().unwrap();
    let long = "x".repeat(100_000);
    stored(&folder, &["title Mine", &long]).await;
    let file = &files(&folder)[0];
    let mut bytes = fs::read(file).unwrap();
    let spoiled = bytes.len() - 4096;
    bytes[..spoiled].fill(0);
    fs::write(file, bytes).unwrap();
    let file = fs::File::options().write(true).open(file).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    stored(&folder, &["\n First line \nsecond"]).await;

    let all = listed(&mut connect(&folder).await, json!({})).await;
    assert_eq!(
        (&all[0]["title"], &all[1]["title"]),
        (&json!("First line"), &json!("Mine"))
    );
    assert_eq!(all[1]["updatedAt"], "1970-01-01T00:00:00.000Z");
}

/// Each other first page is a scan of its own. So many of them push the walk's scan out.
#[tokio::test]
async fn a_walk_finds_a_session_that_is_written_while_others_ask_for_first_pages() {
    for other_walks in [1, 70] {
        let folder = tempdir().unwrap();
        let mut wire = connect(&folder).await;
        let mut sessions = Vec::new();
        for _ in 0..5 {
            sessions.push(wire.new_session().await);
        }
        let set_time = |file: &std::path::Path, seconds| {
            let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
            let file = fs::File::options().write(true).open(file).unwrap();
            file.set_modified(time).unwrap();
        };
        wire.hang_up().await;
        let (files, mut wire) = (files(&folder), connect(&folder).await);
        (0..).zip(&files).for_each(|(n, file)| set_time(file, n));

        let first = wire.ok("session/list", json!({})).await;
        for walk in 0..other_walks {
            set_time(&files[0], 100 + walk);
            wire.ok("session/list", json!({})).await;
        }
        let mut found = first["sessions"].as_array().unwrap().clone();
        found.extend(listed(&mut wire, json!({"cursor": first["nextCursor"]})).await);
        let mut found = Vec::from_iter(found.iter().map(|it| it["sessionId"].clone()));
        found.sort_by_key(Value::to_string);
        sessions.sort_by_key(Value::to_string);
        assert_eq!(found, sessions, "{other_walks}");
    }
}
