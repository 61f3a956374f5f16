//! The secret that opens an endpoint.

use std::sync::Arc;
use std::{env, fmt, io};

/// A bearer token. `Debug` does not show it.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// The environment variable that [`from_env`](Self::from_env) reads. Remove it from the
    /// environment of any process that you start.
    pub const VARIABLE: &str = "ACP_TOKEN";

    /// Takes `text` without the white space or byte order mark that a file leaves around it.
    ///
    /// Fails if nothing is left, or if it holds anything but printable ASCII.
    pub fn new(text: &str) -> io::Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            let message = "a token is one or more printable ASCII characters, without spaces";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        Ok(Self(text.into()))
    }

    /// A new token of 256 random bits.
    ///
    /// # Panics
    ///
    /// If the operating system has no random bytes to give.
    pub fn generate() -> Self {
        Self((random_id() + &random_id()).into())
    }

    /// The token in `ACP_TOKEN`, or `None` if that is unset or blank.
    pub fn from_env() -> io::Result<Option<Self>> {
        let value = env::var_os(Self::VARIABLE).unwrap_or_default();
        match value.to_string_lossy().trim() {
            "" => Ok(None),
            text => Self::new(text).map(Some).map_err(|error| {
                io::Error::new(error.kind(), format!("{}: {error}", Self::VARIABLE))
            }),
        }
    }

    /// The secret itself.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

/// 128 random bits as 32 hex digits.
pub(crate) fn random_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    format!("{:032x}", u128::from_le_bytes(bytes))
}
