//! What the suite promises not to do to a real agent and its user.

use std::sync::{Arc, Mutex};

use acp_conformance::{AgentSuite, ErrorKind, MockAgent, Outcome, Verdict};
use acp_peer::Direction;
use serde_json::Value;

use super::shim::{self, outcome};

type Heard = Arc<Mutex<Vec<Value>>>;

/// The suite with its defaults, on a mock agent that keeps all that passes in either direction.
pub(super) fn overheard() -> (AgentSuite, Heard) {
    let (heard, state) = (Heard::default(), tempfile::tempdir().unwrap());
    let log = heard.clone();
    let suite = AgentSuite::in_process(move |transport| {
        let log = log.clone();
        let tapped = transport.tap(move |_: Direction, line: &[u8]| {
            log.lock()
                .unwrap()
                .extend(serde_json::from_slice::<Value>(line));
        });
        MockAgent::new().state(state.path()).serve(tapped)
    });
    (
        suite.plain_prompt("/echo hello").busy_prompt("/wait"),
        heard,
    )
}

pub(super) fn calls(heard: &Heard, method: &str) -> Vec<Value> {
    let heard = heard.lock().unwrap();
    let calls = heard.iter().filter(|message| message["method"] == method);
    calls.map(|message| message["params"].clone()).collect()
}

fn results(heard: &Heard, pointer: &str) -> Vec<Value> {
    heard
        .lock()
        .unwrap()
        .iter()
        .filter_map(|message| message.pointer(pointer).cloned())
        .collect()
}

#[tokio::test]
async fn by_default_it_never_signs_in_or_out_picks_always_or_deletes_what_it_did_not_make() {
    let (suite, heard) = overheard();
    let report = suite.run().await.unwrap();
    assert_eq!(report.verdict(), Verdict::Conformant, "{report}");
    assert_eq!(outcome(&report, "auth.logout-works"), Outcome::NotExercised);
    assert!(calls(&heard, "authenticate").is_empty() && calls(&heard, "logout").is_empty());

    let offered = results(&heard, "/params/options/0").len();
    let requests = calls(&heard, "session/request_permission");
    let options = requests
        .iter()
        .flat_map(|params| params["options"].as_array().unwrap());
    let always: Vec<_> = options
        .filter(|option| option["kind"].as_str().unwrap().ends_with("always"))
        .collect();
    let chosen = results(&heard, "/result/outcome/optionId");
    assert!(offered > 0 && !always.is_empty() && !chosen.is_empty());
    assert!(
        always
            .iter()
            .all(|option| !chosen.contains(&option["optionId"]))
    );

    let made = results(&heard, "/result/sessionId");
    let deleted = calls(&heard, "session/delete");
    let deleted: Vec<_> = deleted
        .iter()
        .map(|params| &params["sessionId"])
        .filter(|id| id.is_string())
        .collect();
    assert!(!deleted.is_empty() && deleted.iter().all(|id| made.contains(id)));

    let folder = calls(&heard, "session/new")[0]["cwd"].clone();
    assert!(!std::path::Path::new(folder.as_str().unwrap()).exists());
}

#[tokio::test]
async fn no_more_turns_run_than_the_cap_allows() {
    let (suite, heard) = overheard();
    let report = suite.max_prompts(3).run().await.unwrap();
    assert_eq!(results(&heard, "/result/stopReason").len(), 3);
    assert_eq!(report.verdict(), Verdict::Conformant, "{report}");
    let reason = report.rule("perm.honoured").unwrap().reason().unwrap();
    assert!(reason.contains("--max-prompts"), "{reason}");
}

#[tokio::test]
async fn without_a_prompt_there_is_no_conformance() {
    let (suite, heard) = overheard();
    let report = suite.max_prompts(0).run().await.unwrap();
    assert!(calls(&heard, "session/prompt").is_empty());
    assert_eq!(report.verdict(), Verdict::Inconclusive);
}

#[tokio::test]
async fn a_sign_in_method_that_is_not_listed_is_a_usage_error() {
    let error = shim::suite(|_| {})
        .auth_method("typo")
        .run()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert!(error.to_string().contains("mock-login"), "{error}");
}
