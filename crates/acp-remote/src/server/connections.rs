//! A server's table of connections: who may open one, how long it lives, and how they all end.

use std::collections::{HashMap, VecDeque};
use std::future::pending;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use acp_peer::Transport;
use futures_util::future::{BoxFuture, join_all};
use http::StatusCode;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use super::auth::User;
use super::body::Refusal;
use super::router::Router;
use crate::failure::Failure;
use crate::headers::Handshake;
use crate::pipe::{Pipe, State};
use crate::token::random_id;
use crate::{Limits, lock};

pub(super) type Handler =
    dyn Fn(Transport, User) -> BoxFuture<'static, io::Result<()>> + Send + Sync;

/// How many connections may wait to deliver their last messages after their handlers have returned.
/// They count towards no other limit.
const LINGERING: usize = 256;
/// How long a new connection may stay silent.
const FIRST_MESSAGE: Duration = Duration::from_secs(30);
/// How long a handler gets to return once its connection is over, or the server shuts down.
const LAST_HANDLERS: Duration = Duration::from_secs(10);
/// How long a shutdown then waits for the last messages to arrive.
const LAST_MESSAGES: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Profile {
    WebSocket,
    Http,
}

pub(super) struct Connection {
    pub(super) id: String,
    pub(super) pipe: Arc<Pipe>,
    pub(super) profile: Profile,
    /// For HTTP without resuming.
    pub(super) router: Option<Arc<Router>>,
    /// For the long bodies that are being read.
    pub(super) uploads: Semaphore,
    user: User,
    expiry: watch::Sender<Option<SystemTime>>,
}

pub(super) struct Connections {
    handler: Box<Handler>,
    table: Mutex<Table>,
    /// How many handlers run or are yet to start.
    serving: watch::Sender<usize>,
    /// Set when a shutdown has finished.
    pub(super) closed: watch::Sender<bool>,
    /// For the long bodies of requests that have no connection yet.
    pub(super) uploads: Semaphore,
}

#[derive(Default)]
struct Table {
    by_id: HashMap<String, Arc<Connection>>,
    by_user: HashMap<String, usize>,
    uninitialized: usize,
    lingering: VecDeque<Weak<Pipe>>,
    closing: bool,
}

impl Connections {
    pub(super) fn new(handler: Box<Handler>) -> Arc<Self> {
        Arc::new(Self {
            handler,
            table: Mutex::default(),
            serving: watch::Sender::new(0),
            closed: watch::Sender::new(false),
            uploads: Semaphore::new(8),
        })
    }

    /// To anyone but its own user, a connection does not exist.
    pub(super) fn find(&self, id: &str, user: &User) -> Result<Arc<Connection>, Refusal> {
        let connection = lock(&self.table).by_id.get(id).cloned();
        let connection = connection
            .filter(|it| it.user.name() == user.name() && !it.pipe.state().is_over())
            .ok_or_else(Refusal::unknown_connection)?;
        let renew = |expiry: &mut _| std::mem::replace(expiry, user.until) != user.until;
        connection.expiry.send_if_modified(renew);
        Ok(connection)
    }

    /// Opens a connection, or finds the one that an earlier attempt with the same `offer` opened.
    pub(super) fn open(
        self: &Arc<Self>,
        user: &User,
        profile: Profile,
        offer: Option<&Handshake>,
        limits: &Limits,
    ) -> Result<Arc<Connection>, Refusal> {
        let id = offer.map_or_else(random_id, |offer| offer.id.clone());
        let mut table = lock(&self.table);
        if table.by_id.contains_key(&id) {
            drop(table);
            return self.find(&id, user);
        }
        self.admit(&mut table, user, limits)?;
        let pipe = Pipe::new(limits.clone());
        pipe.agree(offer);
        let is_routed = profile == Profile::Http && offer.is_none();
        let connection = Arc::new(Connection {
            id: id.clone(),
            router: is_routed.then(|| Router::start(pipe.lease())),
            pipe,
            profile,
            uploads: Semaphore::new(2),
            user: user.clone(),
            expiry: watch::Sender::new(user.until),
        });
        table.by_id.insert(id, connection.clone());
        drop(table);
        let (this, running) = (self.clone(), connection.clone());
        tokio::spawn(async move { tokio::join!(this.serve(&running), this.expire(&running)) });
        Ok(connection)
    }

    fn admit(&self, table: &mut Table, user: &User, limits: &Limits) -> Result<(), Refusal> {
        let full = |status, limit, what| {
            let why = format!("the limit of {limit} {what} is reached");
            Err(Refusal::new(status, why))
        };
        let busy = StatusCode::SERVICE_UNAVAILABLE;
        let of_user = user
            .name()
            .map(|name| table.by_user.get(name).map_or(0, |count| *count));
        if table.closing {
            return Err(Refusal::new(busy, "the server is shutting down"));
        } else if of_user >= Some(limits.connections_per_user) {
            let status = StatusCode::TOO_MANY_REQUESTS;
            return full(
                status,
                limits.connections_per_user,
                "connections for one user",
            );
        } else if *self.serving.borrow() >= limits.connections {
            return full(busy, limits.connections, "connections");
        } else if table.uninitialized >= limits.uninitialized {
            return full(
                busy,
                limits.uninitialized,
                "connections that are not initialized",
            );
        }
        if let Some(name) = user.name() {
            *table.by_user.entry(name.to_owned()).or_default() += 1;
        }
        table.uninitialized += 1;
        self.serving.send_modify(|count| *count += 1);
        Ok(())
    }

    /// Runs the handler from the first message on, so that a silent connection starts nothing.
    async fn serve(self: &Arc<Self>, connection: &Connection) {
        let pipe = &connection.pipe;
        let (input, output) = pipe.halves();
        pipe.until(|it| it.has_received() || it.input_ended() || it.is_over())
            .await;
        if pipe.state().has_received() {
            let (this, user) = (self.clone(), connection.user.clone());
            let handler = async move { (this.handler)(Transport::io(input, output), user).await };
            let mut handler = tokio::spawn(handler);
            let overdue = async {
                pipe.until(State::is_over).await;
                sleep(LAST_HANDLERS).await;
            };
            let returned = tokio::select! {
                returned = &mut handler => returned,
                () = overdue => {
                    handler.abort();
                    handler.await
                }
            };
            match returned {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::debug!(%error, "a connection's handler failed"),
                Err(_) => pipe.fail(Failure::lost("the connection's handler panicked")),
            }
        } else {
            drop((input, output));
        }
        // A handler may give its transport to a task and return.
        pipe.until(|state| state.is_abandoned() || state.is_over())
            .await;
        self.retire(connection);
        let delivered = pipe.until(State::is_over);
        if timeout(pipe.limits.resume_grace, delivered).await.is_err() {
            pipe.hang_up();
        }
    }

    fn retire(&self, connection: &Connection) {
        let mut table = lock(&self.table);
        if let Some(name) = connection.user.name()
            && let Some(count) = table.by_user.get_mut(name)
        {
            *count -= 1;
            if *count == 0 {
                table.by_user.remove(name);
            }
        }
        self.serving.send_modify(|count| *count -= 1);
        table.lingering.retain(|pipe| pipe.strong_count() > 0);
        table.lingering.push_back(Arc::downgrade(&connection.pipe));
        if table.lingering.len() > LINGERING
            && let Some(oldest) = table.lingering.pop_front().and_then(|pipe| pipe.upgrade())
        {
            oldest.hang_up();
        }
    }

    /// Ends the connection when one of its times runs out, and forgets it once it is over.
    async fn expire(&self, connection: &Connection) {
        let pipe = &connection.pipe;
        let opening = async {
            if let Err(failure) = initialized(pipe).await {
                pipe.fail(failure);
            }
            lock(&self.table).uninitialized -= 1;
        };
        let living = async {
            tokio::select! {
                () = pipe.until(State::is_over) => {}
                failure = abandoned(connection) => pipe.fail(failure),
                () = expired(connection) => pipe.revoke("the credentials have expired"),
            }
        };
        tokio::join!(opening, living);
        lock(&self.table).by_id.remove(&connection.id);
    }

    pub(super) fn disconnect(&self, user: &User) -> usize {
        let mut connections = self.all();
        connections.retain(|it| it.user.name() == user.name() && !it.pipe.state().is_over());
        for connection in &connections {
            connection
                .pipe
                .revoke("the server has ended this user's connections");
        }
        connections.len()
    }

    pub(super) fn refuse_new(&self) {
        lock(&self.table).closing = true;
    }

    pub(super) async fn close(&self) {
        let connections = self.all();
        let pipes = || connections.iter().map(|connection| &connection.pipe);
        pipes().for_each(|pipe| pipe.end_input());
        let mut serving = self.serving.subscribe();
        let _ = timeout(LAST_HANDLERS, serving.wait_for(|count| *count == 0)).await;
        let delivered = pipes().map(|pipe| pipe.until(|it| it.is_over() || !it.is_carried()));
        let _ = timeout(LAST_MESSAGES, join_all(delivered)).await;
        pipes().for_each(|pipe| pipe.fail(Failure::lost("the server has shut down")));
        self.closed.send_replace(true);
    }

    fn all(&self) -> Vec<Arc<Connection>> {
        lock(&self.table).by_id.values().cloned().collect()
    }
}

async fn initialized(pipe: &Pipe) -> Result<(), Failure> {
    let late = |what, time| Failure::new(ErrorKind::TimedOut, format!("{what} within {time:?}"));
    let steps = async {
        let spoken = pipe.until(|it| it.has_received() || it.is_over());
        let spoken = timeout(FIRST_MESSAGE, spoken).await;
        spoken.map_err(|_| late("no message came", FIRST_MESSAGE))?;
        pipe.until(|it| it.has_answered() || it.is_abandoned() || it.is_over())
            .await;
        Ok(())
    };
    let time = pipe.limits.initialize_timeout;
    timeout(time, steps)
        .await
        .map_err(|_| late("`initialize` did not succeed", time))?
}

/// Waits until the connection has been without a socket for its grace period.
async fn abandoned(connection: &Connection) -> Failure {
    let pipe = &connection.pipe;
    let limits = &pipe.limits;
    // A WebSocket watches its own silence, but a response's body is not polled while it is stuck.
    let watches_silence = connection.profile == Profile::Http && pipe.state().resumes();
    loop {
        tokio::select! {
            () = pipe.until(|state| !state.is_carried()) => {}
            () = pipe.pulse.silent(limits.silence), if watches_silence => pipe.cut(),
        }
        let grace = limits.resume_grace;
        if timeout(grace, pipe.until(State::is_carried)).await.is_err() {
            let message = format!("the client did not come back within {grace:?}");
            return Failure::new(ErrorKind::TimedOut, message);
        }
    }
}

/// Waits until the credentials run out for a connection that cannot be resumed with new ones.
async fn expired(connection: &Connection) {
    let pipe = &connection.pipe;
    let mut expiry = connection.expiry.subscribe();
    loop {
        let until = *expiry.borrow_and_update();
        let ran_out = async {
            match until {
                Some(until) => {
                    sleep(until.duration_since(SystemTime::now()).unwrap_or_default()).await
                }
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            _ = expiry.changed() => continue,
            () = ran_out => {}
        }
        if !pipe.state().resumes() {
            return;
        }
        pipe.cut();
        pipe.until(State::is_carried).await;
    }
}
