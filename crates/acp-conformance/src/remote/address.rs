//! The URL of an agent, and connections to it that carry the suite's lines.

use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use acp_remote::{Remote, Token};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::{Error, Result};

const PIPE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Address {
    /// All that follows the scheme's letters `ws` or `http`, such as `s://host/acp`.
    rest: String,
    is_websocket: bool,
    allows_plain_text: bool,
    pub(super) token: Option<Token>,
    remote: Remote,
}

/// Why the server's transport turned a message away before the agent saw it, if it did.
pub(crate) type Refusal = Arc<OnceLock<String>>;

impl Address {
    /// The token comes from the environment.
    pub(crate) fn new(url: &str, allows_plain_text: bool) -> Result<Self> {
        let usage = |error: io::Error| Error::usage(format!("--url: {error}"));
        let (url, remote) = (url.trim(), Remote::new(url).map_err(usage)?);
        if remote.is_tls() && !cfg!(feature = "tls") {
            let message = "this URL needs TLS: build acp-conformance with the feature `tls`";
            return Err(Error::usage(message));
        }
        if !remote.is_tls() && !remote.is_loopback() && !allows_plain_text {
            return Err(Error::usage(
                "--url is plain text off loopback: use wss or https, or give --allow-plain-text",
            ));
        }
        let is_websocket = url.starts_with(['w', 'W']);
        let token = Token::from_env().map_err(|error| Error::usage(error.to_string()))?;
        let mut address = Self {
            rest: url[if is_websocket { 2 } else { 4 }..].to_owned(),
            is_websocket,
            allows_plain_text,
            token,
            remote,
        };
        address.remote = address
            .dialler(is_websocket, address.token.clone())
            .map_err(usage)?;
        Ok(address)
    }

    pub(crate) fn is_websocket(&self) -> bool {
        self.is_websocket
    }

    /// Whether the agent can be on this machine.
    pub(crate) fn is_loopback(&self) -> bool {
        self.remote.is_loopback()
    }

    /// With the user's token, and the cookies so far.
    pub(super) fn remote(&self) -> &Remote {
        &self.remote
    }

    /// For the same URL, with no cookies.
    pub(super) fn dialler(&self, websocket: bool, token: Option<Token>) -> io::Result<Remote> {
        let scheme = if websocket { "ws" } else { "http" };
        let mut remote = Remote::new(&format!("{scheme}{}", self.rest))?;
        // Whether a server shows signs of life is for a rule to say.
        let mut limits = acp_remote::Limits::default();
        limits.silence = std::time::Duration::from_secs(86_400);
        remote = remote.limits(limits).without_resuming();
        if let Some(token) = token {
            remote = remote.token(token);
        }
        if self.allows_plain_text {
            remote = remote.allow_plain_text();
        }
        #[cfg(feature = "tls")]
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds anywhere"
        )]
        let remote = remote.tls_with_system_roots(rustls::crypto::ring::default_provider())?;
        Ok(remote)
    }

    /// Opens a connection. Gives the agent's output and its input, and the work that carries them,
    /// which ends with the reason if the connection fails.
    pub(crate) fn connect(
        &self,
        refusal: Refusal,
    ) -> (
        DuplexStream,
        DuplexStream,
        impl Future<Output = io::Result<()>> + Send + use<>,
    ) {
        let (input, mut lines_to_send) = tokio::io::duplex(PIPE_BYTES);
        let (mut lines_received, output) = tokio::io::duplex(PIPE_BYTES);
        let connecting = self.remote.connect();
        let work = async move {
            let (reader, mut writer) = connecting.await?.into_io();
            let send = async {
                let _ = tokio::io::copy(&mut lines_to_send, &mut writer).await;
                let _ = writer.shutdown().await;
                std::future::pending().await
            };
            let receive = async {
                let mut lines = BufReader::new(reader).split(b'\n');
                while let Some(mut line) = lines.next_segment().await? {
                    if let Some(why) = transport_error(&line) {
                        return Err(io::Error::new(io::ErrorKind::InvalidData, why));
                    }
                    line.push(b'\n');
                    // Reading on to the end lets the connection close in good order.
                    let _ = lines_received.write_all(&line).await;
                }
                Ok(())
            };
            let ended: io::Result<()> = tokio::select! {
                ended = receive => ended,
                never = send => never,
            };
            ended.inspect_err(|error| {
                use io::ErrorKind::{FileTooLarge, InvalidData, ResourceBusy};
                if matches!(error.kind(), FileTooLarge | InvalidData | ResourceBusy) {
                    let _ = refusal.set(error.to_string());
                }
            })
        };
        (output, input, work)
    }
}

/// The text of an error that `acp-remote` made in place of a refused request's response. It must
/// not be judged as the agent's.
fn transport_error(line: &[u8]) -> Option<String> {
    memchr::memmem::find(line, b"acp-rs/transport")?;
    let message: serde_json::Value = serde_json::from_slice(line).ok()?;
    message["error"]["data"].get("acp-rs/transport")?;
    message["error"]["message"].as_str().map(str::to_owned)
}

/// Without the query, in which some servers take a secret.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_websocket { "ws" } else { "http" };
        write!(
            f,
            "{scheme}{}",
            self.rest.split('?').next().unwrap_or_default()
        )
    }
}
