//! What prompts, messages and tool results are made of.

use serde_json::{Map, Value};

use crate::Meta;
use crate::wire::type_of;

tagged_union! {
    /// One piece of content. A string converts into a text block.
    ///
    /// ```
    /// use acp_types::v1::{ContentBlock, ResourceLink};
    ///
    /// assert_eq!(ContentBlock::from("hi").as_text(), Some("hi"));
    /// let link = ContentBlock::from(ResourceLink::new("lib.rs", "file:///src/lib.rs"));
    /// assert_eq!(link.tag(), "resource_link");
    /// ```
    pub enum ContentBlock by "type" {
        /// Text. Every agent takes it.
        Text(TextContent) = "text",
        /// A picture. In a prompt, only if the agent advertises `image`.
        Image(ImageContent) = "image",
        /// Sound. In a prompt, only if the agent advertises `audio`.
        Audio(AudioContent) = "audio",
        /// The address of a resource. Every agent takes it.
        ResourceLink(ResourceLink) = "resource_link",
        /// A resource with its content. In a prompt, only if the agent advertises
        /// `embeddedContext`.
        Resource(EmbeddedResource) = "resource",
    }

    /// What an embedded resource holds.
    pub enum EmbeddedResourceResource by "type" {
        /// Text. Written without a `type`.
        Text(TextResourceContents) = "text" if is_text,
        /// Bytes. Written without a `type`.
        Blob(BlobResourceContents) = "blob" if is_blob,
    }
}

fn is_text(object: &Map<String, Value>) -> bool {
    match object.get("text") {
        Some(Value::String(_)) => true,
        text => !is_blob(object) && (text.is_some() || type_of(object).is_none()),
    }
}

fn is_blob(object: &Map<String, Value>) -> bool {
    object.contains_key("blob")
}

impl ContentBlock {
    /// The text, if this is a text block.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(block) => Some(&block.text),
            _ => None,
        }
    }

    /// The text without a copy, if this is a text block.
    pub fn into_text(self) -> Option<String> {
        match self {
            Self::Text(block) => Some(block.text),
            _ => None,
        }
    }
}

from! {
    |text: &str| -> ContentBlock { TextContent::new(text).into() }
    |text: String| -> ContentBlock { TextContent::new(text).into() }
    |text: &String| -> ContentBlock { TextContent::new(text).into() }
}

string_enum! {
    /// A party to the conversation.
    pub enum Role {
        /// The model.
        Assistant = "assistant",
        /// The person.
        User = "user",
    }
}

object! {
    /// Plain text or Markdown.
    pub struct TextContent(
        /// The text.
        text: String,
    ) {
        /// Hints on who it is for and how much it matters.
        annotations: Option<Box<Annotations>> [lenient],
    }

    /// A picture.
    pub struct ImageContent(
        /// The bytes, in base64.
        data: String,
        /// Their format, such as `image/png`.
        mime_type as "mimeType": String,
    ) {
        /// Where the picture came from.
        uri: Option<String> [lenient],
        /// Hints on who it is for and how much it matters.
        annotations: Option<Box<Annotations>> [lenient],
    }

    /// A recording.
    pub struct AudioContent(
        /// The bytes, in base64.
        data: String,
        /// Their format, such as `audio/wav`.
        mime_type as "mimeType": String,
    ) {
        /// Hints on who it is for and how much it matters.
        annotations: Option<Box<Annotations>> [lenient],
    }

    /// Points to a resource that the receiver may fetch for itself.
    pub struct ResourceLink(
        /// A short name, such as the file's.
        name: String,
        /// Where it is.
        uri: String,
    ) {
        /// A label to show in place of the name.
        title: Option<String> [lenient],
        /// What it holds, in words.
        description: Option<String> [lenient],
        /// Its format.
        mime_type as "mimeType": Option<String> [lenient],
        /// Its length in bytes.
        size: Option<i64> [lenient],
        /// Hints on who it is for and how much it matters.
        annotations: Option<Box<Annotations>> [lenient],
    }

    /// A resource sent whole, such as a file with unsaved changes.
    pub struct EmbeddedResource(
        /// Its address and content.
        resource: EmbeddedResourceResource,
    ) {
        /// Hints on who it is for and how much it matters.
        annotations: Option<Box<Annotations>> [lenient],
    }

    /// A resource that is text.
    pub struct TextResourceContents(
        /// Where it came from.
        uri: String,
        /// The content.
        text: String,
    ) {
        /// Its format.
        mime_type as "mimeType": Option<String> [lenient],
    }

    /// A resource that is not text.
    pub struct BlobResourceContents(
        /// Where it came from.
        uri: String,
        /// The bytes, in base64.
        blob: String,
    ) {
        /// Its format.
        mime_type as "mimeType": Option<String> [lenient],
    }

    /// Hints about a piece of content. Blocks hold them boxed, as few have any.
    pub struct Annotations() {
        /// Who it is meant for.
        audience: Option<Vec<Role>> [lenient],
        /// When its source last changed, in ISO 8601.
        last_modified as "lastModified": Option<String> [lenient],
        /// How much it matters beside other content.
        priority: Option<f64> [lenient],
    }
}
