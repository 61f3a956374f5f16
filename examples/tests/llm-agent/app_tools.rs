//! The example `app-tools`, with `llm-agent` at the other end of each way.

use serde_json::json;

use crate::editor::{Editor, User};
use crate::server::calls;

#[tokio::test]
async fn the_agent_calls_lookup_by_each_way() {
    for (flags, way) in [
        (&[][..], "Acp"),
        (&["--way", "http"], "Http"),
        (&["--way", "stdio"], "Stdio"),
    ] {
        let editor = Editor::new(
            User::Allows,
            [calls("app-tools__lookup", json!({"term": "turn"}))],
        )
        .await;
        let agent = editor.command();
        let mut app = tokio::process::Command::new(env!("CARGO_BIN_EXE_app-tools"));
        app.args(flags)
            .args(["--prompt", "go", "--"])
            .arg(agent.get_program())
            .args(agent.get_args());
        app.envs(agent.get_envs().map(|(name, value)| (name, value.unwrap())));
        let output = app.output().await.unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && stderr.contains("called lookup\n"),
            "{stderr}"
        );
        assert!(stderr.contains(&format!("connected by {way}")), "{stderr}");
        assert_eq!(output.stdout, b"Done.\n");
        assert!(editor.server.conversation()[2].starts_with("turn: one prompt"));
    }
}
