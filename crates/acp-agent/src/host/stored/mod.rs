//! What the host does for stored sessions alone.

mod set_up;
mod watch;

use std::sync::Arc;

use acp_types::v1;

use super::open::Place;
use super::{Keeper, Sessions};
use crate::journal::{Pending, Position, Restored};
use crate::session::{Briefing, Latest, Session};
use crate::table::{State, Ticket};
use crate::{Context, Setup};

pub(crate) struct StoreKeeper;

impl Keeper for StoreKeeper {
    fn set_up<'a>(
        &self,
        sessions: &'a Sessions,
        place: &'a mut Place,
        setup: &'a Setup,
        reopened: Option<Restored>,
        workspace: v1::NewSessionRequest,
    ) -> Pending<'a, (State, Option<Position>)> {
        Box::pin(sessions.set_up_stored(place, setup, reopened, workspace))
    }

    fn make_own<'a>(
        &self,
        sessions: &'a Arc<Sessions>,
        turn: &'a Ticket,
        context: Context,
    ) -> Pending<'a, bool> {
        Box::pin(sessions.make_own(turn, context))
    }

    fn briefing(&self) -> Box<dyn Briefing> {
        Box::<Latest>::default()
    }

    fn keep(&self, sessions: &Arc<Sessions>, session: &Session) {
        sessions.watch(session);
    }
}
