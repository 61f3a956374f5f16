//! One run of the client: its process, its connection, and the life of both.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use acp_client::{Process, ProcessExit, ProcessOptions, ProcessStdin, Signal};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};

use super::persona::Persona;
use super::stand_in::Order;
use super::suite::Settings;
use super::switchboard::{Caller, Switchboard};
use super::target::Place;
use crate::live::{Line, Live, Stop};
use crate::monitor::{End, Monitor};
use crate::report::Ledger;
use crate::{Finding, Side};

/// The word and the value of the variable that a terminal sign-in method adds to the command.
pub(super) const LOGIN: &str = "login";

/// How much of the client's stdout is searched for the agent's text.
const MAX_OUTPUT: u64 = 32 << 20;

/// How often one run may start its agent.
const MAX_CONNECTIONS: usize = 8;

/// How long a client that is known to stay on after its turn gets for its last words.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// How long a slow agent takes over an answer.
const A_MOMENT: Duration = Duration::from_millis(200);

/// How a run ended.
pub(super) struct Ending {
    /// None if the client did not exit by itself.
    pub(super) exit: Option<ProcessExit>,
    pub(super) stdout: String,
}

/// What `Run::advance` stopped at.
pub(super) enum Event {
    Prompt,
    Login(Caller),
    Exit,
    Stopped(Stop),
}

pub(super) struct Run {
    pub(super) settings: Rc<Settings>,
    pub(super) ledger: Ledger,
    pub(super) persona: Persona,
    pub(super) board: Switchboard,
    pub(super) process: Process,
    /// Every line of both sides so far, in order.
    pub(super) lines: Vec<Line>,
    /// The prompt that the harness holds open while it probes.
    pub(super) prompt: Option<Line>,
    pub(super) session: Value,
    pub(super) connections: usize,
    pub(super) live: Option<Live>,
    pub(super) next_id: u64,
    /// Whether the agent is stuck writing to a stderr that nobody reads.
    pub(super) stalled: bool,
    pub(super) scratch: Option<TempDir>,
    pub(super) place: Place,
    name: String,
    stdout: Option<JoinHandle<Vec<u8>>>,
    stdin: Option<ProcessStdin>,
}

impl Run {
    pub(super) async fn launch(
        settings: Rc<Settings>,
        name: String,
        persona: Persona,
    ) -> io::Result<Self> {
        let place = Place::new()?;
        let board = Switchboard::open(&place.link()).await?;
        // A stand-in that outlives the client still has the client's last lines to hand over.
        let options = ProcessOptions::new().grace(settings.timeout);
        let (process, stdin, stdout) =
            Process::spawn(&mut settings.target.command(&place)?, options)?;
        let stdout = tokio::spawn(async move {
            let mut output = Vec::new();
            let _ = stdout.take(MAX_OUTPUT).read_to_end(&mut output).await;
            output
        });
        Ok(Self {
            settings,
            ledger: Ledger::default(),
            stdin: persona.silent_user.then_some(stdin),
            persona,
            board,
            process,
            lines: Vec::new(),
            prompt: None,
            session: Value::Null,
            connections: 0,
            live: None,
            next_id: 0,
            stalled: false,
            scratch: None,
            place,
            name,
            stdout: Some(stdout),
        })
    }

    /// Plays the agent until the client prompts, starts a login or exits. A client may start its
    /// agent more than once on the way; the newest connection is the one that is served.
    pub(super) async fn advance(&mut self, patience: Duration) -> Event {
        let deadline = Instant::now() + patience;
        while self.prompt.is_none() {
            let connected = self.live.is_some();
            let next = async {
                match &mut self.live {
                    Some(live) => live.next(deadline).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                line = next => match line {
                    Ok(line) if self.persona.slow => self.serve_slowly(line).await,
                    Ok(line) => self.serve(line),
                    Err(Stop::Closed) => self.disconnect(),
                    Err(stop) => return Event::Stopped(stop),
                },
                Some(caller) = self.board.agents.recv() => {
                    let hello = &caller.hello;
                    if hello.words.iter().chain(&hello.variable).any(|word| word.contains(LOGIN)) {
                        return Event::Login(caller);
                    }
                    if let Err(stop) = self.connect(caller).await {
                        return Event::Stopped(stop);
                    }
                }

                _ = exit_of(&self.process, connected) => return Event::Exit,
                () = sleep_until(deadline) => return Event::Stopped(Stop::Timeout),
            }
        }
        Event::Prompt
    }

    /// Whatever the client sends without waiting for the answer reaches the monitor ahead of it.
    async fn serve_slowly(&mut self, line: Line) {
        let (mut lines, deadline) = (vec![line], Instant::now() + A_MOMENT);
        while let Some(live) = &mut self.live
            && let Ok(line) = live.next(deadline).await
        {
            lines.push(line);
        }
        lines.into_iter().for_each(|line| self.serve(line));
    }

    async fn connect(&mut self, mut caller: Caller) -> Result<(), Stop> {
        self.disconnect();
        self.connections += 1;
        if self.connections > MAX_CONNECTIONS {
            return Err(Stop::Flood);
        }
        let bytes = self.persona.stderr_flood;
        self.stalled = bytes > 0
            && !caller
                .obeys(Order::FloodStderr { bytes }, self.settings.timeout)
                .await;
        if self.stalled {
            return Err(Stop::Timeout);
        }
        caller.tell(Order::Serve).await;
        let source = match self.connections {
            1 => self.name.clone(),
            number => format!("{}, connection {number}", self.name),
        };
        let monitor = Monitor::new(&self.settings.criteria, source, Some(Side::Client));
        let (reader, writer) = tokio::io::split(caller.socket);
        self.live = Some(Live::new(reader, writer, monitor, Side::Agent));
        Ok(())
    }

    /// A client may hang up whenever it likes, so what is open then is no fault of the wire's.
    /// Whether the hang-up itself was one is for the probe to say.
    pub(super) fn disconnect(&mut self) {
        if let Some(live) = self.live.take() {
            self.ledger.merge(live.finish(End::Cut));
        }
    }

    /// Ends the turn, and any further ones at once, and waits for the client to exit.
    pub(super) async fn finish(&mut self) -> Ending {
        let patience = if self.settings.lingers.get() {
            LAST_WORDS
        } else {
            self.settings.timeout
        };
        let deadline = Instant::now() + patience;
        self.stdin = None;
        loop {
            self.end_turn();
            if !matches!(
                self.advance(deadline.saturating_duration_since(Instant::now()))
                    .await,
                Event::Prompt
            ) {
                break;
            }
        }
        let exit = self.process.exit();
        self.end_processes().await;
        let stdout = match self.stdout.take() {
            Some(reading) => timeout(self.settings.timeout, reading)
                .await
                .ok()
                .and_then(Result::ok),
            None => None,
        };
        Ending {
            exit,
            stdout: String::from_utf8_lossy(&stdout.unwrap_or_default()).into_owned(),
        }
    }

    /// Ends the client's process tree before its folders are removed.
    pub(super) async fn close(mut self) -> Ledger {
        self.end_processes().await;
        self.ledger
    }

    async fn end_processes(&mut self) {
        self.disconnect();
        if self.process.exit().is_none() && self.process.signal(Signal::Terminate).is_ok() {
            let _ = timeout(LAST_WORDS, self.process.wait()).await;
        }
        self.process.kill().await;
    }

    /// What became of a client that the harness no longer hears from.
    pub(super) async fn fate(&mut self, stop: Stop) -> String {
        if stop != Stop::Closed {
            return stop.to_string();
        }
        self.disconnect();
        match timeout(LAST_WORDS, self.process.wait()).await {
            Ok(exit) => match exit
                .stderr_tail()
                .lines()
                .rfind(|line| !line.trim().is_empty())
            {
                Some(line) => format!(
                    "ended with {exit} (its stderr ends: {})",
                    line.chars().take(200).collect::<String>()
                ),
                None => format!("ended with {exit}"),
            },
            Err(_) => "hung up".into(),
        }
    }

    /// The client's calls of `method` so far.
    pub(super) fn calls<'a>(
        &'a self,
        method: &'a str,
    ) -> impl DoubleEndedIterator<Item = &'a Line> {
        self.lines
            .iter()
            .filter(move |line| line.frame.side() == Side::Client && line.method() == Some(method))
    }

    /// The folders of the prompted session, its `cwd` first.
    pub(super) fn roots(&self) -> Vec<PathBuf> {
        let setups = ["session/new", "session/load", "session/resume"];
        let setup = self
            .lines
            .iter()
            .rfind(|line| line.method().is_some_and(|method| setups.contains(&method)));
        let params = setup.map_or(&Value::Null, Line::params);
        let extra = params["additionalDirectories"]
            .as_array()
            .into_iter()
            .flatten();
        [&params["cwd"]]
            .into_iter()
            .chain(extra)
            .filter_map(Value::as_str)
            .map(PathBuf::from)
            .collect()
    }

    /// A finding about what the client did after `lines`, which are the harness's.
    pub(super) fn finding<'a>(
        message: impl Into<String>,
        lines: impl IntoIterator<Item = &'a Line>,
    ) -> Finding {
        lines
            .into_iter()
            .fold(Finding::new(Side::Client, message), |finding, line| {
                finding.frame(&line.frame)
            })
    }
}

/// With a connection still open, leaves time for what is on its way through the stand-in. Only a
/// helper of the client that keeps the connection makes that time run out.
async fn exit_of(process: &Process, connected: bool) {
    process.wait().await;
    if connected {
        tokio::time::sleep(5 * LAST_WORDS).await;
    }
}
