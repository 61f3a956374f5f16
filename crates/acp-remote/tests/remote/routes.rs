//! TLS, and proxies from the environment.

use std::io::ErrorKind;

use acp_remote::{Endpoint, Remote};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::agent;
use crate::rig::*;

fn endpoint() -> Endpoint {
    Endpoint::new(token(), |transport, _| agent::server().serve(transport))
}

#[cfg(feature = "rustls-0_23")]
#[tokio::test]
async fn tls_serves_both_profiles_and_an_unknown_certificate_is_refused() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use acp_remote::rustls::{ClientConfig, RootCertStore, ServerConfig};

    #[allow(deprecated, reason = "ring builds anywhere, and a test needs no more")]
    let provider = || Arc::new(acp_remote::rustls::crypto::ring::default_provider());
    let certify = || rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let (ours, another) = (certify(), certify());
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![ours.cert.der().clone()],
            ours.signing_key.serialize_der().try_into().unwrap(),
        );
    let listener = acp_remote::Listener::bind_tls("127.0.0.1:0", config.unwrap())
        .await
        .unwrap();
    let url = listener.url();
    let was_h2 = Arc::new(AtomicBool::new(false));
    let seen = was_h2.clone();
    let authenticator = move |credentials: acp_remote::Credentials| {
        seen.store(
            credentials.request().version == http::Version::HTTP_2,
            Relaxed,
        );
        authenticate(credentials)
    };
    let handler = |transport, _| agent::server().serve(transport);
    tokio::spawn(listener.serve(Endpoint::with_authenticator(authenticator, handler)));

    let trusting = |certificate: &rcgen::Certificate| {
        let mut roots = RootCertStore::empty();
        roots.add(certificate.der().clone()).unwrap();
        ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth()
    };
    for url in [url.replace("https", "wss"), url] {
        let remote = Remote::new(&url).unwrap().token(token());
        assert_eq!(refusal(&remote).await.kind(), ErrorKind::InvalidInput);
        let error = refusal(&remote.clone().tls(trusting(&another.cert))).await;
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains("certificate")
        );
        agent::complete_a_turn(remote.tls(trusting(&ours.cert))).await;
        assert_eq!(was_h2.load(Relaxed), url.starts_with("https"));
    }
}

/// A process cannot safely change its own environment, so this test runs itself as the client.
/// The name `agent.invalid` is never looked up: only the test's own proxy sees it.
#[tokio::test]
async fn the_proxy_of_the_environment_is_used_but_never_for_loopback() {
    if let Ok(direct) = std::env::var("ACP_TEST_DIRECT") {
        for scheme in ["ws", "http"] {
            let far = Remote::new(&format!("{scheme}://agent.invalid/acp"))
                .unwrap()
                .token(token());
            assert_eq!(
                refusal(&far).await.kind(),
                ErrorKind::InvalidInput,
                "plain text"
            );
            agent::complete_a_turn(far.allow_plain_text()).await;
            let near = Remote::new(&format!("{scheme}://{direct}/acp")).unwrap();
            agent::complete_a_turn(near.token(token())).await;
        }
        return;
    }
    let server = listen(&endpoint()).await;
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = tokio::process::Command::new(std::env::current_exe().unwrap());
    client
        .arg("the_proxy_of_the_environment")
        .kill_on_drop(true);
    for name in ["no_proxy", "NO_PROXY", "http_proxy", "REQUEST_METHOD"] {
        client.env_remove(name);
    }
    client.env(
        "HTTP_PROXY",
        format!("http://ann:pw@{}", proxy.local_addr().unwrap()),
    );
    client.env("ACP_TEST_DIRECT", server.to_string());

    let mut tunnels = 0;
    let tunnel = async {
        loop {
            let mut near = BufReader::new(proxy.accept().await.unwrap().0);
            let mut head = String::new();
            while near.read_line(&mut head).await.unwrap() > 2 {}
            assert!(
                head.starts_with("CONNECT agent.invalid:80 ") && head.contains("YW5uOnB3"),
                "{head}"
            );
            assert!(!head.contains(TOKEN));
            tunnels += 1;
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut far = TcpStream::connect(server).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    };
    let output = tokio::select! {
        output = soon(client.output()) => output.unwrap(),
        () = tunnel => unreachable!(),
    };
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stdout)
    );
    assert!(tunnels >= 2);
}
