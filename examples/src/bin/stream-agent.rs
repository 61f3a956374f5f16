//! The workload of the benchmarks. It answers a prompt by its first text block:
//!
//! | Prompt | The agent |
//! | --- | --- |
//! | `/stream N SIZE` | sends N chunks of SIZE bytes |
//! | `/ask N` | asks for permission N times, one after another |
//! | `/wait` | waits until the turn is cancelled |
//! | `/panic` | panics |
//! | anything else | says the text back |

use acp_agent::{Agent, Error, ErrorKind, Result, Server, Setup, Transport, Turn};
use acp_agent::{async_trait, unique_id, v1::*};

struct Stream;

#[async_trait]
impl Agent for Stream {
    type Session = ();

    async fn new_session(&self, _: Setup, _: NewSessionRequest) -> Result<()> {
        Ok(())
    }

    async fn prompt(&self, _: &(), turn: Turn, request: PromptRequest) -> Result<PromptResponse> {
        let text = request.prompt.iter().find_map(ContentBlock::as_text);
        let text = text.unwrap_or_default();
        let mut words = text.split(' ');
        match text.starts_with('/').then(|| words.next()).flatten() {
            Some("/stream") => {
                let count = number(words.next())?;
                let chunk = "x".repeat(number(words.next())?);
                for _ in 0..count {
                    turn.say(&chunk).await?;
                }
            }
            Some("/ask") => ask(&turn, number(words.next())?).await?,
            Some("/wait") => turn.cancelled().await,
            Some("/panic") => panic!("asked to panic"),
            _ => turn.say(text).await?,
        }
        Ok(PromptResponse::end_turn())
    }
}

/// One tool call takes all the questions, unless a rejection ends it.
async fn ask(turn: &Turn, mut count: usize) -> Result<()> {
    'calls: while count > 0 {
        let mut tool = turn.tool_call(ToolCall::new(unique_id(), "Ask")).await?;
        while count > 0 {
            count -= 1;
            match tool.ask().await {
                Ok(_) => {}
                Err(refusal) if refusal.kind() == ErrorKind::Rejected => continue 'calls,
                Err(error) => return Err(error),
            }
        }
        tool.complete().await?;
    }
    Ok(())
}

fn number(word: Option<&str>) -> Result<usize> {
    let number = word.and_then(|word| word.trim().parse().ok());
    number.ok_or_else(|| Error::invalid_params("Use `/stream N SIZE` or `/ask N`"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let info = Implementation::new("stream-agent", "1.0.0");
    Server::new(info, Stream).serve(Transport::stdio()?).await
}
