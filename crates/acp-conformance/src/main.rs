//! The `acp-conformance` command.

fn main() -> std::process::ExitCode {
    acp_conformance::main()
}
