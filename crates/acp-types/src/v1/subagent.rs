//! Child sessions, and the messages that sessions send each other.

use std::path::PathBuf;

use super::{ContentBlock, MessageId, SessionId, StopReason};
use crate::{Meta, Patch, RpcError};

bare_object! {
    /// Announces a child of the session that this is sent in, or changes what is known of it.
    pub struct SubagentUpdate(
        /// The child.
        session_id as "sessionId": SessionId,
    ) {
        /// A label for the user.
        title: Patch<String> [lenient],
        /// What the child is for.
        description: Patch<String> [lenient],
        /// What the client may do to the child.
        capabilities: Patch<SubagentSessionCapabilities> [lenient],
        /// What the child is doing.
        state: Patch<StateUpdate> [lenient],
        /// Its working folder, as an absolute path. Without one it has its parent's.
        cwd: Patch<PathBuf>,
        /// Its other root folders, as absolute paths. Without a list it has its parent's.
        additional_directories as "additionalDirectories": Patch<Vec<PathBuf>>,
        /// Custom data that is stored with the child.
        meta as "_meta": Patch<Meta> [lenient],
    }

    /// Announces a message from one session to another, or changes what is known of it.
    pub struct SessionMessage(
        /// The message's id in the session that this is sent in.
        message_id as "messageId": MessageId,
    ) {
        /// Who sent it.
        sender_session_id as "senderSessionId": Patch<SessionId> [lenient],
        /// Who it is for.
        recipient_session_id as "recipientSessionId": Patch<SessionId> [lenient],
        /// The id that the sender's session has for it.
        sender_message_id as "senderMessageId": Patch<MessageId> [lenient],
        /// The id that the recipient's session has for it.
        recipient_message_id as "recipientMessageId": Patch<MessageId> [lenient],
        /// The whole message, in place of what was streamed so far.
        content: Patch<Vec<ContentBlock>> [lenient],
        /// Custom data that is stored with the message.
        meta as "_meta": Patch<Meta> [lenient],
    }

    /// A child stopped because something failed.
    pub struct ErrorStopReason() {
        /// What failed.
        error: Option<RpcError> [lenient],
    }

    /// A child stopped for a reason that needs no details.
    pub struct PlainStopReason() {}
}

from! {
    |id: &str| -> Patch<SessionId> { Self::Set(id.into()) }
    |id: &str| -> Patch<MessageId> { Self::Set(id.into()) }
}

object! {
    /// One more piece of a message from one session to another.
    pub struct SessionMessageChunk(
        /// The message's id in the session that this is sent in.
        message_id as "messageId": MessageId,
        /// What to add at the end.
        content: ContentBlock,
    ) {}

    /// What a client may do to a child session. Each is allowed when present.
    pub struct SubagentSessionCapabilities() {
        /// It may send `session/cancel`.
        cancel: Option<SessionCancelCapabilities> [lenient],
    }

    /// Advertises `session/cancel` for a child.
    pub struct SessionCancelCapabilities() {}

    /// A child is at work.
    pub struct RunningStateUpdate() {}

    /// A child has stopped, and can be given more work.
    pub struct IdleStateUpdate() {
        /// Why it stopped, if the agent knows.
        stop_reason as "stopReason": Option<IdleStopReason> [inline],
    }

    /// A child waits for the user.
    pub struct RequiresActionStateUpdate() {}

    /// The agent has lost sight of a child.
    pub struct UnknownStateUpdate() {}
}

tagged_union! {
    /// What a child session is doing.
    pub enum StateUpdate by "state" {
        /// It is at work.
        Running(RunningStateUpdate) = "running",
        /// It has stopped.
        Idle(IdleStateUpdate) = "idle",
        /// It waits for the user.
        RequiresAction(RequiresActionStateUpdate) = "requires_action",
        /// The agent cannot tell. This is the protocol's own state `unknown`.
        Unobserved(UnknownStateUpdate) = "unknown",
    }

    /// Why a child stopped. A [`StopReason`] or an [`RpcError`] converts into it.
    pub enum IdleStopReason by "stopReason" {
        /// It finished.
        EndTurn(PlainStopReason) = "end_turn" [shared],
        /// Its model ran out of tokens.
        MaxTokens(PlainStopReason) = "max_tokens" [shared],
        /// It called its model as often as it may.
        MaxTurnRequests(PlainStopReason) = "max_turn_requests" [shared],
        /// It will not go on.
        Refusal(PlainStopReason) = "refusal" [shared],
        /// It was cancelled.
        Cancelled(PlainStopReason) = "cancelled" [shared],
        /// Something failed.
        Error(ErrorStopReason) = "error",
    }
}

from! {
    |error: RpcError| -> IdleStopReason { ErrorStopReason::new().error(error).into() }
    |reason: StopReason| -> IdleStopReason {
        let plain = PlainStopReason::new();
        match reason {
            StopReason::EndTurn => Self::EndTurn(plain),
            StopReason::MaxTokens => Self::MaxTokens(plain),
            StopReason::MaxTurnRequests => Self::MaxTurnRequests(plain),
            StopReason::Refusal => Self::Refusal(plain),
            StopReason::Cancelled => Self::Cancelled(plain),
            StopReason::Unknown(tag) if tag == "error" => ErrorStopReason::new().into(),
            StopReason::Unknown(tag) => Self::Unknown(crate::UnknownVariant::new(tag.as_str())),
        }
    }
    |state: RunningStateUpdate| -> Patch<StateUpdate> { Self::Set(state.into()) }
    |state: IdleStateUpdate| -> Patch<StateUpdate> { Self::Set(state.into()) }
    |state: RequiresActionStateUpdate| -> Patch<StateUpdate> { Self::Set(state.into()) }
    |state: UnknownStateUpdate| -> Patch<StateUpdate> { Self::Set(state.into()) }
}
