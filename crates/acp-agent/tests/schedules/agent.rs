//! An agent whose every turn is a random script. A prompt's text is `USER SEED`, and all that the
//! turn shows names that user. Every user's session has the same id.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use acp_agent::v1::*;
use acp_agent::{Agent, Error, ErrorKind, Result, SessionHandle, Setup, Turn, async_trait};
use fastrand::Rng;

pub(crate) const SESSION: &str = "the-session";

/// What the agent did and the links sent, and what went wrong.
#[derive(Clone, Default)]
pub(crate) struct Ledger(Arc<Mutex<Entries>>);

#[derive(Default)]
pub(crate) struct Entries {
    pub(crate) faults: Vec<String>,
    /// The handle of each user's session, as it was last set up.
    pub(crate) handles: HashMap<String, SessionHandle>,
    pub(crate) open_sessions: usize,
    pub(crate) running_turns: usize,
    /// Each answer that a link has sent: the tool call, and `allow`, `reject`, `cancelled` or `error`.
    pub(crate) answers: HashSet<(String, &'static str)>,
    /// A link has done something that cancels turns.
    pub(crate) has_cancelled: bool,
}

impl Ledger {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap()
    }

    pub(crate) fn fault(&self, fault: impl Into<String>) {
        self.lock().faults.push(fault.into());
    }

    fn count(&self, counter: fn(&mut Entries) -> &mut usize) -> Counted {
        *counter(&mut self.lock()) += 1;
        Counted(self.clone(), counter)
    }

    pub(crate) async fn act(&self, turn: Turn, text: String) -> Result<StopReason> {
        let _running = self.count(|it| &mut it.running_turns);
        let mut rng = Rng::with_seed(text.split_once(' ').unwrap().1.parse().unwrap());
        for step in 0..rng.u8(1..5) {
            let name = format!("{text}/{step};");
            match rng.u8(..7) {
                0 | 1 => self.ask(&turn, &name).await?,
                2 => {
                    let mut tool = turn.tool_call(ToolCall::new(&*name, &name)).await?;
                    // Enough for the journal to hold some of it back.
                    let lines = if rng.u8(..4) == 0 { 4 } else { 1 };
                    for _ in 0..lines {
                        tool.add(name.repeat(lines * 20)).await?;
                        pause(&mut rng).await;
                    }
                    tool.complete().await?;
                }
                3 => turn.say_snapshot(&name, &name).await?,
                4 if rng.u8(..4) == 0 => return Err(Error::failed("On purpose")),
                _ => turn.say(&name).await?,
            }
            pause(&mut rng).await;
        }
        turn.say(format!("{text}/end;")).await?;
        Ok(StopReason::EndTurn)
    }

    async fn ask(&self, turn: &Turn, name: &str) -> Result<()> {
        let mut tool = turn.tool_call(ToolCall::new(name, name)).await?;
        let verdict = tool.ask().await.map_err(|error| error.kind());
        let answer = match verdict {
            Ok(_) => "allow",
            Err(ErrorKind::Rejected) => "reject",
            Err(ErrorKind::Remote) => "error",
            Err(ErrorKind::Cancelled) if turn.is_cancelled() && self.lock().has_cancelled => {
                return Ok(());
            }
            Err(ErrorKind::Cancelled) => "cancelled",
            Err(_) => "nothing",
        };
        if !self.lock().answers.contains(&(name.to_owned(), answer)) {
            self.fault(format!(
                "{name} came out as {verdict:?}, which no link answered"
            ));
        }
        tool.complete().await
    }
}

async fn pause(rng: &mut Rng) {
    match rng.u8(..4) {
        0 => tokio::time::sleep(Duration::from_millis(rng.u64(1..4))).await,
        1 => tokio::task::yield_now().await,
        _ => {}
    }
}

pub(crate) struct Counted(Ledger, fn(&mut Entries) -> &mut usize);

impl Drop for Counted {
    fn drop(&mut self) {
        *self.1(&mut self.0.lock()) -= 1;
    }
}

#[async_trait]
impl Agent for Ledger {
    type Session = Counted;

    async fn new_session(&self, setup: Setup, _: NewSessionRequest) -> Result<Counted> {
        setup.set_id(SESSION)?;
        let session = setup.session();
        let user = session.client().user().unwrap().to_owned();
        let earlier = self.lock().handles.insert(user, session.clone());
        drop(earlier);
        Ok(self.count(|it| &mut it.open_sessions))
    }

    async fn prompt(
        &self,
        _: &Counted,
        turn: Turn,
        request: PromptRequest,
    ) -> Result<PromptResponse> {
        self.act(turn, request.text()).await.map(Into::into)
    }
}
