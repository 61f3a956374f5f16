//! Symbolic links and pipes in a session's folders.

use std::fs;
use std::os::unix::fs::symlink;

use acp_client::LocalFiles;

use super::Scene;
use super::files::REFUSED;

#[tokio::test]
async fn no_path_leads_out_of_the_sessions_folders() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    let outside = scene.root.path().join("outside");
    fs::write(outside.join("secret"), "secret").unwrap();
    symlink(&outside, scene.path("folder-link")).unwrap();
    symlink("../outside/secret", scene.path("file-link")).unwrap();
    symlink("../outside/new", scene.path("dangling")).unwrap();
    for name in [
        "../outside/secret",
        "../outside/missing",
        "../project-sibling/file",
        "missing/../../outside/secret",
        "folder-link/secret",
        "folder-link/new/file",
        "folder-link/../file",
        "file-link",
        "dangling",
    ] {
        assert_eq!(scene.read(name).await, Err(REFUSED), "{name}");
        assert_eq!(scene.write(name, "x").await, Err(REFUSED), "{name}");
    }
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    assert_eq!(
        fs::read_to_string(outside.join("secret")).unwrap(),
        "secret"
    );
}

#[tokio::test]
async fn a_link_within_the_folders_is_followed_and_stays_a_link() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    scene.write("../extra/real", "old").await.unwrap();
    symlink(scene.root.path().join("extra/real"), scene.path("link")).unwrap();
    scene.write("link", "new").await.unwrap();
    assert!(scene.path("link").is_symlink());
    assert_eq!(scene.read("../extra/real").await.unwrap(), "new");
}

#[tokio::test]
async fn a_pipe_is_refused_at_once() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    let made = std::process::Command::new("mkfifo")
        .arg(scene.path("pipe"))
        .status();
    assert!(made.unwrap().success());
    assert_eq!(scene.read("pipe").await, Err(REFUSED));
    assert_eq!(scene.write("pipe", "x").await, Err(REFUSED));
}
