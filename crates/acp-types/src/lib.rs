//! Typed messages of the Agent Client Protocol.

mod error;
mod method;

pub use error::{ErrorCode, RpcError};
pub use method::{Notification, Request};
