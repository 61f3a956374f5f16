//! Runs the probes, each on fresh runs of the client, and gathers what they find.

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use acp_client::Signal;
use serde_json::Value;

use super::persona::Persona;
use super::probes::{self, PROBES, Probe};
use super::run::{Event, Run};
use super::target::Target;
use super::trial::Control;
use crate::attended::Progress;
use crate::fixtures::Fixture;
use crate::live::Stop;
use crate::report::{Criteria, Ledger};
use crate::{Result, Rule, Side};

/// Why a probe could not go on. The rules that it has not decided are not exercised, for this reason.
pub(super) struct Halt(pub(super) String);

pub(super) type Attempt<T = ()> = std::result::Result<T, Halt>;

impl From<String> for Halt {
    fn from(reason: String) -> Self {
        Self(reason)
    }
}

impl From<&str> for Halt {
    fn from(reason: &str) -> Self {
        Self(reason.into())
    }
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self(format!("the harness could not set the probe up: {error}"))
    }
}

/// What all runs share: the user's choices, and what earlier runs have shown of the client.
pub(super) struct Settings {
    pub(super) target: Target,
    pub(super) criteria: Criteria,
    pub(super) timeout: Duration,
    pub(super) startup_timeout: Duration,
    pub(super) cancel_signal: Option<Signal>,
    pub(super) fixtures: Vec<Fixture>,
    pub(super) control: Cell<Option<Control>>,
    /// Whether the client stays on after its turn.
    pub(super) lingers: Cell<bool>,
    /// Whether the report already has a failure that ends or stalls a connection.
    pub(super) has_died: Cell<bool>,
    /// Whether `terminal/create` waits for its command, so that each job would cost a timeout.
    pub(super) create_blocks: Cell<bool>,
}

/// What the client does with a plain agent.
#[derive(Default)]
pub(super) struct Habits {
    pub(super) capabilities: Value,
    pub(super) methods: Vec<String>,
    /// Whether its command asks for something that an agent need not have, such as an old session.
    pub(super) has_needs: bool,
}

impl Habits {
    pub(super) fn offers(&self, capability: &str) -> bool {
        let value = capability
            .split('.')
            .fold(&self.capabilities, |value, key| &value[key]);
        value.is_object() || *value == true
    }

    pub(super) fn calls(&self, method: &str) -> bool {
        self.methods.iter().any(|called| called == method)
    }
}

pub(super) struct Suite {
    pub(super) settings: Rc<Settings>,
    pub(super) habits: Habits,
    pub(super) ledger: Ledger,
    wants_any_traffic: bool,
    /// The parts of rules that the present probe has set out to try.
    parts: Vec<(&'static str, &'static str)>,
    run: Option<Run>,
    probe: &'static str,
    runs: HashMap<&'static str, usize>,
}

impl Suite {
    pub(super) fn new(settings: Settings) -> Self {
        let has_probe = |id| PROBES.iter().any(|probe| probe.rules.contains(&id));
        let mut rules = Rule::all()
            .iter()
            .filter(|rule| rule.is_checked(Side::Client));
        Self {
            wants_any_traffic: rules
                .any(|rule| settings.criteria.wants(rule.id()) && !has_probe(rule.id())),
            settings: Rc::new(settings),
            habits: Habits::default(),
            ledger: Ledger::default(),
            parts: Vec::new(),
            run: None,
            probe: "",
            runs: HashMap::new(),
        }
    }

    pub(super) async fn test(&mut self) -> Result<()> {
        let probes = self.selected();
        let progress = Progress::new(probes.len() + 2);
        self.begin(&progress, "plain turn", &["init.first"]);
        if !probes::baseline::plain_turn(self).await? {
            return Ok(());
        }
        self.begin(&progress, "control", &["rpc.answer"]);
        if let Err(Halt(reason)) = probes::baseline::control(self).await {
            self.ledger
                .inconclusive(format!("the probes did not run: {reason}"));
            return Ok(());
        }
        for probe in probes {
            self.begin(&progress, probe.name, probe.rules);
            if probe.gate.is_empty()
                || probe
                    .gate
                    .iter()
                    .any(|capability| self.habits.offers(capability))
            {
                self.attempt(probe).await;
            } else {
                let reason = format!(
                    "the client does not advertise `{}`",
                    probe.gate.join("` or `")
                );
                probe
                    .rules
                    .iter()
                    .for_each(|rule| self.ledger.not_applicable(rule, reason.clone()));
            }
        }
        Ok(())
    }

    fn begin(&mut self, progress: &Progress, probe: &'static str, rules: &'static [&'static str]) {
        self.probe = probe;
        self.ledger.begin_probe(probe, rules);
        progress.probing(probe);
    }

    async fn attempt(&mut self, probe: &Probe) {
        let halt = (probe.run)(self).await.err().map(|Halt(reason)| reason);
        if let Some(reason) = &halt {
            for rule in probe.rules {
                self.ledger.not_exercised(rule, reason);
            }
        }
        // A client that is let go in good order gets to show how it closes.
        if let Some(run) = self
            .run
            .as_mut()
            .filter(|run| run.prompt.is_some() && run.live.is_some())
        {
            run.finish().await;
        }
        self.close_run().await;
        let reason = halt.as_deref().unwrap_or("the probe did not get that far");
        for (rule, part) in self.parts.drain(..) {
            self.ledger.untried(rule, part, reason);
        }
    }

    /// `rule` cannot pass until the ledger has each of these `parts` as tried, wherever the probe stops.
    pub(super) fn requires(&mut self, rule: &'static str, parts: &[&'static str]) {
        self.parts.extend(parts.iter().map(|part| (rule, *part)));
    }

    fn selected(&self) -> Vec<&'static Probe> {
        let wanted = |probe: &&Probe| match probe.name {
            "fixtures" => self.needs(&probes::fixtures::RULES),
            _ => self.needs(probe.rules),
        };
        PROBES.iter().filter(wanted).collect()
    }

    /// Whether work that is made for these rules has to be done. All of it has, if a wanted rule
    /// has no probe of its own: any traffic may break that one.
    pub(super) fn needs(&self, rules: &[&str]) -> bool {
        self.wants_any_traffic || rules.iter().any(|rule| self.settings.criteria.wants(rule))
    }

    /// Starts the client afresh.
    pub(super) async fn launch(&mut self, persona: Persona) -> io::Result<&mut Run> {
        self.close_run().await;
        let count = self.runs.entry(self.probe).or_default();
        *count += 1;
        let name = if *count == 1 {
            self.probe.into()
        } else {
            format!("{} #{count}", self.probe)
        };
        Ok(self
            .run
            .insert(Run::launch(self.settings.clone(), name, persona).await?))
    }

    /// Starts the client afresh, and plays the agent until it has sent its prompt.
    pub(super) async fn start(&mut self, persona: Persona) -> Attempt<&mut Run> {
        let run = self.launch(persona).await?;
        let stop = match run.advance(run.settings.startup_timeout).await {
            Event::Prompt => return Ok(run),
            Event::Stopped(stop) => stop,
            Event::Exit | Event::Login(_) => Stop::Closed,
        };
        Err(format!("the client sent no prompt: it {}", run.fate(stop).await).into())
    }

    /// The run that was started last.
    pub(super) fn current(&mut self) -> &mut Run {
        self.run
            .as_mut()
            .expect("a probe starts a run before it asks for it")
    }

    pub(super) async fn close_run(&mut self) {
        if let Some(run) = self.run.take() {
            self.ledger.merge(run.close().await);
        }
    }

    pub(super) fn run_count(&self) -> usize {
        self.runs.values().sum()
    }
}
