//! A session's running turn, as its viewers hear of it.

use std::cell::LazyCell;
use std::sync::Arc;

use acp_types::v1;

use super::outlet::{Audience, Outlet};
use super::progress::RunningTurn;
use super::recipient::{LinkId, Recipient};
use super::seat::{Cut, Item};
use super::viewer::{Outcome, TurnEvent};
use crate::journal::Position;
use crate::note::{Note, note};
use crate::signal::Signal;
use crate::{Error, Result};

/// The user's message that starts a turn.
pub(crate) struct Prompt<'a> {
    pub(crate) from: Arc<dyn Recipient>,
    pub(crate) content: &'a [v1::ContentBlock],
    /// The client's name for this prompt, under which it may send it again.
    pub(crate) key: Option<&'a str>,
}

/// Answers a prompt as soon as it has joined the conversation, or has failed to.
pub(crate) type Inserted = Box<dyn FnOnce(Result<v1::MessageId, acp_types::RpcError>) + Send>;

/// A turn that the viewers have been told of. Dropping it tells them that it was cancelled.
pub(crate) struct Underway {
    outlet: Arc<Outlet>,
    outcome: Option<Outcome>,
}

impl Underway {
    pub(crate) fn outlet(&self) -> Arc<Outlet> {
        self.outlet.clone()
    }

    pub(crate) fn end(mut self, outcome: Outcome) {
        self.outcome = Some(outcome);
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        let outcome = self.outcome.take();
        let outcome = outcome.unwrap_or_else(|| Ok(v1::StopReason::Cancelled.into()));
        let mut audience = self.outlet.lock();
        // Its prompter may have withdrawn the prompt, or answered a question with `cancelled`.
        let reason = outcome.as_ref().map(|it| &it.stop_reason);
        if let (Some(by), Ok(v1::StopReason::Cancelled)) = (audience.prompter(), reason) {
            audience.cancel_turn(Some(by), None);
        }
        audience.tell(&TurnEvent::Ended(Arc::new(outcome)), |_| true);
        audience.turn = None;
    }
}

impl Outlet {
    /// Begins a turn that the agent starts itself.
    pub(crate) fn begin_own_turn(self: &Arc<Self>, stop: &Arc<Signal>) -> Underway {
        let mut audience = self.lock();
        let journal = audience.journal.as_ref().filter(|_| audience.is_shared());
        let start = journal.map(|journal| journal.position());
        let underway = self.begin(&mut audience, None, start, stop);
        audience.tell(&TurnEvent::Started, |_| true);
        underway
    }

    /// Adds a prompt to the conversation and begins its turn, unless the journal refuses it.
    ///
    /// Otherwise `inserted` is taken, and given the message's id, after the prompt's echo.
    pub(crate) fn begin_prompted_turn(
        self: &Arc<Self>,
        prompt: Prompt<'_>,
        stop: &Arc<Signal>,
        inserted: &mut Option<Inserted>,
    ) -> Result<Underway> {
        let mut audience = self.lock();
        let audience = &mut *audience;
        let session = audience.session.clone().ok_or_else(Error::closed)?;
        // A plain prompt to a session with no store is never shown again, and needs no id.
        let id = LazyCell::new(|| v1::MessageId::from(crate::unique_id()));
        let link = prompt.from.id();
        let journal = audience.journal.as_deref();
        let before = journal.filter(|_| audience.is_shared()).map(Cut::of);
        if let Some(journal) = journal {
            journal.record_prompt(prompt.content, &id, prompt.key)?;
        }
        if let Some(key) = prompt.key {
            audience
                .prompt_keys
                .insert(key.to_owned(), v1::MessageId::clone(&id));
            self.changed.notify_waiters();
        }
        let start = before.as_ref().map(|cut| cut.position);
        let underway = self.begin(audience, Some(link), start, stop);
        audience.newest = Some(prompt.from);

        let mut chunks = None;
        for at in 0..audience.seats.len() {
            let seat = &mut audience.seats[at];
            before.iter().for_each(|cut| seat.cut(cut));
            if seat.link != link {
                audience.put(at, Item::Turn(TurnEvent::Started, false), 0);
            } else if !seat.guest.viewer.echoes() {
                continue;
            }
            if let Some(start) = start.filter(|_| !audience.is_direct(at)) {
                audience.fall_behind(at);
                audience.seats[at].push(Item::Journal(start, None), 0);
                continue;
            }
            for chunk in chunks.get_or_insert_with(|| user_chunks(&session, &id, prompt.content)) {
                drop(audience.seats[at].show(chunk, false));
            }
        }
        if let Some(inserted) = inserted.take() {
            let id = v1::MessageId::clone(&id);
            audience.then(link, move || inserted(Ok(id)));
        }
        audience.tell(&TurnEvent::Started, |it| it == link);
        Ok(underway)
    }

    fn begin(
        self: &Arc<Self>,
        audience: &mut Audience,
        prompter: Option<LinkId>,
        start: Option<Position>,
        stop: &Arc<Signal>,
    ) -> Underway {
        audience.turn = Some(RunningTurn {
            prompter,
            start,
            stop: stop.clone(),
            is_cancelled: false,
            open_questions: 0,
        });
        audience.active_at = std::time::Instant::now();
        for seat in &mut audience.seats {
            seat.follows_turn = false;
        }
        Underway {
            outlet: self.clone(),
            outcome: None,
        }
    }
}

impl Audience {
    pub(crate) fn has_turn(&self) -> bool {
        self.turn.is_some()
    }

    /// Cancels the running turn, and tells every viewer but the one `by` which it is cancelled.
    pub(crate) fn cancel_turn(&mut self, by: Option<LinkId>, meta: Option<&Arc<v1::Meta>>) {
        let Some(turn) = self.turn.as_mut().filter(|turn| !turn.is_cancelled) else {
            return;
        };
        turn.is_cancelled = true;
        turn.stop.trip_with(meta);
        if turn.prompter.is_none() || self.is_shared() {
            self.tell(&TurnEvent::Cancelled, |link| Some(link) != by);
        }
    }

    /// Notes that the running turn has one question more, or one fewer.
    pub(super) fn count_question(&mut self, stop: &Arc<Signal>, is_opened: bool) {
        let Some(turn) = self.turn.as_mut().filter(|it| Arc::ptr_eq(&it.stop, stop)) else {
            return;
        };
        match is_opened {
            true => turn.open_questions += 1,
            false => turn.open_questions -= 1,
        }
        if turn.open_questions == usize::from(is_opened) && !stop.is_tripped() {
            self.tell(&TurnEvent::Waiting(is_opened), |_| true);
        }
    }

    /// Notes that one more subagent is at work, or one fewer.
    pub(crate) fn count_subagent(&mut self, is_busy: bool) {
        match is_busy {
            true => self.busy_subagents += 1,
            false => self.busy_subagents -= 1,
        }
        self.tell_of_change();
    }

    pub(crate) fn has_busy_subagent(&self) -> bool {
        self.busy_subagents > 0
    }

    /// The id that the prompt with this key was given.
    pub(crate) fn message_of(&self, key: &str) -> Option<v1::MessageId> {
        self.prompt_keys.get(key).cloned()
    }

    fn prompter(&self) -> Option<LinkId> {
        self.turn.as_ref().and_then(|turn| turn.prompter)
    }

    fn tell(&mut self, event: &TurnEvent, hears: impl Fn(LinkId) -> bool) {
        let prompter = self.prompter();
        for at in 0..self.seats.len() {
            let link = self.seats[at].link;
            if hears(link) {
                self.put(at, Item::Turn(event.clone(), prompter == Some(link)), 0);
            }
        }
    }
}

fn user_chunks(
    session: &v1::SessionId,
    id: &v1::MessageId,
    prompt: &[v1::ContentBlock],
) -> Vec<Note> {
    let chunks = prompt.iter().map(|block| {
        let chunk = v1::ContentChunk::new(block.clone()).message_id(id.clone());
        note(session, v1::SessionUpdate::UserMessageChunk(chunk), None)
    });
    chunks.collect()
}
