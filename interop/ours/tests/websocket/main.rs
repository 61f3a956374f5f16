//! Our client and our agent on the two ends of a real WebSocket, over loopback.

mod socket;

use std::net::Shutdown;
use std::{fs, io};

use acp_agent::{FileStore, Server, v1};
use acp_client::{Connector, ErrorKind, Event, Events, LocalFiles, Session};
use interop_ours::ScenarioAgent;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_tungstenite::tungstenite::{Error, http::StatusCode};

const TOKEN: &str = "only-for-this-test";

fn info() -> v1::Implementation {
    v1::Implementation::new("websocket-test", "1.0.0")
}

/// An agent behind a port of the loopback interface.
struct Host {
    listener: TcpListener,
    url: String,
    folder: TempDir,
}

/// The agent's side of one connection.
struct Served {
    task: JoinHandle<io::Result<()>>,
    /// A second handle on the socket, with which a test can cut it.
    wire: std::net::TcpStream,
}

impl Served {
    async fn ended(self) -> io::Result<()> {
        drop(self.wire);
        self.task.await.unwrap()
    }
}

impl Host {
    async fn listen() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self {
            url: format!("ws://{}", listener.local_addr().unwrap()),
            listener,
            folder: tempfile::tempdir().unwrap(),
        }
    }

    async fn serve_next(&self) -> Served {
        let wire = self.listener.accept().await.unwrap().0.into_std().unwrap();
        let stream = TcpStream::from_std(wire.try_clone().unwrap()).unwrap();
        let store = FileStore::open(self.folder.path().join("state")).unwrap();
        let server = Server::new(info(), ScenarioAgent).store(store);
        let task = tokio::spawn(async move {
            let transport = socket::accept(stream, TOKEN).await;
            server.serve(transport.map_err(io::Error::other)?).await
        });
        Served { task, wire }
    }

    async fn open_session(&self) -> (Session, Events, Served) {
        let (sender, events) = acp_client::events();
        let connector = Connector::new(info(), sender).file_system(LocalFiles::new());
        let url = self.url.clone();
        let connecting = connector.connect_with(move || {
            let url = url.clone();
            async move { socket::connect(&url, TOKEN).await.map_err(io::Error::other) }
        });
        let (agent, served) = tokio::join!(connecting, self.serve_next());
        let request = v1::NewSessionRequest::new(self.folder.path());
        let session = agent.unwrap().new_session(request).await.unwrap();
        (session, events, served)
    }
}

/// The agent's next piece of text, or `None` at the turn's end. It allows what is asked meanwhile.
async fn next_text(events: &mut Events) -> Option<String> {
    loop {
        match events.next().await.expect("the turn ends first") {
            Event::Update { notification, .. } => {
                if let v1::SessionUpdate::AgentMessageChunk(chunk) = notification.update {
                    return chunk.content.into_text();
                }
            }
            Event::PermissionRequested { id, request, .. } => {
                let allow = request.option(v1::PermissionOptionKind::AllowOnce).unwrap();
                events.answers().select(id, &allow.option_id).unwrap();
            }
            Event::TurnEnded { .. } => return None,
            _ => {}
        }
    }
}

#[tokio::test]
async fn a_websocket_carries_a_whole_connection() {
    let host = Host::listen().await;
    let (session, mut events, served) = host.open_session().await;

    let turn = session.prompt("/count 5000");
    for n in 1..=5000 {
        assert_eq!(next_text(&mut events).await, Some(n.to_string()));
    }
    assert_eq!(next_text(&mut events).await, None);
    assert_eq!(turn.await.unwrap().stop_reason, v1::StopReason::EndTurn);

    let turn = session.prompt("/wait");
    assert_eq!(next_text(&mut events).await.unwrap(), "waiting");
    session.cancel();
    assert_eq!(next_text(&mut events).await, None);
    assert_eq!(turn.await.unwrap().stop_reason, v1::StopReason::Cancelled);

    let text = "a line with é and 😀\n".repeat(100_000);
    let folder = host.folder.path();
    fs::write(folder.join("big.txt"), &text).unwrap();
    let turn = session.prompt("/copy big.txt copy.txt");
    assert_eq!(next_text(&mut events).await, None);
    turn.await.unwrap();
    assert!(fs::read_to_string(folder.join("copy.txt")).unwrap() == text);

    let (ended, ()) = tokio::join!(served.ended(), session.agent().close());
    ended.unwrap();
}

#[tokio::test]
async fn a_cut_socket_fails_the_turn_and_the_next_prompt_reconnects() {
    let host = Host::listen().await;
    let (session, mut events, served) = host.open_session().await;
    let turn = session.prompt("/wait");
    assert_eq!(next_text(&mut events).await.unwrap(), "waiting");

    served.wire.shutdown(Shutdown::Both).unwrap();
    assert_eq!(next_text(&mut events).await, None);
    assert_eq!(turn.await.unwrap_err().kind(), ErrorKind::Closed);
    served.ended().await.unwrap();

    let (response, _served) = tokio::join!(session.prompt("again"), host.serve_next());
    assert_eq!(response.unwrap().stop_reason, v1::StopReason::EndTurn);
    assert_eq!(next_text(&mut events).await.unwrap(), "again");
}

#[tokio::test]
async fn a_wrong_token_is_refused_at_the_handshake() {
    let host = Host::listen().await;
    let (refusal, served) = tokio::join!(socket::connect(&host.url, "another"), host.serve_next());
    assert!(matches!(refusal, Err(Error::Http(it)) if it.status() == StatusCode::UNAUTHORIZED));
    served.ended().await.unwrap_err();
}

#[test]
fn the_manual_shows_the_code_that_is_tested() {
    let manual = include_str!("../../../../docs/transports.md");
    assert!(manual.contains(include_str!("socket.rs")));
}
