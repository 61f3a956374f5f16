//! Who may reach the app's tools on their loopback port.

use std::sync::Arc;

use acp_client::v1::{McpServer, McpServerHttp};
use acp_mcp::Way;
use serde_json::{Value, json};

use crate::{app::tools, rig::Rig};

async fn post(
    server: &McpServerHttp,
    headers: &[(&str, &str)],
    method: &str,
    params: Value,
) -> reqwest::Result<reqwest::Response> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let mut request = client
        .post(&server.url)
        .header("accept", "application/json, text/event-stream");
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    request
        .json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
        .send()
        .await
}

#[tokio::test]
async fn only_the_sessions_token_opens_its_port_and_only_while_it_lasts() {
    let (rig, tools) = (
        Arc::new(Rig {
            is_idle: true,
            ..Rig::default()
        }),
        tools(Way::Http),
    );
    let session = rig.with_tools(&tools).await;
    let _other = rig.open(session.agent(), Vec::new()).await;
    let [McpServer::Http(ours), McpServer::Http(theirs)] = &rig.servers.lock().unwrap().clone()[..]
    else {
        panic!("each session has an HTTP server");
    };
    let token = ("authorization", &*ours.headers[0].value);
    for (headers, status) in [
        (vec![], 401),
        (vec![("authorization", "Bearer ")], 401),
        (vec![("authorization", &*theirs.headers[0].value)], 401),
        (vec![token, ("origin", "http://page.test")], 403),
        (vec![token, ("host", "rebound.test")], 403),
    ] {
        let response = post(ours, &headers, "tools/list", json!({})).await.unwrap();
        assert_eq!(response.status(), status, "{headers:?}");
    }

    // An agent on an old revision of MCP.
    let hello = json!({"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "old", "version": "1"}});
    let answer: Value = post(ours, &[token], "initialize", hello)
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(answer["result"]["protocolVersion"], "2025-03-26");
    let answer: Value = post(ours, &[token], "tools/call", json!({"name": "who"}))
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(answer["result"]["content"][0]["text"], json!(session.id()));

    session.close().await.unwrap();
    while tools.status(&session).is_some() {
        tokio::task::yield_now().await;
    }
    assert!(post(ours, &[token], "tools/list", json!({})).await.is_err());
}

#[tokio::test]
async fn a_server_id_ends_with_its_session() {
    let (rig, tools) = (Arc::new(Rig::default()), tools(Way::Acp));
    let session = rig.with_tools(&tools).await;
    session.close().await.unwrap();
    let stale = rig.servers.lock().unwrap()[0].clone();
    let connector_adds = move |setup: acp_client::SessionSetup| {
        setup.add_mcp_server(stale.clone());
        std::future::ready(Ok(()))
    };
    let connector = tools.offer_through(rig.connector(true).on_session_setup(connector_adds));
    rig.open(&rig.dial(connector).await, Vec::new()).await;
    let failures = rig.failures.lock().unwrap();
    assert!(
        failures.len() == 1 && failures[0].contains("There is no such MCP server"),
        "{failures:?}"
    );
}
