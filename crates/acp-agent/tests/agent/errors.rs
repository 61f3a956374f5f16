//! What the client sees of a failure.

use std::sync::mpsc;

use acp_agent::{Error, ErrorCode, RpcError};
use serde_json::json;

use crate::scripted::on_prompt;
use crate::wire::*;

#[tokio::test(start_paused = true)]
async fn only_an_error_built_on_purpose_carries_text() {
    let agent = on_prompt(|_, text| async move {
        let secret = || std::io::Error::other("token s3cret");
        match text.as_str() {
            "foreign" => Err(secret())?,
            "boxed" => Err(Box::<dyn std::error::Error + Send + Sync>::from(secret()))?,
            "panic" => panic!("token s3cret"),
            "purpose" => Err(Error::failed("Start the runtime").because(secret())),
            "round trip" => Err(Error::invalid_params("Too long").into_std())?,
            _ => Err(RpcError::new(ErrorCode::new(7), "Mine").with_data(1))?,
        }
    });
    let (causes, seen) = mpsc::channel();
    let server = agent.server();
    let server = server.on_error(move |error| causes.send(error.to_string()).unwrap());
    let (mut wire, session) = Wire::open(server).await;

    let fixed = json!({"code": -32603, "message": "The agent hit an internal error"});
    for (text, error) in [
        ("foreign", fixed.clone()),
        ("boxed", fixed.clone()),
        ("panic", fixed),
        (
            "purpose",
            json!({"code": -32603, "message": "Start the runtime"}),
        ),
        ("round trip", json!({"code": -32602, "message": "Too long"})),
        ("own", json!({"code": 7, "message": "Mine", "data": 1})),
    ] {
        assert_eq!(wire.turn(&session, text).await.0["error"], error, "{text}");
    }
    let seen: Vec<_> = seen.try_iter().collect();
    assert_eq!(seen[0], "token s3cret");
    assert_eq!(seen[3], "Start the runtime: token s3cret");
}

#[tokio::test(start_paused = true)]
async fn the_clients_own_error_is_readable_and_is_not_passed_back() {
    let agent = on_prompt(|turn, _| async move {
        let error = turn.read_text_file("gone.txt").await.unwrap_err();
        turn.say(error.remote().unwrap().message()).await?;
        Err(error)
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let id = wire.start(&session, "").await;
    let read = wire.expect("fs/read_text_file").await;
    assert_eq!(read["params"]["path"], in_cwd("gone.txt"));
    let error = json!({"code": -32000, "message": "Not yours"});
    wire.write(json!({"id": read["id"], "error": error})).await;
    let (response, before) = wire.until(id).await;
    assert_eq!(said(&before), "Not yours");
    assert_eq!(response["error"]["code"], -32603);
}

#[test]
fn a_cause_may_be_the_crates_own_error() {
    let inner = Error::invalid_params("Too long").because("900 bytes");
    let error = Error::failed("Cannot rename").because(inner);
    assert_eq!(error.to_string(), "Cannot rename: Too long: 900 bytes");
}

#[test]
fn debug_output_reads_as_a_sentence() {
    let error = || Error::failed("Start the runtime").because("refused");
    assert_eq!(format!("{:?}", error()), "Start the runtime: refused");
    assert_eq!(
        format!("{:?}", error().into_std()),
        "Start the runtime: refused"
    );
}

#[tokio::test(start_paused = true)]
async fn a_missing_file_is_the_fixed_sentence_unless_the_handler_explains_it() {
    let agent = on_prompt(|turn, text| async move {
        let error = turn.read_text_file("gone.txt").await.unwrap_err();
        Err(match text.as_str() {
            "explain" => Error::failed("No gone.txt").because(error),
            _ => error,
        })
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    for (text, message) in [
        ("pass on", "The agent hit an internal error"),
        ("explain", "No gone.txt"),
    ] {
        let id = wire.start(&session, text).await;
        let read = wire.expect("fs/read_text_file").await;
        let error = json!({"code": -32002, "message": "Not found"});
        wire.write(json!({"id": read["id"], "error": error})).await;
        assert_eq!(
            wire.until(id).await.0["error"],
            json!({"code": -32603, "message": message})
        );
    }
}
