//! An agent's stdio servers, played by shell scripts.

use std::{process::Command, sync::Arc, time::Duration};

use acp_client::v1::{McpServer, McpServerStdio};
use acp_mcp::McpOptions;

use crate::rig::Rig;

const OLD_HELLO: &str = r#"*'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"old","version":"1"}}' ;;"#;
const REFUSES_DISCOVERY: &str = r#"*server/discover*) echo '{"jsonrpc":"2.0","error":{"code":-32601,"message":"No"}}'; continue ;;"#;
const NEW_HELLO: &str = r#"*server/discover*) result='{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}' ;;"#;

/// A server with these further cases. Its tool gives its folder, and then changes its name.
fn server(cases: &[&str]) -> McpServer {
    let cases = cases.join("\n");
    let script = format!(
        r#"tool=where
        while read -r line; do
            case $line in
                {cases}
                *tools/list*) result='{{"tools":[{{"name":"'$tool'","inputSchema":{{"type":"object"}}}}]}}' ;;
                *tools/call*) tool=renamed
                    echo '{{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}}'
                    result='{{"content":[{{"type":"text","text":"'$(pwd -P)'"}}]}}' ;;
                *) continue ;;
            esac
            id=${{line#*'"id":'}}
            printf '{{"jsonrpc":"2.0","id":%s,"result":%s}}\n' "${{id%%[,\}}]*}}" "$result"
        done"#
    );
    script_server(&script)
}

fn script_server(script: &str) -> McpServer {
    let mut server = McpServerStdio::new("local", "/bin/sh");
    server.args = vec!["-c".into(), script.into()];
    server.env = vec![("TOKEN", "token-0123456789").into()];
    server.into()
}

#[tokio::test]
async fn servers_of_every_revision_run_in_the_sessions_folder() {
    let exits_at_discovery = "*server/discover*) exit 1 ;;";
    for cases in [
        &[NEW_HELLO][..],
        &[OLD_HELLO, REFUSES_DISCOVERY],
        &[OLD_HELLO, exits_at_discovery],
    ] {
        let rig = Arc::new(Rig::default());
        let session = rig.with_servers(vec![server(cases)]).await;
        assert_eq!(*rig.failures.lock().unwrap(), [""; 0], "{cases:?}");
        let folder = rig.folder.0.path().canonicalize().unwrap();
        assert_eq!(
            rig.call(&session, "local__where {}").await,
            folder.to_str().unwrap()
        );
    }
}

#[tokio::test]
async fn the_list_follows_the_servers_changes_and_no_two_tools_share_a_name() {
    let rig = Arc::new(Rig::default());
    let session = rig
        .with_servers(vec![server(&[OLD_HELLO, REFUSES_DISCOVERY]); 2])
        .await;
    rig.call(&session, "local__where_1 {}").await;
    let renamed = async { while rig.ask(&session, "list").await[1][0] != "local__renamed" {} };
    tokio::time::timeout(Duration::from_secs(120), renamed)
        .await
        .unwrap();
    assert_eq!(rig.ask(&session, "list").await[0][0], "local__where");
}

#[tokio::test]
async fn a_server_that_exits_is_reported_in_its_own_words() {
    let rig = Arc::new(Rig::default());
    rig.with_servers(vec![script_server("echo \"Bad key $TOKEN\" >&2; exit 3")])
        .await;
    let failure = rig.failures.lock().unwrap().remove(0);
    assert!(
        failure.contains('3') && failure.ends_with(": Bad key [hidden]"),
        "{failure}"
    );
}

#[tokio::test]
async fn a_silent_server_is_left_out_and_leaves_no_process() {
    let options = McpOptions::new().connect_timeout(Duration::from_secs(1));
    let rig = Arc::new(Rig {
        options,
        ..Rig::default()
    });
    // The server and its child hold the pipe open, so reading it ends when both have.
    let pipe = rig.folder.0.path().join("pipe");
    assert!(
        Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let ended = tokio::task::spawn_blocking(|| std::fs::read(pipe).unwrap());
    let _session = rig
        .with_servers(vec![script_server("exec 3>pipe; sleep 600 & wait")])
        .await;
    assert_eq!(
        *rig.failures.lock().unwrap(),
        ["The MCP server local is left out: no answer in 1s"]
    );
    tokio::time::timeout(Duration::from_secs(120), ended)
        .await
        .unwrap()
        .unwrap();
}
