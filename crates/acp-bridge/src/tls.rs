//! TLS for both commands, or the error that says how to get it.

use std::io;
use std::path::Path;

use acp_remote::{Listener, Remote};

#[cfg(feature = "tls")]
pub(crate) fn trust_system_roots(remote: Remote) -> io::Result<Remote> {
    remote.tls_with_system_roots(provider())
}

#[cfg(feature = "tls")]
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is light"
)]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[cfg(feature = "tls")]
pub(crate) async fn bind(address: &str, chain: &Path, key: &Path) -> io::Result<Listener> {
    use pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem};

    let unreadable = |path: &Path, error: pem::Error| {
        io::Error::other(format!("cannot read {} as PEM: {error}", path.display()))
    };
    let certificates = CertificateDer::pem_file_iter(chain)
        .and_then(Iterator::collect)
        .map_err(|error| unreadable(chain, error))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    let config = rustls::ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|config| {
            config
                .with_no_client_auth()
                .with_single_cert(certificates, key)
        })
        .map_err(|error| io::Error::other(format!("cannot use {}: {error}", chain.display())))?;
    Listener::bind_tls(address, config).await
}

#[cfg(not(feature = "tls"))]
pub(crate) fn trust_system_roots(_: Remote) -> io::Result<Remote> {
    Err(missing())
}

#[cfg(not(feature = "tls"))]
pub(crate) async fn bind(_: &str, _: &Path, _: &Path) -> io::Result<Listener> {
    Err(missing())
}

#[cfg(not(feature = "tls"))]
fn missing() -> io::Error {
    io::Error::other("this build has no TLS; build acp-bridge with the feature `tls`")
}
