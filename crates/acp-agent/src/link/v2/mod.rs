//! Version 2 of the protocol, as its Preview stands: a second dialect for the same sessions.
//!
//! It has no types of its own. Requests are read as their counterparts in version 1, and what goes
//! out is rewritten as JSON, but for text chunks, which have the same form in both.

mod diff;
mod handshake;
mod json;
mod rewrite;
mod view;

use std::cmp::Reverse;
use std::collections::HashSet;

use acp_peer::{IncomingRequest, Reply};
use acp_types::v1;
use serde::Deserialize;
use serde_json::{Value, json};

use self::json::without_nulls;
use self::view::StateView;
use super::gate;
use super::initialize::Dialect;
use super::requests::{Link, Method, Read, Wanted};
use crate::handle::{Changed, Choice};
use crate::host::{Opened, PromptReply};
use crate::setup::Opening;
use crate::{ClientConnection, Error, Result};

const KEY_CHARS: usize = 255;

pub(crate) const V2: Dialect = Dialect {
    offer: handshake::offer,
    welcome: handshake::welcome,
    route,
};

fn route(link: &Link, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    let is_registered = || Method::find(&link.methods, incoming.method()).is_some();
    match incoming.method() {
        "session/prompt" => prompt(link, incoming),
        "session/set_config_option" => set_option(link, incoming),
        "session/new" => open(link, incoming, Wanted::new),
        "session/resume" => open(link, incoming, Wanted::resume),
        "session/fork" if is_registered() => open(link, incoming, Wanted::fork),
        "session/list" if is_registered() => link.list(incoming),
        "session/list" => list_open(link, incoming),
        "session/close" => link.close(incoming),
        "session/delete" if is_registered() => link.delete(incoming),
        "auth/login" if lists_sign_in(link) => link.authenticate(incoming),
        "auth/logout" if lists_sign_in(link) => link.logout(incoming),
        _ => link.extension(incoming),
    }
}

fn lists_sign_in(link: &Link) -> bool {
    let terminal = link.client.capabilities().auth.terminal;
    let mut methods = link
        .routes
        .optional
        .sign_in
        .iter()
        .flat_map(|it| &it.methods);
    methods.any(|method| terminal || !matches!(method, v1::AuthMethod::Terminal(_)))
}

fn open(link: &Link, incoming: &IncomingRequest<'_>, read: Read) -> Result<Reply> {
    link.check_signed_in()?;
    let mut wanted = read(incoming)?;
    if wanted.opening == Opening::Resume {
        match wanted.workspace.unknown.remove("replayFrom") {
            None | Some(Value::Null) => {}
            Some(cursor) if cursor["type"] == "start" => wanted.opening = Opening::Load,
            Some(_) => {
                return Err(Error::invalid_params(
                    "`replayFrom` must have the type `start`",
                ));
            }
        }
    }
    let mut names = HashSet::new();
    for server in &wanted.workspace.mcp_servers {
        match server {
            _ if !names.insert(server.name()) => {
                return Err(Error::invalid_params(
                    "Two servers in `mcpServers` have the same name",
                ));
            }
            // Version 1 has no `type` here, and so reads any that is no string as absent.
            v1::McpServer::Stdio(server)
                if server.unknown.get("type").is_some_and(|it| *it != "stdio") =>
            {
                let message = "The `type` of a server in `mcpServers` must be a string";
                return Err(Error::invalid_params(message));
            }
            v1::McpServer::Stdio(server) => gate::absolute("mcpServers", &server.command)?,
            v1::McpServer::Sse(_) => {
                return Err(Error::invalid_params(
                    "Version 2 has no sse servers in `mcpServers`",
                ));
            }
            _ => {}
        }
    }
    let view = StateView::new(link, &wanted);
    link.open(incoming, wanted, Box::new(view), opened)
}

fn opened(_: &ClientConnection, id: Option<&v1::SessionId>, opened: Opened<'_>) -> Value {
    let options = Some(opened.options.shown(true)).filter(|it| !it.is_empty());
    without_nulls(json!({
        "sessionId": id,
        "configOptions": options.map(|it| rewrite::options(&it)),
        "_meta": opened.meta,
    }))
}

/// With no store and no handler, only the open sessions are known.
fn list_open(link: &Link, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    let request = link.read_list(incoming)?;
    if request.cursor.is_some() {
        return Err(Error::invalid_params(
            "`cursor` is not one that this agent gave out",
        ));
    }
    let table = link.sessions.table.clone();
    Ok(link.reply(async move {
        let mut open = table.sessions();
        open.retain(|it| request.cwd.as_ref().is_none_or(|cwd| *cwd == it.cwd));
        open.sort_by_cached_key(|it| Reverse(it.outlet().lock().active_at));
        Ok(v1::ListSessionsResponse::new(open.iter().map(|session| {
            let mut info = v1::SessionInfo::new(session.id().clone(), session.cwd.clone());
            info.additional_directories = session.additional_directories.clone();
            info
        })))
    }))
}

fn prompt(link: &Link, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    link.check_signed_in()?;
    let mut request: v1::PromptRequest = incoming.params()?;
    if request.prompt.is_empty() {
        return Err(Error::invalid_params("`prompt` must have a block"));
    }
    let key = match request.unknown.remove("idempotencyKey") {
        None | Some(Value::Null) => None,
        Some(Value::String(key)) if (1..=KEY_CHARS).contains(&key.chars().count()) => Some(key),
        Some(_) => {
            let message =
                format!("`idempotencyKey` must be a string of 1 to {KEY_CHARS} characters");
            return Err(Error::invalid_params(message));
        }
    };
    // A repeat takes no place in the queue, so a full one does not refuse it.
    if let (Some(key), Ok(live)) = (&key, link.sessions.table.live(&request.session_id)) {
        let audience = live.session.outlet().lock();
        if let Some(id) = audience
            .message_of(key)
            .filter(|_| audience.has(link.client.id()))
        {
            return Ok(Reply::value(Ok(json!({ "messageId": id }))));
        }
    }
    link.prompt(incoming, request, |responder| {
        let respond = |inserted: Result<_, _>| {
            responder.send(inserted.map(|id: v1::MessageId| json!({ "messageId": id })));
        };
        PromptReply::AtStart(key, Box::new(respond))
    })
}

fn set_option(link: &Link, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Request {
        session_id: v1::SessionId,
        config_id: v1::SessionConfigId,
        #[serde(rename = "type")]
        kind: Option<String>,
        value: Value,
        #[serde(rename = "_meta")]
        meta: Option<v1::Meta>,
    }

    link.check_signed_in()?;
    let request: Request = incoming.params()?;
    let value = match (request.kind.as_deref(), request.value) {
        (None | Some("id"), Value::String(id)) => id.into(),
        (None | Some("boolean"), Value::Bool(on)) => on.into(),
        _ => {
            let message =
                "`type` must be `id` with a string as `value`, or `boolean` with a boolean";
            return Err(Error::invalid_params(message));
        }
    };
    let choice = Choice::Option(request.config_id, value);
    link.change(
        &request.session_id,
        choice,
        request.meta,
        |changed: Changed| {
            without_nulls(json!({
                "configOptions": rewrite::options(&changed.options.unwrap_or_default()),
                "_meta": changed.meta,
            }))
        },
    )
}
