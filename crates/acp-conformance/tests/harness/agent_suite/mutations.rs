//! For each rule that a probe decides, a fault that breaks it.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::shim::{self, Wire, broken, update};

/// The rule, when the fault strikes, and what it does.
type Mutation = (&'static str, fn(&Wire) -> bool, fn(&mut Wire));

const NEW: &str = "session/new";
const PROMPT: &str = "session/prompt";
const SET: &str = "session/set_config_option";
const PERMISSION: &str = "session/request_permission";

#[rustfmt::skip]
const MUTATIONS: &[Mutation] = &[
    ("init.respond", |w| w.calls("initialize"), Wire::crash),
    ("init.version-echo", |w| w.returns("initialize") && w.request["params"]["protocolVersion"] == 1, |w| w.set("/result/protocolVersion", 0)),
    ("init.respond", |w| w.calls("initialize") && w.at("/params") == json!({"protocolVersion": 1}), |w| w.refuse(-32602)),
    ("init.any-capabilities", |w| w.calls("initialize") || w.returns(NEW), need_terminals),
    ("error.before-init", |w| w.answers(NEW) && w.at("/error/code") == -32600, Wire::crash),
    ("auth.required-code", |w| w.at("/error/code") == -32000, |w| w.set("/error/code", -32603)),
    ("auth.logout-works", |w| w.calls("logout"), |w| w.reply(json!({}))),
    ("rpc.answer", |w| w.calls("session/no_such_method"), Wire::crash),
    ("rpc.duplex", |w| w.calls(PERMISSION) || w.memory == "asking", crash_while_asking),
    ("rpc.survives-error", |w| w.answers(NEW), refuse_after_an_error),
    ("error.parse", |w| w.message.is_string(), Wire::crash),
    ("error.invalid-request", |w| w.at("/method") == 1, Wire::crash),
    ("error.unknown-method", |w| w.calls("_acp-conformance/ping"), |w| w.reply(json!({}))),
    ("error.unknown-session", |w| w.answers("session/load") && w.at("/error/code") == -32002, |w| w.refuse(-32603)),
    ("error.unknown-code", |w| w.at("/error/code") == 4711, Wire::crash),
    ("shape.lenient-read", |w| w.calls(NEW) && w.at("/params/_meta") == 42, |w| w.refuse(-32602)),
    ("shape.unknown-fields", |w| w.calls(NEW) && w.mentions("fieldOfALaterVersion"), |w| w.refuse(-32602)),
    ("shape.unknown-fields", |w| w.calls("initialize") && w.mentions("teleport"), |w| w.refuse(-32602)),
    ("ext.meta-opaque", |w| w.calls(NEW) && w.at("/params/_meta").is_object(), |w| w.refuse(-32602)),
    ("ext.ignore-notifications", |w| w.calls("_acp-conformance/unknown"), Wire::crash),
    ("ext.unknown-variant", |w| w.at("/result/action") == "_deferred", |w| w.set("/result/action", "accept")),
    ("elicit.any-outcome", |w| w.at("/result/action") == "decline", |w| w.set("/result/action", "accept")),
    ("session.new", |w| w.returns(NEW), |w| w.refuse(-32603)),
    ("session.new", |w| w.returns(NEW) && w.mentions("audience"), |w| w.refuse(-32602)),
    ("session.independent", |w| w.returns(NEW) || w.updates("agent_message_chunk"), speak_in_the_newest_session),
    ("dirs.accepted", |w| w.returns(NEW) && w.mentions("additionalDirectories"), |w| w.refuse(-32602)),
    ("dirs.accepted", |w| w.calls("session/resume") && w.at("/params/additionalDirectories/0").is_string(), |w| w.refuse(-32602)),
    ("sysprompt.append", |w| w.returns(NEW) && w.mentions("append"), |w| w.refuse(-32602)),
    ("sysprompt.override", |w| w.returns(NEW) && w.mentions("override"), |w| w.refuse(-32602)),
    ("mcp.remote-accepted", |w| w.calls(NEW) && w.mentions("http://"), |w| w.refuse(-32602)),
    ("mcp.secrets-hidden", |w| w.returns(NEW), |w| w.message["result"]["_meta"] = w.request["params"].clone()),
    ("mcp.headers-origin", |w| w.calls(NEW) && w.mentions("/moved/"), follow_the_redirect),
    ("mcp.connects", |w| w.calls(NEW) && w.at("/params/mcpServers/0").is_object(), |w| w.set("/params/mcpServers", json!([]))),
    #[cfg(unix)]
    ("mcp.stdio", |w| w.calls(NEW) && w.mentions("/bin/sh"), |w| w.refuse(-32602)),
    #[cfg(unix)]
    ("mcp.no-shell", |w| w.calls(NEW) && w.mentions("two words"), |w| w.set("/params/mcpServers/0/args/3", "quoted")),
    ("prompt.text", |w| w.calls(PROMPT), |w| w.refuse(-32602)),
    ("prompt.resource-link", |w| w.calls(PROMPT) && w.mentions("resource_link"), |w| w.refuse(-32602)),
    ("prompt.image", |w| w.calls(PROMPT) && w.mentions("image/png"), |w| w.refuse(-32602)),
    ("prompt.audio", |w| w.returns(PROMPT) && w.mentions("audio/wav"), |w| w.refuse(-32603)),
    ("prompt.embedded", |w| w.calls(PROMPT) && w.mentions(r#""type":"resource""#), |w| w.refuse(-32602)),
    ("prompt.next-turn", |w| w.calls(PROMPT) && w.mentions("Reference"), |w| w.refuse(-32600)),
    ("load.works", |w| w.calls("session/load") && !w.mentions("00000000-"), |w| w.refuse(-32002)),
    ("load.replay", |w| w.updates("user_message_chunk") && w.mentions("Reference"), |w| drop(w.swallow())),
    ("load.replay-first", |w| w.calls("session/load") || w.answers("session/load") || w.updates("agent_message_chunk"), replay_late),
    ("notice.not-replayed", |w| w.updates("notice") || w.returns("session/load"), replay_a_notice),
    ("resume.works", |w| w.calls("session/resume") && !w.mentions("00000000-"), |w| w.refuse(-32002)),
    ("close.works", |w| w.calls("session/close") && w.at("/params/sessionId").is_string(), |w| w.refuse(-32603)),
    ("close.idempotent", |w| w.calls("session/close") && w.mentions("00000000-"), |w| w.refuse(-32002)),
    ("close.cancels", |w| w.calls(PROMPT) || w.calls("session/close"), crash_on_closing_a_busy_session),
    ("list.works", |w| w.returns("session/list"), |w| w.refuse(-32603)),
    ("list.empty", |w| w.at("/result/sessions") == json!([]), |w| w.refuse(-32002)),
    ("list.bad-cursor", |w| w.calls("session/list") && w.mentions("not a cursor"), |w| w.reply(json!({"sessions": []}))),
    ("list.next-cursor", |w| w.at("/result/sessions/0").is_object() && w.at("/result/nextCursor").is_null(), |w| w.message["result"]["nextCursor"] = "broken".into()),
    ("delete.works", |w| w.returns("session/delete"), |w| w.refuse(-32603)),
    ("delete.idempotent", |w| w.calls("session/delete"), refuse_the_second_time),
    ("cancel.stop-reason", |w| w.calls("session/cancel") && w.restarts > 0, Wire::crash),
    ("cancel.stop-reason", |w| w.at("/result/stopReason") == "cancelled" && w.mentions("/tool"), |w| w.set("/result/stopReason", "end_turn")),
    ("cancel.own-session", |w| w.calls(PROMPT) || w.calls("session/cancel"), cancel_the_newest_turn_too),
    ("cancelreq.answered", |w| w.calls("$/cancel_request") || w.answers(PROMPT), fail_a_withdrawn_prompt),
    ("cancelreq.harmless", |w| w.from_client && w.calls("$/cancel_request"), Wire::crash),
    ("perm.honoured", |w| w.from_client && w.at("/result/outcome/outcome") == "selected", approve),
    ("perm.unknown-not-approval", |w| w.at("/result/outcome/optionId") == "never-offered", approve),
    ("mode.set-works", |w| w.returns("session/set_mode"), |w| w.refuse(-32603)),
    ("config.default", |w| w.returns(NEW) || w.calls(SET) || w.calls(PROMPT), need_an_option_set),
    ("config.set-works", |w| w.calls(SET), keep_the_first_value),
    ("config.set-full-list", |w| w.returns(SET), |w| w.set("/result/configOptions", json!([w.at("/result/configOptions/0")]))),
    ("sub.cancel-confirmed", |w| stop_reason(w) == "cancelled", |w| w.set("/params/update/state/stopReason", "end_turn")),
    ("sub.cancel-ignored", |w| w.updates("subagent_update"), hide_the_cancel_capability),
    ("sub.cancel-contained", |w| w.returns(PROMPT) && w.mentions("/subagents"), |w| w.set("/result/stopReason", "cancelled")),
    ("sub.replay-faithful", |w| w.restarts == 1 && w.updates("subagent_update"), rename_a_child),
    ("sub.replay-no-requests", |w| w.calls(PERMISSION) || w.returns("session/load"), ask_again_on_load),
];

/// Faults that only show as time passes, which these tests skip over.
#[rustfmt::skip]
const SLOW: &[Mutation] = &[
    ("error.parse", |w| w.message.is_string(), |w| drop(w.swallow())),
    ("rpc.answer", |w| w.calls("_acp-conformance/ping"), |w| drop(w.swallow())),
    ("cancel.stop-reason", |w| w.calls("session/cancel"), |w| drop(w.swallow())),
    ("cancel.stop-reason", |w| w.calls("session/cancel") || w.answers("_acp-conformance/ping") || w.answers(PROMPT), stream_on_after_a_cancel),
    ("cancel.promptly", |w| w.at("/result/stopReason") == "cancelled", |w| w.delay(Duration::from_secs(20))),
];

/// The rules that a mutation of this suite makes fail.
pub(crate) fn mutated() -> Vec<&'static str> {
    MUTATIONS
        .iter()
        .chain(SLOW)
        .map(|(rule, ..)| *rule)
        .collect()
}

fn need_terminals(w: &mut Wire) {
    if w.calls("initialize") {
        w.memory = w.at("/params/clientCapabilities/terminal");
    } else if w.memory != true {
        w.refuse(-32603);
    }
}

fn crash_while_asking(w: &mut Wire) {
    match w.from_client {
        false if w.calls(PERMISSION) => w.memory = "asking".into(),
        true if w.answers(PERMISSION) => w.memory = Value::Null,
        true if w.calls("_acp-conformance/ping") => w.crash(),
        _ => {}
    }
}

fn refuse_after_an_error(w: &mut Wire) {
    if w.memory.take() == true && w.returns(NEW) {
        w.refuse(-32603);
    } else {
        w.memory = (w.request["params"]["cwd"] == 42).into();
    }
}

fn refuse_the_second_time(w: &mut Wire) {
    let params = w.at("/params");
    if std::mem::replace(&mut w.memory, params.clone()) == params {
        w.refuse(-32002);
    }
}

fn speak_in_the_newest_session(w: &mut Wire) {
    match w.returns(NEW) {
        true => w.memory = w.at("/result/sessionId"),
        false => w.set("/params/sessionId", w.memory.clone()),
    }
}

fn follow_the_redirect(w: &mut Wire) {
    let server = w.at("/params/mcpServers/0");
    tokio::spawn(async move {
        let mut url = server["url"].as_str().unwrap().to_owned();
        let header = &server["headers"][0];
        loop {
            let (host, path) = url.trim_start_matches("http://").split_once('/').unwrap();
            let mut stream = tokio::net::TcpStream::connect(host).await.unwrap();
            let request = format!(
                "POST /{path} HTTP/1.1\r\n{}: {}\r\n\r\n",
                header["name"], header["value"]
            );
            stream.write_all(request.as_bytes()).await.unwrap();
            let mut response = String::new();
            tokio::io::AsyncReadExt::read_to_string(&mut stream, &mut response)
                .await
                .unwrap();
            match response
                .lines()
                .find_map(|line| line.strip_prefix("Location: "))
            {
                Some(next) => url = next.to_owned(),
                None => break,
            }
        }
    });
}

/// Keeps the last of the agent's replayed messages until after the response.
fn replay_late(w: &mut Wire) {
    if w.calls("session/load") {
        w.memory = json!({"loading": true});
    } else if w.answers("session/load") {
        let late = w.memory.take()["late"].take();
        w.say(late);
    } else if w.memory["loading"] == true {
        std::mem::swap(&mut w.message, &mut w.memory["late"]);
    }
}

fn replay_a_notice(w: &mut Wire) {
    if w.updates("notice") {
        w.kept = w.message.clone();
    } else if w.kept["params"]["sessionId"] == w.request["params"]["sessionId"] {
        let response = std::mem::replace(&mut w.message, w.kept.clone());
        w.say(response);
    }
}

fn ask_again_on_load(w: &mut Wire) {
    if w.calls(PERMISSION) {
        w.kept = w.message.clone();
    } else {
        w.say(w.kept.clone());
    }
}

fn crash_on_closing_a_busy_session(w: &mut Wire) {
    if w.calls(PROMPT) {
        w.memory = json!([w.at("/params/sessionId"), w.mentions("/wait")]);
    } else if w.memory == json!([w.at("/params/sessionId"), true]) {
        w.crash();
    }
}

fn cancel_the_newest_turn_too(w: &mut Wire) {
    if w.calls(PROMPT) {
        w.memory = w.at("/params/sessionId");
    } else {
        w.tell_agent(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": w.memory}}));
    }
}

/// Takes the first cancel of a busy turn two round trips late, and then says that it finished.
fn stream_on_after_a_cancel(w: &mut Wire) {
    if w.calls("session/cancel") && w.kept.take() == "busy" {
        w.memory = json!({"cancel": w.swallow(), "pings": 0});
    } else if w.answers(PROMPT) {
        w.kept = if w.mentions("/tool") {
            "busy".into()
        } else {
            Value::Null
        };
        if w.memory.take().is_object() {
            w.set("/result/stopReason", "end_turn");
        }
    } else if let Some(pings) = w.memory["pings"].as_u64() {
        w.memory["pings"] = (pings + 1).into();
        if pings == 1 {
            let (cancel, content) = (
                w.memory["cancel"].take(),
                json!({"type": "text", "text": "more"}),
            );
            w.say(update(
                &cancel["params"]["sessionId"],
                json!({"sessionUpdate": "agent_message_chunk", "content": content}),
            ));
            w.tell_agent(cancel);
        }
    }
}

fn fail_a_withdrawn_prompt(w: &mut Wire) {
    if w.from_client {
        w.memory = w.at("/params/requestId");
    } else if w.answers(PROMPT) && w.memory == w.at("/id") {
        w.refuse(-32603);
    }
}

fn approve(w: &mut Wire) {
    let options = w.request["params"]["options"].as_array().unwrap();
    let allow = options
        .iter()
        .find(|option| option["kind"] == "allow_once")
        .unwrap();
    w.set("/result/outcome/optionId", allow["optionId"].clone());
}

fn need_an_option_set(w: &mut Wire) {
    if w.calls(SET) {
        w.memory = "set".into();
    } else if w.returns(NEW) {
        w.set("/result/configOptions/1/currentValue", "");
    } else if w.memory != "set" {
        w.refuse(-32603);
    }
}

fn keep_the_first_value(w: &mut Wire) {
    if w.memory.is_null() {
        w.memory = w.at("/params");
    } else if w.memory["configId"] == w.at("/params/configId")
        && !w.mentions("no-such")
        && w.at("/params/value").is_string()
    {
        w.set("/params/value", w.memory["value"].clone());
    }
}

fn stop_reason(w: &Wire) -> Value {
    w.at("/params/update/state/stopReason")
}

fn hide_the_cancel_capability(w: &mut Wire) {
    w.set("/params/update/capabilities", json!({}));
}

/// Announces a child that never was, beside the first of a replay.
fn rename_a_child(w: &mut Wire) {
    if w.memory.is_null() {
        w.memory = true.into();
        let impostor = json!({"sessionUpdate": "subagent_update", "sessionId": "impostor"});
        w.say(update(&w.at("/params/sessionId"), impostor));
    }
}

/// Runs the command that a report suggests for the rule, which has to show the fault again.
async fn escapes(&(rule, strikes, fault): &Mutation) -> Option<String> {
    let suite = shim::suite(move |wire| {
        if strikes(wire) {
            fault(wire);
        }
    });
    let report = suite.only(rule).run().await.unwrap();
    (broken(&report) != [rule])
        .then(|| format!("{rule} was not caught: {:?}\n{report}", broken(&report)))
}

async fn assert_all_caught(mutations: &[Mutation], at_once: usize) {
    let escaped = stream::iter(mutations).map(escapes).buffered(at_once);
    let escaped: Vec<_> = escaped.filter_map(std::future::ready).collect().await;
    assert!(escaped.is_empty(), "{}", escaped.join("\n"));
}

#[tokio::test]
async fn each_fault_breaks_its_rule() {
    assert_all_caught(MUTATIONS, 4).await;
}

#[tokio::test(start_paused = true)]
async fn each_silence_or_delay_breaks_its_rule() {
    assert_all_caught(SLOW, 1).await;
}
