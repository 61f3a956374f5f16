//! For each rule that a probe decides, a fault that breaks it.

use std::time::Duration;

use acp_conformance::{AgentSuite, Level, Outcome, Rule};

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{
    shim::{self, Wire, broken, update},
    situations, version_2,
};

/// The rule, when the fault strikes, and what it does.
pub(super) type Mutation = (&'static str, fn(&Wire) -> bool, fn(&mut Wire));

pub(super) const NEW: &str = "session/new";
pub(super) const PROMPT: &str = "session/prompt";
pub(super) const SET: &str = "session/set_config_option";
pub(super) const PERMISSION: &str = "session/request_permission";

/// Faults that are the same in both versions.
#[rustfmt::skip]
const SHARED: &[Mutation] = &[
    ("init.respond", |w| w.calls("initialize"), Wire::crash),
    ("error.unknown-code", |w| w.at("/error/code") == 4711, Wire::crash),
    ("shape.unknown-fields", |w| w.calls(NEW) && w.mentions("fieldOfALaterVersion"), |w| w.refuse(-32602)),
    ("shape.unknown-fields", |w| w.calls("initialize") && w.mentions("teleport") && w.at("/params/protocolVersion") != 99, |w| w.refuse(-32602)),
    ("ext.meta-opaque", |w| w.calls(NEW) && w.at("/params/_meta").is_object(), |w| w.refuse(-32602)),
    ("ext.unknown-variant", |w| w.at("/result/action") == "_deferred", |w| w.set("/result/action", "accept")),
    ("elicit.any-outcome", |w| w.at("/result/action") == "decline", |w| w.set("/result/action", "accept")),
    ("session.new", |w| w.returns(NEW), |w| w.refuse(-32603)),
    ("dirs.accepted", |w| w.returns(NEW) && w.mentions("additionalDirectories"), |w| w.refuse(-32602)),
    ("dirs.accepted", |w| w.calls("session/resume") && w.at("/params/additionalDirectories/0").is_string(), |w| w.refuse(-32602)),
    ("sysprompt.append", |w| w.calls(NEW) && w.mentions("append"), |w| w.refuse(-32602)),
    ("sysprompt.override", |w| w.calls(NEW) && w.mentions("override"), |w| w.refuse(-32602)),
    ("mcp.remote-accepted", |w| w.calls(NEW) && w.mentions("http://"), |w| w.refuse(-32602)),
    #[cfg(unix)]
    ("mcp.stdio", |w| w.calls(NEW) && w.mentions("/bin/sh"), |w| w.refuse(-32602)),
    ("prompt.text", |w| w.calls(PROMPT), |w| w.refuse(-32602)),
    ("prompt.resource-link", |w| w.calls(PROMPT) && w.mentions("resource_link"), |w| w.refuse(-32602)),
    ("prompt.image", |w| w.calls(PROMPT) && w.mentions("image/png"), |w| w.refuse(-32602)),
    ("prompt.embedded", |w| w.calls(PROMPT) && w.mentions(r#""type":"resource""#), |w| w.refuse(-32602)),
    ("prompt.next-turn", |w| w.calls(PROMPT) || w.calls("session/cancel"), refuse_after_the_first_cancel),
    ("close.works", |w| w.calls("session/close") && w.at("/params/sessionId").is_string(), |w| w.refuse(-32603)),
    ("list.works", |w| w.returns("session/list"), |w| w.refuse(-32603)),
    ("list.empty", |w| w.at("/result/sessions") == json!([]), |w| w.refuse(-32002)),
    ("list.next-cursor", |w| w.at("/result/sessions/0").is_object() && w.at("/result/nextCursor").is_null(), |w| w.message["result"]["nextCursor"] = "broken".into()),
    ("delete.works", |w| w.returns("session/delete"), |w| w.refuse(-32603)),
    ("cancel.own-session", |w| w.calls(PROMPT) || w.calls("session/cancel"), cancel_the_newest_turn_too),
    ("cancelreq.harmless", |w| w.from_client && w.calls("$/cancel_request"), Wire::crash),
    ("config.set-works", |w| w.calls(SET), keep_the_first_value),
    ("config.set-full-list", |w| w.returns(SET), |w| w.set("/result/configOptions", json!([w.at("/result/configOptions/0")]))),
    ("sub.cancel-ignored", |w| w.updates("subagent_update"), hide_the_cancel_capability),
    ("prompt.audio", |w| w.calls(PROMPT) && w.mentions("audio/wav"), |w| w.refuse(-32602)),
];

#[rustfmt::skip]
const MUTATIONS: &[Mutation] = &[
    ("init.version-echo", |w| w.returns("initialize") && w.request["params"]["protocolVersion"] == 1, |w| w.set("/result/protocolVersion", 0)),
    ("init.respond", |w| w.calls("initialize") && w.at("/params") == json!({"protocolVersion": 1}), |w| w.refuse(-32602)),
    ("init.any-capabilities", |w| w.calls("initialize") || w.returns(NEW), need_terminals),
    ("error.before-init", |w| w.answers(NEW) && w.at("/error/code") == -32600, Wire::crash),
    ("auth.required-code", |w| w.at("/error/code") == -32000, |w| w.set("/error/code", -32603)),
    ("auth.logout-works", |w| w.calls("logout"), |w| w.reply(json!({}))),
    ("rpc.answer", |w| w.calls("session/no_such_method"), Wire::crash),
    ("rpc.duplex", |w| w.calls(PROMPT) || w.calls(PERMISSION) || w.memory == "asking", crash_while_asking),
    ("rpc.survives-error", |w| w.answers(NEW), refuse_after_an_error),
    ("error.parse", |w| w.message.is_string(), Wire::crash),
    ("error.invalid-request", |w| w.at("/method") == 1, Wire::crash),
    ("error.unknown-method", |w| w.calls("_acp-conformance/ping"), |w| w.reply(json!({}))),
    ("error.unknown-session", |w| w.answers("session/load") && w.at("/error/code") == -32002, |w| w.refuse(-32603)),
    ("shape.lenient-read", |w| w.calls(NEW) && w.at("/params/_meta") == 42, |w| w.refuse(-32602)),
    ("ext.ignore-notifications", |w| w.calls("_acp-conformance/unknown"), Wire::crash),
    ("session.independent", |w| w.returns(NEW) || w.updates("agent_message_chunk"), speak_in_the_newest_session),
    ("mcp.secrets-hidden", |w| w.returns(NEW), |w| w.message["result"]["_meta"] = w.request["params"].clone()),
    ("mcp.headers-origin", |w| w.calls(NEW) && w.mentions("/moved/"), follow_the_redirect),
    ("mcp.connects", |w| w.calls(NEW) && w.at("/params/mcpServers/0").is_object(), |w| w.set("/params/mcpServers", json!([]))),
    #[cfg(unix)]
    ("mcp.no-shell", |w| w.calls(NEW) && w.mentions("two words"), |w| w.set("/params/mcpServers/0/args/3", "quoted")),
    ("prompt.audio", |w| w.returns(PROMPT) && w.mentions("audio/wav"), |w| w.refuse(-32603)),
    ("load.works", |w| w.calls("session/load") && !w.mentions("00000000-"), |w| w.refuse(-32002)),
    ("load.replay", |w| w.updates("user_message_chunk") && w.mentions("Reference"), |w| drop(w.swallow())),
    ("load.replay-first", |w| w.calls("session/load") || w.answers("session/load") || w.mentions("_chunk\"") || w.updates("tool_call") || w.updates("tool_call_update"), replay_late),
    ("notice.not-replayed", |w| w.updates("notice") || w.returns("session/load"), replay_a_notice),
    ("resume.works", |w| w.calls("session/resume") && !w.mentions("00000000-"), |w| w.refuse(-32002)),
    ("close.idempotent", |w| w.calls("session/close") && w.mentions("00000000-"), |w| w.refuse(-32002)),
    ("close.cancels", |w| w.calls(PROMPT) || w.answers(PROMPT) || w.calls("session/close"), crash_on_closing_a_busy_session),
    ("list.bad-cursor", |w| w.calls("session/list") && w.mentions("not a cursor"), |w| w.reply(json!({"sessions": []}))),
    ("delete.idempotent", |w| w.calls("session/delete"), refuse_the_second_time),
    ("cancel.stop-reason", |w| w.calls("session/cancel") && w.restarts > 0, Wire::crash),
    ("cancel.stop-reason", |w| w.at("/result/stopReason") == "cancelled" && w.mentions("/tool"), |w| w.set("/result/stopReason", "end_turn")),
    ("cancelreq.answered", |w| w.calls("$/cancel_request") || w.answers(PROMPT), fail_a_withdrawn_prompt),
    ("perm.honoured", |w| w.from_client && w.at("/result/outcome/outcome") == "selected", approve),
    ("perm.unknown-not-approval", |w| w.at("/result/outcome/optionId") == "never-offered", approve),
    ("mode.set-works", |w| w.returns("session/set_mode"), |w| w.refuse(-32603)),
    ("config.default", |w| w.returns(NEW) || w.calls(SET) || w.calls(PROMPT), need_an_option_set),
    ("sub.cancel-confirmed", |w| stop_reason(w) == "cancelled", |w| w.set("/params/update/state/stopReason", "end_turn")),
    ("sub.cancel-contained", |w| w.returns(PROMPT) && w.mentions("/subagents"), |w| w.set("/result/stopReason", "cancelled")),
    ("sub.replay-faithful", |w| w.calls("session/load") || w.answers("session/load") || w.updates("subagent_update"), rename_a_child),
    ("sub.replay-no-requests", |w| w.calls(PERMISSION) || w.updates("subagent_update") || w.returns("session/load"), ask_again_on_load),
];

/// Faults that only show as time passes, which these tests skip over.
#[rustfmt::skip]
const SLOW: &[Mutation] = &[
    ("error.parse", |w| w.message.is_string(), |w| drop(w.swallow())),
    ("rpc.answer", |w| w.calls("_acp-conformance/ping"), |w| drop(w.swallow())),
    ("cancel.stop-reason", |w| w.calls("session/cancel"), |w| drop(w.swallow())),
    ("cancel.stop-reason", |w| w.calls("session/cancel") || w.answers("_acp-conformance/ping") || w.calls(PROMPT) || w.answers(PROMPT), stream_on_after_a_cancel),
    ("cancel.promptly", |w| w.at("/result/stopReason") == "cancelled", |w| w.delay(Duration::from_secs(20))),
];

fn all(version: u16) -> impl Iterator<Item = &'static Mutation> {
    let own = match version {
        1 => [MUTATIONS, situations::MUTATIONS, SLOW],
        _ => [version_2::MUTATIONS, &[], &[]],
    };
    SHARED.iter().chain(own.into_iter().flatten())
}

/// The rules that a mutation of this suite makes fail.
pub(crate) fn mutated(version: u16) -> Vec<&'static str> {
    all(version).map(|(rule, ..)| *rule).collect()
}

fn need_terminals(w: &mut Wire) {
    if w.calls("initialize") {
        w.memory = w.at("/params/clientCapabilities/terminal");
    } else if w.memory != true {
        w.refuse(-32603);
    }
}

pub(super) fn crash_while_asking(w: &mut Wire) {
    match w.from_client {
        true if w.calls(PROMPT) => w.memory = w.mentions("/subagents").into(),
        false if w.calls(PERMISSION) && w.memory != true => w.memory = "asking".into(),
        true if w.answers(PERMISSION) => w.memory = Value::Null,
        true if w.calls("_acp-conformance/ping") && w.kept.is_null() => {
            w.kept = true.into();
            w.crash();
        }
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

/// Refuses the prompt that follows the first cancel of a tool's turn.
fn refuse_after_the_first_cancel(w: &mut Wire) {
    let session = w.at("/params/sessionId");
    if !w.calls(PROMPT) {
        if w.memory == json!([session, true]) {
            w.memory = session;
        }
    } else if w.kept.is_null() && w.memory == session {
        w.kept = true.into();
        w.refuse(-32600);
    } else {
        w.memory = json!([session, w.mentions("/tool")]);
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
                "POST /{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{}: {}\r\n\r\n",
                header["name"].as_str().unwrap(),
                header["value"].as_str().unwrap()
            );
            stream.write_all(request.as_bytes()).await.unwrap();
            let mut response = String::new();
            tokio::io::AsyncReadExt::read_to_string(&mut stream, &mut response)
                .await
                .unwrap();
            match response
                .lines()
                .find_map(|line| line.strip_prefix("location: "))
            {
                Some(next) => url = next.to_owned(),
                None => break,
            }
        }
    });
}

/// Keeps the last entry of a replay until after the response.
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

/// Repeats the question of a child that this connection has been told of.
fn ask_again_on_load(w: &mut Wire) {
    let text = |id: Value| id.as_str().unwrap().to_owned();
    if w.calls(PERMISSION) {
        let asker = text(w.at("/params/sessionId"));
        w.kept[asker] = w.message.clone();
    } else if w.updates("subagent_update") {
        let question = w.kept[text(w.at("/params/update/sessionId"))].clone();
        if question.is_object() {
            let parent = text(w.at("/params/sessionId"));
            w.memory[parent] = question;
        }
    } else {
        let question = w.memory[text(w.request["params"]["sessionId"].clone())].take();
        w.say(question);
    }
}

fn crash_on_closing_a_busy_session(w: &mut Wire) {
    if w.calls(PROMPT) {
        w.memory = json!([w.at("/params/sessionId"), w.mentions("/wait")]);
    } else if w.answers(PROMPT) {
        w.memory = Value::Null;
    } else if w.memory == json!([w.at("/params/sessionId"), true]) {
        w.crash();
    }
}

fn cancel_the_newest_turn_too(w: &mut Wire) {
    if w.calls(PROMPT) {
        w.memory = json!(Some(w.at("/params/sessionId")).filter(|_| !w.mentions("/subagents")));
    } else if w.memory.is_string() {
        w.tell_agent(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": w.memory}}));
    }
}

/// Takes the first cancel of a busy turn two round trips late, and then says that it finished.
fn stream_on_after_a_cancel(w: &mut Wire) {
    if w.calls(PROMPT) {
        if w.kept != "done" {
            w.kept = w.mentions("/wait").into();
        }
    } else if w.calls("session/cancel") {
        if w.kept == true {
            w.kept = "done".into();
            w.memory = json!({"cancel": w.swallow(), "pings": 0});
        }
    } else if w.answers(PROMPT) {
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

pub(super) fn fail_a_withdrawn_prompt(w: &mut Wire) {
    if w.from_client {
        w.memory = w.at("/params/requestId");
    } else if w.answers(PROMPT) && w.memory == w.at("/id") {
        w.refuse(-32603);
    }
}

pub(super) fn approve(w: &mut Wire) {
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
    if !w.updates("subagent_update") {
        w.memory = w.from_client.into();
    } else if w.memory.take() == true {
        let id = format!("impostor of {}", w.at("/params/sessionId"));
        let impostor = json!({"sessionUpdate": "subagent_update", "sessionId": id});
        w.say(update(&w.at("/params/sessionId"), impostor));
    }
}

fn suite_with(version: u16, &(_, strikes, fault): &Mutation) -> AgentSuite {
    let rewrite = move |wire: &mut Wire| {
        if strikes(wire) {
            fault(wire);
        }
    };
    match version {
        1 => shim::suite(rewrite),
        _ => shim::suite_v2(rewrite),
    }
}

/// Real processes and sockets do not obey paused time.
fn needs_real_time((rule, ..): &&Mutation) -> bool {
    [
        "mcp.connects",
        "mcp.headers-origin",
        "mcp.no-shell",
        "mcp.secrets-hidden",
    ]
    .contains(rule)
}

/// Runs the command that a report suggests for each rule, which has to show the fault again.
async fn assert_all_caught(version: u16, mutations: impl Iterator<Item = &'static Mutation>) {
    let mut escaped = Vec::new();
    for (index, mutation @ (rule, ..)) in mutations.enumerate() {
        let report = suite_with(version, mutation)
            .only(*rule)
            .run()
            .await
            .unwrap();
        if broken(&report) != [*rule] {
            escaped.push(format!(
                "fault {index}, of {rule}, was not caught\n{report}"
            ));
        }
    }
    assert!(escaped.is_empty(), "{}", escaped.join("\n"));
}

#[tokio::test(start_paused = true)]
async fn each_fault_breaks_its_rule() {
    assert_all_caught(1, all(1).filter(|mutation| !needs_real_time(mutation))).await;
}

#[tokio::test]
async fn each_fault_towards_an_mcp_server_breaks_its_rule() {
    assert_all_caught(1, all(1).filter(needs_real_time)).await;
}

#[tokio::test(start_paused = true)]
async fn each_fault_in_version_2_breaks_its_rule() {
    assert_all_caught(2, all(2)).await;
}

/// Runs the whole suite on each agent that breaks a MUST. `MUTATION` narrows them by their rules.
async fn assert_each_fails_alone(version: u16) {
    let chosen = std::env::var("MUTATION").unwrap_or_default();
    let is_must = |(id, ..): &&Mutation| {
        let mut rules = Rule::of_protocol(version).iter();
        chosen.split(',').any(|start| id.starts_with(start))
            && rules.any(|rule| rule.id() == *id && rule.level() == Level::Must)
    };
    let mut wrong = 0;
    for mutation in all(version).filter(is_must) {
        let report = suite_with(version, mutation).run().await.unwrap();
        let mut failed = broken(&report);
        failed.retain(|id| shim::outcome(&report, id) == Outcome::Fail);
        if failed != [mutation.0] {
            wrong += 1;
            let others = failed.iter().filter(|id| **id != mutation.0);
            let reasons: Vec<_> = others
                .map(|id| (id, report.rule(id).unwrap().findings()[0].message()))
                .collect();
            eprintln!("the fault for {} fails {failed:?}: {reasons:?}", mutation.0);
        }
    }
    assert_eq!(wrong, 0);
}

#[tokio::test(start_paused = true)]
#[ignore = "a whole run for each MUST: see the CI step `mutations`"]
async fn each_fault_breaks_no_other_rule() {
    assert_each_fails_alone(1).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "a whole run for each MUST: see the CI step `mutations`"]
async fn each_fault_in_version_2_breaks_no_other_rule() {
    assert_each_fails_alone(2).await;
}
