use std::fs;

use acp_client::{ErrorCode, LocalFiles, v1};

use super::{SESSION, Scene};

pub(super) const REFUSED: ErrorCode = ErrorCode::INVALID_PARAMS;

impl Scene {
    pub(super) async fn with_files(files: LocalFiles) -> Self {
        Self::new(|connector| connector.file_system(files)).await
    }

    pub(super) async fn read(&self, name: &str) -> Result<String, ErrorCode> {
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

    pub(super) async fn write(&self, name: &str, text: &str) -> Result<(), ErrorCode> {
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
async fn a_write_creates_folders_and_replaces_whole_files_unless_they_are_read_only() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    let path = scene.path("a/b/run.sh");
    for text in ["old\r\n", "a longer text", "new"] {
        scene.write("a/b/run.sh", text).await.unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
    assert_eq!(fs::read_dir(scene.path("a/b")).unwrap().count(), 1);

    let mut permissions = fs::metadata(&path).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&path, permissions).unwrap();
    assert_eq!(scene.write("a/b/run.sh", "newer").await, Err(REFUSED));
}

#[tokio::test]
async fn a_write_to_what_cannot_be_a_file_leaves_nothing() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    for name in ["dir/", "dir/.", "dir/sub/..", "a/dir//", "a/nul\0"] {
        assert_eq!(scene.write(name, "x").await, Err(REFUSED), "{name}");
    }
    let name = format!("a/b/{}", "n".repeat(300));
    scene.write(&name, "x").await.unwrap_err();
    assert_eq!(fs::read_dir(scene.path(".")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_second_hard_link_keeps_the_old_text() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    let other = scene.root.path().join("outside/other");
    fs::write(&other, "old").unwrap();
    fs::hard_link(&other, scene.path("f")).unwrap();
    scene.write("f", "new").await.unwrap();
    assert_eq!(scene.read("f").await.unwrap(), "new");
    assert_eq!(fs::read_to_string(other).unwrap(), "old");
}

#[tokio::test]
async fn a_relative_path_starts_from_the_sessions_folder_and_stays_confined() {
    let scene = Scene::with_files(LocalFiles::new()).await;
    let write = |path| scene.call(v1::WriteTextFileRequest::new(SESSION, path, "text"));
    write("sub/out.txt").await.unwrap();
    assert_eq!(scene.read("sub/out.txt").await.unwrap(), "text");
    let read = scene.call(v1::ReadTextFileRequest::new(SESSION, "./sub/out.txt"));
    assert_eq!(read.await.unwrap().content, "text");
    for path in ["../outside/f", "", "~/f", "file:///f"] {
        assert_eq!(write(path).await, Err(REFUSED), "{path}");
    }
    assert_eq!(fs::read_dir(scene.path(".")).unwrap().count(), 1);
}

/// A runtime waits for its blocking tasks, and skipping this file's first line takes hours.
#[cfg(target_os = "linux")]
#[test]
fn a_cancelled_read_stops() {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let scene = Scene::with_files(LocalFiles::new()).await;
        let path = scene.path("sparse");
        fs::File::create(&path).unwrap().set_len(8 << 40).unwrap();
        let path = path.canonicalize().unwrap();
        let is_open = || {
            let mut open = fs::read_dir("/proc/self/fd").unwrap().flatten();
            open.any(|fd| fs::read_link(fd.path()).is_ok_and(|target| target == path))
        };
        let read = v1::ReadTextFileRequest::new(SESSION, &path).line(2);
        let call = scene.agent.request(read);
        while !is_open() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        drop(call);
        assert_eq!(
            scene.read("missing").await,
            Err(ErrorCode::RESOURCE_NOT_FOUND)
        );
    });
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
    assert_eq!(scene.read("latin1").await, Err(REFUSED));
    for name in ["folder", ".", "latin1/below", &"a/".repeat(100_000)] {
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
