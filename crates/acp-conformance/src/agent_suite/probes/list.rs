//! Listing and deleting sessions.

use serde_json::{Value, json};

use super::{Needs, Probe, config::items};
use crate::agent_suite::{
    halt::{Blame, Step, skip},
    judge::Exchange,
    run::Run,
    session::{Session, text_block},
    workspace,
};

/// Early in the run, so that a list that starts with the oldest session has this one near its top.
pub(super) static NESTED: Probe = Probe {
    name: "a session in a subfolder",
    needs: Needs::Everything,
    rules: &["list.next-cursor", "list.cwd-filter"],
    prompts: |_| 1,
    run: |run| Box::pin(nested(run)),
};

pub(super) static PAGES: Probe = Probe {
    name: "listing sessions, page by page",
    needs: Needs::Everything,
    rules: &[
        "list.works",
        "list.next-cursor",
        "list.cwd-filter",
        "list.order",
    ],
    prompts: |_| 1,
    run: |run| Box::pin(pages(run)),
};

pub(super) static EDGES: Probe = Probe {
    name: "an empty list and a made-up cursor",
    needs: Needs::Everything,
    rules: &["list.empty", "list.bad-cursor", "list.cwd-filter"],
    prompts: |_| 0,
    run: |run| Box::pin(edges(run)),
};

pub(super) static DELETE: Probe = Probe {
    name: "deleting a session",
    needs: Needs::Any,
    rules: &[
        "delete.works",
        "delete.unlisted",
        "delete.idempotent",
        "delete.gone",
    ],
    prompts: |_| 0,
    run: |run| Box::pin(delete(run)),
};

pub(super) static TIDY_UP: Probe = Probe {
    name: "deleting the suite's sessions",
    needs: Needs::Any,
    rules: &[],
    prompts: |_| 0,
    run: |run| Box::pin(tidy_up(run)),
};

const LIST: &str = "sessionCapabilities.list";
/// A user's agent may have thousands of sessions, and a few pages show enough.
const MAX_PAGES: usize = 100;

/// Such a session must stay out of the project's listing, and so also moves the page breaks of
/// the full listing against it.
async fn nested(run: &mut Run) -> Step {
    if !run.applies(LIST, NESTED.rules) {
        return Ok(());
    }
    let setup = run
        .set_up(json!({"cwd": workspace::text(&run.workspace.nested())}))
        .await?;
    let Some(session) = Session::of(&setup) else {
        return skip(setup.why_no_session());
    };
    run.plain_turn(&session).await?;
    run.memory.nested.push(session.id.clone());
    run.dismiss(&session).await.map(drop)
}

async fn pages(run: &mut Run) -> Step {
    const RULE: &str = "list.next-cursor";
    if !run.applies(LIST, PAGES.rules) {
        return Ok(());
    }
    run.conversation().await?;
    let mut before = list_ours(run).await?;
    if before.len() > 1 {
        // The same for a list that starts with the newest.
        nested(run).await?;
        before = list_ours(run).await?;
    } else {
        run.ledger
            .not_exercised(RULE, "all sessions fit on one page");
    }
    // A session that the agent stores meanwhile can only add to a later listing.
    let all = walk(run, json!({})).await?;
    let after = list_ours(run).await?;
    let below = walk(
        run,
        json!({"cwd": workspace::text(&run.workspace.nested())}),
    )
    .await?;

    let project = workspace::text(&run.workspace.project());
    let ours_in_all = entries(&all).filter(|entry| entry["cwd"] == project);
    let ours_in_all: Vec<_> = ours_in_all.map(|entry| &entry["sessionId"]).collect();
    // An agent may take a missing `cwd` for its own folder, and then has none of ours.
    if !ours_in_all.is_empty() && !run.has_failed("list.cwd-filter") {
        for (known, pages) in [(ids(&before), &all), (ours_in_all, &after)] {
            let is_last =
                |page: &&Exchange| page.succeeded() && page.result()["nextCursor"].is_null();
            let listed = ids(pages);
            if let Some((last, id)) = pages
                .last()
                .filter(is_last)
                .zip(known.iter().find(|id| !listed.contains(id)))
            {
                let finding = last.finding(format!(
                    "the last page has no `nextCursor`, but session {id} was on no page"
                ));
                run.ledger.fail(RULE, finding.path("$.result.nextCursor"));
            }
        }
    }
    let is_among = |known: &[String], pages| {
        ids(pages)
            .iter()
            .any(|id| known.iter().any(|known| *id == known))
    };
    if !is_among(&run.memory.prompted, &after) && !run.has_failed("list.works") {
        run.ledger
            .note("the agent never listed a session that it had been prompted in");
    }
    match is_among(&run.memory.nested, &below) {
        true => Ok(()),
        false => skip("the agent does not list the session that was made in a subfolder"),
    }
}

/// Every page of the sessions in the suite's folder.
pub(super) async fn list_ours(run: &mut Run) -> Step<Vec<Exchange>> {
    walk(
        run,
        json!({"cwd": workspace::text(&run.workspace.project())}),
    )
    .await
}

async fn walk(run: &mut Run, mut params: Value) -> Step<Vec<Exchange>> {
    let mut pages: Vec<Exchange> = Vec::new();
    while pages.len() < MAX_PAGES {
        let (rule, what) = match pages.is_empty() {
            true => ("list.works", "`session/list`"),
            false => (
                "list.next-cursor",
                "`session/list` with the cursor that the agent gave",
            ),
        };
        let page = run.call("session/list", params.clone()).await.blame(rule)?;
        let sessions = &page.result()["sessions"];
        if !items(sessions).is_empty()
            && pages
                .iter()
                .any(|earlier| earlier.result()["sessions"] == *sessions)
        {
            let finding = page.finding("the cursor fetched an earlier page again");
            run.ledger.fail(
                rule,
                finding.path("$.result.sessions").expected("the next page"),
            );
            break;
        }
        run.expect_success(rule, &page, what);
        params["cursor"] = page.result()["nextCursor"].clone();
        pages.push(page);
        if !params["cursor"].is_string() {
            break;
        }
    }
    Ok(pages)
}

fn entries(pages: &[Exchange]) -> impl Iterator<Item = &Value> {
    pages
        .iter()
        .flat_map(|page| items(&page.result()["sessions"]))
}

fn ids(pages: &[Exchange]) -> Vec<&Value> {
    entries(pages)
        .map(|session| &session["sessionId"])
        .collect()
}

async fn edges(run: &mut Run) -> Step {
    if !run.applies(LIST, EDGES.rules) {
        return Ok(());
    }
    if run.has_failed("list.works") {
        return skip("listing does not work");
    }
    let params = json!({"cwd": workspace::text(&run.workspace.unused())});
    let none = run.call("session/list", params).await.blame("list.empty")?;
    // Entries would break `list.cwd-filter`, and `null` the schema.
    if run.require_success("list.empty", &none, "listing a folder that has no sessions")
        && none.result()["sessions"] == json!([])
    {
        run.pass("list.empty", &none.response);
    }

    let made_up = run
        .call("session/list", json!({"cursor": "not a cursor of yours"}))
        .await?;
    run.expect_code("list.bad-cursor", &made_up, -32602, "a made-up cursor");
    Ok(())
}

async fn delete(run: &mut Run) -> Step {
    if !run.applies("sessionCapabilities.delete", DELETE.rules) {
        return Ok(());
    }
    // In version 1, what deleting an active session does is up to the agent.
    let mut past = run.conversation().await?;
    if !run.deactivate(&mut past).await? {
        let offer = run.link().client.offer();
        run.restart(offer).await?;
    }
    run.memory.conversation = None;
    run.memory.prompted.retain(|id| *id != past.session.id);

    let lists = run.offers(LIST) && !run.has_failed("list.works");
    if lists && !ids(&list_ours(run).await?).contains(&&json!(past.session.id)) {
        let reason = "the session was not listed even before it was deleted";
        run.ledger.not_exercised("delete.unlisted", reason);
    }
    let deleted = run
        .call("session/delete", past.session.params())
        .await
        .blame("delete.works")?;
    if !run.expect_success("delete.works", &deleted, "deleting an inactive session") {
        return Ok(());
    }
    if lists {
        list_ours(run).await?;
    }
    // The monitor judges these two.
    if run.version().is_v2()
        && !run
            .call("session/resume", run.setup(past.session.params()))
            .await?
            .succeeded()
    {
        let prompt = [text_block(&run.settings.plain_prompt)];
        run.stray_prompt(json!({"sessionId": past.session.id, "prompt": prompt}))
            .await?;
    }
    let again = run.call("session/delete", past.session.params()).await?;
    run.expect_success("delete.idempotent", &again, "deleting a session twice");
    Ok(())
}

/// Keeps the suite's conversations out of the user's history. Nothing here is judged.
async fn tidy_up(run: &mut Run) -> Step {
    run.link().session = None;
    if !run.offers("sessionCapabilities.delete") || run.has_failed("delete.works") {
        return Ok(());
    }
    for id in std::mem::take(&mut run.memory.prompted) {
        run.call("session/delete", json!({"sessionId": id}))
            .await
            .blame_nobody()?;
    }
    Ok(())
}
