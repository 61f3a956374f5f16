//! The thread that takes the census for all the trees of this process: every second, and on request.
//!
//! So no runtime waits for `/proc`, a paused clock has no timer to spin on, and trees that end
//! together share one census. The thread ends when nobody listens.

use std::sync::Mutex;
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::sync::watch;

use super::census::Census;
use crate::lock;

const INTERVAL: Duration = Duration::from_secs(1);

/// `Some` while the thread runs.
static ROUNDS: Mutex<Option<Rounds>> = Mutex::new(None);

struct Rounds {
    thread: Thread,
    results: watch::Sender<Round>,
    begun: u64,
}

#[derive(Default)]
pub(super) struct Round {
    number: u64,
    pub(super) census: Census,
}

/// Changes with each census. It is closed if the system has no thread to spare.
pub(super) fn subscribe() -> watch::Receiver<Round> {
    let mut rounds = lock(&ROUNDS);
    if let Some(rounds) = &*rounds {
        return rounds.results.subscribe();
    }
    let (results, receiver) = watch::channel(Round::default());
    let publisher = results.clone();
    let builder = thread::Builder::new().name("acp-census".into());
    match builder.spawn(move || publish(&publisher)) {
        Ok(handle) => {
            *rounds = Some(Rounds {
                thread: handle.thread().clone(),
                results,
                begun: 0,
            });
        }
        Err(error) => tracing::warn!(%error, "no census: a detached descendant may be missed"),
    }
    receiver
}

/// Gives `read` a census that was begun after this call, if there is a thread to take one.
pub(super) async fn with_fresh(read: impl FnOnce(&Census)) {
    let mut results = subscribe();
    let begun = lock(&ROUNDS).as_ref().map_or(0, |rounds| {
        rounds.thread.unpark();
        rounds.begun
    });
    if let Ok(round) = results.wait_for(|round| round.number > begun).await {
        read(&round.census);
    }
}

fn publish(results: &watch::Sender<Round>) {
    loop {
        thread::park_timeout(INTERVAL);
        let mut slot = lock(&ROUNDS);
        let Some(rounds) = slot.as_mut().filter(|_| !results.is_closed()) else {
            *slot = None;
            return;
        };
        rounds.begun += 1;
        let number = rounds.begun;
        drop(slot);
        let census = Census::take();
        results.send_replace(Round { number, census });
    }
}
