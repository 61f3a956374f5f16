use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use acp_client::{ErrorCode, LocalFiles, v1};

use super::{SESSION, Scene};

const REFUSED: ErrorCode = ErrorCode::INVALID_PARAMS;

impl Scene {
    async fn with_files(files: LocalFiles) -> Self {
        Self::new(|connector| connector.file_system(files)).await
    }

    async fn read(&self, name: &str) -> Result<String, ErrorCode> {
        self.read_lines(name, None, None).await
    }

    async fn read_lines(
        &self,
        name: &str,
        line: Option<u32>,
        limit: Option<u32>,
    ) -> Result<String, ErrorCode> {
        let request = v1::ReadTextFileRequest::new(SESSION, self.path(name));
        Ok(self.call(request.line(line).limit(limit)).await?.content)
    }

    async fn write(&self, name: &str, text: &str) -> Result<(), ErrorCode> {
        let request = v1::WriteTextFileRequest::new(SESSION, self.path(name), text);
        self.call(request).await.map(drop)
    }
}

#[tokio::test]
async fn a_read_keeps_to_line_and_limit_and_changes_no_byte() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    let text = "\u{feff}one\r\ntwo\n\nfour";
    fs::write(scene.path("f"), text).unwrap();
    for (line, limit, expected) in [
        (None, None, text),
        (Some(0), Some(1), "\u{feff}one\r\n"),
        (Some(2), Some(2), "two\n\n"),
        (Some(4), Some(u32::MAX), "four"),
        (Some(u32::MAX), None, ""),
        (None, Some(0), ""),
    ] {
        assert_eq!(scene.read_lines("f", line, limit).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_missing_file_is_not_found_or_by_a_setting_empty() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    assert_eq!(scene.read("a/b").await, Err(ErrorCode::RESOURCE_NOT_FOUND));
    let scene = Scene::with_files(LocalFiles::new().missing_files_read_empty(true)).await;
    assert_eq!(scene.read("a/b").await.unwrap(), "");
    assert_eq!(scene.read("../outside/b").await, Err(REFUSED));
}

#[tokio::test]
async fn a_write_creates_folders_and_replaces_whole_files_with_their_mode() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    scene.write("a/b/run.sh", "old\r\n").await.unwrap();
    let path = scene.path("a/b/run.sh");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o750)).unwrap();
    let reader = fs::File::open(&path).unwrap();

    scene.write("a/b/run.sh", "new").await.unwrap();
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old\r\n");
    assert_eq!(fs::read_to_string(&path).unwrap(), "new");
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o750);
    assert_eq!(fs::read_dir(scene.path("a/b")).unwrap().count(), 1);

    fs::set_permissions(&path, fs::Permissions::from_mode(0o444)).unwrap();
    assert_eq!(scene.write("a/b/run.sh", "newer").await, Err(REFUSED));
}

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
async fn what_is_too_large_is_refused_but_can_be_read_in_parts() {
    let scene = Scene::with_files(LocalFiles::new().max_size(4)).await;
    fs::write(scene.path("f"), "abc\ndef\n").unwrap();
    assert_eq!(scene.read("f").await, Err(REFUSED));
    assert_eq!(scene.write("f", "12345").await, Err(REFUSED));
    assert_eq!(scene.read_lines("f", Some(2), None).await.unwrap(), "def\n");
}

#[tokio::test]
async fn what_is_no_text_file_is_refused_at_once() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    fs::write(scene.path("latin1"), b"caf\xe9").unwrap();
    fs::create_dir(scene.path("folder")).unwrap();
    let made = std::process::Command::new("mkfifo")
        .arg(scene.path("pipe"))
        .status();
    assert!(made.unwrap().success());
    assert_eq!(scene.read("latin1").await, Err(REFUSED));
    for name in ["folder", "pipe", ".", "latin1/below", &"a/".repeat(100_000)] {
        assert_eq!(scene.read(name).await, Err(REFUSED));
        assert_eq!(scene.write(name, "x").await, Err(REFUSED));
    }
}

#[tokio::test]
async fn read_only_files_serve_no_write() {
    let scene = Scene::with_files(LocalFiles::new().read_only()).await;
    assert_eq!(
        scene.write("f", "x").await,
        Err(ErrorCode::METHOD_NOT_FOUND)
    );
    assert!(!scene.path("f").exists());
}
