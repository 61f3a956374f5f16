//! The items that `acp-client` re-exports from `acp-process`. `cargo-semver-checks` cannot follow
//! a re-export into another crate, so each released signature is called here.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::process::Command;
use std::time::Duration;

use acp_client::{Process, ProcessExit, ProcessOptions, ProcessStdin, ProcessStdout, Signal};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

fn harness(args: &[&str], options: ProcessOptions) -> (Process, ProcessStdin, ProcessStdout) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_acp-conformance"));
    let spawned: io::Result<_> = Process::spawn(command.args(args), options);
    spawned.unwrap()
}

/// The released futures borrow nothing from their process.
async fn detached(exit: impl Future<Output = ProcessExit> + Send + 'static) -> ProcessExit {
    exit.await
}

const _: fn() = || {
    fn handle<T: Debug + Send + Sync + Unpin + 'static>() {}
    fn options<T: Clone + Default>() {}
    fn exit<T: Clone + Eq + Display + Serialize + DeserializeOwned + std::panic::UnwindSafe>() {}
    fn signal<T: Copy + Eq + Hash>(_: [T; 4]) {}
    fn pipes<W: AsyncWrite, R: AsyncRead>() {}
    handle::<(
        Process,
        ProcessStdin,
        ProcessStdout,
        ProcessOptions,
        ProcessExit,
        Signal,
    )>();
    options::<ProcessOptions>();
    exit::<ProcessExit>();
    signal([
        Signal::Interrupt,
        Signal::Terminate,
        Signal::Hangup,
        Signal::Kill,
    ]);
    pipes::<ProcessStdin, ProcessStdout>();
};

#[tokio::test]
async fn a_process_answers_and_is_closed() {
    let options = ProcessOptions::new().grace(Duration::from_secs(60));
    let (process, mut stdin, mut stdout) = harness(&["mock-agent"], options);
    let _: u32 = process.id();
    stdin.write_all(b"not JSON\n").await.unwrap();
    let mut answer = String::new();
    BufReader::new(&mut stdout)
        .read_line(&mut answer)
        .await
        .unwrap();
    assert!(answer.contains("-32700"), "{answer}");
    assert_eq!(process.exit(), None::<ProcessExit>);

    let exit = detached(process.close()).await;
    assert!(exit.success());
    assert_eq!((exit.code(), exit.signal()), (Some(0_i32), None::<i32>));
    assert_eq!(process.exit(), Some(exit));
    let () = stdout.close();
}

#[tokio::test]
async fn a_process_that_fails_leaves_its_last_words() {
    let (heard, lines) = std::sync::mpsc::channel();
    let listener = move |line: &str| heard.send(line.to_owned()).unwrap();
    let options = ProcessOptions::default().on_stderr(listener);
    let (process, _stdin, _stdout) = harness(&["no-such-command"], options);
    let exit = detached(process.wait()).await;
    assert_eq!(exit.to_string(), "exit status 2");
    let tail: String = process.stderr_tail();
    assert_eq!(exit.stderr_tail(), tail.as_str());
    assert!(lines.recv().unwrap().contains("no-such-command"));
    let saved = serde_json::json!({"code": 2, "signal": null, "stderrTail": tail});
    assert_eq!(serde_json::from_value::<ProcessExit>(saved).unwrap(), exit);
}

#[tokio::test]
async fn a_process_is_killed_and_then_takes_no_signal() {
    let (process, _stdin, _stdout) = harness(&["mock-agent"], ProcessOptions::new());
    assert!(!detached(process.kill()).await.success());
    let sent: io::Result<()> = process.signal(Signal::Kill);
    sent.unwrap();
}
