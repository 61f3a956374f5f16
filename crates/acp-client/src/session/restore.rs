//! Bringing a session back after the agent has ended.

use std::sync::Arc;

use acp_types::v1;

use crate::connection::gate;
use crate::connection::run::Run;
use crate::connection::shared::Shared;
use crate::connection::table::{Entry, Phase, Table};
use crate::session::opening::{Attach, Way};
use crate::session::settings::{Change, Settings};
use crate::{Capability, Error, Result};

/// Restores a session that is in the phase `Restoring`, and lets through what waits for it.
///
/// This is a task of its own, so that no caller can drop it between the resume and the settings.
pub(crate) async fn restore(shared: Arc<Shared>, id: v1::SessionId, serial: u64) {
    let restore = Restore { shared, id, serial };
    let result = restore.attempt().await.map_err(Error::during_restore);
    restore.shared.change(|table, steps| {
        let entry = table.sessions.get_mut(&restore.id);
        let Some(entry) = entry.filter(|e| e.serial == serial && e.phase == Phase::Restoring)
        else {
            return;
        };
        match result {
            Ok(()) => {
                if let Some(wanted) = entry.wanted.take() {
                    entry.settings.fill_in(wanted);
                }
                entry.go_live();
            }
            Err(error) => {
                entry.phase = Phase::Lost;
                entry.fail_waiting(&error.into());
            }
        }
        table.advance(&restore.shared, &restore.id, steps);
    });
}

struct Restore {
    shared: Arc<Shared>,
    id: v1::SessionId,
    serial: u64,
}

impl Restore {
    async fn attempt(&self) -> Result<()> {
        let shared = &self.shared;
        let (given, agent) = {
            let mut table = shared.table();
            let given = self.entry(&mut table)?.setup.given.clone();
            (given, table.initialization.clone())
        };
        // An agent that cannot restore is not started only to say so.
        if let Some(agent) = agent.filter(|_| shared.can_restart()) {
            way(&agent)?;
        }
        let run = shared.run().await?;
        let attach = Attach::new(shared, &run, &self.id, given, way(run.initialization())?).await?;
        let (_, call) = shared.change(|table, steps| {
            self.entry(table)?;
            Ok::<_, Error>(attach.send(table, Phase::Restoring, steps))
        })?;
        run.answer(call).await?;
        self.reapply(&run).await
    }

    fn entry<'a>(&self, table: &'a mut Table) -> Result<&'a mut Entry> {
        table.open_entry(&self.id, self.serial)
    }

    async fn reapply(&self, run: &Arc<Run>) -> Result<()> {
        let wanted = self.entry(&mut self.shared.table())?.wanted.clone();
        let wanted = wanted.unwrap_or_default();
        let mode = wanted.modes.as_ref().map(|modes| &modes.current_mode_id);
        let options: Vec<_> = (wanted.options.iter().flatten())
            .filter_map(|option| Some((&option.id, option.current_value()?)))
            .collect();

        // One setting can reset another, or bring it into being, as a model does its thought
        // level. So passes go on until one finds all in place. What the agent has not reported
        // is not known to be in place, and is set in the first.
        for pass in 0..PASSES {
            let mut obstacle = None;
            let mut changed = false;
            for (id, value) in &options {
                let now = self.settings()?;
                if now.option(id).and_then(|o| o.current_value()).as_ref() == Some(value) {
                    continue;
                }
                match now.check_option(id, value) {
                    Err(error) if now.options.is_some() => obstacle = Some(error),
                    _ => {
                        let change =
                            v1::SetSessionConfigOptionRequest::new(&self.id, *id, value.clone());
                        self.change(run, &change).await?;
                        changed = true;
                    }
                }
            }
            if let Some(mode) = mode {
                let now = self.settings()?;
                let current = now.modes.as_ref().map(|modes| &modes.current_mode_id);
                match (current, now.check_mode(mode)) {
                    (Some(current), _) if current == mode => {}
                    (Some(_), Err(error)) => obstacle = Some(error),
                    (None, _) if pass > 0 => {}
                    _ => {
                        let change = v1::SetSessionModeRequest::new(&self.id, mode);
                        self.change(run, &change).await?;
                        changed = true;
                    }
                }
            }
            if !changed {
                return obstacle.map_or(Ok(()), Err);
            }
        }
        Err(gate::unsupported(
            "the agent does not keep the mode and options that the session had",
        ))
    }

    fn settings(&self) -> Result<Settings> {
        Ok(self.entry(&mut self.shared.table())?.settings.clone())
    }

    async fn change(&self, run: &Arc<Run>, change: &impl Change) -> Result<()> {
        let call = {
            let mut table = self.shared.table();
            change.send(&self.shared, run, &self.entry(&mut table)?.scope)
        };
        run.answer(call).await.map(drop)
    }
}

const PASSES: usize = 5;

/// Resume is preferred, as it sends no history.
fn way(agent: &v1::InitializeResponse) -> Result<Way> {
    if Capability::ResumeSession.is_in(agent) {
        Ok(Way::Resume)
    } else if Capability::LoadSession.is_in(agent) {
        Ok(Way::Load)
    } else {
        Err(gate::unsupported(
            "this agent can neither resume nor load a session",
        ))
    }
}

impl Settings {
    /// Keeps what was known before wherever the restored agent has reported nothing.
    fn fill_in(&mut self, earlier: Self) {
        self.modes = self.modes.take().or(earlier.modes);
        self.options = self.options.take().or(earlier.options);
    }
}
