//! A session that the mock agent stored until it was killed, in the middle of a turn and a line.

use std::path::Path;

use acp_agent::{Agent, FileStore, Result, Server, Setup, Transport, Turn, async_trait, v1};
use acp_client::{AgentConnection, Connector, Conversation, Event, Events, Session};

use crate::{assert_whole, data, json};

/// Lists the options that the mock agent had, and answers a prompt with its saved lists.
struct Successor;

#[async_trait]
impl Agent for Successor {
    type Session = String;

    async fn new_session(&self, setup: Setup, _: v1::NewSessionRequest) -> Result<String> {
        let modes = ["ask", "auto"].map(|id| v1::SessionMode::new(id, id));
        let modes = v1::SessionModeState::new("ask", modes);
        setup.session().set_modes(modes).await?;
        let models =
            ["mock-small", "mock-large"].map(|id| v1::SessionConfigSelectOption::new(id, id));
        let options = [
            v1::SessionConfigOption::select("model", "Model", "mock-small", models.to_vec()),
            v1::SessionConfigOption::boolean("thoughts", "Thoughts", true),
        ];
        setup.session().set_config_options(options).await?;
        let turns = setup.saved::<u64>("turns")?.to_vec();
        let always = setup.saved::<bool>("always")?.to_vec();
        Ok(format!("{turns:?} {always:?}"))
    }

    async fn prompt(
        &self,
        lists: &String,
        turn: Turn,
        _: v1::PromptRequest,
    ) -> Result<v1::PromptResponse> {
        turn.say(lists).await?;
        Ok(v1::PromptResponse::end_turn())
    }
}

struct Visit {
    agent: AgentConnection,
    events: Events,
    server: tokio::task::JoinHandle<std::io::Result<()>>,
    conversation: Conversation,
}

impl Visit {
    async fn begin(folder: &Path) -> Self {
        let info = v1::Implementation::new("test", "1");
        let (near, far) = Transport::pair();
        let server = Server::new(info.clone(), Successor).store(FileStore::open(folder).unwrap());
        let server = tokio::spawn(server.serve(far));
        let (client, events) = acp_client::events();
        let connector = Connector::new(info, client).notices().compaction();
        let connector = connector.plan_updates().boolean_options().subagents();
        let id = json("store-loaded.json")["sessionId"].clone();
        Self {
            agent: connector.connect(near).await.unwrap(),
            events,
            server,
            conversation: Conversation::new(id.as_str().unwrap()),
        }
    }

    async fn load(&mut self, cwd: &Path) -> Session {
        let request = v1::LoadSessionRequest::new(self.conversation.session_id.clone(), cwd);
        let agent = self.agent.clone();
        let (session, ()) = tokio::join!(agent.load_session(request), self.fold());
        session.unwrap()
    }

    /// Folds events until a load or a turn has ended.
    async fn fold(&mut self) {
        while let Some(event) = self.events.next().await {
            let last = matches!(event, Event::LoadEnded { .. } | Event::TurnEnded { .. });
            self.conversation.apply_event(event);
            if last {
                break;
            }
        }
    }

    fn last_message(&self) -> String {
        self.conversation.messages().last().unwrap().text()
    }

    async fn end(self) {
        self.agent.close().await;
        self.server.await.unwrap().unwrap();
    }
}

fn copy_of_the_store() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in std::fs::read_dir(data("store")).unwrap() {
        let file = file.unwrap();
        let bytes = std::fs::read(file.path()).unwrap();
        assert_ne!(bytes.last(), Some(&b'\n'), "the last line is torn");
        std::fs::write(folder.path().join(file.file_name()), bytes).unwrap();
    }
    folder
}

#[tokio::test]
#[cfg_attr(windows, ignore = "the stored folder is no absolute path on Windows")]
async fn a_stored_session_is_listed_loaded_whole_and_continued() {
    let folder = copy_of_the_store();
    let mut visit = Visit::begin(folder.path()).await;
    let listed = visit.agent.list_sessions(v1::ListSessionsRequest::new());
    let listed = listed.await.unwrap();
    let [listed] = &listed[..] else {
        panic!("{listed:?}")
    };
    assert_eq!(listed.title.as_deref(), Some("A mock session"));
    assert_eq!(listed.cwd, Path::new("/srv/project"));

    let session = visit.load(&listed.cwd).await;
    let (released, today) = (
        json("store-loaded.json"),
        serde_json::to_value(&visit.conversation).unwrap(),
    );
    for part in ["items", "subagents", "title", "plan", "plans", "usage"] {
        assert_whole(&released[part], &today[part]);
    }
    assert_eq!(session.modes().unwrap().current_mode_id, "auto");
    let options = serde_json::to_value(session.config_options()).unwrap();
    let value = |id| {
        &options
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["id"] == id)
            .unwrap()["currentValue"]
    };
    assert_eq!(value("model"), "mock-large");
    assert_eq!(value("thoughts"), false);

    session.prompt("Your lists?").detach().unwrap();
    visit.fold().await;
    assert_eq!(visit.last_message(), "[6] [true]");
    visit.end().await;

    // What today's build appended to the torn file opens too.
    let mut visit = Visit::begin(folder.path()).await;
    visit.load(&listed.cwd).await;
    assert_eq!(visit.last_message(), "[6] [true]");
    let items = released["items"].as_array().unwrap().len();
    assert_eq!(visit.conversation.items().len(), items + 2);
    visit.end().await;
}
