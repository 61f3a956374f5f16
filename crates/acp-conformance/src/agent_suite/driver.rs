//! Takes the probes in order, and contains what goes wrong in each.

use std::time::Duration;

use super::{
    client::Offer,
    halt::{Halt, Loss, Step, skip},
    judge::finding,
    link::is_response,
    probes::{self, Needs, Probe},
    run::Run,
    suite::Settings,
    target::{Instance, Target},
    url,
};
use crate::{
    Outcome, Result,
    live::{Line, Stop},
    report::{Criteria, Ledger},
};

/// Prompts beyond the probes' own, to narrow a failure down or to replace a lost session.
const SPARE_PROMPTS: usize = 10;
/// How often a probe is run at most.
const ATTEMPTS: usize = 3;
/// How long an agent that has closed its output gets to report its exit status.
const EXIT_WAIT: Duration = Duration::from_secs(2);

pub(super) trait Progress: Send {
    /// Called once, before the agent is started.
    fn planned(&mut self, _probes: usize, _prompts: usize) {}
    fn probing(&mut self, _name: &str) {}
}

pub(super) struct Silent;

impl Progress for Silent {}

pub(super) struct Driver {
    pub(super) run: Run,
    plan: Vec<&'static Probe>,
    prompts: usize,
}

impl Driver {
    pub(super) fn new(target: Target, settings: Settings, criteria: &Criteria) -> Result<Self> {
        let mut run = Run::new(target, settings, criteria)?;
        let plan = probes::plan(criteria);
        let wanted: usize = plan.iter().map(|probe| (probe.prompts)(&run)).sum();
        let prompts = run.settings.max_prompts.min(wanted + SPARE_PROMPTS);
        run.prompts_left = prompts;
        Ok(Self { run, plan, prompts })
    }

    /// Whether this ends or is dropped halfway, [`Self::finish`] follows.
    pub(super) async fn run(&mut self, progress: &mut dyn Progress) -> Result<()> {
        progress.planned(self.plan.len(), self.prompts);
        for (index, probe) in self.plan.clone().into_iter().enumerate() {
            progress.probing(probe.name);
            self.run.ledger.begin_probe(probe.name, probe.rules);
            let (reason, aborts) = match self.attempts(probe, index == 0).await {
                Ok(()) => (None, false),
                Err(Halt::Fatal(error)) => return Err(error),
                Err(Halt::Abort(reason)) => (Some(reason), true),
                Err(Halt::Skip(reason)) => (Some(reason), false),
                Err(Halt::Retry(reason)) => (Some(reason.to_owned()), false),
                Err(Halt::Lost(loss)) => (Some(self.record(probe, loss).await), false),
            };
            if self.run.link.as_ref().is_some_and(|link| !link.is_idle()) {
                self.run.abandon().await;
            }
            probes::parts::record(&mut self.run.ledger, probe, reason.as_deref());
            let Some(reason) = reason else { continue };
            // The first probe is the baseline. An agent that no longer starts ends the run too.
            if aborts || index == 0 || self.run.refused_offers.contains(&Offer::Everything) {
                self.run.ledger.inconclusive(reason);
                return Ok(());
            }
            for rule in probe.rules {
                if self.run.ledger.outcome(rule) != Outcome::NotApplicable {
                    self.run.ledger.not_exercised(rule, reason.as_str());
                }
            }
        }
        self.run.disconnect().await;
        probes::conclude(&mut self.run);
        Ok(())
    }

    /// Ends the agent if it still runs, and gives its name and all that was found.
    pub(super) async fn finish(self) -> (String, Ledger) {
        let mut run = self.run;
        run.abandon().await;
        run.report_idle_prompts();
        probes::parts::conclude(&mut run.ledger);
        let sent = self.prompts - run.prompts_left;
        run.ledger.note(format!(
            "prompts sent: {sent}; agent starts: {}",
            run.connections
        ));
        (run.name, run.ledger)
    }

    async fn attempts(&mut self, probe: &Probe, is_baseline: bool) -> Step {
        let address = self.run.target.address.as_ref();
        if let Some(reason) = address.and_then(|address| url::obstacle(address, probe)) {
            return skip(reason);
        }
        self.run.memory.doubts_an_error = false;
        let mut outcome = self.attempt(probe, is_baseline).await;
        for _ in 1..ATTEMPTS {
            if !matches!(outcome, Err(Halt::Retry(_))) {
                break;
            }
            if self.run.link.as_ref().is_some_and(|link| !link.is_idle()) {
                self.run.abandon().await;
            }
            outcome = self.attempt(probe, is_baseline).await;
        }
        outcome
    }

    async fn attempt(&mut self, probe: &Probe, is_baseline: bool) -> Step {
        let run = &mut self.run;
        if let Some(link) = &mut run.link {
            link.begin_probe();
        }
        let present = run.link.as_ref().map(|link| link.client.offer());
        let needs_capabilities =
            run.refused_offers.contains(&Offer::Nothing) || run.has_failed("init.any-capabilities");
        let offer = match probe.needs {
            Needs::OwnAgent => None,
            Needs::Nothing if !needs_capabilities => Some(Offer::Nothing),
            Needs::Nothing | Needs::Everything => Some(Offer::Everything),
            Needs::Part if needs_capabilities => return skip("the agent needs every capability"),
            Needs::Part => Some(Offer::Part),
            Needs::Any => present.or(Some(Offer::Everything)),
        };
        if let Some(offer) = offer.filter(|offer| present != Some(*offer)) {
            run.restart(offer).await?;
        }
        let outcome = (probe.run)(run).await;
        if offer.is_none() && !is_baseline && !matches!(outcome, Err(Halt::Lost(_))) {
            run.disconnect().await;
        }
        outcome
    }

    /// Fails the one rule that a hang or a crash breaks, ends the agent, and says what happened.
    async fn record(&mut self, probe: &Probe, loss: Loss) -> String {
        if let Instance::Url(connection) = &self.run.link().instance
            && let Some(excuse) = connection
                .excuse(loss.rule)
                .filter(|_| loss.stop == Stop::Closed)
        {
            self.run.ledger.note(format!("{}: {excuse}", probe.name));
            self.run.abandon().await;
            return excuse;
        }
        let link = self.run.link();
        let name = loss.request.method().unwrap_or_default();
        let heard = link.since(loss.cause.as_ref().unwrap_or(&loss.request));
        // An answer that came in an unreadable form has failed a rule already.
        let garbled = |line: &Line| line.frame.is_blamed() && is_garbled_answer(line);
        let answered_badly = heard.iter().any(garbled);
        let still_working = loss.stop == Stop::Timeout && is_still_working(&loss, heard);

        // In version 2, a prompt that has its result still owes an `idle`.
        let owes_idle = loss.request.version.is_v2() && link.reply(&loss.request).is_some();
        let (owed, owing) = match owes_idle {
            true => ("finish", "finishing"),
            false => ("answer", "answering"),
        };
        let is_unfinished = owes_idle && loss.cause.is_none() && loss.stop == Stop::Timeout;
        let rule = loss
            .rule
            .map(|rule| if is_unfinished { "state.idle" } else { rule });
        let mut message = match loss.stop {
            Stop::Flood => format!("the agent {}", loss.stop),
            Stop::Closed => match link.instance.wait(EXIT_WAIT).await {
                Some(exit) => {
                    format!("the agent ended with {exit} instead of {owing} `{name}`")
                }
                None => format!("the agent closed its output instead of {owing} `{name}`"),
            },
            Stop::Timeout => format!(
                "the agent did not {owed} `{name}` within {:?} (see --timeout and --turn-timeout)",
                loss.waited
            ),
        };
        if let Some(stderr) = link.instance.stderr() {
            message += &format!("; its stderr ends: {stderr}");
        }
        link.excuse(&loss.request);

        let ledger = &mut self.run.ledger;
        match rule {
            _ if loss.stop == Stop::Flood || still_working => ledger.inconclusive(message.as_str()),
            Some(rule) if !answered_badly => {
                let lines = loss.cause.iter().chain([&loss.request]);
                ledger.fail(
                    rule,
                    finding(message.as_str(), lines).expected(if owes_idle {
                        "the state `idle`"
                    } else {
                        "a response"
                    }),
                );
            }
            _ => ledger.note(format!("{}: {message}", probe.name)),
        }
        self.run.abandon().await;
        message
    }
}

fn is_garbled_answer(line: &Line) -> bool {
    let text = line.frame.text();
    is_response(line)
        || !line.message.is_object()
            && ["\"result\"", "\"error\""]
                .iter()
                .any(|key| text.contains(key))
}

/// Whether a turn that nobody cancelled ran out of time while it was still making progress, which
/// says that the limit is too short and nothing about the agent.
fn is_still_working(loss: &Loss, heard: &[Line]) -> bool {
    let silence = heard.last().and_then(|line| line.frame.time());
    let silence = silence.map(|time| jiff::Timestamp::now().duration_since(time).unsigned_abs());
    loss.request.method() == Some("session/prompt")
        && loss.cause.is_none()
        && silence.is_some_and(|silence| silence < loss.waited / 4)
}
