//! The requests to an open session: prompts, and changes of mode or option.

use acp_peer::{IncomingRequest, Reply, Responder};
use acp_types::v1;

use super::{answer, gate};
use crate::session::Choice;
use crate::table::{Live, Purpose, Ticket};
use crate::unwind::isolate;
use crate::{ClientConnection, ErrorKind, OptionChange, Result, Turn};

pub(super) fn prompt(client: &ClientConnection, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    client.check_signed_in()?;
    let request: v1::PromptRequest = incoming.params()?;
    gate::prompt(client.routes().accepts, &request.prompt)?;
    let table = client.table();
    let ticket = table.enqueue(&request.session_id, Purpose::Prompt)?;
    let withdrawal = ticket.withdrawal();
    let client = client.clone();
    let reply = Reply::deferred(|responder: Responder| async move {
        let result = run_turn(&client, &ticket, request).await;
        answer(&client, ticket, responder, result);
    });
    Ok(reply.on_cancel(withdrawal))
}

async fn run_turn(
    client: &ClientConnection,
    ticket: &Ticket,
    request: v1::PromptRequest,
) -> Result<v1::PromptResponse> {
    ticket.ready().await;
    let cancelled = || v1::PromptResponse::new(v1::StopReason::Cancelled);
    if ticket.stop().is_tripped() && !ticket.is_first() {
        return Ok(cancelled());
    }
    let Live { state, handle } = ticket.live()?;
    handle.record_prompt(&request.prompt)?;

    let agent = &client.routes().agent;
    let running = Turn::start(handle.clone(), ticket.stop().clone());
    let handler = |turn| agent.run_turn(&state, turn, request);
    let result = running.run(handler).await;
    handle.commit().await?;

    // Decided last, so that a cancel read during the write to disk still counts.
    if !ticket.stop().is_tripped() {
        return result;
    }
    let mut response = cancelled();
    match result {
        Ok(own) => response.meta = own.meta,
        Err(error) if error.kind() == ErrorKind::AuthRequired => client.sign_out(),
        Err(_) => {}
    }
    Ok(response)
}

pub(super) fn set_mode(client: &ClientConnection, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    client.check_signed_in()?;
    let request: v1::SetSessionModeRequest = incoming.params()?;
    let choice = Choice::Mode(request.mode_id);
    change(client, &request.session_id, choice, request.meta)
}

pub(super) fn set_config_option(
    client: &ClientConnection,
    incoming: &IncomingRequest<'_>,
) -> Result<Reply> {
    client.check_signed_in()?;
    let request: v1::SetSessionConfigOptionRequest = incoming.params()?;
    let choice = Choice::Option(request.config_id, request.value);
    change(client, &request.session_id, choice, request.meta)
}

fn change(
    client: &ClientConnection,
    session: &v1::SessionId,
    choice: Choice,
    meta: Option<v1::Meta>,
) -> Result<Reply> {
    let ticket = client.table().enqueue(session, Purpose::Change)?;
    let client = client.clone();
    let reply = Reply::deferred(|responder: Responder| async move {
        ticket.ready().await;
        let mut responder = Some(responder);
        let changed = async {
            let Live { state, handle } = ticket.live()?;
            let mut change = OptionChange::propose(handle.clone(), choice, meta)?;
            isolate(async { client.routes().agent.change(&state, &mut change).await }).await?;
            change.commit(|changed| {
                if let Some(responder) = responder.take() {
                    responder.send(Ok(changed));
                }
            })?;
            handle.restore_newly_listed();
            Ok(())
        };
        let refusal = changed.await;
        if let Some(responder) = responder {
            answer(&client, ticket, responder, refusal);
        }
    });
    Ok(reply)
}
