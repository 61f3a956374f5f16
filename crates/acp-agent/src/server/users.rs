//! Serving several users, and stopping.

use std::io;
use std::time::Duration;

use acp_peer::Transport;

use super::Server;
use crate::Agent;

/// Users. A server and its clones have the same ones.
impl<A: Agent> Server<A> {
    /// Like [`serve`](Self::serve), for a user whom the caller has authenticated.
    ///
    /// To one user, another's sessions do not exist, open or stored. That separates sessions, not
    /// files or processes: confining a session's `cwd` and the URLs of its MCP servers is up to the
    /// agent, and [`has_credentials`](crate::Authenticate::has_credentials) and `logout` are common
    /// to all users. An agent that loads and lists sessions itself must go by
    /// [`ClientConnection::user`](crate::ClientConnection::user).
    ///
    /// A stdio MCP server is a command that the agent runs, so a named user's are left out of the
    /// setup, unless [`allow_stdio_mcp_for_users`](Self::allow_stdio_mcp_for_users) was called.
    pub async fn serve_as(self, user: impl Into<String>, transport: Transport) -> io::Result<()> {
        let user = Some(user.into().into());
        self.service.serve(user, transport).await
    }

    /// Gives the agent the stdio MCP servers of named users too, which lets each of them run any
    /// command as this process.
    pub fn allow_stdio_mcp_for_users(mut self) -> Self {
        self.routes().accepts.users_mcp_stdio = true;
        self
    }

    /// Cancels a user's turns, closes the user's sessions and connections, and waits for that. What
    /// is stored stays. To keep the user out, refuse the next connection.
    pub async fn end_user(&self, user: &str) {
        self.service.host.end_user(user).await;
    }

    /// Refuses new connections, sessions and turns, and lets the turns under way end for up to
    /// `grace`. Then cancels the rest, closes every session and connection, and waits for that.
    pub async fn shutdown(&self, grace: Duration) {
        self.service.host.shutdown(grace).await;
    }
}
