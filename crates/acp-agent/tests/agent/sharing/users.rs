//! Users, their limits, and ending them.

use acp_agent::{Agent, Setup, async_trait};
use tokio::time::Instant;

use super::*;
use crate::scripted::serve;

async fn user(server: &Server<impl Agent>, name: &'static str) -> Wire {
    let server = server.clone();
    let mut wire = Wire::over(|transport| server.serve_as(name, transport));
    wire.ok("initialize", json!({"protocolVersion": 1})).await;
    wire
}

fn message(response: &Value) -> &str {
    response["error"]["message"].as_str().unwrap_or_default()
}

#[tokio::test(start_paused = true)]
async fn to_another_user_a_session_does_not_exist_open_or_stored() {
    let folder = TempDir::new().unwrap();
    let alone = on_prompt(act)
        .server()
        .store(FileStore::open(folder.path()).unwrap());
    let stage = Stage::new();
    for server in [alone.fork_sessions(), stage.server.clone().fork_sessions()] {
        let mut ann = user(&server, "ann").await;
        let session = ann.new_session().await;
        let prompt = ann.start(&session, "nap done").await;
        let nameless = Wire::initialized(server.clone(), json!({})).await;
        for mut other in [user(&server, "bob").await, nameless] {
            other.cancel(&session).await;
            assert_eq!(
                other.ok("session/list", json!({})).await["sessions"],
                json!([])
            );
            for method in ["session/load", "session/resume", "session/fork"] {
                assert_eq!(other.code(method, reopen(&session)).await, -32002);
            }
            other.ok("session/delete", about(&session)).await;
        }
        assert_eq!(stop(&ann.until(prompt).await.0), "end_turn");
        ann.hang_up().await;
        assert_eq!(
            user(&server, "bob")
                .await
                .code("session/load", reopen(&session))
                .await,
            -32002
        );
        user(&server, "ann")
            .await
            .ok("session/load", reopen(&session))
            .await;
    }
}

/// Answers `session/new` with the user's name and the names of the MCP servers that it was given.
struct Reporter;

#[async_trait]
impl Agent for Reporter {
    type Session = ();

    async fn new_session(&self, setup: Setup, request: v1::NewSessionRequest) -> Result<()> {
        let names = Vec::from_iter(request.mcp_servers.iter().map(v1::McpServer::name));
        let seen = json!([setup.session().client().user(), names]);
        setup.set_meta([("seen".to_owned(), seen)].into_iter().collect());
        Ok(())
    }

    async fn prompt(&self, _: &(), _: Turn, _: v1::PromptRequest) -> Result<v1::PromptResponse> {
        Ok(v1::PromptResponse::end_turn())
    }
}

#[tokio::test(start_paused = true)]
async fn a_named_user_starts_no_stdio_server_unless_that_is_allowed() {
    let params = json!({"cwd": CWD, "mcpServers": [
        {"name": "local", "command": in_cwd("tool"), "args": [], "env": []},
        {"name": "own", "type": "acp", "serverId": "1"},
    ]});
    let server = serve(Reporter).accept_mcp_acp();
    let cases = [
        (user(&server, "ann").await, json!(["ann", ["own"]])),
        (
            Wire::initialized(server.clone(), json!({})).await,
            json!([null, ["local", "own"]]),
        ),
        (
            user(&server.allow_stdio_mcp_for_users(), "ann").await,
            json!(["ann", ["local", "own"]]),
        ),
    ];
    for (mut wire, seen) in cases {
        assert_eq!(
            wire.ok("session/new", params.clone()).await["_meta"]["seen"],
            seen
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_sessions_spans_the_connections_of_one_user() {
    let mut limits = Limits::default();
    limits.user_sessions = 1;
    let server = serve(Reporter).limits(limits);
    let (mut first, mut second) = (user(&server, "ann").await, user(&server, "ann").await);
    first.new_session().await;
    let (refusal, _) = second.call("session/new", setup()).await;
    assert!(
        message(&refusal).contains("limit of 1 open sessions for a user"),
        "{refusal}"
    );
    user(&server, "bob").await.new_session().await;
    first.hang_up().await;
    second.new_session().await;
}

#[tokio::test(start_paused = true)]
async fn a_user_with_too_many_unwatched_turns_must_watch_one_first() {
    let mut limits = Limits::default();
    limits.unwatched_turns = 1;
    let stage = Stage::of(on_prompt(act), limits);
    let mut gone = user(&stage.server, "ann").await;
    let unwatched = gone.new_session().await;
    gone.start(&unwatched, "begun wait").await;
    gone.next().await;
    gone.hang_up().await;

    for (name, is_refused) in [("bob", false), ("ann", true)] {
        let mut wire = user(&stage.server, name).await;
        let session = wire.new_session().await;
        let (response, _) = wire.turn(&session, "hi").await;
        assert_eq!(
            message(&response).contains("turns with no viewer"),
            is_refused
        );
        wire.call("session/resume", reopen(&unwatched)).await;
        assert_eq!(stop(&wire.turn(&session, "hi").await.0), "end_turn");
    }
}

#[tokio::test(start_paused = true)]
async fn ending_a_user_ends_that_users_turns_and_connections_and_no_others() {
    let stage = Stage::new();
    for server in [on_prompt(act).server(), stage.server.clone()] {
        let (mut ann, mut bob) = (user(&server, "ann").await, user(&server, "bob").await);
        let (hers, his) = (ann.new_session().await, bob.new_session().await);
        let (ended, spared) = (
            ann.start(&hers, "begun wait").await,
            bob.start(&his, "nap").await,
        );
        ann.next().await;
        server.end_user("ann").await;
        assert!(ann.serving.is_finished());
        assert_eq!(stop(&ann.until(ended).await.0), "cancelled");
        assert_eq!(stop(&bob.until(spared).await.0), "end_turn");
        user(&server, "ann").await.new_session().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_lets_turns_end_within_the_grace_and_cancels_the_rest() {
    let stage = Stage::new();
    for server in [on_prompt(act).server(), stage.server.clone()] {
        let (mut wire, short) = Wire::open(server.clone()).await;
        let endless = wire.new_session().await;
        let (short_turn, endless_turn) = (
            wire.start(&short, "nap").await,
            wire.start(&endless, "wait").await,
        );
        wire.call("_probe", json!({})).await;
        let start = Instant::now();
        let client = async {
            assert!(message(&wire.turn(&short, "late").await.0).contains("shutting down"));
            assert!(message(&wire.call("session/new", setup()).await.0).contains("shutting down"));
            assert!(
                Wire::connect(server.clone())
                    .serving
                    .await
                    .unwrap()
                    .is_err()
            );
            assert_eq!(stop(&wire.until(short_turn).await.0), "end_turn");
            assert_eq!(stop(&wire.until(endless_turn).await.0), "cancelled");
            assert_eq!(start.elapsed().as_secs(), 30);
        };
        tokio::join!(biased; server.shutdown(Duration::from_secs(30)), client);
        wire.serving.await.unwrap().unwrap();
    }
}
