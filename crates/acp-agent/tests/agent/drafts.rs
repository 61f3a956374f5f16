//! Drafts of the protocol, served on purpose.

use acp_agent::{Agent, Context, Extension, Request, Result, Setup, Turn, async_trait, v1};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::scripted::{serve, tell};
use crate::wire::*;

macro_rules! request {
    ($name:ident, $method:literal) => {
        #[derive(Serialize, Deserialize)]
        struct $name(Value);

        impl Request for $name {
            const METHOD: &'static str = $method;
            type Response = Value;
        }

        #[async_trait]
        impl Extension<$name> for Drafting {
            async fn handle(&self, _: Context, request: $name) -> Result<Value> {
                Ok(request.0)
            }
        }
    };
}

request!(SetTitle, "session/set_title");
request!(McpMessage, "mcp/message");
request!(Stable, "session/request_permission");

struct Drafting;

#[async_trait]
impl Agent for Drafting {
    type Session = ();

    async fn new_session(&self, _: Setup, _: v1::NewSessionRequest) -> Result<()> {
        Ok(())
    }

    async fn prompt(&self, _: &(), turn: Turn, _: v1::PromptRequest) -> Result<v1::PromptResponse> {
        let client = turn.session().client();
        tell(&turn, client.request_draft(McpMessage(json!({}))).await).await?;
        tell(&turn, client.request_draft(Stable(json!({}))).await).await?;
        tell(&turn, client.request(McpMessage(json!({}))).await).await?;
        Ok(v1::PromptResponse::end_turn())
    }
}

#[tokio::test(start_paused = true)]
async fn a_draft_is_advertised_served_and_called_only_on_purpose() {
    let server = serve(Drafting).draft::<SetTitle>().accept_mcp_acp();
    let mut wire = Wire::connect(server.advertise_draft("sessionCapabilities.title", json!({})));
    let result = wire.ok("initialize", json!({"protocolVersion": 1})).await;
    assert_eq!(
        result["agentCapabilities"]["sessionCapabilities"],
        json!({"title": {}})
    );
    assert_eq!(result["agentCapabilities"]["mcpCapabilities"]["acp"], true);
    assert_eq!(
        wire.ok("session/set_title", json!({"title": "A"})).await["title"],
        "A"
    );

    let session = wire.new_session().await;
    assert_eq!(wire.code("session/fork", reopen(&session)).await, -32601);
    let prompt = wire.start(&session, "go").await;
    let call = wire.expect("mcp/message").await;
    wire.answer(&call, json!({})).await;
    assert_eq!(said(&wire.until(prompt).await.1), "Ok Misuse Misuse ");
}

#[test]
#[should_panic(expected = "is no draft")]
fn a_stable_method_is_no_draft() {
    let _ = serve(Drafting).draft::<Stable>();
}
