//! What a run is judged by.

use std::sync::Arc;

use jiff::Timestamp;

use crate::rules::Selection;
use crate::schema::Schema;
use crate::version::Version;

#[derive(Clone, Debug)]
pub(crate) struct Criteria {
    /// The version that a suite speaks. A transcript is judged by the one that it agreed on.
    pub(crate) version: Version,
    pub(crate) schema: Arc<Schema>,
    pub(crate) only: Selection,
    /// Whether warnings fail the run.
    pub(crate) strict: bool,
    /// Whether monitors keep every frame for the HTML report.
    pub(crate) timeline: bool,
    /// When the run began.
    pub(crate) started: Timestamp,
}

impl Default for Criteria {
    fn default() -> Self {
        Self {
            version: Version::V1,
            schema: Schema::official(Version::V1),
            only: Selection::default(),
            strict: false,
            timeline: false,
            started: Timestamp::now(),
        }
    }
}

impl Criteria {
    /// The chosen schema if it is of that version, and else the official one.
    pub(crate) fn schema_of(&self, version: Version) -> Arc<Schema> {
        match self.schema.version() == version {
            true => Arc::clone(&self.schema),
            false => Schema::official(version),
        }
    }

    pub(crate) fn wants(&self, id: &str) -> bool {
        self.only.contains(id)
    }
}
