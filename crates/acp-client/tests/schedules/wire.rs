//! Checks the lines as the client's end sees them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use acp_client::Direction;
use serde::Deserialize;

use crate::agent::numbers;
use crate::ledger::Ledger;

#[derive(Deserialize)]
struct Message<'a> {
    id: Option<u64>,
    method: Option<&'a str>,
    #[serde(borrow, default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Params<'a> {
    session_id: &'a str,
    prompt: Vec<Text<'a>>,
    update: Update<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Update<'a> {
    tool_call_id: Option<&'a str>,
    content: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Text<'a> {
    text: &'a str,
}

/// The unanswered requests, by direction and id. A prompt has its session and its turn.
type Open = HashMap<(Direction, u64), Option<(String, u64)>>;

#[derive(Clone, Default)]
pub(crate) struct Wire(Arc<Mutex<Open>>);

impl Wire {
    pub(crate) fn is_settled(&self) -> bool {
        self.0.lock().unwrap().is_empty()
    }

    pub(crate) fn see(&self, direction: Direction, line: &[u8], ledger: &Ledger) {
        let message: Message<'_> = match serde_json::from_slice(line) {
            Ok(message) => message,
            Err(_) if ledger.lock().is_cut => return,
            Err(error) => return ledger.fault(format!("a line is no message: {error}")),
        };
        let Params {
            session_id,
            prompt,
            update,
        } = message.params;
        let mut open = self.0.lock().unwrap();
        match (message.id, message.method) {
            (Some(id), Some(_)) => {
                let turn = prompt
                    .first()
                    .map(|block| (session_id.into(), numbers(block.text)[0]));
                open.insert((direction, id), turn);
            }
            (Some(id), None) => {
                let asked = match direction {
                    Direction::Incoming => Direction::Outgoing,
                    Direction::Outgoing => Direction::Incoming,
                };
                if open.remove(&(asked, id)).is_none() {
                    ledger.fault(format!("request {id} was answered twice"));
                }
            }
            (None, _) if update.content.is_some() || update.tool_call_id.is_some() => {
                let named = update.content.map(|chunk| numbers(chunk.text)[0]);
                let mut turns = open
                    .values()
                    .flatten()
                    .filter(|(session, _)| session == session_id);
                if !turns.any(|(_, turn)| named.is_none_or(|named| named == *turn)) {
                    ledger.fault("an update came outside its turn");
                }
            }
            (None, _) => {}
        }
    }
}
