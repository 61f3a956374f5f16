//! The page of `--html`, as markup. `browser/page.test.js` tests it in a browser.

use std::process::Command;

use serde_json::{Value, json};

const HOSTILE: &str = "</script><!--<img src=x onerror=alert(1)>\u{202e}";

fn page() -> String {
    let entries = [
        json!({"from": "client", "message": {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": 1}}}),
        json!({"from": "agent", "raw": HOSTILE}),
        json!({"from": "agent", "message": {"jsonrpc": "2.0", "id": 0, "result": {"protocolVersion": 1}}}),
        json!({"from": "agent", "message": {"jsonrpc": "2.0", "method": HOSTILE}}),
    ];
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("talk.jsonl"),
        entries.map(|entry| format!("{entry}\n")).concat(),
    )
    .unwrap();
    let mut check = Command::new(env!("CARGO_BIN_EXE_acp-conformance"));
    let output = check
        .current_dir(&folder)
        .args(["check", "--html", "page.html", "talk.jsonl"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    std::fs::read_to_string(folder.path().join("page.html")).unwrap()
}

fn connections(page: &str) -> Value {
    let (_, data) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn a_peers_text_stays_text() {
    let page = page();
    assert!(!page.contains("<img") && !page.contains("<!--"));
    assert_eq!(page.matches("</script>").count(), 2);
    assert_eq!(connections(&page)[0]["frames"][1][5], HOSTILE);
    assert!(!page.split_once("<script").unwrap().0.contains('\u{202e}'));
}

#[test]
fn failures_come_before_warnings_and_passes() {
    let page = page();
    let places = ["fail", "warn", "pass"].map(|outcome| {
        let mut rules = page.split("<article").skip(1);
        rules
            .position(|rule| rule.contains(&format!(r#"data-outcome="{outcome}""#)))
            .unwrap()
    });
    assert!(places[0] == 0 && places.is_sorted(), "{places:?}");
}

#[test]
fn a_finding_and_its_frame_point_at_each_other() {
    let page = page();
    assert!(page.contains(r##"href="#frame-0-2""##));
    assert_eq!(
        connections(&page)[0]["marks"]["2"][0]["rule"],
        "stdio.clean-stdout"
    );
}
