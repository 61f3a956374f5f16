//! A write changes only the content, whatever the file system is like.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use acp_client::LocalFiles;
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::{Scene, is_rerun_by};

const ACL: &str = "system.posix_acl_access";
const NOBODY: u32 = 65_534;

/// Read and write for the owner and for `user`, and nothing for the group, as Linux stores it.
fn acl(user: u32) -> Vec<u8> {
    let entries = [
        (1, 6, !0),
        (2, 6, user),
        (4, 0, !0),
        (16, 6, !0),
        (32, 0, !0),
    ];
    let entries =
        entries.map(|(tag, rights, id): (u8, u8, u32)| [[tag, 0, rights, 0], id.to_le_bytes()]);
    [&2_u32.to_le_bytes(), entries.as_flattened().as_flattened()].concat()
}

/// The owner, the mode and the extended attributes.
fn all_but_content(path: &Path) -> impl PartialEq + std::fmt::Debug + use<> {
    let file = fs::metadata(path).unwrap();
    let names = xattr::list(path).unwrap();
    let mut attributes: Vec<_> = names
        .map(|name| (xattr::get(path, &name).unwrap(), name))
        .collect();
    attributes.sort();
    (file.uid(), file.gid(), file.mode(), attributes)
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

fn run(program: &str, options: &[&str], path: &Path) {
    let status = Command::new(program).args(options).arg(path).status();
    assert!(status.unwrap().success());
}

impl Scene {
    async fn with_old_file(name: &str) -> Self {
        let scene = Self::with_files(LocalFiles::new()).await;
        scene.write(name, "old text").await.unwrap();
        scene
    }

    async fn assert_only_content_changes(&self, name: &str) {
        let path = self.path(name);
        let neighbours = || fs::read_dir(path.parent().unwrap()).unwrap().count();
        let before = (all_but_content(&path), neighbours());
        for text in ["a text that is longer", "short", ""] {
            self.write(name, text).await.unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
            assert_eq!((all_but_content(&path), neighbours()), before);
        }
    }
}

#[tokio::test]
async fn a_write_is_atomic_and_keeps_the_mode() {
    let scene = Scene::with_old_file("run.sh").await;
    set_mode(&scene.path("run.sh"), 0o2750);
    let reader = fs::File::open(scene.path("run.sh")).unwrap();
    scene.assert_only_content_changes("run.sh").await;
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old text");
}

#[tokio::test]
async fn the_acl_and_extended_attributes_stay() {
    let scene = Scene::with_old_file("f").await;
    xattr::set(scene.path("f"), ACL, &acl(NOBODY)).unwrap();
    xattr::set(scene.path("f"), "user.origin", b"mail").unwrap();
    scene.assert_only_content_changes("f").await;
}

#[tokio::test]
async fn only_a_new_file_inherits_its_folders_acl() {
    let scene = Scene::with_old_file("shared/private").await;
    xattr::set(
        scene.path("shared"),
        "system.posix_acl_default",
        &acl(NOBODY),
    )
    .unwrap();
    scene.assert_only_content_changes("shared/private").await;
    scene.write("shared/new", "").await.unwrap();
    assert!(xattr::get(scene.path("shared/new"), ACL).unwrap().is_some());
}

#[tokio::test]
#[ignore = "needs root: .ci/run systems"]
async fn the_owner_stays_whoever_writes() {
    let scene = Scene::with_old_file("theirs").await;
    chown(scene.path("theirs"), Some(NOBODY), Some(NOBODY)).unwrap();
    set_mode(&scene.path("theirs"), 0o666);
    scene.assert_only_content_changes("theirs").await;

    // Without this right, root is like any user who may write a file but not give one away. The
    // runtime's threads inherit the loss from the thread that starts them.
    let path = scene.path("theirs");
    let unprivileged = std::thread::spawn(move || {
        let mut rights = capabilities(None).unwrap();
        rights.effective.remove(CapabilitySet::CHOWN);
        set_capabilities(None, rights).unwrap();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let scene = Scene::with_files(LocalFiles::new()).await;
            fs::hard_link(&path, scene.path("theirs")).unwrap();
            scene.write("theirs", "new").await.unwrap_err();
            fs::remove_file(&path).unwrap();
            scene.assert_only_content_changes("theirs").await;
        });
    });
    unprivileged.join().unwrap();
}

#[tokio::test]
#[ignore = "needs root: .ci/run systems"]
async fn a_mount_point_is_written_in_place_even_in_a_folder_that_is_read_only() {
    if !is_rerun_by(&["unshare", "--mount"]) {
        return;
    }
    let scene = Scene::with_old_file("etc/config").await;
    let (source, folder) = (scene.path("source"), scene.path("etc"));
    fs::write(&source, "old text").unwrap();
    run("mount", &["--bind", folder.to_str().unwrap()], &folder);
    run(
        "mount",
        &["--bind", source.to_str().unwrap()],
        &folder.join("config"),
    );
    scene.assert_only_content_changes("etc/config").await;
    run("mount", &["-o", "remount,bind,ro"], &folder);
    scene.assert_only_content_changes("etc/config").await;
    assert_eq!(fs::read_to_string(&source).unwrap(), "");
    run("umount", &["--recursive"], &folder);
}

#[tokio::test]
#[ignore = "needs root: .ci/run systems"]
async fn a_write_needs_no_proc() {
    if is_rerun_by(&["unshare", "--mount"]) {
        run("mount", &["-t", "tmpfs", "none"], Path::new("/proc"));
        let scene = Scene::with_old_file("a/f").await;
        scene.assert_only_content_changes("a/f").await;
    }
}

#[tokio::test]
#[ignore = "needs root: .ci/run systems"]
async fn a_full_disk_leaves_the_old_text_and_nothing_new() {
    if !is_rerun_by(&["unshare", "--mount"]) {
        return;
    }
    let scene = Scene::with_old_file("mounted").await;
    let (disk, mounted) = (scene.path("../extra"), scene.path("mounted"));
    run("mount", &["-t", "tmpfs", "-o", "size=64k", "none"], &disk);
    scene.write("../extra/f", "old text").await.unwrap();
    run(
        "mount",
        &["--bind", disk.join("f").to_str().unwrap()],
        &mounted,
    );
    for name in ["../extra/f", "mounted", "../extra/a/b/new"] {
        scene.write(name, &"x".repeat(1 << 20)).await.unwrap_err();
        assert_eq!(scene.read("../extra/f").await.unwrap(), "old text");
        assert_eq!(fs::read_dir(&disk).unwrap().count(), 1);
    }
    run("umount", &[mounted.to_str().unwrap()], &disk);
}
