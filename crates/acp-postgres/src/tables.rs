//! The store's tables and their version.

use std::io;

use crate::database::{Database, Failure};

const VERSION: i32 = 1;

/// Owners, ids and folders may be of any length and hold a NUL, so they are looked up by hash.
/// A session's `number` is never used again, and its `fence` grows whenever its lease changes hands.
/// The lock lets several servers start at once on an empty database.
const CREATE: &str = "
DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('acp-postgres'));
    CREATE TABLE IF NOT EXISTS acp_version (version integer NOT NULL);
    IF EXISTS (SELECT FROM acp_version) THEN RETURN; END IF;
    CREATE TABLE acp_sessions (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        owner text,
        owner_hash bytea NOT NULL,
        id_hash bytea NOT NULL,
        cwd_hash bytea,
        info text,
        length bigint NOT NULL DEFAULT 0,
        updated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
        fence bigint NOT NULL DEFAULT 1,
        claim bigint NOT NULL,
        leased_until timestamptz NOT NULL,
        UNIQUE (owner_hash, id_hash)
    ) WITH (fillfactor = 70);
    CREATE INDEX ON acp_sessions (owner_hash, updated_at, number);
    CREATE TABLE acp_records (
        session bigint NOT NULL REFERENCES acp_sessions ON DELETE CASCADE,
        position bigint NOT NULL,
        written_at timestamptz NOT NULL,
        bytes bytea NOT NULL,
        PRIMARY KEY (session, position)
    );
    INSERT INTO acp_version VALUES (1);
END $$";

/// Makes the tables only if they are missing, so that a role which may not can still use them.
pub(crate) async fn prepare(database: &Database) -> io::Result<()> {
    let version = async {
        let exists = "SELECT WHERE to_regclass('acp_version') IS NOT NULL";
        if database.run(exists, &[]).await?.is_empty() {
            database.run(CREATE, &[]).await?;
        }
        database.run("SELECT version FROM acp_version", &[]).await
    };
    let rows = version.await.map_err(|failure: Failure| {
        io::Error::other(format!(
            "cannot keep sessions in PostgreSQL: {}",
            failure.cause()
        ))
    })?;
    match rows.first().and_then(|row| row.try_get(0).ok()) {
        Some(VERSION) => Ok(()),
        Some(other) => Err(io::Error::other(format!(
            "the database's session tables are of version {other}, not {VERSION}; update the agent"
        ))),
        None => Err(io::Error::other("the table `acp_version` holds no version")),
    }
}

/// What is hashed for an owner. The default user differs from one whose name is empty.
pub(crate) fn owner_key(owner: Option<&str>) -> Vec<u8> {
    owner.map_or_else(Vec::new, |name| format!("user {name}").into_bytes())
}

/// What is hashed for a folder. It is the same for paths that compare equal, like `/a` and `/a/`.
pub(crate) fn cwd_key(cwd: &std::path::Path) -> Vec<u8> {
    let cwd = std::path::PathBuf::from_iter(cwd.components());
    cwd.into_os_string().into_encoded_bytes()
}
