//! The JSON-RPC envelope of a line, and of requests and notifications.

use std::sync::{Arc, LazyLock};

use serde_json::{Map, Value};

use super::calls::{Call, id_key};
use super::connection::Connection;
use super::framing::{Form, Read};

use super::judge::{Judge, fault, quoted};
use super::recent::Key;
use super::refusal::{INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, Refusal};
use super::shape;
use crate::Side;
use crate::schema::{DRAFT_METHODS, Method, REMOVED_DRAFTS, quote};

/// The specification sets no limit, so a receiver may refuse a line as long as this unread.
const LARGE_LINE: usize = 1 << 20;
const KEPT_METHOD_CHARS: usize = 128;
const NO_MESSAGE: Option<(&str, i64)> = Some(("error.invalid-request", INVALID_REQUEST));

/// Stands in for params or a result that are absent or `null`.
pub(super) static EMPTY: LazyLock<Value> = LazyLock::new(|| Value::Object(Map::new()));

impl Connection {
    pub(super) fn line(&mut self, judge: &mut Judge<'_>, read: &Read) {
        let (from, frame) = (judge.side, judge.frame);
        // JSON-RPC answers a batch with a batch, and ACP says nothing against that.
        let answers_batch = self.calls[from.other()].sent_batch
            && read.messages().all(|entry| entry.get("method").is_none());
        if read.form == Form::Batch && !answers_batch {
            judge.fail(
                "stdio.no-batch",
                fault("a line holds an array").expected("one JSON object a line"),
            );
        }
        let sent = &mut self.calls[from];
        sent.sent_batch |= read.form == Form::Batch;
        match read.form {
            Form::Message if frame.size() < LARGE_LINE => {}
            Form::NotJson => sent.bad_input(frame, Some(("error.parse", PARSE_ERROR))),
            Form::NoMessage => sent.bad_input(frame, NO_MESSAGE),
            _ => sent.bad_input(frame, None),
        }
        if read.value.is_none() && frame.text().contains("\"id\"") {
            sent.lost_response = frame.line();
        }
        for message in read.messages() {
            self.message(judge, message, read.form == Form::Message);
        }
    }

    fn message(&mut self, judge: &mut Judge<'_>, message: &Value, well_framed: bool) {
        self.notice_missing_start(judge.side, message);
        self.guess_version(judge, message);
        let version = message.get("jsonrpc");
        let versioned = judge.check(
            "rpc.version",
            version.is_some_and(|version| version == "2.0"),
            || {
                fault(format!(
                    "`jsonrpc` is {}",
                    version.map_or_else(|| "missing".to_owned(), quote)
                ))
                .at("$.jsonrpc")
                .expected("\"2.0\"")
            },
        );
        if !versioned {
            self.calls[judge.side].bad_input(judge.frame, NO_MESSAGE);
        }
        shape::envelope_keys(judge, message);
        if message.get("method").is_none()
            && (message.get("params").is_none() || message.get("result").is_some())
        {
            return self.response(judge, message);
        }

        let method = message["method"].as_str().unwrap_or_default();
        let mut call = Call {
            frame: judge.frame.clone(),
            id: message.get("id").map(id_key),
            method: method.chars().take(KEPT_METHOD_CHARS).collect(),
            standard: false,
            session: message["params"]["sessionId"].as_str().map(Key::of),
            params: Value::Null,
            sound: well_framed,
            valid: false,
            has_extra_keys: false,
            owed: false,
            withdrawn: false,
            refusals: Vec::new(),
        };
        let shaped = self.call_shape(judge, message);
        if !(versioned && shaped) {
            call.sound = false;
            call.refusals.push(Refusal::new(
                "error.invalid-request",
                INVALID_REQUEST,
                "that is no valid JSON-RPC",
            ));
            if !shaped && message["method"].is_string() {
                call.refusals.push(Refusal::new(
                    "error.invalid-params",
                    INVALID_PARAMS,
                    "whose params are not structured",
                ));
            }
        }
        let id = message.get("id");
        if let Some(id) = id {
            self.request_id(judge, &mut call, id);
        }
        if message["method"].is_string() && self.handshake.is_understood() {
            self.method(
                judge,
                &mut call,
                id.is_some(),
                shaped.then(|| &message["params"]),
            );
        }

        let sent = &mut self.calls[judge.side];
        if let Some(id) = id {
            call.owed = call.sound && call.frame.size() < LARGE_LINE;
            sent.await_answer(id_key(id), call);
        } else {
            if !call.valid {
                sent.odd_notification = Some(call.frame.clone());
            }
            sent.last_notification = Some(call.frame);
        }
    }

    fn call_shape(&mut self, judge: &mut Judge<'_>, message: &Value) -> bool {
        let (method, params) = (&message["method"], &message["params"]);
        let structured = params.is_object() || params.is_array() || params.is_null();
        let shaped = judge.check(
            "rpc.request-shape",
            method.is_string() && structured,
            || match message.get("method") {
                None => fault("a call has no `method`")
                    .at("$.method")
                    .expected("a string"),
                Some(Value::String(_)) => fault(format!("`params` is {}", quote(params)))
                    .at("$.params")
                    .expected("an object"),
                Some(method) => fault(format!("`method` is {}", quote(method)))
                    .at("$.method")
                    .expected("a string"),
            },
        );
        if !shaped {
            self.calls[judge.side].bad_input(judge.frame, NO_MESSAGE);
        }
        shaped
    }

    fn request_id(&mut self, judge: &mut Judge<'_>, call: &mut Call, id: &Value) {
        let described = |expected| {
            fault(format!("a request has {} as its id", quote(id)))
                .at("$.id")
                .expected(expected)
        };
        let version = self.version();
        let plain = judge.check(
            "rpc.id-type",
            id.is_string()
                || version.pick(id.is_number() || id.is_null(), id.is_i64() || id.is_u64()),
            || described(version.pick("a string or a number", "a string or an integer")),
        ) && judge.check("rpc.id-plain", id.is_string() || id.is_i64(), || {
            described("a string or a 64-bit integer")
        });
        let sent = &mut self.calls[judge.side];
        if !plain {
            call.sound = false;
            sent.bad_input(judge.frame, None);
        }
        // A malformed request may have been refused under the id `null`, and is over.
        let key = id_key(id);
        match sent
            .open
            .get(key)
            .and_then(|sharing| sharing.iter().find(|earlier| earlier.sound))
        {
            Some(earlier) => {
                let message = format!(
                    "the id {} is used again while its request is open",
                    quote(id)
                );
                judge.fail(
                    "rpc.id-unique",
                    fault(message).at("$.id").see(&earlier.frame),
                );
            }
            None => judge.pass("rpc.id-unique"),
        }
    }

    /// Sorts a call by its method. `params` is `None` where they have been faulted already.
    fn method(
        &mut self,
        judge: &mut Judge<'_>,
        call: &mut Call,
        has_id: bool,
        params: Option<&Value>,
    ) {
        let schema = Arc::clone(&self.schema);
        if has_id && !self.joined_late {
            self.handshake.expect_initialized(call);
        }
        self.handshake.called(call);
        let Some(method) = schema.method(&call.method) else {
            return self.other_method(judge, call);
        };
        judge.pass("ext.method-prefix");
        let (name, receiver) = (&method.name, judge.side.other());
        if !judge.check(
            "rpc.direction",
            method.served_by != Some(judge.side),
            || {
                fault(format!(
                    "`{name}` is sent to the {}, which does not serve it",
                    receiver
                ))
                .at("$.method")
            },
        ) {
            call.refusals.push(
                Refusal::new(
                    "error.unknown-method",
                    METHOD_NOT_FOUND,
                    "that went the wrong way",
                )
                .only_errors(),
            );
            return;
        }
        let right_kind = right_kind(judge, method, has_id);
        call.sound &= right_kind;
        let Some(params) = params else { return };
        let params = if params.is_null() { &EMPTY } else { params };
        self.params_shape(judge, call, method, params);
        call.valid &= right_kind;
        if has_id || method.result.is_none() {
            call.standard = true;
            self.called(judge, call, params);
        } else if name == "session/new" {
            self.sessions.table.lose_track();
        }
    }

    fn other_method(&mut self, judge: &mut Judge<'_>, call: &mut Call) {
        let (name, other) = (call.method.as_str(), self.version().other());
        let named =
            |what: &str| fault(format!("the method {} {what}", quoted(name))).at("$.method");
        if name.starts_with('_') {
            judge.pass("ext.method-prefix");
        } else if DRAFT_METHODS.contains(&name) {
            judge.warn("ext.method-prefix", named("is only in the draft schema"));
        } else if REMOVED_DRAFTS.contains(&name) {
            let successor = if name == "session/set_model" {
                "; config options replace it"
            } else {
                ""
            };
            judge.warn(
                "ext.method-prefix",
                named(&format!("is a draft that was removed{successor}")),
            );
        } else if other.owns_method(name) && self.handshake.result.is_some() {
            let (other, agreed) = (other.number(), self.version().number());
            judge.fail(
                "init.version-kept",
                named(&format!(
                    "belongs to protocol version {other}, but version {agreed} was agreed"
                )),
            );
            if self.version().is_v2() {
                let why = "of another version";
                call.refusals.push(
                    Refusal::new("error.unknown-method", METHOD_NOT_FOUND, why).only_errors(),
                );
            }
        } else {
            judge.fail(
                "ext.method-prefix",
                named("is not in the specification").expected("a name that starts with `_`"),
            );
            call.refusals.push(
                Refusal::new(
                    "error.unknown-method",
                    METHOD_NOT_FOUND,
                    "for a method that does not exist",
                )
                .only_errors(),
            );
        }
    }

    pub(super) fn request_withdrawn(&mut self, judge: &mut Judge<'_>, params: &Value) {
        let Some(id) = params.get("requestId") else {
            return;
        };
        let sent = &mut self.calls[judge.side];
        if let Some(own) = sent.has_sent(id).filter(|_| !self.joined_late) {
            judge.check("cancelreq.own-request", own, || {
                fault(format!(
                    "`$/cancel_request` names {}, which this side never sent",
                    quote(id)
                ))
                .at("$.params.requestId")
            });
        }
        let mut withdrawn = Vec::new();
        for call in sent.open.get_mut(id_key(id)).into_iter().flatten() {
            call.withdrawn = true;
            withdrawn.push((
                call.session,
                call.frame.line(),
                call.params.get("requestId").is_some(),
            ));
        }
        for (session, line, is_tied) in withdrawn {
            if is_tied {
                judge.pass("elicit.withdrawn-first");
            }
            self.question_settled(session, line);
        }
    }

    /// What a timeline calls a line.
    pub(super) fn label(&self, from: Side, value: Option<&Value>) -> String {
        let Some(message) = value else {
            return "not JSON".to_owned();
        };
        let short = |text: &str| text.chars().take(KEPT_METHOD_CHARS).collect::<String>();
        let asked = self.calls[from.other()]
            .open
            .get(id_key(&message["id"]))
            .and_then(|calls| calls.first());
        let (kind, detail) = match message["method"].as_str() {
            Some(method) => (
                method,
                message["params"]["update"]["sessionUpdate"].as_str(),
            ),
            None => match ["error", "result"]
                .into_iter()
                .find(|key| message.get(key).is_some())
            {
                Some(kind) => (kind, asked.map(|call| call.method.as_str())),
                None => ("invalid", None),
            },
        };
        detail.map_or_else(
            || short(kind),
            |detail| format!("{} {}", short(kind), short(detail)),
        )
    }
}

fn right_kind(judge: &mut Judge<'_>, method: &Method, has_id: bool) -> bool {
    judge.check("rpc.call-kind", has_id == method.result.is_some(), || {
        let (kind, wrong) = if has_id {
            ("notification", "with")
        } else {
            ("request", "without")
        };
        fault(format!(
            "the {kind} `{}` is sent {wrong} an id",
            method.name
        ))
        .at("$.id")
    })
}
