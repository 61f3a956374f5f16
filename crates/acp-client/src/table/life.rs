//! The life of a session, as a state machine with no I/O.
//!
//! ```text
//!  session/new ───────────────────────────────┐
//!                                             ▼
//!  load, resume ──▶ Opening ─── accepted ──▶ Open ◀────────────── restored ───────────┐
//!                      │                   ▲  │  │                                    │
//!                   refused       accepted │  │  └─ agent ended ─▶ Lost ─ needed ─▶ Restoring
//!                      │                   │  │ load, resume       ▲  ▲               │  │
//!                      │                   │  ▼                    │  └─── failed ────┘  │
//!                      │                Reloading ──── failed ─────┘                     │
//!                      │                      └─── rejected ──▶ Doubted        gone for good
//!                      ▼                                                                 │
//!                    Closed ◀── answered or overdue ── Closing ◀── close, from any       │
//!                      ▲─────────────────────────────────────────────────────────────────┘
//! ```
//!
//! `Doubted` is `Open` until a prompt shows that the agent has forgotten the session. `Opening` and
//! `Reloading` become `Abandoned` when their caller stops waiting. A late answer then counts as
//! usual, but nothing waits for one: a prompt restores the session, and another load goes out.
//!
//! **Every session ends up working or closed.** Each waiting state has a way out that needs no
//! answer from the agent: the caller's timeout or drop, the end of the run, or a close. Each load,
//! resume and restore is an [`Attempt`], and what is heard of any but the latest changes nothing.

/// One load, resume or restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attempt(pub(crate) u64);

/// Opaque, so that only the transitions below can change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Life(State);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// The app's load or resume of a session that was not open here is unanswered.
    Opening(Attempt),
    Open,
    Doubted(Doubt),
    /// The app's load or resume of an open session is unanswered. The loss is what a failure
    /// would leave.
    Reloading(Attempt, Loss),
    /// The caller has gone. There is no loss for a session that was never open.
    Abandoned(Attempt, Option<Loss>),
    Lost(Loss),
    Restoring(Attempt, Loss),
    /// `session/close` is unanswered.
    Closing,
    /// Kept only until the cancelled turn is answered, to refuse its late questions.
    Closed,
}

/// Why the agent may not have a session that prompts are still sent to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Doubt {
    /// It rejected a load. Most agents then keep what they had, and some have dropped it first.
    LoadRejected,
    /// It has nothing to restore the session from, so all depends on what it has in memory.
    NotStored,
}

/// Why a session needs a restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    /// The agent that had it has ended.
    Ended,
    /// The connection to an agent that shares its sessions was lost. The session goes on there, so
    /// it is restored without waiting for a call.
    Cut,
    /// The agent runs, and may or may not still have it.
    Unsure,
}

/// How a load, resume or restore failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Setback {
    /// The agent has no such session stored, or cannot open stored ones.
    NotStored,
    /// The agent objected to the request itself.
    Rejected,
    /// The agent tried, and failed.
    Failed,
    /// No answer came, or none could be asked for.
    Unanswered,
    /// The session is back, but without its mode and options. It must not be used like that.
    SettingsRefused,
}

impl Life {
    pub(crate) fn created() -> Self {
        Self(State::Open)
    }

    pub(crate) fn opening(attempt: Attempt) -> Self {
        Self(State::Opening(attempt))
    }

    /// Whether the app's calls are taken, to be sent now or later.
    pub(crate) fn is_open(self) -> bool {
        use State::{Abandoned, Closed, Closing};
        !matches!(self.0, Abandoned(_, None) | Closing | Closed)
    }

    /// Whether calls go to the agent now.
    pub(crate) fn is_ready(self) -> bool {
        matches!(self.0, State::Open | State::Doubted(_))
    }

    pub(crate) fn is_restoring(self) -> bool {
        matches!(self.0, State::Restoring(..))
    }

    /// Whether the session goes on out of sight, until it is attached again.
    pub(crate) fn is_cut_off(self) -> bool {
        matches!(
            self.0,
            State::Lost(Loss::Cut) | State::Restoring(_, Loss::Cut)
        )
    }

    pub(crate) fn is_closed(self) -> bool {
        self.0 == State::Closed
    }

    pub(crate) fn load_was_rejected(self) -> bool {
        self.0 == State::Doubted(Doubt::LoadRejected)
    }

    /// Whether the running agent may have the session, and so may ask things for it.
    pub(crate) fn may_be_held(self) -> bool {
        self.is_ready() || self.0 == State::Lost(Loss::Unsure)
    }

    /// Whether `attempt` is the one whose outcome counts.
    pub(crate) fn awaits(self, attempt: Attempt) -> bool {
        use State::{Abandoned, Opening, Reloading, Restoring};
        matches!(
            self.0,
            Opening(latest) | Reloading(latest, _) | Abandoned(latest, _) | Restoring(latest, _)
                if latest == attempt
        )
    }

    /// The app loads or resumes an open session. Returns `false` if that must wait for another
    /// attempt. A restore gives way unless it `is_needed`, since it may never be answered.
    pub(crate) fn reload(&mut self, attempt: Attempt, is_needed: bool) -> bool {
        let loss = match self.0 {
            State::Open | State::Doubted(_) => Loss::Unsure,
            State::Lost(loss) | State::Abandoned(_, Some(loss)) => loss,
            State::Restoring(_, loss) if !is_needed && loss != Loss::Cut => loss,
            _ => return false,
        };
        self.0 = State::Reloading(attempt, loss);
        true
    }

    /// Begins a restore if the session needs one, and says why it does. Unless it was cut off,
    /// that takes a call for which it `is_needed`.
    pub(crate) fn restore(&mut self, attempt: Attempt, is_needed: bool) -> Option<Loss> {
        let (State::Lost(loss) | State::Abandoned(_, Some(loss))) = self.0 else {
            return None;
        };
        (is_needed || loss == Loss::Cut).then(|| {
            self.0 = State::Restoring(attempt, loss);
            loss
        })
    }

    /// The agent has the session as the app wants it.
    pub(crate) fn succeed(&mut self, attempt: Attempt) {
        if self.awaits(attempt) {
            self.0 = State::Open;
        }
    }

    pub(crate) fn fail(&mut self, attempt: Attempt, setback: Setback) {
        use Setback::{Failed, NotStored, Rejected, Unanswered};
        use State::{Abandoned, Closed, Doubted, Lost, Open, Reloading, Restoring};

        if !self.awaits(attempt) {
            return;
        }
        self.0 = match self.0 {
            Reloading(_, loss) | Abandoned(_, Some(loss)) => match (loss, setback) {
                (Loss::Unsure, NotStored | Rejected) => Doubted(Doubt::LoadRejected),
                _ => Lost(loss),
            },
            // The agent may have kept the session all along, which only a prompt can show.
            Restoring(_, Loss::Unsure) => match setback {
                NotStored => Doubted(Doubt::NotStored),
                Rejected | Failed => Open,
                Unanswered => Lost(Loss::Unsure),
                Setback::SettingsRefused => Lost(Loss::Ended),
            },
            Restoring(..) if setback == NotStored => Closed,
            Restoring(..) => Lost(Loss::Ended),
            _ => Closed,
        };
    }

    /// The caller of a load or resume has timed out or was dropped.
    pub(crate) fn abandon(&mut self, attempt: Attempt) {
        self.0 = match self.0 {
            State::Opening(latest) if latest == attempt => State::Abandoned(attempt, None),
            State::Reloading(latest, loss) if latest == attempt => {
                State::Abandoned(attempt, Some(loss))
            }
            other => other,
        };
    }

    /// The agent has run a prompt, so it has the session.
    pub(crate) fn confirm(&mut self) {
        if self.is_ready() {
            self.0 = State::Open;
        }
    }

    /// The agent has answered a prompt that it knows no such session.
    pub(crate) fn disown(&mut self) {
        self.0 = match self.0 {
            State::Doubted(Doubt::NotStored) => State::Closed,
            State::Open | State::Doubted(_) => State::Lost(Loss::Unsure),
            other => other,
        };
    }

    /// The run of the agent is over, which is a `loss` of the kind `Ended` or `Cut`.
    pub(crate) fn end_run(&mut self, loss: Loss) {
        self.0 = match self.0 {
            State::Open | State::Doubted(_) | State::Lost(_) => State::Lost(loss),
            State::Reloading(attempt, _) => State::Reloading(attempt, loss),
            State::Abandoned(attempt, Some(_)) => State::Abandoned(attempt, Some(loss)),
            State::Restoring(attempt, Loss::Unsure) => State::Restoring(attempt, loss),
            other => other,
        };
    }

    pub(crate) fn close(&mut self) {
        if !self.is_closed() {
            self.0 = State::Closing;
        }
    }

    /// The agent has freed the session, or will not be waited for.
    pub(crate) fn release(&mut self) {
        self.0 = State::Closed;
    }
}
