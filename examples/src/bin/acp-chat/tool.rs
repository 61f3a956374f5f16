//! Showing tool calls.

use std::borrow::Cow;

use acp_client::v1::{self, ContentBlock, ToolCallContent, ToolCallStatus};

use crate::diff;
use crate::screen::{ACCENT, BAD, FAINT, GOOD, PLAIN, STRONG, Screen, WARY};

const DIFF_LINES: usize = 60;
const OUTPUT_LINES: usize = 10;

/// How much of one tool call the user has seen, since a terminal cannot go back to patch it.
#[derive(Clone, Default)]
pub(crate) struct Shown {
    /// The call, once its start was shown.
    started: Option<v1::ToolCallId>,
    cancelled: bool,
    diffs: Vec<v1::Diff>,
    finished: bool,
}

impl Shown {
    pub(crate) fn is_open(&self) -> bool {
        self.started.is_some() && !self.finished && !self.cancelled
    }

    pub(crate) fn is_of(&self, call: &v1::ToolCall) -> bool {
        self.started.as_ref() == Some(&call.tool_call_id)
    }

    pub(crate) fn cancel(&mut self, screen: &Screen, call: &v1::ToolCall) {
        self.cancelled = true;
        screen.line(WARY, format!("✗ {} (cancelled)", heading(call)));
    }

    /// Shows what is new: the start of the call, or its end with its results. Says if anything was.
    pub(crate) fn progress(&mut self, screen: &Screen, who: &str, call: &v1::ToolCall) -> bool {
        let heading = format!("{who}{}", heading(call));
        if call.status.is_finished() && !self.finished {
            self.finished = true;
            match call.status {
                ToolCallStatus::Failed => screen.line(BAD, format!("✗ {heading} (failed)")),
                _ => screen.line(GOOD, format!("✓ {heading}")),
            }
            self.results(screen, call);
        } else if self.started.is_none() {
            screen.line(ACCENT, format!("● {heading}"));
        } else {
            return false;
        }
        self.started = Some(call.tool_call_id.clone());
        true
    }

    /// Shows all that a user needs in order to judge the call, with nothing left out.
    pub(crate) fn in_full(&mut self, screen: &Screen, call: &v1::ToolCall) {
        self.started = Some(call.tool_call_id.clone());
        screen.line(STRONG, format!("● {}", heading(call)));
        for location in &call.locations {
            screen.line(PLAIN, format!("  at {}", location.path.display()));
        }
        for content in &call.content {
            match content {
                ToolCallContent::Diff(change) => self.diff(screen, change, usize::MAX),
                ToolCallContent::Content(content) => {
                    for line in words(&content.content).lines() {
                        screen.line(PLAIN, format!("  {line}"));
                    }
                }
                _ => {}
            }
        }
        // An edit's input is its diff over again.
        let is_edit = call.kind == v1::ToolKind::Edit && !self.diffs.is_empty();
        if let Some(input) = call.raw_input.as_ref().filter(|_| !is_edit) {
            screen.line(PLAIN, format!("  input: {input}"));
        }
    }

    fn results(&mut self, screen: &Screen, call: &v1::ToolCall) {
        for content in &call.content {
            match content {
                ToolCallContent::Diff(change) if !self.diffs.contains(change) => {
                    self.diff(screen, change, DIFF_LINES);
                }
                ToolCallContent::Content(content) => {
                    let text = words(&content.content);
                    let mut lines = text.lines().filter(|line| !line.starts_with("```"));
                    for line in lines.by_ref().take(OUTPUT_LINES) {
                        screen.block(FAINT, "  ", line);
                    }
                    if let more @ 1.. = lines.count() {
                        screen.line(FAINT, format!("  … {more} more lines"));
                    }
                }
                _ => {}
            }
        }
        self.diffs = Vec::new();
    }

    fn diff(&mut self, screen: &Screen, change: &v1::Diff, max_lines: usize) {
        let new = if change.old_text.is_none() {
            " (new)"
        } else {
            ""
        };
        screen.line(STRONG, format!("  {}{new}", change.path.display()));
        let old = change.old_text.as_deref().unwrap_or_default();
        diff::show(screen, old, &change.new_text, max_lines);
        self.diffs.push(change.clone());
    }
}

pub(crate) fn heading(call: &v1::ToolCall) -> String {
    let title = match (&*call.title, &call.name) {
        ("", Some(name)) => name,
        ("", None) => call.tool_call_id.as_str(),
        (title, _) => title,
    };
    match &call.kind {
        v1::ToolKind::Other => title.to_owned(),
        kind => format!("{kind}: {title}"),
    }
}

/// A block as text. Nothing that it points to is fetched.
pub(crate) fn words(block: &ContentBlock) -> Cow<'_, str> {
    match block {
        ContentBlock::Text(block) => block.text.as_str().into(),
        ContentBlock::ResourceLink(link) => format!("[{}: {}]", link.name, link.uri).into(),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            v1::EmbeddedResourceResource::Text(file) => file.text.as_str().into(),
            _ => "[resource]".into(),
        },
        other => format!("[{}]", other.tag()).into(),
    }
}
