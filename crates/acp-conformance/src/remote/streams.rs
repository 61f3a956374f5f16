//! What the event streams of Streamable HTTP carry, and when.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::events::Stream;
use super::http::alone;
use super::requests::Connection;
use super::{IDLE, Judge, Miss, Plan, Preparation, Seen, answers, expect, ping, request};

/// Long enough for an agent to answer a ping, and for what follows a response on another stream.
const MOMENT: Duration = Duration::from_millis(500);
pub(super) const TURN_RULES: [&str; 3] =
    ["sse.connection-stream", "sse.session-stream", "sse.order"];

pub(super) async fn probe(plan: &Plan, judge: &mut Judge<'_>) {
    judge.probe("sse.format", alone(plan, format)).await;
    judge.probe("sse.buffered", alone(plan, buffered)).await;
    judge.probe("sse.one-reader", alone(plan, one_reader)).await;
    if Plan::prompts(&plan.address, judge.criteria) {
        for (rule, seen) in TURN_RULES.into_iter().zip(routes(plan).await) {
            judge.probe(rule, async { seen }).await;
        }
    }
}

fn unanswered<T>(answer: Option<T>) -> Seen<T> {
    answer.ok_or_else(|| Miss::Untried("a request got no response on the stream".into()))
}

async fn format(connection: &Connection<'_>) -> Seen {
    let mut stream = Stream::open(connection, None).await?;
    connection.post(None, &ping(1)).await?;
    unanswered(stream.answer(1, connection.plan.timeout).await?).map(drop)
}

async fn buffered(connection: &Connection<'_>) -> Seen {
    let plan = connection.plan;
    connection.post(None, &ping(1)).await?;
    sleep(MOMENT).await;
    let mut stream = Stream::open(connection, None).await.prepared()?;
    if stream
        .answer(1, plan.patience())
        .await
        .prepared()?
        .is_some()
    {
        return Ok(());
    }
    connection.post(None, &ping(2)).await?;
    let next = timeout(plan.timeout, stream.next()).await.ok();
    let next = unanswered(next)?.prepared()?;
    expect(answers(&next, 1), || {
        "a response that was due before its stream opened never came".into()
    })
}

async fn one_reader(connection: &Connection<'_>) -> Seen {
    let mut first = Stream::open(connection, None).await.prepared()?;
    let second = Stream::request(connection, None).await.prepared()?;
    let is_alone = !second.status().is_success() || first.ends(connection.plan.patience()).await;
    expect(is_alone, || {
        "a second GET got the stream, and the first stayed open".into()
    })
}

pub(super) async fn keepalive(plan: &Plan) -> Seen {
    alone(plan, async |connection| {
        let mut stream = Stream::open(connection, None).await.prepared()?;
        // What comes at once only opens the stream.
        let is_open = !stream.ends(MOMENT).await;
        match timeout(IDLE, stream.fill()).await {
            Ok(true) if is_open => Ok(()),
            Ok(_) => Err(Miss::Untried("the server ended the idle stream".into())),
            Err(_) => Err(Miss::Broken(format!(
                "an idle stream got nothing for {IDLE:?}"
            ))),
        }
    })
    .await
}

/// What came on the session's stream, and what on the connection's.
#[derive(Default)]
struct Routed {
    response_on_session: bool,
    succeeded: bool,
    chunks_on_session: usize,
    chunks_on_connection: usize,
}

impl Routed {
    fn in_order(&self, call: &str) -> Seen {
        let elsewhere = match self.response_on_session {
            true => self.chunks_on_connection,
            false => self.chunks_on_session,
        };
        expect(elsewhere == 0, || {
            format!("the response to `{call}` came on another stream than its updates")
        })
    }
}

/// A connection that is signed in, with its stream open.
struct Talk<'a> {
    connection: Connection<'a>,
    stream: Stream,
    capabilities: Value,
}

/// A session's way through a turn and a load. Gives what that shows of each of [`TURN_RULES`].
async fn routes(plan: &Plan) -> [Seen; 3] {
    let untried = |miss: Miss| [(); 3].map(|()| Err(miss.clone()).prepared());
    let (folder, mut talk) = match (tempfile::tempdir(), Talk::open(plan).await) {
        (Ok(folder), Ok(talk)) => (folder, talk),
        (Err(error), _) => return untried(Miss::Untried(error.to_string())),
        (_, Err(miss)) => return untried(miss),
    };
    let mut setup = json!({"cwd": folder.path().to_string_lossy(), "mcpServers": []});
    let session = match talk.new_session(&setup).await {
        Ok(session) => session,
        Err(miss) => {
            talk.connection.delete().await;
            let [_, second, third] = untried(miss.clone());
            return [Err(miss), second, third];
        }
    };
    let turn = talk.turn(&session).await;
    let on_session = turn.as_ref().map_err(Miss::clone).and_then(|turn| {
        // A turn that is split between the streams is the fault of `sse.order` alone.
        turn.in_order("session/prompt").prepared()?;
        expect(turn.response_on_session, || {
            "a turn came on the connection's stream".into()
        })
    });
    let mut order = turn.prepared().and_then(|turn| {
        turn.in_order("session/prompt")?;
        let spoke = turn.chunks_on_session + turn.chunks_on_connection > 0;
        spoke
            .then_some(())
            .ok_or_else(|| Miss::Untried("the turn had no updates".into()))
    });

    if order.is_ok() && talk.capabilities["loadSession"] == true {
        talk.connection.delete().await;
        sleep(MOMENT).await;
        talk = match Talk::open(plan).await {
            Ok(talk) => talk,
            Err(_) => return [Ok(()), on_session, order],
        };
        setup["sessionId"] = session.as_str().into();
        let stream = Stream::open(&talk.connection, Some(&session)).await.ok();
        if let Ok(load) = talk.call(&session, stream, "session/load", setup).await
            && load.succeeded
        {
            order = load.in_order("session/load");
        }
    }
    if talk.capabilities["sessionCapabilities"]["delete"].is_object() {
        let stream = Stream::open(&talk.connection, Some(&session)).await.ok();
        let params = json!({"sessionId": session});
        let _ = timeout(
            plan.patience(),
            talk.call(&session, stream, "session/delete", params),
        )
        .await;
    }
    talk.connection.delete().await;
    [Ok(()), on_session, order]
}

impl<'a> Talk<'a> {
    async fn open(plan: &'a Plan) -> Seen<Self> {
        let (connection, mut agent) = Connection::open(plan).await.prepared()?;
        let ready = async {
            if agent["protocolVersion"] != 1 {
                return Err(Miss::Untried("these probes speak version 1".into()));
            }
            let mut stream = Stream::open(&connection, None).await?;
            let first = match &plan.auth_method {
                Some(method) => request(1, "authenticate", json!({"methodId": method})),
                None => ping(1),
            };
            connection.post(None, &first).await?;
            unanswered(stream.answer(1, plan.timeout).await?)?;
            Ok(stream)
        };
        match ready.await.prepared() {
            Ok(stream) => Ok(Self {
                connection,
                stream,
                capabilities: agent["agentCapabilities"].take(),
            }),
            Err(miss) => {
                connection.delete().await;
                Err(miss)
            }
        }
    }

    async fn new_session(&mut self, setup: &Value) -> Seen<String> {
        let limit = self.connection.plan.timeout;
        self.connection
            .post(None, &request(2, "session/new", setup.clone()))
            .await?;
        let answer = self
            .stream
            .answer(2, limit)
            .await
            .prepared()?
            .ok_or_else(|| {
                Miss::Broken(format!(
                    "the connection's stream had no response to `session/new` within {limit:?}"
                ))
            })?;
        let session = answer["result"]["sessionId"].as_str().map(str::to_owned);
        session.ok_or_else(|| Miss::Untried("the agent opened no session".into()))
    }

    async fn turn(&mut self, session: &str) -> Seen<Routed> {
        let prompt = self.connection.plan.prompt.as_ref();
        let text = prompt.ok_or_else(|| Miss::Untried("--max-prompts leaves no prompt".into()))?;
        let stream = Stream::open(&self.connection, Some(session)).await?;
        let params = json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]});
        self.call(session, Some(stream), "session/prompt", params)
            .await
            .prepared()
    }

    /// Makes a call about `session`, and follows both streams until a moment after its response.
    async fn call(
        &mut self,
        session: &str,
        mut own: Option<Stream>,
        method: &str,
        params: Value,
    ) -> Seen<Routed> {
        let Self {
            connection, stream, ..
        } = self;
        let header = own.is_some().then_some(session);
        connection.post(header, &request(3, method, params)).await?;
        let mut routed = Routed::default();
        let mut deadline = Box::pin(sleep(connection.plan.turn_timeout));
        let mut answered = false;
        loop {
            let (on_session, message) = tokio::select! {
                Some(message) = async { Some(own.as_mut()?.next().await) } => (true, message),
                message = stream.next() => (false, message),
                () = &mut deadline => return unanswered(answered.then_some(routed)),
            };
            let message = match message {
                Err(_) if answered => return Ok(routed),
                message => message?,
            };
            let kind = message["params"]["update"]["sessionUpdate"]
                .as_str()
                .unwrap_or_default();
            if answers(&message, 3) && !answered {
                answered = true;
                routed.response_on_session = on_session;
                routed.succeeded = message.get("result").is_some();
                deadline = Box::pin(sleep(MOMENT));
            } else if kind.ends_with("_chunk") && message["params"]["sessionId"] == session {
                match on_session {
                    true => routed.chunks_on_session += 1,
                    false => routed.chunks_on_connection += 1,
                }
            } else if message.get("method").is_some() && message.get("id").is_some() {
                let error = json!({"code": -32601, "message": "This probe serves no requests."});
                let refusal = json!({"jsonrpc": "2.0", "id": message["id"], "error": error});
                connection
                    .post(on_session.then_some(session), &refusal)
                    .await?;
            }
        }
    }
}
