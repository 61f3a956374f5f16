//! The workload of `stream-agent`, with its sessions in the folder that the argument names.
//!
//! | Prompt | The agent sends |
//! | --- | --- |
//! | `/stream N SIZE` | N chunks of SIZE bytes |
//! | `/message N SIZE` | the same, with a message id |
//!
//! It is also built against the first release, so it uses nothing newer.

use acp_agent::{Agent, Error, FileStore, Result, Server, Setup, Transport, Turn};
use acp_agent::{async_trait, unique_id, v1::*};

struct Stored;

#[async_trait]
impl Agent for Stored {
    type Session = ();

    async fn new_session(&self, _: Setup, _: NewSessionRequest) -> Result<()> {
        Ok(())
    }

    async fn prompt(&self, _: &(), turn: Turn, request: PromptRequest) -> Result<PromptResponse> {
        let text = request.text();
        let [command, count, size] = text.split(' ').collect::<Vec<_>>()[..] else {
            return Err(Error::invalid_params("Use `/stream N SIZE`"));
        };
        let (chunk, id) = ("x".repeat(size.parse()?), MessageId::from(unique_id()));
        for _ in 0..count.parse()? {
            match command {
                "/message" => {
                    let chunk = ContentChunk::new(&chunk).message_id(id.clone());
                    turn.update(SessionUpdate::AgentMessageChunk(chunk)).await?;
                }
                _ => turn.say(&chunk).await?,
            }
        }
        Ok(PromptResponse::end_turn())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let folder = std::env::args_os()
        .nth(1)
        .expect("the first argument names a folder");
    Server::new(Implementation::new("stored-agent", "0"), Stored)
        .store(FileStore::open(folder)?)
        .serve(Transport::stdio()?)
        .await
}
