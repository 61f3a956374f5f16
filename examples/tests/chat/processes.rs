//! No agent outlives the app.

use std::fs::File;
use std::io::Read;
use std::process::Command;

use rustix::process::Signal;

use crate::stage::{acp_chat, read_until, signal};

/// Behind a wrapper, it never answers, saves at EOF, and then ignores TERM. Every process of it
/// holds the pipe `alive`, so that pipe ends when the last of them does.
const STUBBORN: &str = r#"exec 3>alive
sh -c 'trap "" TERM; head -n 1 >/dev/null; echo up >&3; cat >/dev/null; echo saved >&3; sleep 999'
exit"#;

#[test]
fn however_the_app_ends_the_agent_gets_time_to_save_and_then_ends() {
    let runs = [Signal::KILL, Signal::INT, Signal::TERM, Signal::HUP].map(|ending| {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("alive");
        assert!(
            Command::new("mkfifo")
                .arg(&pipe)
                .status()
                .unwrap()
                .success()
        );
        let mut chat = acp_chat();
        chat.args(["--prompt", "hi", "--", "sh", "-c", STUBBORN]);
        let mut chat = chat.current_dir(&folder).spawn().unwrap();
        let mut alive = File::open(pipe).unwrap();
        read_until(&mut alive, "up\n");
        signal(chat.id(), ending);
        assert!(!chat.wait().unwrap().success());
        alive
    });
    for mut alive in runs {
        let mut rest = String::new();
        alive.read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "saved\n");
    }
}
