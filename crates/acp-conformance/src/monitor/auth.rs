//! Signing in.

use serde_json::Value;

use super::calls::{Answer, Call};
use super::connection::Connection;
use super::handshake::Handshake;
use super::json::{items, repeated};
use super::judge::{Judge, fault, quoted};
use super::refusal::AUTH_REQUIRED;

pub(super) fn check_methods(judge: &mut Judge<'_>, handshake: &Handshake, result: &Value) {
    let methods = items(&result["authMethods"]);
    if let Some(index) = methods.iter().position(is_terminal) {
        let path = format!("$.result.authMethods[{index}]");
        handshake.require(
            judge,
            "auth.terminal-gated",
            "auth.terminal",
            "a sign-in method of type `terminal`",
            &path,
        );
    }
    match repeated(
        methods
            .iter()
            .map(|method| &method[handshake.version.sign_in_key()]),
    ) {
        Some(id) => judge.fail(
            "auth.method-ids-unique",
            fault(format!("two sign-in methods have the id {}", quoted(id)))
                .at("$.result.authMethods"),
        ),
        None if methods.is_empty() => {}
        None => judge.pass("auth.method-ids-unique"),
    }
}

fn is_terminal(method: &Value) -> bool {
    method["type"] == "terminal"
}

impl Connection {
    fn auth_methods(&self) -> Option<&[Value]> {
        self.handshake
            .result
            .as_ref()
            .map(|result| items(&result["authMethods"]))
    }

    pub(super) fn authenticate_sent(&self, judge: &mut Judge<'_>, params: &Value) {
        let (Some(methods), Some(id)) = (self.auth_methods(), params["methodId"].as_str()) else {
            return;
        };
        // In version 2, a sign-in with no method listed breaks `auth.logout-gated`.
        let version = self.version();
        if version.is_v2() && methods.is_empty() {
            return;
        }
        let name = version.method("authenticate");
        let named = |what: &str| {
            fault(format!("`{name}` names {}, {what}", quoted(id))).at("$.params.methodId")
        };
        let chosen = methods
            .iter()
            .find(|method| method[version.sign_in_key()] == id);
        if judge.check("auth.method-advertised", chosen.is_some(), || {
            named("which is not in `authMethods`")
        }) && methods.iter().any(is_terminal)
        {
            judge.check(
                "auth.terminal-no-authenticate",
                !chosen.is_some_and(is_terminal),
                || named("which is to be run in a terminal"),
            );
        }
    }

    /// Sees every answer of the agent.
    pub(super) fn check_sign_in(&mut self, judge: &mut Judge<'_>, call: &Call, answer: Answer<'_>) {
        let refused = answer == Err(Some(AUTH_REQUIRED));
        if let Some(methods) = self.auth_methods().filter(|_| refused) {
            judge.check("auth.remedy", !methods.is_empty(), || {
                fault("a sign-in is demanded, but `authMethods` lists no way to sign in")
                    .at("$.error.code")
            });
        }
        let sign_in = self.version().method("authenticate");
        if call.method == sign_in {
            self.signed_in = answer.is_ok().then(|| judge.line());
        }
        // Only the first session counts: a sign-in may expire later.
        if call.method == "session/new"
            && (refused || answer.is_ok())
            && let Some(line) = self.signed_in.take_if(|line| *line < call.frame.line())
        {
            judge.check("auth.unlocks", !refused, || {
                fault(format!(
                    "`session/new` demands a sign-in, although `{sign_in}` succeeded on line {line}"
                ))
                .at("$.error.code")
                .see(&call.frame)
            });
        }
    }
}
