//! Listing the sessions that an agent has stored.

use std::collections::HashSet;
use std::sync::Arc;

use acp_types::v1;

use crate::calls::start;
use crate::run::Run;
use crate::{AgentConnection, Capability, Error, ErrorKind, Result, gate};

/// Past this much JSON, cursors included, no further page is asked for.
const MAX_BYTES: usize = 64 << 20;

impl AgentConnection {
    /// The stored sessions, from all pages. It needs [`Capability::ListSessions`].
    pub async fn list_sessions(
        &self,
        mut request: v1::ListSessionsRequest,
    ) -> Result<Vec<v1::SessionInfo>> {
        let limit = self.connection().app.limits.listed_sessions;
        // A cursor means nothing to another run, so all pages come from this one.
        let run = start::running(self.connection()).await?;
        let mut sessions = Vec::new();
        let mut cursors = HashSet::new();
        let mut bytes = 0;
        while sessions.len() <= limit && cursors.len() <= limit && bytes <= MAX_BYTES {
            let page = self.page(&run, request.clone()).await?;
            bytes += serde_json::to_vec(&page).map_or(0, |json| json.len());
            sessions.extend(page.sessions);
            let Some(cursor) = page.next_cursor else {
                return Ok(sessions);
            };
            if !cursors.insert(cursor.clone()) {
                return Err(Error::new(
                    ErrorKind::Decode,
                    "the agent's list of sessions goes round in circles; ask for single pages",
                ));
            }
            request.cursor = Some(cursor);
        }
        Err(Error::new(
            ErrorKind::TooLarge,
            format!(
                "the agent lists over {limit} sessions or 64 MiB; filter by folder, or go page by page"
            ),
        ))
    }

    /// One page of the stored sessions. Hand its cursor back unchanged, and do not store it.
    pub async fn list_sessions_page(
        &self,
        request: v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse> {
        self.page(&start::running(self.connection()).await?, request)
            .await
    }

    async fn page(
        &self,
        run: &Arc<Run>,
        mut request: v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse> {
        Capability::ListSessions.require(run.initialization())?;
        request
            .cwd
            .as_deref()
            .map(gate::check_absolute)
            .transpose()?;
        request.meta = request.meta.or_else(|| self.meta());
        run.answer(run.prepare(&request).send()).await
    }
}
