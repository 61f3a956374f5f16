//! One turn: from a prompt to its response.

mod compaction;
mod files;
mod output;
mod permission;
mod running;
mod shown;
mod snapshot;
mod terminal;
mod text;
mod tool;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use acp_peer::{Call, JsonRpcPeer};
use acp_types::v1::{self, SessionUpdate, StopReason};

pub use self::compaction::CompactionHandle;
pub use self::permission::Approval;
pub(crate) use self::running::Origin;
use self::shown::Shown;
use self::snapshot::Snapshots;
pub use self::terminal::{TerminalHandle, TerminalOutcome};
pub use self::tool::ToolHandle;
use crate::elicitation::Scope;
use crate::journal::Voice;
use crate::session::{Answer, Asking, Chunk, Keep, Question};
use crate::signal::Signal;
use crate::unwind::Lock;
use crate::{
    Accepted, ClientConnection, Elicitation, Error, Result, SessionHandle, SubagentHandle,
};

/// A running turn, and everything that an agent does in one.
///
/// Nothing sent through a turn follows its response. Once it is cancelled, text and every wait on
/// the client fail with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled), so `?` ends the
/// handler; tool updates still pass. It is cheap to clone into a task, where everything fails that
/// way once the turn is over.
///
/// ```
/// use acp_agent::{Result, Turn, v1};
///
/// async fn count(turn: Turn) -> Result<v1::PromptResponse> {
///     for number in 1..=3 {
///         let pause = tokio::time::sleep(std::time::Duration::from_secs(1));
///         turn.until_cancelled(pause).await?;
///         turn.say(format!("{number} ")).await?;
///     }
///     Ok(v1::StopReason::EndTurn.into())
/// }
/// ```
#[derive(Clone)]
pub struct Turn(Arc<TurnState>);

struct TurnState {
    session: SessionHandle,
    /// Tripped by a cancel, and after the turn has ended.
    stop: Arc<Signal>,
    /// Set under the outlet's lock, so a sender that holds that lock and finds it unset is ahead
    /// of the response.
    over: AtomicBool,
    /// With each tool call, what it has yet to show.
    unfinished: Lock<BTreeMap<Unfinished, Option<Arc<Lock<Shown>>>>>,
    snapshots: Lock<Snapshots>,
    /// The message that text goes to, in a turn that no user's message sets apart from the last.
    message: Option<Lock<Option<(Voice, v1::MessageId)>>>,
    span: tracing::Span,
}

/// Something that the client shows as under way until it is told otherwise.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Unfinished {
    Tool(v1::ToolCallId),
    Compaction(v1::CompactionId),
}

impl Turn {
    /// The session, which outlives the turn.
    #[inline]
    pub fn session(&self) -> &SessionHandle {
        &self.0.session
    }

    /// Whether the turn is cancelled or over.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.stop.is_tripped() || self.is_over()
    }

    /// Waits until the turn is cancelled or over.
    pub async fn cancelled(&self) {
        self.0.stop.wait().await;
    }

    /// The `_meta` of the `session/cancel` that cancelled this turn, or the turn that delegated it.
    pub fn cancel_meta(&self) -> Option<&v1::Meta> {
        self.0.stop.meta()
    }

    /// Runs `work` unless the turn is cancelled first, in which case it is dropped.
    pub async fn until_cancelled<F: IntoFuture>(&self, work: F) -> Result<F::Output> {
        tokio::select! {
            biased;
            () = self.cancelled() => Err(refusal().await),
            output = work => Ok(output),
        }
    }

    /// Sends any update as part of this turn. See [`SessionHandle::update`] for the rules.
    ///
    /// After a cancel, only updates that settle things pass: those of tool calls, compactions,
    /// subagents and usage.
    pub async fn update(&self, update: impl Into<SessionUpdate>) -> Result<()> {
        let update = update.into();
        if let Some(chunk) = Chunk::of_update(self.session().id(), &update) {
            return self.stream(chunk.voice, chunk.message_id, chunk.text).await;
        }
        self.send(update, None).await
    }

    /// Like [`update`](Self::update), with `_meta` on the notification itself.
    pub async fn update_with_meta(
        &self,
        update: impl Into<SessionUpdate>,
        meta: v1::Meta,
    ) -> Result<()> {
        self.send(update.into(), Some(meta)).await
    }

    /// Asks the user to fill in a form or visit a page. See [`Elicitation`].
    pub async fn elicit(&self, elicitation: Elicitation) -> Result<Accepted> {
        let session = self.session();
        let scope = Scope::Session(session.id().clone());
        let request = Arc::new(elicitation.into_request(session.client(), scope)?);
        let question =
            Question::Elicitation(session.id().clone(), request.clone(), |to, request| {
                let call = crate::elicitation::send(&ClientConnection::of(to), request)?;
                Ok(Box::pin(async { Ok(Answer::Elicitation(call.await?)) }))
            });
        match self.ask(&question).await? {
            (Answer::Elicitation(response), client) => {
                Accepted::judge(client, &request.mode, response)
            }
            _ => Err(Error::rejected("The user gave no answer", None)),
        }
    }

    /// Gives a subagent a task, runs `work` as the subagent's turn, and waits for it.
    ///
    /// The task and the subagent's state are reported for you. Cancelling this turn cancels the
    /// subagent's. Cancelling only the subagent gives `Ok(StopReason::Cancelled)`, and this turn
    /// goes on.
    pub async fn delegate<F>(
        &self,
        subagent: &SubagentHandle,
        task: impl Into<v1::ContentBlock>,
        work: impl FnOnce(Turn) -> F,
    ) -> Result<StopReason>
    where
        F: Future<Output = Result<StopReason>>,
    {
        self.check_running()?;
        let stop = Some(&*self.0.stop);
        let result = subagent.run_under(stop, task.into(), work).await;
        self.check_running().and(result)
    }

    async fn send(&self, update: SessionUpdate, meta: Option<v1::Meta>) -> Result<()> {
        let settles = matches!(
            update,
            SessionUpdate::ToolCall(_)
                | SessionUpdate::ToolCallUpdate(_)
                | SessionUpdate::CompactionUpdate(_)
                | SessionUpdate::SubagentUpdate(_)
                | SessionUpdate::UsageUpdate(_)
        );
        let session = self.session();
        if settles {
            session.room().await?;
            session.send(update, meta, Keep::Yes, &|| self.check_not_over())
        } else {
            self.room().await?;
            session.send(update, meta, Keep::Yes, &|| self.check_running())
        }
    }

    /// Waits until the client has caught up, or the turn is cancelled.
    #[inline]
    async fn room(&self) -> Result<()> {
        if self.is_cancelled() {
            return Err(refusal().await);
        }
        tokio::select! {
            biased;
            room = self.session().room() => room,
            () = self.cancelled() => Err(Error::cancelled()),
        }
    }

    /// Lets `send` queue a request, ahead of the turn's response and only if it is not cancelled.
    fn admit<T>(&self, send: impl FnOnce(&JsonRpcPeer) -> Result<T>) -> Result<T> {
        let session = self.session();
        let audience = session.lock(|| self.check_running())?;
        session.session().check_opened()?;
        if !audience.has(session.link()) {
            return Err(ClientConnection::gone());
        }
        send(self.peer())
    }

    async fn call<R: acp_types::Request>(&self, request: R) -> Result<R::Response> {
        let call: Call<_> = self.admit(|peer| Ok(peer.request(request)))?;
        Ok(self.until_cancelled(call).await??)
    }

    /// Puts a question to the user, and gives the answer with the client that it came from. One
    /// that comes after a cancel counts for nothing.
    async fn ask(&self, question: &Question) -> Result<(Answer, ClientConnection)> {
        let (session, running) = (self.session(), || self.check_running());
        running()?;
        let (link, stop) = (session.link(), &self.0.stop);
        let asking = Asking::begin(session.session(), link, question, stop, &running)?;
        session.report_waiting(true, &running);
        let answer = self.until_cancelled(asking.answer(&running)).await?;
        session.report_waiting(false, &running);
        let (answer, from) = running().and(answer)?;
        Ok((answer, ClientConnection::of(from)))
    }

    /// Announces something that must be finished before the turn is.
    fn begin(
        &self,
        item: Unfinished,
        update: SessionUpdate,
        shown: Option<Arc<Lock<Shown>>>,
    ) -> Result<()> {
        let mut unfinished = self.0.unfinished.lock();
        if unfinished.contains_key(&item) {
            return Err(Error::misuse("Two tool calls have the same id"));
        }
        let running = || self.check_running();
        self.session().send(update, None, Keep::Yes, &running)?;
        unfinished.insert(item, shown);
        Ok(())
    }

    /// Sends the last word on `item`, unless the turn's end already has.
    fn finish(&self, item: &Unfinished, update: SessionUpdate) -> Result<()> {
        let mut unfinished = self.0.unfinished.lock();
        if !unfinished.contains_key(item) {
            return self.check_not_over();
        }
        let session = self.session();
        session.send(update, None, Keep::Regardless, &|| Ok(()))?;
        unfinished.remove(item);
        Ok(())
    }

    /// Marks `item` as given up, unless it is finished.
    fn abandon(&self, item: &Unfinished) {
        // This fails only when there is nobody left to tell.
        let _ = self.finish(item, self.given_up(item));
    }

    fn given_up(&self, item: &Unfinished) -> SessionUpdate {
        match item {
            Unfinished::Tool(id) => tool::status(id, v1::ToolCallStatus::Failed).into(),
            Unfinished::Compaction(id) => compaction::given_up(id, self.0.stop.is_tripped()).into(),
        }
    }

    #[inline]
    fn peer(&self) -> &JsonRpcPeer {
        self.session().client().peer()
    }

    #[inline]
    fn is_over(&self) -> bool {
        self.0.over.load(Relaxed)
    }

    #[inline]
    fn check_running(&self) -> Result<()> {
        match self.is_cancelled() {
            true => Err(Error::cancelled()),
            false => Ok(()),
        }
    }

    fn check_not_over(&self) -> Result<()> {
        match self.is_over() {
            true => Err(Error::cancelled()),
            false => Ok(()),
        }
    }
}

/// The error for a call in a cancelled turn. It yields now and then, so that a loop which ignores
/// the error can still be dropped.
async fn refusal() -> Error {
    tokio::task::coop::consume_budget().await;
    Error::cancelled()
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("session", self.session())
            .field("cancelled", &self.is_cancelled())
            .finish_non_exhaustive()
    }
}
