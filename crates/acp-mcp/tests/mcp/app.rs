//! The app's tools in an agent. The stdio way needs a program, so `app-tools` has its test.

use std::sync::Arc;

use acp_client::v1::StopReason;
use acp_mcp::{AppTools, Caller, OfferStatus, ToolResult, Way};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::rig::Rig;

const WAYS: [Way; 2] = [Way::Acp, Way::Http];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Sum {
    /// What to add up.
    terms: Vec<u32>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Nothing {}

pub(crate) fn tools(way: Way) -> AppTools {
    let sum = async |_, Sum { terms }| match terms.len() {
        0 => Err("Nothing to add".into()),
        1 => panic!("a fault in the app"),
        _ => Ok(json!({"sum": terms.iter().sum::<u32>()})),
    };
    let who = async |caller: Caller, _: Nothing| {
        Ok(caller.session().unwrap().session_id().unwrap().to_string())
    };
    AppTools::new("app")
        .tool("sum", "Adds", sum)
        .tool("who", "Names the session", who)
        .ways([way])
}

#[tokio::test]
async fn a_typed_function_is_listed_and_called() {
    for way in WAYS {
        let (rig, tools) = (Arc::new(Rig::default()), tools(way));
        let session = rig.with_tools(&tools).await;
        assert_eq!(tools.status(&session), Some(OfferStatus::Connected(way)));
        assert_eq!(tools.connected(&session).await, Some(way));
        let listed = rig.ask(&session, "list").await;
        assert_eq!(
            (&listed[0][0], &listed[0][1]),
            (&json!("app__sum"), &json!("Adds"))
        );
        assert_eq!(
            listed[0][2]["properties"]["terms"]["description"],
            "What to add up."
        );
        assert_eq!(listed[1][2]["properties"], json!({}));
        let output = rig.ask(&session, r#"app__sum {"terms":[1,2]}"#).await;
        let content = json!([{"type": "text", "text": r#"{"sum":3}"#}]);
        assert_eq!(
            output,
            json!({"content": content, "structuredContent": {"sum": 3}, "isError": false})
        );
    }
}

#[tokio::test]
async fn the_model_hears_of_errors_panics_and_arguments_that_do_not_fit() {
    for way in WAYS {
        let rig = Arc::new(Rig::default());
        let session = rig.with_tools(&tools(way)).await;
        for (terms, reason) in [
            ("[]", "Nothing to add"),
            ("[1]", "The tool crashed"),
            ("1", "do not fit"),
        ] {
            let output = rig
                .ask(&session, &format!(r#"app__sum {{"terms":{terms}}}"#))
                .await;
            assert_eq!(output["isError"], true);
            assert!(
                output["content"][0]["text"].to_string().contains(reason),
                "{output}"
            );
        }
    }
}

#[tokio::test]
async fn a_call_knows_its_session() {
    for way in WAYS {
        let rig = Arc::new(Rig::default());
        let first = rig.with_tools(&tools(way)).await;
        let second = rig.open(first.agent(), Vec::new()).await;
        for session in [first, second] {
            assert_eq!(
                rig.call(&session, "app__who {}").await,
                session.id().to_string()
            );
        }
    }
}

#[tokio::test]
async fn a_call_stops_when_its_turn_is_cancelled_or_its_session_closes() {
    for (way, closes) in WAYS.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let (started, mut calls) = mpsc::unbounded_channel();
        let hang = move |_, _: Nothing| {
            let (running, stopped) = oneshot::channel::<()>();
            started.send(stopped).unwrap();
            async move {
                let _running = running;
                std::future::pending::<ToolResult<String>>().await
            }
        };
        let rig = Arc::new(Rig::default());
        let session = rig
            .with_tools(&tools(way).tool("hang", "Never ends", hang))
            .await;
        let turn = session.prompt("app__hang {}");
        let stopped = calls.recv().await.unwrap();
        if closes {
            session.close().await.unwrap();
        } else {
            session.cancel();
            assert_eq!(turn.await.unwrap().stop_reason, StopReason::Cancelled);
            assert_eq!(
                rig.call(&session, "app__who {}").await,
                session.id().to_string()
            );
        }
        stopped.await.unwrap_err();
    }
}

#[tokio::test]
async fn a_restored_session_has_the_tools_again_under_a_new_token() {
    for way in WAYS {
        let (rig, tools) = (Arc::new(Rig::default()), tools(way));
        let session = rig.with_tools(&tools).await;
        rig.call(&session, "app__who {}").await;
        rig.agent.lock().unwrap().take().unwrap().abort();
        while tools.status(&session).is_some() {
            tokio::task::yield_now().await;
        }
        assert_eq!(
            rig.call(&session, "app__who {}").await,
            session.id().to_string()
        );
        assert_eq!(tools.status(&session), Some(OfferStatus::Connected(way)));
        let servers = rig.servers.lock().unwrap();
        assert!(servers.len() == 2 && servers[0] != servers[1]);
    }
}

#[tokio::test]
async fn the_way_is_the_best_that_the_agent_has_and_can_reach() {
    let all = [Way::Acp, Way::Http, Way::Stdio];
    let unavailable = |reason: &str| OfferStatus::Unavailable(reason.into());
    let cases = [
        (&all[..], false, true, OfferStatus::Offered(Way::Acp)),
        (&all[..], false, false, OfferStatus::Offered(Way::Acp)),
        (&all[1..], false, true, OfferStatus::Offered(Way::Http)),
        (
            &all[1..],
            false,
            false,
            unavailable("the agent is not on this machine"),
        ),
        (
            &all[..2],
            true,
            true,
            unavailable("the agent takes no MCP over ACP; the agent takes no MCP over HTTP"),
        ),
        (
            &all[2..],
            true,
            true,
            unavailable("the app's `main` has not called `acp_mcp::run_relay_if_asked`"),
        ),
    ];
    for (ways, is_plain, is_local, expected) in cases {
        let rig = Arc::new(Rig {
            is_plain,
            is_idle: true,
            ..Rig::default()
        });
        let tools = tools(Way::Acp).ways(ways.to_vec());
        let session = rig
            .open(
                &rig.dial(tools.offer_through(rig.connector(is_local))).await,
                Vec::new(),
            )
            .await;
        let is_offered = matches!(expected, OfferStatus::Offered(_));
        assert_eq!(tools.status(&session), Some(expected));
        assert_eq!(rig.servers.lock().unwrap().len(), usize::from(is_offered));
        let (connected, _) = tokio::join!(tools.connected(&session), session.close());
        assert_eq!(connected, None);
    }
}
