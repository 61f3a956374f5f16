//! The version of the protocol.

use std::fmt;

use crate::wire::{Input, Outcome};

/// A major version of the protocol. Everything smaller is negotiated through capabilities.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProtocolVersion(u16);

impl ProtocolVersion {
    /// The version whose messages are in [`v1`](crate::v1).
    pub const V1: Self = Self(1);

    /// Any version, also one that this crate does not speak.
    pub const fn new(version: u16) -> Self {
        Self(version)
    }

    /// The number on the wire.
    pub const fn get(self) -> u16 {
        self.0
    }
}

/// Also reads `"1"`, `"v1"` and `"1.0"`. A date is a revision of MCP, sent by a peer that was
/// written from an MCP one and knows of no second ACP.
fn read(input: Input<'_>) -> Outcome<u16> {
    let Input::Text(text) = &input else {
        return input.parse();
    };
    let is_number = |part: &str| part.parse::<u16>().is_ok();
    if text.split('-').map(str::len).eq([4, 2, 2]) && text.split('-').all(is_number) {
        return Ok(ProtocolVersion::V1.0);
    }
    let mut parts = text.strip_prefix('v').unwrap_or(text).split('.');
    let major = parts.next().and_then(|major| major.parse().ok());
    let major = major.filter(|_| parts.all(is_number));
    major.ok_or_else(|| input.mismatch("an integer"))
}

transparent!(ProtocolVersion, read);
schema!(
    ProtocolVersion,
    ["A major version of the protocol."],
    same_as(u16)
);

impl fmt::Display for ProtocolVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}
