//! The probes, one file a topic, and the order in which they run.

mod auth;
mod background;
mod baseline;
mod cancel;
mod close;
mod config;
mod content;
mod elicitation;
mod ending;
mod errors;
mod extension;
mod features;
mod framing;
mod history;
mod initialize;
mod isolation;
mod key;
mod list;
mod mcp;
mod negotiation;
pub(super) mod parts;
mod permission;
mod queue;
mod replay;
mod restore;
mod setup;
mod stage;
mod subagent;

use std::sync::LazyLock;

use futures_util::future::BoxFuture;

use super::{halt::Step, run::Run};
use crate::{Side, report::Criteria, rules::Coverage};

pub(super) struct Probe {
    pub(super) name: &'static str,
    pub(super) needs: Needs,
    /// The rules that it decides or provokes, apart from those that any traffic can break.
    pub(super) rules: &'static [&'static str],
    /// How many prompts it sends to a sound agent that has every feature.
    pub(super) prompts: fn(&Run) -> usize,
    pub(super) run: fn(&mut Run) -> BoxFuture<'_, Step>,
}

/// What a probe has to find when it starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Needs {
    /// An agent that was offered every capability.
    Everything,
    /// An agent that was offered one, and told that the others are off.
    Part,
    /// An agent that was offered none.
    Nothing,
    /// An initialized agent, whatever it was offered.
    Any,
    /// Nothing: it starts agents itself, and leaves them in a state that no other can rely on.
    OwnAgent,
}

/// Agents are slow to start, so probes that can share one stand together. None depends on an
/// earlier one having succeeded.
static PROBES: &[&Probe] = &[
    &baseline::FIRST_TURN,
    &errors::UNKNOWN_METHOD,
    // A client that offers everything.
    &content::NEXT_TURN,
    &list::NESTED,
    &content::KINDS,
    &content::REFUSED,
    &key::RETRY,
    &key::MALFORMED,
    &framing::IDS,
    &framing::NOT_JSON,
    &framing::NOT_A_MESSAGE,
    &framing::BATCH,
    &framing::LONG_LINE,
    &errors::INVALID_PARAMS,
    &errors::UNADVERTISED,
    &errors::UNKNOWN_SESSION,
    &extension::NOTIFICATIONS,
    &extension::META,
    &extension::UNKNOWN_FIELDS,
    &extension::LENIENT_READING,
    &cancel::UNKNOWN_REQUEST,
    &setup::DIRECTORIES,
    &setup::SYSTEM_PROMPT,
    &mcp::STDIO,
    &mcp::REMOTE,
    &mcp::REFUSED,
    &config::MODES,
    &config::OPTIONS,
    &permission::REJECTED,
    &permission::DISMISSED,
    &permission::UNKNOWN_OUTCOME,
    &permission::UNKNOWN_ERROR,
    &permission::ALLOWED,
    &features::OFFERED,
    &cancel::IN_TERMINAL,
    &background::SPARED,
    &background::ONE_ITEM,
    &elicitation::OUTCOMES,
    &elicitation::CANCELLED,
    &subagent::CANCEL,
    &subagent::REQUESTS,
    &list::PAGES,
    &list::EDGES,
    &setup::CLOSE,
    // The same client, after a restart.
    &restore::LOAD,
    &restore::TOOLS,
    &restore::NOTICES,
    &restore::BAD_CURSOR,
    &key::LASTING,
    &subagent::REPLAY,
    &replay::NEW,
    &replay::LOAD,
    &replay::RESUME,
    &replay::PROMPT,
    &replay::OTHERS,
    // A client that declines most things.
    &features::DECLINED,
    // A client that offers nothing, to which no agent may speak between turns.
    &restore::RESUME,
    &features::UNOFFERED,
    &isolation::TWO_SESSIONS,
    &cancel::AT_PERMISSION,
    &cancel::MID_STREAM,
    &cancel::AFTER_ANSWER,
    &cancel::AT_ONCE,
    &cancel::SLOW_READER,
    &queue::IN_ORDER,
    &queue::CANCELLED_WHILE_HELD,
    &cancel::ONE_OF_TWO,
    &close::MID_STREAM,
    &close::AT_PERMISSION,
    &close::AFTER_ANSWER,
    &list::DELETE,
    &close::BY_DELETING,
    &list::TIDY_UP,
    &auth::LOGOUT,
    // An agent each.
    &initialize::OUT_OF_ORDER,
    &initialize::FUTURE_VERSION,
    &negotiation::NEWER,
    &negotiation::REPEATED,
    &negotiation::REFUSED,
    &replay::INITIALIZE,
];

/// How many probes at the start of [`PROBES`] run in any case: the baseline, and the one that
/// finds out how to make a round trip.
const GROUNDWORK: usize = 2;

pub(crate) static COVERAGE: LazyLock<Coverage> = LazyLock::new(|| {
    let rules = PROBES.iter().flat_map(|probe| probe.rules).copied();
    Coverage {
        checked: rules.collect::<Vec<_>>().leak(),
        unchecked: &[(
            "stdio.offered",
            "a command that does not speak over stdio fails `init.respond`, and only its author knows whether it could",
        )],
    }
});

/// The probes that the chosen rules need. A rule of no probe in particular needs them all.
pub(super) fn plan(criteria: &Criteria) -> Vec<&'static Probe> {
    let version = criteria.version;
    let wanted = version.rules().iter();
    let wanted: Vec<_> = wanted
        .filter(|rule| rule.is_checked(Side::Agent) && criteria.wants(rule.id()))
        .collect();
    let needs_all = wanted.iter().any(|rule| !rule.is_among(COVERAGE.checked));
    let (groundwork, rest) = PROBES.split_at(GROUNDWORK);
    // A probe belongs to the versions that have its first rule.
    let is_needed = |probe: &&&Probe| {
        probe
            .rules
            .first()
            .is_none_or(|id| version.rule(id).is_some())
            && (needs_all
                || std::ptr::eq(**probe, &list::TIDY_UP)
                || wanted.iter().any(|rule| rule.is_among(probe.rules)))
    };
    groundwork
        .iter()
        .chain(rest.iter().filter(is_needed))
        .copied()
        .collect()
}

/// Records what can only be said once the last agent has ended.
pub(super) fn conclude(run: &mut Run) {
    mcp::judge_secret(run);
}
