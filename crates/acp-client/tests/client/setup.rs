//! The app's hooks into each setup of a session.

use acp_client::{Error, ErrorKind, SessionSetup, v1};
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::script::{Stage, kind, setup, soon, stopped};

fn resumes() -> Value {
    json!({ "loadSession": true, "sessionCapabilities": { "resume": {} } })
}

async fn hooked() -> (Stage, mpsc::UnboundedReceiver<SessionSetup>) {
    let (seen, setups) = mpsc::unbounded_channel();
    let stage = Stage::with(resumes(), |connector, _| {
        connector
            .on_session_setup(move |setup| {
                setup.add_mcp_server(v1::McpServerHttp::new("first", "http://localhost"));
                seen.send(setup).unwrap();
                async { Ok(()) }
            })
            .on_session_setup(|setup| async move {
                if setup.request().cwd.ends_with("refused") {
                    return Err(Error::new(ErrorKind::Start, "no port is free"));
                }
                setup.add_mcp_server(v1::McpServerStdio::new("second", "/bin/tools"));
                Ok(())
            })
    });
    (stage.await, setups)
}

fn servers(params: &Value) -> Vec<&str> {
    let servers = params["mcpServers"].as_array().unwrap().iter();
    servers.map(|s| s["name"].as_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn hooks_add_servers_to_each_setup_and_learn_of_its_end() {
    let (mut stage, mut setups) = hooked().await;
    let (session, params) = stage.open(setup(), json!({ "sessionId": "s" })).await;
    assert_eq!(servers(&params), ["first", "second"]);
    let first = setups.try_recv().unwrap();
    assert!(first.agent().agent_capabilities.load_session && !first.is_local());
    assert_eq!(first.context().unwrap().session_id(), Some(session.id()));
    assert!(first.ended().now_or_never().is_none());

    stage.crash().await;
    soon(first.ended()).await;
    let turn = session.prompt("hi");
    stage.restart(resumes()).await;
    let params = stage.script.serve("session/resume", json!({})).await;
    assert_eq!(servers(&params), ["first", "second"]);
    let second = setups.try_recv().unwrap();
    let prompt = stage.script.expect("session/prompt").await;

    let cx = second.context().unwrap();
    let mut cancelled = Box::pin(cx.turn_cancelled());
    assert!((&mut cancelled).now_or_never().is_none());
    session.cancel();
    soon(cancelled).await;
    assert!(cx.turn_cancelled().now_or_never().is_some());
    stage.script.reply(&prompt, stopped("cancelled"));
    turn.await.unwrap();
    assert!(cx.turn_cancelled().now_or_never().is_none());

    session.close().await.unwrap();
    soon(second.ended()).await;
}

#[tokio::test(start_paused = true)]
async fn a_setup_that_a_hook_or_the_agent_refuses_is_ended() {
    let (mut stage, mut setups) = hooked().await;
    let refused = v1::NewSessionRequest::new("/refused");
    assert_eq!(
        kind(stage.agent.new_session(refused).await),
        ErrorKind::Start
    );
    stage.script.sync().await;
    let refusal = stage.script.refuse("session/new", -32603);
    assert!(
        tokio::join!(stage.agent.new_session(setup()), refusal)
            .0
            .is_err()
    );
    for _ in 0..2 {
        soon(setups.try_recv().unwrap().ended()).await;
    }
}
