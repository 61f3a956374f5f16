//! Every rule that the harness claims to check can be made to fail.

use acp_conformance::{Level, Rule, Side};

use crate::{agent_suite, client_suite, transcripts};

fn observable(side: Side) -> impl Iterator<Item = &'static Rule> {
    Rule::all()
        .iter()
        .filter(move |rule| rule.binds(side) && rule.is_observable())
}

#[test]
fn the_table_holds_the_whole_catalogue() {
    let rules = Rule::all();
    assert_eq!(rules.len(), 332);
    assert_eq!(
        rules
            .iter()
            .filter(|rule| rule.level() == Level::Must)
            .count(),
        197
    );
    assert_eq!(
        [Side::Agent, Side::Client].map(|side| observable(side).count()),
        [174, 122]
    );
    assert!(
        rules
            .iter()
            .all(|rule| std::ptr::eq(Rule::find(rule.id()).unwrap(), rule)),
        "an id is listed twice"
    );
}

#[test]
fn every_checked_rule_has_a_mutation() {
    for (side, by_suite) in [
        (Side::Agent, agent_suite::mutated()),
        (Side::Client, client_suite::mutated()),
    ] {
        let mutated = [by_suite, transcripts::mutated()].concat();
        let missing: Vec<_> = observable(side)
            .filter(|rule| rule.is_checked(side))
            .map(Rule::id)
            .filter(|id| !mutated.contains(id))
            .collect();
        assert!(
            missing.is_empty(),
            "no broken {side} or transcript fails {missing:?}"
        );
    }
}

#[test]
fn every_unchecked_rule_has_a_reason() {
    for side in [Side::Agent, Side::Client] {
        let silent: Vec<_> = observable(side)
            .filter(|rule| !rule.is_checked(side) && rule.why_unchecked(side).is_none())
            .map(Rule::id)
            .collect();
        assert!(
            silent.is_empty(),
            "the {side} suite lists these as neither checked nor unchecked: {silent:?}"
        );
    }
}

#[test]
fn most_observable_rules_are_checked() {
    for (side, at_least) in [(Side::Agent, 160), (Side::Client, 110)] {
        let checked = observable(side)
            .filter(|rule| rule.is_checked(side))
            .count();
        assert!(
            checked >= at_least,
            "only {checked} {side} rules are checked"
        );
    }
}
