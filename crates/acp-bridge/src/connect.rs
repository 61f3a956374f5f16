//! `connect`: a remote agent on stdio.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use acp_peer::relay::{Relay, Side};
use acp_peer::{Closed, Config, Handler, IncomingRequest, JsonRpcPeer, Reply, RpcError, Transport};
use acp_remote::{LinkEvent, Remote, Token};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::open_calls::OpenCalls;
use crate::{Interrupts, say, tls};

/// How long the agent's last messages are awaited once the editor has hung up.
const LAST_MESSAGES: Duration = Duration::from_secs(10);

/// How long the editor has to send a request that can carry the reason why there is no connection.
const FIRST_REQUEST: Duration = Duration::from_secs(1);

/// How long the server is given to learn that this end has left for good. Otherwise it would keep
/// the agent running until the time for resuming is over.
const GOODBYE: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The agent's address. ws and wss pick WebSocket; http and https pick Streamable HTTP
    url: String,

    /// Allow ws and http to another machine, although the token and the conversation can be read
    #[arg(long)]
    allow_plain_text: bool,

    /// How long to keep trying to resume a cut connection
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    resume_for: u32,
}

/// Succeeds only if the editor was the one to hang up.
pub(crate) async fn run(args: Args) -> io::Result<ExitCode> {
    let remote = remote(&args)?;
    let editor = Transport::stdio()?;
    let agent = match remote.connect().await {
        Ok(agent) => agent,
        Err(error) => return Ok(explain(editor, error).await),
    };
    let mut interrupts = Interrupts::listen()?;
    let calls = OpenCalls::new(watch::Sender::new(0));
    let relay = Relay::new(editor, agent).intercept(calls).start();
    let mut has_editor_left = false;
    let editor_left = async {
        if !matches!(relay.ended(Side::Client).await, Closed::OutputFailed(_)) {
            has_editor_left = true;
        }
        sleep(LAST_MESSAGES).await;
    };
    let why = tokio::select! {
        biased;
        () = editor_left => None,
        why = relay.ended(Side::Agent) => Some(why),
        () = interrupts.next() => None,
    };
    relay.stop();
    let failure = match &why {
        Some(Closed::InputFailed(error)) => format!("the connection is lost: {error}"),
        Some(Closed::InputEnded) if has_editor_left => return Ok(ExitCode::SUCCESS),
        Some(Closed::InputEnded) => "the agent has ended the connection".to_owned(),
        _ => {
            sleep(GOODBYE).await;
            return Ok(ExitCode::from(u8::from(!has_editor_left)));
        }
    };
    say(failure);
    Ok(ExitCode::FAILURE)
}

fn remote(args: &Args) -> io::Result<Remote> {
    let mut limits = acp_remote::Limits::default();
    limits.resume_grace = Duration::from_secs(args.resume_for.into());
    let mut remote = Remote::new(&args.url)?
        .limits(limits)
        .on_link(|event| match event {
            LinkEvent::Down { reason, .. } => {
                say(format_args!("the link is down: {reason}; resuming"))
            }
            LinkEvent::Back => say("the link is back"),
            _ => {}
        });
    if let Some(token) = Token::from_env()? {
        remote = remote.token(token);
    }
    if args.allow_plain_text {
        remote = remote.allow_plain_text();
    }
    match remote.is_tls() {
        true => tls::trust_system_roots(remote),
        false => Ok(remote),
    }
}

/// An editor shows the error of a request, and seldom its agent's stderr.
async fn explain(editor: Transport, error: io::Error) -> ExitCode {
    struct Refusal(JsonRpcPeer, RpcError);

    impl Handler for Refusal {
        fn request(&mut self, _: IncomingRequest<'_>) -> Reply {
            self.0.begin_close();
            Reply::error(self.1.clone())
        }
    }

    say(format_args!("cannot connect: {error}"));
    let error = RpcError::internal(format!("Cannot connect to the agent: {error}"));
    let mut limits = acp_peer::Limits::default();
    limits.grace = GOODBYE;
    let config = Config::new().limits(limits);
    let peer = JsonRpcPeer::start(editor, config, |peer| Refusal(peer.clone(), error));
    let _ = timeout(FIRST_REQUEST, peer.closed()).await;
    peer.close().await;
    ExitCode::FAILURE
}
