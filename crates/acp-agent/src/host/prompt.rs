//! The requests to an open session: prompts, and changes of mode or option.

use std::sync::Arc;

use acp_types::{ErrorCode, RpcError, v1};
use tracing::Instrument;

use super::Sessions;
use crate::handle::{Changed, Choice};
use crate::session::{Inserted, Outcome, Prompt, Underway};
use crate::table::{Live, Ticket};
use crate::turn::Origin;
use crate::unwind::isolate;
use crate::{ClientConnection, Context, Error, OptionChange, Result, SessionHandle, Turn};

/// When and how a prompt is answered.
pub(crate) enum PromptReply {
    /// With the end of its turn.
    AtEnd(Box<dyn FnOnce(Outcome) + Send>),
    /// Once it has joined the conversation, unless an earlier prompt with the same key has.
    #[cfg_attr(not(feature = "unstable-v2"), expect(dead_code))]
    AtStart(Option<String>, Inserted),
}

/// What is left of a prompt when its turn is over, or will not run.
enum End {
    Ran(Underway, Result<v1::PromptResponse>),
    Cancelled,
    Repeats(v1::MessageId),
}

impl Sessions {
    /// Runs a prompt when its place comes up, and answers it.
    pub(crate) async fn prompt(
        self: Arc<Self>,
        ticket: Ticket,
        context: Context,
        request: v1::PromptRequest,
        reply: PromptReply,
    ) {
        let client = context.client().clone();
        let (at_end, key, mut at_start) = match reply {
            PromptReply::AtEnd(respond) => (Some(respond), None, None),
            PromptReply::AtStart(key, respond) => (None, key, Some(respond)),
        };
        let end = self
            .run_turn(&ticket, context, request, key, &mut at_start)
            .await;
        let cancelled = || RpcError::new(ErrorCode::REQUEST_CANCELLED, "The prompt was cancelled");
        let (underway, outcome, inserted) = match end {
            Ok(End::Ran(underway, result)) => {
                let outcome = result.map_err(|error| client.report(&error));
                (Some(underway), outcome, None)
            }
            Ok(End::Cancelled) => (None, Ok(v1::StopReason::Cancelled.into()), None),
            Ok(End::Repeats(id)) => (None, Ok(v1::StopReason::EndTurn.into()), Some(id)),
            Err(error) => (None, Err(client.report(&error)), None),
        };
        let outlet = underway.as_ref().map(Underway::outlet);
        let outlet = outlet.or_else(|| ticket.outlet());
        ticket.leave(|| {
            if let Some(underway) = underway {
                underway.end(outcome.clone());
            }
            // A client that has been detached has not seen the turn, so it must not hear that all is well.
            let outcome = match client.is_gone() {
                true => Err(RpcError::request_cancelled("The connection is closing")),
                false => outcome,
            };
            let respond = move || match (at_end, at_start) {
                (Some(respond), _) => respond(outcome),
                (_, Some(respond)) => respond(outcome.and_then(|_| inserted.ok_or_else(cancelled))),
                (None, None) => {}
            };
            match outlet {
                Some(outlet) => outlet.lock().then(client.id(), respond),
                None => respond(),
            }
        });
    }

    async fn run_turn(
        self: &Arc<Self>,
        ticket: &Ticket,
        context: Context,
        request: v1::PromptRequest,
        key: Option<String>,
        inserted: &mut Option<Inserted>,
    ) -> Result<End> {
        let client = context.client().clone();
        let answers_early = inserted.is_some();
        if let Some(id) = wait_unless_repeated(ticket, key.as_deref()).await {
            return Ok(End::Repeats(id));
        }
        // With one client of version 1, a cancelled prompt stays in the history as that client shows it.
        let is_withheld = ticket.never_started() && (answers_early || self.table.is_shared());
        if ticket.stop().is_tripped() && (is_withheld || !ticket.is_first()) {
            return Ok(End::Cancelled);
        }
        if let Some(keeper) = self.keeper.filter(|_| self.table.is_shared())
            && !keeper.make_own(self, ticket, context).await?
        {
            return Ok(End::Cancelled);
        }
        let Live { state, session } = ticket.live()?;
        let backlog = session.outlet().journal().and_then(|it| it.backlog());
        if let Some(backlog) = backlog {
            backlog.await?;
        }
        let prompt = Prompt {
            from: client.to_recipient(),
            content: &request.prompt,
            key: key.as_deref(),
        };
        let underway = session
            .outlet()
            .begin_prompted_turn(prompt, ticket.stop(), inserted)?;
        let handle = SessionHandle::new(session, client);
        let running = Turn::start(handle, ticket.stop().clone(), Origin::Prompt);
        let handler = |turn| self.routes.agent.run_turn(&state, turn, request);
        Ok(End::Ran(underway, running.conduct(handler).await))
    }

    /// The session, if `client` has it attached, or had when its connection was lost.
    pub(super) fn attached(&self, ticket: &Ticket, client: &ClientConnection) -> Result<Live> {
        let live = ticket.live()?;
        let has_left = self.table.is_shared() && !live.session.outlet().lock().has(client.id());
        match has_left && !client.is_gone() {
            true => Err(Error::unknown_session(ticket.id())),
            false => Ok(live),
        }
    }

    /// Puts a pick to the agent and makes it. `answer` gives the response, unless this fails.
    pub(crate) async fn change<R: FnOnce() + Send + 'static>(
        &self,
        ticket: &Ticket,
        client: &ClientConnection,
        choice: Choice,
        meta: Option<v1::Meta>,
        answer: impl FnOnce(Changed) -> R,
    ) -> Result<()> {
        ticket.ready().await;
        let Live { state, session } = self.attached(ticket, client)?;
        let span = session.family.span.clone();
        let handle = SessionHandle::new(session, client.clone());
        let mut change = OptionChange::propose(handle.clone(), choice, meta)?;
        let handler = isolate(async { self.routes.agent.change(&state, &mut change).await });
        handle.holding_queue(handler).instrument(span).await?;
        change.commit(answer)?;
        client.hooks().listed(&handle);
        Ok(())
    }
}

/// Waits for the prompt's place. If a prompt with the same key joins the conversation first, gives
/// that one's id.
async fn wait_unless_repeated(ticket: &Ticket, key: Option<&str>) -> Option<v1::MessageId> {
    if let Some(key) = key
        && let Some(outlet) = ticket.outlet()
    {
        tokio::select! {
            biased;
            id = outlet.until(|it| it.message_of(key)) => return Some(id),
            () = ticket.ready() => {}
        }
    }
    ticket.ready().await;
    let key = key?;
    ticket.outlet()?.lock().message_of(key)
}
