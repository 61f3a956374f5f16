//! The first exchange of a connection.

use super::{AgentCapabilities, AuthMethod, ClientCapabilities};
use crate::{Meta, ProtocolVersion};

method!("initialize": InitializeRequest -> InitializeResponse);

object! {
    /// `initialize`: the client opens the connection and says what it can do.
    pub struct InitializeRequest(
        /// The newest version that the client speaks.
        protocol_version as "protocolVersion": ProtocolVersion,
    ) {
        /// What the agent may ask of the client.
        client_capabilities as "clientCapabilities": ClientCapabilities [lenient],
        /// Which program the client is.
        client_info as "clientInfo": Option<Implementation> [lenient],
    }

    /// The agent's half of the handshake.
    pub struct InitializeResponse(
        /// The client's version if the agent speaks it, or else the agent's newest.
        protocol_version as "protocolVersion": ProtocolVersion,
    ) {
        /// What the client may ask of the agent.
        agent_capabilities as "agentCapabilities": AgentCapabilities [lenient],
        /// The ways to sign in.
        auth_methods as "authMethods": Vec<AuthMethod> [lenient],
        /// Which program the agent is.
        agent_info as "agentInfo": Option<Implementation> [lenient],
    }

    /// How a program introduces itself. Nothing vouches for it, so base no trust on it.
    pub struct Implementation(
        /// A name for logs and code, such as `my-agent`.
        name: String,
        /// The program's own release, such as `1.4.0`.
        version: String,
    ) {
        /// A name to show to people.
        title: Option<String> [lenient],
    }
}
