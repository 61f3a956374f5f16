//! Starting the agent, with what this client offers it.

use std::sync::Arc;
use std::time::Duration;

use acp_client::{AgentConnection, AgentEntry, Connector, Limits, LocalFiles, LocalTerminals, v1};

use crate::Failure;
use crate::args::Args;
use crate::host::Host;
use crate::keyboard::Keyboard;
use crate::permission::Policy;
use crate::screen::FAINT;
use crate::writes::GuardedFiles;

pub(crate) struct Connection {
    pub(crate) agent: AgentConnection,
    terminals: Arc<LocalTerminals>,
}

impl Connection {
    pub(crate) async fn open(
        args: &Args,
        entry: AgentEntry,
        host: Arc<Host>,
    ) -> Result<Self, Failure> {
        let info = v1::Implementation::new("acp-chat", env!("CARGO_PKG_VERSION"));
        let mut limits = Limits::default();
        // Updates wait only for whoever reads our output, and a pager may take any time.
        limits.peer.stall = Duration::MAX;
        let mut connector = Connector::new(info, host.clone())
            .limits(limits)
            .notices()
            .compaction()
            .plan_updates()
            .boolean_options()
            .subagents();

        let terminals = Arc::new(shown_terminals(&host));
        connector = match host.policy {
            Policy::Deny => connector.file_system(LocalFiles::new().read_only()),
            Policy::Allow | Policy::Ask => connector
                .file_system(GuardedFiles::new(host.clone()))
                .terminals(terminals.clone()),
        };
        if Keyboard::is_attended() {
            connector = connector
                .form_elicitation(host.clone())
                .url_elicitation(host.clone())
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
        let agent = connector.spawn(entry).await?;
        Ok(Self { agent, terminals })
    }

    /// Returns when every process that the chat started has gone.
    pub(crate) async fn close(self) {
        self.agent.close().await;
        self.terminals.close().await;
    }
}

/// Terminals whose commands and output the user sees.
fn shown_terminals(host: &Arc<Host>) -> LocalTerminals {
    let (announcer, watcher) = (host.clone(), host.clone());
    LocalTerminals::new()
        .sandbox(move |_, command| {
            announcer.view().command(&command);
            Ok(command)
        })
        .on_output(move |_, id, text| watcher.view().command_output(id, text))
}
