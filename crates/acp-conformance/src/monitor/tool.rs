//! Tool calls: their ids, names, statuses and content.

use serde_json::Value;

use super::connection::Connection;
use super::json::items;
use super::judge::{Findings, Judge, fault, quoted};
use super::recent::{Key, REMEMBERED};
use crate::Frame;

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
    status: Status,
    title: Option<Key>,
    name: Option<Key>,
    /// The response of a turn that ended normally while this call was unfinished.
    outlived: Option<Box<Frame>>,
}

impl Tool {
    fn new(first: &Frame, turn: u64, fields: &Value) -> Self {
        let status = status(fields).unwrap_or(Status::Pending);
        Self {
            first: first.clone(),
            turn,
            status,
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

fn status(fields: &Value) -> Option<Status> {
    match fields["status"].as_str()? {
        "pending" => Some(Status::Pending),
        "in_progress" => Some(Status::Running),
        // Any other status has failed the schema, and is not held against the call again.
        _ => Some(Status::Finished),
    }
}

fn text_key(fields: &Value, key: &str) -> Option<Key> {
    fields[key].as_str().map(Key::of)
}

impl Connection {
    pub(super) fn tool_reported(
        &mut self,
        judge: &mut Judge<'_>,
        session_key: Key,
        update: &Value,
        announces: bool,
    ) {
        self.tool_content(judge, session_key, update, "$.params.update");
        let Some(id) = update["toolCallId"].as_str() else {
            return self.tools.lose_track();
        };
        let key = Key::of((session_key, id));
        let replaying = self.sessions.is_replaying(session_key);
        let saw_all = !self.joined_late
            && self.tools.is_complete()
            && self
                .sessions
                .root(session_key)
                .is_some_and(|root| !root.has_past);
        let session = self.sessions.entry(session_key);
        let next = Tool::new(judge.frame, session.turns.latest, update);
        let named = |what: &str| {
            fault(format!("the tool call {} {what}", quoted(id))).at("$.params.update.toolCallId")
        };
        if replaying {
            return self.tools.insert(key, next);
        }

        match self.tools.get_mut(key) {
            Some(tool) if announces && tool.differs_from(&next) => {
                judge.fail(
                    "tool.id-unique",
                    named("has the id of another that is over").see(&tool.first),
                );
            }
            Some(tool) => {
                if !announces {
                    judge.pass("tool.update-known");
                }
                return tool.advance(judge, id, update);
            }
            None if announces => judge.pass("tool.id-unique"),
            None if saw_all => judge.fail(
                "tool.update-known",
                named("is updated, but was never introduced"),
            ),
            None => {}
        }
        match next.status {
            Status::Running => judge.pass("tool.in-progress"),
            Status::Finished => judge.pass("tool.final-status"),
            Status::Pending => {}
        }
        if announces && session.turns.open > 0 && session.turns.tools.len() < REMEMBERED {
            session.turns.tools.push(key);
        }
        // What came before an update that we saw first is unknown.
        let status = if announces {
            next.status
        } else {
            status(update).unwrap_or(Status::Running)
        };
        self.tools.insert(key, Tool { status, ..next });
    }

    /// A permission request may be the first that the client hears of a call.
    pub(super) fn tool_asked_about(&mut self, judge: &mut Judge<'_>, session: Key, fields: &Value) {
        self.tool_content(judge, session, fields, "$.params.toolCall");
        if let Some(id) = fields["toolCallId"].as_str() {
            let turn = self.sessions.entry(session).turns.latest;
            let tool = self.tools.entry(Key::of((session, id)), || {
                Tool::new(judge.frame, turn, fields)
            });
            // In the tail of a log, the call may have been reported as running already.
            if self.joined_late || status(fields) == Some(Status::Running) {
                tool.status = Status::Running;
            }
        }
    }

    fn tool_content(&mut self, judge: &mut Judge<'_>, session: Key, fields: &Value, root: &str) {
        for (index, content) in items(&fields["content"]).iter().enumerate() {
            let path = || format!("{root}.content[{index}]");
            match (
                content["type"].as_str(),
                content["terminalId"].as_str(),
                content["sessionId"].as_str(),
            ) {
                (Some("terminal"), Some(id), _) => {
                    self.terminal_embedded(judge, session, id, fields, path())
                }
                (Some("session"), _, Some(id)) => {
                    self.session_referred_to(judge, session, id, path())
                }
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
    fn advance(&mut self, judge: &mut Judge<'_>, id: &str, update: &Value) {
        let named =
            |what: &str| fault(format!("the tool call {} {what}", quoted(id))).see(&self.first);
        let (name, next) = (text_key(update, "name"), status(update));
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
