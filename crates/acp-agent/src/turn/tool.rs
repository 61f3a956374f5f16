//! Tool calls, from announcement to final status.

use std::fmt;
use std::sync::Arc;

use acp_types::v1::{self, ToolCallContent, ToolCallStatus, ToolCallUpdate};
use tracing::Span;

use super::shown::{Edit, Shown};
use super::{Turn, Unfinished};
use crate::Result;
use crate::handle::support;
use crate::session::Keep;
use crate::unwind::Lock;

/// A tool call that the client is showing. Dropping it unfinished marks it failed, and so does the
/// end of its turn. Its first final status stands: after a refused [`ask`](Self::ask), later calls
/// change only what it shows.
///
/// The protocol replaces a call's lists whole, so each change sends all that it shows. Changes that
/// would send more than 256 KiB a second are gathered, and sent a moment later, or before a question
/// or the call's end.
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
    id: v1::ToolCallId,
    shown: Arc<Lock<Shown>>,
    span: Span,
}

impl Turn {
    /// Announces a tool call. Announce every one that the model makes, with the tool's `name`.
    ///
    /// The id must be unique within the session. Models reuse theirs, so take a
    /// [`unique_id`](crate::unique_id).
    pub async fn tool_call(&self, call: v1::ToolCall) -> Result<ToolHandle> {
        match call.status.is_finished() {
            true => self.session().room().await?,
            false => self.room().await?,
        }
        self.announce(call)
    }

    fn announce(&self, call: v1::ToolCall) -> Result<ToolHandle> {
        let id = call.tool_call_id.clone();
        let span = tracing::info_span!(
            parent: &self.0.span,
            "tool_call",
            id = id.as_str(),
            kind = call.kind.as_str(),
            status = tracing::field::Empty,
        );
        let shown = Arc::new(Lock::new(Shown::new(call.clone())));
        if call.status.is_finished() {
            self.session()
                .send(call.into(), None, Keep::Yes, &|| self.check_not_over())?;
        } else {
            let item = Unfinished::Tool(id.clone());
            self.begin(item, call.into(), Some(shown.clone()))?;
        }
        if let Some(message) = &self.0.message {
            *message.lock() = None;
        }
        Ok(ToolHandle {
            turn: self.clone(),
            id,
            shown,
            span,
        })
    }
}

impl ToolHandle {
    /// The call's id.
    pub fn id(&self) -> &v1::ToolCallId {
        &self.id
    }

    /// Reports that the tool has begun to run. An approval from [`ask`](Self::ask) does that too.
    pub async fn start(&mut self) -> Result<()> {
        if *self.shown.lock().status() == ToolCallStatus::InProgress {
            return self.turn.check_not_over();
        }
        self.send(status(self.id(), ToolCallStatus::InProgress))
            .await
    }

    /// Adds to what the call shows: text, a [`v1::Diff`], or a
    /// [`TerminalHandle`](crate::TerminalHandle) by reference. A diff's file becomes a location.
    pub async fn add(&mut self, content: impl Into<ToolCallContent>) -> Result<()> {
        let content = content.into();
        let added = std::slice::from_ref(&content);
        let client = self.turn.session().client();
        client.check(|it| support::tool_content(it, added))?;
        self.edit(Edit::Add(content)).await
    }

    /// Shows a line of progress below the content, in place of the last. It goes when the call
    /// ends. Beside more than 32 KiB of content it follows the title, so that the content is not
    /// sent again for each line.
    pub async fn progress(&mut self, text: impl Into<String>) -> Result<()> {
        self.edit(Edit::Progress(text.into())).await
    }

    /// Appends to the call's output, such as a build's log, which shows as a block of plain text
    /// below the content. However much is written, the user sees its last 16 KiB, refreshed about
    /// ten times a second, and only that stays in the history.
    ///
    /// ```
    /// # use acp_agent::{Result, ToolHandle};
    /// async fn show(mut tool: ToolHandle, log: impl Iterator<Item = String>) -> Result<()> {
    ///     for line in log {
    ///         tool.output(line + "\n").await?;
    ///     }
    ///     tool.complete().await
    /// }
    /// ```
    pub async fn output(&mut self, text: impl AsRef<str>) -> Result<()> {
        self.edit(Edit::Output(text.as_ref())).await
    }

    /// Adds a place that the tool works on, for the editor to follow.
    pub async fn locate(&mut self, location: impl Into<v1::ToolCallLocation>) -> Result<()> {
        self.edit(Edit::Locate(location.into())).await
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
        let mut patch = status(self.id(), ToolCallStatus::Failed);
        patch.content = Some(self.shown.lock().content_with(reason.into().into()));
        self.send(patch).await
    }

    pub(super) async fn send(&mut self, patch: ToolCallUpdate) -> Result<()> {
        let session = self.turn.session();
        match patch
            .status
            .as_ref()
            .is_some_and(ToolCallStatus::is_finished)
        {
            true => session.room_to_finish().await,
            false => session.room().await?,
        }
        self.shown.lock().send(&self.turn, patch)
    }

    async fn edit(&mut self, edit: Edit<'_>) -> Result<()> {
        // A loop whose edits are all gathered would otherwise never let another task run.
        tokio::task::coop::consume_budget().await;
        self.turn.session().room().await?;
        self.turn.check_not_over()?;
        Shown::edit(&self.shown, &self.turn, edit)
    }

    /// All that is known of the call, for a client that shows a question on its own.
    pub(super) fn description(&self) -> Result<ToolCallUpdate> {
        let mut shown = self.shown.lock();
        shown.flush(&self.turn)?;
        Ok(shown.description())
    }

    pub(super) fn is_finished(&self) -> bool {
        self.shown.lock().status().is_finished()
    }
}

impl Drop for ToolHandle {
    fn drop(&mut self) {
        let mut shown = self.shown.lock();
        if !shown.status().is_finished() {
            let failed = status(self.id(), ToolCallStatus::Failed);
            if shown.send(&self.turn, failed).is_err() {
                self.turn.abandon(&Unfinished::Tool(self.id.clone()));
            }
        }
        let status = Some(shown.status()).filter(|it| it.is_finished());
        self.span
            .record("status", status.map_or("failed", |it| it.as_str()));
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
