//! Further turns, and each kind of content in a prompt.

use serde_json::{Value, json};

use super::{Needs, Probe};
use crate::{
    agent_suite::{
        halt::{Blame, Step},
        judge::Exchange,
        run::Run,
        session::{text_block, token},
        workspace::NOTES,
    },
    fixtures::{PNG, WAV},
};

pub(super) static NEXT_TURN: Probe = Probe {
    name: "a second turn",
    needs: Needs::Everything,
    // A replay can only be seen to be whole if the conversation has more than one turn.
    rules: &["prompt.next-turn", "load.replay"],
    prompts: |_| 1,
    run: |run| Box::pin(next_turn(run)),
};

pub(super) static KINDS: Probe = Probe {
    name: "each kind of content",
    needs: Needs::Everything,
    rules: &[
        "prompt.resource-link",
        "prompt.image",
        "prompt.audio",
        "prompt.embedded",
    ],
    prompts: |_| 1,
    run: |run| Box::pin(kinds(run)),
};

/// The type of each block beside text, its rule, and the capability that it needs.
pub(super) const BLOCKS: &[(&str, &str, Option<&str>)] = &[
    ("resource_link", "prompt.resource-link", None),
    (
        "resource",
        "prompt.embedded",
        Some("promptCapabilities.embeddedContext"),
    ),
    ("image", "prompt.image", Some("promptCapabilities.image")),
    ("audio", "prompt.audio", Some("promptCapabilities.audio")),
];

async fn next_turn(run: &mut Run) -> Step {
    let mut past = run.conversation().await?;
    let reference = token();
    let blocks = [
        text_block(&run.settings.plain_prompt),
        text_block(&format!("(Reference {reference}.)")),
    ];
    let request = run.prompt_blocks(&past.session, json!(blocks))?;
    let turn = run.answer(&request).await.blame("prompt.next-turn")?;
    if turn.succeeded() {
        past.asked.push(reference);
        past.heard.extend_from_slice(run.link().since(&request));
        run.memory.conversation = Some(past);
    }
    run.expect_turn("prompt.next-turn", &turn, "a second prompt in a session")
        .await
}

/// One prompt holds every kind. Only if that fails does each get a prompt of its own.
async fn kinds(run: &mut Run) -> Step {
    let mut offered = BLOCKS.to_vec();
    offered
        .retain(|(_, rule, gate)| gate.is_none_or(|capability| run.applies(capability, &[rule])));
    let all: Vec<_> = offered.iter().map(|(kind, ..)| *kind).collect();
    let together = send(run, &all).await;
    let together = match offered[..] {
        [(_, rule, _)] => together.blame(rule)?,
        _ => together?,
    };
    for (kind, rule, _) in offered {
        let turn = match together.succeeded() || all.len() == 1 {
            true => together.clone(),
            false => send(run, &[kind]).await.blame(rule)?,
        };
        run.expect_turn(
            rule,
            &turn,
            &format!("a prompt with a block of type `{kind}`"),
        )
        .await?;
    }
    Ok(())
}

/// In a new session, since a block that the model refuses would spoil each later turn too.
async fn send(run: &mut Run, kinds: &[&str]) -> Step<Exchange> {
    let session = run.new_session().await?;
    let text = text_block(&run.settings.plain_prompt);
    let blocks = [text]
        .into_iter()
        .chain(kinds.iter().map(|kind| block(run, kind)))
        .collect();
    let request = run.prompt_blocks(&session, blocks)?;
    let turn = run.answer(&request).await?;
    run.dismiss(&session).await?;
    Ok(turn)
}

pub(super) fn block(run: &Run, kind: &str) -> Value {
    let uri = run.workspace.uri("notes.txt");
    match kind {
        "image" => json!({"type": kind, "mimeType": "image/png", "data": PNG}),
        "audio" => json!({"type": kind, "mimeType": "audio/wav", "data": WAV}),
        "resource" => {
            json!({"type": kind, "resource": {"uri": uri, "mimeType": "text/plain", "text": NOTES}})
        }
        _ => json!({"type": kind, "uri": uri, "name": "notes.txt"}),
    }
}
