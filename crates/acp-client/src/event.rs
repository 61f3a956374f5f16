//! What the app is told, as data.

use std::path::PathBuf;

use acp_types::v1;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Names a question to the user within its stream. It serializes as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct QuestionId(pub(crate) u64);

/// How [`AgentConnection::reopen`](crate::AgentConnection::reopen) went on with a saved
/// conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Reopened {
    /// By `session/resume`.
    Resumed,
    /// By `session/load`.
    Loaded,
    /// In a new session, so the agent remembers nothing of what came before.
    Fresh,
}

/// Gives every variant the field `agent`.
macro_rules! events {
    ($($(#[$doc:meta])* $variant:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {
        /// Something that the agent has said or asked, or that has become of it.
        ///
        /// The variants from `Connected` on come only from an agent that was given a name with
        /// [`Connector::report_as`](crate::Connector::report_as).
        ///
        /// It serializes as an object whose `type` is the variant's name, with all names in camel
        /// case: `{"type": "withdrawn", "id": 7}`. A `result` is `{"Ok": …}` or `{"Err": …}`.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
        #[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
        #[non_exhaustive]
        pub enum Event {$(
            $(#[$doc])*
            #[non_exhaustive]
            $variant {
                /// The agent's name, if it was given one.
                #[serde(default, skip_serializing_if = "Option::is_none")]
                agent: Option<String>,
                $($(#[$field_doc])* $field: $type,)*
            },
        )*}

        impl Event {
            /// The name that [`Connector::report_as`](crate::Connector::report_as) gave the agent.
            pub fn agent(&self) -> Option<&str> {
                match self {
                    $(Self::$variant { agent, .. })|* => agent.as_deref(),
                }
            }
        }
    };
}

events! {
    /// An update of a session or a subagent.
    Update {
        /// The update and its session.
        notification: v1::SessionNotification,
        /// It is history, sent while the session is being loaded.
        replay: bool,
        /// It is history that the app has had before, sent to restore the session. Skip it, unless
        /// you have cleared what you show at a `ReplayStarted`.
        repeat: bool,
    }
    /// The agent waits for the user to allow or reject a tool call.
    PermissionRequested {
        /// For [`Answers::select`](crate::Answers::select).
        id: QuestionId,
        /// The tool call and the options.
        request: v1::RequestPermissionRequest,
    }
    /// The agent waits for the user to fill in a form or visit a page. [`Elicitations`] says how
    /// to show it.
    ///
    /// [`Elicitations`]: crate::Elicitations
    ElicitationRequested {
        /// For [`Answers::answer_elicitation`](crate::Answers::answer_elicitation).
        id: QuestionId,
        /// The message, and the form or the URL.
        request: v1::CreateElicitationRequest,
    }
    /// A question no longer wants an answer. Close its dialog.
    Withdrawn {
        /// The question.
        id: QuestionId,
    }
    /// The user has finished on the web page of an elicitation.
    ElicitationCompleted {
        /// Which elicitation.
        notification: v1::CompleteElicitationNotification,
    }
    /// One of the app's turns is over, and all its updates have come before this.
    TurnEnded {
        /// The session.
        session_id: v1::SessionId,
        /// What its [`Turn`](crate::Turn) resolves to.
        result: Result<v1::PromptResponse>,
    }
    /// A session's replay is over.
    LoadEnded {
        /// The session.
        session_id: v1::SessionId,
        /// Whether the agent loaded it.
        result: Result<()>,
        /// The library loaded it, to restore it.
        repeat: bool,
    }
    /// A run of the agent is over. If the agent is restarted, events go on.
    Disconnected {
        /// Why.
        reason: Error,
    }
    /// A remote agent cannot be reached, and is being dialled again. Calls wait. `LinkUp` or
    /// `Disconnected` follows.
    LinkDown {
        /// Why.
        reason: Error,
    }
    /// The remote agent can be reached again.
    LinkUp {}
    /// The session's updates from here to `LoadEnded` are its whole history. If the load succeeds,
    /// they replace what the app has of it. An agent with no name sends this only when a shared
    /// session is attached again.
    ReplayStarted {
        /// The session.
        session_id: v1::SessionId,
    }
    /// Another client, or the agent itself, has started a turn.
    /// [`Session::cancel`](crate::Session::cancel) cancels it.
    OthersTurnStarted {
        /// The session.
        session_id: v1::SessionId,
    }
    /// That turn is over.
    OthersTurnEnded {
        /// The session.
        session_id: v1::SessionId,
        /// Why it stopped or failed.
        result: Result<v1::StopReason>,
    }
    /// The agent has started, or was restarted.
    Connected {
        /// Its name, capabilities and ways to sign in.
        initialization: Box<v1::InitializeResponse>,
    }
    /// A session was created, loaded, resumed or restored.
    SessionOpened {
        /// The session.
        session_id: v1::SessionId,
        /// Its `cwd`, then any additional directories.
        folders: Vec<PathBuf>,
        /// After a [`reopen`](crate::AgentConnection::reopen), how the saved conversation goes on.
        reopened: Option<Reopened>,
        /// With `reopened`, the session id that was saved. A fresh session has another.
        saved_id: Option<v1::SessionId>,
    }
    /// A session is closed, or could not be opened.
    SessionClosed {
        /// The session.
        session_id: v1::SessionId,
    }
    /// What [`Session::modes`](crate::Session::modes) and
    /// [`config_options`](crate::Session::config_options) now give.
    SettingsChanged {
        /// The session.
        session_id: v1::SessionId,
        /// The modes and the current one.
        modes: Option<v1::SessionModeState>,
        /// The options.
        config_options: Vec<v1::SessionConfigOption>,
    }
    /// The app has prompted. Each such prompt gets a `TurnEnded`, in the same order.
    PromptQueued {
        /// The session.
        session_id: v1::SessionId,
        /// What the user said.
        prompt: Vec<v1::ContentBlock>,
    }
    /// The oldest queued prompt has gone to the agent.
    TurnStarted {
        /// The session.
        session_id: v1::SessionId,
    }
    /// The running turn was cancelled, and has yet to end.
    TurnCancelled {
        /// The session.
        session_id: v1::SessionId,
    }
    /// The app has answered a question.
    Answered {
        /// The question.
        id: QuestionId,
    }
    /// A terminal has written, or its command has ended.
    TerminalOutput {
        /// The session or subagent.
        session_id: v1::SessionId,
        /// Which terminal.
        terminal_id: v1::TerminalId,
        /// What it wrote since its last event. It may hold control sequences.
        output: String,
        /// Some output before this was left out, as it came faster than events were taken.
        truncated: bool,
        /// How the command ended, if it has.
        exit_status: Option<v1::TerminalExitStatus>,
    }
    /// The agent sent an update that could not be read, so the conversation may have a gap.
    /// [`Client::event`](crate::Client::event) gets this from any agent.
    UpdateDropped {
        /// The session, if that much could be read.
        session_id: Option<v1::SessionId>,
        /// What was wrong with it.
        reason: Error,
    }
}

/// Builds an [`Event`] about the agent of a `Scope`.
macro_rules! event {
    ($scope:expr, $variant:ident { $($fields:tt)* }) => {
        $crate::Event::$variant { agent: $scope.origin.name.clone(), $($fields)* }
    };
}
pub(crate) use event;

impl Event {
    /// The session or subagent that this is about, if it is about one.
    pub fn session_id(&self) -> Option<&v1::SessionId> {
        match self {
            Self::Update { notification, .. } => Some(&notification.session_id),
            Self::PermissionRequested { request, .. } => Some(&request.session_id),
            Self::ElicitationRequested { request, .. } => request.session_id(),
            Self::UpdateDropped { session_id, .. } => session_id.as_ref(),
            Self::TurnEnded { session_id, .. }
            | Self::LoadEnded { session_id, .. }
            | Self::ReplayStarted { session_id, .. }
            | Self::OthersTurnStarted { session_id, .. }
            | Self::OthersTurnEnded { session_id, .. }
            | Self::SessionOpened { session_id, .. }
            | Self::SessionClosed { session_id, .. }
            | Self::SettingsChanged { session_id, .. }
            | Self::PromptQueued { session_id, .. }
            | Self::TurnStarted { session_id, .. }
            | Self::TurnCancelled { session_id, .. }
            | Self::TerminalOutput { session_id, .. } => Some(session_id),
            Self::Withdrawn { .. }
            | Self::ElicitationCompleted { .. }
            | Self::Disconnected { .. }
            | Self::LinkDown { .. }
            | Self::LinkUp { .. }
            | Self::Connected { .. }
            | Self::Answered { .. } => None,
        }
    }
}
