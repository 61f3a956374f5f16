//! The order in which requests get at one session. No I/O.
//!
//! [`Purpose`] says which earlier tickets each waits for. Those few rules order a prompt behind a
//! load or a change, a load behind a close, and a second prompt behind the first.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use acp_types::v1::Meta;

use crate::session::LinkId;
use crate::signal::Signal;

/// What a request wants of a session, and so what it waits for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Runs a turn, whose prompt costs this many bytes. It waits for all that is ahead.
    Turn(usize),
    /// Sets a mode or an option. It waits for all but turns.
    Change,
    /// Sets a shared session up again for the first turn. It waits for all but turns. No other turn
    /// starts meanwhile, not even one ahead of it, since the first may be cancelled and leave.
    SetUp,
    /// Loads or resumes without ending any turn. It waits for all but turns.
    Attach,
    /// Loads or resumes, which cancels every turn. It waits for all that is ahead.
    Open,
    /// Closes or deletes, which cancels them too. It waits for all that is ahead.
    End,
    /// Detaches one link, which cancels its own prompts. It waits only for that link's requests, and
    /// only they wait for it.
    Leave,
    /// Closes a session that nobody has attached. It waits for all, and nothing waits for it.
    Release,
}

/// One ticket in a queue.
pub(super) struct Place {
    pub(super) purpose: Purpose,
    /// `None` if no client asked.
    pub(super) link: Option<LinkId>,
    pub(super) go: Signal,
    pub(super) stop: Arc<Signal>,
    /// Its prompt was cancelled while it waited for another request.
    pub(super) never_started: AtomicBool,
}

impl Place {
    pub(super) fn is_turn(&self) -> bool {
        matches!(self.purpose, Purpose::Turn(_))
    }

    pub(super) fn cancel(&self, meta: Option<&Arc<Meta>>) {
        self.never_started.fetch_or(!self.go.is_tripped(), Relaxed);
        self.stop.trip_with(meta);
    }
}

/// Lets each ticket go that has nothing left to wait for.
pub(super) fn promote(queue: &VecDeque<Arc<Place>>) {
    // What lies ahead of each place: anything, anything but turns, and which links.
    let (mut any, mut other) = (false, false);
    let (mut links, mut prompters, mut leavers) = (Vec::new(), Vec::new(), Vec::new());
    let is_set_up = queue.iter().all(|place| place.purpose != Purpose::SetUp);
    for (at, place) in queue.iter().enumerate() {
        let is_behind_leave = leavers.contains(&place.link);
        let is_ready = match place.purpose {
            // A cancelled prompt has nothing to run, so it waits only for the answers before its own.
            Purpose::Turn(_) if place.stop.is_tripped() => !prompters.contains(&place.link),
            Purpose::Turn(_) => !any && !is_behind_leave && is_set_up,
            Purpose::Change | Purpose::SetUp | Purpose::Attach => !other && !is_behind_leave,
            Purpose::Open | Purpose::End => !any && leavers.is_empty(),
            Purpose::Leave => !links.contains(&place.link),
            Purpose::Release => at == 0,
        };
        if is_ready {
            place.go.trip();
        }
        if at + 1 == queue.len() {
            break;
        }
        let note = |list: &mut Vec<_>| {
            if !list.contains(&place.link) {
                list.push(place.link);
            }
        };
        note(&mut links);
        match place.purpose {
            Purpose::Release => {}
            Purpose::Leave => note(&mut leavers),
            Purpose::Turn(_) => {
                any = true;
                note(&mut prompters);
            }
            _ => (any, other) = (true, true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_waits_for_the_set_up_that_a_cancelled_prompt_has_left_behind_it() {
        let mut queue = VecDeque::from([Purpose::Turn(0), Purpose::SetUp].map(|purpose| {
            Arc::new(Place {
                purpose,
                link: None,
                go: Signal::default(),
                stop: Arc::default(),
                never_started: AtomicBool::new(false),
            })
        }));
        promote(&queue);
        assert!(!queue[0].go.is_tripped() && queue[1].go.is_tripped());
        queue.pop_back();
        promote(&queue);
        assert!(queue[0].go.is_tripped());
    }
}
