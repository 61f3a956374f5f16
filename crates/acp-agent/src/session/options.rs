//! A session's modes and options, as one list. No I/O.
//!
//! The protocol has two routes to a mode: `modes`, and a select option of category `mode`. Only
//! the option is kept, and `modes` is derived from it, so the two cannot disagree.

use std::collections::HashSet;

use acp_types::v1::{self, SessionConfigKind, SessionConfigOption, SessionConfigOptionCategory};

use super::recipient::LinkId;
use crate::journal::Values;
use crate::size::json_size;
use crate::{Error, Result};

#[derive(Clone, Default)]
pub(crate) struct Options {
    list: Vec<SessionConfigOption>,
    /// The mode option came from `set_modes`, so a new list without one keeps it.
    separate_modes: bool,
    pub(crate) stage: Stage,
    /// Stored values that are yet to be restored.
    pub(crate) waiting: Values,
}

/// What viewers have been told, which decides how they hear of a change.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Stage {
    /// The response that opens the session will carry the state.
    #[default]
    NotYet,
    Announced,
    /// A client only watches, so it sees each select's current value alone.
    Subagent,
}

/// The protocol's two requests that make a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Setter {
    Mode,
    Option,
}

/// One change, of which each viewer shows what its client can see.
pub(crate) struct OptionsChanged {
    pub(crate) session: v1::SessionId,
    pub(crate) before: Options,
    pub(crate) after: Options,
    /// The link that asked for it, to which the response will say part of it.
    pub(crate) answered: Option<(LinkId, Setter)>,
    pub(crate) meta: Option<v1::Meta>,
}

impl OptionsChanged {
    pub(super) fn size(&self) -> usize {
        json_size(&self.before.list) + json_size(&self.after.list)
    }
}

impl Options {
    pub(crate) fn of_subagent() -> Self {
        Self {
            stage: Stage::Subagent,
            ..Self::default()
        }
    }

    pub(crate) fn list(&self) -> &[SessionConfigOption] {
        &self.list
    }

    pub(crate) fn get(&self, id: &str) -> Option<&SessionConfigOption> {
        self.list.iter().find(|option| option.id == id)
    }

    pub(crate) fn mode_option(&self) -> Option<&SessionConfigOption> {
        self.list.iter().find(|option| is_mode(option))
    }

    pub(crate) fn mode(&self) -> Option<v1::SessionModeId> {
        let select = as_select(self.mode_option()?)?;
        Some(select.current_value.as_str().into())
    }

    pub(crate) fn modes(&self) -> Option<v1::SessionModeState> {
        let option = self.mode_option()?;
        let modes = as_select(option)?.options.iter().map(|value| {
            let mut mode = v1::SessionMode::new(value.value.as_str(), &value.name);
            mode.description = value.description.clone();
            mode.meta = value.meta.clone();
            mode
        });
        let mut state = v1::SessionModeState::new(self.mode()?, modes);
        state.meta = option.meta.clone();
        Some(state)
    }

    pub(crate) fn replace(&mut self, mut list: Vec<SessionConfigOption>) -> Result<()> {
        let keeps_modes = self.separate_modes && !list.iter().any(is_mode);
        if let Some(modes) = self.mode_option().filter(|_| keeps_modes) {
            list.insert(0, modes.clone());
        }
        validate(&list)?;
        self.separate_modes &= keeps_modes || list.iter().any(|o| self.is_mode_option(o));
        self.list = list;
        Ok(())
    }

    fn is_mode_option(&self, option: &SessionConfigOption) -> bool {
        self.mode_option().is_some_and(|mode| mode.id == option.id)
    }

    pub(crate) fn replace_modes(&mut self, modes: v1::SessionModeState) -> Result<()> {
        let values = modes.available_modes.into_iter().map(|mode| {
            let mut value = v1::SessionConfigSelectOption::new(mode.id.as_str(), mode.name);
            value.description = mode.description;
            value.meta = mode.meta;
            value
        });
        let (current, values) = (modes.current_mode_id.as_str(), Vec::from_iter(values));
        let mut fresh = SessionConfigOption::select("mode", "Mode", current, values)
            .category(SessionConfigOptionCategory::Mode);
        fresh.meta = modes.meta;

        let mut list = self.list.clone();
        match list.iter_mut().find(|option| is_mode(option)) {
            Some(option) => (option.kind, option.meta) = (fresh.kind, fresh.meta),
            None => list.insert(0, fresh),
        }
        validate(&list)?;
        (self.list, self.separate_modes) = (list, true);
        Ok(())
    }

    /// Gives an option a value, which outdates a stored one. Returns false if either is not listed.
    pub(crate) fn set(&mut self, id: &str, value: v1::SessionConfigOptionValue) -> bool {
        let option = self.list.iter_mut().find(|option| option.id == id);
        let listed = option.is_some_and(|option| option.set(value));
        if listed {
            self.waiting.remove(id);
        }
        listed
    }

    /// The first waiting value that a user could pick now, whose client has `booleans` or not.
    pub(crate) fn due(
        &self,
        booleans: bool,
    ) -> Option<(v1::SessionConfigId, v1::SessionConfigOptionValue)> {
        self.list.iter().find_map(|option| {
            let value = self.waiting.get(option.id.as_str())?;
            let is_due = option.accepts(value) && is_visible(option, booleans);
            is_due.then(|| (option.id.clone(), value.clone()))
        })
    }

    /// What a journal is to keep: each current value, unless a stored one still waits.
    pub(crate) fn to_store(&self) -> Values {
        let current = self.list.iter();
        let current = current.filter_map(|it| Some((it.id.to_string(), it.current_value()?)));
        current.chain(self.waiting.clone()).collect()
    }

    /// The full list, as a client with or without `booleans` may see it.
    pub(crate) fn shown(&self, booleans: bool) -> Vec<SessionConfigOption> {
        let visible = self
            .list
            .iter()
            .filter(|option| is_visible(option, booleans));
        let mut shown: Vec<_> = visible.cloned().collect();
        if self.stage == Stage::Subagent {
            for option in &mut shown {
                if let SessionConfigKind::Select(select) = &mut option.kind {
                    let current = select.options.iter();
                    let current = current.filter(|value| value.value == select.current_value);
                    select.options = Vec::from_iter(current.cloned()).into();
                }
            }
        }
        shown
    }
}

pub(crate) fn is_visible(option: &SessionConfigOption, booleans: bool) -> bool {
    booleans || !matches!(option.kind, SessionConfigKind::Boolean(_))
}

fn as_select(option: &SessionConfigOption) -> Option<&v1::SessionConfigSelect> {
    match &option.kind {
        SessionConfigKind::Select(select) => Some(select),
        _ => None,
    }
}

fn is_mode(option: &SessionConfigOption) -> bool {
    option.category == Some(SessionConfigOptionCategory::Mode) && as_select(option).is_some()
}

fn validate(list: &[SessionConfigOption]) -> Result<()> {
    let mut ids = HashSet::new();
    for option in list {
        let fault = |what| Err(Error::misuse(format!("The option `{}` {what}", option.id)));
        if !ids.insert(option.id.as_str()) {
            return fault("is listed twice");
        }
        let Some(select) = as_select(option) else {
            continue;
        };
        let mut values = HashSet::new();
        if !select
            .options
            .iter()
            .all(|it| values.insert(it.value.as_str()))
        {
            return fault("lists a value twice");
        }
        if !values.contains(select.current_value.as_str()) {
            return fault("does not list its current value");
        }
    }
    Ok(())
}
