//! Signing in and out.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::Meta;
use crate::wire::type_of;

method!("authenticate": AuthenticateRequest -> AuthenticateResponse);
method!("logout": LogoutRequest -> LogoutResponse);

id! {
    /// Names one of an agent's ways to sign in.
    pub struct AuthMethodId;
}

type Variables = BTreeMap<String, String>;

tagged_union! {
    /// A way to sign in that an agent offers.
    pub enum AuthMethod by "type" {
        /// The agent does it, when asked with `authenticate`. Written without a `type`.
        Agent(AuthMethodAgent) = "agent" if is_by_agent,
        /// The user does it in a terminal. Never passed to `authenticate`.
        Terminal(AuthMethodTerminal) = "terminal",
    }
}

fn is_by_agent(object: &Map<String, Value>) -> bool {
    matches!(type_of(object), None | Some("agent"))
}

impl AuthMethod {
    /// The method's id. Empty for an unknown kind that has none.
    pub fn id(&self) -> &str {
        match self {
            Self::Agent(method) => method.id.as_str(),
            Self::Terminal(method) => method.id.as_str(),
            Self::Unknown(method) => method.text("id"),
        }
    }

    /// The label to show. Empty for an unknown kind that has none.
    pub fn name(&self) -> &str {
        match self {
            Self::Agent(method) => &method.name,
            Self::Terminal(method) => &method.name,
            Self::Unknown(method) => method.text("name"),
        }
    }

    /// More about the method, for the user.
    pub fn description(&self) -> Option<&str> {
        match self {
            Self::Agent(method) => method.description.as_deref(),
            Self::Terminal(method) => method.description.as_deref(),
            Self::Unknown(method) => method.fields().get("description")?.as_str(),
        }
    }
}

object! {
    /// A sign-in that the agent carries out itself.
    pub struct AuthMethodAgent(
        /// What to pass to `authenticate`.
        id: AuthMethodId,
        /// The label to show.
        name: String,
    ) {
        /// More about the method, for the user.
        description: Option<String> [lenient],
    }

    /// A sign-in for which the client starts the agent's program again, in a terminal that the
    /// user can type into. It worked if that program exits with 0.
    pub struct AuthMethodTerminal(
        /// Tells this method from the agent's others.
        id: AuthMethodId,
        /// The label to show.
        name: String,
    ) {
        /// More about the method, for the user.
        description: Option<String> [lenient],
        /// Words to put after the agent's usual command line.
        args: Vec<String> [null_is_empty, omit_empty],
        /// Variables to lay over the agent's usual environment. Hidden from `Debug`.
        env: Variables [null_is_empty, secret],
    }

    /// `authenticate`: the client asks the agent to sign in.
    pub struct AuthenticateRequest(
        /// One of the methods from `initialize`.
        method_id as "methodId": AuthMethodId,
    ) {}

    /// The sign-in worked.
    pub struct AuthenticateResponse() {}

    /// `logout`: the client asks the agent to forget its sign-in.
    pub struct LogoutRequest() {}

    /// The agent is signed out.
    pub struct LogoutResponse() {}
}
