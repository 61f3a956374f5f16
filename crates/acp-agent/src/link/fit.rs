//! Fits an update to what one client advertised. No I/O.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use acp_types::v1::{self, ClientCapabilities, PlanUpdateContent, SessionUpdate, ToolCallContent};

use crate::handle::support;
use crate::note::shared;

/// The id of the one checklist that a plain `plan` update stands for.
const CHECKLIST: &str = "plan";

pub(super) enum Fitted<'a> {
    Same(&'a SessionUpdate),
    Changed(Arc<SessionUpdate>),
}

impl Deref for Fitted<'_> {
    type Target = SessionUpdate;

    fn deref(&self) -> &SessionUpdate {
        match self {
            Self::Same(update) => update,
            Self::Changed(update) => update,
        }
    }
}

/// `None` if the client is not to see it. Only a client whose `own` update it is sees terminals,
/// since another's would name a terminal that this client never made.
pub(super) fn update<'a>(
    client: &ClientCapabilities,
    update: &'a SessionUpdate,
    own: bool,
) -> Option<Fitted<'a>> {
    let fitted = match update {
        SessionUpdate::ToolCall(call) => content(client, &call.content, own).map(|content| {
            let mut call = call.clone();
            call.content = content;
            shared(call)
        }),
        SessionUpdate::ToolCallUpdate(patch) => match tool_update(client, patch, own) {
            Cow::Owned(patch) => Some(shared(patch)),
            Cow::Borrowed(_) => None,
        },
        SessionUpdate::Plan(plan) if client.plan.is_some() => {
            let items = v1::PlanItems::new(CHECKLIST, plan.entries.clone());
            let mut upgraded = v1::PlanUpdate::new(PlanUpdateContent::Items(items));
            upgraded.meta.clone_from(&plan.meta);
            Some(shared(upgraded))
        }
        SessionUpdate::PlanUpdate(v1::PlanUpdate {
            plan: PlanUpdateContent::Items(items),
            meta,
            ..
        }) if client.plan.is_none() => {
            let mut plan = v1::Plan::new(items.entries.clone());
            plan.meta.clone_from(meta);
            Some(shared(plan))
        }
        SessionUpdate::UserMessageChunk(chunk)
        | SessionUpdate::AgentMessageChunk(chunk)
        | SessionUpdate::AgentThoughtChunk(chunk)
            if chunk.content.as_text() == Some("") && chunk.meta.is_none() =>
        {
            return None;
        }
        _ => support::update(client, update).map(|()| None).ok()?,
    };
    Some(fitted.map_or(Fitted::Same(update), Fitted::Changed))
}

pub(super) fn tool_update<'a>(
    client: &ClientCapabilities,
    patch: &'a v1::ToolCallUpdate,
    own: bool,
) -> Cow<'a, v1::ToolCallUpdate> {
    let mut patch = Cow::Borrowed(patch);
    if let Some(content) = content(client, patch.content.as_deref().unwrap_or_default(), own) {
        patch.to_mut().content = Some(content);
    }
    patch
}

/// What is left of a tool call's content, if the client cannot be shown all of it.
fn content(
    client: &ClientCapabilities,
    all: &[ToolCallContent],
    own: bool,
) -> Option<Vec<ToolCallContent>> {
    let is_shown = |item: &&ToolCallContent| match item {
        ToolCallContent::Terminal(_) => own && client.terminal,
        ToolCallContent::Session(_) => client.subagents.is_some(),
        _ => true,
    };
    (!all.iter().all(|item| is_shown(&item)))
        .then(|| all.iter().filter(is_shown).cloned().collect())
}
