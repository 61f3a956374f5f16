//! Printing what is no message and no tool call: plans, notices and the output of commands.

use std::collections::HashMap;
use std::mem;

use acp_client::{Conversation, TerminalItem, v1};

use crate::screen::{ACCENT, BAD, FAINT, PLAIN, STRONG, Screen, WARY};

/// How much of one command's output is shown. The agent still gets all of it.
const COMMAND_OUTPUT_BYTES: usize = 8 * 1024;

/// Prints a conversation's plans and notices, and takes them out of it.
pub(crate) fn take(screen: &Screen, who: &str, conversation: &mut Conversation) {
    if let Some(plan) = conversation.plan.take() {
        checklist(screen, who, &plan.entries);
    }
    for plan in mem::take(&mut conversation.plans).into_values() {
        match plan {
            v1::PlanUpdateContent::Items(plan) => checklist(screen, who, &plan.entries),
            v1::PlanUpdateContent::Markdown(plan) => {
                screen.line(STRONG, format!("{who}Plan"));
                screen.block(PLAIN, "  ", &plan.content);
            }
            _ => {}
        }
    }
    notices(screen, who, &mut conversation.notices);
    conversation.unknown_updates.clear();
}

pub(crate) fn notices(screen: &Screen, who: &str, notices: &mut Vec<v1::Notice>) {
    for notice in notices.drain(..) {
        let style = match notice.severity {
            v1::NoticeSeverity::Error => BAD,
            v1::NoticeSeverity::Warning => WARY,
            _ => FAINT,
        };
        screen.line(style, format!("{who}{}: {}", notice.severity, notice.title));
        screen.block(FAINT, "  ", notice.description.as_deref().unwrap_or(""));
    }
}

/// For each terminal of this turn, how many bytes it has written and whether its end was printed.
#[derive(Default)]
pub(crate) struct Outputs(HashMap<v1::TerminalId, (usize, bool)>);

impl Outputs {
    pub(crate) fn print(&mut self, screen: &Screen, terminal: &TerminalItem) {
        let (written, has_ended) = self.0.entry(terminal.terminal_id.clone()).or_default();
        let text = &terminal.output;
        if let Some(room) = COMMAND_OUTPUT_BYTES.checked_sub(*written) {
            *written += text.len();
            if terminal.truncated {
                screen.line(FAINT, "  … the start is not shown");
            }
            screen.aside(FAINT, &text[..text.floor_char_boundary(room)]);
            if text.len() > room {
                screen.line(FAINT, "  … the rest is not shown");
            }
        }
        if let Some(status) = &terminal.exit_status
            && !mem::replace(has_ended, true)
        {
            match (status.exit_code, &status.signal) {
                (Some(code @ 1..), _) => screen.line(WARY, format!("  exit status {code}")),
                (None, Some(signal)) => screen.line(WARY, format!("  ended by {signal}")),
                _ => {}
            }
        }
    }
}

fn checklist(screen: &Screen, who: &str, entries: &[v1::PlanEntry]) {
    screen.line(STRONG, format!("{who}Plan"));
    for entry in entries {
        let (style, mark) = match entry.status {
            v1::PlanEntryStatus::Completed => (FAINT, 'x'),
            v1::PlanEntryStatus::InProgress => (ACCENT, '>'),
            _ => (PLAIN, ' '),
        };
        screen.line(style, format!("  [{mark}] {}", entry.content));
    }
}
