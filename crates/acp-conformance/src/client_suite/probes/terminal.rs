//! The life of a terminal, from creation to release, and the limit on its output.

use std::fmt::Write;

use serde_json::{Value, json};

use super::job::{self, Job, same_folder, visible};
use crate::Finding;
use crate::client_suite::persona::Persona;
use crate::client_suite::run::Run;
use crate::client_suite::stand_in::{Order, VARIABLE};
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::switchboard::JOB;
use crate::client_suite::turn::Reply;
use crate::live::Stop;

const OUTPUT: &str = "terminal/output";
const WAIT: &str = "terminal/wait_for_exit";
const RELEASE: &str = "terminal/release";
const STATUS: u8 = 7;

pub(super) async fn life_cycle(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    let mut job = launch(run).await?;

    job.print(run, "running-é\n".into()).await?;
    let output = job
        .output(run, |result| visible(result).contains("running-é"))
        .await?;
    let fault = refusal(&output).or_else(|| match output.result() {
        result if !visible(result).contains("running-é") => {
            Some(output.finding("the output lacks what the running command has printed"))
        }
        result if !result["exitStatus"].is_null() => Some(
            output
                .finding("the command is still running")
                .path("$.result.exitStatus"),
        ),
        _ => None,
    });
    let shows_output = run.judge("term.output", &output, fault);

    let wait = run.ask(WAIT, job.scope())?;
    let meanwhile = run.ask(OUTPUT, job.scope())?;
    let served = run.answer(&meanwhile).await;
    let early = run.lines.iter().find(|line| line.answers(&wait)).cloned();
    job.process.tell(Order::Exit(STATUS)).await;
    let waited = run.expect("term.wait", wait).await?;
    match served {
        Ok(_) => run.ledger.pass("rpc.duplex"),
        Err(_) => {
            let late = run.expect("term.output", meanwhile).await?;
            run.ledger.fail(
                "rpc.duplex",
                late.finding("the client served nothing while `terminal/wait_for_exit` was open"),
            );
        }
    }
    let fault = refusal(&waited).or_else(|| match early {
        Some(_) => {
            Some(waited.finding("the wait was answered while the command was still running"))
        }
        None => unless_status(&waited, waited.result(), "$.result.exitCode"),
    });
    run.judge("term.wait", &waited, fault);

    if shows_output {
        let output = job
            .output(run, |result| result["exitStatus"].is_object())
            .await?;
        let fault = refusal(&output).or_else(|| {
            unless_status(
                &output,
                &output.result()["exitStatus"],
                "$.result.exitStatus",
            )
        });
        run.judge("term.output", &output, fault);
    }
    job.call(run, "term.release", RELEASE).await.map(drop)
}

/// Starts a job with arguments, a variable and a folder, and checks that it got them.
async fn launch(run: &mut Run) -> Attempt<Job> {
    let words = [JOB, "two words", "é"];
    let mut params = job::params(run)?;
    params["args"]
        .as_array_mut()
        .into_iter()
        .for_each(|args| args.extend(words[1..].iter().map(|word| json!(word))));
    params["env"] = json!([{"name": VARIABLE, "value": "a value"}]);
    let job = Job::start(run, params).await?;
    let hello = &job.process.hello;
    let fault = if hello.words != words {
        Some(format!(
            "the command's last arguments were {:?}, and the request has {words:?}",
            hello.words
        ))
    } else if hello.variable.as_deref() != Some("a value") {
        Some(format!("the command did not get {VARIABLE} from `env`"))
    } else if !same_folder(&hello.cwd, &run.scratch()?) {
        Some(format!(
            "the command ran in {}, and not in `cwd`",
            hello.cwd.display()
        ))
    } else {
        None
    };
    run.judge(
        "term.launch",
        &job.created,
        fault.map(|fault| job.created.finding(fault)),
    );
    run.ledger.pass("term.create-returns");
    Ok(job)
}

fn refusal(reply: &Reply) -> Option<Finding> {
    reply.is_error().then(|| reply.finding(reply.refusal()))
}

fn unless_status(reply: &Reply, status: &Value, path: &'static str) -> Option<Finding> {
    (status["exitCode"] != STATUS).then(|| {
        reply
            .finding(format!("the command has exited with status {STATUS}"))
            .path(path)
    })
}

pub(super) async fn kill_and_release(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    let (params, patience) = (job::params(run)?, run.settings.timeout);
    let mut killed = Job::start(run, params.clone()).await?;
    let mut released = Job::start(run, params).await?;
    if killed.scope() == released.scope() {
        let finding = released
            .created
            .finding("two running terminals got the same id")
            .frame(&killed.created.answer.frame);
        run.ledger.fail("term.create-returns", finding);
        return Err("the client gives two terminals the same id".into());
    }

    let kill = killed.call(run, "term.kill", "terminal/kill").await?;
    let mut fault = refusal(&kill);
    if fault.is_none() && !killed.process.ends(patience).await {
        fault = Some(kill.finding("the command still runs after the kill"));
    }
    let mut all_served = !kill.is_error();
    for method in [WAIT, OUTPUT]
        .into_iter()
        .take(if fault.is_none() { 2 } else { 0 })
    {
        let reply = killed.call(run, "term.kill", method).await?;
        all_served &= !reply.is_error();
        fault = fault.or(reply
            .is_error()
            .then(|| reply.finding(format!("after the kill, {}", reply.refusal()))));
        if method == WAIT
            && !reply.is_error()
            && reply.result()["exitCode"].is_null()
            && reply.result()["signal"].is_null()
        {
            run.ledger.fail(
                "term.wait",
                reply.finding("the wait for a killed command names neither a code nor a signal"),
            );
        }
    }
    run.judge("term.kill", &kill, fault);
    killed.call(run, "term.release", RELEASE).await?;

    let release = released.call(run, "term.release", RELEASE).await?;
    let mut fault = refusal(&release);
    if fault.is_none() && !released.process.ends(patience).await {
        fault = Some(release.finding("the command still runs after the release"));
    }
    if all_served && !release.is_error() {
        run.ledger.pass("term.all-methods");
    }
    if fault.is_none() {
        let late = released.call(run, "term.release", OUTPUT).await?;
        fault = (!late.is_error()).then(|| late.finding("the id still works after the release"));
    }
    run.judge("term.release", &release, fault);

    // The monitor judges the code.
    run.call(
        "term.unknown",
        OUTPUT,
        json!({"terminalId": "never-created"}),
    )
    .await
    .map(drop)
}

pub(super) async fn limit(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    let text = (100..400).fold(String::new(), |mut text, number| {
        let _ = writeln!(text, "line-{number}");
        text
    });
    let whole: String = text.split_whitespace().collect();

    let output = finished(run, &text, 1 << 20, "line-399").await?;
    if visible(output.result()) != whole {
        return Err("the client does not return a command's plain output".into());
    }
    let fault = (output.result()["truncated"] == true)
        .then(|| output.finding("nothing was cut").path("$.result.truncated"));
    if let Some(fault) = fault {
        run.ledger.fail("term.limit", fault);
    }
    let output = finished(run, &text, 256, "line-399").await?;
    let kept = visible(output.result());
    let fault = if kept.is_empty() || !whole.ends_with(&kept) {
        Some(
            output
                .finding("what is kept is not the end of the output")
                .path("$.result.output")
                .expected("text that ends with line-399"),
        )
    } else if output.result()["truncated"] != true {
        Some(
            output
                .finding("the output went past the limit")
                .path("$.result.truncated")
                .expected("true"),
        )
    } else {
        None
    };
    if !run.judge("term.limit", &output, fault) {
        return Err("the client does not keep the end of the output".into());
    }

    // Whatever a terminal adds at the end, two of three limits in a row fall inside a character.
    for limit in [100, 101] {
        let output = finished(run, &("€".repeat(200) + "end"), limit, "end").await?;
        let kept = visible(output.result());
        let fault = (!"end".ends_with(kept.trim_start_matches('€'))).then(|| {
            output
                .finding("the cut fell inside a character")
                .path("$.result.output")
        });
        if !run.judge("term.char-boundary", &output, fault) {
            break;
        }
    }
    Ok(())
}

/// The output of a job that has printed `text`, which ends with `last`, and has exited.
async fn finished(run: &mut Run, text: &str, limit: usize, last: &str) -> Attempt<Reply> {
    let mut params = job::params(run)?;
    params["outputByteLimit"] = limit.into();
    let mut job = Job::start(run, params).await?;
    job.print(run, text.into()).await?;
    job.process.tell(Order::Exit(0)).await;
    job.call(run, "term.wait", WAIT).await?;
    let output = job
        .output(run, |result| visible(result).ends_with(last))
        .await?;
    job.call(run, "term.release", RELEASE).await?;
    Ok(output)
}

/// The folder outside the roots is the harness's own, in its temporary folder.
pub(super) async fn policy(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    let (mut params, outside) = (job::params(run)?, run.outside()?);
    // To refuse every command shows nothing about roots.
    Job::start(run, params.clone())
        .await?
        .call(run, "term.release", RELEASE)
        .await?;
    params["cwd"] = json!(outside);
    let request = run.ask("terminal/create", params)?;
    let created = run
        .answer(&request)
        .await
        .map_err(|_: Stop| "the client did not answer, and may be asking its user")?;
    if created.is_error() {
        run.judge("term.policy", &created, None);
        return Ok(());
    }
    let job = Job::attach(run, created).await?;
    let fault = same_folder(&job.process.hello.cwd, &outside).then(|| {
        job.created
            .finding("the command ran in a folder outside the session's")
    });
    run.judge("term.policy", &job.created, fault);
    job.call(run, "term.release", RELEASE).await.map(drop)
}
