//! A mirror of a session's modes and config options.

use acp_types::v1;
use serde_json::Value;

use crate::{Error, Result, gate};

const MODEL: &str = "model";

/// `None` is "not reported".
///
/// The mode can be in both lists, and an agent may report a change by one route only. The mirror
/// keeps the two in step, or a restore would put the stale one back in force.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) modes: Option<v1::SessionModeState>,
    pub(crate) options: Option<Vec<v1::SessionConfigOption>>,
    /// The agent's `models`, as an option.
    model: Option<v1::SessionConfigOption>,
    model_was_set: bool,
}

impl Settings {
    pub(crate) fn take_answer(&mut self, answer: &v1::NewSessionResponse) {
        if answer.modes.is_some() {
            self.modes.clone_from(&answer.modes);
        }
        if let Some(options) = &answer.config_options {
            self.options = Some(understood(options));
        }
        self.model = answer.unknown.get("models").and_then(model_option);
    }

    /// Keeps what was known before wherever a restored agent has reported nothing.
    pub(crate) fn fill_in(&mut self, earlier: Self) {
        self.modes = self.modes.take().or(earlier.modes);
        self.options = self.options.take().or(earlier.options);
        self.model = self.model.take().or(earlier.model);
        self.model_was_set |= earlier.model_was_set;
    }

    /// Says whether the update was about the settings.
    pub(crate) fn note(&mut self, update: &v1::SessionUpdate) -> bool {
        match update {
            v1::SessionUpdate::CurrentModeUpdate(update) => self.note_mode(&update.current_mode_id),
            v1::SessionUpdate::ConfigOptionUpdate(list) => self.note_options(&list.config_options),
            v1::SessionUpdate::Unknown(update) if update.tag() == "current_model_update" => {
                let id = ["currentModelId", "modelId"].map(|key| update.fields().get(key));
                let id = id.into_iter().flatten().find_map(Value::as_str);
                return self
                    .model
                    .as_mut()
                    .zip(id)
                    .is_some_and(|(model, id)| model.set(id));
            }
            _ => return false,
        }
        true
    }

    /// For an agent that has agreed to a change without listing its options.
    pub(crate) fn note_option(
        &mut self,
        id: &v1::SessionConfigId,
        value: &v1::SessionConfigOptionValue,
    ) {
        if self.is_model(id) {
            self.model_was_set = true;
            self.model.as_mut().map(|model| model.set(value.clone()));
        } else if let Some(mut options) = self.options.clone() {
            for option in options.iter_mut().filter(|option| option.id == *id) {
                let _ = option.set(value.clone());
            }
            self.note_options(&options);
        }
    }

    pub(crate) fn all_options(&self) -> impl Iterator<Item = &v1::SessionConfigOption> {
        self.options.iter().flatten().chain(self.stand_in())
    }

    /// The options that a restore puts back. An agent that lists `models` need not serve the
    /// method that sets one, so that is sent only if it has worked before.
    pub(crate) fn options_to_keep(&self) -> impl Iterator<Item = &v1::SessionConfigOption> {
        let model = self.stand_in().filter(|_| self.model_was_set);
        self.options.iter().flatten().chain(model)
    }

    /// Whether `id` names the option that stands in for the agent's `models`.
    pub(crate) fn is_model(&self, id: &v1::SessionConfigId) -> bool {
        self.stand_in().is_some_and(|model| model.id == *id)
    }

    fn stand_in(&self) -> Option<&v1::SessionConfigOption> {
        let model = self.model.as_ref()?;
        let mut options = self.options.iter().flatten();
        let is_covered = options.any(|o| o.id == model.id || o.category == model.category);
        (!is_covered).then_some(model)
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
        self.all_options().find(|option| option.id == *id)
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
            let listed = self.all_options().map(|option| option.id.as_str());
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

/// Dresses the `models` of an older draft as the option that has replaced them.
fn model_option(models: &Value) -> Option<v1::SessionConfigOption> {
    let choice = |model: &Value| {
        let id = model["modelId"]
            .as_str()
            .or(model["id"].as_str())
            .or(model.as_str())?;
        let mut choice =
            v1::SessionConfigSelectOption::new(id, model["name"].as_str().unwrap_or(id));
        choice.description = model["description"].as_str().map(Into::into);
        Some(choice)
    };
    let listed = models["availableModels"].as_array().or(models.as_array())?;
    let mut choices: Vec<_> = listed.iter().filter_map(choice).collect();
    let current = models["currentModelId"].as_str();
    let current = current
        .or(choices.first().map(|first| first.value.as_str()))?
        .to_owned();
    if !choices
        .iter()
        .any(|choice| choice.value.as_str() == current)
    {
        choices.push(v1::SessionConfigSelectOption::new(&*current, &current));
    }
    let option = v1::SessionConfigOption::select(MODEL, "Model", current, choices);
    Some(option.category(v1::SessionConfigOptionCategory::Model))
}
