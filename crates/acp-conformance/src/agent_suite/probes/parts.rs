//! The rules that have several parts or situations, and so pass only when each was tried.

use super::{Probe, cancel, close, features, list, permission, queue};
use crate::{monitor::SITUATIONS, report::Ledger};

const CANCEL: &[&str] = &[
    "cancel.stop-reason",
    "cancel.not-an-error",
    "cancel.updates-first",
    "prompt.next-turn",
];
const CLOSE: &[&str] = &["close.cancels"];
const PROHIBITIONS: &[&str] = &["fs.write-gated", "term.gated", "elicit.gated"];

/// A probe, the part that it tries if it gets to its end, and the rules that have that part.
static PARTS: &[(&Probe, &str, &[&str])] = &[
    (&cancel::MID_STREAM, SITUATIONS[0], CANCEL),
    (&cancel::AT_PERMISSION, SITUATIONS[1], CANCEL),
    (&cancel::AFTER_ANSWER, SITUATIONS[2], CANCEL),
    (&close::MID_STREAM, SITUATIONS[0], CLOSE),
    (&close::AT_PERMISSION, SITUATIONS[1], CLOSE),
    (&close::AFTER_ANSWER, SITUATIONS[2], CLOSE),
    (&cancel::MID_STREAM, SITUATIONS[0], &["rpc.duplex"]),
    (&cancel::AT_PERMISSION, SITUATIONS[1], &["rpc.duplex"]),
    (
        &cancel::SLOW_READER,
        "with a slow reader",
        &["cancel.updates-first"],
    ),
    (
        &features::UNOFFERED,
        "with the capability left out",
        PROHIBITIONS,
    ),
    (
        &features::DECLINED,
        "with the capability declined",
        PROHIBITIONS,
    ),
    (
        &list::PAGES,
        "with a session in a subfolder",
        &["list.cwd-filter"],
    ),
    (
        &permission::UNKNOWN_OUTCOME,
        "an option that was not offered",
        &["perm.unknown-not-approval"],
    ),
    (
        &queue::IN_ORDER,
        "the order of two prompts",
        &["prompt.while-busy"],
    ),
];

/// What the suite leaves out of a rule with any agent, and why.
const NEVER_TRIED: &[(&str, &str, &str)] = &[
    (
        "close.background",
        "stopping background work",
        "a closed session reports nothing more",
    ),
    (
        "delete.idempotent",
        "an unknown session",
        "the suite deletes only sessions that it made",
    ),
    (
        "mcp.secrets-hidden",
        "storage and model input",
        "the suite sees only messages and stderr",
    ),
    (
        "perm.honoured",
        "`reject_always`",
        "the agent would remember it beyond the run",
    ),
    (
        "replay.history-only",
        "live updates during a replay",
        "nothing tells them from replayed ones",
    ),
    (
        "session.independent",
        "modes and options",
        "an agent may keep those as its user's settings",
    ),
    (
        "update.message-id",
        "one id for two messages",
        "that looks like one message in two parts",
    ),
];

/// Records the parts of `probe` as tried, or else the reason that they were not.
pub(crate) fn record(ledger: &mut Ledger, probe: &Probe, reason: Option<&str>) {
    for (_, part, rules) in PARTS.iter().filter(|(own, ..)| std::ptr::eq(*own, probe)) {
        for rule in *rules {
            match reason {
                Some(reason) => ledger.untried(rule, part, reason),
                None => ledger.tried(rule, part),
            }
        }
    }
}

pub(crate) fn conclude(ledger: &mut Ledger) {
    for (probe, ..) in PARTS {
        record(ledger, probe, Some("the run ended before its probe"));
    }
    for (rule, part, reason) in NEVER_TRIED {
        if ledger.outcome(rule) == crate::Outcome::Pass {
            ledger.partly(rule, part, *reason);
        }
    }
}
