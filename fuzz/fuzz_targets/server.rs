//! Whatever a client sends, in whatever order, a server answers each request once, ends with its
//! input, and breaks no MUST by the harness's judgement.
#![no_main]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_agent::{Agent, CloseSession, Direction, LoadSession, Result, Server, Setup, Transport};
use acp_agent::{Turn, async_trait, unique_id, v1::*};
use acp_conformance::{Check, Outcome, Side};
use arbitrary::Arbitrary;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

/// Small numbers pick a session, a request, a behaviour or a shape.
#[derive(Arbitrary, Debug)]
enum Step {
    Initialize(bool),
    New,
    Load(u8),
    Close(u8),
    Prompt(u8, u8),
    Cancel(u8),
    SetMode(u8, bool),
    CancelRequest(u8),
    Answer(u8, u8),
    Malformed(u8, u8),
    Wait(u8),
}

const PROMPTS: [&str; 7] = ["say", "ask", "run", "wait", "stubborn", "fail", "later"];

#[derive(Default)]
struct Worker(AtomicUsize);

async fn open(setup: &Setup) -> Result<()> {
    let modes = [SessionMode::new("a", "A"), SessionMode::new("b", "B")];
    setup
        .session()
        .set_modes(SessionModeState::new("a", modes))
        .await?;
    setup
        .session()
        .update(SessionInfoUpdate::new().title("A title"))
        .await?;
    tokio::time::sleep(Duration::from_millis(2)).await;
    Ok(())
}

#[async_trait]
impl Agent for Worker {
    type Session = ();

    async fn new_session(&self, setup: Setup, _: NewSessionRequest) -> Result<()> {
        setup.set_id(self.0.fetch_add(1, Relaxed).to_string())?;
        open(&setup).await
    }

    async fn prompt(&self, _: &(), turn: Turn, request: PromptRequest) -> Result<PromptResponse> {
        turn.say("Working.").await?;
        let mut tool = turn.tool_call(ToolCall::new(unique_id(), "Work")).await?;
        match request.text().as_str() {
            "ask" => drop(tool.ask().await?),
            "run" => drop(
                turn.terminal("true", [""; 0])
                    .await?
                    .run(Duration::from_secs(1))
                    .await?,
            ),
            "wait" => turn.cancelled().await,
            "stubborn" => std::future::pending().await,
            "fail" => return Err(std::fmt::Error.into()),
            "later" => drop(tokio::spawn(keep_talking(turn.clone()))),
            _ => {}
        }
        tool.complete().await?;
        Ok(PromptResponse::end_turn())
    }
}

async fn keep_talking(turn: Turn) {
    for _ in 0..3 {
        tokio::task::yield_now().await;
        let _ = turn.say("More.").await;
    }
}

#[async_trait]
impl LoadSession for Worker {
    async fn load_session(&self, setup: Setup, request: LoadSessionRequest) -> Result<()> {
        if request.session_id.as_str().parse::<usize>()? >= self.0.load(Relaxed) {
            return Err(acp_agent::Error::unknown_session(&request.session_id));
        }
        setup
            .replay(SessionUpdate::user_message("Earlier."))
            .await?;
        open(&setup).await
    }
}

impl CloseSession for Worker {}

fn pick<T: Clone>(choices: &[T], number: u8) -> T {
    choices[usize::from(number) % choices.len()].clone()
}

/// The message for a step, without `jsonrpc`.
fn message(step: &Step, id: usize) -> Value {
    let request = |method, params| json!({"id": id, "method": method, "params": params});
    let session = |number: u8| (number % 3).to_string();
    match *step {
        Step::Initialize(terminal) => {
            let offer = json!({"protocolVersion": 1, "clientCapabilities": {"terminal": terminal}});
            request("initialize", offer)
        }
        Step::New => request("session/new", json!({"cwd": "/", "mcpServers": []})),
        Step::Load(s) => request(
            "session/load",
            json!({"sessionId": session(s), "cwd": "/", "mcpServers": []}),
        ),
        Step::Close(s) => request("session/close", json!({"sessionId": session(s)})),
        Step::Prompt(s, kind) => {
            let prompt = json!([{"type": "text", "text": pick(&PROMPTS, kind)}]);
            request(
                "session/prompt",
                json!({"sessionId": session(s), "prompt": prompt}),
            )
        }
        Step::Cancel(s) => json!({"method": "session/cancel", "params": {"sessionId": session(s)}}),
        Step::SetMode(s, listed) => {
            let mode = if listed { "b" } else { "c" };
            request(
                "session/set_mode",
                json!({"sessionId": session(s), "modeId": mode}),
            )
        }
        Step::CancelRequest(back) => {
            let target = id.saturating_sub(usize::from(back % 8));
            json!({"method": "$/cancel_request", "params": {"requestId": target}})
        }
        Step::Answer(to, shape) => {
            let selected = |id| json!({"outcome": {"outcome": "selected", "optionId": id}});
            let cancelled = json!({"outcome": {"outcome": "cancelled"}});
            let terminal =
                json!({"terminalId": format!("t{id}"), "output": "", "truncated": false});
            let results = [
                selected("allow"),
                selected("reject"),
                cancelled,
                terminal,
                Value::Null,
            ];
            match shape % 6 {
                5 => json!({"id": to % 8, "error": {"code": -32603, "message": "No."}}),
                shape => json!({"id": to % 8, "result": pick(&results, shape)}),
            }
        }
        Step::Malformed(method, shape) => {
            let methods = [
                "initialize",
                "session/new",
                "session/prompt",
                "logout",
                "_x",
            ];
            request(
                pick(&methods, method),
                pick(&[json!([]), json!({}), json!({"cwd": 5})], shape),
            )
        }
        Step::Wait(_) => Value::Null,
    }
}

/// Returns the connection as the server saw it, up to the hang-up, which a transcript cannot show.
async fn play(steps: &[Step]) -> Vec<Value> {
    let transcript = Arc::new(Mutex::new(Vec::new()));
    let (tapped, (mut feed, input)) = (transcript.clone(), tokio::io::duplex(1 << 20));
    let transport = Transport::io(input, tokio::io::sink()).tap(move |direction, line| {
        let from = if direction == Direction::Incoming {
            "client"
        } else {
            "agent"
        };
        let message: Value = serde_json::from_slice(line).unwrap();
        tapped
            .lock()
            .unwrap()
            .push(json!({"from": from, "message": message}));
    });
    let server = Server::new(Implementation::new("worker", "0"), Worker::default());
    let server = tokio::spawn(server.load_session().close_session().serve(transport));

    let mut asked = Vec::new();
    for (id, step) in steps.iter().enumerate() {
        if let Step::Wait(length) = step {
            tokio::time::sleep(Duration::from_millis(pick(&[1, 5, 1500], *length))).await;
            continue;
        }
        let mut message = message(step, id);
        message["jsonrpc"] = json!("2.0");
        asked.extend((message["method"].is_string() && message["id"] == id).then_some(id));
        feed.write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }
    acp_fuzz::idle().await;
    let before_hanging_up = transcript.lock().unwrap().len();
    drop(feed);
    server.await.unwrap().unwrap();

    let mut transcript = std::mem::take(&mut *transcript.lock().unwrap());
    let responses = transcript.iter().filter(|entry| entry["from"] == "agent");
    let responses = responses
        .map(|entry| &entry["message"])
        .filter(|m| m["method"].is_null());
    let mut answered = Vec::from_iter(responses.map(|m| m["id"].as_u64().unwrap() as usize));
    answered.sort_unstable();
    assert_eq!(answered, asked);
    transcript.truncate(before_hanging_up);
    transcript
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let transcript = acp_fuzz::run(play(&steps));
    let text = String::from_iter(transcript.iter().map(|entry| format!("{entry}\n")));
    let Ok(check) = Check::new().read("server", text.as_bytes()) else {
        return;
    };
    for result in check
        .report()
        .rules()
        .iter()
        .filter(|r| r.outcome() == Outcome::Fail)
    {
        let ours = result
            .findings()
            .iter()
            .find(|finding| finding.side() == Side::Agent);
        let message = ours.map(|finding| finding.message());
        assert_eq!(message, None, "{}\n{text}", result.rule().id());
    }
});
