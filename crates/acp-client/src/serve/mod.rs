//! What the agent asks of the client: the traits that serve it, and the dispatch to them, which
//! runs on the reader in wire order.

pub(crate) mod client;
pub(crate) mod context;
pub(crate) mod elicitation;
pub(crate) mod files;
pub(crate) mod form;
pub(crate) mod pace;
mod paths;
pub(crate) mod question;
pub(crate) mod stencil;
pub(crate) mod terminals;

use std::sync::Arc;

use acp_peer::{Handler, IncomingNotification, IncomingRequest, Reply, Work};
use acp_types::{Notification, Request, RpcError, v1};

use self::pace::Pace;
use self::stencil::Stencil;
use crate::Context;
use crate::connection::run::{Delivery, Run};
use crate::connection::shared::Shared;
use crate::connection::steps::Steps;

pub(crate) struct Incoming {
    pub(crate) shared: Arc<Shared>,
    pub(crate) run: Arc<Run>,
    pub(crate) delivery: Arc<Delivery>,
    pub(crate) stencil: Stencil,
    pub(crate) reads: Pace,
    pub(crate) outputs: Pace,
}

pub(crate) fn method_not_found() -> RpcError {
    RpcError::method_not_found("The client does not serve this method.")
}

impl Incoming {
    fn dispatch(&self, request: &IncomingRequest<'_>) -> Result<Reply, RpcError> {
        let registry = &self.shared.registry;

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
        match self.shared.table().find(&self.run, id) {
            Some((scope, _)) if !scope.is_ended() => Ok(Context::new(scope)),
            _ => Err(RpcError::resource_not_found("The session is not open.")
                .with_data(serde_json::json!({ "sessionId": id }))),
        }
    }

    pub(crate) fn run_context(&self) -> Context {
        Context::new(self.run.scope.clone())
    }

    pub(crate) fn deliver(&self, call: impl Future<Output = ()> + Send + 'static) -> Work {
        let delivery = self.delivery.clone();
        Work::future(async move { delivery.shared.lane.deliver(call).await })
    }

    fn update(&self, update: v1::SessionNotification, size: usize) -> Work {
        let limits = &self.shared.registry.limits;
        let mut table = self.shared.table();
        let Some(cx) = table.route(&self.run, &update, limits) else {
            let mut steps = Steps::default();
            table.hold(&self.run, update, size, limits, &mut steps);
            drop(table);
            return steps.into_work(&self.shared, &self.run);
        };
        drop(table);
        let delivery = self.delivery.clone();
        Work::future(async move {
            let shared = &delivery.shared;
            let call = shared
                .registry
                .client
                .session_update(cx.sized(size), update);
            shared.lane.deliver(call).await;
        })
    }

    fn take(&mut self, note: &IncomingNotification<'_>) -> Result<Work, RpcError> {
        Ok(match note.method() {
            v1::SessionNotification::METHOD => {
                let mut update = note.params()?;
                self.stencil.learn(note.line(), &mut update);
                self.update(update, note.size())
            }
            v1::CompleteElicitationNotification::METHOD => self.complete(note.params()?),
            method => match self.shared.registry.notifications.get(method) {
                Some(take) => self.deliver(take(self.run_context(), note)?),
                None => Work::done(),
            },
        })
    }
}

impl Handler for Incoming {
    fn request(&mut self, request: IncomingRequest<'_>) -> Reply {
        self.dispatch(&request).unwrap_or_else(Reply::error)
    }

    fn notification(&mut self, note: IncomingNotification<'_>) -> Work {
        self.take(&note).unwrap_or_else(|error| {
            tracing::warn!(method = note.method(), %error, "skipped a malformed notification");
            Work::done()
        })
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
        self.shared
            .change(|table, steps| table.end_run(&self.run, steps));
    }
}
