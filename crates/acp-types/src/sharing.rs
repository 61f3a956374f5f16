//! The `_meta` with which `acp-agent` and `acp-client` speak of shared sessions. The wire forms are
//! documented in `docs/sharing.md`; this module is no part of the API.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::v1::{AgentCapabilities, ClientCapabilities, SessionInfoUpdate, SessionUpdate};
use crate::{RpcError, v1::StopReason};

/// The key in the `_meta` of either side's capabilities.
pub const SHARING: &str = "acp-rs/sharing";
/// The key in the `_meta` of a `session_info_update`.
pub const TURN: &str = "acp-rs/turn";
/// The key in an error's `data`.
pub const LEASED: &str = "acp-rs/leased";

/// Says that the agent's sessions outlive a connection, and can have several at once.
pub fn announce(agent: &mut AgentCapabilities) {
    let meta = agent.meta.get_or_insert_default();
    meta.insert(SHARING.into(), json!({ "version": 1 }));
}

/// Whether the agent shares its sessions, in the version that this release knows.
pub fn is_announced(agent: &AgentCapabilities) -> bool {
    let sharing = agent.meta.as_ref().and_then(|meta| meta.get(SHARING));
    sharing.is_some_and(|sharing| sharing["version"] == 1)
}

/// Asks for the questions of every turn, whoever prompted it.
pub fn ask_for_all_questions(client: &mut ClientCapabilities) {
    let meta = client.meta.get_or_insert_default();
    meta.insert(SHARING.into(), json!({ "questions": "all" }));
}

/// Whether the client asked for the questions of every turn.
pub fn wants_all_questions(client: &ClientCapabilities) -> bool {
    let sharing = client.meta.as_ref().and_then(|meta| meta.get(SHARING));
    sharing.is_some_and(|sharing| sharing["questions"] == "all")
}

/// What a client hears of a turn, where its own requests do not tell it.
#[derive(Clone, Debug, PartialEq)]
pub enum TurnMarker {
    /// A turn that this client did not prompt has begun.
    Started,
    /// Someone else has cancelled the running turn, which may be this client's own.
    Cancelled,
    /// The turn that `Started` announced is over.
    Ended(Result<StopReason, RpcError>),
}

impl TurnMarker {
    /// The marker that an update carries, if any.
    pub fn of(update: &SessionUpdate) -> Option<Self> {
        let SessionUpdate::SessionInfoUpdate(info) = update else {
            return None;
        };
        Self::read(info.meta.as_ref()?.get(TURN)?)
    }

    /// An end that gives no readable reason is still an end.
    fn read(marker: &Value) -> Option<Self> {
        match marker["state"].as_str()? {
            "started" => Some(Self::Started),
            "cancelled" => Some(Self::Cancelled),
            "ended" if marker["error"].is_null() => {
                let reason = StopReason::deserialize(&marker["stopReason"]);
                Some(Self::Ended(Ok(reason.unwrap_or(StopReason::EndTurn))))
            }
            "ended" => {
                let error = RpcError::deserialize(&marker["error"]);
                let error = error.unwrap_or_else(|_| RpcError::internal("The turn failed"));
                Some(Self::Ended(Err(error)))
            }
            _ => None,
        }
    }

    /// The update that carries this marker and changes nothing else.
    pub fn to_update(&self) -> SessionUpdate {
        let marker = match self {
            Self::Started => json!({ "state": "started" }),
            Self::Cancelled => json!({ "state": "cancelled" }),
            Self::Ended(Ok(reason)) => json!({ "state": "ended", "stopReason": reason }),
            Self::Ended(Err(error)) => json!({ "state": "ended", "error": error }),
        };
        let mut info = SessionInfoUpdate::new();
        let meta = info.meta.get_or_insert_default();
        meta.insert(TURN.into(), marker);
        info.into()
    }
}

/// The error for a session whose lease another process holds, for at most `left` if it has died.
pub fn leased(message: impl Into<String>, left: Duration) -> RpcError {
    let millis = u64::try_from(left.as_millis()).unwrap_or(u64::MAX);
    RpcError::internal(message).with_data(json!({ LEASED: { "retryAfterMs": millis } }))
}

/// How long to wait before trying again, if the error is one from [`leased`].
pub fn retry_after(error: &RpcError) -> Option<Duration> {
    let millis = error.data()?[LEASED]["retryAfterMs"].as_u64()?;
    Some(Duration::from_millis(millis))
}
