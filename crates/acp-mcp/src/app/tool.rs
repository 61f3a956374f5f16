//! One of the app's functions, with its arguments' type erased.

use std::error::Error;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use acp_client::Context;
use futures_util::{FutureExt, future::BoxFuture};
use rmcp::handler::server::common::schema_for_input;
use rmcp::model::{JsonObject, Tool};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::ToolOutput;

/// What a tool's function returns. The model reads an error's text, and may try again.
pub type ToolResult<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Who calls a tool.
#[derive(Clone, Debug)]
pub struct Caller(pub(super) Option<Context>);

impl Caller {
    /// The session whose agent makes the call.
    ///
    /// It is `None` only if the agent calls before it has answered `session/new`.
    pub fn session(&self) -> Option<&Context> {
        self.0.as_ref()
    }
}

type Function =
    dyn Fn(Caller, JsonObject) -> BoxFuture<'static, ToolResult<ToolOutput>> + Send + Sync;

#[derive(Clone)]
pub(super) struct AppTool {
    pub(super) listing: Tool,
    function: Arc<Function>,
}

impl AppTool {
    pub(super) fn new<A, F, R>(
        name: String,
        description: String,
        function: impl Fn(Caller, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        F: Future<Output = ToolResult<R>> + Send + 'static,
        R: Into<ToolOutput>,
    {
        let schema = schema_for_input::<A>();
        let schema = schema.unwrap_or_else(|_| {
            panic!("the arguments of `{name}` must be a struct with named fields")
        });
        let mut schema = Arc::unwrap_or_clone(schema);
        // Some models refuse every request while a tool's schema lacks this.
        schema
            .entry("properties")
            .or_insert_with(|| JsonObject::new().into());
        let function = move |caller, arguments: JsonObject| {
            let call = serde_json::from_value(arguments.into())
                .map(|arguments| function(caller, arguments));
            async {
                let call = call.map_err(|error| {
                    format!("The arguments do not fit the tool's schema: {error}")
                })?;
                Ok(call.await?.into())
            }
            .boxed()
        };
        Self {
            listing: Tool::new(name, description, schema),
            function: Arc::new(function),
        }
    }

    pub(super) async fn call(
        &self,
        caller: Caller,
        arguments: JsonObject,
    ) -> ToolResult<ToolOutput> {
        let call = AssertUnwindSafe(async { (self.function)(caller, arguments).await });
        call.catch_unwind()
            .await
            .unwrap_or_else(|_| Err("The tool crashed".into()))
    }
}
