//! The probes, one file for each topic, and the table that lists them.

mod auth;
pub(super) mod baseline;
mod cancel;
mod elicitation;
mod errors;
mod extension;
mod files;
mod filling;
pub(super) mod fixtures;
mod init;
mod job;
pub(super) mod permission;
mod session;
mod subagents;
mod terminal;
mod terminal_limit;
mod updates;

use futures_util::future::LocalBoxFuture;

use super::suite::{Attempt, Suite};
use crate::rules::Coverage;

pub(super) struct Probe {
    pub(super) name: &'static str,
    /// The probe runs if the client advertises any of these capabilities, or if there are none.
    pub(super) gate: &'static [&'static str],
    /// The rules that it is made for, whether it decides them or the monitor does.
    pub(super) rules: &'static [&'static str],
    pub(super) run: fn(&mut Suite) -> LocalBoxFuture<'_, Attempt>,
}

macro_rules! probes {
    ($($name:literal $(if $($gate:literal)|+)? => $run:path: $($rule:literal),*;)*) => {
        &[$(Probe { name: $name, gate: &[$($($gate),+)?], rules: &[$($rule),*], run: |suite| Box::pin($run(suite)) }),*]
    };
}

pub(super) const PROBES: &[Probe] = probes! {
    "no capabilities" => init::no_capabilities: "init.any-capabilities";
    "capabilities turned off" => init::turned_off: "init.any-capabilities";
    "slow agent" => init::slow_agent: ;
    "future version" => init::future_version: "init.version-disconnect";
    "flood on stderr" => init::stderr_flood: "stdio.stderr-harmless";
    "sign-in" => auth::by_agent: ;
    "terminal sign-in" if "auth.terminal" => auth::in_terminal: "auth.terminal-launch", "auth.terminal-exit";
    "load" => session::load: "load.accept-replay";
    "list" => session::list: "list.end";
    "option categories" => session::unknown_category: "config.category-unknown";
    "option types" => session::unknown_type: "config.type-unknown";
    "permissions" => permission::served: "perm.served";
    "ids" => permission::odd_ids: ;
    "unknown method" => errors::unknown_method: "error.unknown-method", "rpc.survives-error";
    "unadvertised methods" => errors::unadvertised: "error.unadvertised-method";
    "invalid params" => errors::invalid_params: "error.invalid-params";
    "unreadable line" => errors::unreadable_line: "rpc.null-id-error";
    "unknown error code" => errors::unknown_code: "error.unknown-code";
    "unknown notification" => extension::notification: "ext.ignore-notifications", "rpc.notification-silent";
    "malformed notification" => extension::malformed_notification: "rpc.notification-silent";
    "_meta" => extension::meta: "ext.meta-opaque";
    "unknown fields" => extension::unknown_fields: "shape.unknown-fields";
    "bad optional values" => extension::lenient_values: "shape.lenient-read";
    "updates outside a turn" => updates::outside_a_turn: "update.any-time";
    "early updates" => updates::early: ;
    "unknown update" => updates::unknown_kind: ;
    "plans" if "plan" => updates::unknown_plan: "plan.remove-unknown";
    "notices" if "session.notices" => updates::notices: "notice.inert";
    "links" => updates::links: "sec.no-auto-fetch";
    "read" if "fs.readTextFile" => files::read: "fs.read", "fs.read-range", "fs.read-missing";
    "write" if "fs.writeTextFile" => files::write: "fs.write", "fs.write-creates";
    "roots" if "fs.readTextFile" | "fs.writeTextFile" => files::roots: "fs.roots";
    "terminal" if "terminal" => terminal::life_cycle: "term.create-returns", "term.launch", "term.output", "term.wait", "rpc.duplex";
    "terminal end" if "terminal" => terminal::kill_and_release: "term.kill", "term.release", "term.unknown", "term.all-methods", "term.create-returns", "term.wait";
    "kill during a wait" if "terminal" => terminal::kill_during_wait: "term.kill", "term.wait";
    "terminal limit" if "terminal" => terminal_limit::limit: "term.limit", "term.char-boundary";
    "terminal policy" if "terminal" => terminal::policy: "term.policy";
    "stray request cancel" => cancel::stray_request: "cancelreq.harmless";
    "request cancel" => cancel::open_request: "cancelreq.answered", "cancelreq.harmless";
    "cancel" => cancel::turn: "cancel.late-updates";
    "cancel while asking" => cancel::while_asking: "cancel.permissions";
    "elicitation" if "elicitation.form" | "elicitation.url" => elicitation::served: "elicit.served";
    "elicitation mode" if "elicitation" => elicitation::unadvertised_mode: "elicit.bad-mode";
    "elicitation variants" if "elicitation.form" | "elicitation.url" => elicitation::unknown_variants: "ext.unknown-variant";
    "elicitation link" if "elicitation.url" => elicitation::no_prefetch: "elicit.no-prefetch";
    "elicitation end" if "elicitation.url" => elicitation::completions: "elicit.complete-unknown";
    "subagent" if "subagents" => subagents::served: "sub.serves-children";
    "between turns" if "subagents" => subagents::between_turns: "sub.serves-children";
    "subagent terminal" if "subagents" => subagents::terminal: "sub.child-cwd";
    "subagent cancelled" if "subagents" => subagents::cancelled: "sub.descendant-requests";
    "subagent closed" if "subagents" => subagents::closed: "sub.descendant-requests";
    "fixtures" => fixtures::replay: ;
};

/// The rules that probes can fail by themselves. The monitor has the rest.
pub(crate) const COVERAGE: Coverage = Coverage {
    checked: &[
        "auth.terminal-exit",
        "auth.terminal-launch",
        "cancel.late-updates",
        "cancelreq.answered",
        "cancelreq.harmless",
        "config.category-unknown",
        "config.type-unknown",
        "elicit.complete-unknown",
        "elicit.no-prefetch",
        "elicit.served",
        "error.invalid-params",
        "error.unknown-code",
        "error.unknown-method",
        "ext.ignore-notifications",
        "ext.meta-opaque",
        "ext.unknown-variant",
        "fs.read",
        "fs.read-missing",
        "fs.read-range",
        "fs.roots",
        "fs.write",
        "fs.write-creates",
        "init.any-capabilities",
        "init.version-disconnect",
        "list.end",
        "load.accept-replay",
        "notice.inert",
        "perm.served",
        "plan.remove-unknown",
        "rpc.duplex",
        "rpc.survives-error",
        "sec.no-auto-fetch",
        "shape.lenient-read",
        "shape.unknown-fields",
        "stdio.offered",
        "stdio.stderr-harmless",
        "sub.child-cwd",
        "sub.descendant-requests",
        "sub.serves-children",
        "term.all-methods",
        "term.char-boundary",
        "term.create-returns",
        "term.kill",
        "term.launch",
        "term.limit",
        "term.output",
        "term.policy",
        "term.release",
        "term.wait",
        "update.any-time",
    ],
    unchecked: &[
        (
            "auth.after-logout",
            "only a person makes a client log out and then go on with a live session",
        ),
        (
            "compact.first-seen",
            "where a client places a compaction shows on its screen and not on the connection",
        ),
        (
            "sub.reset-on-load",
            "what a client remembers of a child shows only if a person cancels it after a load",
        ),
    ],
};
