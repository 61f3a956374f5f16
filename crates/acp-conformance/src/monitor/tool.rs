//! Tool calls: their ids, names, statuses and content.

use serde_json::Value;

use super::connection::Connection;
use super::diff;
use super::json::items;
use super::judge::{Findings, Judge, fault, quoted};
use super::recent::{Key, REMEMBERED};
use crate::Frame;
use crate::version::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Pending,
    Running,
    Finished,
}

#[derive(Debug)]
pub(super) struct Tool {
    /// The frame that introduced it.
    first: Frame,
    /// The line of the prompt in whose turn that happened.
    turn: u64,
    /// Whether it began on an earlier connection, or may have.
    is_old: bool,
    status: Status,
    /// The word with which it finished.
    outcome: Option<Key>,
    title: Option<Key>,
    name: Option<Key>,
    /// The response of a turn that ended normally while this call was unfinished.
    outlived: Option<Box<Frame>>,
}

impl Tool {
    fn new(first: &Frame, turn: u64, fields: &Value, version: Version) -> Self {
        let status = status(fields, version).unwrap_or(Status::Pending);
        Self {
            first: first.clone(),
            turn,
            is_old: false,
            status,
            outcome: text_key(fields, "status").filter(|_| status == Status::Finished),
            title: text_key(fields, "title"),
            name: text_key(fields, "name"),
            outlived: None,
        }
    }

    /// Repeating `tool_call` is allowed, so it takes two signs to show that this is another call.
    fn differs_from(&self, next: &Self) -> bool {
        let signs = [
            next.status != Status::Finished,
            next.turn != self.turn,
            next.title != self.title,
        ];
        self.status == Status::Finished && signs.into_iter().filter(|sign| *sign).count() >= 2
    }
}

fn status(fields: &Value, version: Version) -> Option<Status> {
    match fields["status"].as_str()? {
        "pending" => Some(Status::Pending),
        "in_progress" => Some(Status::Running),
        "paused" if version.is_v2() => Some(Status::Running),
        "completed" | "failed" | "cancelled" => Some(Status::Finished),
        _ if version.is_v2() => None,
        // Any other status has failed the schema, and is not held against the call again.
        _ => Some(Status::Finished),
    }
}

fn text_key(fields: &Value, key: &str) -> Option<Key> {
    fields[key].as_str().map(Key::of)
}

impl Connection {
    /// Whether `fields` are about a tool call that is not of the session's latest turn.
    pub(super) fn is_background(&self, key: Key, fields: &Value) -> bool {
        let (Some(session), Some(id)) =
            (self.sessions.table.get(key), fields["toolCallId"].as_str())
        else {
            return false;
        };
        let key = Key::of((key, id));
        let is_earlier = |tool: &Tool| tool.is_old || tool.turn != session.turns.latest;
        let is_update = fields["sessionUpdate"] == "tool_call_update" && fields["title"].is_null();
        session.background.lists(key)
            || self
                .tools
                .get(key)
                .map_or(session.has_past && is_update, is_earlier)
    }

    pub(super) fn is_running(&self, tool: Key) -> bool {
        self.tools
            .get(tool)
            .is_some_and(|tool| tool.status != Status::Finished)
    }

    /// Whether the call began on an earlier connection, or may have.
    fn is_old(&self, session: Key, id: &str, announces: bool) -> bool {
        let has_past = self
            .sessions
            .root(session)
            .is_some_and(|root| root.has_past);
        let tool = self.tools.get(Key::of((session, id)));
        tool.map_or(has_past && !announces, |tool| tool.is_old)
    }

    pub(super) fn tool_reported(
        &mut self,
        judge: &mut Judge<'_>,
        session_key: Key,
        update: &Value,
    ) {
        let version = self.version();
        let Some(id) = update["toolCallId"].as_str() else {
            return self.tools.lose_track();
        };
        let key = Key::of((session_key, id));
        // In version 2 the first update makes the call, and only a title suggests that it is the first.
        let announces = version.pick(
            update["sessionUpdate"] == "tool_call",
            update["title"].is_string(),
        );
        let replaying = self.sessions.is_replaying(session_key);
        let is_old = self.is_old(session_key, id, announces);
        self.tool_content(judge, session_key, (update, is_old), "$.params.update");
        let saw_all = !self.joined_late
            && self.tools.is_complete()
            && self
                .sessions
                .root(session_key)
                .is_some_and(|root| !root.has_past);
        let session = self.sessions.entry(session_key);
        let next = Tool::new(judge.frame, session.turns.latest, update, version);
        let named = |what: &str| {
            fault(format!("the tool call {} {what}", quoted(id))).at("$.params.update.toolCallId")
        };
        if replaying {
            // What is replayed of a turn that still runs belongs to that turn.
            let is_old = !session.turns.is_open();
            let known = self.tools.get(key).filter(|_| update["status"].is_null());
            let (status, outcome) = known.map_or((next.status, next.outcome), |tool| {
                (tool.status, tool.outcome)
            });
            return self.tools.insert(
                key,
                Tool {
                    is_old,
                    status,
                    outcome,
                    ..next
                },
            );
        }

        match self.tools.get_mut(key) {
            Some(tool)
                if announces
                    && tool.differs_from(&next)
                    && version
                        .pick(true, next.turn != tool.turn && !update["status"].is_null()) =>
            {
                judge.fail(
                    "tool.id-unique",
                    named("has the id of another that is over").see(&tool.first),
                );
            }
            Some(tool) => {
                if !announces {
                    judge.pass("tool.update-known");
                }
                return tool.advance(judge, version, id, update);
            }
            None if announces => {
                judge.pass("tool.id-unique");
                judge.pass("tool.title-first");
            }
            None if saw_all => {
                judge.fail(
                    "tool.update-known",
                    named("is updated, but was never introduced"),
                );
                judge.fail(
                    "tool.title-first",
                    named("has no `title` in its first report"),
                );
            }
            None => {}
        }
        match next.status {
            Status::Running => judge.pass("tool.in-progress"),
            Status::Finished => judge.pass("tool.final-status"),
            Status::Pending => {}
        }
        let is_new = announces || (version.is_v2() && saw_all);
        if is_new && session.turns.open > 0 && session.turns.tools.len() < REMEMBERED {
            session.turns.tools.push(key);
        }
        // What came before an update that we saw first is unknown.
        let status = if is_new {
            next.status
        } else {
            status(update, version).unwrap_or(Status::Running)
        };
        self.tools.insert(
            key,
            Tool {
                status,
                is_old: is_old && !announces,
                ..next
            },
        );
    }

    /// A permission request may be the first that the client hears of a call.
    pub(super) fn tool_asked_about(
        &mut self,
        judge: &mut Judge<'_>,
        session: Key,
        fields: &Value,
        root: &str,
    ) {
        let Some(id) = fields["toolCallId"].as_str() else {
            return;
        };
        let (version, is_old) = (self.version(), self.is_old(session, id, true));
        self.tool_content(judge, session, (fields, is_old), root);
        let turn = self.sessions.entry(session).turns.latest;
        let tool = self.tools.entry(Key::of((session, id)), || {
            Tool::new(judge.frame, turn, fields, version)
        });
        // In the tail of a log, the call may have been reported as running already.
        if self.joined_late || status(fields, version) == Some(Status::Running) {
            tool.status = Status::Running;
        }
    }

    fn tool_content(
        &mut self,
        judge: &mut Judge<'_>,
        session: Key,
        tool: (&Value, bool),
        root: &str,
    ) {
        let is_v2 = self.version().is_v2();
        let content = &tool.0["content"];
        let listed = items(content)
            .iter()
            .zip(0..)
            .map(|(item, index)| (item, Some(index)));
        // A chunk of version 2 holds one item.
        for (content, index) in
            listed.chain((is_v2 && content.is_object()).then_some((content, None)))
        {
            let path = || {
                index.map_or(format!("{root}.content"), |index: usize| {
                    format!("{root}.content[{index}]")
                })
            };
            match (
                content["type"].as_str(),
                content["terminalId"].as_str(),
                content["sessionId"].as_str(),
            ) {
                (Some("terminal"), Some(id), _) if !is_v2 => {
                    self.terminal_embedded(judge, session, id, tool, path())
                }
                (Some("session"), _, Some(id)) => {
                    self.session_referred_to(judge, session, id, path())
                }
                (Some("diff"), ..) if is_v2 => diff::check(judge, content, &path()),
                _ => {}
            }
        }
    }

    /// A call may still end after its turn, so this is judged when the connection ends.
    pub(super) fn turn_left_tools(&mut self, judge: &Judge<'_>, tools: &[Key]) {
        for key in tools {
            if let Some(tool) = self
                .tools
                .get_mut(*key)
                .filter(|tool| tool.status != Status::Finished)
            {
                tool.outlived = Some(Box::new(judge.frame.clone()));
            }
        }
    }

    pub(super) fn finish_tools(&self, findings: &mut Findings) {
        for tool in self
            .tools
            .in_order(|tool| (tool.status != Status::Finished).then(|| tool.first.line()))
        {
            if let Some(response) = &tool.outlived {
                let unfinished = fault("a tool call has no final status when its turn ends")
                    .expected("\"completed\" or \"failed\"");
                findings
                    .about(&tool.first)
                    .fail("tool.final-status", unfinished.see(response));
            }
        }
    }
}

impl Tool {
    fn advance(&mut self, judge: &mut Judge<'_>, version: Version, id: &str, update: &Value) {
        let first = &self.first;
        let named = |what: &str| fault(format!("the tool call {} {what}", quoted(id))).see(first);
        let (name, next) = (text_key(update, "name"), status(update, version));
        let word = text_key(update, "status");
        if let Some(next) = next {
            let regresses = match self.status {
                Status::Pending => false,
                Status::Running => next == Status::Pending,
                Status::Finished => word != self.outcome,
            };
            judge.check("tool.no-regress", !regresses, || {
                named("goes back on its status").at("$.params.update.status")
            });
            self.outcome = word.filter(|_| next == Status::Finished);
        }
        if let Some(earlier) = self.name {
            judge.check(
                "tool.name-stable",
                name.is_none_or(|name| name == earlier),
                || named("changes its `name`").at("$.params.update.name"),
            );
        }
        if self.status == Status::Pending && update["status"] == "completed" {
            judge.fail(
                "tool.in-progress",
                named("goes from `pending` straight to `completed`")
                    .expected("\"in_progress\" while it runs"),
            );
        }
        match next {
            Some(Status::Running) => judge.pass("tool.in-progress"),
            Some(Status::Finished) => judge.pass("tool.final-status"),
            _ => {}
        }
        self.status = next.unwrap_or(self.status);
        self.name = name.or(self.name);
        self.title = text_key(update, "title").or(self.title);
    }
}
