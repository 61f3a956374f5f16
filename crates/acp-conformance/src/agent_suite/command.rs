//! The commands `agent` and `demo`.

use std::{
    ffi::OsString,
    path::PathBuf,
    process::{self, ExitCode},
    time::Duration,
};

use super::{
    driver::{Driver, Progress},
    suite::{self, Settings},
    target::Target,
    url,
};
use crate::{
    Error, Report, Result, Side,
    attended::{self, interruption, seconds, variable},
    remote::Address,
    report::{ReportArgs, Rerun, Subject},
    version::Version,
};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Run the agent suite on the built-in mock agent
    Demo(Common),
    /// Test an agent
    Agent(Box<Args>),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The agent's command and its arguments
    #[arg(last = true, required_unless_present = "url", value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Test the agent at this ws, wss, http or https URL, with the token in ACP_TOKEN
    #[arg(long, value_name = "URL", conflicts_with_all = ["command", "env"])]
    url: Option<String>,
    /// Allow ws and http off loopback, where the token can be read on its way
    #[arg(long, requires = "url")]
    allow_plain_text: bool,
    /// Set a variable in the agent's environment (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Sign in with this method; without it, `authenticate` is never called
    #[arg(long, value_name = "ID")]
    auth_method: Option<String>,
    /// Test `logout` too, which signs the agent's user out
    #[arg(long)]
    logout: bool,
    /// Also replay the *.jsonl fixture files in this folder (repeatable)
    #[arg(long, value_name = "DIR")]
    fixtures: Vec<PathBuf>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    prompts: Prompts,
    #[command(flatten)]
    times: Times,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Common {
    /// The version of the protocol to speak
    #[arg(long, value_name = "VERSION", default_value = "1")]
    protocol: Version,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Prompts")]
struct Prompts {
    /// A prompt that gets a short answer
    #[arg(long, value_name = "TEXT", default_value = suite::PLAIN_PROMPT)]
    plain_prompt: String,
    /// A prompt that keeps the agent busy until it is cancelled
    #[arg(long, value_name = "TEXT", default_value = suite::BUSY_PROMPT)]
    busy_prompt: String,
    /// A prompt that makes the agent ask permission for something harmless
    #[arg(long, value_name = "TEXT", default_value = suite::TOOL_PROMPT)]
    tool_prompt: String,
    /// A prompt that makes the agent show a form and say back the text entered
    #[arg(long, value_name = "TEXT")]
    elicit_prompt: Option<String>,
    /// A prompt that starts subagents which ask for permission
    #[arg(long, value_name = "TEXT")]
    subagent_prompt: Option<String>,
    /// A prompt that uses another feature, such as plans or terminals (repeatable)
    #[arg(long, value_name = "TEXT")]
    feature_prompt: Vec<String>,
    /// Send no more prompts than this; rules that need more are not exercised
    #[arg(long, value_name = "COUNT", default_value_t = suite::MAX_PROMPTS)]
    max_prompts: usize,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Time limits")]
struct Times {
    /// The time to start, to answer a request, or to end a cancelled turn
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value_t = suite::TIMEOUT_SECONDS)]
    timeout: f64,
    /// The time for a whole turn
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value_t = suite::TURN_TIMEOUT_SECONDS)]
    turn_timeout: f64,
    /// How long to go on listening for a message that must not come
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value_t = suite::QUIET_SECONDS)]
    quiet_period: f64,
}

pub(crate) async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Demo(common) => demo(common).await,
        Command::Agent(args) => agent(*args).await,
    }
}

async fn agent(args: Args) -> Result<ExitCode> {
    let Args { prompts, times, .. } = args;
    let settings = Settings {
        plain_prompt: prompts.plain_prompt,
        busy_prompt: prompts.busy_prompt,
        tool_prompt: prompts.tool_prompt,
        elicit_prompt: prompts.elicit_prompt,
        subagent_prompt: prompts.subagent_prompt,
        feature_prompts: prompts.feature_prompt,
        max_prompts: prompts.max_prompts,
        auth_method: args.auth_method,
        logout: args.logout,
        fixtures: args.fixtures,
        timeout: Duration::from_secs_f64(times.timeout),
        turn_timeout: Duration::from_secs_f64(times.turn_timeout),
        quiet_period: Duration::from_secs_f64(times.quiet_period),
    };
    if let Some(url) = &args.url {
        let target = Target::url(Address::new(url, args.allow_plain_text)?);
        return test(target, settings, args.common, None).await;
    }
    let target = Target::command(move || {
        let mut command = process::Command::new(&args.command[0]);
        command
            .args(&args.command[1..])
            .envs(args.env.iter().cloned());
        command
    });
    test(target, settings, args.common, None).await
}

/// The same suite as for any agent, with the flags that the mock's author would give.
async fn demo(common: Common) -> Result<ExitCode> {
    let program =
        std::env::current_exe().map_err(|error| Error::io("cannot find this program", error))?;
    let state =
        tempfile::tempdir().map_err(|error| Error::io("cannot make a temporary folder", error))?;
    let (folder, version) = (state.path().to_owned(), common.protocol);
    let target = Target::command(move || {
        let mut command = process::Command::new(&program);
        command.args([
            "mock-agent",
            "--require-auth",
            "--page-size",
            "2",
            "--state",
        ]);
        command.arg(&folder).args(version.is_v2().then_some("--v2"));
        command
    });
    test(
        target,
        demo_settings(),
        common,
        Some("acp-conformance mock-agent"),
    )
    .await
}

fn demo_settings() -> Settings {
    Settings {
        plain_prompt: "/echo hello".into(),
        busy_prompt: "/wait".into(),
        tool_prompt: "/tool".into(),
        elicit_prompt: Some("/form".into()),
        subagent_prompt: Some("/subagents".into()),
        feature_prompts: vec!["/tour".into()],
        auth_method: Some("mock-login".into()),
        logout: true,
        quiet_period: Duration::from_millis(20),
        ..Settings::default()
    }
}

async fn test(
    target: Target,
    settings: Settings,
    common: Common,
    name: Option<&str>,
) -> Result<ExitCode> {
    let reporting = common
        .report
        .prepare_for(Some(Side::Agent), common.protocol)?;
    let interrupted =
        interruption().map_err(|error| Error::io("cannot listen for Ctrl-C", error))?;
    let address = target.address.clone();
    let mut driver = Driver::new(target, settings, reporting.criteria())?;
    let mut bar = Bar(None);
    let probing = async {
        match address {
            Some(address) => url::run(&mut driver, address, &mut bar).await,
            None => driver.run(&mut bar).await,
        }
    };
    let outcome = tokio::select! {
        outcome = probing => Some(outcome),
        () = interrupted => None,
    };
    let (command, mut ledger) = driver.finish().await;
    drop(bar);
    match outcome {
        Some(outcome) => outcome?,
        None => ledger.interrupt(),
    }
    let subject = Subject {
        name: name.map_or(command, str::to_owned),
        side: Some(Side::Agent),
        rerun: Some(Rerun::from_args()),
    };
    let report = Report::new(ledger, reporting.criteria(), subject);
    reporting.finish(report)
}

struct Bar(Option<attended::Progress>);

impl Progress for Bar {
    fn planned(&mut self, probes: usize, prompts: usize) {
        eprintln!("Running {probes} probes, with at most {prompts} prompts.");
        self.0 = Some(attended::Progress::new(probes));
    }

    fn probing(&mut self, name: &str) {
        if let Some(progress) = &self.0 {
            progress.probing(name);
        }
    }
}
