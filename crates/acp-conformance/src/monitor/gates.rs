//! What may be sent only to a side that advertised it, and has to be served by one that did.

use super::Progress;
use super::calls::{Answer, Call};
use super::handshake::Handshake;
use super::judge::{Fault, Findings, Judge, fault};
use super::refusal::{METHOD_NOT_FOUND, Refusal};
use crate::Side;
use crate::version::{Capability, Version};

/// The requests that an agent of version 2 serves if it has sessions at all.
const BASELINE: [&str; 5] = [
    "session/close",
    "session/list",
    "session/new",
    "session/prompt",
    "session/resume",
];

/// The receiver's capability for a method, and the rule against calling it without.
fn gate(version: Version, method: &str) -> Option<(&'static str, &'static str)> {
    Some(match method {
        "terminal/cancel" => return None,
        _ if version.is_v2() && BASELINE.contains(&method) => ("session", "session.gated"),
        "logout" | "auth/login" | "auth/logout" => ("auth.logout", "auth.logout-gated"),
        "session/load" => ("loadSession", "load.gated"),
        "session/resume" => ("sessionCapabilities.resume", "resume.gated"),
        "session/close" => ("sessionCapabilities.close", "close.gated"),
        "session/list" => ("sessionCapabilities.list", "list.gated"),
        "session/delete" => ("sessionCapabilities.delete", "delete.gated"),
        "fs/read_text_file" => ("fs.readTextFile", "fs.read-gated"),
        "fs/write_text_file" => ("fs.writeTextFile", "fs.write-gated"),
        "elicitation/create" => ("elicitation", "elicit.gated"),
        _ if method.starts_with("terminal/") => ("terminal", "term.gated"),
        _ => return None,
    })
}

/// The rule that a method is served, and whether a success is all that the rule asks for.
fn service(method: &str) -> Option<(&'static str, bool)> {
    Some(match method {
        "terminal/cancel" => return None,
        "logout" | "auth/login" | "auth/logout" => ("auth.logout-works", false),
        "session/new" => ("session.new", true),
        "session/load" => ("load.works", false),
        "session/resume" => ("resume.works", false),
        "session/close" => ("close.works", true),
        "session/list" => ("list.works", true),
        "session/delete" => ("delete.works", true),
        "session/prompt" => ("prompt.text", true),
        "session/set_mode" => ("mode.set-works", true),
        "session/set_config_option" => ("config.set-works", false),
        "session/request_permission" => ("perm.served", true),
        "fs/read_text_file" => ("fs.read", false),
        "fs/write_text_file" => ("fs.write", false),
        "elicitation/create" => ("elicit.served", true),
        _ if method.starts_with("terminal/") => ("term.all-methods", false),
        _ => return None,
    })
}

impl Handshake {
    /// Fails `rule` and returns false if the receiver is known to lack `capability`.
    pub(super) fn require(
        &self,
        judge: &mut Judge<'_>,
        rule: &'static str,
        capability: &str,
        what: &str,
        path: &str,
    ) -> bool {
        let lacking = self.offers(judge.side.other(), capability) == Some(false);
        if lacking {
            judge.fail(
                rule,
                self.ungated(judge.side.other(), capability, what).at(path),
            );
        }
        !lacking
    }

    pub(super) fn method_gate(&self, judge: &mut Judge<'_>, call: &mut Call) {
        if let Some((capability, rule)) = gate(self.version, &call.method)
            && !self.require(
                judge,
                rule,
                capability,
                &format!("`{}`", call.method),
                "$.method",
            )
        {
            call.refusals.push(Refusal::new(
                "error.unadvertised-method",
                METHOD_NOT_FOUND,
                "that was never advertised",
            ));
        }
    }

    /// Any other error may have a cause that the transcript does not show.
    pub(super) fn check_served(&mut self, judge: &mut Judge<'_>, call: &Call, answer: Answer<'_>) {
        let Some((rule, success_passes)) = service(&call.method) else {
            return;
        };
        // Asked again here, since the call may have been sent before the capabilities were known.
        let offered = self.result.is_some()
            && gate(self.version, &call.method)
                .is_none_or(|(capability, _)| self.offers(judge.side, capability) == Some(true));
        if !(call.sound && call.valid && call.refusals.is_empty() && offered) {
            return;
        }
        let baseline = BASELINE
            .iter()
            .position(|name| self.version.is_v2() && *name == call.method);
        if let Some(index) = baseline.filter(|_| answer.is_ok()) {
            self.baseline_served |= 1 << index;
            if self.baseline_served.count_ones() as usize == BASELINE.len() {
                judge.pass("session.baseline");
            }
        }
        if answer == Err(Some(METHOD_NOT_FOUND)) {
            let rule = baseline.map_or(rule, |_| "session.baseline");
            let message = format!(
                "`{}` gets \"method not found\", although the {} has to serve it",
                call.method, judge.side
            );
            judge.fail(rule, fault(message).at("$.error.code").see(&call.frame));
        } else if answer.is_ok() && success_passes {
            judge.pass(rule);
        }
    }

    /// Tells the ledger which rules these capabilities make apply. A prohibition passes if it
    /// applied and a turn went by, which was the chance to break it.
    pub(super) fn finish(&self, findings: &mut Findings, progress: Progress) {
        if !self.is_understood() {
            return;
        }
        for rule in self.version.rules() {
            let judged = [Side::Agent, Side::Client]
                .into_iter()
                .any(|side| rule.binds(side) && findings.judges(side));
            let Some(applies) = self.applies(rule.gate()).filter(|_| judged) else {
                continue;
            };
            findings.ledger.gate(rule.id(), applies);
            if applies
                && progress == Progress::Turn
                && rule.gate().starts_with("no ")
                && rule.id().ends_with("gated")
            {
                findings.ledger.pass(rule.id());
            }
        }
    }

    /// Evaluates a gate such as ``no `C.elicitation.form` or `.url` ``. `None` if it names no
    /// capability, or one of a side that has not spoken.
    fn applies(&self, gate: &str) -> Option<bool> {
        let mut terms = Vec::new();
        let mut path = String::new();
        for name in gate.split('`').skip(1).step_by(2) {
            // A name that starts with a dot is a sibling of the one before.
            path.truncate(
                path.rfind('.')
                    .filter(|_| name.starts_with('.'))
                    .unwrap_or_default(),
            );
            path += name;
            let named = if path == "authMethods" && gate.starts_with("no ") {
                "A.auth.logout"
            } else {
                &path
            };
            let offered = match named.split_once('.')? {
                ("A", capability) => self.offers(Side::Agent, capability)?,
                ("C", "fs") => {
                    self.offers(Side::Client, "fs.readTextFile")?
                        || self.offers(Side::Client, "fs.writeTextFile")?
                }
                ("C", capability) => self.offers(Side::Client, capability)?,
                _ => return None,
            };
            terms.push(offered != gate.starts_with("no "));
        }
        let any = gate.contains("` or `");
        terms
            .into_iter()
            .reduce(|a, b| if any { a || b } else { a && b })
    }

    fn ungated(&self, receiver: Side, capability: &str, what: &str) -> Fault {
        let path = match self.version.capability(receiver, capability) {
            Capability::At(path) => path,
            Capability::Fixed(_) => capability.to_owned(),
        };
        fault(format!(
            "{what} is sent, but the {receiver} did not advertise `{path}`"
        ))
    }
}
