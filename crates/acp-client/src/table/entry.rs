//! All that is kept of one session.

use std::collections::HashSet;
use std::sync::Arc;

use acp_types::sharing::TurnMarker;
use acp_types::v1;
use tokio::sync::oneshot;

use super::life::Life;
use super::settings::Settings;
use super::setup::Setup;
use super::steps::{Call, Steps};
use super::turns::{OthersTurn, Turns};
use crate::app::setup::SetupGuard;
use crate::context::History;
use crate::event::event;
use crate::run::Failure;
use crate::scope::Scope;
use crate::sync::serial;
use crate::{Context, Error, Event, Reopened, Result};

pub(crate) struct Entry {
    pub(crate) id: v1::SessionId,
    /// Tells this session from an earlier one with the same id, whose handles may still exist.
    pub(crate) serial: u64,
    pub(crate) life: Life,
    /// Until it ends, the session is known to the table's run.
    pub(crate) scope: Arc<Scope>,
    pub(crate) setup: Arc<Setup>,
    /// Keeps the app's part of `setup` in force.
    pub(crate) hooks: Option<SetupGuard>,
    /// The load or resume that is unanswered.
    pub(crate) attaching: Option<Attaching>,
    /// What the session's updates now are.
    pub(crate) history: History,
    /// The replay whose end the app has yet to hear of.
    pub(crate) replay: Option<Context>,
    /// The agent's answer to the latest setup, whatever the method.
    pub(crate) response: Option<Arc<v1::NewSessionResponse>>,
    /// What the agent last reported.
    pub(crate) settings: Settings,
    /// What was in force when the session was lost, until it is in force again.
    pub(crate) wanted: Option<Settings>,
    /// Names the latest report of the settings.
    settings_version: u64,
    pub(crate) turns: Turns,
    pub(crate) descendants: HashSet<v1::SessionId>,
    /// Calls other than prompts that wait for the session to be ready.
    pub(crate) waiters: Vec<oneshot::Sender<Result<(), Failure>>>,
    /// Those who wait until no turn runs or waits.
    pub(crate) idlers: Vec<oneshot::Sender<()>>,
}

/// What takes effect if a load or a resume is accepted.
pub(crate) struct Attaching {
    pub(crate) setup: Arc<Setup>,
    pub(crate) hooks: Option<SetupGuard>,
    /// The session is not ready until its earlier mode and options are back.
    pub(crate) puts_settings_back: bool,
    pub(crate) reopened: Option<Reopened>,
}

impl Entry {
    pub(crate) fn new(id: v1::SessionId, life: Life, scope: Arc<Scope>, setup: Arc<Setup>) -> Self {
        Self {
            id,
            serial: serial(),
            life,
            scope,
            setup,
            hooks: None,
            attaching: None,
            history: History::Live,
            replay: None,
            response: None,
            settings: Settings::default(),
            wanted: None,
            settings_version: 0,
            turns: Turns::default(),
            descendants: HashSet::new(),
            waiters: Vec::new(),
            idlers: Vec::new(),
        }
    }

    /// Whether a call waits for the session to be ready.
    pub(crate) fn is_needed(&self) -> bool {
        !self.turns.waiting.is_empty() || self.waiters.iter().any(|waiter| !waiter.is_closed())
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.turns.is_busy() || self.life.is_cut_off()
    }

    /// The modes and options that the next prompt will run with.
    pub(crate) fn effective_settings(&self) -> &Settings {
        self.wanted.as_ref().unwrap_or(&self.settings)
    }

    /// Fails all that waits for the session.
    pub(crate) fn fail_waiting(&mut self, failure: &Failure) {
        self.turns.fail_waiting(failure);
        for waiter in self.waiters.drain(..) {
            let _ = waiter.send(Err(failure.clone()));
        }
    }

    pub(crate) fn set_hooks(&mut self, hooks: Option<SetupGuard>) {
        if let Some(hooks) = &hooks {
            hooks.set_context(Context::new(self.scope.clone()));
        }
        self.hooks = hooks;
    }

    pub(crate) fn take_answer(&mut self, answer: v1::NewSessionResponse) {
        self.settings.take_answer(&answer);
        self.response = Some(Arc::new(answer));
    }

    pub(crate) fn end_replay(&mut self, result: Result<(), Failure>, steps: &mut Steps) {
        if let Some(cx) = self.replay.take() {
            steps.calls.push(Call::LoadEnded(cx, result));
        }
    }

    /// Takes note of one of the session's own updates, and says what it is.
    pub(crate) fn note(&mut self, update: &v1::SessionUpdate, steps: &mut Steps) -> History {
        use v1::SessionUpdate::{AgentMessageChunk, AgentThoughtChunk, UserMessageChunk};

        if let Some(turn) = self.turns.active.as_mut().filter(|turn| !turn.was_heard) {
            turn.was_heard = true;
            turn.request = None;
        }
        if let UserMessageChunk(_) | AgentMessageChunk(_) | AgentThoughtChunk(_) = update {
            // Nobody has prompted during a restore, so a message then is an echo: some agents
            // confirm in words each setting that is put back, as they did the first time.
            let is_echo = self.life.is_restoring();
            return if is_echo {
                History::Repeat
            } else {
                self.history
            };
        }
        if self.settings.note(update) && self.life.is_ready() {
            self.report_settings(steps);
        }
        if let Some(marker) = TurnMarker::of(update) {
            self.note_marker(marker, steps);
        }
        self.history
    }

    fn note_marker(&mut self, marker: TurnMarker, steps: &mut Steps) {
        let session_id = self.id.clone();
        match marker {
            // What a dying agent still says starts nothing that could end.
            TurnMarker::Started if self.scope.is_ended() => {}
            TurnMarker::Started => {
                self.turns.others = Some(OthersTurn { cancelled: false });
                steps.tell(
                    &self.scope,
                    event!(self.scope, OthersTurnStarted { session_id }),
                );
            }
            TurnMarker::Cancelled => {
                match (&mut self.turns.others, &mut self.turns.active) {
                    (Some(turn), _) => turn.cancelled = true,
                    (None, Some(turn)) => turn.cancelled = true,
                    (None, None) => return,
                }
                self.note_cancel(steps);
            }
            TurnMarker::Ended(result) => {
                let result = result.map_err(|error| Error::answered(&error, &[]));
                self.end_others_turn(result, steps);
            }
        }
        self.scope.set_cancelled(self.turns.is_cancelled());
    }

    pub(crate) fn end_others_turn(&mut self, result: Result<v1::StopReason>, steps: &mut Steps) {
        if self.turns.others.take().is_some() {
            let session_id = self.id.clone();
            let ended = event!(self.scope, OthersTurnEnded { session_id, result });
            steps.tell(&self.scope, ended);
            steps.changed.push(self.id.clone());
        }
    }

    /// Follows a cancel of the running turn, whoever sent it.
    pub(crate) fn note_cancel(&self, steps: &mut Steps) {
        let was_cancelled = self.scope.is_cancelled();
        self.scope.set_cancelled(self.turns.is_cancelled());
        self.scope.withdraw_questions();
        if self.turns.is_cancelled() && !was_cancelled {
            let session_id = self.id.clone();
            steps.report(&self.scope, || {
                event!(self.scope, TurnCancelled { session_id })
            });
        }
    }

    pub(crate) fn report_opened(
        &self,
        reopened: Option<(v1::SessionId, Reopened)>,
        steps: &mut Steps,
    ) {
        let (saved_id, reopened) = reopened.unzip();
        steps.report(&self.scope, || {
            event!(
                self.scope,
                SessionOpened {
                    session_id: self.id.clone(),
                    folders: self.setup.folders.to_vec(),
                    reopened,
                    saved_id,
                }
            )
        });
    }

    pub(crate) fn report_settings(&mut self, steps: &mut Steps) {
        if self.scope.origin.name.is_some() {
            self.settings_version = serial();
            let cx = Context::new(self.scope.clone());
            steps.calls.push(Call::Settings(cx, self.settings_version));
        }
    }

    pub(crate) fn settings_event(&self, version: u64) -> Option<Event> {
        let settings = self.effective_settings();
        (version == self.settings_version).then(|| {
            event!(
                self.scope,
                SettingsChanged {
                    session_id: self.id.clone(),
                    modes: settings.modes.clone(),
                    config_options: settings.all_options().cloned().collect(),
                }
            )
        })
    }
}
