//! Terminals on Windows. `acp-process` tests launchers and trees.

use acp_client::{ErrorCode, LocalFiles, LocalTerminals, v1};

use super::commands::line;
use super::{SESSION, Scene};

#[tokio::test]
async fn a_line_reaches_cmd_as_it_was_approved() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    let text = r#"echo commit -m "a b & c"&& exit 3"#;
    for request in [
        line(text),
        line("cmd").args(["/C", text]),
        line("CMD.EXE").args(["/d", "/s", "/c", text]),
    ] {
        let done = scene.run(request).await;
        assert_eq!(done.output, "commit -m \"a b & c\"\r\n");
        assert_eq!(done.exit_status.unwrap().exit_code, Some(3));
    }
}

#[tokio::test]
async fn a_launcher_runs_by_its_bare_name_with_its_variables_and_folder() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    std::fs::write(scene.path("tool.cmd"), "@echo %1 %NAME%\r\n@cd\r\n").unwrap();
    let folder = scene.path("").display().to_string();
    let env = [("NAME", "value"), ("Path", &folder)];
    let request = line("tool").args(["one"]).cwd("../extra");
    let request = request.env(env.map(|(name, value)| v1::EnvVariable::new(name, value)));
    let output = scene.run(request).await.output;
    assert!(
        output.starts_with("one value\r\n") && output.ends_with("extra\r\n"),
        "{output}"
    );
}

#[tokio::test]
async fn a_killed_command_reports_failure() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    std::fs::write(
        scene.path("spin.cmd"),
        "@echo up\r\n:again\r\n@goto again\r\n",
    )
    .unwrap();
    let id = scene.start(line(r".\spin")).await;
    scene.first_line(&id).await;
    let kill = v1::KillTerminalRequest::new(SESSION, &id);
    scene.call(kill).await.unwrap();
    let status = scene.finished(&id).await.exit_status.unwrap();
    assert_eq!(status.exit_code, Some(1));
    scene.release(&id).await;
}

#[tokio::test]
async fn paths_stay_in_the_folders_in_any_spelling() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    scene.write(r"Sub\f", "text").await.unwrap();
    let path = scene.path("sub/f").display().to_string();
    let verbatim = scene.path("sub/f").canonicalize().unwrap();
    for path in [
        path.replace('\\', "/").into(),
        path.to_lowercase().into(),
        verbatim,
    ] {
        let read = v1::ReadTextFileRequest::new(SESSION, path);
        assert_eq!(scene.call(read).await.unwrap().content, "text");
    }
    for name in [r"..\outside\f", r"dir\", r"\\.\NUL"] {
        let refusal = scene.write(name, "x").await;
        assert_eq!(refusal, Err(ErrorCode::INVALID_PARAMS), "{name}");
    }
}
