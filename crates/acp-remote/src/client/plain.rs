//! Streamable HTTP as the RFD has it, in the way that suits every known server.
//!
//! One task posts the program's messages in order, and opens streams. Each stream has a task that
//! reads it. Any message is taken from any stream.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use hyper::body::Incoming;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::exchange::{self, Exchange, Response, pair};
use crate::failure::Failure;
use crate::head::{Effect, Head, error_response};
use crate::headers::{self, CONNECTION_ID, SESSION_ID};
use crate::lock;
use crate::pipe::{Lease, Pipe};
use crate::pulse::Pulse;
use crate::sse::Decoder;

/// How long the end of one stream waits for what is still on its way on the others.
const STRAGGLERS: Duration = Duration::from_millis(500);
const DELETING: Duration = Duration::from_secs(2);
/// The most entries in a table that the server can fill.
const ENTRIES: usize = 16_384;

/// Runs the connection that `opening`, the response to `initialize`, has begun.
pub(super) async fn run(
    mut exchange: Exchange,
    opening: Response,
    lease: Lease,
) -> Result<(), Failure> {
    let pipe = lease.pipe.clone();
    exchange.connection = opening.headers().get(CONNECTION_ID).cloned();
    let answer = timeout(
        pipe.limits.silence,
        exchange::read(opening, pipe.limits.message_bytes),
    );
    let answer = answer
        .await
        .map_err(|_| Failure::silent(pipe.limits.silence))??;
    if Head::parse(&answer).is_none() {
        return Err(Failure::protocol(
            "the answer to `initialize` is no JSON-RPC message",
        ));
    }
    pipe.deliver(answer.trim_ascii()).await;
    if exchange.connection.is_none() {
        return Err(Failure::protocol("the server gave no Acp-Connection-Id"));
    }

    let (wanted, mut wishes) = mpsc::channel(ENTRIES);
    let inbox = Arc::new(Inbox {
        pipe,
        open: Mutex::default(),
        wanted,
    });
    let mut poster = Poster {
        exchange: exchange.clone(),
        inbox: inbox.clone(),
        streams: HashMap::new(),
        readers: JoinSet::new(),
    };
    let ended = async {
        let events = exchange
            .accepted(exchange.get(HeaderMap::new()).await?)
            .await?;
        let listen = async {
            let ended = inbox.read(events.into_body(), None).await;
            sleep(STRAGGLERS).await;
            ended.and(Err(Failure::lost("the server ended the connection")))
        };
        tokio::select! {
            ended = listen => ended,
            ended = poster.run(&lease, &mut wishes) => ended,
        }
    };
    let ended = ended.await;
    if let Err(failure) = &ended {
        inbox.pipe.fail(failure.clone());
    }
    if !ended
        .as_ref()
        .is_err_and(|it| it.kind == ErrorKind::PermissionDenied)
    {
        let delete = exchange.send(Method::DELETE, HeaderMap::new(), Bytes::new());
        let _ = timeout(DELETING, delete).await;
    }
    ended
}

/// What the readers ask of the task that owns the streams.
enum Wish {
    Open(String),
    /// A subagent, and its parent.
    OpenChild(String, String),
    Close(String),
}

struct Inbox {
    pipe: Arc<Pipe>,
    open: Mutex<Open>,
    wanted: mpsc::Sender<Wish>,
}

#[derive(Default)]
struct Open {
    /// Our requests that name a session.
    calls: HashMap<String, (String, Effect)>,
    /// For each load whose session's stream is open: when that stream last brought a message.
    replays: HashMap<String, Pulse>,
    /// The stream on which each of the agent's requests came.
    questions: HashMap<String, String>,
}

impl Open {
    fn settle(&mut self, id: &str) -> Option<(String, Effect)> {
        let call = self.calls.remove(id)?;
        if call.1 == Effect::Reopens {
            self.replays.remove(&call.0);
        }
        Some(call)
    }
}

impl Inbox {
    async fn read(&self, mut events: Incoming, session: Option<&str>) -> Result<(), Failure> {
        let limits = &self.pipe.limits;
        let mut decoder = Decoder::new(limits.message_bytes);
        while let Some(piece) = exchange::piece(&mut events, limits.silence).await? {
            let mut input = &piece[..];
            while let Some(event) = decoder.next(&mut input)? {
                if event.kind.is_empty() {
                    self.take(&event.data, session).await;
                }
            }
        }
        Ok(())
    }

    async fn take(&self, message: &[u8], stream: Option<&str>) {
        let head = Head::parse(message);
        if let Some(replay) = head.as_ref().and_then(|head| self.overtaken(head, stream)) {
            replay.beat();
            let _ = timeout(self.pipe.limits.silence, replay.silent(STRAGGLERS)).await;
        }
        let wish = head.and_then(|head| self.note(&head, stream));
        // The wish must be there before the program can act on the message, unless it ends the
        // very task that is delivering it.
        let closing = match wish {
            Some(Wish::Close(_)) | None => wish,
            Some(wish) => self.wanted.try_send(wish).ok().and(None),
        };
        self.pipe.deliver(message).await;
        closing.map(|wish| self.wanted.try_send(wish));
    }

    /// The replay that `head` may have overtaken. The TypeScript SDK answers a load on the
    /// connection's stream while it replays on the session's, and nothing marks the replay's end.
    fn overtaken(&self, head: &Head<'_>, stream: Option<&str>) -> Option<Pulse> {
        let open = &mut *lock(&self.open);
        if !head.is_response() {
            open.replays.get(stream?)?.beat();
            return None;
        }
        let (session, effect) = open.calls.get(&head.id()?)?;
        let replay = (*effect == Effect::Reopens).then(|| open.replays.get(session))??;
        (stream.is_none() && head.is_success()).then(|| replay.clone())
    }

    fn note(&self, head: &Head<'_>, stream: Option<&str>) -> Option<Wish> {
        let mut open = lock(&self.open);
        if !head.is_response() {
            if let (Some(id), Some(stream)) = (head.id(), stream)
                && open.questions.len() < ENTRIES
            {
                open.questions.insert(id, stream.to_owned());
            }
            let subject = head.subject();
            return Some(Wish::OpenChild(subject.subagent?, subject.session?));
        }
        let call = open.settle(&head.id()?);
        match (head.new_session(), call, head.is_success()) {
            (Some(session), ..) | (_, Some((session, Effect::Reopens)), true) => {
                Some(Wish::Open(session))
            }
            (_, Some((session, Effect::Closes)), true)
            | (_, Some((session, Effect::Reopens)), false) => Some(Wish::Close(session)),
            _ => None,
        }
    }

    async fn fail_call(&self, id: &str, why: &Failure) {
        lock(&self.open).settle(id);
        let error = error_response(id, -32603, &format!("The request failed: {why}."));
        self.pipe.deliver(error.as_bytes()).await;
    }

    /// Reads a session's stream. What was on its way when it ended is lost, so its calls fail.
    async fn read_session(self: Arc<Self>, events: Incoming, session: String) {
        let why = match self.read(events, Some(&session)).await {
            Ok(()) => {
                sleep(STRAGGLERS).await;
                Failure::lost("the session's stream ended")
            }
            Err(why) => Failure::lost(format!("the session's stream was lost: {why}")),
        };
        // A call that is posted meanwhile still finds this stream in the table.
        while let Some(id) = self.call_of(&session) {
            self.fail_call(&id, &why).await;
        }
    }

    fn call_of(&self, session: &str) -> Option<String> {
        let open = lock(&self.open);
        let call = open.calls.iter().find(|(_, (named, _))| named == session);
        call.map(|(id, _)| id.clone())
    }
}

struct Poster {
    exchange: Exchange,
    inbox: Arc<Inbox>,
    streams: HashMap<String, Stream>,
    readers: JoinSet<()>,
}

struct Stream {
    reader: AbortHandle,
    /// For a subagent.
    parent: Option<String>,
}

impl Poster {
    async fn run(
        &mut self,
        lease: &Lease,
        wishes: &mut mpsc::Receiver<Wish>,
    ) -> Result<(), Failure> {
        loop {
            let batch = tokio::select! {
                biased;
                Some(wish) = wishes.recv() => {
                    self.grant(wish).await;
                    continue;
                }
                Some(_) = self.readers.join_next() => {
                    self.streams.retain(|_, stream| !stream.reader.is_finished());
                    continue;
                }
                batch = lease.next() => batch,
            };
            let Some(batch) = batch else { return Ok(()) };
            for message in batch.messages {
                if message.is_empty() {
                    return Ok(());
                }
                self.post(message).await?;
            }
        }
    }

    /// A refusal shows when the session is next used.
    async fn grant(&mut self, wish: Wish) {
        match wish {
            Wish::Open(session) => _ = self.open(&session, None).await,
            // Half of the streams are kept for the sessions that the program itself uses.
            Wish::OpenChild(..) if self.streams.len() >= self.inbox.pipe.limits.streams / 2 => {}
            Wish::OpenChild(child, parent) => _ = self.open(&child, Some(parent)).await,
            Wish::Close(session) if self.inbox.call_of(&session).is_some() => {}
            Wish::Close(session) => {
                let mut closing = vec![session];
                while let Some(session) = closing.pop() {
                    let Some(stream) = self.streams.remove(&session) else {
                        continue;
                    };
                    stream.reader.abort();
                    let children = self
                        .streams
                        .iter()
                        .filter(|(_, it)| it.parent.as_ref() == Some(&session));
                    closing.extend(children.map(|(child, _)| child.clone()));
                }
            }
        }
    }

    /// Opens a session's stream. False if the server does not know the session yet.
    async fn open(&mut self, session: &str, parent: Option<String>) -> Result<bool, Failure> {
        if self
            .streams
            .get(session)
            .is_some_and(|it| !it.reader.is_finished())
        {
            return Ok(true);
        }
        let limit = self.inbox.pipe.limits.streams;
        if self.streams.len() >= limit {
            let message = format!("the limit of {limit} session streams is reached");
            return Err(Failure::new(ErrorKind::ResourceBusy, message));
        }
        let Some(header) = pair(SESSION_ID, session) else {
            return Ok(false);
        };
        let mut response = self
            .exchange
            .get(HeaderMap::from_iter([header.clone()]))
            .await?;
        if response.status() == StatusCode::CONFLICT {
            // The server has not yet seen the end of this session's last stream.
            sleep(STRAGGLERS).await;
            response = self.exchange.get(HeaderMap::from_iter([header])).await?;
        }
        if matches!(
            response.status(),
            StatusCode::NOT_FOUND | StatusCode::FORBIDDEN
        ) {
            return Ok(false);
        }
        let events = self.exchange.accepted(response).await?.into_body();
        let reader = self.inbox.clone().read_session(events, session.to_owned());
        let reader = self.readers.spawn(reader);
        self.streams
            .insert(session.to_owned(), Stream { reader, parent });
        Ok(true)
    }

    async fn post(&mut self, message: Bytes) -> Result<(), Failure> {
        let Some(head) = Head::parse(&message) else {
            return self.send(None, message).await.or_else(survive);
        };
        let id = head.id();
        if head.is_response() {
            let stream = id
                .as_ref()
                .and_then(|id| lock(&self.inbox.open).questions.remove(id));
            // The agent would wait for ever for an answer that was refused.
            return match (self.send(stream.as_deref(), message.clone()).await, id) {
                (Err(why), Some(id)) if why.kind == ErrorKind::FileTooLarge => {
                    let error =
                        error_response(&id, -32603, &format!("The response failed: {why}."));
                    self.send(stream.as_deref(), error.into()).await
                }
                (sent, _) => sent,
            };
        }
        let mut session = head.subject().session;
        if let Some(named) = session.clone() {
            match (self.open(&named, None).await, &id) {
                (Ok(true), _) | (Err(_), None) => {}
                (Ok(false), _) => session = None,
                (Err(why), Some(id)) => {
                    self.inbox.fail_call(id, &why).await;
                    return if why.kind == ErrorKind::PermissionDenied {
                        Err(why)
                    } else {
                        Ok(())
                    };
                }
            }
            if let Some(id) = &id {
                let mut open = lock(&self.inbox.open);
                if head.effect() == Effect::Reopens && session.is_some() {
                    open.replays.insert(named.clone(), Pulse::new());
                }
                open.calls.insert(id.clone(), (named, head.effect()));
            }
        }
        match (self.send(session.as_deref(), message.clone()).await, id) {
            (Err(why), Some(id)) if concerns_one_message(&why) => {
                self.inbox.fail_call(&id, &why).await;
                Ok(())
            }
            (sent, _) => sent.or_else(survive),
        }
    }

    async fn send(&self, session: Option<&str>, message: Bytes) -> Result<(), Failure> {
        let headers = HeaderMap::from_iter(session.and_then(|session| pair(SESSION_ID, session)));
        let response = self.exchange.post(headers, headers::JSON, message).await?;
        let response = self.exchange.accepted(response).await?;
        let is_answer = response.status() == StatusCode::OK
            && headers::is_type(response.headers(), headers::JSON);
        let limits = &self.inbox.pipe.limits;
        let body = timeout(
            limits.silence,
            exchange::read(response, limits.message_bytes),
        );
        let body = body.await.map_err(|_| Failure::silent(limits.silence))??;
        if is_answer {
            self.inbox.take(body.trim_ascii(), session).await;
        }
        Ok(())
    }
}

/// Whether the server refused one message and still has the connection. After a cut, nobody knows
/// whether the message arrived.
fn concerns_one_message(why: &Failure) -> bool {
    use ErrorKind::{FileTooLarge, InvalidData, ResourceBusy};
    matches!(why.kind, FileTooLarge | InvalidData | ResourceBusy)
}

fn survive(why: Failure) -> Result<(), Failure> {
    if !concerns_one_message(&why) {
        return Err(why);
    }
    tracing::warn!(kind = ?why.kind, "the server refused a message that expects no answer");
    Ok(())
}
