//! `client`: plays the agent for a one-shot client, and judges the client.
//!
//! The client's command is run once for each probe. Where it starts its agent, it starts a
//! stand-in that joins its stdio to the harness, so the probes speak raw lines from this process.
//! A probe holds the client's prompt open, does its work, and ends the turn.

mod persona;
mod probes;
mod run;
mod stand_in;
mod suite;
mod switchboard;
mod target;
mod trial;
mod turn;

use std::cell::Cell;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use acp_client::Signal;

use crate::attended::{self, seconds, variable};
use crate::report::{ReportArgs, Rerun, Subject};
use crate::{Error, Report, Result, Side, fixtures};
pub(crate) use probes::COVERAGE;
use suite::{Settings, Suite};
use target::Target;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Test a client that sends one prompt and exits
    Client(Box<Args>),
    #[command(hide = true)]
    StandIn(stand_in::Args),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The client's command. {agent} becomes the harness's agent as words, {agent-line} the same
    /// as one string, and {cwd} a temporary project folder
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,
    /// Set a variable in the client's environment (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Start the client in this folder, and not in the temporary project folder
    #[arg(long, value_name = "DIR")]
    start_in: Option<PathBuf>,
    /// The signal that makes the client cancel its turn: INT, TERM or HUP
    #[arg(long, value_name = "SIGNAL", value_parser = signal)]
    cancel_signal: Option<Signal>,
    /// Also replay the *.jsonl fixture files in this folder (repeatable)
    #[arg(long, value_name = "DIR")]
    fixtures: Vec<PathBuf>,
    /// The time to answer a request, or to exit after the turn
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value_t = 20.0)]
    timeout: f64,
    /// The time from the client's start to its prompt
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value_t = 30.0)]
    startup_timeout: f64,
    #[command(flatten)]
    report: ReportArgs,
}

fn signal(name: &str) -> Result<Signal, &'static str> {
    match name.to_uppercase().trim_start_matches("SIG") {
        _ if cfg!(not(unix)) => Err("this system has no signals"),
        "INT" | "2" => Ok(Signal::Interrupt),
        "TERM" | "15" => Ok(Signal::Terminate),
        "HUP" | "1" => Ok(Signal::Hangup),
        _ => Err("write INT, TERM or HUP"),
    }
}

pub(crate) async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Client(args) => test(*args).await,
        Command::StandIn(args) => Ok(stand_in::run(args)),
    }
}

async fn test(args: Args) -> Result<ExitCode> {
    let target = Target::new(&args.command, args.env, args.start_in)?;
    let reporting = args.report.prepare(Some(Side::Client))?;
    let mut fixtures = fixtures::derive(&reporting.criteria().schema);
    for folder in &args.fixtures {
        fixtures.extend(fixtures::read_dir(folder)?);
    }
    let mut suite = Suite::new(Settings {
        target,
        criteria: reporting.criteria().clone(),
        timeout: Duration::from_secs_f64(args.timeout),
        startup_timeout: Duration::from_secs_f64(args.startup_timeout),
        cancel_signal: args.cancel_signal,
        fixtures,
        control: Cell::default(),
        lingers: Cell::default(),
        has_died: Cell::default(),
        create_blocks: Cell::default(),
    });

    let interrupted =
        attended::interruption().map_err(|error| Error::io("cannot listen for Ctrl-C", error))?;
    let outcome = tokio::select! {
        outcome = suite.test() => Some(outcome),
        () = interrupted => None,
    };
    suite.close_run().await;
    match outcome {
        Some(outcome) => outcome?,
        None => suite.ledger.interrupt(),
    }

    suite
        .ledger
        .note(format!("Runs of the client: {}", suite.run_count()));
    let subject = Subject {
        name: args.command.join(" "),
        side: Some(Side::Client),
        rerun: Some(Rerun::from_args()),
    };
    reporting.finish(Report::new(suite.ledger, reporting.criteria(), subject))
}
