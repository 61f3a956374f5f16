//! `record`, in front of small shell scripts.

mod redaction;

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const HARNESS: &str = env!("CARGO_BIN_EXE_acp-conformance");

fn piped(command: &mut Command) -> Child {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn start(out: &Path, flags: &[&str], script: &str) -> Child {
    piped(
        Command::new(HARNESS)
            .args(["record", "--out"])
            .arg(out)
            .args(flags)
            .args(["--", "sh", "-c", script]),
    )
}

fn feed(mut recorder: Child, input: &[u8]) -> Output {
    let mut stdin = recorder.stdin.take().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        recorder.wait_with_output().unwrap()
    })
}

fn entries(path: &Path) -> Vec<Value> {
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn bytes_and_the_exit_status_pass_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("new/talk.jsonl");
    let input = b"{\"b\":1.0, \"a\":1e400}\r\nnot JSON\n\xff\xfe\n{\"last\":true}";
    let output = feed(start(&out, &[], "cat; echo log >&2; exit 42"), input);
    assert_eq!(
        (&output.stdout[..], &output.stderr[..], output.status.code()),
        (&input[..], &b"log\n"[..], Some(42))
    );

    assert_eq!(
        fs::metadata(&out).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let text = fs::read_to_string(&out).unwrap();
    for side in ["client", "agent"] {
        let lines: Vec<_> = text
            .lines()
            .filter_map(|line| line.strip_prefix(&format!(r#"{{"from":"{side}","time":""#)))
            .collect();
        let (times, rest): (Vec<_>, Vec<_>) = lines
            .iter()
            .map(|line| line.split_once("\",").unwrap())
            .unzip();
        assert!(
            times
                .iter()
                .all(|time| time.parse::<jiff::Timestamp>().is_ok())
        );
        let raw = "\"raw\":\"\u{fffd}\u{fffd}\",\"invalidUtf8\":true}";
        assert_eq!(
            rest,
            [
                r#""message":{"b":1.0, "a":1e400}}"#,
                r#""raw":"not JSON"}"#,
                raw,
                r#""message":{"last":true}}"#
            ]
        );
    }
}

#[test]
fn part_of_a_line_passes_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = start(&folder.path().join("talk"), &[], "cat");
    recorder.stdin.as_mut().unwrap().write_all(b"{\"a").unwrap();
    let mut echoed = [0; 3];
    recorder
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut echoed)
        .unwrap();
    assert_eq!(&echoed, b"{\"a");
    assert!(recorder.wait().unwrap().success());
    assert_eq!(
        entries(&folder.path().join("talk")),
        [""; 0],
        "a message that was cut in two is nobody's fault"
    );
}

#[test]
fn signals_reach_the_agent_and_its_death_comes_back() {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        (Signal::TERM, "echo ready; exec cat", None, Some(15)),
        (
            Signal::USR1,
            "trap 'exit 9' USR1; echo ready; while :; do sleep 0.05; done",
            Some(9),
            None,
        ),
        // The agent outlives the end of its input here, so only a kill lets go of stderr.
        #[cfg(target_os = "linux")]
        (Signal::KILL, "echo ready; exec sleep 1000", None, Some(9)),
    ];
    for (signal, script, code, death) in cases {
        let mut recorder = start(&folder.path().join("talk"), &[], script);
        let _input = recorder.stdin.take();
        recorder
            .stdout
            .as_mut()
            .unwrap()
            .read_exact(&mut [0; 6])
            .unwrap();
        kill_process(Pid::from_child(&recorder), signal).unwrap();
        let status = recorder.wait_with_output().unwrap().status;
        assert_eq!((status.code(), status.signal()), (code, death));
    }
}

#[test]
fn the_end_of_the_agents_output_passes_while_it_lives() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = start(
        &folder.path().join("talk"),
        &[],
        "echo bye; exec >&-; read line; exit 3",
    );
    assert_eq!(
        std::io::read_to_string(recorder.stdout.take().unwrap()).unwrap(),
        "bye\n"
    );
    assert_eq!(recorder.wait().unwrap().code(), Some(3));
}

#[test]
fn a_child_of_the_agent_that_holds_the_pipe_does_not_hold_the_exit() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = start(
        &folder.path().join("talk"),
        &[],
        "exec 3<&0; cat <&3 & echo last",
    );
    let _input = recorder.stdin.take();
    assert_eq!(recorder.wait_with_output().unwrap().stdout, b"last\n");
}

#[test]
fn trouble_with_the_file_leaves_the_connection_alone() {
    let folder = tempfile::tempdir().unwrap();
    let input = "{\"some\":\"message\"}\n".repeat(20_000).into_bytes();
    let (unread, limited) = (folder.path().join("fifo"), folder.path().join("limited"));
    assert!(
        Command::new("mkfifo")
            .arg(&unread)
            .status()
            .unwrap()
            .success()
    );
    let with_size_limit = piped(
        Command::new("sh")
            .args([
                "-c",
                "ulimit -f 8; exec \"$0\" record --out \"$1\" -- cat",
                HARNESS,
            ])
            .arg(limited),
    );
    let recorders = [
        (start(folder.path(), &[], "cat"), true),
        (start(&unread, &[], "cat"), false),
        (with_size_limit, true),
        #[cfg(target_os = "linux")]
        (start(Path::new("/dev/full"), &[], "cat"), true),
    ];
    for (recorder, warns) in recorders {
        let output = feed(recorder, &input);
        assert!(output.status.success() && output.stdout == input);
        assert!(
            !warns || String::from_utf8_lossy(&output.stderr).contains("The connection goes on")
        );
    }
}

#[test]
fn an_earlier_transcript_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    for number in [1, 2, 3] {
        feed(
            start(
                &folder.path().join("talk.jsonl"),
                &[],
                &format!("echo {number}"),
            ),
            b"",
        );
    }
    let first_messages = ["talk.1.jsonl", "talk.2.jsonl", "talk.jsonl"]
        .map(|name| entries(&folder.path().join(name))[0]["message"].clone());
    assert_eq!(first_messages, [1, 2, 3]);
}

#[test]
fn an_agent_that_cannot_start_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let output = feed(
        piped(Command::new(HARNESS).current_dir(&folder).args([
            "record",
            "--out",
            "talk",
            "--",
            "no-such-agent",
        ])),
        b"",
    );
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot start \"no-such-agent\""));
}
