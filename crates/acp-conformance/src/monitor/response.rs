//! The envelope of responses, and finding what each one answers.

use std::sync::Arc;

use serde_json::Value;

use super::calls::{Answer, Call, id_key};
use super::connection::Connection;
use super::judge::{Judge, fault};
use super::refusal::{self, INVALID_REQUEST, KNOWN_CODES, PARSE_ERROR, UNSUPPORTED_VERSION};
use super::rpc::EMPTY;
use crate::schema::quote;
use crate::version::Version;
use crate::{Frame, Side};

const BRIEF_CHARS: usize = 200;

impl Connection {
    pub(super) fn response(&mut self, judge: &mut Judge<'_>, message: &Value) {
        let (result, error) = (message.get("result"), message.get("error"));
        let clear = judge.check(
            "rpc.result-xor-error",
            result.is_some() != error.is_some(),
            || {
                let has = if result.is_some() {
                    "both `result` and"
                } else {
                    "neither `result` nor"
                };
                fault(format!("a response has {has} `error`")).expected("exactly one of them")
            },
        );
        if !clear {
            let expected = result
                .is_none()
                .then_some(("error.invalid-request", INVALID_REQUEST));
            self.calls[judge.side].bad_input(judge.frame, expected);
        } else if let Some(error) = error {
            error_object(judge, error, self.version());
        }
        let answer: Answer<'_> = match (result, error) {
            (Some(result), None | Some(Value::Null)) => Ok(result),
            _ => Err(message["error"]["code"].as_i64()),
        };

        let Some(mut call) = self.take_call(judge, message.get("id"), answer) else {
            if clear {
                self.unmatched(judge, message.get("id"), answer);
            }
            return;
        };
        judge.pass("rpc.answer");
        judge.pass("rpc.answer-once");
        let (asker, line) = (judge.side.other(), call.frame.line());
        self.calls[judge.side].has_read = self.calls[judge.side].has_read.max(line);
        if self.calls[asker]
            .odd_notification
            .as_ref()
            .is_some_and(|odd| odd.line() < line)
        {
            judge.pass("rpc.notification-silent");
        }

        if let Some(result) = answer
            .ok()
            .filter(|_| call.standard && call.method == "initialize")
        {
            self.version_answered(judge, &call, result);
        }
        if let Ok(result) = answer
            && call.standard
            && call.sound
            && !call.ought_to_fail()
        {
            let schema = Arc::clone(&self.schema);
            if let Some(definition) = schema
                .method(&call.method)
                .and_then(|method| method.result.as_deref())
            {
                self.result_shape(judge, &mut call, definition, result);
            }
        }
        let answer = answer.map(|result| if result.is_null() { &*EMPTY } else { result });
        if answer != Err(None) && self.handshake.is_understood() {
            refusal::judge_answer(judge, &call, answer, &message["error"]);
        }
        self.answered(judge, &call, answer, &message["error"]);
    }

    /// The open request with this id, or failing that, with this id in the other JSON type.
    fn take_call(
        &mut self,
        judge: &mut Judge<'_>,
        id: Option<&Value>,
        answer: Answer<'_>,
    ) -> Option<Call> {
        let id = id?;
        let asked = &mut self.calls[judge.side.other()];
        let mut key = id_key(id);
        if asked.open.get(key).is_some() {
            judge.pass("rpc.id-echo");
        } else {
            let meant = match id {
                Value::String(text) => Value::Number(text.parse().ok()?),
                Value::Number(number) => Value::String(number.to_string()),
                _ => return None,
            };
            key = id_key(&meant);
            let request = &asked.open.get(key)?.first()?.frame;
            let message = format!(
                "a response has the id {} where its request had {meant}",
                quote(id)
            );
            judge.fail(
                "rpc.id-echo",
                fault(message)
                    .at("$.id")
                    .expected(meant.to_string())
                    .see(request),
            );
        }
        let mut sharing = asked.open.remove(key)?;
        let fits = |call: &Call| {
            let definition = self
                .schema
                .method(&call.method)
                .and_then(|method| method.result.as_deref());
            definition
                .zip(answer.ok())
                .is_some_and(|(definition, result)| {
                    self.schema.mismatches(definition, result).is_empty()
                })
        };
        let index = if sharing.len() > 1 {
            sharing.iter().position(fits).unwrap_or_default()
        } else {
            0
        };
        let call = sharing.remove(index);
        if !sharing.is_empty() {
            asked.open.insert(key, sharing);
        }
        asked.answered.insert(key, judge.line());
        if !call.sound {
            asked
                .bad_inputs
                .retain(|input| input.frame.line() != call.frame.line());
        }
        Some(call)
    }

    /// Works out what a response that matches no open request was drawn by.
    fn unmatched(&mut self, judge: &mut Judge<'_>, id: Option<&Value>, answer: Answer<'_>) {
        if let Err(code) = answer
            && self.refuses_bad_input(judge, id, code)
        {
            return;
        }
        let asked = &self.calls[judge.side.other()];
        let named = id.filter(|id| !id.is_null());
        // With no id to go by, a notification is the cause unless a later request still waits.
        // An error may also be for one that the receiver has only now come to read.
        let (nothing_waits, has_read) = (
            asked.open.values().next().is_none(),
            self.calls[judge.side].has_read,
        );
        let is_cause = |note: &&Frame| {
            nothing_waits
                || note.line() > asked.last_request
                || (answer.is_err() && note.line() > has_read)
        };
        let (odd, last) = (
            asked.odd_notification.as_ref(),
            asked.last_notification.as_ref(),
        );
        let notification = odd
            .filter(is_cause)
            .or(last.filter(is_cause))
            .or(odd)
            .filter(|_| named.is_none());

        if let Some(note) = notification {
            judge.fail(
                "rpc.notification-silent",
                fault("a notification drew a response")
                    .expected("no response")
                    .see(note),
            );
            return;
        }
        if let Some((id, line)) = named.and_then(|id| Some((id, asked.answered.get(id_key(id))?))) {
            judge.fail(
                "rpc.answer-once",
                fault(format!(
                    "the request {} was already answered on line {line}",
                    quote(id)
                ))
                .at("$.id"),
            );
        } else if !self.joined_late && asked.open.is_complete() {
            let has = id.map_or_else(
                || "no id".to_owned(),
                |id| format!("the id {}, which no open request has", quote(id)),
            );
            judge.fail(
                "rpc.id-echo",
                fault(format!("a response has {has}")).at("$.id"),
            );
            self.calls[judge.side].lost_response = judge.line();
        }
        if answer.is_ok() {
            self.calls[judge.side].bad_input(judge.frame, None);
        }
    }

    /// Judges an error that answers a line which was no request. Returns false if it is not one.
    fn refuses_bad_input(
        &mut self,
        judge: &mut Judge<'_>,
        id: Option<&Value>,
        code: Option<i64>,
    ) -> bool {
        let asked = &mut self.calls[judge.side.other()];
        let named = id.filter(|id| !id.is_null());
        let Some(latest) = asked.bad_inputs.len().checked_sub(1) else {
            return false;
        };
        let overtaken = asked
            .odd_notification
            .as_ref()
            .is_some_and(|odd| odd.line() > asked.bad_inputs[latest].frame.line());
        let mentions = |text: &str| {
            named.is_some_and(|id| text.replace(' ', "").contains(&format!("\"id\":{id}")))
        };
        let mentioned = asked
            .bad_inputs
            .iter()
            .rposition(|input| mentions(input.frame.text()));
        if mentioned.is_none()
            && !matches!(code, Some(PARSE_ERROR | INVALID_REQUEST))
            && (named.is_some() || overtaken)
        {
            return false;
        }

        // A receiver may skip some bad lines in silence, so the one that fits best is taken.
        let position = |wanted: Option<i64>| {
            asked
                .bad_inputs
                .iter()
                .position(|input| input.expected.map(|(_, code)| code) == wanted)
        };
        let index = mentioned
            .or_else(|| position(code))
            .or_else(|| position(None))
            .unwrap_or(latest);
        let Some(input) = asked.bad_inputs.remove(index) else {
            return false;
        };
        if mentioned.is_none() {
            judge.check("rpc.null-id-error", id == Some(&Value::Null), || {
                let has = id.map_or_else(
                    || "no `id`".to_owned(),
                    |id| format!("the id {}", quote(id)),
                );
                fault(format!("the error for unreadable input has {has}"))
                    .at("$.id")
                    .expected("null")
                    .see(&input.frame)
            });
        }
        if let (Some((rule, expected)), Some(code), Side::Agent) =
            (input.expected, code, judge.side)
            && !judge.check(rule, code == expected, || {
                let what = if expected == PARSE_ERROR {
                    "a line that is not JSON"
                } else {
                    "JSON that is no message"
                };
                fault(format!("{what} is answered with {code}"))
                    .at("$.error.code")
                    .expected(expected.to_string())
                    .see(&input.frame)
            })
        {
            judge.blame();
        }
        true
    }
}

fn error_object(judge: &mut Judge<'_>, error: &Value, version: Version) {
    let (Some(code), Some(text)) = (error["code"].as_i64(), error["message"].as_str()) else {
        let (path, found, expected) = match error {
            Value::Object(object) if error["code"].is_i64() => {
                ("$.error.message", object.get("message"), "a string")
            }
            Value::Object(object) => ("$.error.code", object.get("code"), "an integer"),
            _ => (
                "$.error",
                Some(error),
                "an object with `code` and `message`",
            ),
        };
        let message = format!(
            "`{}` is {}",
            &path[2..],
            found.map_or_else(|| "missing".to_owned(), quote)
        );
        return judge.fail(
            "rpc.error-shape",
            fault(message).at(path).expected(expected),
        );
    };
    judge.pass("rpc.error-shape");
    let reserved = matches!(code, -32768..=-32000 | -32899..=-32800)
        && !KNOWN_CODES.contains(&code)
        && !(version.is_v2() && code == UNSUPPORTED_VERSION);
    judge.check("error.reserved-codes", !reserved, || {
        fault(format!(
            "the error code {code} is reserved, and the protocol does not define it"
        ))
        .at("$.error.code")
        .expected("a code outside -32768..-32000 and -32899..-32800")
    });
    let (lines, chars) = (text.trim().lines().count(), text.chars().count());
    judge.check(
        "error.short-message",
        lines <= 1 && chars <= BRIEF_CHARS,
        || {
            let size = if lines > 1 {
                format!("{lines} lines")
            } else {
                format!("{chars} characters")
            };
            fault(format!("an error message runs to {size}"))
                .at("$.error.message")
                .expected(format!(
                    "one line of at most {BRIEF_CHARS} characters, with details in `data`"
                ))
        },
    );
}
