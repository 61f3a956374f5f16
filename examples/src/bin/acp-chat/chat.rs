//! The session, its turns, and the loop that reads prompts.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use acp_client::v1::{self, StopReason};
use acp_client::{AgentConnection, Capability, ErrorKind, LinkState, Session, Turn};
use rustyline::error::ReadlineError;

use crate::args::Args;
use crate::commands::{self, Line};
use crate::host::Host;
use crate::keyboard::{Keyboard, LineEditor};
use crate::screen::{FAINT, PLAIN, STRONG, WARY};
use crate::tty::Interrupts;
use crate::{FAILED, Failure, INTERRUPTED, options, report};

/// How long an agent has to confirm a cancel before it is ended.
const CANCEL_PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Chat<'a> {
    pub(crate) args: &'a Args,
    pub(crate) agent: &'a AgentConnection,
    pub(crate) host: &'a Arc<Host>,
}

enum TurnEnd {
    Stopped(StopReason),
    Interrupted,
    /// The agent went on after the cancel.
    Abandoned,
}

impl Chat<'_> {
    /// Returns the program's exit status.
    pub(crate) async fn run(&self, interrupts: &mut Interrupts) -> Result<u8, Failure> {
        let session = tokio::select! {
            session = self.first_session() => session?,
            _ = interrupts.recv() => return Ok(INTERRUPTED),
        };
        match &self.args.prompt {
            Some(prompt) => Ok(self.turn(&session, prompt, interrupts).await?.status()),
            None => self.converse(session, interrupts).await,
        }
    }

    async fn first_session(&self) -> Result<Session, Failure> {
        if let Some(method) = &self.args.login {
            self.sign_in(method).await?;
        }
        let resume = self.args.resume.as_deref();
        let can_ask = self.args.prompt.is_none() && Keyboard::is_attended();
        let session = match self.open(resume).await {
            Err(error)
                if can_ask
                    && error.kind() == ErrorKind::AuthRequired
                    && !error.auth_methods().is_empty() =>
            {
                self.sign_in("").await?;
                self.open(resume).await?
            }
            opened => opened?,
        };
        for (option, value) in &self.args.set {
            options::set(&session, option, value).await?;
        }
        Ok(session)
    }

    /// Starts a session, or continues the one with `id`.
    pub(crate) async fn open(&self, id: Option<&str>) -> acp_client::Result<Session> {
        let (agent, cwd) = (self.agent, &self.args.cwd);
        // A person wants to see the history, which only a load brings.
        let wants_history = self.args.prompt.is_none() && agent.supports(Capability::LoadSession);
        let session = match id {
            None => agent.new_session(v1::NewSessionRequest::new(cwd)).await?,
            Some(id) if agent.supports(Capability::ResumeSession) && !wants_history => {
                let request = v1::ResumeSessionRequest::new(id, cwd);
                agent.resume_session(request).await?
            }
            Some(id) => {
                let request = v1::LoadSessionRequest::new(id, cwd);
                agent.load_session(request).await?
            }
        };
        self.host.catch_up();
        let line = format!("session: {}", session.id());
        self.host.screen.line(PLAIN, line);
        if id.is_none() {
            options::warn_of_stale_defaults(&self.host.screen, &session);
        }
        Ok(session)
    }

    /// Signs in by `method`, or by the one that the user picks if it is empty.
    pub(crate) async fn sign_in(&self, method: &str) -> Result<(), Failure> {
        let methods = &self.agent.initialization().auth_methods;
        if methods.is_empty() {
            return Err("the agent lists no way to sign in; use its own login".into());
        }
        let dialog = self.host.keyboard.dialog().await;
        let method = if method.is_empty() && Keyboard::is_attended() {
            dialog.screen.line(STRONG, "Sign in:");
            let labels: Vec<_> = methods.iter().map(|m| m.name().to_owned()).collect();
            let picked = dialog.pick(&labels).await.ok_or("no sign-in was chosen")?;
            methods[picked].id()
        } else {
            method
        };
        // The agent may have questions of its own while it signs in.
        drop(dialog);
        self.agent.authenticate(method).await?;
        self.host.screen.line(FAINT, "Signed in.");
        Ok(())
    }

    async fn converse(
        &self,
        mut session: Session,
        interrupts: &mut Interrupts,
    ) -> Result<u8, Failure> {
        let screen = &self.host.screen;
        let attended = Keyboard::is_attended();
        if attended {
            let name = self.agent.name().unwrap_or_else(|| "The agent".into());
            let keys = ":help lists commands, Ctrl-C cancels a turn, Ctrl-D quits.";
            screen.line(FAINT, format!("{name} is ready. {keys}"));
        }
        let mut editor = LineEditor::new()?;
        loop {
            let (host, current) = (self.host.clone(), session.clone());
            let completions = move || commands::completions(&host, &current);
            let line = tokio::select! {
                line = editor.read(&self.host.keyboard, completions) => line,
                // At a terminal the editor takes Ctrl-C as a key.
                _ = interrupts.recv() => return Ok(INTERRUPTED),
            };
            let line = match line {
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => {
                    // No turn of ours runs while a line is edited, but another client's may.
                    if session.is_busy() {
                        session.cancel();
                    }
                    continue;
                }
                Err(ReadlineError::Eof) => break,
                Err(error) => return Err(error.into()),
            };
            self.host.catch_up();
            let outcome = match self.classify(&session, &line) {
                Line::Blank => continue,
                Line::Command(commands::QUIT, _) => break,
                Line::Command(name, rest) => tokio::select! {
                    done = self.command(&mut session, name, rest) => done.map(|()| 0),
                    _ = interrupts.recv() => Ok(INTERRUPTED),
                },
                Line::Prompt => match self.turn(&session, line.trim_end(), interrupts).await {
                    Ok(TurnEnd::Abandoned) => return Ok(INTERRUPTED),
                    end => end.map(|end| end.status()),
                },
            };
            self.host.catch_up();
            let status = outcome.unwrap_or_else(|failure| {
                report(screen, &failure);
                FAILED
            });
            // The later lines of a script build on this one.
            if !attended && status != 0 {
                return Ok(status);
            }
        }
        Ok(0)
    }

    async fn turn(
        &self,
        session: &Session,
        prompt: &str,
        interrupts: &mut Interrupts,
    ) -> Result<TurnEnd, Failure> {
        let screen = &self.host.screen;
        let mut turn = pin!(self.see_through(session, session.prompt(prompt)));
        let end = tokio::select! {
            response = &mut turn => TurnEnd::Stopped(response?),
            _ = interrupts.recv() => {
                session.cancel();
                tokio::select! {
                    response = &mut turn => response.map(|_| TurnEnd::Interrupted)?,
                    _ = interrupts.recv() => TurnEnd::Abandoned,
                    () = tokio::time::sleep(CANCEL_PATIENCE) => TurnEnd::Abandoned,
                }
            }
        };
        self.host.catch_up();
        if let Some(why) = end.explanation() {
            screen.line(WARY, format!("stopped: {why}"));
        }
        Ok(end)
    }

    /// Awaits a turn. On an agent that shares its sessions it outlives a lost connection, and is
    /// followed to its end on the next one.
    async fn see_through(&self, session: &Session, turn: Turn) -> Result<StopReason, Failure> {
        let error = match turn.await {
            Ok(response) => return Ok(response.stop_reason),
            Err(error) if error.kind() == ErrorKind::Closed && session.is_busy() => error,
            Err(error) => return Err(error.into()),
        };
        session.idle().await?;
        self.host.catch_up();
        let end = self.host.read(session.id(), |c| {
            (c.stop_reason.clone(), c.error.clone(), c.link.clone())
        });
        match end {
            Some((_, _, LinkState::Lost { reason, .. })) | Some((_, Some(reason), _)) => {
                Err(reason.into())
            }
            Some((Some(reason), ..)) => Ok(reason),
            Some(_) => Err(
                "the turn ended while the connection was lost, so how it ended is not known".into(),
            ),
            None => Err(error.into()),
        }
    }
}

impl TurnEnd {
    fn status(&self) -> u8 {
        match self {
            Self::Stopped(StopReason::EndTurn) => 0,
            Self::Stopped(_) => FAILED,
            Self::Interrupted | Self::Abandoned => INTERRUPTED,
        }
    }

    fn explanation(&self) -> Option<String> {
        let reason = match self {
            Self::Stopped(reason) => reason,
            Self::Interrupted => return Some("cancelled".into()),
            Self::Abandoned => return Some("cancelled (the agent did not confirm it)".into()),
        };
        let meaning = match reason {
            StopReason::EndTurn => return None,
            StopReason::MaxTokens => "the model reached its token limit",
            StopReason::MaxTurnRequests => "the turn reached its limit of model requests",
            StopReason::Refusal => "the agent refused to go on",
            StopReason::Cancelled => "the agent ended the turn early",
            _ => "the agent's own reason",
        };
        Some(format!("{reason} ({meaning})"))
    }
}
