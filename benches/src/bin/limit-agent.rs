//! The limit: an "agent" that parses no JSON and writes prepared bytes with blocking calls.
//! It works only with a driver that puts the prompt's text last, and says nothing useful.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Result, Write};
use std::os::fd::AsFd;

const SESSION: &str = "00000000-0000-0000-0000-000000000000";

fn main() -> Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, std::io::stdin().lock());
    let stdout = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    let mut output = BufWriter::with_capacity(1 << 16, stdout);
    let head = format!(
        r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"{SESSION}","update":{{"sessionUpdate":"agent_message_chunk","content":{{"type":"text","text":""#
    );
    let (head, tail) = (head.as_bytes(), b"\"}}}}\n".as_slice());

    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        let result = match text(&line) {
            Some(text) => {
                if let Some((count, size)) = stream(text) {
                    let chunk = [head, &b"x".repeat(size), tail].concat();
                    (0..count).try_for_each(|_| output.write_all(&chunk))?;
                } else {
                    [head, text, tail]
                        .iter()
                        .try_for_each(|part| output.write_all(part))?;
                }
                r#"{"stopReason":"end_turn"}"#.to_owned()
            }
            None => format!(r#"{{"protocolVersion":1,"sessionId":"{SESSION}"}}"#),
        };
        let id = String::from_utf8_lossy(id(&line).unwrap_or(b"null"));
        writeln!(output, r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)?;
        output.flush()?;
        line.clear();
    }
    Ok(())
}

fn after<'a>(line: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    Some(line[memchr::memmem::find(line, key)? + key.len()..].trim_ascii_start())
}

fn id(line: &[u8]) -> Option<&[u8]> {
    after(line, br#""id":"#)?.split(|&byte| byte == b',').next()
}

/// The prompt's text, still escaped.
fn text(line: &[u8]) -> Option<&[u8]> {
    let quoted = after(line, br#""text":"#)?;
    quoted.get(1..memchr::memrchr(b'"', quoted)?)
}

fn stream(text: &[u8]) -> Option<(usize, usize)> {
    let (count, size) = str::from_utf8(text.strip_prefix(b"/stream ")?)
        .ok()?
        .split_once(' ')?;
    count.parse().ok().zip(size.parse().ok())
}
