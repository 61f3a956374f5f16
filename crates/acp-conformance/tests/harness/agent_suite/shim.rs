//! The mock agent, or the model of version 2, behind a function that may rewrite, swallow or add any message.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use acp_conformance::{AgentSuite, MockAgent, Outcome, Report};
use acp_peer::Transport;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};

use super::model;

const PIPE: usize = 1 << 20;

/// One message on its way, in either direction.
#[derive(Default)]
pub(super) struct Wire {
    /// `Null` once it is swallowed.
    pub(super) message: Value,
    pub(super) from_client: bool,
    /// The request that the message answers.
    pub(super) request: Value,
    /// Whatever the function wants to keep during one connection.
    pub(super) memory: Value,
    /// The same, kept from one connection to the next.
    pub(super) kept: Value,
    /// How many connections came before this one.
    pub(super) restarts: usize,
    to_client: Vec<Value>,
    to_agent: Vec<Value>,
    delay: Duration,
    crashed: bool,
}

impl Wire {
    /// Whether the message is a call of `method`, by either side.
    pub(super) fn calls(&self, method: &str) -> bool {
        self.message["method"] == method
    }

    pub(super) fn answers(&self, method: &str) -> bool {
        self.request["method"] == method
    }

    /// Whether the message is the result, and not an error, of `method`.
    pub(super) fn returns(&self, method: &str) -> bool {
        self.answers(method) && self.message.get("result").is_some()
    }

    pub(super) fn updates(&self, kind: &str) -> bool {
        self.at("/params/update/sessionUpdate") == kind
    }

    /// Whether the message, or the request that it answers, holds `text` anywhere.
    pub(super) fn mentions(&self, text: &str) -> bool {
        [&self.message, &self.request]
            .iter()
            .any(|value| value.to_string().contains(text))
    }

    pub(super) fn at(&self, pointer: &str) -> Value {
        self.message.pointer(pointer).cloned().unwrap_or_default()
    }

    pub(super) fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        if let Some(field) = self.message.pointer_mut(pointer) {
            *field = value.into();
        }
    }

    pub(super) fn swallow(&mut self) -> Value {
        self.message.take()
    }

    /// Sends `message` to the client, behind the one on its way.
    pub(super) fn say(&mut self, message: Value) {
        self.to_client
            .extend(Some(message).filter(|message| !message.is_null()));
    }

    /// Sends `message` to the agent, behind the one on its way.
    pub(super) fn tell_agent(&mut self, message: Value) {
        self.to_agent.push(message);
    }

    /// Answers the client's request, or replaces the agent's answer, with `result`.
    pub(super) fn reply(&mut self, result: Value) {
        let id = self.swallow()["id"].take();
        self.say(json!({"jsonrpc": "2.0", "id": id, "result": result}));
    }

    /// As [`Self::reply`], with an error.
    pub(super) fn refuse(&mut self, code: i64) {
        let id = self.swallow()["id"].take();
        self.say(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "No"}}));
    }

    /// Holds this message, and all behind it, back.
    pub(super) fn delay(&mut self, delay: Duration) {
        self.delay = delay;
    }

    pub(super) fn crash(&mut self) {
        self.crashed = true;
    }
}

pub(super) fn update(session: &Value, update: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": session, "update": update}})
}

/// The suite, with the prompts that reach each feature of the mock agent behind `rewrite`.
pub(super) fn suite(rewrite: impl FnMut(&mut Wire) + Send + 'static) -> AgentSuite {
    let state = Arc::new(tempfile::tempdir().unwrap());
    suite_on(rewrite, move |input, output| {
        let state = state.clone();
        async move {
            let agent = MockAgent::new()
                .state(state.path())
                .require_auth()
                .page_size(2);
            drop(agent.serve(Transport::io(input, output)).await);
        }
    })
}

/// The same in version 2.
pub(super) fn suite_v2(rewrite: impl FnMut(&mut Wire) + Send + 'static) -> AgentSuite {
    let store = Arc::<Mutex<model::Store>>::default();
    suite_on(rewrite, move |input, output| {
        model::serve(store.clone(), input, output)
    })
    .protocol(2)
}

fn suite_on<F: Future<Output = ()> + Send + 'static>(
    mut rewrite: impl FnMut(&mut Wire) + Send + 'static,
    serve: impl Fn(DuplexStream, DuplexStream) -> F + Send + 'static,
) -> AgentSuite {
    let mut kept = Value::Null;
    let rewrite = Arc::new(Mutex::new(move |wire: &mut Wire| {
        wire.kept = kept.take();
        rewrite(wire);
        kept = wire.kept.take();
    }));
    let mut restarts = 0..;
    let connect = move || {
        let ((input, from_client), (to_client, output)) = (duplex(PIPE), duplex(PIPE));
        let ((to_agent, agent_input), (agent_output, from_agent)) = (duplex(PIPE), duplex(PIPE));
        let (rewrite, serving) = (rewrite.clone(), serve(agent_input, agent_output));
        let wire = Wire {
            restarts: restarts.next().unwrap(),
            ..Wire::default()
        };
        tokio::spawn(async move {
            let rewrite = |wire: &mut Wire| rewrite.lock().unwrap()(wire);

            let relaying = relay(
                [from_client, from_agent],
                [to_client, to_agent],
                wire,
                rewrite,
            );
            let _ = tokio::join!(serving, relaying);
        });
        (output, input)
    };
    with_mock_prompts(AgentSuite::streams(connect))
}

pub(super) fn with_mock_prompts(suite: AgentSuite) -> AgentSuite {
    suite
        .plain_prompt("/echo hello")
        .busy_prompt("/wait")
        .tool_prompt("/tool")
        .elicit_prompt("/form")
        .subagent_prompt("/subagents")
        .feature_prompt("/tour")
        .auth_method("mock-login")
        .logout(true)
        .quiet_period(Duration::from_millis(1))
}

/// Leaves the MCP rules out, since real processes and sockets do not obey paused time.
pub(super) fn without_mcp(suite: AgentSuite) -> AgentSuite {
    suite.only("[!m]*").only("mode.*")
}

async fn relay(
    sources: [DuplexStream; 2],
    [mut to_client, mut to_agent]: [DuplexStream; 2],
    mut wire: Wire,
    rewrite: impl Fn(&mut Wire),
) -> std::io::Result<()> {
    let [mut from_client, mut from_agent] = sources.map(|source| BufReader::new(source).lines());
    let mut open = HashMap::new();
    let mut client_is_there = true;
    loop {
        let (line, from_client) = tokio::select! {
            line = from_client.next_line(), if client_is_there => (line?, true),
            line = from_agent.next_line() => (line?, false),
        };
        let Some(line) = line else {
            if !from_client {
                return Ok(());
            }
            client_is_there = false;
            to_agent.shutdown().await?;
            continue;
        };
        // A line that is not JSON travels as a string.
        wire.message = serde_json::from_str(&line).unwrap_or(Value::String(line));
        wire.from_client = from_client;
        let id = wire.message["id"].to_string();
        wire.request = match wire.message.get("method") {
            Some(_) => {
                open.insert((from_client, id), wire.message.clone());
                Value::Null
            }
            None if wire.message["id"].is_null() => Value::Null,
            None => open.remove(&(!from_client, id)).unwrap_or_default(),
        };
        rewrite(&mut wire);
        if wire.crashed {
            return Ok(());
        }

        if !wire.delay.is_zero() {
            tokio::time::sleep(std::mem::take(&mut wire.delay)).await;
        }

        let passed = wire.swallow();
        let onward = if from_client {
            &mut wire.to_agent
        } else {
            &mut wire.to_client
        };
        onward.insert(0, passed);
        for (queue, stream) in [
            (&mut wire.to_client, &mut to_client),
            (&mut wire.to_agent, &mut to_agent),
        ] {
            for message in std::mem::take(queue)
                .into_iter()
                .filter(|message| !message.is_null())
            {
                let line = message
                    .as_str()
                    .map_or_else(|| message.to_string(), str::to_owned);
                stream.write_all(format!("{line}\n").as_bytes()).await?;
            }
        }
    }
}

/// The ids of the rules that failed or warned.
pub(super) fn broken(report: &Report) -> Vec<&'static str> {
    let rules = report.rules().iter();
    let rules = rules.filter(|result| matches!(result.outcome(), Outcome::Fail | Outcome::Warn));
    rules.map(|result| result.rule().id()).collect()
}

pub(super) fn outcome(report: &Report, rule: &str) -> Outcome {
    report.rule(rule).unwrap().outcome()
}
