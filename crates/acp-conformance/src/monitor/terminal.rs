//! The life of a terminal, from `terminal/create` to `terminal/release`.

use serde_json::Value;

use super::End;
use super::calls::Call;
use super::connection::Connection;
use super::json::items;
use super::judge::{Findings, Judge, fault, quoted};
use super::recent::{Key, Recent};
use super::refusal::{NOT_FOUND, Refusal};
use crate::Frame;
use crate::transcript::REDACTED;

#[derive(Debug)]
pub(super) struct Terminal {
    session: Key,
    /// The request that created it.
    created: Frame,
    released: Option<Frame>,
    /// The tool call that shows it.
    embedded: Option<Key>,
    /// Whether the agent knows that its command is over.
    has_exited: bool,
    output_limit: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Terminals {
    /// By session and id, as a client may number the terminals of each session from 1.
    table: Recent<Terminal>,
    /// The latest session in which each id was given out.
    owners: Recent<Key>,
    /// The embedded ids that no `terminal/create` gave here. Each is judged once.
    strangers: Recent<()>,
}

impl Terminals {
    /// A parent may use the terminal of its child, so another session's id counts too.
    fn find(&mut self, session: Key, id: &str) -> Option<&mut Terminal> {
        let own = self.table.get(Key::of((session, id))).map(|_| session);
        let owner = own.or_else(|| self.owners.get(Key::of(id)).copied())?;
        self.table.get_mut(Key::of((owner, id)))
    }

    pub(super) fn created(&mut self, call: &Call, result: &Value) {
        let (Some(session), Some(id)) = (call.session, result["terminalId"].as_str()) else {
            return self.table.lose_track();
        };
        let output_limit = call.params["outputByteLimit"].as_u64();
        self.table.insert(
            Key::of((session, id)),
            Terminal {
                session,
                created: call.frame.clone(),
                released: None,
                embedded: None,
                has_exited: false,
                output_limit,
            },
        );
        self.owners.insert(Key::of(id), session);
    }

    fn named_in(&mut self, call: &Call) -> Option<&mut Terminal> {
        self.find(call.session?, call.params["terminalId"].as_str()?)
    }

    pub(super) fn exited(&mut self, call: &Call) {
        if let Some(terminal) = self.named_in(call) {
            terminal.has_exited = true;
        }
    }

    /// Whether the right bytes were dropped takes knowledge of the command, so this never passes the rule.
    pub(super) fn check_output(&mut self, judge: &mut Judge<'_>, call: &Call, result: &Value) {
        let Some(terminal) = self.named_in(call) else {
            return;
        };
        terminal.has_exited |= result["exitStatus"].is_object();
        // A replacement character takes three bytes where the command may have written one.
        let output = result["output"]
            .as_str()
            .filter(|output| *output != REDACTED)
            .unwrap_or_default();
        let bytes = (output.len() - 2 * output.matches(char::REPLACEMENT_CHARACTER).count()) as u64;
        if let Some(limit) = terminal.output_limit.filter(|limit| bytes > *limit) {
            let message =
                format!("a terminal with `outputByteLimit` {limit} returns {bytes} bytes");
            judge.fail(
                "term.limit",
                fault(message).at("$.result.output").see(&terminal.created),
            );
        }
    }
}

impl Connection {
    pub(super) fn terminal_called(
        &mut self,
        judge: &mut Judge<'_>,
        call: &mut Call,
        params: &Value,
    ) {
        let Some(session) = call.session else { return };
        if call.method == "terminal/create" {
            return self.child_created_terminal(judge, session, params);
        }
        let Some(id) = params["terminalId"].as_str() else {
            return;
        };
        let unknown = Refusal::new(
            "term.unknown",
            NOT_FOUND,
            "for a terminal that does not exist",
        );
        let saw_all = self.terminals.table.is_complete() && !self.joined_late;
        let Some(terminal) = self.terminals.find(session, id) else {
            return call
                .refusals
                .push(if saw_all { unknown } else { unknown.optional() });
        };
        if let Some(release) = &terminal.released {
            let message = format!(
                "`{}` names the terminal {}, which has been released",
                call.method,
                quoted(id)
            );
            judge.fail(
                "term.not-after-release",
                fault(message).at("$.params.terminalId").see(release),
            );
            call.refusals.push(unknown.optional());
        } else if call.method == "terminal/release" {
            terminal.released = Some(call.frame.clone());
            judge.pass("term.released");
            judge.pass("term.not-after-release");
        }
    }

    /// `tool` holds the fields of a call, which `is_old` if it began on an earlier connection.
    pub(super) fn terminal_embedded(
        &mut self,
        judge: &mut Judge<'_>,
        session: Key,
        id: &str,
        (tool, is_old): (&Value, bool),
        path: String,
    ) {
        let is_live = !self.sessions.is_replaying(session);
        let saw_all = self.terminals.table.is_complete() && !self.joined_late;
        let embeds = |what: &str| {
            fault(format!(
                "a tool call embeds the terminal {}, {what}",
                quoted(id)
            ))
            .at(path)
        };
        let Some(terminal) = self.terminals.find(session, id).filter(|_| is_live) else {
            let key = Key::of((session, id));
            let is_judged = self.terminals.strangers.get(key).is_some();
            self.terminals.strangers.insert(key, ());
            let unknown = embeds("which `terminal/create` never gave");
            let mut holders = items(&tool["content"]).iter().chain([tool]);
            if !is_live || !saw_all || is_old || is_judged {
                // It may be another connection's.
            } else if holders.any(|holder| names(&holder["_meta"], id)) {
                // An extension supplies this terminal in another way.
                judge.warn("term.embed-known", unknown);
            } else {
                judge.fail("term.embed-known", unknown);
            }
            return;
        };
        judge.pass("term.embed-known");
        // Content is replaced as a whole, so a later update may well repeat a released terminal.
        match &terminal.released {
            Some(release) if terminal.embedded.is_none() => judge.fail(
                "term.embed-before-release",
                embeds("which has been released").see(release),
            ),
            _ => judge.pass("term.embed-before-release"),
        }
        terminal.embedded = Some(Key::of((
            session,
            tool["toolCallId"].as_str().unwrap_or_default(),
        )));
    }

    pub(super) fn finish_terminals(&self, findings: &mut Findings, end: End) {
        for terminal in self
            .terminals
            .table
            .in_order(|terminal| terminal.released.is_none().then(|| terminal.created.line()))
        {
            // A command that runs on in an unfinished tool call is still needed.
            let is_needed =
                !terminal.has_exited && terminal.embedded.is_some_and(|tool| self.is_running(tool));
            self.left_open(
                &mut findings.about(&terminal.created),
                "term.released",
                terminal.session,
                if is_needed { End::Cut } else { end },
                "a terminal is never released",
            );
        }
    }
}

/// Whether `meta` holds `id` at any depth, or may have before it was redacted.
fn names(meta: &Value, id: &str) -> bool {
    match meta {
        Value::String(text) => text == id || text == REDACTED,
        Value::Array(items) => items.iter().any(|item| names(item, id)),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, field)| key == id || names(field, id)),
        _ => false,
    }
}
