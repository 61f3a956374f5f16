//! A session.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use acp_types::{ErrorCode, v1};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use crate::calls::close;
use crate::calls::set::{self, Setting};
use crate::connection::Connection;
use crate::run::Failure;
use crate::table::entry::Entry;
use crate::table::steps::Call;
use crate::{AgentConnection, Context, Error, ErrorKind, Prompt, Result, SkippedMcpServer, Turn};

/// A conversation with an agent. Clones are the same session.
///
/// It lasts until it is [closed](Self::close) or deleted, whether or not a handle is kept, and it
/// outlives the agent's process. After a crash, the next call restarts the agent, resumes or else
/// loads the session with the same setup, and puts its mode and options back. If any of that
/// fails, so does the call, most often with [`CannotRestore`](ErrorKind::CannotRestore).
///
/// ```no_run
/// use acp_client::{Result, Session, v1};
///
/// async fn review(session: &Session) -> Result<()> {
///     if let Some(model) = session.config_option(v1::SessionConfigOptionCategory::Model) {
///         session.set_config_option(model.id, "fast").await?;
///     }
///     let response = session.prompt("Review the last commit.").await?;
///     println!("stopped with {:?}", response.stop_reason);
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Session {
    agent: AgentConnection,
    id: v1::SessionId,
    serial: u64,
}

impl Session {
    pub(crate) fn new(agent: AgentConnection, id: v1::SessionId, serial: u64) -> Self {
        Self { agent, id, serial }
    }

    pub(crate) fn connection(&self) -> &Arc<Connection> {
        self.agent.connection()
    }

    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    /// The id, by which the session can be loaded or resumed later.
    pub fn id(&self) -> &v1::SessionId {
        &self.id
    }

    /// The agent that the session belongs to.
    pub fn agent(&self) -> &AgentConnection {
        &self.agent
    }

    /// A handle to the same session whose prompts, cancels and other calls carry `meta` as
    /// their `_meta`.
    #[must_use]
    pub fn with_meta(&self, meta: v1::Meta) -> Self {
        Self::new(self.agent.with_meta(meta), self.id.clone(), self.serial)
    }

    /// Starts a turn. The prompt is queued by this call, so a later [`cancel`](Self::cancel)
    /// cannot pass it. If a turn is running, it waits for that to end.
    ///
    /// Images, audio and embedded resources each need their [`Capability`](crate::Capability). A
    /// prompt that a crash interrupts fails with [`Exited`](ErrorKind::Exited), as do those
    /// waiting behind it, and is never sent again.
    pub fn prompt(&self, prompt: impl Into<Prompt>) -> Turn {
        Turn::start(self, prompt.into())
    }

    /// Cancels the running turn, whoever started it, and the prompts that wait behind it. Its open
    /// and later questions to the user are answered as cancelled.
    ///
    /// The turn then ends, as a rule with [`Cancelled`](v1::StopReason::Cancelled). Updates may
    /// arrive until it does, but show its unfinished tool calls as cancelled right away. This
    /// never waits, and works from any thread.
    pub fn cancel(&self) {
        self.connection().change(|table, steps| {
            if let Ok(entry) = table.open_entry(&self.id, self.serial) {
                entry.turns.cancel_waiting(|_| true);
                table.cancel(&self.id, self.agent.meta(), steps);
                steps.changed.push(self.id.clone());
            }
        });
    }

    /// Whether a turn runs or waits: the app's own, another client's, or one that the agent started.
    /// A shared session also counts as busy while it is being attached again after a lost connection.
    pub fn is_busy(&self) -> bool {
        self.read(|entry| entry.is_busy()).unwrap_or(false)
    }

    /// Waits until the session is not [busy](Self::is_busy), and the app has had every update up to
    /// then.
    ///
    /// # Errors
    ///
    /// [`Closed`](ErrorKind::Closed) if it is closed already.
    pub async fn idle(&self) -> Result<()> {
        let (connection, (idler, idle)) = (self.connection(), oneshot::channel());
        connection.change(|table, steps| {
            let entry = table.open_entry(&self.id, self.serial)?;
            entry.idlers.retain(|idler| !idler.is_closed());
            match entry.is_busy() {
                true => entry.idlers.push(idler),
                false => steps.calls.push(Call::Mark(idler)),
            }
            Ok::<_, Error>(())
        })?;
        let idle = async { idle.await.map_err(|_| Error::session_closed()) };
        connection.order.behind(idle).await
    }

    /// The modes and the current one, as the agent last reported them.
    ///
    /// Where there is a [config option](Self::config_option) of the category `Mode`, show that
    /// in their place.
    pub fn modes(&self) -> Option<v1::SessionModeState> {
        self.read(|entry| entry.effective_settings().modes.clone())?
    }

    /// Switches to one of the [`modes`](Self::modes), also in mid-turn.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) for a mode that is not listed.
    pub async fn set_mode(
        &self,
        mode_id: impl Into<v1::SessionModeId>,
    ) -> Result<v1::SetSessionModeResponse> {
        self.set(Setting::Mode(mode_id.into())).await
    }

    /// The options as the agent last reported them, in the order in which to show them. Those of
    /// a type that this release does not know are left out.
    ///
    /// An agent that lists `models` in the way of an older draft has them here as the option `model`.
    pub fn config_options(&self) -> Vec<v1::SessionConfigOption> {
        let options =
            self.read(|entry| entry.effective_settings().all_options().cloned().collect());
        options.unwrap_or_default()
    }

    /// The first option of a category. Ids differ from agent to agent, and categories do not.
    ///
    /// Show any options of the category `ModelConfig` beside that of `Model`.
    pub fn config_option(
        &self,
        category: v1::SessionConfigOptionCategory,
    ) -> Option<v1::SessionConfigOption> {
        let mut options = self.config_options().into_iter();
        options.find(|option| option.category.as_ref() == Some(&category))
    }

    /// Sets an option to one of its values, or a switch to a boolean, also in mid-turn. That can
    /// change other options, so the answer has them all.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) for an option or value that is not listed.
    pub async fn set_config_option(
        &self,
        config_id: impl Into<v1::SessionConfigId>,
        value: impl Into<v1::SessionConfigOptionValue>,
    ) -> Result<v1::SetSessionConfigOptionResponse> {
        self.set(Setting::Option(config_id.into(), value.into()))
            .await
    }

    /// The context that the session's handlers now get, unless it is closed. A load, a resume or a
    /// restore gives it another.
    pub fn context(&self) -> Option<Context> {
        self.read(|entry| Context::new(entry.scope.clone()))
    }

    /// The `cwd`, then any additional directories.
    pub fn folders(&self) -> Vec<PathBuf> {
        let folders = self.read(|entry| entry.setup.folders.to_vec());
        folders.unwrap_or_default()
    }

    /// The MCP servers that were left out, since the agent lacks their transport.
    pub fn skipped_mcp_servers(&self) -> Vec<SkippedMcpServer> {
        let skipped = self.read(|entry| entry.setup.skipped.clone());
        skipped.unwrap_or_default()
    }

    /// The agent's answer when the session was last created, loaded or resumed, for its `_meta`
    /// and unknown fields. Its modes and options are not kept up to date.
    pub fn setup_response(&self) -> Option<Arc<v1::NewSessionResponse>> {
        self.read(|entry| entry.response.clone())?
    }

    /// Whether the session takes calls. A closed one has no modes, options or folders either.
    pub fn is_open(&self) -> bool {
        let can_reach = self.connection().launcher.can_relaunch() || self.agent.is_connected();
        can_reach && self.read(|_| ()).is_some()
    }

    /// Cancels any turn, ends the session's terminals and subagents, and frees the session. What
    /// the agent has stored of it stays.
    ///
    /// It works with every agent, but only one with
    /// [`CloseSession`](crate::Capability::CloseSession) is told, and frees its side. The
    /// session's terminals end at its answer, or after
    /// [`shutdown_grace`](crate::Limits::shutdown_grace) if that comes first.
    ///
    /// # Errors
    ///
    /// If the agent fails to free its side. The session is closed here all the same.
    pub async fn close(&self) -> Result<v1::CloseSessionResponse> {
        let (connection, meta) = (self.connection(), self.agent.meta());
        connection.order.refuse_if_current()?;
        let Some((run, call)) = close::close(connection, &self.id, self.serial, meta) else {
            return Ok(v1::CloseSessionResponse::new());
        };
        let is_gone = |error: &Error| {
            let code = error.remote().map(|remote| remote.code());
            code == Some(ErrorCode::RESOURCE_NOT_FOUND) || run.peer.is_closed()
        };
        match connection.order.behind(run.answer(call)).await {
            Err(error) if is_gone(&error) => Ok(v1::CloseSessionResponse::new()),
            answer => answer,
        }
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Entry) -> T) -> Option<T> {
        let mut table = self.connection().table();
        Some(read(table.open_entry(&self.id, self.serial).ok()?))
    }

    /// Sends a change once the session is ready, if the agent then offers it.
    pub(super) async fn set<T: DeserializeOwned>(&self, setting: Setting) -> Result<T> {
        let connection = self.connection();
        let (run, call) = loop {
            let (waiter, ready) = oneshot::channel();
            let sent = connection.change(|table, steps| {
                let run = table.run.clone();
                let entry = table.open_entry(&self.id, self.serial)?;
                if let Some(run) = run.filter(|_| entry.life.is_ready()) {
                    setting.check(&entry.settings)?;
                    let call =
                        set::send(connection, &run, entry, setting.clone(), self.agent.meta());
                    return Ok(Some((run, call)));
                }
                entry.waiters.retain(|waiter| !waiter.is_closed());
                entry.waiters.push(waiter);
                steps.changed.push(self.id.clone());
                Ok::<_, Error>(None)
            })?;
            if let Some(sent) = sent {
                break sent;
            }
            Failure::settle(ready.await.map_err(|_| Error::session_closed())?).await?;
        };
        serde_json::from_value(run.answer(call).await?).map_err(|error| {
            Error::new(
                ErrorKind::Decode,
                format!("the response is invalid: {error}"),
            )
        })
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
