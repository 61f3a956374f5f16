//! One observed fault.

use super::offence::Offence;
use crate::{Frame, Side};

/// One place where a side broke a rule.
#[derive(Clone, Debug)]
pub struct Finding {
    side: Side,
    message: String,
    frames: Vec<Frame>,
    path: Option<String>,
    expected: Option<String>,
    offence: Option<Offence>,
}

impl Finding {
    pub(crate) fn new(side: Side, message: impl Into<String>) -> Self {
        Self {
            side,
            message: message.into(),
            frames: Vec::new(),
            path: None,
            expected: None,
            offence: None,
        }
    }

    /// The first frame is the offending one. Later ones are its context.
    pub(crate) fn frame(mut self, frame: &Frame) -> Self {
        self.frames.push(frame.clone());
        self
    }

    pub(crate) fn path(mut self, path: impl Into<String>) -> Self {
        self.path = Some(path.into());
        self
    }

    pub(crate) fn expected(mut self, expected: impl Into<String>) -> Self {
        self.expected = Some(expected.into());
        self
    }

    /// Cuts the offending bytes out of the first frame's line, while all of that is still at hand.
    pub(super) fn located(mut self) -> Self {
        if let (Some(frame), None) = (self.frames.first(), &self.offence) {
            let whole = frame.whole();
            let line = whole.as_deref().map(String::as_str);
            let line = line.or((!frame.is_cut()).then_some(frame.text()));
            self.offence = line.and_then(|line| Offence::find(line, self.path.as_deref()));
        }
        self
    }

    pub(crate) fn offence(&self) -> Option<&Offence> {
        self.offence.as_ref()
    }

    /// Whose fault it is.
    pub fn side(&self) -> Side {
        self.side
    }

    /// What happened. It may quote a peer: escape it before showing it.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The offending frame, then the frames that explain it.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// Where in the offending frame the fault is, such as `$.result.stopReason`.
    pub fn json_path(&self) -> Option<&str> {
        self.path.as_deref()
    }

    /// What would have kept the rule.
    pub fn expectation(&self) -> Option<&str> {
        self.expected.as_deref()
    }
}
