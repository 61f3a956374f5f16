//! The statuses of Streamable HTTP.

use acp_remote::http::Method;
use serde_json::json;

use super::events::Stream;
use super::requests::{self, CONNECTION_ID, Connection, EVENTS, JSON, SESSION_ID, status};
use super::{FOREIGN_ORIGIN, Judge, Miss, Plan, Preparation, Seen, websocket};
use super::{expect, initialize, note, oversized, ping, request};

/// In the form of a UUID, for servers that check it.
const UNKNOWN_ID: &str = "00000000-0000-4000-8000-000000000000";

pub(super) async fn access(plan: &Plan) -> Option<String> {
    match plan
        .send(Method::POST, &[JSON], initialize().to_string())
        .await
    {
        Ok(response) => {
            delete_any(plan, &response).await;
            let no_post = matches!(response.status().as_u16(), 405 | 426);
            let no_post = no_post.then(|| "it takes no POST; try ws or wss in the URL".to_owned());
            plan.exclusion(&response).or(no_post)
        }
        Err(Miss::Untried(why)) => Some(why),
        Err(_) => None,
    }
}

pub(super) async fn probe(plan: &Plan, judge: &mut Judge<'_>) {
    let opened = Connection::open(plan)
        .await
        .map(|(connection, _)| connection);
    let seen = opened.as_ref().map(drop).map_err(Miss::clone);
    judge.probe("http.initialize", async { seen }).await;
    let opened = opened.prepared();
    let shared = || opened.as_ref().map_err(Miss::clone);

    judge
        .probe("http.content-type", async { content_type(shared()?).await })
        .await;
    judge
        .probe("http.accept", async { accept(shared()?).await })
        .await;
    judge
        .probe("http.accepted", async { accepted(shared()?).await })
        .await;
    judge
        .probe("sse.unknown-session", async {
            unknown_session(shared()?).await
        })
        .await;
    judge
        .probe("remote.endpoint", async { endpoint(shared()?).await })
        .await;
    judge
        .probe("remote.origin", async { origin(shared()?).await })
        .await;
    judge
        .probe("http.batch", async { batch(shared()?).await })
        .await;
    if let Ok(connection) = opened {
        connection.delete().await;
    }

    // A faulty server may lose the connection in each of these.
    judge
        .probe("remote.ids-not-auth", alone(plan, credentials))
        .await;
    judge.probe("http.bad-json", alone(plan, bad_json)).await;
    judge.probe("http.size", alone(plan, size)).await;
    judge.probe("http.delete", alone(plan, delete)).await;
    judge.probe("http.connection-id", connection_id(plan)).await;
    judge
        .probe("http.initialize-error", initialize_error(plan))
        .await;
}

/// Runs `probe` on a connection of its own.
pub(super) async fn alone(plan: &Plan, probe: impl AsyncFnOnce(&Connection<'_>) -> Seen) -> Seen {
    let (connection, _) = Connection::open(plan).await.prepared()?;
    let seen = probe(&connection).await;
    connection.delete().await;
    seen
}

async fn delete_any<B>(plan: &Plan, response: &acp_remote::http::Response<B>) {
    if let Some(connection) = Connection::of(plan, response) {
        connection.delete().await;
    }
}

async fn content_type(connection: &Connection<'_>) -> Seen {
    let post = async |value| {
        connection
            .send(Method::POST, &[("content-type", value)], note())
            .await
    };
    status(&post("text/plain").await?, &[415], "a POST of text/plain")?;
    let response = post("application/json; charset=utf-8").await?;
    expect(response.status() != 415, || {
        "a POST of JSON with a charset got 415".into()
    })
}

async fn accept(connection: &Connection<'_>) -> Seen {
    let response = connection
        .send(Method::GET, &[("accept", JSON.1)], String::new())
        .await?;
    status(&response, &[406], "a GET that accepts only JSON")
}

async fn accepted(connection: &Connection<'_>) -> Seen {
    for (what, message) in [
        ("a request", ping(1).to_string()),
        ("a notification", note()),
    ] {
        let response = connection.send(Method::POST, &[JSON], message).await?;
        status(&response, &[202], &format!("the POST of {what}"))?;
        let body = requests::body(response, connection.plan.timeout).await?;
        expect(body.is_empty(), || format!("the 202 for {what} has a body"))?;
    }
    Ok(())
}

async fn unknown_session(connection: &Connection<'_>) -> Seen {
    let headers = [EVENTS, (SESSION_ID, UNKNOWN_ID)];
    let response = connection
        .send(Method::GET, &headers, String::new())
        .await?;
    status(&response, &[404, 403, 200], "a GET for an unknown session")
}

/// The other probes show what the URL makes of each method.
async fn endpoint(connection: &Connection<'_>) -> Seen {
    websocket::Socket::open(connection.plan)
        .await?
        .close()
        .await;
    Ok(())
}

async fn origin(connection: &Connection<'_>) -> Seen {
    let (plan, origin) = (connection.plan, ("origin", FOREIGN_ORIGIN));
    let response = plan
        .send(Method::POST, &[JSON, origin], initialize().to_string())
        .await?;
    delete_any(plan, &response).await;
    status(&response, &[403], "`initialize` from a foreign origin")?;
    let response = connection
        .send(Method::POST, &[JSON, origin], note())
        .await?;
    status(&response, &[403], "a later POST from a foreign origin")
}

async fn batch(connection: &Connection<'_>) -> Seen {
    let batch = json!([ping(2), ping(3)]).to_string();
    status(
        &connection.send(Method::POST, &[JSON], batch).await?,
        &[501, 400],
        "a JSON array",
    )
}

async fn credentials(connection: &Connection<'_>) -> Seen {
    let plan = connection.plan;
    for (who, stranger) in plan.strangers(false)? {
        for (method, body) in [
            (Method::POST, note()),
            (Method::GET, "".into()),
            (Method::DELETE, "".into()),
        ] {
            let headers = [JSON, EVENTS, (CONNECTION_ID, &connection.id)];
            let response = requests::send(&stranger, plan.timeout, method.clone(), &headers, body);
            let got = response.await?.status();
            expect(!got.is_success(), || {
                format!("a {method} with the connection's id and {who} got {got}")
            })?;
        }
    }
    Ok(())
}

async fn bad_json(connection: &Connection<'_>) -> Seen {
    let response = connection
        .send(Method::POST, &[JSON], r#"{"jsonrpc": "#.into())
        .await?;
    status(&response, &[400], "a body that is not JSON")?;
    let got = connection
        .send(Method::POST, &[JSON], note())
        .await?
        .status();
    expect(got.is_success(), || {
        format!("after a body that is not JSON, the next POST got {got}")
    })
}

async fn size(connection: &Connection<'_>) -> Seen {
    // A slow line may not carry it in time, and a server may hang up behind its 413.
    let response = connection
        .send(Method::POST, &[JSON], oversized())
        .await
        .prepared()?;
    if response.status().is_success() {
        return Err(Miss::Untried("the server took a body of 64 MiB".into()));
    }
    status(&response, &[413], "a body of over 64 MiB")
}

async fn delete(connection: &Connection<'_>) -> Seen {
    let mut stream = Stream::open(connection, None).await.prepared()?;
    let response = connection.send(Method::DELETE, &[], String::new()).await?;
    status(&response, &[202], "DELETE")?;
    let ended = stream.ends(connection.plan.timeout).await;
    expect(ended, || {
        "the connection's stream stayed open after DELETE".into()
    })?;
    let got = connection
        .send(Method::POST, &[JSON], note())
        .await?
        .status();
    expect(!got.is_success(), || {
        format!("a POST after DELETE got {got}")
    })
}

async fn connection_id(plan: &Plan) -> Seen {
    for (method, body) in [
        (Method::POST, ping(1).to_string()),
        (Method::GET, "".into()),
        (Method::DELETE, "".into()),
    ] {
        let response = plan
            .send(method.clone(), &[JSON, EVENTS], body.clone())
            .await?;
        delete_any(plan, &response).await;
        status(
            &response,
            &[400],
            &format!("a {method} without Acp-Connection-Id"),
        )?;
        let response = plan.send(
            method.clone(),
            &[JSON, EVENTS, (CONNECTION_ID, UNKNOWN_ID)],
            body,
        );
        status(
            &response.await?,
            &[404],
            &format!("a {method} for an unknown connection"),
        )?;
    }
    Ok(())
}

async fn initialize_error(plan: &Plan) -> Seen {
    let bad = request(
        0,
        "initialize",
        json!({"protocolVersion": {"wrong": "type"}}),
    );
    let response = plan.send(Method::POST, &[JSON], bad.to_string()).await?;
    let connection = Connection::of(plan, &response);
    let answer = requests::answer(plan, response).await;
    if let Some(connection) = connection {
        connection.delete().await;
    }
    match answer {
        Ok(answer) if answer.get("error").is_some() => Ok(()),
        Ok(_) => Err(Miss::Untried(
            "the agent took an `initialize` with no valid version".into(),
        )),
        Err(Miss::Broken(what)) => {
            // If a good `initialize` fares no better, that is the fault of another rule.
            alone(plan, async |_| Ok(())).await?;
            Err(Miss::Broken(format!("with no valid version, {what}")))
        }
        Err(miss) => Err(miss),
    }
}
