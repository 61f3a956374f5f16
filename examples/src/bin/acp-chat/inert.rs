//! Making an agent's text safe for a terminal.

use std::borrow::Cow;

/// For messages and command output: whole control sequences and carriage returns are left out, and
/// any other control character is spelled out. A sequence split over two chunks thus shows as text.
pub(crate) fn prose(text: &str) -> Cow<'_, str> {
    // Every suspect character is ASCII control or starts with one of two bytes.
    let suspect = |byte| matches!(byte, 0..=8 | 11..=31 | 0x7f | 0xc2 | 0xe2);
    if !text.bytes().fold(false, |any, byte| any | suspect(byte)) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let sequence = sequence_length(rest);
        match c {
            _ if sequence.is_some() => {}
            '\r' => {}
            '\n' | '\t' => safe.push(c),
            _ if c.is_control() || reorders(c) => safe.extend(c.escape_default()),
            _ => safe.push(c),
        }
        rest = &rest[sequence.unwrap_or(c.len_utf8())..];
    }
    safe.into()
}

/// For what the user judges, such as a command or a diff: nothing is left out, since that could
/// disguise it, and it stays on one line.
pub(crate) fn exact(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c != '\t' && c.is_control() || reorders(c) || is_invisible(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// The length of the complete CSI or OSC sequence that `text` starts with.
fn sequence_length(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [0x1b, b'[', rest @ ..] => {
            let end = rest.iter().position(|byte| !(0x20..0x40).contains(byte))?;
            (0x40..0x7f).contains(&rest[end]).then_some(end + 3)
        }
        [0x1b, b']', rest @ ..] => {
            let end = rest.iter().position(u8::is_ascii_control)?;
            match rest[end..] {
                [0x07, ..] => Some(end + 3),
                [0x1b, b'\\', ..] => Some(end + 4),
                _ => None,
            }
        }
        _ => None,
    }
}

fn reorders(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{ad}'
            | '\u{61c}'
            | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{2029}'
            | '\u{2060}'..='\u{2064}'
            | '\u{feff}'
            | '\u{e0000}'..='\u{e007f}'
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_loses_sequences_and_keeps_text() {
        let text = "\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07\x1b]8;;url\x1b\\é — 👩‍💻\t";
        assert_eq!(prose(text), "red\né — 👩‍💻\t");
    }

    #[test]
    fn no_split_lets_a_control_character_through() {
        let text = "a\x1b[2Jb\x1b]52;c;eA==\x07\u{9b}2J\x1bPq\x1b\\\x08\u{202e}\x7f";
        for (split, _) in text.char_indices() {
            let shown = prose(&text[..split]) + prose(&text[split..]);
            assert!(shown.chars().all(|c| c.is_ascii_graphic()), "{shown:?}");
        }
    }

    #[test]
    fn exact_hides_nothing() {
        let command = "ls \x1b]; rm x\x07\n\u{200b}";
        assert_eq!(exact(command), r"ls \u{1b}]; rm x\u{7}\n\u{200b}");
    }
}
