//! Signing out. Signing in is part of the baseline.

use serde_json::json;

use super::{Needs, Probe, replay};
use crate::agent_suite::{
    halt::{Blame, Step, skip},
    run::Run,
};

pub(super) static LOGOUT: Probe = Probe {
    name: "logout",
    needs: Needs::Any,
    rules: &["auth.logout-works"],
    prompts: |_| 0,
    run: |run| Box::pin(logout(run)),
};

async fn logout(run: &mut Run) -> Step {
    const RULE: &str = "auth.logout-works";
    if !run.applies("auth.logout", &[RULE]) {
        return Ok(());
    }
    if !run.settings.logout {
        return skip("it would sign the agent's user out: give --logout");
    }
    if run.settings.auth_method.is_some() {
        replay::replay(run, "logout").await?;
    }
    let logout = run.call("logout", json!({})).await.blame(RULE)?;
    if !run.require_success(RULE, &logout, "`logout`") {
        return Ok(());
    }
    // A key in the environment outlasts a logout, so only a guard seen before has to return.
    if run.memory.sign_in_guards_sessions {
        let setup = run.set_up(json!({})).await?;
        if setup.succeeded() {
            let finding =
                setup.finding("`session/new` needed a sign-in at first, but not after `logout`");
            run.ledger.fail(
                RULE,
                finding
                    .frame(&logout.request.frame)
                    .expected("error -32000"),
            );
        }
    } else {
        let reason = "the agent made sessions with no sign-in";
        run.ledger.partly(RULE, "a sign-in is needed again", reason);
    }
    run.pass(RULE, &logout.response);
    run.sign_in().await.map(drop)
}
