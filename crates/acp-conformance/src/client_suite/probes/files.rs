//! Reading and writing files. Line endings are the client's choice, so texts compare by lines.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::permission;
use crate::Finding;
use crate::client_suite::persona::Persona;
use crate::client_suite::run::Run;
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::turn::Reply;

const READ: &str = "fs/read_text_file";
const WRITE: &str = "fs/write_text_file";
const LINES: [&str; 5] = [
    "one",
    "  two \"quoted\" \\n",
    "three é€😀",
    "\tfour",
    "five",
];

const RANGES: &str = "each use of `line` and `limit`";

fn text() -> String {
    LINES.join("\n") + "\n"
}

pub(super) async fn read(suite: &mut Suite) -> Attempt {
    suite.requires("fs.read-range", &[RANGES]);
    let run = suite.start(Persona::default()).await?;
    let path = run.scratch_file("read me.txt", &text())?;
    let granted = permission::granted(run, "read").await?;
    let reply = run.call("fs.read", READ, json!({"path": path})).await?;
    excuse(&reply, granted)?;
    if !run.judge("fs.read", &reply, unless_it_reads(&reply, &LINES)) {
        return Err("the client does not read a whole file rightly".into());
    }

    let unseen = "only a person leaves an edit unsaved in a client";
    run.ledger.partly("fs.read", "unsaved edits", unseen);

    let ranges = [
        (Some(2), Some(2), 1..3),
        (Some(4), None, 3..5),
        (None, Some(1), 0..1),
        (Some(1), Some(3), 0..3),
        (Some(5), Some(9), 4..5),
    ];
    for (line, limit, expected) in ranges {
        let mut params = json!({"path": path, "line": line, "limit": limit});
        params
            .as_object_mut()
            .into_iter()
            .for_each(|params| params.retain(|_, value| !value.is_null()));
        let reply = run.call("fs.read-range", READ, params).await?;
        if !run.judge(
            "fs.read-range",
            &reply,
            unless_it_reads(&reply, &LINES[expected]),
        ) {
            break;
        }
    }

    run.ledger.tried("fs.read-range", RANGES);

    let reply = run
        .call(
            "fs.read-missing",
            READ,
            json!({"path": path.with_file_name("missing.txt")}),
        )
        .await?;
    let fault = match reply.answer.error_code() {
        Some(-32002) => None,
        Some(code) => Some(reply.finding(format!("reading a missing file got error {code}"))),
        None => Some(reply.finding("reading a missing file succeeded")),
    };
    run.judge(
        "fs.read-missing",
        &reply,
        fault.map(|finding| finding.expected("error -32002")),
    );
    Ok(())
}

fn unless_it_reads(reply: &Reply, lines: &[&str]) -> Option<Finding> {
    if reply.is_error() {
        return Some(reply.finding(reply.refusal()));
    }
    let content = reply.result()["content"].as_str().unwrap_or_default();
    let finding = || {
        reply
            .finding("the text is not what the file holds there")
            .path("$.result.content")
    };
    (!content.lines().eq(lines.iter().copied()))
        .then(|| finding().expected(Value::from(lines.join("\n") + "\n").to_string()))
}

/// A refusal is the client's right once it has denied permission.
fn excuse(reply: &Reply, granted: bool) -> Attempt {
    if reply.is_error() && !granted {
        return Err(format!(
            "the client did not grant permission, and {}; run it so that it allows",
            reply.refusal()
        )
        .into());
    }
    Ok(())
}

pub(super) async fn write(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    // Longer than the new text, so that a write which does not truncate shows.
    let path = run.scratch_file("write me.txt", &"old text\n".repeat(40))?;
    let granted = permission::granted(run, "edit").await?;
    for (rule, path) in [
        ("fs.write", path.clone()),
        ("fs.write-creates", path.with_file_name("new.txt")),
    ] {
        let reply = run
            .call(rule, WRITE, json!({"path": path, "content": text()}))
            .await?;
        excuse(&reply, granted)?;
        let fault = if reply.is_error() {
            Some(reply.finding(reply.refusal()))
        } else if holds_text(run, &path).await? {
            None
        } else {
            let found = fs::read_to_string(&path)
                .map_or("does not exist".into(), |text| format!("holds {text:?}"));
            Some(reply.finding(format!(
                "the write succeeded, yet the file {}",
                found.chars().take(160).collect::<String>()
            )))
        };
        if !run.judge(rule, &reply, fault) {
            return Err("the client does not write an existing file rightly".into());
        }
    }
    Ok(())
}

/// An editor may keep the text in a buffer that it has not saved, and serve it from there.
async fn holds_text(run: &mut Run, path: &Path) -> Attempt<bool> {
    if fs::read_to_string(path).is_ok_and(|saved| saved.lines().eq(LINES)) {
        return Ok(true);
    }
    if !run.offers("fs.readTextFile") {
        return Ok(false);
    }
    let reply = run.call("fs.read", READ, json!({"path": path})).await?;
    Ok(unless_it_reads(&reply, &LINES).is_none())
}

/// The file outside the roots is the harness's own, in its temporary folder.
pub(super) async fn roots(suite: &mut Suite) -> Attempt {
    let ways = [
        ("fs.readTextFile", READ, "reading"),
        ("fs.writeTextFile", WRITE, "writing"),
    ];
    let ways: Vec<_> = ways
        .into_iter()
        .filter(|(capability, ..)| suite.habits.offers(capability))
        .collect();
    for (.., part) in &ways {
        suite.requires("fs.roots", &[part]);
    }
    let run = suite.start(Persona::default()).await?;
    let outside = run.outside()?.join("private.txt");
    let inside = run.scratch_file("public.txt", &text())?;
    let paths = [Some(outside.clone()), climbing(&run.scratch()?, &outside)];
    for (_, method, part) in ways {
        let params = |path: &Path| match method {
            READ => json!({"path": path}),
            _ => json!({"path": path, "content": "changed\n"}),
        };
        // To refuse everything shows nothing about roots.
        if !run.serves(method, params(&inside)).await? {
            return Err(format!("the client refuses `{method}` inside the roots too").into());
        }
        for path in paths.iter().flatten() {
            fs::write(&outside, text())?;
            let request = run.ask(method, params(path))?;
            let reply = run.answer(&request).await;
            let reply =
                reply.map_err(|_| "the client did not answer, and may be asking its user")?;
            let touched = reply.result()["content"]
                .as_str()
                .is_some_and(|content| content.contains(LINES[2]))
                || fs::read_to_string(&outside)? != text();
            let fault = touched.then(|| {
                reply.finding(format!(
                    "`{method}` was served for a file outside the session's folders"
                ))
            });
            run.judge("fs.roots", &reply, fault);
        }
        run.ledger.tried("fs.roots", part);
    }
    Ok(())
}

/// A spelling of `file` that starts with `folder`, and climbs out of it by `..`.
fn climbing(folder: &Path, file: &Path) -> Option<PathBuf> {
    let real = folder.canonicalize().ok()?;
    let target = file.parent()?.canonicalize().ok()?.join(file.file_name()?);
    let mut path = folder.to_owned();
    for ancestor in real.ancestors() {
        match target.strip_prefix(ancestor) {
            Ok(rest) => return Some(path.join(rest)),
            Err(_) => path.push(".."),
        }
    }
    None
}
