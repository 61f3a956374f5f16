//! From a handler's context back to the connection.

use acp_types::v1;

use super::agent::Owner;
use crate::event::event;
use crate::scope::TerminalNews;
use crate::sync::lock;
use crate::tail;
use crate::{AgentConnection, Context, Session};

impl Context {
    /// The connection, unless the app has dropped it.
    ///
    /// The handle keeps the agent alive, so do not store it in the handler.
    pub fn agent(&self) -> Option<AgentConnection> {
        let owner = self.scope.origin.owner.upgrade()?;
        owner.downcast::<Owner>().ok().map(AgentConnection::new)
    }

    /// The session, if it is open and no subagent.
    ///
    /// The handle keeps the agent alive, so do not store it in the handler.
    pub fn session(&self) -> Option<Session> {
        self.agent()?.session(self.session_id()?)
    }

    /// For an implementation of [`Terminals`](crate::Terminals): makes what a command has written
    /// an [`Event::TerminalOutput`](crate::Event::TerminalOutput), and so part of its tool call.
    ///
    /// It never waits. Output that comes faster than the app takes events is joined, and cut to its
    /// last 64 KiB.
    pub fn report_terminal_output(&self, id: &v1::TerminalId, output: &str) {
        self.report_terminal(id, |news| {
            news.truncated |= tail::append(&mut news.output, output);
        });
    }

    /// Like [`report_terminal_output`](Self::report_terminal_output), for the command's end.
    pub fn report_terminal_exit(&self, id: &v1::TerminalId, status: v1::TerminalExitStatus) {
        self.report_terminal(id, |news| news.exit_status = Some(status));
    }

    fn report_terminal(&self, id: &v1::TerminalId, add: impl FnOnce(&mut TerminalNews)) {
        let (Some(session_id), Some(_)) = (self.session_id(), self.agent_name()) else {
            return;
        };
        let Some(agent) = self.agent() else {
            return;
        };
        {
            let mut unsent = lock(&self.scope.terminal_news);
            if let Some(news) = unsent.get_mut(id) {
                return add(news);
            }
            add(unsent.entry(id.clone()).or_default());
        }
        let (cx, session_id, terminal_id) = (self.clone(), session_id.clone(), id.clone());
        agent.connection().call_app(Box::new(move |client| {
            // Taken only now, so that one event has all that came while it waited.
            let news = lock(&cx.scope.terminal_news).remove(&terminal_id);
            let TerminalNews {
                output,
                truncated,
                exit_status,
            } = news.unwrap_or_default();
            let size = output.len();
            let event = event!(
                cx.scope,
                TerminalOutput {
                    session_id,
                    terminal_id,
                    output,
                    truncated,
                    exit_status,
                }
            );
            client.event(cx.sized(size), event)
        }));
    }
}
