//! One run of the agent: its peer, its process, and the reason for its end.

pub(crate) mod launch;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use acp_peer::{Call, Closed, JsonRpcPeer, Prepared};
use acp_types::{Request, v1};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::scope::Scope;
use crate::{Error, ErrorKind, Limits, Process, Result};

/// How long a process that has closed its output gets to exit, so that its status can be told.
const STATUS_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Run {
    pub(crate) peer: JsonRpcPeer,
    pub(crate) process: Option<Process>,
    pub(crate) scope: Arc<Scope>,
    initialization: OnceLock<Arc<v1::InitializeResponse>>,
    request_timeout: Option<Duration>,
    end_reason: watch::Sender<Option<Error>>,
    /// The reader has finished.
    read: watch::Sender<bool>,
    excused: AtomicBool,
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
    pub(crate) fn new(
        peer: JsonRpcPeer,
        process: Option<Process>,
        scope: Scope,
        limits: &Limits,
    ) -> Self {
        Self {
            peer,
            process,
            scope: Arc::new(scope),
            initialization: OnceLock::new(),
            request_timeout: limits.request_timeout,
            end_reason: watch::Sender::new(None),
            read: watch::Sender::new(false),
            excused: AtomicBool::new(false),
        }
    }

    /// Finds out why a run that is over has ended, unless that is known.
    pub(crate) async fn diagnose(&self) -> Error {
        if let Some(reason) = self.known_end_reason() {
            return reason;
        }
        let lost = |why: &str| {
            let message =
                format!("the connection to the agent was lost{why}; connect again to go on");
            Error::new(ErrorKind::Closed, message)
        };
        self.set_end_reason(match (&self.process, self.peer.why_closing()) {
            (None, Some(Closed::InputFailed(error) | Closed::OutputFailed(error))) => {
                lost(&format!(" ({error})")).caused_by(error)
            }
            (None, _) => lost(""),
            (Some(process), _) => match tokio::time::timeout(STATUS_WAIT, process.wait()).await {
                Ok(exit) => Error::exited(exit),
                Err(_) => Error::new(
                    ErrorKind::Closed,
                    "the agent closed its end of the connection; try again to restart it",
                ),
            },
        });
        self.end_reason().await
    }

    /// Keeps the run after this one from counting as a restart.
    pub(crate) fn excuse(&self) {
        self.excused.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_excused(&self) -> bool {
        self.excused.load(Ordering::SeqCst)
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

    pub(crate) fn set_end_reason(&self, reason: Error) {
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

    pub(crate) fn mark_read(&self) {
        self.read.send_replace(true);
    }

    /// Waits until all that the agent sent has reached the table, and every call has failed that it
    /// left unanswered. So the next run finds nothing of this one under way.
    pub(crate) async fn read_to_end(&self) {
        let _ = self.read.subscribe().wait_for(|read| *read).await;
    }

    pub(crate) fn is_initialized(&self) -> bool {
        self.initialization.get().is_some()
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.is_initialized() && !self.scope.is_ended()
    }

    pub(crate) fn set_initialization(&self, answer: Arc<v1::InitializeResponse>) {
        self.initialization.get_or_init(|| answer);
    }

    pub(crate) fn initialization(&self) -> &Arc<v1::InitializeResponse> {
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
