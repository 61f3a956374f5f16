//! How to reach the database, and the store's settings.

use std::net::IpAddr;
use std::time::Duration;
use std::{fmt, io};

use deadpool_postgres::Manager;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Config, NoTls};

use crate::database::{Database, describe};
use crate::renewal::Leases;
use crate::store::PostgresStore;
use crate::tables;

/// The settings of a [`PostgresStore`]. Get one from [`PostgresStore::builder`].
#[derive(Clone)]
#[must_use = "nothing happens until `connect` is awaited"]
pub struct Builder {
    url: String,
    lease_time: Duration,
    timeout: Duration,
    pool_size: usize,
    page_size: usize,
    #[cfg(feature = "rustls-0_23")]
    tls: Option<rustls::ClientConfig>,
}

impl PostgresStore {
    /// Connects with the default settings and no TLS. See [`Builder::connect`].
    pub async fn connect(url: impl Into<String>) -> io::Result<Self> {
        Self::builder(url).connect().await
    }

    /// Starts from a `postgres://` URL, or from libpq's `host=… user=…` form.
    pub fn builder(url: impl Into<String>) -> Builder {
        Builder {
            url: url.into(),
            lease_time: Duration::from_secs(15),
            timeout: Duration::from_secs(5),
            pool_size: 8,
            page_size: 100,
            #[cfg(feature = "rustls-0_23")]
            tls: None,
        }
    }
}

impl Builder {
    /// How long the sessions of a process that has died stay closed to others, in place of
    /// 15 seconds. It is kept between 100 ms and a day. A lease is renewed after a third of it.
    pub fn lease_time(mut self, time: Duration) -> Self {
        self.lease_time = time.clamp(Duration::from_millis(100), DAY);
        self
    }

    /// How long a statement is tried, and tried again, before the database counts as out of reach,
    /// in place of 5 seconds. A write gets one more second for each MiB.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(DAY);
        self
    }

    /// The most connections that sessions share, in place of 8. One more renews the leases.
    pub fn pool_size(mut self, connections: usize) -> Self {
        self.pool_size = connections.max(1);
        self
    }

    /// How many sessions a page of `session/list` has, in place of 100. It has at least one.
    pub fn page_size(mut self, sessions: usize) -> Self {
        self.page_size = sessions.max(1);
        self
    }

    /// Requires TLS, unless the URL says `sslmode=disable`. The server's certificate and name are
    /// checked as `config` says, whichever other `sslmode` the URL has.
    #[cfg(feature = "rustls-0_23")]
    pub fn tls(mut self, config: rustls::ClientConfig) -> Self {
        self.tls = Some(config);
        self
    }

    /// Connects, and makes the store's tables if they are missing.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, or a later release made its tables. Without TLS, a host
    /// other than this machine is refused unless the URL says `sslmode=disable`.
    pub async fn connect(self) -> io::Result<PostgresStore> {
        let config = parse(&self.url)?;
        let database = Database::new(self.manager(&config)?, self.pool_size, self.timeout);
        tables::prepare(&database).await?;
        // On a connection of its own, no load on the pool can make a lease run out.
        let renewing = Database::new(self.manager(&config)?, 1, self.timeout);
        let leases = Leases::start(renewing, self.lease_time);
        Ok(PostgresStore::new(database, leases, self.page_size))
    }

    fn manager(&self, config: &Config) -> io::Result<Manager> {
        let mode = config.get_ssl_mode();
        #[cfg(feature = "rustls-0_23")]
        if let Some(tls) = self.tls.clone().filter(|_| mode != SslMode::Disable) {
            let mut config = config.clone();
            config.ssl_mode(SslMode::Require);
            let tls = tokio_postgres_rustls::MakeRustlsConnect::new(tls);
            return Ok(Manager::new(config, tls));
        }
        if mode == SslMode::Disable || (mode == SslMode::Prefer && is_local(config)) {
            return Ok(Manager::new(config.clone(), NoTls));
        }
        Err(invalid(
            "this database needs TLS: call `Builder::tls` (feature `rustls-0_23`), or put \
             `sslmode=disable` in the URL to send conversations in plain text",
        ))
    }
}

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn parse(url: &str) -> io::Result<Config> {
    // The driver lacks these two modes, since it leaves verifying to the TLS library.
    let url = url.trim().replace("sslmode=verify-full", "sslmode=require");
    let url = url.replace("sslmode=verify-ca", "sslmode=require");
    url.parse().map_err(|error| {
        invalid(format!(
            "cannot read the database's URL: {}",
            describe(&error)
        ))
    })
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost")
                || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into())
}

/// The URL is left out, since it may hold a password.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("lease_time", &self.lease_time)
            .field("timeout", &self.timeout)
            .field("pool_size", &self.pool_size)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A manager connects to nothing until it is asked for a connection.
    #[test]
    fn plain_text_is_for_this_machine_unless_it_is_asked_for() {
        for (url, is_allowed) in [
            ("postgres://a@LocalHost/b\r\n", true),
            ("postgresql://a@[::1]:5433/b", true),
            ("host=127.0.0.1 user=a", true),
            ("postgres://a@db.invalid/b?sslmode=disable", true),
            ("postgres://a:secret@db.invalid/b", false),
            ("host=localhost,db.invalid", false),
            ("host=localhost hostaddr=192.0.2.1", false),
            ("postgres://a@localhost/b?sslmode=verify-full", false),
        ] {
            let builder = PostgresStore::builder(url);
            let refusal = builder.manager(&parse(url).unwrap()).err();
            assert_eq!(refusal.is_none(), is_allowed, "{url}");
            assert!(!format!("{builder:?}{refusal:?}").contains("secret"));
        }
    }
}
