//! Giving a new session the mode and options of the agent's entry.

use acp_types::v1::{self, SessionConfigOptionCategory as Category};

use crate::{AgentEntry, Error, ErrorKind, Result, Session};

/// A mode may be all that keeps an agent from writing, so a session that cannot have it is closed.
/// Any other default that has gone stale, such as a retired model, only draws a warning.
pub(crate) async fn apply(session: Session, entry: Option<&AgentEntry>) -> Result<Session> {
    let Some(entry) = entry.filter(|entry| entry.has_defaults()) else {
        return Ok(session);
    };
    // Also if the caller gives up meanwhile: nobody else knows the session.
    let unfinished = scopeguard::guard(session, |session| {
        let connection = session.connection().clone();
        connection.spawn(Box::pin(async move { drop(session.close().await) }));
    });
    let session = &*unfinished;
    let id_of = |category| {
        session
            .config_option(category)
            .map(|option| option.id.to_string())
    };

    // The model goes first, since the other options depend on it.
    let model_id = id_of(Category::Model).unwrap_or_else(|| "model".into());
    let mode_id = id_of(Category::Mode).unwrap_or_else(|| "mode".into());
    let options = &entry.default_config_options;
    let model = options.get(&model_id).or(entry.default_model.as_ref());
    let others = options
        .iter()
        .filter(|(id, _)| **id != model_id && **id != mode_id);
    for (id, value) in model
        .map(|model| (&model_id, model))
        .into_iter()
        .chain(others)
    {
        if let Err(error) = set(session, id, value).await {
            if !matches!(
                error.kind(),
                ErrorKind::Unsupported | ErrorKind::Misuse | ErrorKind::Remote
            ) {
                return Err(error);
            }
            tracing::warn!(option = id, kind = ?error.kind(), "an entry's default was not applied");
        }
    }

    if let Some(mode) = options.get(&mode_id).or(entry.default_mode.as_ref()) {
        let result =
            match session.config_option(Category::Mode).is_some() || session.modes().is_none() {
                true => set(session, &mode_id, mode).await,
                false => session.set_mode(mode.as_str()).await.map(drop),
            };
        result.map_err(|error| match error.kind() {
            kind @ (ErrorKind::Unsupported | ErrorKind::Misuse) => {
                let advice = "Correct or remove the default mode in its entry";
                Error::new(
                    kind,
                    format!("the mode {mode:?} cannot be set: {error}. {advice}"),
                )
            }
            _ => error,
        })?;
    }
    Ok(scopeguard::ScopeGuard::into_inner(unfinished))
}

async fn set(session: &Session, id: &str, value: &str) -> Result<()> {
    let is_switch = |option: &v1::SessionConfigOption| {
        option.id.as_str() == id && matches!(option.kind, v1::SessionConfigKind::Boolean(_))
    };
    let value: v1::SessionConfigOptionValue = match value.parse::<bool>() {
        Ok(on) if session.config_options().iter().any(is_switch) => on.into(),
        _ => value.into(),
    };
    session.set_config_option(id, value).await.map(drop)
}
