//! The agent's requests for input: a form to fill in, or a page to visit.

use acp_client::v1::{self, CreateElicitationResponse as Response};

use crate::form;
use crate::host::Host;
use crate::keyboard::Dialog;
use crate::screen::{ACCENT, PLAIN, WARY};

pub(crate) async fn ask(host: &Host, request: &v1::CreateElicitationRequest) -> Response {
    let dialog = host.keyboard.dialog().await;
    let heading = format!("{} asks:", host.asker(request.session_id()));
    host.screen.line(WARY.bold(), heading);
    host.screen.block(PLAIN, "  ", &request.message);
    let response = match &request.mode {
        v1::ElicitationMode::Form(mode) => form::fill(&dialog, &mode.requested_schema).await,
        v1::ElicitationMode::Url(mode) => visit(&dialog, &mode.url).await,
        _ => None,
    };
    response.unwrap_or_else(Response::cancel)
}

/// The user opens the page, so it is never fetched from here.
async fn visit(dialog: &Dialog<'_>, url: &str) -> Option<Response> {
    dialog.screen.line(ACCENT, format!("  {url}"));
    let host = url
        .strip_prefix("https://")
        .and_then(|rest| rest.split('/').next());
    let is_odd = |host: &str| !host.is_ascii() || host.contains('@') || host.contains("xn--");
    if host.is_none_or(is_odd) {
        let warning = "  Take care: this address is not HTTPS, or may imitate another.";
        dialog.screen.line(WARY, warning);
    }
    Some(match dialog.confirm("Will you open it?").await? {
        true => Response::accept(),
        false => Response::decline(),
    })
}
