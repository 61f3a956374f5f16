//! One viewer's place at a session, and what it has yet to be shown.
//!
//! ```text
//! Opening ──the response──▶ Behind ◀──no room── Live
//!                             └──backlog empty──▶
//! ```
//!
//! A live viewer is sent everything as it happens. Any other has a backlog, in the order in which a
//! live one would have seen things. A long backlog does not hold its updates: it names the stretch
//! of the journal that has them, so a viewer that reads nothing costs almost no memory.

use std::collections::VecDeque;
use std::sync::Arc;

use acp_types::v1;

use super::options::OptionsChanged;
use super::recipient::{LinkId, Recipient};
use super::viewer::{Chunk, TurnEvent, Update, Viewer};
use crate::journal::{Journal, Position, smaller};
use crate::note::Note;
use crate::size::json_size;
use crate::{ErrorKind, Result};

/// What an item costs beyond its text.
pub(super) const ITEM_BYTES: usize = 256;
/// How much a backlog may hold that the journal cannot give back, before its viewer is dropped.
const BACKLOG_BYTES: usize = 16 << 20;

/// Names a seat within its outlet. A link that attaches again gets a new one.
pub(crate) type SeatId = u64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// The request that attaches the viewer is unanswered, and plays the backlog.
    Opening,
    /// A task plays the backlog.
    Behind,
    Live,
    /// The viewer was disconnected, and its link has yet to detach it.
    Dropped,
}

pub(super) enum Item {
    /// An update, and whether it came through this link's handle.
    Update(Note, bool),
    /// A stretch of the journal. One with no end takes in whatever is recorded next.
    Journal(Position, Option<Position>),
    Options(Arc<OptionsChanged>),
    /// An event, and whether this link prompted the turn.
    Turn(TurnEvent, bool),
    Replayed,
    /// The place of the response that attaches the viewer.
    Opened,
    /// A response that must follow the updates before it.
    Then(Box<dyn FnOnce() + Send>),
}

/// The journal at one moment: where it ends, and the updates that it has not written yet.
pub(super) struct Cut {
    pub(super) position: Position,
    pub(super) unwritten: Vec<(Note, usize)>,
}

impl Cut {
    pub(super) fn of(journal: &dyn Journal) -> Self {
        let unwritten = journal.unwritten().into_iter().map(|note| {
            let size = json_size(&*note);
            (note, size)
        });
        Self {
            unwritten: unwritten.collect(),
            position: journal.position(),
        }
    }
}

/// Who is attaching.
pub(crate) struct Guest<V: ?Sized = dyn Viewer> {
    pub(crate) recipient: Arc<dyn Recipient>,
    pub(crate) viewer: Box<V>,
    /// The request with which this link would open the session, if the session is shared.
    pub(crate) workspace: Option<Arc<v1::NewSessionRequest>>,
}

pub(super) struct Seat {
    pub(super) id: SeatId,
    pub(super) link: LinkId,
    pub(super) guest: Guest,
    pub(super) phase: Phase,
    /// It attached while the running turn ran, so it is asked that turn's questions.
    pub(super) follows_turn: bool,
    /// It has made a turn wait too long, and paces none until it has caught up.
    pub(super) stalled: bool,
    backlog: VecDeque<(Item, usize)>,
    bytes: usize,
}

impl Seat {
    pub(super) fn new(id: SeatId, guest: Guest) -> Self {
        Self {
            id,
            link: guest.recipient.id(),
            guest,
            phase: Phase::Opening,
            follows_turn: false,
            stalled: false,
            backlog: VecDeque::new(),
            bytes: 0,
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the backlog ends in a stretch of the journal that is still growing.
    pub(super) fn follows_journal(&self) -> bool {
        matches!(self.backlog.back(), Some((Item::Journal(_, None), _)))
    }

    /// Ends the growing stretch, if there is one, so that something else can follow it.
    pub(super) fn cut(&mut self, cut: &Cut) {
        let Some((Item::Journal(_, end @ None), _)) = self.backlog.back_mut() else {
            return;
        };
        *end = Some(cut.position);
        for (note, size) in &cut.unwritten {
            self.push(Item::Update(note.clone(), false), *size);
        }
    }

    pub(super) fn push(&mut self, item: Item, size: usize) {
        if self.phase == Phase::Dropped {
            return self.settle(None, item);
        }
        self.bytes += size + ITEM_BYTES;
        self.backlog.push_back((item, size + ITEM_BYTES));
    }

    /// Puts `items` ahead of what was held while the session opened.
    pub(super) fn push_front(&mut self, items: impl DoubleEndedIterator<Item = Item>) {
        items.rev().for_each(|it| self.backlog.push_front((it, 0)));
    }

    pub(super) fn front(&mut self) -> Option<&mut Item> {
        self.backlog.front_mut().map(|(item, _)| item)
    }

    pub(super) fn pop(&mut self) -> Option<Item> {
        let (item, size) = self.backlog.pop_front()?;
        self.bytes -= size;
        Some(item)
    }

    pub(super) fn go_live(&mut self) {
        self.phase = Phase::Live;
        self.backlog = VecDeque::new();
    }

    /// Drops the viewer if its backlog has outgrown the limit.
    pub(super) fn check_backlog(&mut self) {
        if self.bytes > BACKLOG_BYTES {
            self.disconnect("The client fell too far behind a shared session; load it again");
        }
    }

    pub(super) fn disconnect(&mut self, reason: &'static str) {
        self.guest.viewer.disconnect(reason);
        self.phase = Phase::Dropped;
        self.give_up(None);
    }

    /// Empties the backlog without its updates. Requests are still answered, and the turns of
    /// `session` still end.
    pub(super) fn give_up(&mut self, session: Option<&v1::SessionId>) {
        let session = session.filter(|_| self.phase == Phase::Behind);
        while let Some(item) = self.pop() {
            self.settle(session, item);
        }
    }

    fn settle(&mut self, session: Option<&v1::SessionId>, item: Item) {
        match (item, session) {
            (Item::Then(respond), _) => respond(),
            (item @ Item::Turn(..), Some(session)) => self.play(session, item),
            _ => {}
        }
    }

    /// Sends an item that is in memory. Whoever made it has moved on, so a failure, which means that
    /// the link has gone, has nobody to go to.
    pub(super) fn play(&mut self, session: &v1::SessionId, item: Item) {
        match item {
            Item::Update(note, own) => drop(self.show(&note, own)),
            Item::Options(change) => drop(self.guest.viewer.options(&change)),
            Item::Turn(event, own) => self.guest.viewer.turn(session, &event, own),
            Item::Replayed => self.guest.viewer.replayed(session),
            Item::Then(respond) => respond(),
            Item::Journal(..) | Item::Opened => {}
        }
    }

    /// Sends an update that is history already, in pieces if it is longer than a line may be.
    pub(super) fn show(&mut self, note: &v1::SessionNotification, own: bool) -> Result<()> {
        self.show_in_pieces(Update::of(note), own)
    }

    fn show_in_pieces(&mut self, note: Update<'_>, own: bool) -> Result<()> {
        let shown = match Chunk::of(note) {
            Some(chunk) => self.guest.viewer.chunk(&chunk),
            None => self.guest.viewer.update(note, own),
        };
        if !shown
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::TooLarge)
        {
            return shown;
        }
        // Each piece repeats the `_meta`, so that goes first if it is the larger part.
        let pieces = match json_size(&note.meta) > json_size(note.update) {
            true => Vec::new(),
            false => smaller(note.session_id, note.update),
        };
        match (&pieces[..], note.meta) {
            ([], Some(_)) => return self.show_in_pieces(Update { meta: None, ..note }, own),
            ([], None) => tracing::warn!(
                "an entry of a session's history is too large to send, and was left out"
            ),
            _ => {}
        }
        let mut updates = pieces.iter().map(|piece| &piece.update);
        updates.try_for_each(|update| self.show_in_pieces(Update { update, ..note }, own))
    }
}
