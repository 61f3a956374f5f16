//! What holds on every system. The programs are this test binary in the roles of `child`.

use std::io::Read;
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use acp_process::{Process, ProcessOptions, ProcessStdin, ProcessStdout};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

const AS_CHILD: [&str; 5] = [
    "--exact",
    "portable::child",
    "--ignored",
    "--nocapture",
    "--",
];

fn role(name: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(AS_CHILD).env("ROLE", name);
    command
}

fn spawn(command: &mut Command) -> (Process, ProcessStdin, ProcessStdout) {
    Process::spawn(command, ProcessOptions::new().grace(Duration::ZERO)).unwrap()
}

#[tokio::test]
#[ignore = "no test, but the program that the others start"]
async fn child() {
    let mut _supervised = None;
    match std::env::var("ROLE").unwrap_or_default().as_str() {
        "echo" => {
            let args: Vec<_> = std::env::args().skip(1 + AS_CHILD.len()).collect();
            return println!("{args:?}");
        }
        "app" => _supervised = Some(spawn(&mut role("agent"))),
        "agent" => drop(role("grandchild").stdin(Stdio::null()).spawn().unwrap()),
        "grandchild" => {}
        _ => return,
    }
    // The test sees this process live for as long as the socket does.
    let mut test = TcpStream::connect(std::env::var("TEST").unwrap()).unwrap();
    let _ = test.read(&mut [0]);
}

/// Where each process that inherits the address shows that it lives.
struct Lives(TcpListener);

impl Lives {
    async fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    fn of(&self, mut command: Command) -> Command {
        command.env("TEST", self.0.local_addr().unwrap().to_string());
        command
    }

    /// Waits for `count` processes to start. The result waits for them all to end.
    async fn started(&self, count: usize) -> impl Future<Output = ()> + use<> {
        let mut sockets = Vec::new();
        for _ in 0..count {
            sockets.push(self.0.accept().await.unwrap().0);
        }
        async move {
            for mut socket in sockets {
                let end = tokio::time::timeout(Duration::from_secs(120), socket.read_u8()).await;
                end.expect("a process lives on").unwrap_err();
            }
        }
    }
}

#[tokio::test]
async fn a_tree_that_is_closed_or_killed_ends_whole_and_reports_no_success() {
    for kill in [false, true] {
        let lives = Lives::new().await;
        let (agent, _stdin, _stdout) = spawn(&mut lives.of(role("agent")));
        let ended = lives.started(2).await;
        let exit = match kill {
            true => agent.kill().await,
            false => agent.close().await,
        };
        assert!(
            !exit.success() && (exit.code().is_some() || exit.signal().is_some()),
            "{exit}"
        );
        ended.await;
    }
}

#[tokio::test]
async fn no_process_outlives_an_app_that_is_killed() {
    let lives = Lives::new().await;
    let mut app = lives.of(role("app")).stdout(Stdio::null()).spawn().unwrap();
    let ended = lives.started(3).await;
    app.kill().unwrap();
    app.wait().unwrap();
    ended.await;
}

/// A command for a launcher on `PATH` that passes its arguments on, as npm writes them.
fn through_launcher(folder: &Path, role: &str) -> Command {
    let folder = folder.join("Program Files");
    std::fs::create_dir(&folder).unwrap();
    let program = std::env::current_exe().unwrap();
    let line = format!("\"{}\" {}", program.display(), AS_CHILD.join(" "));
    // Windows has this one too, and must not pick it.
    std::fs::write(
        folder.join("tool"),
        format!("#!/bin/sh\nexec {line} \"$@\"\n"),
    )
    .unwrap();
    std::fs::write(folder.join("tool.cmd"), format!("@{line} %*\r\n")).unwrap();
    #[cfg(unix)]
    {
        // A file that this process has written may still be open in a child that it is starting.
        let mut copy = Command::new("sh");
        copy.args(["-c", "cp tool copy && chmod +x copy && mv copy tool"]);
        assert!(copy.current_dir(&folder).status().unwrap().success());
    }
    let path = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths([folder].into_iter().chain(std::env::split_paths(&path)));
    let mut command = Command::new("tool");
    command.env("PATH", path.unwrap()).env("ROLE", role);
    command
}

#[tokio::test]
async fn a_launchers_tree_is_killed_whole() {
    let (lives, folder) = (Lives::new().await, tempfile::tempdir().unwrap());
    let (agent, _stdin, _stdout) = spawn(&mut lives.of(through_launcher(folder.path(), "agent")));
    let ended = lives.started(2).await;
    assert!(!agent.kill().await.success());
    ended.await;
}

async fn assert_arrive(mut command: Command, args: &[&str]) {
    let (process, _stdin, mut stdout) = spawn(command.args(args));
    let mut output = String::new();
    stdout.read_to_string(&mut output).await.unwrap();
    let exit = process.wait().await;
    assert!(
        output.contains(&format!("{args:?}")),
        "{output}{}",
        exit.stderr_tail()
    );
    assert!(exit.success());
}

const AWKWARD: [&str; 8] = [
    "a b",
    "",
    "say \"hi\"",
    "a&b",
    "\"&echo x",
    "^|<>()!",
    r"C:\dir\",
    "é😀",
];
const PERCENT: [&str; 3] = ["100%", "%ROLE%", "a%20b & c"];

#[tokio::test]
async fn arguments_arrive_unchanged() {
    assert_arrive(role("echo"), &[&AWKWARD[..], &PERCENT].concat()).await;
}

#[tokio::test]
async fn spaces_quotes_and_operators_pass_a_launcher() {
    let folder = tempfile::tempdir().unwrap();
    assert_arrive(through_launcher(folder.path(), "echo"), &AWKWARD).await;
}

/// Apart, since Wine 8 cannot pass it: its `cmd` expands the text of `%*` a second time.
#[tokio::test]
async fn percent_signs_pass_a_launcher() {
    let folder = tempfile::tempdir().unwrap();
    assert_arrive(through_launcher(folder.path(), "echo"), &PERCENT).await;
}
