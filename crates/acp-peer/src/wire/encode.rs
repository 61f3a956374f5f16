//! Writes a message straight into the output buffer.

use std::io::{self, Write};

use acp_types::RpcError;
use serde::Serialize;
use serde_json::ser::Formatter;

/// Params or a result of any type, so that the code around them is compiled once.
pub(crate) trait Payload {
    fn write(&self, out: &mut Vec<u8>) -> serde_json::Result<()>;
}

pub(crate) struct Json<T>(pub(crate) T);

impl<T: Serialize> Payload for Json<T> {
    fn write(&self, out: &mut Vec<u8>) -> serde_json::Result<()> {
        self.0
            .serialize(&mut serde_json::Serializer::with_formatter(out, OneLine))
    }
}

/// The params that cancel our request with this id.
pub(crate) struct CancelParams(pub(crate) u64);

impl Payload for CancelParams {
    fn write(&self, out: &mut Vec<u8>) -> serde_json::Result<()> {
        member(out, br#"{"requestId":"#, &Json(self.0))?;
        out.push(b'}');
        Ok(())
    }
}

pub(crate) enum Message<'a> {
    Request {
        id: &'a dyn Payload,
        method: &'a str,
        params: &'a dyn Payload,
    },
    Notification {
        method: &'a str,
        params: &'a dyn Payload,
    },
    /// `id` is JSON text, echoed as it came.
    Response {
        id: &'a str,
        result: Result<&'a dyn Payload, &'a RpcError>,
    },
}

impl Message<'_> {
    /// Appends the message, without a line end.
    pub(crate) fn write(&self, out: &mut Vec<u8>) -> serde_json::Result<()> {
        match *self {
            Self::Request { id, method, params } => {
                member(out, br#"{"jsonrpc":"2.0","id":"#, id)?;
                member(out, br#","method":"#, &Json(method))?;
                object(out, br#","params":"#, params)?;
            }
            Self::Notification { method, params } => {
                member(out, br#"{"jsonrpc":"2.0","method":"#, &Json(method))?;
                object(out, br#","params":"#, params)?;
            }
            Self::Response { id, result } => {
                out.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
                out.extend_from_slice(id.as_bytes());
                match result {
                    Ok(result) if size_of_val(result) == 0 => {
                        object(out, br#","result":"#, result)?;
                    }
                    // An `Option` or a proxied result means its `null`.
                    Ok(result) => member(out, br#","result":"#, result)?,
                    Err(error) => member(out, br#","error":"#, &Json(error))?,
                }
            }
        }
        out.push(b'}');
        Ok(())
    }
}

fn member(out: &mut Vec<u8>, key: &[u8], value: &dyn Payload) -> serde_json::Result<()> {
    out.extend_from_slice(key);
    value.write(out)
}

/// ACP spells "nothing to say" as `{}`, so that is what `()` becomes.
fn object(out: &mut Vec<u8>, key: &[u8], value: &dyn Payload) -> serde_json::Result<()> {
    let start = out.len() + key.len();
    member(out, key, value)?;
    if out[start..] == *b"null" {
        out.truncate(start);
        out.extend_from_slice(b"{}");
    }
    Ok(())
}

/// Compact JSON that stays on one line even when it embeds a pretty-printed `RawValue`.
struct OneLine;

impl Formatter for OneLine {
    fn write_raw_fragment<W: Write + ?Sized>(&mut self, out: &mut W, raw: &str) -> io::Result<()> {
        raw.split(['\n', '\r'])
            .try_for_each(|piece| out.write_all(piece.as_bytes()))
    }
}
