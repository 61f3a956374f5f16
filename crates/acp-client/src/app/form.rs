//! Holding the answers in a form to its schema.

use acp_types::v1::{self, Misfit};

use crate::{Error, Result};

pub(crate) fn schema(request: &v1::CreateElicitationRequest) -> Option<v1::ElicitationSchema> {
    match &request.mode {
        v1::ElicitationMode::Form(form) => Some(form.requested_schema.clone()),
        _ => None,
    }
}

/// The error names the field and never its value, which is the user's.
pub(crate) fn check(
    schema: Option<&v1::ElicitationSchema>,
    answer: &v1::CreateElicitationResponse,
) -> Result<()> {
    let (Some(schema), v1::ElicitationAction::Accept(_)) = (schema, &answer.action) else {
        return Ok(());
    };
    Err(Error::misuse(match schema.misfit(answer.content()) {
        None => return Ok(()),
        Some(Misfit::Missing(name)) => format!("the field `{name}` is required; fill it in"),
        Some(Misfit::Invalid(name)) => format!(
            "the field `{name}` has the wrong type, is out of bounds or is none of its choices"
        ),
    }))
}
