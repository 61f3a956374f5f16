//! The slash commands: their list, and which function plays each.

use acp_agent::v1::{self, StopReason};
use acp_agent::{Error, Result};

use super::script::{Script, excuse};

/// Name, arguments and effect.
#[rustfmt::skip]
const COMMANDS: &[(&str, &str, &str)] = &[
    ("help", "", "Lists these commands"),
    ("echo", "TEXT", "Says the text back"),
    ("stream", "[N [SIZE]]", "Sends N chunks of SIZE bytes"),
    ("slow", "", "Sends ten chunks a second until cancelled"),
    ("wait", "", "Sends one chunk, then waits until cancelled"),
    ("think", "", "Sends a thought, then an answer"),
    ("snapshots", "", "Streams two messages that have ids"),
    ("image", "", "Sends an image"),
    ("tool", "", "Asks permission for an edit and shows its diff; writes nothing"),
    ("read", "[PATH]", "Reads a file through the client"),
    ("write", "[PATH [TEXT]]", "Asks, then writes a file through the client"),
    ("run", "[PROGRAM [ARG...]]", "Asks, then runs a program in the client's terminal"),
    ("kill", "[PROGRAM [ARG...]]", "Asks, then starts a program and kills it"),
    ("plan", "", "Reports a checklist, and a Markdown plan that it then removes"),
    ("usage", "", "Reports tokens and cost"),
    ("title", "[TEXT]", "Renames the session"),
    ("notice", "", "Sends a warning, and a notice of a private severity"),
    ("compact", "", "Reports a compaction with a summary"),
    ("form", "", "Asks for a name in a form, and says it back"),
    ("url", "", "Asks the user to visit a page, then reports that flow complete"),
    ("subagents", "", "Runs a subagent that can be cancelled, one that cannot, and one that fails"),
    ("subagent-wait", "", "Runs a subagent that waits until it is cancelled"),
    ("mode", "[ID]", "Switches the mode, or says it"),
    ("models", "", "Replaces the list of options, adding a model"),
    ("setup", "", "Says the session's folders, system prompt and options"),
    ("mcp", "", "Says what each MCP server answered"),
    ("extension", "", "Sends the client `_mock/note` and `_mock/echo`, and a trace context"),
    ("later", "", "Renames the session just after the turn has ended"),
    ("stop", "REASON", "Ends with end_turn, max_tokens, max_turn_requests or refusal"),
    ("fail", "", "Ends the turn with an error"),
    ("expire", "", "Signs out, as an expired token would"),
    ("tour", "", "Plays every command that ends by itself and needs no argument"),
];

#[rustfmt::skip]
const TOUR: &[&str] = &[
    "think", "snapshots", "image", "plan", "tool", "read", "write", "run", "kill", "notice",
    "compact", "form", "url", "subagents", "extension", "models", "usage", "title",
];

pub(super) fn available() -> v1::AvailableCommandsUpdate {
    v1::AvailableCommandsUpdate::new(COMMANDS.iter().map(|&(name, hint, effect)| {
        let mut command = v1::AvailableCommand::new(name, effect);
        command.input = (!hint.is_empty()).then(|| hint.into());
        command
    }))
}

pub(super) fn help(indent: &str) -> String {
    let commands = COMMANDS.iter();
    let commands = commands.map(|(name, hint, effect)| (format!("/{name} {hint}"), *effect));
    let ordinary = "Streams text, then does as /tool";
    commands
        .chain([("anything else".into(), ordinary)])
        .map(|(usage, effect)| format!("{indent}{usage:<26}{effect}\n"))
        .collect()
}

pub(super) async fn run(script: &Script<'_>, prompt: &[v1::ContentBlock]) -> Result<StopReason> {
    let text = prompt.iter().find_map(v1::ContentBlock::as_text);
    let command = text.and_then(|text| text.trim_start().strip_prefix('/'));
    let command = command.map(|it| it.split_once(char::is_whitespace).unwrap_or((it, "")));
    match command.filter(|(name, _)| COMMANDS.iter().any(|known| known.0 == *name)) {
        Some(("stop", reason)) => return stop_reason(reason.trim()),
        Some(("tour", _)) => {
            for name in TOUR {
                play(script, name, "").await?;
            }
            script.visit_plan_mode().await?;
        }
        Some((name, rest)) => play(script, name, rest).await?,
        None => {
            script.greet(prompt).await?;
            play(script, "tool", "").await?;
        }
    }
    Ok(StopReason::EndTurn)
}

async fn play(script: &Script<'_>, name: &str, rest: &str) -> Result<()> {
    let argument = Some(rest.trim()).filter(|argument| !argument.is_empty());
    let step = match name {
        "echo" => script.turn.say(rest).await,
        "stream" => script.stream(rest).await,
        "slow" => script.slow().await,
        "wait" => script.wait().await,
        "think" => script.think().await,
        "snapshots" => script.snapshots().await,
        "image" => script.image().await,
        "tool" => script.edit().await,
        "read" => script.read(argument).await,
        "write" => script.write(argument).await,
        "run" => script.run(argument).await,
        "kill" => script.kill(argument).await,
        "plan" => script.plan().await,
        "usage" => script.usage().await,
        "title" => script.title(argument).await,
        "notice" => script.notice().await,
        "compact" => script.compact().await,
        "form" => script.form().await,
        "url" => script.url().await,
        "subagents" => script.subagents().await,
        "subagent-wait" => script.waiting_subagent().await,
        "mode" => script.mode(argument).await,
        "models" => script.models().await,
        "setup" => script.setup().await,
        "mcp" => script.mcp().await,
        "extension" => script.extension().await,
        "later" => script.later().await,
        "fail" => Err(Error::failed("The mock agent failed, as it was asked to")),
        "expire" => script.expire(),
        _ => script.line(format!("```\n{}```", help(""))).await,
    };
    excuse(&script.turn, step).await
}

fn stop_reason(name: &str) -> Result<StopReason> {
    match StopReason::from(name) {
        StopReason::Cancelled | StopReason::Unknown(_) => Err(Error::invalid_params(
            "Use /stop with end_turn, max_tokens, max_turn_requests or refusal",
        )),
        reason => Ok(reason),
    }
}
