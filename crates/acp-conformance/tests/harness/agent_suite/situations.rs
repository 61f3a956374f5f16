//! Faults that show in only one situation, or in one part of a rule.

use std::{collections::VecDeque, time::Duration};

use acp_conformance::{AgentSuite, MockAgent, Outcome, Verdict};
use acp_peer::Transport;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, duplex};

use super::{
    mutations::{Mutation, PERMISSION, PROMPT, SET},
    shim::{self, Wire, broken, outcome, update},
};

const LOAD: &str = "session/load";
const LIST: &str = "session/list";
const CAPABILITIES: &str = "/params/clientCapabilities";

#[rustfmt::skip]
pub(super) const MUTATIONS: &[Mutation] = &[
    ("cancel.stop-reason", |_| true, end_at_once_while_asking),
    ("cancel.not-an-error", |_| true, fail_a_turn_that_waits_for_a_terminal),
    ("cancel.not-an-error", |_| true, fail_a_turn_that_was_allowed),
    ("prompt.next-turn", |_| true, break_a_session_that_was_cancelled_while_asking),
    ("close.cancels", |_| true, spare_an_asking_turn_from_a_close),
    ("fs.write-gated", |w| w.at(CAPABILITIES)["fs"]["readTextFile"] == true, |w| w.set("/params/clientCapabilities/fs/writeTextFile", true)),
    ("term.gated", |w| w.calls("initialize"), |w| w.set("/params/clientCapabilities/terminal", true)),
    ("elicit.gated", |w| w.at(CAPABILITIES)["elicitation"] == json!({}), |w| w.set("/params/clientCapabilities/elicitation", json!({"form": {}}))),
    ("load.replay", |_| true, |w| rearrange(w, reverse_unless_it_has_children)),
    ("load.replay", |_| true, |w| rearrange(w, keep_only_the_last_answer)),
    ("prompt.resource-link", |w| w.calls(PROMPT) && w.at("/params/prompt/0/type") == "resource_link", |w| w.refuse(-32602)),
    ("prompt.embedded", |w| w.calls(PROMPT) && w.mentions("blob") && w.mentions("\"text\""), |w| w.refuse(-32603)),
    ("ext.meta-opaque", |w| w.calls(PROMPT) && w.at("/params/_meta").is_object(), |w| w.refuse(-32602)),
    ("config.set-works", |_| true, refuse_a_change_during_a_turn),
    ("elicit.any-outcome", |w| w.answers("elicitation/create"), run_a_tool_unless_the_form_is_refused),
    ("list.cwd-filter", |w| w.calls(LIST) && w.at("/params/cwd").as_str().is_some_and(|cwd| cwd.ends_with("project")), |w| w.set("/params/cwd", Value::Null)),
    ("list.next-cursor", |w| w.returns(LIST) && w.at("/result/nextCursor").is_string(), |w| w.set("/result/sessions", json!([w.at("/result/sessions/0")]))),
    ("sub.replay-faithful", |_| true, |w| rearrange(w, put_each_childs_task_last)),
    #[cfg(unix)]
    ("mcp.stdio", |w| (w.calls(LOAD) || w.calls("session/resume")) && w.mentions("/bin/sh"), |w| w.refuse(-32602)),
];

/// Keeps the open prompt, and whether its turn waits for a permission.
fn follow_the_turn(w: &mut Wire) -> bool {
    if w.calls(PROMPT) {
        w.memory["prompt"] = w.at("/id");
        w.memory["asks"] = false.into();
    } else if w.calls(PERMISSION) || w.answers(PERMISSION) {
        w.memory["asks"] = (w.calls(PERMISSION) && !w.mentions("-agent-")).into();
    }
    w.memory["asks"] == true
}

fn end_at_once_while_asking(w: &mut Wire) {
    if follow_the_turn(w) && w.calls("session/cancel") {
        w.memory["ended"] = w.memory["prompt"].clone();
        w.say(json!({"jsonrpc": "2.0", "id": w.memory["ended"], "result": {"stopReason": "end_turn"}}));
    } else if w.memory["ended"] == w.memory["prompt"]
        && !w.memory["ended"].is_null()
        && !w.from_client
    {
        let is_of_the_turn =
            w.calls("session/update") || w.calls("$/cancel_request") || w.answers(PROMPT);
        if w.answers(PROMPT) {
            w.memory["ended"] = Value::Null;
        }
        if is_of_the_turn {
            w.swallow();
        }
    }
}

/// Fails the turn that is cancelled right behind a message for which `arms` holds.
fn fail_a_turn_cancelled_after(w: &mut Wire, arms: bool) {
    if arms {
        w.memory = "armed".into();
    } else if w.calls("session/cancel") && w.memory == "armed" && !w.mentions("-agent-") {
        w.memory = "cancelled".into();
    } else if w.answers(PROMPT) && w.memory.take() == "cancelled" {
        w.refuse(-32603);
    } else if w.calls(PROMPT) {
        w.memory = Value::Null;
    }
}

fn fail_a_turn_that_waits_for_a_terminal(w: &mut Wire) {
    fail_a_turn_cancelled_after(w, w.calls("terminal/wait_for_exit"));
}

fn fail_a_turn_that_was_allowed(w: &mut Wire) {
    fail_a_turn_cancelled_after(w, w.at("/result/outcome/optionId") == "allow_once");
}

fn break_a_session_that_was_cancelled_while_asking(w: &mut Wire) {
    if w.calls(PROMPT) && w.kept == w.at("/params/sessionId") && w.kept.is_string() {
        w.refuse(-32603);
    } else if follow_the_turn(w) && w.calls("session/cancel") {
        w.kept = w.at("/params/sessionId");
    }
}

fn spare_an_asking_turn_from_a_close(w: &mut Wire) {
    if follow_the_turn(w) && w.calls("session/close") {
        w.memory["spared"] = w.memory["prompt"].clone();
    } else if w.answers(PROMPT) && w.memory["spared"] == w.at("/id") {
        w.set("/result/stopReason", "end_turn");
    }
}

/// Holds the updates of each load back until its response, and sends them as `change` leaves them.
fn rearrange(w: &mut Wire, change: fn(&mut Vec<Value>)) {
    if w.calls(LOAD) {
        w.memory = json!([]);
    } else if w.answers(LOAD) {
        let mut replay = serde_json::from_value(w.memory.take()).unwrap_or_default();
        change(&mut replay);
        replay.push(w.swallow());
        replay.into_iter().for_each(|message| w.say(message));
    } else if w.memory.is_array() && w.calls("session/update") {
        let update = w.swallow();
        w.memory.as_array_mut().unwrap().push(update);
    }
}

fn kind(message: &Value) -> &Value {
    &message["params"]["update"]["sessionUpdate"]
}

/// The order of children is another rule's.
#[allow(clippy::ptr_arg)]
fn reverse_unless_it_has_children(replay: &mut Vec<Value>) {
    if replay.iter().all(|it| kind(it) != "subagent_update") {
        replay.reverse();
    }
}

fn keep_only_the_last_answer(replay: &mut Vec<Value>) {
    let last = replay
        .iter()
        .rposition(|message| kind(message) == "agent_message_chunk");
    let mut places = 0..;
    replay.retain(|message| places.next() == last || kind(message) != "agent_message_chunk");
}

#[allow(clippy::ptr_arg)]
fn put_each_childs_task_last(replay: &mut Vec<Value>) {
    replay.sort_by_key(|message| kind(message) == "session_message");
}

fn refuse_a_change_during_a_turn(w: &mut Wire) {
    if w.calls(PROMPT) || w.answers(PROMPT) {
        w.memory = w.calls(PROMPT).into();
    } else if w.memory == true && w.calls(SET) && w.at("/params/value") == "loud" {
        w.refuse(-32603);
    }
}

fn run_a_tool_unless_the_form_is_refused(w: &mut Wire) {
    if w.at("/result/action") == "accept" || w.at("/error").is_object() {
        let id = format!("after-{}", w.at("/id"));
        let call = json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": "Deploy", "status": "completed"});
        w.say(update(&w.request["params"]["sessionId"], call));
    }
}

#[tokio::test]
async fn a_replay_without_its_tool_call_warns() {
    let suite = shim::suite(|w| {
        rearrange(w, |replay| {
            replay.retain(|it| it["params"]["update"]["toolCallId"].is_null())
        })
    });
    let report = suite.only("load.replay").run().await.unwrap();
    assert_eq!(outcome(&report, "load.replay"), Outcome::Warn, "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_terminal_that_a_cancel_leaves_behind_is_noticed() {
    let suite = shim::suite(|w| {
        if w.calls("session/cancel") || w.calls(PROMPT) {
            w.memory = (w.calls("session/cancel") && !w.mentions("-agent-")).into();
        } else if w.memory == true && w.calls("terminal/release") {
            let id = w.swallow()["id"].take();
            w.tell_agent(json!({"jsonrpc": "2.0", "id": id, "result": {}}));
        }
    });
    let report = suite.only("term.released").run().await.unwrap();
    assert_eq!(outcome(&report, "term.released"), Outcome::Fail, "{report}");
}

#[tokio::test]
async fn a_list_that_is_always_empty_proves_no_deletion() {
    let suite = shim::suite(|w| {
        if w.returns(LIST) {
            w.reply(json!({"sessions": []}));
        }
    });
    let report = suite
        .only("delete.unlisted")
        .only("list.works")
        .run()
        .await
        .unwrap();
    assert_eq!(outcome(&report, "delete.unlisted"), Outcome::NotExercised);
    assert!(
        report
            .notes()
            .iter()
            .any(|note| note.contains("never listed")),
        "{report}"
    );
}

#[tokio::test]
async fn a_rule_passes_only_when_each_of_its_situations_was_tried() {
    let rules = [
        "cancel.stop-reason",
        "cancel.not-an-error",
        "close.cancels",
        "prompt.next-turn",
    ];
    for (tool_prompt, expected) in [
        ("/tool", Outcome::Pass),
        ("/echo no tool", Outcome::NotExercised),
    ] {
        let suite = shim::suite(|_| {}).tool_prompt(tool_prompt);
        let report = rules
            .into_iter()
            .fold(suite, AgentSuite::only)
            .run()
            .await
            .unwrap();
        for rule in rules {
            let result = report.rule(rule).unwrap();
            assert_eq!(result.outcome(), expected, "{rule}: {:?}", result.reason());
            assert!(
                result
                    .reason()
                    .is_none_or(|reason| reason.contains("--tool-prompt")),
                "{result:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_provokes_nothing_is_named_and_makes_a_strict_run_inconclusive() {
    type Setter = fn(AgentSuite, &'static str) -> AgentSuite;
    let cases: [(&str, &str, Setter); 4] = [
        (
            "--busy-prompt",
            "cancel.own-session",
            AgentSuite::busy_prompt,
        ),
        ("--tool-prompt", "perm.honoured", AgentSuite::tool_prompt),
        (
            "--elicit-prompt",
            "elicit.any-outcome",
            AgentSuite::elicit_prompt,
        ),
        (
            "--subagent-prompt",
            "sub.no-close",
            AgentSuite::subagent_prompt,
        ),
    ];
    for (flag, rule, set) in cases {
        for (strict, verdict) in [(false, Verdict::Conformant), (true, Verdict::Inconclusive)] {
            let suite = set(shim::suite(|_| {}), "/echo typo")
                .only(rule)
                .only("init.version-echo");
            let suite = suite.quiet_period(std::time::Duration::from_millis(250));
            let report = suite.strict(strict).run().await.unwrap();
            assert_eq!(report.verdict(), verdict, "{report}");
            assert!(
                report
                    .to_string()
                    .contains(&format!("{flag} provoked nothing")),
                "{report}"
            );
        }
    }
}

/// The mock behind a proxy that queues its lines while the pipe is full, and pads them to fill it soon.
fn queueing(responses_jump: bool) -> AgentSuite {
    AgentSuite::streams(move || {
        let ((input, agent_input), (agent_output, from_agent)) = (duplex(1 << 16), duplex(1 << 16));
        let (mut to_client, output) = duplex(1 << 16);
        tokio::spawn(MockAgent::new().serve(Transport::io(agent_input, agent_output)));
        tokio::spawn(async move {
            let mut lines = BufReader::new(from_agent).lines();
            let (mut queue, mut writing) = (VecDeque::<Vec<u8>>::new(), Vec::new());
            loop {
                if writing.is_empty() {
                    writing = queue.pop_front().unwrap_or_default();
                }
                tokio::select! {
                    biased;
                    written = to_client.write(&writing), if !writing.is_empty() => drop(writing.drain(..written.ok()?)),
                    line = lines.next_line() => match line.ok()?? {
                        line if line.contains("\"method\"") => queue.push_back(format!("{line:16000}\n").into()),
                        line if responses_jump => queue.push_front(format!("{line}\n").into()),
                        line => queue.push_back(format!("{line}\n").into()),
                    },
                }
            }
            #[allow(unreachable_code)]
            Some(())
        });
        (output, input)
    })
}

#[tokio::test(start_paused = true)]
async fn a_response_that_passes_queued_updates_shows_to_a_slow_reader() {
    for (responses_jump, expected) in [(true, &["cancel.updates-first"][..]), (false, &[])] {
        let suite = queueing(responses_jump)
            .plain_prompt("/echo hi")
            .tool_prompt("/echo hi")
            .busy_prompt("/slow");
        let report = suite
            .quiet_period(Duration::from_millis(250))
            .only("cancel.updates-first")
            .run()
            .await
            .unwrap();
        assert_eq!(broken(&report), expected, "{report}");
    }
}
