//! A made-up credential, and where it was seen again.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::{
    Finding,
    agent_suite::{judge::finding, session::token},
    live::Line,
};

#[derive(Clone)]
pub(crate) struct Secret(Arc<Watch>);

struct Watch {
    value: String,
    in_output: OnceLock<Line>,
    on_stderr: OnceLock<()>,
}

impl Secret {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Watch {
            value: format!("planted-{}", token()),
            in_output: OnceLock::new(),
            on_stderr: OnceLock::new(),
        }))
    }

    pub(crate) fn value(&self) -> &str {
        &self.0.value
    }

    pub(crate) fn scan(&self, line: &Line) {
        if line.frame.text().contains(self.value()) || self.is_in(&line.message) {
            let _ = self.0.in_output.set(line.clone());
        }
    }

    pub(crate) fn scan_stderr(&self, line: &str) {
        if line.contains(self.value()) {
            let _ = self.0.on_stderr.set(());
        }
    }

    fn is_in(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => text.contains(self.value()),
            Value::Array(items) => items.iter().any(|item| self.is_in(item)),
            Value::Object(fields) => fields.values().any(|field| self.is_in(field)),
            _ => false,
        }
    }

    /// A finding for each place where the secret came back.
    pub(crate) fn leaks(&self) -> impl Iterator<Item = Finding> {
        let message =
            |place| format!("a secret from an MCP server's `env` or `headers` came back {place}");
        let in_output = self
            .0
            .in_output
            .get()
            .map(|line| finding(message("in a message"), [line]));
        let on_stderr = self
            .0
            .on_stderr
            .get()
            .map(|()| finding(message("on stderr"), []));
        in_output.into_iter().chain(on_stderr)
    }
}
