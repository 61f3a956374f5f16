//! The tools of MCP servers, over HTTP and on their own pipes.

use acp_client::v1::*;
use serde_json::json;

use crate::editor::{Editor, User, ask};
use crate::server::{MCP_TOKEN, calls};

pub(crate) fn http_server(editor: &Editor, name: &str) -> McpServer {
    let mut server = McpServerHttp::new(name, format!("{}/mcp", editor.server.url));
    server.headers = vec![("Authorization", format!("Bearer {MCP_TOKEN}")).into()];
    server.into()
}

#[tokio::test]
async fn an_http_servers_tool_runs_only_if_allowed() {
    for (user, result) in [
        (User::HasNoTools, "Hi \"Ada\", [hidden]"),
        (User::Rejects, "The user rejected this"),
    ] {
        let editor = Editor::new(user, [calls("my_web__greet", json!({"who": "Ada"}))]).await;
        let servers = vec![
            http_server(&editor, "my web"),
            http_server(&editor, "my.web"),
        ];
        ask(&editor.session_with(&[], servers).await, "go").await;
        let offered = editor.server.offered_tools();
        assert!(offered.ends_with(&["my_web__greet".into(), "my_web__greet_1".into()]));
        assert_eq!(editor.questions()[0]["rawInput"], json!({"who": "Ada"}));
        assert_eq!(editor.server.conversation()[2], result);
        assert!(!editor.traces().contains(MCP_TOKEN));
    }
}

#[tokio::test]
async fn tools_past_the_endpoints_limit_are_left_out_with_a_notice() {
    let editor = Editor::new(User::Allows, []).await;
    let servers = (0..130).map(|at| http_server(&editor, &format!("s{at}")));
    let session = editor.session_with(&[], servers.collect()).await;
    ask(&session, "one").await;
    ask(&session, "two").await;
    let offered = editor.server.offered_tools();
    assert_eq!((offered.len(), &*offered[0]), (128, "read_file"));
    let notices = editor.notices();
    assert!(
        notices.contains("the last 5 are left out: s125__greet,"),
        "{notices}"
    );
    assert_eq!(notices.lines().count(), 1);
}

#[cfg(unix)]
mod stdio {
    use std::process::Command;

    use super::*;
    use crate::server::{KEY, mcp_results};

    /// Answers `initialize` with `$1`, `tools/list` with `$2`, and a call with its environment.
    const ANSWERING: &str = r#"
        while read -r line; do
            case $line in
                *'"initialize"'*) result=$1 ;;
                *tools/list*) result=$2 ;;
                *server/discover*) echo '{"jsonrpc":"2.0","error":{"code":-32601,"message":"No"}}'
                    continue ;;
                *tools/call*) text="key=$OPENAI_API_KEY mode=$MODE token=$TOKEN"
                    echo "log: $text" >&2
                    result='{"content":[{"type":"text","text":"'$text'"}]}' ;;
                *) continue ;;
            esac
            id=${line#*'"id":'}
            printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$result"
        done"#;

    /// Starts a child. Neither heeds the end of its input, and both hold the pipe `name` open.
    fn server(editor: &Editor, name: &str, script: &str) -> McpServer {
        let [initialized, tools] = mcp_results().map(|result| result.to_string());
        let script = format!("exec 3>\"$0\"; sleep 600 & {script}; wait");
        let pipe = editor.project().join(name).display().to_string();
        let mut server = McpServerStdio::new(name, "/bin/sh");
        server.args = vec!["-c".into(), script, pipe, initialized, tools];
        server.env = vec![("MODE", "on").into(), ("TOKEN", MCP_TOKEN).into()];
        server.into()
    }

    /// Resolves once the server called `name` has started, and it and its child have ended.
    fn ending(editor: &Editor, name: &str) -> impl Future + use<> {
        let pipe = editor.project().join(name);
        assert!(
            Command::new("mkfifo")
                .arg(&pipe)
                .status()
                .unwrap()
                .success()
        );
        let read = tokio::task::spawn_blocking(|| std::fs::read(pipe).unwrap());
        let wait = tokio::time::timeout(std::time::Duration::from_secs(120), read);
        async { wait.await.expect("a process is left").unwrap() }
    }

    #[tokio::test]
    async fn a_server_gets_its_own_environment_without_the_key_and_ends_with_the_session() {
        let editor = Editor::new(User::Allows, [calls("local__greet", json!({}))]).await;
        let ended = ending(&editor, "local");
        let servers = vec![server(&editor, "local", ANSWERING)];
        let session = editor.session_with(&[], servers).await;
        ask(&session, "go").await;
        assert_eq!(editor.questions().len(), 1);
        assert_eq!(
            editor.server.conversation()[2],
            "key= mode=on token=[hidden]"
        );
        session.close().await.unwrap();
        ended.await;
        session.agent().close().await;
        assert!(editor.output().contains("log: key= mode=on token=[hidden]"));
        assert!(!(editor.output() + &editor.traces()).contains(KEY));
    }

    #[tokio::test]
    async fn a_missing_server_is_left_out_with_a_notice() {
        let editor = Editor::new(User::HasNoTools, []).await;
        let missing = McpServerStdio::new("missing", editor.project().join("missing"));
        let servers = vec![missing.into(), http_server(&editor, "web")];
        let session = editor.session_with(&[], servers).await;
        assert_eq!(ask(&session, "go").await, StopReason::EndTurn);
        assert_eq!(editor.server.offered_tools(), ["web__greet"]);
        assert!(editor.notices().contains("missing is left out"));
    }
}
