//! A client in the form of a stream, for UI loops.

mod answers;
mod queue;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use acp_types::{RpcError, v1};
use async_trait::async_trait;
use futures_core::Stream;
use tokio::sync::oneshot;

pub use self::answers::Answers;
use self::queue::{QUESTION_BUDGET, Question, Queue, UPDATE_BUDGET};
use crate::app::{form, permission};
use crate::event::event;
use crate::{Client, Context, Elicitations, Error, Event, QuestionId, Result};

/// Makes a [`Client`] that turns all that it is told into a stream of [`Event`]s.
///
/// Several agents can share a stream if each has [a name](crate::Connector::report_as). Keep polling
/// it: it is bounded, and a full one slows the agents.
/// So do not await a [`Turn`](crate::Turn) or a load in the loop that polls. Detach the
/// turn, and spawn a task for the load; their ends are events too.
///
/// ```no_run
/// use acp_client::{AgentEntry, Connector, Event, v1};
///
/// # async fn run(entry: AgentEntry) -> acp_client::Result<()> {
/// let (client, mut events) = acp_client::events();
/// let agent = Connector::new(v1::Implementation::new("my-app", "1.0.0"), client)
///     .spawn(entry)
///     .await?;
/// let session = agent.new_session(v1::NewSessionRequest::new("/home/me/project")).await?;
///
/// session.prompt("hello").detach()?;
/// while let Some(event) = events.next().await {
///     match event {
///         Event::Update { notification, repeat: false, .. } => println!("{notification:?}"),
///         Event::PermissionRequested { id, request, .. } => {
///             if let Some(option) = request.option(v1::PermissionOptionKind::RejectOnce) {
///                 events.answers().select(id, &option.option_id)?;
///             }
///         }
///         Event::TurnEnded { .. } => break,
///         _ => {}
///     }
/// }
/// # Ok(()) }
/// ```
pub fn events() -> (EventSender, Events) {
    let queue = Arc::new(Queue::default());
    (EventSender(Arc::new(Writer(queue.clone()))), Events(queue))
}

/// The stream from [`events`]. It ends once its sender and the connection have been dropped.
///
/// Dropping it never approves anything and never hangs the agent: updates are discarded,
/// permissions rejected and elicitations cancelled.
pub struct Events(Arc<Queue>);

impl Events {
    /// The next event. Dropping the future loses none, so it suits `select!`.
    pub async fn next(&mut self) -> Option<Event> {
        std::future::poll_fn(|cx| self.0.poll_next(cx)).await
    }

    /// The next event if one is ready, for a UI that draws frame by frame.
    pub fn try_next(&mut self) -> Option<Event> {
        self.0.pop(&mut self.0.state())
    }

    /// A handle for answering this stream's questions.
    pub fn answers(&self) -> Answers {
        Answers(self.0.clone())
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Event>> {
        self.0.poll_next(cx)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.0.drop_reader();
    }
}

/// The [`Client`] from [`events`]. It serves [`Elicitations`] too: register a clone for each mode.
#[derive(Clone)]
pub struct EventSender(Arc<Writer>);

struct Writer(Arc<Queue>);

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.drop_writers();
    }
}

impl EventSender {
    fn queue(&self) -> &Queue {
        &self.0.0
    }

    fn send(&self, event: Event, size: usize) -> impl Future<Output = ()> {
        let queue = self.queue();
        queue.with_room(UPDATE_BUDGET, move |state| state.push(event, size))
    }

    /// Returns the answer, or `None` if the stream is gone.
    async fn ask<T>(
        &self,
        cx: &Context,
        question: impl FnOnce(oneshot::Sender<T>) -> Question,
        event: impl FnOnce(QuestionId) -> Event,
    ) -> Option<T> {
        let (asker, answer) = oneshot::channel();
        let asked = self.queue().with_room(QUESTION_BUDGET, |state| {
            state.questions_asked += 1;
            let id = QuestionId(state.questions_asked);
            state.push(event(id), cx.size);
            (!state.reader_gone).then(|| {
                state.questions.insert(id, (cx.clone(), question(asker)));
                id
            })
        });
        // The library drops this future to withdraw the question.
        let _open = scopeguard::guard(asked.await?, |id| {
            let mut state = self.queue().state();
            if state.questions.remove(&id).is_some() {
                state.push(event!(cx.scope, Withdrawn { id }), 0);
            }
        });
        answer.await.ok()
    }
}

#[async_trait]
impl Client for EventSender {
    /// Spelled out, so that an update which finds room costs no boxed future.
    fn session_update<'a: 'future, 'future>(
        &'a self,
        cx: Context,
        notification: v1::SessionNotification,
    ) -> Pin<Box<dyn Future<Output = ()> + Send + 'future>> {
        let event = event!(
            cx.scope,
            Update {
                notification,
                replay: cx.is_replay(),
                repeat: cx.is_repeat(),
            }
        );
        let mut state = self.queue().state();
        if !state.has_room(UPDATE_BUDGET) {
            return Box::pin(self.send(event, cx.size));
        }
        state.push(event, cx.size);
        Box::pin(std::future::poll_fn(|_| Poll::Ready(())))
    }

    async fn request_permission(
        &self,
        cx: Context,
        request: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError> {
        use v1::RequestPermissionResponse as Response;

        let offered = permission::offered(&request);
        // Never "always": nobody has decided anything.
        let reject = request.option(v1::PermissionOptionKind::RejectOnce);
        let reject = reject.map(|option| option.option_id.clone());
        let answer = self.ask(
            &cx,
            |asker| Question::Permission { offered, asker },
            |id| event!(cx.scope, PermissionRequested { id, request }),
        );
        let unanswered = || reject.map_or_else(Response::cancelled, Response::selected);
        Ok(answer.await.unwrap_or_else(unanswered))
    }

    async fn turn_ended(&self, cx: Context, result: &Result<v1::PromptResponse>) {
        if let Some(session_id) = cx.session_id().cloned() {
            let result = result.clone();
            self.send(event!(cx.scope, TurnEnded { session_id, result }), 0)
                .await;
        }
    }

    async fn load_ended(&self, cx: Context, result: &Result<()>) {
        if let Some(session_id) = cx.session_id().cloned() {
            let event = event!(
                cx.scope,
                LoadEnded {
                    session_id,
                    result: result.clone(),
                    repeat: cx.is_repeat(),
                }
            );
            self.send(event, 0).await;
        }
    }

    async fn disconnected(&self, cx: Context, reason: &Error) {
        let reason = reason.clone();
        self.send(event!(cx.scope, Disconnected { reason }), 0)
            .await;
    }

    async fn event(&self, cx: Context, event: Event) {
        if cx.agent_name().is_some() || !matches!(event, Event::UpdateDropped { .. }) {
            // A small update can give rise to a large list of options.
            let size = match event {
                Event::SettingsChanged { .. } => {
                    serde_json::to_vec(&event).map_or(0, |json| json.len())
                }
                _ => cx.size,
            };
            self.send(event, size).await;
        }
    }
}

#[async_trait]
impl Elicitations for EventSender {
    async fn create_elicitation(
        &self,
        cx: Context,
        request: v1::CreateElicitationRequest,
    ) -> Result<v1::CreateElicitationResponse, RpcError> {
        let schema = form::schema(&request).map(Box::new);
        let answer = self.ask(
            &cx,
            |asker| Question::Elicitation { schema, asker },
            |id| event!(cx.scope, ElicitationRequested { id, request }),
        );
        Ok(answer
            .await
            .unwrap_or_else(v1::CreateElicitationResponse::cancel))
    }

    async fn complete_elicitation(
        &self,
        cx: Context,
        notification: v1::CompleteElicitationNotification,
    ) {
        self.send(event!(cx.scope, ElicitationCompleted { notification }), 0)
            .await;
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

impl fmt::Debug for EventSender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventSender").finish_non_exhaustive()
    }
}
