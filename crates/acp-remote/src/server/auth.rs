//! Who a request is from.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use http::request::Parts;
use percent_encoding::percent_decode_str;

use crate::headers;

/// What a browser puts before its token, in the list of subprotocols.
const BEARER_PROTOCOL: &str = "acp.bearer.";

/// Whom a connection is served for.
#[derive(Clone, Debug, Default)]
pub struct User {
    name: Option<Arc<str>>,
    pub(super) until: Option<SystemTime>,
}

impl User {
    /// The user with this name. [`User::default`] is the one user of a plain [`Token`](crate::Token).
    pub fn named(name: impl AsRef<str>) -> Self {
        Self {
            name: Some(name.as_ref().into()),
            until: None,
        }
    }

    /// Says when these credentials expire. A connection stops then, unless a later request has
    /// brought newer ones. One that resumes can be taken up again with them.
    #[must_use]
    pub fn until(mut self, expiry: SystemTime) -> Self {
        self.until = Some(expiry);
        self
    }

    /// The name, or `None` for the default user.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

/// Why an authenticator turns a request away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Denied {
    /// The credentials are missing or wrong: 401. The client gives up.
    Unauthorized,
    /// They are right, but this user may not use the agent: 403. The client gives up.
    Forbidden,
    /// They cannot be checked now: 503. The client tries again.
    Unavailable,
}

/// What an authenticator sees of a request. `Debug` does not show it.
pub struct Credentials {
    request: Arc<Parts>,
    token: Option<String>,
}

impl Credentials {
    pub(super) fn new(request: Arc<Parts>) -> Self {
        let from_header = headers::text(&request.headers, &AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| Cow::Borrowed(token.trim()));
        let from_protocol = || {
            headers::list(&request.headers, &SEC_WEBSOCKET_PROTOCOL)
                .find_map(|protocol| protocol.strip_prefix(BEARER_PROTOCOL))
                .and_then(|token| percent_decode_str(token).decode_utf8().ok())
        };
        let token = from_header.or_else(from_protocol).map(Cow::into_owned);
        Self { request, token }
    }

    /// The bearer token, from the `Authorization` header or from a browser's subprotocol
    /// `acp.bearer.TOKEN`. Compare it in constant time.
    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    /// The request's headers, and the extensions that your middleware has added.
    pub fn request(&self) -> &Parts {
        &self.request
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
