//! Ids that need no bookkeeping.

/// A random UUID, for a tool call, a message or a subagent. It stays unique across restarts,
/// where a counter would repeat the ids of a loaded session.
pub fn unique_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
