//! What a run is judged by.

use std::sync::Arc;

use jiff::Timestamp;

use crate::rules::Selection;
use crate::schema::Schema;

#[derive(Clone, Debug)]
pub(crate) struct Criteria {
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
            schema: Schema::official(),
            only: Selection::default(),
            strict: false,
            timeline: false,
            started: Timestamp::now(),
        }
    }
}

impl Criteria {
    pub(crate) fn wants(&self, id: &str) -> bool {
        self.only.contains(id)
    }
}
