//! The life of a terminal, from creation to release.

use serde_json::{Value, json};

use super::job::{self, Job, KILL, OUTPUT, RELEASE, WAIT, same_folder, visible};
use crate::client_suite::persona::Persona;
use crate::client_suite::run::Run;
use crate::client_suite::stand_in::{Order, VARIABLE};
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::switchboard::JOB;
use crate::client_suite::turn::Reply;
use crate::live::Stop;
use crate::{Finding, Outcome};

const STATUS: u8 = 7;
const LAST_WORDS: &str = "before-the-kill";

const AFTER_EXIT: &str = "after the command has exited";
const AFTER_KILL: &str = "after a kill";
const DURING_WAIT: &str = "a kill while a wait is open";

pub(super) async fn life_cycle(suite: &mut Suite) -> Attempt {
    suite.requires("term.output", &[AFTER_EXIT]);
    suite.requires("term.wait", &[AFTER_EXIT]);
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
    let early = run.is_answered(&wait);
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
        true => Some(waited.finding("the wait was answered while the command was still running")),
        false => unless_status(&waited, waited.result(), "$.result.exitCode"),
    });
    run.judge_part("term.wait", AFTER_EXIT, &waited, fault);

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
        run.judge_part("term.output", AFTER_EXIT, &output, fault);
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
    suite.requires("term.kill", &[AFTER_KILL]);
    suite.requires("term.wait", &[AFTER_KILL]);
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

    let all_served = kill(run, &mut killed).await?;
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

/// Kills a job that has printed something. Returns whether the kill, the wait and the output were served.
async fn kill(run: &mut Run, job: &mut Job) -> Attempt<bool> {
    let has_words = |result: &Value| visible(result).contains(LAST_WORDS);
    job.print(run, format!("{LAST_WORDS}\n")).await?;
    let had_words = has_words(job.output(run, has_words).await?.result());

    let kill = job.call(run, "term.kill", KILL).await?;
    let mut fault = refusal(&kill);
    if fault.is_none() && !job.process.ends(run.settings.timeout).await {
        fault = Some(kill.finding("the command still runs after the kill"));
    }
    if fault.is_some() {
        run.judge("term.kill", &kill, fault);
        return Ok(false);
    }
    let waited = job.call(run, "term.kill", WAIT).await?;
    let output = job.call(run, "term.kill", OUTPUT).await?;
    if let Some(refused) = [&waited, &output]
        .into_iter()
        .find(|reply| reply.is_error())
    {
        let finding = refused.finding(format!("after the kill, {}", refused.refusal()));
        run.judge("term.kill", &kill, Some(finding));
        return Ok(false);
    }
    judge_killed(run, &waited, AFTER_KILL);
    if had_words {
        let fault = (!has_words(output.result())).then(|| {
            let finding = output.finding("after the kill, what the command had printed is gone");
            finding.path("$.result.output").expected(LAST_WORDS)
        });
        run.judge_part("term.kill", AFTER_KILL, &output, fault);
    } else {
        let reason = "the client showed no output before the kill";
        run.ledger.untried("term.kill", AFTER_KILL, reason);
    }
    Ok(true)
}

/// Judges the answer to a wait for a command that was killed.
fn judge_killed(run: &mut Run, waited: &Reply, part: &'static str) {
    let (code, signal) = (&waited.result()["exitCode"], &waited.result()["signal"]);
    let succeeded = || {
        let finding = waited.finding("a killed command is reported to have succeeded");
        finding
            .path("$.result.exitCode")
            .expected("null, or a code other than 0")
    };
    let fault = match (code.as_i64(), signal.is_null()) {
        (None, true) => {
            Some(waited.finding("the wait for a killed command names neither a code nor a signal"))
        }
        (Some(0), true) => Some(succeeded()),
        (Some(0), false) => {
            // The signal tells an agent that looks at both.
            run.ledger.warn("term.wait", succeeded());
            None
        }
        _ => None,
    };
    run.judge_part("term.wait", part, waited, fault);
}

/// This is how the specification has an agent build a timeout.
pub(super) async fn kill_during_wait(suite: &mut Suite) -> Attempt {
    suite.requires("term.kill", &[DURING_WAIT]);
    suite.requires("term.wait", &[DURING_WAIT]);
    let has_failed = |rule| suite.ledger.outcome(rule) == Outcome::Fail;
    if ["rpc.duplex", "term.kill", "term.wait"]
        .into_iter()
        .any(has_failed)
    {
        return Err("the client has failed a simpler wait or kill".into());
    }
    let run = suite.start(Persona::default()).await?;
    let params = job::params(run)?;
    let mut job = Job::start(run, params).await?;
    let wait = run.ask(WAIT, job.scope())?;
    if run.fence().await?.is_err() {
        job.process.tell(Order::Exit(0)).await;
        return Err("the client serves nothing while a wait is open".into());
    }
    let kill = job.call(run, "term.kill", KILL).await?;
    let mut fault = refusal(&kill);
    if fault.is_none() && !job.process.ends(run.settings.timeout).await {
        fault = Some(kill.finding("with a wait open, the command still runs after the kill"));
    }
    if !run.judge_part("term.kill", DURING_WAIT, &kill, fault) {
        return Err("the kill did not work".into());
    }
    match run.answer(&wait).await {
        Ok(waited) if waited.is_error() => run
            .ledger
            .fail("term.wait", waited.finding(waited.refusal())),
        Ok(waited) => judge_killed(run, &waited, DURING_WAIT),
        Err(stop) => {
            let message = format!(
                "with a wait open for a killed command, the client {}",
                run.fate(stop).await
            );
            run.settle(
                "term.wait",
                Some(Run::finding(message, [&wait, &kill.request])),
            );
        }
    }
    job.call(run, "term.release", RELEASE).await.map(drop)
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
        let unseen = "which commands to refuse is the client's own choice";
        run.ledger
            .partly("term.policy", "vetting the command", unseen);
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
