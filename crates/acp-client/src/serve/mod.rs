//! What the agent asks of the client: the dispatch to the app's handlers, which runs on the reader
//! in wire order.

mod elicitation;
mod pace;
mod paths;
mod question;
mod stencil;
mod updates;

use std::sync::Arc;

use acp_peer::{Handler, IncomingNotification, IncomingRequest, Reply, Skipped, Work};
use acp_types::{Notification, Request, RpcError, v1};
use tokio::sync::{Semaphore, oneshot};

use self::pace::Pace;
use self::stencil::Stencil;
use crate::Context;
use crate::app::order::{AppCall, Ticket};
use crate::connection::Connection;
use crate::run::Run;

pub(crate) struct Incoming {
    pub(crate) connection: Arc<Connection>,
    pub(crate) run: Arc<Run>,
    /// Gets the place behind all that this run has sent, for the news of its end.
    last_ticket: Option<oneshot::Sender<Ticket>>,
    stencil: Stencil,
    /// Taken while the report of a skipped line waits to be made.
    skip_report: Arc<Semaphore>,
    reads: Pace,
    outputs: Pace,
}

pub(crate) fn method_not_found() -> RpcError {
    RpcError::method_not_found("The client does not serve this method.")
}

impl Incoming {
    pub(crate) fn new(
        connection: Arc<Connection>,
        run: Arc<Run>,
        last_ticket: oneshot::Sender<Ticket>,
    ) -> Self {
        Self {
            connection,
            run,
            last_ticket: Some(last_ticket),
            stencil: Stencil::default(),
            skip_report: Arc::new(Semaphore::new(1)),
            reads: Pace::default(),
            outputs: Pace::default(),
        }
    }

    fn dispatch(&self, request: &IncomingRequest<'_>) -> Result<Reply, RpcError> {
        let registry = &self.connection.app;

        /// The future that serves a request which needs an open session, and may have a `$path`.
        macro_rules! serve {
            ($service:expr, $method:ident, |$params:ident: $type:ty| $path:expr) => {{
                let service = $service.clone().ok_or_else(method_not_found)?;
                #[allow(unused_mut)]
                let mut $params: $type = request.params()?;
                let cx = self.admit(&$params.session_id)?;
                if let Some(path) = $path {
                    paths::make_absolute(path, &cx)?;
                }
                async move { service.$method(cx, $params).await }
            }};
        }
        macro_rules! terminal {
            ($method:ident, $type:ty) => {
                serve!(registry.terminals, $method, |params: $type| None)
            };
        }

        Ok(match request.method() {
            v1::RequestPermissionRequest::METHOD => self.ask_permission(request)?,
            v1::CreateElicitationRequest::METHOD => self.elicit(request)?,
            v1::ReadTextFileRequest::METHOD => self.reads.reply(
                &self.run.peer,
                serve!(
                    registry.file_reader,
                    read_text_file,
                    |params: v1::ReadTextFileRequest| Some(&mut params.path)
                ),
            ),
            v1::WriteTextFileRequest::METHOD => Reply::future(serve!(
                registry.file_writer,
                write_text_file,
                |params: v1::WriteTextFileRequest| Some(&mut params.path)
            )),
            v1::CreateTerminalRequest::METHOD => Reply::future(serve!(
                registry.terminals,
                create_terminal,
                |params: v1::CreateTerminalRequest| &mut params.cwd
            )),
            v1::TerminalOutputRequest::METHOD => self.outputs.reply(
                &self.run.peer,
                terminal!(terminal_output, v1::TerminalOutputRequest),
            ),
            v1::WaitForTerminalExitRequest::METHOD => Reply::future(terminal!(
                wait_for_terminal_exit,
                v1::WaitForTerminalExitRequest
            )),
            v1::KillTerminalRequest::METHOD => {
                Reply::future(terminal!(kill_terminal, v1::KillTerminalRequest))
            }
            v1::ReleaseTerminalRequest::METHOD => {
                Reply::future(terminal!(release_terminal, v1::ReleaseTerminalRequest))
            }
            method => {
                let serve = registry.requests.get(method).ok_or_else(method_not_found)?;
                serve(self.run_context(), request)?
            }
        })
    }

    fn admit(&self, id: &v1::SessionId) -> Result<Context, RpcError> {
        match self.connection.table().find(&self.run, id) {
            Some((scope, _)) if !scope.is_ended() => Ok(Context::new(scope)),
            _ => Err(RpcError::resource_not_found("The session is not open.")
                .with_data(serde_json::json!({ "sessionId": id }))),
        }
    }

    pub(crate) fn run_context(&self) -> Context {
        Context::new(self.run.scope.clone())
    }

    pub(crate) fn deliver(&self, call: AppCall) -> Work {
        Work::future(self.connection.order.ticket().spend_on(call))
    }

    fn take(&mut self, note: &IncomingNotification<'_>) -> Result<Work, RpcError> {
        Ok(match note.method() {
            v1::SessionNotification::METHOD => {
                let mut update = note.params()?;
                if note.weight() == note.size() {
                    self.stencil.learn(note.line(), &mut update);
                }
                self.update(update, note.weight())
            }
            v1::CompleteElicitationNotification::METHOD => self.complete(note.params()?),
            method => match self.connection.app.notifications.get(method) {
                Some(take) => {
                    let taken = take(self.run_context(), note)?;
                    self.deliver(Box::new(|_| taken))
                }
                None => Work::done(),
            },
        })
    }
}

/// The reader has finished.
impl Drop for Incoming {
    fn drop(&mut self) {
        if let Some(last_ticket) = self.last_ticket.take() {
            let _ = last_ticket.send(self.connection.order.ticket());
        }
        self.run.mark_read();
    }
}

impl Handler for Incoming {
    fn request(&mut self, request: IncomingRequest<'_>) -> Reply {
        self.dispatch(&request).unwrap_or_else(Reply::error)
    }

    fn notification(&mut self, note: IncomingNotification<'_>) -> Work {
        self.take(&note).unwrap_or_else(|error| {
            tracing::warn!(method = note.method(), %error, "skipped a malformed notification");
            match note.method() {
                v1::SessionNotification::METHOD => self.report_dropped(&note, &error),
                _ => Work::done(),
            }
        })
    }

    fn skipped(&mut self, line: Skipped<'_>) {
        self.report_skipped(&line);
    }

    fn is_notification(&self, method: &str) -> bool {
        matches!(
            method,
            v1::SessionNotification::METHOD | v1::CompleteElicitationNotification::METHOD
        )
    }

    fn recognize(&mut self, line: &[u8]) -> Option<Work> {
        let update = self.stencil.read(line)?;
        Some(self.update(update, line.len()))
    }

    fn closing(&mut self) {
        self.connection
            .change(|table, steps| table.end_run(&self.run, steps));
    }
}
