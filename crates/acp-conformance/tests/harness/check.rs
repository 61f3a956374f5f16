//! Reading transcripts, and the verdict on them.

use acp_conformance::{Check, ErrorKind, Report, Result, Side, Verdict};

use crate::transcripts::{faults, judge};

/// Every later release has to read this sample, and reach the same findings.
const SAMPLE: &str = r#"{"from":"client","time":"2026-12-25T20:52:17.123Z","message":{"jsonrpc":"2.0","method":"_ping"}}
{"from":"agent","raw":"Starting up"}
{"from":"agent","raw":"caf\ufffd","invalidUtf8":true}
{"message":{"jsonrpc":"2.0","method":"_pong"},"from":"agent","later":"keys are ignored"}
{"from":"client","message":null}
"#;

fn read(transcript: impl AsRef<[u8]>) -> Result<Report> {
    Ok(Check::new()
        .read("run.jsonl", transcript.as_ref())?
        .report())
}

fn line_of(report: &Report, id: &str) -> u64 {
    report.rule(id).unwrap().findings()[0].frames()[0].line()
}

#[test]
fn the_stored_format_is_read() {
    let report = read(SAMPLE).unwrap();
    let expected = [
        (Side::Agent, "stdio.clean-stdout"),
        (Side::Agent, "stdio.utf8"),
        (Side::Client, "stdio.clean-stdin"),
    ];
    assert_eq!(faults(&report), expected.into());
    assert_eq!(expected.map(|(_, id)| line_of(&report, id)), [2, 3, 5]);
}

#[test]
fn a_bom_crlf_and_blank_lines_change_only_line_numbers() {
    let report = read(format!(
        "\u{feff}{}",
        SAMPLE.replace('\n', "\r\n\r\n").trim_end()
    ))
    .unwrap();
    assert_eq!(faults(&report), faults(&read(SAMPLE).unwrap()));
    assert_eq!(line_of(&report, "stdio.clean-stdin"), 9);
}

#[test]
fn a_line_that_is_no_entry_is_named_with_its_number() {
    for (line, cause) in [
        ("hello", "no JSON object"),
        (r#"{"jsonrpc":"2.0","method":"x"}"#, "missing field `from`"),
        (r#"{"from":"server","raw":""}"#, "neither side"),
        (r#"{"from":"agent"}"#, "neither `message` nor `raw`"),
        (r#"{"from":"agent","message":{"#, "EOF"),
        ("\0{\0\"", "UTF-16"),
    ] {
        let error = read(format!("{SAMPLE}{line}\n{SAMPLE}")).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert!(
            message.starts_with("run.jsonl:6: ") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn a_line_without_end_is_refused_at_the_limit() {
    let endless = std::io::BufReader::new(std::io::repeat(b' '));
    let error = Check::new().read("endless", endless).unwrap_err();
    assert!(error.to_string().contains("longer than 128 MiB"), "{error}");
}

#[test]
fn too_little_is_never_conformant() {
    assert_eq!(read("").unwrap().verdict(), Verdict::Inconclusive);
    let signed_out =
        r#"init R.authMethods=[{"id":"a","name":"A"}] ; session ; prompt ; say ; < "p" ! -32000"#;
    for script in [
        "init",
        "init ; session",
        "init ; session ; prompt",
        "say ; end ; turn",
        "init R.protocolVersion=3 ; session ; turn",
        signed_out,
    ] {
        assert_eq!(judge(script).verdict(), Verdict::Inconclusive, "{script}");
    }
    for script in ["init ; session ; turn", "init ; session ; prompt ; say"] {
        assert_eq!(judge(script).verdict(), Verdict::Conformant, "{script}");
    }
}

#[test]
fn an_empty_file_among_good_ones_is_not_overlooked() {
    let good = crate::transcripts::script::transcript("init ; session ; turn");
    let report = Check::new()
        .read("good", good.as_bytes())
        .unwrap()
        .read("empty", &b"\n"[..])
        .unwrap()
        .report();
    assert_eq!(
        (report.verdict(), report.doubts()),
        (
            Verdict::Inconclusive,
            &["empty holds no entries".to_owned()][..]
        )
    );
}
