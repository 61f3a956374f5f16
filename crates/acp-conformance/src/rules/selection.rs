//! Choosing rules by id and glob.

use std::collections::HashSet;

use globset::GlobBuilder;

use super::Rule;
use crate::version::Version;
use crate::{Error, Result, Side};

/// The rules that `--only` keeps. The default keeps all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection(Option<HashSet<&'static str>>);

impl Selection {
    /// Fails for a glob that matches no rule: a typo must not turn into a run that checks nothing.
    pub(crate) fn new(globs: &[String], versions: &[Version]) -> Result<Self> {
        let mut ids = HashSet::new();
        for glob in globs {
            let matcher = GlobBuilder::new(glob)
                .case_insensitive(true)
                .build()
                .map_err(|error| Error::usage(error.to_string()))?
                .compile_matcher();
            let mut matched = rules_of(versions)
                .map(Rule::id)
                .filter(|id| matcher.is_match(id))
                .peekable();
            if matched.peek().is_none() {
                return Err(Error::usage(match Rule::find(glob) {
                    Some(rule) => {
                        let version = rule.version.number();
                        format!(
                            "`{glob}` is a rule of version {version} only; add `--protocol {version}`"
                        )
                    }
                    None => unknown_id(glob),
                }));
            }
            ids.extend(matched);
        }
        Ok(Self((!globs.is_empty()).then_some(ids)))
    }

    /// As [`Self::new`], for a run that tests `side` or, with `None`, reads transcripts. It also
    /// fails if such a run can decide none of the chosen rules.
    pub(crate) fn to_judge(globs: &[String], side: Option<Side>, version: Version) -> Result<Self> {
        // A transcript may be of either version.
        let versions = side.map_or(vec![Version::V1, Version::V2], |_| vec![version]);
        let selection = Self::new(globs, &versions)?;
        let chosen = rules_of(&versions).filter(|rule| selection.contains(rule.id()));
        let obstacles: Option<Vec<_>> = chosen
            .map(|rule| Some((rule.id(), obstacle(rule, side)?)))
            .collect();
        match obstacles.as_deref() {
            Some([(id, reason), ..]) => Err(Error::usage(format!(
                "none of the chosen rules can be judged: `{id}` is not checked, because {reason}; \
                 `acp-conformance rules` lists the rules to choose from"
            ))),
            _ => Ok(selection),
        }
    }

    pub(crate) fn contains(&self, id: &str) -> bool {
        self.0.as_ref().is_none_or(|ids| ids.contains(id))
    }
}

fn rules_of(versions: &[Version]) -> impl Iterator<Item = &'static Rule> {
    let rules = versions.iter().flat_map(|version| version.rules());
    rules.chain(Rule::of_transport())
}

/// Why a run on `side`, or on transcripts, cannot decide `rule`.
fn obstacle(rule: &Rule, side: Option<Side>) -> Option<&'static str> {
    let sides = [Side::Agent, Side::Client];
    match side {
        Some(Side::Agent) if !rule.binds(Side::Agent) => Some("it binds clients only"),
        Some(Side::Client) if !rule.binds(Side::Client) => Some("it binds agents only"),
        Some(side) => rule.why_unchecked(side),
        None if !sides.iter().any(|side| rule.is_checked(*side)) => {
            sides.iter().find_map(|side| rule.why_unchecked(*side))
        }
        None => (!rule.is_monitored()).then_some("it takes a live run, and not a transcript"),
    }
}

/// The message for text that names no rule, with the likeliest correction.
pub(crate) fn unknown_id(typed: &str) -> String {
    let ids = || rules_of(&[Version::V1, Version::V2]).map(Rule::id);
    let topic = format!("{typed}.");
    let nearest = ids()
        .map(|id| (strsim::normalized_damerau_levenshtein(typed, id), id))
        .filter(|(likeness, _)| *likeness > 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let next_step = match nearest {
        _ if ids().any(|id| id.starts_with(&topic)) => format!("its rules' ids match `{topic}*`"),
        Some((_, id)) => format!("did you mean `{id}`?"),
        None => "`acp-conformance rules` lists them".to_owned(),
    };
    format!("no rule matches `{typed}`; {next_step}")
}
