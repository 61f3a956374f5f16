//! The end of a terminal's output.

/// How much of one terminal's output an event or a conversation holds at least, if there is more.
const KEPT_BYTES: usize = 64 << 10;

/// Adds to `text`, and says whether its start had to go. It grows to twice what is kept before it
/// is cut, so that cutting costs constant time for each byte.
pub(crate) fn append(text: &mut String, more: &str) -> bool {
    text.push_str(more);
    if text.len() <= 2 * KEPT_BYTES {
        return false;
    }
    let start = (text.len() - KEPT_BYTES..).find(|&at| text.is_char_boundary(at));
    *text = text.split_off(start.unwrap_or_default());
    true
}
