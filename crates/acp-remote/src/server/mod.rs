//! The server's half. Imports run one way: listener → endpoint → requests → connections → router.

mod auth;
mod body;
mod connections;
mod endpoint;
mod listener;
mod requests;
mod router;
mod routes;

pub use auth::{Credentials, Denied, User};
pub use body::ResponseBody;
pub use endpoint::Endpoint;
pub use listener::Listener;
