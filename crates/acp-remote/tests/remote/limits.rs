//! Sizes, counts, times and slow readers.

use std::io::ErrorKind;
use std::time::Duration;

use acp_remote::{Limits, Token};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::raw::{self, BEARER, EVENTS, Http, JSON, Socket};
use crate::rig::*;

#[tokio::test]
async fn a_prompt_of_17_mib_passes_on_every_profile() {
    let mut rig = Rig::new(Limits::default()).await;
    let line = format!(
        "{{\"method\":\"_long\",\"params\":\"{}\"}}\n",
        "é".repeat(17 << 19)
    );
    let resuming = [Profile::WebSocket, Profile::Http1].map(|it| it.remote(rig.address));
    for remote in resuming
        .into_iter()
        .chain([Profile::Http2.remote(rig.address).without_resuming()])
    {
        let (mut client, mut agent) = rig.connect(&remote).await;
        client.output.write_all(line.as_bytes()).await.unwrap();
        assert!(agent.line().await.unwrap() == line);
        agent.output.write_all(line.as_bytes()).await.unwrap();
        assert!(client.line().await.unwrap() == line);
    }
}

#[tokio::test]
async fn a_message_over_the_limit_fails_its_call_alone_and_names_the_limit() {
    let mut rig = Rig::new(limits(|limits| limits.message_bytes = 1000)).await;
    let resuming = Profile::ALL.map(|it| it.remote(rig.address));
    for remote in resuming
        .into_iter()
        .chain([Profile::Http1.remote(rig.address).without_resuming()])
    {
        let (mut client, mut agent) = rig.connect(&remote).await;
        client
            .send(request(1, "_long", json!("x".repeat(1000))))
            .await;
        let refusal = client.next().await;
        client.send(request(2, "_short", json!({}))).await;
        assert_eq!(agent.next().await["id"], 2);
        agent.send(result(2, json!("x".repeat(1000)))).await;
        for (id, error) in [(1, refusal), (2, client.next().await)] {
            assert_eq!(error["id"], id);
            assert!(
                error["error"]["message"]
                    .as_str()
                    .unwrap()
                    .contains("1000 bytes"),
                "{error}"
            );
        }
        client.chat(&mut agent).await;
    }
}

#[tokio::test]
async fn a_plain_peer_is_told_the_size_limit() {
    let mut rig = Rig::new(limits(|limits| limits.message_bytes = 1000)).await;
    let (mut socket, _agent) = Socket::initialized(&mut rig, &[BEARER]).await;
    socket.send("x".repeat(1 << 20)).await;
    let (code, reason) = socket.closed().await;
    assert!(
        code == 1009 && reason.contains("1000 bytes"),
        "{code} {reason}"
    );

    let (http, mut agent) = Http::open(&mut rig).await;
    let response = http.send("POST", &[JSON], "x".repeat(1 << 20)).await;
    assert_eq!(response.status(), 413);
    assert!(raw::text(response).await.contains("1000 bytes"));
    http.post(
        &mut agent,
        update("s", "x".repeat(1000 - update("s", "").to_string().len())),
    )
    .await;
}

#[tokio::test]
async fn connections_are_counted_in_all_for_each_user_and_until_initialized() {
    let mut rig = Rig::new(limits(|limits| {
        (
            limits.connections,
            limits.connections_per_user,
            limits.uninitialized,
        ) = (3, 1, 1);
    }))
    .await;
    let remote = Profile::WebSocket.remote(rig.address);
    let ann = remote.clone().token(Token::new("user:ann").unwrap());
    let refused = async |remote, why| {
        let error = refusal(remote).await.to_string();
        assert!(error.contains(why), "{error}");
    };

    let (mut client, mut agent) = rig.connect(&ann).await;
    refused(&ann, "1 connections for one user").await;
    let mut silent = End::new(remote.connect().await.unwrap());
    refused(&remote, "1 connections that are not initialized").await;
    silent.send(initialize()).await;
    let _second = rig.welcome().await;
    silent.next().await;
    let _third = rig.connect(&remote).await;
    refused(&remote, "3 connections").await;

    client.chat(&mut agent).await;
    drop(agent);
    assert_eq!(client.line().await.unwrap(), "");
    rig.connect(&ann).await;
}

#[tokio::test]
async fn streams_are_counted() {
    let mut rig = Rig::new(limits(|limits| limits.streams = 1)).await;
    let (http, _agent) = Http::open(&mut rig).await;
    let _open = (
        http.stream(None).await,
        http.stream(Some("a")).await,
        http.stream(Some("a")).await,
    );
    let response = http
        .send("GET", &[EVENTS, ("acp-session-id", "b")], "")
        .await;
    assert_eq!(response.status(), 429);
}

#[tokio::test]
async fn silent_and_abandoned_connections_expire() {
    let mut rig = Rig::new(limits(|limits| {
        limits.initialize_timeout = Duration::from_secs(3);
        limits.resume_grace = Duration::from_secs(2);
    }))
    .await;
    let (http, mut abandoned) = Http::open(&mut rig).await;
    let mut silent = Socket::open(rig.address, &[BEARER]).await.unwrap();
    let unanswered = raw::send(rig.address, "POST", &[BEARER, JSON], initialize()).await;
    assert_eq!(unanswered.status(), 504);
    assert!(
        silent
            .closed()
            .await
            .1
            .contains("`initialize` did not succeed")
    );
    assert_eq!(
        abandoned.line().await.unwrap_err().kind(),
        ErrorKind::TimedOut
    );
    assert_eq!(http.send("GET", &[EVENTS], "").await.status(), 404);
}

/// A long replay is the same: far more than any queue holds, ahead of a reader that starts late.
#[tokio::test]
async fn a_slow_reader_slows_its_own_sender_and_loses_nothing() {
    let mut rig = Rig::new(Limits::default()).await;
    let line = |number: usize| format!("{{\"method\":\"_n\",\"params\":\"{number:8000}\"}}\n");
    for remote in Profile::every(rig.address) {
        let (mut slow, mut its_agent) = rig.connect(&remote).await;
        let mut sent = 0;
        let patience = Duration::from_millis(300);
        while timeout(patience, its_agent.output.write_all(line(sent).as_bytes()))
            .await
            .is_ok()
        {
            sent += 1;
            assert!(
                sent < 8000,
                "64 MB were taken for a reader that does not read"
            );
        }
        let (mut other, mut agent) = rig.connect(&remote).await;
        other.chat(&mut agent).await;

        let rest = async {
            for number in sent..sent + 1100 {
                its_agent
                    .output
                    .write_all(line(number).as_bytes())
                    .await
                    .unwrap();
            }
        };
        let all = async {
            for number in 0..sent + 1100 {
                assert!(slow.line().await.unwrap() == line(number));
            }
        };
        tokio::join!(rest, all);
    }
}
