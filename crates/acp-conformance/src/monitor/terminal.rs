//! The life of a terminal, from `terminal/create` to `terminal/release`.

use serde_json::Value;

use super::End;
use super::calls::Call;
use super::connection::Connection;
use super::judge::{Findings, Judge, fault, quoted};
use super::recent::{Key, Recent};
use super::refusal::{NOT_FOUND, Refusal};
use crate::transcript::REDACTED;
use crate::{Frame, Side};

#[derive(Debug)]
pub(super) struct Terminal {
    session: Key,
    /// The request that created it.
    created: Frame,
    released: Option<Frame>,
    embedded: bool,
    output_limit: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Terminals {
    /// By session and id, as a client may number the terminals of each session from 1.
    table: Recent<Terminal>,
    /// The latest session in which each id was given out.
    owners: Recent<Key>,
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
                embedded: false,
                output_limit,
            },
        );
        self.owners.insert(Key::of(id), session);
    }

    /// Whether the right bytes were dropped takes knowledge of the command, so this never passes the rule.
    pub(super) fn check_output(&mut self, judge: &mut Judge<'_>, call: &Call, result: &Value) {
        let Some(terminal) = call
            .session
            .zip(call.params["terminalId"].as_str())
            .and_then(|(session, id)| self.find(session, id))
        else {
            return;
        };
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

    pub(super) fn terminal_embedded(
        &mut self,
        judge: &mut Judge<'_>,
        session: Key,
        id: &str,
        tool: &Value,
        path: String,
    ) {
        if self.sessions.is_replaying(session) {
            return;
        }
        let saw_all = self.terminals.table.is_complete() && !self.joined_late;
        let embeds = |what: &str| {
            fault(format!(
                "a tool call embeds the terminal {}, {what}",
                quoted(id)
            ))
            .at(path)
        };
        let Some(terminal) = self.terminals.find(session, id) else {
            let unknown = embeds("which `terminal/create` never gave");
            // Both sides may have agreed on an extension that supplies terminals in another way.
            let extended = tool["_meta"].is_object()
                && self.handshake.offers(Side::Client, "_meta") == Some(true);
            match (saw_all, extended) {
                (true, false) => judge.fail("term.embed-known", unknown),
                (true, true) => judge.warn("term.embed-known", unknown),
                (false, _) => {}
            }
            return;
        };
        judge.pass("term.embed-known");
        // Content is replaced as a whole, so a later update may well repeat a released terminal.
        match &terminal.released {
            Some(release) if !terminal.embedded => judge.fail(
                "term.embed-before-release",
                embeds("which has been released").see(release),
            ),
            _ => judge.pass("term.embed-before-release"),
        }
        terminal.embedded = true;
    }

    pub(super) fn finish_terminals(&self, findings: &mut Findings, end: End) {
        for terminal in self
            .terminals
            .table
            .in_order(|terminal| terminal.released.is_none().then(|| terminal.created.line()))
        {
            self.left_open(
                &mut findings.about(&terminal.created),
                "term.released",
                terminal.session,
                end,
                "a terminal is never released",
            );
        }
    }
}
