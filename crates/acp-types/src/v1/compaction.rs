//! Shrinking a session's context into a summary.

use super::ContentBlock;
use crate::{Meta, Patch};

id! {
    /// Names one compaction within a session.
    pub struct CompactionId;
}

string_enum! {
    /// How far a compaction has come.
    pub enum CompactionStatus {
        /// It is running.
        InProgress = "in_progress",
        /// It is done.
        Completed = "completed",
        /// It ended in an error.
        Failed = "failed",
        /// It was stopped.
        Cancelled = "cancelled",
    }
}

bare_object! {
    /// Announces a compaction, or changes one that was announced.
    pub struct CompactionUpdate(
        /// Which compaction.
        compaction_id as "compactionId": CompactionId,
        /// How far it has come.
        status: CompactionStatus,
    ) {
        /// The whole summary, in place of what was streamed so far.
        summary: Patch<Vec<ContentBlock>> [lenient],
        /// What went wrong, for the user.
        error: Patch<String> [lenient],
        /// Custom data that is stored with the compaction.
        meta as "_meta": Patch<Meta> [lenient],
    }
}

object! {
    /// One more piece of a compaction's summary.
    pub struct CompactionSummaryChunk(
        /// Which compaction.
        compaction_id as "compactionId": CompactionId,
        /// What to add at the end.
        content: ContentBlock,
    ) {}
}
