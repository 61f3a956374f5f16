//! From lines to messages: the `stdio.*` rules.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::End;
use super::json::{items, read_awkward};
use super::judge::{Findings, Judge, fault};
use crate::{Frame, Side};

/// How much of a message that spans lines is gathered before giving up on it.
const MAX_GATHERED: usize = 1 << 20;
/// How many bytes may be parsed, over all attempts, to see whether it is whole yet.
const MAX_PARSED: usize = 16 << 20;
const MARK: &str = "\"jsonrpc\"";

/// What a line amounts to for its receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Message,
    /// A message that a receiver may as well refuse as serve.
    Awkward,
    Batch,
    /// Several messages, gathered in an array.
    Several,
    Blank,
    NotJson,
    NoMessage,
}

#[derive(Debug)]
pub(super) struct Read {
    pub(super) form: Form,
    pub(super) value: Option<Value>,
}

impl Read {
    fn new(form: Form, value: impl Into<Option<Value>>) -> Self {
        Self {
            form,
            value: value.into(),
        }
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &Value> {
        self.value
            .iter()
            .flat_map(|value| std::iter::once(value).chain(items(value)))
            .filter(|value| is_message(value))
    }
}

/// Whether this was meant as a message, however faulty, unlike a log line that happens to be JSON.
fn is_message(value: &Value) -> bool {
    let has = |key| value.get(key).is_some();
    has("jsonrpc")
        || (has("method") && (has("id") || has("params")))
        || (has("id") && (has("result") || has("error")))
}

/// The start of an object whose end is on a later line.
#[derive(Debug)]
struct Unfinished {
    first: Frame,
    text: String,
    parsed: usize,
}

impl Unfinished {
    fn report(&self, findings: &mut Findings) {
        let mut judge = findings.about(&self.first);
        if self.text.contains(MARK) {
            judge.fail(
                "stdio.one-per-line",
                fault("a message does not end on the line where it starts")
                    .expected("compact JSON, then one LF"),
            );
        } else {
            stray_output(&mut judge, "is not JSON");
        }
    }
}

/// The framing of one direction.
#[derive(Debug, Default)]
pub(super) struct Framing {
    unfinished: Option<Unfinished>,
}

impl Framing {
    pub(super) fn read(&mut self, judge: &mut Judge<'_>, line: &[u8]) -> Read {
        let text =
            std::str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
        if !judge.check("stdio.utf8", matches!(text, Cow::Borrowed(_)), || {
            fault("a line is not valid UTF-8")
        }) {
            return Read::new(Form::Awkward, serde_json::from_str::<Value>(&text).ok());
        }
        let (form, value) = match serde_json::from_str(&text) {
            Ok(value) => (Form::Message, Some(value)),
            Err(_) => (Form::Awkward, read_awkward(&text)),
        };
        if value.as_ref().is_some_and(is_message) {
            self.give_up(judge.findings);
            judge.check(
                "stdio.one-per-line",
                !text.trim_end().contains('\n'),
                || fault("a message holds a line break"),
            );
            judge.pass(clean_rule(judge.side));
            judge.pass("stdio.no-batch");
            return Read { form, value };
        }
        if self.unfinished.is_some() {
            return self.gather(judge, &text);
        }
        match value {
            Some(Value::Array(entries)) if entries.is_empty() || entries.iter().any(is_message) => {
                Read::new(Form::Batch, Value::Array(entries))
            }
            Some(value) => {
                stray_output(judge, "is JSON, but no message");
                Read::new(Form::NoMessage, value)
            }
            None => self.salvage(judge, &text),
        }
    }

    /// Names the fault of a line that is not JSON, and recovers what messages it holds.
    fn salvage(&mut self, judge: &mut Judge<'_>, text: &str) -> Read {
        if text.trim().is_empty() {
            judge.warn(clean_rule(judge.side), fault("a line is blank"));
            return Read::new(Form::Blank, None);
        }
        let start = text.find("{\"").unwrap_or_default();
        let values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        let mut messages: Vec<_> = values.map_while(Result::ok).filter(is_message).collect();
        if messages.len() > 1 {
            judge.fail(
                "stdio.one-per-line",
                fault(format!("one line holds {} messages", messages.len()))
                    .expected("an LF after each"),
            );
            return Read::new(Form::Several, Value::Array(messages));
        }
        if !messages.is_empty() {
            stray_output(judge, "holds other text beside a message");
            return Read::new(Form::Awkward, messages.pop());
        }
        let opens = text.trim_start().starts_with('{')
            && serde_json::from_str::<IgnoredAny>(text).is_err_and(|error| error.is_eof());
        if opens && judge.is_on_trial() {
            judge.blame();
            self.unfinished = Some(Unfinished {
                first: judge.frame.clone(),
                text: text.to_owned(),
                parsed: 0,
            });
        } else {
            stray_output(judge, "is not JSON");
        }
        Read::new(Form::NotJson, None)
    }

    /// Joins the lines of a pretty-printed message, which is one fault and not one a line.
    fn gather(&mut self, judge: &mut Judge<'_>, line: &str) -> Read {
        judge.blame();
        let mut value = None;
        if let Some(unfinished) = &mut self.unfinished {
            unfinished.text += line;
            let mut goes_on =
                unfinished.text.len() < MAX_GATHERED && unfinished.parsed < MAX_PARSED;
            if line.trim_end().ends_with('}') {
                unfinished.parsed += unfinished.text.len();
                let whole = serde_json::from_str::<Value>(&unfinished.text);
                goes_on &= whole.as_ref().is_err_and(serde_json::Error::is_eof);
                value = whole.ok();
            }
            if !goes_on {
                self.give_up(judge.findings);
            }
        }
        Read::new(Form::Awkward, value)
    }

    fn give_up(&mut self, findings: &mut Findings) {
        if let Some(unfinished) = self.unfinished.take() {
            unfinished.report(findings);
        }
    }

    /// A single half line at a cut is the cut's doing: its sender may have been killed in mid-write.
    pub(super) fn finish(&mut self, findings: &mut Findings, end: End) {
        let torn = |unfinished: &Unfinished| unfinished.text.len() == unfinished.first.size();
        if end == End::Settled || !self.unfinished.as_ref().is_some_and(torn) {
            self.give_up(findings);
        }
    }
}

fn clean_rule(sender: Side) -> &'static str {
    match sender {
        Side::Agent => "stdio.clean-stdout",
        Side::Client => "stdio.clean-stdin",
    }
}

fn stray_output(judge: &mut Judge<'_>, what: &str) {
    judge.fail(
        clean_rule(judge.side),
        fault(format!("a line {what}")).expected("only JSON-RPC messages; logs go to stderr"),
    );
}
