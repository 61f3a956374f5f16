//! The link between a type and its method name.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The params of a method that is answered.
///
/// ```
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Serialize, Deserialize)]
/// struct CountTokens {
///     text: String,
/// }
///
/// impl acp_types::Request for CountTokens {
///     const METHOD: &'static str = "_example.com/count_tokens";
///     type Response = u64;
/// }
/// ```
pub trait Request: Serialize + DeserializeOwned + Send + 'static {
    /// The method's name on the wire. An extension's name starts with `_`.
    const METHOD: &'static str;
    /// The result of a successful call.
    type Response: Serialize + DeserializeOwned + Send + 'static;
}

/// The params of a method that is never answered.
pub trait Notification: Serialize + DeserializeOwned + Send + 'static {
    /// The method's name on the wire. An extension's name starts with `_`.
    const METHOD: &'static str;
}
