//! The state of one connection, and the routing of calls and answers to their topics.

use std::sync::Arc;

use serde_json::Value;

use super::background::Items;
use super::calls::{Answer, Call, Calls};
use super::cancel::DoubtfulError;
use super::elicitation::Elicitations;
use super::handshake::Handshake;
use super::judge::{Findings, Judge};
use super::list::Listings;
use super::message::Conversation;
use super::question::Tied;
use super::recent::{Key, Recent};
use super::refusal::AUTH_REQUIRED;
use super::session::Sessions;
use super::subagent_message::Message;
use super::terminal::Terminals;
use super::tool::Tool;
use super::update::Compaction;
use super::{End, Progress, file};
use crate::Side;
use crate::report::Criteria;
use crate::schema::Schema;

/// The methods whose answers are judged by their params.
const PARAMS_KEPT: &[&str] = &[
    "elicitation/create",
    "fs/read_text_file",
    "initialize",
    "session/list",
    "session/load",
    "session/new",
    "session/request_permission",
    "session/resume",
    "terminal/create",
    "terminal/kill",
    "terminal/output",
    "terminal/wait_for_exit",
];
/// What no rule looks at again, and may be large or secret.
const PARAMS_DROPPED: &[&str] = &["env", "mcpServers", "subject", "toolCall"];

#[derive(Debug)]
pub(super) struct Connection {
    pub(super) criteria: Criteria,
    /// Whether the version is the one that is agreed, and not the one of the criteria.
    pub(super) follows_version: bool,
    pub(super) schema: Arc<Schema>,
    pub(super) calls: Calls,
    pub(super) handshake: Handshake,
    pub(super) sessions: Sessions,
    pub(super) listings: Listings,
    pub(super) tools: Recent<Tool>,
    pub(super) terminals: Terminals,
    pub(super) compactions: Recent<Compaction>,
    pub(super) elicitations: Elicitations,
    pub(super) messages: Recent<Message>,
    pub(super) conversation: Conversation,
    pub(super) items: Items,
    pub(super) tied: Vec<Tied>,
    pub(super) doubtful_error: Option<DoubtfulError>,
    /// The error with which the latest turn that nobody cancelled failed, if it did.
    pub(super) latest_error: Option<Key>,
    /// The line of a prompt whose turn's end is not judged here.
    pub(super) excused_prompt: u64,
    /// Whether the latest line ended a session's work.
    pub(super) ended_work: bool,
    /// Whether the start of the connection is missing, as in the tail of a log.
    pub(super) joined_late: bool,
    /// Turns that began before this line may end as `cancelled` without a cancel.
    pub(super) interrupted: u64,
    /// The line on which `authenticate` succeeded, until that has been put to the test.
    pub(super) signed_in: Option<u64>,
    /// Open turns that have streamed content.
    pub(super) streaming_turns: usize,
    reached: Progress,
    started: bool,
}

impl Connection {
    pub(super) fn new(criteria: &Criteria, follows_version: bool) -> Self {
        Self {
            criteria: criteria.clone(),
            follows_version,
            schema: criteria.schema_of(criteria.version),
            conversation: Conversation::default(),
            items: Items::default(),
            tied: Vec::new(),
            doubtful_error: None,
            latest_error: None,
            excused_prompt: 0,
            ended_work: false,
            calls: Calls::default(),
            handshake: Handshake::new(criteria.version),
            sessions: Sessions::default(),
            listings: Listings::default(),
            tools: Recent::default(),
            terminals: Terminals::default(),
            compactions: Recent::default(),
            elicitations: Elicitations::default(),
            messages: Recent::default(),
            joined_late: false,
            interrupted: 0,
            signed_in: None,
            streaming_turns: 0,
            reached: Progress::Nothing,
            started: false,
        }
    }

    /// A connection cannot begin with a response, or with an agent speaking of a session.
    pub(super) fn notice_missing_start(&mut self, from: Side, message: &Value) {
        if !std::mem::replace(&mut self.started, true) {
            let responds = message.get("method").is_none() && !message["id"].is_null();
            self.joined_late =
                responds || (from == Side::Agent && message["params"]["sessionId"].is_string());
        }
    }

    pub(super) fn reach(&mut self, progress: Progress) {
        if self.handshake.result.is_some() && self.handshake.is_understood() {
            self.reached = self.reached.max(progress);
        }
    }

    /// A turn that was cut off while it streamed has run.
    pub(super) fn progress(&self) -> Progress {
        if self.streaming_turns > 0 && self.reached > Progress::Nothing {
            Progress::Turn
        } else {
            self.reached
        }
    }

    /// A call of a standard method, going the right way.
    pub(super) fn called(&mut self, judge: &mut Judge<'_>, call: &mut Call, params: &Value) {
        if PARAMS_KEPT.contains(&&*call.method) {
            let entries = params.as_object().into_iter().flatten();
            call.params = entries
                .filter(|(key, _)| !PARAMS_DROPPED.contains(&key.as_str()))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect();
        }
        let in_order = self.joined_late || self.handshake.check_order(judge, call);
        self.handshake.method_gate(judge, call);
        match judge.side {
            Side::Client => self.client_names_session(judge, call, in_order),
            Side::Agent => self.agent_names_session(judge, call, params),
        }
        match &*call.method {
            "initialize" => {
                self.joined_late = false;
                self.handshake.offered(judge, call);
            }
            "authenticate" | "auth/login" => self.authenticate_sent(judge, params),
            "logout" | "auth/logout" => {
                (self.signed_in, self.interrupted) = (None, self.interrupted.max(judge.line()))
            }
            "session/new" | "session/load" | "session/resume" => {
                self.setup_sent(judge, call, params)
            }
            "session/list" => self.list_sent(judge, params),
            "session/prompt" => self.prompt_sent(judge, call, params),
            "session/cancel" | "session/close" | "session/delete" => self.stop_sent(judge, call),
            "session/set_mode" => self.set_mode_sent(judge, call, params),
            "session/set_config_option" => self.set_option_sent(judge, call, params),
            "session/update" => self.update_sent(judge, call, &params["update"]),
            "session/request_permission" => self.permission_asked(judge, call, params),
            "elicitation/create" => self.elicitation_sent(judge, call, params),
            "elicitation/complete" => self.elicitation_completed(judge, params),
            "tool_call/cancel" | "terminal/cancel" => self.item_cancel_sent(judge, call, params),
            "$/cancel_request" => self.request_withdrawn(judge, params),
            method if method.starts_with("terminal/") => self.terminal_called(judge, call, params),
            _ => {}
        }
    }

    pub(super) fn answered(
        &mut self,
        judge: &mut Judge<'_>,
        call: &Call,
        answer: Answer<'_>,
        error: &Value,
    ) {
        if judge.side == Side::Agent {
            self.check_untied(judge, call);
        }
        if !call.standard {
            return self.other_method_answered(judge, answer);
        }
        self.handshake.check_served(judge, call, answer);
        if judge.side == Side::Agent {
            self.check_sign_in(judge, call, answer);
            if answer == Err(Some(AUTH_REQUIRED)) {
                self.reach(Progress::SignInNeeded);
            }
        }
        match (&*call.method, answer) {
            ("initialize", _) => {
                self.handshake.answered(judge, call, answer, error);
                self.reach(Progress::Initialized);
            }
            ("session/new", _) => self.new_session_answered(judge, call, answer),
            ("session/load" | "session/resume", _) => self.restore_answered(judge, call, answer),
            ("session/close" | "session/delete", Ok(_)) => self.session_ended(judge, call),
            ("session/list", Ok(result)) => self.list_answered(judge, call, result),
            ("session/prompt", _) if self.version().is_v2() => {
                self.submission_answered(judge, call, answer)
            }
            ("session/prompt", _) => self.prompt_answered(judge, call, answer, error),
            ("session/set_config_option", Ok(result)) => {
                self.options_reported(judge, call.session, result, "$.result")
            }
            ("session/request_permission", _) => self.permission_answered(judge, call, answer),
            ("elicitation/create", _) => self.elicitation_answered(judge, call, answer),
            ("fs/read_text_file", Ok(result)) => file::check_read(judge, call, result),
            ("terminal/create", Ok(result)) => self.terminals.created(call, result),
            ("terminal/output", Ok(result)) => self.terminals.check_output(judge, call, result),
            ("terminal/wait_for_exit" | "terminal/kill", Ok(_)) => self.terminals.exited(call),
            _ => {}
        }
        if judge.side == Side::Client {
            self.question_settled(call.session, call.frame.line());
        }
    }

    pub(super) fn finish(&mut self, findings: &mut Findings, end: End) {
        self.calls.finish(findings, end);
        self.handshake.finish(findings, self.progress());
        self.finish_sessions(findings);
        self.finish_tools(findings);
        self.finish_terminals(findings, end);
        self.finish_compactions(findings, end);
        self.finish_stops(findings);
        self.finish_work(findings, end);
        self.finish_messages(findings, end);
        self.finish_items(findings, end);
        self.finish_children(findings, end);
    }
}
