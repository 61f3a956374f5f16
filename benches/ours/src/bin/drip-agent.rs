//! Answers `/drip N` with N chunks a millisecond apart, each holding the time it was sent at.

use std::time::{Duration, SystemTime};

use acp_agent::{Agent, Result, Server, Setup, Transport, Turn, async_trait, v1::*};

struct Drip;

#[async_trait]
impl Agent for Drip {
    type Session = ();

    async fn new_session(&self, _: Setup, _: NewSessionRequest) -> Result<()> {
        Ok(())
    }

    async fn prompt(&self, _: &(), turn: Turn, request: PromptRequest) -> Result<PromptResponse> {
        for _ in 0..request.text().trim_start_matches("/drip ").parse()? {
            turn.say(SystemTime::UNIX_EPOCH.elapsed()?.as_nanos().to_string())
                .await?;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(PromptResponse::end_turn())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    Server::new(Implementation::new("drip-agent", "0"), Drip)
        .serve(Transport::stdio()?)
        .await
}
