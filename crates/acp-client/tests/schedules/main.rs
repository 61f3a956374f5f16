//! A real client and a real agent, driven at random over a transport that splits, delays, stalls
//! and cuts. Each seed is one schedule.
//!
//! `ACP_SCHEDULES=1000000` runs more of them, and `ACP_SEED=N` starts at that seed.

mod agent;
mod app;
mod driver;
mod ledger;
mod lives;
mod weather;
mod wire;

use std::time::Duration;

use tokio::runtime::Builder;

use crate::ledger::Ledger;
use crate::weather::{Clock, Sabotage};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// Runs one schedule in a runtime of its own. Returns the properties that it broke.
fn faults(seed: u64, clock: Clock, sabotage: Option<Sabotage>) -> Vec<String> {
    faults_of(clock, |ledger| driver::run(seed, clock, sabotage, ledger))
}

fn faults_of<F: Future<Output = ()>>(
    clock: Clock,
    schedule: impl FnOnce(Ledger) -> F,
) -> Vec<String> {
    let (runtime, patience) = match clock {
        Clock::Paused => (
            Builder::new_current_thread()
                .enable_time()
                .start_paused(true)
                .build(),
            86_400,
        ),
        Clock::Real => (
            Builder::new_multi_thread()
                .worker_threads(3)
                .enable_time()
                .build(),
            120,
        ),
    };
    let ledger = Ledger::new();
    let schedule = schedule(ledger.clone());
    runtime.unwrap().block_on(async {
        if tokio::time::timeout(Duration::from_secs(patience), schedule)
            .await
            .is_err()
        {
            ledger.fault(format!("hung while {}", ledger.lock().stage));
        }
    });
    std::mem::take(&mut ledger.lock().faults)
}

fn assert_sound(count: u64, faults: impl Fn(u64) -> Vec<String> + Copy + Send) {
    let first = setting("ACP_SEED", 0);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for lane in 0..threads {
            scope.spawn(move || {
                for seed in (first..first + count).skip(lane).step_by(threads) {
                    assert_eq!(faults(seed), [""; 0], "ACP_SEED={seed}");
                }
            });
        }
    });
}

#[test]
fn every_schedule_keeps_every_guarantee() {
    assert_sound(setting("ACP_SCHEDULES", 10_000), |seed| {
        faults(seed, Clock::Paused, None)
    });
}

#[test]
fn the_guarantees_hold_on_many_threads() {
    assert_sound(setting("ACP_SCHEDULES", 10_000) / 50, |seed| {
        faults(seed, Clock::Real, None)
    });
}

#[test]
fn every_session_ends_up_working_or_closed() {
    assert_sound(setting("ACP_SCHEDULES", 10_000) / 5, |seed| {
        faults_of(Clock::Paused, |ledger| lives::run(seed, ledger))
    });
}

#[test]
fn the_schedules_notice_each_guarantee_being_broken() {
    let cases = [
        (Sabotage::SwapChunks, "out of order"),
        (Sabotage::ResponseFirst, "outside its turn"),
        (Sabotage::RepeatResponse, "answered twice"),
        (Sabotage::LoseResponse, "hung"),
        (Sabotage::LoseChunk, "chunks were delivered"),
    ];
    for (sabotage, symptom) in cases {
        let mut seen = (0..200).flat_map(|seed| faults(seed, Clock::Paused, Some(sabotage)));
        assert!(
            seen.any(|fault| fault.contains(symptom)),
            "{sabotage:?} went unnoticed"
        );
    }
}
