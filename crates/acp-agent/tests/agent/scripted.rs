//! An agent whose handlers are closures.

use std::pin::Pin;

use acp_agent::{Agent, CloseSession, OptionChange, Result, Server, Setup, Turn, async_trait, v1};

type Step<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;
type OnChange = Box<dyn Fn(&mut OptionChange) -> Step<()> + Send + Sync>;

pub(crate) struct Scripted {
    setup: Box<dyn Fn(Setup) -> Step<()> + Send + Sync>,
    prompt: Box<dyn Fn(Turn, String) -> Step<()> + Send + Sync>,
    change: OnChange,
}

pub(crate) fn on_prompt<F>(prompt: impl Fn(Turn, String) -> F + Send + Sync + 'static) -> Scripted
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    Scripted {
        setup: Box::new(|_| Box::pin(async { Ok(()) })),
        prompt: Box::new(move |turn, text| Box::pin(prompt(turn, text))),
        change: Box::new(|_| Box::pin(async { Ok(()) })),
    }
}

/// Says the prompt back, and on "wait" then waits to be cancelled.
pub(crate) fn echo() -> Scripted {
    on_prompt(|turn, text| async move {
        turn.say(&text).await?;
        if text == "wait" {
            turn.cancelled().await;
        }
        Ok(())
    })
}

/// Says how a call came out: `Ok`, or the error's kind.
pub(crate) async fn tell<T>(turn: &Turn, result: Result<T>) -> Result<()> {
    let outcome = result.map_or_else(|error| format!("{:?}", error.kind()), |_| "Ok".into());
    turn.say(format!("{outcome} ")).await
}

pub(crate) fn serve<A: Agent>(agent: A) -> Server<A> {
    Server::new(v1::Implementation::new("test", "1"), agent)
}

impl Scripted {
    pub(crate) fn on_setup<F>(mut self, setup: impl Fn(Setup) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.setup = Box::new(move |it| Box::pin(setup(it)));
        self
    }

    pub(crate) fn on_change<F>(
        mut self,
        change: impl Fn(&mut OptionChange) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.change = Box::new(move |it| Box::pin(change(it)));
        self
    }

    pub(crate) fn server(self) -> Server<Self> {
        serve(self)
    }
}

#[async_trait]
impl Agent for Scripted {
    type Session = ();

    async fn new_session(&self, setup: Setup, _: v1::NewSessionRequest) -> Result<()> {
        (self.setup)(setup).await
    }

    async fn prompt(
        &self,
        _: &(),
        turn: Turn,
        request: v1::PromptRequest,
    ) -> Result<v1::PromptResponse> {
        (self.prompt)(turn, request.text()).await?;
        Ok(v1::PromptResponse::end_turn())
    }

    async fn set_config_option(&self, _: &(), change: &mut OptionChange) -> Result<()> {
        (self.change)(change).await
    }
}

impl CloseSession for Scripted {}
