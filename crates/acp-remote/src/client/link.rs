//! The life of a client's connection: opening it, and dialling again whenever its socket is cut.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::exchange::{self, Exchange, Response, Target};
use super::plain;
use crate::failure::Failure;
use crate::headers::{self, Handshake};
use crate::pipe::{Lease, Pipe, State};
use crate::sse::{self, Decoder};
use crate::token::random_id;
use crate::websocket::{self, Role};

/// How often opening is tried when the server was reached, but the socket was cut or stalled.
const OPENINGS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A socket that lasts this long, or moves a message, has ended an outage.
const STEADY: Duration = Duration::from_secs(1);
/// Below the five seconds after which Node and uvicorn close an idle socket: a plain POST that
/// meets that close could not be sent again.
const PLAIN_IDLE: Duration = Duration::from_secs(4);

/// What has happened to the link to a remote agent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkEvent {
    /// The socket was cut, and the client is dialling again. Messages wait meanwhile.
    #[non_exhaustive]
    Down {
        /// What happened to the socket.
        reason: String,
    },
    /// The connection goes on where it stopped.
    Back,
    /// The connection has ended, and its open calls fail.
    #[non_exhaustive]
    Lost {
        /// Why the client gave up.
        reason: String,
    },
}

pub(super) type Observer = Arc<dyn Fn(&LinkEvent) + Send + Sync>;

pub(super) struct Link {
    pub(super) pipe: Arc<Pipe>,
    pub(super) outage: watch::Sender<Option<String>>,
    target: Arc<Target>,
    observer: Option<Observer>,
    /// The id that resuming is offered under, if it is.
    id: Option<String>,
    attempts: u64,
    began: Instant,
}

/// A socket that holds the connection.
#[expect(clippy::large_enum_variant, reason = "a connection has only one")]
pub(super) enum Carrier {
    /// With the number of the last message that had arrived before it.
    WebSocket(Upgraded, Lease, u64),
    Http(Exchange, Incoming, Lease),
}

impl Link {
    pub(super) fn new(
        target: Arc<Target>,
        offers_resuming: bool,
        observer: Option<Observer>,
    ) -> Self {
        Self {
            pipe: Pipe::new(target.limits.clone()),
            outage: watch::Sender::new(None),
            target,
            observer,
            id: offers_resuming.then(random_id),
            attempts: 0,
            began: Instant::now(),
        }
    }

    /// The headers of the next dial, and the number that they say has arrived.
    fn offer(&mut self) -> (HeaderMap, u64) {
        self.attempts += 1;
        let mut headers = HeaderMap::new();
        let ours = self
            .id
            .as_ref()
            .map(|id| self.pipe.handshake(id, self.attempts));
        ours.iter().for_each(|ours| ours.write(&mut headers));
        (headers, ours.map_or(0, |ours| ours.received))
    }

    /// The server's handshake, if it took up the offer.
    fn answer(&self, headers: &HeaderMap) -> Option<Handshake> {
        Handshake::read(headers).filter(|theirs| self.id.as_ref() == Some(&theirs.id))
    }

    /// Pauses and says yes if opening should be tried again after `failure`.
    async fn reopens(&self, failure: &Failure) -> bool {
        let was_cut = matches!(
            failure.kind,
            ErrorKind::ConnectionAborted | ErrorKind::TimedOut
        );
        let has_time = self.began.elapsed() < self.target.limits.initialize_timeout / 2;
        let again = was_cut && has_time && self.id.is_some() && self.attempts < OPENINGS.into();
        if again {
            sleep(FIRST_PAUSE * self.attempts as u32).await;
        }
        again
    }

    pub(super) async fn open_websocket(&mut self) -> Result<Carrier, Failure> {
        loop {
            let (offer, _) = self.offer();
            match Exchange::new(&self.target, PLAIN_IDLE).upgrade(offer).await {
                Ok((socket, headers)) => {
                    let theirs = self.answer(&headers);
                    self.pipe.agree(theirs.as_ref());
                    let lease = match theirs {
                        Some(_) => self.take_over(&headers)?,
                        None => self.pipe.lease(),
                    };
                    return Ok(Carrier::WebSocket(socket, lease, 0));
                }
                Err(failure) if self.reopens(&failure).await => {}
                Err(failure) => return Err(failure),
            }
        }
    }

    async fn open_http(&mut self, initialize: Bytes) -> Result<(Exchange, Response), Failure> {
        loop {
            let (offer, _) = self.offer();
            let exchange = Exchange::new(&self.target, PLAIN_IDLE);
            // A server that resumes answers at once, but any other waits for its agent to start.
            let limits = &self.target.limits;
            let time = match self.id {
                Some(_) => limits.silence.saturating_mul(self.attempts as u32),
                None => limits.initialize_timeout,
            };
            let response = async {
                let response = exchange.post(offer, headers::JSON, initialize.clone());
                exchange.accepted(response.await?).await
            };
            let response = timeout(time, response).await;
            match response.unwrap_or(Err(Failure::silent(time))) {
                Ok(response) => return Ok((exchange, response)),
                Err(failure) if self.reopens(&failure).await => {}
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Runs the connection to its end. Over HTTP, the program's first message opens it.
    pub(super) async fn run(mut self, opened: Option<Carrier>) {
        let pipe = self.pipe.clone();
        let abandoned = async {
            pipe.until(State::is_abandoned).await;
            sleep(pipe.limits.resume_grace).await;
        };
        let ended = tokio::select! {
            ended = self.drive(opened) => ended,
            () = abandoned => Ok(()),
        };
        match ended {
            Ok(()) => pipe.hang_up(),
            Err(failure) => pipe.fail(failure),
        }
        let failure = pipe.state().failure();
        if let Some(Failure { message, .. }) = failure {
            self.report(LinkEvent::Lost { reason: message });
        }
    }

    async fn drive(&mut self, opened: Option<Carrier>) -> Result<(), Failure> {
        if opened.is_some() {
            return self.keep_up(opened).await;
        }
        let initialize = self.pipe.first_message().await;
        if initialize.is_empty() {
            return Ok(());
        }
        self.began = Instant::now();
        let (exchange, response) = self.open_http(initialize).await?;
        let theirs = self.answer(response.headers());
        self.pipe.agree(theirs.as_ref());
        if theirs.is_none() {
            return plain::run(exchange, response, self.pipe.lease()).await;
        }
        drop((exchange, response));
        self.keep_up(None).await
    }

    /// Carries the connection on one socket after another.
    async fn keep_up(&mut self, mut carrier: Option<Carrier>) -> Result<(), Failure> {
        let grace = self.target.limits.resume_grace;
        let (mut down_since, mut pause) = (Instant::now(), Duration::ZERO);
        let mut why = Failure::silent(grace);
        loop {
            if let Some(carrier) = carrier.take() {
                let (began, progress) = (Instant::now(), self.pipe.state().progress());
                why = carrier.carry().await;
                if self.pipe.state().is_over() {
                    return Ok(());
                } else if why.is_final() {
                    return Err(why);
                } else if began.elapsed() >= STEADY || self.pipe.state().progress() > progress {
                    (down_since, pause) = (Instant::now(), Duration::ZERO);
                }
                let reason = why.message.clone();
                self.report(LinkEvent::Down { reason });
            }
            // The jitter keeps the clients of a restarted proxy from all dialling at once.
            let jittered = pause.mul_f64(0.5 + fastrand::f64() / 2.0);
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            let dial = async {
                if !jittered.is_zero() {
                    sleep(jittered).await;
                }
                self.resume().await
            };
            match timeout(grace.saturating_sub(down_since.elapsed()), dial).await {
                Ok(Ok(resumed)) => {
                    carrier = Some(resumed);
                    self.report(LinkEvent::Back);
                }
                Ok(Err(failure)) if failure.is_final() => return Err(failure),
                Ok(Err(failure)) => why = failure,
                Err(_) => {
                    let message = format!("the link was down for {grace:?}: {why}");
                    return Err(Failure::new(ErrorKind::TimedOut, message));
                }
            }
        }
    }

    async fn resume(&mut self) -> Result<Carrier, Failure> {
        let (offer, received) = self.offer();
        let mut exchange = Exchange::new(&self.target, self.target.limits.silence);
        exchange.connection = self
            .id
            .as_ref()
            .and_then(|id| HeaderValue::try_from(id).ok());
        if self.target.is_websocket {
            let (socket, headers) = exchange.upgrade(offer).await?;
            return Ok(Carrier::WebSocket(
                socket,
                self.take_over(&headers)?,
                received,
            ));
        }
        let response = exchange.accepted(exchange.get(offer).await?).await?;
        let lease = self.take_over(response.headers())?;
        Ok(Carrier::Http(exchange, response.into_body(), lease))
    }

    fn take_over(&self, headers: &HeaderMap) -> Result<Lease, Failure> {
        let refused = || Failure::protocol("the server did not take up the connection again");
        let theirs = self.answer(headers).ok_or_else(refused)?;
        self.pipe.resume(&theirs)?.ok_or_else(refused)
    }

    /// What becomes of the link after the agent's last message is no news.
    fn report(&self, event: LinkEvent) {
        let is_down = self.outage.borrow().is_some();
        match &event {
            LinkEvent::Back if is_down => _ = self.outage.send_replace(None),
            LinkEvent::Back => return,
            _ if self.pipe.state().input_ended() => return,
            LinkEvent::Down { reason } => _ = self.outage.send_replace(Some(reason.clone())),
            LinkEvent::Lost { .. } => {}
        }
        tracing::debug!(?event, "the link has changed");
        if let Some(observer) = &self.observer {
            observer(&event);
        }
    }
}

/// If the task is dropped or the observer panics, the program must not wait for ever.
impl Drop for Link {
    fn drop(&mut self) {
        self.pipe
            .fail(Failure::lost("the connection's task has ended"));
    }
}

impl Carrier {
    /// Runs until the connection is over, or the socket is, and gives the socket's reason.
    async fn carry(self) -> Failure {
        match self {
            Self::WebSocket(socket, lease, received) => {
                websocket::carry(socket, Role::Client, lease, received).await
            }
            Self::Http(exchange, events, lease) => {
                let ended = tokio::select! {
                    biased;
                    ended = listen(events, &lease.pipe) => ended,
                    ended = post(&exchange, &lease) => ended,
                };
                ended
                    .err()
                    .unwrap_or_else(|| Failure::lost("the event stream ended"))
            }
        }
    }
}

async fn listen(mut events: Incoming, pipe: &Pipe) -> Result<(), Failure> {
    let mut decoder = Decoder::new(pipe.limits.message_bytes);
    let malformed = || Failure::protocol("an event lacks its number");
    while let Some(piece) = exchange::piece(&mut events, pipe.limits.silence).await? {
        let mut input = &piece[..];
        while let Some(event) = decoder.next(&mut input)? {
            match &event.kind[..] {
                b"" => pipe.receive(event.id.ok_or_else(malformed)?, &event.data)?,
                b"ack" => pipe.acknowledged(sse::number(&event.data).ok_or_else(malformed)?)?,
                b"close" => {
                    let data = String::from_utf8_lossy(&event.data);
                    let (code, reason) = data.split_once(' ').unwrap_or((&data, ""));
                    return Err(Failure::from_close(
                        code.parse().unwrap_or_default(),
                        reason,
                    ));
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// A POST has no deadline, since it may be long. If it is stuck, the server hears nothing and ends
/// the event stream.
async fn post(exchange: &Exchange, lease: &Lease) -> Result<(), Failure> {
    let mut timer = lease.ping_timer();
    while let Some(batch) = lease.next_or_ping(&mut timer).await {
        let mut headers = HeaderMap::new();
        headers.insert(headers::FIRST, batch.first.into());
        headers.extend(batch.ack.map(|number| (headers::ACK, number.into())));
        let lines = batch
            .messages
            .iter()
            .flat_map(|message| [message, &b"\n"[..]]);
        let body = lines.collect::<Vec<_>>().concat();
        let response = exchange
            .post(headers, headers::JSON_LINES, body.into())
            .await?;
        exchange.accepted(response).await?;
    }
    Ok(())
}
