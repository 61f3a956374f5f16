//! The questions that a session waits on: permission requests and elicitations.

use super::calls::Call;
use super::connection::Connection;
use super::judge::{Judge, fault};
use super::recent::Key;
use crate::Frame;

/// How many open questions are followed, in one session or tied to requests.
const FOLLOWED: usize = 64;

/// A question that is neither answered nor withdrawn.
#[derive(Debug)]
pub(super) struct Question {
    pub(super) frame: Frame,
    /// Whether it asks permission for the running turn, which so cannot end by itself.
    pub(super) holds_turn: bool,
}

/// An open elicitation that is tied to the client's request with this id.
#[derive(Debug)]
pub(super) struct Tied {
    request: Key,
    frame: Frame,
}

impl Connection {
    pub(super) fn question_asked(&mut self, call: &Call, holds_turn: bool) {
        let Some(session) = self.sessions.of(call) else {
            return;
        };
        session.turns.has_asked |= holds_turn;
        if session.questions.len() < FOLLOWED {
            let frame = call.frame.clone();
            session.questions.push(Question { frame, holds_turn });
        }
    }

    pub(super) fn question_tied(&mut self, call: &Call, request: Key) {
        if self.tied.len() < FOLLOWED {
            let frame = call.frame.clone();
            self.tied.push(Tied { request, frame });
        }
    }

    /// The question on `line` was answered or withdrawn.
    pub(super) fn question_settled(&mut self, session: Option<Key>, line: u64) {
        self.tied.retain(|tied| tied.frame.line() != line);
        if let Some(session) = session.and_then(|key| self.sessions.table.get_mut(key)) {
            session.questions.retain(|open| open.frame.line() != line);
        }
    }

    /// Sees each answer of the agent.
    pub(super) fn check_untied(&mut self, judge: &mut Judge<'_>, call: &Call) {
        for tied in self
            .tied
            .extract_if(.., |tied| Some(tied.request) == call.id)
        {
            let message = "a request is answered while an elicitation that is tied to it is open";
            let fault = fault(message).expected("`$/cancel_request` for the elicitation first");
            judge.fail("elicit.withdrawn-first", fault.see(&tied.frame));
        }
    }

    /// A question that is open in the session or in one of its descendants.
    pub(super) fn open_question(&self, key: Key) -> Option<&Question> {
        let session = self.sessions.table.get(key)?;
        let children = session.descendants.iter();
        let family = children.filter_map(|child| self.sessions.table.get(*child));
        std::iter::once(session)
            .chain(family)
            .find_map(|member| member.questions.first())
    }
}
