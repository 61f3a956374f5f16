//! Answering permission requests.

use std::path::PathBuf;
use std::sync::Arc;

use acp_client::v1::{self, PermissionOptionKind as Kind, RequestPermissionResponse as Response};
use acp_client::{Context, PermissionPolicy, RpcError};

use crate::args::Args;
use crate::host::Host;
use crate::keyboard::Keyboard;
use crate::screen::{GOOD, WARY};
use crate::tool;

pub(crate) struct Permissions {
    /// It goes first.
    pub(crate) policy: Option<PermissionPolicy>,
    pub(crate) otherwise: Otherwise,
    folder: PathBuf,
}

/// What becomes of a request that no policy has answered.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Otherwise {
    Allow,
    Deny,
    Ask,
}

impl Permissions {
    pub(crate) fn of(args: &Args) -> Result<Self, String> {
        let otherwise = if args.allow {
            Otherwise::Allow
        } else if args.deny || !Keyboard::is_attended() {
            Otherwise::Deny
        } else {
            Otherwise::Ask
        };
        Ok(Self {
            policy: args.policy()?,
            otherwise,
            folder: args.cwd.clone(),
        })
    }

    fn by_policy(
        &self,
        request: &v1::RequestPermissionRequest,
        known: Option<&v1::ToolCall>,
    ) -> Option<Response> {
        self.policy.as_ref()?.answer(&self.folder, request, known)
    }
}

pub(crate) async fn decide(host: &Host, request: &v1::RequestPermissionRequest) -> Response {
    let (permissions, id) = (&host.permissions, &request.tool_call.tool_call_id);
    let judged = host.read(&request.session_id, |conversation| {
        let known = conversation.tool_call(id).map(|tool| &tool.call);
        (
            known.map(tool::heading),
            permissions.by_policy(request, known),
        )
    });
    let (title, by_policy) = judged.unwrap_or_else(|| (None, permissions.by_policy(request, None)));
    let title = title.unwrap_or_else(|| id.to_string());
    let announce = |style, verdict: &str| {
        host.state().view.interject();
        host.screen.line(style, format!("  {verdict}: {title}"));
    };
    if let Some(response) = by_policy {
        match request.is_allowed_by(&response) {
            true => announce(GOOD, "allowed by the policy"),
            false => announce(WARY, "rejected by the policy"),
        }
        return response;
    }
    let first = |kinds: [Kind; 2]| kinds.into_iter().find_map(|kind| request.option(kind));
    let refusal = first([Kind::RejectOnce, Kind::RejectAlways]);
    let choice = match permissions.otherwise {
        Otherwise::Ask if !request.options.is_empty() => ask(host, request).await.or(refusal),
        otherwise => {
            let approval = first([Kind::AllowOnce, Kind::AllowAlways]);
            let approval = approval.filter(|_| otherwise == Otherwise::Allow);
            match (approval, otherwise, &permissions.policy) {
                (Some(option), ..) => announce(GOOD, reach(&option.kind)),
                (_, Otherwise::Deny, Some(_)) => announce(WARY, UNDECIDED),
                (_, Otherwise::Deny, None) => announce(WARY, "denied without --allow"),
                _ => announce(WARY, "denied, as no option allows it"),
            }
            approval.or(refusal)
        }
    };
    choice.map_or_else(Response::cancelled, |o| Response::selected(&o.option_id))
}

const UNDECIDED: &str = "denied, as the policy leaves it to a person";

/// Holds a read, a write or a command to the policy, since an agent need not ask first. What the
/// policy leaves open is treated as without one.
pub(crate) fn enforce(host: &Arc<Host>, cx: &Context, call: v1::ToolCall) -> Result<(), RpcError> {
    let permissions = &host.permissions;
    let (Some(_), Some(session)) = (&permissions.policy, cx.session_id()) else {
        return Ok(());
    };
    let (title, is_read) = (call.title.clone(), call.kind == v1::ToolKind::Read);
    let yes = v1::PermissionOption::new("yes", "Yes", Kind::AllowOnce);
    let request = v1::RequestPermissionRequest::new(session, call, [yes]);
    let verdict = match permissions.by_policy(&request, None) {
        Some(response) if !request.is_allowed_by(&response) => "rejected by the policy",
        None if permissions.otherwise == Otherwise::Deny && !is_read => UNDECIDED,
        _ => return Ok(()),
    };
    host.note(WARY, format!("  {verdict}: {title}"));
    Err(RpcError::invalid_params(
        "The user's policy does not allow this.",
    ))
}

async fn ask<'a>(
    host: &Host,
    request: &'a v1::RequestPermissionRequest,
) -> Option<&'a v1::PermissionOption> {
    let dialog = host.keyboard.dialog().await;
    let heading = format!(
        "{} asks for permission:",
        host.asker(Some(&request.session_id))
    );
    host.screen.line(WARY.bold(), heading);
    {
        let state = &mut *host.state();
        state.view.permission(&state.model, request);
    }
    // The label is the agent's word; the kind is what the choice means.
    let label =
        |option: &v1::PermissionOption| format!("[{}] {}", reach(&option.kind), option.name);
    let labels: Vec<_> = request.options.iter().map(label).collect();
    request.options.get(dialog.pick(&labels).await?)
}

fn reach(kind: &Kind) -> &str {
    match kind {
        Kind::AllowOnce => "allow once",
        Kind::AllowAlways => "allow always",
        Kind::RejectOnce => "reject once",
        Kind::RejectAlways => "reject always",
        other => other.as_str(),
    }
}
