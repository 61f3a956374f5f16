//! Changing a session's modes and options, from either end, and telling the client.

use acp_types::v1::{self, SessionConfigOption, SessionConfigOptionValue, SessionUpdate};

use super::options::{Audience, Options, is_visible};
use super::{Keep, Outlet, Params, SessionHandle};
use crate::{Error, Result};

/// One pick, by one of the protocol's two routes.
pub(crate) enum Choice {
    Mode(v1::SessionModeId),
    Option(v1::SessionConfigId, SessionConfigOptionValue),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    Mode,
    Option,
    /// A stored value, which no request asked for.
    Restore,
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
        let listed = options.set(id.as_str(), value.clone());
        listed.then_some((id, value))
    }

    pub(super) fn make(self, options: &mut Options) -> Result<()> {
        let unlisted = || Error::misuse("The session does not list that mode, option or value");
        self.apply(options).map(drop).ok_or_else(unlisted)
    }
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
        self.edit_between_turns(|it| it.replace_modes(modes)).await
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
        self.edit_between_turns(|it| it.replace(list)).await
    }

    /// Switches to a listed mode. Only the user may pick one with less oversight, so ask first.
    pub async fn set_mode(&self, mode: impl Into<v1::SessionModeId>) -> Result<()> {
        let choice = Choice::Mode(mode.into());
        self.edit_between_turns(|it| choice.make(it)).await
    }

    /// Gives an option one of its listed values.
    pub async fn set_config_option(
        &self,
        id: impl Into<v1::SessionConfigId>,
        value: impl Into<SessionConfigOptionValue>,
    ) -> Result<()> {
        let choice = Choice::Option(id.into(), value.into());
        self.edit_between_turns(|it| choice.make(it)).await
    }

    /// The current mode, if the session has modes.
    pub fn mode(&self) -> Option<v1::SessionModeId> {
        self.0.options.lock().mode()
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
        self.0.options.lock().list().to_vec()
    }

    #[cfg(feature = "store")]
    pub(crate) fn values_to_store(&self) -> super::Values {
        self.0.options.lock().to_store()
    }

    pub(super) fn value(&self, id: &str) -> Option<SessionConfigOptionValue> {
        self.0.options.lock().get(id)?.current_value()
    }

    async fn edit_between_turns(
        &self,
        edit: impl FnOnce(&mut Options) -> Result<()>,
    ) -> Result<()> {
        self.client().peer().room().await?;
        self.edit_options(None, || Ok(()), edit)
    }

    pub(super) fn edit_options(
        &self,
        meta: Option<v1::Meta>,
        admit: impl FnOnce() -> Result<()>,
        edit: impl FnOnce(&mut Options) -> Result<()>,
    ) -> Result<()> {
        let mut options = self.0.options.lock();
        let mut next = options.clone();
        edit(&mut next)?;
        let mut outlet = self.outlet();
        admit()?;
        let published = self.publish(&mut outlet, &mut options, next, None, meta);
        drop((outlet, options));
        self.restore_newly_listed();
        published
    }

    /// Makes `next` the state, and tells the client whatever its own request's answer will not.
    fn publish(
        &self,
        outlet: &mut Outlet,
        options: &mut Options,
        next: Options,
        answered: Option<Route>,
        meta: Option<v1::Meta>,
    ) -> Result<()> {
        outlet.check_not_closed()?;
        let before = std::mem::replace(options, next);
        if options.audience == Audience::NotYet {
            return Ok(());
        }
        let saved = match &outlet.journal {
            Some(journal) if options.audience != Audience::Subagent => {
                journal.record_options(options.to_store());
                journal.flush()
            }
            _ => Ok(()),
        };
        // If the answer is to be an error, the change holds all the same, so updates must say so.
        let answered = answered.filter(|_| saved.is_ok());
        let client = self.client();
        let mut send = |update: SessionUpdate| {
            let params = Params {
                session_id: self.id(),
                update: &update,
                meta: None,
            };
            outlet.send(client, &params, Keep::No)
        };
        let shown = options.shown(client.capabilities());
        if answered != Some(Route::Option) && shown != before.shown(client.capabilities()) {
            let mut update = v1::ConfigOptionUpdate::new(shown);
            update.meta = meta.clone();
            send(update.into())?;
        }
        let expected = match answered {
            Some(Route::Mode) => options.mode(),
            _ => before.mode(),
        };
        if let Some(mode) = options.mode()
            && options.audience == Audience::OptionsAndModes
            && expected.as_ref() != Some(&mode)
        {
            let mut update = v1::CurrentModeUpdate::new(mode);
            update.meta = meta;
            send(update.into())?;
        }
        saved
    }

    /// Lets `respond` open the session with its modes and options, then sends what was held.
    pub(crate) fn announce(
        &self,
        respond: impl FnOnce(Option<v1::SessionModeState>, Vec<SessionConfigOption>),
    ) {
        let mut options = self.0.options.lock();
        let mut outlet = self.outlet();
        let modes = options.modes();
        options.audience = match modes {
            Some(_) => Audience::OptionsAndModes,
            None => Audience::Options,
        };
        if let Some(journal) = &outlet.journal {
            journal.record_options(options.to_store());
        }
        respond(modes, options.shown(self.client().capabilities()));
        outlet.open(self.client());
    }
}

/// The user's pick of a mode or an option's value, before it takes effect. See
/// [`Agent::set_config_option`](crate::Agent::set_config_option).
#[derive(Debug)]
pub struct OptionChange {
    session: SessionHandle,
    route: Route,
    id: v1::SessionConfigId,
    value: SessionConfigOptionValue,
    is_mode: bool,
    meta: Option<v1::Meta>,
    options: Vec<SessionConfigOption>,
    edited: bool,
    response_meta: Option<v1::Meta>,
}

/// The result of either request.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Changed {
    #[serde(skip_serializing_if = "Option::is_none")]
    config_options: Option<Vec<SessionConfigOption>>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<v1::Meta>,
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
        let route = match choice {
            Choice::Mode(_) => Route::Mode,
            Choice::Option(..) => Route::Option,
        };
        let mut options = session.0.options.lock().clone();
        let (id, value) = choice.apply(&mut options).ok_or_else(|| unlisted(route))?;
        let client = session.client().capabilities();
        if !options
            .get(id.as_str())
            .is_some_and(|it| is_visible(it, client))
        {
            return Err(unlisted(route));
        }
        Ok(Self {
            is_mode: options.mode_option().is_some_and(|mode| mode.id == id),
            options: options.list().to_vec(),
            edited: false,
            response_meta: None,
            session,
            route,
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
        change.route = Route::Restore;
        Ok(change)
    }

    /// Makes the change, and lets `respond` answer before any other change can be reported.
    pub(crate) fn commit(self, respond: impl FnOnce(Changed)) -> Result<()> {
        let (session, route) = (&self.session, self.route);
        let mut options = session.0.options.lock();
        // Not the list of the proposal, unless it was edited: the agent may have set another since.
        let mut next = options.clone();
        if self.edited {
            next.replace(self.options)?;
            next.waiting.remove(self.id.as_str());
        } else if !next.set(self.id.as_str(), self.value.clone()) {
            return Err(unlisted(route));
        }
        // An answer to `session/set_mode` implies the mode that was asked for, and no other.
        let outcome = next.get(self.id.as_str()).and_then(|it| it.current_value());
        let answered = match route {
            Route::Mode => (outcome == Some(self.value)).then_some(route),
            Route::Option => Some(route),
            Route::Restore => None,
        };
        session.publish(&mut session.outlet(), &mut options, next, answered, None)?;
        let list = || options.shown(session.client().capabilities());
        respond(Changed {
            config_options: (route == Route::Option).then(list),
            meta: self.response_meta,
        });
        Ok(())
    }
}

fn unlisted(route: Route) -> Error {
    Error::invalid_params(match route {
        Route::Mode => "`modeId` names no mode of this session",
        Route::Option | Route::Restore => {
            "`configId` and `value` name no option and value of this session"
        }
    })
}
