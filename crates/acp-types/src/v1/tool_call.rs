//! What an agent does on the model's behalf, as the user sees it.

use std::path::PathBuf;

use serde_json::Value;

use super::{ContentBlock, SessionId, TerminalId};
use crate::Meta;
use crate::wire::Wire;

id! {
    /// Names a tool call within a session.
    pub struct ToolCallId;
}

string_enum! {
    /// The sort of thing that a tool does, for the choice of an icon.
    pub enum ToolKind {
        /// None of the others. The default.
        Other = "other",
        /// It looks at files or data.
        Read = "read",
        /// It changes them.
        Edit = "edit",
        /// It removes them.
        Delete = "delete",
        /// It moves or renames them.
        Move = "move",
        /// It looks for something.
        Search = "search",
        /// It runs a command or code.
        Execute = "execute",
        /// It reasons or plans.
        Think = "think",
        /// It gets something from outside.
        Fetch = "fetch",
        /// It changes the session's mode.
        SwitchMode = "switch_mode",
    }

    /// How far a tool call has come.
    pub enum ToolCallStatus {
        /// It waits for its input or for permission. The default.
        Pending = "pending",
        /// It is running.
        InProgress = "in_progress",
        /// It succeeded.
        Completed = "completed",
        /// It did not succeed.
        Failed = "failed",
    }
}

impl Default for ToolKind {
    fn default() -> Self {
        Self::blank()
    }
}

impl Default for ToolCallStatus {
    fn default() -> Self {
        Self::blank()
    }
}

impl ToolCallStatus {
    /// Whether the call is over, for better or worse.
    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }
}

tagged_union! {
    /// Something to show inside a tool call. Strings and content blocks convert into it.
    pub enum ToolCallContent by "type" {
        /// Text, a picture or any other block.
        Content(Content) = "content",
        /// A change to a file.
        Diff(Diff) = "diff",
        /// The live output of a command.
        Terminal(Terminal) = "terminal",
        /// Another session. Only for clients that advertise `subagents`.
        Session(SessionReference) = "session",
    }
}

from! {
    |block: ContentBlock| -> ToolCallContent { Content::new(block).into() }
    |text: &str| -> ToolCallContent { Content::new(text).into() }
    |text: String| -> ToolCallContent { Content::new(text).into() }
    |id: TerminalId| -> ToolCallContent { Terminal::new(id).into() }
    |path: PathBuf| -> ToolCallLocation { Self::new(path) }
    |path: &std::path::Path| -> ToolCallLocation { Self::new(path) }
    |path: &str| -> ToolCallLocation { Self::new(path) }
}

object! {
    /// Announces a tool call.
    ///
    /// ```
    /// use acp_types::v1::{ToolCall, ToolCallStatus, ToolCallUpdate, ToolKind};
    ///
    /// let mut call = ToolCall::new("call-1", "Run the tests").kind(ToolKind::Execute);
    /// call.apply(ToolCallUpdate::new("call-1").status(ToolCallStatus::Completed).content(["ok"]));
    /// assert!(call.status.is_finished());
    /// assert_eq!(call.title, "Run the tests");
    /// ```
    pub struct ToolCall(
        /// What later updates call it.
        tool_call_id as "toolCallId": ToolCallId,
        /// What it does, for the user.
        title: String,
    ) {
        /// The tool's name as the model knows it.
        name: Option<String> [lenient],
        /// The sort of thing that it does.
        kind: ToolKind [lenient],
        /// How far it has come.
        status: ToolCallStatus [lenient],
        /// What to show inside it.
        content: Vec<ToolCallContent> [lenient, omit_empty],
        /// The files that it touches, for an editor to follow.
        locations: Vec<ToolCallLocation> [lenient, omit_empty],
        /// The arguments that the tool was given.
        raw_input as "rawInput": Option<Value> [lenient],
        /// What the tool returned.
        raw_output as "rawOutput": Option<Value> [lenient],
    }

    /// Changes a tool call. What is `None` stays as it was, and a list is replaced whole.
    pub struct ToolCallUpdate(
        /// Which call.
        tool_call_id as "toolCallId": ToolCallId,
    ) {
        /// What it does, for the user.
        title: Option<String> [lenient],
        /// The tool's name as the model knows it.
        name: Option<String> [lenient],
        /// The sort of thing that it does.
        kind: Option<ToolKind> [lenient],
        /// How far it has come.
        status: Option<ToolCallStatus> [lenient],
        /// What to show inside it.
        content: Option<Vec<ToolCallContent>> [lenient],
        /// The files that it touches, for an editor to follow.
        locations: Option<Vec<ToolCallLocation>> [lenient],
        /// The arguments that the tool was given.
        raw_input as "rawInput": Option<Value> [lenient],
        /// What the tool returned.
        raw_output as "rawOutput": Option<Value> [lenient],
    }

    /// A content block inside a tool call.
    pub struct Content(
        /// The block.
        content: ContentBlock,
    ) {}

    /// A file before and after a change.
    pub struct Diff(
        /// The file, as an absolute path.
        path: PathBuf,
        /// The text afterwards.
        new_text as "newText": String,
    ) {
        /// The text before. A new file has none.
        old_text as "oldText": Option<String> [lenient],
    }

    /// Shows a terminal inside a tool call. Send it before the terminal is released.
    pub struct Terminal(
        /// Which terminal.
        terminal_id as "terminalId": TerminalId,
    ) {}

    /// Shows which session a tool call works with, such as a child that it started.
    pub struct SessionReference(
        /// A session that the client has been told of.
        session_id as "sessionId": SessionId,
    ) {}

    /// A place in a file. A path converts into it.
    pub struct ToolCallLocation(
        /// The file, as an absolute path.
        path: PathBuf,
    ) {
        /// The line in it.
        line: Option<u32> [lenient],
    }
}

impl ToolCall {
    /// Takes over whatever `update` sets, without looking at its id. `meta` and unknown fields
    /// are merged key by key.
    pub fn apply(&mut self, update: ToolCallUpdate) {
        fn replace<T>(stored: &mut T, new: Option<T>) {
            if let Some(new) = new {
                *stored = new;
            }
        }
        replace(&mut self.title, update.title);
        replace(&mut self.name, update.name.map(Some));
        replace(&mut self.kind, update.kind);
        replace(&mut self.status, update.status);
        replace(&mut self.content, update.content);
        replace(&mut self.locations, update.locations);
        replace(&mut self.raw_input, update.raw_input.map(Some));
        replace(&mut self.raw_output, update.raw_output.map(Some));
        if let Some(meta) = update.meta {
            self.meta.get_or_insert_default().extend(meta);
        }
        for (key, value) in serde_json::Map::from(update.unknown) {
            self.unknown.insert(key, value);
        }
    }
}

from! {
    |call: ToolCall| -> ToolCallUpdate {
        Self {
            tool_call_id: call.tool_call_id,
            title: Some(call.title),
            name: call.name,
            kind: Some(call.kind),
            status: Some(call.status),
            content: Some(call.content).filter(|list| !list.is_empty()),
            locations: Some(call.locations).filter(|list| !list.is_empty()),
            raw_input: call.raw_input,
            raw_output: call.raw_output,
            meta: call.meta,
            unknown: call.unknown,
        }
    }
}
