//! Prompt turns, and where conversation content may appear around them.

use serde_json::Value;

use super::Progress;
use super::calls::{Answer, Call};
use super::cancel::{Ending, TurnEnd};
use super::connection::Connection;
use super::json::items;
use super::judge::{Judge, fault};
use super::recent::Key;
use super::refusal::{INVALID_PARAMS, Refusal};
use crate::{Frame, Side};

/// The key in `_meta` by which our agents mark a turn that this client did not prompt.
const MARKER: &str = "acp-rs/turn";

/// The response after which a session has gone quiet.
#[derive(Debug)]
enum Ended {
    Turn(Frame),
    CancelledTurn(Frame),
    Load(Frame),
}

#[derive(Debug, Default)]
pub(super) struct Turns {
    pub(super) open: usize,
    /// The line of the latest prompt, which also tells one turn from another.
    pub(super) latest: u64,
    /// Tool calls that began in the open turn.
    pub(super) tools: Vec<Key>,
    /// The latest line on which the client gave a turn cause to end as `cancelled`.
    pub(super) interrupted: u64,
    /// Whether the open turn has had content.
    pub(super) streamed: bool,
    /// Whether it has asked for a permission.
    pub(super) has_asked: bool,
    /// Whether a marker says that a turn of another client, or of the agent's own, is running.
    is_marked: bool,
    /// Whether the open load has.
    replayed: bool,
    ended: Option<Box<Ended>>,
}

impl Turns {
    pub(super) fn is_open(&self) -> bool {
        self.open > 0 || self.is_marked
    }

    pub(super) fn began(&mut self, line: u64) {
        self.open += 1;
        (self.latest, self.ended, self.has_asked) = (line, None, false);
    }

    /// The turn has content. Returns 1 if that is its first.
    pub(super) fn stream(&mut self) -> usize {
        usize::from(!std::mem::replace(&mut self.streamed, true))
    }

    pub(super) fn restore_began(&mut self) {
        (self.ended, self.replayed) = (None, false);
    }

    pub(super) fn load_ended(&mut self, judge: &mut Judge<'_>) {
        if self.replayed {
            judge.pass("load.replay-first");
        }
        self.ended = Some(Box::new(Ended::Load(judge.frame.clone())));
    }
}

impl Connection {
    pub(super) fn prompt_sent(&mut self, judge: &mut Judge<'_>, call: &mut Call, params: &Value) {
        let (mut allowed, mut is_familiar) = (true, true);
        for (index, block) in items(&params["prompt"]).iter().enumerate() {
            let (capability, what) = match block["type"].as_str() {
                Some("image") => ("promptCapabilities.image", "an `image` block"),
                Some("audio") => ("promptCapabilities.audio", "an `audio` block"),
                Some("resource") => ("promptCapabilities.embeddedContext", "a `resource` block"),
                Some("text" | "resource_link") | None => continue,
                Some(_) => {
                    is_familiar = false;
                    continue;
                }
            };
            allowed &= self.handshake.require(
                judge,
                "prompt.content-gated",
                capability,
                what,
                &format!("$.params.prompt[{index}]"),
            );
        }
        if allowed && self.handshake.result.is_some() {
            judge.pass("prompt.content-gated");
        }
        let is_v2 = self.version().is_v2();
        if is_v2 && !(allowed && is_familiar) {
            let why = "with a block of a type that was not advertised";
            call.refusals
                .push(Refusal::new("prompt.content-refused", INVALID_PARAMS, why));
        }
        // Only a prompt with text in it, and nothing that may be refused, shows that text is accepted.
        call.valid &= allowed
            && items(&params["prompt"])
                .iter()
                .any(|block| block["type"] == "text");

        let Some(key) = call.session else { return };
        if is_v2 {
            return self.submission_sent(judge, call, params);
        }
        self.listings.revived(key);
        let turns = &mut self.sessions.entry(key).turns;
        if turns.open > 0 {
            // What a second prompt does to the first is up to the agent.
            turns.interrupted = judge.line();
        }
        turns.began(judge.line());
    }

    /// One turn is over. Returns its tool calls, and whether it had content.
    pub(super) fn turn_left(&mut self, key: Key) -> (Vec<Key>, bool) {
        let session = self.sessions.entry(key);
        session
            .questions
            .iter_mut()
            .for_each(|open| open.holds_turn = false);
        let turns = &mut session.turns;
        (turns.open, turns.has_asked) = (turns.open.saturating_sub(1), false);
        let streamed = std::mem::take(&mut turns.streamed);
        self.streaming_turns -= usize::from(streamed);
        (std::mem::take(&mut turns.tools), streamed)
    }

    /// Sees each `session_info_update`.
    pub(super) fn turn_marked(&mut self, judge: &Judge<'_>, key: Key, update: &Value) {
        let marker = &update["_meta"][MARKER];
        let turns = &mut self.sessions.entry(key).turns;
        match marker["state"].as_str() {
            Some("started") if turns.open == 0 => {
                (turns.is_marked, turns.latest) = (true, judge.line())
            }
            Some("started") => turns.is_marked = true,
            Some("cancelled") => turns.interrupted = judge.line(),
            Some("ended") => {
                (turns.is_marked, turns.ended) = (false, None);
                // They may be the marked turn's, if a prompt of this client waited behind it.
                turns.tools.clear();
                if marker["error"].is_null() {
                    self.reach(Progress::Turn);
                }
            }
            _ => {}
        }
    }

    pub(super) fn prompt_answered(
        &mut self,
        judge: &mut Judge<'_>,
        call: &Call,
        answer: Answer<'_>,
        error: &Value,
    ) {
        let stop_reason = answer.ok().and_then(|result| result["stopReason"].as_str());
        if answer.is_ok() {
            judge.pass("prompt.stop-reason");
            self.reach(Progress::Turn);
        }
        let Some(key) = call.session else { return };
        let end = TurnEnd {
            session: key,
            start: &call.frame,
            since: call.frame.line(),
            ending: match answer {
                Ok(result) => Ending::Reason(&result["stopReason"], "$.result.stopReason"),
                Err(_) => Ending::error(error, "$.error"),
            },
            withdrawn: call.withdrawn,
            excused: !call.sound || self.excused_prompt == call.frame.line(),
        };
        let stopped = self.check_stop(judge, &end);
        let subagents = self.handshake.offers(Side::Client, "subagents") == Some(true);
        if self.sessions.entry(key).turns.open == 0 {
            return;
        }
        let (tools, streamed) = self.turn_left(key);
        let session = self.sessions.entry(key);
        let turns = &mut session.turns;
        if turns.open > 0 || stop_reason.is_none() {
            return;
        }
        let response = judge.frame.clone();
        if stopped && stop_reason == Some("cancelled") {
            judge.pass("cancel.updates-first");
            turns.ended = Some(Box::new(Ended::CancelledTurn(response)));
        } else {
            if streamed && !subagents {
                judge.pass("prompt.updates-first");
            }
            turns.ended = Some(Box::new(Ended::Turn(response)));
        }
        if !stopped && stop_reason == Some("end_turn") && !session.has_children {
            self.turn_left_tools(judge, &tools);
        }
    }

    /// Sees each update that is part of the conversation, as opposed to the session's state.
    pub(super) fn content_sent(&mut self, judge: &mut Judge<'_>, key: Key, kind: &str) {
        let Some(session) = self.sessions.table.get_mut(key) else {
            return;
        };
        let turns = &mut session.turns;
        if turns.open > 0 {
            self.streaming_turns += turns.stream();
            return;
        }
        if turns.is_marked {
            return self.reach(Progress::Turn);
        }
        let late = |what: &str, response: &Frame| {
            fault(format!("`{kind}` follows the response to {what}"))
                .expected("it before the response")
                .see(response)
        };
        let from_user = kind == "user_message_chunk";
        match turns.ended.as_deref() {
            _ if session.open_loads > 0 => turns.replayed = true,
            _ if session.open_resumes > 0 => judge.fail(
                "resume.no-replay",
                fault(format!(
                    "`{kind}` is sent ahead of the response to `session/resume`"
                )),
            ),
            // An agent may greet a loaded session, but a user's message can only be history.
            Some(Ended::Load(response)) if from_user => {
                judge.fail("load.replay-first", late("`session/load`", response))
            }
            // A parent may take up its children's results between turns.
            _ if from_user || session.has_children => {}
            Some(Ended::CancelledTurn(response)) => {
                judge.fail("cancel.updates-first", late("a cancelled turn", response))
            }
            Some(Ended::Turn(response))
                if self.handshake.offers(Side::Client, "subagents") == Some(false) =>
            {
                judge.fail("prompt.updates-first", late("its turn", response));
            }
            _ => {}
        }
    }
}
