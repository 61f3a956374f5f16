//! Why a probe ends early.

use std::time::Duration;

use crate::{
    Error,
    live::{Line, Stop},
};

pub(super) type Step<T = ()> = Result<T, Halt>;

pub(super) enum Halt {
    /// The probe's situation did not arise, for this reason. Its rules are not exercised.
    Skip(String),
    /// The probe has learnt something, and starts again. If it keeps doing so, this is the reason.
    Retry(&'static str),
    /// The agent hung, ended or flooded, so the next probe gets a new one.
    Lost(Loss),
    /// No later probe could run either, for this reason.
    Abort(String),
    /// The user has to put something right before any verdict is possible.
    Fatal(Error),
}

pub(super) struct Loss {
    pub(super) stop: Stop,
    /// The request that was left unanswered.
    pub(super) request: Line,
    pub(super) waited: Duration,
    /// The rule that the loss breaks. There is none where the specification is silent.
    pub(super) rule: Option<&'static str>,
    /// The line that the agent did not get over, if it is not the request itself.
    pub(super) cause: Option<Line>,
}

pub(super) fn skip<T>(reason: impl Into<String>) -> Step<T> {
    Err(Halt::Skip(reason.into()))
}

/// Says what a hang or a crash in this step breaks. By default it is `rpc.answer`.
pub(super) trait Blame: Sized {
    fn with_loss(self, change: impl FnOnce(&mut Loss)) -> Self;

    fn blame(self, rule: &'static str) -> Self {
        self.with_loss(|loss| loss.rule = Some(rule))
    }

    fn blame_nobody(self) -> Self {
        self.with_loss(|loss| loss.rule = None)
    }

    fn after(self, cause: &Line) -> Self {
        self.with_loss(|loss| loss.cause = Some(cause.clone()))
    }
}

impl<T> Blame for Step<T> {
    fn with_loss(mut self, change: impl FnOnce(&mut Loss)) -> Self {
        if let Err(Halt::Lost(loss)) = &mut self {
            change(loss);
        }
        self
    }
}
