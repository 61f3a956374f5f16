//! A question that follows the user from link to link, until one of them decides it.
//!
//! It goes first to the link of the handle that asks, to those that attached during the turn, and
//! to those that want every question. The other viewers are asked only while none of these is left.
//! With nobody to ask, it waits for the next viewer.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use acp_types::v1;

use super::Session;
use super::outlet::Outlet;
use super::recipient::{LinkId, Recipient};
use super::seat::{Phase, Seat, SeatId};
use super::viewer::{Answer, Question};
use crate::journal::Pending;
use crate::signal::Signal;
use crate::{Error, ErrorKind, Result};

/// An open question. Dropping it withdraws it from every link.
pub(crate) struct Asking<'a> {
    session: &'a Session,
    origin: LinkId,
    question: &'a Question,
    /// Ends the turn that asks.
    stop: &'a Arc<Signal>,
    asked: Vec<Asked>,
    /// The seats that have answered without deciding.
    out: Vec<SeatId>,
}

struct Asked {
    seat: SeatId,
    recipient: Arc<dyn Recipient>,
    answer: Pending<'static, Answer>,
}

impl<'a> Asking<'a> {
    /// Sends the question to those who can be asked now, provided that `admit` agrees. It runs under
    /// the outlet's lock, here and before each later link is asked.
    pub(crate) fn begin(
        session: &'a Session,
        origin: LinkId,
        question: &'a Question,
        stop: &'a Arc<Signal>,
        admit: &impl Fn() -> Result<()>,
    ) -> Result<Self> {
        session.check_opened()?;
        session.outlet().lock().count_question(stop, true);
        let mut asking = Self {
            session,
            origin,
            question,
            stop,
            asked: Vec::new(),
            out: Vec::new(),
        };
        asking.ask_around(admit)?;
        Ok(asking)
    }

    /// The answer that counts, and who gave it.
    pub(crate) async fn answer(
        mut self,
        admit: &impl Fn() -> Result<()>,
    ) -> Result<(Answer, Arc<dyn Recipient>)> {
        let outlet: &Outlet = self.session.outlet();
        loop {
            let changed = outlet.changed.notified();
            self.ask_around(admit)?;
            let (asked, answer) = tokio::select! {
                biased;
                answered = self.next_answer() => answered,
                () = changed => continue,
            };
            let is_lost = answer
                .as_ref()
                .is_err_and(|it| it.kind() == ErrorKind::Closed);
            let counts = match asked.recipient.id() == self.origin {
                true => !(is_lost && outlet.is_shared()),
                false => answer.as_ref().is_ok_and(|it| decides(self.question, it)),
            };
            if counts {
                return answer.map(|answer| (answer, asked.recipient));
            }
            self.out.push(asked.seat);
        }
    }

    async fn next_answer(&mut self) -> (Asked, Result<Answer>) {
        poll_fn(|cx| {
            for at in 0..self.asked.len() {
                if let Poll::Ready(answer) = self.asked[at].answer.as_mut().poll(cx) {
                    return Poll::Ready((self.asked.swap_remove(at), answer));
                }
            }
            Poll::Pending
        })
        .await
    }

    /// Withdraws the question from viewers that have left, and puts it to those whose turn it is.
    fn ask_around(&mut self, admit: &impl Fn() -> Result<()>) -> Result<()> {
        let audience = self.session.lock()?;
        admit()?;
        let is_seated = |id: &SeatId| audience.seats.iter().any(|seat| seat.id == *id);
        self.asked.retain(|asked| is_seated(&asked.seat));
        self.out.retain(is_seated);

        let comes_first = |seat: &Seat| {
            seat.link == self.origin
                || seat.follows_turn
                || seat.guest.recipient.wants_all_questions()
        };
        let candidates = audience.seats.iter().filter(|seat| {
            let is_out = seat.phase == Phase::Dropped || self.out.contains(&seat.id);
            !is_out && seat.guest.viewer.can_ask(self.question)
        });
        let candidates = Vec::from_iter(candidates);
        let only_first = candidates.iter().any(|seat| comes_first(seat));
        for seat in candidates {
            // One that is not live has yet to see the tool call, or the response to its attach.
            let is_due = seat.phase == Phase::Live && (comes_first(seat) || !only_first);
            if !is_due || self.asked.iter().any(|asked| asked.seat == seat.id) {
                continue;
            }
            let guest = &seat.guest;
            let sent = match self.question {
                Question::Permission(request) => guest
                    .viewer
                    .ask_permission(request, seat.link == self.origin),
                Question::Elicitation(_, request, send) => send(guest.recipient.clone(), request),
            };
            let answer = match sent {
                Ok(answer) => answer,
                Err(error) if !audience.is_shared() => return Err(error),
                Err(error) => Box::pin(std::future::ready(Err::<_, Error>(error))),
            };
            self.asked.push(Asked {
                seat: seat.id,
                recipient: seat.guest.recipient.clone(),
                answer,
            });
        }
        Ok(())
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.asked.clear();
        self.session
            .outlet()
            .lock()
            .count_question(self.stop, false);
    }
}

/// Whether the user has picked an option, accepted or declined.
fn decides(question: &Question, answer: &Answer) -> bool {
    match (question, answer) {
        (Question::Permission(request), Answer::Permission(response)) => {
            let mut options = request.options.iter();
            options.any(|option| Some(&option.option_id) == response.option_id())
        }
        (Question::Elicitation(..), Answer::Elicitation(response)) => matches!(
            response.action,
            v1::ElicitationAction::Accept(_) | v1::ElicitationAction::Decline(_)
        ),
        _ => false,
    }
}
