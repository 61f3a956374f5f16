//! Opens sessions with a store: wraps the agent's `new_session` for all three requests.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use acp_types::v1;

use super::file::LockedFile;
use super::format::{Setting, Summary, VERSION};
use super::journal::{FileJournal, Lists, cannot_save};
use super::reader::{History, recover};
use super::{FileStore, blocking, name_of};
use crate::routes::{Route, State, new_session};
use crate::session::{Choice, Journal};
use crate::setup::Opening;
use crate::{Agent, Error, OptionChange, Result, SessionHandle, Setup};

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

        journal.record_options(&session.config_options());
        let id = session.id().clone();
        blocking(move || {
            let file = LockedFile::create(&self.store.path_of(name_of(&id)));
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

        let settings = contents.summary.options.clone();
        let journal = FileJournal::new(contents.summary, contents.lists);
        journal.continue_in(file.clone(), contents.end);
        session.outlet().journal = Some(journal.clone());
        for (parent, child) in &contents.subagents {
            session.adopt(parent, child)?;
        }
        let state = (self.new_session)(setup.clone(), request).await?;
        restore_options(session, &state, settings).await?;
        if setup.opening() == Opening::Load {
            replay(session, History::new(&file, contents.end)?).await?;
        }
        journal.edit_summary(|summary| {
            summary.cwd = session.cwd().to_owned();
            summary.additional_directories = session.additional_directories().to_vec();
        });
        journal.flush()?;
        Ok(state)
    }
}

async fn replay(session: &SessionHandle, mut history: History) -> Result<()> {
    loop {
        let batch;
        (batch, history) = blocking(move || Ok((history.next_batch()?, history))).await?;
        if batch.is_empty() {
            return Ok(());
        }
        for note in batch {
            session
                .replay(&note.session_id, note.update, note.meta)
                .await?;
        }
    }
}

/// Goes down the agent's list as it stands, since one pick can bring other options with it.
async fn restore_options(
    session: &SessionHandle,
    state: &State,
    mut settings: BTreeMap<String, Setting>,
) -> Result<()> {
    loop {
        let mut options = session.config_options().into_iter();
        let next = options.find_map(|option| Some((settings.remove(option.id.as_str())?, option)));
        let Some((setting, option)) = next else {
            return Ok(());
        };
        let value: v1::SessionConfigOptionValue = match setting {
            Setting::Boolean(on) => on.into(),
            Setting::Select(id) => id.into(),
        };
        if option.current_value().as_ref() == Some(&value) {
            continue;
        }
        let choice = Choice::Option(option.id, value);
        let Ok(mut change) = OptionChange::propose(session.clone(), choice, None) else {
            continue;
        };
        let agent = &session.client().routes().agent;
        match agent.change(state, &mut change).await {
            Ok(()) => change.commit(drop)?,
            // A read-only mode must not silently reset. Another option may fall to its default.
            Err(refusal) if change.mode().is_some() => return Err(refusal),
            Err(_) => {}
        }
    }
}
