//! Requests that ought to be refused, and the codes for it: the `error.*` rules and their kin.

use serde_json::Value;

use super::calls::{Answer, Call};
use super::judge::{Judge, fault, quoted};
use super::recent::Key;
use crate::Side;
use crate::transcript::REDACTED;

pub(super) const PARSE_ERROR: i64 = -32700;
pub(super) const INVALID_REQUEST: i64 = -32600;
pub(super) const METHOD_NOT_FOUND: i64 = -32601;
pub(super) const INVALID_PARAMS: i64 = -32602;
pub(super) const INTERNAL_ERROR: i64 = -32603;
pub(super) const CANCELLED: i64 = -32800;
pub(super) const AUTH_REQUIRED: i64 = -32000;
pub(super) const NOT_FOUND: i64 = -32002;
/// Only version 2 has this one.
pub(super) const UNSUPPORTED_VERSION: i64 = -32022;
pub(super) const KNOWN_CODES: &[i64] = &[
    PARSE_ERROR,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    INVALID_PARAMS,
    INTERNAL_ERROR,
    CANCELLED,
    AUTH_REQUIRED,
    NOT_FOUND,
];

/// One reason to refuse a request.
#[derive(Clone, Copy, Debug)]
pub(super) struct Refusal {
    rule: &'static str,
    /// `None` where any error will do.
    code: Option<i64>,
    /// Follows the name of the method in a finding.
    why: &'static str,
    judges_success: bool,
    judges_errors: bool,
}

impl Refusal {
    pub(super) fn new(rule: &'static str, code: impl Into<Option<i64>>, why: &'static str) -> Self {
        Self {
            rule,
            code: code.into(),
            why,
            judges_success: true,
            judges_errors: true,
        }
    }

    /// In version 2, a deleted session is gone.
    pub(super) fn deleted() -> Self {
        Self::new("delete.gone", NOT_FOUND, "for a deleted session")
    }

    /// The request may succeed, but an error has to carry the code.
    pub(super) fn only_errors(self) -> Self {
        Self {
            judges_success: false,
            ..self
        }
    }

    /// The code is a fair answer, and nothing is demanded.
    pub(super) fn optional(self) -> Self {
        Self {
            judges_success: false,
            judges_errors: false,
            ..self
        }
    }
}

impl Call {
    /// A result for such a request is one fault, whatever it holds.
    pub(super) fn ought_to_fail(&self) -> bool {
        self.refusals.iter().any(|refusal| refusal.judges_success)
    }
}

/// Where several reasons apply, the code of any one of them is right.
pub(super) fn judge_answer(judge: &mut Judge<'_>, call: &Call, answer: Answer<'_>, error: &Value) {
    let code = answer.err().flatten();
    if matches!(code, Some(AUTH_REQUIRED | CANCELLED)) {
        return;
    }
    if !call.standard && call.sound && code == Some(METHOD_NOT_FOUND) {
        return judge.pass("error.unknown-method");
    }
    if code == Some(NOT_FOUND) && judge.side == Side::Agent {
        names_missing_session(judge, call, error);
    }

    // Of a malformed request, only an agent's answer to its malformation is judged.
    let malformed = call
        .refusals
        .first()
        .is_some_and(|refusal| refusal.rule == "error.invalid-request");
    if !call.sound && (!malformed || judge.side == Side::Client) {
        return;
    }
    let mut refusals = call.refusals.iter();
    let broken = match answer {
        Ok(_) => refusals.find(|refusal| refusal.judges_success),
        Err(_) => {
            let met = || {
                call.refusals
                    .iter()
                    .filter(|refusal| refusal.code.is_none() || refusal.code == code)
            };
            met()
                .filter(|refusal| refusal.judges_errors)
                .for_each(|refusal| judge.pass(refusal.rule));
            let excused = met().any(|refusal| refusal.code.is_some());
            refusals.find(|refusal| !excused && refusal.code.is_some() && refusal.judges_errors)
        }
    };
    if let Some(refusal) = broken {
        let (got, path) = code.map_or(("succeeds".to_owned(), "$.result"), |code| {
            (format!("gets {code}"), "$.error.code")
        });
        let expected = refusal
            .code
            .map_or_else(|| "an error".to_owned(), |code| format!("error {code}"));
        let message = format!("the request {} {} {got}", quoted(&call.method), refusal.why);
        judge.fail(
            refusal.rule,
            fault(message).at(path).expected(expected).see(&call.frame),
        );
        judge.blame();
    }
}

fn names_missing_session(judge: &mut Judge<'_>, call: &Call, error: &Value) {
    let restores = matches!(&*call.method, "session/load" | "session/resume");
    let about_session = restores
        || call
            .refusals
            .iter()
            .any(|refusal| matches!(refusal.rule, "error.unknown-session" | "delete.gone"));
    let (data, named) = (&error["data"], error["data"]["sessionId"].as_str());
    if about_session && call.session.is_some() && data != REDACTED && named != Some(REDACTED) {
        judge.check(
            "error.unknown-session-data",
            named.map(Key::of) == call.session,
            || {
                fault("the error for an unknown session does not repeat its id")
                    .at("$.error.data.sessionId")
                    .expected("the `sessionId` of the request")
                    .see(&call.frame)
            },
        );
    }
}
