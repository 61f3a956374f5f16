//! One turn of the mock, and what its commands share.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use acp_agent::{ErrorKind, Result, Turn};

use super::agent::{Mock, Session};

pub(super) struct Script<'a> {
    pub(super) mock: &'a Mock,
    pub(super) session: &'a Session,
    pub(super) turn: Turn,
    /// The turn's number in its session, from 1.
    pub(super) number: u64,
    ids: AtomicU32,
}

impl<'a> Script<'a> {
    pub(super) fn begin(mock: &'a Mock, session: &'a Session, turn: Turn) -> Result<Self> {
        let number = session.turns.last().unwrap_or(0) + 1;
        session.turns.replace([number])?;
        Ok(Self {
            mock,
            session,
            turn,
            number,
            ids: AtomicU32::new(1),
        })
    }

    /// An id such as `call-2-1`, unique in the session.
    pub(super) fn id(&self, kind: &str) -> String {
        format!("{kind}-{}-{}", self.number, self.ids.fetch_add(1, Relaxed))
    }

    pub(super) async fn line(&self, text: impl AsRef<str>) -> Result<()> {
        self.turn.say(format!("{}\n", text.as_ref())).await
    }
}

/// Says why a step came to nothing when the client or the user is the reason, and goes on.
pub(super) async fn excuse(turn: &Turn, step: Result<()>) -> Result<()> {
    use ErrorKind::{Decode, Rejected, Remote, Unsupported};
    match step {
        Err(error) if matches!(error.kind(), Unsupported | Rejected | Remote | Decode) => {
            turn.say(format!("Skipped: {error}.\n")).await
        }
        other => other,
    }
}
