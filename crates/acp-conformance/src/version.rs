//! The versions of the protocol, and the names in which they differ.
//!
//! The monitor and the probes are written in the words of version 1. This is the dictionary for
//! what version 2 only renames. What it does differently has files of its own.

use crate::Side;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Version {
    /// The stable protocol
    #[default]
    #[value(name = "1", alias = "v1")]
    V1,
    /// The preview, which may still change
    #[value(name = "2", alias = "v2")]
    V2,
}

/// Where a version keeps a capability.
pub(crate) enum Capability {
    /// At this dotted path in the params or result of `initialize`.
    At(String),
    /// Nowhere, since every peer has it, or none.
    Fixed(bool),
}

/// How each group of an agent's capabilities begins in version 1, and in version 2.
pub(crate) const CAPABILITY_GROUPS: [(&str, &str); 3] = [
    ("sessionCapabilities.", "session."),
    ("promptCapabilities.", "session.prompt."),
    ("mcpCapabilities.", "session.mcp."),
];

/// The methods that only version 1 has, and those that only version 2 has.
const OWN_METHODS: [&[&str]; 2] = [
    &[
        "authenticate",
        "fs/read_text_file",
        "fs/write_text_file",
        "logout",
        "session/load",
        "session/set_mode",
        "terminal/create",
        "terminal/kill",
        "terminal/output",
        "terminal/release",
        "terminal/wait_for_exit",
    ],
    &[
        "auth/login",
        "auth/logout",
        "terminal/cancel",
        "tool_call/cancel",
    ],
];

/// The same for kinds of update.
const OWN_UPDATES: [&[&str]; 2] = [
    &["current_mode_update", "plan", "tool_call"],
    &[
        "agent_message",
        "agent_thought",
        "replay_complete",
        "state_update",
        "terminal_output_chunk",
        "terminal_update",
        "tool_call_content_chunk",
        "user_message",
    ],
];

impl Version {
    pub(crate) fn from_number(number: u64) -> Option<Self> {
        [Self::V1, Self::V2]
            .into_iter()
            .find(|version| u64::from(version.number()) == number)
    }

    pub(crate) fn number(self) -> u16 {
        self as u16 + 1
    }

    pub(crate) fn is_v2(self) -> bool {
        self == Self::V2
    }

    pub(crate) fn other(self) -> Self {
        self.pick(Self::V2, Self::V1)
    }

    pub(crate) fn pick<T>(self, in_v1: T, in_v2: T) -> T {
        match self {
            Self::V1 => in_v1,
            Self::V2 => in_v2,
        }
    }

    /// Whether this version has the method, and the other one does not.
    pub(crate) fn owns_method(self, method: &str) -> bool {
        OWN_METHODS[self as usize].contains(&method)
    }

    pub(crate) fn owns_update(self, kind: &str) -> bool {
        OWN_UPDATES[self as usize].contains(&kind)
    }

    /// This version's name for a method of version 1.
    pub(crate) fn method(self, name: &str) -> &str {
        match (self, name) {
            (Self::V2, "authenticate") => "auth/login",
            (Self::V2, "logout") => "auth/logout",
            (Self::V2, "session/load") => "session/resume",
            _ => name,
        }
    }

    /// This version's id for a rule of version 1.
    pub(crate) fn rule_id(self, id: &str) -> &str {
        match (self, id) {
            (Self::V2, "load.works") => "resume.works",
            (Self::V2, "load.replay" | "load.replay-first") => "replay.history",
            (Self::V2, "load.same-cwd") => "resume.same-cwd",
            _ => id,
        }
    }

    /// The key of a side's name and version in `initialize`.
    pub(crate) fn info_key(self, side: Side) -> &'static str {
        match side {
            Side::Agent => self.pick("agentInfo", "info"),
            Side::Client => self.pick("clientInfo", "info"),
        }
    }

    /// The key of a config option's id.
    pub(crate) fn option_key(self) -> &'static str {
        self.pick("id", "configId")
    }

    /// The key of a sign-in method's id.
    pub(crate) fn sign_in_key(self) -> &'static str {
        self.pick("id", "methodId")
    }

    /// Where `side` advertises what version 1 calls `name`. A name of version 2 stays as it is.
    pub(crate) fn capability(self, side: Side, name: &str) -> Capability {
        if self == Self::V1 {
            return match name {
                "mcpCapabilities.stdio" => Capability::Fixed(true),
                _ => Capability::At(format!("{side}Capabilities.{name}")),
            };
        }
        let (group, _) = name.split_once('.').unwrap_or((name, ""));
        let name = match (side, group, name) {
            (Side::Client, "fs" | "terminal", _) => return Capability::Fixed(false),
            (Side::Client, "plan" | "session" | "subagents", _) => return Capability::Fixed(true),
            (_, _, "auth.logout") => return Capability::At("authMethods".into()),
            (
                _,
                _,
                "loadSession"
                | "sessionCapabilities.close"
                | "sessionCapabilities.list"
                | "sessionCapabilities.resume",
            ) => "session".to_owned(),
            _ => CAPABILITY_GROUPS
                .iter()
                .fold(name.to_owned(), |name, (old, new)| name.replace(old, new)),
        };
        Capability::At(format!("capabilities.{name}"))
    }
}
