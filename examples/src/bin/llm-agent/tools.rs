//! The model's tools. They reach files and commands only through the client.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{path::Component, time::Duration};

use acp_agent::{
    Error, ErrorCode, ErrorKind, Result, SessionHandle, ToolHandle, Turn, unique_id, v1::*,
};
use acp_mcp::McpServers;
use serde_json::{Value, json};

use crate::{mcp, secrets::Secrets, warn};

/// How long a command may run.
const SHELL_TIMEOUT: Duration = Duration::from_secs(600);
/// How many characters of a result the model gets.
const MAX_RESULT: usize = 50_000;
/// How many tools the model is offered. OpenAI refuses a request with more.
const MAX_TOOLS: usize = 128;

pub(crate) struct Tools {
    mcp: McpServers,
    key: Secrets,
    /// How many tools the user knows to be left out.
    left_out: AtomicUsize,
}

impl Tools {
    pub(crate) async fn connect(
        session: &SessionHandle,
        servers: &[McpServer],
        key: &Secrets,
    ) -> Self {
        Self {
            mcp: mcp::connect(session, servers).await,
            key: key.clone(),
            left_out: AtomicUsize::new(0),
        }
    }

    /// The tools that this client can carry out, and those of its MCP servers.
    pub(crate) async fn definitions(&self, turn: &Turn) -> Result<Vec<Value>> {
        let client = turn.session().client().capabilities();
        let (string, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
        let mut tools = Vec::new();
        let mut offer = |name: &str, description: &str, parameters: Value| {
            let tool = json!({"name": name, "description": description, "parameters": parameters});
            tools.push(json!({"type": "function", "function": tool}));
        };
        if client.fs.read_text_file {
            let fields = json!({"path": string, "line": integer, "limit": integer});
            let about = "Read a text file, or `limit` lines of it starting at `line` (from 1).";
            offer("read_file", about, schema(fields, &["path"]));
        }
        if client.fs.write_text_file {
            let fields = json!({"path": string, "content": string});
            let about = "Create a text file, or replace its whole content.";
            offer("write_file", about, schema(fields, &["path", "content"]));
        }
        if client.terminal {
            let fields = json!({"command": string});
            let about = "Run a shell command line in the working folder.";
            offer("shell", about, schema(fields, &["command"]));
        }
        for tool in self.mcp.tools() {
            offer(tool.name(), tool.description(), mcp::parameters(&tool));
        }
        let excess = tools.split_off(tools.len().min(MAX_TOOLS));
        if self.left_out.swap(excess.len(), Relaxed) < excess.len() {
            let names = excess
                .iter()
                .take(20)
                .filter_map(|it| it["function"]["name"].as_str());
            let (count, names) = (excess.len(), Vec::from_iter(names).join(", "));
            let text = format!(
                "A model takes {MAX_TOOLS} tools, so the last {count} are left out: {names}"
            );
            warn(turn, &text).await?;
        }
        Ok(tools)
    }

    /// Runs one call and returns what to tell the model, which hears of failures and rejections
    /// too. Only a cancel ends the turn.
    pub(crate) async fn call(&self, turn: &Turn, name: &str, arguments: &str) -> Result<String> {
        let input = match arguments.trim() {
            "" => json!({}),
            json => serde_json::from_str(json).unwrap_or_else(|_| json.into()),
        };
        let field = |name| input[name].as_str().unwrap_or_default();
        let (kind, title) = match name {
            "read_file" => (ToolKind::Read, format!("Read {}", field("path"))),
            "write_file" => (ToolKind::Edit, format!("Write {}", field("path"))),
            "shell" => (ToolKind::Execute, field("command").to_owned()),
            _ => (ToolKind::Other, name.to_owned()),
        };
        let call = ToolCall::new(unique_id(), title).name(name).kind(kind);
        let mut tool = turn.tool_call(call.raw_input(input.clone())).await?;

        let client = turn.session().client().capabilities();
        let result = match name {
            _ if !input.is_object() => Err(Error::failed("The arguments are not a JSON object")),
            "read_file" if client.fs.read_text_file => read_file(turn, &mut tool, &input).await,
            "write_file" if client.fs.write_text_file => {
                write_file(turn, &mut tool, &input, &self.key).await
            }
            "shell" if client.terminal => shell(turn, &mut tool, &input).await,
            _ => mcp::call(&self.mcp, turn, &mut tool, name, input).await,
        };
        match result {
            Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
            Err(error) => {
                let reason = self.tidy(&error.to_string());
                tool.fail(&reason).await?;
                Ok(reason)
            }
            Ok(output) => {
                let output = self.tidy(&output);
                tool.update(|call| call.raw_output(json!(output))).await?;
                tool.complete().await?;
                Ok(output)
            }
        }
    }

    /// A result is stored and sent on, so it loses the key (think of `cat .env`) and any excess.
    fn tidy(&self, result: &str) -> String {
        let mut result = self.key.hide(result);
        if let Some((end, _)) = result.char_indices().nth(MAX_RESULT) {
            result.replace_range(end.., "\n[The rest is cut off.]");
        }
        result
    }
}

async fn read_file(turn: &Turn, tool: &mut ToolHandle, input: &Value) -> Result<String> {
    let session = turn.session();
    let path = session.resolve(required(input, "path")?);
    tool.locate(ToolCallLocation::new(&path)).await?;
    let climbs = path.components().any(|part| part == Component::ParentDir);
    if climbs || !path.starts_with(session.cwd()) {
        tool.ask().await?;
    } else {
        tool.start().await?;
    }
    let number = |name| input[name].as_u64()?.try_into().ok();
    let mut request = ReadTextFileRequest::new(session.id().clone(), path);
    (request.line, request.limit) = (number("line"), number("limit"));
    Ok(turn.read_text_file_with(request).await?.content)
}

async fn write_file(
    turn: &Turn,
    tool: &mut ToolHandle,
    input: &Value,
    key: &Secrets,
) -> Result<String> {
    let (path, content) = (required(input, "path")?, required(input, "content")?);
    let mut diff = Diff::new(path, content);
    diff.old_text = match turn.read_text_file(path).await {
        Ok(old) => Some(old),
        Err(error) if says_missing(&error) => None,
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            let title = format!("Write {path}, replacing whatever it holds");
            tool.update(|call| call.title(title)).await?;
            None
        }
        Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
        // It would be shown as a new file, and the user would lose the old one unawares.
        Err(error) => {
            return Err(format!("The file cannot be read, so it is not replaced: {error}").into());
        }
    };
    // The diff would show the key, and the model, which never saw it, would overwrite it.
    if diff.old_text.as_ref().is_some_and(|old| key.appear_in(old)) {
        return Err("This file holds the API key, so the user must edit it".into());
    }
    tool.add(diff).await?;
    tool.ask().await?;
    turn.write_text_file(path, content).await?;
    Ok(format!("Wrote {path}"))
}

/// Not every editor uses the protocol's code for a missing file.
fn says_missing(error: &Error) -> bool {
    error.remote().is_some_and(|remote| {
        let text = json!(remote).to_string().to_lowercase();
        let words = ["enoent", "no such file", "does not exist", "file not found"];
        remote.code() == ErrorCode::RESOURCE_NOT_FOUND || words.iter().any(|it| text.contains(it))
    })
}

async fn shell(turn: &Turn, tool: &mut ToolHandle, input: &Value) -> Result<String> {
    let line = required(input, "command")?;
    tool.ask().await?;
    // Not `sh -c LINE`: a client that joins arguments unquoted would run another command than
    // the user approved. A whole line means the same in every client that runs it at all.
    let terminal = turn.terminal(line, [""; 0]).await?;
    tool.add(&terminal).await?;
    let outcome = terminal.run(SHELL_TIMEOUT).await?;
    let ending = match outcome.exit_code {
        _ if outcome.timed_out => format!("Killed after {SHELL_TIMEOUT:?}"),
        Some(code) => format!("Exit code {code}"),
        None => "Ended by a signal".to_owned(),
    };
    let report = format!("{ending}\n{}", outcome.output);
    match outcome.success() {
        true => Ok(report),
        false => Err(report.into()),
    }
}

fn schema(fields: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": fields, "required": required})
}

fn required<'a>(input: &'a Value, name: &str) -> Result<&'a str> {
    let missing = || format!("The argument `{name}` must be a string").into();
    input[name].as_str().ok_or_else(missing)
}
