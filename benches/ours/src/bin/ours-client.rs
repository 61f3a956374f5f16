//! `ours-client AGENT PROMPT REPEATS` sends the prompt that many times, and writes each turn's
//! nanoseconds and received bytes to stderr.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, bail};
use ours::{Counter, new_session};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [agent, prompt, repeats] = arguments.as_slice() else {
        bail!("usage: ours-client AGENT PROMPT REPEATS");
    };
    let counter = Counter::default();
    let agent = counter.connector().spawn(Command::new(agent)).await?;
    let session = agent.new_session(new_session()).await?;

    let mut turns = String::new();
    for _ in 0..repeats.parse()? {
        let began = Instant::now();
        session.prompt(prompt).await?;
        turns += &format!("{} {}\n", began.elapsed().as_nanos(), counter.take());
    }
    eprint!("{turns}");
    agent.close().await;
    Ok(())
}
