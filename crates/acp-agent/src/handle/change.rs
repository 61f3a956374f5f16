//! Changing a session's modes and options, from either end, and telling the viewers.

use acp_types::v1::{self, SessionConfigOption, SessionConfigOptionValue};

use super::{Admit, SessionHandle};
use crate::session::Audience;
use crate::session::options::{Options, OptionsChanged, Setter, Stage, is_visible};
use crate::{Error, Result};

/// A change that the agent makes.
pub(super) enum Edit {
    Pick(Choice),
    Modes(v1::SessionModeState),
    Options(Vec<SessionConfigOption>),
}

/// One pick, by one of the protocol's two routes.
pub(crate) enum Choice {
    Mode(v1::SessionModeId),
    Option(v1::SessionConfigId, SessionConfigOptionValue),
}

impl Choice {
    /// Makes the pick in `options`, and gives it as an option's id and value.
    fn apply(
        self,
        options: &mut Options,
    ) -> Option<(v1::SessionConfigId, SessionConfigOptionValue)> {
        let (id, value) = match self {
            Self::Mode(mode) => (options.mode_option()?.id.clone(), mode.as_str().into()),
            Self::Option(id, value) => (id, value),
        };
        let value = as_meant(options.get(id.as_str())?, value);
        let listed = options.set(id.as_str(), value.clone());
        listed.then_some((id, value))
    }

    fn make(self, options: &mut Options) -> Result<()> {
        let unlisted = || Error::misuse("The session does not list that mode, option or value");
        self.apply(options).map(drop).ok_or_else(unlisted)
    }
}

/// Takes "true" for a switch, and `true` for a select that lists "true", as some clients write them.
fn as_meant(
    option: &SessionConfigOption,
    value: SessionConfigOptionValue,
) -> SessionConfigOptionValue {
    let other = match &value {
        _ if option.accepts(&value) => None,
        SessionConfigOptionValue::ValueId(id) => id.as_str().parse::<bool>().ok().map(Into::into),
        other => other.as_bool().map(|on| on.to_string().into()),
    };
    other.unwrap_or(value)
}

/// Modes and options. The client sees each change at once, with the full list.
///
/// ```
/// use acp_agent::{Result, SessionHandle, v1};
///
/// async fn offer(session: &SessionHandle, models: &[String]) -> Result<()> {
///     let modes = [v1::SessionMode::new("ask", "Ask"), v1::SessionMode::new("code", "Code")];
///     session.set_modes(v1::SessionModeState::new("ask", modes)).await?;
///
///     let values = models.iter().map(|id| v1::SessionConfigSelectOption::new(&**id, id));
///     let model = v1::SessionConfigOption::select("model", "Model", &*models[0], Vec::from_iter(values));
///     session.set_config_options([model.category(v1::SessionConfigOptionCategory::Model)]).await
/// }
/// ```
impl SessionHandle {
    /// Replaces the session's modes. They are also offered as an option of category `mode`.
    pub async fn set_modes(&self, modes: v1::SessionModeState) -> Result<()> {
        self.edit_between_turns(Edit::Modes(modes)).await
    }

    /// Replaces the session's options. A select of category `mode` is also offered as the
    /// session's modes; without one, those of [`set_modes`](Self::set_modes) stay.
    ///
    /// List the weightiest first, and give each a current value that works untouched, since a
    /// client may show none of them. Boolean options are hidden from clients that lack them.
    ///
    /// In a session that a store has restored, a stored value that is listed here for the first
    /// time then takes the place of the current one.
    pub async fn set_config_options(
        &self,
        options: impl IntoIterator<Item = SessionConfigOption>,
    ) -> Result<()> {
        let list = Vec::from_iter(options);
        self.edit_between_turns(Edit::Options(list)).await
    }

    /// Switches to a listed mode. Only the user may pick one with less oversight, so ask first.
    pub async fn set_mode(&self, mode: impl Into<v1::SessionModeId>) -> Result<()> {
        let choice = Choice::Mode(mode.into());
        self.edit_between_turns(Edit::Pick(choice)).await
    }

    /// Gives an option one of its listed values.
    pub async fn set_config_option(
        &self,
        id: impl Into<v1::SessionConfigId>,
        value: impl Into<SessionConfigOptionValue>,
    ) -> Result<()> {
        let choice = Choice::Option(id.into(), value.into());
        self.edit_between_turns(Edit::Pick(choice)).await
    }

    /// The current mode, if the session has modes.
    pub fn mode(&self) -> Option<v1::SessionModeId> {
        self.session.options.lock().mode()
    }

    /// The current value of a select option.
    pub fn selected(&self, id: &str) -> Option<v1::SessionConfigValueId> {
        self.value(id)?.as_value_id().cloned()
    }

    /// Whether a boolean option is on. One that is not listed is off.
    pub fn is_enabled(&self, id: &str) -> bool {
        self.value(id).and_then(|value| value.as_bool()) == Some(true)
    }

    /// Every option, the mode among them.
    pub fn config_options(&self) -> Vec<SessionConfigOption> {
        self.session.options.lock().list().to_vec()
    }

    pub(super) fn value(&self, id: &str) -> Option<SessionConfigOptionValue> {
        self.session.options.lock().get(id)?.current_value()
    }

    async fn edit_between_turns(&self, edit: Edit) -> Result<()> {
        self.room().await?;
        self.edit_options(None, &|| Ok(()), edit)
    }

    pub(super) fn edit_options(
        &self,
        meta: Option<v1::Meta>,
        admit: Admit<'_>,
        edit: Edit,
    ) -> Result<()> {
        let mut options = self.session.options.lock();
        let mut next = options.clone();
        match edit {
            Edit::Pick(choice) => choice.make(&mut next),
            Edit::Modes(modes) => next.replace_modes(modes),
            Edit::Options(list) => next.replace(list),
        }?;
        let mut audience = self.lock(admit)?;
        let published = self.publish(&mut audience, &mut options, next, None, meta);
        drop((audience, options));
        self.client.hooks().listed(self);
        published
    }

    /// Makes `next` the state, and tells each viewer whatever its own request's answer will not.
    fn publish(
        &self,
        audience: &mut Audience,
        options: &mut Options,
        next: Options,
        answered: Option<Setter>,
        meta: Option<v1::Meta>,
    ) -> Result<()> {
        let before = std::mem::replace(options, next);
        if options.stage == Stage::NotYet {
            return Ok(());
        }
        let saved = match audience.journal() {
            Some(journal) if options.stage != Stage::Subagent => {
                journal.record_options(options.to_store());
                journal.flush()
            }
            _ => Ok(()),
        };
        // If the answer is to be an error, the change holds all the same, so updates must say so.
        let answered = answered.filter(|_| saved.is_ok());
        let change = OptionsChanged {
            session: self.id().clone(),
            before,
            after: options.clone(),
            answered: answered.map(|setter| (self.link(), setter)),
            meta,
        };
        audience.send_options(self.link(), change).and(saved)
    }
}

/// The user's pick of a mode or an option's value, before it takes effect. See
/// [`Agent::set_config_option`](crate::Agent::set_config_option).
#[derive(Debug)]
pub struct OptionChange {
    session: SessionHandle,
    /// `None` for a stored value, which no request asked for.
    setter: Option<Setter>,
    id: v1::SessionConfigId,
    value: SessionConfigOptionValue,
    is_mode: bool,
    meta: Option<v1::Meta>,
    options: Vec<SessionConfigOption>,
    edited: bool,
    response_meta: Option<v1::Meta>,
}

/// What the response to either request says.
pub(crate) struct Changed {
    /// The full list, unless the request was for a mode.
    pub(crate) options: Option<Vec<SessionConfigOption>>,
    pub(crate) meta: Option<v1::Meta>,
}

impl OptionChange {
    /// The session that is to change. It still has the old value.
    pub fn session(&self) -> &SessionHandle {
        &self.session
    }

    /// The option that the user changed.
    pub fn id(&self) -> &v1::SessionConfigId {
        &self.id
    }

    /// Its new value.
    pub fn value(&self) -> &SessionConfigOptionValue {
        &self.value
    }

    /// The new mode, if this option is the session's mode, by whichever route it was set.
    pub fn mode(&self) -> Option<&str> {
        let value = self.value.as_value_id().filter(|_| self.is_mode);
        value.map(|mode| mode.as_str())
    }

    /// The `_meta` of the client's request.
    pub fn meta(&self) -> Option<&v1::Meta> {
        self.meta.as_ref()
    }

    /// Sets the response's `_meta`.
    pub fn set_meta(&mut self, meta: v1::Meta) {
        self.response_meta = Some(meta);
    }

    /// The full list with the change made, to alter in reply: another model may bring other
    /// options with it.
    pub fn options_mut(&mut self) -> &mut Vec<SessionConfigOption> {
        self.edited = true;
        &mut self.options
    }

    /// Checks a pick of the client's against what the session lists.
    pub(crate) fn propose(
        session: SessionHandle,
        choice: Choice,
        meta: Option<v1::Meta>,
    ) -> Result<Self> {
        let setter = Some(match choice {
            Choice::Mode(_) => Setter::Mode,
            Choice::Option(..) => Setter::Option,
        });
        let mut options = session.session.options.lock().clone();
        let (id, value) = choice.apply(&mut options).ok_or_else(|| unlisted(setter))?;
        let booleans = session.client().has_booleans();
        if !options
            .get(id.as_str())
            .is_some_and(|it| is_visible(it, booleans))
        {
            return Err(unlisted(setter));
        }
        Ok(Self {
            is_mode: options.mode_option().is_some_and(|mode| mode.id == id),
            options: options.list().to_vec(),
            edited: false,
            response_meta: None,
            session,
            setter,
            id,
            value,
            meta,
        })
    }

    /// Checks a stored value against what the session lists.
    pub(super) fn restore(
        session: SessionHandle,
        id: v1::SessionConfigId,
        value: SessionConfigOptionValue,
    ) -> Result<Self> {
        let mut change = Self::propose(session, Choice::Option(id, value), None)?;
        change.setter = None;
        Ok(change)
    }

    /// Makes the change. `answer` gives the response, which is sent before any later change is.
    pub(crate) fn commit<R>(self, answer: impl FnOnce(Changed) -> R) -> Result<()>
    where
        R: FnOnce() + Send + 'static,
    {
        let (handle, setter) = (&self.session, self.setter);
        let mut options = handle.session.options.lock();
        // Not the list of the proposal, unless it was edited: the agent may have set another since.
        let mut next = options.clone();
        if self.edited {
            next.replace(self.options)?;
            next.waiting.remove(self.id.as_str());
        } else if !next.set(self.id.as_str(), self.value.clone()) {
            return Err(unlisted(setter));
        }
        // An answer to `session/set_mode` implies the mode that was asked for, and no other.
        let outcome = next.get(self.id.as_str()).and_then(|it| it.current_value());
        let answered = setter.filter(|it| *it == Setter::Option || outcome == Some(self.value));
        let mut audience = handle.session.lock()?;
        handle.publish(&mut audience, &mut options, next, answered, None)?;
        if let Some(setter) = setter {
            let list = || options.shown(handle.client().has_booleans());
            let changed = Changed {
                options: (setter == Setter::Option).then(list),
                meta: self.response_meta,
            };
            audience.then(handle.link(), answer(changed));
        }
        Ok(())
    }
}

fn unlisted(setter: Option<Setter>) -> Error {
    Error::invalid_params(match setter {
        Some(Setter::Mode) => "`modeId` names no mode of this session",
        _ => "`configId` and `value` name no option and value of this session",
    })
}
