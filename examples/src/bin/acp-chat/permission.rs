//! Answering permission requests.

use acp_client::Context;
use acp_client::v1::{self, PermissionOptionKind as Kind, RequestPermissionResponse as Response};

use crate::args::Args;
use crate::host::{Host, asker};
use crate::keyboard::Keyboard;
use crate::screen::{GOOD, WARY};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Policy {
    Allow,
    Deny,
    Ask,
}

impl Policy {
    pub(crate) fn of(args: &Args) -> Self {
        if args.allow {
            Self::Allow
        } else if args.deny || !Keyboard::is_attended() {
            Self::Deny
        } else {
            Self::Ask
        }
    }
}

pub(crate) async fn decide(
    host: &Host,
    cx: &Context,
    request: &v1::RequestPermissionRequest,
) -> Response {
    let first = |kinds: [Kind; 2]| kinds.into_iter().find_map(|kind| request.option(kind));
    let refusal = first([Kind::RejectOnce, Kind::RejectAlways]);
    let choice = match host.policy {
        Policy::Ask if !request.options.is_empty() => ask(host, cx, request).await.or(refusal),
        policy => {
            let title = host.view().permission(request, false);
            let approval = first([Kind::AllowOnce, Kind::AllowAlways]);
            let approval = approval.filter(|_| policy == Policy::Allow);
            let (style, verdict) = match approval {
                Some(option) => (GOOD, reach(&option.kind)),
                None if policy == Policy::Deny => (WARY, "denied without --allow"),
                None => (WARY, "denied, as no option allows it"),
            };
            host.screen.line(style, format!("  {verdict}: {title}"));
            approval.or(refusal)
        }
    };
    choice.map_or_else(Response::cancelled, |o| Response::selected(&o.option_id))
}

async fn ask<'a>(
    host: &Host,
    cx: &Context,
    request: &'a v1::RequestPermissionRequest,
) -> Option<&'a v1::PermissionOption> {
    let dialog = host.keyboard.dialog().await;
    let heading = format!("{} asks for permission:", asker(host, cx));
    host.screen.line(WARY.bold(), heading);
    host.view().permission(request, true);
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
