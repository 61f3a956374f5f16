//! Taking the agent's updates to their sessions, and reporting those that cannot be read.

use acp_peer::{IncomingNotification, Skipped, Work};
use acp_types::{Notification, RpcError, v1};
use serde::Deserialize;

use super::Incoming;
use crate::app::order::AppCall;
use crate::event::event;
use crate::table::state::Table;
use crate::table::steps::Steps;
use crate::table::subagents::MAX_ID_BYTES;
use crate::{Context, Error, ErrorKind};

impl Incoming {
    pub(super) fn update(&self, mut update: v1::SessionNotification, size: usize) -> Work {
        let further = further_chunks(&mut update);
        let (connection, mut steps) = (&self.connection, Steps::default());
        let mut table = connection.table();
        match table.route(&self.run, &update, &connection.app.limits, &mut steps) {
            // Nearly every update ends here.
            Some(cx) if further.is_empty() && steps.is_empty() => {
                let (ticket, cx) = (connection.order.ticket(), cx.sized(size));
                return Work::future(ticket.spend_on(|client| client.session_update(cx, update)));
            }
            cx => self.pass_on(cx, update, size, 0, &mut table, &mut steps),
        }
        for chunk in further {
            let place = steps.calls.len();
            let cx = table.route(&self.run, &chunk, &connection.app.limits, &mut steps);
            self.pass_on(cx, chunk, 0, place, &mut table, &mut steps);
        }
        let calls = connection.conclude(table, steps);
        calls.map_or_else(Work::done, Work::future)
    }

    /// Gives an update its `place` among the calls, or holds it if its session is unknown.
    fn pass_on(
        &self,
        cx: Option<Context>,
        update: v1::SessionNotification,
        size: usize,
        place: usize,
        table: &mut Table,
        steps: &mut Steps,
    ) {
        let (update, limits) = (Box::new(update), &self.connection.app.limits);
        if let Some(cx) = cx {
            return steps.pass_on(place, cx.sized(size), update);
        }
        table.early.hold(update, size, limits);
        if !table.early.is_holding() {
            table.release_held(&self.run, limits, steps);
        }
    }

    /// For an update whose params are not valid.
    pub(super) fn report_dropped(&self, note: &IncomingNotification<'_>, why: &RpcError) -> Work {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Addressed {
            session_id: v1::SessionId,
        }
        let id = note.params::<Addressed>().ok().map(|note| note.session_id);
        let id = id.filter(|id| id.as_str().len() <= MAX_ID_BYTES);
        self.deliver(self.dropped(id, why))
    }

    /// For a line that is too large or no JSON. It gets no place on the peer's lane, and so would
    /// not slow an agent that sends nothing else. Those that come before a report is made share it.
    pub(super) fn report_skipped(&self, line: &Skipped<'_>) {
        let method = v1::SessionNotification::METHOD;
        let is_update = line.method() == Some(method)
            || String::from_utf8_lossy(line.line()).contains(r#""sessionUpdate""#);
        if is_update && let Ok(reporting) = self.skip_report.clone().try_acquire_owned() {
            let report = self.dropped(None, line.error());
            self.connection.call_app(Box::new(|client| {
                drop(reporting);
                report(client)
            }));
        }
    }

    /// The reason repeats no value, so an app may log it.
    fn dropped(&self, session_id: Option<v1::SessionId>, why: &RpcError) -> AppCall {
        let message = format!("an update from the agent was dropped: {}", why.message());
        let reason = Error::new(ErrorKind::Decode, message);
        let cx = self.run_context();
        Box::new(|client| {
            let event = event!(cx.scope, UpdateDropped { session_id, reason });
            client.event(cx, event)
        })
    }
}

/// Some agents put a list of blocks in one chunk. Those that are not text become chunks of their own.
fn further_chunks(note: &mut v1::SessionNotification) -> Vec<v1::SessionNotification> {
    use v1::SessionUpdate::{AgentMessageChunk, AgentThoughtChunk, UserMessageChunk};

    let (chunk, kind): (_, fn(_) -> _) = match &mut note.update {
        AgentMessageChunk(chunk) => (chunk, AgentMessageChunk),
        AgentThoughtChunk(chunk) => (chunk, AgentThoughtChunk),
        UserMessageChunk(chunk) => (chunk, UserMessageChunk),
        _ => return Vec::new(),
    };
    let blocks = chunk.take_attached().into_iter();
    // Each gets a copy of the ids, which must not multiply what a message costs.
    let session_id = &note.session_id;
    let message_id = chunk
        .message_id
        .as_ref()
        .filter(|id| id.as_str().len() <= MAX_ID_BYTES);
    let further = blocks
        .filter(|_| session_id.as_str().len() <= MAX_ID_BYTES)
        .map(|block| {
            let mut further = v1::ContentChunk::new(block);
            further.message_id = message_id.cloned();
            v1::SessionNotification::new(session_id, kind(further))
        });
    further.collect()
}
