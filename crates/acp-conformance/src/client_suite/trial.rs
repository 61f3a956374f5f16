//! Shows that a client takes something in its stride, by comparison with a control.
//!
//! The control is a turn with nothing odd in it. A trial is the same turn with one stimulus. The
//! client passes if it still answers a request sent behind the stimulus (the fence), exits as it
//! did in the control, and prints the agent's text if it printed it there. No step sleeps.

use serde_json::{Value, json};

use super::persona::{Persona, chunk};
use super::probes::permission;
use super::run::{Ending, Event, Run};
use super::suite::{Attempt, Suite};
use super::turn::Reply;
use crate::live::{Line, Stop};
use crate::{Finding, Side};

/// Text that a stimulus may carry, so that a client which drops the message is found out.
pub(super) const CARRIED: &str = "Marker7301";
const CLOSING: &str = "Marker9152";

/// A request that this client is known to answer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fence {
    /// The first choice: it needs no decision and has no effect.
    UnknownMethod,
    Permission,
}

#[derive(Clone, Copy)]
pub(super) struct Control {
    fence: Fence,
    /// None for a client that stays on after its turn.
    status: Option<Option<i32>>,
    prints_text: bool,
    /// Whether it cancels a turn in which nothing odd happens.
    cancels: bool,
}

impl Control {
    /// Runs the control turn. None if the client does not answer this fence.
    pub(super) async fn run(suite: &mut Suite, fence: Fence) -> Attempt<Option<Self>> {
        let run = suite.start(Persona::default()).await?;
        run.update(chunk(CARRIED))?;
        run.update(chunk(CLOSING))?;
        let request = run.ask_fence(fence)?;
        let rule = match fence {
            Fence::UnknownMethod => "error.unknown-method",
            Fence::Permission => "perm.served",
        };
        if run.expect(rule, request).await.is_err() {
            return Ok(None);
        }
        // An answer to a second request shows that the first one did not end the turn.
        let again = run.ask_fence(fence)?;
        if run.answer(&again).await.is_err() {
            return Ok(None);
        }
        let cancels = run.has_cancelled();
        let Ending { exit, stdout } = run.finish().await;
        let prints_text = stdout.contains(CARRIED) && stdout.contains(CLOSING);
        Ok(Some(Self {
            fence,
            status: exit.map(|exit| exit.code()),
            prints_text,
            cancels,
        }))
    }
}

impl Run {
    fn ask_fence(&mut self, fence: Fence) -> Attempt<Line> {
        match fence {
            Fence::UnknownMethod => self.ask("_acp-conformance/fence", json!({})),
            Fence::Permission => permission::ask(self, "read"),
        }
    }

    fn control(&self) -> Attempt<Control> {
        self.settings.control.get().ok_or_else(|| {
            "the client answers no request that could show it to be still listening".into()
        })
    }

    /// Returns once the client has read everything that was sent before, or with why it has not.
    pub(super) async fn fence(&mut self) -> Attempt<Result<Reply, Stop>> {
        let request = self.ask_fence(self.control()?.fence)?;
        Ok(self.answer(&request).await)
    }

    pub(super) fn has_cancelled(&self) -> bool {
        self.calls("session/cancel").next().is_some()
    }

    /// Ends a trial. Returns what went wrong, if anything did, as the end of "the client …".
    pub(super) async fn mishap(&mut self, stimulus: &[Line]) -> Attempt<Option<String>> {
        let control = self.control()?;
        self.update(chunk(CLOSING))?;
        if let Err(stop) = self.fence().await? {
            return Ok(Some(self.fate(stop).await));
        }
        // A cancel later on may be the client's way of leaving.
        if self.has_cancelled() && !control.cancels {
            return Ok(Some("cancelled its turn".into()));
        }
        let Ending { exit, stdout } = self.finish().await;
        let carried = stimulus.iter().any(|line| {
            line.params()["update"]["content"]["text"] == chunk(CARRIED)["content"]["text"]
        });
        Ok(match (control.status, exit) {
            (Some(_), None) => Some("did not exit after its turn".into()),
            (Some(Some(0)), Some(exit)) if !exit.success() => Some(self.fate(Stop::Closed).await),
            _ if !control.prints_text => None,
            _ if !stdout.contains(CLOSING) => Some("no longer printed the agent's text".into()),
            _ if carried && !stdout.contains(CARRIED) => {
                Some("dropped the text of that message".into())
            }
            _ => None,
        })
    }
}

/// One stimulus: an agent that differs from the plain one, or messages in the middle of its turn.
pub(super) struct Trial {
    /// Completes "After …, the client …".
    what: &'static str,
    persona: Persona,
    notifications: Vec<(&'static str, Value)>,
}

impl Trial {
    pub(super) fn new(what: &'static str) -> Self {
        Self {
            what,
            persona: Persona::default(),
            notifications: Vec::new(),
        }
    }

    pub(super) fn persona(self, persona: Persona) -> Self {
        Self { persona, ..self }
    }

    pub(super) fn notify(mut self, method: &'static str, params: Value) -> Self {
        self.notifications.push((method, params));
        self
    }

    pub(super) fn update(self, update: Value) -> Self {
        self.notify(
            "session/update",
            json!({"sessionId": null, "update": update}),
        )
    }

    pub(super) async fn decides(self, suite: &mut Suite, rule: &'static str) -> Attempt {
        let fault = self.run(suite).await?;
        suite.current().settle(rule, fault);
        Ok(())
    }

    /// For a stimulus on which the specification is silent. A mishap is worth a note, and no more.
    pub(super) async fn informs(self, suite: &mut Suite) -> Attempt {
        if let Some(finding) = self.run(suite).await? {
            suite
                .ledger
                .note(format!("No rule forbids it, but {}", finding.message()));
        }
        Ok(())
    }

    pub(super) async fn run(self, suite: &mut Suite) -> Attempt<Option<Finding>> {
        let run = suite.launch(self.persona).await?;
        run.control()?;
        let mut stimulus = Vec::new();
        let mishap = match run.advance(run.settings.startup_timeout).await {
            Event::Prompt => {
                for (method, mut params) in self.notifications {
                    if let Some(session @ Value::Null) = params.get_mut("sessionId") {
                        *session = run.session.clone();
                    }
                    stimulus.push(run.notify(method, params)?);
                }
                run.mishap(&stimulus).await?
            }
            _ if run.connections == 0 => {
                return Err("this time the client did not start its agent".into());
            }
            Event::Stopped(Stop::Timeout) if run.stalled => Some("left the agent blocked".into()),
            Event::Stopped(Stop::Timeout) => Some("never sent its prompt".into()),
            Event::Stopped(stop) => Some(run.fate(stop).await),
            Event::Exit | Event::Login(_) => Some(run.fate(Stop::Closed).await),
        };
        if stimulus.is_empty() {
            let ours = run
                .lines
                .iter()
                .filter(|line| line.frame.side() == Side::Agent);
            stimulus.extend(ours.take(4).cloned());
        }
        Ok(mishap.map(|mishap| {
            Run::finding(
                format!("after {}, the client {mishap}", self.what),
                &stimulus,
            )
        }))
    }
}
