use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_client::{ErrorCode, LocalTerminals, v1};
use serde_json::json;

use super::commands::line;
use super::{SESSION, Scene, is_rerun_by};
use crate::process::{await_end, is_running};
use crate::script::Stage;

/// Starts a grandchild, says its id, and waits.
const TREE: &str = "sleep 999 & echo $!; wait";

#[tokio::test]
async fn a_command_runs_with_its_arguments_variables_and_folder() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    let script = r#"echo "$0"; echo "$NAME" >&2; basename "$(pwd)"; cat; exit 3"#;
    let request = line("sh")
        .args(["-c", script, "$HOME; *"])
        .env([v1::EnvVariable::new("NAME", "value")]);
    let done = scene.run(request.clone()).await;
    assert_eq!(
        (&*done.output, done.truncated),
        ("$HOME; *\nvalue\nproject\n", false)
    );
    assert_eq!(done.exit_status.unwrap().exit_code, Some(3));
    for cwd in [scene.path("../extra"), "../extra".into()] {
        let done = scene.run(request.clone().cwd(cwd)).await;
        assert!(done.output.ends_with("extra\n"));
    }
}

#[tokio::test]
async fn a_whole_line_goes_to_the_shell_only_without_arguments() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    assert_eq!(scene.run(line("echo a && echo b")).await.output, "a\nb\n");
    for request in [line("echo a").args(["b"]), line("no-such-program")] {
        assert_eq!(
            scene.call(request).await,
            Err(ErrorCode::RESOURCE_NOT_FOUND)
        );
    }
    std::os::unix::fs::symlink("/bin/sh", scene.path("my shell")).unwrap();
    let done = scene.run(line("./my shell")).await;
    assert_eq!(done.exit_status.unwrap().exit_code, Some(0));
}

#[tokio::test]
async fn a_whole_line_is_run_by_the_users_shell_only_if_that_is_like_sh() {
    if ["SHELL=/bin/bash", "SHELL=/bin/cat", "SHELL=/missing/zsh"]
        .iter()
        .any(|shell| is_rerun_by(&["env", shell]))
    {
        let scene = Scene::with_terminals(LocalTerminals::new()).await;
        std::fs::write(scene.path("setup"), "X=1").unwrap();
        let (text, expected) = match std::env::var("SHELL").unwrap().as_str() {
            "/bin/bash" => ("source ./setup && [[ $X == 1 ]] && echo $0", "/bin/bash\n"),
            _ => ("echo $0", "/bin/sh\n"),
        };
        assert_eq!(scene.run(line(text)).await.output, expected);
    }
}

#[tokio::test]
async fn a_folder_outside_the_session_is_refused() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    let request = line("true").cwd(scene.path("../outside"));
    assert_eq!(scene.call(request).await, Err(ErrorCode::INVALID_PARAMS));
}

#[tokio::test]
async fn output_is_cut_from_the_front_on_a_character_boundary() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    for (limit, kept) in [
        (0, ""),
        (1, "z"),
        (4, "z"),
        (5, "😀z"),
        (7, "é😀z"),
        (8, "aé😀z"),
    ] {
        let done = scene
            .run(line("printf aé😀z").output_byte_limit(limit))
            .await;
        assert_eq!((&*done.output, done.truncated), (kept, limit < 8));
    }
}

#[tokio::test]
async fn output_is_bounded_whatever_the_agent_asks_for() {
    let scene = Scene::with_terminals(LocalTerminals::new().max_output(10)).await;
    for limit in [None, Some(u64::MAX)] {
        let request = line("yes 😀 | head -n 100000").output_byte_limit(limit);
        let done = scene.run(request).await;
        assert_eq!((&*done.output, done.truncated), ("😀\n😀\n", true));
    }
}

#[tokio::test]
async fn kill_ends_the_tree_and_keeps_the_id_until_the_release() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    let id = scene.start(line(&format!("trap '' TERM; {TREE}"))).await;
    let grandchild = scene.first_line(&id).await;
    assert_eq!(scene.output(&id).await.unwrap().exit_status, None);

    scene
        .call(v1::KillTerminalRequest::new(SESSION, &id))
        .await
        .unwrap();
    assert!(!is_running(&grandchild));
    let status = scene.finished(&id).await.exit_status.unwrap();
    assert_eq!(
        (status.exit_code, status.signal.as_deref()),
        (None, Some("SIGKILL"))
    );

    scene.release(&id).await;
    assert_eq!(scene.output(&id).await, Err(ErrorCode::RESOURCE_NOT_FOUND));
}

#[tokio::test]
async fn a_background_process_lasts_until_the_release() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    let id = scene.start(line("sleep 999 & echo $!")).await;
    let server = scene.finished(&id).await.output;
    assert!(is_running(server.trim()));
    scene.release(&id).await;
    assert!(!is_running(server.trim()));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tree_ends_with_the_session_and_with_the_connection() {
    for disconnect in [false, true] {
        let scene = Scene::with_terminals(LocalTerminals::new()).await;
        let grandchild = scene.first_line(&scene.start(line(TREE)).await).await;
        match disconnect {
            true => scene.agent.close().await,
            false => drop(scene.session.close().await.unwrap()),
        }
        await_end(&grandchild);
    }
}

#[tokio::test]
async fn close_waits_for_every_process() {
    let terminals = Arc::new(LocalTerminals::new());
    let scene = Scene::new(|connector| connector.terminals(terminals.clone())).await;
    let grandchild = scene.first_line(&scene.start(line(TREE)).await).await;
    // This one lets go of its output, and outlasts both its parent and `SIGTERM`.
    let quiet = r#"sh -c 'trap "" TERM; echo $$; exec sleep 999 >&- 2>&-' & wait"#;
    let quiet = scene.first_line(&scene.start(line(quiet)).await).await;
    terminals.close().await;
    assert!(!is_running(&grandchild) && !is_running(&quiet));
}

#[tokio::test]
async fn a_terminal_belongs_to_its_session() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    let id = scene.start(line("true")).await;
    let other = v1::NewSessionRequest::new(scene.path("."));
    let other = scene.connection.new_session(other).await.unwrap();
    let request = v1::TerminalOutputRequest::new(other.id(), id);
    assert_eq!(
        scene.call(request).await,
        Err(ErrorCode::RESOURCE_NOT_FOUND)
    );
}

#[tokio::test]
async fn past_the_limit_a_terminal_is_refused_until_one_is_released() {
    let scene = Scene::with_terminals(LocalTerminals::new().max_terminals(2)).await;
    let first = scene.start(line("sleep 999")).await;
    scene.start(line("true")).await;
    let refusal = scene.agent.request(line("true")).await.unwrap_err();
    assert!(
        refusal
            .remote()
            .unwrap()
            .message()
            .contains("limit of 2 terminals")
    );
    scene.release(&first).await;
    assert_eq!(scene.run(line("echo again")).await.output, "again\n");
}

#[tokio::test]
async fn the_sandbox_wraps_or_refuses_each_command_and_the_app_sees_the_output() {
    let shown = Arc::new(Mutex::new(String::new()));
    let screen = shown.clone();
    let terminals = LocalTerminals::new()
        .sandbox(|_, command| {
            if command.get_args().any(|arg| arg == "forbidden") {
                return Err(std::io::Error::other("not here"));
            }
            let mut wrapped = Command::new("echo");
            wrapped.arg("jailed").args(command.get_args());
            Ok(wrapped)
        })
        .on_output(move |_, _, text| screen.lock().unwrap().push_str(text));
    let scene = Scene::with_terminals(terminals).await;
    assert_eq!(
        scene.run(line("touch").args(["file"])).await.output,
        "jailed file\n"
    );
    assert_eq!(*shown.lock().unwrap(), "jailed file\n");
    let refusal = scene.agent.request(line("touch").args(["forbidden"])).await;
    assert!(
        refusal
            .unwrap_err()
            .remote()
            .unwrap()
            .message()
            .contains("not here")
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_command_leads_a_session_with_no_controlling_terminal() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    let stat = scene.run(line("cat").args(["/proc/self/stat"])).await;
    let fields: Vec<_> = stat.output.split(' ').collect();
    let (id, session, tty) = (fields[0], fields[5], fields[6]);
    assert_eq!((session, tty), (id, "0"));
}

#[tokio::test]
async fn a_close_that_waits_for_a_command_ends_it() {
    let mut limits = acp_client::Limits::default();
    limits.shutdown_grace = Duration::from_millis(10);
    let mut stage = Stage::with(
        json!({ "sessionCapabilities": { "close": {} } }),
        |connector, _| connector.limits(limits).terminals(LocalTerminals::new()),
    )
    .await;
    let folder = tempfile::tempdir().unwrap();
    let setup = v1::NewSessionRequest::new(folder.path());
    let (session, _) = stage.open(setup, json!({ "sessionId": "s" })).await;
    let script = &mut stage.script;
    let create = json!({ "sessionId": "s", "command": TREE });
    let mut terminal = script.call("terminal/create", create).await;
    terminal["sessionId"] = "s".into();
    let output = loop {
        let output = script.call("terminal/output", terminal.clone()).await;
        if output["output"] != "" {
            break output;
        }
    };
    let wait = script.ask("terminal/wait_for_exit", terminal);
    script.sync().await;

    let play = async {
        let close = script.expect("session/close").await;
        script.answer(&wait).await;
        script.reply(&close, json!({}));
    };
    tokio::join!(session.close(), play).0.unwrap();
    let grandchild = output["output"].as_str().unwrap().trim().to_owned();
    let ended = tokio::task::spawn_blocking(move || await_end(&grandchild));
    ended.await.unwrap();
}
