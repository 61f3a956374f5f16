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

/// A MUST needs a peer of the side that it binds. A SHOULD of version 1 needs one of either side.
#[test]
#[cfg_attr(not(unix), ignore = "some of the faulty clients need signals")]
fn every_checked_rule_has_a_mutation() {
    let mut missing = Vec::new();
    for version in [1, 2] {
        let mut mutated = transcripts::mutated(version);
        mutated.extend(
            agent_suite::mutated(version)
                .into_iter()
                .map(|id| (Side::Agent, id)),
        );
        if version == 1 {
            mutated.extend(
                client_suite::mutated()
                    .into_iter()
                    .map(|id| (Side::Client, id)),
            );
        }
        for side in [Side::Agent, Side::Client] {
            let has_one = |rule: &&Rule| match rule.level() {
                Level::Must => mutated.contains(&(side, rule.id())),
                _ => version == 2 || mutated.iter().any(|(_, id)| *id == rule.id()),
            };
            let checked = Rule::of_protocol(version)
                .iter()
                .filter(|rule| rule.is_checked(side));
            missing.extend(
                checked
                    .filter(|rule| !has_one(rule))
                    .map(|rule| (version, side, rule.id())),
            );
        }
    }
    assert!(missing.is_empty(), "no broken peer fails {missing:?}");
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
