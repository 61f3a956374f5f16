//! Files and terminals, as an agent on the other end of a connection meets them.

mod commands;
mod files;
#[cfg(unix)]
mod links;
mod pace;
#[cfg(unix)]
mod terminals;
#[cfg(windows)]
mod windows;
#[cfg(target_os = "linux")]
mod writes;

use std::path::PathBuf;

use acp_client::{AgentConnection, Connector, ErrorCode, Events, Session, v1};
use acp_peer::{Config, Handler, IncomingRequest, JsonRpcPeer, Reply, Transport};
use acp_types::Request;
use serde_json::json;
use tempfile::TempDir;

const SESSION: &str = "s1";

struct OpensSessions(u32);

impl Handler for OpensSessions {
    fn request(&mut self, request: IncomingRequest<'_>) -> Reply {
        Reply::value(Ok(match request.method() {
            "initialize" => json!({
                "protocolVersion": 1,
                "agentCapabilities": {"sessionCapabilities": {"close": {}, "additionalDirectories": {}}},
            }),
            "session/new" => {
                self.0 += 1;
                json!({"sessionId": format!("s{}", self.0)})
            }
            _ => json!({}),
        }))
    }
}

/// One session in the folders `project` and `extra`, beside a folder `outside`.
#[cfg_attr(not(unix), allow(dead_code))]
struct Scene {
    agent: JsonRpcPeer,
    connection: AgentConnection,
    session: Session,
    root: TempDir,
    _events: Events,
}

impl Scene {
    async fn new(serve: impl FnOnce(Connector) -> Connector) -> Self {
        let root = tempfile::tempdir().unwrap();
        for folder in ["project", "extra", "outside"] {
            std::fs::create_dir(root.path().join(folder)).unwrap();
        }
        let (near, far) = Transport::pair();
        let agent = JsonRpcPeer::start(far, Config::new(), |_| OpensSessions(0));
        let (client, events) = acp_client::events();
        let connector = Connector::new(v1::Implementation::new("test", "1"), client);
        let connection = serve(connector).connect(near).await.unwrap();
        let request = v1::NewSessionRequest::new(root.path().join("project"))
            .additional_directories([root.path().join("extra")]);
        let session = connection.new_session(request).await.unwrap();
        Self {
            agent,
            connection,
            session,
            root,
            _events: events,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("project").join(name)
    }

    async fn call<R: Request>(&self, request: R) -> Result<R::Response, ErrorCode> {
        let result = self.agent.request(request).await;
        result.map_err(|error| error.remote().expect("a refusal").code())
    }
}

/// Whether this is the copy of the current test that was started through `wrapper`. If not, runs
/// that copy, and fails unless it passes.
#[cfg(unix)]
fn is_rerun_by(wrapper: &[&str]) -> bool {
    if std::env::var_os("ACP_TEST_RERUN").is_some() {
        return true;
    }
    let mut command = std::process::Command::new(wrapper[0]);
    command.args(&wrapper[1..]).env("ACP_TEST_RERUN", "1");
    command.arg(std::env::current_exe().unwrap());
    command.args([
        "--include-ignored",
        "--exact",
        std::thread::current().name().unwrap(),
    ]);
    let report = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(report.contains(" 1 passed"), "{report}");
    false
}
