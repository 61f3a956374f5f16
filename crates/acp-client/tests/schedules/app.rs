//! A client that is slow at random, answers questions at random, and checks what it is given.

use std::sync::Mutex;

use acp_client::v1::*;
use acp_client::{Client, Context, RpcError, async_trait};
use fastrand::Rng;

use crate::agent::numbers;
use crate::ledger::Ledger;
use crate::weather::Clock;

pub(crate) struct App {
    pub(crate) rng: Mutex<Rng>,
    pub(crate) clock: Clock,
    pub(crate) ledger: Ledger,
}

impl App {
    async fn dawdle(&self) -> Rng {
        let mut rng = self.rng.lock().unwrap().fork();
        self.clock.dawdle(&mut rng).await;
        rng
    }
}

#[async_trait]
impl Client for App {
    async fn session_update(&self, _: Context, note: SessionNotification) {
        self.dawdle().await;
        let Some(text) = note.update.agent_text() else {
            return;
        };
        let [turn, number] = numbers(text)[..] else {
            unreachable!()
        };
        let (expected, returned) = self.ledger.turn(turn, |record| {
            record.heard += 1;
            (record.heard as u64 - 1, record.returned)
        });
        if number != expected {
            self.ledger
                .fault(format!("turn {turn}: chunk {number} came out of order"));
        }
        if returned {
            self.ledger
                .fault(format!("turn {turn}: a chunk followed the call's return"));
        }
    }

    async fn request_permission(
        &self,
        _: Context,
        request: RequestPermissionRequest,
    ) -> Result<RequestPermissionResponse, RpcError> {
        let option =
            |kind| RequestPermissionResponse::selected(&request.option(kind).unwrap().option_id);
        match self.dawdle().await.u8(..6) {
            0 => Ok(option(PermissionOptionKind::RejectOnce)),
            1 => Ok(RequestPermissionResponse::cancelled()),
            2 => Err(RpcError::internal("On purpose.")),
            _ => {
                self.ledger
                    .lock()
                    .allowed
                    .insert(request.tool_call.tool_call_id.clone());
                Ok(option(PermissionOptionKind::AllowOnce))
            }
        }
    }
}
