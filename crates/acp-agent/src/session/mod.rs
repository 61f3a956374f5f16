//! One session: its options, its running turn, its questions, its journal and its viewers. It knows
//! no peer, capability or protocol version: a link fits what it is given, behind [`Viewer`].
//!
//! Locks are taken in this order: a tool call's, its turn's, a session's options or its subagents,
//! the table, the outlet.

mod attach;
mod briefing;
#[cfg(feature = "store")]
mod latest;
pub(crate) mod options;
mod outlet;
mod pace;
mod progress;
mod question;
mod recipient;
mod running;
mod seat;
mod viewer;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard, OnceLock};

use acp_types::v1::{self, Patch};
use tracing::Span;

pub(crate) use self::attach::{Attaching, Newcomer};
pub(crate) use self::briefing::Briefing;
#[cfg(feature = "store")]
pub(crate) use self::latest::Latest;
use self::options::{Options, OptionsChanged, Stage};
pub(crate) use self::outlet::{Audience, Keep, Outlet};
pub(crate) use self::question::Asking;
pub(crate) use self::recipient::{LinkId, Recipient};
pub(crate) use self::running::{Inserted, Prompt, Underway};
pub(crate) use self::seat::Guest;
pub(crate) use self::viewer::{Answer, Chunk, Outcome, Question, TurnEvent, Update, Viewer};
use crate::journal::{CAN_STORE, Position};
use crate::signal::Signal;
use crate::unwind::Lock;
use crate::{Error, Result, unique_id};

/// A session that the agent has set up, or one of its subagents.
pub(crate) struct Session {
    id: OnceLock<v1::SessionId>,
    pub(crate) cwd: PathBuf,
    pub(crate) additional_directories: Vec<PathBuf>,
    pub(crate) parent: Option<Arc<Session>>,
    pub(crate) options: Lock<Options>,
    pub(crate) family: Arc<Family>,
}

/// What a session shares with its subagents. When a shared session is set up again for another link,
/// it gets a new family, and only the outlet stays.
pub(crate) struct Family {
    outlet: Arc<Outlet>,
    /// The link whose folders, MCP servers and system prompt the session has.
    pub(crate) opener: LinkId,
    pub(crate) span: Span,
    /// A client may know the session.
    pub(crate) opened: Signal,
    pub(crate) closing: Signal,
    /// Set under the outlet's lock.
    is_closed: AtomicBool,
    /// The parent of each subagent.
    pub(crate) parents: Lock<HashMap<v1::SessionId, v1::SessionId>>,
}

impl Session {
    pub(crate) fn new(
        outlet: Arc<Outlet>,
        opener: LinkId,
        workspace: &v1::NewSessionRequest,
    ) -> Arc<Self> {
        let family = Family {
            outlet,
            opener,
            span: tracing::info_span!("session", id = tracing::field::Empty),
            opened: Signal::default(),
            closing: Signal::default(),
            is_closed: AtomicBool::new(false),
            parents: Lock::default(),
        };
        Arc::new(Self {
            id: OnceLock::new(),
            cwd: workspace.cwd.clone(),
            additional_directories: workspace.additional_directories.clone(),
            parent: None,
            options: Lock::default(),
            family: Arc::new(family),
        })
    }

    /// The subagent that `announcement` describes.
    #[inline]
    pub(crate) fn child(self: &Arc<Self>, announcement: &v1::SubagentUpdate) -> Arc<Self> {
        fn or_parents<T: Clone>(own: &Patch<T>, parents: &T) -> T {
            own.value().unwrap_or(parents).clone()
        }
        let id = &announcement.session_id;
        let additional = &announcement.additional_directories;
        let child = Arc::new(Self {
            id: OnceLock::from(id.clone()),
            cwd: or_parents(&announcement.cwd, &self.cwd),
            additional_directories: or_parents(additional, &self.additional_directories),
            parent: Some(self.clone()),
            options: Lock::new(Options::of_subagent()),
            family: self.family.clone(),
        });
        if let Some(latest) = &mut self.outlet().lock().latest {
            latest.watch(self.id(), id, Arc::<Self>::downgrade(&child));
        }
        child
    }

    #[inline]
    pub(crate) fn id(&self) -> &v1::SessionId {
        self.id.get_or_init(|| unique_id().into())
    }

    /// The id, if it is fixed yet.
    pub(crate) fn fixed_id(&self) -> Option<&v1::SessionId> {
        self.id.get()
    }

    pub(crate) fn set_id(&self, id: v1::SessionId) -> Result<()> {
        if *self.id.get_or_init(|| id.clone()) == id {
            return Ok(());
        }
        let message = "The session already has an id; call `set_id` before anything else";
        Err(Error::misuse(message))
    }

    #[inline]
    pub(crate) fn outlet(&self) -> &Arc<Outlet> {
        &self.family.outlet
    }

    /// Takes the outlet's lock, unless the session is closed.
    #[inline]
    pub(crate) fn lock(&self) -> Result<MutexGuard<'_, Audience>> {
        let audience = self.outlet().lock();
        match self.family.is_closed.load(Relaxed) {
            true => Err(Error::closed()),
            false => Ok(audience),
        }
    }

    /// Fails unless a client knows the session, as it must for a request that names it.
    pub(crate) fn check_opened(&self) -> Result<()> {
        if self.family.opened.is_tripped() || self.family.closing.is_tripped() {
            return Ok(());
        }
        let message = "The client does not know this session yet; ask once it has opened";
        Err(Error::misuse(message))
    }

    /// Ends the setup, and gives the options for the response to `opener`'s request. If it is to
    /// `replay`, the journal's `history` comes first.
    pub(crate) fn announce(
        &self,
        opener: &Attaching,
        replay: bool,
        history: Option<Position>,
    ) -> Options {
        let mut options = self.options.lock();
        let mut audience = self.outlet().lock();
        self.end_setup(&mut options, &mut audience);
        opener.plan(&mut audience, replay, history);
        options.clone()
    }

    /// Ends the setup of a session that takes the place of `earlier`, before the same viewers.
    pub(crate) fn announce_in_place_of(&self, earlier: &Session) -> Result<()> {
        let before = earlier.options.lock().clone();
        let mut options = self.options.lock();
        let mut audience = self.outlet().lock();
        self.end_setup(&mut options, &mut audience);
        let change = OptionsChanged {
            session: self.id().clone(),
            before,
            after: options.clone(),
            answered: None,
            meta: None,
        };
        audience.send_options(self.family.opener, change)
    }

    fn end_setup(&self, options: &mut Options, audience: &mut Audience) {
        options.stage = Stage::Announced;
        if CAN_STORE && let Some(journal) = audience.journal() {
            journal.record_options(options.to_store());
        }
        audience.session = Some(self.id().clone());
        self.family.span.record("id", self.id().as_str());
    }

    /// Attaches a viewer to the open session, and gives the options for its response.
    pub(crate) fn join(
        &self,
        guest: Guest<dyn Newcomer>,
        replay: bool,
    ) -> Result<(Attaching, Options)> {
        let options = self.options.lock();
        Ok((self.outlet().join(guest, replay)?, options.clone()))
    }

    /// Refuses whatever the handles of this session and its subagents send from now on.
    pub(crate) fn close(&self) {
        self.family.closing.trip();
        let audience = self.outlet().lock();
        self.family.is_closed.store(true, Relaxed);
        audience.tell_of_change();
    }
}
