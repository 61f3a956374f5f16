//! The error object of a JSON-RPC response.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::UnknownFields;
use crate::wire::{self, Entry, Field, Input, Mode, Object, Outcome, View, Wire};

/// The number that says what kind of error occurred. The set is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

transparent!(ErrorCode);
schema!(ErrorCode, ["The kind of a JSON-RPC error."], same_as(i32));

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// How much of the reason in an error's `data` is shown.
const MAX_REASON_CHARS: usize = 1000;

/// The error of a JSON-RPC response.
///
/// Several SDKs say only "Internal error", and put the reason in `data`. `Display` shows that too.
///
/// ```
/// use acp_types::{ErrorCode, RpcError};
///
/// let error = RpcError::auth_required("Set API_KEY and try again").with_data("API_KEY");
/// assert_eq!(error.code(), ErrorCode::AUTH_REQUIRED);
/// assert_eq!(error.to_string(), "Set API_KEY and try again (code -32000)");
/// ```
#[derive(Clone, PartialEq)]
pub struct RpcError(Arc<Parts>);

/// Boxed, so that a `Result` with an error in it stays small.
#[derive(Clone, PartialEq)]
struct Parts {
    code: ErrorCode,
    message: String,
    data: Option<Value>,
    unknown: UnknownFields,
}

impl RpcError {
    /// An error whose `message` is one brief sentence.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self(Arc::new(Parts {
            code,
            message: message.into(),
            data: None,
            unknown: UnknownFields::new(),
        }))
    }

    /// An error with the code [`ErrorCode::PARSE_ERROR`].
    pub fn parse_error(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::PARSE_ERROR, message)
    }

    /// An error with the code [`ErrorCode::INVALID_REQUEST`].
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    /// An error with the code [`ErrorCode::METHOD_NOT_FOUND`].
    pub fn method_not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::METHOD_NOT_FOUND, message)
    }

    /// An error with the code [`ErrorCode::INVALID_PARAMS`].
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_PARAMS, message)
    }

    /// An error with the code [`ErrorCode::INTERNAL_ERROR`].
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INTERNAL_ERROR, message)
    }

    /// An error with the code [`ErrorCode::REQUEST_CANCELLED`].
    pub fn request_cancelled(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::REQUEST_CANCELLED, message)
    }

    /// An error with the code [`ErrorCode::AUTH_REQUIRED`].
    pub fn auth_required(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::AUTH_REQUIRED, message)
    }

    /// An error with the code [`ErrorCode::RESOURCE_NOT_FOUND`].
    pub fn resource_not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::RESOURCE_NOT_FOUND, message)
    }

    /// Adds details for a program to read.
    #[must_use]
    pub fn with_data(mut self, data: impl Into<Value>) -> Self {
        self.parts().data = Some(data.into());
        self
    }

    /// The kind of error.
    pub fn code(&self) -> ErrorCode {
        self.0.code
    }

    /// The sentence for a person.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Details for a program, of any JSON type.
    pub fn data(&self) -> Option<&Value> {
        self.0.data.as_ref()
    }

    /// The message, followed by the reason in `data` if that adds to it.
    #[doc(hidden)]
    pub fn reason(&self) -> Cow<'_, str> {
        let message = self.message();
        let Some(detail) = self.data().and_then(|data| sentence(data, 3)) else {
            return message.into();
        };
        let end = detail
            .char_indices()
            .nth(MAX_REASON_CHARS)
            .map_or(detail.len(), |(at, _)| at);
        match (&detail[..end], message.trim_end_matches('.')) {
            (detail, _) if message.contains(detail) => message.into(),
            (detail, message) if detail.contains(message) => detail.into(),
            (detail, message) => format!("{message}: {detail}").into(),
        }
    }

    /// Fields that JSON-RPC does not define. They are written back.
    pub fn unknown(&self) -> &UnknownFields {
        &self.0.unknown
    }

    fn parts(&mut self) -> &mut Parts {
        Arc::make_mut(&mut self.0)
    }

    const FIELDS: &[Field] = &[
        Field::new(&["code"]).required(),
        Field::new(&["message"]).required(),
        Field::new(&["data"]).lenient(),
    ];
}

/// The text for a person in an error's `data`, at most `depth` objects down.
fn sentence(data: &Value, depth: u8) -> Option<&str> {
    let keys = ["details", "detail", "message", "error", "reason"];
    let mut places = keys.into_iter().filter_map(|key| data.get(key));
    match data.as_str() {
        Some(text) => Some(text.trim()).filter(|text| !text.is_empty()),
        None => places.find_map(|inner| sentence(inner, depth.checked_sub(1)?)),
    }
}

impl Wire for RpcError {
    fn blank() -> Self {
        Self::internal(String::new())
    }

    fn read(&mut self, input: Input<'_>, mode: Mode) -> Outcome {
        let parts = self.parts();
        let (code, message, data) = (&mut parts.code, &mut parts.message, &mut parts.data);
        wire::read_object(
            input,
            mode,
            Self::FIELDS,
            Self::FORGIVEN,
            &mut [code, message, data],
            &mut parts.unknown,
        )
    }

    fn view(&self) -> View<'_> {
        View::Object(self)
    }
}

impl Object for RpcError {
    fn entries<'a>(&'a self, each: &mut dyn FnMut(Entry<'a, '_>)) {
        let views = [
            self.0.code.view(),
            self.0.message.view(),
            self.0.data.view(),
        ];
        wire::write_object(Self::FIELDS, &views, &self.0.unknown, each);
    }
}

serde_by_wire!(RpcError);
schema!(RpcError, ["The error of a JSON-RPC response."], object(
    ErrorCode: ["The kind of error."],
    String: ["The sentence for a person."],
    Option<Value>: ["Details for a program."],
));

impl fmt::Debug for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values: [&dyn fmt::Debug; 3] = [&self.0.code, &self.0.message, &self.0.data];
        wire::debug_object(f, "RpcError", Self::FIELDS, &values, &self.0.unknown)
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (code {})", self.reason(), self.code())
    }
}

impl std::error::Error for RpcError {}
