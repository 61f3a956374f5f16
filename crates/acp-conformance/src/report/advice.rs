//! Why the verdict is what it is, and what to do next, in sentences that every report shares.

use super::{Outcome, Report, RuleResult};

impl Report {
    /// What decided the verdict, and what narrows its meaning.
    pub(crate) fn grounds(&self) -> Vec<String> {
        let count = |outcome, known| {
            let is_counted = |result: &&RuleResult| {
                result.outcome == outcome
                    && result.known == known
                    && (self.is_broken(result) || self.is_stale(result))
            };
            self.rules.iter().filter(is_counted).count()
        };
        let known = count(Outcome::Fail, true) + count(Outcome::Warn, true);
        let mut grounds = Vec::new();
        let mut say = |count, one: &str, many: &str| match count {
            0 => {}
            1 => grounds.push(format!("1 rule {one}.")),
            _ => grounds.push(format!("{count} rules {many}.")),
        };
        say(count(Outcome::Fail, false), "failed", "failed");
        let strict = "warned, which fails the run under `--strict`";
        say(count(Outcome::Warn, false), strict, strict);
        say(
            count(Outcome::Pass, true),
            "passes but is still listed, so the baseline is stale",
            "pass but are still listed, so the baseline is stale",
        );
        say(
            known,
            "is broken, but the baseline excuses it",
            "are broken, but the baseline excuses them",
        );
        if self.narrowed {
            let only: String = match &self.invocation.only[..] {
                [] => "--only".to_owned(),
                globs => format!("--only {}", globs.join(" --only ")),
            };
            grounds.push(format!(
                "The run was narrowed by `{only}`: the verdict says nothing of the other rules."
            ));
        }
        grounds
    }

    /// What the reader of a log can do about the result.
    pub(super) fn next_steps(&self) -> Vec<String> {
        let mut steps = Vec::new();
        // Without a command line there are no flags to advise.
        if self.subject.rerun.is_none() {
            return steps;
        }
        let invocation = &self.invocation;
        let is_new = |result: &&RuleResult| self.is_broken(result) && !result.known;
        // Whoever narrows a run is already at work on its errors.
        if let Some(first) = self.rules.iter().find(is_new).filter(|_| !self.narrowed) {
            steps.push(format!(
                "fix each error above, and try the fix with its `rerun` command; `acp-conformance rules {}` explains a rule",
                first.rule.id()
            ));
            steps.push(match &invocation.baseline {
                Some(file) => format!("to let a rule stay broken for now, add its id to {file}"),
                None => "to let these rules stay broken for now, run once with `--write-baseline FILE`, and from then on with `--baseline FILE`".to_owned(),
            });
            steps.push(match &invocation.html {
                Some(file) => format!("{file} shows each error among the frames of its connection"),
                None => {
                    "`--html FILE` shows each error among the frames of its connection".to_owned()
                }
            });
        }
        let stale = self.rules.iter().filter(|result| self.is_stale(result));
        let stale: Vec<_> = stale.map(|result| result.rule.id()).collect();
        if let Some(file) = invocation.baseline.as_ref().filter(|_| !stale.is_empty()) {
            steps.push(format!("remove {} from {file}", stale.join(", ")));
        }
        if self.course.interrupted {
            steps.push("give the run more time, or split it with `--only`".to_owned());
        } else if !self.doubts.is_empty() {
            steps.push("put right what the `incomplete` lines name, and run again".to_owned());
        }
        let mut flags: Vec<_> = self.rules.iter().flat_map(RuleResult::flags).collect();
        flags.sort_unstable();
        flags.dedup();
        flags.retain(|flag| {
            self.subject
                .rerun
                .as_ref()
                .is_some_and(|rerun| rerun.takes(flag))
        });
        if steps.is_empty() && !flags.is_empty() {
            steps.push(format!(
                "more could be exercised with {}; `--verbose` lists the rules",
                flags.join(", ")
            ));
        }
        steps
    }
}
