//! The `rules` command.

use std::process::ExitCode;

use anstyle::Style;
use serde_json::{Value, json};

use crate::report::print;
use crate::rules::Selection;
use crate::version::Version;
use crate::{Result, Rule, Side};

const BOLD: Style = Style::new().bold();
const SIDES: [Side; 2] = [Side::Agent, Side::Client];

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A rule to explain, or a glob such as 'cancel.*'
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// List only the observable rules that the harness does not check
    #[arg(long)]
    unchecked: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The version of the protocol
    #[arg(long, value_name = "VERSION", default_value = "1")]
    protocol: Version,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let selection = Selection::new(&args.ids, &[args.protocol])?;
    let all = args.protocol.rules();
    let rules: Vec<_> = all
        .iter()
        .chain(Rule::of_transport().iter().filter(|_| !args.ids.is_empty()))
        .filter(|rule| selection.contains(rule.id()))
        .filter(|rule| {
            !args.unchecked
                || (rule.is_observable() && sides(rule).any(|side| !rule.is_checked(side)))
        })
        .collect();
    print(&match rules[..] {
        _ if args.json => format!("{:#}\n", rules.into_iter().map(to_json).collect::<Value>()),
        [rule] => explain(rule),
        _ if args.ids.is_empty() => list(&rules) + &totals(all),
        _ => list(&rules),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn sides(rule: &Rule) -> impl Iterator<Item = Side> {
    SIDES.into_iter().filter(|side| rule.binds(*side))
}

fn status(rule: &Rule, side: Side) -> String {
    match rule.why_unchecked(side) {
        Some(reason) => format!("unchecked: {reason}"),
        None if !rule.is_checked(side) => "unchecked".to_owned(),
        None if side == Side::Client && rule.version().is_v2() => "checked by `check`".to_owned(),
        None if rule.is_of_transport() => "checked by `agent --url`".to_owned(),
        None if rule.is_monitored() => format!("checked by `{side}` and `check`"),
        None => format!("checked by `{side}`"),
    }
}

fn explain(rule: &Rule) -> String {
    let mut rows = vec![
        ("level", rule.level().to_string()),
        ("topic", rule.topic().to_owned()),
        ("applies when", rule.gate_in_full()),
    ];
    rows.extend(sides(rule).map(|side| (side.as_str(), status(rule, side))));
    rows.extend(rule.caveats().map(|caveat| ("note", caveat.to_owned())));
    rows.push(("spec", rule.link()));
    let heading = format!("{BOLD}{}{BOLD:#}\n{}\n\n", rule.id(), rule.sentence());
    rows.into_iter().fold(heading, |out, (name, value)| {
        format!("{out}{name:>12}  {value}\n")
    })
}

fn list(rules: &[&Rule]) -> String {
    let mut out = String::new();
    for topic in rules.chunk_by(|a, b| a.topic() == b.topic()) {
        out += &format!("{BOLD}{}{BOLD:#}\n", topic[0].topic());
        for rule in topic {
            out += &format!(
                "  {:<30} {:<6} {:<6} {}\n",
                rule.id(),
                rule.sides(),
                rule.level(),
                rule.sentence()
            );
            let gaps: Vec<_> = sides(rule)
                .filter(|side| !rule.is_checked(*side))
                .map(|side| (side, status(rule, side)))
                .collect();
            match &gaps[..] {
                [(_, agent), (_, client)] if agent == client => {
                    out += &format!("  {:<30} {:<13} {agent}\n", "", "both")
                }
                _ => out.extend(
                    gaps.iter()
                        .map(|(side, status)| format!("  {:<30} {side:<13} {status}\n", "")),
                ),
            }
        }
        out.push('\n');
    }
    out
}

fn totals(all: &[Rule]) -> String {
    let [agent, client] = SIDES.map(|side| {
        let observable = || {
            all.iter()
                .filter(|rule| rule.binds(side) && rule.is_observable())
        };
        format!(
            "{} of {} observable {side} rules",
            observable().filter(|rule| rule.is_checked(side)).count(),
            observable().count()
        )
    });
    format!("{} rules. Checked: {agent}, {client}.\n", all.len())
}

fn to_json(rule: &Rule) -> Value {
    json!({
        "id": rule.id(),
        "topic": rule.topic(),
        "side": rule.sides(),
        "level": rule.level(),
        "gate": rule.gate(),
        "sentence": rule.sentence(),
        "implied": rule.is_implied(),
        "link": rule.link(),
        "observable": rule.is_observable(),
        "checked": sides(rule).filter(|side| rule.is_checked(*side)).collect::<Vec<_>>(),
        "unchecked": sides(rule).filter_map(|side| Some((side.as_str(), rule.why_unchecked(side)?))).collect::<Value>(),
    })
}
