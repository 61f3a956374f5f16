//! The permission policy, on requests in the shapes that real agents send.

use acp_client::{PermissionPolicy, v1};
use serde_json::{Value, json};
use tempfile::TempDir;

const POLICY: &str = r#"// For unattended runs.
{
  "allow": [
    { "kind": ["read", "search"], "folder": "." },
    { "kind": "Edit", "folder": ["src", "tests/"] },
    { "command": ["cargo test", "git", "env"] },
    { "command": "cat", "folder": "." },
  ],
  "ask": [{ "kind": "edit", "folder": "src/build.rs" }],
  "reject": [{ "command": ["git push", "rm -rf"] }, { "folder": ".env" }, { "kind": "fetch" }],
}"#;

struct Project {
    root: TempDir,
    policy: PermissionPolicy,
}

impl Project {
    fn under(policy: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("project/src")).unwrap();
        let policy = policy.parse().unwrap();
        Self { root, policy }
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.root.path().join("project").join(name)
    }

    fn answer(&self, mut call: Value, known: Option<Value>, kinds: &[&str]) -> String {
        call["toolCallId"] = "t".into();
        let options: Vec<_> = kinds
            .iter()
            .map(|it| json!({"optionId": it, "name": it, "kind": it}))
            .collect();
        let request = json!({"sessionId": "s", "toolCall": call, "options": options});
        let request: v1::RequestPermissionRequest = serde_json::from_value(request).unwrap();
        let known = known.map(|call| serde_json::from_value(call).unwrap());
        match self.policy.answer(&self.path(""), &request, known.as_ref()) {
            Some(answer) => answer
                .option_id()
                .map_or("cancelled", |id| id.as_str())
                .replace("_once", ""),
            None => "ask".into(),
        }
    }

    fn judge(&self, call: Value) -> String {
        self.answer(
            call,
            None,
            &["allow_always", "allow_once", "reject_always", "reject_once"],
        )
    }

    fn touch(&self, kind: &str, names: &[&str]) -> String {
        let locations: Vec<_> = names
            .iter()
            .map(|name| json!({"path": self.path(name)}))
            .collect();
        self.judge(json!({"kind": kind, "locations": locations}))
    }

    fn run(&self, command: impl Into<Value>) -> String {
        self.judge(json!({"kind": "execute", "title": "cargo test", "rawInput": {"command": command.into()}}))
    }
}

#[test]
fn files_are_judged_by_kind_and_folder_and_the_strictest_path_decides() {
    let project = Project::under(POLICY);
    for (kind, names, expected) in [
        ("read", &["README.md"][..], "allow"),
        ("edit", &["src/new/a.rs", "tests/b.rs"], "allow"),
        ("edit", &["src/a.rs", "Cargo.toml"], "ask"),
        ("edit", &["src-other/a.rs"], "ask"),
        ("edit", &["src/../../outside"], "ask"),
        ("edit", &["src/build.rs"], "ask"),
        ("edit", &["src/a.rs", "src/../.env"], "reject"),
        ("edit", &[], "ask"),
        ("read", &[".ENV"], "ask"),
        ("search", &["."], "ask"),
        ("search", &["src"], "allow"),
        ("delete", &["src/a.rs"], "ask"),
        ("newer_kind", &["src/a.rs"], "ask"),
        ("fetch", &[], "reject"),
    ] {
        assert_eq!(project.touch(kind, names), expected, "{kind} {names:?}");
    }
    let many: Vec<_> = (0..2000).map(|n| format!("src/{n}")).collect();
    let many: Vec<_> = many.iter().map(String::as_str).collect();
    assert_eq!(project.touch("edit", &many), "ask");
}

#[cfg(unix)]
#[test]
fn a_path_that_leaves_through_a_link_is_asked_whatever_the_default() {
    use std::os::unix::fs::symlink;

    for default in ["allow", "reject"] {
        let rules = json!({"allow": [{"folder": ["src", "out"]}], "reject": [{"folder": ".env"}], "default": default});
        let project = Project::under(&rules.to_string());
        std::fs::write(project.path(".env"), "").unwrap();
        symlink(project.root.path(), project.path("src/up")).unwrap();
        symlink("../../nowhere", project.path("src/dangling")).unwrap();
        symlink("../.env", project.path("src/secret")).unwrap();
        symlink(".", project.path("src/here")).unwrap();
        for name in ["src/up/f", "src/up/../f", "src/dangling"] {
            assert_eq!(project.touch("edit", &[name]), "ask", "{name}");
        }
        assert_eq!(project.touch("edit", &["src/secret"]), "reject");
        assert_eq!(project.touch("edit", &["src/here/f"]), "allow");
        symlink(project.root.path(), project.path("out")).unwrap();
        assert_eq!(project.touch("edit", &["out/f"]), "ask");
    }
}

#[test]
fn a_plain_command_is_judged_by_its_first_words_and_its_arguments() {
    let project = Project::under(POLICY);
    for (command, expected) in [
        (json!("cargo test"), "allow"),
        (
            json!("  cargo  'test' -p \"a b\" --features=x,y\n"),
            "allow",
        ),
        (json!("git diff HEAD~1"), "allow"),
        (json!("cat src/cafe\u{301}.rs"), "allow"),
        (json!(["cargo", "test", "$(harmless; here)"]), "allow"),
        (json!(["/bin/bash", "-lc", "cargo test"]), "allow"),
        (json!("cargo testify"), "ask"),
        (json!("cargo"), "ask"),
        (json!("./cargo test"), "ask"),
        (json!(["./bash", "-c", "cargo test"]), "ask"),
        (json!("cat ../outside"), "ask"),
        (json!("cat --file=/etc/passwd"), "ask"),
        (json!("git -C src push"), "ask"),
        (json!("env rm -fr src"), "ask"),
        (json!(7), "ask"),
        (json!([]), "ask"),
        (json!("cat .env"), "reject"),
        (json!("git 'push' origin"), "reject"),
        (json!("/usr/bin/GIT.exe push"), "reject"),
        (json!("sh -c 'rm -rf src'"), "reject"),
    ] {
        assert_eq!(project.run(command.clone()), expected, "{command}");
    }
    let run = |input| project.judge(json!({"kind": "execute", "rawInput": input}));
    assert_eq!(run(json!({"command": "git", "args": ["push"]})), "reject");
    assert_eq!(run(json!({"command": "git", "args": ["log;id"]})), "ask");
    assert_eq!(run(json!({"command": "cat f", "cwd": ".."})), "ask");
    assert_eq!(
        run(json!({"command": "cargo test", "env": {"PATH": "."}})),
        "ask"
    );
}

#[test]
fn a_line_that_is_more_than_one_plain_command_is_asked_whatever_the_default() {
    let tails = [
        "; id",
        " && id",
        " || id",
        " | sh",
        " & id",
        "\nid",
        "\rid",
        " > f",
        " < f",
        " $(id)",
        " `id`",
        " \"$(id)\"",
        " $HOME",
        " *",
        " {a,b}",
        " ~/f",
        " \\; id",
        " 'open",
        " #",
        " <(id)",
        "\u{a0}x",
        " 'a\\' '; id'",
    ];
    for default in ["allow", "ask", "reject"] {
        let rules = json!({"allow": [{"command": "ls"}], "reject": [{"command": "id"}], "default": default});
        let project = Project::under(&rules.to_string());
        assert_eq!(project.run("ls -l"), "allow");
        assert_eq!(project.run("X=1 ls"), "ask");
        for line in tails.map(|tail| format!("ls{tail}")) {
            assert_eq!(project.run(line.as_str()), "ask", "{line}");
            assert_eq!(project.run(json!(["sh", "-c", line])), "ask", "{line}");
        }
    }
}

#[test]
fn allowing_a_folder_allows_no_command_and_no_unknown_tool() {
    let project = Project::under(r#"{"allow": [{"folder": "."}]}"#);
    assert_eq!(project.touch("delete", &["f"]), "allow");
    assert_eq!(project.run("make"), "ask");
    assert_eq!(project.touch("other", &["f"]), "ask");
}

#[test]
fn a_title_is_the_command_only_if_the_policy_says_so() {
    let call = json!({"kind": "execute", "title": "ls -l"});
    let project = Project::under(r#"{"allow": [{"command": "ls"}]}"#);
    assert_eq!(project.judge(call.clone()), "ask");
    let project = Project::under(r#"{"allow": [{"command": "ls"}], "command_from_title": true}"#);
    assert_eq!(project.judge(call), "allow");
}

#[test]
fn what_the_agent_said_earlier_of_the_call_counts() {
    let project = Project::under(POLICY);
    let known = |name| {
        let diff = json!({"type": "diff", "path": project.path(name), "newText": ""});
        Some(json!({"toolCallId": "t", "title": "", "kind": "edit", "content": [diff]}))
    };
    let options = ["allow_once", "reject_once"];
    assert_eq!(project.answer(json!({}), None, &options), "ask");
    assert_eq!(project.answer(json!({}), known("src/a"), &options), "allow");
    let harmless = json!({"content": [], "rawInput": {"file_path": "src/a"}});
    assert_eq!(project.answer(harmless, known(".env"), &options), "reject");
}

#[test]
fn no_option_that_lasts_is_chosen() {
    let lasting = ["allow_always", "reject_always"];
    let answer = |policy| Project::under(policy).answer(json!({}), None, &lasting);
    assert_eq!(answer(r#"{"default": "allow"}"#), "ask");
    assert_eq!(answer(r#"{"default": "REJECT"}"#), "cancelled");
}

#[test]
fn a_policy_reads_as_people_save_it_and_a_slip_is_named() {
    let policy: PermissionPolicy = POLICY.parse().unwrap();
    let windows = format!("\u{feff}{}", POLICY.replace('\n', "\r\n"));
    assert_eq!(windows.parse().as_ref(), Ok(&policy));
    let stored = serde_json::to_string(&policy).unwrap();
    assert_eq!(
        serde_json::from_str::<PermissionPolicy>(&stored).unwrap(),
        policy
    );

    for (text, cause) in [
        (r#"{"deny": []}"#, "`deny`"),
        (r#"{"reject": [], "reject": []}"#, "duplicate"),
        (
            r#"{"allow": [{"kind": "read", "folders": "."}]}"#,
            "`folders`",
        ),
        (r#"{"allow": [{"kind": "write"}]}"#, "read, edit"),
        (
            r#"{"allow": [{"kind": "read", "folder": []}]}"#,
            "folder must be",
        ),
        (
            r#"{"allow": [{"kind": "read", "folder": null}]}"#,
            "folder must be",
        ),
        (r#"{"allow": [{}]}"#, "a rule needs"),
        (r#"{"allow": ["read"]}"#, "a rule such as"),
        (r#"{"reject": [{"folder": "**/.env"}]}"#, "no pattern"),
        (r#"{"reject": [{"command": "rm *"}]}"#, "no pattern"),
        (r#"{"default": "yes"}"#, "allow, ask and reject"),
        ("", "an object"),
        (
            &format!(r#"{{"allow": [{{"kind": {}"#, "[".repeat(100_000)),
            "depth",
        ),
    ] {
        let error = text.parse::<PermissionPolicy>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
