//! Opens, forks, lists and deletes the sessions of any store.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use acp_types::v1::{self, SessionId, SessionNotification};
use async_trait::async_trait;
use serde_json::Value;

use super::claim::Claim;
use super::contract::{Lease, SessionStore, StoreError};
use super::failure::{cannot, cannot_read};
use super::format::{Edit, Summary};
use super::history;
use super::recovery::Recovery;
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::id::unique_id;
use crate::journal::{Archive, Journal, Position, Restored, Source};

pub(crate) fn archive(store: impl SessionStore) -> Arc<dyn Archive> {
    Arc::new(Sessions(Arc::new(store)))
}

struct Sessions(Arc<dyn SessionStore>);

impl Sessions {
    async fn recover(&self, owner: Option<&str>, id: &SessionId) -> Result<(Arc<Claim>, Recovery)> {
        let claim = match self.0.lease(owner, id).await {
            Ok(lease) => Claim::new(lease),
            Err(StoreError::NotFound) => return Err(Error::unknown_session(id)),
            Err(error) => return Err(cannot_read(error)),
        };
        let mut recovery = Recovery::default();
        let read = recovery.read_on(&*claim.lease, u64::MAX).await;
        let is_it = |it: &Summary| it.session_id == *id && it.owner.as_deref() == owner;
        if read.is_ok() && recovery.summary.as_ref().is_some_and(is_it) {
            return Ok((claim, recovery));
        }
        claim.release().await;
        Err(read.err().unwrap_or_else(|| Error::unknown_session(id)))
    }
}

#[async_trait]
impl Archive for Sessions {
    fn draft(&self, owner: Option<&str>, cwd: &Path, additional: &[PathBuf]) -> Arc<dyn Journal> {
        // The agent may yet choose the id.
        let mut summary = Summary::new(owner, "".into(), cwd.to_owned());
        summary.additional_directories = additional.to_vec();
        Writer::draft(self.0.clone(), summary)
    }

    async fn open(&self, owner: Option<&str>, id: &SessionId) -> Result<Restored> {
        let (claim, recovery) = self.recover(owner, id).await?;
        Writer::restore(self.0.clone(), claim, recovery).ok_or_else(|| Error::unknown_session(id))
    }

    async fn fork(
        &self,
        owner: Option<&str>,
        source: Source<'_>,
        new: &SessionId,
    ) -> Result<Restored> {
        let (claim, original) = match source {
            Source::Stored(id) => self.recover(owner, id).await?,
            Source::Open(journal) => {
                let (claim, end) = Writer::of(journal).share().await?;
                let mut recovery = Recovery::default();
                recovery.read_on(&*claim.lease, end).await?;
                (claim, recovery)
            }
        };
        let summary = original.summary.clone();
        let summary = summary.ok_or_else(|| cannot_read(StoreError::NotFound))?;
        // A subagent's id is unique among all sessions, so those of the copy need their own.
        let children = original.subagents.iter();
        let children = children.map(|(_, child)| (child.to_string(), unique_id()));
        let mut ids: HashMap<_, _> = children.collect();
        ids.insert(summary.session_id.to_string(), new.to_string());

        let copy = Writer::draft(self.0.clone(), summary);
        copy.begin(new).await?;
        let restored = async {
            fill(&copy, &*claim.lease, original, &ids).await?;
            copy.reopen().await?.finish().await
        };
        let restored = restored.await;
        claim.release().await;
        if restored.is_err() {
            let _ = copy.close().await;
            let _ = self.0.delete(owner, new).await;
        }
        restored
    }

    async fn list(
        &self,
        owner: Option<&str>,
        request: &v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse> {
        let listed = self.0.list(owner, request).await;
        listed.map_err(|error| cannot("list the sessions", error))
    }

    async fn delete(&self, owner: Option<&str>, id: &SessionId) -> Result<()> {
        let deleted = self.0.delete(owner, id).await;
        deleted.map_err(|error| cannot("delete the session", error))
    }
}

/// Records a session's history and saved lists in its copy.
async fn fill(
    copy: &Writer,
    lease: &dyn Lease,
    original: Recovery,
    ids: &HashMap<String, String>,
) -> Result<()> {
    let (mut at, end) = (Position::START, Position(original.end));
    while at < end {
        let page = history::read(lease, at, end).await.map_err(cannot_read)?;
        for note in page.entries {
            let mut note = serde_json::to_value(&*note)?;
            rename(&mut note, ids);
            let note: SessionNotification = serde_json::from_value(note)?;
            copy.check_room()?;
            copy.record(&note.session_id, &note.update, note.meta.as_ref());
        }
        if let Some(backlog) = copy.backlog() {
            backlog.await?;
        }
        at = page.next;
    }
    for (name, list) in original.lists {
        copy.record_edit(&Edit {
            saved: name.into(),
            keep: None,
            add: list.unwrap_or_default(),
        })?;
    }
    Ok(())
}

/// Changes each id in a field that names a session.
fn rename(value: &mut Value, ids: &HashMap<String, String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, ids)),
        Value::Object(fields) => {
            for (name, value) in fields {
                let names_session = name == "sessionId" || name.ends_with("SessionId");
                match value.as_str().and_then(|id| ids.get(id)) {
                    Some(id) if names_session => *value = id.as_str().into(),
                    _ => rename(value, ids),
                }
            }
        }
        _ => {}
    }
}
