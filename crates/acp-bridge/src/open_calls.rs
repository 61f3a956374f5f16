//! Keeps track of the client's requests, so that none is left waiting when the agent has gone.

use std::collections::BTreeMap;

use acp_peer::relay::{Interceptor, Message, RelayHandle, Side, Verdict};
use acp_peer::{Closed, RpcError};
use serde_json::Value;
use tokio::sync::watch;

/// Past these, a request is still relayed, and its caller learns of the end by the stream's.
const MAX_TRACKED: usize = 16_384;
const MAX_ID_BYTES: usize = 256;

pub(crate) struct OpenCalls {
    /// Each id as it was written, under one spelling of it.
    ids: BTreeMap<String, String>,
    /// How many connections have open calls. This one counts while `ids` is not empty.
    busy: watch::Sender<usize>,
}

impl OpenCalls {
    pub(crate) fn new(busy: watch::Sender<usize>) -> Self {
        let ids = BTreeMap::new();
        Self { ids, busy }
    }

    fn change(&mut self, change: impl FnOnce(&mut BTreeMap<String, String>)) {
        let before = usize::from(!self.ids.is_empty());
        change(&mut self.ids);
        let after = usize::from(!self.ids.is_empty());
        self.busy.send_modify(|busy| *busy = *busy + after - before);
    }
}

impl Interceptor for OpenCalls {
    fn message(&mut self, message: &Message<'_>) -> Verdict {
        let id = message.id().filter(|id| id.len() <= MAX_ID_BYTES);
        if let Some(id) = id
            && let Ok(value) = serde_json::from_str::<Value>(id)
        {
            match (message.from(), message.method()) {
                (Side::Client, Some(_)) if self.ids.len() < MAX_TRACKED => {
                    self.change(|ids| drop(ids.insert(value.to_string(), id.to_owned())));
                }
                (Side::Agent, None) => self.change(|ids| drop(ids.remove(&value.to_string()))),
                _ => {}
            }
        }
        Verdict::pass()
    }

    fn ended(&mut self, from: Side, why: &Closed, relay: &RelayHandle) {
        if from == Side::Agent {
            for id in self.ids.values() {
                let _ = relay.respond(Side::Client, id, Err::<(), _>(lost(why)));
            }
            self.change(BTreeMap::clear);
        }
    }
}

impl Drop for OpenCalls {
    fn drop(&mut self) {
        self.change(BTreeMap::clear);
    }
}

fn lost(why: &Closed) -> RpcError {
    RpcError::internal(match why {
        Closed::InputFailed(error) => format!("The connection to the agent is lost: {error}"),
        _ => "The agent has ended before it answered".to_owned(),
    })
}
