//! The client's half. Imports run one way: remote → link → plain → exchange → dial and cookies.

mod cookies;
mod dial;
mod exchange;
mod link;
mod plain;
mod remote;

pub use link::LinkEvent;
pub use remote::Remote;
