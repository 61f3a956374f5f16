//! Keeps keys and tokens out of text that came from elsewhere.

/// A shorter value is a placeholder such as `none`, and hiding it would garble ordinary text.
const MIN_LENGTH: usize = 7;

#[derive(Clone)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn new(values: impl IntoIterator<Item = String>) -> Self {
        let values = values.into_iter().filter(|value| value.len() >= MIN_LENGTH);
        Self(values.collect())
    }

    pub(crate) fn hide(&self, text: &str) -> String {
        let hide = |text: String, secret: &String| text.replace(secret, "[hidden]");
        self.0.iter().fold(text.to_owned(), hide)
    }

    pub(crate) fn appear_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }
}
