//! No viewer stalls a turn.

use tokio::time::Instant;

use super::*;

fn flood() -> String {
    (0..20_000).map(|number| format!("{number:063} ")).collect()
}

#[tokio::test(start_paused = true)]
async fn a_stalled_viewer_slows_nobody_and_catches_up_from_the_store() {
    let stage = Stage::new();
    let (mut editor, session) = stage.open().await;
    let (mut stalled, _) = stage.load(&session).await;
    let start = Instant::now();
    for text in ["flood notice", "flood"] {
        assert_eq!(stop(&editor.turn(&session, text).await.0), "end_turn");
    }
    assert_eq!(start.elapsed(), Duration::ZERO);

    let own = stalled.start(&session, "mine").await;
    let (_, seen) = stalled.until(own).await;
    assert!(said(&seen) == format!("flood notice{0}Ok flood{0}mine", flood()));
    let mut outline = story(&seen);
    outline.retain(|line| !line.starts_with('0'));
    let first = [
        "started",
        "> flood notice",
        "notice",
        "Ok",
        "ended end_turn",
    ];
    assert_eq!(
        outline,
        [
            &first[..],
            &["started", "> flood", "ended end_turn", "mine"]
        ]
        .concat()
    );
    // The journal joins chunks, so this shows where they came from.
    assert!(seen.len() < 10_000, "{}", seen.len());
}

#[tokio::test(start_paused = true)]
async fn the_prompting_link_paces_the_turn_until_it_stops_reading() {
    let stage = Stage::new();
    let (mut editor, session) = stage.open().await;
    let (mut phone, _) = stage.load(&session).await;
    let prompt = editor.start(&session, "flood").await;
    let start = Instant::now();
    while story(&[phone.next().await]) != ["ended end_turn"] {}
    assert_eq!(start.elapsed().as_secs(), 5);
    let (response, seen) = editor.until(prompt).await;
    assert!(stop(&response) == "end_turn" && said(&seen) == flood());

    let prompt = editor.start(&session, "flood").await;
    for _ in 0..10 {
        tokio::time::sleep(Duration::from_secs(3)).await;
        for _ in 0..400 {
            editor.next().await;
        }
    }
    assert_eq!(editor.until(prompt).await.1.len(), 16_000);
}

#[tokio::test(start_paused = true)]
async fn a_viewer_that_misses_more_than_the_store_has_is_disconnected_with_a_reason() {
    let agent = on_prompt(|turn, _| async move {
        for _ in 0..20 {
            turn.update(v1::Notice::new("info", "x".repeat(1 << 20)))
                .await?;
        }
        Ok(())
    });
    let stage = Stage::of(agent, Limits::default());
    let (mut editor, session) = stage.open().await;
    let (mut stalled, _) = stage.load(&session).await;
    assert_eq!(stop(&editor.turn(&session, "go").await.0), "end_turn");
    let farewell = stalled.expect("_acp-rs/disconnect").await;
    let reason = stalled.serving.await.unwrap().unwrap_err().to_string();
    assert!(reason.contains("too far behind") && farewell["params"]["reason"] == reason);
}
