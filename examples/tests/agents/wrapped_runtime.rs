//! `wrapped-runtime` in front of its daemon, on the loopback address.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use acp_client::v1::{self, PermissionOptionKind};
use acp_client::{AgentConnection, Client, Connector, Context, ErrorKind, RpcError, async_trait};
use acp_conformance::{AgentSuite, Verdict};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

const PROGRAM: &str = env!("CARGO_BIN_EXE_wrapped-runtime");

struct Stage {
    folder: TempDir,
    daemon: tokio::process::Child,
    address: String,
    shown: Editor,
}

/// Collects the agent's text, and allows only the command `ls`, and leaves `make` to others.
#[derive(Clone, Default)]
struct Editor(Arc<Mutex<String>>);

#[async_trait]
impl Client for Editor {
    async fn session_update(&self, _: Context, note: v1::SessionNotification) {
        self.0.lock().unwrap().extend(note.update.agent_text());
    }

    async fn request_permission(
        &self,
        _: Context,
        request: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError> {
        let kind = match request.tool_call.title.as_deref() {
            Some("make") => std::future::pending().await,
            Some("ls") => PermissionOptionKind::AllowOnce,
            _ => PermissionOptionKind::RejectOnce,
        };
        let option = request.option(kind).unwrap();
        Ok(v1::RequestPermissionResponse::selected(&option.option_id))
    }
}

impl Stage {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("token"), "s3cret\n").unwrap();
        let mut daemon = tokio::process::Command::new(PROGRAM);
        daemon
            .args(["daemon", "127.0.0.1:0", "token"])
            .current_dir(&folder);
        let mut daemon = daemon
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut output = BufReader::new(daemon.stdout.take().unwrap()).lines();
        Self {
            address: output.next_line().await.unwrap().unwrap(),
            folder,
            daemon,
            shown: Editor::default(),
        }
    }

    fn command(&self) -> impl Fn() -> Command + use<> {
        let (address, token) = (self.address.clone(), self.folder.path().join("token"));
        move || {
            let mut command = Command::new(PROGRAM);
            command.args(["agent", &address]).arg(&token);
            command
        }
    }

    async fn agent(&self) -> AgentConnection {
        let connector = Connector::new(v1::Implementation::new("editor", "1"), self.shown.clone());
        connector.spawn(self.command()()).await.unwrap()
    }

    fn setup(&self) -> v1::NewSessionRequest {
        v1::NewSessionRequest::new(self.folder.path())
    }

    fn take_text(&self) -> String {
        std::mem::take(&mut self.shown.0.lock().unwrap())
    }
}

#[tokio::test]
async fn snapshots_approvals_and_history_cross_over() {
    let stage = Stage::new().await;
    let session = stage
        .agent()
        .await
        .new_session(stage.setup())
        .await
        .unwrap();
    assert!(session.id().as_str().starts_with("thread-"));
    let exchanges = [
        ("all ok", "You said: all ok"),
        ("run ls", "I ran it."),
        ("run rm", "I did not run it."),
    ];
    for (prompt, answer) in exchanges {
        session.prompt(prompt).await.unwrap();
        assert_eq!(stage.take_text(), answer);
    }
    let load = v1::LoadSessionRequest::new(session.id(), stage.folder.path());
    stage.agent().await.load_session(load).await.unwrap();
    assert_eq!(stage.take_text(), exchanges.map(|it| it.1).concat());
}

#[tokio::test]
async fn a_stale_token_asks_for_a_sign_in_and_is_not_repeated() {
    let stage = Stage::new().await;
    let (agent, token) = (stage.agent().await, stage.folder.path().join("token"));
    let session = agent.new_session(stage.setup()).await.unwrap();
    fs::write(&token, "stale-one").unwrap();
    let error = session.prompt("hi").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AuthRequired);
    assert!(!format!("{error:?}").contains("stale-one"));
    assert!(agent.authenticate("token").await.is_err());

    fs::write(&token, "\u{feff}s3cret\r\n").unwrap();
    agent.authenticate("token").await.unwrap();
    session.prompt("hi").await.unwrap();
}

#[tokio::test]
async fn an_unreachable_runtime_is_a_readable_error() {
    let mut stage = Stage::new().await;
    let session = stage
        .agent()
        .await
        .new_session(stage.setup())
        .await
        .unwrap();
    stage.daemon.kill().await.unwrap();
    let error = session.prompt("hi").await.unwrap_err();
    let expected = format!("Cannot reach the runtime at {}; start it", stage.address);
    assert_eq!(error.remote().unwrap().message(), expected);
}

#[tokio::test]
async fn the_wrapper_is_conformant() {
    let stage = Stage::new().await;
    let suite = AgentSuite::command(stage.command()).tool_prompt("run ls");
    let report = suite.run().await.unwrap();
    assert_eq!(report.verdict(), Verdict::Conformant, "{report}");
}

#[tokio::test]
async fn the_window_and_an_editor_are_on_one_session() {
    let stage = Stage::new().await;
    let mut window = tokio::process::Command::new(PROGRAM);
    window
        .args(["window", &stage.address, "token"])
        .current_dir(&stage.folder);
    let window = window.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut window = window.kill_on_drop(true).spawn().unwrap();
    let mut keys = window.stdin.take().unwrap();
    let mut screen = BufReader::new(window.stdout.take().unwrap()).lines();
    let url = screen.next_line().await.unwrap().unwrap();
    let mut shows = async |text: &str| while screen.next_line().await.unwrap().unwrap() != text {};

    let remote = acp_remote::Remote::new(&url).unwrap();
    let remote = remote.token(acp_remote::Token::new("s3cret").unwrap());
    let connector = Connector::new(v1::Implementation::new("editor", "1"), stage.shown.clone());
    let editor = connector
        .connect(remote.connect().await.unwrap())
        .await
        .unwrap();
    let session = editor.new_session(stage.setup()).await.unwrap();
    let turn = tokio::spawn(session.prompt("run make"));
    shows("> run make").await;
    shows(r#"Run "make"? [y/N]"#).await;
    keys.write_all(b"y\nhello\n").await.unwrap();
    turn.await.unwrap().unwrap();
    shows("I ran it.You said: hello").await;

    session.prompt("bye").await.unwrap();
    assert_eq!(stage.take_text(), "I ran it.You said: helloYou said: bye");
    drop(keys);
    assert!(window.wait().await.unwrap().success());
}
