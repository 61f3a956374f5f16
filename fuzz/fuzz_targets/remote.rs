//! The parsers of `acp-remote`: event streams, the resuming header and the head of a message.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| acp_remote::fuzz::parsers(input));
