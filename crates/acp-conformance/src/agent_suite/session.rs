//! Sessions and turns, as probes make them and remember them across restarts.

use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};

use super::{
    halt::{Blame, Step, skip},
    judge::Exchange,
    run::Run,
    workspace,
};
use crate::{Outcome, live::Line};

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
    /// A text of each prompt.
    pub(super) asked: Vec<String>,
    /// The agent's lines during those turns.
    pub(super) heard: Vec<Line>,
}

#[derive(Default)]
pub(super) struct Memory {
    pub(super) conversation: Option<Past>,
    pub(super) with_notices: Option<Past>,
    pub(super) with_subagents: Option<Past>,
    /// The ids of the sessions that were prompted, and so may be in the agent's store.
    pub(super) prompted: Vec<String>,
    /// Whether `session/new` was refused until the suite signed in.
    pub(super) sign_in_guards_sessions: bool,
    /// Whether the agent took an MCP server that holds the secret.
    pub(super) secret_planted: bool,
    /// Whether the busy prompt was seen to keep a turn open for long enough to be cancelled.
    pub(super) stays_busy: bool,
    /// Whether such a turn said nothing, so that waiting for it to speak is a waste of time.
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
        if !self.offers("sessionCapabilities.close") || self.has_failed("close.works") {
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

    /// Counts a prompt against the number that was announced.
    pub(super) fn spend_prompt(&mut self) -> Step {
        let Some(left) = self.prompts_left.checked_sub(1) else {
            return skip(NO_PROMPTS_LEFT);
        };
        self.prompts_left = left;
        self.link().prompted = true;
        Ok(())
    }

    /// Starts a turn of content `blocks`.
    pub(super) fn prompt_blocks(&mut self, session: &Session, blocks: Value) -> Step<Line> {
        self.spend_prompt()?;
        if !self.memory.prompted.contains(&session.id) {
            self.memory.prompted.push(session.id.clone());
        }
        let link = self.link();
        link.client.conduct.cancelled.remove(&session.id);
        Ok(link.request(
            "session/prompt",
            json!({"sessionId": session.id, "prompt": blocks}),
        ))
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
        self.spend_prompt()?;
        let answer = self.call("session/prompt", params).await?;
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
        let text = turn.request.params()["prompt"][0]["text"].as_str();
        Past {
            session: session.clone(),
            active_on: Some(self.connections),
            made_on: self.connections,
            asked: text.into_iter().map(str::to_owned).collect(),
            heard: self.link().since(&turn.request).to_vec(),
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
    [
        "user_message_chunk",
        "agent_message_chunk",
        "agent_thought_chunk",
        "tool_call",
        "tool_call_update",
    ]
    .iter()
    .any(|kind| is_update(line, session, kind))
}

/// The joined text of the chunks of `kind` for `session`.
pub(super) fn said(lines: &[Line], session: &str, kind: &str) -> String {
    let chunks = lines.iter().filter(|line| is_update(line, session, kind));
    chunks
        .filter_map(|line| line.params()["update"]["content"]["text"].as_str())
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
