//! Counts what the whole process holds, and so shares it with no other test.
#![cfg(target_os = "linux")]

use std::fs;
use std::process::Command;

use acp_client::{Process, ProcessOptions};

/// Descriptors, threads, children (zombies too) and tasks.
fn holdings() -> [usize; 4] {
    let count = |folder| fs::read_dir(folder).unwrap().count();
    let parent = format!("\nPPid:\t{}\n", std::process::id());
    let children = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("status")).ok())
        .filter(|status| status.contains(&parent));
    let tasks = tokio::runtime::Handle::current()
        .metrics()
        .num_alive_tasks();
    [
        count("/proc/self/fd"),
        count("/proc/self/task"),
        children.count(),
        tasks,
    ]
}

#[tokio::test]
async fn a_thousand_agents_leave_nothing_behind() {
    let before = holdings();
    for round in 0..1000 {
        let spawn = |name| Process::spawn(&mut Command::new(name), ProcessOptions::new());
        let (process, stdin, _stdout) = spawn("cat").unwrap();
        match round % 4 {
            0 => assert!(process.close().await.success()),
            1 => assert_eq!(process.kill().await.signal(), Some(9)),
            2 => {
                drop(stdin);
                assert!(process.wait().await.success());
            }
            _ => assert!(spawn("no-such-agent").is_err()),
        }
    }
    // Those that were dropped end in the background.
    for _ in 0..3000 {
        if holdings() == before {
            break;
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    assert_eq!(holdings(), before);
}
