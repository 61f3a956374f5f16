//! The ACP Registry's index, and the settings that refer to it.

use std::path::Path;

use acp_client::{AgentEntry, AgentList, AgentRegistry};
use serde_json::{Value, json};

fn agent(id: &str, distribution: Value) -> Value {
    json!({"id": id, "name": "An agent", "version": "1.2.3", "description": "", "distribution": distribution})
}

fn registry(agents: &[Value]) -> AgentRegistry {
    let index = json!({"version": "1.0.0", "agents": agents, "extensions": []});
    AgentRegistry::from_slice(format!("\u{feff}{index:#}\r\n").as_bytes()).unwrap()
}

/// An archive for each platform, with `changes` made to each.
fn archives(changes: Value) -> Value {
    let mut binary = json!({});
    for os in ["darwin", "linux", "windows"] {
        for arch in ["aarch64", "x86_64"] {
            let mut target = json!({"archive": format!("https://example.com/{os}-{arch}.zip"), "cmd": "./bin/a", "args": ["acp"]});
            target
                .as_object_mut()
                .unwrap()
                .extend(changes.as_object().unwrap().clone());
            binary[format!("{os}-{arch}")] = target;
        }
    }
    json!({ "binary": binary })
}

#[test]
fn a_package_is_pinned_to_one_version_or_refused() {
    for (runner, package, expected) in [
        ("npx", "@scope/a@2.0.0", Some("npx -y @scope/a@2.0.0")),
        ("npx", "a@2.0.0-beta.1", Some("npx -y a@2.0.0-beta.1")),
        ("npx", "@scope/a", Some("npx -y @scope/a@1.2.3")),
        ("npx", "a@latest", Some("npx -y a@1.2.3")),
        ("npx", "a@^1.0.0", Some("npx -y a@1.2.3")),
        ("npx", "a@1.x.0", Some("npx -y a@1.2.3")),
        ("npx", "a@1", Some("npx -y a@1.2.3")),
        ("uvx", "a==2.0", Some("uvx a==2.0")),
        ("uvx", "a[acp]@2.0.0", Some("uvx a[acp]@2.0.0")),
        ("uvx", "a>=1", Some("uvx a@1.2.3")),
        ("uvx", "a", Some("uvx a@1.2.3")),
        ("npx", "--call=sh", None),
        ("npx", "someone/repository", None),
        ("npx", "a@https://example.com/a.tgz", None),
        ("uvx", "../folder", None),
        ("uvx", "", None),
    ] {
        let registry = registry(&[agent("a", json!({runner: {"package": package}}))]);
        let entry = registry.get("A").unwrap().entry().ok();
        let line = entry.map(|it| format!("{} {}", it.command, it.args.join(" ")));
        assert_eq!(line.as_deref(), expected, "{package}");
    }
}

#[test]
fn a_binary_gives_this_platforms_archive_checksum_and_command() {
    let registry = registry(&[agent("a", archives(json!({"sha256": "AB".repeat(32)})))]);
    let agent = registry.get("a").unwrap();
    assert!(agent.entry().unwrap_err().to_string().contains("unpack"));
    let binary = agent.binary().unwrap();
    let os = std::env::consts::OS.replace("macos", "darwin");
    assert_eq!(
        binary.archive,
        format!("https://example.com/{os}-{}.zip", std::env::consts::ARCH)
    );
    assert_eq!(binary.sha256, Some("ab".repeat(32)));
    let folder = std::env::temp_dir();
    let entry = binary.entry(&folder);
    assert_eq!(Path::new(&entry.command), folder.join("bin/a"));
    assert_eq!(entry.args, ["acp"]);
}

#[test]
fn a_faulty_agent_says_why_and_hides_no_other() {
    let npx = || json!({"npx": {"package": "a"}});
    let faulty = [
        (
            agent("a", archives(json!({"cmd": "./../../sh"}))),
            "\"cmd\"",
        ),
        (
            agent("b", archives(json!({"cmd": r"C:\sh.exe"}))),
            "\"cmd\"",
        ),
        (agent("c", archives(json!({"cmd": "/bin/sh"}))), "\"cmd\""),
        (agent("d", archives(json!({"sha256": "abc"}))), "\"sha256\""),
        (
            agent("e", archives(json!({"archive": "file:///a.zip"}))),
            "\"archive\"",
        ),
        (
            agent("f", json!({"binary": {"plan9-mips": {}}})),
            "no build for",
        ),
        (agent("../g", npx()), "\"id\""),
        (agent("twice", npx()), "twice"),
        (agent("twice", npx()), "twice"),
    ];
    let mut agents: Vec<_> = faulty.iter().map(|(agent, _)| agent.clone()).collect();
    agents.extend([json!(7), agent("good", npx())]);
    let registry = registry(&agents);
    for (agent, cause) in faulty {
        let listed = registry.get(agent["id"].as_str().unwrap());
        assert!(listed.iter().all(|agent| agent.binary().is_none()));
        let error = listed.and_then(|agent| agent.entry()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    registry.get("good").unwrap().entry().unwrap();
    assert_eq!(registry.iter().count(), 10);
}

#[test]
fn what_is_no_index_is_refused_with_its_cause() {
    let deep = "[".repeat(100_000);
    let huge = " ".repeat(17 << 20);
    for (index, cause) in [
        ("<html>", "not valid JSON"),
        (&deep, "not valid JSON"),
        (&huge, "16 MiB"),
        ("{}", "\"agents\""),
        (r#"{"version": "2.0.0", "agents": []}"#, "version 1"),
    ] {
        let error = AgentRegistry::from_slice(index.as_bytes()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn zeds_registry_entries_resolve_through_the_index() {
    let package =
        json!({"npx": {"package": "a", "args": ["--acp"], "env": {"A": "theirs", "B": "theirs"}}});
    let registry = registry(&[
        agent("gemini", package.clone()),
        agent("mine", package),
        agent("unpacked", archives(json!({}))),
        agent("packed", archives(json!({}))),
    ]);
    let settings = r#"{"agent_servers": {
        "gemini": {"type": "registry", "env": {"B": "ours"}, "default_mode": "plan"},
        "mine": {"type": "custom", "command": "own"},
        "codex-acp": {"type": "registry"},
        "unpacked": {"type": "registry"},
        "packed": {"type": "registry"},
        "unlisted": {"type": "registry"},
    }}"#;
    let list = settings.parse::<AgentList>().unwrap();
    let list = list.with_registry(&registry, |agent| {
        (agent.id == "unpacked").then(std::env::temp_dir)
    });

    let gemini = AgentEntry::new("npx").args(["-y", "a@1.2.3", "--acp"]);
    let mut gemini = gemini
        .env("A", "theirs")
        .env("B", "ours")
        .missing_files_read_empty(true);
    gemini.default_mode = Some("plan".into());
    assert_eq!(list.get("gemini"), Ok(&gemini));
    assert_eq!(list.get("mine"), Ok(&AgentEntry::new("own")));
    assert_eq!(
        list.get("codex-acp").ok(),
        AgentEntry::preset("codex").as_ref()
    );
    assert!(Path::new(&list.get("unpacked").unwrap().command).ends_with("bin/a"));
    for (name, cause) in [("packed", "unpack"), ("unlisted", "no agent \"unlisted\"")] {
        assert!(list.get(name).unwrap_err().to_string().contains(cause));
    }
}
