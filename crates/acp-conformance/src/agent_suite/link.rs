//! One connection to one instance of the agent, with the lines of the current probe.

use std::{collections::HashSet, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    client::{Client, Conduct, Reply},
    mcp::Secret,
    session::Session,
    target::{Instance, Started},
};
use crate::{
    Side,
    live::{Line, Live, Stop},
    monitor::{End, Monitor},
    report::Ledger,
};

/// The most lines read while only listening. A busy agent that writes as fast as it can is then
/// held up by its pipe, and does not count as a flood.
pub(super) const MAX_LISTENED: usize = 1_000;

pub(super) struct Link {
    live: Live,
    pub(super) instance: Instance,
    pub(super) client: Client,
    /// The session that probes share when any will do.
    pub(super) session: Option<Session>,
    /// The sessions that were prompted here, and so may have something to save.
    pub(super) prompted: HashSet<String>,
    secret: Secret,
    /// The agent's lines since the probe began.
    heard: Vec<Line>,
    /// Our requests that have no answer yet.
    open: Vec<Line>,
    last_id: u64,
}

impl Link {
    pub(super) fn new(agent: Started, monitor: Monitor, client: Client, secret: Secret) -> Self {
        Self {
            live: Live::new(agent.output, agent.input, monitor, Side::Client),
            instance: agent.instance,
            client,
            session: None,
            prompted: HashSet::new(),
            secret,
            heard: Vec::new(),
            open: Vec::new(),
            last_id: 0,
        }
    }

    pub(super) fn begin_probe(&mut self) {
        self.heard.clear();
        self.client.conduct = Conduct::default();
        self.live.renew();
    }

    /// Whether nothing is open in either direction, so that another probe can follow.
    pub(super) fn is_idle(&self) -> bool {
        let is_working = |session: &String| self.monitor().is_working(session);
        self.open.is_empty()
            && self.client.conduct.held.is_empty()
            && !self.prompted.iter().any(is_working)
    }

    pub(super) fn monitor(&self) -> &Monitor {
        self.live.monitor()
    }

    pub(super) fn request(&mut self, method: &str, params: Value) -> Line {
        let id = self.next_id();
        self.send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) -> Line {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}))
    }

    pub(super) fn respond(&mut self, request: &Line, reply: Reply) -> Line {
        self.live.send(&match reply {
            Ok(result) => json!({"jsonrpc": "2.0", "id": request.id(), "result": result}),
            Err(error) => json!({"jsonrpc": "2.0", "id": request.id(), "error": error}),
        })
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Sends a call.
    pub(super) fn send(&mut self, message: &Value) -> Line {
        self.send_raw(message.to_string().as_bytes())
    }

    pub(super) fn send_raw(&mut self, bytes: &[u8]) -> Line {
        let line = self.live.send_raw(bytes);
        if line.id().is_some() {
            self.open.push(line.clone());
        }
        line
    }

    /// Frees the agent from answering `request`.
    pub(super) fn excuse(&mut self, request: &Line) {
        if let Some(id) = request.id() {
            self.live.monitor_mut().excuse(Side::Client, id);
        }
    }

    /// See [`Monitor::explain_stop`].
    pub(super) fn explain_stop(&mut self, response: &Line) {
        self.live.monitor_mut().explain_stop(&response.frame);
    }

    /// See [`Monitor::excuse_turn`].
    pub(super) fn excuse_turn(&mut self, prompt: &Line) {
        self.live.monitor_mut().excuse_turn(&prompt.frame);
    }

    /// See [`Monitor::take_doubtful_error`].
    pub(super) fn take_doubtful_error(&mut self) -> bool {
        self.live.monitor_mut().take_doubtful_error()
    }

    /// What the agent has sent since `line`, which may be of either side.
    pub(super) fn since(&self, line: &Line) -> &[Line] {
        let earlier = |heard: &Line| heard.frame.line() <= line.frame.line();
        &self.heard[self.heard.partition_point(earlier)..]
    }

    /// What the agent sent after `first` and before `last`.
    pub(super) fn between(&self, first: &Line, last: &Line) -> &[Line] {
        let lines = self.since(first);
        &lines[..lines.partition_point(|line| line.frame.line() < last.frame.line())]
    }

    /// The JSON-RPC response to `request`, if it has been read.
    pub(super) fn reply(&self, request: &Line) -> Option<Line> {
        let mut lines = self.since(request).iter();
        lines.find(|line| replies(line, request)).cloned()
    }

    /// The line that [`settles`] `request`, if it has been read.
    pub(super) fn response(&self, request: &Line) -> Option<Line> {
        self.since(request)
            .iter()
            .find(|line| settles(line, request))
            .cloned()
    }

    /// The agent's first `wanted` line since `start`, reading on for at most `limit`.
    pub(super) async fn find(
        &mut self,
        start: &Line,
        limit: Duration,
        wanted: impl Fn(&Line) -> bool,
    ) -> Result<Line, Stop> {
        if let Some(line) = self.since(start).iter().find(|line| wanted(line)) {
            return Ok(line.clone());
        }
        let deadline = Instant::now() + limit;
        loop {
            let line = self.read(deadline).await?;
            if wanted(&line) {
                return Ok(line);
            }
        }
    }

    /// Reads and serves for `period`. If the agent is lost meanwhile, the next request shows it.
    pub(super) async fn listen(&mut self, period: Duration) {
        let deadline = Instant::now() + period;
        for _ in 0..MAX_LISTENED {
            if self.read(deadline).await.is_err() {
                return;
            }
        }
        tokio::time::sleep_until(deadline).await;
    }

    /// Reads one line, and serves it if it is a request.
    pub(super) async fn read(&mut self, deadline: Instant) -> Result<Line, Stop> {
        let line = self.live.next(deadline).await?;
        self.secret.scan(&line);
        if let Some(index) = self.open.iter().position(|request| replies(&line, request)) {
            let request = self.open.remove(index);
            if !line.answers(&request) {
                self.excuse(&request);
            }
        }
        if line.method().is_some()
            && line.id().is_some()
            && let Some(reply) = self.client.serve(&line)
        {
            self.respond(&line, reply);
        }
        self.heard.push(line.clone());
        Ok(line)
    }

    /// Stops holding requests, and answers those still held as the client would have.
    pub(super) fn release(&mut self) {
        self.client.conduct.holds = None;
        while let Some(request) = self.client.conduct.held.pop_front() {
            let reply = self.client.reply(&request);
            self.respond(&request, reply);
        }
    }

    /// Closes the agent's input and judges what it still says, until it ends or `limit` is up.
    pub(super) async fn hang_up(&mut self, limit: Duration) {
        let deadline = Instant::now() + limit;
        self.live.hang_up();
        while let Ok(line) = self.live.next(deadline).await {
            self.secret.scan(&line);
        }
        self.instance
            .wait(deadline.saturating_duration_since(Instant::now()))
            .await;
    }

    pub(super) async fn finish(mut self, end: End) -> Ledger {
        self.instance.end().await;
        self.live.finish(end)
    }
}

/// Whether `line` leaves nothing of `request` to wait for. In version 2 a prompt's result does
/// not, but the `idle` behind its work does.
pub(super) fn settles(line: &Line, request: &Line) -> bool {
    if request.version.is_v2() && request.method() == Some("session/prompt") {
        let is_its_idle =
            line.ends_work && line.params()["sessionId"] == request.params()["sessionId"];
        is_its_idle || (replies(line, request) && line.message["result"]["messageId"].is_null())
    } else {
        replies(line, request)
    }
}

/// Whether `line` is the response to `request`, even with the id's type changed. That fault is
/// the monitor's to report, and waiting on would only add a second finding.
pub(super) fn replies(line: &Line, request: &Line) -> bool {
    let spelling = |id: &Value| id.as_str().map_or_else(|| id.to_string(), str::to_owned);
    line.answers(request)
        || is_response(line)
            && line.frame.is_blamed()
            && line.id().map(spelling) == request.id().map(spelling)
}

pub(super) fn is_response(line: &Line) -> bool {
    line.method().is_none() && (line.result().is_some() || line.message.get("error").is_some())
}
