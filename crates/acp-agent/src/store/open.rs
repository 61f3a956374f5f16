//! Opens sessions with a store: wraps the agent's `new_session` for all three requests.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use acp_types::v1;

use super::file::LockedFile;
use super::format::{Setting, Summary, VERSION};
use super::interrupted::Interrupted;
use super::journal::{FileJournal, Lists, cannot_save};
use super::reader::{History, recover};
use super::{FileStore, blocking, name_of};
use crate::routes::{Route, State, new_session};
use crate::session::{Journal, Values};
use crate::setup::Opening;
use crate::{Agent, Error, Result, Setup};

#[derive(Clone)]
pub(super) struct Opener {
    store: FileStore,
    new_session: Route<Setup, v1::NewSessionRequest, State>,
}

/// The `session/new` that a load or a resume amounts to.
macro_rules! as_new {
    ($request:expr) => {{
        let mut new = v1::NewSessionRequest::new($request.cwd);
        new.additional_directories = $request.additional_directories;
        new.mcp_servers = $request.mcp_servers;
        new.system_prompt = $request.system_prompt;
        new.meta = $request.meta;
        new.unknown = $request.unknown;
        new
    }};
}

impl Opener {
    pub(super) fn new(store: FileStore, agent: &Arc<impl Agent>) -> Self {
        let new_session = new_session(agent);
        Self { store, new_session }
    }

    pub(super) async fn create(
        self,
        setup: Setup,
        request: v1::NewSessionRequest,
    ) -> Result<State> {
        let session = setup.session().clone();
        let summary = Summary {
            format: VERSION,
            // The agent may yet choose the id.
            session_id: "".into(),
            cwd: request.cwd.clone(),
            additional_directories: request.additional_directories.clone(),
            title: None,
            options: BTreeMap::new(),
        };
        let journal = FileJournal::new(summary, Lists::new());
        session.outlet().journal = Some(journal.clone());
        let state = (self.new_session)(setup, request).await?;

        journal.record_options(session.values_to_store());
        let id = session.id().clone();
        blocking(move || {
            let file = LockedFile::create(&self.store.folder, &self.store.path_of(name_of(&id)));
            let file = Arc::new(file.map_err(|error| match error.kind() {
                io::ErrorKind::AlreadyExists => Error::misuse("The agent reused a session's id"),
                _ => cannot_save(error),
            })?);
            journal.begin_in(file.clone(), &id).inspect_err(|_| {
                let _ = file.delete();
            })
        })
        .await?;
        Ok(state)
    }

    pub(super) async fn load(self, setup: Setup, request: v1::LoadSessionRequest) -> Result<State> {
        self.restore(setup, as_new!(request)).await
    }

    pub(super) async fn resume(
        self,
        setup: Setup,
        request: v1::ResumeSessionRequest,
    ) -> Result<State> {
        self.restore(setup, as_new!(request)).await
    }

    async fn restore(self, setup: Setup, request: v1::NewSessionRequest) -> Result<State> {
        let session = setup.session();
        let (store, id) = (self.store, session.id().clone());
        let (file, contents) = blocking(move || {
            let unknown = || Error::unknown_session(&id);
            let file = store.lock(&id)?.ok_or_else(unknown)?;
            let contents = recover(&file)?.filter(|it| it.summary.session_id == id);
            Ok((Arc::new(file), contents.ok_or_else(unknown)?))
        })
        .await?;

        let stored = values(&contents.summary.options);
        let journal = FileJournal::new(contents.summary, contents.lists);
        journal.continue_in(file.clone(), contents.end);
        session.outlet().journal = Some(journal.clone());
        for (parent, child) in &contents.subagents {
            session.adopt(parent, child)?;
        }
        let state = (self.new_session)(setup.clone(), request).await?;
        session.restore_options(&state, stored).await?;
        if setup.opening() == Opening::Load {
            replay(&setup, History::new(&file, contents.end)?).await?;
        }
        journal.edit_summary(|summary| {
            summary.cwd = session.cwd().to_owned();
            summary.additional_directories = session.additional_directories().to_vec();
        });
        journal.flush()?;
        Ok(state)
    }
}

async fn replay(setup: &Setup, mut history: History) -> Result<()> {
    let mut interrupted = Interrupted::default();
    loop {
        let batch;
        (batch, history) = blocking(move || Ok((history.next_batch()?, history))).await?;
        if batch.is_empty() {
            break;
        }
        for note in batch {
            interrupted.follow(&note);
            setup.replay_with(note).await?;
        }
    }
    for note in interrupted.endings() {
        setup.replay_with(note).await?;
    }
    Ok(())
}

fn values(settings: &BTreeMap<String, Setting>) -> Values {
    let value = |setting: &Setting| match setting.clone() {
        Setting::Boolean(on) => v1::SessionConfigOptionValue::from(on),
        Setting::Select(id) => id.into(),
    };
    let values = settings.iter().map(|(id, it)| (id.clone(), value(it)));
    values.collect()
}
