//! Changing a session's mode or one of its options.

use std::sync::Arc;

use acp_peer::Call;
use acp_types::{Request, v1};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;
use crate::connection::Connection;
use crate::run::Run;
use crate::table::entry::Entry;
use crate::table::settings::Settings;

/// The draft method of agents that report `models`, which config options have replaced.
const SET_MODEL: &str = "session/set_model";

#[derive(Clone)]
pub(crate) enum Setting {
    Mode(v1::SessionModeId),
    Option(v1::SessionConfigId, v1::SessionConfigOptionValue),
}

impl Setting {
    /// What it takes to have `settings` again: the options, and then the mode.
    pub(crate) fn all_of(settings: &Settings) -> Vec<Self> {
        let mode = settings.modes.as_ref().map(|modes| &modes.current_mode_id);
        Self::list(settings.options_to_keep(), mode)
    }

    pub(crate) fn list<'a>(
        options: impl Iterator<Item = &'a v1::SessionConfigOption>,
        mode: Option<&v1::SessionModeId>,
    ) -> Vec<Self> {
        let set =
            |o: &v1::SessionConfigOption| Some(Self::Option(o.id.clone(), o.current_value()?));
        options
            .filter_map(set)
            .chain(mode.cloned().map(Self::Mode))
            .collect()
    }

    /// `None` if the agent has reported nothing of the kind.
    pub(crate) fn is_in_force(&self, now: &Settings) -> Option<bool> {
        match self {
            Self::Mode(mode) => Some(now.modes.as_ref()?.current_mode_id == *mode),
            Self::Option(id, value) => match now.option(id) {
                Some(option) => Some(option.current_value().as_ref() == Some(value)),
                None => now.options.as_ref().map(|_| false),
            },
        }
    }

    /// Refuses what the agent does not offer.
    pub(crate) fn check(&self, now: &Settings) -> Result<()> {
        match self {
            Self::Mode(mode) => now.check_mode(mode),
            Self::Option(id, value) => now.check_option(id, value),
        }
    }

    /// Applies the change that the agent has agreed to. An answer for an option is to list them
    /// all, and one that does not is given the mirror's list.
    fn mirror(&self, settings: &mut Settings, answer: &mut Value) {
        if !answer.is_object() {
            *answer = json!({});
        }
        match self {
            Self::Mode(mode) => settings.note_mode(mode),
            Self::Option(id, value) => {
                match v1::SetSessionConfigOptionResponse::deserialize(&*answer) {
                    Ok(listed) if !listed.config_options.is_empty() => {
                        return settings.note_options(&listed.config_options);
                    }
                    _ => settings.note_option(id, value),
                }
                answer["configOptions"] = json!(settings.all_options().collect::<Vec<_>>());
            }
        }
    }
}

/// Sends a change. Its answer is mirrored on the reader, in order with the updates.
pub(crate) fn send(
    connection: &Arc<Connection>,
    run: &Run,
    entry: &Entry,
    setting: Setting,
    meta: Option<v1::Meta>,
) -> acp_peer::Result<Call<Value>> {
    let id = entry.id.clone();
    let (method, mut params) = match &setting {
        Setting::Mode(mode) => (
            v1::SetSessionModeRequest::METHOD,
            json!(v1::SetSessionModeRequest::new(&id, mode)),
        ),
        Setting::Option(option, value)
            if entry.settings.is_model(option) || entry.effective_settings().is_model(option) =>
        {
            (
                SET_MODEL,
                json!({ "sessionId": id, "modelId": value.as_value_id() }),
            )
        }
        Setting::Option(option, value) => (
            v1::SetSessionConfigOptionRequest::METHOD,
            json!(v1::SetSessionConfigOptionRequest::new(
                &id,
                option,
                value.clone()
            )),
        ),
    };
    if let Some(meta) = meta {
        params["_meta"] = meta.into();
    }
    let (connection, scope) = (connection.clone(), entry.scope.clone());
    let call = run
        .prepare_untyped(method, &params)
        .on_response(move |answer| {
            connection.on_reader(|table, steps| {
                let Ok(answer) = answer else {
                    return;
                };
                let entry = table.sessions.get_mut(&id);
                match entry.filter(|entry| Arc::ptr_eq(&entry.scope, &scope)) {
                    Some(entry) => {
                        setting.mirror(&mut entry.settings, answer);
                        if entry.life.is_ready() {
                            entry.report_settings(steps);
                        }
                    }
                    None => setting.mirror(&mut Settings::default(), answer),
                }
            })
        });
    call.send()
}
