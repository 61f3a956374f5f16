//! What the stream yields.

use acp_types::v1;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Names a question to the user within its stream. It serializes as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct QuestionId(pub(super) u64);

/// Something that the agent has said or asked, or that has become of it.
///
/// It serializes as an object whose `type` is the variant's name, with all names in camel case:
/// `{"type": "withdrawn", "id": 7}`. A `result` is `{"Ok": …}` or `{"Err": …}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
#[non_exhaustive]
pub enum Event {
    /// An update of a session or a subagent.
    #[non_exhaustive]
    Update {
        /// The update and its session.
        notification: v1::SessionNotification,
        /// It is history, sent while the session is being loaded.
        replay: bool,
        /// It is history that the app has had before, sent to restore the session after a crash.
        /// Skip it.
        repeat: bool,
    },
    /// The agent waits for the user to allow or reject a tool call.
    #[non_exhaustive]
    PermissionRequested {
        /// For [`Answers::select`](crate::Answers::select).
        id: QuestionId,
        /// The tool call and the options.
        request: v1::RequestPermissionRequest,
    },
    /// The agent waits for the user to fill in a form or visit a page. [`Elicitations`] says how
    /// to show it.
    ///
    /// [`Elicitations`]: crate::Elicitations
    #[non_exhaustive]
    ElicitationRequested {
        /// For [`Answers::answer_elicitation`](crate::Answers::answer_elicitation).
        id: QuestionId,
        /// The message, and the form or the URL.
        request: v1::CreateElicitationRequest,
    },
    /// A question no longer wants an answer. Close its dialog.
    #[non_exhaustive]
    Withdrawn {
        /// The question.
        id: QuestionId,
    },
    /// The user has finished on the web page of an elicitation.
    #[non_exhaustive]
    ElicitationCompleted {
        /// Which elicitation.
        notification: v1::CompleteElicitationNotification,
    },
    /// A turn is over, and all its updates have come before this.
    #[non_exhaustive]
    TurnEnded {
        /// The session.
        session_id: v1::SessionId,
        /// What its [`Turn`](crate::Turn) resolves to.
        result: Result<v1::PromptResponse>,
    },
    /// A session's replay is over.
    #[non_exhaustive]
    LoadEnded {
        /// The session.
        session_id: v1::SessionId,
        /// Whether the agent loaded it.
        result: Result<()>,
        /// The library loaded it, to restore it after a crash.
        repeat: bool,
    },
    /// A run of the agent is over. If the agent is restarted, events go on.
    #[non_exhaustive]
    Disconnected {
        /// Why.
        reason: Error,
    },
}
