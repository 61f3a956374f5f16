//! Tool calls, from announcement to final status.

use std::fmt;

use acp_types::v1::{self, ToolCallContent, ToolCallStatus, ToolCallUpdate};

use super::{Turn, Unfinished};
use crate::Result;

/// A tool call that the client is showing. Dropping it unfinished marks it failed, and so does the
/// end of its turn. Its first final status stands: after a refused [`ask`](Self::ask), later calls
/// change only what it shows.
///
/// ```
/// use acp_agent::{Result, Turn, unique_id, v1};
///
/// async fn write(turn: &Turn, path: &str, text: &str) -> Result<()> {
///     let call = v1::ToolCall::new(unique_id(), format!("Write {path}"))
///         .name("write_file")
///         .kind(v1::ToolKind::Edit);
///     let mut tool = turn.tool_call(call).await?;
///     tool.add(v1::Diff::new(path, text)).await?;
///     tool.ask().await?; // anything but an approval stops here
///     turn.write_text_file(path, text).await?;
///     tool.complete().await
/// }
/// ```
#[must_use = "dropping a tool call marks it failed"]
pub struct ToolHandle {
    pub(super) turn: Turn,
    /// The call as the client shows it, apart from `progress`.
    call: v1::ToolCall,
    progress: Option<ToolCallContent>,
}

impl Turn {
    /// Announces a tool call. Announce every one that the model makes, with the tool's `name`.
    ///
    /// The id must be unique within the session. Models reuse theirs, so take a
    /// [`unique_id`](crate::unique_id).
    pub async fn tool_call(&self, call: v1::ToolCall) -> Result<ToolHandle> {
        let item = Unfinished::Tool(call.tool_call_id.clone());
        match call.status.is_finished() {
            true => self.update(call.clone()).await?,
            false => self.begin(item, call.clone().into()).await?,
        }
        Ok(ToolHandle {
            turn: self.clone(),
            call,
            progress: None,
        })
    }
}

impl ToolHandle {
    /// The call's id.
    pub fn id(&self) -> &v1::ToolCallId {
        &self.call.tool_call_id
    }

    /// Reports that the tool has begun to run. An approval from [`ask`](Self::ask) does that too.
    pub async fn start(&mut self) -> Result<()> {
        if self.call.status == ToolCallStatus::InProgress {
            return self.turn.check_not_over();
        }
        self.send(status(self.id(), ToolCallStatus::InProgress))
            .await
    }

    /// Adds to what the call shows: text, a [`v1::Diff`], or a
    /// [`TerminalHandle`](crate::TerminalHandle) by reference. A diff's file becomes a location.
    pub async fn add(&mut self, content: impl Into<ToolCallContent>) -> Result<()> {
        let content = content.into();
        let mut patch = ToolCallUpdate::new(self.id().clone());
        if let ToolCallContent::Diff(diff) = &content
            && !self.call.locations.iter().any(|at| at.path == diff.path)
        {
            let location = v1::ToolCallLocation::new(diff.path.clone());
            patch.locations = Some(with(&self.call.locations, location));
        }
        patch.content = Some(with(&self.call.content, content));
        self.send(patch).await
    }

    /// Shows a line of progress below the content, in place of the last. It goes when the call
    /// ends.
    pub async fn progress(&mut self, text: impl Into<String>) -> Result<()> {
        self.progress = Some(text.into().into());
        let mut patch = ToolCallUpdate::new(self.id().clone());
        patch.content = Some(self.call.content.clone());
        self.send(patch).await
    }

    /// Adds a place that the tool works on, for the editor to follow.
    pub async fn locate(&mut self, location: impl Into<v1::ToolCallLocation>) -> Result<()> {
        let mut patch = ToolCallUpdate::new(self.id().clone());
        patch.locations = Some(with(&self.call.locations, location.into()));
        self.send(patch).await
    }

    /// Changes any field: `tool.update(|patch| patch.title("Ran 12 tests"))`. Lists are replaced
    /// whole. Leave `name` as it was announced.
    pub async fn update(
        &mut self,
        build: impl FnOnce(ToolCallUpdate) -> ToolCallUpdate,
    ) -> Result<()> {
        let mut patch = build(ToolCallUpdate::new(self.id().clone()));
        patch.tool_call_id = self.id().clone();
        self.send(patch).await
    }

    /// Reports success.
    pub async fn complete(mut self) -> Result<()> {
        self.send(status(self.id(), ToolCallStatus::Completed))
            .await
    }

    /// Reports failure, with a reason that the user reads.
    pub async fn fail(mut self, reason: impl Into<String>) -> Result<()> {
        let reason = ToolCallContent::from(reason.into());
        let mut patch = status(self.id(), ToolCallStatus::Failed);
        patch.content = Some(with(&self.call.content, reason));
        self.send(patch).await
    }

    pub(super) async fn send(&mut self, mut patch: ToolCallUpdate) -> Result<()> {
        // A final status stands, so that a rejected call can never show as running or completed.
        patch.status.take_if(|_| self.is_finished());
        let ends = patch
            .status
            .as_ref()
            .is_some_and(ToolCallStatus::is_finished);
        if ends && self.progress.take().is_some() && patch.content.is_none() {
            patch.content = Some(self.call.content.clone());
        }
        let mut sent = patch.clone();
        if let Some(content) = &mut sent.content {
            content.extend(self.progress.clone());
        }
        if ends {
            self.turn.peer().room().await?;
            self.turn.finish(&self.item(), sent.into())?;
        } else {
            self.turn.update(sent).await?;
        }
        self.call.apply(patch);
        Ok(())
    }

    /// All that is known of the call, for a client that shows a question on its own.
    pub(super) fn description(&self) -> ToolCallUpdate {
        self.call.clone().into()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.call.status.is_finished()
    }

    fn item(&self) -> Unfinished {
        Unfinished::Tool(self.id().clone())
    }
}

impl Drop for ToolHandle {
    fn drop(&mut self) {
        self.turn.abandon(&self.item());
    }
}

impl fmt::Debug for ToolHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolHandle")
            .field("id", self.id())
            .finish_non_exhaustive()
    }
}

pub(super) fn status(id: &v1::ToolCallId, status: ToolCallStatus) -> ToolCallUpdate {
    ToolCallUpdate::new(id.clone()).status(status)
}

fn with<T: Clone>(list: &[T], last: T) -> Vec<T> {
    list.iter().cloned().chain([last]).collect()
}
