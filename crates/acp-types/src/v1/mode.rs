//! An agent's ways of working, such as asking first or planning only.

use super::SessionId;
use crate::Meta;

method!("session/set_mode": SetSessionModeRequest -> SetSessionModeResponse);

id! {
    /// Names a mode within a session.
    pub struct SessionModeId;
}

object! {
    /// The modes of a session, and which is on.
    pub struct SessionModeState(
        /// The mode that is on.
        current_mode_id as "currentModeId": SessionModeId,
        /// The modes to pick from.
        available_modes as "availableModes": Vec<SessionMode> [lenient],
    ) {}

    /// One way of working.
    pub struct SessionMode(
        /// What `session/set_mode` calls it.
        id: SessionModeId,
        /// The label to show.
        name: String,
    ) {
        /// More about it, for the user.
        description: Option<String> [lenient],
    }

    /// `session/set_mode`: the client switches modes, also in the middle of a turn.
    pub struct SetSessionModeRequest(
        /// The session to switch.
        session_id as "sessionId": SessionId,
        /// One of the session's modes.
        mode_id as "modeId": SessionModeId,
    ) {}

    /// The mode was switched.
    pub struct SetSessionModeResponse() {}

    /// The agent switched modes on its own.
    pub struct CurrentModeUpdate(
        /// The mode that is on now.
        current_mode_id as "currentModeId": SessionModeId,
    ) {}
}
