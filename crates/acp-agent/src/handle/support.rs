//! What a client must have advertised to be sent something. No I/O.

use acp_types::v1::{self, ClientCapabilities, PlanUpdateContent, SessionUpdate, ToolCallContent};

use crate::{Error, Result};

pub(crate) fn update(client: &ClientCapabilities, update: &SessionUpdate) -> Result<()> {
    let (session, has_plans) = (client.session.as_ref(), client.plan.is_some());
    match update {
        SessionUpdate::ToolCall(call) => tool_content(client, &call.content),
        SessionUpdate::ToolCallUpdate(patch) => {
            tool_content(client, patch.content.as_deref().unwrap_or_default())
        }
        SessionUpdate::PlanUpdate(update) => match update.plan {
            // Every client has a form for a checklist.
            PlanUpdateContent::Items(_) => Ok(()),
            PlanUpdateContent::Markdown(_) => Error::unless(has_plans, "Markdown plans"),
            _ => Error::unless(has_plans, "that kind of plan"),
        },
        SessionUpdate::PlanRemoved(_) => Error::unless(has_plans, "removing plans"),
        SessionUpdate::Notice(_) => {
            Error::unless(session.is_some_and(|it| it.notices.is_some()), "notices")
        }
        SessionUpdate::CompactionUpdate(_) | SessionUpdate::CompactionSummaryChunk(_) => {
            Error::unless(
                session.is_some_and(|it| it.compaction.is_some()),
                "compaction",
            )
        }
        SessionUpdate::SubagentUpdate(_)
        | SessionUpdate::SessionMessage(_)
        | SessionUpdate::SessionMessageChunk(_) => subagents(client),
        _ => Ok(()),
    }
}

pub(crate) fn tool_content(client: &ClientCapabilities, content: &[ToolCallContent]) -> Result<()> {
    content.iter().try_for_each(|item| match item {
        ToolCallContent::Terminal(_) => Error::unless(client.terminal, "terminals"),
        ToolCallContent::Session(_) => subagents(client),
        _ => Ok(()),
    })
}

pub(crate) fn subagents(client: &ClientCapabilities) -> Result<()> {
    Error::unless(client.subagents.is_some(), "subagents")
}

pub(crate) fn elicitation(client: &ClientCapabilities, mode: &v1::ElicitationMode) -> Result<()> {
    let offer = client.elicitation.as_ref();
    match mode {
        v1::ElicitationMode::Url(_) => {
            Error::unless(offer.is_some_and(|it| it.url.is_some()), "opening pages")
        }
        _ => Error::unless(offer.is_some_and(|it| it.form.is_some()), "forms"),
    }
}
