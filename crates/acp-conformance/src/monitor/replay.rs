//! What `session/resume` sends in version 2: history, its marker, a state, and then the result.

use serde_json::Value;

use super::calls::Call;
use super::connection::Connection;
use super::judge::{Judge, fault};
use super::recent::Key;
use super::refusal::{INVALID_PARAMS, Refusal};
use super::session::Standing;
use crate::Frame;

/// An open `session/resume`.
#[derive(Debug)]
pub(super) struct Resume {
    request: Frame,
    replays: bool,
    /// Whether live updates from before the request may still arrive.
    was_active: bool,
    /// Whether another resume of the session is open, so that no update can be assigned to either.
    overlaps: bool,
    marker: Option<Frame>,
    first_state: Option<Frame>,
    last_state: u64,
    last_history: u64,
    /// A message where history has no place: behind the marker, or in a resume with no cursor.
    misplaced: Option<Frame>,
    /// The children that the replay has announced, and that have no marker yet.
    unmarked: Vec<Key>,
}

impl Connection {
    pub(super) fn resume_sent(&mut self, judge: &mut Judge<'_>, call: &mut Call, key: Key) {
        let cursor = &call.params["replayFrom"];
        let replays = !cursor.is_null();
        if replays && cursor["type"] != "start" {
            let why = "with a cursor of an unknown type";
            call.refusals
                .push(Refusal::new("resume.bad-cursor", INVALID_PARAMS, why));
        }
        let session = self.sessions.entry(key);
        if session.standing == Standing::Deleted {
            call.refusals.push(Refusal::deleted());
        }
        if replays {
            judge.check("replay.one-at-a-time", session.open_loads <= 1, || {
                fault("a replay is asked for while another of that session is open")
            });
        }
        session.is_silent = false;
        session.resume = Some(Box::new(Resume {
            request: call.frame.clone(),
            replays,
            was_active: session.standing == Standing::Active,
            overlaps: session.open_loads + session.open_resumes > 1 || call.ought_to_fail(),
            marker: None,
            first_state: None,
            last_state: 0,
            last_history: 0,
            misplaced: None,
            unmarked: Vec::new(),
        }));
    }

    fn resume_of(&mut self, key: Key) -> Option<&mut Resume> {
        let root = self.sessions.root_key(key);
        self.sessions.table.get_mut(root)?.resume.as_deref_mut()
    }

    /// Sees each message. If it is being replayed, returns the line that asked for that.
    pub(super) fn history_sent(
        &mut self,
        judge: &Judge<'_>,
        key: Key,
        from_user: bool,
    ) -> Option<u64> {
        let is_root = self.sessions.root_key(key) == key;
        let is_working = self.sessions.entry(key).work.is_running();
        let resume = self.resume_of(key).filter(|resume| !resume.overlaps)?;
        if resume.was_active && is_working {
            return None;
        }
        if resume.replays && resume.marker.is_none() {
            resume.last_history = if is_root {
                judge.line()
            } else {
                resume.last_history
            };
            return Some(resume.request.line());
        }
        // An agent may greet a session once its replay is over.
        if is_root && (from_user || !resume.replays) {
            resume.misplaced.get_or_insert_with(|| judge.frame.clone());
        }
        None
    }

    /// Sees each state of an ordinary session. Returns whether it may be the one that a resume owes.
    pub(super) fn snapshot_reported(&mut self, judge: &Judge<'_>, key: Key) -> bool {
        let Some(resume) = self.resume_of(key) else {
            return false;
        };
        resume
            .first_state
            .get_or_insert_with(|| judge.frame.clone());
        resume.last_state = judge.line();
        !resume.was_active
    }

    pub(super) fn child_replayed(&mut self, parent: Key, child: Key, is_first: bool) {
        if let Some(resume) = self.resume_of(parent)
            && is_first
            && resume.replays
            && resume.marker.is_none()
        {
            resume.unmarked.push(child);
        }
    }

    /// The line of the open resume that `key` is part of.
    pub(super) fn resumed_on(&mut self, key: Key) -> Option<u64> {
        Some(self.resume_of(key)?.request.line())
    }

    pub(super) fn marker_sent(&mut self, judge: &mut Judge<'_>, key: Key) {
        let is_root = self.sessions.root_key(key) == key;
        let is_late = self.sessions.root(key).is_some_and(|root| root.owes_marker);
        let joined_late = self.joined_late;
        match self.resume_of(key) {
            Some(resume) if resume.overlaps => {}
            Some(resume) if resume.replays && !is_root => {
                resume.unmarked.retain(|child| *child != key);
                judge.pass("sub.replay-complete");
            }
            Some(resume) if resume.replays => {
                if let Some(first) = resume.marker.replace(judge.frame.clone()) {
                    judge.fail(
                        "replay.complete",
                        fault("one replay has a second marker").see(&first),
                    );
                }
            }
            None if is_late || joined_late => {}
            _ => judge.fail(
                "replay.no-stray-marker",
                fault("`replay_complete` is sent, but no replay was asked for")
                    .at("$.params.update.sessionUpdate"),
            ),
        }
    }

    pub(super) fn resume_answered(
        &mut self,
        judge: &mut Judge<'_>,
        key: Key,
        result: Option<&Value>,
    ) {
        let session = self.sessions.entry(key);
        if session.is_restoring() {
            return;
        }
        let Some(resume) = session
            .resume
            .take()
            .filter(|resume| result.is_some() && !resume.overlaps)
        else {
            return;
        };
        let about = |message: &str| fault(message).see(&resume.request);
        // What follows the history of a session that is at work is live.
        let misplaced = resume
            .misplaced
            .as_ref()
            .filter(|_| !session.work.is_running());
        let marker = resume.marker.as_ref().map_or(0, Frame::line);
        let has_state = resume.last_state > marker.max(resume.last_history);
        session.owes_marker = resume.replays && (marker == 0 || !resume.unmarked.is_empty());
        match misplaced {
            Some(message) => {
                let (rule, what) = match resume.replays {
                    true => (
                        "replay.complete",
                        "a user's message is replayed behind the marker",
                    ),
                    false => (
                        "resume.no-replay",
                        "a message is sent in a resume that has no `replayFrom`",
                    ),
                };
                judge.findings.about(message).fail(rule, about(what));
            }
            None if resume.replays => drop(judge.check("replay.complete", marker > 0, || {
                about("a replay has no `replay_complete` ahead of its result").at("$.result")
            })),
            None => {
                judge.pass("resume.no-replay");
                judge.pass("replay.no-stray-marker");
            }
        }
        judge.check("resume.state", has_state, || {
            about("a resume succeeds with no `state_update` behind its history").at("$.result")
        });
        if marker == 0 {
            return;
        }
        match resume
            .first_state
            .as_ref()
            .filter(|state| state.line() < marker)
        {
            Some(_) if resume.was_active || !has_state => {}
            Some(state) => judge.findings.about(state).fail(
                "replay.history-only",
                about("a `state_update` is sent amid the history, ahead of the marker"),
            ),
            None => judge.pass("replay.history-only"),
        }
        if !resume.unmarked.is_empty() {
            let unmarked = about("a subagent that the replay announced has no marker of its own");
            judge.fail("sub.replay-complete", unmarked.at("$.result"));
        }
    }
}
