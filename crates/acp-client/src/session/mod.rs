//! A session: the app's handle, and each stage of its life.
//!
//! Every file here changes the connection's table for one topic, from `opening` by way of the
//! `queue` of turns to `restore` and `closing`.

pub(crate) mod closing;
pub(crate) mod early;
pub(crate) mod opening;
pub(crate) mod queue;
pub(crate) mod restore;
pub(crate) mod scope;
pub(crate) mod settings;
pub(crate) mod setup;
pub(crate) mod subagent;
pub(crate) mod turn;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use acp_types::{ErrorCode, v1};
use tokio::sync::oneshot;

use self::settings::{Change, Settings};
use crate::connection::run::Failure;
use crate::connection::shared::Shared;
use crate::connection::table::{Entry, Phase};
use crate::{AgentConnection, Error, Prompt, Result, SkippedMcpServer, Turn};

/// A conversation with an agent. Clones are the same session.
///
/// It lasts until it is [closed](Self::close) or deleted, whether or not a handle is kept, and it
/// outlives the agent's process. After a crash, the next call restarts the agent, resumes or else
/// loads the session with the same setup, and puts its mode and options back. If any of that
/// fails, so does the call, most often with [`CannotRestore`](crate::ErrorKind::CannotRestore).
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

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        self.agent.shared()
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
    /// prompt that a crash interrupts fails with [`Exited`](crate::ErrorKind::Exited), as do those
    /// waiting behind it, and is never sent again.
    pub fn prompt(&self, prompt: impl Into<Prompt>) -> Turn {
        Turn::start(self, prompt.into())
    }

    /// Cancels the running turn and the prompts that wait behind it. Its open and later questions
    /// to the user are answered as cancelled.
    ///
    /// The turn then ends, as a rule with [`Cancelled`](v1::StopReason::Cancelled). Updates may
    /// arrive until it does, but show its unfinished tool calls as cancelled right away. This
    /// never waits, and works from any thread.
    pub fn cancel(&self) {
        self.shared().change(|table, steps| {
            if let Ok(entry) = table.open_entry(&self.id, self.serial) {
                entry.turns.cancel_waiting(|_| true);
                table.cancel_active(&self.id, self.agent.meta());
                table.advance(self.shared(), &self.id, steps);
            }
        });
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
    /// [`Unsupported`](crate::ErrorKind::Unsupported) for a mode that is not listed.
    pub async fn set_mode(
        &self,
        mode_id: impl Into<v1::SessionModeId>,
    ) -> Result<v1::SetSessionModeResponse> {
        let mut request = v1::SetSessionModeRequest::new(&self.id, mode_id);
        request.meta = self.agent.meta();
        self.change(&request, |settings| settings.check_mode(&request.mode_id))
            .await
    }

    /// The options as the agent last reported them, in the order in which to show them. Those of
    /// a type that this release does not know are left out.
    pub fn config_options(&self) -> Vec<v1::SessionConfigOption> {
        let options = self.read(|entry| entry.effective_settings().options.clone());
        options.flatten().unwrap_or_default()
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
    /// [`Unsupported`](crate::ErrorKind::Unsupported) for an option or value that is not listed.
    pub async fn set_config_option(
        &self,
        config_id: impl Into<v1::SessionConfigId>,
        value: impl Into<v1::SessionConfigOptionValue>,
    ) -> Result<v1::SetSessionConfigOptionResponse> {
        let mut request = v1::SetSessionConfigOptionRequest::new(&self.id, config_id, value);
        request.meta = self.agent.meta();
        self.change(&request, |settings| {
            settings.check_option(&request.config_id, &request.value)
        })
        .await
    }

    /// The context that the session's handlers now get, unless it is closed. A load, a resume or a
    /// restore gives it another.
    pub fn context(&self) -> Option<crate::Context> {
        self.read(|entry| crate::Context::new(entry.scope.clone()))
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
        self.read(|_| ()).is_some()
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
        let (shared, meta) = (self.shared(), self.agent.meta());
        shared.lane.refuse_if_current()?;
        let Some((run, call)) = closing::close(shared, &self.id, self.serial, meta) else {
            return Ok(v1::CloseSessionResponse::new());
        };
        let is_gone = |error: &Error| {
            let code = error.remote().map(|remote| remote.code());
            code == Some(ErrorCode::RESOURCE_NOT_FOUND) || run.peer.is_closed()
        };
        match shared.lane.behind(run.answer(call)).await {
            Err(error) if is_gone(&error) => Ok(v1::CloseSessionResponse::new()),
            answer => answer,
        }
    }

    fn read<T>(&self, read: impl FnOnce(&Entry) -> T) -> Option<T> {
        let mut table = self.shared().table();
        Some(read(table.open_entry(&self.id, self.serial).ok()?))
    }

    /// Sends a change once the session is live, and `check` has passed on what it has then.
    async fn change<C: Change>(
        &self,
        change: &C,
        check: impl Fn(&Settings) -> Result<()>,
    ) -> Result<C::Response> {
        let shared = self.shared();
        loop {
            let (waiter, live) = oneshot::channel();
            let sent = shared.change(|table, steps| {
                let run = table.run.clone();
                let entry = table.open_entry(&self.id, self.serial)?;
                if let (Phase::Live, Some(run)) = (entry.phase, run) {
                    check(&entry.settings)?;
                    let call = change.send(shared, &run, &entry.scope);
                    return Ok(Some((run, call)));
                }
                entry.waiters.retain(|waiter| !waiter.is_closed());
                entry.waiters.push(waiter);
                table.advance(shared, &self.id, steps);
                Ok::<_, Error>(None)
            })?;
            if let Some((run, call)) = sent {
                return run.answer(call).await;
            }
            Failure::settle(live.await.map_err(|_| Error::session_closed())?).await?;
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
