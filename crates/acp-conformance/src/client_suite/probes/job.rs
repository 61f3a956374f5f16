//! A command in one of the client's terminals. It is a stand-in, so the harness knows for certain
//! how it was started and whether it runs, and decides what it prints and when it exits.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::client_suite::run::Run;
use crate::client_suite::stand_in::{Order, UNREACHABLE};
use crate::client_suite::suite::Attempt;
use crate::client_suite::switchboard::{Caller, JOB};
use crate::client_suite::turn::Reply;
use crate::live::Stop;

/// The pauses between looks at a terminal's output, in milliseconds: a client may take a moment
/// to collect what was printed.
const PAUSES: [u64; 10] = [5, 10, 20, 50, 100, 200, 500, 1_000, 2_000, 4_000];

pub(super) const OUTPUT: &str = "terminal/output";
pub(super) const WAIT: &str = "terminal/wait_for_exit";
pub(super) const KILL: &str = "terminal/kill";
pub(super) const RELEASE: &str = "terminal/release";

const BLOCKS: &str = "the client does not answer `terminal/create` while the command runs";

pub(super) struct Job {
    pub(super) created: Reply,
    pub(super) process: Caller,
}

/// The params of `terminal/create` for a job in the scratch folder.
pub(super) fn params(run: &mut Run) -> Attempt<Value> {
    let target = &run.settings.target;
    let args = [target.stand_in(&run.place), vec![JOB.into()]].concat();
    Ok(json!({"command": target.harness.clone(), "args": args, "cwd": run.scratch()?}))
}

impl Job {
    pub(super) async fn start(run: &mut Run, params: Value) -> Attempt<Self> {
        let created = Self::create(run, params).await?;
        if created.is_error() {
            // A client is told to vet commands, so a refusal is no fault.
            return Err(format!(
                "{}; run the client so that it allows commands",
                created.refusal()
            )
            .into());
        }
        Self::attach(run, created).await
    }

    pub(super) async fn create(run: &mut Run, params: Value) -> Attempt<Reply> {
        if run.settings.create_blocks.get() {
            return Err(BLOCKS.into());
        }
        let request = run.ask("terminal/create", params)?;
        let stop = match run.answer(&request).await {
            Ok(created) => return Ok(created),
            Err(stop) => stop,
        };
        if let (Stop::Timeout, Ok(mut process)) = (stop, run.board.jobs.try_recv()) {
            process.tell(Order::Exit(0)).await;
            if let Ok(late) = run.answer(&request).await {
                run.ledger.fail(
                    "term.create-returns",
                    late.finding("`terminal/create` was answered only once the command had exited"),
                );
                run.settings.create_blocks.set(true);
                return Err(BLOCKS.into());
            }
        }
        Err(run.unanswered("term.all-methods", &request, stop).await)
    }

    /// Waits for the command of a created terminal to call in.
    pub(super) async fn attach(run: &mut Run, created: Reply) -> Attempt<Self> {
        if created.answer.frame.is_blamed() {
            return Err("the answer to `terminal/create` broke another rule".into());
        }
        let deadline = Instant::now() + run.settings.timeout;
        let output = loop {
            if let Ok(Some(process)) =
                tokio::time::timeout(Duration::from_secs(2), run.board.jobs.recv()).await
            {
                return Ok(Self { created, process });
            }
            let output = call(run, &created, "term.output", OUTPUT).await?;
            if output.result()["exitStatus"].is_object() || Instant::now() > deadline {
                // Once more, since it may have called in meanwhile.
                match run.board.jobs.try_recv() {
                    Ok(process) => return Ok(Self { created, process }),
                    Err(_) => break output,
                }
            }
        };
        let printed = output.result()["output"].as_str().unwrap_or_default();
        // Without its arguments, this program prints its usage.
        if printed.contains("Usage:") && !printed.contains(UNREACHABLE) {
            run.ledger.fail(
                "term.launch",
                output
                    .finding("the command did not get its `args`")
                    .frame(&created.request.frame),
            );
        }
        let printed: String = printed.trim().chars().take(200).collect();
        Err(format!("the terminal's command never reached the harness, as happens in a sandbox; it printed {printed:?}").into())
    }

    pub(super) fn scope(&self) -> Value {
        scope(&self.created)
    }

    pub(super) async fn call(
        &self,
        run: &mut Run,
        rule: &'static str,
        method: &str,
    ) -> Attempt<Reply> {
        call(run, &self.created, rule, method).await
    }

    pub(super) async fn print(&mut self, run: &Run, text: String) -> Attempt {
        match self
            .process
            .obeys(Order::Print(text), run.settings.timeout)
            .await
        {
            true => Ok(()),
            false => Err("the terminal's command could not print".into()),
        }
    }

    /// The first answer to `terminal/output` that `is_ready`, or else the last one.
    pub(super) async fn output(
        &self,
        run: &mut Run,
        is_ready: impl Fn(&Value) -> bool,
    ) -> Attempt<Reply> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let reply = self.call(run, "term.output", OUTPUT).await?;
            match pauses.next() {
                Some(pause) if !reply.is_error() && !is_ready(reply.result()) => {
                    sleep(Duration::from_millis(pause)).await
                }
                _ => return Ok(reply),
            }
        }
    }
}

fn scope(created: &Reply) -> Value {
    json!({"sessionId": created.request.params()["sessionId"], "terminalId": created.result()["terminalId"]})
}

async fn call(run: &mut Run, created: &Reply, rule: &'static str, method: &str) -> Attempt<Reply> {
    run.call(rule, method, scope(created)).await
}

/// A terminal's output without white space, which a real terminal adds and changes.
pub(super) fn visible(result: &Value) -> String {
    result["output"]
        .as_str()
        .unwrap_or_default()
        .split_whitespace()
        .collect()
}

pub(super) fn same_folder(left: &std::path::Path, right: &std::path::Path) -> bool {
    left.canonicalize()
        .is_ok_and(|left| right.canonicalize().is_ok_and(|right| left == right))
}
