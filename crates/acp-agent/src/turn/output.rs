//! The end of a tool's streamed output. No I/O.

/// How much of the output the user sees.
pub(super) const TAIL_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Tail {
    /// At most twice the tail, so that dropping its start costs each byte one move.
    text: String,
    total: u64,
}

impl Tail {
    pub(super) fn push(&mut self, text: &str) {
        self.total += text.len() as u64;
        if text.len() >= TAIL_BYTES {
            self.text.clear();
        }
        self.text.push_str(end_of(text));
        if self.text.len() > 2 * TAIL_BYTES {
            self.text = end_of(&self.text).to_owned();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.total == 0
    }

    /// Markdown in which the output stays plain text, whatever fences it has itself.
    pub(super) fn render(&self) -> Option<String> {
        let text = Some(end_of(&self.text)).filter(|text| !text.is_empty())?;
        let longest_run = text.split(|it| it != '`').map(str::len).max();
        let fence = "`".repeat(longest_run.unwrap_or(0).max(2) + 1);
        let left_out = match self.total - text.len() as u64 {
            0 => String::new(),
            bytes => format!("{bytes} earlier bytes are not shown.\n\n"),
        };
        let text = text.strip_suffix('\n').unwrap_or(text);
        Some(format!("{left_out}{fence}\n{text}\n{fence}"))
    }
}

fn end_of(text: &str) -> &str {
    let start = text.len().saturating_sub(TAIL_BYTES);
    let start = (start..).find(|at| text.is_char_boundary(*at));
    &text[start.unwrap_or(text.len())..]
}
