//! Typed messages of the [Agent Client Protocol](https://agentclientprotocol.com). No I/O and no
//! runtime, so the crate also suits wasm.
//!
//! The messages are in [`v1`]. A struct's `new` takes what is required, and every other field has
//! a setter of its own name. All fields are public.
//!
//! ```
//! use acp_types::Notification;
//! use acp_types::v1::{SessionNotification, SessionUpdate, ToolCall, ToolKind};
//!
//! let call = ToolCall::new("call-1", "Read main.rs").kind(ToolKind::Read).locations(["/main.rs"]);
//! let json = serde_json::to_string(&SessionNotification::new("s1", call))?;
//! assert_eq!(SessionNotification::METHOD, "session/update");
//!
//! match serde_json::from_str::<SessionNotification>(&json)?.update {
//!     SessionUpdate::ToolCall(call) => assert_eq!(call.title, "Read main.rs"),
//!     other => println!("not shown: {}", other.tag()),
//! }
//! # Ok::<(), serde_json::Error>(())
//! ```
//!
//! # Reading and writing
//!
//! - **Nothing is lost.** Fields, enum values and kinds that this release does not know are kept
//!   as [`UnknownFields`], [`UnknownValue`] and [`UnknownVariant`], and are written back.
//! - **Reading is as lenient as the official schema asks.** Most optional fields read as absent
//!   when they have the wrong shape, and most lists leave out their bad items. `null` reads as an
//!   empty result.
//! - **A slip whose meaning is plain is forgiven**: a number in quotes, a numeric id, `endTurn` or
//!   `session_id`, a string or a list in place of a content block, a map in place of `env`, a
//!   missing empty list or label, a permission's outcome that is not nested, an error with no code.
//!   An approval, a capability and a command's words are never guessed. Any other bad required
//!   field, prompt block, permission option or MCP server is an error. Writing is always strict.
//! - **An error never repeats a value.** `serde_path_to_error` gives its path. Where input had to
//!   be buffered, the path ends at the buffered object and the message has the rest.
//! - **One pass** is enough when a union's tag comes first, as it does in what we write. The tag
//!   may stand anywhere. Of a repeated key the last counts, except that a second tag is an error
//!   once the first has been acted on.
//! - **Nesting** deeper than 128 arrays and objects is an error.
//! - `None` is left out, never written as `null`. Where `null` erases, the field is a [`Patch`].
//!
//! The types work inside your own serde types and with any self-describing format.
//!
//! # Extensions
//!
//! Put custom data in `meta`. For a method of your own, implement [`Request`] or [`Notification`].
//!
//! # Features
//!
//! `schemars` implements `JsonSchema` for every message.

#[macro_use]
mod wire;

mod error;
mod method;
mod patch;
#[doc(hidden)]
pub mod sharing;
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
