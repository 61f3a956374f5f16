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
        if let Some(session) = call.session {
            self.tool_asked_about(judge, session, &params["toolCall"]);
        }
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
        self.check_dismissed(
            judge,
            call,
            "cancel.permissions",
            outcome["outcome"] == "cancelled",
            "the outcome \"cancelled\"",
        );
    }
}
