//! Answering the stream's questions by their ids.

use std::fmt;
use std::sync::Arc;

use acp_types::v1;

use super::queue::{Question, Queue};
use crate::app::form;
use crate::app::permission::check_choice;
use crate::event::event;
use crate::{Error, ErrorKind, QuestionId, Result};

/// Answers the questions of one stream, from any thread. It comes from
/// [`Events::answers`](crate::Events::answers).
///
/// An answer to a question that is withdrawn or answered fails with
/// [`Cancelled`](ErrorKind::Cancelled), which a click can always race with and is safe to ignore.
/// One that the question does not allow fails with [`Misuse`](ErrorKind::Misuse), and leaves the
/// question open.
#[derive(Clone)]
pub struct Answers(pub(super) Arc<Queue>);

impl Answers {
    /// Picks one of the options of a permission request.
    pub fn select(
        &self,
        id: QuestionId,
        option_id: impl Into<v1::PermissionOptionId>,
    ) -> Result<()> {
        self.answer_permission(id, v1::RequestPermissionResponse::selected(option_id))
    }

    /// Answers a permission request with a whole response.
    pub fn answer_permission(
        &self,
        id: QuestionId,
        response: v1::RequestPermissionResponse,
    ) -> Result<()> {
        let question = self.take(id, |question| match question {
            Question::Permission { offered, .. } => check_choice(offered, &response),
            Question::Elicitation { .. } => Err(Error::misuse(
                "that question is an elicitation; use `answer_elicitation`",
            )),
        })?;
        match question {
            Question::Permission { asker, .. } => asker.send(response).map_err(|_| not_open()),
            Question::Elicitation { .. } => Err(not_open()),
        }
    }

    /// Answers an elicitation. The values of a form are held to its schema.
    pub fn answer_elicitation(
        &self,
        id: QuestionId,
        response: v1::CreateElicitationResponse,
    ) -> Result<()> {
        let question = self.take(id, |question| match question {
            Question::Elicitation { schema, .. } => form::check(schema.as_deref(), &response),
            Question::Permission { .. } => Err(Error::misuse(
                "that question is a permission request; use `select`",
            )),
        })?;
        match question {
            Question::Elicitation { asker, .. } => asker.send(response).map_err(|_| not_open()),
            Question::Permission { .. } => Err(not_open()),
        }
    }

    fn take(
        &self,
        id: QuestionId,
        check: impl FnOnce(&Question) -> Result<()>,
    ) -> Result<Question> {
        let mut state = self.0.state();
        check(&state.questions.get(&id).ok_or_else(not_open)?.1)?;
        let (cx, question) = state.questions.remove(&id).ok_or_else(not_open)?;
        if cx.agent_name().is_some() {
            state.push(event!(cx.scope, Answered { id }), 0);
        }
        Ok(question)
    }
}

fn not_open() -> Error {
    Error::new(
        ErrorKind::Cancelled,
        "the question was withdrawn or is answered already; close its dialog",
    )
}

impl fmt::Debug for Answers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answers").finish_non_exhaustive()
    }
}
