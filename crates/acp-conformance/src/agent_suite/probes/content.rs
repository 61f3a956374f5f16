//! Further turns, and each kind of content in a prompt.

use base64::{Engine, engine::general_purpose::STANDARD};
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
    rules: &["prompt.next-turn", "load.replay", "replay.user-ids"],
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
        // It takes several sessions to fill a page.
        "list.next-cursor",
    ],
    prompts: |_| 1,
    run: |run| Box::pin(kinds(run)),
};

pub(super) static REFUSED: Probe = Probe {
    name: "content that was not advertised",
    needs: Needs::Everything,
    rules: &["prompt.content-refused"],
    prompts: |_| 1,
    run: |run| Box::pin(refused(run)),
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
        past.asked.push(run.asked(&past.session, &turn));
        past.heard.extend_from_slice(run.link().since(&request));
        run.memory.conversation = Some(past);
    }
    run.expect_turn("prompt.next-turn", &turn, "a second prompt in a session")
        .await
}

/// One prompt holds every kind, with the text last. Only if that fails does each get a prompt of its own.
async fn kinds(run: &mut Run) -> Step {
    let mut offered = BLOCKS.to_vec();
    offered
        .retain(|(_, rule, gate)| gate.is_none_or(|capability| run.applies(capability, &[rule])));
    let text = text_block(&run.settings.plain_prompt);
    let all = offered
        .iter()
        .flat_map(|(kind, ..)| blocks(run, kind))
        .chain([text.clone()])
        .collect();
    let together = send(run, all).await;
    let together = match offered[..] {
        [(_, rule, _)] => together.blame(rule)?,
        _ => together?,
    };
    for (kind, rule, _) in &offered {
        let turn = match together.succeeded() {
            true => together.clone(),
            false => {
                let alone = [text.clone()]
                    .into_iter()
                    .chain(blocks(run, kind))
                    .collect();
                send(run, alone).await.blame(rule)?
            }
        };
        run.expect_turn(
            rule,
            &turn,
            &format!("a prompt with a block of type `{kind}`"),
        )
        .await?;
    }
    if !together.succeeded() && !offered.iter().any(|(_, rule, _)| run.has_failed(rule)) {
        const RULE: &str = "prompt.resource-link";
        let turn = send(run, json!([block(run, "resource_link"), text]))
            .await
            .blame(RULE)?;
        run.expect_turn(
            RULE,
            &turn,
            "a prompt whose first block is a `resource_link`",
        )
        .await?;
    }
    Ok(())
}

/// In a new session, since a block that the model refuses would spoil each later turn too.
async fn send(run: &mut Run, blocks: Value) -> Step<Exchange> {
    let session = run.new_session().await?;
    let request = run.prompt_blocks(&session, blocks)?;
    let turn = run.answer(&request).await?;
    run.dismiss(&session).await?;
    Ok(turn)
}

/// The monitor judges the answers.
async fn refused(run: &mut Run) -> Step {
    let session = run.new_session().await?;
    let unadvertised = BLOCKS
        .iter()
        .filter(|(.., gate)| gate.is_some_and(|gate| !run.offers(gate)));
    let mut refused: Vec<_> = unadvertised.map(|(kind, ..)| block(run, kind)).collect();
    refused.push(json!({"type": "_unheard_of"}));
    for block in refused {
        let prompt = [text_block(&run.settings.plain_prompt), block];
        if run
            .stray_prompt(json!({"sessionId": session.id, "prompt": prompt}))
            .await?
            .succeeded()
        {
            run.remember(&session);
            break;
        }
    }
    run.dismiss(&session).await.map(drop)
}

/// Each form that a block of this kind has.
fn blocks(run: &Run, kind: &str) -> Vec<Value> {
    let blob = json!({"uri": run.workspace.uri("notes.txt"), "mimeType": "text/plain", "blob": STANDARD.encode(NOTES)});
    let blob = (kind == "resource").then(|| json!({"type": kind, "resource": blob}));
    [block(run, kind)].into_iter().chain(blob).collect()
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
