//! The journal of an open session: its buffer, and the lease that takes the buffer's batches.
//!
//! Handing a batch over takes microseconds and is done in place. What a store refuses stays in the
//! buffer and is tried again, so a full disk refuses new records and loses none. A task commits
//! whatever a store has only queued, and goes on trying through an outage.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use std::{any::Any, io};

use acp_types::v1::{self, MessageId, SessionId, SessionUpdate};
use async_trait::async_trait;
use serde_json::value::RawValue;
use tokio::runtime::Handle;

use super::buffer::Buffer;
use super::claim::Claim;
use super::contract::{Lease, SessionStore, StoreError};
use super::failure::{cannot_read, cannot_save};
use super::format::{Edit, Setting, Summary, Text};
use super::history;
use super::recovery::{Lists, Recovery};
use crate::error::{Error, ErrorKind, Result};
use crate::journal::{
    Journal, Page, Pending, Position, Reopening, Restored, Values, Voice, is_history,
};
use crate::note::Note;
use crate::unwind::Lock;

/// Past this many uncommitted bytes, a writer that can wait does so for a store that queues. For
/// any other store a commit starts early, so that less is left for the end of the turn.
const BACKLOG_BYTES: u64 = 2 << 20;
/// Past this many, a store's queue takes no more. It is two lines of the default limit.
const QUEUE_BYTES: u64 = 128 << 20;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Writer {
    this: Weak<Self>,
    store: Arc<dyn SessionStore>,
    /// Absent while a new session has no id yet.
    lease: OnceLock<(Arc<dyn Lease>, Handle)>,
    has_backlog: AtomicBool,
    state: Lock<State>,
}

struct State {
    buffer: Buffer,
    /// Keeps the lease from being released until the journal closes.
    claim: Option<Arc<Claim>>,
    is_closed: bool,
    committed: u64,
    is_committing: bool,
    /// Why the queue could not be committed, until it has been.
    outage: Option<String>,
    /// The agent's own lists. One that the agent has taken is `None`.
    lists: Lists,
}

impl Writer {
    pub(super) fn draft(store: Arc<dyn SessionStore>, summary: Summary) -> Arc<Self> {
        Self::new(store, Buffer::new(summary, 0), Lists::new())
    }

    /// Goes on with a session whose records have all been checked.
    pub(super) fn restore(
        store: Arc<dyn SessionStore>,
        claim: Arc<Claim>,
        recovery: Recovery,
    ) -> Option<Restored> {
        let summary = recovery.summary?;
        let value = |setting: &Setting| match setting.clone() {
            Setting::Boolean(on) => v1::SessionConfigOptionValue::from(on),
            Setting::Select(id) => id.into(),
        };
        let options = summary.options.iter();
        let options = options.map(|(id, it)| (id.clone(), value(it))).collect();
        let journal = Self::new(store, Buffer::new(summary, recovery.end), recovery.lists);
        journal.hold(claim);
        Some(Restored {
            journal,
            options,
            subagents: recovery.subagents,
            prompt_keys: recovery.prompt_keys,
            endings: Vec::from_iter(recovery.interrupted.endings().into_iter().map(Note::new)),
        })
    }

    fn new(store: Arc<dyn SessionStore>, buffer: Buffer, lists: Lists) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            store,
            lease: OnceLock::new(),
            has_backlog: AtomicBool::new(false),
            state: Lock::new(State {
                committed: buffer.handed_over(),
                buffer,
                claim: None,
                is_closed: false,
                is_committing: false,
                outage: None,
                lists,
            }),
        })
    }

    pub(super) fn of(journal: &dyn Journal) -> Arc<Self> {
        let writer = (journal as &dyn Any).downcast_ref::<Self>();
        writer.expect("there is one kind of journal").shared()
    }

    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("it is borrowed from an `Arc`")
    }

    fn hold(&self, claim: Arc<Claim>) {
        let lease = (claim.lease.clone(), claim.runtime.clone());
        self.lease.get_or_init(|| lease);
        let mut state = self.state.lock();
        state.claim = Some(claim).filter(|_| !state.is_closed);
    }

    /// Keeps the lease for another reader, and commits all that there is to read.
    pub(super) async fn share(&self) -> Result<(Arc<Claim>, u64)> {
        let claim = self.state.lock().claim.clone().ok_or_else(closed)?;
        self.commit().await?;
        Ok((claim, self.state.lock().committed))
    }

    pub(super) fn take_list(&self, name: &str) -> Result<Vec<Box<RawValue>>> {
        let list = self.state.lock().lists.insert(name.to_owned(), None);
        let taken = || Error::misuse(format!("The saved list `{name}` was already taken"));
        list.unwrap_or(Some(Vec::new())).ok_or_else(taken)
    }

    pub(super) fn record_edit(&self, edit: &Edit<'_>) -> Result<()> {
        let mut state = self.state.lock();
        self.make_room(&mut state)?;
        Ok(state.buffer.add_edit(edit)?)
    }

    #[inline]
    fn make_room(&self, state: &mut State) -> Result<()> {
        if state.is_closed {
            return Err(closed());
        }
        match state.buffer.is_full() {
            true => self.flush_locked(state),
            false => Ok(()),
        }
    }

    /// Hands the buffer over, and reports an outage that keeps it from going further.
    fn flush_locked(&self, state: &mut State) -> Result<()> {
        self.hand_over(state)?;
        self.commit_soon(state);
        state.outage.clone().map(Error::failed).map_or(Ok(()), Err)
    }

    fn hand_over(&self, state: &mut State) -> Result<()> {
        let Some((lease, _)) = self.lease.get() else {
            return Ok(());
        };
        let is_full = lease.queues() && state.uncommitted() > QUEUE_BYTES;
        let handed = state.buffer.hand_over(|batch| match is_full {
            true => Err(io::Error::other("over 128 MiB are waiting for the store").into()),
            false => lease.append(batch),
        });
        handed.map_err(cannot_save)
    }

    /// Starts the task that commits in the background, if it has work and is not running.
    fn commit_soon(&self, state: &mut State) {
        let Some((lease, runtime)) = self.lease.get() else {
            return;
        };
        self.note_backlog(state, &**lease);
        if !state.wants_commit(&**lease) || std::mem::replace(&mut state.is_committing, true) {
            return;
        }
        let (writer, lease) = (self.this.clone(), lease.clone());
        runtime.spawn(async move {
            while let Some(writer) = writer.upgrade() {
                let outcome = writer.commit_handed_over().await;
                {
                    let mut state = writer.state.lock();
                    let may_retry = outcome.is_ok() || state.outage.is_some();
                    state.is_committing = may_retry && state.wants_commit(&*lease);
                    if !state.is_committing {
                        return;
                    }
                }
                if outcome.is_err() {
                    drop(writer);
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        });
    }

    async fn commit_handed_over(&self) -> Result<()> {
        let Some((lease, _)) = self.lease.get() else {
            return Ok(());
        };
        let end = self.state.lock().buffer.handed_over();
        let outcome = lease.commit().await;
        let may_pass = lease.queues() && !matches!(outcome, Err(StoreError::Lost));
        let outcome = outcome.map_err(cannot_save);

        let mut state = self.state.lock();
        if outcome.is_ok() {
            state.committed = state.committed.max(end);
        }
        let failure = outcome.as_ref().err();
        let failure = failure.filter(|_| may_pass && state.committed < end);
        state.outage = failure.map(|it| it.to_answer().message().to_owned());
        self.note_backlog(&state, &**lease);
        outcome
    }

    fn note_backlog(&self, state: &State, lease: &dyn Lease) {
        let is_behind = lease.queues() && state.uncommitted() > BACKLOG_BYTES;
        let has_backlog = !state.is_closed && (is_behind || state.outage.is_some());
        self.has_backlog.store(has_backlog, Relaxed);
    }

    /// Refuses further records, and hands over the last ones.
    fn stop(&self) -> (Option<Arc<Claim>>, Result<()>) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.has_backlog.store(false, Relaxed);
        let claim = state.claim.take();
        state.buffer.settle();
        let handed = claim.as_ref().map(|_| self.hand_over(&mut state));
        (claim, handed.unwrap_or(Ok(())))
    }
}

impl State {
    fn uncommitted(&self) -> u64 {
        self.buffer.handed_over() - self.committed
    }

    fn wants_commit(&self, lease: &dyn Lease) -> bool {
        let allowed = if lease.queues() { 0 } else { BACKLOG_BYTES };
        !self.is_closed && self.uncommitted() > allowed
    }
}

#[async_trait]
impl Journal for Writer {
    async fn begin(&self, id: &SessionId) -> Result<()> {
        let owner = self.state.lock().buffer.summary().owner.clone();
        let lease = self.store.create(owner.as_deref(), id).await;
        let claim = Claim::new(lease.map_err(cannot_save)?);
        let queues = claim.lease.queues();
        let begun = async {
            self.state.lock().buffer.begin(id)?;
            self.hold(claim);
            self.hand_over(&mut self.state.lock())?;
            match queues {
                true => self.commit_handed_over().await,
                false => Ok(()),
            }
        };
        let begun = begun.await;
        if begun.is_err() {
            if let (Some(claim), _) = self.stop() {
                claim.release().await;
            }
            let _ = self.store.delete(owner.as_deref(), id).await;
        }
        begun
    }

    #[inline]
    fn backlog(&self) -> Option<Pending<'static, ()>> {
        let writer = self.has_backlog.load(Relaxed).then(|| self.shared())?;
        Some(Box::pin(async move { writer.commit_handed_over().await }))
    }

    fn check_room(&self) -> Result<()> {
        self.make_room(&mut self.state.lock())
    }

    fn record(&self, session: &SessionId, update: &SessionUpdate, meta: Option<&v1::Meta>) {
        let mut state = self.state.lock();
        if is_history(update) && !state.is_closed {
            state.buffer.add_update(session, update, meta);
        }
    }

    fn record_text(
        &self,
        session: &SessionId,
        voice: Voice,
        message_id: Option<&MessageId>,
        text: &str,
    ) -> Result<()> {
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(closed());
        }
        state.buffer.add_text(Text {
            session: session.as_str().into(),
            voice,
            message_id: message_id.map(|id| id.as_str().into()),
            text: text.into(),
        });
        Ok(())
    }

    fn record_prompt(
        &self,
        prompt: &[v1::ContentBlock],
        message_id: &MessageId,
        key: Option<&str>,
    ) -> Result<()> {
        let mut state = self.state.lock();
        let lease = state.claim.as_ref().ok_or_else(closed)?.lease.clone();
        // An earlier failure refuses the turn before it has cost anything.
        self.flush_locked(&mut state)?;
        let buffer = &mut state.buffer;
        let handed = buffer.hand_over_prompt(prompt, message_id, key, |it| lease.append(it));
        self.commit_soon(&mut state);
        handed.map_err(cannot_save)
    }

    fn record_options(&self, values: Values) {
        let settings = values.into_iter().filter_map(|(id, value)| {
            let setting = match value {
                v1::SessionConfigOptionValue::Boolean(on) => Setting::Boolean(on),
                value => Setting::Select(value.as_value_id()?.to_string()),
            };
            Some((id, setting))
        });
        let buffer = &mut self.state.lock().buffer;
        buffer.edit_summary(|summary| summary.options = settings.collect());
    }

    fn record_folders(&self, cwd: &Path, additional: &[PathBuf]) {
        self.state.lock().buffer.edit_summary(|summary| {
            summary.cwd = cwd.to_owned();
            summary.additional_directories = additional.to_vec();
        });
    }

    fn flush(&self) -> Result<()> {
        let mut state = self.state.lock();
        match state.is_closed {
            true => Ok(()),
            false => self.flush_locked(&mut state),
        }
    }

    async fn commit(&self) -> Result<()> {
        // The queue may have no room for the rest until it is committed.
        if let Some(backlog) = self.backlog() {
            backlog.await?;
        }
        {
            let mut state = self.state.lock();
            if state.is_closed {
                let is_saved = state.buffer.end() == state.committed;
                return if is_saved { Ok(()) } else { Err(closed()) };
            }
            state.buffer.settle();
            self.hand_over(&mut state)?;
            state.buffer.shrink();
        }
        /// Leaves the queue to the background if the commit fails or is dropped.
        struct Retry<'a>(&'a Writer);
        impl Drop for Retry<'_> {
            fn drop(&mut self) {
                self.0.commit_soon(&mut self.0.state.lock());
            }
        }
        let _retry = Retry(self);
        self.commit_handed_over().await
    }

    fn position(&self) -> Position {
        Position(self.state.lock().buffer.end())
    }

    async fn read(&self, from: Position, to: Position) -> Result<Page> {
        let (stored, committed) = {
            let state = self.state.lock();
            if let Some(lines) = state.buffer.lines_from(from.0) {
                return Ok(history::page(lines, from, to));
            }
            (state.buffer.handed_over().min(to.0), state.committed)
        };
        let (lease, _) = self.lease.get().ok_or_else(closed)?;
        if lease.queues() && committed < stored {
            self.commit_handed_over().await?;
        }
        history::read(&**lease, from, to).await.map_err(cannot_read)
    }

    fn unwritten(&self) -> Vec<Note> {
        self.state.lock().buffer.unwritten()
    }

    async fn lost(&self) {
        if let Some((lease, _)) = self.lease.get() {
            lease.lost().await;
            if !self.state.lock().is_closed {
                return;
            }
        }
        std::future::pending().await
    }

    async fn reopen(&self) -> Result<Box<dyn Reopening>> {
        let (claim, _) = self.share().await?;
        let mut recovery = Recovery::default();
        recovery.read_on(&*claim.lease, u64::MAX).await?;
        let earlier = self.shared();
        Ok(Box::new(Checked {
            earlier,
            claim,
            recovery,
        }))
    }

    async fn close(&self) -> Result<()> {
        let (claim, handed) = self.stop();
        let Some(claim) = claim else {
            return Ok(());
        };
        let committed = self.commit_handed_over().await;
        claim.release().await;
        handed.and(committed)
    }

    fn abandon(&self) {
        if self.stop().1.is_err() {
            tracing::warn!("a session closed with records that could not be saved");
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.abandon();
    }
}

/// A session whose records were sound when its earlier journal was last committed.
struct Checked {
    earlier: Arc<Writer>,
    claim: Arc<Claim>,
    recovery: Recovery,
}

#[async_trait]
impl Reopening for Checked {
    async fn finish(mut self: Box<Self>) -> Result<Restored> {
        let earlier = self.earlier;
        let _ = earlier.stop();
        earlier.hand_over(&mut earlier.state.lock())?;
        earlier.commit_handed_over().await?;
        self.recovery.read_on(&*self.claim.lease, u64::MAX).await?;
        let restored = Writer::restore(earlier.store.clone(), self.claim, self.recovery);
        restored.ok_or_else(|| cannot_read(StoreError::NotFound))
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "The session is closed")
}
