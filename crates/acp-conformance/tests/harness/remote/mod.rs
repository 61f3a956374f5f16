//! `agent --url` and `mock-agent --listen`, as processes on loopback.

mod faulty;

use std::collections::BTreeMap;
use std::process::{Output, Stdio};

use acp_conformance::Rule;
use acp_remote::{Remote, Token};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};

use self::faulty::TOKEN;

const PROGRAM: &str = env!("CARGO_BIN_EXE_acp-conformance");

fn program(arguments: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command
        .args(arguments)
        .env("ACP_TOKEN", TOKEN)
        .kill_on_drop(true);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

async fn first_line(stream: Option<impl AsyncRead + Unpin>) -> String {
    BufReader::new(stream.unwrap())
        .lines()
        .next_line()
        .await
        .unwrap()
        .unwrap()
}

/// The mock agent, and its URL without the scheme.
async fn listen(flags: &[&str]) -> (Child, String) {
    let mut command = program(&["mock-agent", "--listen", "127.0.0.1:0"]);
    let mut mock = command.args(flags).spawn().unwrap();
    let url = first_line(mock.stdout.as_mut()).await;
    (mock, url.strip_prefix("http").unwrap().to_owned())
}

/// The run, and its rules by outcome.
async fn judge(url: &str, flags: &[&str]) -> (Output, BTreeMap<String, Vec<String>>) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("report.json");
    let mut command = program(&["agent", "--url", url, "--json", file.to_str().unwrap()]);
    let output = command.args(flags).output().await.unwrap();
    let text = std::fs::read_to_string(file).unwrap_or_else(|_| panic!("{output:?}"));
    assert!(!text.contains(TOKEN) && !format!("{output:?}").contains(TOKEN));
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for rule in serde_json::from_str::<Value>(&text).unwrap()["rules"]
        .as_array()
        .unwrap()
    {
        let [outcome, id] = ["outcome", "id"].map(|key| rule[key].as_str().unwrap().to_owned());
        rules.entry(outcome).or_default().push(id);
    }
    (output, rules)
}

/// The checked rules that apply to a URL with this scheme.
fn rules_of(scheme: &str) -> Vec<&'static str> {
    let other = if scheme == "ws" { "HTTP" } else { "WebSocket" };
    let rules = Rule::of_transport().iter();
    rules
        .filter(|rule| rule.is_observable() && rule.gate() != other)
        .map(Rule::id)
        .collect()
}

#[tokio::test]
async fn the_mock_agent_passes_strictly_on_both_profiles() {
    let runs = ["ws", "http"].map(async |scheme| {
        let (_mock, place) = listen(&["--require-auth", "--page-size", "2"]).await;
        let flags = "--strict --plain-prompt hello --busy-prompt /wait --tool-prompt /tool \
            --elicit-prompt /form --subagent-prompt /subagents --feature-prompt /tour \
            --auth-method mock-login --logout --quiet-period 0.02 --timeout 90";
        let flags: Vec<_> = flags.split_whitespace().collect();
        let (output, rules) = judge(&format!("{scheme}{place}"), &flags).await;
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stdout)
        );
        let passed = &rules["pass"];
        let missing: Vec<_> = rules_of(scheme)
            .into_iter()
            .filter(|id| !passed.contains(&id.to_string()))
            .collect();
        assert!(
            missing.is_empty() && passed.len() > 140,
            "{scheme}: {missing:?} {}",
            passed.len()
        );
    });
    futures_util::future::join_all(runs).await;
}

#[tokio::test]
async fn each_fault_of_a_server_warns_of_its_rule_and_of_no_other() {
    let mut cases: Vec<_> = ["ws", "http"]
        .into_iter()
        .flat_map(|scheme| {
            rules_of(scheme)
                .into_iter()
                .chain([""])
                .map(move |rule| (scheme, rule))
        })
        .collect();
    // These wait half a minute for what never comes.
    cases.sort_by_key(|(_, rule)| !["ws.ping", "sse.keepalive"].contains(rule));
    let runs = stream::iter(cases).map(async |(scheme, fault)| {
        let url = format!("{scheme}://{}/acp", faulty::start(fault).await);
        let flags = "--only remote.* --only http.* --only sse.* --only ws.* --timeout 20";
        let (output, rules) = judge(&url, &flags.split(' ').collect::<Vec<_>>()).await;
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(!rules.contains_key("fail"), "{report}");
        match fault {
            "" => assert_eq!(rules["pass"], rules_of(scheme), "{report}"),
            _ => assert_eq!(
                rules.get("warn"),
                Some(&vec![fault.to_owned()]),
                "{url}: {report}"
            ),
        }
    });
    runs.buffer_unordered(10).count().await;
}

#[tokio::test]
async fn a_server_that_cannot_be_used_gets_a_clear_error_and_no_verdict() {
    let (mut mock, place) = listen(&[]).await;
    let error = async |url: String, token| {
        let output = program(&["agent", "--url", &url])
            .env("ACP_TOKEN", token)
            .output()
            .await
            .unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    };
    for scheme in ["ws", "http"] {
        assert!(
            error(format!("{scheme}{place}"), "")
                .await
                .contains("put its token in ACP_TOKEN")
        );
        assert!(
            error(format!("{scheme}{place}"), "wrong")
                .await
                .contains("refuses the token")
        );
        assert!(
            error(format!("{scheme}{place}/x"), TOKEN)
                .await
                .contains("check the URL's path")
        );
    }
    assert!(
        error(format!("wss{place}"), TOKEN)
            .await
            .to_lowercase()
            .contains("tls")
    );
    mock.kill().await.unwrap();
}

#[tokio::test]
async fn a_mock_without_a_token_makes_one() {
    let mut command = program(&["mock-agent", "--listen", "127.0.0.1:0"]);
    let mut mock = command.env_remove("ACP_TOKEN").spawn().unwrap();
    let url = first_line(mock.stdout.as_mut()).await.replace("http", "ws");
    let shown = first_line(mock.stderr.as_mut()).await;
    let token = Token::new(shown.split_once("ACP_TOKEN=").unwrap().1).unwrap();
    let remote = Remote::new(&url).unwrap();
    remote.connect().await.unwrap_err();
    remote.token(token).connect().await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn the_mock_removes_its_temporary_folder_on_sigterm() {
    use std::path::Path;

    use rustix::process::{Pid, Signal, kill_process};
    use serde_json::json;
    use tokio::io::AsyncWriteExt;

    for flags in [&[][..], &["--listen", "127.0.0.1:0"]] {
        let temporary = tempfile::tempdir().unwrap();
        let count = |folder: &Path| folder.read_dir().unwrap().count();
        let mut command = program(&["mock-agent"]);
        let mut mock = command
            .args(flags)
            .env("TMPDIR", temporary.path())
            .spawn()
            .unwrap();
        let mut input = mock.stdin.take().unwrap();
        let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": 1}});
        input
            .write_all(format!("{hello}\n").as_bytes())
            .await
            .unwrap();
        first_line(mock.stdout.as_mut()).await;
        assert_eq!(count(temporary.path()), 1);

        let pid = Pid::from_raw(mock.id().unwrap().cast_signed()).unwrap();
        kill_process(pid, Signal::TERM).unwrap();
        mock.wait().await.unwrap();
        assert_eq!(count(temporary.path()), 0);
    }
}
