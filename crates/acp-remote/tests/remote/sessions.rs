//! Shared sessions behind an endpoint: what outlives a socket, a connection and a client.

use std::net::SocketAddr;
use std::time::Duration;

use acp_agent::v1::StopReason;
use acp_agent::{FileStore, Server};
use acp_remote::{Endpoint, Limits, Remote, Token, User};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::agent::{self, Script};
use crate::network::{Network, Plan, Weather};
use crate::rig::*;

struct Service {
    server: Server<Script>,
    endpoint: Endpoint,
    address: SocketAddr,
    _folder: TempDir,
}

async fn service(server: Server<Script>, limits: Limits) -> Service {
    let folder = tempfile::tempdir().unwrap();
    let server = server
        .store(FileStore::open(folder.path()).unwrap())
        .share_sessions();
    let shared = server.clone();
    let handler = move |transport, user: User| {
        shared
            .clone()
            .serve_as(user.name().unwrap_or("ann").to_owned(), transport)
    };
    let endpoint = Endpoint::with_authenticator(authenticate, handler).limits(limits);
    let address = listen(&endpoint).await;
    Service {
        server,
        endpoint,
        address,
        _folder: folder,
    }
}

/// A client that speaks raw lines.
struct Viewer {
    end: End,
    /// What it has seen: the agent's words, `?` for a question, and the states of others' turns.
    seen: Vec<String>,
}

impl Viewer {
    async fn connect(remote: &Remote) -> Self {
        let mut end = End::new(remote.connect().await.unwrap());
        end.send(initialize()).await;
        end.next().await;
        Self {
            end,
            seen: Vec::new(),
        }
    }

    async fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message = self.end.next().await;
            let update = &message["params"]["update"];
            let word = update["content"]["text"]
                .as_str()
                .filter(|_| update["sessionUpdate"] == "agent_message_chunk");
            let state = update["_meta"]["acp-rs/turn"]["state"].as_str();
            self.seen.extend(
                word.or(state)
                    .or(is_question(&message).then_some("?"))
                    .map(str::to_owned),
            );
            if wanted(&message) {
                return message;
            }
        }
    }

    async fn call(&mut self, method: &str, session: Option<&str>) -> Value {
        let mut params = json!({"cwd": std::env::temp_dir(), "mcpServers": []});
        if let Some(session) = session {
            params["sessionId"] = session.into();
        }
        self.end.send(request(1, method, params)).await;
        self.until(|message| message["id"] == 1 && message["method"].is_null())
            .await
    }

    /// Opens a session, and follows a turn up to its question.
    async fn begin(&mut self, prompt: &str) -> (String, Value) {
        let opened = self.call("session/new", None).await;
        let session = opened["result"]["sessionId"].as_str().unwrap().to_owned();
        let params = json!({"sessionId": session, "prompt": [{"type": "text", "text": prompt}]});
        self.end.send(request(2, "session/prompt", params)).await;
        (session, self.until(is_question).await)
    }

    async fn allow(&mut self, question: &Value) {
        let outcome = json!({"outcome": "selected", "optionId": question["params"]["options"][0]["optionId"]});
        self.end
            .send(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"outcome": outcome}}))
            .await;
    }

    /// The stop reason of another's turn.
    async fn ending(&mut self) -> Value {
        let marker = |message: &Value| message["params"]["update"]["_meta"]["acp-rs/turn"].clone();
        marker(
            &self
                .until(|message| marker(message)["state"] == "ended")
                .await,
        )["stopReason"]
            .take()
    }
}

fn is_question(message: &Value) -> bool {
    message["method"] == "session/request_permission"
}

#[tokio::test]
async fn a_client_that_vanishes_in_mid_turn_is_replaced_by_one_that_sees_all_and_gets_its_question()
{
    let service = service(agent::server(), Limits::default()).await;
    for (number, successor) in Profile::every(service.address).enumerate() {
        let network = Network::to(service.address, Plan::default()).await;
        let mut first =
            Viewer::connect(&Profile::every(network.address).nth(number).unwrap()).await;
        let (session, _) = first.begin("one two ask three").await;
        drop(network);

        let mut second = Viewer::connect(&successor).await;
        second.call("session/load", Some(&session)).await;
        assert_eq!(
            second.seen.concat(),
            "startedonetwo",
            "the load says that a turn runs"
        );
        let question = second.until(is_question).await;
        second.allow(&question).await;
        assert_eq!(second.ending().await, "end_turn");
        assert_eq!(second.seen.concat(), "startedonetwo?threeended");
    }
}

#[tokio::test]
async fn another_connection_can_cancel_a_turn_but_another_user_cannot_see_it() {
    let service = service(agent::server(), Limits::default()).await;
    let mut first = Viewer::connect(&Profile::WebSocket.remote(service.address)).await;
    let (session, _) = first.begin("ask").await;

    let remote = Profile::Http1.remote(service.address);
    let mut bob = Viewer::connect(&remote.clone().token(Token::new("user:bob").unwrap())).await;
    assert!(bob.call("session/load", Some(&session)).await["error"].is_object());
    let mut second = Viewer::connect(&remote).await;
    second.call("session/load", Some(&session)).await;
    let cancel =
        json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": session}});
    second.end.send(cancel).await;
    let response = first
        .until(|message| message["id"] == 2 && message["method"].is_null())
        .await;
    assert_eq!(response["result"]["stopReason"], "cancelled");
}

#[tokio::test]
async fn a_turn_that_nobody_comes_back_to_is_cancelled_with_a_note() {
    let mut limits = acp_agent::Limits::default();
    limits.unwatched_time = Duration::from_millis(1);
    let service = service(agent::server().limits(limits), Limits::default()).await;
    let remote = Profile::WebSocket.remote(service.address);
    // A viewer that comes back before the time is up keeps the turn alive, and so has to leave again.
    let session = Viewer::connect(&remote).await.begin("one ask").await.0;
    let history = loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let mut viewer = Viewer::connect(&remote).await;
        viewer.call("session/load", Some(&session)).await;
        if !viewer.seen.contains(&"started".into()) {
            break viewer.seen.concat();
        }
    };
    assert!(
        history.starts_with("one") && history.contains("cancelled"),
        "{history}"
    );
}

#[tokio::test]
async fn the_client_dials_again_after_a_lost_connection_and_its_session_goes_on() {
    for profile in Profile::ALL {
        let service = service(agent::server(), Limits::default()).await;
        let network = Network::to(service.address, Plan::default()).await;
        // Without resuming, a cut loses the connection.
        let remote = profile.remote(network.address).without_resuming();
        let (connector, mut heard) = agent::connector();
        let agent = connector
            .connect_with(move || remote.connect())
            .await
            .unwrap();
        let session = agent.new_session(agent::new_session()).await.unwrap();
        soon(session.prompt("one")).await.unwrap();
        network.set(Weather::Down);
        soon(session.prompt("unheard")).await.unwrap_err();
        network.set(Weather::Fine);
        assert_eq!(
            soon(session.prompt("two")).await.unwrap().stop_reason,
            StopReason::EndTurn
        );
        while soon(heard.recv()).await.unwrap() != "two" {}
    }
}

#[tokio::test]
async fn a_shutdown_lets_a_turn_get_its_answer_and_end() {
    for profile in Profile::ALL {
        let Service {
            server,
            endpoint,
            address,
            _folder,
        } = service(agent::server(), Limits::default()).await;
        let mut viewer = Viewer::connect(&profile.remote(address)).await;
        let (_, question) = viewer.begin("ask done").await;
        let turn = async {
            viewer.allow(&question).await;
            let response = viewer
                .until(|message| message["id"] == 2 && message["method"].is_null())
                .await;
            assert_eq!(response["result"]["stopReason"], "end_turn");
        };
        let shutdown = endpoint.shutdown(server.shutdown(Duration::from_secs(80)));
        soon(async { tokio::join!(biased; shutdown, turn) }).await;
    }
}

#[tokio::test]
async fn the_app_ends_the_turns_of_a_user_with_her_connections() {
    let service = service(agent::server(), Limits::default()).await;
    let remote = Profile::WebSocket
        .remote(service.address)
        .token(Token::new("user:ann").unwrap());
    let mut viewer = Viewer::connect(&remote).await;
    let (session, _) = viewer.begin("ask").await;
    assert_eq!(service.endpoint.disconnect(&User::named("ann")), 1);
    soon(service.server.end_user("ann")).await;
    let mut later = Viewer::connect(&remote).await;
    assert!(later.call("session/load", Some(&session)).await["error"].is_null());
    assert!(!later.seen.contains(&"started".into()));
}
