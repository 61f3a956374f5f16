//! What a client of version 2 is shown of a session: states around its work, and an id for every
//! message.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use acp_types::Request;
use acp_types::v1::{self, Patch, SessionUpdate, StateUpdate};
use serde_json::{Value, json};

use super::json::without_nulls;
use super::rewrite;
use crate::journal::{Pending, Voice};
use crate::link::fit;
use crate::link::requests::{Link, Wanted};
use crate::link::view::View;
use crate::session::options::{Options, OptionsChanged};
use crate::session::{
    Answer, Chunk, Newcomer, Outcome, Outlet, Question, TurnEvent, Update, Viewer,
};
use crate::setup::Opening;
use crate::{Result, unique_id};

pub(super) struct StateView {
    view: View,
    opening: Opening,
    state: State,
    /// Until the response, states are noted and not sent.
    is_open: bool,
    /// There while history is being sent.
    replay: Option<Replay>,
    own_messages: Messages,
    /// The subagents that the client has been told of.
    subagents: HashMap<v1::SessionId, Messages>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    Running,
    RequiresAction,
}

#[derive(Default)]
struct Replay {
    /// The messages that have been cleared, so that their chunks add to nothing older.
    primed: HashSet<(v1::SessionId, Speaker, v1::MessageId)>,
    /// Each subagent, in the order of their announcements.
    subagents: Vec<v1::SessionId>,
    /// The parent and the last state of those that are at work.
    busy: HashMap<v1::SessionId, (v1::SessionId, StateUpdate)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Speaker {
    User,
    Agent(Voice),
}

/// Names the runs of chunks that have no id, by counting them from the last message that the session
/// was sent. A replay therefore gives them the names that they had live.
struct Messages {
    anchor: v1::MessageId,
    count: u64,
    run: Option<(Speaker, v1::MessageId)>,
}

impl Messages {
    fn after(anchor: v1::MessageId) -> Self {
        Self {
            anchor,
            count: 0,
            run: None,
        }
    }

    #[inline]
    fn id(&mut self, speaker: Speaker) -> &v1::MessageId {
        self.run.take_if(|(last, _)| *last != speaker);
        let (_, id) = self.run.get_or_insert_with(|| {
            self.count += 1;
            (speaker, format!("{}.{}", self.anchor, self.count).into())
        });
        id
    }

    fn follow(&mut self, message: &v1::MessageId) {
        if self.anchor != *message {
            *self = Self::after(message.clone());
        }
    }
}

impl StateView {
    pub(super) fn new(link: &Link, wanted: &Wanted) -> Self {
        let anchor = match (&wanted.id, wanted.opening) {
            (Some(session), Opening::Load) => session.as_str().into(),
            _ => unique_id().into(),
        };
        Self {
            view: View::new(link, wanted),
            opening: wanted.opening,
            state: State::Idle,
            is_open: false,
            replay: (wanted.opening == Opening::Load).then(Replay::default),
            own_messages: Messages::after(anchor),
            subagents: HashMap::new(),
        }
    }

    fn messages(&mut self, session: &v1::SessionId) -> &mut Messages {
        self.subagents
            .get_mut(session)
            .unwrap_or(&mut self.own_messages)
    }

    fn send_state(&self, session: &v1::SessionId, mut state: Value) {
        state["sessionUpdate"] = "state_update".into();
        // This fails only when the client has gone.
        let _ = self.view.send(session, state, None);
    }

    fn enter(&mut self, session: &v1::SessionId, state: State) {
        self.state = state;
        let name = match state {
            _ if !self.is_open => return,
            State::Idle => "idle",
            State::Running => "running",
            State::RequiresAction => "requires_action",
        };
        self.send_state(session, json!({ "state": name }));
    }

    /// A handler that works on while it has a question open is not blocked after all.
    #[inline]
    fn note_progress(&mut self, session: &v1::SessionId) {
        if self.state == State::RequiresAction && self.view.session.as_ref() == Some(session) {
            self.enter(session, State::Running);
        }
    }

    /// The id of a chunk's message, which is first cleared if this is a replay.
    fn message_of(
        &mut self,
        session: &v1::SessionId,
        speaker: Speaker,
        given: Option<&v1::MessageId>,
    ) -> Result<v1::MessageId> {
        let messages = self.messages(session);
        let id = match given {
            None => messages.id(speaker).clone(),
            Some(id) => {
                messages.run = None;
                if speaker == Speaker::User {
                    messages.follow(id);
                }
                id.clone()
            }
        };
        if let Some(replay) = &mut self.replay
            && replay.primed.insert((session.clone(), speaker, id.clone()))
        {
            let tag = match speaker {
                Speaker::User => "user_message",
                Speaker::Agent(Voice::Message) => "agent_message",
                Speaker::Agent(Voice::Thought) => "agent_thought",
            };
            let primer = json!({ "sessionUpdate": tag, "messageId": id, "content": [] });
            self.view.send(session, primer, None)?;
        }
        Ok(id)
    }

    /// A subagent reports its own state, and its parent mirrors it. History has no states.
    fn subagent(&mut self, note: Update<'_>, update: &v1::SubagentUpdate) -> Result<()> {
        let (child, mut bare) = (&update.session_id, update.clone());
        let state = std::mem::replace(&mut bare.state, Patch::Keep);
        let is_new = !self.subagents.contains_key(child);
        if is_new {
            self.subagents
                .insert(child.clone(), Messages::after(unique_id().into()));
        }
        let send = |update: &v1::SubagentUpdate| {
            let update = SessionUpdate::from(update.clone());
            self.view.send(note.session_id, update, note.meta)
        };
        if let Some(replay) = &mut self.replay {
            replay.subagents.extend(is_new.then(|| child.clone()));
            match state {
                Patch::Keep => {}
                Patch::Set(StateUpdate::Idle(_)) | Patch::Clear => drop(replay.busy.remove(child)),
                Patch::Set(state) => {
                    replay
                        .busy
                        .insert(child.clone(), (note.session_id.clone(), state));
                }
            }
            let says_more = bare != v1::SubagentUpdate::new(child.clone());
            return if is_new || says_more {
                send(&bare)
            } else {
                Ok(())
            };
        }
        if let Patch::Set(state) = state {
            if is_new {
                send(&bare)?;
            }
            self.send_state(child, json!(state));
        }
        send(update)
    }
}

impl Viewer for StateView {
    #[inline]
    fn chunk(&mut self, chunk: &Chunk<'_>) -> Result<()> {
        if chunk.text.is_empty() {
            return Ok(());
        }
        self.note_progress(chunk.session);
        // The hot path, which borrows the id.
        if let (None, None) = (chunk.message_id, &self.replay) {
            let messages = self.subagents.get_mut(chunk.session);
            let messages = messages.unwrap_or(&mut self.own_messages);
            let message_id = Some(messages.id(Speaker::Agent(chunk.voice)));
            return self.view.chunk(&Chunk {
                message_id,
                ..*chunk
            });
        }
        let id = self.message_of(chunk.session, Speaker::Agent(chunk.voice), chunk.message_id)?;
        let message_id = Some(&id);
        self.view.chunk(&Chunk {
            message_id,
            ..*chunk
        })
    }

    fn update(&mut self, note: Update<'_>, _: bool) -> Result<()> {
        let session = note.session_id;
        // A prompt's echo is owed even if it is empty.
        let is_echo = matches!(note.update, SessionUpdate::UserMessageChunk(_));
        let fitted = fit::update(self.view.client.capabilities(), note.update, false);
        let Some(update) = fitted.as_deref().or(is_echo.then_some(note.update)) else {
            return Ok(());
        };
        let chunk = match update {
            SessionUpdate::SubagentUpdate(child) => return self.subagent(note, child),
            SessionUpdate::UserMessageChunk(chunk) => Some((Speaker::User, chunk)),
            SessionUpdate::AgentMessageChunk(chunk) => {
                Some((Speaker::Agent(Voice::Message), chunk))
            }
            SessionUpdate::AgentThoughtChunk(chunk) => {
                Some((Speaker::Agent(Voice::Thought), chunk))
            }
            SessionUpdate::ToolCall(_) => {
                self.messages(session).run = None;
                None
            }
            SessionUpdate::SessionMessage(message) => {
                self.messages(session).follow(&message.message_id);
                None
            }
            _ => None,
        };
        let Some(mut written) = rewrite::update(update)? else {
            return Ok(());
        };
        if chunk.is_some()
            || matches!(
                update.tag(),
                "tool_call" | "tool_call_update" | "plan_update"
            )
        {
            self.note_progress(session);
        }
        if let Some((speaker, chunk)) = chunk {
            let id = self.message_of(session, speaker, chunk.message_id.as_ref())?;
            written["messageId"] = id.as_str().into();
        }
        self.view.send(session, written, note.meta)
    }

    fn options(&mut self, change: &OptionsChanged) -> Result<()> {
        let Some(options) = self.view.changed_options(change) else {
            return Ok(());
        };
        let update = without_nulls(json!({
            "sessionUpdate": "config_option_update",
            "configOptions": rewrite::options(&options),
            "_meta": change.meta,
        }));
        self.view.send(&change.session, update, None)
    }

    fn turn(&mut self, session: &v1::SessionId, event: &TurnEvent, own: bool) {
        match (event, self.state) {
            (TurnEvent::Started, _) | (TurnEvent::Waiting(false), State::RequiresAction) => {
                self.enter(session, State::Running);
            }
            (TurnEvent::Waiting(true), State::Running) => {
                self.enter(session, State::RequiresAction)
            }
            (TurnEvent::Waiting(_), _) => {}
            (TurnEvent::Cancelled, _) => self.view.turn(session, event, own),
            (TurnEvent::Ended(outcome), _) => {
                (self.state, self.own_messages.run) = (State::Idle, None);
                self.send_state(session, idle(outcome));
            }
        }
    }

    fn replayed(&mut self, session: &v1::SessionId) {
        let Some(mut replay) = self.replay.take() else {
            return;
        };
        for replayed in replay.subagents.iter().rev().chain([session]) {
            let _ = self.view.send(
                replayed,
                json!({ "sessionUpdate": "replay_complete" }),
                None,
            );
        }
        for child in &replay.subagents {
            if let Some((parent, state)) = replay.busy.remove(child) {
                let mut update = v1::SubagentUpdate::new(child.clone());
                update.state = Patch::Set(state);
                let note = v1::SessionNotification::new(parent, update);
                let _ = self.update(Update::of(&note), false);
            }
        }
    }

    fn opened(&mut self, session: &v1::SessionId, options: &Options) {
        self.view.opened(session, options);
        self.is_open = true;
        if matches!(self.opening, Opening::Load | Opening::Resume) {
            self.enter(session, self.state);
        }
    }

    fn echoes(&self) -> bool {
        true
    }

    fn can_ask(&self, question: &Question) -> bool {
        self.view.can_ask(question)
    }

    fn ask_permission(
        &self,
        request: &v1::RequestPermissionRequest,
        _: bool,
    ) -> Result<Pending<'static, Answer>> {
        let client = &self.view.client;
        let call = fit::tool_update(client.capabilities(), &request.tool_call, false);
        let params = without_nulls(json!({
            "sessionId": request.session_id,
            "title": call.title.as_deref().unwrap_or_default(),
            "subject": { "type": "tool_call", "toolCall": rewrite::tool(&call)? },
            "options": request.options,
            "_meta": request.meta,
        }));
        let method = v1::RequestPermissionRequest::METHOD;
        let call = client.peer().prepare_untyped(method, &params).send()?;
        Ok(Box::pin(async {
            let response: v1::RequestPermissionResponse = call.await?;
            Ok(match response.outcome {
                v1::RequestPermissionOutcome::Cancelled(_) => Answer::Dismissed,
                _ => Answer::Permission(response),
            })
        }))
    }

    fn disconnect(&self, reason: &'static str) {
        self.view.disconnect(reason);
    }
}

impl Newcomer for StateView {
    fn seated(&mut self, outlet: &Arc<Outlet>) -> bool {
        self.view.seated(outlet)
    }
}

/// The state after a turn. It takes over the fields of the response, such as the draft `usage`.
fn idle(outcome: &Outcome) -> Value {
    let mut idle = match outcome {
        Ok(response) => json!(response),
        Err(error) => json!({ "stopReason": "error", "error": error }),
    };
    idle["state"] = "idle".into();
    idle
}
