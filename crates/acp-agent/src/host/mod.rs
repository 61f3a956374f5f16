//! Whose sessions are whose, and the life of each, from opening to closing.
//!
//! The host knows no connection's protocol version or sign-in. A link checks a request, takes its
//! ticket, and hands it here with a viewer or a way to answer.

mod close;
mod open;
mod prompt;
#[cfg(feature = "store")]
mod stored;
mod users;

use std::sync::Arc;

use acp_types::v1;
use tokio::sync::Semaphore;

use self::open::Place;
pub(crate) use self::open::{OpenRequest, Opened};
pub(crate) use self::prompt::PromptReply;
#[cfg(feature = "store")]
pub(crate) use self::stored::StoreKeeper;
pub(crate) use self::users::{Admission, Host};
use crate::journal::{Pending, Position, Restored};
use crate::routes::Routes;
use crate::session::{Briefing, Session};
use crate::table::{State, Table, Ticket};
use crate::{Context, Setup};

/// The sessions that one connection can reach: its own or, if they are shared, all its user's.
pub(crate) struct Sessions {
    pub(crate) table: Arc<Table>,
    routes: Arc<Routes>,
    keeper: Option<&'static dyn Keeper>,
    owner: Option<Arc<str>>,
    /// A permit for each session that a named user may have open.
    quota: Option<Arc<Semaphore>>,
}

/// The steps that only stored sessions take. Registering a store supplies them, so an agent that
/// has none neither compiles nor links their code.
pub(crate) trait Keeper: Sync {
    /// Sets a session up with its journal: a new one, or one that the store has or has `reopened`.
    /// Also gives where its history ends.
    fn set_up<'a>(
        &self,
        sessions: &'a Sessions,
        place: &'a mut Place,
        setup: &'a Setup,
        reopened: Option<Restored>,
        workspace: v1::NewSessionRequest,
    ) -> Pending<'a, (State, Option<Position>)>;

    /// Sets a shared session up again for the link that prompts, if the one that opened it has
    /// left. Returns false if the prompt is cancelled meanwhile.
    fn make_own<'a>(
        &self,
        sessions: &'a Arc<Sessions>,
        turn: &'a Ticket,
        context: Context,
    ) -> Pending<'a, bool>;

    /// What a shared session keeps for the links that attach later.
    fn briefing(&self) -> Box<dyn Briefing>;

    /// Looks after a session that has opened, and closes it when no request will.
    fn keep(&self, sessions: &Arc<Sessions>, session: &Session);
}

/// Open sessions hold the table, so it must be emptied.
impl Drop for Sessions {
    fn drop(&mut self) {
        self.table.cancel_all();
        drop(self.table.drain());
    }
}
