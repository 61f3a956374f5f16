//! A mirror of a session's modes and config options.

use std::sync::Arc;

use acp_peer::{Call, Work};
use acp_types::{Request, v1};

use crate::connection::gate;
use crate::connection::run::Run;
use crate::connection::shared::Shared;
use crate::session::scope::Scope;
use crate::{Error, Result};

/// `None` is "not reported".
///
/// The mode can be in both lists, and an agent may report a change by one route only. The mirror
/// keeps the two in step, or a restore would put the stale one back in force.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) modes: Option<v1::SessionModeState>,
    pub(crate) options: Option<Vec<v1::SessionConfigOption>>,
}

impl Settings {
    pub(crate) fn take_answer(&mut self, answer: &v1::NewSessionResponse) {
        if answer.modes.is_some() {
            self.modes.clone_from(&answer.modes);
        }
        if let Some(options) = &answer.config_options {
            self.options = Some(understood(options));
        }
    }

    #[inline]
    pub(crate) fn note(&mut self, update: &v1::SessionUpdate) {
        match update {
            v1::SessionUpdate::CurrentModeUpdate(update) => self.note_mode(&update.current_mode_id),
            v1::SessionUpdate::ConfigOptionUpdate(list) => self.note_options(&list.config_options),
            _ => {}
        }
    }

    pub(crate) fn note_mode(&mut self, mode: &v1::SessionModeId) {
        if let Some(modes) = &mut self.modes {
            modes.current_mode_id = mode.clone();
        }
        for option in self.options.iter_mut().flatten().filter(|o| is_mode(o)) {
            // An option that does not list the mode is about something else, and stays.
            let _ = option.set(mode.as_str());
        }
    }

    pub(crate) fn note_options(&mut self, options: &[v1::SessionConfigOption]) {
        for option in options.iter().filter(|option| is_mode(option)) {
            let value = option.current_value();
            let before = self.option(&option.id).and_then(|old| old.current_value());
            if value != before
                && let Some(value) = value.as_ref().and_then(|value| value.as_value_id())
                && let Some(modes) = &mut self.modes
                && lists(modes, value.as_str())
            {
                modes.current_mode_id = value.as_str().into();
            }
        }
        self.options = Some(understood(options));
    }

    pub(crate) fn option(&self, id: &v1::SessionConfigId) -> Option<&v1::SessionConfigOption> {
        self.options
            .iter()
            .flatten()
            .find(|option| option.id == *id)
    }

    pub(crate) fn check_mode(&self, mode: &v1::SessionModeId) -> Result<()> {
        let Some(modes) = &self.modes else {
            return Err(gate::unsupported(
                "the agent offers no modes in this session; look among its config options",
            ));
        };
        if lists(modes, mode.as_str()) {
            return Ok(());
        }
        let listed = modes.available_modes.iter().map(|mode| mode.id.as_str());
        Err(unlisted(format!("the mode `{mode}`"), listed))
    }

    pub(crate) fn check_option(
        &self,
        id: &v1::SessionConfigId,
        value: &v1::SessionConfigOptionValue,
    ) -> Result<()> {
        let Some(option) = self.option(id) else {
            let listed = self
                .options
                .iter()
                .flatten()
                .map(|option| option.id.as_str());
            return Err(unlisted(format!("the option `{id}`"), listed));
        };
        match &option.kind {
            _ if option.accepts(value) => Ok(()),
            v1::SessionConfigKind::Select(select) => {
                let listed = select.options.iter().map(|choice| choice.value.as_str());
                Err(unlisted(format!("that value for `{id}`"), listed))
            }
            _ => Err(Error::misuse(format!(
                "the option `{id}` is a switch; set it to a boolean"
            ))),
        }
    }
}

fn understood(options: &[v1::SessionConfigOption]) -> Vec<v1::SessionConfigOption> {
    let known = options.iter().filter(|o| o.current_value().is_some());
    known.cloned().collect()
}

fn is_mode(option: &v1::SessionConfigOption) -> bool {
    option.category == Some(v1::SessionConfigOptionCategory::Mode)
}

fn lists(modes: &v1::SessionModeState, id: &str) -> bool {
    modes
        .available_modes
        .iter()
        .any(|mode| mode.id.as_str() == id)
}

fn unlisted<'a>(what: String, listed: impl Iterator<Item = &'a str>) -> Error {
    let listed = listed.collect::<Vec<_>>().join(", ");
    gate::unsupported(match listed.as_str() {
        "" => format!("the agent does not offer {what}, nor any other"),
        _ => format!("the agent does not offer {what}; it offers: {listed}"),
    })
}

/// A request that changes a setting.
pub(crate) trait Change: Request {
    /// What to do to the mirror when the agent agrees.
    fn mirror(&self) -> impl FnOnce(&mut Settings, &Self::Response) + Send + 'static;

    /// Sends the request. Its answer is mirrored on the reader, in order with the updates.
    fn send(
        &self,
        shared: &Arc<Shared>,
        run: &Run,
        scope: &Arc<Scope>,
    ) -> acp_peer::Result<Call<Self::Response>> {
        let (shared, scope, mirror) = (shared.clone(), scope.clone(), self.mirror());
        let call = run.prepare(self).on_response(move |answer| {
            let mut table = shared.table();
            let entry = scope
                .session_id
                .as_ref()
                .and_then(|id| table.sessions.get_mut(id));
            if let (Ok(answer), Some(entry)) = (answer, entry)
                && Arc::ptr_eq(&entry.scope, &scope)
            {
                mirror(&mut entry.settings, answer);
            }
            Work::done()
        });
        call.send()
    }
}

impl Change for v1::SetSessionModeRequest {
    fn mirror(&self) -> impl FnOnce(&mut Settings, &Self::Response) + Send + 'static {
        let mode = self.mode_id.clone();
        move |settings, _| settings.note_mode(&mode)
    }
}

impl Change for v1::SetSessionConfigOptionRequest {
    fn mirror(&self) -> impl FnOnce(&mut Settings, &Self::Response) + Send + 'static {
        |settings, answer| settings.note_options(&answer.config_options)
    }
}
