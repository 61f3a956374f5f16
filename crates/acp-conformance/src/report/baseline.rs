//! The file of known failures: rule ids, one a line, with `#` comments.

use std::collections::HashSet;
use std::path::Path;

use super::{Outcome, Report};
use crate::rules::unknown_id;
use crate::version::Version;
use crate::{Error, Result, Rule};

const HEADER: &str = "# Rules that are known to be broken. Remove a line once its rule passes.\n";

#[derive(Debug, Default)]
pub(super) struct Baseline(HashSet<&'static str>);

impl Baseline {
    pub(super) fn load(path: &Path) -> Result<Self> {
        let name = path.display();
        let bytes = std::fs::read(path)
            .map_err(|error| Error::io(format_args!("cannot read the baseline {name}"), error))?;
        if bytes.contains(&0) {
            return Err(Error::input(format!(
                "{name} holds NUL bytes, as UTF-16 does; save it as UTF-8"
            )));
        }
        let mut ids = HashSet::new();
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        for (line, number) in text
            .trim_start_matches('\u{feff}')
            .split(['\n', '\r'])
            .zip(1..)
        {
            let uncommented = line.split('#').next().unwrap_or_default();
            for id in uncommented.split_whitespace() {
                let rule = Rule::find(&id.to_ascii_lowercase());
                ids.insert(
                    rule.ok_or_else(|| {
                        Error::usage(format!("{name}:{number}: {}", unknown_id(id)))
                    })?
                    .id(),
                );
            }
        }
        Ok(Self(ids))
    }

    pub(super) fn apply(&self, report: &mut Report) {
        for result in &mut report.rules {
            result.known = self.0.contains(result.rule.id());
        }
    }

    /// The file that lets `report` pass. A listed rule stays listed until it is seen to pass.
    pub(super) fn updated(&self, report: &Report) -> String {
        let is_new = |rule: &&Rule| Version::V1.rules().iter().all(|old| old.id() != rule.id());
        let listed = (Version::V1.rules().iter())
            .chain(Version::V2.rules().iter().filter(is_new))
            .chain(Rule::of_transport())
            .filter(|rule| match report.rule(rule.id()) {
                Some(result) if report.is_broken(result) => true,
                Some(result) if result.outcome == Outcome::Pass => false,
                _ => self.0.contains(rule.id()),
            });
        listed.fold(HEADER.to_owned(), |file, rule| {
            format!("{file}\n# {}\n{}\n", rule.sentence(), rule.id())
        })
    }
}
