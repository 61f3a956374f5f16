//! Lists an owner's sessions in the order that they had when the walk began.
//!
//! The cursor holds the time of the walk's first session. One that has been written since then
//! takes its place from its last record before that time, so it is neither missed nor repeated,
//! whichever server is asked for the next page.

use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use acp_agent::store::StoreError;
use acp_agent::v1;
use tokio_postgres::types::Type;

use crate::database::Database;
use crate::tables::{cwd_key, owner_key};

const PAGE: &str = "
(
    SELECT info, updated_at, updated_at AS place, number FROM acp_sessions
    WHERE owner_hash = sha256($1) AND ($2 IS NULL OR cwd_hash = sha256($2)) AND length > 0
        AND (updated_at, number) < ($4, $5)
    ORDER BY updated_at DESC, number DESC LIMIT $6
) UNION ALL (
    SELECT info, updated_at, place, number FROM acp_sessions, LATERAL (
        SELECT written_at AS place FROM acp_records WHERE session = number AND written_at <= $3
        ORDER BY position DESC LIMIT 1
    ) AS earlier
    WHERE owner_hash = sha256($1) AND ($2 IS NULL OR cwd_hash = sha256($2))
        AND updated_at > $3 AND (place, number) < ($4, $5)
)
ORDER BY place DESC, number DESC LIMIT $6";

/// The start of the year 9999, in microseconds.
const END_OF_TIME: u64 = 253_370_764_800_000_000;

pub(crate) async fn page(
    database: &Database,
    owner: Option<&str>,
    request: &v1::ListSessionsRequest,
    page_size: usize,
) -> Result<v1::ListSessionsResponse, StoreError> {
    let cursor = request.cursor.as_deref().map(parse);
    let cursor = cursor
        .map(|it| it.ok_or(StoreError::BadCursor))
        .transpose()?;
    let [began, place, number] = cursor.unwrap_or([END_OF_TIME; 3]);
    let time = |micros| UNIX_EPOCH + Duration::from_micros(micros);
    let limit = i64::try_from(page_size).map_or(i64::MAX, |size| size.saturating_add(1));
    let values = [
        (&owner_key(owner) as _, Type::BYTEA),
        (&request.cwd.as_deref().map(cwd_key) as _, Type::BYTEA),
        (&time(began) as _, Type::TIMESTAMPTZ),
        (&time(place) as _, Type::TIMESTAMPTZ),
        (&number.cast_signed() as _, Type::INT8),
        (&limit as _, Type::INT8),
    ];
    let rows = database.run(PAGE, &values).await?;

    let mut sessions = Vec::new();
    for row in rows.iter().take(page_size) {
        let mut info: v1::SessionInfo =
            serde_json::from_str(row.get(0)).map_err(io::Error::from)?;
        info.updated_at = Some(humantime::format_rfc3339_millis(row.get(1)).to_string());
        sessions.push(info);
    }
    let mut response = v1::ListSessionsResponse::new(sessions);
    if rows.len() > page_size {
        let last = &rows[page_size - 1];
        let began = cursor.map_or(micros(rows[0].get(2)), |_| began);
        let (place, number) = (micros(last.get(2)), last.get::<_, i64>(3));
        response.next_cursor = Some(format!("{began}.{place}.{number}"));
    }
    Ok(response)
}

fn micros(time: SystemTime) -> u64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    u64::try_from(since.as_micros()).unwrap_or(END_OF_TIME)
}

fn parse(cursor: &str) -> Option<[u64; 3]> {
    let number = |part: &str| part.parse().ok().filter(|it| *it < END_OF_TIME);
    let numbers: Option<Vec<u64>> = cursor.splitn(3, '.').map(number).collect();
    numbers?.try_into().ok()
}
