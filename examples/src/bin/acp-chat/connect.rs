//! Starting or dialling the agent, with what this client offers it.

use std::sync::Arc;
use std::time::Duration;

use acp_client::{AgentConnection, Connector, EventSender, Limits, LocalFiles, v1};

use crate::Failure;
use crate::args::{Args, Target};
use crate::host::Host;
use crate::keyboard::Keyboard;
use crate::permission::Otherwise;
use crate::screen::FAINT;
use crate::terminals::GuardedTerminals;
use crate::view::AGENT;
use crate::writes::GuardedFiles;

pub(crate) struct Connection {
    pub(crate) agent: AgentConnection,
    terminals: Arc<GuardedTerminals>,
}

impl Connection {
    pub(crate) async fn open(
        args: &Args,
        target: Target,
        client: EventSender,
        host: Arc<Host>,
    ) -> Result<Self, Failure> {
        let info = v1::Implementation::new("acp-chat", env!("CARGO_PKG_VERSION"));
        let mut limits = Limits::default();
        // Updates wait only for whoever reads our output, and a pager may take any time.
        limits.peer.stall = Duration::MAX;
        let mut connector = Connector::new(info, client.clone())
            .report_as(AGENT)
            .limits(limits)
            .notices()
            .compaction()
            .plan_updates()
            .boolean_options()
            .subagents();

        let terminals = Arc::new(GuardedTerminals::new(host.clone()));
        connector = match (host.permissions.otherwise, &host.permissions.policy) {
            (Otherwise::Deny, None) => connector.file_system(LocalFiles::new().read_only()),
            _ => connector
                .file_system(GuardedFiles::new(host.clone()))
                .terminals(terminals.clone()),
        };
        if Keyboard::is_attended() {
            connector = connector
                .form_elicitation(client.clone())
                .url_elicitation(client)
                .terminal_auth(|mut login| async move {
                    tokio::task::spawn_blocking(move || login.status()).await?
                });
        }
        if args.verbose {
            let screen = host.screen.clone();
            connector = connector.on_stderr(move |line| {
                // A log cannot be made to wait, so it is what gives way to a slow reader.
                if !screen.is_behind() {
                    screen.block(FAINT, "agent: ", line);
                }
            });
        }
        let agent = match target {
            Target::Command(entry) => connector.spawn(entry).await?,
            Target::Url(remote) => connector.connect_with(move || remote.connect()).await?,
        };
        Ok(Self { agent, terminals })
    }

    /// Returns when every process that the chat started has gone.
    pub(crate) async fn close(self) {
        self.agent.close().await;
        self.terminals.local.close().await;
    }
}
