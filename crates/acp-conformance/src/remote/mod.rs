//! An agent at a URL: how to reach it, and the probes of its transport.
//!
//! The probes send raw requests, to that URL alone, and never offer to resume. The agent suite's
//! own lines go through the plain transport of `acp-remote`.

mod address;
mod events;
mod http;
mod requests;
mod streams;
mod websocket;

use std::time::Duration;

use serde_json::{Value, json};

pub(crate) use self::address::{Address, Refusal};
use crate::report::{Criteria, Finding, Ledger};
use crate::{Error, Result, Rule, Side};

/// Proxies close a socket that is idle for a minute, and the SDKs send something every 15 seconds.
const IDLE: Duration = Duration::from_secs(32);
/// Above the limit of every known server.
const OVERSIZED_BYTES: usize = (64 << 20) + 1024;
/// A name that no server can have on its list.
const FOREIGN_ORIGIN: &str = "https://acp-conformance.invalid";

/// What the probes may do, and how long they wait.
pub(crate) struct Plan {
    pub(crate) address: Address,
    pub(crate) timeout: Duration,
    pub(crate) turn_timeout: Duration,
    pub(crate) auth_method: Option<String>,
    /// A prompt that gets a short answer, if one may be sent.
    pub(crate) prompt: Option<String>,
}

/// What a probe saw.
type Seen<T = ()> = std::result::Result<T, Miss>;

#[derive(Clone)]
enum Miss {
    Broken(String),
    Untried(String),
    Inapplicable(&'static str),
}

/// The fault of a step that only prepares a probe belongs to another rule.
trait Preparation {
    fn prepared(self) -> Self;
}

impl<T> Preparation for Seen<T> {
    fn prepared(self) -> Self {
        self.map_err(|miss| match miss {
            Miss::Broken(why) => Miss::Untried(why),
            miss => miss,
        })
    }
}

fn expect(kept: bool, otherwise: impl FnOnce() -> String) -> Seen {
    kept.then_some(()).ok_or_else(|| Miss::Broken(otherwise()))
}

/// Runs the chosen probes, and keeps what they saw.
struct Judge<'a> {
    criteria: &'a Criteria,
    ledger: &'a mut Ledger,
}

impl Judge<'_> {
    async fn probe(&mut self, rule: &'static str, probe: impl Future<Output = Seen>) {
        if self.criteria.wants(rule) {
            record(self.ledger, rule, probe.await);
        }
    }
}

fn record(ledger: &mut Ledger, rule: &'static str, seen: Seen) {
    match seen {
        Ok(()) => ledger.pass(rule),
        Err(Miss::Broken(what)) => ledger.fail(rule, Finding::new(Side::Agent, what)),
        Err(Miss::Untried(why)) => ledger.not_exercised(rule, why),
        Err(Miss::Inapplicable(why)) => ledger.not_applicable(rule, why),
    }
}

impl Plan {
    /// Whether the chosen rules need a prompt.
    pub(crate) fn prompts(address: &Address, criteria: &Criteria) -> bool {
        !address.is_websocket() && streams::TURN_RULES.iter().any(|rule| criteria.wants(rule))
    }

    /// Fails if the server cannot be reached, or does not let the harness in.
    pub(crate) async fn check_access(&self) -> Result<()> {
        let problem = match self.address.is_websocket() {
            true => websocket::access(self).await,
            false => http::access(self).await,
        };
        let failed = |why| Error::start(format!("cannot connect to {}: {why}", self.address));
        problem.map_or(Ok(()), |why| Err(failed(why)))
    }

    /// Judges the rules of the URL's profile, but for the one that takes waiting.
    pub(crate) async fn probe(&self, criteria: &Criteria, ledger: &mut Ledger) {
        let other = if self.address.is_websocket() {
            "HTTP"
        } else {
            "WebSocket"
        };
        for rule in Rule::of_transport()
            .iter()
            .filter(|rule| rule.gate() == other)
        {
            ledger.not_applicable(rule.id(), format!("it applies to the {other} profile"));
        }
        let mut judge = Judge { criteria, ledger };
        match self.address.is_websocket() {
            true => websocket::probe(self, &mut judge).await,
            false => {
                http::probe(self, &mut judge).await;
                streams::probe(self, &mut judge).await;
            }
        }
    }

    /// Judges what an idle connection gets. It mostly waits, so it can run beside the suite.
    pub(crate) async fn watch_idle(&self, criteria: &Criteria) -> Ledger {
        let mut ledger = Ledger::default();
        let mut judge = Judge {
            criteria,
            ledger: &mut ledger,
        };
        match self.address.is_websocket() {
            true => judge.probe("ws.ping", websocket::pings(self)).await,
            false => judge.probe("sse.keepalive", streams::keepalive(self)).await,
        }
        ledger
    }

    /// How long to wait for what a server may never do.
    fn patience(&self) -> Duration {
        self.timeout / 6
    }
}

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn initialize() -> Value {
    let info = json!({"name": "acp-conformance", "version": env!("CARGO_PKG_VERSION")});
    let params = json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": info});
    request(0, "initialize", params)
}

/// A request that every agent can answer at once, with an error.
fn ping(id: u64) -> Value {
    request(id, "_acp-conformance/ping", json!({}))
}

/// A notification that no agent knows.
fn note() -> String {
    json!({"jsonrpc": "2.0", "method": "_acp-conformance/note", "params": {}}).to_string()
}

fn oversized() -> String {
    note() + &" ".repeat(OVERSIZED_BYTES)
}

fn answers(message: &Value, id: u64) -> bool {
    message["id"] == id && message.get("method").is_none()
}
