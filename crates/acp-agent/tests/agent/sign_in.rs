//! The signed-out state, and the ways into and out of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use acp_agent::*;
use serde_json::{Value, json};

use crate::scripted::serve;
use crate::wire::*;

#[derive(Default)]
struct Gated {
    token: Arc<AtomicBool>,
}

#[async_trait]
impl Agent for Gated {
    type Session = ();

    async fn new_session(&self, _: Setup, _: v1::NewSessionRequest) -> Result<()> {
        Ok(())
    }

    async fn prompt(
        &self,
        _: &(),
        turn: Turn,
        request: v1::PromptRequest,
    ) -> Result<v1::PromptResponse> {
        match request.text().as_str() {
            "expire" => return Err(Error::auth_required("The token has expired")),
            "expire later" => turn.session().client().sign_out(),
            _ => {}
        }
        Ok(v1::PromptResponse::end_turn())
    }
}

#[async_trait]
impl Authenticate for Gated {
    fn auth_methods(&self) -> Vec<v1::AuthMethod> {
        let methods =
            ["good", "bad", "page", "slow"].map(|id| v1::AuthMethodAgent::new(id, id).into());
        let terminal = v1::AuthMethodTerminal::new("terminal", "Terminal").into();
        methods.into_iter().chain([terminal]).collect()
    }

    fn has_credentials(&self) -> bool {
        self.token.load(Relaxed)
    }

    async fn authenticate(
        &self,
        cx: Context,
        request: v1::AuthenticateRequest,
    ) -> Result<v1::AuthenticateResponse> {
        if request.method_id == "bad" {
            return Err(Error::failed("Wrong password"));
        }
        if request.method_id == "slow" {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            self.token.store(true, Relaxed);
        }
        if request.method_id == "page" {
            let page = Elicitation::url("Sign in", "https://example.com");
            cx.elicit(page).await?.complete().await?;
        }
        Ok(v1::AuthenticateResponse::new())
    }
}

#[async_trait]
impl Logout for Gated {
    async fn logout(&self, _: Context, _: v1::LogoutRequest) -> Result<v1::LogoutResponse> {
        self.token.store(false, Relaxed);
        Ok(v1::LogoutResponse::new())
    }
}

impl CloseSession for Gated {}

fn by(method: &str) -> Value {
    json!({"methodId": method})
}

async fn connect(agent: Gated) -> Wire {
    Wire::initialized(serve(agent).logout().close_session(), everything()).await
}

#[tokio::test(start_paused = true)]
async fn gated_calls_are_refused_until_a_sign_in_succeeds() {
    let mut wire = connect(Gated::default()).await;
    for method in [
        "session/new",
        "session/prompt",
        "session/set_mode",
        "session/set_config_option",
    ] {
        assert_eq!(wire.code(method, setup()).await, -32000, "{method}");
    }
    for (method, code) in [
        ("never offered", -32602),
        ("terminal", -32602),
        ("bad", -32603),
    ] {
        assert_eq!(wire.code("authenticate", by(method)).await, code);
        assert_eq!(wire.code("session/new", setup()).await, -32000);
    }
    wire.ok("authenticate", by("good")).await;
    assert!(wire.new_session().await.is_string());
}

#[tokio::test(start_paused = true)]
async fn an_agent_can_fall_back_to_signed_out_and_keeps_its_sessions() {
    let mut wire = connect(Gated::default()).await;
    wire.ok("authenticate", by("good")).await;
    let session = wire.new_session().await;
    for way in ["expire", "expire later", "logout"] {
        match way {
            "logout" => drop(wire.ok("logout", json!({})).await),
            _ => drop(wire.turn(&session, way).await),
        }
        assert_eq!(
            wire.turn(&session, "hi").await.0["error"]["code"],
            -32000,
            "{way}"
        );
        wire.ok("authenticate", by("good")).await;
        assert_eq!(
            stop(&wire.turn(&session, "hi").await.0),
            "end_turn",
            "{way}"
        );
    }
    wire.ok("logout", json!({})).await;
    wire.ok("session/close", about(&session)).await;
}

#[tokio::test(start_paused = true)]
async fn credentials_from_elsewhere_count_at_once() {
    let agent = Gated::default();
    let token = agent.token.clone();
    let mut wire = connect(agent).await;
    assert_eq!(wire.code("session/new", setup()).await, -32000);
    token.store(true, Relaxed);
    wire.new_session().await;
    wire.ok("logout", json!({})).await;
    assert_eq!(wire.code("session/new", setup()).await, -32000);
}

#[tokio::test(start_paused = true)]
async fn a_terminal_method_is_listed_only_to_a_client_that_can_run_it() {
    for (offer, count) in [(everything(), 5), (json!({}), 4)] {
        let mut wire = Wire::connect(serve(Gated::default()).authenticate());
        let params = json!({"protocolVersion": 1, "clientCapabilities": offer});
        let result = wire.ok("initialize", params).await;
        assert_eq!(result["authMethods"].as_array().unwrap().len(), count);
        assert!(result["agentCapabilities"]["auth"]["logout"].is_null());
    }
}

#[tokio::test(start_paused = true)]
async fn a_sign_in_can_send_the_user_to_a_page() {
    let mut wire = connect(Gated::default()).await;
    let id = wire.send("authenticate", by("page")).await;
    let asked = wire.expect("elicitation/create").await;
    assert_eq!(asked["params"]["requestId"], id);
    wire.answer(&asked, json!({"action": "accept"})).await;
    let (response, before) = wire.until(id).await;
    assert_eq!(response["result"], json!({}));
    assert_eq!(
        before[0]["params"]["elicitationId"],
        asked["params"]["elicitationId"]
    );
}

#[tokio::test(start_paused = true)]
async fn signing_out_does_not_overrule_credentials_that_the_agent_still_has() {
    let agent = Gated::default();
    let token = agent.token.clone();
    let mut wire = connect(agent).await;
    for way in ["expire", "expire later"] {
        token.store(true, Relaxed);
        wire.ok("authenticate", by("good")).await;
        let session = wire.new_session().await;
        wire.turn(&session, way).await;
        assert_eq!(stop(&wire.turn(&session, "hi").await.0), "end_turn");
        token.store(false, Relaxed);
        assert_eq!(wire.turn(&session, "hi").await.0["error"]["code"], -32000);
    }
}

#[tokio::test(start_paused = true)]
async fn wire_order_decides_between_a_sign_in_and_a_logout_sent_together() {
    let mut wire = connect(Gated::default()).await;
    for method in ["good", "slow"] {
        wire.send("authenticate", by(method)).await;
        wire.send("logout", json!({})).await;
        assert_eq!(wire.code("session/new", setup()).await, -32000);
        wire.rest().await;
        assert_eq!(wire.code("session/new", setup()).await, -32000);

        wire.send("logout", json!({})).await;
        wire.ok("authenticate", by(method)).await;
        wire.new_session().await;
    }
}
