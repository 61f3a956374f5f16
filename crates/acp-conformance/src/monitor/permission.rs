//! The permission round trip.

use serde_json::Value;

use super::calls::{Answer, Call};
use super::connection::Connection;
use super::json::{items, repeated};
use super::judge::{Judge, fault, quoted};

impl Connection {
    pub(super) fn permission_asked(&mut self, judge: &mut Judge<'_>, call: &Call, params: &Value) {
        match repeated(
            items(&params["options"])
                .iter()
                .map(|option| &option["optionId"]),
        ) {
            Some(id) => judge.fail(
                "perm.option-ids-unique",
                fault(format!("two options have the id {}", quoted(id))).at("$.params.options"),
            ),
            None if call.valid => judge.pass("perm.option-ids-unique"),
            None => {}
        }
        let Some(session) = call.session else { return };
        let (tool, root) = self.version().pick(
            (&params["toolCall"], "$.params.toolCall"),
            (&params["subject"]["toolCall"], "$.params.subject.toolCall"),
        );
        self.check_asker_listed(judge, session, &params["subject"]);
        let is_foreground = !self.is_background(session, tool);
        self.tool_asked_about(judge, session, tool, root);
        self.question_asked(call, is_foreground);
    }

    pub(super) fn permission_answered(
        &mut self,
        judge: &mut Judge<'_>,
        call: &Call,
        answer: Answer<'_>,
    ) {
        let outcome = answer.map_or(&Value::Null, |result| &result["outcome"]);
        if let Some(id) = outcome["optionId"]
            .as_str()
            .filter(|_| call.valid && outcome["outcome"] == "selected")
        {
            let offered = items(&call.params["options"])
                .iter()
                .any(|option| option["optionId"] == id);
            judge.check("perm.option-offered", offered, || {
                fault(format!(
                    "the option {} is selected, but was not offered",
                    quoted(id)
                ))
                .at("$.result.outcome.optionId")
                .see(&call.frame)
            });
        }
        // In version 2, the user's choice may stop the work.
        let allows = |option: &Value| {
            option["optionId"] == outcome["optionId"]
                && option["kind"]
                    .as_str()
                    .is_some_and(|kind| kind.starts_with("allow"))
        };
        if self.version().is_v2()
            && !items(&call.params["options"]).iter().any(allows)
            && let Some(session) = self.sessions.of(call)
        {
            session.turns.interrupted = judge.line();
        }
        self.check_dismissed(
            judge,
            call,
            "cancel.permissions",
            outcome["outcome"] == "cancelled",
            "the outcome \"cancelled\"",
        );
    }
}
