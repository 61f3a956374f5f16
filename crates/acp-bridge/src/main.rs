//! `acp-bridge`: `serve` puts a stdio agent on the network, and `connect` presents a remote agent
//! on stdio. Both are a relay between stdio and `acp-remote`, and change no message.

mod connect;
mod open_calls;
mod serve;
mod tls;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Carries the Agent Client Protocol between stdio and the network
///
/// Both commands take their token from the variable ACP_TOKEN.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Serve a stdio agent over WebSocket and HTTP, with one process for each connection
    ///
    /// The first line of output is the URL. Clients need the token in ACP_TOKEN; without that
    /// variable, one is made and shown on stderr.
    Serve(serve::Args),
    /// Present a remote agent on stdio, as an editor's agent command
    ///
    /// The token comes from ACP_TOKEN. A cut socket is resumed, and the editor does not notice.
    Connect(connect::Args),
}

fn main() -> ExitCode {
    let command = Command::parse();
    let outcome = tokio::runtime::Runtime::new().and_then(|runtime| match command {
        Command::Serve(args) => runtime.block_on(serve::run(args)),
        Command::Connect(args) => runtime.block_on(connect::run(args)),
    });
    outcome.unwrap_or_else(|error| {
        say(error);
        ExitCode::from(2)
    })
}

/// One line on stderr. It may quote the other end, whose control characters stay text. Unlike
/// `eprintln!`, it does not panic when stderr is closed.
fn say(text: impl std::fmt::Display) {
    let mut line = String::from("acp-bridge: ");
    for character in text.to_string().chars() {
        match character.is_control() && character != '\t' {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    let _ = writeln!(io::stderr().lock(), "{line}");
}

/// Resolves at each Ctrl-C, `SIGTERM` or, on a console that closes, its like.
struct Interrupts {
    #[cfg(unix)]
    sources: (tokio::signal::unix::Signal, tokio::signal::unix::Signal),
    #[cfg(windows)]
    sources: (
        tokio::signal::windows::CtrlC,
        tokio::signal::windows::CtrlClose,
    ),
}

impl Interrupts {
    fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        let sources = {
            use tokio::signal::unix::{SignalKind, signal};
            (
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
            )
        };
        #[cfg(windows)]
        let sources = (
            tokio::signal::windows::ctrl_c()?,
            tokio::signal::windows::ctrl_close()?,
        );
        Ok(Self { sources })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.sources.0.recv() => {}
            _ = self.sources.1.recv() => {}
        }
    }
}
