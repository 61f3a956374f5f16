//! Asking the user whether a tool call may run.

use std::collections::HashSet;

use acp_types::v1::{self, PermissionOption, PermissionOptionKind, RequestPermissionOutcome};

use super::tool::{ToolHandle, status};
use crate::handle::{paths, support};
use crate::session::{Answer, Question};
use crate::{Error, Result};

/// Proof that the user allowed one tool call. Only [`ToolHandle::ask`] makes one, so a function
/// that takes it cannot run unasked.
///
/// It covers what the call showed. If the command or the target changes, ask again.
#[derive(Debug)]
pub struct Approval {
    tool_call_id: v1::ToolCallId,
    option: PermissionOption,
    meta: Option<v1::Meta>,
}

impl Approval {
    /// The call that was allowed.
    pub fn tool_call_id(&self) -> &v1::ToolCallId {
        &self.tool_call_id
    }

    /// The option that the user picked. Remembering an "always" is up to the agent.
    pub fn option(&self) -> &PermissionOption {
        &self.option
    }

    /// The `_meta` of the client's answer.
    pub fn meta(&self) -> Option<&v1::Meta> {
        self.meta.as_ref()
    }
}

impl ToolHandle {
    /// Asks the user to allow or reject this call, once. An approval marks the call as running.
    ///
    /// Everything else is an error and marks the call failed, so `?` guards the action:
    ///
    /// | The answer | [`ErrorKind`](crate::ErrorKind) |
    /// | --- | --- |
    /// | a rejection, an option that was not offered, an unknown outcome | `Rejected` |
    /// | `cancelled`, or any answer once the turn is cancelled | `Cancelled` |
    /// | an error, nonsense, none | `Remote`, `Decode`, `Closed` |
    ///
    /// In protocol version 2, `cancelled` with no cancel is a dismissal, and so `Rejected`. In a
    /// shared session any viewer may answer, and if the client that
    /// prompted goes away, the question waits for the next.
    ///
    /// Ask before sending data elsewhere, before writing a file that configures tools or hooks,
    /// and before moving to a mode with less oversight.
    pub async fn ask(&mut self) -> Result<Approval> {
        self.ask_with(vec![
            PermissionOption::new("allow", "Allow", PermissionOptionKind::AllowOnce),
            PermissionOption::new("reject", "Reject", PermissionOptionKind::RejectOnce),
        ])
        .await
    }

    /// Like [`ask`](Self::ask), with your own options. Only an option's kind decides whether it
    /// allows. Its label must agree with that kind, and say how far an "always" reaches.
    pub async fn ask_with(&mut self, options: Vec<PermissionOption>) -> Result<Approval> {
        self.ask_for(options, None).await
    }

    /// Like [`ask_with`](Self::ask_with), with `_meta` on the request.
    pub async fn ask_with_meta(
        &mut self,
        options: Vec<PermissionOption>,
        meta: v1::Meta,
    ) -> Result<Approval> {
        self.ask_for(options, Some(meta)).await
    }

    async fn ask_for(
        &mut self,
        options: Vec<PermissionOption>,
        meta: Option<v1::Meta>,
    ) -> Result<Approval> {
        let verdict = async {
            let approval = self.question(options, meta).await?;
            self.start().await?;
            // The wait for room may have been long enough for a cancel.
            self.turn.check_running().map(|()| approval)
        };
        let verdict = verdict.await;
        if verdict.is_err() && !self.is_finished() {
            // The refusal is what the caller must hear of, whether or not this gets through.
            let _ = self
                .send(status(self.id(), v1::ToolCallStatus::Failed))
                .await;
        }
        verdict
    }

    async fn question(
        &self,
        options: Vec<PermissionOption>,
        meta: Option<v1::Meta>,
    ) -> Result<Approval> {
        if self.is_finished() {
            let message = "This tool call has ended; announce a new one to ask again";
            return Err(Error::misuse(message));
        }
        let ids: HashSet<_> = options.iter().map(|option| &option.option_id).collect();
        if options.is_empty() || ids.len() < options.len() {
            let message = "A permission request needs options, each with its own id";
            return Err(Error::misuse(message));
        }
        let (turn, session) = (&self.turn, self.turn.session());
        let mut call = self.description()?;
        paths::of_tool_update(session.cwd(), &mut call);
        let content = call.content.as_deref().unwrap_or_default();
        session
            .client()
            .check(|it| support::tool_content(it, content))?;
        let id = session.id().clone();
        let mut request = v1::RequestPermissionRequest::new(id, call, options.clone());
        request.meta = meta;

        let (Answer::Permission(response), _) = turn.ask(&Question::Permission(request)).await?
        else {
            return Err(Error::rejected("The user dismissed the question", None));
        };
        let option = allowed(options, response.outcome)?;
        Ok(Approval {
            tool_call_id: self.id().clone(),
            option,
            meta: response.meta,
        })
    }
}

fn allowed(
    options: Vec<PermissionOption>,
    outcome: RequestPermissionOutcome,
) -> Result<PermissionOption> {
    let picked = match outcome {
        RequestPermissionOutcome::Cancelled(_) => return Err(Error::cancelled()),
        RequestPermissionOutcome::Selected(selected) => {
            let mut options = options.into_iter();
            options.find(|option| option.option_id == selected.option_id)
        }
        _ => None,
    };
    let Some(option) = picked else {
        let message = "The client's answer is none of the options, so nothing is allowed";
        return Err(Error::rejected(message, None));
    };
    match option.kind.is_allow() {
        true => Ok(option),
        false => Err(Error::rejected("The user rejected this", Some(option))),
    }
}
