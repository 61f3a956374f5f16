//! The `check` and `rules` commands: reports, baselines and exit statuses.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

mod ci;

use crate::transcripts::script::transcript;

const GOOD: &str = "init ; session ; turn";
const WARNS: &str = "init R.agentInfo=null ; session ; turn";
const FAILS: &str = "init ; session ; prompt ; end done";

/// A folder that holds the transcript `t.jsonl`.
struct Project(TempDir);

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Project {
    fn new(script: &str) -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("t.jsonl", &transcript(script));
        project
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn run(&self, args: &str) -> Run {
        self.run_with(args, &[])
    }

    fn run_with(&self, args: &str, variables: &[(&str, &str)]) -> Run {
        let mut command = Command::new(env!("CARGO_BIN_EXE_acp-conformance"));
        let output = command
            .args(args.split(' '))
            .current_dir(&self.0)
            .env("NO_COLOR", "1")
            .env_remove("GITHUB_ACTIONS")
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    fn assert_refused(&self, args: &str, message: &str) {
        let run = self.run(args);
        assert!(
            run.status == 2 && run.stdout.is_empty() && run.stderr.contains(message),
            "{}: {}",
            run.status,
            run.stderr
        );
    }
}

#[test]
fn the_exit_status_follows_the_verdict() {
    for (script, options, status, verdict) in [
        (GOOD, " --strict", 0, "conformant"),
        (WARNS, "", 0, "conformant"),
        (WARNS, " --strict", 1, "nonconformant"),
        (FAILS, "", 1, "nonconformant"),
        (FAILS, " --only rpc.* --only init.first", 0, "conformant"),
        (GOOD, " --only cancel.*", 3, "inconclusive"),
        ("", "", 3, "inconclusive"),
        (
            "init ; session ; turn ; prompt",
            " --complete",
            1,
            "nonconformant",
        ),
    ] {
        let run = Project::new(script).run(&format!("check t.jsonl{options}"));
        let last = run.stdout.lines().last().unwrap();
        assert_eq!(
            (run.status, last.split(':').next().unwrap()),
            (status, verdict),
            "{script}{options}"
        );
    }
}

#[test]
fn a_failure_reads_like_a_compiler_error() {
    let run =
        Project::new("init ; session ; prompt ; end ; prompt ; cancel ; < \"p\" ! -32603 null")
            .run("check --only cancel.not-* --json r.json t.jsonl");
    let (before, rerun) = run.stdout.split_once("  = rerun: ").unwrap();
    let expected = r#"error[cancel.not-an-error]: agent: a cancelled turn ends with an error
 --> t.jsonl:9
7 | client {"id":"p","jsonrpc":"2.0","method":"session/prompt","params":{"prompt":[{"text":"hi","type":"text"}],"sessionId":"s"}}
8 | client {"jsonrpc":"2.0","method":"session/cancel","params":{"sessionId":"s"}}
9 > agent  {"error":{"code":-32603,"data":null,"message":"No"},"id":"p","jsonrpc":"2.0"}
  = at: $.error
  = expected: the stop reason "cancelled"
  = rule: (MUST) Failures caused by the abort never surface as an error response to the prompt.
  = spec: https://agentclientprotocol.com/protocol/v1/prompt-turn
"#;
    assert_eq!(before, expected);
    let end = " check --only cancel.not-an-error t.jsonl\n\nnonconformant: 0 passed, 1 failed, 0 warned, 0 not applicable, 0 not exercised\n";
    assert!(rerun.ends_with(end), "{rerun}");
}

#[test]
fn the_json_report_keeps_its_format() {
    let run = Project::new(FAILS).run("check t.jsonl --json - --only prompt.stop-reason");
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    let (rule, finding) = (&report["rules"][0], &report["rules"][0]["findings"][0]);
    assert_eq!(
        json!([report["format"], report["verdict"]]),
        json!([1, "nonconformant"])
    );
    assert_eq!(
        json!([rule["id"], rule["level"], rule["outcome"]]),
        json!(["prompt.stop-reason", "must", "fail"])
    );
    assert_eq!(
        finding["message"],
        r#"`result.stopReason` of `session/prompt` is "done""#
    );
    assert_eq!(
        json!([
            finding["side"],
            finding["frames"][0]["source"],
            finding["frames"][0]["line"]
        ]),
        json!(["agent", "t.jsonl", 6])
    );
}

#[test]
fn junit_fails_exactly_when_the_run_does() {
    for (script, options, counts) in [
        (WARNS, "", r#"failures="0" errors="0""#),
        (WARNS, " --strict", r#"failures="1" errors="0""#),
        (FAILS, "", r#"failures="1" errors="0""#),
        ("init", "", r#"failures="0" errors="1""#),
    ] {
        let project = Project::new(script);
        project.run(&format!("check t.jsonl --junit out/r.xml{options}"));
        let xml = project.read("out/r.xml");
        let totals = xml.lines().nth(1).unwrap();
        assert!(
            counts.split(' ').all(|count| totals.contains(count)),
            "{totals}"
        );
    }
}

#[test]
fn a_peers_text_stays_text() {
    let project =
        Project::new("< raw \u{1b}]0;title\u{7}\u{9b}2J\r\u{202e}\u{ffff}]]></failure><b>&");
    let stdout = project.run("check t.jsonl --junit r.xml").stdout;
    let xml = project.read("r.xml");
    for text in [&stdout, &xml] {
        assert!(
            text.is_ascii() && !text.contains(|c: char| c.is_control() && c != '\n'),
            "{text}"
        );
        assert!(
            text.contains(r"\u{1b}]0;title\u{7}\u{9b}2J\r\u{202e}"),
            "{text}"
        );
    }
    assert!(xml.contains("&lt;/failure&gt;&lt;b&gt;&amp;"), "{xml}");
}

#[test]
fn a_baseline_lets_known_failures_pass_until_they_are_fixed() {
    let project = Project::new(FAILS);
    assert_eq!(
        project.run("check t.jsonl --write-baseline known").status,
        1
    );
    let run = project.run("check t.jsonl --baseline known");
    assert!(
        run.status == 0 && run.stdout.contains("known[prompt.stop-reason]"),
        "{}",
        run.stdout
    );

    project.write("t.jsonl", &transcript(GOOD));
    let run = project.run("check t.jsonl --baseline known --write-baseline known");
    assert!(
        run.status == 1 && run.stdout.contains("stale[prompt.stop-reason]"),
        "{}",
        run.stdout
    );
    assert_eq!(project.run("check t.jsonl --baseline known").status, 0);
}

#[test]
fn a_listed_rule_that_was_not_exercised_or_chosen_is_not_stale() {
    let project = Project::new(GOOD);
    project.write(
        "known",
        "\u{feff}# Known\r\n\r\n  Cancel.Stop-Reason  # see the tracker\rprompt.stop-reason",
    );
    assert_eq!(project.run("check t.jsonl --baseline known").status, 1);
    assert_eq!(
        project
            .run("check t.jsonl --baseline known --only rpc.* --only cancel.* --write-baseline new")
            .status,
        0
    );
    let written = project.read("new");
    let ids: Vec<_> = written
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    assert_eq!(ids, ["prompt.stop-reason", "cancel.stop-reason"]);
}

#[test]
fn bad_usage_is_refused_before_any_work() {
    let project = Project::new(GOOD);
    project.write("known", "rpc.version\ncancel.stop-reasn\n");
    project.write("other.json", "{}");
    project.assert_refused(
        "check t.jsonl --baseline known",
        "known:2: no rule matches `cancel.stop-reasn`; did you mean `cancel.stop-reason`?",
    );
    project.assert_refused("check t.jsonl --only cancel", "`cancel.*`");
    project.assert_refused("check t.jsonl --only zzz*", "no rule matches `zzz*`");
    project.assert_refused("check .", ". is a folder; pass the transcript files");
    for (args, reason) in [
        (
            "check t.jsonl --only session.cwd-*",
            "nothing on the connection shows",
        ),
        ("check t.jsonl --only fs.roots", "it takes a live run"),
        (
            "demo --only stdio.offered",
            "`stdio.offered` is not checked",
        ),
        ("demo --only fs.roots", "it binds clients only"),
        (
            "client --only auth.after-logout -- x {agent}",
            "only a person",
        ),
    ] {
        project.assert_refused(args, reason);
    }
    project.assert_refused("check missing.jsonl", "cannot open missing.jsonl");
    project.assert_refused("check t.jsonl --schema other.json", "is no ACP schema");
    project.assert_refused("check t.jsonl --json ./t.jsonl", "is a transcript to check");
    project.assert_refused("rules no.such", "no rule matches");
    assert_eq!(project.read("t.jsonl"), transcript(GOOD));
}

#[test]
fn another_schema_is_applied_with_all_its_keywords() {
    let mut schema: Value =
        serde_json::from_str(include_str!(concat!(env!("OUT_DIR"), "/schema.json"))).unwrap();
    schema["$defs"]["Implementation"]["properties"]["version"]["pattern"] = "^v".into();
    let project = Project::new(GOOD);
    project.write("schema.json", &schema.to_string());
    let run = project.run("check t.jsonl --schema schema.json");
    assert!(
        run.status == 1 && run.stdout.contains("at: $.params.clientInfo"),
        "{}",
        run.stdout
    );
}

#[test]
fn rules_lists_every_rule_and_explains_one() {
    let project = Project::new("");
    let list = project.run("rules").stdout;
    assert!(
        acp_conformance::Rule::all()
            .iter()
            .all(|rule| list.contains(&format!("  {} ", rule.id())))
    );
    let explained = project.run("rules transport.custom").stdout;
    assert!(
        explained.contains("unchecked: the harness sees lines")
            && explained.contains("/protocol/v1/transports"),
        "{explained}"
    );
    let json: Value = serde_json::from_str(&project.run("rules load.gated --json").stdout).unwrap();
    assert_eq!(json[0]["checked"], json!(["client"]));
}
