//! Listing and deleting sessions.

use serde_json::Value;

use super::calls::Call;
use super::connection::Connection;
use super::json::items;
use super::judge::{Judge, fault, quoted};
use super::recent::{Key, Recent};
use crate::Frame;
use crate::transcript::REDACTED;

#[derive(Debug)]
struct Listed {
    /// Where it was first listed.
    line: u64,
    cwd: Option<Key>,
}

#[derive(Debug, Default)]
pub(super) struct Listings {
    listed: Recent<Listed>,
    cursors: Recent<()>,
    /// The response that confirmed each deletion.
    deleted: Recent<Frame>,
    /// The line and the folder of the latest deletion of a session that had been listed.
    latest_deletion: Option<(u64, Option<Key>)>,
    /// The agent's spelling of each folder that it has listed under another name than it was given.
    spellings: Recent<Key>,
}

impl Listings {
    pub(super) fn cwd(&self, session: Key) -> Option<Key> {
        self.listed.get(session)?.cwd
    }

    pub(super) fn was_listed_before(&self, session: Key, line: u64) -> bool {
        self.listed
            .get(session)
            .is_some_and(|listed| listed.line < line)
    }

    pub(super) fn deleted(&mut self, session: Key, response: &Frame) {
        if let Some(listed) = self.listed.remove(session) {
            self.latest_deletion = Some((response.line(), listed.cwd));
        }
        self.deleted.insert(session, response.clone());
    }

    /// A deleted session is in use again, and the agent may store it anew.
    pub(super) fn revived(&mut self, session: Key) {
        self.deleted.remove(session);
    }
}

/// Spellings that differ by a trailing slash, or on Windows by case or slashes, are one folder.
pub(super) fn folder_key(path: &str) -> Key {
    if path.starts_with('/') {
        Key::of(path.trim_end_matches('/'))
    } else {
        Key::of(path.to_lowercase().replace('\\', "/").trim_end_matches('/'))
    }
}

impl Connection {
    pub(super) fn list_sent(&self, judge: &mut Judge<'_>, params: &Value) {
        if let Some(cursor) = params["cursor"].as_str().filter(|_| !self.joined_late)
            && let Some(issued) = self.listings.cursors.contains(Key::of(cursor))
        {
            judge.check("list.cursor-opaque", issued, || {
                fault(format!(
                    "the cursor {} was not received on this connection",
                    quoted(cursor)
                ))
                .at("$.params.cursor")
            });
        }
    }

    pub(super) fn list_answered(&mut self, judge: &mut Judge<'_>, call: &Call, result: &Value) {
        let asked = call.frame.line();
        if let Some(cursor) = result["nextCursor"].as_str() {
            self.listings.cursors.insert(Key::of(cursor), ());
        }
        self.check_keys_private(judge);
        check_order(judge, result);
        if self.sessions.any_children {
            judge.pass("sub.unlisted");
        }
        let filter = call.params["cwd"]
            .as_str()
            .filter(|filter| *filter != REDACTED);
        if let Some((deleted, cwd)) = self.listings.latest_deletion
            && deleted < asked
            && result["nextCursor"].is_null()
            && filter.is_none_or(|filter| Some(folder_key(filter)) == cwd)
        {
            judge.pass("delete.unlisted");
        }
        // An agent may resolve the links in a folder's name, which a session of ours shows.
        for entry in items(&result["sessions"]) {
            let given = entry["sessionId"]
                .as_str()
                .and_then(|id| self.sessions.table.get(Key::of(id))?.cwd);
            if let Some((given, shown)) = given.zip(entry["cwd"].as_str().map(folder_key))
                && given != shown
// A suite resolves its folder itself, but for Windows.
&& (self.follows_version || cfg!(windows))
            {
                self.listings.spellings.insert(given, shown);
            }
        }
        for (index, entry) in items(&result["sessions"]).iter().enumerate() {
            let (Some(id), Some(cwd)) = (entry["sessionId"].as_str(), entry["cwd"].as_str()) else {
                continue;
            };
            let key = Key::of(id);
            let listed = |what: &str| {
                fault(format!("the session {} is listed, {what}", quoted(id)))
                    .at(format!("$.result.sessions[{index}]"))
                    .see(&call.frame)
            };
            if let Some(filter) = filter {
                judge.check(
                    "list.cwd-filter",
                    folder_key(filter) == folder_key(cwd)
                        || self.listings.spellings.get(folder_key(filter))
                            == Some(&folder_key(cwd)),
                    || {
                        listed(&format!("although its `cwd` is {}", quoted(cwd)))
                            .expected(quoted(filter))
                    },
                );
            }
            if self
                .sessions
                .table
                .get(key)
                .is_some_and(|session| session.child.is_some())
            {
                judge.fail("sub.unlisted", listed("although it is a subagent"));
            }
            match self.listings.deleted.get(key) {
                Some(deletion) if deletion.line() < asked => judge.fail(
                    "delete.unlisted",
                    listed("although it was deleted").see(deletion),
                ),
                Some(_) => {}
                None => {
                    self.listings
                        .listed
                        .entry(key, || Listed {
                            line: judge.line(),
                            cwd: None,
                        })
                        .cwd = Some(folder_key(cwd))
                }
            }
        }
    }
}

fn check_order(judge: &mut Judge<'_>, result: &Value) {
    let time = |entry: &Value| entry["updatedAt"].as_str()?.parse::<jiff::Timestamp>().ok();
    let times: Vec<_> = items(&result["sessions"]).iter().filter_map(time).collect();
    if times.first() != times.last() {
        judge.check("list.order", times.is_sorted_by(|a, b| a >= b), || {
            fault("a session is listed ahead of one with a later `updatedAt`")
                .at("$.result.sessions")
        });
    }
}
