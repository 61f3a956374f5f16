//! The ways in which the endpoint fails, and what the user is told of each.

use std::time::Duration;

use acp_agent::Error;
use reqwest::StatusCode;
use serde_json::Value;

use crate::secrets::Secrets;

pub(crate) const KEY_GUIDANCE: &str =
    "Set OPENAI_API_KEY to a valid key in the agent's environment, then restart the agent";

/// Servers have no common code for a conversation that is too long, only these words.
const TOO_LONG: [&str; 7] = [
    "context length",
    "context_length",
    "context size",
    "context_size",
    "context window",
    "prompt is too long",
    "input token count",
];

pub(crate) enum Failure {
    Unreachable(reqwest::Error),
    /// An error status, with the start of its body.
    Status(StatusCode, String),
    /// An error within the stream.
    Reported(String),
    Unreadable(String),
    /// The endpoint asks for a longer wait than a user would sit through.
    Later(Duration, Box<Failure>),
}

impl Failure {
    /// Whether the same request may work in a moment. The body's shape plays no part.
    pub(crate) fn may_pass(&self) -> bool {
        match self {
            Self::Unreachable(error) => error.is_connect(),
            Self::Status(StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT, _) => true,
            Self::Status(status, _) => status.is_server_error() && !self.is_too_long(),
            _ => false,
        }
    }

    /// Whether the conversation has outgrown the model's context.
    pub(crate) fn is_too_long(&self) -> bool {
        match self {
            Self::Status(StatusCode::PAYLOAD_TOO_LARGE, _) => true,
            Self::Status(StatusCode::TOO_MANY_REQUESTS, _) => false,
            Self::Status(_, body) | Self::Reported(body) => {
                let body = body.to_lowercase();
                TOO_LONG.iter().any(|words| body.contains(words))
            }
            _ => false,
        }
    }

    /// One short line, without the key.
    pub(crate) fn explain(&self, secrets: &Secrets) -> Error {
        if let Self::Status(status @ StatusCode::UNAUTHORIZED, _) = self {
            // The body is left out, since it often quotes part of the key.
            let refusal = format!("The endpoint refused the key ({status}). {KEY_GUIDANCE}");
            return Error::auth_required(refusal);
        }
        let text = secrets.hide(&self.describe());
        let line = text.chars().map(|c| if c.is_control() { ' ' } else { c });
        Error::failed(line.take(300).collect::<String>())
    }

    fn describe(&self) -> String {
        match self {
            Self::Unreachable(error) => {
                let causes =
                    std::iter::successors(std::error::Error::source(error), |e| e.source());
                let cause = causes
                    .last()
                    .map_or("no answer".into(), |it| it.to_string());
                // A query or a user name may hold a token.
                let url = error.url().map_or("the endpoint".into(), |url| {
                    url.origin().ascii_serialization() + url.path()
                });
                format!("Cannot reach {url}: {cause}; check OPENAI_BASE_URL")
            }
            Self::Status(status, body) => {
                format!("The endpoint answered {status}: {}", reason(body))
            }
            Self::Reported(body) => format!("The endpoint failed: {}", reason(body)),
            Self::Unreadable(cause) => format!("Cannot read the endpoint's answer: {cause}"),
            Self::Later(wait, failure) => {
                let wait = match wait.as_secs().div_ceil(60) {
                    minutes @ ..120 => format!("{minutes} minutes"),
                    minutes => format!("{} hours", minutes.div_ceil(60)),
                };
                format!("Try again in {wait}. {}", failure.describe())
            }
        }
    }
}

/// The message in an error's body, wherever this server puts it.
fn reason(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = [
        "/error/message",
        "/0/error/message",
        "/error",
        "/message",
        "/detail",
    ];
    let message = places
        .iter()
        .find_map(|place| json.pointer(place)?.as_str());
    message.unwrap_or(body).to_owned()
}
