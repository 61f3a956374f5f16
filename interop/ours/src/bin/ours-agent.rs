//! The scenario's agent on our crates: `ours-agent STATE_DIR [--listen]`.
//! With `--postgres` in place of the folder, its sessions are shared, and in `ACP_POSTGRES_URL`.

use acp_agent::{FileStore, Server, Transport, v1};
use acp_remote::{Endpoint, Listener, Token};
use interop_ours::ScenarioAgent;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let state = std::env::args().nth(1);
    let state = state.ok_or("usage: ours-agent STATE_DIR [--listen]")?;
    let info = v1::Implementation::new("ours-agent", "1.0.0");
    let server = Server::new(info, ScenarioAgent);
    let server = match state.as_str() {
        #[cfg(feature = "failover")]
        "--postgres" => {
            let url = std::env::var("ACP_POSTGRES_URL")?;
            let store = acp_postgres::PostgresStore::connect(&url).await?;
            server.store_in(store).share_sessions()
        }
        folder => server.store(FileStore::open(folder)?),
    };
    if std::env::args()
        .nth(2)
        .is_none_or(|flag| flag != "--listen")
    {
        return Ok(server.serve(Transport::stdio()?).await?);
    }
    let token = Token::from_env()?.ok_or("set ACP_TOKEN")?;
    let endpoint = Endpoint::new(token, move |transport, _| server.clone().serve(transport));
    let listener = Listener::bind("127.0.0.1:0").await?;
    println!("{}", listener.url());
    Ok(listener.serve(endpoint).await?)
}
