//! The commands that run subagents.

use std::time::Duration;

use acp_agent::v1::{self, StopReason, ToolKind};
use acp_agent::{Error, ErrorKind, Result, SubagentHandle, Turn};

use super::agent::{MODELS, select};
use super::script::{Script, excuse};
use super::tools::terminal;

impl Script<'_> {
    pub(super) async fn subagents(&self) -> Result<()> {
        for (title, cancellable) in [("Tester", true), ("Reviewer", false)] {
            let child = self.announce(title, cancellable).await?;
            self.delegate(title, &child, |turn| self.work(turn)).await?;
            self.report_back(&child).await?;
        }
        let child = self.announce("Saboteur", false).await?;
        let fail = |_| async { Err(Error::failed("This subagent always fails")) };
        self.delegate("Saboteur", &child, fail).await
    }

    pub(super) async fn waiting_subagent(&self) -> Result<()> {
        let child = self.announce("Sleeper", true).await?;
        self.delegate("Sleeper", &child, |turn| async move {
            turn.say("Waiting to be cancelled.\n").await?;
            turn.cancelled().await;
            Ok(StopReason::Cancelled)
        })
        .await
    }

    async fn announce(&self, title: &str, cancellable: bool) -> Result<SubagentHandle> {
        let session = self.turn.session();
        let id = format!("{}-{}", session.id(), self.id("agent"));
        let mut capabilities = v1::SubagentSessionCapabilities::new();
        capabilities.cancel = cancellable.then(v1::SessionCancelCapabilities::new);
        let announcement = v1::SubagentUpdate::new(id)
            .title(title)
            .cwd(session.cwd().to_owned())
            .capabilities(capabilities);
        let child = session.subagent(announcement).await?;
        let model = select("model", "Model", &MODELS);
        child.session().set_config_options([model]).await?;
        Ok(child)
    }

    /// Shows the delegation as a tool call that points at the child.
    async fn delegate<F>(
        &self,
        title: &str,
        child: &SubagentHandle,
        work: impl FnOnce(Turn) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<StopReason>>,
    {
        let call = self.call("delegate", ToolKind::Other, format!("Ask the {title}"));
        let mut tool = self.turn.tool_call(call).await?;
        let reference = v1::SessionReference::new(child.session().id());
        tool.add(reference).await?;
        tool.start().await?;
        let outcome = match self.turn.delegate(child, "Check the project.", work).await {
            Ok(StopReason::EndTurn) => tool.complete().await.map(|()| "finished"),
            Ok(_) => tool.fail("Cancelled").await.map(|()| "was cancelled"),
            Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
            Err(error) => tool.fail(error.to_string()).await.map(|()| "failed"),
        };
        self.line(format!("The {title} {}.", outcome?)).await
    }

    async fn work(&self, turn: Turn) -> Result<StopReason> {
        let command = "echo checked";
        let check = async {
            let call = self.call("shell", ToolKind::Execute, command.into());
            let mut tool = turn.tool_call(call).await?;
            if !self.permit(&mut tool).await? {
                return tool.fail("Not allowed").await;
            }
            if turn.session().client().capabilities().terminal {
                let terminal = terminal(&turn, command).await?;
                tool.add(&terminal).await?;
                terminal.run(Duration::from_secs(60)).await?;
            }
            tool.complete().await?;
            turn.say("The project is fine.\n").await
        };
        excuse(&turn, check.await).await?;
        Ok(StopReason::EndTurn)
    }

    /// Streams a message from the child into the parent's transcript.
    async fn report_back(&self, child: &SubagentHandle) -> Result<()> {
        let id = self.id("message");
        let message = v1::SessionMessage::new(&*id)
            .sender_session_id(child.session().id().clone())
            .recipient_session_id(self.turn.session().id().clone());
        self.turn.update(message).await?;
        for text in ["Nothing more ", "to report."] {
            let chunk = v1::SessionMessageChunk::new(&*id, text);
            self.turn.update(chunk).await?;
        }
        Ok(())
    }
}
