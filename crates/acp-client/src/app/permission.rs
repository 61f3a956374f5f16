//! Holding the answer to a permission request to its options.

use acp_types::v1;

use crate::{Error, Result};

/// Checks that an answer picks one of the options that were offered, if it picks any.
pub(crate) fn check_choice(
    offered: &[v1::PermissionOptionId],
    answer: &v1::RequestPermissionResponse,
) -> Result<()> {
    match answer.option_id() {
        Some(id) if !offered.contains(id) => Err(Error::misuse(format!(
            "the option `{id}` was not offered; answer with one from the request"
        ))),
        _ => Ok(()),
    }
}

pub(crate) fn offered(request: &v1::RequestPermissionRequest) -> Vec<v1::PermissionOptionId> {
    let ids = request
        .options
        .iter()
        .map(|option| option.option_id.clone());
    ids.collect()
}
