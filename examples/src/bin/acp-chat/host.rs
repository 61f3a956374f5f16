//! The loop over the agent's events: each goes into the model, and what changed there is drawn.

use std::collections::{HashMap, HashSet};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Context;

use acp_client::{Answers, Conversation, Event, Events, Model, Question, QuestionId, v1};
use anstyle::Style;
use tokio::task::AbortHandle;

use crate::args::Args;
use crate::elicitation;
use crate::keyboard::Keyboard;
use crate::permission::{self, Permissions};
use crate::screen::Screen;
use crate::view::{AGENT, View};

pub(crate) struct Host {
    pub(crate) screen: Arc<Screen>,
    pub(crate) keyboard: Keyboard,
    pub(crate) permissions: Permissions,
    pub(crate) answers: Answers,
    state: Mutex<State>,
}

pub(crate) struct State {
    events: Events,
    pub(crate) model: Model,
    pub(crate) view: View,
    /// The task that asks each of the model's questions.
    dialogs: HashMap<QuestionId, AbortHandle>,
}

impl Host {
    pub(crate) fn start(
        args: &Args,
        permissions: Permissions,
        screen: Arc<Screen>,
        events: Events,
    ) -> Arc<Self> {
        let host = Arc::new(Self {
            keyboard: Keyboard::new(screen.clone()),
            permissions,
            answers: events.answers(),
            state: Mutex::new(State {
                events,
                model: Model::new(),
                view: View::new(screen.clone(), args),
                dialogs: HashMap::new(),
            }),
            screen,
        });
        tokio::spawn(host.clone().take_events());
        host
    }

    async fn take_events(self: Arc<Self>) {
        // The lock is held only for each poll, since `catch_up` takes events too.
        let mut poll = |cx: &mut Context<'_>| {
            let events = &mut self.state().events;
            pin!(events.next()).poll(cx)
        };
        while let Some(event) = poll_fn(&mut poll).await {
            self.apply_burst(event);
            // Meanwhile the stream fills, and then the agent waits.
            if self.screen.is_behind() {
                self.screen.flush().await;
            }
        }
    }

    /// Draws as one the chunks of text that are waiting behind `first`.
    fn apply_burst(self: &Arc<Self>, mut first: Event) {
        let state = &mut self.state();
        let other = text_of(&mut first).and_then(|(message, text)| {
            loop {
                let mut next = state.events.try_next()?;
                match text_of(&mut next) {
                    Some((same, more)) if same == message => *text += more,
                    _ => break Some(next),
                }
            }
        });
        self.apply(state, first);
        other.into_iter().for_each(|next| self.apply(state, next));
    }

    /// Draws all that has happened so far, so that what is written next comes after it.
    pub(crate) fn catch_up(self: &Arc<Self>) {
        let state = &mut self.state();
        while let Some(event) = state.events.try_next() {
            self.apply(state, event);
        }
    }

    /// Tells of something that acp-chat has done for the agent.
    pub(crate) fn note(self: &Arc<Self>, style: Style, line: String) {
        // The agent decides how often this runs, so it must not get round a slow reader by it.
        if !self.screen.is_behind() {
            self.catch_up();
        }
        self.state().view.interject();
        self.screen.line(style, line);
    }

    fn apply(self: &Arc<Self>, state: &mut State, event: Event) {
        let Some(change) = state.model.apply(event) else {
            return;
        };
        if !change.questions {
            return state.view.draw(&mut state.model, &change);
        }
        let questions = &state.model.agents[AGENT].questions;
        let open: HashSet<_> = questions.iter().map(Question::id).collect();
        for (_, withdrawn) in state.dialogs.extract_if(|id, _| !open.contains(id)) {
            withdrawn.abort();
        }
        for question in questions {
            let ask = || tokio::spawn(self.clone().ask(question.clone())).abort_handle();
            state.dialogs.entry(question.id()).or_insert_with(ask);
        }
    }

    /// An answer can always race with a withdrawal, so its failure is no error.
    async fn ask(self: Arc<Self>, question: Question) {
        let _ = match question {
            Question::Permission { id, request, .. } => {
                let response = permission::decide(&self, &request).await;
                self.answers.answer_permission(id, response)
            }
            Question::Elicitation { id, request, .. } => {
                let response = elicitation::ask(&self, &request).await;
                let cancel = |_| {
                    self.answers
                        .answer_elicitation(id, v1::CreateElicitationResponse::cancel())
                };
                self.answers
                    .answer_elicitation(id, response)
                    .or_else(cancel)
            }
            _ => Ok(()),
        };
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads a session's conversation, if the model has it.
    pub(crate) fn read<T>(
        &self,
        id: &v1::SessionId,
        read: impl FnOnce(&Conversation) -> T,
    ) -> Option<T> {
        self.state().model.conversation(AGENT, id).map(read)
    }

    /// Who is asking, for a question's first line.
    pub(crate) fn asker(&self, session: Option<&v1::SessionId>) -> String {
        let state = self.state();
        let agent = state.model.agents.get(AGENT);
        let info = agent.and_then(|agent| agent.initialization.as_ref()?.agent_info.as_ref());
        let name = info.map_or("The agent", |info| {
            info.title.as_ref().unwrap_or(&info.name)
        });
        match session.and_then(|id| state.view.subagent_name(id)) {
            Some(subagent) => format!("{name}'s subagent {subagent}"),
            None => name.to_owned(),
        }
    }
}

type Message<'a> = (&'a v1::SessionId, &'a Option<v1::MessageId>);

/// The text of a live chunk of the agent's, with the session and the message that it belongs to.
/// One with an escape is left alone, so that how a split sequence shows does not depend on timing.
fn text_of(event: &mut Event) -> Option<(Message<'_>, &mut String)> {
    if let Event::Update {
        notification,
        replay: false,
        ..
    } = event
        && let v1::SessionUpdate::AgentMessageChunk(chunk) = &mut notification.update
        && let v1::ContentBlock::Text(block) = &mut chunk.content
        && !block.text.contains('\x1b')
    {
        return Some((
            (&notification.session_id, &chunk.message_id),
            &mut block.text,
        ));
    }
    None
}
