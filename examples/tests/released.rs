//! The released command lines of the example programs. `tests/chat` holds the statuses that
//! `acp-chat` gives for a signal.

use std::process::{Command, Stdio};

const CHAT: &str = env!("CARGO_BIN_EXE_acp-chat");

fn status<'a>(program: &str, args: impl IntoIterator<Item = &'a str>) -> Option<i32> {
    let mut command = Command::new(program);
    let output = command.args(args).stdin(Stdio::null()).output();
    output.unwrap().status.code()
}

/// Arguments are read in order, so `--help` is reached only if all before it were understood.
fn is_understood(program: &str, line: &str) -> bool {
    status(program, line.split_whitespace().chain(["--help"])) == Some(0)
}

#[test]
fn every_flag_is_still_understood() {
    let chat = "--prompt p --allow --cwd . --resume s --preset n --agents f --set a=b --set c=d \
        --login m --verbose";
    for (program, line) in [
        (CHAT, chat),
        (CHAT, "--deny"),
        (CHAT, "--version"),
        (env!("CARGO_BIN_EXE_wrapped-runtime"), "agent address file"),
        (env!("CARGO_BIN_EXE_wrapped-runtime"), "daemon address file"),
        #[cfg(feature = "llm")]
        (
            env!("CARGO_BIN_EXE_llm-agent"),
            "--state d --context-window 9",
        ),
    ] {
        assert!(is_understood(program, line), "{program} {line}");
    }
    assert!(!is_understood(CHAT, "--never-a-flag"));
}

#[test]
fn the_exit_statuses_of_acp_chat_keep_their_meaning() {
    let agent = env!("CARGO_BIN_EXE_stream-agent");
    assert_eq!(status(CHAT, ["--prompt", "hi", "--", agent]), Some(0));
    assert_eq!(status(CHAT, ["--prompt", "/panic", "--", agent]), Some(1));
    assert_eq!(status(CHAT, ["--allow", "--deny", "--", agent]), Some(2));
}
