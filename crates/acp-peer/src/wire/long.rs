//! Spares a long request one of its two passes.
//!
//! Finding where the params end takes nearly as long as decoding them. Almost every peer writes
//! them last, so in a long line they are taken to be all the rest. Decoding checks that, since it
//! takes nothing but one whole JSON value, and if it fails the line is parsed in full after all.
//! So a long line that is no JSON gets -32700 only from a handler that reads its params.

const LONG: usize = 64 << 10;
/// How far into the line the params may begin.
const MAX_HEAD: usize = 512;
const KEY: &str = r#""params":"#;

/// What precedes the params, closed as an object, and the unchecked text after their key. The
/// first parses only if the key was at the top level.
pub(crate) fn split_at_params(line: &[u8]) -> Option<(String, &str)> {
    if line.len() < LONG {
        return None;
    }
    let at = line[..MAX_HEAD]
        .windows(KEY.len())
        .position(|key| key == KEY.as_bytes())?;
    let (head, rest) = str::from_utf8(line).ok()?.split_at(at);
    let head = head.trim_ascii_end().strip_suffix(',')?;
    Some((format!("{head}}}"), rest[KEY.len()..].strip_suffix('}')?))
}
