//! The limit on a terminal's output.

use std::fmt::Write;

use super::job::{self, Job, RELEASE, WAIT, visible};
use crate::client_suite::persona::Persona;
use crate::client_suite::run::Run;
use crate::client_suite::stand_in::Order;
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::turn::Reply;

const EACH_CUT: &str = "cuts inside characters of three and of four bytes";

pub(super) async fn limit(suite: &mut Suite) -> Attempt {
    suite.requires("term.char-boundary", &[EACH_CUT]);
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

    // Whatever a terminal adds at the end, one of two limits in a row falls inside a character. The
    // last leaves three bytes, which is what half a surrogate pair counts for in UTF-16 languages.
    for (character, limit) in [("€", 100), ("€", 101), ("😀", 101), ("😀", 102)] {
        let output = finished(run, &(character.repeat(200) + "end"), limit, "end").await?;
        let kept = visible(output.result());
        let fault = (!"end".ends_with(kept.trim_start_matches(character))).then(|| {
            output
                .finding("the cut fell inside a character")
                .path("$.result.output")
        });
        if !run.judge("term.char-boundary", &output, fault) {
            return Err("the answer for a cut character broke another rule".into());
        }
    }
    run.ledger.tried("term.char-boundary", EACH_CUT);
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
