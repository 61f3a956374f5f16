//! Messages and their ids in version 2, with the prompts that insert them and the keys of those.

use std::collections::VecDeque;

use serde_json::Value;

use super::End;
use super::calls::{Answer, Call};
use super::connection::Connection;
use super::json::items;
use super::judge::{Findings, Judge, fault, quoted};
use super::recent::{Key, Recent};
use super::session::Standing;
use crate::Frame;
use crate::transcript::REDACTED;

const USER: &str = "user_message";
/// How many open prompts of one session are followed, and how many keys are looked for in updates.
const FOLLOWED: usize = 16;
/// A shorter key could turn up in an update by chance, and a longer one is malformed.
const TELLING_KEY: std::ops::RangeInclusive<usize> = 12..=1020;

/// The kind of message that an update of `kind` holds, whole or as a chunk.
pub(crate) fn message_kind(kind: &str) -> Option<&str> {
    let whole = kind.strip_suffix("_chunk").unwrap_or(kind);
    matches!(whole, USER | "agent_message" | "agent_thought").then_some(whole)
}

/// A prompt that has no response yet.
#[derive(Debug)]
pub(super) struct Submission {
    line: u64,
    /// The text that it starts with, by which its echo is known.
    text: Option<Key>,
    key: Option<Key>,
    echo: Option<Frame>,
}

#[derive(Debug)]
struct Message {
    /// The line on which the work began that first reported it.
    work: Option<u64>,
    /// The line of the latest update that replaced its content.
    replaced: u64,
}

/// The result that gave an id to a user's message.
#[derive(Debug)]
struct Insertion {
    result: Frame,
    session: Key,
    key: Option<Key>,
    owes_echo: bool,
}

#[derive(Debug)]
struct Keyed {
    first: Frame,
    content: Key,
    /// The message that the key inserted, and the result that said so.
    inserted: Option<(Key, Frame)>,
}

#[derive(Debug, Default)]
pub(super) struct Conversation {
    messages: Recent<Message>,
    insertions: Recent<Insertion>,
    keys: Recent<Keyed>,
    recent_keys: VecDeque<String>,
}

fn text_key(block: &Value) -> Option<Key> {
    let text = block["text"].as_str().filter(|text| *text != REDACTED);
    text.map(Key::of)
}

impl Connection {
    pub(super) fn submission_sent(&mut self, judge: &mut Judge<'_>, call: &Call, params: &Value) {
        let Some(id) = call.session else { return };
        let prompt = &params["prompt"];
        if !items(prompt).is_empty() {
            judge.pass("prompt.non-empty");
        }
        let given = params["idempotencyKey"].as_str();
        let given = given.filter(|key| *key != REDACTED);
        let key = given.map(|key| Key::of((id, key)));
        let conversation = &mut self.conversation;
        let mut is_retry = false;
        if let Some(key) = key {
            let content = Key::of(prompt.to_string());
            let first = conversation.keys.entry(key, || Keyed {
                first: call.frame.clone(),
                content,
                inserted: None,
            });
            is_retry = first.inserted.is_some();
            judge.check("key.one-prompt", first.content == content, || {
                fault("one key accompanies two different prompts")
                    .at("$.params.idempotencyKey")
                    .see(&first.first)
            });
        }
        let is_telling =
            |key: &&str| TELLING_KEY.contains(&key.len()) && !prompt.to_string().contains(*key);
        if let Some(key) = given.filter(is_telling) {
            conversation.recent_keys.truncate(FOLLOWED - 1);
            conversation.recent_keys.push_front(key.to_owned());
        }

        let session = self.sessions.entry(id);
        let is_stale = |earlier: &Frame| earlier.line() < session.turns.interrupted;
        if !(is_retry || session.work.is_running())
            && session.work.prompt.as_ref().is_none_or(is_stale)
        {
            session.work.prompt = Some(call.frame.clone());
        }
        // If the agent serves a closed session, the result is its one fault.
        session.is_silent = false;
        if session.submissions.len() < FOLLOWED {
            session.submissions.push(Submission {
                line: call.frame.line(),
                text: text_key(&prompt[0]),
                key,
                echo: None,
            });
        }
    }

    pub(super) fn submission_answered(
        &mut self,
        judge: &mut Judge<'_>,
        call: &Call,
        answer: Answer<'_>,
    ) {
        let Some(key) = call.session else { return };
        let session = self.sessions.entry(key);
        let is_this = |open: &mut Submission| open.line == call.frame.line();
        let Some(submission) = session.submissions.extract_if(.., is_this).next() else {
            return;
        };
        let Ok(result) = answer else {
            session
                .work
                .prompt
                .take_if(|prompt| prompt.line() == submission.line);
            // The echo may be that of another open prompt with the same text.
            let has_twin = session
                .submissions
                .iter()
                .any(|open| open.text == submission.text);
            match submission.echo.filter(|_| !has_twin) {
                Some(echo) => judge.fail(
                    "prompt.error-not-inserted",
                    fault("a prompt gets an error, although its message was reported")
                        .at("$.error")
                        .see(&echo)
                        .see(&call.frame),
                ),
                None => judge.pass("prompt.error-not-inserted"),
            }
            return;
        };
        let Some(id) = result["messageId"]
            .as_str()
            .filter(|_| !call.ought_to_fail())
        else {
            return;
        };
        // The key may be from an earlier connection, where the echo went.
        let may_be_retry = submission.key.is_some() && (session.has_past || self.joined_late);
        let message = Key::of((key, USER, id));
        let conversation = &mut self.conversation;
        if let Some(keyed) = submission
            .key
            .and_then(|key| conversation.keys.get_mut(key))
        {
            match &keyed.inserted {
                Some((first, result)) => {
                    let was_pending = result.line() > submission.line;
                    let rule = if was_pending {
                        "key.pending"
                    } else {
                        "key.retry"
                    };
                    if *first != message {
                        let fault = fault("a prompt with a known key gets another `messageId`");
                        judge.fail(
                            rule,
                            fault.at("$.result.messageId").see(result).see(&call.frame),
                        );
                    }
                    return;
                }
                None => keyed.inserted = Some((message, judge.frame.clone())),
            }
        }
        if let Some(earlier) = conversation.insertions.get(message) {
            if submission.key.is_none() || earlier.key != submission.key {
                let fault = fault(format!("two prompts get the id {}", quoted(id)));
                judge.fail(
                    "prompt.ids-distinct",
                    fault.at("$.result.messageId").see(&earlier.result),
                );
            }
            return;
        }
        if std::mem::replace(&mut session.has_insertions, true) {
            judge.pass("prompt.ids-distinct");
        }
        let is_echoed = conversation.messages.contains(message);
        if is_echoed == Some(true) {
            judge.pass("prompt.echo");
        }
        conversation.insertions.insert(
            message,
            Insertion {
                result: judge.frame.clone(),
                session: key,
                key: submission.key,
                owes_echo: is_echoed == Some(false) && !may_be_retry && !self.joined_late,
            },
        );
    }

    pub(super) fn message_sent(
        &mut self,
        judge: &mut Judge<'_>,
        key: Key,
        kind: &str,
        update: &Value,
    ) {
        let (Some(whole), Some(id)) = (message_kind(kind), update["messageId"].as_str()) else {
            return;
        };
        judge.pass("update.message-id");
        let (is_chunk, id) = (whole != kind, Key::of((key, whole, id)));
        let replay = self.history_sent(judge, key, whole == USER);
        let is_live = !self.sessions.is_replaying(key);
        let session = self.sessions.entry(key);
        let is_new = self.conversation.messages.get(id).is_none();
        let message = self.conversation.messages.entry(id, || Message {
            work: session.work.is_running().then_some(session.turns.latest),
            replaced: 0,
        });
        let is_primed = Some(message.replaced) > replay;
        if update.get("content").is_some() && (!is_chunk || replay.is_some()) {
            message.replaced = judge.line();
        }
        if is_chunk && replay.is_some() {
            judge.check("replay.primer", is_primed, || {
                fault("a message is replayed in chunks, which a client would add to those it has")
                    .expected(format!("`{whole}` with `content: []` first"))
            });
        }
        if !is_live || session.child.is_some() || session.standing == Standing::Closed {
            return;
        }

        let continues = message.work == Some(session.turns.latest);
        if whole != USER {
            // A whole message that is known may be corrected at any time.
            if is_chunk || is_new {
                self.work_progressed(judge, key, continues);
            }
        } else if is_new {
            if let Some(insertion) = self.conversation.insertions.get_mut(id) {
                insertion.owes_echo = false;
                judge.pass("prompt.echo");
            } else {
                let content = &update["content"];
                let text = text_key(content.get(0).unwrap_or(content));
                let is_its = |open: &&mut Submission| {
                    text.is_some() && open.text == text && open.echo.is_none()
                };
                if let Some(submission) = session.submissions.iter_mut().find(is_its) {
                    submission.echo = Some(judge.frame.clone());
                }
            }
            if !session.work.is_running() {
                session.work.inserted = Some(judge.frame.clone());
            }
        }
    }

    /// Sees each update and each listing.
    pub(super) fn check_keys_private(&self, judge: &mut Judge<'_>) {
        let (keys, frame) = (&self.conversation.recent_keys, judge.frame);
        if !keys.is_empty() {
            let leaks = keys.iter().any(|key| frame.text().contains(key.as_str()));
            judge.check("key.private", !leaks, || {
                fault("the key of a prompt is shown to the client")
            });
        }
    }

    pub(super) fn finish_messages(&self, findings: &mut Findings, end: End) {
        let owed = |insertion: &Insertion| insertion.owes_echo.then(|| insertion.result.line());
        for insertion in self.conversation.insertions.in_order(owed) {
            // An echo may follow its result, but hardly the next piece of work.
            let session = self.sessions.table.get(insertion.session);
            let ended = session.and_then(|session| session.work.ended.as_ref());
            let moved_on = session.zip(ended).is_some_and(|(session, (idle, _))| {
                insertion.result.line() < idle.line() && idle.line() < session.turns.latest
            });
            let mut judge = findings.about(&insertion.result);
            if end == End::Settled || moved_on {
                let fault = fault("no user message is reported under the id of this result");
                judge.fail("prompt.echo", fault.at("$.result.messageId"));
            } else {
                judge.cut_short("prompt.echo");
            }
        }
    }
}
