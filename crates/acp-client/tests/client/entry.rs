//! Agents as data.

use acp_client::{AgentEntry, AgentList};

const SETTINGS: &str = r#"// Zed settings
{
  "theme": "One Dark",
  "agent_servers": {
    /* mine */
    "My Agent": {
      "type": "custom",
      "command": "node",
      "args": ["index.js", "--port", 8080,],
      "env": { "URL": "https://example.com//x" },
      "default_mode": "plan",
    },
    "old": { "command": "old-agent", "args": null, "env": null },
    "gemini": { "type": "registry", "env": { "DEBUG": true } },
    "goose": { "type": "registry" },
  },
}
"#;

#[test]
fn the_stored_form_is_stable() {
    let stored = r#"{"command":"a","args":["b"],"env":{"C":"d"},"missing_files_read_empty":true}"#;
    let entry = AgentEntry::new("a")
        .args(["b"])
        .env("C", "d")
        .missing_files_read_empty(true);
    assert_eq!(serde_json::from_str::<AgentEntry>(stored).unwrap(), entry);
    assert_eq!(serde_json::to_string(&entry).unwrap(), stored);
}

#[test]
fn presets_are_plain_entries() {
    let line = |name| {
        let entry = AgentEntry::preset(name).unwrap();
        format!("{} {}", entry.command, entry.args.join(" "))
    };
    assert_eq!(
        line("codex"),
        "npx -y @agentclientprotocol/codex-acp@latest"
    );
    assert_eq!(line("Gemini"), "gemini --acp");
    assert_eq!(
        line("claude"),
        "npx -y @agentclientprotocol/claude-agent-acp@latest"
    );
    assert_eq!(AgentEntry::preset("other"), None);
}

#[test]
fn settings_read_as_people_save_them() {
    let agents: AgentList = SETTINGS.parse().unwrap();
    let mut mine = AgentEntry::new("node")
        .args(["index.js", "--port", "8080"])
        .env("URL", "https://example.com//x");
    mine.default_mode = Some("plan".into());
    assert_eq!(agents.get("my agent"), Ok(&mine));
    assert_eq!(agents.get("old"), Ok(&AgentEntry::new("old-agent")));
    let gemini = AgentEntry::preset("gemini").unwrap().env("DEBUG", "true");
    assert_eq!(agents.get("gemini"), Ok(&gemini));

    let windows = format!("\u{feff}{}", SETTINGS.replace('\n', "\r\n"));
    assert_eq!(windows.parse(), Ok(agents));
}

#[test]
fn what_cannot_be_used_is_named() {
    let agents: AgentList = SETTINGS.parse().unwrap();
    let missing = agents.get("goose").unwrap_err().to_string();
    assert!(
        missing.contains("registry entry works only for claude, codex, gemini; write a custom"),
        "{missing}"
    );
    assert!(
        agents
            .get("nobody")
            .unwrap_err()
            .to_string()
            .contains("My Agent")
    );
    let broken = "{\n\"agent_servers\": {]".parse::<AgentList>().unwrap_err();
    assert!(broken.to_string().contains("line 2"), "{broken}");
}

#[test]
fn secrets_stay_out_of_debug_output_and_errors() {
    let entry = AgentEntry::new("a").env("KEY", "hunter2");
    let list = r#"{"agent_servers": {"a": {"type": "registry", "env": {"KEY": "hunter2"}}}}"#;
    let list: AgentList = list.parse().unwrap();
    assert!(!format!("{entry:?} {list:?}").contains("hunter2"));
    let error = serde_json::from_str::<AgentEntry>(r#"{"command":"a","env":"KEY=hunter2"}"#);
    assert_eq!(
        error.unwrap_err().to_string(),
        r#""env" must be an object of names and values"#
    );
}

#[test]
fn a_whole_line_as_the_command_gets_advice() {
    let error = AgentEntry::new("gemini --acp").to_command().unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
    assert!(error.to_string().contains("arguments apart"), "{error}");
}

#[cfg(unix)]
#[test]
fn the_command_is_found_on_the_entrys_own_path_and_must_be_executable() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("my agent");
    std::fs::write(&program, "#!/bin/sh\n").unwrap();
    let error = AgentEntry::new(program.to_str().unwrap())
        .to_command()
        .unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::PermissionDenied);

    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    let entry = AgentEntry::new("my agent").env("PATH", folder.path().to_str().unwrap());
    assert_eq!(entry.to_command().unwrap().get_program(), program);
}
