//! Agents as child processes. `acp-process` tests the supervision itself.

use std::process::Command;
use std::time::Duration;

/// A zombie counts as gone: it is up to the system to reap orphans.
pub(crate) fn is_running(pid: &str) -> bool {
    assert!(pid.parse::<u32>().is_ok(), "{pid:?} is no process id");
    if cfg!(target_os = "linux") {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
        return stat.is_ok_and(|stat| !stat.contains(") Z "));
    }
    let ps = Command::new("ps").args(["-o", "stat=", "-p", pid]).output();
    !matches!(ps.unwrap().stdout.trim_ascii(), [] | [b'Z', ..])
}

pub(crate) fn await_end(pid: &str) {
    for _ in 0..3000 {
        if !is_running(pid) {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("process {pid} is still running");
}

#[tokio::test]
async fn an_error_keeps_stderr_as_data_and_out_of_its_text() {
    let (client, _events) = acp_client::events();
    let connector = acp_client::Connector::new(crate::script::info(), client);
    let entry = acp_client::AgentEntry::new("sh").args(["-c", "echo secret >&2; exit 3"]);
    let error = connector.spawn(entry).await.unwrap_err();
    assert_eq!(error.exit().unwrap().stderr_tail(), "secret\n");
    assert!(!format!("{error} {error:?}").contains("secret"));
}
