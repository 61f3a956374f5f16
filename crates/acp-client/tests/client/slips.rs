//! Agents that are slightly off.

use acp_client::{ErrorKind, Model, v1};
use serde_json::{Value, json};

use crate::model::{AGENT, shown, texts};
use crate::script::{Stage, kind, setup, stopped};
use crate::sessions::select;

fn models(current: &str) -> Value {
    let all = json!([{ "modelId": "small", "name": "Small" }, { "modelId": "big" }]);
    json!({ "currentModelId": current, "availableModels": all })
}

#[tokio::test(start_paused = true)]
async fn models_of_the_older_draft_are_an_option_that_a_restore_puts_back() {
    let resumes = || json!({ "sessionCapabilities": { "resume": {} } });
    let mut stage = Stage::new(resumes()).await;
    let (session, _) = stage
        .open(
            setup(),
            json!({ "sessionId": "s", "models": models("unlisted") }),
        )
        .await;
    let current = || {
        let option = session.config_option(v1::SessionConfigOptionCategory::Model);
        option.unwrap().current_value().unwrap()
    };
    assert_eq!(current(), "unlisted".into());
    assert_eq!(
        kind(session.set_config_option("model", "huge").await),
        ErrorKind::Unsupported
    );

    let answer = stage.script.serve("session/set_model", Value::Null);
    let (set, params) = tokio::join!(session.set_config_option("model", "big"), answer);
    assert_eq!(params, json!({ "sessionId": "s", "modelId": "big" }));
    assert_eq!(set.unwrap().config_options, session.config_options());
    assert_eq!(current(), "big".into());

    stage.crash().await;
    let turn = session.prompt("hi");
    stage.restart(resumes()).await;
    stage
        .script
        .serve("session/resume", json!({ "models": models("small") }))
        .await;
    assert_eq!(
        stage.script.serve("session/set_model", json!({})).await["modelId"],
        "big"
    );
    stage
        .script
        .serve("session/prompt", stopped("end_turn"))
        .await;
    turn.await.unwrap();

    stage.script.update(
        "s",
        json!({ "sessionUpdate": "current_model_update", "modelId": "small" }),
    );
    stage.script.sync().await;
    assert_eq!(current(), "small".into());
}

#[tokio::test(start_paused = true)]
async fn a_real_option_goes_before_models_and_an_empty_answer_wipes_no_option() {
    let mut stage = Stage::new(json!({})).await;
    let options = [select("model", "slow", &["slow", "fast"])];
    let answer = json!({ "sessionId": "s", "models": models("small"), "configOptions": options });
    let (session, _) = stage.open(setup(), answer).await;
    for (value, empty) in [
        ("fast", json!({})),
        ("slow", Value::Null),
        ("fast", json!({ "configOptions": [] })),
    ] {
        let answer = stage.script.serve("session/set_config_option", empty);
        tokio::join!(session.set_config_option("model", value), answer)
            .0
            .unwrap();
        assert_eq!(
            json!(session.config_options()),
            json!([select("model", value, &["slow", "fast"])])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn text_shows_in_any_plain_shape_and_what_is_dropped_is_reported() {
    let mut limits = acp_client::Limits::default();
    limits.peer.line_bytes = 2000;
    let mut stage = Stage::with(json!({}), |c, _| c.report_as(AGENT).limits(limits)).await;
    stage.session("s").await;
    let image = json!({ "type": "image", "data": "", "mimeType": "image/png" });
    let list = json!([{ "type": "text", "text": "c" }, image]);
    for content in [json!("a"), json!({ "text": "b" }), list, json!(42)] {
        stage.script.update(
            "s",
            json!({ "sessionUpdate": "agent_message_chunk", "content": content }),
        );
    }
    stage.script.say("s", &"x".repeat(3000));
    stage
        .script
        .notify("session/update", json!({ "update": 1 }));
    stage.script.line("Loaded cached credentials.");
    let mut model = Model::new();
    stage.fold(&mut model).await;
    assert_eq!(texts(&model), ["abc"]);
    assert_eq!(shown(&model).messages().next().unwrap().content.len(), 2);
    assert!(shown(&model).notices[0].title.contains("dropped"));
    assert_eq!(
        (
            shown(&model).notices.len(),
            model.agents[AGENT].notices.len()
        ),
        (1, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn the_reason_in_an_errors_data_shows() {
    let mut stage = Stage::new(json!({})).await;
    let session = stage.session("s").await;
    for code in [-32603, -32000] {
        for data in [json!("Out of quota"), json!({ "details": "Out of quota" })] {
            let turn = session.prompt("hi");
            let prompt = stage.script.expect("session/prompt").await;
            let error = json!({ "code": code, "message": "Internal error", "data": data });
            stage
                .script
                .send(json!({ "id": prompt["id"], "error": error }));
            assert!(turn.await.unwrap_err().to_string().contains("Out of quota"));
        }
    }
}
