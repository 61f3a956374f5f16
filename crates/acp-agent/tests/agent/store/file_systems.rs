//! File systems that lack a call or fail in it. The kernel is made to answer as they do.

use libc::{EINVAL, EIO, ENOLCK, ENOSPC, ENOSYS, EOPNOTSUPP};
use libc::{SYS_fdatasync, SYS_flock, SYS_fsync, SYS_pwrite64};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::Value;
use tempfile::tempdir;

use super::{connect, files};
use crate::wire::*;

/// Makes these calls fail for good on this thread, and on those that it starts.
fn fail(calls: &[i64], error: i32) {
    let calls = calls.iter().map(|&call| (call, Vec::new())).collect();
    let (others, these) = (SeccompAction::Allow, SeccompAction::Errno(error as u32));
    let filter = SeccompFilter::new(
        calls,
        others,
        these,
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    seccompiler::apply_filter(&filter).unwrap();
}

/// Runs `test` on a thread of its own, where these calls fail.
fn failing<F: Future>(calls: &[i64], error: i32, test: impl FnOnce() -> F + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            fail(calls, error);
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_time().build().unwrap().block_on(test());
        });
    });
}

fn message(response: &Value) -> &str {
    response["error"]["message"].as_str().unwrap()
}

#[test]
fn a_session_lives_its_whole_life_without_the_calls_that_a_file_system_may_lack() {
    for (calls, error) in [
        (&[SYS_fsync][..], EINVAL),
        (&[SYS_fsync], EOPNOTSUPP),
        (&[SYS_fdatasync], EOPNOTSUPP),
        (&[SYS_fdatasync, SYS_fsync], EINVAL),
        (&[SYS_flock], ENOLCK),
        (&[SYS_flock], ENOSYS),
    ] {
        failing(calls, error, async || {
            let folder = tempdir().unwrap();
            let mut wire = connect(&folder).await;
            let session = wire.new_session().await;
            assert_eq!(stop(&wire.turn(&session, "a").await.0), "end_turn");
            wire.ok("session/close", about(&session)).await;
            assert_eq!(
                said(&wire.call("session/load", reopen(&session)).await.1),
                "a[a]"
            );
            wire.ok("session/delete", about(&session)).await;
            assert!(files(&folder).is_empty());
        });
    }
}

#[test]
fn with_no_locks_one_process_still_opens_a_session_only_once() {
    failing(&[SYS_flock], ENOLCK, async || {
        let folder = tempdir().unwrap();
        let server = crate::scripted::echo()
            .server()
            .store(super::store(&folder));
        let (_first, session) = Wire::open(server.clone()).await;
        let mut second = Wire::initialized(server, everything()).await;
        let (refusal, _) = second.call("session/load", reopen(&session)).await;
        assert!(message(&refusal).contains("open in another"));
    });
}

#[test]
fn a_real_failure_to_sync_fails_the_turn() {
    for call in [SYS_fdatasync, SYS_fsync] {
        failing(&[call], EIO, async || {
            let folder = tempdir().unwrap();
            let mut wire = connect(&folder).await;
            let session = wire.new_session().await;
            let (response, _) = wire.turn(&session, "a").await;
            assert!(message(&response).starts_with("Cannot save the session"));
        });
    }
}

#[test]
fn a_session_that_cannot_be_begun_leaves_no_file() {
    for (call, error) in [(SYS_flock, EIO), (SYS_pwrite64, ENOSPC)] {
        failing(&[call], error, async || {
            let folder = tempdir().unwrap();
            let (response, _) = connect(&folder).await.call("session/new", setup()).await;
            assert!(message(&response).starts_with("Cannot save the session"));
            assert!(files(&folder).is_empty());
        });
    }
}

#[test]
fn a_load_after_the_disk_has_filled_fails_and_the_session_stays() {
    failing(&[], ENOSPC, async || {
        let folder = tempdir().unwrap();
        let agent = crate::scripted::on_prompt(|turn, _| async move {
            fail(&[SYS_pwrite64], ENOSPC);
            turn.say("unsaved").await
        });
        let (mut wire, session) = Wire::open(agent.server().store(super::store(&folder))).await;
        for (method, params) in [
            ("session/prompt", prompt(&session, "a")),
            ("session/load", reopen(&session)),
            ("session/resume", reopen(&session)),
            ("session/prompt", prompt(&session, "b")),
        ] {
            let (response, _) = wire.call(method, params).await;
            assert!(message(&response).starts_with("Cannot save the session: No space"));
        }
    });
}
