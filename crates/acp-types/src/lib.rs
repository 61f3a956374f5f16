//! Typed messages of the Agent Client Protocol.

#[macro_use]
mod wire;

mod error;
mod method;
mod patch;
mod unknown;
pub mod v1;
mod version;

pub use error::{ErrorCode, RpcError};
pub use method::{Notification, Request};
pub use patch::Patch;
pub use unknown::{UnknownFields, UnknownValue, UnknownVariant};
pub use version::ProtocolVersion;

/// The content of a `_meta` field: custom data under keys of the sender's choice.
pub type Meta = serde_json::Map<String, serde_json::Value>;
