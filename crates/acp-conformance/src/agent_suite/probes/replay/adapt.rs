//! Fits a fixture to the live agent: its ids, the suite's folders and harmless servers go in,
//! and what the agent does not advertise comes out.

use serde_json::{Value, json};

use crate::{
    agent_suite::{
        halt::Step,
        judge::Exchange,
        mcp::Remote,
        probes::{
            config::{id, is_settable, items},
            content::BLOCKS,
        },
        run::Run,
        session::{Session, text_block, token},
        workspace,
    },
    fixtures::{self, Expect, Fixture},
};

pub(super) struct Adapter {
    /// The session that fixtures are aimed at: always one that the suite made.
    session: Session,
    remote: Option<Remote>,
}

impl Adapter {
    pub(super) async fn new(run: &mut Run, method: &str) -> Step<Self> {
        let session = match method {
            "session/load" | "session/resume" => {
                let mut past = run.conversation().await?;
                run.deactivate(&mut past).await?;
                past.session
            }
            "session/prompt" | "session/close" | "session/delete" => run.new_session().await?,
            _ => run.session().await?,
        };
        if method == "session/prompt" {
            run.remember(&session);
        }
        let takes_remote = run.offers("mcpCapabilities.http") || run.offers("mcpCapabilities.sse");
        let remote = match takes_remote {
            true => run.servers.remote().await.ok().cloned(),
            false => None,
        };
        Ok(Self { session, remote })
    }

    /// Undoes what a call did to the agent, so that the next fixture starts where this one did.
    pub(super) async fn reset(&mut self, run: &mut Run, answer: &Exchange) -> Step {
        match answer.request.method().filter(|_| answer.succeeded()) {
            Some("session/new") => run.dismiss_made(answer).await?,
            Some("session/load" | "session/resume") => {
                // What follows the response belongs to this call, and not to the next.
                run.sync().await?;
                run.dismiss(&self.session).await?;
            }
            Some("session/close" | "session/delete") => self.session = run.new_session().await?,
            Some("logout" | "auth/logout") => drop(run.sign_in().await?),
            _ => {}
        }
        Ok(())
    }

    /// The message to send and what to expect of it. There is none if the fixture does not
    /// apply to this agent, or if fitting it took away the fault that it was to show.
    pub(super) fn adapt(&self, run: &Run, fixture: &Fixture) -> Option<(Value, Expect)> {
        let expect = fixture.expectation(&run.criteria.schema);
        let mut fitted = fixture.clone();
        if let Some(params) = fitted.message.get_mut("params") {
            self.fill(run, params);
            if params.is_object() {
                self.fit_setup(run, params, expect)?;
                self.fit_choices(&fixture.method, params)?;
                fit_prompt(run, params, expect)?;
            }
        }
        (fitted.expectation(&run.criteria.schema) == expect).then_some((fitted.message, expect))
    }

    /// `params` with only what its method requires.
    pub(super) fn plainest(run: &Run, params: &Value) -> Value {
        let kept = [
            "sessionId",
            "cwd",
            "mcpServers",
            "prompt",
            "modeId",
            "configId",
            "type",
            "value",
        ];
        let fields = kept.into_iter().filter_map(|key| match key {
            "mcpServers" => params.get(key).map(|_| (key, json!([]))),
            "prompt" => params
                .get(key)
                .map(|_| (key, json!([text_block(&run.settings.plain_prompt)]))),
            _ => params.get(key).map(|value| (key, value.clone())),
        });
        fields.collect()
    }

    fn fill(&self, run: &Run, params: &mut Value) {
        let folders = &run.workspace;
        fixtures::fill(params, &mut |key, text| {
            *text = match key {
                "sessionId" => self.session.id.clone(),
                "cwd" => workspace::text(&folders.project()),
                "additionalDirectories" => workspace::text(&folders.library()),
                "path" => workspace::text(&folders.notes()),
                "uri" if text.ends_with(".png") => folders.uri("picture.png"),
                "uri" | "url" => folders.uri("notes.txt"),
                "command" => run.servers.script(),
                "methodId" => run.settings.auth_method.clone().unwrap_or_default(),
                _ => return,
            };
        });
    }

    fn fit_setup(&self, run: &Run, params: &mut Value, expect: Expect) -> Option<()> {
        let offers = |name: &str| run.offers(&format!("sessionCapabilities.{name}"));
        let system_prompt = &params["systemPrompt"];
        let is_supported = match system_prompt["mode"].as_str() {
            Some("override") => offers("systemPrompt.mode.override"),
            mode => mode == Some("append"),
        } && items(&system_prompt["content"])
            .iter()
            .all(|block| block["type"] == "text");

        let fields = params.as_object_mut()?;
        if !offers("systemPrompt") || !is_supported && expect != Expect::Refused {
            fields.remove("systemPrompt");
        }
        if !offers("additionalDirectories") {
            fields.remove("additionalDirectories");
        }
        // A receiver has to refuse a kind of cursor or of value that it does not know.
        let tags = [
            fields
                .get("replayFrom")
                .and_then(|cursor| cursor.get("type")),
            fields.get("type"),
        ];
        if tags.into_iter().flatten().any(is_private) {
            return None;
        }
        // Only a cursor that this agent gave is valid.
        fields.retain(|key, value| key != "cursor" || !value.is_string());
        if let Some(Value::Array(servers)) = fields.get_mut("mcpServers") {
            servers.retain_mut(|server| self.fit_server(run, server, expect));
        }
        Some(())
    }

    /// Points `server` at one of the suite's own. Says whether the agent takes its kind.
    fn fit_server(&self, run: &Run, server: &mut Value, expect: Expect) -> bool {
        if is_private(&server["type"]) {
            return false;
        }
        // A variable such as `BASH_ENV` would make even our own script do something else.
        if let Some(variables) = server.get_mut("env") {
            fixtures::fill(variables, &mut |key, text| {
                if key == "name" {
                    text.insert_str(0, "ACP_FIXTURE_");
                }
            });
        }
        let transport = server["type"]
            .as_str()
            .filter(|kind| ["http", "sse"].contains(kind));
        let transport = transport
            .or(server.get("url").map(|_| "http"))
            .map(str::to_owned);
        let Some(transport) = transport else {
            if expect != Expect::Refused && server.is_object() {
                let ours = run.servers.stdio("fixture", &[]);
                server["command"] = ours["command"].clone();
                server["args"] = ours["args"].clone();
            }
            return run.servers.has_stdio() && run.offers("mcpCapabilities.stdio");
        };
        let Some(remote) = &self.remote else {
            return false;
        };
        if let Some(Value::String(url)) = server.get_mut("url") {
            *url = remote.url(&transport);
        }
        run.offers(&format!("mcpCapabilities.{transport}"))
    }

    /// Puts in the present mode or value, so that a replay changes no setting.
    fn fit_choices(&self, method: &str, params: &mut Value) -> Option<()> {
        let setup = self.session.setup.result();
        match method {
            "session/set_mode" => replace(params, "modeId", setup["modes"].get("currentModeId")?),
            "session/set_config_option" => {
                let kind = if params["type"] == "boolean" || params["value"].is_boolean() {
                    "boolean"
                } else {
                    "select"
                };
                let fits = |option: &&Value| {
                    option["type"] == kind && is_settable(option, &option["currentValue"])
                };
                let option = items(&setup["configOptions"]).iter().find(fits)?;
                replace(params, "configId", id(option));
                replace(params, "value", &option["currentValue"]);
            }
            // A fixture's small number could be the id of a request of ours.
            "$/cancel_request" => replace(params, "requestId", &json!(1_000_000)),
            _ => {}
        }
        Some(())
    }
}

fn is_private(tag: &Value) -> bool {
    tag.as_str().is_some_and(|tag| tag.starts_with('_'))
}

fn fit_prompt(run: &Run, params: &mut Value, expect: Expect) -> Option<()> {
    // A key that two fixtures share would make the second a retry.
    replace(params, "idempotencyKey", &token().into());
    let Some(Value::Array(blocks)) = params
        .get_mut("prompt")
        .filter(|_| expect != Expect::Refused)
    else {
        return Some(());
    };
    let is_gated = |block: &Value| {
        BLOCKS.iter().any(|(kind, _, gate)| {
            block["type"] == *kind && gate.is_some_and(|gate| !run.offers(gate))
        })
    };
    blocks.retain(|block| !is_gated(block) && !is_private(&block["type"]));
    (!blocks.is_empty()).then_some(())
}

/// Replaces a field that has the type of `value`. A missing or wrong one is the fixture's point.
fn replace(params: &mut Value, key: &str, value: &Value) {
    let same_type =
        |field: &&mut Value| std::mem::discriminant(&**field) == std::mem::discriminant(value);
    if let Some(field) = params.get_mut(key).filter(same_type) {
        field.clone_from(value);
    }
}
