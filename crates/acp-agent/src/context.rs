//! What a handler gets when it runs outside any turn.

use std::sync::Arc;

use acp_types::v1;

use crate::elicitation::{Scope, send};
use crate::{Accepted, Agent, ClientConnection, Elicitation, Error, Result, SessionHandle};

/// The surroundings of a request that is not a turn: the client and its open sessions.
#[derive(Debug)]
pub struct Context {
    client: ClientConnection,
    /// The request's id as JSON text. A notification has none.
    request: Option<Box<str>>,
}

impl Context {
    pub(crate) fn new(client: &ClientConnection, request: Option<&str>) -> Self {
        Self {
            client: client.clone(),
            request: request.map(Box::from),
        }
    }

    /// The client that sent the request.
    pub fn client(&self) -> &ClientConnection {
        &self.client
    }

    /// The handle of an open session, or the protocol's error for an unknown one. Another user's
    /// sessions are unknown.
    pub fn session(&self, id: &v1::SessionId) -> Result<SessionHandle> {
        let session = self.client.table().live(id)?.session;
        Ok(SessionHandle::new(session, self.client.clone()))
    }

    /// The agent's own state for an open session: `cx.state::<Self>(&id)?`.
    pub fn state<A: Agent>(&self, id: &v1::SessionId) -> Result<Arc<A::Session>> {
        let state = self.client.table().live(id)?.state.downcast();
        state.map_err(|_| Error::misuse("The session belongs to another type of agent"))
    }

    /// Asks the user something on behalf of this request, such as to visit a sign-in page.
    /// See [`Elicitation`].
    pub async fn elicit(&self, elicitation: Elicitation) -> Result<Accepted> {
        let Some(request) = &self.request else {
            let message = "Only a request or a turn can ask the user; this is a notification";
            return Err(Error::misuse(message));
        };
        let scope = Scope::Request(serde_json::from_str(request)?);
        let request = elicitation.into_request(&self.client, scope)?;
        let response = send(&self.client, &request)?.await?;
        Accepted::judge(self.client.clone(), &request.mode, response)
    }
}
