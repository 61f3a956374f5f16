//! Tool calls and terminals in version 2, as items that run in the background or are cancelled.

use serde_json::Value;

use super::End;
use super::calls::{Call, crossed};
use super::connection::Connection;
use super::judge::{Findings, Judge, fault, quoted};
use super::recent::{Key, Recent};
use super::refusal::{INVALID_PARAMS, METHOD_NOT_FOUND, Refusal};
use super::session::Standing;
use crate::{Frame, Side};

/// A tool call has the key that it has among the tool calls.
pub(super) fn item_key(session: Key, holder: &Value, is_terminal: bool) -> Option<Key> {
    Some(match is_terminal {
        true => Key::of((session, holder["terminalId"].as_str()?, "terminal")),
        false => Key::of((session, holder["toolCallId"].as_str()?)),
    })
}

#[derive(Debug)]
struct Item {
    latest: u64,
    /// The update that gave it a final status or an exit status.
    finished: Option<Frame>,
    may_cancel: bool,
    /// The update that took `cancel` away.
    revoked: Option<Frame>,
    cancel_asked: bool,
    /// The terminal that is all the content of this tool call.
    terminal: Option<Key>,
}

#[derive(Debug, Default)]
pub(super) struct Items {
    table: Recent<Item>,
    any_cancellable: bool,
}

/// One session's background work.
#[derive(Debug, Default)]
pub(super) struct Background {
    /// The latest state that had a list, and the tool calls and terminals in it.
    listed: Option<(Frame, Vec<Key>)>,
    /// A state that had no list, until one that has shows that to be a fault.
    bare: Option<Frame>,
}

impl Background {
    fn items(&self) -> &[Key] {
        self.listed.as_ref().map_or(&[], |(_, items)| items)
    }

    pub(super) fn lists(&self, item: Key) -> bool {
        self.items().binary_search(&item).is_ok()
    }

    pub(super) fn close(&mut self) {
        *self = Self::default();
    }
}

impl Connection {
    pub(super) fn item_reported(
        &mut self,
        judge: &mut Judge<'_>,
        session: Key,
        update: &Value,
        is_terminal: bool,
    ) {
        let Some(key) = item_key(session, update, is_terminal) else {
            return;
        };
        let is_live = !self.sessions.is_replaying(session);
        let owner = self.sessions.entry(session);
        let item = self.items.table.entry(key, || Item {
            latest: 0,
            finished: None,
            may_cancel: false,
            revoked: None,
            cancel_asked: false,
            terminal: None,
        });
        item.latest = judge.line();
        if is_terminal && is_live && (update["data"].is_string() || update["output"].is_object()) {
            match &item.finished {
                Some(exit) => judge.fail(
                    "terminal.output-first",
                    fault("a terminal has output after its `exitStatus`").see(exit),
                ),
                None => judge.pass("terminal.output-first"),
            }
        }
        if let Some(content) = update["content"].as_array() {
            item.terminal =
                item_key(session, &update["content"][0], true).filter(|_| content.len() == 1);
        }
        if let Some(capabilities) = update.get("capabilities") {
            let could = std::mem::replace(&mut item.may_cancel, capabilities["cancel"].is_object());
            self.items.any_cancellable |= item.may_cancel;
            if could && !item.may_cancel {
                item.revoked = Some(judge.frame.clone());
            }
        }
        let status = update["status"].as_str().unwrap_or_default();
        if update["exitStatus"].is_object()
            || matches!(status, "completed" | "failed" | "cancelled")
        {
            item.finished.get_or_insert_with(|| judge.frame.clone());
        }
        if item.finished.is_some() && item.revoked.is_some() && !item.may_cancel {
            judge.pass("item.cancel-retired");
        }
        // A final status of another kind may be the work's own end.
        if let Some(stop) = owner.stop.as_ref().filter(|stop| stop.is_cancel())
            && owner.work.is_running()
            && owner.background.lists(key)
            && status == "cancelled"
            && !item.cancel_asked
        {
            let fault = fault("a cancel of the session also cancels listed background work");
            judge.fail(
                "cancel.spares-background",
                fault.at("$.params.update.status").see(&stop.frame),
            );
        }
    }

    /// Sees each state. Returns whether its list differs from the last.
    pub(super) fn background_reported(
        &mut self,
        judge: &mut Judge<'_>,
        session: Key,
        update: &Value,
    ) -> bool {
        let without_list = |other: &Frame| {
            fault("a state has no `background`, although another state of its session has")
                .at("$.params.update.background")
                .see(other)
        };
        let restored = self.sessions.root(session).and_then(|root| root.restored);
        let open_resume = self.resumed_on(session);
        let since = open_resume
            .or(restored.map(|(asked, _)| asked))
            .unwrap_or(0);
        let background = &mut self.sessions.entry(session).background;
        let Some(list) = update["background"].as_array() else {
            match &background.listed {
                Some((state, _)) => judge.fail("background.always", without_list(state)),
                None => background.bare = Some(judge.frame.clone()),
            }
            return false;
        };
        if let Some(bare) = background.bare.take() {
            let fault = without_list(judge.frame);
            judge.findings.about(&bare).fail("background.always", fault);
        } else if background.listed.is_some() {
            judge.pass("background.always");
        }

        let mut listed = Vec::new();
        for (index, entry) in list.iter().enumerate() {
            let kind = entry["type"].as_str().unwrap_or_default();
            let is_announced = match (kind, item_key(session, entry, kind == "terminal")) {
                ("terminal" | "tool_call", Some(key)) => {
                    listed.push(key);
                    let known = self.items.table.contains(key).filter(|_| !self.joined_late);
                    known.map(|_| {
                        self.items
                            .table
                            .get(key)
                            .is_some_and(|item| item.latest > since)
                    })
                }
                ("subagent", _) => entry["sessionId"]
                    .as_str()
                    .and_then(|id| self.is_known(Key::of(id))),
                _ => None,
            };
            if let Some(is_announced) = is_announced {
                judge.check("background.announced", is_announced, || {
                    fault("background work is listed before it is reported")
                        .at(format!("$.params.update.background[{index}]"))
                });
            }
        }
        listed.sort_unstable();
        let background = &mut self.sessions.entry(session).background;
        let earlier = background.listed.replace((judge.frame.clone(), listed));
        let earlier = earlier.map_or(Vec::new(), |(_, items)| items);
        let item = |key: &Key| self.items.table.get(*key);
        for listed in background.items().iter().filter_map(item) {
            let has_twin = listed
                .terminal
                .is_some_and(|terminal| background.lists(terminal));
            judge.check("background.once", !has_twin, || {
                fault("a tool call is listed beside the terminal that is all its work")
                    .at("$.params.update.background")
            });
        }
        // An agent that has lost sight of its work must not make an end up.
        let sees_all = update["state"] != "unknown" && open_resume.is_none();
        let left = earlier
            .iter()
            .filter(|key| sees_all && !background.lists(**key));
        for gone in left.filter_map(item) {
            judge.pass("background.refreshed");
            judge.check("background.finalized", gone.finished.is_some(), || {
                fault("background work leaves the list with no final status")
                    .at("$.params.update.background")
            });
        }
        earlier != background.items()
    }

    /// Cancelled work has ended.
    pub(super) fn check_spared(&mut self, judge: &mut Judge<'_>, session: Key) {
        let session = self.sessions.entry(session);
        if session.stop.as_ref().is_some_and(|stop| stop.is_cancel())
            && !session.background.items().is_empty()
        {
            judge.pass("cancel.spares-background");
        }
    }

    /// While a session is idle, a permission can only be for its background work.
    pub(super) fn check_asker_listed(&mut self, judge: &mut Judge<'_>, key: Key, subject: &Value) {
        let session = self.sessions.entry(key);
        let (work, background) = (&session.work, &session.background);
        let is_idle = !work.is_running() && work.inserted.is_none() && work.prompt.is_none();
        if !is_idle || background.listed.is_none() || session.child.is_some() {
            return;
        }
        let tool = item_key(key, subject.get("toolCall").unwrap_or(subject), false);
        let embedded = tool.and_then(|tool| self.items.table.get(tool)?.terminal);
        let named: Vec<_> = [tool, embedded, item_key(key, subject, true)]
            .into_iter()
            .flatten()
            .collect();
        // Listed work may ask about a step of its own, under an id that is not in the list.
        let is_listed = named.iter().any(|item| background.lists(*item));
        if is_listed || (background.items().is_empty() && session.descendants.is_empty()) {
            judge.check("perm.background-listed", is_listed, || {
                fault("an idle session asks for a permission, but lists no background work")
            });
        }
    }

    pub(super) fn item_cancel_sent(
        &mut self,
        judge: &mut Judge<'_>,
        call: &mut Call,
        params: &Value,
    ) {
        if !self.items.any_cancellable {
            let why = "with nothing to cancel";
            call.refusals
                .push(Refusal::new("error.unknown-method", METHOD_NOT_FOUND, why).optional());
        }
        let is_terminal = call.method == "terminal/cancel";
        let Some((session, key)) = call
            .session
            .and_then(|session| Some((session, item_key(session, params, is_terminal)?)))
        else {
            return;
        };
        let is_active = self.sessions.entry(session).standing == Standing::Active;
        if !is_active || self.joined_late || self.items.table.contains(key).is_none() {
            return;
        }
        let has_read = self.calls[Side::Client].has_read;
        let item = self.items.table.get_mut(key);
        let may_cancel = item.as_ref().is_some_and(|item| item.may_cancel);
        let revoked = item.as_ref().and_then(|item| item.revoked.as_ref());
        if !revoked.is_some_and(|revoked| crossed(revoked, judge.frame, has_read)) {
            let id = if is_terminal {
                "terminalId"
            } else {
                "toolCallId"
            };
            judge.check("item.cancel-gated", may_cancel, || {
                let name = quoted(params[id].as_str().unwrap_or_default());
                fault(format!("{name} is cancelled, but does not offer `cancel`"))
                    .at(format!("$.params.{id}"))
            });
        }
        match item.filter(|item| may_cancel && item.finished.is_none()) {
            Some(item) => item.cancel_asked = true,
            None => {
                let why = "for an item that is unknown, finished or cannot be cancelled";
                call.refusals
                    .push(Refusal::new("item.cancel-refused", INVALID_PARAMS, why));
            }
        }
    }

    pub(super) fn finish_items(&self, findings: &mut Findings, end: End) {
        if end == End::Cut {
            return;
        }
        for item in self
            .items
            .table
            .in_order(|item| Some(item.finished.as_ref()?.line()))
        {
            if let Some(finished) = item.finished.as_ref().filter(|_| item.may_cancel) {
                let fault = fault("a finished item still offers `cancel`");
                findings.about(finished).fail("item.cancel-retired", fault);
            }
        }
        let sessions = &self.sessions.table;
        for session in
            sessions.in_order(|session| Some(session.background.listed.as_ref()?.0.line()))
        {
            let listed = session
                .background
                .items()
                .iter()
                .filter_map(|key| self.items.table.get(*key));
            for finished in listed.filter_map(|item| item.finished.as_ref()) {
                let fault = fault("background work ends, and no state with a new list follows");
                findings.about(finished).fail("background.refreshed", fault);
            }
        }
    }
}
