//! What is different when the agent is at a URL.

use std::io;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::driver::{Driver, Progress};
use super::probes::Probe;
use crate::remote::{Address, Plan, Refusal};
use crate::{Outcome, Result};

/// A server ends its agent after the connection, and nothing tells the client when it has.
const ENDING: Duration = Duration::from_millis(250);

/// One connection to the server.
pub(super) struct Connection {
    work: JoinSet<io::Result<()>>,
    refusal: Refusal,
}

impl Connection {
    /// Gives the agent's output and its input too.
    pub(super) fn open(
        address: &Address,
    ) -> (tokio::io::DuplexStream, tokio::io::DuplexStream, Self) {
        let (refusal, mut work) = (Refusal::default(), JoinSet::new());
        let (output, input, carrying) = address.connect(refusal.clone());
        work.spawn(carrying);
        (output, input, Self { work, refusal })
    }

    /// Waits up to `limit` for the connection to end, and says how if it failed.
    pub(super) async fn wait(&mut self, limit: Duration) -> Option<String> {
        let error = timeout(limit, self.work.join_next())
            .await
            .ok()??
            .ok()?
            .err()?;
        Some(format!("a lost connection ({error})"))
    }

    pub(super) async fn end(&mut self) {
        self.work.shutdown().await;
        sleep(ENDING).await;
    }

    /// Why the agent is not to blame for a loss that would break `rule`, if it is not.
    pub(super) fn excuse(&self, rule: Option<&str>) -> Option<String> {
        match self.refusal.get() {
            Some(why) => Some(format!("the server's transport refused a message: {why}")),
            None => (rule == Some("error.before-init")).then(|| {
                "a server may end a connection that does not begin with `initialize`".into()
            }),
        }
    }
}

/// Why `probe` cannot be run on the agent at `address`.
pub(super) fn obstacle(address: &Address, probe: &Probe) -> Option<&'static str> {
    let tries = |rules: &[&str]| probe.rules.first().is_some_and(|rule| rules.contains(rule));
    let unreadable = [
        "error.parse",
        "error.invalid-request",
        "error.batch",
        "error.before-init",
    ];
    if !address.is_websocket() && tries(&unreadable) {
        Some("over HTTP such a message gets a status, and never reaches the agent")
    } else if !address.is_loopback() && probe.rules.contains(&"mcp.connects") {
        Some("an agent on another machine cannot reach the suite's MCP servers")
    } else {
        None
    }
}

/// Judges the server's transport, then runs the suite over it.
pub(super) async fn run(
    driver: &mut Driver,
    address: Address,
    progress: &mut dyn Progress,
) -> Result<()> {
    let run = &mut driver.run;
    let (criteria, settings) = (run.criteria.clone(), &run.settings);
    let mut plan = Plan {
        timeout: settings.timeout,
        turn_timeout: settings.turn_timeout,
        auth_method: settings.auth_method.clone(),
        prompt: (run.prompts_left > 0).then(|| settings.plain_prompt.clone()),
        address,
    };
    plan.prompt
        .take_if(|_| !Plan::prompts(&plan.address, &criteria));
    run.prompts_left -= usize::from(plan.prompt.is_some());
    run.name = plan.address.to_string();
    eprintln!("Probing the transport of {}.", run.name);
    plan.check_access().await?;

    let rules = criteria.version.rules();
    let probes = async {
        plan.probe(&criteria, &mut driver.run.ledger).await;
        match rules.iter().any(|rule| criteria.wants(rule.id())) {
            true => driver.run(progress).await,
            false => Ok(()),
        }
    };
    let idle = async { Ok(plan.watch_idle(&criteria).await) };
    let ((), idle) = tokio::try_join!(probes, idle)?;

    driver.run.abandon().await;
    let ledger = &mut driver.run.ledger;
    ledger.merge(idle);
    for rule in rules.iter().filter(|rule| rule.gate() == "stdio") {
        if ledger.outcome(rule.id()) == Outcome::Pass {
            ledger.void(rule.id(), "the agent was reached at a URL");
        }
    }
    Ok(())
}
