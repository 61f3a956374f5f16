//! The client's terminals.

use std::time::Duration;

use acp_peer::Work;
use acp_types::{Request, v1};
use tokio::sync::oneshot;

use super::Turn;
use crate::{ClientConnection, Error, Result, SessionHandle};

/// How much output [`Turn::terminal`] asks the client to keep.
const OUTPUT_BYTES: u64 = 1 << 20;

/// A command in one of the client's terminals. Dropping it releases the terminal, which ends the
/// command; so does a cancel that drops the handler.
///
/// ```
/// use std::time::Duration;
/// use acp_agent::{Result, ToolHandle, Turn};
///
/// async fn test(turn: &Turn, mut tool: ToolHandle) -> Result<String> {
///     tool.ask().await?;
///     let terminal = turn.terminal("cargo", ["test"]).await?;
///     tool.add(&terminal).await?; // the user watches it run
///     let outcome = terminal.run(Duration::from_secs(600)).await?;
///     tool.complete().await?;
///     Ok(outcome.output)
/// }
/// ```
///
/// A handle may be kept past its turn, for a server that is to stay up.
#[derive(Debug)]
#[must_use = "dropping a terminal ends its command"]
pub struct TerminalHandle {
    turn: Turn,
    lease: Lease,
}

/// What a command left behind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TerminalOutcome {
    /// Its output, or the end of it.
    pub output: String,
    /// Whether the start of the output is missing.
    pub truncated: bool,
    /// Its exit code, unless a signal ended it.
    pub exit_code: Option<u32>,
    /// The signal that ended it.
    pub signal: Option<String>,
    /// Whether it was killed for taking too long.
    pub timed_out: bool,
}

impl TerminalOutcome {
    /// Whether the command exited in time with code 0.
    pub fn success(&self) -> bool {
        !self.timed_out && self.exit_code == Some(0)
    }
}

/// The duty to release a terminal.
#[derive(Debug)]
struct Lease {
    session: SessionHandle,
    id: v1::TerminalId,
    meta: Option<v1::Meta>,
    released: bool,
}

/// One of the requests that name a terminal.
macro_rules! request {
    ($lease:expr, $name:ident) => {{
        let mut request = v1::$name::new($lease.session.id().clone(), $lease.id.clone());
        request.meta = $lease.meta.clone();
        request
    }};
}

impl Lease {
    /// Nobody can try a release again, so it takes reserved room and is never withdrawn. It follows
    /// the updates that show the terminal. If it cannot be sent, nothing is confirmed.
    fn release(&mut self) -> oneshot::Receiver<acp_peer::Result<()>> {
        self.released = true;
        let (confirm, confirmed) = oneshot::channel();
        let pass_on = move |result: &mut acp_peer::Result<v1::ReleaseTerminalResponse>| {
            let result = std::mem::replace(result, Ok(v1::ReleaseTerminalResponse::new()));
            let _ = confirm.send(result.map(drop));
            Work::done()
        };
        let request = request!(self, ReleaseTerminalRequest);
        let peer = self.session.client().peer().clone();
        let send = move || {
            let prepared = peer.prepare(&request).reserved().on_response(pass_on);
            prepared.send().into_iter().for_each(acp_peer::Call::detach);
        };
        let outlet = self.session.session().outlet();
        outlet.lock().then(self.session.link(), send);
        confirmed
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.released {
            drop(self.release());
        }
    }
}

impl Turn {
    /// Starts a program in the session's `cwd`, keeping the last MiB of its output.
    ///
    /// Pass a shell line as `program`, with no `args`: a client runs that in a shell or refuses it.
    /// Some clients join `args` unquoted for a shell, so an argument with a space or a quote in it,
    /// such as a line after `-c`, may run something other than what the user approved.
    ///
    /// Terminals are those of the client that prompted. A client of protocol version 2 has none, and
    /// gives [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported).
    pub async fn terminal(
        &self,
        program: impl Into<String>,
        args: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<TerminalHandle> {
        let mut request = v1::CreateTerminalRequest::new(self.session().id().clone(), program);
        request.args = args.into_iter().map(Into::into).collect();
        request.output_byte_limit = Some(OUTPUT_BYTES);
        self.terminal_with(request).await
    }

    /// Like [`terminal`](Self::terminal), with your own folder, environment, limit or `_meta`.
    pub async fn terminal_with(
        &self,
        mut request: v1::CreateTerminalRequest,
    ) -> Result<TerminalHandle> {
        let session = self.session();
        session
            .client()
            .check(|it| Error::unless(it.terminal, "terminals"))?;
        request.session_id = session.id().clone();
        request.cwd = Some(match request.cwd {
            Some(cwd) => session.resolve(cwd),
            None => session.cwd().to_owned(),
        });

        // The lease is made on the reader, so a terminal that nobody waits for is released too.
        let (leased, lease) = oneshot::channel();
        let session = session.clone();
        let make_lease = move |result: &mut acp_peer::Result<v1::CreateTerminalResponse>| {
            if let Ok(created) = result {
                let _ = leased.send(Lease {
                    session,
                    id: created.terminal_id.clone(),
                    meta: None,
                    released: false,
                });
            }
            Work::done()
        };
        let call =
            self.admit(|peer| Ok(peer.prepare(&request).on_response(make_lease).send()?))?;
        self.until_cancelled(call).await??;
        Ok(TerminalHandle {
            turn: self.clone(),
            lease: lease.await?,
        })
    }
}

impl TerminalHandle {
    /// The terminal's id.
    pub fn id(&self) -> &v1::TerminalId {
        &self.lease.id
    }

    /// Sets the `_meta` of every later request about this terminal, its release included.
    pub fn set_meta(&mut self, meta: v1::Meta) {
        self.lease.meta = Some(meta);
    }

    /// Waits for the command to exit, kills it after `timeout`, collects its output, and releases
    /// the terminal.
    pub async fn run(self, timeout: Duration) -> Result<TerminalOutcome> {
        let exit = tokio::time::timeout(timeout, self.wait()).await;
        let exit = exit.ok().transpose()?;
        let timed_out = exit.is_none();
        if timed_out {
            self.kill().await?;
        }
        let output = self.output().await?;
        let (exit_code, signal) = match (exit, output.exit_status) {
            (Some(exit), _) => (exit.exit_code, exit.signal),
            (None, Some(status)) => (status.exit_code, status.signal),
            (None, None) => (None, None),
        };
        Ok(TerminalOutcome {
            output: output.output,
            truncated: output.truncated,
            exit_code,
            signal,
            timed_out,
        })
    }

    /// The output so far, and the exit status if there is one.
    pub async fn output(&self) -> Result<v1::TerminalOutputResponse> {
        self.call(request!(self.lease, TerminalOutputRequest)).await
    }

    /// Waits for the command to exit.
    pub async fn wait(&self) -> Result<v1::WaitForTerminalExitResponse> {
        self.call(request!(self.lease, WaitForTerminalExitRequest))
            .await
    }

    /// Ends the command and keeps its output readable. This works after a cancel too.
    pub async fn kill(&self) -> Result<()> {
        let request = request!(self.lease, KillTerminalRequest);
        self.turn.peer().request(request).await?;
        Ok(())
    }

    /// Releases the terminal, as dropping it would, and waits for the client to confirm.
    pub async fn release(mut self) -> Result<()> {
        let confirmed = self.lease.release().await;
        Ok(confirmed.map_err(|_| ClientConnection::gone())??)
    }

    async fn call<R: Request>(&self, request: R) -> Result<R::Response> {
        match self.turn.is_over() {
            true => Ok(self.turn.peer().request(request).await?),
            false => self.turn.call(request).await,
        }
    }
}

impl From<&TerminalHandle> for v1::ToolCallContent {
    fn from(terminal: &TerminalHandle) -> Self {
        Self::Terminal(v1::Terminal::new(terminal.id().clone()))
    }
}
