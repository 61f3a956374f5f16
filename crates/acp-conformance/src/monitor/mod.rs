//! Lines in, findings out.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::report::{Criteria, Ledger};
use crate::{Frame, Side};

pub(crate) const DECIDED: &[&str] = &[];

pub(crate) fn exemption(_id: &str, _side: Side) -> Option<&'static str> {
    None
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Cut,
    Settled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    #[default]
    Nothing,
    Initialized,
    Session,
    SignInNeeded,
    Turn,
}

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) frame: Frame,
    pub(crate) message: Option<Value>,
}

#[derive(Debug)]
pub(crate) struct Monitor {
    source: Arc<str>,
    line: u64,
}

impl Monitor {
    pub(crate) fn new(
        _criteria: &Criteria,
        source: impl Into<Arc<str>>,
        _judged: Option<Side>,
    ) -> Self {
        Self {
            source: source.into(),
            line: 0,
        }
    }
    pub(crate) fn feed(&mut self, from: Side, line: &[u8], time: Option<Timestamp>) -> Seen {
        self.feed_numbered(self.line + 1, from, line, time)
    }
    pub(crate) fn feed_numbered(
        &mut self,
        number: u64,
        from: Side,
        line: &[u8],
        time: Option<Timestamp>,
    ) -> Seen {
        self.line = number;
        Seen {
            frame: Frame::new(self.source.clone(), number, from, time, line),
            message: serde_json::from_slice(line).ok(),
        }
    }
    pub(crate) fn unterminated(&mut self, _frame: &Frame) {}
    pub(crate) fn overdue(&mut self, _asker: Side, _id: &Value, _waited: Duration) {}
    pub(crate) fn excuse(&mut self, _asker: Side, _id: &Value) {}
    pub(crate) fn offers(&self, _side: Side, _capability: &str) -> bool {
        false
    }
    pub(crate) fn initialize_params(&self) -> Option<&Value> {
        None
    }
    pub(crate) fn initialize_result(&self) -> Option<&Value> {
        None
    }
    pub(crate) fn open_requests(&self, _asker: Side) -> usize {
        0
    }
    pub(crate) fn open_terminals(&self) -> usize {
        0
    }
    pub(crate) fn progress(&self) -> Progress {
        Progress::Nothing
    }
    pub(crate) fn finish(self, _end: End) -> Ledger {
        Ledger::default()
    }
}
