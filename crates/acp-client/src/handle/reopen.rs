//! Going on with a conversation that the app has saved.

use acp_types::{sharing, v1};
use serde_json::Value;

use crate::calls::open::{self, Method, Purpose};
use crate::calls::set::Setting;
use crate::calls::start;
use crate::{AgentConnection, Conversation, ErrorKind, Reopened, Result, Session};

impl AgentConnection {
    /// Goes on with a conversation that the app saved before it ended, and says how.
    ///
    /// The session is resumed, or else loaded with its replay marked as a
    /// [repeat](crate::Context::is_repeat). If the agent can do neither, or refuses both, a new
    /// session is started, in which it remembers nothing. The saved mode and options are then set,
    /// as far as the agent still offers them. A shared session is loaded instead, and its history
    /// and settings replace the saved ones.
    ///
    /// `setup` is what a new session would get. The future borrows nothing, so a UI loop can spawn
    /// it.
    ///
    /// ```no_run
    /// use acp_client::{AgentConnection, Conversation, Reopened, Result, v1};
    ///
    /// async fn go_on(agent: &AgentConnection, saved: &Conversation) -> Result<()> {
    ///     let setup = v1::NewSessionRequest::new("/home/me/project");
    ///     let (session, how) = agent.reopen(saved, setup).await?;
    ///     if how == Reopened::Fresh {
    ///         println!("The agent has forgotten this conversation.");
    ///     }
    ///     session.prompt("Go on.").await.map(drop)
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Whatever says nothing of the stored session, such as a timeout, a sign-in that is needed, or
    /// another process that holds it.
    pub fn reopen(
        &self,
        saved: &Conversation,
        mut setup: v1::NewSessionRequest,
    ) -> impl Future<Output = Result<(Session, Reopened)>> + Send + use<> {
        setup.meta = setup.meta.or_else(|| self.meta());
        let (agent, id) = (self.clone(), saved.session_id.clone());
        let settings = Setting::list(saved.config_options.iter(), saved.mode.as_ref());
        async move {
            let (session, method) = agent.open_any_way(id, setup).await?;
            if method != Some(Method::Rejoin) {
                session.set_what_is_offered(&settings).await?;
            }
            Ok((session, method.map_or(Reopened::Fresh, Method::reopened)))
        }
    }

    async fn open_any_way(
        &self,
        id: v1::SessionId,
        setup: v1::NewSessionRequest,
    ) -> Result<(Session, Option<Method>)> {
        let connection = self.connection();
        let run = start::running(connection).await?;
        for method in Method::for_known(run.initialization()) {
            match open::attach(
                connection,
                &run,
                &id,
                setup.clone(),
                method,
                Purpose::Reopen,
            )
            .await
            {
                Ok(serial) => return Ok((self.handle(id, serial), Some(method))),
                // Agents agree on no code for a session that they do not have.
                Err(error)
                    if error.kind() == ErrorKind::Remote
                        && error.remote().and_then(sharing::retry_after).is_none()
                        && self.session(&id).is_none() => {}
                Err(error) => return Err(error),
            }
        }
        Ok((self.create(setup, Some(id)).await?, None))
    }
}

impl Session {
    async fn set_what_is_offered(&self, settings: &[Setting]) -> Result<()> {
        // Twice, since one setting can bring another into being.
        for setting in settings.iter().chain(settings) {
            if self.read(|entry| setting.is_in_force(&entry.settings)) == Some(Some(false))
                && let Err(error) = self.set::<Value>(setting.clone()).await
                && !matches!(
                    error.kind(),
                    ErrorKind::Unsupported | ErrorKind::Misuse | ErrorKind::Remote
                )
            {
                return Err(error);
            }
        }
        Ok(())
    }
}
