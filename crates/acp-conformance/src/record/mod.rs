//! record

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {}

pub(crate) async fn run(command: Command) -> crate::Result<std::process::ExitCode> {
    match command {}
}
