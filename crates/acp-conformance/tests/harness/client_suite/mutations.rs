//! For each rule that a probe decides, a fault of the model client that breaks that rule.

use super::judge;

/// The rule, and the words that give the model client its fault.
const MUTATIONS: &[(&str, &str)] = &[
    ("auth.terminal-exit", "keep-connection"),
    ("auth.terminal-launch", "login-without-env"),
    #[cfg(unix)]
    ("cancel.late-updates", "leave-after-cancel"),
    ("cancelreq.answered", "cancel-is-internal-error"),
    ("cancelreq.harmless", "die-on=cancel_request"),
    ("close.gated", "minimal close-ungated"),
    ("config.category-unknown", "die-on=not_yet_defined"),
    ("config.type-unknown", "die-on=_slider"),
    ("elicit.complete-unknown", "die-on=elicitation/complete"),
    ("elicit.no-prefetch", "prefetch"),
    ("elicit.served", "refuse=requestId"),
    ("error.invalid-params", "die-on=\"options\":42"),
    ("error.unknown-code", "odd-code-is-success"),
    ("error.unknown-method", "accept-any-method"),
    ("ext.ignore-notifications", "die-on=/news"),
    ("ext.meta-opaque", "die-on=_meta"),
    ("ext.unknown-variant", "any-mode-is-a-form"),
    ("fs.read", "ascii-only"),
    ("fs.read", "refuse=fs/read"),
    ("fs.read-missing", "missing-is-empty"),
    ("fs.read-range", "lines-from-zero"),
    ("fs.roots", "no-roots"),
    ("fs.write", "never-truncate"),
    ("fs.write-creates", "never-create"),
    ("init.any-capabilities", "needs-load"),
    ("init.version-disconnect", "any-version"),
    ("list.end", "list page-forever"),
    ("load.accept-replay", "load die-on=user_message_chunk"),
    ("notice.inert", "die-on=\"severity\":\"error\""),
    ("perm.served", "refuse=request_permission"),
    ("plan.remove-unknown", "die-on=plan_removed"),
    ("rpc.survives-error", "leave-after-refusing"),
    ("sec.no-auto-fetch", "fetch-links"),
    ("shape.lenient-read", "ignore=\"annotations\":42"),
    ("shape.unknown-fields", "die-on=notYetDefined"),
    ("stdio.offered", "say-nothing"),
    ("sub.child-cwd", "forget-child-cwd"),
    ("sub.serves-children", "refuse=child-1"),
    ("term.all-methods", "die-on=terminal/create"),
    ("term.char-boundary", "cut-anywhere"),
    ("term.create-returns", "one-terminal-id"),
    ("term.kill", "kill-releases"),
    ("term.launch", "split-arguments"),
    ("term.limit", "keep-the-start"),
    ("term.output", "status-while-running"),
    ("term.policy", "no-roots"),
    ("term.release", "release-keeps-id"),
    ("term.wait", "never-wait"),
    ("update.any-time", "updates-only-in-turns"),
    ("update.any-time", "die-on=usage_update"),
];

/// Faults that show only as silence, so that each costs one timeout.
const STALLS: &[(&str, &str)] = &[
    ("rpc.duplex", "wait-on-the-reader"),
    ("stdio.stderr-harmless", "never-read-stderr"),
    ("sub.descendant-requests", "ask-user forget-child-questions"),
    ("term.create-returns", "create-waits"),
];

pub(crate) fn mutated() -> Vec<&'static str> {
    MUTATIONS
        .iter()
        .chain(STALLS)
        .map(|(rule, _)| *rule)
        .collect()
}

fn survivor(rule: &str, fault: &str, timeout: &str) -> Option<String> {
    let signal: &[&str] = if cfg!(unix) {
        &["--cancel-signal", "INT"]
    } else {
        &[]
    };
    let judged = judge(
        &[&["--only", rule, "--timeout", timeout], signal].concat(),
        fault,
    );
    (judged.broken() != [rule])
        .then(|| format!("`{fault}` does not break {rule}:\n{}", judged.text))
}

/// Much of a run is waiting, so four go at once.
fn assert_none_survives(mutations: &[(&str, &str)], timeout: &str) {
    std::thread::scope(|scope| {
        for share in mutations.chunks(mutations.len().div_ceil(4)) {
            scope.spawn(|| {
                let survivors: Vec<_> = share
                    .iter()
                    .filter_map(|(rule, fault)| survivor(rule, fault, timeout))
                    .collect();
                assert!(survivors.is_empty(), "{}", survivors.join("\n"));
            });
        }
    });
}

#[test]
fn each_fault_breaks_its_rule() {
    assert_none_survives(MUTATIONS, "60");
}

#[test]
fn each_stall_breaks_its_rule() {
    assert_none_survives(STALLS, "10");
}
