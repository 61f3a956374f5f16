//! Choosing rules by id and glob.

use std::collections::HashSet;

use globset::GlobBuilder;

use super::Rule;
use crate::{Error, Result};

/// The rules that `--only` keeps. The default keeps all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection(Option<HashSet<&'static str>>);

impl Selection {
    /// Fails for a glob that matches no rule: a typo must not turn into a run that checks nothing.
    pub(crate) fn new(globs: &[String]) -> Result<Self> {
        let mut ids = HashSet::new();
        for glob in globs {
            let matcher = GlobBuilder::new(glob)
                .case_insensitive(true)
                .build()
                .map_err(|error| Error::usage(error.to_string()))?
                .compile_matcher();
            let mut matched = Rule::all()
                .iter()
                .map(Rule::id)
                .filter(|id| matcher.is_match(id))
                .peekable();
            if matched.peek().is_none() {
                return Err(Error::usage(unknown_id(glob)));
            }
            ids.extend(matched);
        }
        Ok(Self((!globs.is_empty()).then_some(ids)))
    }

    pub(crate) fn contains(&self, id: &str) -> bool {
        self.0.as_ref().is_none_or(|ids| ids.contains(id))
    }
}

/// The message for text that names no rule, with the likeliest correction.
pub(crate) fn unknown_id(typed: &str) -> String {
    let ids = || Rule::all().iter().map(Rule::id);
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
