//! A terminal client for any ACP agent. `docs/acp-chat.md` is its manual.

mod args;
mod chat;
mod commands;
mod connect;
mod diff;
mod elicitation;
mod form;
mod host;
mod inert;
mod keyboard;
mod options;
mod permission;
mod screen;
mod sidelines;
mod terminals;
mod tool;
mod tty;
mod view;
mod writes;

use std::process::ExitCode;
use std::time::Duration;

use acp_client::ErrorKind;
use clap::{CommandFactory, Parser};

use args::{Args, Target};
use chat::Chat;
use connect::Connection;
use host::Host;
use permission::Permissions;
use screen::{BAD, PLAIN, Screen};

/// A failure, in words for the user.
type Failure = Box<dyn std::error::Error + Send + Sync>;

const FAILED: u8 = 1;
const INTERRUPTED: u8 = 130;

/// How many lines of its stderr are shown when the agent exits.
const LAST_WORDS: usize = 10;

fn main() -> Result<ExitCode, Failure> {
    let mut args = Args::parse();
    let read = args
        .settle_folder()
        .and_then(|()| Ok((args.target()?, Permissions::of(&args)?)));
    let (target, permissions) = read.unwrap_or_else(|message| {
        let kind = clap::error::ErrorKind::InvalidValue;
        Args::command().error(kind, inert::exact(&message)).exit()
    });
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let status = runtime.block_on(run(args, target, permissions));
    // A thread may still be waiting for a key, or for a reader that has stalled.
    runtime.shutdown_background();
    status.map(ExitCode::from)
}

async fn run(args: Args, target: Target, permissions: Permissions) -> Result<u8, Failure> {
    let mut interrupts = tty::interrupts()?;
    let terminated = tty::terminated()?;
    let screen = Screen::start();
    let (client, events) = acp_client::events();
    let host = Host::start(&args, permissions, screen.clone(), events);

    let mut connection = None;
    let work = async {
        let opened = tokio::select! {
            opened = Connection::open(&args, target, client, host.clone()) => opened?,
            _ = interrupts.recv() => return Ok(INTERRUPTED),
        };
        let agent = &connection.insert(opened).agent;
        let (args, host) = (&args, &host);
        Chat { args, agent, host }.run(&mut interrupts).await
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        status = terminated => Ok(status),
        () = screen.failed() => Ok(FAILED),
    };
    host.catch_up();
    let mut status = outcome.unwrap_or_else(|failure| {
        report(&screen, &failure);
        FAILED
    });

    screen.set_editor(None);
    screen.finish_line();
    let finish = async {
        if let Some(connection) = connection {
            connection.close().await;
            host.catch_up();
        }
        // Whoever has told us to stop is not waiting for a slow reader.
        let patience = if status > 128 { 1 } else { u32::MAX.into() };
        let _ = tokio::time::timeout(Duration::from_secs(patience), screen.flush()).await;
    };
    let terminated = tty::terminated()?;
    // If the user will not wait, the library's watchdog ends the agent after we have gone.
    tokio::select! {
        () = finish => {}
        _ = interrupts.recv() => return Ok(INTERRUPTED),
        status = terminated => return Ok(status),
    }
    if let Some(error) = screen.failure() {
        screen.line(BAD, format!("error: cannot write to stdout: {error}"));
        screen.flush().await;
        status = FAILED;
    }
    Ok(status)
}

fn report(screen: &Screen, failure: &Failure) {
    screen.block(BAD, "", &format!("error: {failure}"));
    let Some(error) = failure.downcast_ref::<acp_client::Error>() else {
        return;
    };
    if let Some(exit) = error.exit() {
        let lines: Vec<_> = exit.stderr_tail().trim_end().lines().collect();
        let last = &lines[lines.len().saturating_sub(LAST_WORDS)..];
        screen.block(PLAIN, "agent: ", &last.join("\n"));
    }
    if error.kind() == ErrorKind::AuthRequired && !error.auth_methods().is_empty() {
        screen.line(PLAIN, "Use the agent's own login, or add one of:");
        for method in error.auth_methods() {
            let about = method.description().unwrap_or(method.name());
            screen.line(PLAIN, format!("  --login {:<20} {about}", method.id()));
        }
    }
}
