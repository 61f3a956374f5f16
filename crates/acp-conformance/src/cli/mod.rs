//! The command line. Each command's options and work live with its module.

mod check;
mod rules;

use std::process::ExitCode;
use std::sync::LazyLock;

use clap::{CommandFactory, Parser};

use crate::report::{inert, printable};
use crate::{Error, Result, agent_suite, client_suite, fixtures, mock, record, replay};

const EXIT_STATUSES: &str = "Exit status: 0 conformant, 1 nonconformant, 2 bad usage or a target that cannot start, 3 inconclusive.";

/// Tests Agent Client Protocol agents and clients against the official schema and rules.
#[derive(Debug, Parser)]
#[command(name = "acp-conformance", version, after_help = EXIT_STATUSES)]
enum Command {
    #[command(flatten)]
    AgentSuite(agent_suite::Command),
    #[command(flatten)]
    ClientSuite(client_suite::Command),
    /// Judge both sides of recorded connections
    Check(check::Args),
    #[command(flatten)]
    Record(record::Command),
    #[command(flatten)]
    Replay(replay::Command),
    #[command(flatten)]
    Mock(mock::Command),
    /// List the rules, or explain one
    Rules(rules::Args),
    #[command(flatten)]
    Fixtures(fixtures::Command),
}

/// Runs the `acp-conformance` command. It is public only so that the binary can call it.
pub fn main() -> ExitCode {
    run(Command::parse()).unwrap_or_else(|error| {
        let style = anstyle::AnsiColor::Red.on_default().bold();
        let message = error.to_string();
        let lines: Vec<_> = message.lines().map(printable).collect();
        anstream::eprintln!("{style}error{style:#}: {}", inert(&lines.join("\n  ")));
        ExitCode::from(2)
    })
}

/// Whether the subcommand has the flag `--{flag}`.
pub(crate) fn has_flag(subcommand: &str, flag: &str) -> bool {
    static COMMAND: LazyLock<clap::Command> = LazyLock::new(Command::command);
    let subcommand = COMMAND.find_subcommand(subcommand);
    subcommand.is_some_and(|found| {
        found
            .get_arguments()
            .any(|arg| arg.get_long() == Some(flag))
    })
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::AgentSuite(command) => block_on(agent_suite::run(command)),
        Command::ClientSuite(command) => block_on(client_suite::run(command)),
        Command::Check(args) => check::run(args),
        Command::Record(command) => block_on(record::run(command)),
        Command::Replay(command) => block_on(replay::run(command)),
        Command::Mock(command) => block_on(mock::run(command)),
        Command::Rules(args) => rules::run(&args),
        Command::Fixtures(command) => block_on(fixtures::run(command)),
    }
}

fn block_on(work: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Error::io("cannot start the async runtime", error))?;
    let status = runtime.block_on(work);
    // A thread that is blocked reading stdin must not hold up the exit.
    runtime.shutdown_background();
    status
}
