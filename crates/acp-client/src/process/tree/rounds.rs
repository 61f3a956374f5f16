//! A census every second, shared by all the trees of this process.
//!
//! A thread takes it, so no runtime waits for `/proc`, and a paused clock has no timer to spin on.
//! The thread ends when nobody listens.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use tokio::sync::watch;

use super::census::Census;
use crate::connection::shared::lock;

const INTERVAL: Duration = Duration::from_secs(1);

/// `Some` while the thread runs.
static ROUNDS: Mutex<Option<watch::Sender<Census>>> = Mutex::new(None);

/// Changes with each census. It is closed if the system has no thread to spare.
pub(super) fn subscribe() -> watch::Receiver<Census> {
    let mut rounds = lock(&ROUNDS);
    if let Some(sender) = &*rounds {
        return sender.subscribe();
    }
    let (sender, receiver) = watch::channel(Census::default());
    let publisher = sender.clone();
    let builder = thread::Builder::new().name("acp-census".into());
    match builder.spawn(move || publish(&publisher)) {
        Ok(_) => *rounds = Some(sender),
        Err(error) => tracing::warn!(%error, "no census: a detached descendant may be missed"),
    }
    receiver
}

fn publish(sender: &watch::Sender<Census>) {
    loop {
        thread::sleep(INTERVAL);
        let mut rounds = lock(&ROUNDS);
        if sender.is_closed() {
            *rounds = None;
            return;
        }
        drop(rounds);
        sender.send_replace(Census::take());
    }
}
