//! Asking the user for structured input, or to visit a page.
//!
//! The longer functions are inline so that only an agent which calls them compiles them.

use std::borrow::Cow;

use acp_peer::Call;
use acp_types::v1::{self, ElicitationAction, ElicitationContent, ElicitationScope};
use serde::de::DeserializeOwned;

use crate::handle::support;
use crate::{ClientConnection, Error, ErrorKind, Result, unique_id};

/// A question for the user: a form, or a page to visit. Pass it to `elicit` on a
/// [`Turn`](crate::Turn), a [`Setup`](crate::Setup) or a [`Context`](crate::Context).
///
/// ```
/// use acp_agent::{Elicitation, Result, Turn, v1};
///
/// async fn branch_name(turn: &Turn) -> Result<String> {
///     let form = v1::ElicitationSchema::new()
///         .required_property("branch", v1::StringPropertySchema::new().min_length(1));
///     let answer = turn.elicit(Elicitation::form("Name the branch", form)).await?;
///     answer.field("branch")
/// }
/// ```
///
/// Only an acceptance is `Ok`. A decline, a dismissal or an unknown action is
/// [`ErrorKind::Rejected`]. A client that lacks the mode gives [`ErrorKind::Unsupported`]: find
/// another way, such as asking in the conversation.
#[derive(Clone, Debug)]
#[must_use = "nothing is asked until this is passed to `elicit`"]
pub struct Elicitation {
    message: String,
    mode: Mode,
    tool_call: Option<v1::ToolCallId>,
    meta: Option<v1::Meta>,
}

#[derive(Clone, Debug)]
enum Mode {
    Form(v1::ElicitationSchema),
    Url(String),
}

/// What an elicitation belongs to.
pub(crate) enum Scope {
    Session(v1::SessionId),
    Request(v1::RequestId),
}

impl Elicitation {
    /// A form. Never ask for a secret in one, and put no links in it.
    ///
    /// The answer is checked against the form, and is [`ErrorKind::Decode`] if it does not fit.
    /// A string's `pattern` and `format` are left for you to check.
    pub fn form(message: impl Into<String>, schema: v1::ElicitationSchema) -> Self {
        Self::new(message.into(), Mode::Form(schema))
    }

    /// A page to visit, for sign-ins and secrets. Acceptance means only that the user agreed to
    /// open it; call [`Accepted::complete`] when your server sees the flow finish.
    ///
    /// Use HTTPS outside development, and keep secrets and personal data out of the address. Check
    /// that whoever finishes the flow is this connection's user, and keep what it yields away
    /// from the client and the model.
    pub fn url(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(message.into(), Mode::Url(url.into()))
    }

    /// Ties the question to a tool call of the turn.
    pub fn tool_call(mut self, id: impl Into<v1::ToolCallId>) -> Self {
        self.tool_call = Some(id.into());
        self
    }

    /// Sets the request's `_meta`.
    pub fn meta(mut self, meta: v1::Meta) -> Self {
        self.meta = Some(meta);
        self
    }

    fn new(message: String, mode: Mode) -> Self {
        Self {
            message,
            mode,
            tool_call: None,
            meta: None,
        }
    }

    /// Fails if `client` cannot show the question.
    #[inline]
    pub(crate) fn into_request(
        self,
        client: &ClientConnection,
        scope: Scope,
    ) -> Result<v1::CreateElicitationRequest> {
        let scope: ElicitationScope = match scope {
            Scope::Request(id) => id.into(),
            Scope::Session(id) => {
                let mut scope = v1::ElicitationSessionScope::new(id);
                scope.tool_call_id = self.tool_call;
                scope.into()
            }
        };
        let mode: v1::ElicitationMode = match self.mode {
            Mode::Form(schema) => v1::ElicitationFormMode::new(scope, schema).into(),
            Mode::Url(url) => v1::ElicitationUrlMode::new(scope, unique_id(), url).into(),
        };
        client.check(|it| support::elicitation(it, &mode))?;
        let mut request = v1::CreateElicitationRequest::new(mode, self.message);
        request.meta = self.meta;
        Ok(request)
    }
}

/// The answer to an [`Elicitation`] that the user accepted.
pub struct Accepted {
    client: ClientConnection,
    page: Option<v1::ElicitationId>,
    content: ElicitationContent,
    meta: Option<v1::Meta>,
}

impl Accepted {
    #[inline]
    pub(crate) fn judge(
        client: ClientConnection,
        asked: &v1::ElicitationMode,
        response: v1::CreateElicitationResponse,
    ) -> Result<Self> {
        let mut content = match response.action {
            ElicitationAction::Accept(accept) => accept.content.unwrap_or_default(),
            ElicitationAction::Decline(_) => {
                return Err(Error::rejected("The user declined", None));
            }
            _ => return Err(Error::rejected("The user gave no answer", None)),
        };
        let mut page = None;
        match asked {
            v1::ElicitationMode::Form(form) => check_form(&form.requested_schema, &mut content)?,
            v1::ElicitationMode::Url(url) => {
                content.clear();
                page = Some(url.elicitation_id.clone());
            }
            _ => content.clear(),
        }
        Ok(Self {
            client,
            page,
            content,
            meta: response.meta,
        })
    }

    /// The values of the form's fields.
    pub fn content(&self) -> &ElicitationContent {
        &self.content
    }

    /// One field's value. Read a field that is not required as an `Option`.
    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let value = serde_json::to_value(self.content.get(name))?;
        serde_json::from_value(value).map_err(|_| {
            let message = format!("The form's field `{name}` is missing or of another type");
            Error::new(ErrorKind::Decode, message)
        })
    }

    /// The `_meta` of the client's answer.
    pub fn meta(&self) -> Option<&v1::Meta> {
        self.meta.as_ref()
    }

    /// Tells the client that the flow on the page has finished. For a form, does nothing.
    pub async fn complete(self) -> Result<()> {
        self.notify_complete(None).await
    }

    /// Like [`complete`](Self::complete), with `_meta` on the notification.
    pub async fn complete_with_meta(self, meta: v1::Meta) -> Result<()> {
        self.notify_complete(Some(meta)).await
    }

    async fn notify_complete(self, meta: Option<v1::Meta>) -> Result<()> {
        if let Some(id) = self.page {
            let mut complete = v1::CompleteElicitationNotification::new(id);
            complete.meta = meta;
            self.client.peer().notify(complete).await?;
        }
        Ok(())
    }
}

/// Checks a submitted form against its schema, since a client may not have, and drops the fields
/// that were not asked for.
#[inline]
fn check_form(schema: &v1::ElicitationSchema, content: &mut ElicitationContent) -> Result<()> {
    schema.tidy(content);
    let Some(misfit) = schema.misfit(Some(content)) else {
        return Ok(());
    };
    let message = format!(
        "The form's field `{}` is missing or not valid",
        misfit.name()
    );
    Err(Error::new(ErrorKind::Decode, message))
}

/// Sends the request, with its form fitted to version 2, which has no `pattern`.
#[inline]
pub(crate) fn send(
    client: &ClientConnection,
    request: &v1::CreateElicitationRequest,
) -> Result<Call<v1::CreateElicitationResponse>> {
    let mut request = Cow::Borrowed(request);
    if client.is_v2()
        && let v1::ElicitationMode::Form(form) = &mut request.to_mut().mode
    {
        for field in form.requested_schema.properties.values_mut() {
            if let v1::ElicitationPropertySchema::String(field) = field {
                field.pattern = None;
            }
        }
    }
    Ok(client.peer().prepare(&*request).send()?)
}

impl std::fmt::Debug for Accepted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Accepted")
            .field("fields", &self.content.keys())
            .finish_non_exhaustive()
    }
}
