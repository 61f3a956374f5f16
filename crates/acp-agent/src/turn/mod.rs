//! One turn: from a prompt to its response.

mod compaction;
mod files;
mod permission;
mod snapshot;
mod terminal;
mod text;
mod tool;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use acp_peer::{Call, JsonRpcPeer};
use acp_types::v1::{self, SessionUpdate, StopReason};

pub use self::compaction::CompactionHandle;
pub use self::permission::Approval;
use self::snapshot::Snapshots;
pub use self::terminal::{TerminalHandle, TerminalOutcome};
pub(crate) use self::text::Templates;
pub use self::tool::ToolHandle;
use crate::elicitation::Scope;
use crate::session::Keep;
use crate::signal::Signal;
use crate::unwind::{Lock, isolate};
use crate::{Accepted, Elicitation, Error, ErrorKind, Result, SessionHandle, SubagentHandle};

/// A running turn, and everything that an agent does in one.
///
/// Nothing sent through a turn follows its response. Once it is cancelled, text and every wait on
/// the client fail with [`ErrorKind::Cancelled`], so `?` ends the handler; tool updates still
/// pass. It is cheap to clone into a task, where everything fails that way once the turn is over.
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
pub struct Turn(Arc<Shared>);

struct Shared {
    session: SessionHandle,
    /// Tripped by a cancel, and after the turn has ended.
    stop: Arc<Signal>,
    /// Set under the outlet's lock, so a sender that holds that lock and finds it unset is ahead
    /// of the response.
    over: AtomicBool,
    unfinished: Lock<BTreeSet<Unfinished>>,
    snapshots: Lock<Snapshots>,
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
        self.send(update.into(), None).await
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
        let answer = self.admit(|_| elicitation.send(session.client(), scope))?;
        self.wait_for_user(answer).await?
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
        let (session, meta) = (self.session(), meta.as_ref());
        if settles {
            self.peer().room().await?;
            session.send(update, meta, Keep::Yes, || self.check_not_over())
        } else {
            self.room().await?;
            session.send(update, meta, Keep::Yes, || self.check_running())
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
            room = self.peer().room() => Ok(room?),
            () = self.cancelled() => Err(Error::cancelled()),
        }
    }

    /// Lets `send` queue a request, ahead of the turn's response and only if it is not cancelled.
    fn admit<T>(&self, send: impl FnOnce(&JsonRpcPeer) -> Result<T>) -> Result<T> {
        let outlet = self.session().outlet();
        self.check_running()?;
        outlet.check_open()?;
        send(self.peer())
    }

    async fn call<R: acp_types::Request>(&self, request: R) -> Result<R::Response> {
        let call: Call<_> = self.admit(|peer| Ok(peer.request(request)))?;
        Ok(self.until_cancelled(call).await??)
    }

    /// Waits for the user's answer. One that comes after a cancel counts for nothing.
    async fn wait_for_user<T>(&self, answer: impl Future<Output = T>) -> Result<T> {
        let (session, running) = (self.session(), || self.check_running());
        let waiting = v1::StateUpdate::RequiresAction(v1::RequiresActionStateUpdate::default());
        session.report_state(waiting, running);
        let answer = self.until_cancelled(answer).await?;
        session.report_state(crate::session::running(), running);
        running().map(|()| answer)
    }

    /// Announces something that must be finished before the turn is.
    async fn begin(&self, item: Unfinished, update: SessionUpdate) -> Result<()> {
        self.room().await?;
        let mut unfinished = self.0.unfinished.lock();
        if unfinished.contains(&item) {
            return Err(Error::misuse("Two tool calls have the same id"));
        }
        let running = || self.check_running();
        self.session().send(update, None, Keep::Yes, running)?;
        unfinished.insert(item);
        Ok(())
    }

    /// Sends the last word on `item`, unless the turn's end already has.
    fn finish(&self, item: &Unfinished, update: SessionUpdate) -> Result<()> {
        let mut unfinished = self.0.unfinished.lock();
        if !unfinished.contains(item) {
            return self.check_not_over();
        }
        let session = self.session();
        session.send(update, None, Keep::Regardless, || Ok(()))?;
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

    pub(crate) fn start(session: SessionHandle, stop: Arc<Signal>) -> Running {
        Running(Self(Arc::new(Shared {
            session,
            stop,
            over: AtomicBool::new(false),
            unfinished: Lock::default(),
            snapshots: Lock::default(),
        })))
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

/// The library's hold on a turn. Dropping it ends the turn and wakes whatever still waits in it.
pub(crate) struct Running(Turn);

impl Running {
    /// Runs the handler until it returns or outstays a cancel, then ends the turn.
    pub(crate) async fn run<F>(&self, handler: impl FnOnce(Turn) -> F) -> Result<v1::PromptResponse>
    where
        F: Future<Output = Result<v1::PromptResponse>>,
    {
        let turn = &self.0;
        let outstayed = async {
            turn.cancelled().await;
            tokio::time::sleep(turn.session().client().table().limits().cancel_grace).await;
        };
        let handler = isolate(async {
            turn.check_running()?;
            handler(turn.clone()).await
        });
        // The timer goes first: a busy handler uses up the task's budget, and with none left a
        // timer never fires.
        let result = tokio::select! {
            biased;
            () = outstayed => Err(Error::cancelled()),
            result = handler => result,
        };
        self.end();
        result.or_else(|error| match error.kind() {
            ErrorKind::Cancelled => Ok(v1::PromptResponse::new(StopReason::Cancelled)),
            ErrorKind::Rejected => Ok(v1::PromptResponse::new(StopReason::EndTurn)),
            _ => Err(error),
        })
    }

    fn end(&self) {
        let turn = &self.0;
        if turn.is_over() {
            return;
        }
        let mut unfinished = turn.0.unfinished.lock();
        let outlet = turn.session().outlet();
        turn.0.over.store(true, Relaxed);
        drop(outlet);
        for item in std::mem::take(&mut *unfinished) {
            let update = turn.given_up(&item);
            let _ = turn
                .session()
                .send(update, None, Keep::Regardless, || Ok(()));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
        self.0.0.stop.trip();
    }
}
