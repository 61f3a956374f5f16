//! Asking the user for input, in a form or on a web page.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{ElicitationSchema, RequestId, SessionId, ToolCallId};
use crate::Meta;
use crate::wire::{Input, Mode, Outcome, View, Wire};

method!("elicitation/create": CreateElicitationRequest -> CreateElicitationResponse);
method!("elicitation/complete": CompleteElicitationNotification);

id! {
    /// Names a visit to a web page, so that the agent can say when it is over.
    pub struct ElicitationId;
}

/// A filled-in form: each value under the name of its property.
pub type ElicitationContent = BTreeMap<String, ElicitationContentValue>;

object! {
    /// `elicitation/create`: the agent asks the user for something.
    ///
    /// ```
    /// use acp_types::v1::*;
    ///
    /// let form = ElicitationSchema::new().required_property("name", StringPropertySchema::new());
    /// let mode = ElicitationFormMode::new(SessionId::new("s1"), form);
    /// let request = CreateElicitationRequest::new(mode, "What shall the branch be called?");
    /// assert_eq!(request.session_id().unwrap(), "s1");
    /// ```
    pub struct CreateElicitationRequest(
        /// How to ask.
        mode: ElicitationMode [inline],
        /// What is wanted and why, for the user.
        message: String,
    ) {}

    /// What the user did with an elicitation.
    pub struct CreateElicitationResponse(
        /// The user's decision, with any input.
        action: ElicitationAction [inline],
    ) {}

    /// `elicitation/complete`: the agent says that the business on a web page is over.
    pub struct CompleteElicitationNotification(
        /// The id from the request.
        elicitation_id as "elicitationId": ElicitationId,
    ) {}
}

tagged_union! {
    /// How the user is asked. Each mode needs the client's capability of that name.
    pub enum ElicitationMode by "mode" {
        /// In a form that the client draws. Not for secrets.
        Form(ElicitationFormMode) = "form",
        /// On a web page, out of the client's sight.
        Url(ElicitationUrlMode) = "url",
    }

    /// The user's decision on an elicitation. An unknown one is not consent.
    pub enum ElicitationAction by "action" {
        /// The user sent the form, or agreed to open the page.
        Accept(ElicitationAcceptAction) = "accept",
        /// The user said no.
        Decline(ElicitationDeclineAction) = "decline",
        /// The question went away without an answer.
        Cancel(ElicitationCancelAction) = "cancel",
    }
}

bare_object! {
    /// Asks with a form.
    pub struct ElicitationFormMode(
        /// What the question belongs to.
        scope: ElicitationScope [inline],
        /// The form's fields.
        requested_schema as "requestedSchema": ElicitationSchema,
    ) {}

    /// Asks by sending the user to a web page.
    pub struct ElicitationUrlMode(
        /// What the question belongs to.
        scope: ElicitationScope [inline],
        /// What `elicitation/complete` will call it.
        elicitation_id as "elicitationId": ElicitationId,
        /// The page.
        url: String,
    ) {}

    /// Places an elicitation in a session.
    pub struct ElicitationSessionScope(
        /// The session.
        session_id as "sessionId": SessionId,
    ) {
        /// The tool call that needs the answer.
        tool_call_id as "toolCallId": Option<ToolCallId> [lenient],
    }

    /// Places an elicitation under a request that has no session, such as `authenticate`.
    pub struct ElicitationRequestScope(
        /// The client's request that waits for the answer.
        request_id as "requestId": RequestId,
    ) {}

    /// The user agreed.
    pub struct ElicitationAcceptAction() {
        /// What was entered, for a form.
        content: Option<ElicitationContent>,
    }

    /// The user refused.
    pub struct ElicitationDeclineAction() {}

    /// The user did not decide.
    pub struct ElicitationCancelAction() {}
}

impl CreateElicitationRequest {
    /// What the question belongs to, unless the mode is unknown.
    pub fn scope(&self) -> Option<&ElicitationScope> {
        match &self.mode {
            ElicitationMode::Form(form) => Some(&form.scope),
            ElicitationMode::Url(page) => Some(&page.scope),
            ElicitationMode::Unknown(_) => None,
        }
    }

    /// The session that the question belongs to, if its [scope](Self::scope) is one.
    pub fn session_id(&self) -> Option<&SessionId> {
        match self.scope()? {
            ElicitationScope::Session(scope) => Some(&scope.session_id),
            ElicitationScope::Request(_) => None,
        }
    }
}

impl CreateElicitationResponse {
    /// The user agreed to open a page, or sent a form with nothing in it.
    pub fn accept() -> Self {
        Self::new(ElicitationAcceptAction::new())
    }

    /// The user sent a form with these values.
    pub fn submit(
        values: impl IntoIterator<Item = (impl Into<String>, impl Into<ElicitationContentValue>)>,
    ) -> Self {
        let values = values.into_iter().map(|(k, v)| (k.into(), v.into()));
        Self::new(ElicitationAcceptAction::new().content(ElicitationContent::from_iter(values)))
    }

    /// The user refused.
    pub fn decline() -> Self {
        Self::new(ElicitationDeclineAction::new())
    }

    /// The user did not decide.
    pub fn cancel() -> Self {
        Self::new(ElicitationCancelAction::new())
    }

    /// What was entered, if the user sent a form.
    pub fn content(&self) -> Option<&ElicitationContent> {
        match &self.action {
            ElicitationAction::Accept(accept) => accept.content.as_ref(),
            _ => None,
        }
    }
}

/// What an elicitation belongs to. A session id or a request id converts into it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ElicitationScope {
    /// A session.
    Session(ElicitationSessionScope),
    /// A request outside any session.
    Request(ElicitationRequestScope),
}

from! {
    |scope: ElicitationSessionScope| -> ElicitationScope { Self::Session(scope) }
    |scope: ElicitationRequestScope| -> ElicitationScope { Self::Request(scope) }
    |id: SessionId| -> ElicitationScope { ElicitationSessionScope::new(id).into() }
    |id: &SessionId| -> ElicitationScope { ElicitationSessionScope::new(id).into() }
    |id: RequestId| -> ElicitationScope { ElicitationRequestScope::new(id).into() }
}

impl Wire for ElicitationScope {
    fn blank() -> Self {
        Self::Request(Wire::blank())
    }

    #[inline]
    fn read(&mut self, input: Input<'_>, _: Mode) -> Outcome {
        let Input::Shared(fields) = input else {
            let mut fields = input.parse()?;
            *self = Input::Shared(&mut fields).parse()?;
            match self {
                Self::Session(scope) => scope.unknown = fields.into(),
                Self::Request(scope) => scope.unknown = fields.into(),
            }
            return Ok(());
        };
        let has_session = fields.get("sessionId").is_some_and(Value::is_string);
        *self = match has_session || !fields.contains_key("requestId") {
            true => Self::Session(Input::Shared(fields).parse()?),
            false => Self::Request(Input::Shared(fields).parse()?),
        };
        Ok(())
    }

    fn view(&self) -> View<'_> {
        match self {
            Self::Session(scope) => scope.view(),
            Self::Request(scope) => scope.view(),
        }
    }
}

serde_by_wire!(ElicitationScope);
schema!(
    ElicitationScope,
    ["What an elicitation belongs to."],
    any_of(ElicitationSessionScope, ElicitationRequestScope)
);

/// What the user entered in one field of a form.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ElicitationContentValue {
    /// Text, or the pick of a single choice.
    String(String),
    /// A whole number. A field of type `number` yields it too, when the value is whole.
    Integer(i64),
    /// Any other number.
    Number(f64),
    /// A tick or its absence.
    Boolean(bool),
    /// The picks of a multiple choice.
    StringArray(Vec<String>),
}

impl ElicitationContentValue {
    /// The value, if it is text.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The value, if it is a number of either kind.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) => Some(number as f64),
            Self::Number(number) => Some(number),
            _ => None,
        }
    }
}

from! {
    |text: &str| -> ElicitationContentValue { Self::String(text.into()) }
    |text: String| -> ElicitationContentValue { Self::String(text) }
    |number: i64| -> ElicitationContentValue { Self::Integer(number) }
    |number: i32| -> ElicitationContentValue { Self::Integer(number.into()) }
    |number: f64| -> ElicitationContentValue { Self::Number(number) }
    |tick: bool| -> ElicitationContentValue { Self::Boolean(tick) }
    |picks: Vec<String>| -> ElicitationContentValue { Self::StringArray(picks) }
}

impl Wire for ElicitationContentValue {
    fn blank() -> Self {
        Self::Boolean(false)
    }

    #[inline]
    fn read(&mut self, input: Input<'_>, _: Mode) -> Outcome {
        *self = match input {
            Input::Text(text) => Self::String(text.into_owned()),
            Input::Number(ref number) => match Input::Number(number.clone()).parse() {
                Ok(whole) => Self::Integer(whole),
                Err(_) => Self::Number(input.parse()?),
            },
            Input::Bool(tick) => Self::Boolean(tick),
            Input::List(_) => Self::StringArray(input.parse()?),
            other => return Err(other.mismatch("a string, number, boolean or array of strings")),
        };
        Ok(())
    }

    fn view(&self) -> View<'_> {
        match self {
            Self::String(text) => text.view(),
            Self::Integer(number) => number.view(),
            Self::Number(number) => number.view(),
            Self::Boolean(tick) => tick.view(),
            Self::StringArray(picks) => picks.view(),
        }
    }
}

serde_by_wire!(ElicitationContentValue);
schema!(
    ElicitationContentValue,
    ["What was entered in one field of a form."],
    any_of(String, i64, f64, bool, Vec<String>)
);
