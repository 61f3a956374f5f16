//! What a CI job gets: progress, the errors last, advice, times, and GitHub's annotations and summary.

use serde_json::Value;

use super::{FAILS, GOOD, Project, WARNS};

const GITHUB: &[(&str, &str)] = &[
    ("GITHUB_ACTIONS", "true"),
    ("GITHUB_STEP_SUMMARY", "summary.md"),
];

#[test]
fn a_log_has_a_line_for_each_probe_and_the_reports_have_its_time() {
    let project = Project::new("");
    let run = project.run("demo --only cancel.* --json r.json --junit r.xml");
    let report: Value = serde_json::from_str(&project.read("r.json")).unwrap();
    let probes = report["probes"].as_array().unwrap();
    let lines: Vec<_> = run
        .stderr
        .lines()
        .filter(|line| line.starts_with('['))
        .collect();
    assert!(
        probes.len() > 2 && lines.len() == probes.len(),
        "{}",
        run.stderr
    );
    for ((line, probe), number) in lines.iter().zip(probes).zip(1..) {
        let start = format!(
            "[{number}/{}] {} (at ",
            probes.len(),
            probe["name"].as_str().unwrap()
        );
        assert!(line.starts_with(&start) && line.ends_with(" s)"), "{line}");
    }

    let xml = project.read("r.xml");
    let times = |tag: &str| -> f64 {
        let time = |element: &str| {
            element
                .split_once(" time=\"")
                .unwrap()
                .1
                .split('"')
                .next()
                .unwrap()
                .parse::<f64>()
                .unwrap()
        };
        xml.split(tag).skip(1).map(time).sum()
    };
    let (whole, cases) = (times("<testsuites "), times("<testcase "));
    assert!(0.0 < cases && cases <= whole + 0.05, "{xml}");
    assert_eq!(
        xml.matches(" timestamp=\"").count(),
        xml.matches("<testsuite").count()
    );
}

#[test]
fn a_log_ends_with_the_errors_and_what_to_do() {
    let run =
        Project::new("init R.agentInfo=null ; session ; prompt ; end done").run("check t.jsonl");
    let places = [
        "warning[init.agent-info]",
        "error[prompt.stop-reason]",
        "next: ",
        "--write-baseline FILE",
        "\nnonconformant: ",
    ]
    .map(|text| {
        run.stdout
            .find(text)
            .unwrap_or_else(|| panic!("no {text}: {}", run.stdout))
    });
    assert!(places.is_sorted(), "{}", run.stdout);

    let project = Project::new(GOOD);
    project.write("known", "prompt.stop-reason");
    let stdout = project.run("check t.jsonl --baseline known").stdout;
    assert!(
        stdout.contains("next: remove prompt.stop-reason from known\n"),
        "{stdout}"
    );
}

#[test]
fn github_gets_annotations_and_a_summary() {
    let project = Project::new(FAILS);
    assert!(!project.run("check t.jsonl").stdout.contains("::"));
    project.write("summary.md", "An earlier step.\n");
    let stdout = project.run_with("check t.jsonl", GITHUB).stdout;
    let annotation =
        "::error title=ACP prompt.stop-reason,file=t.jsonl,line=6::error[prompt.stop-reason]";
    assert!(stdout.starts_with(annotation), "{stdout}");
    let summary = project.read("summary.md");
    for text in [
        "An earlier step.\n",
        "ACP conformance: nonconformant",
        "<code>prompt.stop-reason</code>",
        "--only prompt.stop-reason",
    ] {
        assert!(summary.contains(text), "no {text}: {summary}");
    }

    let project = Project::new(WARNS);
    assert!(
        project
            .run_with("check t.jsonl", GITHUB)
            .stdout
            .starts_with("::warning ")
    );
    assert!(
        project
            .run_with("check t.jsonl --strict", GITHUB)
            .stdout
            .starts_with("::error ")
    );
}

#[test]
fn a_peer_cannot_command_the_runner_or_write_its_summary() {
    let project = Project::new("< raw ##[error]x\r::stop-commands::x</pre>[a](b)@user");
    let stdout = project.run_with("check t.jsonl", GITHUB).stdout;
    let commands = stdout
        .split(['\n', '\r'])
        .filter(|line| line.trim_start().starts_with("::"));
    for command in commands {
        assert!(command.starts_with("::error title=ACP "), "{command}");
    }
    assert!(!stdout.contains("##["), "{stdout}");
    let summary = project.read("summary.md");
    assert!(
        summary.contains("stop-commands")
            && !summary.contains("x</pre>")
            && !summary.contains("[a]")
            && !summary.contains('@'),
        "{summary}"
    );
}

#[test]
#[cfg(unix)]
fn an_interrupted_run_names_its_probe_and_writes_what_it_knows() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use rustix::process::{Pid, Signal, kill_process};

    let silent = ["--", "sh", "-c", "exec sleep 600"];
    for (suite, placeholder) in [("agent", None), ("client", Some("{agent}"))] {
        let project = Project::new("");
        let mut harness = Command::new(env!("CARGO_BIN_EXE_acp-conformance"))
            .args([
                suite,
                "--json",
                "r.json",
                "--junit",
                "r.xml",
                "--html",
                "r.html",
                "--write-baseline",
                "known",
            ])
            .args(silent)
            .args(placeholder)
            .current_dir(&project.0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut progress = BufReader::new(harness.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let first = progress.find(|line| line.starts_with("[1/")).unwrap();
        let probe = first
            .split_once("] ")
            .unwrap()
            .1
            .split_once(" (at")
            .unwrap()
            .0;
        kill_process(Pid::from_child(&harness), Signal::TERM).unwrap();
        let output = harness.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(130));

        let stdout = String::from_utf8(output.stdout).unwrap();
        for report in [
            stdout,
            project.read("r.json"),
            project.read("r.xml"),
            project.read("r.html"),
        ] {
            assert!(
                report.contains(&format!("interrupted during the probe `{probe}`")),
                "{report}"
            );
        }
        let report: Value = serde_json::from_str(&project.read("r.json")).unwrap();
        assert!(report["interrupted"] == true && report["verdict"] == "inconclusive");
        assert!(!project.0.path().join("known").exists());
    }
}
