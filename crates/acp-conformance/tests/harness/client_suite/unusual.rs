//! Clients that are legal but unusual stay conformant, and pass only what was tried on them.

use super::{SIGNAL, judge};

#[test]
fn a_silent_client_with_no_capabilities_and_string_ids_is_conformant() {
    let judged = judge(&[], "minimal");
    assert_eq!(judged.status, Some(0), "{}", judged.text);
    assert!(
        judged
            .with(&["pass"])
            .contains(&"error.unadvertised-method")
    );
    assert!(judged.with(&["not-applicable"]).contains(&"term.kill"));
    assert!(
        judged
            .with(&["not-exercised"])
            .contains(&"cancel.late-updates")
    );
}

#[test]
fn a_client_that_denies_is_neither_failed_nor_passed_for_what_it_denies() {
    let judged = judge(&["--only", "fs.write*", "--only", "term.*"], "deny");
    assert_eq!(
        judged.with(&["fail", "warn", "pass"]),
        [""; 0],
        "{}",
        judged.text
    );
}

#[test]
fn odd_habits_break_nothing() {
    for habits in [
        "slow crlf pseudo-terminal unsaved-writes accept-links",
        "restart-agent two-turns list load",
        "minimal slow deny",
    ] {
        let judged = judge(SIGNAL, habits);
        let mut broken = judged.broken();
        broken.retain(|rule| *rule != "error.invalid-params");
        assert_eq!(
            (judged.status, broken),
            (Some(0), vec![]),
            "{habits}: {}",
            judged.findings()
        );
    }
}

#[test]
fn a_client_that_stays_on_after_its_turn_is_served_and_then_ended() {
    let judged = judge(
        &["--only", "sub.serves-children", "--timeout", "10"],
        "linger",
    );
    assert_eq!(
        (judged.status, judged.with(&["pass"])),
        (Some(0), vec!["sub.serves-children"]),
        "{}",
        judged.text
    );
}

#[test]
fn a_rule_does_not_pass_with_a_part_untried() {
    let judged = judge(&["--only", "sub.serves-children"], "leave-at-once");
    assert_eq!(
        judged.with(&["not-exercised"]),
        ["sub.serves-children"],
        "{}",
        judged.text
    );
    assert_eq!(
        judged.untried("sub.serves-children"),
        ["the parent's request between turns"]
    );
}

#[test]
fn a_request_that_was_answered_before_its_cancel_earns_no_pass() {
    let judged = judge(&["--only", "cancelreq.*"], "minimal");
    assert!(
        judged
            .with(&["not-exercised"])
            .contains(&"cancelreq.answered"),
        "{}",
        judged.text
    );
    assert!(
        judged.with(&["pass"]).contains(&"cancelreq.harmless"),
        "{}",
        judged.text
    );
}
