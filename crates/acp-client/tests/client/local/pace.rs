//! Large answers are built only as fast as the agent reads them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use acp_client::{Connector, Context, FileSystem, RpcError, Transport, async_trait, v1};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::script::{info, setup};

#[derive(Default)]
struct CountsReads(AtomicUsize);

#[async_trait]
impl FileSystem for CountsReads {
    async fn read_text_file(
        &self,
        _: Context,
        _: v1::ReadTextFileRequest,
    ) -> Result<v1::ReadTextFileResponse, RpcError> {
        tokio::task::yield_now().await;
        self.0.fetch_add(1, SeqCst);
        Ok(v1::ReadTextFileResponse::new("x".repeat(200_000)))
    }

    async fn write_text_file(
        &self,
        _: Context,
        _: v1::WriteTextFileRequest,
    ) -> Result<v1::WriteTextFileResponse, RpcError> {
        unreachable!("nothing is written")
    }
}

#[tokio::test(start_paused = true)]
async fn reads_that_are_sent_at_once_wait_their_turn_and_are_all_answered() {
    let (near, far) = tokio::io::duplex(64 << 10);
    let ((input, output), (from_client, mut to_client)) =
        (tokio::io::split(near), tokio::io::split(far));
    let mut from_client = BufReader::new(from_client).lines();
    let files = Arc::new(CountsReads::default());
    let (client, _events) = acp_client::events();
    let connector = Connector::new(info(), client).file_system(files.clone());
    let open = async {
        let agent = connector.connect(Transport::io(input, output)).await;
        agent.unwrap().new_session(setup()).await.unwrap()
    };
    let play = async {
        for result in [json!({"protocolVersion": 1}), json!({"sessionId": "s"})] {
            let line = from_client.next_line().await.unwrap().unwrap();
            let request: serde_json::Value = line.parse().unwrap();
            let answer = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
            to_client
                .write_all(format!("{answer}\n").as_bytes())
                .await
                .unwrap();
        }
    };
    let _session = tokio::join!(open, play);

    let params = json!({"sessionId": "s", "path": "/work/f"});
    let read =
        |id| json!({"jsonrpc": "2.0", "id": id, "method": "fs/read_text_file", "params": params});
    let reads: String = (0..60).map(|id| format!("{}\n", read(id))).collect();
    to_client.write_all(reads.as_bytes()).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    // Eight hold a place, one is queued and one is being written.
    assert_eq!(files.0.load(SeqCst), 10);
    for _ in 0..60 {
        assert!(from_client.next_line().await.unwrap().unwrap().len() > 200_000);
    }
}
