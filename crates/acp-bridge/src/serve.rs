//! `serve`: a stdio agent on the network, with one supervised process for each connection.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use acp_peer::Transport;
use acp_peer::relay::{Relay, RelayHandle, Side};
use acp_process::{Process, ProcessOptions};
use acp_remote::{Endpoint, Listener, Token};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::open_calls::OpenCalls;
use crate::{Interrupts, say, tls};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to listen, such as 127.0.0.1:8080. Port 0 picks a free one
    #[arg(long, value_name = "ADDR")]
    listen: String,

    /// Serve TLS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Listen off loopback without TLS, as behind a proxy that ends it
    #[arg(long, conflicts_with = "tls_cert")]
    allow_plain_text: bool,

    /// Let pages of this origin connect, such as https://app.example. May be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,

    /// The most connections at once, and so the most agents
    #[arg(long, value_name = "N", default_value_t = 256)]
    max_connections: usize,

    /// How long an agent is kept for a client whose connection was cut
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    resume_for: u32,

    /// How long running turns may go on after Ctrl-C or SIGTERM. A second one ends them
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    grace: u32,

    /// The agent's command
    #[arg(last = true, required = true, value_name = "AGENT")]
    agent: Vec<OsString>,
}

impl Args {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.agent[0]);
        command.args(&self.agent[1..]).env_remove(Token::VARIABLE);
        command
    }

    async fn bind(&self) -> io::Result<Listener> {
        let address = self.listen.as_str();
        let bound = match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((chain, key)) => tls::bind(address, chain, key).await,
            None if self.allow_plain_text => Listener::bind_plain_text(address).await,
            None => Listener::bind(address).await,
        };
        bound.map_err(|error| io::Error::other(format!("cannot listen on {address}: {error}")))
    }
}

pub(crate) async fn run(args: Args) -> io::Result<ExitCode> {
    // A mistyped command shows now, and not at the first client.
    acp_process::resolve(&mut args.command())?;
    let listener = args.bind().await?;
    let token = match Token::from_env()? {
        Some(token) => token,
        None => {
            let token = Token::generate();
            say(format_args!(
                "clients need {}={}",
                Token::VARIABLE,
                token.reveal()
            ));
            token
        }
    };
    let mut limits = acp_remote::Limits::default();
    limits.connections = args.max_connections;
    limits.resume_grace = Duration::from_secs(args.resume_for.into());

    let (args, busy) = (Arc::new(args), watch::Sender::new(0));
    let mut idle = busy.subscribe();
    let handler = {
        let args = args.clone();
        move |client, _user| attend(client, args.command(), OpenCalls::new(busy.clone()))
    };
    let origins = args.allow_origin.iter();
    let endpoint = Endpoint::new(token, handler).limits(limits);
    let endpoint = origins.fold(endpoint, |endpoint, origin| endpoint.allow_origin(origin));

    let mut interrupts = Interrupts::listen()?;
    writeln!(io::stdout(), "{}", listener.url())?;
    let shutdown = async {
        interrupts.next().await;
        let turns_end = async {
            tokio::select! {
                _ = idle.wait_for(|busy| *busy == 0) => {}
                () = sleep(Duration::from_secs(args.grace.into())) => {}
                () = interrupts.next() => {}
            }
        };
        endpoint.shutdown(turns_end).await;
        Ok(())
    };
    tokio::try_join!(listener.serve(endpoint.clone()), shutdown)?;
    Ok(ExitCode::SUCCESS)
}

/// Serves one connection. The agent's whole tree ends with this future, also if it is dropped.
async fn attend(client: Transport, mut command: Command, calls: OpenCalls) -> io::Result<()> {
    let options = ProcessOptions::new().on_stderr(|line| say(format_args!("agent: {line}")));
    let (process, stdin, stdout) = Process::spawn(&mut command, options)
        .inspect_err(|error| say(format_args!("cannot start the agent: {error}")))?;
    let agent = Transport::io(stdout, stdin);
    let relay = StopOnDrop(Relay::new(client, agent).intercept(calls).start());
    let client_left = async {
        relay.0.ended(Side::Client).await;
        process.close().await;
        // What the agent said last is still on its way.
        std::future::pending().await
    };
    tokio::select! {
        _ = relay.0.ended(Side::Agent) => {}
        () = client_left => {}
    }
    let exit = process.close().await;
    if !exit.success() {
        say(format_args!("an agent has ended: {exit}"));
    }
    Ok(())
}

struct StopOnDrop(RelayHandle);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}
