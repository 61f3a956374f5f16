//! For each checked MUST, and each SHOULD that a probe decides, a fault of the model client that breaks it.

use std::sync::Mutex;

use acp_conformance::{Level, Rule, Side};

use super::{SIGNAL, judge};

/// The rule, and the words that give the model client its fault.
const MUTATIONS: &[(&str, &str)] = &[
    ("auth.terminal-exit", "keep-connection"),
    ("auth.terminal-launch", "login-without-env"),
    #[cfg(unix)]
    ("cancel.late-updates", "leave-after-cancel"),
    ("cancelreq.answered", "cancel-is-internal-error"),
    ("cancelreq.harmless", "die-on=cancel_request"),
    ("cancelreq.harmless", r#"die-on={"requestId":1}"#),
    (
        "config.category-unknown",
        r#"die-on="category":"not_yet_defined""#,
    ),
    ("config.type-unknown", "die-on=_slider"),
    (
        "elicit.complete-unknown",
        r#"die-on="elicitationId":"never-sent""#,
    ),
    ("elicit.complete-unknown", "die-on-second-completion"),
    (
        "elicit.complete-unknown",
        "accept-links die-on-second-completion",
    ),
    ("elicit.no-prefetch", "prefetch"),
    ("elicit.served", "refuse=requestId"),
    ("error.invalid-params", "die-on=\"options\":42"),
    ("error.unknown-code", "odd-code-is-success"),
    ("error.unknown-method", "accept-any-method"),
    ("ext.ignore-notifications", "die-on=/news"),
    ("ext.meta-opaque", "die-on=_meta"),
    ("ext.meta-opaque", "refuse=_meta"),
    ("ext.unknown-variant", "any-mode-is-a-form"),
    ("fs.read", "ascii-only"),
    ("fs.read", "refuse=fs/read"),
    ("fs.read-missing", "missing-is-empty"),
    ("fs.read-range", "lines-from-zero"),
    ("fs.roots", "no-roots"),
    ("fs.roots", "roots-by-prefix"),
    ("fs.write", "never-truncate"),
    ("fs.write-creates", "never-create"),
    ("init.any-capabilities", "needs-load"),
    ("init.version-disconnect", "any-version"),
    ("list.end", "list page-forever"),
    (
        "load.accept-replay",
        "load die-before-turn-on=user_message_chunk",
    ),
    ("notice.inert", "die-on=\"severity\":\"error\""),
    ("notice.inert", "cancel-on-error"),
    ("perm.served", "refuse=request_permission"),
    ("plan.remove-unknown", "die-on=plan_removed"),
    ("rpc.survives-error", "leave-after-refusing"),
    ("sec.no-auto-fetch", "fetch-links"),
    ("shape.lenient-read", "ignore=\"annotations\":42"),
    ("shape.unknown-fields", "die-on=notYetDefined"),
    ("shape.unknown-fields", "refuse=notYetDefined"),
    ("stdio.offered", "say-nothing"),
    ("sub.child-cwd", "forget-child-cwd"),
    ("sub.child-cwd", "inherit-nothing"),
    ("sub.serves-children", "refuse=child-1"),
    ("sub.serves-children", "refuse=grandchild-1"),
    ("sub.serves-children", "refuse-between-turns"),
    ("term.all-methods", "die-on=terminal/create"),
    ("term.char-boundary", "cut-anywhere"),
    ("term.char-boundary", r"cut-code-units swap=<half>=>\ude00"),
    ("term.create-returns", "one-terminal-id"),
    ("term.kill", "kill-releases"),
    ("term.kill", "kill-clears-output"),
    ("term.launch", "split-arguments"),
    ("term.limit", "keep-the-start"),
    ("term.output", "status-while-running"),
    ("term.policy", "no-roots"),
    ("term.release", "release-keeps-id"),
    ("term.wait", "never-wait"),
    ("term.wait", "killed-is-success"),
    ("update.any-time", "updates-only-in-turns"),
    ("update.any-time", "die-before-turn-on=agent_message_chunk"),
    ("update.any-time", "die-before-turn-on=tool_call_update"),
    ("update.any-time", "die-on=usage_update"),
];

/// Faults that show only as silence, so that each costs a timeout.
const STALLS: &[(&str, &str)] = &[
    #[cfg(unix)]
    ("cancel.permissions", "ask-user withdraw-only-one"),
    ("rpc.duplex", "wait-on-the-reader"),
    ("stdio.stderr-harmless", "never-read-stderr"),
    ("sub.descendant-requests", "ask-user forget-child-questions"),
    (
        "sub.descendant-requests",
        "ask-user forget-grandchild-questions",
    ),
    ("sub.descendant-requests", "ask-user close-keeps-questions"),
    ("term.create-returns", "create-waits"),
    ("term.wait", "kill-forgets-waits"),
];

/// Faults that the monitor sees in any traffic, so that no choice of rules shortens their run.
const SLIPS: &[(&str, &str)] = &[
    ("auth.logout-gated", "minimal call=logout"),
    (
        "auth.method-advertised",
        r#"minimal put=authenticate:methodId="other""#,
    ),
    ("auth.terminal-no-authenticate", "authenticate-anyhow"),
    ("close.gated", "minimal close-ungated"),
    (
        "close.gated",
        "minimal call=session/close if-key=/agentCapabilities/sessionCapabilities/close",
    ),
    (
        "config.set-boolean",
        r#"minimal call=session/set_config_option put=session/set_config_option:configId="model" put=session/set_config_option:value=true"#,
    ),
    (
        "config.set-listed",
        r#"minimal call=session/set_config_option put=session/set_config_option:configId="model" put=session/set_config_option:value="huge""#,
    ),
    ("delete.gated", "minimal call=session/delete"),
    (
        "dirs.gated",
        r#"minimal put=session/new:additionalDirectories=["/more"]"#,
    ),
    (
        "ext.method-prefix",
        r#"minimal say={"jsonrpc":"2.0","method":"vendor/hello"}"#,
    ),
    ("ext.no-root-fields", "minimal put=session/new:vendor=1"),
    ("init.first", "minimal hasty"),
    (
        "init.version-kept",
        r#"minimal say={"jsonrpc":"2.0","id":"x","method":"auth/logout","params":{}}"#,
    ),
    ("list.cursor-opaque", "minimal list swap=%2F=>/"),
    ("list.gated", "minimal call=session/list"),
    (
        "load.gated",
        "minimal call=session/load if-key=/agentCapabilities/loadSession",
    ),
    (
        "mcp.http-gated",
        r#"minimal put=session/new:mcpServers=[{"type":"http","name":"n","url":"u","headers":[]}]"#,
    ),
    (
        "mcp.sse-gated",
        r#"minimal put=session/new:mcpServers=[{"type":"sse","name":"n","url":"u","headers":[]}]"#,
    ),
    (
        "mode.set-listed",
        r#"minimal call=session/set_mode put=session/set_mode:modeId="other""#,
    ),
    ("perm.option-offered", "minimal swap=option-7=>allow"),
    (
        "prompt.content-gated",
        r#"minimal put=session/prompt:prompt=[{"type":"image","mimeType":"image/png","data":"AA=="}]"#,
    ),
    ("resume.gated", "minimal call=session/resume"),
    ("rpc.answer", r#"minimal ignore="id":-7"#),
    ("rpc.answer-once", "minimal answer-twice"),
    (
        "rpc.call-kind",
        r#"minimal say={"jsonrpc":"2.0","method":"session/set_mode","params":{"sessionId":{session},"modeId":"ask"}}"#,
    ),
    (
        "rpc.direction",
        r#"minimal say={"jsonrpc":"2.0","method":"elicitation/complete","params":{"elicitationId":"e"}}"#,
    ),
    (
        "rpc.error-shape",
        r#"minimal swap="message":"Refused"=>"message":7"#,
    ),
    ("rpc.id-echo", r#"minimal swap="id":"41"=>"id":41"#),
    (
        "rpc.id-type",
        r#"minimal say={"jsonrpc":"2.0","id":true,"method":"_model/hello"}"#,
    ),
    ("rpc.notification-silent", "minimal answer=/news"),
    ("rpc.notification-silent", r#"minimal answer="update":42"#),
    ("rpc.null-id-error", r#"minimal swap="id":null=>"id":12345"#),
    (
        "rpc.request-shape",
        r#"minimal say={"jsonrpc":"2.0","method":"_model/hello","params":7}"#,
    ),
    (
        "rpc.result-xor-error",
        r#"minimal swap="id":-7=>"id":-7,"error":{"code":1,"message":"No"}"#,
    ),
    (
        "rpc.version",
        r#"minimal say={"jsonrpc":"1.0","method":"_model/hello"}"#,
    ),
    (
        "session.setup-first",
        r#"minimal put=session/prompt:sessionId="made-up""#,
    ),
    (
        "shape.absolute-paths",
        r#"minimal put=session/new:mcpServers=[{"name":"n","command":"npx","args":[],"env":[]}]"#,
    ),
    (
        "shape.base64",
        r#"minimal when=/agentCapabilities/promptCapabilities/image put=session/prompt:prompt=[{"type":"image","mimeType":"image/png","data":"?!"}]"#,
    ),
    ("shape.params", "minimal put=session/prompt:prompt=7"),
    ("shape.result", "minimal flat-outcome"),
    ("stdio.clean-stdin", "minimal say=hello"),
    (
        "stdio.no-batch",
        r#"minimal say=[{"jsonrpc":"2.0","method":"_model/hello"}]"#,
    ),
    (
        "stdio.one-per-line",
        r#"minimal say={"jsonrpc":"2.0",<break>"method":"_model/hello"} swap=<break>=>\n"#,
    ),
    (
        "stdio.utf8",
        r#"minimal say={"jsonrpc":"2.0","method":"_model/\xff"}"#,
    ),
    #[cfg(unix)]
    ("sub.cancel-gated", "cancel-children"),
    #[cfg(unix)]
    ("sub.dismiss-elicitations", "ask-user keep-forms-open"),
    ("sub.restricted", "close-children"),
    (
        "sysprompt.content",
        r#"minimal when=/agentCapabilities/sessionCapabilities/systemPrompt put=session/new:systemPrompt={"mode":"append","content":[]}"#,
    ),
    (
        "sysprompt.gated",
        r#"minimal put=session/new:systemPrompt={"mode":"append","content":[{"type":"text","text":"x"}]}"#,
    ),
    (
        "sysprompt.override-gated",
        r#"minimal when=/agentCapabilities/sessionCapabilities/systemPrompt put=session/new:systemPrompt={"mode":"override","content":[{"type":"text","text":"x"}]}"#,
    ),
];

fn all() -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    MUTATIONS.iter().chain(STALLS).chain(SLIPS)
}

pub(crate) fn mutated() -> Vec<&'static str> {
    all().map(|(rule, _)| *rule).collect()
}

/// The rules that probes decide.
pub(super) fn probed() -> Vec<&'static str> {
    MUTATIONS
        .iter()
        .chain(STALLS)
        .map(|(rule, _)| *rule)
        .collect()
}

/// Judges the model client with each fault, by the `flags` for its rule. Much of a run is waiting,
/// so four go at once.
fn assert_each_breaks_just_its_rule<'a>(
    mutations: impl Iterator<Item = &'a (&'a str, &'a str)> + Send,
    flags: impl Fn(&'a str) -> Vec<&'a str> + Sync,
) {
    let (queue, wrong) = (Mutex::new(mutations), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while let Some((rule, fault)) = next() {
                    let judged = judge(&[&flags(rule), SIGNAL].concat(), fault);
                    let mut broken = judged.broken();
                    // The model takes some invalid fixtures for valid.
                    broken.retain(|id| id == rule || *id != "error.invalid-params");
                    if broken != [*rule] {
                        let text = judged.findings();
                        wrong.lock().unwrap().push(format!(
                            "`{fault}` breaks {broken:?}, not just {rule}:\n{text}"
                        ));
                    }
                }
            });
        }
    });
    let wrong = wrong.into_inner().unwrap();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_fault_breaks_its_rule() {
    assert_each_breaks_just_its_rule(MUTATIONS.iter(), |rule| {
        vec!["--only", rule, "--timeout", "60"]
    });
}

#[test]
fn each_stall_breaks_its_rule() {
    assert_each_breaks_just_its_rule(STALLS.iter(), |rule| {
        vec!["--only", rule, "--timeout", "10"]
    });
}

#[test]
#[ignore = "slow: the whole suite for each fault"]
fn each_fault_breaks_no_other_rule() {
    let wanted = std::env::var("ACP_MUTATION").unwrap_or_default();
    let is_must = |rule| Rule::find(rule).unwrap().level() == Level::Must;
    let chosen = all().filter(|mutation| is_must(mutation.0) || SLIPS.contains(mutation));
    let chosen = chosen.filter(|(rule, _)| wanted.split(',').any(|start| rule.starts_with(start)));
    assert_each_breaks_just_its_rule(chosen, |_| vec!["--timeout", "10"]);
}

#[test]
#[cfg_attr(not(unix), ignore = "some of the faulty clients need signals")]
fn each_checked_must_has_a_faulty_client() {
    let mutated = mutated();
    let musts = Rule::all()
        .iter()
        .filter(|rule| rule.level() == Level::Must && rule.is_checked(Side::Client));
    let missing: Vec<_> = musts
        .map(Rule::id)
        .filter(|id| !mutated.contains(id))
        .collect();
    assert_eq!(missing, [""; 0]);
}
