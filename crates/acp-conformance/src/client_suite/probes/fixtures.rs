//! Replays the agent's side of the fixtures: valid ones must be understood, invalid ones refused
//! with the connection intact. The monitor judges the refusals.

use serde_json::{Value, json};

use super::filling::{FILE_LINES, Filling};
use super::job::{self, Job};
use super::{permission, subagents};
use crate::client_suite::persona::Persona;
use crate::client_suite::run::{Event, Run};
use crate::client_suite::stand_in::Order;
use crate::client_suite::suite::{Attempt, Habits, Suite};
use crate::fixtures::{Expect, Fixture};
use crate::live::{Line, Stop};
use crate::{Outcome, Side};

/// The rules that a fixture can fail.
pub(crate) const RULES: [&str; 10] = [
    "cancelreq.harmless",
    "elicit.served",
    "error.invalid-params",
    "fs.read",
    "fs.write",
    "init.any-capabilities",
    "perm.served",
    "rpc.survives-error",
    "term.all-methods",
    "update.any-time",
];

/// How many connections the valid calls, and again the others, may cost before the rest are left out.
const MAX_LOSSES: usize = 4;

pub(super) async fn replay(suite: &mut Suite) -> Attempt {
    let settings = suite.settings.clone();
    if settings.has_died.get() {
        // Some fixture would run into the same fault, and fail a second rule for it.
        suite.ledger.note(
            "Fixtures were not replayed: first mend the failures that end or stall the connection",
        );
        return Ok(());
    }
    let refuses_meta = suite.ledger.outcome("ext.meta-opaque") == Outcome::Fail;
    let ours = || {
        settings
            .fixtures
            .iter()
            .filter(|fixture| fixture.from == Side::Agent)
            .filter(|fixture| !refuses_meta || !fixture.message.to_string().contains("\"_meta\""))
    };
    let calls: Vec<_> = ours()
        .filter(|fixture| fixture.is_call() && applies(fixture, &suite.habits))
        .collect();
    // Valid ones go first and apart, so that a client which falls over invalid ones meets them all.
    let is_valid =
        |fixture: &&Fixture| fixture.expectation(&settings.criteria.schema) == Expect::Understood;
    let (mut valid, mut others): (Vec<_>, Vec<_>) = calls.iter().copied().partition(is_valid);
    valid.retain(|fixture| suite.needs(rule_for(&fixture.method).as_slice()));
    others.retain(|_| suite.needs(&["error.invalid-params", "rpc.survives-error"]));
    let (mut sent, losses) = call_with(suite, &valid).await?;
    // The invalid kin of a valid call that costs the connection would fail a second rule for it.
    if losses == 0 {
        sent += call_with(suite, &others).await?.0;
    }
    let results: Vec<_> = ours()
        .filter(|fixture| !fixture.is_call() && applies(fixture, &suite.habits))
        .filter(|_| suite.needs(&["init.any-capabilities"]))
        .collect();
    let answered = answer_with(suite, &results).await?;
    suite.ledger.note(format!(
        "Fixtures replayed: {sent} of {} calls that apply to this client, and {answered} results",
        calls.len()
    ));
    Ok(())
}

/// Sends the calls one after another, in a new run whenever one costs the connection. Returns how
/// many were sent, and how many of them did that.
async fn call_with(suite: &mut Suite, fixtures: &[&Fixture]) -> Attempt<(usize, usize)> {
    let (mut sent, mut losses) = (0, 0);
    while sent < fixtures.len() && losses < MAX_LOSSES {
        let run = suite.start(Persona::default()).await?;
        if run.offers("subagents") {
            subagents::report(run, subagents::running())?;
        }
        for fixture in &fixtures[sent..] {
            sent += 1;
            if !call(run, fixture).await? {
                losses += 1;
                break;
            }
        }
    }
    Ok((sent, losses))
}

/// Whether a correct agent could send this to the client, given what the client advertises.
fn applies(fixture: &Fixture, habits: &Habits) -> bool {
    let text = fixture.message.to_string();
    let params = fixture.params();
    let by_method = match fixture.method.as_str() {
        "fs/read_text_file" => "fs.readTextFile",
        "fs/write_text_file" => "fs.writeTextFile",
        "elicitation/create" if params["mode"] == "form" => "elicitation.form",
        "elicitation/create" if params["mode"] != "url" => "elicitation",
        method if method.starts_with("elicitation/") => "elicitation.url",
        method if method.starts_with("terminal/") => "terminal",
        _ => "",
    };
    let by_kind = match params["update"]["sessionUpdate"]
        .as_str()
        .unwrap_or_default()
    {
        "plan_update" | "plan_removed" => "plan",
        "notice" => "session.notices",
        "compaction_update" | "compaction_summary_chunk" => "session.compaction",
        "subagent_update" | "session_message" | "session_message_chunk" => "subagents",
        _ => "",
    };
    let has_type = |tag: &str| text.contains(&format!(r#""type":"{tag}""#));
    let by_content = [
        (has_type("session"), "subagents"),
        (
            has_type("terminal"),
            if fixture.method == "initialize" {
                "auth.terminal"
            } else {
                "terminal"
            },
        ),
        (
            has_type("boolean") && text.contains("configOptions"),
            "session.configOptions.boolean",
        ),
    ];
    let by_content = by_content
        .into_iter()
        .filter_map(|(present, capability)| present.then_some(capability));
    by_content
        .chain([by_method, by_kind])
        .all(|capability| capability.is_empty() || habits.offers(capability))
}

/// Sends one call. Returns whether the connection outlived it.
async fn call(run: &mut Run, fixture: &Fixture) -> Attempt<bool> {
    run.live.iter_mut().for_each(|live| live.renew());
    let (mut message, mut filling) = (fixture.message.clone(), Filling::new(run)?);
    let text = message.to_string();
    let mut job = None;
    if text.contains("\"terminalId\"") {
        let params = job::params(run)?;
        let Ok(mut started) = Job::start(run, params).await else {
            return Ok(run.live.is_some());
        };
        started.process.tell(Order::Exit(0)).await;
        filling.terminal = started.scope()["terminalId"]
            .as_str()
            .unwrap_or_default()
            .into();
        job = Some(started);
    }
    filling.tool_call = format!("fixture-{}", filling.serial);
    if text.contains("\"toolCallId\"")
        && message["params"]["update"]["sessionUpdate"] != "tool_call"
    {
        let params = permission::announce(run, &run.session.clone(), "other")?;
        filling.tool_call = params["toolCall"]["toolCallId"]
            .as_str()
            .unwrap_or_default()
            .into();
    }
    fit(run, &mut message, &filling);

    let line = run.send(&message)?;
    let expectation = fixture.expectation(&run.settings.criteria.schema);
    let heard = if line.id().is_some() {
        run.answer(&line).await
    } else {
        run.fence().await?
    };
    let reply = match heard {
        Ok(reply) => reply,
        Err(stop) => {
            lost(run, fixture, expectation, &line, stop).await;
            return Ok(false);
        }
    };
    let misunderstood =
        line.id().is_some() && matches!(reply.answer.error_code(), Some(-32700 | -32600 | -32602));
    if let Some(rule) = rule_for(&fixture.method)
        .filter(|_| misunderstood && expectation == Expect::Understood && !may_refuse(run, &line))
    {
        run.ledger.fail(
            rule,
            reply.finding(format!(
                "the valid fixture {} was not understood: {}",
                name(fixture),
                reply.refusal()
            )),
        );
    }
    let terminals = [
        job.map(|job| job.scope()["terminalId"].take())
            .filter(|_| fixture.method != "terminal/release"),
        reply.result().get("terminalId").cloned(),
    ];
    for terminal in terminals.into_iter().flatten() {
        let release = run.ask("terminal/release", json!({"terminalId": terminal}))?;
        if run.answer(&release).await.is_err() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn fit(run: &mut Run, message: &mut Value, filling: &Filling) {
    if message.get("id").is_some() {
        message["id"] = run.fresh_id().into();
    }
    let cancels = message["method"] == "$/cancel_request";
    let Some(params) = message.get_mut("params") else {
        return;
    };
    filling.fill(params);
    if let Some(id) = params
        .get_mut("requestId")
        .filter(|id| id.is_number() || id.is_string())
    {
        let prompt = run.prompt.as_ref().and_then(|prompt| prompt.id().cloned());
        *id = prompt.filter(|_| !cancels).unwrap_or("never-sent".into());
    }
}

/// Whether a client may answer this valid request with -32602, as a value that it does not support.
fn may_refuse(run: &Run, request: &Line) -> bool {
    let params = request.params();
    let known = ["string", "number", "integer", "boolean", "array"];
    let is_odd = |field: &Value| {
        !known.iter().any(|kind| field["type"] == *kind)
            || field["items"]
                .get("type")
                .is_some_and(|kind| kind != "string")
    };
    match request.method().unwrap_or_default() {
        "elicitation/create" => {
            let mut fields = params["requestedSchema"]["properties"]
                .as_object()
                .into_iter()
                .flat_map(|fields| fields.values());
            !run.offers(&format!(
                "elicitation.{}",
                params["mode"].as_str().unwrap_or_default()
            )) || fields.any(is_odd)
        }
        "fs/read_text_file" => {
            params["line"]
                .as_u64()
                .is_some_and(|line| line == 0 || line > FILE_LINES)
                || params["limit"] == 0
        }
        permission::METHOD => params["options"] == json!([]),
        // A client vets commands by a policy of its own.
        "terminal/create" => true,
        _ => false,
    }
}

async fn lost(run: &mut Run, fixture: &Fixture, expectation: Expect, line: &Line, stop: Stop) {
    let gave_up = stop == Stop::Closed && run.has_just_said_no();
    let fate = run.fate(stop).await;
    let (rule, kind) = match expectation {
        _ if gave_up => return,
        Expect::Understood => (rule_for(&fixture.method), "valid"),
        Expect::Refused if line.id().is_some() => (Some("error.invalid-params"), "invalid"),
        Expect::Refused => (Some("rpc.survives-error"), "invalid"),
        Expect::Either => (None, "odd"),
    };
    let message = format!(
        "after the {kind} fixture {}, the client {fate}",
        name(fixture)
    );
    match rule {
        Some(rule) => run.ledger.fail(rule, Run::finding(message, [line])),
        None => run
            .ledger
            .note(format!("No rule forbids it, but {message}")),
    }
}

/// The rule by which a client serves a method.
fn rule_for(method: &str) -> Option<&'static str> {
    Some(match method {
        "session/update" => "update.any-time",
        "$/cancel_request" => "cancelreq.harmless",
        permission::METHOD => "perm.served",
        "fs/read_text_file" => "fs.read",
        "fs/write_text_file" => "fs.write",
        _ if method.starts_with("terminal/") => "term.all-methods",
        _ if method.starts_with("elicitation/") => "elicit.served",
        _ => return None,
    })
}

fn name(fixture: &Fixture) -> String {
    format!("`{}` ({})", fixture.method, fixture.name)
}

/// Answers the client's own calls with the valid results, one of each method in a run. No rule
/// says what a client does with an invalid one. Returns how many were sent.
async fn answer_with(suite: &mut Suite, fixtures: &[&Fixture]) -> Attempt<usize> {
    let schema = suite.settings.criteria.schema.clone();
    let methods = [
        "initialize",
        "session/new",
        "session/load",
        "session/resume",
        "session/prompt",
    ];
    let mut queues = methods.map(|method| {
        let definition = schema
            .method(method)
            .and_then(|method| method.result.as_ref())
            .filter(|_| suite.habits.calls(method));
        let is_valid = |result: &Value| {
            definition.is_some_and(|definition| schema.mismatches(definition, result).is_empty())
        };
        let valid = fixtures
            .iter()
            .filter(|fixture| fixture.method == method && is_valid(&fixture.message["result"]));
        (method, valid.copied().collect::<Vec<_>>().into_iter())
    });
    let (mut sent, has_needs) = (0, suite.habits.has_needs);
    loop {
        let round: Vec<_> = queues
            .iter_mut()
            .filter_map(|(method, queue)| Some((*method, queue.next()?)))
            .collect();
        if round.is_empty() {
            return Ok(sent);
        }
        let run = suite.launch(Persona::default()).await?;
        for (method, fixture) in &round {
            let mut result = fixture.message["result"].clone();
            Filling::early(run).fill(&mut result);
            *run.persona.result(method) = result;
        }
        let offer = run.persona.result("initialize");
        offer["protocolVersion"] = 1.into();
        // A client may stop to sign in, and may need what the plain agent offers.
        let may_stop = has_needs
            || offer["authMethods"]
                .as_array()
                .is_some_and(|methods| !methods.is_empty());
        let event = run.advance(run.settings.startup_timeout).await;
        if matches!(event, Event::Prompt) {
            run.finish().await;
        } else if !may_stop && !run.lines.iter().any(|line| line.frame.is_blamed()) {
            let last = run
                .lines
                .iter()
                .rfind(|line| line.frame.side() == Side::Agent)
                .cloned();
            let stop = if let Event::Stopped(stop) = event {
                stop
            } else {
                Stop::Closed
            };
            let message = format!(
                "given a valid result from the fixtures, the client {}",
                run.fate(stop).await
            );
            run.ledger
                .fail("init.any-capabilities", Run::finding(message, &last));
        }
        sent += round
            .iter()
            .filter(|(method, _)| run.calls(method).next().is_some())
            .count();
    }
}
