//! The relay, between two raw ends.

use std::future::pending;
use std::time::Duration;

use acp_peer::relay::{Interceptor, Message, Relay, RelayHandle, Side, Verdict};
use acp_peer::{Closed, Limits, RpcError};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep, timeout};

use crate::rig::{Raw, idle, raw_end, text};

const SECOND: Duration = Duration::from_secs(1);

/// The relay, the client and the agent.
fn relayed(set_up: impl FnOnce(Relay) -> Relay) -> (RelayHandle, Raw, Raw) {
    let ((to_client, client), (to_agent, agent)) = (raw_end(), raw_end());
    (
        set_up(Relay::new(to_client, to_agent)).start(),
        client,
        agent,
    )
}

/// Does with each call what its method says.
fn by_method(message: &Message<'_>) -> Verdict {
    match message.method() {
        Some("answer") => Verdict::answer("from the relay"),
        Some("refuse") => Verdict::refuse(RpcError::invalid_params("No.")),
        Some("discard") => Verdict::discard(),
        Some("replace") => Verdict::replace(&json!({"method": "replaced"})),
        Some("panic") => panic!("in the interceptor"),
        Some("panic_later") => Verdict::later(async { panic!("in its future") }),
        Some("slow") => Verdict::later(async {
            sleep(SECOND).await;
            Verdict::pass()
        }),
        Some("hold" | "session/prompt" | "session/request_permission") => Verdict::later(pending()),
        Some("ask") => {
            let relay = message.relay().clone();
            Verdict::later(async move {
                match relay.request(Side::Client, text("May it?")).await {
                    Ok(answer) if answer.text == "yes" => Verdict::pass(),
                    _ => Verdict::refuse(RpcError::internal("Not allowed.")),
                }
            })
        }
        None if message
            .result::<String>()
            .is_ok_and(|text| text == "secret") =>
        {
            Verdict::answer("hidden")
        }
        _ => Verdict::pass(),
    }
}

fn intercepted() -> (RelayHandle, Raw, Raw) {
    relayed(|relay| relay.intercept(by_method))
}

async fn all_of(raw: &mut Raw) -> Vec<u8> {
    let mut bytes = Vec::new();
    raw.input.read_to_end(&mut bytes).await.unwrap();
    bytes
}

#[tokio::test(start_paused = true)]
async fn bytes_ids_and_noise_pass_unchanged_and_each_direction_ends_by_itself() {
    let sent = b"\xef\xbb\xbf{ \"id\" : 1.50, \"method\":\"\\u0061\" }\r\n\nnoise \xff\n";
    for (relay, mut client, mut agent) in [relayed(|relay| relay), intercepted()] {
        client.write(sent).await;
        client.hang_up().await;
        assert_eq!(all_of(&mut agent).await, sent);
        assert!(matches!(
            relay.ended(Side::Client).await,
            Closed::InputEnded
        ));

        agent.write(sent).await;
        agent.hang_up().await;
        assert_eq!(all_of(&mut client).await, sent);
        assert!(matches!(relay.ended(Side::Agent).await, Closed::InputEnded));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_slows_its_sender_and_not_the_other_direction() {
    let (_relay, mut client, mut agent) = intercepted();
    let mut sent = 0;
    while timeout(SECOND, agent.write(format!("{sent:063}\n")))
        .await
        .is_ok()
    {
        sent += 1;
        assert!(sent < 10_000, "the relay has no bound");
    }
    client.notify("session/cancel", "").await;
    assert_eq!(agent.receive().await["method"], "session/cancel");
    for n in 0..sent {
        assert_eq!(client.line().await, format!("{n:063}\n"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_interceptor_answers_changes_and_drops_and_its_panic_lets_nothing_through() {
    let (_relay, mut client, mut agent) = intercepted();
    for method in [
        "answer",
        "refuse",
        "panic",
        "panic_later",
        "discard",
        "replace",
    ] {
        client.send(json!({"id": method, "method": method})).await;
    }
    assert_eq!(agent.receive().await, json!({"method": "replaced"}));
    assert_eq!(client.receive().await["result"], "from the relay");
    for (id, code) in [
        ("refuse", -32602),
        ("panic", -32603),
        ("panic_later", -32603),
    ] {
        let response = client.receive().await;
        assert_eq!(
            (&response["id"], &response["error"]["code"]),
            (&json!(id), &json!(code))
        );
    }
    agent.send(json!({"id": 7, "result": "secret"})).await;
    assert_eq!(
        client.receive().await,
        json!({"jsonrpc": "2.0", "id": 7, "result": "hidden"})
    );
}

#[tokio::test(start_paused = true)]
async fn a_response_waits_behind_a_held_update_while_the_other_direction_goes_on() {
    let (_relay, mut client, mut agent) = intercepted();
    let began = Instant::now();
    agent.notify("slow", "").await;
    agent.send(json!({"id": 1, "result": {}})).await;
    agent.hang_up().await;
    client.notify("log", "").await;
    assert_eq!(agent.receive().await["method"], "log");
    assert!(began.elapsed() < SECOND);
    assert_eq!(client.receive().await["method"], "slow");
    assert_eq!(client.receive().await["id"], 1);
    assert_eq!(client.line().await, "");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_passes_held_messages_and_ends_the_request_that_it_names() {
    let (_relay, mut client, mut agent) = intercepted();
    let cancel = |id| json!({"method": "$/cancel_request", "params": {"requestId": id}});
    client.send(json!({"id": 2, "method": "hold"})).await;
    client.notify("log", "").await;
    client.send(cancel(1)).await;
    assert_eq!(agent.receive().await["params"]["requestId"], 1);
    client.send(cancel(2)).await;
    assert_eq!(client.receive().await["error"]["code"], -32800);
    assert_eq!(agent.receive().await["method"], "log");
}

#[tokio::test(start_paused = true)]
async fn a_turns_cancel_ends_its_held_prompts_and_questions_and_no_others() {
    let (_relay, mut client, mut agent) = intercepted();
    let about =
        |id, method, session| json!({"id": id, "method": method, "params": {"sessionId": session}});
    client.send(about(1, "session/prompt", "other")).await;
    client.send(about(2, "session/prompt", "s")).await;
    agent
        .send(about(3, "session/request_permission", "s"))
        .await;
    agent.send(json!({"id": 0, "result": {}})).await;
    idle().await;
    client
        .send(json!({"method": "session/cancel", "params": {"sessionId": "s"}}))
        .await;

    let answer = |id, result| json!({"jsonrpc": "2.0", "id": id, "result": result});
    assert_eq!(
        client.receive().await,
        answer(2, json!({"stopReason": "cancelled"}))
    );
    assert_eq!(client.receive().await, answer(0, json!({})));
    assert_eq!(agent.receive().await["method"], "session/cancel");
    assert_eq!(
        agent.receive().await,
        answer(3, json!({"outcome": {"outcome": "cancelled"}}))
    );
    assert!(timeout(SECOND, client.line()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn an_interceptor_asks_the_user_and_the_agent_never_sees_it() {
    let (_relay, mut client, mut agent) = intercepted();
    agent.send(json!({"id": 1, "method": "ask"})).await;
    let question = client.receive().await;
    client.answer(&question, "yes").await;
    assert_eq!(client.receive().await["method"], "ask");

    agent.send(json!({"id": 2, "method": "ask"})).await;
    let question = client.receive().await;
    agent
        .send(json!({"method": "$/cancel_request", "params": {"requestId": 2}}))
        .await;
    assert_eq!(
        client.receive().await["params"]["requestId"],
        question["id"]
    );
    assert_eq!(agent.receive().await["error"]["code"], -32800);
    client.answer(&question, "too late").await;

    agent.send(json!({"id": 3, "method": "ask"})).await;
    client.receive().await;
    client.hang_up().await;
    assert_eq!(agent.line().await, "");
}

#[tokio::test(start_paused = true)]
async fn what_is_held_is_bounded_and_given_up_after_its_sender_has_gone() {
    let mut limits = Limits::default();
    limits.backlog_bytes = 100_000;
    let (_relay, mut client, _agent) = relayed(|relay| relay.limits(limits).intercept(by_method));
    let mut sent = 0;
    while timeout(SECOND, client.notify("hold", "")).await.is_ok() {
        sent += 1;
        assert!(sent < 5000, "the queue has no bound");
    }

    let (relay, mut client, mut agent) = intercepted();
    client.send(json!({"id": 1, "method": "hold"})).await;
    client.hang_up().await;
    assert_eq!(client.receive().await["error"]["code"], -32800);
    assert_eq!(agent.line().await, "");
    relay.stop();
    assert!(matches!(relay.ended(Side::Agent).await, Closed::Locally));
    assert_eq!(client.line().await, "");
}

#[tokio::test(start_paused = true)]
async fn an_oversized_message_gets_its_caller_one_error_that_names_the_limit() {
    let mut limits = Limits::default();
    limits.line_bytes = 1000;
    let (_relay, mut client, mut agent) = relayed(|relay| relay.limits(limits));
    let big = "x".repeat(50_000);
    client
        .send(json!({"id": 1, "method": "any", "params": [big]}))
        .await;
    let mut errors = vec![client.receive().await];
    agent
        .write(format!(
            "{{\"result\":\"{big}\",\"id\":2}}\n{{\"id\":3,\"result\":\"{big}"
        ))
        .await;
    errors.extend([client.receive().await, client.receive().await]);
    for (error, id) in errors.iter().zip(1..) {
        assert_eq!(error["id"], Value::from(id));
        assert!(
            error["error"]["message"]
                .as_str()
                .unwrap()
                .contains("1000 bytes")
        );
    }
    agent.write("\"}\n").await;
    agent.hang_up().await;
    assert_eq!(client.line().await, "");
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_has_gone_closes_its_senders_pipe() {
    let (relay, client, mut agent) = relayed(|relay| relay);
    let Raw {
        input,
        output: _open,
    } = client;
    drop(input);
    agent.write("one\n").await;
    assert!(matches!(
        relay.ended(Side::Agent).await,
        Closed::OutputFailed(_)
    ));
    idle().await;
    assert!(agent.output.write_all(b"two\n").await.is_err());
}

#[tokio::test(start_paused = true)]
async fn an_interceptor_has_the_last_word_when_a_side_ends() {
    struct Farewell;
    impl Interceptor for Farewell {
        fn message(&mut self, _: &Message<'_>) -> Verdict {
            Verdict::pass()
        }

        fn ended(&mut self, _: Side, why: &Closed, relay: &RelayHandle) {
            let _ = relay.notify(Side::Client, &text(why.to_string()));
        }
    }
    let (_relay, mut client, mut agent) = relayed(|relay| relay.intercept(Farewell));
    agent.write("last").await;
    agent.hang_up().await;
    assert_eq!(client.line().await, "last\n");
    assert_eq!(
        client.receive().await["params"]["text"],
        "the other end closed the connection"
    );
}
