//! TLS with the caller's provider and roots.

use std::time::Duration;

use acp_postgres::PostgresStore;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};

use crate::agent::Client;
use crate::database::{Database, variable};

fn trusting(roots: RootCertStore) -> ClientConfig {
    #[allow(deprecated, reason = "ring builds with only a C compiler")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().unwrap();
    config.with_root_certificates(roots).with_no_client_auth()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_connection_is_encrypted_and_an_unknown_certificate_is_refused() {
    let database = Database::empty().await;
    let url = format!("{}&sslmode=verify-full&application_name=tls", database.url);
    let mut roots = RootCertStore::empty();
    let store = PostgresStore::builder(url).timeout(Duration::from_secs(3));
    let refusal = store.clone().tls(trusting(roots.clone())).connect().await;
    assert!(refusal.unwrap_err().to_string().contains("UnknownIssuer"));

    let authority = CertificateDer::from_pem_file(variable("ACP_POSTGRES_CA"));
    roots.add(authority.unwrap()).unwrap();
    let mut client = Client::of(store.tls(trusting(roots)).connect().await.unwrap()).await;
    let session = client.new_session().await;
    assert_eq!(client.turn(&session, "a").await.unwrap(), "[a]");
    let all = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name = 'tls' AND usename IS NOT NULL";
    assert!(database.run(all).await[0].get::<_, bool>(0));
}
