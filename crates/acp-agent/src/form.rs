//! Checks a submitted form against its schema, since a client may not have. No I/O.

use acp_types::v1::{ElicitationContent, ElicitationSchema};

use crate::{Error, ErrorKind, Result};

/// Also drops the fields that were not asked for.
pub(crate) fn check(schema: &ElicitationSchema, content: &mut ElicitationContent) -> Result<()> {
    schema.tidy(content);
    schema.misfit(Some(content)).map_or(Ok(()), |misfit| {
        let message = format!(
            "The form's field `{}` is missing or not valid",
            misfit.name()
        );
        Err(Error::new(ErrorKind::Decode, message))
    })
}
