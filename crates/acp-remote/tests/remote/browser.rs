//! A page in a real browser.

use std::process::Stdio;

use acp_remote::Endpoint;
use axum::response::Html;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::agent;
use crate::rig::{TOKEN, listen, soon, token};

/// Serves the page on a port of its own. Gives its origin, and what the page reports.
async fn site() -> (String, mpsc::UnboundedReceiver<String>) {
    let (sender, reports) = mpsc::unbounded_channel();
    let report = move |text: String| async move { sender.send(text).unwrap() };
    let page = get(Html(include_str!("browser.html"))).post(report);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/", page)).into_future());
    (origin, reports)
}

#[tokio::test]
#[ignore = "needs Chromium, as `chromium` or in CHROMIUM"]
async fn a_page_connects_with_a_token_and_one_from_another_origin_cannot() {
    let (listed, other) = (site().await, site().await);
    let endpoint = Endpoint::new(token(), |transport, _| agent::server().serve(transport));
    let address = listen(&endpoint.allow_origin(&listed.0)).await;

    for ((origin, mut reports), expected) in [
        (listed, "script script refused 401"),
        (other, "refused refused refused refused"),
    ] {
        let profile = tempfile::tempdir().unwrap();
        let program = std::env::var_os("CHROMIUM").unwrap_or("chromium".into());
        let mut browser = tokio::process::Command::new(program)
            .args([
                "--headless",
                "--no-sandbox",
                "--no-proxy-server",
                "--remote-debugging-port=0",
            ])
            .args([
                "--disable-background-networking",
                "--disable-component-update",
            ])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .arg(format!("{origin}/#address={address}&token={TOKEN}"))
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .expect("Chromium starts");
        assert_eq!(soon(reports.recv()).await.unwrap(), expected);
        browser.kill().await.unwrap();
    }
}
