//! Whose sessions are whose, and the life of each, from opening to closing.
//!
//! The host knows no connection's protocol version or sign-in. A link checks a request, takes its
//! ticket, and hands it here with a viewer or a way to answer.

mod close;
mod keeper;
mod open;
mod prompt;
mod users;

use std::sync::Arc;

use tokio::sync::Semaphore;

pub(crate) use self::open::{OpenRequest, Opened};
pub(crate) use self::prompt::PromptReply;
pub(crate) use self::users::{Admission, Host};
use crate::routes::Routes;
use crate::table::Table;

/// The sessions that one connection can reach: its own or, if they are shared, all its user's.
pub(crate) struct Sessions {
    pub(crate) table: Arc<Table>,
    routes: Arc<Routes>,
    owner: Option<Arc<str>>,
    /// A permit for each session that a named user may have open.
    quota: Option<Arc<Semaphore>>,
}

/// Open sessions hold the table, so it must be emptied.
impl Drop for Sessions {
    fn drop(&mut self) {
        self.table.cancel_all();
        drop(self.table.drain());
    }
}
