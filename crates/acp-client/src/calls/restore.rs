//! Bringing a session back after the agent has ended or forgotten it, or the connection was lost.

use std::sync::Arc;

use acp_types::v1;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::open::{self, Method, Purpose};
use super::set::{self, Setting};
use super::start;
use crate::connection::Connection;
use crate::run::Run;
use crate::table::entry::Entry;
use crate::table::life::{Attempt, Loss, Setback};
use crate::{Error, Result, gate};

/// One setting can reset another, or bring it into being, as a model does its thought level. So
/// passes go on until one finds all in place, up to this many.
const PASSES: usize = 5;

/// Restores a session, and lets through what waits for it.
///
/// This is a task of its own, so that no caller can drop it between the resume and the settings.
pub(crate) fn restore(
    connection: Arc<Connection>,
    id: v1::SessionId,
    attempt: Attempt,
    loss: Loss,
) -> BoxFuture<'static, ()> {
    let restore = Restore {
        connection,
        id,
        attempt,
    };
    async move {
        let result = restore.attempt(loss).await;
        let id = &restore.id;
        restore.connection.change(|table, steps| match result {
            Ok(()) => table.succeed(id, attempt, steps),
            Err((setback, error)) => {
                table.fail(id, attempt, setback, error.during_restore().into(), steps);
            }
        });
    }
    .boxed()
}

struct Restore {
    connection: Arc<Connection>,
    id: v1::SessionId,
    attempt: Attempt,
}

impl Restore {
    async fn attempt(&self, loss: Loss) -> Result<(), (Setback, Error)> {
        let connection = &self.connection;
        let classify = |error: Error| (Setback::of(&error.clone().into()), error);
        let given = self
            .read(|entry| entry.setup.given.clone())
            .map_err(classify)?;
        let can_restart = connection.launcher.can_relaunch();
        // An agent that cannot restore is not started only to say so.
        let known = connection.table().initialization.clone();
        if let Some(agent) = known.filter(|_| can_restart) {
            method(&agent)?;
        }
        let run = match loss {
            Loss::Cut => connection.unless_closed(start::redial(connection)).await,
            _ => start::running(connection).await,
        };
        let run = run.map_err(|error| match can_restart {
            true => (Setback::Unanswered, error),
            false => (Setback::NotStored, error),
        })?;
        let (method, purpose) = (
            method(run.initialization())?,
            Purpose::Restore(self.attempt),
        );
        let attached = open::attach(connection, &run, &self.id, given, method, purpose);
        attached.await.map_err(classify)?;
        // A shared session has the mode and options that its other clients have left it with.
        if method == Method::Rejoin {
            return Ok(());
        }
        let put_back = self.put_settings_back(&run).await;
        put_back.map_err(|error| (Setback::SettingsRefused, error))
    }

    fn read<T>(&self, read: impl FnOnce(&Entry) -> T) -> Result<T> {
        Ok(read(
            self.connection.table().awaiting(&self.id, self.attempt)?,
        ))
    }

    async fn put_settings_back(&self, run: &Arc<Run>) -> Result<()> {
        let wanted = self.read(|entry| entry.wanted.as_ref().map(Setting::all_of))?;
        let wanted = wanted.unwrap_or_default();
        for pass in 0..PASSES {
            let (mut obstacle, mut changed) = (None, false);
            for setting in &wanted {
                let call = {
                    let mut table = self.connection.table();
                    let entry = table.awaiting(&self.id, self.attempt)?;
                    let now = &entry.settings;
                    match (setting.is_in_force(now), setting.check(now)) {
                        (Some(true), _) => continue,
                        (Some(false), Err(error)) => {
                            obstacle = Some(error);
                            continue;
                        }
                        // What the agent has not reported is not known to be in place, and is set
                        // in the first pass.
                        (None, _) if pass > 0 => continue,
                        _ => set::send(&self.connection, run, entry, setting.clone(), None),
                    }
                };
                run.answer(call).await?;
                changed = true;
            }
            if !changed {
                return obstacle.map_or(Ok(()), Err);
            }
        }
        Err(gate::unsupported(
            "the agent does not keep the mode and options that the session had",
        ))
    }
}

fn method(agent: &v1::InitializeResponse) -> Result<Method, (Setback, Error)> {
    Method::for_known(agent).next().ok_or_else(|| {
        let error = gate::unsupported("this agent can neither resume nor load a session");
        (Setback::NotStored, error)
    })
}
