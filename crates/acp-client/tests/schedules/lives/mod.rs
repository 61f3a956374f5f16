//! Sessions through a storm: loads, resumes, closes and deletes that fail, time out or are dropped,
//! a store that fails, and an agent that is killed or cut off. Once it is calm, every session must work unless
//! the app ended it, and the model must say the same as the handles.

mod store;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_agent::{Agent, Server, Setup, Turn, async_trait, unique_id};
use acp_client::{AgentConnection, Connector, ErrorKind, Event, Events, Limits, Model, Session};
use acp_client::{Transport, v1};
use fastrand::Rng;
use tokio::task::{AbortHandle, JoinHandle};

use self::store::Flaky;
use crate::ledger::Ledger;
use crate::weather::{self, Clock};

const AGENT: &str = "parrot";
const CLOCK: Clock = Clock::Paused;

/// Says the prompt back, and asks first if it starts with `ask`.
struct Parrot;

#[async_trait]
impl Agent for Parrot {
    type Session = ();

    async fn new_session(&self, setup: Setup, _: v1::NewSessionRequest) -> acp_agent::Result<()> {
        let modes = ["edit", "read"].map(|mode| v1::SessionMode::new(mode, mode));
        setup
            .session()
            .set_modes(v1::SessionModeState::new("edit", modes))
            .await
    }

    async fn prompt(
        &self,
        _: &(),
        turn: Turn,
        request: v1::PromptRequest,
    ) -> acp_agent::Result<v1::PromptResponse> {
        if request.text().starts_with("ask") {
            let mut tool = turn
                .tool_call(v1::ToolCall::new(unique_id(), "Ask"))
                .await?;
            let _approval = tool.ask().await?;
            tool.complete().await?;
        }
        turn.say(request.text()).await?;
        Ok(v1::PromptResponse::end_turn())
    }
}

impl acp_agent::CloseSession for Parrot {}

/// Folds the events, slowly, and allows whatever is asked.
async fn watch(mut events: Events, model: Arc<Mutex<Model>>, mut rng: Rng) {
    while let Some(event) = events.next().await {
        if let Event::PermissionRequested { id, request, .. } = &event {
            let option = request.option(v1::PermissionOptionKind::AllowOnce).unwrap();
            let _ = events.answers().select(*id, &option.option_id);
        }
        model.lock().unwrap().apply(event);
        CLOCK.dawdle(&mut rng).await;
    }
}

pub(crate) async fn run(seed: u64, ledger: Ledger) {
    let mut rng = Rng::with_seed(seed);
    let store = Flaky::new(rng.fork());
    let info = || v1::Implementation::new("schedules", "0");
    let server = move |store: &Flaky| {
        Server::new(info(), Parrot)
            .store_in(store.clone())
            .close_session()
    };
    // Each dial reaches a new process, or else one server that shares its sessions.
    let shared = rng.bool().then(|| server(&store).share_sessions());
    let process = Arc::new(Mutex::new(None));
    let dial = {
        let (store, process, ledger) = (store.clone(), process.clone(), ledger.clone());
        let rng = Mutex::new(rng.fork());
        move || {
            let rng = &mut rng.lock().unwrap();
            let (near, far) = match store.is_stormy() {
                true => weather::connect(rng, CLOCK, None, &ledger),
                false => Transport::pair(),
            };
            let (far, cable) = cut_at_will(far);
            *process.lock().unwrap() = Some(cable);
            tokio::spawn(shared.clone().unwrap_or_else(|| server(&store)).serve(far));
            let refused = store.is_stormy() && rng.u8(..8) == 0;
            async move {
                (!refused)
                    .then_some(near)
                    .ok_or(std::io::ErrorKind::ConnectionRefused.into())
            }
        }
    };

    let mut limits = Limits::default();
    limits.request_timeout = rng.bool().then_some(Duration::from_secs(10));
    let (client, events) = acp_client::events();
    let model = Arc::new(Mutex::new(Model::new()));
    tokio::spawn(watch(events, model.clone(), rng.fork()));
    let connector = Connector::new(info(), client)
        .limits(limits)
        .report_as(AGENT);
    let Ok(agent) = connector.connect_with(dial).await else {
        return;
    };
    let mut driver = Driver {
        rng,
        agent,
        model,
        process,
        sessions: Arc::default(),
        ended: HashSet::new(),
        calls: Vec::new(),
        ledger,
    };
    driver.ledger.lock().stage = "in the storm";
    for _ in 0..driver.rng.u8(3..16) {
        driver.step().await;
        CLOCK.dawdle(&mut driver.rng).await;
    }
    store.calm();
    driver.check().await;
}

/// Puts a cable in front of `transport`. Aborting it is a crash, as the client sees one.
fn cut_at_will(transport: Transport) -> (Transport, AbortHandle) {
    let (near, far) = Transport::pair();
    let ((mut from_client, mut to_client), (mut from_agent, mut to_agent)) =
        (transport.into_io(), near.into_io());
    let cable = async move {
        tokio::select! {
            biased;
            _ = tokio::io::copy(&mut from_client, &mut to_agent) => {}
            _ = tokio::io::copy(&mut from_agent, &mut to_client) => {}
        }
    };
    (far, tokio::spawn(cable).abort_handle())
}

struct Driver {
    rng: Rng,
    agent: AgentConnection,
    model: Arc<Mutex<Model>>,
    process: Arc<Mutex<Option<AbortHandle>>>,
    sessions: Arc<Mutex<Vec<Session>>>,
    /// What the app has tried to close or delete.
    ended: HashSet<v1::SessionId>,
    calls: Vec<JoinHandle<()>>,
    ledger: Ledger,
}

impl Driver {
    fn start<T>(&mut self, call: impl Future<Output = T> + Send + 'static) {
        self.calls
            .push(tokio::spawn(async move { drop(call.await) }));
    }

    fn open(&mut self, call: impl Future<Output = acp_client::Result<Session>> + Send + 'static) {
        let sessions = self.sessions.clone();
        self.start(async move {
            call.await
                .map(|session| sessions.lock().unwrap().push(session))
        });
    }

    async fn step(&mut self) {
        let (agent, cwd) = (self.agent.clone(), std::env::temp_dir());
        let chosen = self.rng.choice(&*self.sessions.lock().unwrap()).cloned();
        let Some(session) = chosen.filter(|_| self.rng.u8(..10) > 0) else {
            let created = agent.new_session(v1::NewSessionRequest::new(cwd)).await;
            return self.sessions.lock().unwrap().extend(created);
        };
        let id = session.id().clone();
        match self.rng.u8(..20) {
            0..4 => self.open(async move {
                agent
                    .load_session(v1::LoadSessionRequest::new(id, cwd))
                    .await
            }),
            4..6 => self.open(async move {
                agent
                    .resume_session(v1::ResumeSessionRequest::new(id, cwd))
                    .await
            }),
            6..9 => self.calls.last().into_iter().for_each(JoinHandle::abort),
            9 | 10 => self
                .process
                .lock()
                .unwrap()
                .iter()
                .for_each(AbortHandle::abort),
            11 => self.start(async move { session.set_mode("read").await }),
            12 => session.cancel(),
            13 => {
                self.ended.insert(id.clone());
                match self.rng.bool() {
                    true => self.start(async move { session.close().await }),
                    false => self.start(async move { agent.delete_session(id).await }),
                }
            }
            14 => tokio::time::sleep(Duration::from_secs(self.rng.u64(..15))).await,
            kind => self.start(session.prompt(if kind == 15 { "ask" } else { "hi" })),
        }
    }

    async fn check(mut self) {
        self.ledger.lock().stage = "waiting for every call to end";
        for call in self.calls.drain(..) {
            assert!(!call.await.is_err_and(|error| error.is_panic()));
        }
        // Long enough for what the agent still does for dropped calls, and for the restart limit.
        let settle = || tokio::time::sleep(Duration::from_secs(200));
        self.ledger.lock().stage = "prompting each session";
        let sessions = self.sessions.lock().unwrap().clone();
        for session in &sessions {
            // The last connection of the storm can still be cut, or be too slow.
            let result = loop {
                settle().await;
                self.ledger.lock().is_cut = false;
                match session.prompt("still there?").await {
                    Err(error)
                        if self.ledger.lock().is_cut || error.kind() == ErrorKind::Timeout => {}
                    result => break result,
                }
            };
            settle().await;
            match result {
                Ok(_) => self.check_model(session),
                Err(_) if !session.is_open() && self.ended.contains(session.id()) => {}
                Err(error) => self.ledger.fault(format!(
                    "a session that is {} fails: {error}",
                    if session.is_open() {
                        "open"
                    } else {
                        "closed without cause"
                    },
                )),
            }
        }
        let model = self.model.lock().unwrap().clone();
        for (id, conversation) in &model.agents[AGENT].conversations {
            if conversation.closed != self.agent.session(id).is_none() {
                self.ledger
                    .fault("the model is wrong about whether a session is closed");
            }
            if conversation.turn.is_some() || !conversation.queued.is_empty() {
                self.ledger.fault("the model has a turn that never ends");
            }
        }
        self.ledger.lock().stage = "closing";
        self.agent.close().await;
    }

    fn check_model(&self, session: &Session) {
        let model = self.model.lock().unwrap();
        let conversation = model.conversation(AGENT, session.id()).unwrap();
        let texts: Vec<_> = conversation
            .messages()
            .map(|message| message.text())
            .collect();
        if !texts.ends_with(&["still there?".into(), "still there?".into()]) {
            self.ledger.fault(format!("the model ends with {texts:?}"));
        }
        if conversation.mode != session.modes().map(|modes| modes.current_mode_id) {
            self.ledger
                .fault("the model has another mode than the session");
        }
    }
}
