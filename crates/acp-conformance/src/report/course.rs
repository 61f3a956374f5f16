//! What a report says about the run as a whole: its probes and their times, the prompts that
//! provoked nothing, the protocol that was spoken, and an interruption.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::Ledger;
use crate::schema::Schema;

/// A version of the protocol, and the schema that its messages were held to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Protocol {
    pub(crate) version: u16,
    pub(crate) schema: String,
    /// Whether the protocol's makers may still change this version.
    pub(crate) preview: bool,
    #[serde(skip)]
    pub(crate) is_official: bool,
}

impl Protocol {
    pub(crate) fn of(schema: &Schema) -> Self {
        Self {
            version: schema.version().number(),
            schema: schema.origin().to_owned(),
            preview: schema.version().is_v2(),
            is_official: schema.is_official(),
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let preview = match self.preview {
            true => ", a preview that may still change",
            false => "",
        };
        write!(
            f,
            "ACP v{}{preview} (schema: {})",
            self.version, self.schema
        )
    }
}

#[derive(Clone, Debug)]
pub(super) struct ProbeTime {
    pub(super) name: &'static str,
    pub(super) rules: &'static [&'static str],
    started: Timestamp,
    pub(super) time: Duration,
}

/// A prompt that did not make the agent do what the prompt is for.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct IdlePrompt {
    flag: &'static str,
    /// Whether the user chose the prompt.
    pub(super) given: bool,
    /// Completes "the agent", as in "asked for no permission".
    reason: String,
}

impl fmt::Display for IdlePrompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let which = if self.given { "the" } else { "the default" };
        let reason = self.reason.trim_start_matches("the agent ");
        write!(
            f,
            "{which} {} provoked nothing: the agent {reason}",
            self.flag
        )
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Course {
    pub(super) probes: Vec<ProbeTime>,
    pub(super) idle_prompts: Vec<IdlePrompt>,
    pub(super) protocols: BTreeSet<Protocol>,
    pub(super) interrupted: bool,
}

impl Course {
    /// Stops the clock of the probe that began last.
    pub(super) fn end_probe(&mut self, now: Timestamp) {
        if let Some(probe) = self.probes.last_mut() {
            probe.time = since(probe.started, now);
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.protocols.extend(other.protocols);
        for idle in other.idle_prompts {
            self.add_idle(idle);
        }
    }

    fn add_idle(&mut self, idle: IdlePrompt) {
        if self
            .idle_prompts
            .iter()
            .all(|known| known.flag != idle.flag)
        {
            self.idle_prompts.push(idle);
        }
    }
}

/// Zero if the system's clock was set back in between.
pub(super) fn since(start: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(start).try_into().unwrap_or_default()
}

impl Ledger {
    /// A probe for `rules` starts, and the one before it is over.
    pub(crate) fn begin_probe(&mut self, name: &'static str, rules: &'static [&'static str]) {
        let started = Timestamp::now();
        self.course.end_probe(started);
        self.course.probes.push(ProbeTime {
            name,
            rules,
            started,
            time: Duration::ZERO,
        });
    }

    /// A signal has ended the run before its last probe was over.
    pub(crate) fn interrupt(&mut self) {
        self.course.interrupted = true;
        let when = match self.course.probes.last() {
            Some(probe) => format!("during the probe `{}`", probe.name),
            None => "before its first probe".to_owned(),
        };
        self.inconclusive(format!(
            "the run was interrupted {when}; this report holds only what was known by then"
        ));
    }

    /// The prompt of `flag` provoked nothing. `reason` completes "the agent". If the user has
    /// `given` the flag, a strict run is inconclusive.
    pub(crate) fn idle_prompt(
        &mut self,
        flag: &'static str,
        given: bool,
        reason: impl Into<String>,
    ) {
        self.course.add_idle(IdlePrompt {
            flag,
            given,
            reason: reason.into(),
        });
    }

    /// A connection was judged by this version.
    pub(crate) fn protocol(&mut self, protocol: Protocol) {
        self.course.protocols.insert(protocol);
    }
}
