//! MCP servers given at session setup.

use std::{fs, time::Duration};

use serde_json::json;
use tokio::time::Instant;

use super::{Needs, Probe};
use crate::agent_suite::{
    halt::{Blame, Step, skip},
    judge::finding,
    run::Run,
    session::Session,
};

pub(super) static STDIO: Probe = Probe {
    name: "a stdio MCP server",
    needs: Needs::Everything,
    rules: &[
        "mcp.stdio",
        "mcp.connects",
        "mcp.no-shell",
        "mcp.secrets-hidden",
        "mcp.not-restored",
    ],
    prompts: |run| run.version().pick(1, 2),
    run: |run| Box::pin(stdio(run)),
};

pub(super) static REMOTE: Probe = Probe {
    name: "HTTP and SSE MCP servers",
    needs: Needs::Everything,
    rules: &[
        "mcp.remote-accepted",
        "mcp.connects",
        "mcp.headers-origin",
        "mcp.secrets-hidden",
    ],
    prompts: |_| 2,
    run: |run| Box::pin(remote(run)),
};

pub(super) static REFUSED: Probe = Probe {
    name: "MCP servers that have to be refused",
    needs: Needs::Everything,
    rules: &["mcp.refused"],
    prompts: |_| 0,
    run: |run| Box::pin(refused(run)),
};

/// Arguments that any shell would change, and that run nothing if one does.
const ARGUMENTS: &[&str] = &["two words", "'quoted'", r"back\slash"];
const OUT_OF_REACH: &str =
    "the agent did not contact the server, which one at a URL may be unable to";
const POLL: Duration = Duration::from_millis(10);

async fn stdio(run: &mut Run) -> Step {
    if !run.applies(
        "mcpCapabilities.stdio",
        &["mcp.stdio", "mcp.no-shell", "mcp.not-restored"],
    ) {
        return Ok(());
    }
    if !run.servers.has_stdio() {
        return skip("the suite's stdio MCP server needs /bin/sh");
    }
    let mut server = run.servers.stdio("probe", ARGUMENTS);
    server["env"] = json!([{"name": "ACP_CONFORMANCE_TOKEN", "value": run.secret.value()}]);
    let setup = run
        .set_up(json!({"mcpServers": [server]}))
        .await
        .blame("mcp.stdio")?;
    run.expect_success("mcp.stdio", &setup, "`session/new` with a stdio MCP server");
    let Some(session) = Session::of(&setup) else {
        return Ok(());
    };
    run.memory.secret_planted = true;

    // An agent may connect as late as the first turn, which is also its chance to leak.
    run.plain_turn(&session).await?;
    let file = run.servers.contact_file("probe");
    if wait_until(run, || file.exists()).await {
        run.ledger.pass("mcp.connects");
        let received = fs::read_to_string(&file).unwrap_or_default();
        let received: Vec<_> = received.lines().skip(1).take(10).collect();
        let fault = (received != ARGUMENTS).then(|| {
            let finding = finding(
                format!("the server's last arguments were {received:?}"),
                [&setup.request],
            );
            finding
                .path("$.params.mcpServers[0].args")
                .expected(format!("{ARGUMENTS:?}"))
        });
        run.judge("mcp.no-shell", &setup.response, fault);
    } else if run.target.address.is_some() {
        run.dismiss(&session).await?;
        return skip(OUT_OF_REACH);
    } else {
        let message = "the agent had not spoken to the stdio server by the end of a turn";
        run.ledger
            .fail("mcp.connects", finding(message, [&setup.request]));
        run.ledger
            .not_exercised("mcp.no-shell", "the agent did not start the server");
    }
    if run.dismiss(&session).await? && run.version().is_v2() && fs::remove_file(&file).is_ok() {
        if !run
            .call("session/resume", run.setup(session.params()))
            .await?
            .succeeded()
        {
            return skip("the session with a server could not be resumed");
        }
        let turn = run.plain_turn(&session).await?;
        run.settle().await?;
        let fault = file.exists().then(|| {
            finding(
                "a resume that lists no server starts the one of an earlier setup",
                [&setup.request],
            )
        });
        run.judge("mcp.not-restored", &turn.response, fault);
        run.dismiss(&session).await?;
    }
    Ok(())
}

/// The monitor judges the answers.
async fn refused(run: &mut Run) -> Step {
    let server = run.servers.stdio("refused", &[]);
    let mut relative = server.clone();
    relative["command"] = "acp-conformance-no-such-program".into();
    let unfamiliar = json!({"type": "_unheard_of", "name": "unfamiliar"});
    for servers in [
        json!([unfamiliar]),
        json!([server, server]),
        json!([relative]),
    ] {
        let setup = run
            .set_up(json!({"mcpServers": servers}))
            .await
            .blame("mcp.refused")?;
        run.dismiss_made(&setup).await?;
    }
    Ok(())
}

async fn remote(run: &mut Run) -> Step {
    let mut transports = vec!["http", "sse"];
    transports.retain(|transport| run.offers(&format!("mcpCapabilities.{transport}")));
    let Some(first) = transports.first() else {
        run.applies(
            "mcpCapabilities.http",
            &["mcp.remote-accepted", "mcp.headers-origin"],
        );
        return Ok(());
    };
    let remote = match run.servers.remote().await {
        Ok(remote) => remote.clone(),
        Err(error) => {
            return skip(format!(
                "the suite cannot listen on the loopback address: {error}"
            ));
        }
    };
    let headers = json!([{"name": "X-Api-Key", "value": run.secret.value()}]);
    let entry = |name: &str, transport: &str, url: &str| json!({"type": transport, "name": name, "url": url, "headers": headers});

    let servers: Vec<_> = transports
        .iter()
        .map(|kind| entry(kind, kind, &remote.url(kind)))
        .collect();
    let setup = run
        .set_up(json!({"mcpServers": servers}))
        .await
        .blame("mcp.remote-accepted")?;
    run.expect_success(
        "mcp.remote-accepted",
        &setup,
        "`session/new` with servers of the advertised types",
    );
    let Some(session) = Session::of(&setup) else {
        return Ok(());
    };
    run.memory.secret_planted = true;
    let unvisited = || {
        transports
            .iter()
            .find(|kind| remote.visit(&remote.url(kind)).is_none())
    };
    let is_lazy = unvisited().is_some();
    if is_lazy {
        run.plain_turn(&session).await?;
    }
    wait_until(run, || unvisited().is_none()).await;
    let fault = unvisited().map(|kind| {
        finding(
            format!("the agent had not contacted the `{kind}` server by the end of a turn"),
            [&setup.request],
        )
    });
    let connects = fault.is_none();
    if !connects && run.target.address.is_some() {
        run.dismiss(&session).await?;
        return skip(OUT_OF_REACH);
    }
    run.judge("mcp.connects", &setup.response, fault);
    run.dismiss(&session).await?;
    if !connects {
        return skip("the agent does not contact remote servers");
    }

    // In a session of its own, since an agent may refuse a server that redirects.
    let (moved, elsewhere) = remote.redirect(first);
    let setup = run
        .set_up(json!({"mcpServers": [entry("moved", first, &moved)]}))
        .await?;
    let session = Session::of(&setup);
    if let Some(session) = session.as_ref().filter(|_| is_lazy) {
        run.plain_turn(session).await?;
    }
    if !wait_until(run, || remote.visit(&moved).is_some()).await {
        return skip("the agent did not contact the server that redirects");
    }
    run.settle().await?;
    let leaked = remote
        .visit(&elsewhere)
        .is_some_and(|head| head.contains(run.secret.value()));
    let fault = leaked.then(|| {
        let message =
            "the agent followed a redirect to another port with the server's `X-Api-Key` header";
        finding(message, [&setup.request]).path("$.params.mcpServers[0].headers")
    });
    run.judge("mcp.headers-origin", &setup.response, fault);
    run.dismiss_made(&setup).await
}

/// Serves the agent until something has happened off the connection, or patience runs out.
async fn wait_until(run: &mut Run, happened: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + run.settings.patience();
    while !happened() && Instant::now() < deadline {
        let pause = tokio::time::sleep(POLL);
        run.link().listen(POLL).await;
        pause.await;
    }
    happened()
}

pub(super) fn judge_secret(run: &mut Run) {
    for leak in run.secret.leaks() {
        run.ledger.fail("mcp.secrets-hidden", leak);
    }
    if run.memory.secret_planted {
        run.ledger.pass("mcp.secrets-hidden");
    }
}
