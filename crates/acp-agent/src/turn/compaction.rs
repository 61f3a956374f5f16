//! Showing that the model's context is being compacted.

use acp_types::v1::{self, CompactionStatus, CompactionUpdate};

use super::{Turn, Unfinished};
use crate::{Result, unique_id};

/// A compaction in progress. Dropping it unfinished marks it failed, or cancelled if the turn is.
///
/// ```
/// # async fn compact(turn: acp_agent::Turn) -> acp_agent::Result<()> {
/// let compaction = turn.compaction().await?;
/// compaction.summarize("We renamed the parser and fixed its tests.").await?;
/// compaction.complete().await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "dropping a compaction marks it failed"]
pub struct CompactionHandle {
    turn: Turn,
    id: v1::CompactionId,
}

impl Turn {
    /// Reports that a compaction begins. If the client cannot show one this fails with
    /// [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported), and you compact unseen.
    pub async fn compaction(&self) -> Result<CompactionHandle> {
        let id = v1::CompactionId::from(unique_id());
        let update = CompactionUpdate::new(id.clone(), CompactionStatus::InProgress);
        let item = Unfinished::Compaction(id.clone());
        self.room().await?;
        self.begin(item, update.into(), None)?;
        let turn = self.clone();
        Ok(CompactionHandle { turn, id })
    }
}

impl CompactionHandle {
    /// The compaction's id.
    pub fn id(&self) -> &v1::CompactionId {
        &self.id
    }

    /// Appends to the summary. Send a true one, or none if it would reveal hidden context.
    pub async fn summarize(&self, content: impl Into<v1::ContentBlock>) -> Result<()> {
        let chunk = v1::CompactionSummaryChunk::new(self.id.clone(), content.into());
        self.turn.update(chunk).await
    }

    /// Reports success.
    pub async fn complete(self) -> Result<()> {
        let update = CompactionUpdate::new(self.id.clone(), CompactionStatus::Completed);
        self.finish(update).await
    }

    /// Reports failure, with a reason that the user reads.
    pub async fn fail(self, reason: impl Into<String>) -> Result<()> {
        let mut update = CompactionUpdate::new(self.id.clone(), CompactionStatus::Failed);
        update.error = v1::Patch::Set(reason.into());
        self.finish(update).await
    }

    async fn finish(self, update: CompactionUpdate) -> Result<()> {
        self.turn.session().room_to_finish().await;
        self.turn.finish(&self.item(), update.into())
    }

    fn item(&self) -> Unfinished {
        Unfinished::Compaction(self.id.clone())
    }
}

impl Drop for CompactionHandle {
    fn drop(&mut self) {
        self.turn.abandon(&self.item());
    }
}

pub(super) fn given_up(id: &v1::CompactionId, cancelled: bool) -> CompactionUpdate {
    let status = match cancelled {
        true => CompactionStatus::Cancelled,
        false => CompactionStatus::Failed,
    };
    CompactionUpdate::new(id.clone(), status)
}
