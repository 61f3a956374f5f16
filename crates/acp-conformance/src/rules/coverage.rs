//! Which rules are checked, by merging the lists of the monitor and the two suites.

use super::Rule;
use crate::{Side, agent_suite, client_suite, monitor};

/// The rules that one part of the harness checks, and why it leaves others alone.
#[derive(Debug)]
pub(crate) struct Coverage {
    pub(crate) checked: &'static [&'static str],
    pub(crate) unchecked: &'static [(&'static str, &'static str)],
}

impl Coverage {
    fn of(side: Side) -> &'static Self {
        match side {
            Side::Agent => &agent_suite::COVERAGE,
            Side::Client => &client_suite::COVERAGE,
        }
    }

    fn reason(&self, id: &str) -> Option<&'static str> {
        self.unchecked
            .iter()
            .find(|(listed, _)| *listed == id)
            .map(|(_, reason)| *reason)
    }
}

impl Rule {
    /// Whether the harness can find that `side` breaks the rule.
    pub fn is_checked(&self, side: Side) -> bool {
        self.binds(side)
            && self.why_unchecked(side).is_none()
            && (self.is_monitored()
                || self.is_of_transport()
                || self.is_among(Coverage::of(side).checked))
    }

    /// Whether one of `ids`, which may be in the words of version 1, stands for this rule.
    pub(crate) fn is_among(&self, ids: &[&str]) -> bool {
        ids.iter().any(|id| self.version.rule_id(id) == self.id)
    }

    /// Why the harness does not hold `side` to the rule, although the rule binds it.
    pub fn why_unchecked(&self, side: Side) -> Option<&'static str> {
        if !self.binds(side) {
            None
        } else if !self.is_observable() {
            Some("nothing on the connection shows whether it is kept")
        } else {
            let has_no_suite = self.version.is_v2() && side == Side::Client;
            monitor::exemption(self.id, side).or_else(|| match has_no_suite {
                true => (!self.is_monitored())
                    .then_some("a client of version 2 is judged only from its recordings"),
                false => Coverage::of(side).reason(self.id),
            })
        }
    }

    /// Whether a transcript alone can show that the rule is broken.
    pub(crate) fn is_monitored(&self) -> bool {
        self.observation == "wire"
            || self.is_among(monitor::DECIDED)
            || (self.version.is_v2() && monitor::DECIDED_IN_V2.contains(&self.id))
    }
}
