//! `authenticate` and `logout`, which take effect in wire order however long their handlers take.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use acp_peer::{IncomingRequest, Reply};
use acp_types::v1;
use tokio::task::coop::unconstrained;

use super::requests::{Link, SignIns};
use crate::unwind::isolate;
use crate::{Error, Result};

/// A logout that has been read. Dropping it says that it is over, however it ended.
struct LoggingOut(Arc<SignIns>);

impl Drop for LoggingOut {
    fn drop(&mut self) {
        self.0.logouts_done.fetch_add(1, SeqCst);
    }
}

impl Link {
    pub(super) fn check_signed_in(&self) -> Result<()> {
        let Some(sign_in) = &self.routes.optional.sign_in else {
            return Ok(());
        };
        // Credentials that a logout is about to remove let no later request in.
        let SignIns {
            logouts_read,
            logouts_done,
            ..
        } = &*self.sign_ins;
        let is_settled = logouts_read.load(SeqCst) == logouts_done.load(SeqCst);
        if is_settled && (self.client.has_signed_in() || (sign_in.has_credentials)()) {
            return Ok(());
        }
        Err(Error::auth_required("Sign in to use this agent"))
    }

    #[inline]
    pub(super) fn authenticate(&self, incoming: &IncomingRequest<'_>) -> Result<Reply> {
        let sign_in = self.routes.optional.sign_in.as_ref();
        let sign_in = sign_in.ok_or_else(Error::not_served)?;
        let request: v1::AuthenticateRequest = incoming.params()?;
        // A terminal method runs as a process of its own, never through this request.
        let offered = sign_in.methods.iter().any(
            |method| matches!(method, v1::AuthMethod::Agent(method) if method.id == request.method_id),
        );
        if !offered {
            let message = "`methodId` names no sign-in method that this agent runs";
            return Err(Error::invalid_params(message));
        }
        let handler = (sign_in.authenticate)(self.context(incoming), request);
        let (client, sign_ins) = (self.client.clone(), self.sign_ins.clone());
        let logouts = sign_ins.logouts_read.load(SeqCst);
        Ok(self.reply(async move {
            let _place = unconstrained(sign_ins.order.read()).await;
            let response = isolate(handler).await?;
            client.sign_in();
            if sign_ins.logouts_read.load(SeqCst) != logouts {
                client.sign_out();
            }
            Ok(response)
        }))
    }

    /// Version 2 also serves this for an agent that has no handler for it.
    #[inline]
    pub(super) fn logout(&self, incoming: &IncomingRequest<'_>) -> Result<Reply> {
        let (routes, request) = (self.routes.clone(), incoming.params()?);
        let handler = routes.optional.logout.as_ref();
        let handler = handler.map(|logout| logout(self.context(incoming), request));
        self.sign_ins.logouts_read.fetch_add(1, SeqCst);
        let logging_out = LoggingOut(self.sign_ins.clone());
        self.client.sign_out();
        Ok(self.reply(async move {
            let _place = unconstrained(logging_out.0.order.write()).await;
            let sign_in = routes.optional.sign_in.as_ref();
            match handler {
                Some(handler) => isolate(handler).await,
                None if sign_in.is_some_and(|it| (it.has_credentials)()) => Err(Error::failed(
                    "This agent cannot forget its saved credentials",
                )),
                None => Ok(v1::LogoutResponse::new()),
            }
        }))
    }
}

pub(crate) fn assert_distinct(methods: &[v1::AuthMethod]) {
    let mut seen = HashSet::new();
    for id in methods.iter().map(v1::AuthMethod::id) {
        assert!(seen.insert(id), "two sign-in methods have the id `{id}`");
    }
}
