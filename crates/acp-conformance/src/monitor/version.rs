//! Agreeing on a version, and judging the rest of the connection by it.

use serde_json::Value;

use super::calls::{Answer, Call};
use super::connection::Connection;
use super::judge::{Judge, fault};
use super::refusal::UNSUPPORTED_VERSION;
use crate::Side;
use crate::version::Version;

impl Connection {
    pub(super) fn version(&self) -> Version {
        self.handshake.version
    }

    fn adopt(&mut self, judge: &mut Judge<'_>, version: Version) {
        self.handshake.version = version;
        self.schema = self.criteria.schema_of(version);
        judge.findings.ledger.judge_by(version);
    }

    /// Sees the result of an `initialize` before it is judged. A recording follows it.
    pub(super) fn version_answered(&mut self, judge: &mut Judge<'_>, call: &Call, result: &Value) {
        let agreed = result["protocolVersion"]
            .as_u64()
            .and_then(Version::from_number);
        let Some(agreed) =
            agreed.filter(|agreed| self.follows_version && *agreed != self.version())
        else {
            return;
        };
        self.adopt(judge, agreed);
        // Only now is it known what shape the request had to have.
        let schema = self.schema.clone();
        if let Some(method) = schema.method("initialize") {
            let mut judge = judge.findings.about(&call.frame);
            self.inspect_params(&mut judge, method, &call.params);
            self.handshake.check_info(&mut judge, &call.params);
        }
    }

    /// The tail of a log has no `initialize`, so what only version 2 has gives its version away.
    pub(super) fn guess_version(&mut self, judge: &mut Judge<'_>, message: &Value) {
        if self.joined_late && self.follows_version && !self.version().is_v2() {
            let kind = message["params"]["update"]["sessionUpdate"].as_str();
            let (result, params) = (&message["result"], &message["params"]);
            if kind.is_some_and(|kind| Version::V2.owns_update(kind))
                || params["subject"].is_object()
                || (result["messageId"].is_string() && result.get("stopReason").is_none())
            {
                self.adopt(judge, Version::V2);
            }
        }
    }
}

/// Judges the version in the answer to a well-formed `initialize`.
pub(super) fn check_choice(
    judge: &mut Judge<'_>,
    version: Version,
    call: &Call,
    answer: Answer<'_>,
    error: &Value,
) {
    let Some(offered) = call.params["protocolVersion"].as_u64() else {
        return;
    };
    let (ours, newest) = (u64::from(version.number()), u64::from(Version::V2.number()));
    let chosen = answer.map(|result| result["protocolVersion"].as_u64());
    let offer = |got: &str, path| {
        fault(format!("an offer of version {offered} {got}"))
            .at(path)
            .see(&call.frame)
    };
    let highest = "the highest version that the agent speaks";
    let (rule, kept, fault) = match chosen {
        // In version 1, an agent that lacks the offered version names its own, even if that is higher.
        Ok(Some(chosen)) if chosen > offered && version.is_v2() => {
            let rule = if offered == 0 {
                "init.version-unsupported"
            } else {
                "init.version-fallback"
            };
            let fault = offer(
                &format!("is answered with {chosen}"),
                "$.result.protocolVersion",
            );
            (
                rule,
                false,
                fault.expected(format!(
                    "no higher version, or else error {UNSUPPORTED_VERSION}"
                )),
            )
        }
        _ if offered == ours => {
            let fault = fault("a valid `initialize` is answered with an error");
            (
                "init.respond",
                answer.is_ok(),
                fault.at("$.error").see(&call.frame),
            )
        }
        Err(code) if offered < ours && version.is_v2() => {
            let data = &error["data"];
            let kept = code == Some(UNSUPPORTED_VERSION)
                && data["requested"] == offered
                && data["supported"].is_array();
            let expected =
                format!("error {UNSUPPORTED_VERSION}, with `requested` and `supported` in `data`");
            (
                "init.version-unsupported",
                kept,
                offer("gets another error", "$.error").expected(expected),
            )
        }
        Err(_)
            if version.is_v2() && call.params[version.info_key(Side::Client)]["name"].is_null() =>
        {
            (
                "init.newer-params",
                false,
                offer("with params of another shape gets an error", "$.error"),
            )
        }
        Err(_) => (
            "init.version-fallback",
            false,
            offer("gets an error", "$.error").expected(highest),
        ),
        Ok(chosen) if chosen == Some(offered) && offered <= newest => return,
        Ok(chosen) => {
            let fault = offer("is echoed", "$.result.protocolVersion").expected(highest);
            ("init.version-fallback", chosen != Some(offered), fault)
        }
    };
    judge.check(rule, kept, || fault);
}
