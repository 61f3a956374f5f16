//! Running commands as an agent does, and what holds for them on every system.

use std::time::Duration;

use acp_client::v1::{self, CreateTerminalRequest as Create, TerminalId};
use acp_client::{ErrorCode, LocalTerminals};

use super::{SESSION, Scene};

pub(super) fn line(command: &str) -> Create {
    Create::new(SESSION, command)
}

impl Scene {
    pub(super) async fn with_terminals(terminals: LocalTerminals) -> Self {
        Self::new(|connector| connector.terminals(terminals)).await
    }

    pub(super) async fn start(&self, request: Create) -> TerminalId {
        self.call(request).await.unwrap().terminal_id
    }

    pub(super) async fn output(
        &self,
        id: &TerminalId,
    ) -> Result<v1::TerminalOutputResponse, ErrorCode> {
        self.call(v1::TerminalOutputRequest::new(SESSION, id)).await
    }

    pub(super) async fn release(&self, id: &TerminalId) {
        let request = v1::ReleaseTerminalRequest::new(SESSION, id);
        self.call(request).await.unwrap();
    }

    pub(super) async fn finished(&self, id: &TerminalId) -> v1::TerminalOutputResponse {
        let request = v1::WaitForTerminalExitRequest::new(SESSION, id);
        let status = self.call(request).await.unwrap();
        let output = self.output(id).await.unwrap();
        assert_eq!(output.exit_status, Some(status.into()));
        output
    }

    pub(super) async fn run(&self, request: Create) -> v1::TerminalOutputResponse {
        self.finished(&self.start(request).await).await
    }

    pub(super) async fn first_line(&self, id: &TerminalId) -> String {
        loop {
            if let Some((line, _)) = self.output(id).await.unwrap().output.split_once('\n') {
                return line.to_owned();
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

#[tokio::test]
async fn a_terminals_id_is_not_that_of_an_earlier_run_of_the_app() {
    let mut ids = std::collections::HashSet::new();
    for _run in 0..3 {
        let scene = Scene::with_terminals(LocalTerminals::new()).await;
        assert!(ids.insert(scene.start(line("echo hi")).await));
    }
}

#[tokio::test]
async fn a_line_of_one_word_may_be_the_shells_own_command() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    let request = line("set").env([v1::EnvVariable::new("ACP_NAME", "value")]);
    assert!(scene.run(request).await.output.contains("ACP_NAME="));
}

#[tokio::test]
async fn a_command_past_any_systems_limit_gets_a_short_refusal() {
    let scene = Scene::with_terminals(LocalTerminals::new()).await;
    let long = "x".repeat(3 << 20);
    for request in [
        line(&long),
        line("echo").args([&long]),
        line("echo").cwd(&long),
    ] {
        let error = scene.agent.request(request).await.unwrap_err();
        let refusal = error.remote().unwrap();
        assert_eq!(refusal.code(), ErrorCode::INVALID_PARAMS);
        assert!(refusal.message().contains("is longer than") && refusal.message().len() < 100);
    }
}
