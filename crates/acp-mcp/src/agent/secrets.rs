//! The values that the client gave for one server alone, which that server may repeat.

use std::{error::Error, path::Path, sync::Arc};

use acp_types::v1::{HttpHeader, McpServer};
use reqwest::Url;
use serde_json::Value;

/// A shorter value is a setting such as `true`, and hiding it would garble ordinary text.
const MIN_LENGTH: usize = 7;
/// How many characters of an error are shown.
const MAX_REASON: usize = 500;

#[derive(Clone)]
pub(super) struct Secrets(Arc<[String]>);

impl Secrets {
    pub(super) fn of(server: &McpServer) -> Self {
        let mut values = match server {
            McpServer::Stdio(server) => {
                // A folder is no secret, and a server that was given one names it in its results.
                let variables = server
                    .env
                    .iter()
                    .filter(|it| !Path::new(&it.value).exists());
                variables.map(|it| it.value.clone()).collect()
            }
            McpServer::Http(server) => of_endpoint(&server.url, &server.headers),
            McpServer::Sse(server) => of_endpoint(&server.url, &server.headers),
            _ => Vec::new(),
        };
        values.retain(|value| value.len() >= MIN_LENGTH);
        // One value may contain another.
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self(values.into())
    }

    pub(super) fn hide(&self, text: &str) -> String {
        let secrets = self.0.iter();
        secrets.fold(text.to_owned(), |text, secret| {
            text.replace(secret, "[hidden]")
        })
    }

    pub(super) fn hide_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.hide_within(it)),
            Value::Object(fields) => {
                let fields = fields.iter_mut().filter(|(key, _)| *key != "type");
                fields.for_each(|(_, it)| self.hide_within(it));
            }
            _ => {}
        }
    }

    /// An error and its root cause, as one short line.
    pub(super) fn explain(&self, error: &(dyn Error + 'static)) -> String {
        let causes = std::iter::successors(error.source(), |&it| it.source());
        let mut text = error.to_string();
        if let Some(cause) = causes
            .last()
            .map(ToString::to_string)
            .filter(|it| !text.contains(it))
        {
            text = format!("{text}: {cause}");
        }
        let line = self.hide(&text).replace(char::is_control, " ");
        line.chars().take(MAX_REASON).collect()
    }
}

fn of_endpoint(url: &str, headers: &[HttpHeader]) -> Vec<String> {
    let values = headers
        .iter()
        .map(|it| it.value.trim_start_matches("Bearer ").to_owned());
    let mut values = Vec::from_iter(values);
    if let Ok(url) = Url::parse(url) {
        values.extend(
            [url.query(), url.password()]
                .into_iter()
                .flatten()
                .map(str::to_owned),
        );
        values.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
    }
    values
}
