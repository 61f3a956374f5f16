//! An agent whose every turn is a random script. A prompt's text is `TURN SEED ENDLESS`, and a
//! chunk's is `TURN NUMBER`.

use acp_agent::v1::*;
use acp_agent::{Agent, CloseSession, Error, Result, Setup, Turn, async_trait, unique_id};
use fastrand::Rng;

use crate::ledger::Ledger;
use crate::weather::Clock;

#[derive(Clone)]
pub(crate) struct Scripted {
    pub(crate) clock: Clock,
    pub(crate) ledger: Ledger,
}

pub(crate) struct Counted(Ledger);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.lock().live_sessions -= 1;
    }
}

pub(crate) fn numbers(text: &str) -> Vec<u64> {
    text.split(' ').map(|word| word.parse().unwrap()).collect()
}

impl Scripted {
    async fn say(&self, turn: &Turn, id: u64) -> Result<()> {
        let number = self.ledger.turn(id, |record| record.said);
        turn.say(format!("{id} {number}")).await?;
        self.ledger.turn(id, |record| record.said += 1);
        Ok(())
    }

    async fn ask(&self, turn: &Turn) -> Result<()> {
        let mut tool = turn.tool_call(ToolCall::new(unique_id(), "Ask")).await?;
        if let Ok(approval) = tool.ask().await {
            if !self.ledger.lock().allowed.contains(approval.tool_call_id()) {
                self.ledger.fault("a tool ran that nobody allowed");
            }
            tool.complete().await?;
        }
        Ok(())
    }

    /// Goes on talking while its turn ends.
    async fn straggle(self, turn: Turn, id: u64, mut rng: Rng) -> Result<()> {
        for _ in 0..4 {
            self.say(&turn, id).await?;
            self.clock.dawdle(&mut rng).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Agent for Scripted {
    type Session = Counted;

    async fn new_session(&self, setup: Setup, _: NewSessionRequest) -> Result<Counted> {
        self.ledger.lock().live_sessions += 1;
        let session = Counted(self.ledger.clone());
        setup
            .session()
            .update(SessionInfoUpdate::new().title("Early"))
            .await?;
        tokio::task::yield_now().await;
        Ok(session)
    }

    async fn prompt(
        &self,
        _: &Counted,
        turn: Turn,
        request: PromptRequest,
    ) -> Result<PromptResponse> {
        let [id, seed, endless] = numbers(&request.text())[..] else {
            unreachable!()
        };
        let mut rng = Rng::with_seed(seed);
        for _ in 0..rng.u8(..5) {
            match rng.u8(..4) {
                0 => self.ask(&turn).await?,
                _ => self.say(&turn, id).await?,
            }
            self.clock.dawdle(&mut rng).await;
        }
        match (endless, rng.u8(..8)) {
            (1, 0) => std::future::pending().await,
            (1, _) => turn.cancelled().await,
            (_, 0) => return Err(Error::failed("On purpose")),
            // Unlike `panic!`, this prints nothing.
            (_, 1) => std::panic::resume_unwind(Box::new(())),
            (_, 2 | 3) => drop(tokio::spawn(self.clone().straggle(turn, id, rng))),
            _ => {}
        }
        Ok(PromptResponse::end_turn())
    }
}

impl CloseSession for Scripted {}
