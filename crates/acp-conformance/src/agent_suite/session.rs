//! Sessions and turns, as probes make them and remember them across restarts.

use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};

use super::{
    halt::{Blame, Step, skip},
    judge::Exchange,
    link::settles,
    prompts::Effect,
    run::Run,
    workspace,
};
use crate::{Outcome, live::Line, monitor::message_kind};

const NO_PROMPTS_LEFT: &str = "no prompts are left: raise --max-prompts";

#[derive(Clone)]
pub(super) struct Session {
    pub(super) id: String,
    /// The `session/new` that made it.
    pub(super) setup: Exchange,
}

impl Session {
    pub(super) fn of(setup: &Exchange) -> Option<Self> {
        Some(Self {
            id: setup.result()["sessionId"].as_str()?.to_owned(),
            setup: setup.clone(),
        })
    }

    /// Params that name this session and nothing else.
    pub(super) fn params(&self) -> Value {
        json!({"sessionId": self.id})
    }
}

/// A session with a history, for a later probe to load, resume, list or delete.
#[derive(Clone)]
pub(super) struct Past {
    pub(super) session: Session,
    /// The connection on which it was last active, if it was not closed since.
    pub(super) active_on: Option<usize>,
    /// The connection on which it was made.
    pub(super) made_on: usize,
    pub(super) asked: Vec<Asked>,
    /// The agent's lines during those turns.
    pub(super) heard: Vec<Line>,
}

/// One turn of a [`Past`].
#[derive(Clone)]
pub(super) struct Asked {
    pub(super) prompt: Line,
    /// The last text in it.
    pub(super) text: String,
    /// The id that version 2 gives to its message.
    pub(super) id: Value,
    pub(super) was_answered: bool,
}

#[derive(Default)]
pub(super) struct Memory {
    pub(super) conversation: Option<Past>,
    pub(super) with_notices: Option<Past>,
    pub(super) with_subagents: Option<Past>,
    pub(super) with_tool: Option<Past>,
    pub(super) with_key: Option<Past>,
    /// The sessions that were prompted in a subfolder of the project.
    pub(super) nested: Vec<String>,
    pub(super) effects: [Effect; 4],
    /// The prompts that made the agent wait for a terminal, list background work, and offer to cancel an item.
    pub(super) terminal_prompt: Option<String>,
    pub(super) background_prompt: Option<String>,
    pub(super) cancellable_prompt: Option<String>,
    /// Whether a request waits for the turn to end, although a cancel does not.
    pub(super) is_serial: bool,
    /// Whether this probe has seen a cancelled turn end with an error, and a plain one then work.
    pub(super) doubts_an_error: bool,
    /// The ids of the sessions that were prompted, and so may be in the agent's store.
    pub(super) prompted: Vec<String>,
    /// Whether `session/new` was refused until the suite signed in.
    pub(super) sign_in_guards_sessions: bool,
    /// Whether the agent took an MCP server that holds the secret.
    pub(super) secret_planted: bool,
    /// Whether the busy prompt's turn said nothing, so that waiting for it to speak is a waste of time.
    pub(super) is_quiet_when_busy: bool,
}

impl Memory {
    /// Drops the sessions that the agent of `connection` had no chance to save.
    pub(super) fn forget(&mut self, connection: usize) {
        self.forget_if(|past| past.made_on == connection);
    }

    fn forget_if(&mut self, is_lost: impl Fn(&Past) -> bool) {
        for past in [
            &mut self.conversation,
            &mut self.with_notices,
            &mut self.with_subagents,
            &mut self.with_tool,
            &mut self.with_key,
        ] {
            past.take_if(|past| is_lost(past));
        }
    }
}

impl Run {
    /// The params that set a session up in the workspace, with the fields of `extra` on top.
    pub(super) fn setup(&self, mut extra: Value) -> Value {
        let cwd = workspace::text(&self.workspace.project());
        if let Some(fields) = extra.as_object_mut() {
            fields.entry("cwd").or_insert(cwd.into());
            fields.entry("mcpServers").or_insert(json!([]));
        }
        extra
    }

    /// Calls `session/new` with the fields of `extra`.
    pub(super) async fn set_up(&mut self, extra: Value) -> Step<Exchange> {
        self.call("session/new", self.setup(extra)).await
    }

    pub(super) async fn new_session(&mut self) -> Step<Session> {
        let setup = self.set_up(json!({})).await?;
        self.require_success("session.new", &setup, "a further `session/new`");
        match Session::of(&setup) {
            Some(session) => Ok(session),
            None => skip(setup.why_no_session()),
        }
    }

    /// A session that other probes have used and will use. Sessions are slow to start.
    pub(super) async fn session(&mut self) -> Step<Session> {
        if let Some(session) = &self.link().session {
            return Ok(session.clone());
        }
        let session = self.new_session().await?;
        Ok(self.link().session.insert(session).clone())
    }

    /// The shared session, and a new one beside it.
    pub(super) async fn two_sessions(&mut self) -> Step<(Session, Session)> {
        let (shared, other) = (self.session().await?, self.new_session().await?);
        if shared.id == other.id {
            return skip("the agent gives two sessions the same id");
        }
        Ok((shared, other))
    }

    /// Once a new session has an old one's id, nothing can be expected of the old one.
    pub(super) fn displace_namesakes(&mut self, exchange: &Exchange) {
        if exchange.request.method() == Some("session/new")
            && let Some(id) = exchange.result()["sessionId"].as_str()
        {
            self.link().session.take_if(|shared| shared.id == id);
            self.memory.forget_if(|past| past.session.id == id);
        }
    }

    /// Closes a session that is no longer needed, since some agents keep a process for each.
    /// Says whether it could. Another probe judges `session/close`.
    pub(super) async fn dismiss(&mut self, session: &Session) -> Step<bool> {
        if !self.offers("sessionCapabilities.close")
            || self.has_failed("close.works")
            || self.has_failed("session.baseline")
        {
            return Ok(false);
        }
        let closed = self.call("session/close", session.params()).await;
        Ok(closed.blame("close.works")?.succeeded())
    }

    /// As [`Self::dismiss`], for the session that `setup` made, if it made one.
    pub(super) async fn dismiss_made(&mut self, setup: &Exchange) -> Step {
        match Session::of(setup) {
            Some(session) => self.dismiss(&session).await.map(drop),
            None => Ok(()),
        }
    }

    /// Whether `rule` is broken, also by what only the running agent's monitor knows so far.
    pub(super) fn has_failed(&self, rule: &'static str) -> bool {
        let live = self.link.as_ref().map(|link| link.monitor().outcome(rule));
        let mut outcomes = live.into_iter().chain([self.ledger.outcome(rule)]);
        outcomes.any(|outcome| matches!(outcome, Outcome::Fail | Outcome::Warn))
    }

    /// Sends a prompt, and counts it against the number that was announced.
    pub(super) fn submit(&mut self, params: Value) -> Step<Line> {
        let Some(left) = self.prompts_left.checked_sub(1) else {
            return skip(NO_PROMPTS_LEFT);
        };
        self.prompts_left = left;
        let link = self.link();
        let session = params["sessionId"].as_str().unwrap_or_default();
        link.prompted.insert(session.to_owned());
        Ok(link.request("session/prompt", params))
    }

    /// Starts a turn of content `blocks`.
    pub(super) fn prompt_blocks(&mut self, session: &Session, blocks: Value) -> Step<Line> {
        let prompt = self.submit(json!({"sessionId": session.id, "prompt": blocks}))?;
        self.remember(session);
        self.link().client.conduct.cancelled.remove(&session.id);
        Ok(prompt)
    }

    /// Notes a session that the agent may store, so that it is deleted in the end.
    pub(super) fn remember(&mut self, session: &Session) {
        if !self.memory.prompted.contains(&session.id) {
            self.memory.prompted.push(session.id.clone());
        }
    }

    pub(super) fn prompt(&mut self, session: &Session, text: &str) -> Step<Line> {
        self.prompt_blocks(session, json!([text_block(text)]))
    }

    pub(super) async fn turn(&mut self, session: &Session, text: &str) -> Step<Exchange> {
        let request = self.prompt(session, text)?;
        self.answer(&request).await
    }

    pub(super) async fn plain_turn(&mut self, session: &Session) -> Step<Exchange> {
        self.turn(session, &self.settings.plain_prompt.clone())
            .await
    }

    /// Sends a prompt that has to be refused. It counts only if the agent takes it after all.
    pub(super) async fn stray_prompt(&mut self, params: Value) -> Step<Exchange> {
        let prompt = self.submit(params)?;
        let answer = self.reply(&prompt).await?;
        // In version 2 its work is still to come, if there is any.
        let patience = self.settings.patience();
        let _ = self
            .link()
            .find(&prompt, patience, |line| settles(line, &prompt))
            .await;
        self.prompts_left += usize::from(!answer.succeeded());
        Ok(answer)
    }

    /// Sends `session/cancel`. From now on the session's permission requests get `cancelled`.
    pub(super) fn cancel(&mut self, session: &str) -> Line {
        let link = self.link();
        link.client.conduct.cancelled.insert(session.to_owned());
        link.notify("session/cancel", json!({"sessionId": session}))
    }

    /// Closes the conversation if it is active here. Says whether it is inactive now.
    pub(super) async fn deactivate(&mut self, past: &mut Past) -> Step<bool> {
        if past.active_on != Some(self.connections) || self.dismiss(&past.session).await? {
            past.active_on = None;
            self.memory.conversation = Some(past.clone());
        }
        Ok(past.active_on.is_none())
    }

    /// `session` as it stands after `turn`, its first.
    pub(super) fn past(&mut self, session: &Session, turn: &Exchange) -> Past {
        Past {
            session: session.clone(),
            active_on: Some(self.connections),
            made_on: self.connections,
            asked: vec![self.asked(session, turn)],
            heard: self.link().since(&turn.request).to_vec(),
        }
    }

    pub(super) fn asked(&mut self, session: &Session, turn: &Exchange) -> Asked {
        let (prompt, link) = (turn.request.clone(), self.link());
        let blocks = prompt.params()["prompt"].as_array();
        let text = blocks.and_then(|blocks| blocks.last()?["text"].as_str());
        Asked {
            text: text.unwrap_or_default().to_owned(),
            id: link.reply(&prompt).map_or(Value::Null, |reply| {
                reply.message["result"]["messageId"].clone()
            }),
            was_answered: !said(link.since(&prompt), &session.id, "agent_message")
                .trim()
                .is_empty(),
            prompt,
        }
    }

    /// A session that has had a turn: the first one, unless it was lost with its agent.
    pub(super) async fn conversation(&mut self) -> Step<Past> {
        if let Some(past) = &self.memory.conversation {
            return Ok(past.clone());
        }
        let session = self.new_session().await?;
        let turn = self.plain_turn(&session).await?;
        if !turn.succeeded() {
            return skip(format!("a plain prompt got {}", turn.outcome()));
        }
        let past = self.past(&session, &turn);
        Ok(self.memory.conversation.insert(past).clone())
    }
}

pub(super) fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// The update in `line`, if it is one for `session`.
pub(super) fn update<'a>(line: &'a Line, session: &str) -> Option<&'a Value> {
    let params = line.params();
    (line.method() == Some("session/update") && params["sessionId"] == session)
        .then(|| &params["update"])
}

/// Whether `line` is an update of `kind` for `session`.
pub(super) fn is_update(line: &Line, session: &str, kind: &str) -> bool {
    update(line, session).is_some_and(|update| update["sessionUpdate"] == kind)
}

/// Whether `line` adds to the conversation of `session`, unlike an update of its state.
pub(super) fn is_history(line: &Line, session: &str) -> bool {
    kind(line, session)
        .is_some_and(|kind| message_kind(kind).is_some() || kind.starts_with("tool_call"))
}

/// Whether it is history of the agent's making.
pub(super) fn is_output(line: &Line, session: &str) -> bool {
    is_history(line, session) && kind(line, session).and_then(message_kind) != Some("user_message")
}

/// Whether `line` reports the user's message of this id.
pub(super) fn echoes(line: &Line, session: &str, id: &Value) -> bool {
    is_history(line, session)
        && !is_output(line, session)
        && line.params()["update"]["messageId"] == *id
}

fn kind<'a>(line: &'a Line, session: &str) -> Option<&'a str> {
    update(line, session)?["sessionUpdate"].as_str()
}

/// The joined text of the messages of one kind, such as `agent_message`, whole or in chunks.
pub(super) fn said(lines: &[Line], session: &str, message: &str) -> String {
    let lines = lines
        .iter()
        .filter(|line| kind(line, session).and_then(message_kind) == Some(message));
    let contents = lines.map(|line| &line.params()["update"]["content"]);
    contents
        .flat_map(|content| {
            content
                .as_array()
                .map_or(std::slice::from_ref(content), Vec::as_slice)
        })
        .filter_map(|block| block["text"].as_str())
        .collect()
}

/// Sixteen hexadecimal digits that no agent could know.
pub(super) fn token() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

/// An id that no session has, in the form of a UUID so that it is not refused for its form.
pub(super) fn unknown_id() -> String {
    format!("00000000-0000-4000-8000-{:.12}", token())
}
