//! A store's errors, as the user reads them.

use std::error::Error as _;

use acp_types::{ErrorCode, RpcError};
use serde_json::json;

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
            let left = u64::try_from(left.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX);
            RpcError::new(ErrorCode::INTERNAL_ERROR, message)
                .with_data(json!({"acp-rs/leased": {"retryAfterMs": left}}))
                .into()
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
