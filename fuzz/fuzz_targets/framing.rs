//! Where the reads fall changes nothing, and the lines are those of a plain split.
#![no_main]

use acp_fuzz::{exchange, line_limit};

libfuzzer_sys::fuzz_target!(|input: (u8, [u8; 8], &[u8])| {
    let (limit, sizes, bytes) = (usize::from(input.0), input.1, input.2);
    let mut rest = bytes;
    let pieces = sizes.into_iter().cycle().map_while(|size| {
        let piece = rest.split_off(..rest.len().min(usize::from(size) + 1))?;
        (!piece.is_empty()).then_some(piece)
    });
    let in_pieces = exchange(line_limit(limit), pieces);
    assert_eq!(in_pieces, exchange(line_limit(limit), [bytes]));

    let lines = bytes.split_inclusive(|&byte| byte == b'\n').map(|line| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        line.strip_suffix(b"\r").unwrap_or(line)
    });
    assert_eq!(
        in_pieces.read,
        Vec::from_iter(lines.filter(|line| line.len() <= limit))
    );
});
