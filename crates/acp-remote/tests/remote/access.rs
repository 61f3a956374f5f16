//! Who gets in.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use acp_remote::http::{HeaderName, HeaderValue};
use acp_remote::{Credentials, Denied, Endpoint, Limits, LinkEvent, Listener, Remote, Token, User};

use crate::agent;
use crate::network::{Network, Plan, Weather};
use crate::raw::{self, BEARER, EVENTS, Http, JSON, Socket};
use crate::rig::*;

fn as_user(remote: Remote, name: &str) -> Remote {
    remote.token(Token::new(&format!("user:{name}")).unwrap())
}

#[tokio::test]
async fn only_the_token_opens_an_endpoint() {
    let endpoint = Endpoint::new(token(), |transport, _| agent::server().serve(transport));
    let address = listen(&endpoint).await;
    for wrong in [
        "",
        "Bearer ",
        "Bearer open-sesam",
        "Bearer open-sesame2",
        "Basic open-sesame",
    ] {
        let wrong = ("authorization", wrong);
        assert_eq!(Socket::open(address, &[wrong]).await.err(), Some(401));
        for method in ["POST", "GET", "DELETE"] {
            let response = raw::send(address, method, &[wrong, JSON, EVENTS], initialize()).await;
            assert_eq!(response.status(), 401);
        }
    }
    Socket::open(address, &[("authorization", "bearer open-sesame")])
        .await
        .unwrap();
}

#[tokio::test]
async fn a_token_travels_in_a_header_or_a_subprotocol_and_never_in_the_url() {
    let rig = Rig::new(Limits::default()).await;
    let protocols = ("sec-websocket-protocol", "acp.bearer.user%3Aann, acp.v1");
    let socket = Socket::open(rig.address, &[protocols]).await.unwrap();
    assert_eq!(socket.1["sec-websocket-protocol"], "acp.v1");

    let remote = Remote::new(&format!("ws://{}/acp?token={TOKEN}", rig.address)).unwrap();
    let error = refusal(&remote).await;
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
    assert!(!format!("{error} {:?} {:?}", remote.token(token()), token()).contains(TOKEN));
    let error = Remote::new(&format!("ws://ann:{TOKEN}@localhost/acp")).unwrap_err();
    assert!(!error.to_string().contains(TOKEN));
}

#[tokio::test]
async fn an_apps_own_header_reaches_the_authenticator() {
    for profile in Profile::ALL {
        let authenticator = |credentials: Credentials| {
            let is_named = credentials.request().headers.contains_key("x-tenant");
            std::future::ready(is_named.then(User::default).ok_or(Denied::Forbidden))
        };
        let mut rig = Rig::with(authenticator, |endpoint| endpoint).await;
        let name = HeaderName::from_static("x-tenant");
        let remote = profile.remote(rig.address);
        let remote = remote.header(name, HeaderValue::from_static("acme"));
        let _ends = rig.connect(&remote).await;
    }
}

#[tokio::test]
async fn a_connection_id_serves_only_the_user_who_opened_it() {
    let mut rig = Rig::new(Limits::default()).await;
    let (http, mut agent) = Http::open(&mut rig).await;
    let named = ("acp-connection-id", &*http.id);
    for method in ["POST", "GET", "DELETE"] {
        let response = raw::send(rig.address, method, &[named, JSON, EVENTS], "{}").await;
        assert_eq!(response.status(), 401);
        let other = [named, JSON, EVENTS, ("authorization", "Bearer user:bob")];
        assert_eq!(
            raw::send(rig.address, method, &other, "{}").await.status(),
            404
        );
    }
    http.post(&mut agent, update("s", 1)).await;
}

#[tokio::test]
async fn only_listed_origins_get_in_and_they_need_the_token() {
    let listed = ["HTTPS://App.example:443/", "null", "file://"];
    let rig = Rig::with(authenticate, |it| {
        listed.iter().fold(it, Endpoint::allow_origin)
    })
    .await;
    for origin in ["https://app.example", "null", "file://"] {
        let origin = ("origin", origin);
        Socket::open(rig.address, &[origin, BEARER]).await.unwrap();
        assert_eq!(Socket::open(rig.address, &[origin]).await.err(), Some(401));
        let preflight = raw::send(rig.address, "OPTIONS", &[origin], "").await;
        assert_eq!(preflight.headers()["access-control-allow-origin"], origin.1);
    }
    for origin in [
        "https://app.example.net",
        "http://app.example",
        "https://app.example:444",
        "",
    ] {
        let headers = [("origin", origin), BEARER, JSON];
        assert_eq!(Socket::open(rig.address, &headers).await.err(), Some(403));
        assert_eq!(
            raw::send(rig.address, "POST", &headers, initialize())
                .await
                .status(),
            403
        );
    }
}

#[tokio::test]
async fn a_refused_token_is_not_retried() {
    for profile in Profile::ALL {
        let (revoked, refusals) = (
            Arc::new(AtomicBool::new(false)),
            Arc::new(AtomicUsize::new(0)),
        );
        let shared = (revoked.clone(), refusals.clone());
        let authenticator = move |_| {
            let revoked = shared.0.load(Relaxed);
            shared.1.fetch_add(revoked.into(), Relaxed);
            async move {
                if revoked {
                    Err(Denied::Unauthorized)
                } else {
                    Ok(User::default())
                }
            }
        };
        let mut rig = Rig::with(authenticator, |endpoint| endpoint).await;
        let network = Network::to(rig.address, Plan::default()).await;
        let (remote, mut events) = watched(profile.remote(network.address));
        let (mut client, _agent) = rig.connect(&remote).await;
        network.set(Weather::Down);
        soon(events.recv()).await;
        revoked.store(true, Relaxed);
        network.set(Weather::Fine);
        assert_eq!(
            client.line().await.unwrap_err().kind(),
            ErrorKind::PermissionDenied
        );
        // Over HTTP, a POST may have been under way beside the one dial.
        assert!(refusals.swap(0, Relaxed) <= 2);
        assert_eq!(refusal(&remote).await.kind(), ErrorKind::PermissionDenied);
        assert_eq!(refusals.load(Relaxed), 1);
    }
}

#[tokio::test]
async fn the_app_ends_all_connections_of_one_user() {
    let mut rig = Rig::new(Limits::default()).await;
    let bob = as_user(Profile::WebSocket.remote(rig.address), "bob");
    let (mut bob, mut bobs_agent) = rig.connect(&bob).await;
    let mut ends = Vec::new();
    for remote in Profile::every(rig.address) {
        ends.push(rig.connect(&as_user(remote, "ann")).await);
    }
    assert_eq!(rig.endpoint.disconnect(&User::named("ann")), 6);
    for (mut client, mut agent) in ends {
        assert_eq!(
            agent.line().await.unwrap_err().kind(),
            ErrorKind::PermissionDenied
        );
        client.line().await.unwrap_err();
    }
    bob.chat(&mut bobs_agent).await;
}

#[tokio::test]
async fn a_connection_stops_when_its_credentials_expire_unless_they_are_renewed() {
    let until = SystemTime::now() + Duration::from_secs(5);
    let authenticator = move |credentials: Credentials| async move {
        let user = User::default();
        Ok(if credentials.token() == Some(TOKEN) {
            user.until(until)
        } else {
            user
        })
    };
    let mut rig = Rig::with(authenticator, |endpoint| endpoint).await;
    let (mut plain, _agent) = Socket::initialized(&mut rig, &[BEARER]).await;
    let mut trials = Vec::new();
    for profile in Profile::ALL {
        let remote = profile.remote(rig.address);
        let renew = move || match SystemTime::now() < until - Duration::from_millis(100) {
            true => token(),
            false => Token::generate(),
        };
        let (renewing, events) = watched(remote.clone().token_with(renew));
        trials.push((
            rig.connect(&remote).await,
            rig.connect(&renewing).await,
            events,
        ));
    }
    assert_eq!(
        plain.closed().await,
        (4401, "the credentials have expired".into())
    );
    for ((mut expired, _), (mut renewed, mut agent), mut events) in trials {
        assert_eq!(
            expired.line().await.unwrap_err().kind(),
            ErrorKind::PermissionDenied
        );
        assert!(matches!(
            soon(events.recv()).await,
            Some(LinkEvent::Down { .. })
        ));
        renewed.chat(&mut agent).await;
    }
}

#[tokio::test]
async fn an_endpoint_mounts_in_an_axum_app() {
    let endpoint = Endpoint::with_authenticator(authenticate, |transport, user: User| {
        assert_eq!(user.name(), Some("ann"));
        agent::server().serve(transport)
    });
    let app = axum::Router::new().route_service("/acp", endpoint);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    for remote in [Profile::WebSocket, Profile::Http1].map(|it| it.remote(address)) {
        agent::complete_a_turn(as_user(remote, "ann")).await;
    }
}

#[tokio::test]
async fn a_listener_refuses_plain_text_off_loopback() {
    let error = Listener::bind("0.0.0.0:0").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn tokens_and_urls_are_read_as_people_save_them() {
    assert_eq!(Token::new("\u{feff}secret\r\n").unwrap().reveal(), "secret");
    for bad in ["", " \n", "two words", "é"] {
        Token::new(bad).unwrap_err();
    }
    assert!(Remote::new(" WSS://Example.org/acp\r\n").unwrap().is_tls());
    assert!(!Remote::new("ws://[::1]").unwrap().is_tls());
    for bad in [
        "",
        "localhost:7000",
        "ftp://localhost",
        "ws://:1/",
        "ws://localhost:99999/",
    ] {
        assert_eq!(
            Remote::new(bad).unwrap_err().kind(),
            ErrorKind::InvalidInput,
            "{bad}"
        );
    }
}
