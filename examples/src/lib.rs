//! Example agents and a terminal client. The programs are in `src/bin`.
//!
//! This library exists to compile the manual's code as doctests.

#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/agents.md")]
    struct Agents;
    #[doc = include_str!("../../docs/sharing.md")]
    struct Sharing;
    #[doc = include_str!("../../docs/clients.md")]
    struct Clients;
    #[doc = include_str!("../../docs/ui.md")]
    struct Ui;
    #[doc = include_str!("../../docs/local.md")]
    struct Local;
    #[doc = include_str!("../../docs/conformance.md")]
    struct Conformance;
    #[doc = include_str!("../../docs/remote.md")]
    struct Remote;
    #[cfg(all(feature = "app-tools", feature = "llm"))]
    #[doc = include_str!("../../docs/mcp.md")]
    struct Mcp;
}
