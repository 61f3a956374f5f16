//! `initialize`: order, versions and capabilities.

use serde_json::Value;

use super::auth;
use super::calls::{Answer, Call};
use super::judge::{Judge, fault};
use super::refusal::{AUTH_REQUIRED, INVALID_REQUEST, Refusal};
use crate::{Frame, Side};

/// The highest version of the protocol that exists, if only as a draft.
const NEWEST_VERSION: u64 = 2;

/// Names that version 2 has and version 1 lacks.
pub(super) const V2_METHODS: &[&str] = &[
    "auth/login",
    "auth/logout",
    "terminal/cancel",
    "tool_call/cancel",
];
pub(super) const V2_UPDATES: &[&str] = &[
    "agent_message",
    "agent_thought",
    "replay_complete",
    "state_update",
    "terminal_output_chunk",
    "terminal_update",
    "tool_call_content_chunk",
    "user_message",
];

#[derive(Debug, Default)]
pub(super) struct Handshake {
    /// The params of the `initialize` that succeeded, or else of the latest one.
    pub(super) params: Option<Value>,
    pub(super) result: Option<Value>,
    /// The `initialize` that is open or has succeeded.
    request: Option<Frame>,
}

impl Handshake {
    /// False once another version has been agreed. Only the envelope can be judged then.
    pub(super) fn speaks_v1(&self) -> bool {
        self.result
            .as_ref()
            .and_then(|result| result["protocolVersion"].as_u64())
            .is_none_or(|version| version == 1)
    }

    /// Whether `side` advertised the capability at a dotted path. `None` until it has had its say.
    pub(super) fn offers(&self, side: Side, capability: &str) -> Option<bool> {
        let capabilities = match side {
            Side::Agent => &self.result.as_ref()?["agentCapabilities"],
            Side::Client => &self.params.as_ref()?["clientCapabilities"],
        };
        let value = capability
            .split('.')
            .fold(capabilities, |value, key| &value[key]);
        Some(value.is_object() || *value == true)
    }

    /// A request that is sent right behind an open `initialize` may find it finished, so is not included.
    pub(super) fn expect_initialized(&self, call: &mut Call) {
        if call.frame.side() == Side::Client
            && self.request.is_none()
            && call.method != "initialize"
        {
            call.refusals.push(Refusal::new(
                "error.before-init",
                INVALID_REQUEST,
                "before `initialize`",
            ));
        }
    }

    /// Returns false for a session method that came too early.
    pub(super) fn check_order(&self, judge: &mut Judge<'_>, call: &Call) -> bool {
        judge.side == Side::Agent
            || !call.method.starts_with("session/")
            || judge.check("init.first", self.result.is_some(), || {
                let early = fault(format!(
                    "`{}` is sent before `initialize` has succeeded",
                    call.method
                ));
                self.request
                    .iter()
                    .fold(early, |fault, request| fault.see(request))
            })
    }

    pub(super) fn offered(&mut self, judge: &mut Judge<'_>, call: &mut Call) {
        if let Some(first) = &self.request {
            // No answer to a second one is defined.
            call.valid = false;
            return judge.fail(
                "init.once",
                fault("`initialize` is sent a second time").see(first),
            );
        }
        judge.pass("init.once");
        if call.params["protocolVersion"] == 1 {
            judge.check(
                "init.client-info",
                !call.params["clientInfo"].is_null(),
                || {
                    fault("`initialize` has no `clientInfo`")
                        .at("$.params.clientInfo")
                        .expected("a name and a version")
                },
            );
        }
        self.params = Some(call.params.clone());
        self.request = Some(call.frame.clone());
    }

    pub(super) fn answered(&mut self, judge: &mut Judge<'_>, call: &Call, answer: Answer<'_>) {
        // Refusing keys that the schema lacks breaks a milder rule, `shape.unknown-fields`.
        let excused =
            answer == Err(Some(AUTH_REQUIRED)) || (answer.is_err() && call.has_extra_keys);
        if call.sound && call.valid && !excused {
            check_version(judge, call, answer);
        }
        let Ok(result) = answer else {
            self.request
                .take_if(|request| request.line() == call.frame.line());
            return;
        };
        self.params = Some(call.params.clone());
        self.result = Some(result.clone());
        self.request.get_or_insert_with(|| call.frame.clone());
        if result["protocolVersion"] != 1 {
            return;
        }
        if result["info"].is_object()
            && result["capabilities"].is_object()
            && result.get("agentCapabilities").is_none()
        {
            let message =
                "the result names version 1, but has the `info` and `capabilities` of version 2";
            return judge.fail(
                "init.version-kept",
                fault(message)
                    .at("$.result.capabilities")
                    .expected("`agentInfo` and `agentCapabilities`"),
            );
        }
        judge.check("init.agent-info", !result["agentInfo"].is_null(), || {
            fault("the result of `initialize` has no `agentInfo`")
                .at("$.result.agentInfo")
                .expected("a name and a version")
        });
        judge.check(
            "mcp.http-offered",
            self.offers(Side::Agent, "mcpCapabilities.http") == Some(true),
            || {
                fault("MCP servers over HTTP are not offered")
                    .at("$.result.agentCapabilities.mcpCapabilities.http")
                    .expected("true")
            },
        );
        auth::check_methods(judge, self, result);
    }
}

fn check_version(judge: &mut Judge<'_>, call: &Call, answer: Answer<'_>) {
    let Some(offered) = call.params["protocolVersion"].as_u64() else {
        return;
    };
    match answer {
        _ if offered == 1 => {
            judge.check("init.respond", answer.is_ok(), || {
                fault("a valid `initialize` is answered with an error")
                    .at("$.error")
                    .see(&call.frame)
            });
        }
        Ok(result) if result["protocolVersion"] == offered && offered <= NEWEST_VERSION => {}
        _ => {
            let fell_back = answer.is_ok_and(|result| result["protocolVersion"] != offered);
            judge.check("init.version-fallback", fell_back, || {
                let (got, path) = if answer.is_ok() {
                    ("is echoed", "$.result.protocolVersion")
                } else {
                    ("gets an error", "$.error")
                };
                fault(format!("an offer of version {offered} {got}"))
                    .at(path)
                    .expected("the highest version that the agent speaks")
                    .see(&call.frame)
            });
        }
    }
}
