//! Fits an update to what the client advertised, or says that it cannot be. No I/O.

use std::path::{Path, PathBuf};

use acp_types::v1::{self, PlanUpdateContent, SessionUpdate, ToolCallContent};

use crate::{Error, Result};

/// The id of the one checklist that a plain `plan` update stands for.
const CHECKLIST: &str = "plan";

pub(super) fn update(
    client: &v1::ClientCapabilities,
    cwd: &Path,
    mut update: SessionUpdate,
) -> Result<SessionUpdate> {
    let session = client.session.as_ref();
    match &mut update {
        SessionUpdate::ToolCall(call) => tool(client, cwd, &mut call.content, &mut call.locations)?,
        SessionUpdate::ToolCallUpdate(patch) => tool_update(client, cwd, patch)?,
        SessionUpdate::Plan(plan) if client.plan.is_some() => {
            let items = v1::PlanItems::new(CHECKLIST, std::mem::take(&mut plan.entries));
            let mut upgraded = v1::PlanUpdate::new(PlanUpdateContent::Items(items));
            upgraded.meta = plan.meta.take();
            return Ok(SessionUpdate::PlanUpdate(upgraded));
        }
        SessionUpdate::PlanUpdate(outer) => match &mut outer.plan {
            PlanUpdateContent::Items(items) if client.plan.is_none() => {
                let mut plan = v1::Plan::new(std::mem::take(&mut items.entries));
                plan.meta = outer.meta.take();
                return Ok(SessionUpdate::Plan(plan));
            }
            PlanUpdateContent::Markdown(plan) => {
                Error::unless(client.plan.is_some(), "Markdown plans")?;
                plan.path.iter_mut().for_each(|path| resolve(cwd, path));
            }
            _ => Error::unless(client.plan.is_some(), "that kind of plan")?,
        },
        SessionUpdate::PlanRemoved(_) => Error::unless(client.plan.is_some(), "removing plans")?,
        SessionUpdate::Notice(_) => {
            Error::unless(session.is_some_and(|s| s.notices.is_some()), "notices")?;
        }
        SessionUpdate::CompactionUpdate(_) | SessionUpdate::CompactionSummaryChunk(_) => {
            let offered = session.is_some_and(|s| s.compaction.is_some());
            Error::unless(offered, "compaction")?;
        }
        SessionUpdate::SubagentUpdate(child) => {
            subagents(client)?;
            subagent_folders(cwd, child);
        }
        SessionUpdate::SessionMessage(_) | SessionUpdate::SessionMessageChunk(_) => {
            subagents(client)?;
        }
        _ => {}
    }
    Ok(update)
}

pub(crate) fn tool_update(
    client: &v1::ClientCapabilities,
    cwd: &Path,
    patch: &mut v1::ToolCallUpdate,
) -> Result<()> {
    let content = patch.content.as_deref_mut().unwrap_or_default();
    let locations = patch.locations.as_deref_mut().unwrap_or_default();
    tool(client, cwd, content, locations)
}

fn tool(
    client: &v1::ClientCapabilities,
    cwd: &Path,
    content: &mut [ToolCallContent],
    locations: &mut [v1::ToolCallLocation],
) -> Result<()> {
    for location in locations {
        resolve(cwd, &mut location.path);
        location.line = location.line.map(|line| line.max(1));
    }
    for item in content {
        match item {
            ToolCallContent::Diff(diff) => resolve(cwd, &mut diff.path),
            ToolCallContent::Terminal(_) => Error::unless(client.terminal, "terminals")?,
            ToolCallContent::Session(_) => subagents(client)?,
            _ => {}
        }
    }
    Ok(())
}

/// Fits an entry of history to the client. `None` if it is not to be replayed.
pub(super) fn history(
    client: &v1::ClientCapabilities,
    cwd: &Path,
    mut entry: SessionUpdate,
) -> Option<SessionUpdate> {
    let content = match &mut entry {
        SessionUpdate::Notice(_) => return None,
        SessionUpdate::ToolCall(call) => Some(&mut call.content),
        SessionUpdate::ToolCallUpdate(patch) => patch.content.as_mut(),
        _ => None,
    };
    if let Some(content) = content {
        content.retain(|item| match item {
            // It was released long ago.
            ToolCallContent::Terminal(_) => false,
            ToolCallContent::Session(_) => client.subagents.is_some(),
            _ => true,
        });
    }
    update(client, cwd, entry).ok()
}

pub(crate) fn subagents(client: &v1::ClientCapabilities) -> Result<()> {
    Error::unless(client.subagents.is_some(), "subagents")
}

pub(super) fn subagent_folders(cwd: &Path, child: &mut v1::SubagentUpdate) {
    if let v1::Patch::Set(path) = &mut child.cwd {
        resolve(cwd, path);
    }
    if let v1::Patch::Set(paths) = &mut child.additional_directories {
        paths.iter_mut().for_each(|path| resolve(cwd, path));
    }
}

fn resolve(cwd: &Path, path: &mut PathBuf) {
    if !path.is_absolute() {
        *path = cwd.join(&*path);
    }
}
