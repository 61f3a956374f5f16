//! The error object of a JSON-RPC response.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The number that says what kind of error occurred. The set is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ErrorCode(i32);

impl ErrorCode {
    /// The line was not JSON.
    pub const PARSE_ERROR: Self = Self(-32700);
    /// The JSON was no valid request, or came at the wrong time.
    pub const INVALID_REQUEST: Self = Self(-32600);
    /// The receiver does not serve the method.
    pub const METHOD_NOT_FOUND: Self = Self(-32601);
    /// The params have the wrong shape or an unsupported value.
    pub const INVALID_PARAMS: Self = Self(-32602);
    /// The receiver failed.
    pub const INTERNAL_ERROR: Self = Self(-32603);
    /// The request was given up before it finished.
    pub const REQUEST_CANCELLED: Self = Self(-32800);
    /// The user has to sign in first.
    pub const AUTH_REQUIRED: Self = Self(-32000);
    /// A session, file or terminal does not exist.
    pub const RESOURCE_NOT_FOUND: Self = Self(-32002);

    /// Any code. Private ones stay clear of -32768..=-32000 and -32899..=-32800.
    pub const fn new(code: i32) -> Self {
        Self(code)
    }

    /// The number on the wire.
    pub const fn get(self) -> i32 {
        self.0
    }
}

/// The error of a JSON-RPC response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RpcError {
    code: ErrorCode,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
}

impl RpcError {
    /// An error whose `message` is one brief sentence.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            data: None,
        }
    }

    /// Adds details for a program to read.
    #[must_use]
    pub fn with_data(mut self, data: impl Into<Value>) -> Self {
        self.data = Some(data.into());
        self
    }

    /// The kind of error.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// The sentence for a person.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Details for a program, of any JSON type.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_ref()
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (code {})", self.message, self.code.0)
    }
}

impl std::error::Error for RpcError {}
