//! The one way out for a session's updates: to its journal as they were written, and to each viewer.
//!
//! One lock covers the journal and every seat, so all viewers see one order, which is the journal's.

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard, Weak};
use std::time::{Duration, Instant};

use acp_types::v1::{self, SessionUpdate};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::briefing::Briefing;
use super::options::OptionsChanged;
use super::progress::RunningTurn;
use super::recipient::{LinkId, Recipient};
use super::seat::{Cut, Item, Phase, Seat, SeatId};
use super::viewer::{Chunk, Update};
use crate::journal::{CAN_STORE, Journal, is_history};
use crate::note::Note;
use crate::signal::Signal;
use crate::size::json_size;
use crate::unwind::Lock;
use crate::{Error, ErrorKind, Limits, Result};

/// What the journal does with an update that is history.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    /// The update is refused unless the journal can take it.
    Yes,
    /// It ends something that is open, so it goes out whatever the journal's state.
    Regardless,
}

/// Shared by a session and its subagents, so that their updates keep one order.
pub(crate) struct Outlet {
    audience: Lock<Audience>,
    /// Tells of a viewer that came, went or caught up, and of a new journal or prompt.
    pub(super) changed: Notify,
    closed: Signal,
    pub(super) runtime: Handle,
    /// How long a link may hold up a turn, if the session is shared.
    pub(super) patience: Option<Duration>,
}

/// What the outlet's lock guards.
pub(crate) struct Audience {
    pub(super) outlet: Weak<Outlet>,
    /// The session's id, from when it has opened.
    pub(super) session: Option<v1::SessionId>,
    pub(super) seats: Vec<Seat>,
    pub(super) last_seat: SeatId,
    /// The link that prompted or attached last.
    pub(super) newest: Option<Arc<dyn Recipient>>,
    pub(super) journal: Option<Arc<dyn Journal>>,
    /// The journal is closed, and another is about to take its place.
    pub(super) awaits_journal: bool,
    pub(super) turn: Option<RunningTurn>,
    /// There if the session is shared.
    pub(super) latest: Option<Box<dyn Briefing>>,
    /// The message that each prompt with a key became.
    pub(crate) prompt_keys: HashMap<String, v1::MessageId>,
    /// How many updates have gone out with no link to wait for.
    pub(super) unpaced: u8,
    pub(super) busy_subagents: usize,
    /// When the session was opened, or its last turn began.
    pub(crate) active_at: Instant,
    early_bytes: usize,
    /// How much a backlog holds in memory before it turns to the journal.
    held_bytes: usize,
}

/// An update, in the form in which its sender has it.
#[derive(Clone, Copy)]
enum Outgoing<'a> {
    Chunk(&'a Chunk<'a>),
    Note(&'a Note),
}

/// What the seats that are not live have in common for one update, made when the first needs it.
#[derive(Default)]
struct Held {
    note: Option<(Note, usize)>,
    cut: Option<Cut>,
}

impl Outlet {
    pub(crate) fn new(limits: &Limits, latest: Option<Box<dyn Briefing>>) -> Arc<Self> {
        let patience = latest.as_ref().map(|_| limits.pace);
        Arc::new_cyclic(|outlet| Self {
            audience: Lock::new(Audience {
                outlet: outlet.clone(),
                session: None,
                seats: Vec::with_capacity(1),
                last_seat: 0,
                newest: None,
                journal: None,
                awaits_journal: false,
                turn: None,
                latest,
                prompt_keys: HashMap::new(),
                unpaced: 0,
                busy_subagents: 0,
                active_at: Instant::now(),
                early_bytes: limits.early_update_bytes,
                held_bytes: limits.peer.outbox_bytes.saturating_mul(4),
            }),
            changed: Notify::new(),
            closed: Signal::default(),
            runtime: Handle::current(),
            patience,
        })
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, Audience> {
        self.audience.lock()
    }

    pub(crate) fn is_shared(&self) -> bool {
        CAN_STORE && self.patience.is_some()
    }

    pub(crate) fn journal(&self) -> Option<Arc<dyn Journal>> {
        self.lock().journal.clone()
    }

    pub(crate) fn set_journal(&self, journal: Arc<dyn Journal>) {
        let mut audience = self.lock();
        (audience.journal, audience.awaits_journal) = (Some(journal), false);
        self.changed.notify_waiters();
    }

    /// Makes viewers that read the journal wait for [`set_journal`](Self::set_journal).
    pub(crate) fn await_journal(&self) {
        self.lock().awaits_journal = true;
    }

    /// Waits until all that was recorded is safe in the store.
    pub(crate) async fn commit(&self) -> Result<()> {
        match self.journal() {
            Some(journal) => journal.commit().await,
            None => Ok(()),
        }
    }

    /// Waits until `check` finds something. It is run again whenever a viewer comes, goes or catches
    /// up, and for each new journal and prompt.
    pub(crate) async fn until<T>(&self, mut check: impl FnMut(&Audience) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = check(&self.lock()) {
                return found;
            }
            changed.await;
        }
    }

    pub(crate) fn closed(&self) -> &Signal {
        &self.closed
    }

    /// Detaches every viewer, and lets another process have the session.
    pub(crate) fn close(&self) {
        let mut audience = self.lock();
        audience.remove_seats(|_| true);
        if let Some(journal) = audience.journal.take() {
            journal.abandon();
        }
        audience.awaits_journal = false;
        self.closed.trip();
    }
}

impl Audience {
    #[inline]
    pub(super) fn is_shared(&self) -> bool {
        CAN_STORE && self.latest.is_some()
    }

    pub(crate) fn journal(&self) -> Option<&Arc<dyn Journal>> {
        self.journal.as_ref()
    }

    pub(crate) fn flush(&self) -> Result<()> {
        self.journal.as_ref().map_or(Ok(()), |it| it.flush())
    }

    /// Sends text that came through a handle of the link `origin`.
    #[inline]
    pub(crate) fn send_chunk(&mut self, origin: LinkId, chunk: &Chunk<'_>) -> Result<()> {
        // An empty chunk shows nothing, and freezes one editor.
        if chunk.text.is_empty() {
            return Ok(());
        }
        if let Some(journal) = &self.journal {
            journal.check_room()?;
        }
        let is_shared = self.is_shared();
        match &mut self.seats[..] {
            // The usual case, spelled out for speed.
            [seat] if !is_shared && seat.link == origin && seat.phase == Phase::Live => {
                seat.guest.viewer.chunk(chunk)?;
            }
            _ => self.deliver(origin, Outgoing::Chunk(chunk))?,
        }
        match &self.journal {
            Some(it) => it.record_text(chunk.session, chunk.voice, chunk.message_id, chunk.text),
            None => Ok(()),
        }
    }

    /// Sends an update that came through a handle of the link `origin`.
    pub(crate) fn send(&mut self, origin: LinkId, note: &Note, keep: Keep) -> Result<()> {
        if let (Some(chunk), Keep::Yes) = (Chunk::of(Update::of(note)), keep) {
            return self.send_chunk(origin, &chunk);
        }
        if let (Some(journal), Keep::Yes, true) = (&self.journal, keep, is_history(&note.update)) {
            journal.check_room()?;
        }
        self.deliver(origin, Outgoing::Note(note))?;
        if let Some(journal) = &self.journal {
            journal.record(&note.session_id, &note.update, note.meta.as_ref());
        }
        if let Some(latest) = &mut self.latest {
            latest.follow(note);
        }
        Ok(())
    }

    /// Sends history that the agent keeps itself to the link that asked, ahead of what is held.
    pub(crate) fn replay(&mut self, link: LinkId, note: &v1::SessionNotification) -> Result<()> {
        let seat = self.seats.iter_mut().find(|seat| seat.link == link);
        seat.ok_or_else(Error::closed)?.show(note, false)
    }

    pub(crate) fn send_options(&mut self, origin: LinkId, change: OptionsChanged) -> Result<()> {
        let change = Arc::new(change);
        let mut sent = Ok(());
        for at in 0..self.seats.len() {
            let seat = &self.seats[at];
            if !self.is_shared() && seat.link == origin && seat.phase == Phase::Live {
                sent = self.seats[at].guest.viewer.options(&change);
            } else {
                self.put(at, Item::Options(change.clone()), change.size());
            }
        }
        sent
    }

    /// Runs `respond` once `link` has been sent every update so far.
    pub(crate) fn then(&mut self, link: LinkId, respond: impl FnOnce() + Send + 'static) {
        match self.seats.iter().position(|seat| seat.link == link) {
            Some(at) if self.seats[at].phase != Phase::Live => {
                self.put(at, Item::Then(Box::new(respond)), 0);
            }
            _ => respond(),
        }
    }

    /// Gives a seat something that the journal does not have.
    pub(super) fn put(&mut self, at: usize, item: Item, size: usize) {
        if let (true, Some(session)) = (self.is_direct(at), &self.session) {
            return self.seats[at].play(session, item);
        }
        self.fall_behind(at);
        let seat = &mut self.seats[at];
        if CAN_STORE
            && let Some(journal) = self.journal.as_deref().filter(|_| seat.follows_journal())
        {
            seat.cut(&Cut::of(journal));
        }
        seat.check_backlog();
        seat.push(item, size);
    }

    /// Whether a seat is sent things as they happen. The one viewer of a session that is not shared
    /// paces every sender, so it never falls behind.
    #[inline]
    pub(super) fn is_direct(&self, at: usize) -> bool {
        let seat = &self.seats[at];
        seat.phase == Phase::Live && (!self.is_shared() || seat.guest.recipient.has_room())
    }

    /// The origin's seat goes first, so that an update which its link refuses reaches nobody.
    fn deliver(&mut self, origin: LinkId, update: Outgoing<'_>) -> Result<()> {
        let first = self.seats.iter().position(|seat| seat.link == origin);
        let first = first.unwrap_or(0);
        let mut held = Held::default();
        for at in (first..self.seats.len()).chain(0..first) {
            let own = self.seats[at].link == origin;
            if !self.is_direct(at) {
                self.hold(at, own, update, &mut held)?;
                continue;
            }
            let seat = &mut self.seats[at];
            let sent = match update {
                Outgoing::Chunk(chunk) => seat.guest.viewer.chunk(chunk),
                Outgoing::Note(note) => seat.guest.viewer.update(Update::of(note), own),
            };
            match sent.map_err(|error| (error.kind(), error)) {
                Ok(()) => {}
                Err((ErrorKind::Closed, _)) if self.is_shared() => {}
                Err((_, error)) if own => return Err(error),
                Err((ErrorKind::TooLarge, _)) => drop(self.seats[at].show(&update.to_note(), own)),
                Err(_) => {}
            }
        }
        Ok(())
    }

    #[cold]
    fn hold(&mut self, at: usize, own: bool, update: Outgoing<'_>, held: &mut Held) -> Result<()> {
        self.fall_behind(at);
        let journal = match self.is_shared() && self.session.is_some() {
            true => self.journal.as_deref(),
            false => None,
        };
        let seat = &mut self.seats[at];
        let rereadable = journal.filter(|_| update.can_be_reread(own));
        if seat.phase == Phase::Dropped || (rereadable.is_some() && seat.follows_journal()) {
            return Ok(());
        }
        let (note, size) = held.note.get_or_insert_with(|| {
            let note = update.to_note();
            let size = json_size(&*note);
            (note, size)
        });
        let bytes = seat.held_bytes() + *size;
        if let Some(journal) = rereadable.filter(|_| bytes > self.held_bytes) {
            seat.check_backlog();
            seat.push(Item::Journal(journal.position(), None), 0);
            return Ok(());
        }
        match journal {
            Some(journal) if seat.follows_journal() => {
                seat.cut(held.cut.get_or_insert_with(|| Cut::of(journal)));
            }
            None if bytes > self.early_bytes => {
                let limit = self.early_bytes;
                let message = format!("Over {limit} bytes were sent before the session opened");
                return Err(Error::new(ErrorKind::Overloaded, message));
            }
            _ => {}
        }
        if journal.is_some() {
            seat.check_backlog();
        }
        seat.push(Item::Update(note.clone(), own), *size);
        Ok(())
    }
}

impl Outgoing<'_> {
    fn to_note(self) -> Note {
        match self {
            Self::Chunk(chunk) => chunk.to_note(),
            Self::Note(note) => note.clone(),
        }
    }

    /// Whether a viewer that reads the journal sees this as a live one does. The journal does not
    /// say whose a terminal is, so its readers are shown none.
    fn can_be_reread(self, own: bool) -> bool {
        match self {
            Self::Chunk(_) => true,
            Self::Note(note) => is_history(&note.update) && !(own && names_terminal(&note.update)),
        }
    }
}

fn names_terminal(update: &SessionUpdate) -> bool {
    let content = match update {
        SessionUpdate::ToolCall(call) => &call.content[..],
        SessionUpdate::ToolCallUpdate(patch) => patch.content.as_deref().unwrap_or_default(),
        _ => return false,
    };
    let mut content = content.iter();
    content.any(|item| matches!(item, v1::ToolCallContent::Terminal(_)))
}
