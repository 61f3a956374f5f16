//! Makes the paths in an update absolute, and its lines count from 1. No I/O.

use std::path::{Path, PathBuf};

use acp_types::v1::{self, PlanUpdateContent, SessionUpdate, ToolCallContent};

pub(super) fn of_update(cwd: &Path, update: &mut SessionUpdate) {
    match update {
        SessionUpdate::ToolCall(call) => of_tool(cwd, &mut call.content, &mut call.locations),
        SessionUpdate::ToolCallUpdate(patch) => of_tool_update(cwd, patch),
        SessionUpdate::PlanUpdate(update) => {
            if let PlanUpdateContent::Markdown(plan) = &mut update.plan {
                plan.path.iter_mut().for_each(|path| resolve(cwd, path));
            }
        }
        SessionUpdate::SubagentUpdate(child) => of_subagent(cwd, child),
        _ => {}
    }
}

pub(crate) fn of_tool_update(cwd: &Path, patch: &mut v1::ToolCallUpdate) {
    let content = patch.content.as_deref_mut().unwrap_or_default();
    let locations = patch.locations.as_deref_mut().unwrap_or_default();
    of_tool(cwd, content, locations);
}

fn of_tool(cwd: &Path, content: &mut [ToolCallContent], locations: &mut [v1::ToolCallLocation]) {
    for location in locations {
        resolve(cwd, &mut location.path);
        location.line = location.line.map(|line| line.max(1));
    }
    for item in content {
        if let ToolCallContent::Diff(diff) = item {
            resolve(cwd, &mut diff.path);
        }
    }
}

pub(super) fn of_subagent(cwd: &Path, child: &mut v1::SubagentUpdate) {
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
