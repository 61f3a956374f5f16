//! All that the app has given its `Connector`.

use std::collections::HashMap;
use std::io;
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use acp_peer::{Direction, IncomingNotification, IncomingRequest, Reply};
use acp_types::{RpcError, sharing, v1};
use futures_util::future::BoxFuture;

use crate::{Client, Context, Elicitations, FileSystem, Limits, Result, SessionSetup, Terminals};

pub(crate) type ServeRequest =
    dyn Fn(Context, &IncomingRequest<'_>) -> Result<Reply, RpcError> + Send + Sync;
pub(crate) type TakeNotification = dyn Fn(Context, &IncomingNotification<'_>) -> Result<BoxFuture<'static, ()>, RpcError>
    + Send
    + Sync;
pub(crate) type RunSignIn =
    dyn Fn(Command) -> BoxFuture<'static, io::Result<ExitStatus>> + Send + Sync;
pub(crate) type SetupHook = dyn Fn(SessionSetup) -> BoxFuture<'static, Result<()>> + Send + Sync;
pub(crate) type OnStderr = dyn Fn(&str) + Send + Sync;
pub(crate) type Tap = dyn Fn(Direction, &[u8]) + Send + Sync;

#[derive(Clone)]
pub(crate) struct Registered {
    pub(crate) offer: Arc<v1::InitializeRequest>,
    pub(crate) limits: Limits,
    pub(crate) client: Arc<dyn Client>,
    pub(crate) file_reader: Option<Arc<dyn FileSystem>>,
    pub(crate) file_writer: Option<Arc<dyn FileSystem>>,
    pub(crate) terminals: Option<Arc<dyn Terminals>>,
    pub(crate) forms: Option<Arc<dyn Elicitations>>,
    pub(crate) urls: Option<Arc<dyn Elicitations>>,
    pub(crate) sign_in: Option<Arc<RunSignIn>>,
    pub(crate) requests: HashMap<&'static str, Arc<ServeRequest>>,
    pub(crate) notifications: HashMap<&'static str, Arc<TakeNotification>>,
    pub(crate) setup_hooks: Vec<Arc<SetupHook>>,
    pub(crate) name: Option<String>,
    pub(crate) all_questions: bool,
    pub(crate) agent_is_local: Option<bool>,
    pub(crate) on_stderr: Option<Arc<OnStderr>>,
    pub(crate) tap: Option<Arc<Tap>>,
}

impl Registered {
    pub(crate) fn offer(&self, can_rerun_agent: bool) -> v1::InitializeRequest {
        let mut offer = (*self.offer).clone();
        let capabilities = &mut offer.client_capabilities;
        capabilities.fs.read_text_file = self.file_reader.is_some();
        capabilities.fs.write_text_file = self.file_writer.is_some();
        capabilities.terminal = self.terminals.is_some();
        capabilities.auth.terminal = self.sign_in.is_some() && can_rerun_agent;
        if self.forms.is_some() {
            let modes = capabilities.elicitation.get_or_insert_default();
            modes.form.get_or_insert_default();
        }
        if self.urls.is_some() {
            let modes = capabilities.elicitation.get_or_insert_default();
            modes.url.get_or_insert_default();
        }
        if self.all_questions {
            sharing::ask_for_all_questions(capabilities);
        }
        offer
    }
}
