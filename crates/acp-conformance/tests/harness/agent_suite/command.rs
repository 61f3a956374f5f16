//! The commands `demo` and `agent`, run as a user runs them.

use std::process::{Command, Output};

use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_acp-conformance");

pub(super) fn harness() -> Command {
    Command::new(PROGRAM)
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn the_demo_is_strictly_conformant_and_sends_no_more_prompts_than_it_announced() {
    let output = harness()
        .args(["demo", "--strict", "--json", "-"])
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), &report["verdict"]),
        (Some(0), &"conformant".into()),
        "{report:#}"
    );
    let rules = report["rules"].as_array().unwrap();
    assert!(
        rules
            .iter()
            .filter(|rule| rule["outcome"] == "pass")
            .count()
            >= 140
    );

    let number_after = |text: &str, lead: &str| -> usize {
        let rest = text.split_once(lead).unwrap().1;
        rest.split(|c: char| !c.is_ascii_digit())
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    let announced = number_after(&stderr(&output), "at most ");
    assert!(number_after(&report["notes"].to_string(), "prompts sent: ") < announced);
}

#[test]
fn the_demo_of_version_2_is_strictly_conformant() {
    let mut demo = harness();
    let output = demo
        .args(["demo", "--protocol", "2", "--strict"])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stdout)
    );
}

#[test]
fn bad_usage_and_a_command_that_cannot_start_exit_with_2() {
    let cases: [(&[&str], &str); 5] = [
        (&["--", "no-such-agent-anywhere"], "no-such-agent-anywhere"),
        (
            &["--only", "cancel.stop-raeson", "--", PROGRAM],
            "cancel.stop-reason",
        ),
        (&["--timeout", "0", "--", PROGRAM], "seconds"),
        (&["--env", "NAME", "--", PROGRAM], "NAME=VALUE"),
        (
            &["--fixtures", "no-such-folder", "--", PROGRAM],
            "no-such-folder",
        ),
    ];
    for (args, hint) in cases {
        let output = harness().arg("agent").args(args).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{args:?}");
        assert!(stderr(&output).contains(hint), "{}", stderr(&output));
    }
}

#[cfg(unix)]
#[test]
fn env_reaches_the_agent_and_a_secret_on_its_stderr_is_noticed() {
    // The agent logs all that it is told.
    let script = r#"while IFS= read -r line; do printf '%s\n' "$line" >&2; printf '%s\n' "$line"; done | "$MOCK" mock-agent"#;
    let output = harness()
        .args([
            "agent",
            "--only",
            "mcp.secrets-hidden",
            "--strict",
            "--plain-prompt",
            "/echo hi",
        ])
        .args([
            "--env",
            &format!("MOCK={PROGRAM}"),
            "--",
            "sh",
            "-c",
            script,
        ])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(1), "{text}");
    assert!(text.contains("on stderr"), "{text}");
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_the_agent_and_removes_the_folder() {
    use rustix::process::{Pid, Signal, kill_process, test_kill_process};
    use std::{fs, process::Stdio};

    let (temporary, own) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let pipe = own.path().join("pid");
    assert!(
        Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let mut suite = harness()
        .args([
            "agent",
            "--",
            "sh",
            "-c",
            r#"trap "" TERM; echo $$ >"$0"; exec sleep 600"#,
        ])
        .arg(&pipe)
        .env("TMPDIR", temporary.path())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let agent = fs::read_to_string(&pipe).unwrap().trim().parse().unwrap();
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 1);

    kill_process(Pid::from_child(&suite), Signal::INT).unwrap();
    assert_eq!(suite.wait().unwrap().code(), Some(130));
    assert!(test_kill_process(Pid::from_raw(agent).unwrap()).is_err());
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}
