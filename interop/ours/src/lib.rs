//! The scenario's agent on `acp-agent`.

use acp_agent::{Agent, Error, ErrorKind, Result, Setup, Turn, async_trait, unique_id, v1};

/// Answers the prompts that `interop/README.md` lists.
pub struct ScenarioAgent;

#[async_trait]
impl Agent for ScenarioAgent {
    type Session = ();

    async fn new_session(&self, _: Setup, _: v1::NewSessionRequest) -> Result<()> {
        Ok(())
    }

    async fn prompt(
        &self,
        _: &(),
        turn: Turn,
        request: v1::PromptRequest,
    ) -> Result<v1::PromptResponse> {
        match answer(&turn, &request.text()).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => turn.say("no files").await?,
            Err(error) if error.kind() == ErrorKind::Rejected => turn.say("rejected").await?,
            answered => answered?,
        }
        Ok(v1::StopReason::EndTurn.into())
    }
}

async fn answer(turn: &Turn, text: &str) -> Result<()> {
    match text.split(' ').collect::<Vec<_>>()[..] {
        ["/count", last] => {
            for n in 1..=number(last)? {
                turn.say(n.to_string()).await?;
            }
            Ok(())
        }
        ["/pid"] => turn.say(format!("pid {}", std::process::id())).await,
        ["/wait"] => {
            turn.say("waiting").await?;
            turn.cancelled().await;
            Ok(())
        }
        ["/read", name, line, limit] => {
            let request = v1::ReadTextFileRequest::new(turn.session().id().clone(), name)
                .line(number(line)?)
                .limit(number(limit)?);
            match turn.read_text_file_with(request).await {
                Ok(file) => turn.say(file.content).await,
                Err(error) => match error.remote() {
                    Some(remote) => turn.say(format!("error {}", remote.code())).await,
                    None => Err(error),
                },
            }
        }
        ["/copy", from, to] => {
            let text = turn.read_text_file(from).await?;
            let call = v1::ToolCall::new(unique_id(), format!("Copy {from} to {to}"))
                .kind(v1::ToolKind::Edit)
                .content([v1::Diff::new(to, &text)]);
            let mut tool = turn.tool_call(call).await?;
            tool.ask().await?;
            turn.write_text_file(to, text).await?;
            tool.complete().await
        }
        _ => {
            turn.think("echoing").await?;
            turn.say(text).await
        }
    }
}

fn number(word: &str) -> Result<u32> {
    word.parse()
        .map_err(|_| Error::invalid_params("The command needs a whole number"))
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/transports.md")]
struct Transports;
