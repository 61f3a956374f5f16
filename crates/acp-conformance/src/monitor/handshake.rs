//! `initialize`: order, versions and capabilities.

use serde_json::Value;

use super::calls::{Answer, Call};
use super::judge::{Judge, fault};
use super::refusal::{AUTH_REQUIRED, INVALID_REQUEST, Refusal};
use super::{auth, version};
use crate::version::{Capability, Version};
use crate::{Frame, Side};

#[derive(Debug, Default)]
pub(super) struct Handshake {
    /// The version that the connection is judged by.
    pub(super) version: Version,
    /// The params of the `initialize` that succeeded, or else of the latest one.
    pub(super) params: Option<Value>,
    pub(super) result: Option<Value>,
    /// A bit for each baseline method of version 2 that has succeeded.
    pub(super) baseline_served: u8,
    /// The `initialize` that is open or has succeeded.
    request: Option<Frame>,
    is_open: bool,
    /// The first call of each side ahead of a success that only version 2 forbids.
    early: [Option<Frame>; 2],
    /// The client's first other request behind a success.
    next_request: Option<Frame>,
}

impl Handshake {
    pub(super) fn new(version: Version) -> Self {
        Self {
            version,
            ..Self::default()
        }
    }

    /// False once another version has been agreed. Only the envelope can be judged then.
    pub(super) fn is_understood(&self) -> bool {
        self.result
            .as_ref()
            .and_then(|result| result["protocolVersion"].as_u64())
            .is_none_or(|agreed| agreed == u64::from(self.version.number()))
    }

    /// Whether `side` advertised the capability at a dotted path. `None` until it has had its say.
    pub(super) fn offers(&self, side: Side, capability: &str) -> Option<bool> {
        let said = match side {
            Side::Agent => self.result.as_ref(),
            Side::Client => self.params.as_ref(),
        };
        let path = match self.version.capability(side, capability) {
            Capability::At(path) => path,
            Capability::Fixed(offered) => return Some(offered),
        };
        let value = path.split('.').fold(said?, |value, key| &value[key]);
        let lists_methods = path == "authMethods" && value.get(0).is_some();
        Some(value.is_object() || *value == true || lists_methods)
    }

    /// Sees every call.
    pub(super) fn called(&mut self, call: &Call) {
        let side = call.frame.side();
        if side == Side::Client && (call.id.is_none() || call.method == "initialize") {
            return;
        }
        let first = match (side, &self.result) {
            (Side::Agent, Some(_)) => return,
            (Side::Client, Some(_)) => &mut self.next_request,
            (Side::Client, None) if call.method.starts_with("session/") => return,
            (_, None) => &mut self.early[side as usize],
        };
        first.get_or_insert_with(|| call.frame.clone());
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
        let may_repeat = self.version.is_v2() && !self.is_open && self.next_request.is_none();
        if let Some(first) = self.request.as_ref().filter(|_| !may_repeat) {
            // Version 1 defines no answer to a second one.
            call.valid = false;
            if self.version.is_v2() && self.next_request.is_some() {
                let why = "that is repeated behind another request";
                call.refusals
                    .insert(0, Refusal::new("init.late", INVALID_REQUEST, why));
            }
            return judge.fail(
                "init.once",
                fault("`initialize` is sent a second time").see(first),
            );
        }
        judge.pass("init.once");
        self.check_info(judge, &call.params);
        self.is_open = true;
        if self.result.is_none() {
            self.params = Some(call.params.clone());
            self.request = Some(call.frame.clone());
        }
    }

    /// Judges the params or the result of an `initialize` for its sender's name.
    pub(super) fn check_info(&self, judge: &mut Judge<'_>, said: &Value) {
        let (key, (rule, part)) = (
            self.version.info_key(judge.side),
            match judge.side {
                Side::Client => ("init.client-info", "params"),
                Side::Agent => ("init.agent-info", "result"),
            },
        );
        if said["protocolVersion"] == self.version.number() {
            judge.check(rule, !said[key].is_null(), || {
                let what = if part == "result" {
                    "the result of "
                } else {
                    ""
                };
                fault(format!("{what}`initialize` has no `{key}`"))
                    .at(format!("$.{part}.{key}"))
                    .expected("a name and a version")
            });
        }
    }

    pub(super) fn answered(
        &mut self,
        judge: &mut Judge<'_>,
        call: &Call,
        answer: Answer<'_>,
        error: &Value,
    ) {
        // Refusing keys that the schema lacks breaks `shape.unknown-fields`, and a repeat `init.repeat`.
        let excused = answer == Err(Some(AUTH_REQUIRED))
            || (answer.is_err() && (call.has_extra_keys || self.result.is_some()));
        if call.sound && call.valid && !excused {
            version::check_choice(judge, self.version, call, answer, error);
        }
        self.is_open = false;
        let Ok(result) = answer else {
            self.request
                .take_if(|request| request.line() == call.frame.line());
            return;
        };
        self.params = Some(call.params.clone());
        self.result = Some(result.clone());
        self.request.get_or_insert_with(|| call.frame.clone());
        if result["protocolVersion"] != self.version.number() {
            return;
        }
        let (this, other) = (self.version, self.version.other());
        let [info, other_info] = [this, other].map(|version| version.info_key(Side::Agent));
        let [capabilities, other_capabilities] =
            [this, other].map(|version| version.pick("agentCapabilities", "capabilities"));
        if result[other_info].is_object()
            && result[other_capabilities].is_object()
            && result.get(capabilities).is_none()
        {
            let (this, other) = (this.number(), other.number());
            let message = format!(
                "the result names version {this}, but has the `{other_info}` and `{other_capabilities}` of version {other}"
            );
            return judge.fail(
                "init.version-kept",
                fault(message)
                    .at(format!("$.result.{other_capabilities}"))
                    .expected(format!("`{info}` and `{capabilities}`")),
            );
        }
        self.check_info(judge, result);
        judge.check(
            "mcp.http-offered",
            self.offers(Side::Agent, "mcpCapabilities.http") == Some(true),
            || {
                fault("MCP servers over HTTP are not offered")
                    .at(this.pick(
                        "$.result.agentCapabilities.mcpCapabilities.http",
                        "$.result.capabilities.session.mcp.http",
                    ))
                    .expected(this.pick("true", "{}"))
            },
        );
        auth::check_methods(judge, self, result);
        if this.is_v2() {
            self.check_silence(judge);
        }
    }

    fn check_silence(&mut self, judge: &mut Judge<'_>) {
        for (side, rule) in [
            (Side::Agent, "init.agent-silent"),
            (Side::Client, "init.first"),
        ] {
            let success = judge.frame;
            match self.early[side as usize].take() {
                Some(call) => {
                    let early = fault("a call is sent before `initialize` has succeeded");
                    judge
                        .findings
                        .about(&call)
                        .fail(rule, early.at("$.method").see(success));
                }
                None => judge.findings.against(side, success).pass(rule),
            }
        }
    }
}
