//! One observed fault.

use crate::{Frame, Side};

/// One place where a side broke a rule.
#[derive(Clone, Debug)]
pub struct Finding {
    side: Side,
    message: String,
    frames: Vec<Frame>,
    path: Option<String>,
    expected: Option<String>,
}

impl Finding {
    pub(crate) fn new(side: Side, message: impl Into<String>) -> Self {
        Self {
            side,
            message: message.into(),
            frames: Vec::new(),
            path: None,
            expected: None,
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
