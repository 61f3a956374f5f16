//! client_suite

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {}

pub(crate) async fn run(command: Command) -> crate::Result<std::process::ExitCode> {
    match command {}
}

pub(crate) const COVERAGE: crate::rules::Coverage = crate::rules::Coverage {
    checked: &[],
    unchecked: &[],
};
