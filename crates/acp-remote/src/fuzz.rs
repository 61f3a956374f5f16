//! What must hold of the parsers for any input. The fuzz target `remote` calls these, and so does a
//! seeded test. This is no part of the API.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use serde_json::Value;

use crate::head::{Head, error_response};
use crate::headers::{Handshake, RESUME};
use crate::sse::{self, Decoder, Event};

/// Checks every parser on `input`. Its first two bytes give a piece size and a limit.
///
/// # Panics
///
/// If a property does not hold.
pub fn parsers(input: &[u8]) {
    if let [piece, limit, input @ ..] = input {
        events(input, usize::from(*piece) + 1, usize::from(*limit) * 4);
        handshake(input);
        head(input);
    }
}

/// The events before the first error, and whether there was one.
fn decode(input: &[u8], piece: usize, limit: usize) -> (Vec<Event>, bool) {
    let (mut decoder, mut events) = (Decoder::new(limit), Vec::new());
    for mut piece in input.chunks(piece) {
        loop {
            match decoder.next(&mut piece) {
                Ok(Some(event)) => events.push(event.clone()),
                Ok(None) => break,
                Err(_) => return (events, true),
            }
        }
    }
    (events, false)
}

/// The boundaries of reads change nothing, no event is over the limit, and what is written reads back.
fn events(input: &[u8], piece: usize, limit: usize) {
    let whole = decode(input, usize::MAX, limit);
    assert_eq!(decode(input, piece, limit), whole);
    assert!(whole.0.iter().all(|event| event.data.len() <= limit));

    let data: Vec<u8> = (input.iter().copied().filter(|byte| !b"\r\n".contains(byte))).collect();
    let (mut written, id) = (Vec::new(), Some(limit as u64));
    sse::write(&mut written, None, id, &data);
    let (kind, size) = (Vec::new(), data.len());
    assert_eq!(
        decode(&written, piece, size),
        (vec![Event { kind, id, data }], false)
    );
}

fn handshake(input: &[u8]) {
    let value = HeaderValue::from_maybe_shared(Bytes::copy_from_slice(input));
    let mut headers = HeaderMap::from_iter(value.map(|value| (RESUME, value)));
    if let Some(handshake) = Handshake::read(&headers) {
        handshake.write(&mut headers);
        assert_eq!(Handshake::read(&headers), Some(handshake));
    }
}

/// A head agrees with a full parser, and its id can be answered.
fn head(input: &[u8]) {
    let Some(head) = Head::parse(input) else {
        return;
    };
    let (subject, made) = (head.subject(), head.new_session());
    let Ok(full) = serde_json::from_slice::<Value>(input) else {
        return;
    };
    assert_eq!(head.is_response(), full["method"].is_null());
    for (found, path) in [
        (head.method(), "/method"),
        (subject.session, "/params/sessionId"),
        (subject.subagent, "/params/update/sessionId"),
        (made, "/result/sessionId"),
    ] {
        assert!(found.is_none_or(|found| full.pointer(path) == Some(&found.into())));
    }
    if let Some(id) = head.id() {
        let answer: Value = serde_json::from_str(&error_response(&id, 1, &id)).unwrap();
        assert_eq!(answer["id"], full["id"]);
    }
}

#[test]
fn the_parsers_hold_on_mangled_input() {
    let samples: [&[u8]; 3] = [
        b"\xef\xbb\xbfevent: ack\r\nid: 7\rdata: a\ndata\n\n: note\r\n\r\ndata:b\r\r",
        b"version=1, id=0123456789abcdef0123456789ABCDEF, attempt=1, received=2, window=3, size=4",
        br#"{"id":"\u0061","method":"m","params":{"sessionId":"s","update":{"sessionUpdate":"subagent_update","sessionId":"c"}}}"#,
    ];
    let kinds = decode(samples[0], 1, 9)
        .0
        .into_iter()
        .map(|it| (it.kind, it.id, it.data));
    let expected = [
        (b"ack".into(), Some(7), b"a\n".into()),
        (vec![], None, b"b".into()),
    ];
    assert_eq!(kinds.collect::<Vec<_>>(), expected);

    let mut random = fastrand::Rng::with_seed(1);
    for sample in samples.iter().cycle().take(6000) {
        let mut input = [&[random.u8(..9), random.u8(..)], *sample].concat();
        for _ in 0..random.u8(..4) {
            let at = random.usize(..input.len());
            input.splice(at..at + random.usize(..2), random.choice(*sample).copied());
        }
        parsers(&input);
    }
}
