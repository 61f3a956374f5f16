//! The agent's config options, and its modes where it has no option for them.

use acp_client::Session;
use acp_client::v1::{
    SessionConfigKind as Kind, SessionConfigOption, SessionConfigOptionCategory as Category,
    SessionConfigOptionValue as Value, SessionConfigSelectOption,
};

use crate::Failure;
use crate::screen::{ACCENT, PLAIN, STRONG, Screen, WARY};

/// The options in the agent's order. Modes that no option covers come last, dressed as one.
pub(crate) fn all(session: &Session) -> Vec<SessionConfigOption> {
    let mut options = session.config_options();
    options.retain(|option| option.current_value().is_some());
    if let Some(modes) = session.modes()
        && find(&options, "mode").is_err()
    {
        let values: Vec<_> = (modes.available_modes.iter())
            .map(|mode| SessionConfigSelectOption::new(mode.id.as_str(), &mode.name))
            .collect();
        let current = modes.current_mode_id.as_str();
        let option = SessionConfigOption::select("mode", "Mode", current, values);
        options.push(option.category(Category::Mode));
    }
    options
}

/// What the user can type for `option`, each with its name.
pub(crate) fn values(option: &SessionConfigOption) -> Vec<(&str, &str)> {
    match &option.kind {
        Kind::Select(select) => (select.options.iter())
            .map(|choice| (choice.value.as_str(), choice.name.as_str()))
            .collect(),
        _ => vec![("on", "true"), ("off", "false")],
    }
}

fn current(option: &SessionConfigOption) -> &str {
    match &option.kind {
        Kind::Select(select) => select.current_value.as_str(),
        Kind::Boolean(switch) if switch.current_value => "on",
        _ => "off",
    }
}

/// Finds an option by its id, or else by its category.
fn find<'a>(
    options: &'a [SessionConfigOption],
    name: &str,
) -> Result<&'a SessionConfigOption, Failure> {
    let category = Some(Category::from(&*name.to_lowercase()));
    let by_id = options
        .iter()
        .find(|o| o.id.as_str().eq_ignore_ascii_case(name));
    let found = by_id.or_else(|| options.iter().find(|o| o.category == category));
    found.ok_or_else(|| {
        let ids: Vec<_> = options.iter().map(|option| option.id.as_str()).collect();
        format!("the agent has no option {name:?}; it has {ids:?}").into()
    })
}

pub(crate) async fn set(session: &Session, name: &str, typed: &str) -> Result<(), Failure> {
    let options = all(session);
    let option = find(&options, name)?;
    let (values, id) = (values(option), &option.id);
    let alike = |text: &str| text.eq_ignore_ascii_case(typed);
    let exact = values.iter().find(|(value, _)| *value == typed);
    let Some(&(value, _)) = exact.or_else(|| values.iter().find(|(v, n)| alike(v) || alike(n)))
    else {
        let values: Vec<_> = values.iter().map(|(value, _)| value).collect();
        return Err(format!("{id} cannot be {typed:?}; it takes one of {values:?}").into());
    };
    if session.config_options().iter().any(|real| real.id == *id) {
        let value = match option.kind {
            Kind::Boolean(_) => Value::from(value == "on"),
            _ => Value::from(value),
        };
        session.set_config_option(id, value).await?;
    } else {
        session.set_mode(value).await?;
    }
    Ok(())
}

/// Names the defaults of the agent's entry that a new session did not take.
pub(crate) fn warn_of_stale_defaults(screen: &Screen, session: &Session) {
    let (options, cx) = (all(session), session.context());
    let Some(entry) = cx.as_ref().and_then(|cx| cx.entry()) else {
        return;
    };
    let model = entry.default_model.iter().map(|model| ("model", model));
    let model = model.filter(|_| !entry.default_config_options.contains_key("model"));
    for (name, wanted) in entry
        .default_config_options
        .iter()
        .map(|(id, v)| (&**id, v))
        .chain(model)
    {
        let is_set = |option: &SessionConfigOption| match &option.kind {
            Kind::Boolean(switch) => wanted.parse() == Ok(switch.current_value),
            _ => current(option) == wanted,
        };
        if !find(&options, name).is_ok_and(is_set) {
            screen.line(
                WARY,
                format!("warning: the agent did not take the default {name} = {wanted}"),
            );
        }
    }
}

/// Shows the option called `name`, or all of them if it is empty.
pub(crate) fn show(
    screen: &Screen,
    session: &Session,
    name: &str,
    with_values: bool,
) -> Result<(), Failure> {
    let options = all(session);
    let summary = |o: &SessionConfigOption| format!("{} = {}  ({})", o.id, current(o), o.name);
    if name.is_empty() && !options.is_empty() {
        for option in &options {
            screen.line(PLAIN, summary(option));
        }
        return Ok(());
    }
    if options.is_empty() {
        return Err("the agent has no options".into());
    }
    let option = find(&options, name)?;
    screen.line(STRONG, summary(option));
    for (value, name) in values(option).into_iter().filter(|_| with_values) {
        let style = if value == current(option) {
            ACCENT
        } else {
            PLAIN
        };
        screen.line(style, format!("  {value:<24} {name}"));
    }
    Ok(())
}
