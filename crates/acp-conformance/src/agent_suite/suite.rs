//! The agent suite as a library.

use std::{path::PathBuf, process::Command, time::Duration};

use acp_peer::Transport;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{
    driver::{self, Silent},
    target::Target,
};
use crate::{
    Error, Report, Result, Side,
    report::{Criteria, Subject},
    rules::Selection,
    schema::Schema,
    version::Version,
};

pub(super) const PLAIN_PROMPT: &str = "Reply with the one word OK. Use no tools.";
pub(super) const BUSY_PROMPT: &str =
    "Count from one to five hundred in words, one number a line. Use no tools.";
pub(super) const TOOL_PROMPT: &str = "Run the shell command `touch made.txt` in the working directory, \
     asking for permission if you need it. Try once, even if it was refused before, then stop.";
pub(super) const MAX_PROMPTS: usize = 100;
pub(super) const TIMEOUT_SECONDS: f64 = 30.0;
pub(super) const TURN_TIMEOUT_SECONDS: f64 = 120.0;
pub(super) const QUIET_SECONDS: f64 = 0.25;

/// How the suite treats an agent. Each field has a setter on [`AgentSuite`] and a flag.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) plain_prompt: String,
    pub(super) busy_prompt: String,
    pub(super) tool_prompt: String,
    pub(super) elicit_prompt: Option<String>,
    pub(super) subagent_prompt: Option<String>,
    pub(super) feature_prompts: Vec<String>,
    pub(super) max_prompts: usize,
    pub(super) auth_method: Option<String>,
    pub(super) logout: bool,
    pub(super) fixtures: Vec<PathBuf>,
    pub(super) timeout: Duration,
    pub(super) turn_timeout: Duration,
    pub(super) quiet_period: Duration,
}

impl Settings {
    /// How long to wait for what an agent may never do, such as answering a broken line.
    pub(super) fn patience(&self) -> Duration {
        self.timeout / 6
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            plain_prompt: PLAIN_PROMPT.into(),
            busy_prompt: BUSY_PROMPT.into(),
            tool_prompt: TOOL_PROMPT.into(),
            elicit_prompt: None,
            subagent_prompt: None,
            feature_prompts: Vec::new(),
            max_prompts: MAX_PROMPTS,
            auth_method: None,
            logout: false,
            fixtures: Vec::new(),
            timeout: Duration::from_secs_f64(TIMEOUT_SECONDS),
            turn_timeout: Duration::from_secs_f64(TURN_TIMEOUT_SECONDS),
            quiet_period: Duration::from_secs_f64(QUIET_SECONDS),
        }
    }
}

/// Tests an agent, as `acp-conformance agent` does.
///
/// The suite starts the agent several times, one instance after another, so it takes a function
/// that starts one. It needs a tokio runtime with I/O and time.
///
/// ```no_run
/// use acp_conformance::{AgentSuite, Verdict};
///
/// # async fn test() -> acp_conformance::Result<()> {
/// let report = AgentSuite::command(|| std::process::Command::new("my-agent"))
///     .busy_prompt("Write a long story.")
///     .run()
///     .await?;
/// assert_eq!(report.verdict(), Verdict::Conformant, "{report}");
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use = "nothing is tested until `run` is awaited"]
pub struct AgentSuite {
    target: Target,
    settings: Settings,
    only: Vec<String>,
    strict: bool,
    protocol: u16,
}

impl AgentSuite {
    /// Tests the program that `command` describes, over its standard input and output.
    pub fn command(command: impl FnMut() -> Command + Send + 'static) -> Self {
        Self::new(Target::command(command))
    }

    /// Tests an agent in this process. `serve` runs one instance on the transport that it is
    /// given, as a task of its own, until the transport ends.
    pub fn in_process<F>(serve: impl FnMut(Transport) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Send> + Send + 'static,
    {
        Self::new(Target::in_process(serve))
    }

    /// Tests whatever is behind the streams that `connect` opens: the agent's output, then its
    /// input. The suite shuts the second down to end a connection.
    pub fn streams<R, W>(connect: impl FnMut() -> (R, W) + Send + 'static) -> Self
    where
        R: AsyncRead + Send + 'static,
        W: AsyncWrite + Send + 'static,
    {
        Self::new(Target::streams(connect))
    }

    fn new(target: Target) -> Self {
        Self {
            target,
            settings: Settings::default(),
            only: Vec::new(),
            strict: false,
            protocol: 1,
        }
    }

    /// The version of the protocol to speak: 1 by default, or 2, which is a preview.
    pub fn protocol(mut self, version: u16) -> Self {
        self.protocol = version;
        self
    }

    /// A prompt that gets a short answer and needs no tool.
    pub fn plain_prompt(mut self, text: impl Into<String>) -> Self {
        self.settings.plain_prompt = text.into();
        self
    }

    /// A prompt that keeps the agent busy until it is cancelled.
    pub fn busy_prompt(mut self, text: impl Into<String>) -> Self {
        self.settings.busy_prompt = text.into();
        self
    }

    /// A prompt that makes the agent ask for permission. The suite grants it in several turns, so
    /// what it asks for must be harmless.
    pub fn tool_prompt(mut self, text: impl Into<String>) -> Self {
        self.settings.tool_prompt = text.into();
        self
    }

    /// A prompt that makes the agent show a form, and say back the text that was entered.
    pub fn elicit_prompt(mut self, text: impl Into<String>) -> Self {
        self.settings.elicit_prompt = Some(text.into());
        self
    }

    /// A prompt that starts subagents which ask for permission.
    pub fn subagent_prompt(mut self, text: impl Into<String>) -> Self {
        self.settings.subagent_prompt = Some(text.into());
        self
    }

    /// Adds a prompt that shows off a feature, such as plans or terminals. It is sent as a client
    /// that offers everything, as one that offers a part and as one that offers nothing, with
    /// permission granted.
    pub fn feature_prompt(mut self, text: impl Into<String>) -> Self {
        self.settings.feature_prompts.push(text.into());
        self
    }

    /// The most prompts to send, 100 by default. Rules that would need more are not exercised.
    pub fn max_prompts(mut self, count: usize) -> Self {
        self.settings.max_prompts = count;
        self
    }

    /// Signs in with the method of this id. Without one the suite never calls `authenticate`.
    pub fn auth_method(mut self, id: impl Into<String>) -> Self {
        self.settings.auth_method = Some(id.into());
        self
    }

    /// Whether to test `logout`, which signs the agent's user out. Off by default.
    pub fn logout(mut self, logout: bool) -> Self {
        self.settings.logout = logout;
        self
    }

    /// Adds a folder of fixture files to replay beside those derived from the schema.
    pub fn fixtures(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.fixtures.push(folder.into());
        self
    }

    /// How long the agent may take to start, to answer a request or to end a cancelled turn:
    /// 30 seconds by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// How long a turn may take: 2 minutes by default.
    pub fn turn_timeout(mut self, timeout: Duration) -> Self {
        self.settings.turn_timeout = timeout;
        self
    }

    /// How long to go on listening for a message that must not come: 250 ms by default.
    pub fn quiet_period(mut self, period: Duration) -> Self {
        self.settings.quiet_period = period;
        self
    }

    /// Adds a glob of rule ids, such as `cancel.*`. With any, only those rules are judged.
    pub fn only(mut self, glob: impl Into<String>) -> Self {
        self.only.push(glob.into());
        self
    }

    /// Whether a warning makes the agent nonconformant too. Off by default.
    pub fn strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Runs the suite. Dropping the future ends the agent and removes the temporary folder.
    ///
    /// # Errors
    ///
    /// If the agent cannot be started, a glob matches no rule, none of the chosen rules is checked,
    /// a fixture file cannot be read, or the agent does not list the sign-in method. An agent's
    /// faults are in the [`Report`].
    pub async fn run(self) -> Result<Report> {
        let version = Version::from_number(self.protocol.into()).ok_or_else(|| {
            Error::usage(format!(
                "there is no protocol version {}; choose 1 or 2",
                self.protocol
            ))
        })?;
        let criteria = Criteria {
            version,
            schema: Schema::official(version),
            only: Selection::to_judge(&self.only, Some(Side::Agent), version)?,
            strict: self.strict,
            ..Criteria::default()
        };
        let mut driver = driver::Driver::new(self.target, self.settings, &criteria)?;
        let outcome = driver.run(&mut Silent).await;
        let (name, ledger) = driver.finish().await;
        let subject = Subject {
            name,
            side: Some(Side::Agent),
            rerun: None,
        };
        outcome.map(|()| Report::new(ledger, &criteria, subject))
    }
}
