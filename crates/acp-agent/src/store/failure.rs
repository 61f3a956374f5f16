//! A store's errors, as the user reads them.

use std::error::Error as _;

use acp_types::sharing;

use super::contract::StoreError;
use crate::error::{Error, ErrorKind, lacks_descriptors};

pub(super) fn cannot_save(error: StoreError) -> Error {
    cannot("save the session", error)
}

pub(super) fn cannot_read(error: StoreError) -> Error {
    cannot("read the stored session", error)
}

pub(super) fn cannot(action: &str, error: StoreError) -> Error {
    match error {
        StoreError::Exists => Error::misuse("The agent reused a session's id"),
        StoreError::BadCursor => Error::invalid_params(error.to_string()),
        StoreError::Leased(left) => {
            let message = "The session is open in another window or process; close it there first";
            sharing::leased(message, left).into()
        }
        StoreError::Lost => Error::new(
            ErrorKind::Closed,
            "Another process has taken the session over; load it again",
        ),
        StoreError::Failed(error) if lacks_descriptors(&error) => error.into(),
        error => {
            let failure = Error::failed(format!("Cannot {action}: {error}"));
            match error.source() {
                Some(cause) => failure.because(cause.to_string()),
                None => failure,
            }
        }
    }
}
