//! A form's answer is checked, and only an acceptance counts.

use acp_agent::{Elicitation, v1};
use serde_json::{Value, json};

use crate::scripted::{on_prompt, tell};
use crate::wire::*;

async fn outcome(answer: Value) -> String {
    let agent = on_prompt(|turn, _| async move {
        let tags = v1::MultiSelectPropertySchema::new(v1::StringMultiSelectItems::new(["x", "y"]));
        let form = v1::ElicitationSchema::new()
            .required_property("name", v1::StringPropertySchema::new().max_length(2))
            .property("age", v1::IntegerPropertySchema::new().minimum(0))
            .property("ratio", v1::NumberPropertySchema::new().maximum(1.0))
            .property("side", v1::StringPropertySchema::new().values(["left"]))
            .property("tags", tags.max_items(1));
        match turn.elicit(Elicitation::form("Who?", form)).await {
            Ok(answer) => {
                let (name, age): (String, Option<u8>) =
                    (answer.field("name")?, answer.field("age")?);
                turn.say(format!("{name} {age:?} {}", answer.content().len()))
                    .await
            }
            refused => tell(&turn, refused).await,
        }
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let id = wire.start(&session, "").await;
    let request = wire.expect("elicitation/create").await;
    assert_eq!(request["params"]["sessionId"], session);
    wire.answer(&request, answer).await;
    said(&wire.until(id).await.1)
}

fn accept(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

#[tokio::test(start_paused = true)]
async fn values_that_fit_are_given_without_those_not_asked_for() {
    let full = json!({"name": "éé", "age": 7, "ratio": 1, "side": "left", "tags": ["y"], "x": 1});
    assert_eq!(outcome(accept(full)).await, "éé Some(7) 5");
    assert_eq!(outcome(accept(json!({"name": "Al"}))).await, "Al None 1");
}

#[tokio::test(start_paused = true)]
async fn values_that_do_not_fit_are_refused() {
    assert_eq!(outcome(json!({"action": "accept"})).await, "Decode ");
    for (field, value) in [
        ("name", json!("Long")),
        ("name", json!(1)),
        ("age", json!(-1)),
        ("age", json!(1.5)),
        ("ratio", json!(1.5)),
        ("side", json!("right")),
        ("tags", json!(["z"])),
        ("tags", json!(["x", "y"])),
    ] {
        let mut content = json!({"name": "Al"});
        content[field] = value;
        assert_eq!(outcome(accept(content)).await, "Decode ", "{field}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_other_action_is_taken_for_acceptance() {
    for action in ["decline", "cancel", "_accept"] {
        let answer = json!({"action": action, "content": {"name": "Al"}});
        assert_eq!(outcome(answer).await, "Rejected ", "{action}");
    }
}
