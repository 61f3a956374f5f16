//! Params and results against their definitions, and the fields that say more than their type.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde_json::Value;

use super::calls::Call;
use super::config::check_commands;
use super::connection::Connection;
use super::json::items;
use super::judge::{Fault, Judge, fault, quoted};
use super::refusal::{INVALID_PARAMS, Refusal};
use super::rpc::EMPTY;
use crate::Side;
use crate::schema::{Event, JsonPath, Method, Mismatch, quote};
use crate::transcript::REDACTED;
use crate::version::Version;

const NAMED_EXTRA_KEYS: usize = 6;

/// Update kinds of the draft schema, with the draft capability by which a client asks for each.
const DRAFT_UPDATES: &[(&str, &str)] = &[
    ("cursor_update", "session.cursors"),
    ("prompt_suggestions_update", "session.promptSuggestions"),
];
const DRAFT_VALUES: &[&str] = &["speed"];
/// The tags that the drafts add to the open unions of version 2.
const DRAFT_TAGS: &[&str] = &["acp", "cursor_update", "prompt_suggestions_update", "skill"];

impl Connection {
    pub(super) fn params_shape(
        &self,
        judge: &mut Judge<'_>,
        call: &mut Call,
        method: &Method,
        params: &Value,
    ) {
        let Some((mismatches, has_extra_keys)) = self.inspect_params(judge, method, params) else {
            call.valid = method.name == "initialize";
            return;
        };
        call.has_extra_keys = has_extra_keys;
        call.valid = mismatches.is_empty();
        if call.valid {
            return;
        }
        let own_rule = |mismatch: &Mismatch| match (&*method.name, &*mismatch.path) {
            _ if !self.version().is_v2() => None,
            ("initialize", ".protocolVersion") if !params["protocolVersion"].is_string() => {
                Some("init.version-malformed")
            }
            ("session/prompt", ".idempotencyKey") => Some("key.malformed"),
            ("session/resume", path) if path.starts_with(".replayFrom") => {
                Some("resume.bad-cursor")
            }
            _ => None,
        };
        let why = "with invalid params";
        let refusal = Refusal::new("error.invalid-params", INVALID_PARAMS, why);
        call.refusals
            .push(match mismatches.iter().find_map(own_rule) {
                Some(rule) => Refusal::new(rule, INVALID_PARAMS, why),
                None if mismatches.iter().all(|mismatch| mismatch.lenient) => refusal.optional(),
                None => refusal,
            });
    }

    /// Judges the sender. Returns what [`Self::inspect`] does, unless this schema cannot judge the params.
    pub(super) fn inspect_params(
        &self,
        judge: &mut Judge<'_>,
        method: &Method,
        params: &Value,
    ) -> Option<(Vec<Mismatch>, bool)> {
        let version = self.version();
        if method.name == "initialize" && is_other_version(version, params) {
            return None;
        }
        let kind = params["update"]["sessionUpdate"]
            .as_str()
            .unwrap_or_default();
        let asked_for = |(draft, capability): &(&str, &str)| {
            *draft == kind && self.handshake.offers(Side::Client, capability) == Some(true)
        };
        if DRAFT_UPDATES.iter().any(asked_for) {
            let draft = fault(format!(
                "the update kind `{kind}` is only in the draft schema"
            ));
            judge.warn("ext.enum-prefix", draft.at("$.params.update.sessionUpdate"));
            return None;
        }
        if version.other().owns_update(kind) {
            let (other, agreed) = (version.other().number(), version.number());
            let foreign = fault(format!(
                "the update `{kind}` belongs to protocol version {other}, but version {agreed} was agreed"
            ));
            judge.fail(
                "init.version-kept",
                foreign.at("$.params.update.sessionUpdate"),
            );
            return None;
        }

        let (mismatches, has_extra_keys) = self.inspect(judge, &method.params, params, "$.params");
        if mismatches.is_empty() {
            judge.pass("shape.params");
        }
        let sets_boolean = params["type"] == "boolean" || params["value"].is_boolean();
        report(judge, &mismatches, &method.name, "params", |mismatch| {
            Some(match (&*method.name, &*mismatch.path) {
                ("session/set_config_option", ".value") if sets_boolean => "config.set-boolean",
                _ if !version.is_v2() => "shape.params",
                // These two have been judged as fields.
                ("initialize", ".info") if params["info"].is_null() => return None,
                (_, path) if path.ends_with(".line") && mismatch.found == "0" => return None,
                ("session/set_config_option", ".type") => "config.set-boolean",
                ("session/prompt", ".prompt") if params["prompt"].is_array() => "prompt.non-empty",
                ("session/update", ".update.messageId") => "update.message-id",
                (_, ".systemPrompt.content") if params["systemPrompt"]["content"].is_array() => {
                    "sysprompt.content"
                }
                _ => "shape.params",
            })
        });
        Some((mismatches, has_extra_keys))
    }

    pub(super) fn result_shape(
        &self,
        judge: &mut Judge<'_>,
        call: &mut Call,
        definition: &str,
        result: &Value,
    ) {
        if call.method == "initialize" && is_other_version(self.version(), result) {
            return;
        }
        if (result.is_null() || *result == *EMPTY)
            && self.schema.mismatches(definition, &EMPTY).is_empty()
        {
            let message = || format!("the result of `{}` is null", call.method);
            judge.check("shape.empty-result", !result.is_null(), || {
                fault(message())
                    .at("$.result")
                    .expected("{}")
                    .see(&call.frame)
            });
            return;
        }
        let (mismatches, _) = self.inspect(judge, definition, result, "$.result");
        if mismatches.is_empty() {
            judge.pass("shape.result");
        }
        call.valid &= mismatches.is_empty();
        let is_v2 = self.version().is_v2();
        report(judge, &mismatches, &call.method, "result", |mismatch| {
            Some(match &*mismatch.path {
                ".stopReason" => "prompt.stop-reason",
                ".info" if is_v2 && result["info"].is_null() => return None,
                ".messageId" if is_v2 && result.get("stopReason").is_some() => "init.version-kept",
                _ => "shape.result",
            })
        });
    }

    /// Judges the fields of a value. Returns its mismatches, and whether it has extra keys.
    fn inspect(
        &self,
        judge: &mut Judge<'_>,
        definition: &str,
        value: &Value,
        root: &str,
    ) -> (Vec<Mismatch>, bool) {
        let mut extra = Vec::new();
        let mismatches = self
            .schema
            .inspect(definition, value, &mut |event, path| match event {
                Event::Field {
                    definition,
                    key,
                    value,
                } => field(
                    judge,
                    self.version(),
                    definition,
                    key,
                    value,
                    &At { root, path },
                ),
                Event::ExtraKey if extra.len() < NAMED_EXTRA_KEYS => {
                    extra.push(format!("{root}{path}"))
                }
                Event::ExtraKey => {}
                // As the type of a form field these break `elicit.flat-schema`.
                Event::OpenSet {
                    value: "object" | "array",
                    ..
                } if definition == "CreateElicitationRequest" => {}
                Event::OpenSet {
                    value,
                    named: false,
                } if self.version().is_v2() && DRAFT_TAGS.contains(&value) => {
                    let draft = format!("{} is only in the draft schema", quoted(value));
                    judge.warn("ext.enum-prefix", At { root, path }.fault(draft));
                }
                Event::OpenSet { value, named } => {
                    let kept = named
                        || value.starts_with('_')
                        || value == REDACTED
                        || DRAFT_VALUES.contains(&value);
                    judge.check("ext.enum-prefix", kept, || {
                        At { root, path }
                            .fault(format!(
                                "{} is no value of the specification",
                                quoted(value)
                            ))
                            .expected("a private value that starts with `_`")
                    });
                }
            });
        // In an ill-shaped value, an extra key is most likely a misspelt one.
        if mismatches.is_empty() {
            extra_keys(judge, &extra);
            if self.handshake.result.is_some() {
                judge.pass("init.version-kept");
            }
        }
        (mismatches, !extra.is_empty())
    }
}

/// Another version has other shapes, which this schema cannot judge.
fn is_other_version(ours: Version, initialize: &Value) -> bool {
    initialize["protocolVersion"]
        .as_u64()
        .is_some_and(|version| version != u64::from(ours.number()) && version <= u16::MAX.into())
}

fn report(
    judge: &mut Judge<'_>,
    mismatches: &[Mismatch],
    method: &str,
    part: &str,
    rule: impl Fn(&Mismatch) -> Option<&'static str>,
) {
    for mismatch @ Mismatch {
        path,
        expected,
        found,
        ..
    } in mismatches
    {
        let Some(rule) = rule(mismatch) else { continue };
        let message = format!("`{part}{path}` of `{method}` is {found}");
        judge.fail(
            rule,
            fault(message)
                .at(format!("$.{part}{path}"))
                .expected(expected),
        );
    }
}

pub(super) fn envelope_keys(judge: &mut Judge<'_>, message: &Value) {
    let keys = message
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| key.as_str());
    let extra = keys.filter(|key| {
        !matches!(
            *key,
            "jsonrpc" | "id" | "method" | "params" | "result" | "error"
        )
    });
    let paths: Vec<_> = extra
        .take(NAMED_EXTRA_KEYS)
        .map(|key| format!("${}", JsonPath::Key(&JsonPath::Root, key)))
        .collect();
    if !paths.is_empty() {
        extra_keys(judge, &paths);
    }
}

/// Only warns: every real agent sends such keys, and receivers tolerate them.
fn extra_keys(judge: &mut Judge<'_>, paths: &[String]) {
    let Some(first) = paths.first() else {
        return judge.pass("ext.no-root-fields");
    };
    let names: Vec<_> = paths
        .iter()
        .map(|path| format!("`{}`", path.trim_start_matches(['$', '.'])))
        .collect();
    judge.warn(
        "ext.no-root-fields",
        fault(format!(
            "the stable schema does not have {}",
            names.join(", ")
        ))
        .at(first)
        .expected("only keys of the stable schema; custom data goes under `_meta`"),
    );
}

struct At<'a> {
    root: &'a str,
    path: &'a JsonPath<'a>,
}

impl At<'_> {
    fn fault(&self, message: String) -> Fault {
        fault(message).at(format!("{}{}", self.root, self.path))
    }
}

fn field(
    judge: &mut Judge<'_>,
    version: Version,
    definition: &str,
    key: &str,
    value: &Value,
    at: &At<'_>,
) {
    let mut holds = |rule, value: &Value, at: &At<'_>, kind: &str, is_one: fn(&str) -> bool| {
        if let Some(text) = value.as_str().filter(|text| *text != REDACTED) {
            judge.check(rule, is_one(text), || {
                at.fault(format!("`{key}` holds {}", quote(value)))
                    .expected(kind)
            });
        }
    };
    match (definition, key) {
        (_, "cwd" | "path" | "oldPath") | ("McpServerStdio", "command") => holds(
            "shape.absolute-paths",
            value,
            at,
            "an absolute path",
            is_absolute,
        ),
        (_, "additionalDirectories") => {
            for (index, item) in items(value).iter().enumerate() {
                let at = At {
                    root: at.root,
                    path: &JsonPath::Index(at.path, index),
                };
                holds(
                    "shape.absolute-paths",
                    item,
                    &at,
                    "an absolute path",
                    is_absolute,
                );
            }
        }
        ("ImageContent" | "AudioContent", "data") | (_, "blob") => {
            holds("shape.base64", value, at, "base64", is_base64)
        }
        ("TerminalOutput" | "TerminalOutputChunk", "data") => {
            holds("terminal.base64", value, at, "base64", is_base64)
        }
        (_, "updatedAt") if version.is_v2() => {
            holds("shape.timestamps", value, at, "an RFC 3339 time", |text| {
                text.parse::<jiff::Timestamp>().is_ok()
            })
        }
        (_, "availableCommands") if version.is_v2() => {
            check_commands(judge, value, format!("{}{}", at.root, at.path))
        }
        (_, "updatedAt") => holds("shape.timestamps", value, at, "an ISO 8601 time", is_time),
        (_, "line") if value.is_u64() => {
            judge.check("shape.lines-from-one", *value != 0, || {
                at.fault("`line` is 0".to_owned())
                    .expected("1 for the first line")
            });
        }
        (_, "_meta") => trace_context(judge, value, at),
        _ => {}
    }
}

/// POSIX, drive-letter and UNC forms all count, wherever the harness runs.
pub(super) fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [b'/', ..] | [b'\\', b'\\', ..] | [b'a'..=b'z' | b'A'..=b'Z', b':', b'/' | b'\\', ..])
}

/// Line breaks, as MIME encoders write them, are part of base64.
fn is_base64(text: &str) -> bool {
    STANDARD_PAD_INDIFFERENT
        .decode(text.replace(['\r', '\n'], ""))
        .is_ok()
}

fn is_time(text: &str) -> bool {
    text.parse::<jiff::Timestamp>().is_ok() || text.parse::<jiff::civil::DateTime>().is_ok()
}

fn trace_context(judge: &mut Judge<'_>, meta: &Value, at: &At<'_>) {
    for key in ["traceparent", "tracestate", "baggage"] {
        let Some(value) = meta
            .get(key)
            .filter(|value| !value.is_null() && **value != REDACTED)
        else {
            continue;
        };
        let kept = value.as_str().is_some_and(if key == "traceparent" {
            is_traceparent
        } else {
            is_member_list
        });
        judge.check("ext.trace-keys", kept, || {
            let at = At {
                root: at.root,
                path: &JsonPath::Key(at.path, key),
            };
            at.fault(format!("`{key}` holds {}", quote(value)))
                .expected(format!("a W3C `{key}` header value"))
        });
    }
}

fn is_traceparent(text: &str) -> bool {
    let mut parts = text.split('-');
    let is_hex = |part: &str| {
        part.bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    [2, 32, 16, 2].into_iter().all(|length| {
        parts
            .next()
            .is_some_and(|part| part.len() == length && is_hex(part))
    })
}

fn is_member_list(text: &str) -> bool {
    text.split(',')
        .all(|member| member.trim().is_empty() || member.contains('='))
}
