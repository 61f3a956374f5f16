//! Subagents: child sessions that a client can watch.
//!
//! The longer functions are inline so that only an agent which calls them compiles them.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use acp_types::v1::{self, Patch, StateUpdate, StopReason};

use super::{Admit, SessionHandle, paths, support};
use crate::session::Keep;
use crate::signal::Signal;
use crate::table::Reservation;
use crate::turn::Origin;
use crate::unwind::Lock;
use crate::{Error, Result, Turn, unique_id};

/// A child session that has been announced. It can be given one task after another.
///
/// ```
/// use acp_agent::{Result, Turn, unique_id, v1};
///
/// async fn investigate(turn: &Turn) -> Result<()> {
///     let announcement = v1::SubagentUpdate::new(unique_id()).title("Investigator");
///     let child = turn.session().subagent(announcement).await?;
///     turn.delegate(&child, "Find the flaky test", |turn| async move {
///         turn.say("It is `reconnects`.").await?;
///         Ok(v1::StopReason::EndTurn)
///     })
///     .await?;
///     Ok(())
/// }
/// ```
///
/// The protocol leaves these to the agent:
/// - Send a child's work through its own turn, and report only what you know of it. When you lose
///   sight of it, set its state to `unknown` by sending a `SubagentUpdate` on its parent.
/// - Bind a child by the limits that the user put on its parent, such as its mode.
/// - Announce the narrowest folders that are true, and report a change before relying on it.
/// - Report a child's model and the like with [`SessionHandle::set_config_options`].
/// - After a load or a resume, announce a child again, under its old id, to use it again.
#[derive(Clone)]
pub struct SubagentHandle {
    parent: SessionHandle,
    session: SessionHandle,
    /// Its share of the limit on sessions, which its first task takes over and gives back.
    room: Arc<Lock<Option<Reservation>>>,
}

impl std::fmt::Debug for SubagentHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SubagentHandle")
            .field("parent", &self.parent)
            .field("session", &self.session)
            .finish_non_exhaustive()
    }
}

impl SessionHandle {
    /// Announces a child of this session, under an id that no other session has. If its
    /// capabilities include `cancel`, the user can cancel its turns.
    ///
    /// If the client has no subagents this fails with
    /// [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported): do the work in the parent's turn.
    pub async fn subagent(&self, mut announcement: v1::SubagentUpdate) -> Result<SubagentHandle> {
        self.client().check(support::subagents)?;
        paths::of_subagent(self.cwd(), &mut announcement);
        let room = self.client().table().reserve()?;
        self.adopt(self.id(), &announcement.session_id)?;
        let child = self.session.child(&announcement);
        self.update(announcement).await?;
        Ok(SubagentHandle {
            parent: self.clone(),
            session: Self::new(child, self.client.clone()),
            room: Arc::new(Lock::new(Some(room))),
        })
    }

    /// Enters a subagent of this session or of one of its descendants.
    pub(crate) fn adopt(&self, parent: &v1::SessionId, child: &v1::SessionId) -> Result<()> {
        let family = &self.session.family;
        let mut parents = family.parents.lock();
        match parents.entry(child.clone()) {
            Entry::Occupied(known) if known.get() == parent => Ok(()),
            Entry::Vacant(unknown) if child != parent => {
                // Checked under this lock, so that the `Closer` sees every child in the table.
                drop(self.session.lock()?);
                self.client()
                    .table()
                    .add_child(child, self.session.outlet())?;
                unknown.insert(parent.clone());
                Ok(())
            }
            _ => Err(Error::misuse("A subagent keeps its one parent")),
        }
    }

    /// Checks that an update is about a child of this session, and follows its capabilities.
    pub(super) fn note_subagent(&self, update: &v1::SubagentUpdate) -> Result<()> {
        let child = &update.session_id;
        if self.session.family.parents.lock().get(child) != Some(self.id()) {
            let message = "This is no subagent of the session; announce it with `subagent`";
            return Err(Error::misuse(message));
        }
        let cancellable = match &update.capabilities {
            Patch::Keep => return Ok(()),
            Patch::Clear => false,
            Patch::Set(capabilities) => capabilities.cancel.is_some(),
        };
        self.client().table().set_cancellable(child, cancellable);
        Ok(())
    }

    /// Reports a subagent's state on its parent. For any other session, does nothing.
    fn report_state(&self, state: StateUpdate, admit: Admit<'_>) {
        if let Some(parent) = &self.session.parent {
            let parent = Self::new(parent.clone(), self.client.clone());
            let mut update = v1::SubagentUpdate::new(self.id().clone());
            update.state = Patch::Set(state);
            // This fails only when there is nobody left to tell.
            let _ = parent.send(update.into(), None, Keep::Regardless, admit);
        }
    }

    /// Reports that a subagent waits for the user, or that it runs again.
    pub(crate) fn report_waiting(&self, is_waiting: bool, admit: Admit<'_>) {
        let state = match is_waiting {
            true => StateUpdate::RequiresAction(v1::RequiresActionStateUpdate::default()),
            false => running(),
        };
        self.report_state(state, admit);
    }
}

impl SubagentHandle {
    /// The child's own session, with the folders that were announced.
    pub fn session(&self) -> &SessionHandle {
        &self.session
    }

    /// Like [`Turn::delegate`], for background work that no turn waits on. Closing the parent
    /// cancels it.
    pub async fn run<F>(
        &self,
        task: impl Into<v1::ContentBlock>,
        work: impl FnOnce(Turn) -> F,
    ) -> Result<StopReason>
    where
        F: Future<Output = Result<StopReason>>,
    {
        self.run_under(None, task.into(), work).await
    }

    pub(crate) async fn run_under<F>(
        &self,
        waiting: Option<&Signal>,
        task: v1::ContentBlock,
        work: impl FnOnce(Turn) -> F,
    ) -> Result<StopReason>
    where
        F: Future<Output = Result<StopReason>>,
    {
        self.session.room().await?;
        let stop = Arc::<Signal>::default();
        for leader in waiting
            .into_iter()
            .chain([&self.session.session.family.closing])
        {
            leader.lead(&stop);
        }
        if stop.is_tripped() {
            return Err(Error::cancelled());
        }
        let mut busy = Busy::begin(self, &stop)?;
        self.send_task(task)?;
        let running = Turn::start(self.session.clone(), stop.clone(), Origin::Delegated);
        let handler = |turn| async { work(turn).await.map(v1::PromptResponse::new) };
        let result = running.run(handler).await;
        if stop.is_tripped() {
            return Ok(StopReason::Cancelled);
        }
        let result = result.map(|response| response.stop_reason);
        busy.idle = match &result {
            Ok(reason) => idle(reason.clone()),
            Err(error) => idle(error.to_answer()),
        };
        result
    }

    /// Shows the task in both transcripts, each view pointing at the other.
    #[inline]
    fn send_task(&self, task: v1::ContentBlock) -> Result<()> {
        let (sent, received) = (v1::MessageId::from(unique_id()), unique_id().into());
        let mut outgoing = v1::SessionMessage::new(sent.clone());
        outgoing.sender_session_id = Patch::Set(self.parent.id().clone());
        outgoing.recipient_session_id = Patch::Set(self.session.id().clone());
        outgoing.content = Patch::Set(vec![task]);
        let mut incoming = outgoing.clone();
        incoming.message_id = received;
        incoming.sender_message_id = Patch::Set(sent);
        outgoing.recipient_message_id = Patch::Set(incoming.message_id.clone());

        let admit = &|| Ok(());
        self.parent.send(outgoing.into(), None, Keep::Yes, admit)?;
        self.session.send(incoming.into(), None, Keep::Yes, admit)?;
        self.session.report_state(running(), admit);
        Ok(())
    }
}

/// A subagent at work. Dropping it reports the subagent idle.
struct Busy<'a> {
    session: &'a SessionHandle,
    idle: v1::IdleStateUpdate,
    _room: Reservation,
}

impl<'a> Busy<'a> {
    #[inline]
    fn begin(subagent: &'a SubagentHandle, stop: &Arc<Signal>) -> Result<Self> {
        let session = &subagent.session;
        let table = session.client().table();
        let room = subagent.room.lock().take();
        let room = room.map_or_else(|| table.reserve(), Ok)?;
        table.begin_child_turn(session.id(), stop.clone())?;
        session.session.outlet().lock().count_subagent(true);
        Ok(Self {
            session,
            idle: idle(StopReason::Cancelled),
            _room: room,
        })
    }
}

impl Drop for Busy<'_> {
    #[inline]
    fn drop(&mut self) {
        let Self { session, idle, .. } = self;
        session.report_state(StateUpdate::Idle(std::mem::take(idle)), &|| Ok(()));
        // What a failed write leaves behind fails the next one, which has a caller to tell.
        let _ = session.session.outlet().lock().flush();
        session.client().table().end_child_turn(session.id());
        session.session.outlet().lock().count_subagent(false);
    }
}

fn running() -> StateUpdate {
    StateUpdate::Running(v1::RunningStateUpdate::default())
}

fn idle(reason: impl Into<v1::IdleStopReason>) -> v1::IdleStateUpdate {
    v1::IdleStateUpdate::new().stop_reason(reason)
}
