//! Creating, loading and resuming sessions.

use serde_json::Value;

use super::Progress;
use super::calls::{Answer, Call};
use super::connection::Connection;
use super::json::{items, repeated};
use super::judge::{Judge, fault, quoted};
use super::list::folder_key;
use super::recent::{Key, Recent};
use super::refusal::{INVALID_PARAMS, Refusal};
use super::session::Standing;
use super::shape::is_absolute;
use crate::Side;
use crate::transcript::REDACTED;
use crate::version::Version;

const SYSTEM_PROMPT: &str = "sessionCapabilities.systemPrompt";
const OVERRIDE: &str = "sessionCapabilities.systemPrompt.mode.override";

impl Connection {
    pub(super) fn setup_sent(&mut self, judge: &mut Judge<'_>, call: &mut Call, params: &Value) {
        if !items(&params["additionalDirectories"]).is_empty() {
            let capability = "sessionCapabilities.additionalDirectories";
            self.handshake.require(
                judge,
                "dirs.gated",
                capability,
                "`additionalDirectories`",
                "$.params.additionalDirectories",
            );
        }
        self.servers_listed(judge, call, items(&params["mcpServers"]));
        if params["systemPrompt"].is_object() {
            self.system_prompt_sent(judge, call, &params["systemPrompt"]);
        }
        match call.session.filter(|_| call.method != "session/new") {
            Some(key) => self.restore_sent(judge, call, key, params),
            None => self.sessions.open_news += usize::from(call.method == "session/new"),
        }
    }

    fn servers_listed(&self, judge: &mut Judge<'_>, call: &mut Call, servers: &[Value]) {
        let is_v2 = self.version().is_v2();
        let mut faults = Vec::new();
        for (index, server) in servers.iter().enumerate() {
            let kind = server["type"].as_str().unwrap_or_default();
            let rule = match kind {
                "http" => "mcp.http-gated",
                "sse" => "mcp.sse-gated",
                "stdio" => "mcp.stdio-gated",
                "" => continue,
                _ => "",
            };
            let capability = format!("mcpCapabilities.{kind}");
            if self.handshake.offers(Side::Agent, &capability) == Some(false) {
                faults.push("with an MCP server of a type that was not advertised");
            }
            if !rule.is_empty() {
                let (what, path) = (
                    format!("an MCP server of type `{kind}`"),
                    format!("$.params.mcpServers[{index}]"),
                );
                self.handshake
                    .require(judge, rule, &capability, &what, &path);
            }
            if server["command"]
                .as_str()
                .is_some_and(|command| command != REDACTED && !is_absolute(command))
            {
                faults.push("with an MCP server whose `command` is relative");
            }
        }
        let names = servers.iter().map(|server| &server["name"]);
        match repeated(names.filter(|name| *name != REDACTED)) {
            Some(name) => {
                let twice = fault(format!("two MCP servers have the name {}", quoted(name)));
                judge.fail("mcp.names-unique", twice.at("$.params.mcpServers"));
                faults.push("with two MCP servers of one name");
            }
            None if servers.len() > 1 => judge.pass("mcp.names-unique"),
            None => {}
        }
        if let Some(why) = faults.first().filter(|_| is_v2) {
            call.refusals
                .push(Refusal::new("mcp.refused", INVALID_PARAMS, why));
        }
    }

    fn system_prompt_sent(&self, judge: &mut Judge<'_>, call: &mut Call, prompt: &Value) {
        let handshake = &self.handshake;
        if !handshake.require(
            judge,
            "sysprompt.gated",
            SYSTEM_PROMPT,
            "`systemPrompt`",
            "$.params.systemPrompt",
        ) || handshake.result.is_none()
        {
            return;
        }
        let mode_supported = match prompt["mode"].as_str() {
            Some("override") => handshake.require(
                judge,
                "sysprompt.override-gated",
                OVERRIDE,
                "the mode `override`",
                "$.params.systemPrompt.mode",
            ),
            Some(mode) => mode == "append",
            None => true,
        };
        let blocks = items(&prompt["content"]);
        let only_text = blocks.iter().all(|block| block["type"] == "text");
        if call.valid {
            judge.check("sysprompt.content", only_text && !blocks.is_empty(), || {
                let has = if only_text {
                    "no content"
                } else {
                    "a block that is not text"
                };
                fault(format!("the system prompt has {has}"))
                    .at("$.params.systemPrompt.content")
                    .expected("one or more text blocks")
            });
        }
        let (rule, why) = match (mode_supported, only_text) {
            (false, _) => (
                "sysprompt.bad-mode",
                "with an unsupported system prompt mode",
            ),
            (true, false) => (
                "sysprompt.bad-content",
                "with a system prompt that is not text",
            ),
            (true, true) => return,
        };
        call.refusals.push(Refusal::new(rule, None, why));
        call.refusals
            .push(Refusal::new("sysprompt.error-code", INVALID_PARAMS, why).only_errors());
    }

    fn restore_sent(&mut self, judge: &mut Judge<'_>, call: &mut Call, key: Key, params: &Value) {
        let takes_system_prompt = self.handshake.offers(Side::Agent, SYSTEM_PROMPT) == Some(true);
        let listed_cwd = self.listings.cwd(key);
        self.listings.revived(key);
        self.sessions.open_restores += 1;
        let session = self.sessions.entry(key);
        *if replays(self.handshake.version, call) {
            &mut session.open_loads
        } else {
            &mut session.open_resumes
        } += 1;
        session.turns.restore_began();

        let known: Vec<_> = session.cwd.into_iter().chain(listed_cwd).collect();
        if let Some(cwd) = params["cwd"].as_str().filter(|_| !known.is_empty()) {
            judge.check("load.same-cwd", known.contains(&folder_key(cwd)), || {
                fault(format!(
                    "`{}` gives the `cwd` {}, which is not the session's",
                    call.method,
                    quoted(cwd)
                ))
                .at("$.params.cwd")
            });
        }
        let (given, none) = (system_prompt_key(params), system_prompt_key(&Value::Null));
        if let Some(original) = session
            .system_prompt
            .filter(|original| takes_system_prompt && (*original != none || given != none))
        {
            judge.check("sysprompt.same-again", original == given, || {
                fault(format!(
                    "`{}` does not repeat the system prompt that the session was created with",
                    call.method
                ))
                .at("$.params.systemPrompt")
            });
        }
        if self.version().is_v2() {
            self.resume_sent(judge, call, key);
        }
    }

    pub(super) fn new_session_answered(
        &mut self,
        judge: &mut Judge<'_>,
        call: &Call,
        answer: Answer<'_>,
    ) {
        self.sessions.open_news = self.sessions.open_news.saturating_sub(1);
        let Ok(result) = answer else {
            self.sessions.failed_new = judge.line();
            return;
        };
        let Some(id) = result["sessionId"].as_str() else {
            return self.sessions.table.lose_track();
        };
        let key = Key::of(id);
        let listed_before = self.listings.was_listed_before(key, call.frame.line());
        self.listings.revived(key);
        let session = self.sessions.entry(key);
        let taken =
            listed_before || matches!(session.standing, Standing::Active | Standing::Closed);
        judge.check("session.id-unique", !taken, || {
            fault(format!(
                "a new session gets the id {}, which another session has",
                quoted(id)
            ))
            .at("$.result.sessionId")
            .see(&call.frame)
        });
        if taken {
            // The new session may use the old one's tool call ids, and that is no second fault.
            self.tools = Recent::default();
            self.tools.lose_track();
        }
        session.standing = Standing::Active;
        session.is_silent = false;
        session.stray.take_if(|stray| stray.during_new);
        session.cwd = call.params["cwd"].as_str().map(folder_key);
        session.system_prompt = Some(system_prompt_key(&call.params));
        self.settings_returned(judge, key, result);
        self.reach(Progress::Session);
    }

    pub(super) fn restore_answered(
        &mut self,
        judge: &mut Judge<'_>,
        call: &Call,
        answer: Answer<'_>,
    ) {
        let Some(key) = call.session else { return };
        self.sessions.open_restores = self.sessions.open_restores.saturating_sub(1);
        let session = self.sessions.entry(key);
        let loaded = replays(self.handshake.version, call);
        let open = if loaded {
            &mut session.open_loads
        } else {
            &mut session.open_resumes
        };
        *open = open.saturating_sub(1);
        let is_v2 = self.version().is_v2();
        if is_v2 {
            self.resume_answered(judge, key, answer.ok());
        }
        let session = self.sessions.entry(key);
        let Some(result) = answer.ok().filter(|_| session.child.is_none()) else {
            return;
        };
        (session.standing, session.has_past) = (Standing::Active, true);
        session.restored = Some((call.frame.line(), judge.line()));
        session.cwd = call.params["cwd"].as_str().map(folder_key);
        match (is_v2, loaded) {
            (true, _) => {}
            (false, true) => session.turns.load_ended(judge),
            (false, false) => judge.pass("resume.no-replay"),
        }
        self.settings_returned(judge, key, result);
        self.reach(Progress::Session);
    }
}

fn replays(version: Version, call: &Call) -> bool {
    version.pick(
        call.method == "session/load",
        !call.params["replayFrom"].is_null(),
    )
}

fn system_prompt_key(params: &Value) -> Key {
    let prompt = &params["systemPrompt"];
    let texts: Vec<_> = items(&prompt["content"])
        .iter()
        .map(|block| block["text"].as_str())
        .collect();
    Key::of((prompt["mode"].as_str(), texts))
}
