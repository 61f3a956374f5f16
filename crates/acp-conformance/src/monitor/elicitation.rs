//! Asking the user through a form or a URL.

use serde_json::{Map, Value};

use super::calls::{Answer, Call, id_key};
use super::connection::Connection;
use super::judge::{Judge, fault, quoted};
use super::recent::{Key, Recent};
use super::refusal::{INVALID_PARAMS, Refusal};
use super::rpc::EMPTY;
use crate::schema::{JsonPath, quote};
use crate::transcript::REDACTED;
use crate::{Frame, Side};

/// The keywords of a form that constrain an answer. Any other could make a validator chase references.
const FORM_KEYWORDS: &[&str] = &[
    "anyOf",
    "const",
    "enum",
    "items",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "oneOf",
    "pattern",
    "type",
];

#[derive(Debug)]
pub(super) enum UrlFlow {
    Asked(Frame),
    /// The user went to the URL. The agent need not say when they are done there.
    Accepted(Frame),
    Over,
}

pub(super) type Elicitations = Recent<UrlFlow>;

impl Connection {
    pub(super) fn elicitation_sent(
        &mut self,
        judge: &mut Judge<'_>,
        call: &mut Call,
        params: &Value,
    ) {
        let mode = params["mode"].as_str().unwrap_or_default();
        let unadvertised = Refusal::new(
            "elicit.bad-mode",
            INVALID_PARAMS,
            "in a mode that was not advertised",
        );
        if !matches!(mode, "form" | "url") {
            call.refusals.push(unadvertised.optional());
        } else if self.handshake.offers(Side::Client, "elicitation") == Some(true) {
            if self.handshake.require(
                judge,
                "elicit.gated",
                &format!("elicitation.{mode}"),
                &format!("the mode `{mode}`"),
                "$.params.mode",
            ) {
                judge.pass("elicit.gated");
            } else {
                call.refusals.push(unadvertised);
            }
        }

        self.question_asked(call, false);
        match (call.session, params.get("requestId")) {
            (session, Some(id)) if self.version().is_v2() && !self.joined_late => {
                let is_open = self.calls[Side::Client].open.contains(id_key(id)) != Some(false);
                let what = if is_open {
                    "both a session and a request"
                } else {
                    "a request that is not open"
                };
                if judge.check("elicit.scope", is_open && session.is_none(), || {
                    fault(format!("an elicitation names {what}")).at("$.params.requestId")
                }) {
                    self.question_tied(call, id_key(id));
                }
            }
            (Some(session), _) if self.is_known(session) == Some(true) => {
                judge.pass("elicit.scope")
            }
            (None, Some(id)) if !self.joined_late => {
                if let Some(known) = self.calls[Side::Client].has_sent(id) {
                    let message = || {
                        format!(
                            "an elicitation names the request {}, which the client never sent",
                            quote(id)
                        )
                    };
                    judge.check("elicit.scope", known, || {
                        fault(message()).at("$.params.requestId")
                    });
                }
            }
            _ => {}
        }
        match mode {
            "form" if call.valid => call.valid = check_flat(judge, &params["requestedSchema"]),
            "url" => self.url_sent(judge, call, params),
            _ => {}
        }
    }

    fn url_sent(&mut self, judge: &mut Judge<'_>, call: &Call, params: &Value) {
        if let Some(url) = params["url"].as_str().filter(|url| *url != REDACTED) {
            judge.check("elicit.https", is_safe_url(url), || {
                fault("the URL of an elicitation is neither HTTPS nor on this machine")
                    .at("$.params.url")
            });
        }
        let Some(id) = params["elicitationId"].as_str() else {
            return self.elicitations.lose_track();
        };
        let reused = |state: &str| {
            fault(format!(
                "the id {} is that of an elicitation that {state}",
                quoted(id)
            ))
            .at("$.params.elicitationId")
        };
        match self.elicitations.get(Key::of(id)) {
            Some(UrlFlow::Asked(earlier)) => {
                judge.fail("elicit.id-unique", reused("is still open").see(earlier))
            }
            Some(UrlFlow::Accepted(earlier)) => judge.warn(
                "elicit.id-unique",
                reused("was not reported complete").see(earlier),
            ),
            _ => judge.pass("elicit.id-unique"),
        }
        self.elicitations
            .insert(Key::of(id), UrlFlow::Asked(call.frame.clone()));
    }

    pub(super) fn elicitation_answered(
        &mut self,
        judge: &mut Judge<'_>,
        call: &Call,
        answer: Answer<'_>,
    ) {
        let result = answer.unwrap_or(&Value::Null);
        let accepted = result["action"] == "accept";
        if let Some(flow @ UrlFlow::Asked(_)) = call.params["elicitationId"]
            .as_str()
            .and_then(|id| self.elicitations.get_mut(Key::of(id)))
        {
            *flow = if accepted {
                UrlFlow::Accepted(call.frame.clone())
            } else {
                UrlFlow::Over
            };
        }
        if accepted && call.valid && call.params["mode"] == "form" && judge.is_on_trial() {
            check_content(judge, call, &result["content"]);
        }
        if self.handshake.offers(Side::Client, "subagents") == Some(true) {
            self.check_dismissed(
                judge,
                call,
                "sub.dismiss-elicitations",
                result["action"] == "cancel",
                "the action \"cancel\"",
            );
        }
    }

    pub(super) fn elicitation_completed(&mut self, judge: &mut Judge<'_>, params: &Value) {
        let Some(id) = params["elicitationId"].as_str() else {
            return;
        };
        if let Some(issued) = self
            .elicitations
            .contains(Key::of(id))
            .filter(|_| !self.joined_late)
        {
            judge.check("elicit.complete-id", issued, || {
                fault(format!(
                    "the elicitation {} is completed, but was never sent",
                    quoted(id)
                ))
                .at("$.params.elicitationId")
            });
        }
        if let Some(flow) = self.elicitations.get_mut(Key::of(id)) {
            *flow = UrlFlow::Over;
        }
    }
}

fn fields(form: &Value) -> impl Iterator<Item = (&String, &Value)> {
    form["properties"].as_object().into_iter().flatten()
}

fn check_flat(judge: &mut Judge<'_>, form: &Value) -> bool {
    let nests = |field: &Value| {
        field["type"] == "object"
            || matches!(field["items"]["type"].as_str(), Some("object" | "array"))
    };
    let nested = fields(form)
        .find(|(_, field)| nests(field))
        .map(|(name, _)| name.as_str());
    judge.check("elicit.flat-schema", nested.is_none(), || {
        let name = nested.unwrap_or_default();
        fault(format!("the form field {} is nested", quoted(name)))
            .at(format!(
                "$.params.requestedSchema.properties{}",
                JsonPath::Key(&JsonPath::Root, name)
            ))
            .expected("a string, a number, a boolean or a list of choices")
    })
}

/// Plain HTTP to this machine is development.
fn is_safe_url(url: &str) -> bool {
    let url = url.to_ascii_lowercase();
    let authority = url
        .strip_prefix("http://")
        .and_then(|rest| rest.split(['/', '?', '#']).next())
        .unwrap_or_default();
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(authority, |(host, _)| host);
    let loopback = host
        .trim_matches(['[', ']'])
        .parse::<std::net::IpAddr>()
        .is_ok_and(|address| address.is_loopback());
    url.starts_with("https://") || loopback || host == "localhost" || host.ends_with(".localhost")
}

fn check_content(judge: &mut Judge<'_>, call: &Call, content: &Value) {
    let form = &call.params["requestedSchema"];
    let content = if content.is_null() { &EMPTY } else { content };
    if [form, content]
        .iter()
        .any(|value| value.to_string().contains(REDACTED))
    {
        return judge.undecided(
            "elicit.content-valid",
            "the form or its answer was redacted",
        );
    }
    let required = super::json::items(&form["required"]);
    let broken = fields(form).find(|(name, field)| match content.get(name) {
        // A field of a type that JSON Schema lacks does not compile, and takes anything.
        Some(value) => jsonschema::validator_for(&constraints(field))
            .is_ok_and(|validator| !validator.is_valid(value)),
        None => required.iter().any(|required| required == *name),
    });
    let Some((name, _)) = broken else {
        return judge.pass("elicit.content-valid");
    };
    let what = if content.get(name).is_some() {
        "does not satisfy the form"
    } else {
        "is required, but missing"
    };
    let path = format!("$.result.content{}", JsonPath::Key(&JsonPath::Root, name));
    judge.fail(
        "elicit.content-valid",
        fault(format!("the field {} {what}", quoted(name)))
            .at(path)
            .see(&call.frame),
    );
}

/// A form field as plain JSON Schema, in which a keyword cannot be `null`.
fn constraints(field: &Value) -> Value {
    match field {
        Value::Object(keywords) => {
            let kept = keywords.iter().filter(|(keyword, value)| {
                FORM_KEYWORDS.contains(&keyword.as_str()) && !value.is_null()
            });
            kept.map(|(keyword, value)| (keyword.clone(), constraints(value)))
                .collect::<Map<_, _>>()
                .into()
        }
        Value::Array(items) => items.iter().map(constraints).collect(),
        _ => field.clone(),
    }
}
