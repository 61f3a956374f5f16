//! Asking the user before a tool runs.

use super::{SessionId, ToolCallUpdate};
use crate::Meta;

method!("session/request_permission": RequestPermissionRequest -> RequestPermissionResponse);

id! {
    /// Names an option within one permission request. Its spelling means nothing: go by the kind.
    pub struct PermissionOptionId;
}

string_enum! {
    /// What picking an option means.
    pub enum PermissionOptionKind {
        /// Yes, this time.
        AllowOnce = "allow_once",
        /// Yes, and from now on.
        AllowAlways = "allow_always",
        /// No, this time.
        RejectOnce = "reject_once",
        /// No, and from now on.
        RejectAlways = "reject_always",
    }
}

impl PermissionOptionKind {
    /// Whether this lets the tool run. An unknown kind does not.
    pub fn is_allow(&self) -> bool {
        matches!(self, Self::AllowOnce | Self::AllowAlways)
    }

    /// Whether this is one of the two refusals.
    pub fn is_reject(&self) -> bool {
        matches!(self, Self::RejectOnce | Self::RejectAlways)
    }
}

tagged_union! {
    /// How a permission request ended. An unknown outcome is never approval.
    pub enum RequestPermissionOutcome by "outcome" {
        /// The turn was cancelled first.
        Cancelled(CancelledPermissionOutcome) = "cancelled",
        /// The user picked an option, which may be a refusal.
        Selected(SelectedPermissionOutcome) = "selected",
    }
}

object! {
    /// `session/request_permission`: the agent asks whether a tool call may go ahead.
    ///
    /// ```
    /// use acp_types::v1::*;
    ///
    /// let request = RequestPermissionRequest::new("s1", ToolCallUpdate::new("call-1"), [
    ///     PermissionOption::new("yes", "Run it", PermissionOptionKind::AllowOnce),
    ///     PermissionOption::new("no", "Skip it", PermissionOptionKind::RejectOnce),
    /// ]);
    /// assert!(request.is_allowed_by(&RequestPermissionResponse::selected("yes")));
    /// assert!(!request.is_allowed_by(&RequestPermissionResponse::selected("no")));
    /// assert!(!request.is_allowed_by(&RequestPermissionResponse::cancelled()));
    /// ```
    pub struct RequestPermissionRequest(
        /// The session that the call belongs to.
        session_id as "sessionId": SessionId,
        /// The call, with whatever the user needs in order to decide.
        tool_call as "toolCall": ToolCallUpdate,
        /// The answers to pick from.
        options: Vec<PermissionOption>,
    ) {}

    /// One answer that the user can give.
    pub struct PermissionOption(
        /// What is sent back when it is picked.
        option_id as "optionId": PermissionOptionId,
        /// The label to show.
        name: String,
        /// What it means.
        kind: PermissionOptionKind,
    ) {}

    /// The answer to a permission request.
    pub struct RequestPermissionResponse(
        /// How the request ended.
        outcome: RequestPermissionOutcome,
    ) {}

    /// The user's pick.
    pub struct SelectedPermissionOutcome(
        /// One of the request's options.
        option_id as "optionId": PermissionOptionId,
    ) {}
}

bare_object! {
    /// Nothing was picked.
    pub struct CancelledPermissionOutcome() {}
}

impl RequestPermissionRequest {
    /// The first option of a kind.
    pub fn option(&self, kind: PermissionOptionKind) -> Option<&PermissionOption> {
        self.options.iter().find(|option| option.kind == kind)
    }

    /// Whether `response` picks an option of this request that lets the tool run.
    pub fn is_allowed_by(&self, response: &RequestPermissionResponse) -> bool {
        let id = response.option_id();
        // An id that also names a refusal is not approval.
        let mut picked = self.options.iter().filter(|o| Some(&o.option_id) == id);
        picked.clone().next().is_some() && picked.all(|option| option.kind.is_allow())
    }
}

impl RequestPermissionResponse {
    /// The user picked this option.
    pub fn selected(option_id: impl Into<PermissionOptionId>) -> Self {
        Self::new(SelectedPermissionOutcome::new(option_id))
    }

    /// The turn was cancelled before the user picked.
    pub fn cancelled() -> Self {
        Self::new(CancelledPermissionOutcome::new())
    }

    /// The option that was picked, if one was.
    pub fn option_id(&self) -> Option<&PermissionOptionId> {
        match &self.outcome {
            RequestPermissionOutcome::Selected(selected) => Some(&selected.option_id),
            _ => None,
        }
    }
}
