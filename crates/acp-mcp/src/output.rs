//! What a tool returns.

use acp_types::v1::{ContentBlock, EmbeddedResourceResource};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The result of a tool call. It is made from text, content blocks or a JSON value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolOutput {
    /// What the model reads. MCP and ACP have the same blocks.
    pub content: Vec<ContentBlock>,
    /// The same result as data, for a tool that has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structured_content: Option<Value>,
    /// Whether the tool failed. The content then tells the model why.
    pub is_error: bool,
}

impl ToolOutput {
    /// The result for a model that reads only text.
    pub fn text(&self) -> String {
        if let (true, Some(data)) = (self.content.is_empty(), &self.structured_content) {
            return data.to_string();
        }
        let parts = self.content.iter().map(|block| match block {
            ContentBlock::Text(block) => block.text.as_str(),
            ContentBlock::ResourceLink(link) => &link.uri,
            ContentBlock::Resource(embedded) => match &embedded.resource {
                EmbeddedResourceResource::Text(resource) => &resource.text,
                _ => "(Not text.)",
            },
            _ => "(Not text.)",
        });
        Vec::from_iter(parts).join("\n")
    }
}

impl From<Vec<ContentBlock>> for ToolOutput {
    fn from(content: Vec<ContentBlock>) -> Self {
        Self {
            content,
            ..Self::default()
        }
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        vec![ContentBlock::from(text)].into()
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// The data goes out as text too, since not every agent reads structured content.
impl From<Value> for ToolOutput {
    fn from(data: Value) -> Self {
        let as_text = Self::from(data.to_string());
        Self {
            structured_content: Some(data),
            ..as_text
        }
    }
}
