//! `authenticate` and `logout`.

use std::collections::HashSet;

use acp_peer::{IncomingRequest, Reply};
use acp_types::v1;

use super::{registered, reply};
use crate::unwind::isolate;
use crate::{ClientConnection, Context, Error, Result};

pub(super) fn authenticate(
    client: &ClientConnection,
    incoming: &IncomingRequest<'_>,
) -> Result<Reply> {
    let sign_in = registered(client.routes().optional.sign_in.as_ref())?;
    let request: v1::AuthenticateRequest = incoming.params()?;
    // A terminal method runs as a process of its own, never through this request.
    let offered = sign_in.methods.iter().any(
        |method| matches!(method, v1::AuthMethod::Agent(method) if method.id == request.method_id),
    );
    if !offered {
        let message = "`methodId` names no sign-in method that this agent runs";
        return Err(Error::invalid_params(message));
    }
    let handler = (sign_in.authenticate)(Context::new(client, Some(incoming.id())), request);
    let connection = client.clone();
    Ok(reply(client, async move {
        let response = isolate(handler).await?;
        connection.set_signed_in(true);
        Ok(response)
    }))
}

pub(super) fn logout(client: &ClientConnection, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    let logout = registered(client.routes().optional.logout.as_ref())?;
    let cx = Context::new(client, Some(incoming.id()));
    let handler = logout(cx, incoming.params()?);
    client.sign_out();
    Ok(reply(client, isolate(handler)))
}

pub(crate) fn assert_distinct(methods: &[v1::AuthMethod]) {
    let mut seen = HashSet::new();
    for id in methods.iter().map(v1::AuthMethod::id) {
        assert!(seen.insert(id), "two sign-in methods have the id `{id}`");
    }
}
