//! What the agent talks to.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use acp_client::{Client, Context, RpcError, async_trait, v1};

use crate::args::Args;
use crate::keyboard::Keyboard;
use crate::permission::{self, Policy};
use crate::screen::Screen;
use crate::view::View;

pub(crate) struct Host {
    pub(crate) screen: Arc<Screen>,
    pub(crate) keyboard: Keyboard,
    pub(crate) policy: Policy,
    /// With `--prompt`, stdout is the answer to that prompt and nothing older.
    shows_history: bool,
    view: Mutex<View>,
}

impl Host {
    pub(crate) fn new(args: &Args, screen: Arc<Screen>) -> Self {
        Self {
            keyboard: Keyboard::new(screen.clone()),
            policy: Policy::of(args),
            shows_history: args.prompt.is_none(),
            view: Mutex::new(View::new(screen.clone())),
            screen,
        }
    }

    pub(crate) fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Client for Host {
    async fn session_update(&self, cx: Context, update: v1::SessionNotification) {
        if cx.is_repeat() || cx.is_replay() && !self.shows_history {
            self.view().remember(update);
            return;
        }
        self.view().show(&cx, update);
        if self.screen.is_behind() {
            self.screen.flush().await;
        }
    }

    async fn request_permission(
        &self,
        cx: Context,
        request: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError> {
        Ok(permission::decide(self, &cx, &request).await)
    }
}

/// Who is asking, for a question's first line.
pub(crate) fn asker(host: &Host, cx: &Context) -> String {
    let agent = cx.agent().and_then(|agent| agent.name());
    let agent = agent.unwrap_or_else(|| "The agent".into());
    match cx.session_id().filter(|_| cx.parent_id().is_some()) {
        Some(id) => format!("{agent}'s subagent {}", host.view().subagent_name(id)),
        None => agent,
    }
}
