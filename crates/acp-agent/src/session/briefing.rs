//! What a link that attaches must be told although no replay has it.

use std::sync::Weak;

use acp_types::v1;

use crate::note::Note;

/// A trait, so that an agent which shares no session has no code for it.
pub(crate) trait Briefing: Send {
    /// Follows a subagent's updates from now on.
    fn watch(&mut self, parent: &v1::SessionId, id: &v1::SessionId, it: Weak<dyn Send + Sync>);

    fn follow(&mut self, note: &Note);

    /// The commands, and the live subagents if no replay has announced them.
    fn for_newcomer(&self, with_subagents: bool) -> Vec<Note>;
}
