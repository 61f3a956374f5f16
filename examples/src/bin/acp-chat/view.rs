//! From updates to what the user sees.

use std::borrow::Cow;
use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;

use acp_client::v1::{self, ContentBlock, SessionId, SessionUpdate};
use acp_client::{Author, Context, Conversation, ConversationItem};

use crate::screen::{ACCENT, BAD, FAINT, PLAIN, STRONG, Screen, WARY};
use crate::tool::{self, Shown};

/// How much of one command's output is shown. The agent still gets all of it.
const COMMAND_OUTPUT_BYTES: usize = 8 * 1024;

pub(crate) struct View {
    screen: Arc<Screen>,
    sessions: HashMap<SessionId, SessionView>,
    subagent_names: HashMap<SessionId, String>,
    /// The message that the last chunk belonged to, unless something else was shown since.
    speaking: Option<(SessionId, Author, Option<v1::MessageId>)>,
    output_shown: HashMap<v1::TerminalId, usize>,
}

struct SessionView {
    /// Messages are left out of it: they go straight to the screen, and memory stays flat.
    state: Conversation,
    /// By index in the conversation's timeline.
    tools: HashMap<usize, Shown>,
}

impl View {
    pub(crate) fn new(screen: Arc<Screen>) -> Self {
        Self {
            screen,
            sessions: HashMap::new(),
            subagent_names: HashMap::new(),
            speaking: None,
            output_shown: HashMap::new(),
        }
    }

    pub(crate) fn state(&mut self, id: &SessionId) -> &Conversation {
        &self.session(id).state
    }

    pub(crate) fn subagent_name(&self, id: &SessionId) -> String {
        let name = self.subagent_names.get(id);
        name.cloned().unwrap_or_else(|| id.to_string())
    }

    pub(crate) fn forget(&mut self, id: &SessionId) {
        self.sessions.remove(id);
    }

    /// Takes from history that is not shown only what still holds.
    pub(crate) fn remember(&mut self, note: v1::SessionNotification) {
        if let SessionUpdate::AvailableCommandsUpdate(_) | SessionUpdate::UsageUpdate(_) =
            note.update
        {
            self.session(&note.session_id).state.apply_replay(note);
        }
    }

    pub(crate) fn show(&mut self, cx: &Context, note: v1::SessionNotification) {
        let id = &note.session_id;
        // Not only subagents: whatever is no session of ours stays off stdout.
        let foreign = cx.parent_id().is_some() || cx.session_id().is_none();
        match note.update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                self.chunk(id, foreign, Author::Agent, chunk)
            }
            SessionUpdate::AgentThoughtChunk(chunk) => {
                self.chunk(id, foreign, Author::Thought, chunk);
            }
            SessionUpdate::UserMessageChunk(chunk) => self.chunk(id, foreign, Author::User, chunk),
            _ => {
                let who = match foreign {
                    true => format!("[{}] ", self.subagent_name(id)),
                    false => String::new(),
                };
                self.state_change(&who, &note.update);
                let id = id.clone();
                let state = &mut self.session(&id).state;
                let changed = match cx.is_replay() {
                    true => state.apply_replay(note),
                    false => state.apply(note),
                };
                state.notices.clear();
                state.unknown_updates.clear();
                if let Some(index) = changed.and_then(|change| change.item) {
                    self.item(&who, &id, index);
                }
            }
        }
    }

    /// Takes in what a permission request says of its tool call, and returns the call's heading.
    pub(crate) fn permission(
        &mut self,
        request: &v1::RequestPermissionRequest,
        in_full: bool,
    ) -> String {
        self.speaking = None;
        let (screen, id) = (self.screen.clone(), &request.session_id);
        let SessionView { state, tools } = self.session(id);
        let change = state.apply(v1::SessionNotification::new(id, request.tool_call.clone()));
        let index = change.and_then(|change| change.item);
        let Some((index, tool)) = index.zip(state.tool_call(&request.tool_call.tool_call_id))
        else {
            return String::new();
        };
        if in_full {
            tools.entry(index).or_default().in_full(&screen, &tool.call);
        }
        tool::heading(&tool.call)
    }

    pub(crate) fn command(&mut self, command: &Command) {
        self.speaking = None;
        self.screen.line(FAINT, format!("  $ {command:?}"));
    }

    pub(crate) fn command_output(&mut self, id: &v1::TerminalId, text: &str) {
        let shown = self.output_shown.entry(id.clone()).or_default();
        let Some(room) = COMMAND_OUTPUT_BYTES.checked_sub(*shown) else {
            return;
        };
        *shown += text.len();
        let fits = (0..=room).rfind(|&end| text.is_char_boundary(end));
        self.screen.aside(FAINT, &text[..fits.unwrap_or(0)]);
        if text.len() > room {
            self.screen.line(FAINT, "  … the rest is not shown");
        }
    }

    pub(crate) fn start_turn(&mut self, id: &SessionId) {
        self.speaking = None;
        self.output_shown.clear();
        self.session(id).state.add_prompt("");
    }

    pub(crate) fn cancel_tools(&mut self) {
        for SessionView { state, tools } in self.sessions.values_mut() {
            for (&index, _) in tools.iter().filter(|(_, shown)| shown.is_open()) {
                if let ConversationItem::ToolCall(tool) = &state.items()[index]
                    && !tool.cancelled
                {
                    let heading = tool::heading(&tool.call);
                    self.screen.line(WARY, format!("✗ {heading} (cancelled)"));
                }
            }
            state.mark_cancelled();
        }
    }

    fn session(&mut self, id: &SessionId) -> &mut SessionView {
        let entry = self.sessions.entry(id.clone());
        entry.or_insert_with(|| SessionView {
            state: Conversation::new(id),
            tools: HashMap::new(),
        })
    }

    fn chunk(&mut self, id: &SessionId, foreign: bool, author: Author, chunk: v1::ContentChunk) {
        let on_stdout = author == Author::Agent && !foreign;
        let speaker = (id, &author, &chunk.message_id);
        if self.speaking.as_ref().map(|(a, b, c)| (a, b, c)) != Some(speaker) {
            self.speaking = Some((id.clone(), author, chunk.message_id));
            if on_stdout {
                self.screen.start_message();
            } else {
                self.screen.finish_line();
            }
            if foreign {
                let label = format!("[{}] ", self.subagent_name(id));
                self.screen.aside(ACCENT, &label);
            } else if author == Author::User {
                self.screen.aside(STRONG, "> ");
            }
        }
        let text = words(&chunk.content);
        match author {
            _ if on_stdout => self.screen.say(&text),
            Author::User => self.screen.aside(STRONG, &text),
            Author::Thought => self.screen.aside(FAINT.italic(), &text),
            _ => self.screen.aside(PLAIN, &text),
        }
    }

    fn state_change(&self, who: &str, update: &SessionUpdate) {
        let screen = &self.screen;
        match update {
            SessionUpdate::Plan(plan) => checklist(screen, who, &plan.entries),
            SessionUpdate::PlanUpdate(update) => match &update.plan {
                v1::PlanUpdateContent::Items(plan) => checklist(screen, who, &plan.entries),
                v1::PlanUpdateContent::Markdown(plan) => {
                    screen.line(STRONG, format!("{who}Plan"));
                    screen.block(PLAIN, "  ", &plan.content);
                }
                _ => {}
            },
            SessionUpdate::CurrentModeUpdate(mode) => {
                screen.line(FAINT, format!("{who}mode: {}", mode.current_mode_id));
            }
            SessionUpdate::Notice(notice) => {
                let style = match notice.severity {
                    v1::NoticeSeverity::Error => BAD,
                    v1::NoticeSeverity::Warning => WARY,
                    _ => FAINT,
                };
                screen.line(style, format!("{who}{}: {}", notice.severity, notice.title));
                screen.block(FAINT, "  ", notice.description.as_deref().unwrap_or(""));
            }
            SessionUpdate::CompactionUpdate(compaction) => {
                let status = compaction.status.as_str().replace('_', " ");
                screen.line(FAINT, format!("{who}compacting the context: {status}"));
                screen.block(BAD, "  ", compaction.error.value().map_or("", |e| e));
            }
            _ => {}
        }
    }

    fn item(&mut self, who: &str, id: &SessionId, index: usize) {
        let Some(SessionView { state, tools }) = self.sessions.get_mut(id) else {
            return;
        };
        match &state.items()[index] {
            ConversationItem::ToolCall(tool) => {
                let shown = tools.entry(index).or_default();
                if shown.progress(&self.screen, who, &tool.call) {
                    self.speaking = None;
                }
            }
            ConversationItem::Subagent(child) => {
                let id = &child.session_id;
                let name = child.title.clone().unwrap_or_else(|| id.to_string());
                let state = child.state.as_ref().filter(|_| child.state_is_current);
                let state = state.map_or("announced", v1::StateUpdate::tag);
                let line = format!("{who}subagent {name}: {}", state.replace('_', " "));
                self.screen.line(ACCENT, line);
                self.subagent_names.insert(id.clone(), name);
                self.speaking = None;
            }
            _ => {}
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
