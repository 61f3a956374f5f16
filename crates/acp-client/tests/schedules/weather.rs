//! A transport that splits, delays, stalls and cuts.

use std::time::Duration;

use acp_client::Transport;
use fastrand::Rng;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};

use crate::ledger::Ledger;

#[derive(Clone, Copy)]
pub(crate) enum Clock {
    /// One thread, and time that jumps, so a seed always gives the same schedule.
    Paused,
    /// Many threads. Nothing sleeps, since the races come from the threads.
    Real,
}

impl Clock {
    /// Lets other tasks run, for no time, a moment, or now and then for seconds.
    pub(crate) async fn dawdle(self, rng: &mut Rng) {
        match (self, rng.u8(..40)) {
            (_, ..20) => {}
            (Self::Paused, 30..39) => {
                tokio::time::sleep(Duration::from_millis(rng.u64(..20))).await
            }
            (Self::Paused, 39) => tokio::time::sleep(Duration::from_millis(rng.u64(..3000))).await,
            _ => {
                for _ in 0..rng.u8(1..5) {
                    tokio::task::yield_now().await;
                }
            }
        }
    }

    pub(crate) async fn until(self, holds: impl Fn() -> bool) {
        let step = Duration::from_millis(if matches!(self, Self::Paused) { 500 } else { 1 });
        while !holds() {
            tokio::time::sleep(step).await;
        }
    }
}

/// A fault put into the agent's output on purpose, to show that the properties can fail.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sabotage {
    SwapChunks,
    ResponseFirst,
    RepeatResponse,
    LoseResponse,
    LoseChunk,
}

impl Sabotage {
    /// The bytes to pass on for `line`. A chunk may be `held` back until a later line.
    fn apply(self, line: Vec<u8>, held: &mut Vec<u8>) -> Vec<u8> {
        let has = |word| String::from_utf8_lossy(&line).contains(word);
        match (self, has("agent_message_chunk"), has("stopReason")) {
            (Self::SwapChunks, true, _) if held.is_empty() => std::mem::replace(held, line),
            (Self::ResponseFirst, true, _) => std::mem::replace(held, line),
            (Self::SwapChunks, true, _) | (Self::ResponseFirst, _, true) => {
                [line, std::mem::take(held)].concat()
            }
            (Self::RepeatResponse, _, true) => line.repeat(2),
            (Self::LoseResponse, _, true) | (Self::LoseChunk, true, _) => Vec::new(),
            _ => line,
        }
    }
}

struct Pump {
    rng: Rng,
    clock: Clock,
    sabotage: Option<Sabotage>,
    /// The bytes left before this direction is cut, most often in mid-line.
    budget: usize,
    ledger: Ledger,
}

impl Pump {
    async fn run(mut self, from: DuplexStream, mut to: DuplexStream) -> std::io::Result<()> {
        let (mut from, mut held) = (BufReader::with_capacity(256, from), Vec::new());
        loop {
            let mut line = Vec::new();
            if from.read_until(b'\n', &mut line).await? == 0 {
                return Ok(());
            }
            if let Some(sabotage) = self.sabotage {
                line = sabotage.apply(line, &mut held);
            }
            if line.len() > self.budget {
                self.ledger.lock().is_cut = true;
                return to.write_all(&line[..self.budget]).await;
            }
            self.budget -= line.len();
            let (head, tail) = line.split_at(self.rng.usize(..=line.len()));
            to.write_all(head).await?;
            self.clock.dawdle(&mut self.rng).await;
            to.write_all(tail).await?;
        }
    }
}

/// The client's end and the agent's.
pub(crate) fn connect(
    rng: &mut Rng,
    clock: Clock,
    sabotage: Option<Sabotage>,
    ledger: &Ledger,
) -> (Transport, Transport) {
    let mut pipe = |sabotage| {
        let capacity = rng.choice([100, 1000, 1 << 16]).unwrap();
        let ((writer, from), (to, reader)) = (duplex(capacity), duplex(capacity));
        let budget = if rng.u8(..6) == 0 {
            rng.usize(..3000)
        } else {
            usize::MAX
        };
        let ledger = ledger.clone();
        tokio::spawn(
            Pump {
                rng: rng.fork(),
                clock,
                sabotage,
                budget,
                ledger,
            }
            .run(from, to),
        );
        (writer, reader)
    };
    let ((client_output, agent_input), (agent_output, client_input)) = (pipe(None), pipe(sabotage));
    (
        Transport::io(client_input, client_output),
        Transport::io(agent_input, agent_output),
    )
}
