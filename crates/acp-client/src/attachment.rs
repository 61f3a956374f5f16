//! What a user attaches to a prompt, as the best block that the agent accepts.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use acp_types::v1;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::{AgentConnection, Capability, Error, ErrorKind, Result};

/// More text than this would fill a model's context, and the agent can read the file in parts.
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 16 << 20;

/// The formats that the main models take. Any other fails the whole prompt there.
const IMAGE_TYPES: [&str; 4] = ["image/gif", "image/jpeg", "image/png", "image/webp"];

/// A file, an image or a selection for a prompt.
///
/// [`to_block`](Self::to_block) gives the first form that the agent accepts:
///
/// | Attachment | If the agent advertises it | Otherwise |
/// | --- | --- | --- |
/// | A selection | An embedded resource | Text that names the file and the lines |
/// | A text file | An embedded resource | A link; the text, if the agent may not see our disk |
/// | PNG, JPEG, GIF, WebP or audio | An image or audio block | As any other file |
/// | Any other file | | A link; embedded, if the agent may not see our disk and takes that |
/// | A folder, text over 1 MiB, or a file over 16 MiB | | A link |
///
/// Only a [local](crate::Connector::agent_is_local) agent is known to see the app's disk. Formats
/// are told by content, not by name.
///
/// ```no_run
/// use acp_client::{Attachment, Session};
///
/// async fn ask(session: &Session) -> Result<(), Box<dyn std::error::Error>> {
///     let picture = Attachment::file("screenshot.png").await?.to_block(session.agent())?;
///     session.prompt(["What is wrong here?".into(), picture]).await?;
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Attachment {
    /// Absolute. A pasted image has none.
    path: Option<PathBuf>,
    size: Option<u64>,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Text(String),
    Selection(RangeInclusive<u32>, String),
    Bytes(Vec<u8>),
    Unread,
}

impl Attachment {
    /// Reads the file at `path`, or names the folder there.
    ///
    /// # Errors
    ///
    /// The system's, or [`io::ErrorKind::InvalidInput`] for a pipe or a device.
    pub async fn file(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let read = move || {
            Self::read(&path).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot attach {path:?}: {error}"))
            })
        };
        tokio::task::spawn_blocking(read).await?
    }

    fn read(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        if !metadata.is_file() && !metadata.is_dir() {
            let cause = "it is neither a file nor a folder";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let size = metadata.is_file().then_some(metadata.len());
        let mut content = Content::Unread;
        if size.is_some_and(|size| size <= MAX_BYTES as u64) {
            let mut bytes = Vec::new();
            let file = File::open(path)?;
            file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            content = Content::of_file(bytes);
        }
        let path = Some(path.into());
        Ok(Self {
            path,
            size,
            content,
        })
    }

    /// An image that is no file, such as one from the clipboard.
    pub fn image(bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            path: None,
            size: None,
            content: Content::Bytes(bytes.into()),
        }
    }

    /// The `text` of some `lines` of a file, counted from 1. The file is not read, so the text may
    /// have unsaved edits.
    pub fn selection(
        path: impl AsRef<Path>,
        lines: RangeInclusive<u32>,
        text: impl Into<String>,
    ) -> Self {
        let path = path.as_ref();
        // A rooted path is kept as it is, since it may be one of a remote agent's system.
        let absolute = std::path::absolute(path).ok().filter(|_| !path.has_root());
        Self {
            path: Some(absolute.unwrap_or_else(|| path.into())),
            size: None,
            content: Content::Selection(lines, text.into()),
        }
    }

    /// The block to put in a prompt for `agent`.
    ///
    /// # Errors
    ///
    /// Only for an [`image`](Self::image), which has no file to fall back on:
    /// [`Unsupported`](ErrorKind::Unsupported) if the agent takes no images or the format is none
    /// of the four, and [`TooLarge`](ErrorKind::TooLarge) over 16 MiB.
    pub fn to_block(&self, agent: &AgentConnection) -> Result<v1::ContentBlock> {
        let Some(path) = &self.path else {
            return self.pasted(agent);
        };
        let uri = file_uri(path);
        let embeds = agent.supports(Capability::EmbeddedContext);
        let sees_disk = agent.connection().is_local();
        let text_block = |uri: String, text: &str| match embeds {
            true => v1::EmbeddedResource::new(v1::TextResourceContents::new(uri, text)).into(),
            false => quoted(&uri, text).into(),
        };
        let mut format = None;
        match &self.content {
            Content::Selection(lines, text) => {
                let uri = format!("{uri}#L{}:{}", lines.start(), lines.end());
                return Ok(text_block(uri, text));
            }
            Content::Text(text) if embeds || !sees_disk => return Ok(text_block(uri, text)),
            Content::Bytes(bytes) => {
                format = format_of(bytes);
                let data = || STANDARD.encode(bytes);
                match format {
                    Some(it) if IMAGE_TYPES.contains(&it) && agent.supports(Capability::Images) => {
                        return Ok(v1::ImageContent::new(data(), it).uri(uri).into());
                    }
                    Some(it) if it.starts_with("audio/") && agent.supports(Capability::Audio) => {
                        return Ok(v1::AudioContent::new(data(), it).into());
                    }
                    _ if embeds && !sees_disk => {
                        let mut blob = v1::BlobResourceContents::new(uri, data());
                        blob.mime_type = format.map(Into::into);
                        return Ok(v1::EmbeddedResource::new(blob).into());
                    }
                    _ => {}
                }
            }
            Content::Text(_) | Content::Unread => {}
        }
        let name = path.file_name().unwrap_or(path.as_os_str());
        let mut link = v1::ResourceLink::new(name.to_string_lossy().into_owned(), uri);
        link.mime_type = format.map(Into::into);
        link.size = self.size.and_then(|size| size.try_into().ok());
        Ok(link.into())
    }

    fn pasted(&self, agent: &AgentConnection) -> Result<v1::ContentBlock> {
        let bytes = match &self.content {
            Content::Bytes(bytes) => bytes.as_slice(),
            _ => &[],
        };
        let format = format_of(bytes).filter(|it| IMAGE_TYPES.contains(it));
        let (kind, cause) = match format {
            None => (
                ErrorKind::Unsupported,
                "the image is not PNG, JPEG, GIF or WebP",
            ),
            _ if bytes.len() > MAX_BYTES => (ErrorKind::TooLarge, "the image is over 16 MiB"),
            Some(format) if agent.supports(Capability::Images) => {
                return Ok(v1::ImageContent::new(STANDARD.encode(bytes), format).into());
            }
            Some(_) => (ErrorKind::Unsupported, "the agent takes no images"),
        };
        let message = format!("{cause}; save it, and attach the file");
        Err(Error::new(kind, message))
    }
}

impl Content {
    fn of_file(bytes: Vec<u8>) -> Self {
        // Some PDFs are all ASCII.
        let is_binary = bytes.contains(&0) || bytes.starts_with(b"%PDF-");
        match str::from_utf8(&bytes) {
            // It has grown since its size was read.
            _ if bytes.len() > MAX_BYTES => Self::Unread,
            Ok(text) if !is_binary && text.len() > MAX_TEXT_BYTES => Self::Unread,
            Ok(text) if !is_binary => Self::Text(text.trim_start_matches('\u{feff}').into()),
            _ => Self::Bytes(bytes),
        }
    }
}

fn format_of(bytes: &[u8]) -> Option<&'static str> {
    Some(match infer::get(bytes)?.mime_type() {
        // The names that models know these by.
        "audio/x-wav" => "audio/wav",
        "audio/x-flac" => "audio/flac",
        "audio/x-aiff" => "audio/aiff",
        other => other,
    })
}

/// A Markdown block whose fence is longer than any inside it.
fn quoted(uri: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(longest.unwrap_or(0).max(2) + 1);
    let text = text.strip_suffix('\n').unwrap_or(text);
    format!("\n<{uri}>\n{fence}\n{text}\n{fence}\n")
}

fn file_uri(path: &Path) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b':')
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    if !cfg!(windows) {
        let bytes = path.as_os_str().as_encoded_bytes();
        return format!("file://{}", percent_encode(bytes, ESCAPED));
    }
    let path = path.to_string_lossy().replace('\\', "/");
    let path = path.replacen("//?/UNC/", "//", 1).replacen("//?/", "", 1);
    let (scheme, path) = match path.strip_prefix("//") {
        Some(with_host) => ("file://", with_host),
        None => ("file:///", path.trim_start_matches('/')),
    };
    format!("{scheme}{}", percent_encode(path.as_bytes(), ESCAPED))
}

/// Leaves the content out, as it is conversation text.
impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}
