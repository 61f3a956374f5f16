//! A store grows with what is new, and a load still shows what the live client saw.

use std::collections::BTreeMap;
use std::fs;

use acp_agent::{Result, Turn, v1};
use serde_json::{Value, json};
use tempfile::tempdir;

use super::{files, listed, store, stored};
use crate::scripted::{Scripted, on_prompt};
use crate::wire::*;

/// Where the updates end up: each message's text in order, and the last value of each field of a
/// tool call or plan.
fn outcome(messages: &[Value]) -> (Vec<(String, String)>, BTreeMap<String, Value>) {
    let (mut texts, mut fields) = (Vec::<(String, String)>::new(), BTreeMap::new());
    for update in updates(messages) {
        let Some(text) = update["content"]["text"].as_str() else {
            let of = format!("{}{}", update["toolCallId"], update["plan"]["planId"]);
            let given = update.as_object().unwrap().iter();
            let given = given.filter(|(name, _)| *name != "sessionUpdate");
            fields.extend(given.map(|(name, value)| (format!("{of}.{name}"), value.clone())));
            continue;
        };
        let message = ["sessionUpdate", "messageId", "_meta"].map(|it| update[it].to_string());
        match texts.last_mut() {
            _ if update["sessionUpdate"] == "user_message_chunk" => {}
            Some((last, so_far)) if *last == message.concat() => *so_far += text,
            _ => texts.push((message.concat(), text.into())),
        }
    }
    (texts, fields)
}

/// The bytes that one turn takes in the store.
async fn size_of_turn<F>(turn: fn(Turn) -> F) -> u64
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    size_with(on_prompt(move |it, _| turn(it))).await
}

async fn size_with(agent: Scripted) -> u64 {
    let folder = tempdir().unwrap();
    let (mut wire, session) = Wire::open(agent.server().store(store(&folder))).await;
    let (response, live) = wire.turn(&session, "go").await;
    assert_eq!(stop(&response), "end_turn");
    let size = fs::metadata(&files(&folder)[0]).unwrap().len();
    let (_, replay) = wire.call("session/load", reopen(&session)).await;
    assert!(outcome(&live) == outcome(&replay), "the replay differs");
    size
}

#[tokio::test]
async fn small_chunks_take_little_more_than_their_text_and_stay_in_their_messages() {
    let size = size_of_turn(|turn| async move {
        for n in 0..6000 {
            let text = format!("{n:60}\"é\n");
            let chunk = v1::ContentChunk::new(&text);
            let update = v1::SessionUpdate::AgentMessageChunk;
            match n / 100 % 5 {
                _ if n % 997 == 0 => {
                    let mut chunk = chunk;
                    chunk.meta = json!({"n": n}).as_object().cloned();
                    turn.update(update(chunk)).await?;
                }
                0 => turn.think(text).await?,
                1 | 2 => {
                    turn.update(update(chunk.message_id(format!("\"{}", n / 100))))
                        .await?
                }
                _ => turn.say(text).await?,
            }
        }
        Ok(())
    });
    assert!(size.await < 6000 * 64 * 5 / 4);
}

#[tokio::test]
async fn progress_below_a_large_diff_does_not_store_the_diff_each_time() {
    let size = size_of_turn(|turn| async move {
        let mut tool = turn.tool_call(v1::ToolCall::new("t", "Write")).await?;
        tool.add(v1::Diff::new("big", "x".repeat(200_000))).await?;
        for n in 0..50 {
            tool.progress(format!("step {n}")).await?;
        }
        tool.complete().await
    });
    assert!(size.await < 450_000);
}

#[tokio::test]
async fn many_additions_to_interleaved_calls_take_a_few_times_their_size() {
    let size = size_of_turn(|turn| async move {
        let mut ends = turn.tool_call(v1::ToolCall::new("ends", "Search")).await?;
        let mut dropped = turn.tool_call(v1::ToolCall::new("dropped", "Read")).await?;
        let done = v1::ToolCall::new("done", "List").status(v1::ToolCallStatus::Completed);
        let mut done = turn.tool_call(done).await?;
        for n in 0..100 {
            ends.add(format!("{n:400}")).await?;
            dropped
                .locate(v1::ToolCallLocation::new(format!("{n:0400}")))
                .await?;
            done.update(|it| it.raw_output(json!("x".repeat(400 * n))))
                .await?;
        }
        ends.complete().await
    });
    assert!(size.await < 3 * 3 * 50_000);
}

#[tokio::test]
async fn a_long_plan_is_not_stored_whole_at_each_step() {
    let size = size_of_turn(|turn| async move {
        for done in 0..=100 {
            let entry = |n| {
                let status = if n < done { "completed" } else { "pending" };
                v1::PlanEntry::new(format!("{n:200}"), "high", status)
            };
            turn.update(v1::Plan::new((0..100).map(entry))).await?;
        }
        Ok(())
    });
    assert!(size.await < 3 * 25_000);
}

#[tokio::test]
async fn replacing_a_saved_list_stores_only_what_differs() {
    let agent = on_prompt(|_, _| async { Ok(()) }).on_setup(|setup| async move {
        let list = setup.saved::<String>("history")?;
        let history = |len| (0..len).map(|n| format!("{n:1000}"));
        if setup.is_restored() {
            assert!(
                list.to_vec()
                    .into_iter()
                    .eq(history(40).chain(["last".into()]))
            );
            return Ok(());
        }
        for len in (0..100).chain([50, 50]) {
            list.replace(history(len))?;
        }
        list.replace(history(40).chain(["last".into()]))
    });
    assert!(size_with(agent).await < 120_000);
}

#[tokio::test]
async fn a_huge_title_is_neither_repeated_with_each_turn_nor_listed_whole() {
    let folder = tempdir().unwrap();
    let title = format!("title {}", "x".repeat(100_000));
    let mut prompts = vec![title.as_str()];
    prompts.extend(["reset"; 40]);
    stored(&folder, &prompts).await;
    // The prompt, the update, the saved value and the answer each have it once.
    assert!(fs::metadata(&files(&folder)[0]).unwrap().len() < 500_000);
    let all = listed(&mut super::connect(&folder).await, json!({})).await;
    assert_eq!(all[0]["title"], "x".repeat(1024));
}

#[tokio::test]
async fn a_long_history_of_a_chunk_to_a_line_is_replayed_whole_in_few_updates() {
    let folder = tempdir().unwrap();
    let session = stored(&folder, &[]).await;
    let (file, mut live) = (&files(&folder)[0], Vec::new());
    let mut lines = fs::read_to_string(file).unwrap();
    for n in 0..8000 {
        let params = format!(
            r#"{{"sessionId":{session},"update":{{"sessionUpdate":"agent_message_chunk","content":{{"type":"text","text":"{n}{}"}},"messageId":"{}"}}}}"#,
            ["é", r"\n\u00e9", r#"\"}}}"#][n % 3],
            n / 1000,
        );
        lines += &format!("{{\"sent\":{params}}}{}\n", ["", "\r"][n % 2]);
        live.push(json!({"params": serde_json::from_str::<Value>(&params).unwrap()}));
    }
    fs::write(file, lines).unwrap();
    let (_, replay) = super::connect(&folder)
        .await
        .call("session/load", reopen(&session))
        .await;
    assert!(outcome(&replay) == outcome(&live) && replay.len() < 50);
}
