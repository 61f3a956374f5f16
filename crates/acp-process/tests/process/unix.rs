//! Supervision, with shell scripts for agents.

use std::io::ErrorKind;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_process::{Process, ProcessOptions, ProcessStdin, ProcessStdout, Signal};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

/// A test that waited this long would be stopped for hanging.
const FOREVER: Duration = Duration::from_secs(86_400);

struct Script {
    process: Process,
    stdin: ProcessStdin,
    stdout: BufReader<ProcessStdout>,
}

impl Script {
    fn start(script: &str, options: ProcessOptions) -> Self {
        let (process, stdin, stdout) =
            Process::spawn(Command::new("sh").args(["-c", script]), options).unwrap();
        let stdout = BufReader::new(stdout);
        Self {
            process,
            stdin,
            stdout,
        }
    }

    fn with_grace(script: &str, grace: Duration) -> Self {
        Self::start(script, ProcessOptions::new().grace(grace))
    }

    async fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).await.unwrap();
        line.trim().to_owned()
    }
}

/// A zombie counts as gone: it is up to the system to reap orphans.
fn is_running(pid: &str) -> bool {
    assert!(pid.parse::<u32>().is_ok(), "{pid:?} is no process id");
    if cfg!(target_os = "linux") {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
        return stat.is_ok_and(|stat| !stat.contains(") Z "));
    }
    let ps = Command::new("ps").args(["-o", "stat=", "-p", pid]).output();
    !matches!(ps.unwrap().stdout.trim_ascii(), [] | [b'Z', ..])
}

fn await_end(pid: &str) {
    for _ in 0..3000 {
        if !is_running(pid) {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("process {pid} is still running");
}

#[tokio::test]
async fn an_agent_that_exits_on_eof_does_not_cost_the_grace_period() {
    let mut agent = Script::with_grace("cat >/dev/null; echo saved; exit 3", FOREVER);
    assert_eq!(agent.process.close().await.code(), Some(3));
    assert_eq!(agent.line().await, "saved");
}

#[tokio::test]
async fn an_agent_behind_a_wrapper_gets_term_and_time_to_save() {
    let inner =
        "trap 'sleep 0.1; echo log >&2; echo out; : >saved; exit' TERM; echo up; sleep 999 & wait";
    let folder = tempfile::tempdir().unwrap();
    let script = format!("cd {:?}; sh -c \"{inner}\"; exit", folder.path());
    let mut agent = Script::with_grace(&script, Duration::ZERO);
    agent.line().await;
    drop(agent.stdout);
    assert_eq!(
        agent.process.close().await.to_string(),
        "signal 15 (SIGTERM)"
    );
    assert!(folder.path().join("saved").exists());
}

#[tokio::test]
async fn a_tree_that_ignores_eof_and_term_is_killed() {
    let mut agent = Script::with_grace("trap '' TERM; sleep 999 & echo $!; wait", Duration::ZERO);
    let grandchild = agent.line().await;
    assert_eq!(agent.process.close().await.signal(), Some(9));
    assert!(!is_running(&grandchild));
}

#[tokio::test]
async fn kill_cuts_a_shutdown_short() {
    let agent = Script::with_grace("exec sleep 999", FOREVER);
    let shutdown = agent.process.close();
    tokio::task::yield_now().await;
    assert_eq!(agent.process.kill().await.signal(), Some(9));
    assert_eq!(shutdown.await.signal(), Some(9));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_child_in_a_session_of_its_own_ends_too() {
    let mut agent = Script::with_grace("setsid sh -c 'echo $$; exec sleep 999' & cat", FOREVER);
    let stray = agent.line().await;
    assert!(agent.process.close().await.success());
    assert!(!is_running(&stray));
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_the_handle_ends_the_tree_while_its_pipes_are_held() {
    let mut agent = Script::with_grace("sleep 999 & echo $!; cat", FOREVER);
    let grandchild = agent.line().await;
    let exit = agent.process.wait();
    drop(agent.process);
    assert!(exit.await.success());
    await_end(&grandchild);
}

#[test]
fn the_tree_ends_when_the_runtime_goes_first() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (_agent, grandchild) = runtime.block_on(async {
        let script = "trap '' TERM; sleep 999 & echo $!; wait";
        let mut agent = Script::with_grace(script, Duration::ZERO);
        let grandchild = agent.line().await;
        (agent, grandchild)
    });
    assert!(is_running(&grandchild));
    drop(runtime);
    await_end(&grandchild);
}

#[tokio::test]
async fn stdout_ends_at_exit_with_nothing_lost_while_a_grandchild_holds_it() {
    // The subshell orphans the holder, so that nothing but the exit can end the stream.
    let script = "(trap '' TERM; sleep 999 &); head -c 300000 /dev/zero";
    let mut agent = Script::with_grace(script, FOREVER);
    let mut output = Vec::new();
    agent.stdout.read_to_end(&mut output).await.unwrap();
    assert_eq!(output.len(), 300_000);
    assert!(agent.process.kill().await.success());
}

#[tokio::test]
async fn a_flooding_grandchild_does_not_keep_the_outputs_open() {
    let mut agent = Script::with_grace("trap '' TERM; yes & yes >&2 & exit 7", FOREVER);
    tokio::io::copy(&mut agent.stdout, &mut tokio::io::sink())
        .await
        .unwrap();
    assert_eq!(agent.process.wait().await.code(), Some(7));
    agent.process.kill().await;
}

#[tokio::test]
async fn a_blocked_write_fails_when_the_agent_is_ended() {
    let mut agent = Script::with_grace("exec sleep 999", FOREVER);
    let writer = tokio::spawn(async move { agent.stdin.write_all(&vec![0; 4 << 20]).await });
    tokio::task::yield_now().await;
    drop(agent.process.close());
    assert_eq!(
        writer.await.unwrap().unwrap_err().kind(),
        ErrorKind::BrokenPipe
    );
    agent.process.kill().await;
}

#[tokio::test]
async fn a_flood_on_stderr_leaves_a_bounded_tail() {
    let agent = Script::with_grace("yes é | head -n 1000000 >&2; printf last >&2", FOREVER);
    let exit = agent.process.wait().await;
    assert!(exit.stderr_tail().ends_with("é\né\nlast"));
    assert!((8189..=8192).contains(&exit.stderr_tail().len()));
    assert!(!exit.stderr_tail().contains('\u{fffd}'));
    assert!(!format!("{exit:?} {:?}", agent.process).contains("last"));
}

#[tokio::test]
async fn the_app_sees_each_line_of_stderr_even_if_its_listener_panics() {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let seen = lines.clone();
    let options = ProcessOptions::new().on_stderr(move |line| {
        seen.lock().unwrap().push(line.to_owned());
        assert_ne!(line, "one");
    });
    let script =
        r"exec >&2; printf 'one\r\n\nx'; yes é | head -n 40000 | tr -d '\n'; printf '\nend'";
    Script::start(script, options).process.wait().await;
    let (first, rest) = (format!("x{}", "é".repeat(32_767)), "é".repeat(7233));
    assert_eq!(*lines.lock().unwrap(), ["one", "", &first, &rest, "end"]);
}

#[tokio::test]
async fn a_signal_reaches_the_process() {
    let mut agent = Script::with_grace("trap 'exit 5' TERM; echo up; sleep 999 & wait", FOREVER);
    agent.line().await;
    assert_eq!(agent.process.exit(), None);
    agent.process.signal(Signal::Terminate).unwrap();
    assert_eq!(agent.process.wait().await.code(), Some(5));
    agent.process.close().await;
}

#[tokio::test]
async fn a_missing_command_and_a_missing_folder_are_told_apart() {
    let spawn = |command: &mut Command| Process::spawn(command, ProcessOptions::new());
    let error = spawn(&mut Command::new("no-such-agent")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(error.to_string().contains("no-such-agent"));
    let error = spawn(Command::new("sh").current_dir("/no/such/folder")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotADirectory);
}

/// Nothing tells when a census has been taken, so each try gives it more time.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_child_in_a_session_of_its_own_ends_when_the_agent_crashes() {
    for seconds in [2, 6, 20] {
        let script = "setsid sh -c 'echo $$; exec sleep 60' & exec cat";
        let mut agent = Script::with_grace(script, FOREVER);
        let stray = agent.line().await;
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        agent.process.signal(Signal::Kill).unwrap();
        agent.process.wait().await;
        agent.process.close().await;
        if !is_running(&stray) {
            return;
        }
    }
    panic!("the child outlived the agent");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_process_leads_a_session_with_no_terminal_whatever_group_was_asked_for() {
    let mut command = Command::new("cat");
    std::os::unix::process::CommandExt::process_group(command.arg("/proc/self/stat"), 0);
    for _restart in 0..2 {
        let (_process, _, mut stdout) =
            Process::spawn(&mut command, ProcessOptions::new()).unwrap();
        let mut stat = String::new();
        stdout.read_to_string(&mut stat).await.unwrap();
        let fields: Vec<_> = stat.split(' ').collect();
        let (id, session, tty) = (fields[0], fields[5], fields[6]);
        assert_eq!((session, tty), (id, "0"));
    }
}

/// A census reads a file for each process, so one on this thread would show in its count of reads.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn ending_a_tree_takes_no_census_on_the_runtimes_thread() {
    let reads = || -> usize {
        let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        let count = counts.lines().find_map(|line| line.strip_prefix("syscr: "));
        count.unwrap().parse().unwrap()
    };
    let script = "trap '' TERM; for _ in $(seq 100); do sleep 999 & done; echo up; wait";
    let mut agent = Script::with_grace(script, Duration::ZERO);
    agent.line().await;
    let before = reads();
    assert_eq!(agent.process.close().await.signal(), Some(9));
    assert!(reads() - before < 100);
}
