//! Transports of whole messages, and the tap.

use acp_peer::{Closed, Config, Transport};
use futures_channel::mpsc;
use futures_util::{SinkExt, StreamExt};

use crate::rig::{Journal, outcome, start, text};

#[tokio::test(start_paused = true)]
async fn lines_carry_one_message_a_string() {
    let (mut to_peer, input) = mpsc::channel(0);
    let (output, mut from_peer) = mpsc::channel(0);
    let (peer, _journal) = start(Transport::lines(input, output), Config::new());
    let big = "x".repeat(200_000);

    for text in ["a", &big] {
        let head = "{\n \"jsonrpc\": \"2.0\",\n \"id\": 1,\n \"method\": \"echo\"";
        to_peer
            .send(format!(
                "{head},\n \"params\": {{\"text\": \"{text}\"}}\n}}\n"
            ))
            .await
            .unwrap();
    }
    drop(to_peer);
    for text in ["a", &big] {
        let expected = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"text":"{text}"}}}}"#);
        assert_eq!(from_peer.next().await, Some(expected));
    }
    assert_eq!(from_peer.next().await, None);
    peer.closed().await;
}

#[tokio::test(start_paused = true)]
async fn the_tap_sees_each_line_in_both_directions() {
    let (near, far) = Transport::pair();
    let (seen, tapped) = (Journal::new(), Journal::new());
    let near = [seen.clone(), tapped.clone()]
        .into_iter()
        .fold(near, |near, journal| {
            near.tap(move |way, line| {
                journal.add(format!("{way:?} {}", str::from_utf8(line).unwrap()))
            })
        });
    let (peer, _journal) = start(near, Config::new());
    start(far, Config::new());

    peer.notify(text("a")).await.unwrap();
    assert_eq!(outcome(peer.request(text("b"))).await, "b");
    let expected = [
        r#"Outgoing {"jsonrpc":"2.0","method":"log","params":{"text":"a"}}"#,
        r#"Outgoing {"jsonrpc":"2.0","id":0,"method":"echo","params":{"text":"b"}}"#,
        r#"Incoming {"jsonrpc":"2.0","id":0,"result":{"text":"b"}}"#,
    ];
    assert_eq!([seen.entries(), tapped.entries()], [expected, expected]);
}

#[tokio::test(start_paused = true)]
async fn a_sink_whose_other_end_has_left_is_a_broken_pipe() {
    let (_to_peer, input) = mpsc::channel(0);
    let (peer, _journal) = start(Transport::lines(input, mpsc::channel(0).0), Config::new());
    peer.notify(text("a")).await.unwrap();
    let Closed::OutputFailed(error) = peer.closed().await else {
        panic!("the output did not fail")
    };
    assert_eq!(error.kind(), std::io::ErrorKind::BrokenPipe);
}
