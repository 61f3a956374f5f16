//! The version of the protocol.

use std::fmt;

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

transparent!(ProtocolVersion);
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
