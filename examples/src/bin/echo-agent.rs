//! The smallest agent: it says back what it is told.
use acp_agent::{Agent, Result, Server, Setup, Transport, Turn, async_trait, v1::*};

struct Echo;

#[async_trait]
impl Agent for Echo {
    type Session = ();

    async fn new_session(&self, _: Setup, _: NewSessionRequest) -> Result<()> {
        Ok(())
    }

    async fn prompt(&self, _: &(), turn: Turn, request: PromptRequest) -> Result<PromptResponse> {
        turn.say(request.text()).await?;
        Ok(PromptResponse::end_turn())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let info = Implementation::new("echo-agent", "1.0.0");
    Server::new(info, Echo).serve(Transport::stdio()?).await
}
