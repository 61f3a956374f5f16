//! How long a sender waits: for its own link and for the store, and for no other viewer.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::outlet::{Audience, Outlet};
use super::recipient::LinkId;
use super::seat::Phase;
use crate::journal::Pending;

/// How many updates a sender that waits for no link sends before it lets other tasks run.
const UNPACED_RUN: u8 = 64;

impl Audience {
    /// What a sender on `link` has to wait for, if anything.
    #[inline]
    pub(crate) fn delay(&mut self, link: LinkId) -> Option<Pending<'static, ()>> {
        match (&self.journal, &self.seats[..]) {
            // The usual case, spelled out for speed.
            (None, [seat])
                if !self.is_shared() && seat.link == link && seat.guest.recipient.has_room() =>
            {
                None
            }
            _ => self.any_delay(link),
        }
    }

    fn any_delay(&mut self, link: LinkId) -> Option<Pending<'static, ()>> {
        let store = self.journal.as_ref().and_then(|journal| journal.backlog());
        match (store, self.link_delay(link)) {
            (Some(store), Some(link)) => Some(Box::pin(async { store.await.and(link.await) })),
            (store, link) => store.or(link),
        }
    }

    fn link_delay(&mut self, link: LinkId) -> Option<Pending<'static, ()>> {
        let is_shared = self.is_shared();
        if let Some(seat) = self.seats.iter_mut().find(|seat| seat.link == link) {
            let recipient = &seat.guest.recipient;
            if !is_shared {
                return (!recipient.has_room()).then(|| recipient.room());
            }
            if seat.phase == Phase::Live && recipient.has_room() {
                seat.stalled = false;
                return None;
            }
            if !seat.stalled && matches!(seat.phase, Phase::Live | Phase::Behind) {
                let outlet = self.outlet.upgrade()?;
                let patience = outlet.patience?;
                return Some(Box::pin(async move {
                    outlet.wait_while_it_moves(link, patience).await;
                    Ok(())
                }));
            }
        }
        self.unpaced = (self.unpaced + 1) % UNPACED_RUN;
        (self.unpaced == 0).then(|| -> Pending<'static, ()> {
            Box::pin(async {
                tokio::task::yield_now().await;
                Ok(())
            })
        })
    }
}

impl Outlet {
    /// Waits until `link` is live and has room, or has taken no output for as long as `patience`.
    async fn wait_while_it_moves(&self, link: LinkId, patience: Duration) {
        let mut last_moved = None;
        loop {
            let changed = self.changed.notified();
            let room = {
                let mut audience = self.lock();
                let Some(seat) = audience.seats.iter_mut().find(|seat| seat.link == link) else {
                    return;
                };
                let (recipient, now) = (&seat.guest.recipient, Instant::now());
                let progress = recipient.progress();
                match last_moved {
                    Some((then, at)) if then == progress => seat.stalled |= now - at >= patience,
                    _ => last_moved = Some((progress, now)),
                }
                match seat.phase {
                    _ if seat.stalled => return,
                    Phase::Live => Some(recipient.room()),
                    Phase::Behind => None,
                    Phase::Opening | Phase::Dropped => return,
                }
            };
            let has_room = async {
                match room {
                    Some(room) => tokio::select! {
                        biased;
                        _ = room => true,
                        () = changed => false,
                    },
                    None => {
                        changed.await;
                        false
                    }
                }
            };
            if timeout(patience / 8, has_room).await == Ok(true) {
                return;
            }
        }
    }
}
