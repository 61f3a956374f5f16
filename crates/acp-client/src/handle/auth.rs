//! Signing in and out.

use acp_types::v1;

use crate::calls::start;
use crate::error::label;
use crate::gate;
use crate::{AgentConnection, Capability, Error, ErrorKind, Result};

impl AgentConnection {
    /// The ways to sign in that the agent lists.
    pub fn auth_methods(&self) -> Vec<v1::AuthMethod> {
        self.initialization().auth_methods.clone()
    }

    /// Signs in by one of the [listed methods](Self::auth_methods). Call it only when the user
    /// asks: the agent may open a browser.
    ///
    /// A terminal method goes to the function given to
    /// [`Connector::terminal_auth`](crate::Connector::terminal_auth). If its command succeeds the
    /// agent is started afresh, and sessions are restored as they are next used.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) for a method that is not listed, and
    /// [`AuthRequired`](ErrorKind::AuthRequired) if a terminal sign-in fails.
    pub async fn authenticate(
        &self,
        method_id: impl Into<v1::AuthMethodId>,
    ) -> Result<v1::AuthenticateResponse> {
        let id = method_id.into();
        let run = start::running(self.connection()).await?;
        let methods = &run.initialization().auth_methods;
        match methods.iter().find(|method| method.id() == id.as_str()) {
            Some(v1::AuthMethod::Agent(_)) => {
                let mut request = v1::AuthenticateRequest::new(id);
                request.meta = self.meta();
                // It waits for a person, so it has no timeout.
                run.answer(run.peer.prepare(&request).send()).await
            }
            Some(v1::AuthMethod::Terminal(method)) => {
                self.sign_in_terminal(method, methods).await?;
                Ok(v1::AuthenticateResponse::new())
            }
            _ => {
                let usable = methods.iter().filter(|method| method.id() != id.as_str());
                let next = match usable.map(label).collect::<Vec<_>>().join(", ") {
                    none if none.is_empty() => "run it by itself and use its own login".to_owned(),
                    some => format!("use one of: {some}"),
                };
                Err(gate::unsupported(format!(
                    "the agent has no sign-in method `{id}` that this app can use; {next}"
                )))
            }
        }
    }

    async fn sign_in_terminal(
        &self,
        method: &v1::AuthMethodTerminal,
        methods: &[v1::AuthMethod],
    ) -> Result<()> {
        let connection = self.connection();
        let (Some(sign_in), Some(command)) =
            (&connection.app.sign_in, connection.launcher.command())
        else {
            return Err(gate::unsupported(
                "this app cannot run a sign-in in a terminal; run the agent by itself to sign in",
            ));
        };
        let mut command = command?;
        command.args(&method.args).envs(&method.env);
        let status = sign_in(command).await.map_err(|error| {
            let message = format!("the sign-in could not run ({error}); use the agent's own login");
            Error::new(ErrorKind::Start, message)
        })?;
        if !status.success() {
            let cause = format!("the sign-in ended with {status}");
            return Err(Error::auth_required(&cause, methods));
        }
        let run = connection.table().run.clone();
        if let Some(run) = run {
            run.excuse();
            connection.hang_up(&run);
        }
        start::running(connection).await.map(drop)
    }

    /// Signs out. Open sessions may then fail with [`AuthRequired`](ErrorKind::AuthRequired).
    ///
    /// It needs [`Capability::Logout`].
    pub async fn logout(&self) -> Result<v1::LogoutResponse> {
        let run = start::running(self.connection()).await?;
        Capability::Logout.require(run.initialization())?;
        let mut request = v1::LogoutRequest::new();
        request.meta = self.meta();
        run.answer(run.prepare(&request).send()).await
    }
}
