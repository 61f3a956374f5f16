//! What probes share: the agent, the ledger, and the verbs for sending and waiting.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    client::{Client, Offer},
    halt::{Blame, Halt, Loss, Step, skip},
    judge::Exchange,
    link::{Link, replies, settles},
    mcp::{Secret, Servers},
    session::{Memory, Session},
    suite::Settings,
    target::Target,
    workspace::Workspace,
};
use crate::{
    Error, Result, Side,
    fixtures::{self, Fixture},
    live::{Line, Stop},
    monitor::{End, Monitor},
    report::{Criteria, Ledger},
    version::Version,
};

/// An extension method that no agent has, and so every agent can answer at once.
pub(super) const PING: &str = "_acp-conformance/ping";

pub(super) struct Run {
    pub(super) settings: Settings,
    pub(super) criteria: Criteria,
    pub(super) ledger: Ledger,
    pub(super) memory: Memory,
    /// The client's calls among the derived fixtures, and among the user's own.
    pub(super) derived_fixtures: Vec<Fixture>,
    pub(super) own_fixtures: Vec<Fixture>,
    pub(super) prompts_left: usize,
    /// Whether the agent has been seen to answer [`PING`].
    pub(super) answers_ping: bool,
    /// The offers with which a restart did not get through `initialize`.
    pub(super) refused_offers: Vec<Offer>,
    pub(super) name: String,
    pub(super) secret: Secret,
    pub(super) servers: Servers,
    pub(super) connections: usize,
    pub(super) link: Option<Link>,
    pub(super) target: Target,
    /// Last, so that it is removed after the agent has been told to end.
    pub(super) workspace: Workspace,
}

impl Run {
    pub(super) fn new(target: Target, settings: Settings, criteria: &Criteria) -> Result<Self> {
        let to_agent = |fixture: &Fixture| fixture.from == Side::Client && fixture.is_call();
        let mut own_fixtures = Vec::new();
        for folder in &settings.fixtures {
            own_fixtures.extend(fixtures::read_dir(folder)?.into_iter().filter(to_agent));
        }
        let derived = fixtures::derive(&criteria.schema).into_iter();
        let failed = |error| Error::io("cannot prepare a temporary folder", error);
        let workspace = Workspace::new().map_err(failed)?;
        Ok(Self {
            criteria: criteria.clone(),
            ledger: Ledger::new(criteria.version),
            memory: Memory::default(),
            derived_fixtures: derived.filter(to_agent).collect(),
            own_fixtures,
            prompts_left: 0,
            answers_ping: false,
            refused_offers: Vec::new(),
            name: String::new(),
            secret: Secret::new(),
            servers: Servers::new(workspace.root(), criteria.version).map_err(failed)?,
            connections: 0,
            link: None,
            settings,
            target,
            workspace,
        })
    }

    pub(super) fn version(&self) -> Version {
        self.criteria.version
    }

    pub(super) fn link(&mut self) -> &mut Link {
        self.link
            .as_mut()
            .expect("a probe starts an agent before it talks to one")
    }

    /// Whether the agent advertises `capability`, a dotted path within `agentCapabilities`.
    pub(super) fn offers(&self, capability: &str) -> bool {
        let offers = |link: &Link| link.monitor().offers(Side::Agent, capability);
        self.link.as_ref().is_some_and(offers)
    }

    /// Ends the running agent, if any, and starts another without a word to it.
    pub(super) async fn launch(&mut self, offer: Offer) -> Step {
        self.disconnect().await;
        let agent = self.target.start(&self.secret).map_err(Halt::Fatal)?;
        self.name.clone_from(&agent.name);
        self.connections += 1;
        let source = format!("connection {}", self.connections);
        let monitor = Monitor::new(&self.criteria, source.as_str(), Some(Side::Agent));
        let client = Client::new(offer, self.workspace.root());
        self.link = Some(Link::new(agent, monitor, client, self.secret.clone()));
        Ok(())
    }

    /// Starts a new agent, initializes it and signs in if the user asked for that.
    pub(super) async fn restart(&mut self, offer: Offer) -> Step {
        self.launch(offer).await?;
        let rule = match offer {
            Offer::Everything => "init.respond",
            Offer::Part | Offer::Nothing => "init.any-capabilities",
        };
        self.refused_offers.push(offer);
        let initialized = self
            .call("initialize", offer.params(self.version()))
            .await
            .blame(rule)?;
        if !self.expect_success(rule, &initialized, "`initialize`") {
            self.abandon().await;
            return skip(format!("`initialize` got {}", initialized.outcome()));
        }
        self.refused_offers.pop();
        self.sign_in().await.map(drop)
    }

    /// Calls `authenticate`, but only with a method that the user named.
    pub(super) async fn sign_in(&mut self) -> Step<Option<Exchange>> {
        let Some(method) = self.settings.auth_method.clone() else {
            return Ok(None);
        };
        // A sign-in may wait for a person, so it gets a turn's time and a hang is nobody's fault.
        let name = self.version().method("authenticate");
        let request = self.link().request(name, json!({"methodId": method}));
        let limit = self.settings.turn_timeout;
        let answer = self.answer_within(&request, limit).await.blame_nobody()?;
        if !answer.succeeded() {
            let outcome = answer.outcome();
            return Err(Halt::Abort(format!(
                "signing in with `{method}` got {outcome}"
            )));
        }
        Ok(Some(answer))
    }

    /// Ends the agent in good order, with time to save its sessions.
    pub(super) async fn disconnect(&mut self) {
        let limit = self.settings.timeout / 3;
        let Some(link) = &mut self.link else { return };
        if !link.is_idle() {
            return self.abandon().await;
        }
        if !link.prompted.is_empty() {
            link.hang_up(limit).await;
        }
        self.finish_link(End::Settled).await;
    }

    /// Ends the agent at once. What is open is not its fault, and what it had not saved is lost.
    pub(super) async fn abandon(&mut self) {
        self.memory.forget(self.connections);
        self.finish_link(End::Cut).await;
    }

    async fn finish_link(&mut self, end: End) {
        if let Some(link) = self.link.take() {
            let found = link.finish(end).await;
            self.ledger.merge(found);
        }
    }

    /// Sends a request, given as version 1 has it, and waits for its response.
    pub(super) async fn call(&mut self, method: &str, mut params: Value) -> Step<Exchange> {
        if self.version().is_v2() && method == "session/load" {
            params["replayFrom"] = json!({"type": "start"});
        }
        let method = self.version().method(method);
        let request = self.link().request(method, params);
        self.answer(&request).await
    }

    pub(super) async fn answer(&mut self, request: &Line) -> Step<Exchange> {
        self.answer_within(request, self.time_for(request)).await
    }

    pub(super) async fn answer_within(
        &mut self,
        request: &Line,
        limit: Duration,
    ) -> Step<Exchange> {
        let found = self
            .link()
            .find(request, limit, |line| settles(line, request))
            .await;
        let response = found.map_err(|stop| lost(stop, request, limit))?;
        if response.ends_work {
            // The result has no fixed place, and may be a refusal although the agent did some work.
            let reply = self.reply(request).await?;
            if !reply.succeeded() {
                return Ok(reply);
            }
        }
        let request = request.clone();
        let exchange = Exchange { request, response };
        self.displace_namesakes(&exchange);
        Ok(exchange)
    }

    /// Waits for the JSON-RPC response, which for a prompt of version 2 is not the end of its turn.
    pub(super) async fn reply(&mut self, request: &Line) -> Step<Exchange> {
        let limit = self.time_for(request);
        let found = self
            .link()
            .find(request, limit, |line| replies(line, request))
            .await;
        let response = found.map_err(|stop| lost(stop, request, limit))?;
        let request = request.clone();
        Ok(Exchange { request, response })
    }

    /// The turn of `prompt`, if it has been seen to end.
    pub(super) fn ended(&mut self, prompt: &Line) -> Option<Exchange> {
        let (request, response) = (prompt.clone(), self.link().response(prompt)?);
        Some(Exchange { request, response })
    }

    /// The response to a request made during a turn, or `None` if the agent keeps it waiting.
    pub(super) async fn await_in_turn(&mut self, request: &Line) -> Step<Option<Line>> {
        match self.answer_within(request, self.settings.timeout / 2).await {
            Err(Halt::Lost(loss)) if loss.stop == Stop::Timeout => Ok(None),
            other => Ok(Some(other?.response)),
        }
    }

    /// Waits until a session of version 2 has no work left, however many prompts began with `first`.
    pub(super) async fn await_idle(&mut self, session: &Session, first: &Line) -> Step {
        let (started, patience) = (tokio::time::Instant::now(), self.settings.patience());
        let limit = self.settings.turn_timeout;
        loop {
            self.settle().await?;
            let link = self.link();
            let is_working = |link: &Link| link.monitor().is_working(&session.id);
            let deadline = tokio::time::Instant::now() + patience;
            while !is_working(link)
                && link.monitor().awaits_work(&session.id)
                && link.read(deadline).await.is_ok()
            {}
            if !is_working(link) {
                return Ok(());
            }
            while is_working(link) {
                link.read(started + limit)
                    .await
                    .map_err(|stop| lost(stop, first, limit))?;
            }
        }
    }

    fn time_for(&self, request: &Line) -> Duration {
        match request.method() {
            Some("session/prompt") => self.settings.turn_timeout,
            _ => self.settings.timeout,
        }
    }

    /// The next request that the client holds, or `None` once `turn` has ended without one.
    pub(super) async fn next_held(&mut self, turn: &Line) -> Step<Option<Line>> {
        let limit = self.time_for(turn);
        let deadline = tokio::time::Instant::now() + limit;
        let link = self.link();
        let mut ended = link.response(turn).is_some();
        while !ended && link.client.conduct.held.is_empty() {
            let line = link
                .read(deadline)
                .await
                .map_err(|stop| lost(stop, turn, limit))?;
            ended = settles(&line, turn);
        }
        Ok(if ended {
            None
        } else {
            link.client.conduct.held.pop_front()
        })
    }

    /// Makes a round trip, which shows that the agent is alive and has read all that came before.
    pub(super) async fn sync(&mut self) -> Step<Exchange> {
        let request = self.ping();
        self.answer(&request).await
    }

    /// Sends a request that the agent is known to answer.
    pub(super) fn ping(&mut self) -> Line {
        let (method, params) = match self.answers_ping {
            true => (PING, json!({})),
            false => ("session/new", self.setup(json!({}))),
        };
        self.link().request(method, params)
    }

    /// Gives a message that must not come its chance. The round trips do the proving; the quiet
    /// period between them only catches an agent that sends from a timer.
    pub(super) async fn settle(&mut self) -> Step<Exchange> {
        self.sync().await?;
        let period = self.settings.quiet_period;
        self.link().listen(period).await;
        self.sync().await
    }
}

fn lost(stop: Stop, request: &Line, waited: Duration) -> Halt {
    Halt::Lost(Loss {
        stop,
        request: request.clone(),
        waited,
        rule: Some("rpc.answer"),
        cause: None,
    })
}
