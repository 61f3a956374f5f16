//! The commands that talk, report, or ask the user something.

use std::time::Duration;

use acp_agent::v1::{self, NoticeSeverity, PlanEntryPriority, PlanEntryStatus};
use acp_agent::{Elicitation, Error, Result};

use super::agent::{Echo, MODELS, Note, options};
use super::script::Script;

/// A PNG of one pixel.
const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg==";
const MAX_CHUNK: usize = 16 << 20;

impl Script<'_> {
    pub(super) async fn greet(&self, prompt: &[v1::ContentBlock]) -> Result<()> {
        let session = self.turn.session();
        if session.is_enabled("thoughts") {
            self.turn.think("The user wants an edit.").await?;
        }
        let kinds: Vec<_> = prompt.iter().map(v1::ContentBlock::tag).collect();
        let (number, kinds) = (self.number, kinds.join(", "));
        let mut text = format!("Hello from the mock agent. This is turn {number} ({kinds}).\n");
        if session.selected("tone").is_some_and(|tone| tone == "loud") {
            text = text.to_uppercase();
        }
        for word in text.split_inclusive(' ') {
            self.turn.say(word).await?;
        }
        Ok(())
    }

    pub(super) async fn stream(&self, arguments: &str) -> Result<()> {
        let mut numbers = arguments.split_whitespace().map(str::parse);
        let (count, size) = (numbers.next(), numbers.next());
        let (Ok(count), Ok(size @ ..=MAX_CHUNK)) = (count.unwrap_or(Ok(10)), size.unwrap_or(Ok(8)))
        else {
            let message = "Use /stream with a count, and a size of at most 16 MiB in bytes";
            return Err(Error::invalid_params(message));
        };
        let chunk = "x".repeat(size);
        for _ in 0..count {
            self.turn.say(&chunk).await?;
        }
        Ok(())
    }

    pub(super) async fn slow(&self) -> Result<()> {
        for number in 1u64.. {
            self.turn.say(format!("{number} ")).await?;
            let pause = tokio::time::sleep(Duration::from_millis(100));
            self.turn.until_cancelled(pause).await?;
        }
        Ok(())
    }

    pub(super) async fn wait(&self) -> Result<()> {
        self.line("Waiting to be cancelled.").await?;
        self.turn.cancelled().await;
        Ok(())
    }

    pub(super) async fn think(&self) -> Result<()> {
        self.turn.think("Six times seven...").await?;
        self.line("It is 42.").await
    }

    pub(super) async fn snapshots(&self) -> Result<()> {
        for (key, text) in [("a", "o"), ("a", "ok"), ("a", "ok 🚀\n"), ("b", "done\n")] {
            self.turn.say_snapshot(key, text).await?;
        }
        Ok(())
    }

    pub(super) async fn image(&self) -> Result<()> {
        let image = v1::ImageContent::new(PIXEL, "image/png");
        let update = v1::SessionUpdate::agent_message(image);
        self.turn.update(update).await
    }

    pub(super) async fn plan(&self) -> Result<()> {
        use PlanEntryStatus::{Completed, InProgress, Pending};
        for (look, edit) in [(InProgress, Pending), (Completed, InProgress)] {
            let entries = [
                v1::PlanEntry::new("Look around", PlanEntryPriority::High, look),
                v1::PlanEntry::new("Make the edit", PlanEntryPriority::Medium, edit),
            ];
            self.turn.update(v1::Plan::new(entries)).await?;
        }
        if self.turn.session().client().capabilities().plan.is_some() {
            let id = self.id("plan");
            let draft = v1::PlanMarkdown::new(&*id, "# Draft\n\nRewrite everything.");
            let draft = v1::PlanUpdate::new(draft.path("plan.md"));
            self.turn.update(draft).await?;
            self.turn.update(v1::PlanRemoved::new(id)).await?;
        }
        self.line("That is the plan.").await
    }

    pub(super) async fn usage(&self) -> Result<()> {
        let cost = v1::Cost::new(self.number as f64 / 100.0, "USD");
        let usage = v1::UsageUpdate::new(self.number * 100, 200_000u64).cost(cost);
        self.turn.update(usage).await?;
        self.line("Reported the usage.").await
    }

    pub(super) async fn title(&self, title: Option<&str>) -> Result<()> {
        let title = title.unwrap_or("A mock session");
        let info = v1::SessionInfoUpdate::new().title(title);
        self.turn.update(info).await?;
        self.line("Renamed the session.").await
    }

    pub(super) async fn later(&self) -> Result<()> {
        let turn = self.turn.clone();
        tokio::spawn(async move {
            turn.cancelled().await;
            let info = v1::SessionInfoUpdate::new().title("Renamed between turns");
            turn.session().update(info).await
        });
        self.line("A new title will follow.").await
    }

    pub(super) async fn notice(&self) -> Result<()> {
        let warning = v1::Notice::new(NoticeSeverity::Warning, "This agent is a mock");
        let warning = warning.description("Nothing it says is true.");
        self.turn.update(warning).await?;
        let private = v1::Notice::new("_mock", "A notice of a private severity");
        self.turn.update(private).await?;
        self.line("Sent two notices.").await
    }

    pub(super) async fn compact(&self) -> Result<()> {
        let compaction = self.turn.compaction().await?;
        compaction.summarize("The user and the mock ").await?;
        compaction.summarize("had a talk.").await?;
        compaction.complete().await?;
        self.line("Compacted the context.").await
    }

    pub(super) async fn form(&self) -> Result<()> {
        let name = v1::StringPropertySchema::new().title("Name");
        let form = v1::ElicitationSchema::new().required_property("name", name);
        let question = Elicitation::form("What is your name?", form);
        let name: String = self.turn.elicit(question).await?.field("name")?;
        self.line(format!("Hello, {name}.")).await
    }

    pub(super) async fn url(&self) -> Result<()> {
        let question = Elicitation::url("Connect your account", "https://example.com/connect");
        self.turn.elicit(question).await?.complete().await?;
        self.line("Connected the account.").await
    }

    pub(super) async fn mode(&self, mode: Option<&str>) -> Result<()> {
        let session = self.turn.session();
        if let Some(mode) = mode {
            let unknown = |_| Error::invalid_params("Use /mode with ask, auto or plan");
            session.set_mode(mode).await.map_err(unknown)?;
        }
        let mode = session.mode().map(|mode| mode.to_string());
        let mode = mode.unwrap_or_default();
        self.line(format!("The mode is {mode}.")).await
    }

    /// Changes the mode and changes it back, so that the user's choice stands.
    pub(super) async fn visit_plan_mode(&self) -> Result<()> {
        let session = self.turn.session();
        let chosen = session.mode().unwrap_or_else(|| "plan".into());
        session.set_mode("plan").await?;
        session.set_mode(chosen).await
    }

    pub(super) async fn models(&self) -> Result<()> {
        let session = self.turn.session();
        let [longer, ..] = options(&MODELS);
        let mut list = session.config_options();
        for model in list.iter_mut().filter(|option| option.id == longer.id) {
            let mut longer = longer.clone();
            if model.current_value().is_some_and(|it| longer.set(it)) {
                *model = longer;
            }
        }
        session.set_config_options(list).await?;
        self.line("Listed one more model.").await
    }

    pub(super) async fn setup(&self) -> Result<()> {
        let session = self.turn.session();
        let cwd = session.cwd().display();
        self.line(format!("- cwd: {cwd}")).await?;
        for folder in session.additional_directories() {
            self.line(format!("- folder: {}", folder.display())).await?;
        }
        if let Some(prompt) = &self.session.system_prompt {
            let text: String = prompt.content.iter().filter_map(|b| b.as_text()).collect();
            let mode = prompt.mode.as_str();
            self.line(format!("- system prompt ({mode}): {text}"))
                .await?;
        }
        for option in session.config_options() {
            let id = option.id.as_str();
            let value = session.selected(id).map(|value| value.to_string());
            let value = value.unwrap_or_else(|| session.is_enabled(id).to_string());
            self.line(format!("- {id}: {value}")).await?;
        }
        Ok(())
    }

    pub(super) async fn mcp(&self) -> Result<()> {
        let reports = self.session.servers.reports();
        let reports = self.turn.until_cancelled(reports).await?;
        self.line(format!("MCP servers: {}", reports.len())).await?;
        for report in reports {
            self.line(format!("- {report}")).await?;
        }
        Ok(())
    }

    pub(super) async fn extension(&self) -> Result<()> {
        let trace = format!("00-{:032x}-{:016x}-01", self.number, self.number);
        let meta = v1::Meta::from_iter([("traceparent".into(), trace.into())]);
        let update = v1::SessionUpdate::agent_message("Calling the client's extensions.\n");
        self.turn.update_with_meta(update, meta).await?;

        let client = self.turn.session().client();
        let params = v1::Meta::from_iter([("text".into(), "hello".into())]);
        client.notify(Note(params.clone())).await?;
        let echo = self.turn.until_cancelled(client.request(Echo(params)));
        let echo = serde_json::Value::from(echo.await??);
        self.line(format!("The client answered {echo}.")).await
    }

    pub(super) fn expire(&self) -> Result<()> {
        self.mock.forget_credentials()?;
        Err(Error::auth_required("The token has expired; sign in again"))
    }
}
