//! What a tool call shows, and when that is worth sending.
//!
//! Version 1 replaces a call's lists whole, so a thousand small additions would send the list a
//! thousand times. Each call therefore has a budget of bytes a second. An edit that finds it spent is
//! gathered with the next ones, until a timer, a question or the call's end sends them together.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use acp_types::v1::{self, ToolCallContent, ToolCallStatus, ToolCallUpdate};
use tokio::time::Instant;

use super::output::{TAIL_BYTES, Tail};
use super::{Turn, Unfinished};
use crate::session::Keep;
use crate::size::json_size;
use crate::unwind::Lock;
use crate::{Result, task};

const BYTES_A_SECOND: f64 = (256 << 10) as f64;
/// How far the budget may be spent ahead.
const BURST: Duration = Duration::from_secs(1);
/// The least that an update with streamed output costs.
const OUTPUT_PAUSE: Duration = Duration::from_millis(100);
/// Beside more content than this, progress is shown in the title.
const SMALL_CONTENT: usize = 2 * TAIL_BYTES;

pub(super) enum Edit<'a> {
    Add(ToolCallContent),
    Locate(v1::ToolCallLocation),
    Progress(String),
    Output(&'a str),
}

pub(super) struct Shown {
    /// The call as the agent has described it, without its output and progress.
    call: v1::ToolCall,
    content_bytes: usize,
    located: HashSet<PathBuf>,
    output: Tail,
    progress: Option<String>,
    /// Where the client shows a line of progress now.
    progress_shown: Option<Place>,
    stale_content: bool,
    stale_locations: bool,
    /// When all that was sent so far will have been paid for.
    paid_at: Instant,
    has_timer: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Content,
    Title,
}

impl Shown {
    pub(super) fn new(call: v1::ToolCall) -> Self {
        Self {
            content_bytes: json_size(&call.content),
            located: call.locations.iter().map(|it| it.path.clone()).collect(),
            call,
            output: Tail::default(),
            progress: None,
            progress_shown: None,
            stale_content: false,
            stale_locations: false,
            paid_at: Instant::now(),
            has_timer: false,
        }
    }

    pub(super) fn status(&self) -> &ToolCallStatus {
        &self.call.status
    }

    pub(super) fn description(&self) -> ToolCallUpdate {
        self.call.clone().into()
    }

    pub(super) fn content_with(&self, last: ToolCallContent) -> Vec<ToolCallContent> {
        self.call.content.iter().cloned().chain([last]).collect()
    }

    /// Makes an edit, and sends it now or later. One that is refused at once changes nothing.
    pub(super) fn edit(this: &Arc<Lock<Self>>, turn: &Turn, edit: Edit<'_>) -> Result<()> {
        let mut shown = this.lock();
        let before = (shown.call.content.len(), shown.call.locations.len());
        let changes_title = matches!(edit, Edit::Progress(_)) && !shown.is_small();
        let is_urgent = shown.apply(edit) || shown.status().is_finished();
        if is_urgent || shown.paid_at <= Instant::now() + BURST {
            shown.flush(turn).inspect_err(|_| shown.undo(before))?;
        }
        if changes_title {
            let patch = ToolCallUpdate::new(shown.call.tool_call_id.clone());
            shown.send(turn, patch)?;
        }
        if shown.is_stale() && !std::mem::replace(&mut shown.has_timer, true) {
            let (this, turn, due) = (Arc::downgrade(this), turn.clone(), shown.paid_at);
            let runtime = turn.session().client().runtime().clone();
            let timer = async move {
                tokio::time::sleep(due.saturating_duration_since(Instant::now() + BURST)).await;
                turn.session().room_to_finish().await;
                if let Some(this) = this.upgrade() {
                    let mut shown = this.lock();
                    shown.has_timer = false;
                    // What fails now stays gathered, and fails the next call that sends it.
                    let _ = shown.flush(&turn);
                }
            };
            task::spawn(&runtime, Box::pin(timer));
        }
        Ok(())
    }

    /// Returns whether the edit should not wait for the budget.
    fn apply(&mut self, edit: Edit<'_>) -> bool {
        match edit {
            Edit::Add(content) => {
                if let ToolCallContent::Diff(diff) = &content
                    && !self.located.contains(&diff.path)
                {
                    self.apply(Edit::Locate(diff.path.clone().into()));
                }
                // A terminal must show before it is released, and what doubles the list pays its way.
                let size = json_size(&content);
                let is_terminal = matches!(content, ToolCallContent::Terminal(_));
                let is_urgent = is_terminal || size >= self.content_bytes;
                self.call.content.push(content);
                (self.content_bytes, self.stale_content) = (self.content_bytes + size, true);
                is_urgent
            }
            Edit::Locate(location) => {
                self.located.insert(location.path.clone());
                self.call.locations.push(location);
                self.stale_locations = true;
                false
            }
            Edit::Progress(line) => {
                self.progress = Some(line);
                self.stale_content |= self.is_small();
                false
            }
            Edit::Output(text) => {
                self.output.push(text);
                self.stale_content |= !text.is_empty();
                false
            }
        }
    }

    fn undo(&mut self, (content, locations): (usize, usize)) {
        self.call.content.truncate(content);
        self.call.locations.truncate(locations);
        self.recount();
    }

    fn recount(&mut self) {
        self.content_bytes = json_size(&self.call.content);
        self.located = self
            .call
            .locations
            .iter()
            .map(|it| it.path.clone())
            .collect();
    }

    /// Sends what was gathered, if anything.
    pub(super) fn flush(&mut self, turn: &Turn) -> Result<()> {
        if !self.is_stale() {
            return Ok(());
        }
        self.send_with(
            turn,
            ToolCallUpdate::new(self.call.tool_call_id.clone()),
            true,
        )
    }

    fn is_stale(&self) -> bool {
        self.stale_content || self.stale_locations
    }

    fn is_small(&self) -> bool {
        self.content_bytes <= SMALL_CONTENT
    }

    /// The last update of a call whose turn has ended, if it has anything left to show or take away.
    pub(super) fn take_gathered(&mut self) -> Option<ToolCallUpdate> {
        let blank = ToolCallUpdate::new(self.call.tool_call_id.clone());
        let is_owed = self.is_stale() || self.progress_shown == Some(Place::Title);
        let last = is_owed.then(|| self.complete(blank, None, true).0);
        (self.stale_content, self.stale_locations) = (false, false);
        last
    }

    /// Sends `patch`. If it ends the call, what was gathered goes with it.
    pub(super) fn send(&mut self, turn: &Turn, patch: ToolCallUpdate) -> Result<()> {
        self.send_with(turn, patch, false)
    }

    fn send_with(
        &mut self,
        turn: &Turn,
        mut patch: ToolCallUpdate,
        with_lists: bool,
    ) -> Result<()> {
        // A final status stands, so that a rejected call can never show as running or completed.
        patch.status.take_if(|_| self.status().is_finished());
        let ends = patch
            .status
            .as_ref()
            .is_some_and(ToolCallStatus::is_finished);
        let progress = self.progress.as_deref().filter(|_| !ends);
        let (sent, progress_shown) = self.complete(patch.clone(), progress, with_lists || ends);

        let (has_content, has_locations) = (sent.content.is_some(), sent.locations.is_some());
        let bytes = json_size(&sent.content) + json_size(&sent.locations);
        if ends {
            turn.finish(&Unfinished::Tool(sent.tool_call_id.clone()), sent.into())?;
            self.progress = None;
        } else {
            let not_over = || turn.check_not_over();
            turn.session()
                .send(sent.into(), None, Keep::Yes, &not_over)?;
        }

        let mut cost = Duration::from_secs_f64(bytes as f64 / BYTES_A_SECOND);
        if has_content && !self.output.is_empty() {
            cost = cost.max(OUTPUT_PAUSE);
        }
        self.paid_at = self.paid_at.max(Instant::now()) + cost;
        self.stale_content &= !has_content;
        self.stale_locations &= !has_locations;
        self.progress_shown = progress_shown;
        let replaces_lists = patch.content.is_some() || patch.locations.is_some();
        self.call.apply(patch);
        if replaces_lists {
            self.recount();
        }
        Ok(())
    }

    /// Adds the output and the progress to a patch and, if it is to go `with_lists`, what was
    /// gathered. Also says where the client then shows progress.
    fn complete(
        &self,
        mut patch: ToolCallUpdate,
        progress: Option<&str>,
        with_lists: bool,
    ) -> (ToolCallUpdate, Option<Place>) {
        let is_small = self.is_small();
        let place = progress.map(|_| {
            if is_small {
                Place::Content
            } else {
                Place::Title
            }
        });
        let moves = |from| self.progress_shown == Some(from) && place != Some(from);
        if patch.content.is_none() && (with_lists && self.stale_content || moves(Place::Content)) {
            patch.content = Some(self.call.content.clone());
        }
        if patch.locations.is_none() && with_lists && self.stale_locations {
            patch.locations = Some(self.call.locations.clone());
        }
        if let Some(content) = &mut patch.content {
            content.extend(self.output.render().map(Into::into));
            content.extend(progress.filter(|_| is_small).map(Into::into));
        }
        let title = patch.title.as_ref().unwrap_or(&self.call.title);
        match progress.filter(|_| !is_small) {
            Some(line) => patch.title = Some(format!("{title} ({line})")),
            None if moves(Place::Title) => patch.title = Some(title.clone()),
            None => {}
        }
        (patch, place)
    }
}
