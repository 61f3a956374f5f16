//! Modes, config options and commands.

use std::collections::HashMap;

use serde_json::Value;

use super::calls::Call;
use super::connection::Connection;
use super::json::{items, repeated};
use super::judge::{Judge, fault, quoted};
use super::recent::Key;
use super::refusal::{INVALID_PARAMS, METHOD_NOT_FOUND, Refusal};
use super::session::{Session, Standing};
use crate::schema::quote;

#[derive(Debug)]
enum Choices {
    Boolean,
    Select(Vec<Key>),
    /// An option of a type that we do not know may take any value.
    Any,
}

/// What the agent has listed for one session.
#[derive(Debug, Default)]
pub(super) struct Settings {
    modes: Option<Vec<Key>>,
    /// The values of options of the category `mode`, which may change while `modes` cannot.
    mode_values: Vec<Key>,
    options: Option<HashMap<Key, Choices>>,
    /// The list before the latest one. The client may have chosen from it while the latest was on its way.
    earlier_options: Option<HashMap<Key, Choices>>,
}

impl Settings {
    /// `None` if the session has no modes.
    fn has_mode(&self, id: &str) -> Option<bool> {
        Some(
            self.modes
                .as_ref()?
                .iter()
                .chain(&self.mode_values)
                .any(|mode| *mode == Key::of(id)),
        )
    }
}

/// The values of a select, flat or grouped.
fn values(option: &Value) -> impl Iterator<Item = &Value> {
    let entries = items(&option["options"]).iter();
    entries
        .flat_map(|entry| std::iter::once(entry).chain(items(&entry["options"])))
        .filter_map(|entry| entry.get("value"))
}

fn keys<'a>(ids: impl Iterator<Item = &'a Value>) -> Vec<Key> {
    ids.filter_map(Value::as_str).map(Key::of).collect()
}

impl Connection {
    /// The result of a new, load or resume.
    pub(super) fn settings_returned(
        &mut self,
        judge: &mut Judge<'_>,
        session: Key,
        result: &Value,
    ) {
        let state = &result["modes"];
        if let Some(modes) = state["availableModes"].as_array() {
            let ids = || modes.iter().map(|mode| &mode["id"]);
            match repeated(ids()) {
                Some(id) => judge.fail(
                    "mode.ids-unique",
                    fault(format!("two modes have the id {}", quoted(id)))
                        .at("$.result.modes.availableModes"),
                ),
                None => judge.pass("mode.ids-unique"),
            }
            self.sessions.entry(session).settings.modes = Some(keys(ids()));
            if let Some(current) = state["currentModeId"].as_str() {
                check_current_mode(
                    judge,
                    current,
                    ids().any(|id| id == current),
                    "$.result.modes.currentModeId",
                );
            }
        }
        if items(&result["configOptions"])
            .iter()
            .any(|option| option["category"] == "mode")
        {
            judge.check("config.with-modes", !state.is_null(), || {
                fault("an option of the category `mode` is returned without `modes`")
                    .at("$.result.modes")
            });
        }
        self.options_reported(judge, Some(session), result, "$.result");
    }

    pub(super) fn mode_reported(&mut self, judge: &mut Judge<'_>, session: Key, update: &Value) {
        if let Some(current) = update["currentModeId"]
            .as_str()
            .filter(|_| !self.sessions.is_replaying(session))
            && let Some(listed) = self.sessions.entry(session).settings.has_mode(current)
        {
            check_current_mode(judge, current, listed, "$.params.update.currentModeId");
        }
    }

    /// `holder` is a result or an update that may have `configOptions`.
    pub(super) fn options_reported(
        &mut self,
        judge: &mut Judge<'_>,
        session: Option<Key>,
        holder: &Value,
        root: &str,
    ) {
        let (Some(key), Some(options)) = (session, holder["configOptions"].as_array()) else {
            return;
        };
        let id_key = self.version().option_key();
        let session = self.sessions.entry(key);
        match repeated(options.iter().map(|option| &option[id_key])) {
            Some(id) => judge.fail(
                "config.ids-unique",
                fault(format!("two options have the id {}", quoted(id)))
                    .at(format!("{root}.configOptions")),
            ),
            None if options.is_empty() => {}
            None => judge.pass("config.ids-unique"),
        }
        let mut listed = HashMap::new();
        for (index, option) in options.iter().enumerate() {
            let Some(id) = option[id_key].as_str() else {
                continue;
            };
            let path = format!("{root}.configOptions[{index}]");
            let choices = match option["type"].as_str() {
                Some("boolean") => {
                    self.handshake.require(
                        judge,
                        "config.boolean-gated",
                        "session.configOptions.boolean",
                        "an option of type `boolean`",
                        &path,
                    );
                    Choices::Boolean
                }
                Some("select") if option["options"].is_array() => {
                    check_select(judge, id, option, session.child.is_some(), &path);
                    Choices::Select(keys(values(option)))
                }
                _ => Choices::Any,
            };
            listed
                .entry(Key::of(id))
                .and_modify(|twin| *twin = Choices::Any)
                .or_insert(choices);
        }
        let settings = &mut session.settings;
        settings.mode_values = keys(
            options
                .iter()
                .filter(|option| option["category"] == "mode")
                .flat_map(values),
        );
        settings.earlier_options = settings.options.replace(listed);
    }

    /// The session of a setter, if the client can be held to what was listed for it.
    fn configurable(&mut self, call: &mut Call) -> Option<&Session> {
        let session = self.sessions.of(call).filter(|session| {
            session.standing == Standing::Active
                && session.child.is_none()
                && !session.is_restoring()
        });
        // An agent that lists nothing to set need not serve the setters at all.
        let lists = |settings: &Settings| {
            if call.method == "session/set_mode" {
                settings.modes.is_some()
            } else {
                settings.options.is_some()
            }
        };
        if !session
            .as_ref()
            .is_some_and(|session| lists(&session.settings))
        {
            call.refusals.push(
                Refusal::new(
                    "error.unadvertised-method",
                    METHOD_NOT_FOUND,
                    "with nothing to set",
                )
                .optional(),
            );
        }
        session.map(|session| &*session)
    }

    pub(super) fn set_mode_sent(&mut self, judge: &mut Judge<'_>, call: &mut Call, params: &Value) {
        let (Some(session), Some(id)) = (self.configurable(call), params["modeId"].as_str()) else {
            return;
        };
        let listed = session.settings.has_mode(id);
        // The client may know the modes of a restored session from an earlier connection.
        if listed.is_some() || !session.has_past {
            judge.check("mode.set-listed", listed == Some(true), || {
                fault(format!(
                    "the mode {} was not listed for this session",
                    quoted(id)
                ))
                .at("$.params.modeId")
            });
        }
        if listed == Some(false) {
            call.refusals.push(Refusal::new(
                "mode.set-unknown",
                INVALID_PARAMS,
                "for a mode that was not listed",
            ));
        }
    }

    pub(super) fn set_option_sent(
        &mut self,
        judge: &mut Judge<'_>,
        call: &mut Call,
        params: &Value,
    ) {
        let is_v2 = self.version().is_v2();
        let (Some(session), Some(id)) = (self.configurable(call), params["configId"].as_str())
        else {
            return;
        };
        let (settings, value) = (&session.settings, &params["value"]);
        if !call.valid || (settings.options.is_none() && session.has_past) {
            return;
        }
        let [latest, earlier] = [&settings.options, &settings.earlier_options]
            .map(|list| list.as_ref()?.get(&Key::of(id)));
        let is_typed = |name: &str| !is_v2 || params["type"] == name;
        let takes = |choices: Option<&Choices>| match choices {
            Some(Choices::Boolean) => value.is_boolean() && is_typed("boolean"),
            Some(Choices::Select(values)) => value
                .as_str()
                .is_some_and(|value| values.contains(&Key::of(value)) && is_typed("id")),
            Some(Choices::Any) => true,
            None => false,
        };
        let listed = takes(latest) || takes(earlier);
        let set_to = || {
            fault(format!(
                "the option {} is set to {}",
                quoted(id),
                quote(value)
            ))
            .at("$.params.value")
        };
        match latest {
            Some(Choices::Boolean) => judge.check("config.set-boolean", listed, || {
                set_to().expected("`type` \"boolean\" with true or false")
            }),
            Some(Choices::Select(_)) if !is_typed("id") => {
                judge.check("config.set-boolean", false, || {
                    set_to().expected("`type` \"id\"")
                })
            }
            Some(_) => judge.check("config.set-listed", listed, || {
                set_to().expected("one of its listed values")
            }),
            None => judge.check("config.set-listed", listed, || {
                fault(format!(
                    "the option {} was not listed for this session",
                    quoted(id)
                ))
                .at("$.params.configId")
            }),
        };
        if !listed && settings.options.is_some() {
            call.refusals.push(Refusal::new(
                "config.set-unknown",
                INVALID_PARAMS,
                "for an option or value that was not listed",
            ));
        }
    }
}

pub(super) fn check_commands(judge: &mut Judge<'_>, commands: &Value, path: String) {
    let names = || items(commands).iter().map(|command| &command["name"]);
    let is_malformed = |name: &&str| name.starts_with('/') || name.contains(char::is_whitespace);
    let malformed = names().filter_map(Value::as_str).find(is_malformed);
    let malformed = malformed.map(|name| (name, "has white space or a leading slash"));
    match malformed.or(repeated(names()).map(|name| (name, "is listed twice"))) {
        Some((name, what)) => judge.fail(
            "command.names",
            fault(format!("the command {} {what}", quoted(name))).at(path),
        ),
        None if names().next().is_some() => judge.pass("command.names"),
        None => {}
    }
}

fn check_current_mode(judge: &mut Judge<'_>, current: &str, listed: bool, path: &str) {
    judge.check("mode.current-listed", listed, || {
        fault(format!(
            "the current mode {} is not in `availableModes`",
            quoted(current)
        ))
        .at(path)
    });
}

fn check_select(judge: &mut Judge<'_>, id: &str, option: &Value, of_child: bool, path: &str) {
    let has = |what: String| fault(format!("the option {} {what}", quoted(id))).at(path);
    if let Some(value) = repeated(values(option)) {
        judge.fail(
            "config.ids-unique",
            has(format!("lists the value {} twice", quoted(value))),
        );
    }
    if let Some(group) = repeated(
        items(&option["options"])
            .iter()
            .map(|group| &group["groupId"]),
    ) {
        judge.fail(
            "config.ids-unique",
            has(format!("lists the group {} twice", quoted(group))),
        );
    }
    if let Some(current) = option["currentValue"].as_str() {
        let listed = values(option).any(|value| value == current);
        judge.check("config.current-listed", listed, || {
            has(format!(
                "does not list its current value {}",
                quoted(current)
            ))
        });
    }
    if of_child {
        judge.check("sub.config-single", values(option).count() <= 1, || {
            has("of a subagent lists more than its current value".to_owned())
        });
    }
}
