//! The scenario's agent over stdio: `ours-agent STATE_DIR`.

use acp_agent::{FileStore, Server, Transport, v1};
use interop_ours::ScenarioAgent;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let state = std::env::args().nth(1);
    let store = FileStore::open(state.ok_or("usage: ours-agent STATE_DIR")?)?;
    let info = v1::Implementation::new("ours-agent", "1.0.0");
    let server = Server::new(info, ScenarioAgent).store(store);
    Ok(server.serve(Transport::stdio()?).await?)
}
