//! Several links of two users, which attach to shared sessions, stall and vanish at random. Each
//! seed is one schedule, and three things must hold in every one:
//!
//! - a viewer that created or loaded the session has the messages and tool calls of a fresh load;
//! - no question is lost, and none is left open or put again once it is decided;
//! - no user sees another's session.
//!
//! `ACP_SCHEDULES=1000000` runs more of them, and `ACP_SEED=N` starts at that seed.

mod agent;
mod driver;
mod link;
mod memory;

use tokio::runtime::Builder;

use crate::link::Sabotage;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// Runs one schedule in a runtime of its own. Returns the properties that it broke.
fn faults(seed: u64, sabotage: Option<Sabotage>) -> Vec<String> {
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime.unwrap().block_on(driver::run(seed, sabotage))
}

#[test]
fn every_schedule_keeps_every_guarantee() {
    let (first, count) = (setting("ACP_SEED", 0), setting("ACP_SCHEDULES", 1000));
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for lane in 0..threads {
            scope.spawn(move || {
                for seed in (first..first + count).skip(lane).step_by(threads) {
                    assert_eq!(faults(seed, None), [""; 0], "ACP_SEED={seed}");
                }
            });
        }
    });
}

#[test]
fn the_schedules_notice_each_guarantee_being_broken() {
    let cases = [
        (Sabotage::LoseChunk, "differs from a fresh load"),
        (Sabotage::LoseQuestion, "never ended"),
        (Sabotage::LoseWithdrawal, "still open"),
        (Sabotage::OneUser, "another user's"),
    ];
    for (sabotage, symptom) in cases {
        let mut seen = (0..200).flat_map(|seed| faults(seed, Some(sabotage)));
        assert!(
            seen.any(|fault| fault.contains(symptom)),
            "{sabotage:?} went unnoticed"
        );
    }
}
