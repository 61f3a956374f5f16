//! What a transcript shows of the client's file system.

use serde_json::Value;

use super::calls::Call;
use super::judge::{Judge, fault};
use crate::transcript::REDACTED;

/// Whether a read began at the right line takes knowledge of the file, so this never passes the rule.
pub(super) fn check_read(judge: &mut Judge<'_>, call: &Call, result: &Value) {
    let content = result["content"]
        .as_str()
        .filter(|content| *content != REDACTED);
    let lines = content.unwrap_or_default().lines().count() as u64;
    if let Some(limit) = call.params["limit"].as_u64().filter(|limit| lines > *limit) {
        let message = format!("a read with `limit` {limit} returns {lines} lines");
        judge.fail(
            "fs.read-range",
            fault(message).at("$.result.content").see(&call.frame),
        );
    }
}
