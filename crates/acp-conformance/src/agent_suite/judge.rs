//! How a probe records what it saw.

use serde_json::Value;

use super::{halt::Step, run::Run};
use crate::{Finding, Side, live::Line, version::Capability};

pub(super) const SIGN_IN_NEEDED: i64 = -32000;

/// A request and its response. In version 2, a turn's response is the `idle` that ends it.
#[derive(Clone)]
pub(super) struct Exchange {
    pub(super) request: Line,
    pub(super) response: Line,
}

impl Exchange {
    pub(super) fn succeeded(&self) -> bool {
        match self.response.ends_work {
            true => self.result()["stopReason"] != "error",
            false => self.response.result().is_some() && self.error().is_null(),
        }
    }

    pub(super) fn result(&self) -> &Value {
        match self.response.ends_work {
            true => &self.response.params()["update"],
            false => &self.response.message["result"],
        }
    }

    fn error(&self) -> &Value {
        match self.response.ends_work {
            true => &self.result()["error"],
            false => &self.response.message["error"],
        }
    }

    pub(super) fn stop_path(&self) -> &'static str {
        match self.response.ends_work {
            true => "$.params.update.stopReason",
            false => "$.result.stopReason",
        }
    }

    pub(super) fn error_path(&self) -> &'static str {
        if self.response.ends_work {
            self.stop_path()
        } else {
            "$.error"
        }
    }

    pub(super) fn code(&self) -> Option<i64> {
        self.error()["code"].as_i64()
    }

    pub(super) fn needs_sign_in(&self) -> bool {
        self.code() == Some(SIGN_IN_NEEDED)
    }

    /// Whether the error puts the fault in the request, and not in a model or a network.
    pub(super) fn faults_the_request(&self) -> bool {
        matches!(self.code(), Some(-32700 | -32602..=-32600 | -32002))
    }

    pub(super) fn was_cancelled(&self) -> bool {
        let never_inserted =
            self.response.version.is_v2() && self.response.error_code() == Some(-32800);
        never_inserted || self.result()["stopReason"] == "cancelled"
    }

    /// The answer in a few words, to go into a sentence.
    pub(super) fn outcome(&self) -> String {
        let message = self.error()["message"].as_str().unwrap_or_default();
        match (self.code(), self.result()["stopReason"].as_str()) {
            (Some(code), _) => format!("error {code} ({message:.200})"),
            (None, Some(reason)) => format!("stop reason `{reason:.40}`"),
            (None, None) if self.succeeded() => "a result".to_owned(),
            (None, None) => "a malformed response".to_owned(),
        }
    }

    /// Why a `session/new` gave no session, as a sentence.
    pub(super) fn why_no_session(&self) -> String {
        let outcome = match self.result().get("sessionId") {
            _ if !self.succeeded() => self.outcome(),
            Some(_) => "a result whose `sessionId` is not a string".to_owned(),
            None => "a result that has no `sessionId`".to_owned(),
        };
        format!("`session/new` got {outcome}")
    }

    pub(super) fn finding(&self, message: impl Into<String>) -> Finding {
        finding(message, [&self.response, &self.request])
    }

    /// The finding for an error in answer to `what`, which had to succeed.
    pub(super) fn refusal(&self, what: &str) -> Finding {
        let message = format!("{what} was answered with {}", self.outcome());
        self.finding(message)
            .path(self.error_path())
            .expected("a result")
    }
}

/// A finding against the agent. The offending line comes first.
pub(super) fn finding<'a>(
    message: impl Into<String>,
    lines: impl IntoIterator<Item = &'a Line>,
) -> Finding {
    let finding = Finding::new(Side::Agent, message.into());
    lines
        .into_iter()
        .fold(finding, |finding, line| finding.frame(&line.frame))
}

impl Run {
    /// Passes `rule` on the evidence of `line`, unless the monitor found that line at fault.
    pub(super) fn pass(&mut self, rule: &'static str, line: &Line) {
        match line.frame.is_blamed() {
            true => self
                .ledger
                .not_exercised(rule, "the frame that would decide it broke another rule"),
            false => self.ledger.pass(rule),
        }
    }

    /// Fails `rule` if there is a `fault`, and else passes it on the evidence of `line`.
    pub(super) fn judge(&mut self, rule: &'static str, line: &Line, fault: Option<Finding>) {
        match fault {
            Some(finding) => self.ledger.fail(rule, finding),
            None => self.pass(rule, line),
        }
    }

    /// Whether `what` succeeded. If not, `rule` fails, unless the agent only wants a sign-in.
    pub(super) fn require_success(
        &mut self,
        rule: &'static str,
        exchange: &Exchange,
        what: &str,
    ) -> bool {
        if exchange.needs_sign_in() {
            self.ledger
                .not_exercised(rule, "the agent asked for a sign-in");
        } else if !exchange.succeeded() {
            self.ledger.fail(rule, exchange.refusal(what));
        }
        exchange.succeeded()
    }

    /// As [`Self::require_success`], where success is all that `rule` asks for.
    pub(super) fn expect_success(
        &mut self,
        rule: &'static str,
        exchange: &Exchange,
        what: &str,
    ) -> bool {
        let succeeded = self.require_success(rule, exchange, what);
        if succeeded {
            self.pass(rule, &exchange.response);
        }
        succeeded
    }

    pub(super) fn expect_code(
        &mut self,
        rule: &'static str,
        exchange: &Exchange,
        code: i64,
        what: &str,
    ) {
        if exchange.needs_sign_in() {
            return self
                .ledger
                .not_exercised(rule, "the agent asked for a sign-in");
        }
        let fault = (exchange.code() != Some(code)).then(|| {
            let message = format!("{what} was answered with {}", exchange.outcome());
            exchange
                .finding(message)
                .path("$.error.code")
                .expected(code.to_string())
        });
        self.judge(rule, &exchange.response, fault);
    }

    /// As [`Self::expect_success`] for a turn, which may also fail because the model is down or
    /// over its quota. Then a plain prompt in a new session fails too, and nothing is proved.
    pub(super) async fn expect_turn(
        &mut self,
        rule: &'static str,
        turn: &Exchange,
        what: &str,
    ) -> Step {
        if !turn.succeeded() && !turn.faults_the_request() && !turn.needs_sign_in() {
            let session = self.new_session().await?;
            let control = self.plain_turn(&session).await?;
            if !control.succeeded() {
                let reason = format!("even a plain prompt now gets {}", control.outcome());
                self.ledger.not_exercised(rule, reason);
                return Ok(());
            }
        }
        self.expect_success(rule, turn, what);
        Ok(())
    }

    /// Whether the agent advertises `capability`. If not, `rules` do not apply to it.
    pub(super) fn applies(&mut self, capability: &str, rules: &[&'static str]) -> bool {
        let offered = self.offers(capability);
        for rule in rules.iter().filter(|_| !offered) {
            let name = match self.version().capability(Side::Agent, capability) {
                Capability::At(path) if self.version().is_v2() => path,
                _ => capability.to_owned(),
            };
            let reason = format!("the agent does not advertise `{name}`");
            self.ledger.not_applicable(rule, reason);
        }
        offered
    }
}
