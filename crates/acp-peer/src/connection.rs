//! The life of a connection: its three tasks, and the order in which it ends.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::panic::start_task;
use crate::peer::PeerState;
use crate::reader::Reader;
use crate::{Error, Handler, Transport};

/// How long input is still read after the output has failed. A process that crashed may have
/// written its last responses just before.
const LAST_WORDS: Duration = Duration::from_millis(250);

/// Why a connection ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Closed {
    /// This end closed it.
    Locally,
    /// The input ended: the other end hung up.
    InputEnded,
    /// Reading failed.
    InputFailed(Arc<io::Error>),
    /// Writing failed, most often because the other end has gone.
    OutputFailed(Arc<io::Error>),
}

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Locally => f.write_str("this end closed the connection"),
            Self::InputEnded => f.write_str("the other end closed the connection"),
            Self::InputFailed(error) => write!(f, "reading failed: {error}"),
            Self::OutputFailed(error) => write!(f, "writing failed: {error}"),
        }
    }
}

pub(crate) fn spawn(state: Arc<PeerState>, transport: Transport, handler: Box<dyn Handler>) {
    let Transport {
        input, output, tap, ..
    } = transport;
    let reader = Reader::new(state.clone(), input, tap.clone(), handler);
    let (fail, failure) = oneshot::channel();
    let writing = state.clone();
    let writer = start_task(Box::pin(async move {
        if let Err(error) = writing.outbox.write_to(output, tap).await {
            let _ = fail.send(error);
        }
    }));
    start_task(Box::pin(state.lane.clone().run()));
    start_task(Box::pin(Connection { state, writer }.run(reader, failure)));
}

struct Connection {
    state: Arc<PeerState>,
    writer: JoinHandle<()>,
}

impl Connection {
    async fn run(mut self, mut reader: Reader, mut failure: oneshot::Receiver<io::Error>) {
        let state = self.state.clone();
        let limits = &state.config.limits;
        let closed = tokio::select! {
            biased;
            () = state.close_requested.notified() => Closed::Locally,
            result = reader.run() => match result {
                Ok(()) => Closed::InputEnded,
                Err(error) => Closed::InputFailed(error.into()),
            },
            _ = &mut self.writer => {
                state.outbox.seal();
                let error = failure.try_recv().unwrap_or(io::ErrorKind::BrokenPipe.into());
                Closed::OutputFailed(error.into())
            }
        };
        tracing::debug!(why = %closed, "closing");
        state.why_closing.get_or_init(|| closed.clone());
        state.outgoing.close();
        reader.begin_closing();

        let has_input_ended = matches!(closed, Closed::InputEnded | Closed::InputFailed(_));
        let flushed = Notify::new();
        let end_input = async {
            let patience = async {
                match closed {
                    Closed::Locally => {
                        flushed.notified().await;
                        sleep(limits.grace).await;
                    }
                    _ => sleep(LAST_WORDS).await,
                }
            };
            if !has_input_ended {
                tokio::select! {
                    biased;
                    () = patience => {}
                    _ = reader.run() => {}
                }
            }
            reader.end_calls();
        };
        let end_output = async {
            if has_input_ended {
                state.lane.drain(limits.grace).await;
            }
            let _ = timeout(limits.grace, state.incoming.settled()).await;
            state.incoming.give_up(&state.outbox);
            state.outbox.seal();
            self.flush().await;
            flushed.notify_one();
        };
        tokio::join!(biased; end_input, end_output);

        drop(reader);
        if !has_input_ended {
            state.lane.drain(limits.grace).await;
        }
        state.closed.send_replace(Some(closed));
        // A slow handler keeps its notifications, but it cannot hold a caller forever.
        state.lane.drain(limits.stall).await;
        state.lane.fail_fences(&Error::stalled());
    }

    /// Waits for the writer for as long as the other end keeps reading.
    async fn flush(&mut self) {
        while !self.writer.is_finished() {
            let before = self.state.outbox.progress();
            let _ = timeout(self.state.config.limits.grace, &mut self.writer).await;
            if self.state.outbox.progress() == before {
                return self.writer.abort();
            }
        }
    }
}

/// Also runs when the runtime shuts down, so that a caller on another one is not left waiting.
impl Drop for Connection {
    fn drop(&mut self) {
        let state = &self.state;
        self.writer.abort();
        state.outbox.seal();
        state.outgoing.close();
        state.outgoing.take_all().for_each(drop);
        state.lane.fail_fences(&Error::closed());
        state.lane.finish();
        state
            .closed
            .send_modify(|closed| _ = closed.get_or_insert(Closed::Locally));
    }
}
