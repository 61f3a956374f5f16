//! The tools of a session's MCP servers, as the model sees and calls them.

use std::time::Duration;

use acp_agent::{Result, SessionHandle, ToolHandle, Turn, v1::*};
use acp_mcp::{McpOptions, McpServers, McpTool};
use serde_json::{Value, json};

use crate::endpoint::KEY_VARIABLE;

/// How long a tool may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

/// The session goes on without a server that fails.
pub(crate) async fn connect(session: &SessionHandle, servers: &[McpServer]) -> McpServers {
    let options = McpOptions::new()
        .withhold_variable(KEY_VARIABLE)
        .on_stderr(|_, line| eprintln!("{}", line.escape_debug()));
    let servers = McpServers::connect(session, servers, options).await;
    for failure in servers.failures() {
        eprintln!("{failure}");
    }
    servers
}

/// A tool's schema with the parts that JSON Schema leaves optional, and OpenAI demands.
pub(crate) fn parameters(tool: &McpTool) -> Value {
    fn give_arrays_items(schema: &mut Value) {
        if schema["type"] == "array" && schema["items"].is_null() {
            schema["items"] = json!({});
        }
        match schema {
            Value::Object(fields) => fields.values_mut().for_each(give_arrays_items),
            Value::Array(items) => items.iter_mut().for_each(give_arrays_items),
            _ => {}
        }
    }
    let mut schema = Value::from(tool.input_schema().clone());
    give_arrays_items(&mut schema);
    schema["type"] = json!("object");
    if !schema["properties"].is_object() {
        schema["properties"] = json!({});
    }
    schema
}

pub(crate) async fn call(
    servers: &McpServers,
    turn: &Turn,
    handle: &mut ToolHandle,
    name: &str,
    input: Value,
) -> Result<String> {
    let tool = servers.tools().into_iter().find(|tool| tool.name() == name);
    let tool = tool.ok_or("There is no such tool")?;
    handle.ask().await?;
    // Dropping the call tells the server to stop.
    let call = tokio::time::timeout(CALL_TIMEOUT, tool.call(input));
    let output = turn.until_cancelled(call).await?;
    let output = output.map_err(|_| format!("No answer in {CALL_TIMEOUT:?}"))??;
    match output.is_error {
        true => Err(output.text().into()),
        false => Ok(output.text()),
    }
}
