//! The released flags and exit statuses of `acp-conformance`.

use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::{data, text};

const PROGRAM: &str = env!("CARGO_BIN_EXE_acp-conformance");

const JUDGING: &str = "--only cancel.* --strict --baseline f --write-baseline f --schema f --json f \
    --junit f --html f -v";
const AGENT: &str = "--env A=b --auth-method m --logout --fixtures . --plain-prompt p \
    --busy-prompt p --tool-prompt p --elicit-prompt p --subagent-prompt p --feature-prompt p \
    --feature-prompt q --max-prompts 3 --timeout 1 --turn-timeout 2 --quiet-period 0.5";
const CLIENT: &str = "--env A=b --start-in . --fixtures . --timeout 1 --startup-timeout 2";

pub(crate) fn run(folder: &Path, args: &[&str]) -> Output {
    let mut command = Command::new(PROGRAM);
    command.args(args).current_dir(folder).stdin(Stdio::null());
    command.output().unwrap()
}

/// A folder with the released transcript, that transcript with a fault, and its first two lines.
pub(crate) fn transcripts() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let good = text("transcript.jsonl");
    let faulty = format!("{good}{}\n", r#"{"from":"agent","raw":"Shutting down"}"#);
    let short: String = good.split_inclusive('\n').take(2).collect();
    for (name, lines) in [("good", good), ("faulty", faulty), ("short", short)] {
        std::fs::write(folder.path().join(format!("{name}.jsonl")), lines).unwrap();
    }
    folder
}

/// Arguments are read in order, so `--help` is reached only if all before it were understood.
fn is_understood(line: &str) -> bool {
    let args: Vec<_> = line.split_whitespace().chain(["--help"]).collect();
    run(Path::new("."), &args).status.success()
}

#[test]
fn every_flag_is_still_understood() {
    for line in [
        &format!("demo {JUDGING}"),
        &format!("agent {JUDGING} {AGENT}"),
        &format!("client {JUDGING} {CLIENT}"),
        &format!("check {JUDGING} --complete"),
        "demo --verbose",
        "record --out f --blank",
        "record --keep-secrets",
        "replay --strict --departures f --cancel-timeout 1",
        "mock-agent --state d --require-auth --page-size 1 --login",
        "rules --unchecked --json",
        "fixtures --out d",
        "--version",
    ] {
        assert!(is_understood(line), "{line}");
    }
    for signal in ["INT", "TERM", "HUP"] {
        let line = format!("client --cancel-signal {signal}");
        assert_eq!(is_understood(&line), cfg!(unix), "{line}");
    }
    assert!(!is_understood("demo --never-a-flag"));
    assert!(!is_understood("demo --strict value"));
}

#[test]
fn every_exit_status_keeps_its_meaning() {
    let folder = transcripts();
    let baseline = data("baseline.txt");
    let baseline = baseline.to_str().unwrap();
    let mock = ["agent", "--only", "init.*", "--", PROGRAM, "mock-agent"];
    let locked = [&mock[..], &["--require-auth"]].concat();
    let record = ["record", "--out", "new.jsonl", "--"];
    let recorded = [&record[..], &[PROGRAM, "check", "short.jsonl"]].concat();
    let unstarted = [&record[..], &["./no-such-agent"]].concat();
    let cases: [(&[&str], i32); _] = [
        (&["check", "--strict", "--complete", "good.jsonl"], 0),
        (&["check", "faulty.jsonl"], 1),
        (&["check", "missing.jsonl"], 2),
        (&["check", "short.jsonl"], 3),
        (&["check", "--baseline", baseline, "faulty.jsonl"], 0),
        // The baseline is stale.
        (&["check", "--baseline", baseline, "good.jsonl"], 1),
        (&["check", "--only", "no.such-rule", "good.jsonl"], 2),
        (&mock, 0),
        (&["agent", "--", "./no-such-agent"], 2),
        (&locked, 3),
        (&["client", "--", "./no-such-client", "{agent}"], 2),
        (&recorded, 3),
        (&unstarted, 2),
        // A client that hangs up at once has departed from the recording.
        (&["replay", "good.jsonl"], 1),
        (&["replay", baseline], 2),
        (&["mock-agent"], 0),
        (&["rules", "stdio.utf8"], 0),
        (&["no-such-command"], 2),
    ];
    for (args, status) in cases {
        let output = run(folder.path(), args);
        assert_eq!(output.status.code(), Some(status), "{args:?}: {output:?}");
    }
}
