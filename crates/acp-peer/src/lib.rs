//! A symmetric JSON-RPC 2.0 peer for the Agent Client Protocol, and the transports it runs on.
//!
//! Agents and clients use the same [`JsonRpcPeer`]. It knows requests, responses and
//! notifications, and nothing of sessions. Most programs want `acp-agent` or `acp-client`,
//! which are built on it; use this crate directly for a tool. For a proxy, the feature `relay` adds
//! the module of that name.
//!
//! ```
//! use acp_peer::{Config, Handler, IncomingRequest, JsonRpcPeer, Reply, Transport};
//!
//! struct Adder;
//!
//! impl Handler for Adder {
//!     fn request(&mut self, request: IncomingRequest<'_>) -> Reply {
//!         match request.method() {
//!             "_add" => Reply::value(request.params::<[i32; 2]>().map(|[a, b]| a + b)),
//!             _ => Reply::method_not_found(),
//!         }
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> acp_peer::Result<()> {
//! let (near, far) = Transport::pair();
//! let peer = JsonRpcPeer::start(near, Config::new(), |_| Adder);
//! JsonRpcPeer::start(far, Config::new(), |_| Adder);
//!
//! let sum: i32 = peer.request_untyped("_add", &[2, 3]).await?;
//! assert_eq!(sum, 5);
//! peer.close().await;
//! # Ok(()) }
//! ```
//!
//! # Order without deadlock
//!
//! A connection has one reader, one writer and one ordered *lane*.
//!
//! 1. The reader runs only the synchronous [`Handler`] step. It never waits on your code.
//! 2. The futures of notifications run one at a time on the lane. A request starts when the lane
//!    reaches it, then runs concurrently.
//! 3. An ordinary response goes straight to its caller, so any handler may await a request.
//!    While the lane's handler awaits one, incoming requests start early, since the answer can
//!    depend on them.
//! 4. A [fenced](Prepared::fenced) response goes through the lane, so every earlier notification
//!    has been handled when the call returns, also at the end of input.
//!
//! # Bounded
//!
//! Everything sent passes through one queue, so no response overtakes its updates and no cancel
//! its request. A slow reader slows the sender, and a message that was accepted is not dropped
//! while the other end reads. [`Limits`] has the sizes, and what happens past each.
//!
//! # Every request is answered once, and every call ends
//!
//! A panic in a handler is answered with -32603, bad params with -32602 and the field's path, and
//! a request that `$/cancel_request` names with -32800. At the end of input, responses already
//! read are delivered and the other calls fail; accepted requests get a grace period to finish.
//!
//! # Ordinary mess is no error
//!
//! CRLF, blank lines, a byte order mark, a last line without LF, escapes in any string and ids of
//! any JSON type are all accepted. Half a surrogate pair, which JavaScript writes when it cuts a
//! string, reads as U+FFFD. So do bytes that are not UTF-8, except that a request about a file or
//! a terminal is refused for them. [`Noise`] says what becomes of a line that is no message.
//!
//! # Logging
//!
//! `tracing` gets methods, ids, sizes and times, never payloads. [`Transport::tap`] sees the lines.

mod call;
mod config;
mod connection;
mod error;
mod handler;
mod incoming;
mod lane;
mod outbox;
mod outgoing;
mod panic;
mod peer;
mod reader;
#[cfg(feature = "relay")]
pub mod relay;
mod reply;
mod template;
mod transport;
mod wire;

pub use call::{Call, Prepared};
pub use config::{Config, Limits, Noise};
pub use connection::Closed;
pub use error::{Error, ErrorKind, Result};
pub use handler::{Handler, IncomingNotification, IncomingRequest, Skipped, Work};
pub use peer::JsonRpcPeer;
pub use reply::{Reply, Responder};
#[doc(hidden)]
pub use template::Template;
pub use transport::{Direction, Transport};
#[doc(hidden)]
pub use wire::escape::{first_special, write_string};

pub use acp_types::{ErrorCode, Notification, Request, RpcError};
