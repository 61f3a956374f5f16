//! Outages, silence, the end of a connection, and the extension's wire form.

use std::io::ErrorKind;
use std::time::Duration;

use acp_agent::v1::StopReason;
use acp_remote::{Endpoint, Limits, LinkEvent};
use futures_util::SinkExt;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::tungstenite::Message;

use crate::agent;
use crate::network::{Network, Plan, Weather};
use crate::raw::{self, BEARER, EVENTS, Events, JSON, Socket};
use crate::rig::*;

const ID: &str = "0123456789abcdef0123456789abcdef";

fn offer(attempt: u64, received: u64) -> String {
    format!("version=1, id={ID}, attempt={attempt}, received={received}, window=100, size=1000")
}

#[tokio::test]
async fn a_turn_runs_on_through_an_outage_and_the_app_is_told() {
    for profile in Profile::ALL {
        let endpoint = Endpoint::new(token(), |transport, _| agent::server().serve(transport));
        let network = Network::to(listen(&endpoint).await, Plan::default()).await;
        let (remote, mut events) = watched(profile.remote(network.address));
        let transport = remote.connect().await.unwrap();
        let outage = transport.outage.clone().unwrap();
        let (connector, mut heard) = agent::connector();
        let agent = connector.connect(transport).await.unwrap();
        let session = agent.new_session(agent::new_session()).await.unwrap();

        network.set(Weather::Down);
        assert!(matches!(
            soon(events.recv()).await,
            Some(LinkEvent::Down { .. })
        ));
        assert!(outage.borrow().is_some());
        let turn = session.prompt("one ask two");
        network.set(Weather::Fine);
        assert_eq!(soon(turn).await.unwrap().stop_reason, StopReason::EndTurn);
        assert_eq!(events.recv().await, Some(LinkEvent::Back));
        assert!(outage.borrow().is_none());
        for word in ["one", "?", "two"] {
            assert_eq!(heard.recv().await.unwrap(), word);
        }
    }
}

#[tokio::test]
async fn both_ends_give_up_after_the_grace_period_and_say_why() {
    let limits = limits(|limits| limits.resume_grace = Duration::from_secs(2));
    let trials = Profile::ALL.map(async |profile| {
        let mut rig = Rig::new(limits.clone()).await;
        let network = Network::to(rig.address, Plan::default()).await;
        let (remote, mut events) = watched(profile.remote(network.address).limits(limits.clone()));
        let (mut client, mut agent) = rig.connect(&remote).await;
        network.set(Weather::Down);
        let error = client.line().await.unwrap_err();
        assert!(
            error.to_string().starts_with("the link was down for 2s: "),
            "{error}"
        );
        assert!(matches!(events.recv().await, Some(LinkEvent::Down { .. })));
        assert!(matches!(events.recv().await, Some(LinkEvent::Lost { .. })));
        assert_eq!(agent.line().await.unwrap_err().kind(), ErrorKind::TimedOut);
    });
    futures_util::future::join_all(trials).await;
}

#[tokio::test]
async fn an_open_call_fails_at_once_when_the_server_has_forgotten_the_connection() {
    for profile in Profile::ALL {
        let (ended, mut ends) = tokio::sync::mpsc::unbounded_channel();
        let handler = move |transport, _| {
            let ended = ended.clone();
            async move {
                ended
                    .send(agent::server().serve(transport).await)
                    .or(Ok(()))
            }
        };
        let forgetful = limits(|limits| limits.resume_grace = Duration::from_secs(2));
        let endpoint = Endpoint::new(token(), handler).limits(forgetful);
        let network = Network::to(listen(&endpoint).await, Plan::default()).await;
        let (remote, mut events) = watched(profile.remote(network.address));
        let (connector, mut heard) = agent::connector();
        let agent = connector
            .connect(remote.connect().await.unwrap())
            .await
            .unwrap();
        let session = agent.new_session(agent::new_session()).await.unwrap();
        let turn = session.prompt("begun wait");
        soon(heard.recv()).await;
        network.set(Weather::Down);
        soon(ends.recv()).await;
        network.set(Weather::Fine);
        soon(turn).await.unwrap_err();
        events.recv().await;
        let Some(LinkEvent::Lost { reason, .. }) = events.recv().await else {
            panic!()
        };
        assert!(reason.contains("no longer has the connection"), "{reason}");
    }
}

#[tokio::test]
async fn a_dead_socket_that_looks_open_is_replaced() {
    for profile in Profile::ALL {
        let mut rig = Rig::new(brisk()).await;
        let network = Network::to(rig.address, Plan::default()).await;
        let (remote, mut events) = watched(profile.remote(network.address).limits(brisk()));
        let (mut client, mut agent) = rig.connect(&remote).await;
        network.set(Weather::Silent);
        assert!(matches!(
            soon(events.recv()).await,
            Some(LinkEvent::Down { .. })
        ));
        network.set(Weather::Fine);
        client.chat(&mut agent).await;
    }
}

#[tokio::test]
async fn pings_pass_a_handler_that_does_not_read() {
    let limits = limits(|limits| {
        limits.resume_bytes = 1000;
        limits.ping = Duration::from_millis(100);
        limits.silence = Duration::from_secs(3);
    });
    let trials = Profile::ALL.map(async |profile| {
        let mut rig = Rig::new(limits.clone()).await;
        let (remote, mut events) = watched(profile.remote(rig.address).limits(limits.clone()));
        let (mut client, mut agent) = rig.connect(&remote).await;
        let long = update("s", "x".repeat(1 << 20));
        client.send(long.clone()).await;
        let waited = tokio::time::timeout(limits.silence * 2, events.recv()).await;
        assert!(waited.is_err(), "{waited:?}");
        assert_eq!(agent.next().await, long);
    });
    futures_util::future::join_all(trials).await;
}

#[tokio::test]
async fn an_idle_websocket_is_pinged_and_dropped_when_no_pong_comes() {
    let mut rig = Rig::new(limits(|limits| {
        limits.ping = Duration::from_millis(100);
        limits.silence = Duration::from_secs(3);
    }))
    .await;
    let (mut socket, mut agent) = Socket::initialized(&mut rig, &[BEARER]).await;
    assert!(socket.frame().await.is_ping());
    assert_eq!(agent.line().await.unwrap_err().kind(), ErrorKind::TimedOut);
}

#[tokio::test]
async fn closing_the_output_lets_the_last_answers_through() {
    for profile in Profile::ALL {
        let mut rig = Rig::new(Limits::default()).await;
        let (remote, mut events) = watched(profile.remote(rig.address));
        let (mut client, mut agent) = rig.connect(&remote).await;
        client
            .output
            .write_all(b"\r\n{\"a\":\r1}\r\n{\"b\":\"\xff\"}")
            .await
            .unwrap();
        client.output.shutdown().await.unwrap();
        assert_eq!(agent.line().await.unwrap(), "{\"a\": 1}\n");
        assert_eq!(agent.next().await, json!({"b": "\u{fffd}"}));
        assert_eq!(agent.line().await.unwrap(), "");
        agent.send(update("s", "last words")).await;
        drop((agent, remote));
        assert_eq!(client.next().await, update("s", "last words"));
        assert_eq!(client.line().await.unwrap(), "");
        assert_eq!(soon(events.recv()).await, None);
    }
}

#[tokio::test]
async fn either_end_can_close_on_every_profile() {
    let mut rig = Rig::new(Limits::default()).await;
    for remote in Profile::every(rig.address) {
        let (mut client, mut agent) = rig.connect(&remote).await;
        client.send(update("s", 1)).await;
        drop(client);
        assert_eq!(agent.next().await, update("s", 1));
        assert_eq!(agent.line().await.unwrap(), "");

        let (mut client, mut agent) = rig.connect(&remote).await;
        agent.send(update("s", 2)).await;
        drop(agent);
        assert_eq!(client.next().await, update("s", 2));
        assert_eq!(client.line().await.unwrap_or_default(), "");
    }
}

#[tokio::test]
async fn a_shutdown_refuses_newcomers_and_lets_a_turn_end() {
    for profile in Profile::ALL {
        let mut rig = Rig::new(Limits::default()).await;
        let remote = profile.remote(rig.address);
        let (mut client, mut agent) = rig.connect(&remote).await;
        let (drained, drain) = tokio::sync::oneshot::channel::<()>();
        let turn = async {
            assert!(refusal(&remote).await.to_string().contains("shutting down"));
            client.chat(&mut agent).await;
            drop(drained);
            assert_eq!(agent.line().await.unwrap(), "");
            agent.send(update("s", "goodbye")).await;
            drop(agent);
            assert_eq!(client.next().await, update("s", "goodbye"));
        };
        soon(async { tokio::join!(biased; rig.endpoint.shutdown(drain), turn) }).await;
    }
}

#[tokio::test]
async fn the_websocket_form_of_version_1_is_kept() {
    let mut rig = Rig::new(Limits::default()).await;
    let (old, mut agent) =
        Socket::initialized(&mut rig, &[BEARER, ("acp-resume", &offer(1, 0))]).await;
    let ours = format!("version=1, id={ID}, attempt=1, received=0, window=262144, size=67108864");
    assert_eq!(old.1["acp-resume"], ours);
    agent.send(update("s", 2)).await;

    let address = rig.address;
    let resume = async |attempt, received| {
        let offer = offer(attempt, received);
        Socket::open(
            address,
            &[BEARER, ("acp-connection-id", ID), ("acp-resume", &offer)],
        )
        .await
    };
    let mut socket = resume(3, 1).await.unwrap();
    assert!(
        socket.1["acp-resume"]
            .to_str()
            .unwrap()
            .contains("received=1,")
    );
    assert_eq!(socket.frame().await, Message::binary("ack 1"));
    assert_eq!(socket.next().await, update("s", 2));
    assert_eq!(
        resume(2, 0).await.err(),
        Some(409),
        "a late attempt changes nothing"
    );
    socket.0.send(Message::binary("ack 2")).await.unwrap();
    socket.send(update("s", 3)).await;
    assert_eq!(agent.next().await, update("s", 3));

    assert_eq!(
        resume(4, 1).await.err(),
        Some(410),
        "message 2 is no longer kept"
    );
    assert_eq!(
        agent.line().await.unwrap_err().kind(),
        ErrorKind::InvalidData
    );
    assert_eq!(resume(5, 2).await.err(), Some(404));
}

#[tokio::test]
async fn the_http_form_of_version_1_is_kept() {
    let mut rig = Rig::new(Limits::default()).await;
    let (address, named) = (rig.address, ("acp-connection-id", ID));
    for attempt in [1, 2] {
        let headers = [BEARER, JSON, ("acp-resume", &offer(attempt, 0))];
        assert_eq!(
            raw::send(address, "POST", &headers, initialize())
                .await
                .status(),
            202
        );
    }
    let mut agent = rig.welcome().await;
    let headers = [BEARER, EVENTS, named, ("acp-resume", &offer(3, 0))];
    let mut events = Events::new(raw::send(address, "GET", &headers, "").await);
    let answer = format!("id: 1\ndata: {}", result(0, json!({"protocolVersion": 1})));
    for block in [":", "event: ack\ndata: 1", &answer] {
        assert_eq!(events.block().await.unwrap(), block);
    }

    let post = async |first, body| {
        let lines = ("content-type", "application/x-ndjson");
        let headers = [
            BEARER,
            named,
            lines,
            ("acp-resume-first", first),
            ("acp-resume-ack", "1"),
        ];
        raw::send(address, "POST", &headers, body).await.status()
    };
    assert_eq!(post("2", "2\n3\n").await, 202);
    assert_eq!(post("3", "3\n4\n").await, 202);
    for number in 2..=4 {
        assert_eq!(agent.next().await, number);
    }
    assert_eq!(post("6", "6\n").await, 400);
    let close = "event: close\ndata: 1002 message 6 came in place of message 5";
    assert_eq!(events.block().await.unwrap(), close);
}

#[tokio::test]
async fn a_sender_that_ignores_the_window_is_ended() {
    let mut rig = Rig::new(Limits::default()).await;
    let (mut socket, _agent) =
        Socket::initialized(&mut rig, &[BEARER, ("acp-resume", &offer(1, 0))]).await;
    for _ in 0..2 {
        socket.send(update("s", "x".repeat(100))).await;
    }
    assert_eq!(
        socket.closed().await,
        (1002, "more than the window of 100 bytes was sent".into())
    );
}

#[tokio::test]
async fn an_offer_of_another_version_gets_the_plain_transport() {
    let mut rig = Rig::new(Limits::default()).await;
    let offer = offer(1, 0).replace("version=1", "version=2");
    let (socket, _) = Socket::initialized(&mut rig, &[BEARER, ("acp-resume", &offer)]).await;
    assert!(!socket.1.contains_key("acp-resume"));
}
