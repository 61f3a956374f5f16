//! Both halves of the bridge as programs, on loopback, in front of agents that are shell scripts.

#![cfg(unix)]

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const TOKEN: &str = "a-token-for-the-tests";
const PATIENCE: Duration = Duration::from_secs(60);
const PROFILES: [&str; 2] = ["ws", "http"];

/// Answers `initialize` with its process id and the token that it can see.
const GREET: &str = r#"read -r line
echo '{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1,"pid":'$$',"token":"'"$ACP_TOKEN"'"}}'"#;

struct Program {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Program {
    fn start(args: &[&str], env: &[(&str, &str)]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_acp-bridge"));
        command
            .args(args)
            .env("ACP_TOKEN", TOKEN)
            .envs(env.iter().copied());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, lines }
    }

    /// A server whose agent greets and then runs `script`, and its URL without the scheme.
    async fn serve(flags: &[&str], script: &str) -> (Self, String) {
        let script = format!("{GREET}\n{script}");
        let args = [
            &["serve", "--listen", "127.0.0.1:0"],
            flags,
            &["--", "sh", "-c", &script],
        ];
        let mut server = Self::start(&args.concat(), &[]);
        let url = server.line().await.unwrap();
        (server, url.split_once("://").unwrap().1.to_owned())
    }

    /// A client, and the answer to its `initialize`.
    async fn connect(args: &[&str], env: &[(&str, &str)]) -> (Self, Value) {
        let mut client = Self::start(&[&["connect"], args].concat(), env);
        client.call(0, "initialize").await;
        let answer = client.receive().await;
        (client, answer)
    }

    async fn send(&mut self, line: &str) {
        let stdin = self.process.stdin.as_mut().unwrap();
        stdin
            .write_all(format!("{line}\n").as_bytes())
            .await
            .unwrap();
    }

    async fn call(&mut self, id: u8, method: &str) {
        let call =
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": {"protocolVersion": 1}});
        self.send(&call.to_string()).await;
    }

    async fn line(&mut self) -> Option<String> {
        timeout(PATIENCE, self.lines.next_line())
            .await
            .unwrap()
            .unwrap()
    }

    async fn receive(&mut self) -> Value {
        serde_json::from_str(&self.line().await.unwrap()).unwrap()
    }

    fn signal(&self, signal: Signal) {
        kill_process(pid(self.process.id().unwrap().into()), signal).unwrap();
    }

    /// The exit code and stderr. The input stays open unless it was taken.
    async fn end(mut self) -> (Option<i32>, String) {
        let _input = self.process.stdin.take();
        let output = timeout(PATIENCE, self.process.wait_with_output())
            .await
            .unwrap()
            .unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }
}

fn pid(id: u64) -> Pid {
    Pid::from_raw(id.try_into().unwrap()).unwrap()
}

async fn assert_agent_ends(greeting: &Value) {
    let id = greeting["result"]["pid"].as_u64().unwrap();
    // An orphan that nobody reaps has ended too.
    let is_zombie =
        || std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|s| s.contains(") Z"));
    let ended = async {
        while test_kill_process(pid(id)).is_ok() && !is_zombie() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(PATIENCE, ended).await.expect("the agent lives on");
}

/// A proxy in front of `place`. A change of the sender cuts its sockets; `false` keeps them cut.
async fn cuttable(place: &str) -> (String, watch::Sender<bool>) {
    let target = place.split('/').next().unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (link, place) = (
        watch::Sender::new(true),
        format!("{}/acp", listener.local_addr().unwrap()),
    );
    let mut state = link.subscribe();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            if *state.borrow_and_update()
                && let Ok(mut far) = TcpStream::connect(&target).await
            {
                let mut state = state.clone();
                tokio::spawn(async move {
                    tokio::select! {
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                        _ = state.changed() => {}
                    }
                });
            }
        }
    });
    (place, link)
}

#[tokio::test]
async fn neither_program_notices_a_cut_socket_and_the_agent_never_sees_the_token() {
    let (_server, place) = Program::serve(&[], "exec cat").await;
    let (place, link) = cuttable(&place).await;
    for profile in PROFILES {
        let (mut client, greeting) =
            Program::connect(&[&format!("{profile}://{place}")], &[]).await;
        assert_eq!(greeting["result"]["token"], "");
        let note = |n| format!(r#"{{ "method":"_é", "jsonrpc":"2.0", "params":{{"n":{n}.0}} }}"#);
        for round in 0..3 {
            for n in 0..100 {
                client.send(&note(round * 100 + n)).await;
            }
            link.send_replace(true);
            for n in 0..100 {
                assert_eq!(
                    client.line().await.unwrap(),
                    note(round * 100 + n),
                    "{profile}"
                );
            }
        }
        client.process.stdin.take();
        assert_eq!(client.line().await, None);
        assert_eq!(client.end().await.0, Some(0), "{profile}");
        assert_agent_ends(&greeting).await;
    }
}

#[tokio::test]
async fn a_lost_connection_fails_the_open_calls_and_ends_both_processes() {
    let (_server, place) =
        Program::serve(&["--resume-for", "1"], "head -n 1; exec sleep 600").await;
    for profile in PROFILES {
        let (place, link) = cuttable(&place).await;
        let url = format!("{profile}://{place}");
        let (mut client, greeting) = Program::connect(&["--resume-for", "1", &url], &[]).await;
        client.call(1, "session/new").await;
        assert_eq!(client.receive().await["method"], "session/new");
        link.send_replace(false);
        let failure = client.receive().await;
        assert_eq!(failure["id"], 1);
        assert!(
            failure["error"]["message"]
                .as_str()
                .unwrap()
                .contains("is lost"),
            "{failure}"
        );
        assert_eq!(client.end().await.0, Some(1));
        assert_agent_ends(&greeting).await;
    }
}

#[tokio::test]
async fn an_agent_that_crashes_fails_its_call_once() {
    let (_server, place) = Program::serve(&[], "read -r line; exit 3").await;
    for profile in PROFILES {
        let (mut client, _) = Program::connect(&[&format!("{profile}://{place}")], &[]).await;
        client.call(1, "session/new").await;
        assert_eq!(client.receive().await["error"]["code"], -32603);
        assert_eq!(client.line().await, None);
        assert_eq!(client.end().await.0, Some(1));
    }
}

#[tokio::test]
async fn a_refused_token_is_told_to_the_editor_and_shown_nowhere() {
    let (_server, place) = Program::serve(&[], "").await;
    for profile in PROFILES {
        let url = format!("{profile}://{place}");
        let (client, answer) =
            Program::connect(&[&url], &[("ACP_TOKEN", "the-wrong-token-given")]).await;
        let (code, stderr) = client.end().await;
        assert!(
            answer["error"]["message"].as_str().unwrap().contains("401"),
            "{answer}"
        );
        assert!(
            code == Some(1) && !format!("{answer}{stderr}").contains("the-wrong-token"),
            "{stderr}"
        );
    }
}

#[tokio::test]
async fn no_agent_outlives_either_half() {
    for (ends_server, signal) in [
        (true, Signal::TERM),
        (true, Signal::KILL),
        (false, Signal::TERM),
    ] {
        let (server, place) = Program::serve(&[], "exec sleep 600").await;
        let (client, greeting) = Program::connect(&[&format!("ws://{place}")], &[]).await;
        if ends_server { &server } else { &client }.signal(signal);
        assert_agent_ends(&greeting).await;
    }
}

#[tokio::test]
async fn a_running_call_ends_before_the_server_does() {
    let script = r#"head -n 1; read -r line; echo '{"jsonrpc":"2.0","id":1,"result":{}}'; cat"#;
    let (server, place) = Program::serve(&["--grace", "600"], script).await;
    let url = format!("ws://{place}");
    let (mut client, _) = Program::connect(&[&url], &[]).await;
    client.call(1, "session/new").await;
    client.receive().await;
    server.signal(Signal::TERM);
    while Program::connect(&[&url], &[]).await.1["error"].is_null() {}
    client.send(r#"{"jsonrpc":"2.0","method":"_finish"}"#).await;
    assert_eq!(client.receive().await["result"], json!({}));
    assert_eq!(server.end().await.0, Some(0));
}

#[tokio::test]
async fn a_server_without_a_token_makes_one() {
    let args = ["serve", "--listen", "127.0.0.1:0", "--", "sh", "-c", GREET];
    let mut server = Program::start(&args, &[("ACP_TOKEN", "")]);
    let url = server.line().await.unwrap();
    let mut stderr = BufReader::new(server.process.stderr.take().unwrap()).lines();
    let line = stderr.next_line().await.unwrap().unwrap();
    let token = line.split_once("ACP_TOKEN=").unwrap().1;
    let (_client, greeting) = Program::connect(&[&url], &[("ACP_TOKEN", token)]).await;
    assert_eq!(greeting["result"]["protocolVersion"], 1);
}

#[tokio::test]
async fn a_mistake_on_the_command_line_is_named_at_once() {
    for (args, named) in [
        (
            &["serve", "--listen", "127.0.0.1:0", "--", "no-such-agent"][..],
            "no-such-agent",
        ),
        (&["serve", "--listen", "127.0.0.1", "--", "sh"], "127.0.0.1"),
        (&["connect", "ftp://127.0.0.1/acp"], "ws"),
    ] {
        let (code, stderr) = Program::start(args, &[]).end().await;
        assert!(code == Some(2) && stderr.contains(named), "{stderr}");
    }
}

#[cfg(feature = "tls")]
#[tokio::test]
async fn tls_needs_a_certificate_that_the_client_trusts() {
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, text: String| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let make = || rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let (own, other) = (make(), save("other.pem", make().cert.pem()));
    let chain = save("chain.pem", own.cert.pem().replace('\n', "\r\n"));
    let key = save("key.pem", own.signing_key.serialize_pem());
    let (_server, place) = Program::serve(&["--tls-cert", &chain, "--tls-key", &key], "cat").await;
    for profile in ["wss", "https"] {
        for (roots, key) in [(&chain, "result"), (&other, "error")] {
            let url = format!("{profile}://{place}");
            let (_client, answer) = Program::connect(&[&url], &[("SSL_CERT_FILE", roots)]).await;
            assert!(answer[key].is_object(), "{answer}");
        }
    }
}
