//! The Agent Client Protocol over WebSocket and Streamable HTTP, for both ends.
//!
//! An [`Endpoint`] hands each connection to your agent as a [`Transport`]. Give it to a
//! [`Listener`], or mount it in your own axum or hyper app.
//!
//! ```no_run
//! # #[cfg(feature = "server")]
//! # async fn run(server: acp_agent::Server<impl acp_agent::Agent>) -> std::io::Result<()> {
//! use acp_remote::{Endpoint, Listener, Token};
//!
//! let token = Token::from_env()?.expect("ACP_TOKEN is set");
//! let endpoint = Endpoint::new(token, move |transport, _| server.clone().serve(transport));
//! Listener::bind("127.0.0.1:7000").await?.serve(endpoint).await
//! # }
//! ```
//!
//! A [`Remote`] dials one. The URL's scheme picks the profile.
//!
//! ```no_run
//! # #[cfg(feature = "client")]
//! # async fn run(connector: acp_client::Connector, token: acp_remote::Token)
//! # -> Result<(), Box<dyn std::error::Error>> {
//! let remote = acp_remote::Remote::new("ws://127.0.0.1:7000/acp")?.token(token);
//! let agent = connector.connect_with(move || remote.connect()).await?;
//! # Ok(()) }
//! ```
//!
//! # Closed by default
//!
//! There is no endpoint without a token or an authenticator, and every request is checked. A
//! request from a web page is refused unless its origin is listed. Neither end speaks plain text
//! off loopback unless it is told to.
//!
//! # A cut socket loses nothing
//!
//! Between two ends of this crate, each keeps its messages until the other has handed them on.
//! The client dials again by itself, and every message arrives once and in order. Any other peer
//! gets the plain transport of the protocol's RFD. [`Limits`] bounds sizes, counts and times.
//!
//! # Features
//!
//! `server` and `client` are on by default. `rustls-0_23` adds TLS to both, with the cryptography
//! provider that you bring.
//!
//! # Logging
//!
//! `tracing` gets reasons and sizes, never a token or a payload. The WebSocket library logs
//! whole frames at the level `trace` of the `log` crate: keep the target `tungstenite` above it.

#![cfg_attr(
    not(all(feature = "client", feature = "server")),
    allow(
        dead_code,
        unused_imports,
        reason = "each half uses a part of what the two share"
    )
)]

#[cfg(feature = "client")]
mod client;
mod failure;
#[doc(hidden)]
pub mod fuzz;
mod head;
mod headers;
mod limits;
mod pipe;
mod pulse;
#[cfg(feature = "server")]
mod server;
mod sse;
mod token;
mod websocket;

#[cfg(feature = "client")]
#[doc(hidden)]
pub use client::LinkEvent;
#[cfg(feature = "client")]
pub use client::Remote;
pub use limits::Limits;
#[cfg(feature = "server")]
pub use server::{Credentials, Denied, Endpoint, Listener, ResponseBody, User};
pub use token::Token;

pub use acp_peer::Transport;
pub use http;
#[cfg(feature = "rustls-0_23")]
pub use tokio_rustls::rustls;

/// No lock here is held across the caller's code, so a poisoned one still guards a sound value.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|error| error.into_inner())
}
