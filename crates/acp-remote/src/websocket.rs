//! Carries a connection on one WebSocket, at either end.

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
pub(crate) use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::failure::Failure;
use crate::pipe::{BATCH_BYTES, Lease};
use crate::pulse::{Watched, Writes};
use crate::sse::number;

type Socket = WebSocketStream<Watched<TokioIo<Upgraded>>>;

/// How long the other end gets to read a close frame and answer it.
const CLOSING: Duration = Duration::from_secs(2);
const NORMAL: u16 = 1000;
/// The code of a close frame that has none.
const NO_CODE: u16 = 1005;

/// Runs until the connection is over, or the socket is. In the second case it gives the reason, and
/// a connection that resumes lives on. `received` is what this end said in its handshake.
pub(crate) async fn carry(socket: Upgraded, role: Role, lease: Lease, received: u64) -> Failure {
    let pipe = lease.pipe.clone();
    let limits = &pipe.limits;
    let config = WebSocketConfig::default()
        // A server has thousands of these, and reads little.
        .read_buffer_size(if role == Role::Server {
            4 << 10
        } else {
            32 << 10
        })
        .write_buffer_size(BATCH_BYTES)
        .max_write_buffer_size(8 * BATCH_BYTES)
        .max_message_size(Some(limits.message_bytes))
        .max_frame_size(Some(limits.message_bytes));
    let socket = Watched::new(TokioIo::new(socket), pipe.pulse.clone(), Writes::Unblocked);
    let socket = WebSocketStream::from_raw_socket(socket, role, Some(config)).await;
    let (mut sink, mut stream) = socket.split();
    let resumes = pipe.state().resumes();

    let ended = tokio::select! {
        biased;
        ended = read(&mut stream, &lease, resumes.then_some(received)) => ended,
        ended = write(&mut sink, &lease, resumes) => ended,
        () = lease.revoked() => Ok(()),
        () = pipe.pulse.silent(limits.silence) => Err(Failure::silent(limits.silence)),
    };
    if let Err(failure) = &ended
        && (!resumes || failure.is_final())
    {
        pipe.fail(failure.clone());
    }
    drop(lease);

    let (failure, is_over) = {
        let state = pipe.state();
        (state.failure(), state.is_over())
    };
    if is_over || !resumes {
        let failure = failure.filter(|it| it.kind != std::io::ErrorKind::BrokenPipe);
        let socket = stream.reunite(sink).expect("they are halves of one socket");
        let _ = timeout(CLOSING, Box::pin(close(socket, failure))).await;
        if !resumes {
            pipe.hang_up();
        }
    }
    ended
        .err()
        .unwrap_or_else(|| Failure::lost("the socket was closed"))
}

async fn read(
    stream: &mut SplitStream<Socket>,
    lease: &Lease,
    mut received: Option<u64>,
) -> Result<(), Failure> {
    let pipe = &lease.pipe;
    while let Some(message) = stream.next().await {
        match (message.map_err(failure)?, &mut received) {
            (Message::Text(text), Some(received)) => {
                *received += 1;
                pipe.receive(*received, text.as_bytes())?;
            }
            (Message::Text(text), None) => _ = pipe.deliver(text.as_bytes()).await,
            (Message::Binary(bytes), Some(_)) => {
                if let Some(number) = bytes.strip_prefix(b"ack ").and_then(number) {
                    pipe.acknowledged(number)?;
                }
            }
            (Message::Close(frame), _) => {
                let code = frame.as_ref().map_or(NO_CODE, |frame| frame.code.into());
                if received.is_none() && matches!(code, NORMAL | NO_CODE) {
                    pipe.hang_up();
                    return Ok(());
                }
                let reason = frame.as_ref().map_or("", |frame| &frame.reason);
                return Err(Failure::from_close(code, reason));
            }
            _ => {}
        }
    }
    Err(Failure::lost("the socket was closed"))
}

async fn write(
    sink: &mut SplitSink<Socket, Message>,
    lease: &Lease,
    resumes: bool,
) -> Result<(), Failure> {
    let mut timer = lease.ping_timer();
    while let Some(batch) = lease.next_or_ping(&mut timer).await {
        if batch.ping {
            sink.feed(Message::Ping(Bytes::new()))
                .await
                .map_err(failure)?;
        }
        if let Some(number) = batch.ack {
            let ack = Message::Binary(format!("ack {number}").into());
            sink.feed(ack).await.map_err(failure)?;
        }
        for message in batch.messages {
            if message.is_empty() && !resumes {
                // The plain transport cannot end one direction alone. The close frame is
                // answered behind whatever is still on its way here.
                sink.send(close_frame(None)).await.map_err(failure)?;
                lease.pipe.pulse.beat();
                lease.pipe.pulse.silent(CLOSING).await;
                return Ok(());
            }
            for frame in frames(message) {
                sink.feed(frame).await.map_err(failure)?;
            }
        }
        sink.flush().await.map_err(failure)?;
    }
    Ok(())
}

/// A long message goes in pieces, so that no buffer grows to its size, and pongs can pass it.
fn frames(mut message: Bytes) -> impl Iterator<Item = Message> {
    let mut kind = Some(Data::Text);
    std::iter::from_fn(move || {
        let opcode = OpCode::Data(kind?);
        let is_last = message.len() <= BATCH_BYTES;
        let piece = match is_last {
            true => std::mem::take(&mut message),
            false => message.split_to(BATCH_BYTES),
        };
        kind = (!is_last).then_some(Data::Continue);
        Some(Message::Frame(Frame::message(piece, opcode, is_last)))
    })
}

fn close_frame(failure: Option<Failure>) -> Message {
    let code = failure.as_ref().map_or(NORMAL, Failure::close_code).into();
    let mut reason = failure.map(|it| it.message).unwrap_or_default();
    // A control frame holds 125 bytes, two of them the code.
    while reason.len() > 123 {
        reason.pop();
    }
    let reason = reason.into();
    Message::Close(Some(CloseFrame { code, reason }))
}

/// Says why, then reads on until the other end hangs up: closing a socket with unread input resets
/// it, which could destroy the reason on its way.
async fn close(mut socket: Socket, failure: Option<Failure>) {
    let _ = socket.feed(close_frame(failure)).await;
    let _ = socket.flush().await;
    let socket = socket.get_mut();
    let _ = socket.shutdown().await;
    let _ = tokio::io::copy(socket, &mut tokio::io::sink()).await;
}

fn failure(error: Error) -> Failure {
    use tokio_tungstenite::tungstenite::error::{CapacityError, ProtocolError};
    match error {
        Error::Capacity(CapacityError::MessageTooLong { max_size, .. }) => {
            Failure::too_large(max_size)
        }
        Error::Protocol(ProtocolError::ResetWithoutClosingHandshake) => {
            Failure::lost("the socket was cut")
        }
        // Its text would quote the message.
        Error::Utf8(_) => Failure::protocol("a text message is not UTF-8"),
        Error::Io(error) => Failure::from_error(&error),
        error => Failure::from_error(&error),
    }
}
