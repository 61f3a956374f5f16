//! Subagents: the tree of sessions, and what may be done to a child.

use serde_json::Value;

use super::End;
use super::calls::{Call, crossed};
use super::connection::Connection;
use super::judge::{Findings, Judge, fault, quoted};
use super::recent::{Key, REMEMBERED};
use super::refusal::{INVALID_PARAMS, Refusal};
use super::session::Standing;
use crate::{Frame, Side};

/// How far up a tree is searched for a cycle.
const MAX_DEPTH: usize = 256;

#[derive(Debug)]
pub(super) struct Child {
    parent: Key,
    pub(super) root: Key,
    /// The line of the latest `subagent_update` for it.
    announced: u64,
    may_cancel: bool,
    /// The update that took `cancel` away.
    cancel_revoked: Option<Frame>,
    /// Whether it has been shown its task, or that has been judged.
    pub(super) has_task: bool,
    /// The state that its parent last showed for it.
    mirrored: Option<Key>,
    /// Its own latest state, until its parent shows that too.
    unmirrored: Option<(Key, Frame)>,
}

impl Connection {
    fn child(&self, session: Key) -> Option<&Child> {
        self.sessions.table.get(session)?.child.as_deref()
    }

    fn has_subagents(&self) -> bool {
        self.handshake.offers(Side::Client, "subagents") != Some(false)
    }

    pub(super) fn subagent_updated(&mut self, judge: &mut Judge<'_>, parent: Key, update: &Value) {
        let Some(id) = update["sessionId"].as_str() else {
            return;
        };
        let key = Key::of(id);
        if self.has_subagents() && !self.check_place(judge, parent, key, id) {
            return;
        }
        let root = self.child(parent).map_or(parent, |parent| parent.root);
        let is_past = self
            .sessions
            .root(parent)
            .is_some_and(|root| root.has_past || root.is_restoring());
        let has_task = is_past || !self.has_subagents();
        self.sessions.any_children = true;
        self.sessions.entry(parent).has_children = true;
        let announced = self.child(key).map(|child| child.announced);
        let is_first = announced < self.resumed_on(parent);
        self.child_replayed(parent, key, is_first);
        let descendants = &mut self.sessions.entry(root).descendants;
        if announced.is_none() && descendants.len() < REMEMBERED {
            descendants.push(key);
        }
        let session = self.sessions.entry(key);
        session.standing = Standing::Active;
        match session.stray.take() {
            Some(stray) => {
                let rule = if stray.during_restore || is_past {
                    "sub.reannounce"
                } else {
                    "sub.announce-first"
                };
                let early = fault(format!(
                    "the subagent {} is named before it is announced",
                    quoted(id)
                ));
                if !(stray.only_mentioned && stray.during_restore) {
                    judge
                        .findings
                        .about(&stray.frame)
                        .fail(rule, early.see(judge.frame));
                }
            }
            None => judge.pass(if is_past {
                "sub.reannounce"
            } else {
                "sub.announce-first"
            }),
        }
        let child = session.child.get_or_insert_with(|| {
            Box::new(Child {
                parent,
                root,
                announced: 0,
                may_cancel: false,
                cancel_revoked: None,
                mirrored: None,
                unmirrored: None,
                has_task,
            })
        });
        child.announced = judge.line();
        if let Some(capabilities) = update.get("capabilities") {
            let could =
                std::mem::replace(&mut child.may_cancel, capabilities["cancel"].is_object());
            if could && !child.may_cancel {
                child.cancel_revoked = Some(judge.frame.clone());
            }
        }
        let state = &update["state"];
        if state.is_object() {
            child.mirrored = Some(state_key(state));
            if child
                .unmirrored
                .take_if(|(own, _)| Some(*own) == child.mirrored)
                .is_some()
            {
                judge.pass("sub.mirror");
            }
        }
        if state["stopReason"] == "error" {
            judge.check("sub.error-detail", !state["error"].is_null(), || {
                fault("a subagent stops with the reason `error`, but no `error`")
                    .at("$.params.update.state.error")
            });
        }
    }

    /// In version 2, a child reports its own state too.
    pub(super) fn child_state_reported(&mut self, judge: &mut Judge<'_>, key: Key, state: &Value) {
        let is_live = !self.sessions.is_replaying(key);
        let Some(child) = self.sessions.entry(key).child.as_mut().filter(|_| is_live) else {
            return;
        };
        let state = state_key(state);
        if let Some((_, earlier)) = child
            .unmirrored
            .take()
            .filter(|(earlier, _)| *earlier != state)
        {
            unmirrored(&mut judge.findings.about(&earlier));
        }
        match child.mirrored == Some(state) {
            true => judge.pass("sub.mirror"),
            false => child.unmirrored = Some((state, judge.frame.clone())),
        }
    }

    pub(super) fn finish_children(&self, findings: &mut Findings, end: End) {
        fn latest(session: &super::session::Session) -> Option<&Frame> {
            Some(&session.child.as_ref()?.unmirrored.as_ref()?.1)
        }
        let children = self
            .sessions
            .table
            .in_order(|session| latest(session).map(Frame::line));
        for state in children
            .into_iter()
            .filter_map(latest)
            .filter(|_| end == End::Settled)
        {
            unmirrored(&mut findings.about(state));
        }
    }

    /// Whether `key` may be a child of `parent`.
    fn check_place(&self, judge: &mut Judge<'_>, parent: Key, key: Key, id: &str) -> bool {
        let named = |what: &str| {
            fault(format!("the subagent {} {what}", quoted(id))).at("$.params.update.sessionId")
        };
        let mut ancestors =
            std::iter::successors(Some(parent), |session| Some(self.child(*session)?.parent))
                .take(MAX_DEPTH);
        let ordinary = self.sessions.table.get(key).is_some_and(|session| {
            session.child.is_none()
                && !matches!(session.standing, Standing::Unknown | Standing::Named)
        });
        judge.check(
            "sub.tree",
            !ancestors.any(|ancestor| ancestor == key),
            || named("would be its own ancestor"),
        ) && judge.check(
            "sub.tree",
            self.child(key).is_none_or(|child| child.parent == parent),
            || named("is announced on a second parent"),
        ) && judge.check("sub.id-unique", !ordinary, || {
            named("has the id of another session")
        })
    }

    /// After a load or resume, what the client knew of a child counts for nothing.
    pub(super) fn check_child_traffic(&mut self, judge: &mut Judge<'_>, key: Key) {
        let Some((asked, answered)) = self
            .child(key)
            .and_then(|_| self.sessions.root(key)?.restored)
        else {
            return;
        };
        if let Some(child) = self
            .sessions
            .entry(key)
            .child
            .as_mut()
            .filter(|child| child.announced < asked)
        {
            child.announced = judge.line();
            let message = format!(
                "a subagent is heard from without having been announced since its parent was restored on line {answered}"
            );
            judge.fail("sub.reannounce", fault(message).at("$.params.sessionId"));
        }
    }

    pub(super) fn session_referred_to(
        &self,
        judge: &mut Judge<'_>,
        session: Key,
        id: &str,
        path: String,
    ) {
        if self.handshake.require(
            judge,
            "sub.gated",
            "subagents",
            "tool content of type `session`",
            &path,
        ) && !self.sessions.is_replaying(session)
            && let Some(known) = self.is_known(Key::of(id))
        {
            judge.check("sub.reference-known", known, || {
                fault(format!(
                    "a tool call refers to the session {}, which the client does not know",
                    quoted(id)
                ))
                .at(path)
            });
        }
    }

    pub(super) fn child_created_terminal(
        &self,
        judge: &mut Judge<'_>,
        session: Key,
        params: &Value,
    ) {
        if self.child(session).is_some() {
            judge.check("sub.terminal-cwd", !params["cwd"].is_null(), || {
                fault("a subagent creates a terminal without `cwd`").at("$.params.cwd")
            });
        }
    }

    /// Judges a client's call that names a child. Returns false if it names none.
    pub(super) fn client_names_child(
        &self,
        judge: &mut Judge<'_>,
        call: &mut Call,
        key: Key,
    ) -> bool {
        let cancels = call.method == "session/cancel";
        let Some(child) = self.child(key) else {
            if self.sessions.any_children && !cancels {
                judge.pass("sub.restricted");
            }
            return false;
        };
        if matches!(&*call.method, "tool_call/cancel" | "terminal/cancel") {
            return true;
        }
        if cancels {
            let raced = child.cancel_revoked.as_ref().is_some_and(|revoked| {
                crossed(revoked, judge.frame, self.calls[Side::Client].has_read)
            });
            if !raced {
                judge.check("sub.cancel-gated", child.may_cancel, || {
                    fault("a subagent without the capability `cancel` is cancelled")
                        .at("$.params.sessionId")
                });
            }
            return true;
        }
        judge.fail(
            "sub.restricted",
            fault(format!("`{}` names a subagent", call.method)).at("$.params.sessionId"),
        );
        if matches!(&*call.method, "session/close" | "session/delete") {
            call.refusals
                .push(Refusal::new("sub.no-close", None, "for a subagent"));
        }
        call.refusals.push(Refusal::new(
            "sub.reject-requests",
            INVALID_PARAMS,
            "for a subagent",
        ));
        true
    }
}

fn state_key(state: &Value) -> Key {
    Key::of((state["state"].as_str(), state["stopReason"].as_str()))
}

fn unmirrored(judge: &mut Judge<'_>) {
    judge.fail(
        "sub.mirror",
        fault("a subagent's state is not copied to its parent's `subagent_update`"),
    );
}
