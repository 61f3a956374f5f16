//! One schedule: random calls, then a wind-down that must leave nothing behind.

use std::sync::Mutex;
use std::time::Duration;

use acp_agent::Server;
use acp_client::v1::{Implementation, NewSessionRequest, StopReason};
use acp_client::{AgentConnection, Connector, ErrorKind, Session};
use fastrand::Rng;
use futures_util::FutureExt;
use tokio::task::JoinHandle;

use crate::agent::Scripted;
use crate::app::App;
use crate::ledger::Ledger;
use crate::weather::{self, Clock, Sabotage};
use crate::wire::Wire;

/// The agent's limit on sessions. If one leaks from its table, that many can no longer be opened.
const SESSIONS: usize = 3;

pub(crate) async fn run(seed: u64, clock: Clock, sabotage: Option<Sabotage>, ledger: Ledger) {
    let holders = ledger.holders();
    let mut rng = Rng::with_seed(seed);
    let (near, far) = weather::connect(&mut rng, clock, sabotage, &ledger);
    let info = || Implementation::new("schedules", "0");

    let mut limits = acp_agent::Limits::default();
    limits.sessions = SESSIONS;
    limits.peer.outbox_bytes = rng.choice([0, 500, 1 << 16]).unwrap();
    limits.peer.inbox_bytes = rng.choice([0, 2000, 1 << 18]).unwrap();
    if matches!(clock, Clock::Real) {
        limits.cancel_grace = Duration::from_millis(1);
    }
    let mut client_limits = acp_client::Limits::default();
    client_limits.peer = limits.peer.clone();

    let agent = Scripted {
        clock,
        ledger: ledger.clone(),
    };
    let server = tokio::spawn(
        Server::new(info(), agent)
            .close_session()
            .limits(limits)
            .serve(far),
    );
    let wire = Wire::default();
    let near = near.tap({
        let (wire, ledger) = (wire.clone(), ledger.clone());
        move |direction, line| wire.see(direction, line, &ledger)
    });
    let app = App {
        rng: Mutex::new(rng.fork()),
        clock,
        ledger: ledger.clone(),
    };

    ledger.lock().stage = "connecting";
    let connected = Connector::new(info(), app)
        .limits(client_limits)
        .connect(near)
        .await;
    match connected {
        Ok(agent) => {
            let (sessions, calls, ledger) = (Vec::new(), Vec::new(), ledger.clone());
            Driver {
                rng,
                clock,
                agent,
                sessions,
                calls,
                turns: 0,
                wire,
                ledger,
            }
            .run()
            .await;
        }
        Err(_) if ledger.lock().is_cut => drop(connected),
        Err(error) => ledger.fault(format!("could not connect: {error}")),
    }

    ledger.lock().stage = "waiting for the server to end";
    let _ = server.await.unwrap();
    ledger.lock().stage = "waiting for every task to end and every handler to be dropped";
    let runtime = tokio::runtime::Handle::current().metrics();
    clock
        .until(|| runtime.num_alive_tasks() == 0 && ledger.holders() == holders)
        .await;
}

struct Driver {
    rng: Rng,
    clock: Clock,
    agent: AgentConnection,
    sessions: Vec<Session>,
    calls: Vec<JoinHandle<()>>,
    turns: u64,
    wire: Wire,
    ledger: Ledger,
}

impl Driver {
    async fn run(mut self) {
        for _ in 0..self.rng.u8(2..10) {
            self.step().await;
            self.clock.dawdle(&mut self.rng).await;
        }
        match self.rng.u8(..5) {
            // The app quits with everything under way.
            0 => self.calls.iter().for_each(JoinHandle::abort),
            1 => {
                self.stage("closing with calls open");
                self.agent.close().await;
                self.join_calls().await;
            }
            _ => self.wind_down().await,
        }
    }

    fn stage(&self, stage: &'static str) {
        self.ledger.lock().stage = stage;
    }

    async fn new_session(&mut self) -> acp_client::Result<()> {
        self.stage("opening a session");
        self.sessions
            .push(self.agent.new_session(new_session()).await?);
        Ok(())
    }

    async fn step(&mut self) {
        let Some(session) = self.rng.choice(&self.sessions).cloned() else {
            return drop(self.new_session().await);
        };
        match self.rng.u8(..12) {
            0 => drop(self.new_session().await),
            1 => {
                // On many threads the answer can beat the drop, and the session is then ours.
                let opened = self.agent.new_session(new_session()).now_or_never();
                self.sessions.extend(opened.and_then(Result::ok));
            }
            2 => self
                .calls
                .push(tokio::spawn(async move { drop(session.close().await) })),
            3 => session.cancel(),
            4 => self
                .rng
                .choice(&self.calls)
                .into_iter()
                .for_each(JoinHandle::abort),
            5 | 6 => {
                // This turn ends only by a cancel, so a lost one is a hang.
                let call = self.prompt(&session, true);
                self.clock.dawdle(&mut self.rng).await;
                session.cancel();
                self.stage("waiting for a cancelled turn");
                call.await.unwrap();
            }
            _ => {
                let endless = self.rng.u8(..5) == 0;
                let call = self.prompt(&session, endless);
                self.calls.push(call);
            }
        }
    }

    /// Queues a prompt, and checks its end in a task. Aborting that task drops the turn.
    fn prompt(&mut self, session: &Session, endless: bool) -> JoinHandle<()> {
        self.turns += 1;
        let (id, ledger) = (self.turns, self.ledger.clone());
        let turn = session.prompt(format!("{id} {} {}", self.rng.u64(..), u8::from(endless)));
        tokio::spawn(async move {
            let response = match turn.await {
                Ok(response) => response,
                Err(error) => {
                    let kinds = [ErrorKind::Remote, ErrorKind::Closed, ErrorKind::Cancelled];
                    if !kinds.contains(&error.kind()) && !ledger.lock().is_cut {
                        ledger.fault(format!("turn {id} failed: {error}"));
                    }
                    return;
                }
            };
            let (said, heard) = ledger.turn(id, |record| {
                record.returned = true;
                (record.said, record.heard)
            });
            // On many threads, `said` may not yet count a straggler's last chunk.
            if heard < said {
                ledger.fault(format!(
                    "turn {id}: {heard} of {said} chunks were delivered"
                ));
            }
            if endless && response.stop_reason != StopReason::Cancelled {
                ledger.fault(format!("turn {id} was cancelled, but ended otherwise"));
            }
        })
    }

    async fn join_calls(&mut self) {
        for call in self.calls.drain(..) {
            assert!(!call.await.is_err_and(|error| error.is_panic()));
        }
    }

    async fn wind_down(mut self) {
        self.stage("waiting for every call to end");
        self.sessions.iter().for_each(Session::cancel);
        self.join_calls().await;

        self.stage("closing the sessions");
        let sessions = std::mem::take(&mut self.sessions);
        for session in &sessions {
            let _ = session.close().await;
        }
        self.stage("waiting for every request to be answered and every session to be freed");
        let (wire, ledger) = (self.wire.clone(), self.ledger.clone());
        let is_cut = || ledger.lock().is_cut;
        let is_empty = || wire.is_settled() && ledger.lock().live_sessions == 0;
        self.clock.until(|| is_cut() || is_empty()).await;
        if sessions
            .iter()
            .any(|session| self.agent.session(session.id()).is_some())
        {
            ledger.fault("the client kept a closed session");
        }

        for _ in 0..SESSIONS {
            if let (Err(error), false) = (self.new_session().await, is_cut()) {
                ledger.fault(format!("the agent's table is not empty: {error}"));
            }
        }
        self.stage("closing");
        self.agent.close().await;
    }
}

fn new_session() -> NewSessionRequest {
    NewSessionRequest::new(std::env::temp_dir())
}
