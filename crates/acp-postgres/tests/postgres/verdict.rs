//! The conformance suite cannot tell this store from a folder.

use std::time::Duration;

use acp_agent::FileStore;
use acp_agent::store::SessionStore;
use acp_conformance::{AgentSuite, MockAgent, Outcome, Report, Verdict};

use crate::database::Database;

async fn judge(store: impl SessionStore + Clone) -> Report {
    let mock = move |transport| {
        MockAgent::new()
            .require_auth()
            .serve_in(store.clone(), transport)
    };
    let suite = AgentSuite::in_process(mock)
        .plain_prompt("/echo hello")
        .busy_prompt("/wait")
        .tool_prompt("/tool")
        .elicit_prompt("/form")
        .subagent_prompt("/subagents")
        .feature_prompt("/tour")
        .auth_method("mock-login")
        .logout(true)
        .quiet_period(Duration::from_millis(20));
    suite.run().await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn the_mock_agent_has_the_same_outcome_for_every_rule_with_either_store() {
    let (database, folder) = (Database::empty().await, tempfile::tempdir().unwrap());
    let in_files = judge(FileStore::open(&folder).unwrap().page_size(2)).await;
    let in_postgres = judge(database.builder().page_size(2).connect().await.unwrap()).await;

    for (a, b) in std::iter::zip(in_files.rules(), in_postgres.rules()) {
        assert_eq!(a.outcome(), b.outcome(), "{a:?}\n{b:?}");
    }
    assert_eq!(
        in_postgres.verdict(),
        Verdict::Conformant,
        "{}",
        in_postgres.summary()
    );
    for family in ["load.", "resume.", "list.", "delete."] {
        let mut rules = in_postgres
            .rules()
            .iter()
            .filter(|it| it.rule().id().starts_with(family));
        assert!(rules.any(|it| it.outcome() == Outcome::Pass), "{family}");
    }
}
