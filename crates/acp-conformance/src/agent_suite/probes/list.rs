//! Listing and deleting sessions.

use serde_json::{Value, json};

use super::{Needs, Probe, config::items};
use crate::agent_suite::{
    halt::{Blame, Step, skip},
    judge::Exchange,
    run::Run,
    workspace,
};

pub(super) static PAGES: Probe = Probe {
    name: "listing sessions, page by page",
    needs: Needs::Everything,
    rules: &["list.works", "list.next-cursor"],
    prompts: |_| 0,
    run: |run| Box::pin(pages(run)),
};

pub(super) static EDGES: Probe = Probe {
    name: "an empty list and a made-up cursor",
    needs: Needs::Everything,
    rules: &["list.empty", "list.bad-cursor"],
    prompts: |_| 0,
    run: |run| Box::pin(edges(run)),
};

pub(super) static DELETE: Probe = Probe {
    name: "deleting a session",
    needs: Needs::Any,
    rules: &["delete.works", "delete.unlisted", "delete.idempotent"],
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
const MAX_PAGES: usize = 20;

async fn pages(run: &mut Run) -> Step {
    if !run.applies(LIST, PAGES.rules) {
        return Ok(());
    }
    run.conversation().await?;
    // Ours first: a session that the agent stores meanwhile can only add to the second listing.
    let ours = list_ours(run).await?;
    let all = walk(run, json!({})).await?;
    let Some(last) = all
        .last()
        .filter(|page| page.succeeded() && page.result()["nextCursor"].is_null())
    else {
        return Ok(());
    };
    // An agent may take a missing `cwd` for its own folder, and then has none of ours.
    let (ours, all_ids) = (ids(&ours), ids(&all));
    let lost = ours.iter().find(|id| !all_ids.contains(id));
    if let Some(id) = lost.filter(|_| ours.iter().any(|id| all_ids.contains(id))) {
        let finding = last.finding(format!(
            "the last page has no `nextCursor`, but session {id} was on no page"
        ));
        run.ledger
            .fail("list.next-cursor", finding.path("$.result.nextCursor"));
    }
    skip("all sessions fit on one page")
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

fn ids(pages: &[Exchange]) -> Vec<&Value> {
    let sessions = pages
        .iter()
        .flat_map(|page| items(&page.result()["sessions"]));
    sessions.map(|session| &session["sessionId"]).collect()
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
    // What deleting an active session does is up to the agent.
    let mut past = run.conversation().await?;
    if !run.deactivate(&mut past).await? {
        let offer = run.link().client.offer();
        run.restart(offer).await?;
    }
    run.memory.conversation = None;
    run.memory.prompted.retain(|id| *id != past.session.id);

    let lists = run.offers(LIST) && !run.has_failed("list.works");
    if lists {
        list_ours(run).await?;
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
