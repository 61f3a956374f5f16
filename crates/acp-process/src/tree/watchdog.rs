//! A process that ends a tree when the app no longer can.
//!
//! It waits for EOF on a pipe whose only writer is the app, which the kernel closes however the
//! app ends. A parent-death signal would not do: it reaches only the direct child, and it fires
//! when the spawning thread ends. The watchdog has a process group of its own, out of reach of
//! Ctrl-C and of the signals that it sends.

use std::io::{self, PipeWriter, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Pid;
use tokio::process::{Child, Command};

/// Each line of input replaces the list of groups. The arguments are the two waits, in tenths of a
/// second. `kill` has no `--`, which BusyBox takes for a bad process id.
const SCRIPT: &str = r#"trap '' HUP INT TERM
groups=
while read -r line; do groups=$line; done
send() {
  left=
  for group in $groups; do kill -"$1" "-$group" && left="$left $group"; done
  groups=$left
  [ -n "$groups" ]
}
outlasts() {
  ticks=$1
  while send 0; do [ "$ticks" -gt 0 ] || return 0; ticks=$((ticks - 1)); sleep 0.1; done
  return 1
}
outlasts "$1" && send TERM && send CONT && outlasts "$2" && send KILL"#;

#[derive(Debug)]
pub(super) struct Watchdog {
    child: Child,
    pipe: PipeWriter,
}

impl Watchdog {
    pub(super) fn spawn(
        shell: &Path,
        before_term: Duration,
        before_kill: Duration,
    ) -> io::Result<Self> {
        let tenths = |wait: Duration| i32::try_from(wait.as_millis() / 100).unwrap_or(i32::MAX);
        let (input, pipe) = io::pipe()?;
        let mut path = std::env::var_os("PATH").unwrap_or_default();
        path.push(":/usr/bin:/bin");
        let child = Command::new(shell)
            .args(["-c", SCRIPT, "acp-watchdog"])
            .args([before_term, before_kill].map(|wait| tenths(wait).to_string()))
            .env_clear()
            .env("PATH", path)
            .current_dir("/")
            .process_group(0)
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { child, pipe })
    }

    pub(super) fn watch(&mut self, groups: &[Pid]) {
        let ids: Vec<_> = groups
            .iter()
            .map(|id| id.as_raw_pid().to_string())
            .collect();
        // If someone has killed the watchdog, the app still ends the tree by itself.
        let _ = self.pipe.write_all((ids.join(" ") + "\n").as_bytes());
    }

    /// Ends and reaps the watchdog, once the tree has gone.
    pub(super) async fn dismiss(mut self) {
        let _ = self.child.kill().await;
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use tokio::io::AsyncReadExt;

    use super::*;

    /// The signal by which the watchdog, run by `shell`, ends a group that runs `script`.
    async fn fatal_signal(shell: &Path, script: &str, before_kill: Duration) -> Option<i32> {
        let mut victim = Command::new("sh");
        victim.args(["-c", script]).process_group(0);
        let mut victim = victim.stdout(Stdio::piped()).spawn().unwrap();
        victim.stdout.take().unwrap().read_u8().await.unwrap();
        let group = Pid::from_raw(victim.id().unwrap().cast_signed()).unwrap();
        let mut watchdog = Watchdog::spawn(shell, Duration::ZERO, before_kill).unwrap();
        watchdog.watch(&[group]);
        drop(watchdog);
        victim.wait().await.unwrap().signal()
    }

    async fn escalates_under(shell: &Path) {
        let (polite, stubborn) = ("echo; exec sleep 60", "trap '' TERM; echo; exec sleep 60");
        let (long, short) = (Duration::from_secs(60), Duration::from_millis(100));
        assert_eq!(fatal_signal(shell, polite, long).await, Some(15));
        assert_eq!(fatal_signal(shell, stubborn, short).await, Some(9));
    }

    #[tokio::test]
    async fn the_script_ends_a_group_under_the_systems_shell() {
        escalates_under("/bin/sh".as_ref()).await;
    }

    #[tokio::test]
    #[ignore = "needs BusyBox and bash: .ci/run systems"]
    async fn the_script_ends_a_group_under_busybox_and_bash() {
        for program in ["busybox", "bash"] {
            // Both behave as `sh` when they are called by that name.
            let folder = tempfile::tempdir().unwrap();
            let shell = folder.path().join("sh");
            std::os::unix::fs::symlink(which::which(program).unwrap(), &shell).unwrap();
            escalates_under(&shell).await;
        }
    }
}
