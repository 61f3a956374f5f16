//! One run of the agent: from its start and `initialize` to the reason for its end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use acp_peer::{Call, Config, JsonRpcPeer, Noise, Prepared, Work};
use acp_types::{Request, v1};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{oneshot, watch};

use crate::connection::shared::Shared;
use crate::serve::Incoming;
use crate::session::scope::Scope;
use crate::{Context, Error, ErrorKind, Process, Result};

/// How long a process that has closed its output gets to exit, so that its status can be told.
const STATUS_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Run {
    pub(crate) peer: JsonRpcPeer,
    pub(crate) process: Option<Process>,
    pub(crate) scope: Arc<Scope>,
    pub(crate) delivery: Weak<Delivery>,
    initialization: OnceLock<Arc<v1::InitializeResponse>>,
    request_timeout: Option<Duration>,
    end_reason: watch::Sender<Option<Error>>,
    /// The app has had all that this run sent.
    delivered: watch::Sender<bool>,
    retired: AtomicBool,
}

/// Held by the reader and by all that it has put on the lane, so that the last of them tells when
/// the app has had everything.
pub(crate) struct Delivery {
    pub(crate) shared: Arc<Shared>,
    _open: oneshot::Sender<()>,
}

/// Why a call failed, as far as that is known on the reader.
#[derive(Clone)]
pub(crate) enum Failure {
    Known(Error),
    /// The run is over, and why will be known once its process has a status.
    RunEnded(Arc<Run>),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Known(error)
    }
}

impl Failure {
    pub(crate) async fn settle<T>(result: Result<T, Self>) -> Result<T> {
        match result {
            Ok(value) => Ok(value),
            Err(Self::Known(error)) => Err(error),
            Err(Self::RunEnded(run)) => Err(run.end_reason().await),
        }
    }
}

impl Run {
    pub(crate) async fn start(
        shared: &Arc<Shared>,
        previous: Option<Arc<Self>>,
    ) -> Result<Arc<Self>> {
        let run = Self::launch(shared).await?;
        // A start that fails, or that its caller gives up, leaves no agent behind.
        let unfinished = scopeguard::guard((), |()| {
            run.hang_up(shared);
            drop(run.end_process());
        });
        let initialization = Arc::new(run.initialize(shared, previous).await?);
        shared.table().initialization = Some(initialization.clone());
        run.initialization.get_or_init(|| initialization);
        scopeguard::ScopeGuard::into_inner(unfinished);
        Ok(run)
    }

    async fn launch(shared: &Arc<Shared>) -> Result<Arc<Self>> {
        let registry = &shared.registry;
        let (mut transport, process) = shared.launcher.launch(registry).await?;
        if let Some(tap) = registry.tap.clone() {
            transport = transport.tap(move |direction, line| tap(direction, line));
        }
        let config = Config::new()
            .limits(registry.limits.peer.clone())
            .noise(Noise::Skip);

        // The lock keeps a close from passing between the check and the run's entry in the table.
        let mut table = shared.table();
        if table.closed {
            return Err(Error::connection_closed());
        }
        let (_open, drained) = oneshot::channel();
        let delivery = Arc::new(Delivery {
            shared: shared.clone(),
            _open,
        });
        JsonRpcPeer::start(transport, config, |peer| {
            let run = Arc::new(Self {
                peer: peer.clone(),
                process,
                scope: Arc::new(Scope::for_run(shared.origin.clone())),
                delivery: Arc::downgrade(&delivery),
                initialization: OnceLock::new(),
                request_timeout: registry.limits.request_timeout,
                end_reason: watch::Sender::new(None),
                delivered: watch::Sender::new(false),
                retired: AtomicBool::new(false),
            });
            table.run = Some(run.clone());
            shared
                .runtime
                .spawn(run.clone().supervise(shared.clone(), drained));
            Incoming {
                stencil: Default::default(),
                reads: Default::default(),
                outputs: Default::default(),
                shared: shared.clone(),
                run,
                delivery,
            }
        });
        table.run.clone().ok_or_else(Error::connection_closed)
    }

    async fn initialize(
        self: &Arc<Self>,
        shared: &Shared,
        previous: Option<Arc<Self>>,
    ) -> Result<v1::InitializeResponse> {
        let patience = shared.registry.limits.initialize_timeout;
        let request = shared.registry.offer(shared.launcher.is_local());
        let call = self
            .peer
            .prepare_untyped(v1::InitializeRequest::METHOD, &request)
            // This run's lane waits for the last one's, so the app sees them one after the other.
            .on_response(move |_| match previous {
                Some(previous) => Work::future(async move { previous.delivered().await }),
                None => Work::done(),
            })
            .send();
        let Ok(answer) = tokio::time::timeout(patience, self.answer::<Value>(call)).await else {
            return Err(Error::new(
                ErrorKind::Timeout,
                format!(
                    "the agent did not answer `initialize` within {patience:?}; check that the \
                     command starts it in ACP mode, or allow more time"
                ),
            ));
        };
        read_initialization(&answer?)
    }

    async fn supervise(self: Arc<Self>, shared: Arc<Shared>, drained: oneshot::Receiver<()>) {
        self.scope.ended().await;
        let reason = match self.known_end_reason() {
            Some(reason) => reason,
            None => self.diagnose().await,
        };
        self.set_end_reason(reason);
        self.finish().await;
        let _ = drained.await;
        if self.initialization.get().is_some() {
            let (cx, reason) = (Context::new(self.scope.clone()), self.end_reason().await);
            let disconnected = shared.registry.client.disconnected(cx, &reason);
            shared.lane.deliver(disconnected).await;
        }
        self.delivered.send_replace(true);
    }

    async fn diagnose(&self) -> Error {
        let Some(process) = &self.process else {
            return Error::new(
                ErrorKind::Closed,
                "the connection to the agent was lost; connect again to go on",
            );
        };
        match tokio::time::timeout(STATUS_WAIT, process.wait()).await {
            Ok(exit) => Error::exited(exit),
            Err(_) => Error::new(
                ErrorKind::Closed,
                "the agent closed its end of the connection; try again to restart it",
            ),
        }
    }

    /// Ends the run from our side.
    pub(crate) fn hang_up(&self, shared: &Arc<Shared>) {
        shared.change(|table, steps| {
            if !self.scope.is_ended() {
                self.set_end_reason(Error::connection_closed());
            }
            table.end_run(self, steps);
        });
        self.peer.begin_close();
    }

    /// Ends the run to make way for another, which does not count as a restart.
    pub(crate) fn retire(&self, shared: &Arc<Shared>) {
        self.retired.store(true, Ordering::SeqCst);
        self.hang_up(shared);
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.retired.load(Ordering::SeqCst)
    }

    /// Waits until what was queued for the agent is written, and then until the agent is gone.
    pub(crate) async fn finish(&self) {
        self.peer.closed().await;
        self.end_process().await;
    }

    /// Starts to shut the process down. The future says when its whole tree is gone.
    pub(crate) fn end_process(&self) -> impl Future<Output = ()> + use<> {
        let shutdown = self.process.as_ref().map(Process::close);
        async move {
            if let Some(shutdown) = shutdown {
                shutdown.await;
            }
        }
    }

    fn set_end_reason(&self, reason: Error) {
        self.end_reason.send_modify(|slot| {
            slot.get_or_insert(reason);
        });
    }

    fn known_end_reason(&self) -> Option<Error> {
        self.end_reason.borrow().clone()
    }

    pub(crate) async fn end_reason(&self) -> Error {
        let _ = self.end_reason.subscribe().wait_for(Option::is_some).await;
        self.known_end_reason()
            .unwrap_or_else(Error::connection_closed)
    }

    async fn delivered(&self) {
        let _ = self.delivered.subscribe().wait_for(|done| *done).await;
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.initialization.get().is_some() && !self.scope.is_ended()
    }

    pub(crate) fn initialization(&self) -> &v1::InitializeResponse {
        self.initialization
            .get()
            .expect("a run is handed out only once it is initialized")
    }

    /// Prepares a request under the app's timeout.
    pub(crate) fn prepare<'a, R: Request>(
        &'a self,
        request: &'a R,
    ) -> Prepared<'a, R, R::Response> {
        self.prepare_untyped(R::METHOD, request)
    }

    pub(crate) fn prepare_untyped<'a, P: Serialize, T: DeserializeOwned + Send + 'static>(
        &'a self,
        method: &'a str,
        params: &'a P,
    ) -> Prepared<'a, P, T> {
        let prepared = self.peer.prepare_untyped(method, params);
        match self.request_timeout {
            Some(timeout) => prepared.timeout(timeout),
            None => prepared,
        }
    }

    /// Waits for the answer to a request, if that could be sent.
    pub(crate) async fn answer<T>(self: &Arc<Self>, sent: acp_peer::Result<Call<T>>) -> Result<T> {
        self.settle(async { sent?.await }.await).await
    }

    pub(crate) async fn settle<T>(self: &Arc<Self>, result: acp_peer::Result<T>) -> Result<T> {
        Failure::settle(result.map_err(|error| self.failure(&error))).await
    }

    pub(crate) fn failure(self: &Arc<Self>, error: &acp_peer::Error) -> Failure {
        if error.kind() == acp_peer::ErrorKind::Closed {
            return Failure::RunEnded(self.clone());
        }
        let initialization = self.initialization.get();
        let methods = initialization.map_or(&[][..], |answer| &answer.auth_methods);
        Error::from_peer(error, methods).into()
    }
}

/// Reads the version first: under another version, the rest may have any shape.
fn read_initialization(answer: &Value) -> Result<v1::InitializeResponse> {
    if let Some(version) = answer["protocolVersion"]
        .as_u64()
        .filter(|version| *version != 1)
    {
        let remedy = if version > 1 { "this app" } else { "the agent" };
        return Err(Error::new(
            ErrorKind::VersionMismatch,
            format!(
                "the agent speaks version {version} of the protocol and this app version 1; \
                 update {remedy}"
            ),
        ));
    }
    v1::InitializeResponse::deserialize(answer).map_err(|error| {
        Error::new(
            ErrorKind::Decode,
            format!(
                "the answer to `initialize` is not valid ({error}); check that the command starts \
                 an ACP agent"
            ),
        )
    })
}
