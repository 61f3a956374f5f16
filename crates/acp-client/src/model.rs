//! A fold of one stream of events into all that a UI shows of its agents.

use std::collections::BTreeMap;

use acp_types::v1::{self, SessionId};
use serde::{Deserialize, Serialize};

use crate::{Conversation, Event, LinkState, QuestionId};

/// How many notices an agent keeps that belong to no session.
const MAX_NOTICES: usize = 100;

/// Every agent of an app, with its conversations and its open questions.
///
/// Give each agent a name with [`Connector::report_as`](crate::Connector::report_as), and pass every
/// event to [`apply`](Self::apply). Like a [`Conversation`], it does no I/O and serializes. Its
/// fields are for reading, and for removing what the app no longer shows.
///
/// ```no_run
/// use acp_client::{AgentEntry, Connector, Model, v1};
///
/// # async fn run() -> acp_client::Result<()> {
/// let (client, mut events) = acp_client::events();
/// let connector = Connector::new(v1::Implementation::new("my-app", "1.0.0"), client);
/// let mut agents = Vec::new();
/// for (name, entry) in AgentEntry::presets() {
///     agents.push(connector.clone().report_as(name).spawn(entry).await?);
/// }
///
/// let mut model = Model::new();
/// while let Some(event) = events.next().await {
///     if let Some(change) = model.apply(event) {
///         println!("redraw {:?} of {}", change.session_id, change.agent);
///     }
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Model {
    /// The agents by name.
    pub agents: BTreeMap<String, AgentState>,
}

/// One agent of a [`Model`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct AgentState {
    /// Its own name, its capabilities and its ways to sign in, once it has started.
    pub initialization: Option<v1::InitializeResponse>,
    /// Whether it can be reached.
    pub link: LinkState,
    /// Its sessions. A closed one stays until the app removes it.
    pub conversations: BTreeMap<SessionId, Conversation>,
    /// What it has sent for a session that is not open here. Only the latest such session is kept.
    pub stray: Option<Conversation>,
    /// What it waits for the user to answer, oldest first.
    pub questions: Vec<Question>,
    /// The last 100 reports of updates that were dropped and name no session. Take those that you
    /// have shown.
    pub notices: Vec<v1::Notice>,
}

/// An open question, to be answered through [`Answers`](crate::Answers). In JSON, `type` names the
/// variant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Question {
    /// Whether a tool call may run.
    #[non_exhaustive]
    Permission {
        /// What to answer it by.
        id: QuestionId,
        /// The options and the tool call. It may be little more than an id, for
        /// [`Conversation::tool_call`] to give the rest.
        request: Box<v1::RequestPermissionRequest>,
    },
    /// A form to fill in, or a page to visit.
    #[non_exhaustive]
    Elicitation {
        /// What to answer it by.
        id: QuestionId,
        /// The message, and the form or the URL.
        request: Box<v1::CreateElicitationRequest>,
    },
}

impl Question {
    /// What to answer it by.
    pub fn id(&self) -> QuestionId {
        let (Self::Permission { id, .. } | Self::Elicitation { id, .. }) = self;
        *id
    }
}

/// What an event changed in a [`Model`], so that a UI can redraw that alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelChange {
    /// Whose state changed.
    pub agent: String,
    /// The session or subagent whose conversation changed. `None` means the agent itself, and the
    /// link of each conversation.
    pub session_id: Option<SessionId>,
    /// The index of the one item that was added or changed. `None` means anything else.
    pub item: Option<usize>,
    /// Whether the agent's open questions changed.
    pub questions: bool,
}

impl Model {
    /// A model of no agent.
    pub fn new() -> Self {
        Self::default()
    }

    /// The conversation of a session or of a subagent, as a [`ModelChange`] names it.
    pub fn conversation(&self, agent: &str, id: &SessionId) -> Option<&Conversation> {
        let state = self.agents.get(agent)?;
        let mut all = state.conversations.values().chain(&state.stray);
        let stray = state.stray.as_ref().filter(|stray| stray.session_id == *id);
        (state.conversations.get(id)).or_else(|| all.find_map(|top| top.subagent(id)).or(stray))
    }

    /// Like [`conversation`](Self::conversation), for taking what has been shown.
    pub fn conversation_mut(&mut self, agent: &str, id: &SessionId) -> Option<&mut Conversation> {
        self.agents.get_mut(agent)?.top(id)?.part_mut(id)
    }

    /// Adds a conversation that the app has saved. It is closed until it is
    /// [reopened](crate::AgentConnection::reopen), and a turn that was running has ended.
    pub fn insert(&mut self, agent: impl Into<String>, mut saved: Conversation) {
        let state = self.agents.entry(agent.into()).or_default();
        saved.interrupt();
        (saved.closed, saved.link) = (true, state.link.clone());
        state.conversations.insert(saved.session_id.clone(), saved);
    }

    /// Folds in an event. `None` means that there is nothing to redraw.
    pub fn apply(&mut self, event: Event) -> Option<ModelChange> {
        let agent = event.agent().unwrap_or_default().to_owned();
        let state = match self.agents.get_mut(&agent) {
            Some(state) => state,
            None => self.agents.entry(agent.clone()).or_default(),
        };
        let questions = state.questions.len();
        let (session_id, item) = state.apply(event)?;
        Some(ModelChange {
            agent,
            session_id,
            item,
            questions: state.questions.len() != questions,
        })
    }
}

impl AgentState {
    /// The conversation at the top of the tree that `id` is in.
    fn top(&mut self, id: &SessionId) -> Option<&mut Conversation> {
        if self.conversations.contains_key(id) {
            return self.conversations.get_mut(id);
        }
        let mut all = self.conversations.values_mut().chain(&mut self.stray);
        all.find(|top| top.covers(id))
    }

    /// Returns the conversation and the item that changed.
    fn apply(&mut self, event: Event) -> Option<(Option<SessionId>, Option<usize>)> {
        let Some(id) = event.session_id().cloned() else {
            return self.apply_to_all(event).then_some((None, None));
        };
        match &event {
            Event::ElicitationRequested { .. } => {
                return self.apply_to_all(event).then_some((None, None));
            }
            Event::SessionOpened {
                saved_id: Some(saved),
                ..
            } => self.open(saved, &id),
            Event::SessionOpened { .. } | Event::ReplayStarted { .. } => self.open(&id, &id),
            Event::Update { .. }
            | Event::PermissionRequested { .. }
            | Event::UpdateDropped { .. }
                if self.top(&id).is_none() =>
            {
                self.stray = Some(Conversation::new(&id));
            }
            _ => {}
        }
        let is_question = matches!(event, Event::PermissionRequested { .. });
        if let Event::PermissionRequested { id, request, .. } = &event {
            let (id, request) = (*id, Box::new(request.clone()));
            self.questions.push(Question::Permission { id, request });
        }
        match self.top(&id).and_then(|top| top.apply_event(event)) {
            Some(change) => Some((Some(change.session_id), change.item)),
            None => is_question.then_some((None, None)),
        }
    }

    /// Files under `id` the conversation that it `continues`, or else an empty one.
    fn open(&mut self, continues: &SessionId, id: &SessionId) {
        let conversation = (self.conversations.remove(continues))
            .or_else(|| self.stray.take_if(|stray| stray.session_id == *continues))
            .unwrap_or_else(|| Conversation::new(continues));
        self.conversations.insert(id.clone(), conversation);
    }

    /// Folds in what is no one conversation's, and says whether that changed anything.
    fn apply_to_all(&mut self, event: Event) -> bool {
        self.link = match event.clone() {
            Event::Connected { initialization, .. } => {
                self.initialization = Some(*initialization);
                LinkState::Up
            }
            Event::LinkUp { .. } => LinkState::Up,
            Event::LinkDown { reason, .. } => LinkState::down(reason),
            Event::Disconnected { reason, .. } => LinkState::lost(reason),
            Event::ElicitationRequested { id, request, .. } => {
                let request = Box::new(request);
                self.questions.push(Question::Elicitation { id, request });
                return true;
            }
            Event::Withdrawn { id, .. } | Event::Answered { id, .. } => {
                self.questions.retain(|question| question.id() != id);
                return true;
            }
            Event::UpdateDropped { reason, .. } => {
                self.notices
                    .drain(..self.notices.len().saturating_sub(MAX_NOTICES - 1));
                self.notices.push(Conversation::dropped(&reason));
                return true;
            }
            _ => return false,
        };
        for conversation in self.conversations.values_mut() {
            conversation.apply_event(event.clone());
        }
        true
    }
}
