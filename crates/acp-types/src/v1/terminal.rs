//! Commands that the client runs for the agent.

use std::path::PathBuf;

use super::{EnvVariable, SessionId};
use crate::Meta;

method!("terminal/create": CreateTerminalRequest -> CreateTerminalResponse);
method!("terminal/output": TerminalOutputRequest -> TerminalOutputResponse);
method!("terminal/wait_for_exit": WaitForTerminalExitRequest -> WaitForTerminalExitResponse);
method!("terminal/kill": KillTerminalRequest -> KillTerminalResponse);
method!("terminal/release": ReleaseTerminalRequest -> ReleaseTerminalResponse);

id! {
    /// Names a terminal until it is released. The client chooses it.
    pub struct TerminalId;
}

object! {
    /// `terminal/create`: the agent starts a command. The answer does not wait for its end.
    pub struct CreateTerminalRequest(
        /// The session that will own the terminal.
        session_id as "sessionId": SessionId,
        /// The program to run.
        command: String,
    ) {
        /// The program's arguments.
        args: Vec<String> [null_is_empty, omit_empty],
        /// Variables to add to its environment.
        env: Vec<EnvVariable> [null_is_empty, omit_empty],
        /// The folder to run it in, as an absolute path.
        cwd: Option<PathBuf>,
        /// How many bytes of output to keep. Past that, the oldest are dropped.
        output_byte_limit as "outputByteLimit": Option<u64>,
    }

    /// The command has started.
    pub struct CreateTerminalResponse(
        /// The terminal, which the agent has to release.
        terminal_id as "terminalId": TerminalId,
    ) {}

    /// `terminal/output`: the agent asks what a command has printed so far.
    pub struct TerminalOutputRequest(
        /// The session that owns the terminal.
        session_id as "sessionId": SessionId,
        /// Which terminal.
        terminal_id as "terminalId": TerminalId,
    ) {}

    /// What a command has printed so far.
    pub struct TerminalOutputResponse(
        /// The text that was kept.
        output: String,
        /// Whether the limit cut off its start.
        truncated: bool,
    ) {
        /// How the command ended, once it has.
        exit_status as "exitStatus": Option<TerminalExitStatus> [lenient],
    }

    /// How a command ended.
    pub struct TerminalExitStatus() {
        /// The code that it exited with, unless a signal ended it.
        exit_code as "exitCode": Option<u32> [lenient],
        /// The name of the signal that ended it.
        signal: Option<String> [lenient],
    }

    /// `terminal/wait_for_exit`: the agent asks to be answered when a command has ended.
    pub struct WaitForTerminalExitRequest(
        /// The session that owns the terminal.
        session_id as "sessionId": SessionId,
        /// Which terminal.
        terminal_id as "terminalId": TerminalId,
    ) {}

    /// The command has ended. It converts to and from a [`TerminalExitStatus`].
    pub struct WaitForTerminalExitResponse() {
        /// The code that it exited with, unless a signal ended it.
        exit_code as "exitCode": Option<u32> [lenient],
        /// The name of the signal that ended it.
        signal: Option<String> [lenient],
    }

    /// `terminal/kill`: the agent ends a command, and can still ask for its output.
    pub struct KillTerminalRequest(
        /// The session that owns the terminal.
        session_id as "sessionId": SessionId,
        /// Which terminal.
        terminal_id as "terminalId": TerminalId,
    ) {}

    /// The command was told to end.
    pub struct KillTerminalResponse() {}

    /// `terminal/release`: the agent gives a terminal up, which ends a running command.
    pub struct ReleaseTerminalRequest(
        /// The session that owns the terminal.
        session_id as "sessionId": SessionId,
        /// Which terminal.
        terminal_id as "terminalId": TerminalId,
    ) {}

    /// The terminal's id is no longer valid.
    pub struct ReleaseTerminalResponse() {}
}

from! {
    |status: TerminalExitStatus| -> WaitForTerminalExitResponse {
        let TerminalExitStatus { exit_code, signal, meta, unknown } = status;
        Self { exit_code, signal, meta, unknown }
    }
    |response: WaitForTerminalExitResponse| -> TerminalExitStatus {
        let WaitForTerminalExitResponse { exit_code, signal, meta, unknown } = response;
        Self { exit_code, signal, meta, unknown }
    }
}
