//! How viewers come and go, and how one that is not live gets there.

use std::sync::Arc;
use std::time::Duration;

use acp_types::v1;

use super::outlet::{Audience, Outlet};
use super::recipient::{LinkId, Recipient};
use super::seat::{Cut, Guest, Item, Phase, Seat, SeatId};
use super::viewer::{TurnEvent, Viewer};
use crate::journal::{CAN_STORE, Journal, Pending, Position};
use crate::{Error, ErrorKind, Result, task};

/// A viewer that is about to attach.
pub(crate) trait Newcomer: Viewer {
    /// Learns which outlet it watches, so that the end of its connection can detach it. Returns
    /// false if the connection has ended already.
    fn seated(&mut self, outlet: &Arc<Outlet>) -> bool;
}

/// A viewer whose request is not answered yet. Dropping it detaches the viewer.
pub(crate) struct Attaching {
    outlet: Arc<Outlet>,
    seat: SeatId,
    is_answered: bool,
}

/// What a seat needs before it can be shown more.
enum Need {
    Room(Pending<'static, ()>),
    /// It shows the next page of the journal.
    Page(Pending<'static, ()>),
    Response,
    Nothing,
}

impl Outlet {
    /// Seats a viewer, in place of any other of its link. What is sent from now on is held for it.
    fn seat(
        self: &Arc<Self>,
        audience: &mut Audience,
        mut guest: Guest<dyn Newcomer>,
    ) -> Result<Attaching> {
        let link = guest.recipient.id();
        audience.remove_seats(|seat| seat.link == link);
        if !guest.viewer.seated(self) {
            return Err(Error::closed());
        }
        audience.last_seat += 1;
        audience.newest = Some(guest.recipient.clone());
        let guest: Guest = Guest {
            recipient: guest.recipient,
            viewer: guest.viewer,
            workspace: guest.workspace,
        };
        audience.seats.push(Seat::new(audience.last_seat, guest));
        self.changed.notify_waiters();
        Ok(Attaching {
            outlet: self.clone(),
            seat: audience.last_seat,
            is_answered: false,
        })
    }

    /// Seats the viewer that opens the session. [`Attaching::plan`] follows once it is set up.
    pub(crate) fn seat_opener(self: &Arc<Self>, guest: Guest<dyn Newcomer>) -> Result<Attaching> {
        self.seat(&mut self.lock(), guest)
    }

    /// Seats a viewer at a session that is open, with its history so far if it is to `replay`.
    pub(super) fn join(
        self: &Arc<Self>,
        guest: Guest<dyn Newcomer>,
        replay: bool,
    ) -> Result<Attaching> {
        let mut audience = self.lock();
        let attaching = self.seat(&mut audience, guest)?;
        let Audience {
            seats,
            journal,
            turn,
            latest,
            ..
        } = &mut *audience;
        let seat = seats.last_mut().ok_or_else(Error::closed)?;
        seat.follows_turn = turn.is_some();
        let own = turn
            .as_ref()
            .is_some_and(|it| it.prompter == Some(seat.link));
        let history = journal.as_deref().filter(|_| replay).map(Cut::of);

        let start = turn.as_ref().and_then(|turn| turn.start);
        if let (Some(start), Some(_)) = (start, &history) {
            seat.push(Item::Journal(Position::START, Some(start)), 0);
        }
        if turn.is_some() {
            seat.push(Item::Turn(TurnEvent::Started, own), 0);
        }
        if let Some(cut) = &history {
            seat.push(Item::Journal(start.unwrap_or(Position::START), None), 0);
            seat.cut(cut);
        }
        seat.push(Item::Replayed, 0);
        for event in turn.iter().flat_map(|turn| turn.state()) {
            seat.push(Item::Turn(event, own), 0);
        }
        seat.push(Item::Opened, 0);
        if let Some(latest) = latest {
            for note in latest.for_newcomer(!replay) {
                seat.push(Item::Update(note, false), 0);
            }
        }
        Ok(attaching)
    }

    /// Returns whether `link` had the session attached.
    pub(crate) fn detach(&self, link: LinkId) -> bool {
        let mut audience = self.lock();
        let was_attached = audience.has(link);
        audience.remove_seats(|seat| seat.link == link);
        was_attached
    }

    /// Shows a seat its backlog, up to its response or to the end.
    async fn play(&self, seat: SeatId) -> Result<()> {
        loop {
            let need = self.lock().advance(seat)?;
            match need {
                Need::Response | Need::Nothing => return Ok(()),
                Need::Room(room) => match room.await {
                    // The link has stalled in both directions, and may yet move again.
                    Err(_) if self.is_shared() => tokio::time::sleep(Duration::from_secs(1)).await,
                    room => room?,
                },
                Need::Page(page) => page.await?,
            }
        }
    }

    async fn play_page(
        self: Arc<Self>,
        seat: SeatId,
        journal: Arc<dyn Journal>,
        from: Position,
        to: Position,
    ) -> Result<()> {
        let page = match journal.read(from, to).await {
            Ok(page) => page,
            Err(error) => {
                // A session that has closed meanwhile has let go of its store, which is no fault.
                self.lock().seat_mut(seat)?;
                let is_replaced = |audience: &Audience| {
                    let current = audience.journal.as_ref();
                    let is_replaced = current.is_some_and(|it| !Arc::ptr_eq(it, &journal));
                    (!audience.awaits_journal).then_some(is_replaced)
                };
                return if self.until(is_replaced).await {
                    Ok(())
                } else {
                    Err(error)
                };
            }
        };
        let mut audience = self.lock();
        let seat = audience.seat_mut(seat)?;
        if let Some(Item::Journal(from, _)) = seat.front() {
            *from = page.next;
        }
        for note in &page.entries {
            match seat.show(note, false) {
                Err(error) if error.kind() != ErrorKind::Other => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn start_catching_up(self: Arc<Self>, seat: SeatId) {
        task::spawn(&self.runtime.clone(), Box::pin(self.catch_up(seat)));
    }

    async fn catch_up(self: Arc<Self>, seat: SeatId) {
        if self
            .play(seat)
            .await
            .is_err_and(|error| error.kind() != ErrorKind::Closed)
            && let Ok(seat) = self.lock().seat_mut(seat)
        {
            seat.disconnect("The session's history cannot be read just now; load it again");
        }
    }
}

impl Attaching {
    /// Puts the response in its place among what was held while the session was set up: behind it
    /// in a load, whose `history` ends where the journal did before that, and otherwise ahead.
    pub(super) fn plan(&self, audience: &mut Audience, replay: bool, history: Option<Position>) {
        let Ok(seat) = audience.seat_mut(self.seat) else {
            return;
        };
        if replay {
            let history = history.map(|end| Item::Journal(Position::START, Some(end)));
            seat.push_front(history.into_iter().chain([Item::Replayed]));
            seat.push(Item::Opened, 0);
        } else {
            seat.push_front([Item::Opened].into_iter());
        }
    }

    /// Sends what comes before the response, at the client's pace.
    pub(crate) async fn replay(&self) -> Result<()> {
        self.outlet.play(self.seat).await
    }

    /// Lets `respond` answer the request, and goes on with what comes after.
    pub(crate) fn finish(mut self, respond: impl FnOnce(&mut dyn Viewer)) -> Result<()> {
        let mut audience = self.outlet.lock();
        let seat = audience.seat_mut(self.seat)?;
        seat.pop();
        respond(&mut *seat.guest.viewer);
        seat.phase = Phase::Behind;
        self.is_answered = true;
        if !matches!(audience.advance(self.seat), Ok(Need::Nothing)) {
            self.outlet.clone().start_catching_up(self.seat);
        }
        Ok(())
    }
}

impl Drop for Attaching {
    fn drop(&mut self) {
        if !self.is_answered {
            self.outlet.lock().remove_seats(|seat| seat.id == self.seat);
        }
    }
}

impl Audience {
    pub(crate) fn has(&self, link: LinkId) -> bool {
        self.seats.iter().any(|seat| seat.link == link)
    }

    pub(crate) fn has_other_than(&self, link: LinkId) -> bool {
        self.seats.iter().any(|seat| seat.link != link)
    }

    pub(crate) fn is_deserted(&self) -> bool {
        self.seats.is_empty()
    }

    /// The request with which `link` attached.
    pub(crate) fn workspace(&self, link: LinkId) -> Option<Arc<v1::NewSessionRequest>> {
        let seat = self.seats.iter().find(|seat| seat.link == link)?;
        seat.guest.workspace.clone()
    }

    /// The link that prompted or attached last.
    pub(crate) fn newest(&self) -> Option<Arc<dyn Recipient>> {
        self.newest.clone()
    }

    pub(super) fn remove_seats(&mut self, leaves: impl Fn(&Seat) -> bool) {
        for mut seat in self.seats.extract_if(.., |seat| leaves(seat)) {
            seat.give_up(self.session.as_ref());
        }
        self.tell_of_change();
    }

    pub(super) fn tell_of_change(&self) {
        if let Some(outlet) = self.outlet.upgrade() {
            outlet.changed.notify_waiters();
        }
    }

    /// Starts the task that plays a live seat's new backlog.
    pub(super) fn fall_behind(&mut self, at: usize) {
        let seat = &mut self.seats[at];
        if seat.phase == Phase::Live
            && let Some(outlet) = self.outlet.upgrade()
        {
            seat.phase = Phase::Behind;
            outlet.start_catching_up(seat.id);
        }
    }

    fn seat_mut(&mut self, id: SeatId) -> Result<&mut Seat> {
        let mut seats = self.seats.iter_mut();
        let seat = seats.find(|seat| seat.id == id && seat.phase != Phase::Dropped);
        seat.ok_or_else(Error::closed)
    }

    /// Plays a seat's backlog for as long as that needs no waiting.
    fn advance(&mut self, id: SeatId) -> Result<Need> {
        let (session, journal) = (self.session.clone(), self.journal.clone());
        let (session, is_shared) = (session.ok_or_else(Error::closed)?, self.is_shared());
        let outlet = self.outlet.clone();
        let seat = self.seat_mut(id)?;
        loop {
            // Without sharing, what follows the response is bounded, and no task may reorder it.
            let waits = is_shared || seat.phase == Phase::Opening;
            let is_full = waits && !seat.guest.recipient.has_room();
            match (seat.front(), &journal) {
                (None, _) => break,
                (Some(Item::Opened), _) => return Ok(Need::Response),
                _ if is_full => return Ok(Need::Room(seat.guest.recipient.room())),
                (Some(Item::Journal(_, None)), Some(journal)) => seat.cut(&Cut::of(&**journal)),
                (Some(Item::Journal(from, Some(to))), Some(journal))
                    if CAN_STORE && *from < *to =>
                {
                    let outlet = outlet.upgrade().ok_or_else(Error::closed)?;
                    let page = outlet.play_page(id, journal.clone(), *from, *to);
                    return Ok(Need::Page(Box::pin(page)));
                }
                _ => seat
                    .pop()
                    .into_iter()
                    .for_each(|it| seat.play(&session, it)),
            }
        }
        seat.go_live();
        self.tell_of_change();
        Ok(Need::Nothing)
    }
}
