//! Puts the connection on the relay, with a tape on each direction.

use acp_peer::relay::{self, Interceptor, Message, Relay, RelayHandle, Verdict};
use acp_peer::{Closed, Transport};
use tokio::sync::oneshot;

use super::journal::{Journal, Tape};
use crate::Side;

/// The connection between the editor, on this process's own streams, and the agent.
pub(super) struct Connection {
    relay: RelayHandle,
    /// Fails once the relay has let go of both transports.
    released: oneshot::Receiver<()>,
}

impl Connection {
    /// Bytes go on as they come, without waiting for the end of a line.
    pub(super) fn start(agent: Transport, journal: &Journal) -> std::io::Result<Self> {
        let (_alive, released) = oneshot::channel();
        let tapes = Tapes {
            client: journal.tape(Side::Client),
            agent: journal.tape(Side::Agent),
            _alive,
        };
        let relay = Relay::new(Transport::stdio()?, agent)
            .verbatim()
            .intercept(tapes)
            .start();
        Ok(Self { relay, released })
    }

    /// Waits until the editor has the agent's last byte, then leaves the streams as they were found.
    pub(super) async fn finish(self) {
        self.relay.ended(relay::Side::Agent).await;
        self.relay.stop();
        let _ = self.released.await;
    }
}

struct Tapes {
    client: Tape,
    agent: Tape,
    _alive: oneshot::Sender<()>,
}

impl Tapes {
    fn of(&mut self, side: relay::Side) -> &mut Tape {
        match side {
            relay::Side::Client => &mut self.client,
            relay::Side::Agent => &mut self.agent,
        }
    }
}

impl Interceptor for Tapes {
    /// Noted before it is passed on, so an answer is never written ahead of its cause.
    fn message(&mut self, piece: &Message<'_>) -> Verdict {
        self.of(piece.from()).note(piece.bytes());
        Verdict::pass()
    }

    fn ended(&mut self, from: relay::Side, why: &Closed, _: &RelayHandle) {
        if let Closed::InputEnded | Closed::InputFailed(_) = why {
            self.of(from).end();
        }
    }
}
