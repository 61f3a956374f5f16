//! Whatever an agent writes, a client with every handler writes only JSON-RPC, ends each call and
//! each turn, and leaves a model that is at rest and can be saved.
//!
//! Each line of the input goes to the client as it is, unless it starts with one of these:
//! `+` an update for the session `s`, `=` a result or `?` an error for the oldest open request, and
//! `!` letters that make the app act.
#![no_main]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_client::{AgentConnection, Answers, Connector, Context, Conversation, Direction, Event};
use acp_client::{FileSystem, Limits, Model, Question, RpcError, Transport, async_trait, v1};
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;

const AGENT: &str = "fuzzed";

struct Echo;

#[async_trait]
impl FileSystem for Echo {
    async fn read_text_file(
        &self,
        cx: Context,
        request: v1::ReadTextFileRequest,
    ) -> Result<v1::ReadTextFileResponse, RpcError> {
        assert_eq!(cx.session_id(), Some(&request.session_id));
        Ok(v1::ReadTextFileResponse::new(
            request.path.to_string_lossy(),
        ))
    }

    async fn write_text_file(
        &self,
        cx: Context,
        _: v1::WriteTextFileRequest,
    ) -> Result<v1::WriteTextFileResponse, RpcError> {
        assert!(cx.folders() == [std::path::Path::new("/work")]);
        Ok(v1::WriteTextFileResponse::new())
    }
}

/// The agent's end of the latest connection, and all that the app has been told.
#[derive(Default)]
struct Scene {
    feed: Option<DuplexStream>,
    /// The ids of the client's unanswered requests.
    open: VecDeque<Value>,
    model: Model,
    turns_queued: usize,
    turns_ended: usize,
}

type Stage = Arc<Mutex<Scene>>;

/// A connection whose `initialize` is answered with capabilities that the bits of `kind` pick.
async fn dial(stage: Stage, kind: u8) -> std::io::Result<Transport> {
    let has = |bit: u8, value: Value| (kind & 1 << bit == 0).then_some(value);
    let sharing = json!({ "acp-rs/sharing": { "version": 1 } });
    let sessions = json!({ "resume": has(0, json!({})), "close": has(1, json!({})), "list": {}, "delete": {} });
    let capabilities = json!({ "loadSession": kind & 4 == 0, "sessionCapabilities": sessions, "_meta": has(3, sharing) });
    let result = json!({ "protocolVersion": 1, "agentCapabilities": capabilities });
    let (mut feed, input) = tokio::io::duplex(1 << 24);
    let line = format!(
        "{}\n",
        json!({ "jsonrpc": "2.0", "id": 0, "result": result })
    );
    let later = stage.clone();
    tokio::spawn(async move {
        acp_fuzz::idle().await;
        let _ = feed.write_all(line.as_bytes()).await;
        let mut scene = later.lock().unwrap();
        (scene.feed, scene.open) = (Some(feed), VecDeque::new());
    });
    Ok(
        Transport::io(input, tokio::io::sink()).tap(move |direction, line| {
            if direction == Direction::Outgoing {
                let message: Value = serde_json::from_slice(line).unwrap_or_else(|_| {
                    // An id is written back as it came, and may be more than a `Value` can hold.
                    serde_json::from_slice::<&serde_json::value::RawValue>(line).unwrap();
                    json!({ "jsonrpc": "2.0" })
                });
                assert_eq!(message["jsonrpc"], "2.0");
                if message["method"].is_string() && message["id"].is_number() {
                    stage.lock().unwrap().open.push_back(message["id"].clone());
                }
            }
        }),
    )
}

fn spawn<T>(call: impl Future<Output = T> + Send + 'static) -> Option<JoinHandle<()>> {
    Some(tokio::spawn(async move { drop(call.await) }))
}

fn act(
    letter: u8,
    agent: AgentConnection,
    answers: &Answers,
    stage: &Stage,
) -> Option<JoinHandle<()>> {
    let (setup, mut scene) = (v1::NewSessionRequest::new("/work"), stage.lock().unwrap());
    match letter {
        b'n' => return spawn(async move { agent.new_session(setup).await }),
        b'l' => {
            return spawn(async move {
                agent
                    .load_session(v1::LoadSessionRequest::new("s", "/work"))
                    .await
            });
        }
        b'r' => {
            return spawn(async move {
                agent
                    .resume_session(v1::ResumeSessionRequest::new("s", "/work"))
                    .await
            });
        }
        b'u' => return spawn(agent.reopen(&Conversation::new("s"), setup)),
        b's' => return spawn(async move { agent.list_sessions(Default::default()).await }),
        b'D' => return spawn(async move { agent.delete_session("s").await }),
        b'k' => scene.feed = None,
        b'a' => {
            let _ = match scene.model.agents.get(AGENT)?.questions.first()? {
                Question::Permission { id, request, .. } => {
                    answers.select(*id, &request.options.first()?.option_id)
                }
                other => {
                    answers.answer_elicitation(other.id(), v1::CreateElicitationResponse::accept())
                }
            };
        }
        _ => {}
    }
    let session = agent.session(&"s".into())?;
    match letter {
        b'p' => return spawn(session.prompt("hi")),
        b'i' => return spawn(async move { session.idle().await }),
        b'x' => return spawn(async move { session.close().await }),
        b'm' => return spawn(async move { session.set_mode("b").await }),
        b'o' => return spawn(async move { session.set_config_option("model", "b").await }),
        b'c' => session.cancel(),
        b't' => session
            .context()?
            .report_terminal_output(&"t".into(), "output"),
        _ => {}
    }
    None
}

/// The bytes that a line of the input stands for.
fn expand(line: &[u8], stage: &Stage) -> Vec<u8> {
    let id = || stage.lock().unwrap().open.pop_front().unwrap_or_default();
    let (head, tail) = match line.first() {
        Some(b'+') => (
            r#""method":"session/update","params":{"sessionId":"s","update":"#.into(),
            "}}\n",
        ),
        Some(b'=') => (format!(r#""id":{},"result":"#, id()), "}\n"),
        Some(b'?') => (format!(r#""id":{},"error":"#, id()), "}\n"),
        _ => return [line, b"\n"].concat(),
    };
    [
        br#"{"jsonrpc":"2.0","#,
        head.as_bytes(),
        &line[1..],
        tail.as_bytes(),
    ]
    .concat()
}

async fn play(kind: u8, script: &[u8]) {
    let stage = Stage::default();
    let (client, mut events) = acp_client::events();
    let (answers, watched) = (events.answers(), stage.clone());
    let watcher = tokio::spawn(async move {
        while let Some(event) = events.next().await {
            let mut scene = watched.lock().unwrap();
            scene.turns_queued += usize::from(matches!(event, Event::PromptQueued { .. }));
            scene.turns_ended += usize::from(matches!(event, Event::TurnEnded { .. }));
            scene.model.apply(event);
        }
    });
    let mut limits = Limits::default();
    (
        limits.subagents,
        limits.early_updates,
        limits.peer.line_bytes,
    ) = (2, 2, 1000);
    limits.request_timeout = (kind & 16 == 0).then_some(Duration::from_secs(5));
    let dialled = stage.clone();
    let agent = Connector::new(v1::Implementation::new("fuzz", "0"), client.clone())
        .report_as(AGENT)
        .limits(limits)
        .file_system(Echo)
        .form_elicitation(client.clone())
        .url_elicitation(client)
        .connect_with(move || dial(dialled.clone(), kind))
        .await
        .unwrap();

    let mut calls: Vec<JoinHandle<()>> = Vec::new();
    for line in script.split(|byte| *byte == b'\n') {
        if let Some(letters) = line.strip_prefix(b"!") {
            for &letter in letters.iter().take(16) {
                match letter {
                    b'd' => calls.last().into_iter().for_each(JoinHandle::abort),
                    b'w' => tokio::time::sleep(Duration::from_secs(6)).await,
                    _ => calls.extend(act(letter, agent.clone(), &answers, &stage)),
                }
                acp_fuzz::idle().await;
            }
            acp_fuzz::idle().await;
        } else {
            let (bytes, feed) = (expand(line, &stage), stage.lock().unwrap().feed.take());
            if let Some(mut feed) = feed {
                let _ = feed.write_all(&bytes).await;
                stage.lock().unwrap().feed.get_or_insert(feed);
            }
        }
        acp_fuzz::idle().await;
    }

    // Each of these waits for ever if something leaks, and that fails the run.
    agent.close().await;
    for call in calls {
        let _ = call.await;
    }
    drop(agent);
    watcher.await.unwrap();

    let scene = stage.lock().unwrap();
    assert_eq!(scene.turns_queued, scene.turns_ended);
    let state = &scene.model.agents[AGENT];
    assert!(state.questions.is_empty());
    for conversation in state.conversations.values() {
        assert!(conversation.queued.is_empty() && conversation.turn.is_none_or(|turn| !turn.own));
        serde_json::from_value::<Conversation>(json!(conversation)).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [kind, script @ ..] = input {
        acp_fuzz::run(play(*kind, script));
    }
});
