//! Which sessions exist, and who may name them.

use serde_json::Value;

use super::background::Background;
use super::calls::{Answer, Call};
use super::cancel::Stop;
use super::config::Settings;
use super::connection::Connection;
use super::judge::{Findings, Judge, fault};
use super::message::Submission;
use super::question::Question;
use super::recent::{Key, Recent};
use super::refusal::{NOT_FOUND, Refusal};
use super::replay::Resume;
use super::subagent::Child;
use super::turn::Turns;
use super::work::Work;
use crate::{Frame, Side};

/// How far a session has come on this connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Standing {
    /// The client has never heard of it.
    #[default]
    Unknown,
    /// The client named it without setting it up.
    Named,
    Active,
    Closed,
    /// In version 1, what a deleted session answers is up to the agent.
    Deleted,
}

/// The agent's first use of a session that the client did not know.
#[derive(Debug)]
pub(super) struct Stray {
    pub(super) frame: Frame,
    /// Whether the id may yet turn out to be that of a session being created.
    pub(super) during_new: bool,
    pub(super) during_restore: bool,
    /// A party to a message between sessions need not be known to the client at all.
    pub(super) only_mentioned: bool,
}

#[derive(Debug, Default)]
pub(super) struct Session {
    pub(super) standing: Standing,
    pub(super) stray: Option<Stray>,
    /// Whether it has a history that this connection may not have seen.
    pub(super) has_past: bool,
    pub(super) open_loads: usize,
    pub(super) open_resumes: usize,
    /// The lines of the request and response of the latest load or resume that succeeded.
    pub(super) restored: Option<(u64, u64)>,
    pub(super) cwd: Option<Key>,
    /// The digest of the `systemPrompt` that it was created with, if that happened here.
    pub(super) system_prompt: Option<Key>,
    pub(super) turns: Turns,
    pub(super) stop: Option<Box<Stop>>,
    pub(super) settings: Settings,
    pub(super) child: Option<Box<Child>>,
    pub(super) has_children: bool,
    /// The children, and theirs, of an ordinary session.
    pub(super) descendants: Vec<Key>,
    pub(super) questions: Vec<Question>,
    // Only version 2 has the rest.
    pub(super) work: Work,
    pub(super) background: Background,
    pub(super) submissions: Vec<Submission>,
    pub(super) has_insertions: bool,
    pub(super) resume: Option<Box<Resume>>,
    /// Whether a replay ended without a marker, so that a late one is no second fault.
    pub(super) owes_marker: bool,
    /// Whether it was closed in good order, so that the agent has nothing more to say of it.
    pub(super) is_silent: bool,
}

impl Session {
    pub(super) fn is_restoring(&self) -> bool {
        self.open_loads + self.open_resumes > 0
    }
}

#[derive(Debug, Default)]
pub(super) struct Sessions {
    pub(super) table: Recent<Session>,
    pub(super) open_news: usize,
    pub(super) open_restores: usize,
    /// The line of the latest `session/new` that failed, perhaps after sending updates.
    pub(super) failed_new: u64,
    pub(super) any_children: bool,
}

impl Sessions {
    pub(super) fn entry(&mut self, key: Key) -> &mut Session {
        self.table.entry(key, Session::default)
    }

    pub(super) fn of(&mut self, call: &Call) -> Option<&mut Session> {
        self.table.get_mut(call.session?)
    }

    /// The session at the top of the tree that `key` is in.
    pub(super) fn root(&self, key: Key) -> Option<&Session> {
        self.table.get(self.root_key(key))
    }

    pub(super) fn root_key(&self, key: Key) -> Key {
        let child = self
            .table
            .get(key)
            .and_then(|session| session.child.as_ref());
        child.map_or(key, |child| child.root)
    }

    /// Whether updates of this session may be history, not news.
    pub(super) fn is_replaying(&self, key: Key) -> bool {
        self.root(key).is_some_and(Session::is_restoring)
    }
}

impl Connection {
    /// Whether the client knows the session. `None` if the monitor cannot tell.
    pub(super) fn is_known(&self, key: Key) -> Option<bool> {
        let known = self
            .sessions
            .table
            .get(key)
            .is_some_and(|session| session.standing != Standing::Unknown);
        (known || (self.sessions.table.is_complete() && !self.joined_late)).then_some(known)
    }

    pub(super) fn client_names_session(
        &mut self,
        judge: &mut Judge<'_>,
        call: &mut Call,
        in_order: bool,
    ) {
        let Some(key) = call.session else { return };
        if self.client_names_child(judge, call, key) {
            return;
        }
        let tracked = self.sessions.table.is_complete() && !self.joined_late;
        let is_v2 = self.version().is_v2();
        let session = self.sessions.entry(key);
        // The agent's early updates may have told the client an id whose `session/new` is still open.
        let early = session.stray.as_ref().is_some_and(|stray| stray.during_new);
        if session.standing == Standing::Unknown {
            session.standing = Standing::Named;
        }
        if !tracked
            || !matches!(
                &*call.method,
                "session/prompt"
                    | "session/set_mode"
                    | "session/set_config_option"
                    | "tool_call/cancel"
                    | "terminal/cancel"
            )
        {
            return;
        }
        if call.method == "session/prompt" && in_order {
            judge.check(
                "session.setup-first",
                session.standing != Standing::Named,
                || {
                    fault("a prompt goes to a session that has not been created, loaded or resumed")
                        .at("$.params.sessionId")
                },
            );
        }
        let refusal = Refusal::new(
            "error.unknown-session",
            NOT_FOUND,
            "for a session that is not active",
        );
        match session.standing {
            Standing::Named | Standing::Closed if !early && !session.is_restoring() => {
                call.refusals.push(refusal)
            }
            Standing::Deleted if is_v2 && !session.is_restoring() => {
                call.refusals.push(Refusal::deleted())
            }
            Standing::Active => {}
            _ => call.refusals.push(refusal.optional()),
        }
    }

    pub(super) fn agent_names_session(
        &mut self,
        judge: &mut Judge<'_>,
        call: &Call,
        params: &Value,
    ) {
        let Some(key) = call.session else { return };
        match self.is_known(key) {
            Some(true) => {
                judge.pass("session.known-id");
                self.check_child_traffic(judge, key);
                if self.sessions.root(key).is_some_and(|root| root.is_silent) {
                    let late = fault("a message names a session that has been closed");
                    judge.fail("close.silent", late.at("$.params.sessionId"));
                }
            }
            Some(false) if params.get("mode").is_some() && self.sessions.open_news == 0 => {
                judge.fail(
                    "elicit.scope",
                    fault("an elicitation names a session that the client does not know")
                        .at("$.params.sessionId"),
                );
            }
            Some(false) => {
                let may_be_announced =
                    self.handshake.offers(Side::Client, "subagents") == Some(true);
                if self.sessions.open_news > 0 || may_be_announced {
                    self.note_stray(judge, key, false);
                } else {
                    unknown_session(judge);
                }
            }
            None => {}
        }
    }

    /// Which rule this breaks, if any, depends on what the id turns out to be.
    pub(super) fn note_stray(&mut self, judge: &Judge<'_>, key: Key, only_mentioned: bool) {
        let (during_new, during_restore) =
            (self.sessions.open_news > 0, self.sessions.open_restores > 0);
        let stray = &mut self.sessions.entry(key).stray;
        if stray
            .as_ref()
            .is_none_or(|earlier| earlier.only_mentioned && !only_mentioned)
        {
            *stray = Some(Stray {
                frame: judge.frame.clone(),
                during_new,
                during_restore,
                only_mentioned,
            });
        }
    }

    /// A draft or extension method, such as a fork, may make a session.
    pub(super) fn other_method_answered(&mut self, judge: &Judge<'_>, answer: Answer<'_>) {
        if let Some(id) = answer
            .ok()
            .and_then(|result| result["sessionId"].as_str())
            .filter(|_| judge.side == Side::Agent)
        {
            let session = self.sessions.entry(Key::of(id));
            (session.standing, session.stray, session.has_past) = (Standing::Active, None, true);
        }
    }

    pub(super) fn session_ended(&mut self, judge: &mut Judge<'_>, call: &Call) {
        let (deleted, is_v2) = (call.method == "session/delete", self.version().is_v2());
        let Some(session) = self
            .sessions
            .of(call)
            .filter(|session| session.child.is_none())
        else {
            return;
        };
        let was_active = session.standing == Standing::Active;
        if was_active || (deleted && is_v2) {
            session.standing = if deleted {
                Standing::Deleted
            } else {
                Standing::Closed
            };
        }
        if let Some(key) = call.session.filter(|_| deleted) {
            self.listings.deleted(key, judge.frame);
        }
        if let Some(key) = call.session.filter(|_| was_active && is_v2) {
            self.work_closed(judge, key);
        }
    }

    pub(super) fn finish_sessions(&self, findings: &mut Findings) {
        let sessions = self
            .sessions
            .table
            .in_order(|session| Some(session.stray.as_ref()?.frame.line()));
        for stray in sessions
            .into_iter()
            .filter_map(|session| session.stray.as_ref())
        {
            let unborn =
                self.sessions.open_news > 0 || self.sessions.failed_new > stray.frame.line();
            if !(stray.only_mentioned || (stray.during_new && unborn)) {
                unknown_session(&mut findings.about(&stray.frame));
            }
        }
    }
}

fn unknown_session(judge: &mut Judge<'_>) {
    judge.fail(
        "session.known-id",
        fault("a message names a session that the client neither set up nor was told of")
            .at("$.params.sessionId"),
    );
}
