//! Writes the text of a chunk as a JSON string. `serde_json` looks at one byte at a time, which
//! was the largest cost of a chunk; this looks at many.

const ONES: u64 = u64::from_ne_bytes([1; 8]);

/// Adds `text`, in quotes. This is for `acp-agent`, and no part of the API.
pub fn write_string(out: &mut Vec<u8>, text: &str) {
    let mut rest = text.as_bytes();
    // Growing by steps would copy a big text several times. The spare eighth is for escapes.
    out.reserve(rest.len() + rest.len() / 8);
    out.push(b'"');
    while let Some(at) = first_special(rest) {
        out.extend_from_slice(&rest[..at]);
        match rest[at] {
            byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' => out.extend_from_slice(br"\r"),
            b'\t' => out.extend_from_slice(br"\t"),
            byte => {
                let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit & 15)];
                out.extend_from_slice(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte)]);
            }
        }
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
    out.push(b'"');
}

/// Where the first quote, backslash or control character is. No part of the API either.
#[inline]
pub fn first_special(bytes: &[u8]) -> Option<usize> {
    // Sets the top bit of each ASCII byte that is under `limit` once `flip` is flipped in it. A borrow
    // can also set it in a later byte, so only the first is to be trusted.
    let under = |word: u64, flip: u8, limit: u64| {
        (word ^ (ONES * u64::from(flip))).wrapping_sub(ONES * limit)
    };

    // The compiler turns this into a few vector instructions a block.
    let is_plain = |block: &&[u8; 16]| {
        block
            .iter()
            .fold(0, |any, byte| any | u8::from(is_special(byte)))
            == 0
    };
    let plain = 16 * bytes.as_chunks().0.iter().take_while(is_plain).count();

    let (words, tail) = bytes[plain..].as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // `is_special`, for eight bytes at once.
        let found = (under(word, 2, 0x21) | under(word, b'\\', 1)) & !word & (ONES << 7);
        if found != 0 {
            return Some(plain + index * 8 + found.trailing_zeros() as usize / 8);
        }
    }
    let at = tail.iter().position(is_special)?;
    Some(plain + words.len() * 8 + at)
}

/// Flipping 2 turns a quote into 0x20, and leaves the control characters below that.
#[inline]
fn is_special(byte: &u8) -> bool {
    ((byte ^ 2) < 0x21) | (*byte == b'\\')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_characters_at_any_place_read_back_the_same() {
        let characters = || ('\0'..='\u{a2}').chain(['\u{71c}', '\u{2028}', '🚀']);
        for (first, second) in characters().flat_map(|a| characters().map(move |b| (a, b))) {
            let place = (first as usize + second as usize) % 59;
            let text = format!(
                "{}{first}{second}{}",
                "a".repeat(place),
                "b".repeat(58 - place)
            );
            let mut json = Vec::new();
            write_string(&mut json, &text);
            assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
        }
    }
}
