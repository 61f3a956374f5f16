//! Raw requests, and a connection of the HTTP profile made of them.

use std::time::Duration;

use acp_remote::Remote;
use acp_remote::http::{HeaderMap, HeaderValue, Method, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde_json::Value;
use tokio::time::timeout;

use super::{Miss, Plan, Seen, answers, expect, initialize};

pub(super) type Header<'a> = (&'static str, &'a str);

pub(super) const CONNECTION_ID: &str = "acp-connection-id";
pub(super) const SESSION_ID: &str = "acp-session-id";
pub(super) const JSON: Header<'_> = ("content-type", "application/json");
pub(super) const EVENTS: Header<'_> = ("accept", "text/event-stream");
const BODY_BYTES: usize = 16 << 20;

pub(super) async fn send(
    remote: &Remote,
    limit: Duration,
    method: Method,
    headers: &[Header<'_>],
    body: String,
) -> Seen<Response<Incoming>> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let value = HeaderValue::from_bytes(value.as_bytes());
        map.insert(
            *name,
            value.map_err(|_| Miss::Untried(format!("an id does not fit in {name}")))?,
        );
    }
    match timeout(limit, remote.send_raw(method.clone(), map, body.into())).await {
        Ok(response) => response.map_err(|error| Miss::Untried(error.to_string())),
        Err(_) => Err(Miss::Broken(format!(
            "a {method} got no response within {limit:?}"
        ))),
    }
}

/// Expects one of the statuses `wanted` for the request that `what` describes.
pub(super) fn status<B>(response: &Response<B>, wanted: &[u16], what: &str) -> Seen {
    let got = response.status();
    let is_wanted = wanted.contains(&got.as_u16());
    if !is_wanted && matches!(got.as_u16(), 429 | 503) {
        return Err(Miss::Untried(format!(
            "the server was busy: {what} got {got}"
        )));
    }
    expect(is_wanted, || {
        format!("{what} got {got} in place of {}", wanted[0])
    })
}

pub(super) fn has_type<B>(response: &Response<B>, wanted: &str) -> bool {
    let value = response
        .headers()
        .get("content-type")
        .and_then(|it| it.to_str().ok());
    let bare = value.and_then(|value| value.split(';').next());
    bare.is_some_and(|bare| bare.trim().eq_ignore_ascii_case(wanted))
}

pub(super) async fn body(response: Response<Incoming>, limit: Duration) -> Seen<Vec<u8>> {
    match timeout(
        limit,
        Limited::new(response.into_body(), BODY_BYTES).collect(),
    )
    .await
    {
        Ok(Ok(body)) => Ok(body.to_bytes().into()),
        _ => Err(Miss::Broken(
            "the response's body never came to its end".into(),
        )),
    }
}

/// Its owner ends it with [`Connection::delete`].
pub(super) struct Connection<'a> {
    pub(super) plan: &'a Plan,
    pub(super) id: String,
}

impl<'a> Connection<'a> {
    /// The connection that `response` has opened, if it has.
    pub(super) fn of<B>(plan: &'a Plan, response: &Response<B>) -> Option<Self> {
        let id = response
            .headers()
            .get(CONNECTION_ID)?
            .to_str()
            .ok()?
            .to_owned();
        Some(Self { plan, id })
    }

    /// Gives the result of `initialize` too.
    pub(super) async fn open(plan: &'a Plan) -> Seen<(Self, Value)> {
        let response = plan
            .send(Method::POST, &[JSON], initialize().to_string())
            .await?;
        let connection = Self::of(plan, &response);
        match (answer(plan, response).await, connection) {
            (Ok(mut answer), Some(connection)) if answer.get("result").is_some() => {
                Ok((connection, answer["result"].take()))
            }
            (answer, connection) => {
                if let Some(connection) = connection {
                    connection.delete().await;
                }
                Err(match answer?.get("result") {
                    Some(_) => {
                        Miss::Broken("the response to `initialize` has no Acp-Connection-Id".into())
                    }
                    None => Miss::Untried("the agent refused `initialize`".into()),
                })
            }
        }
    }

    pub(super) async fn send(
        &self,
        method: Method,
        headers: &[Header<'_>],
        body: String,
    ) -> Seen<Response<Incoming>> {
        let headers = [&[(CONNECTION_ID, &*self.id)], headers].concat();
        self.plan.send(method, &headers, body).await
    }

    /// Posts a message that any server must take.
    pub(super) async fn post(&self, session: Option<&str>, message: &Value) -> Seen {
        let mut headers = vec![JSON];
        headers.extend(session.map(|session| (SESSION_ID, session)));
        let response = self.send(Method::POST, &headers, message.to_string()).await;
        let taken = response.and_then(|response| status(&response, &[202], "a POST"));
        super::Preparation::prepared(taken)
    }

    pub(super) async fn delete(self) {
        let _ = self.send(Method::DELETE, &[], String::new()).await;
    }
}

/// The response to `initialize`, which is the body of `response`.
pub(super) async fn answer(plan: &Plan, response: Response<Incoming>) -> Seen<Value> {
    status(&response, &[200], "`initialize`")?;
    let is_json = has_type(&response, JSON.1);
    let answer = serde_json::from_slice(&body(response, plan.timeout).await?).unwrap_or_default();
    expect(is_json && answers(&answer, 0), || {
        "the body that answers `initialize` is not its response in application/json".into()
    })?;
    Ok(answer)
}

impl Plan {
    pub(super) async fn send(
        &self,
        method: Method,
        headers: &[Header<'_>],
        body: String,
    ) -> Seen<Response<Incoming>> {
        send(self.address.remote(), self.timeout, method, headers, body).await
    }

    /// The ways of coming without the token: with none, and with another.
    pub(super) fn strangers(&self, websocket: bool) -> Seen<Vec<(&'static str, Remote)>> {
        if self.address.token.is_none() {
            return Err(Miss::Inapplicable("ACP_TOKEN is not set"));
        }
        let tokens = [
            ("no token", None),
            ("a wrong token", Some(acp_remote::Token::generate())),
        ];
        let strangers =
            tokens.map(|(what, token)| Ok((what, self.address.dialler(websocket, token)?)));
        let strangers: std::io::Result<_> = strangers.into_iter().collect();
        strangers.map_err(|error| Miss::Untried(error.to_string()))
    }

    /// Why a response shows that the harness is not let in, if it does.
    pub(super) fn exclusion<B>(&self, response: &Response<B>) -> Option<String> {
        let why = match response.status().as_u16() {
            401 | 403 if self.address.token.is_none() => "put its token in ACP_TOKEN",
            401 | 403 => "it refuses the token in ACP_TOKEN",
            404 => "check the URL's path",
            300..=399 => "it redirects, so give the URL that it leads to",
            429 | 502 | 503 => "it cannot serve a connection now",
            _ => return None,
        };
        Some(format!("{why} (HTTP {})", response.status()))
    }
}
