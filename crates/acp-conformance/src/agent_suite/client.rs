//! The client that the suite plays: what it offers, and how it answers the agent's requests.
//!
//! It runs no command and writes no file. Terminals exit at once with no output, and written text
//! is kept in memory, as an editor keeps an unsaved buffer.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::form;
use crate::{Side, live::Line, version::Version};

pub(super) const PERMISSION: &str = "session/request_permission";
pub(super) const ELICITATION: &str = "elicitation/create";
pub(super) const WAIT_FOR_EXIT: &str = "terminal/wait_for_exit";

/// The most file text served in one probe, since the answers wait in memory until they are read.
const MAX_SERVED: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Offer {
    Everything,
    /// Reading files and no more, with the rest declined in so many words.
    Part,
    Nothing,
}

impl Offer {
    /// The params of `initialize`.
    pub(super) fn params(self, version: Version) -> Value {
        let capabilities = match (self, version) {
            (Self::Nothing, _) => None,
            (Self::Part, Version::V1) => Some(json!({
                "fs": {"readTextFile": true, "writeTextFile": false},
                "terminal": false,
                "auth": {"terminal": false},
                "elicitation": {},
                "plan": null,
                "subagents": null,
                "session": {"configOptions": {}},
            })),
            (Self::Part, Version::V2) => Some(json!({"auth": {}, "elicitation": {}})),
            (Self::Everything, Version::V1) => Some(json!({
                "fs": {"readTextFile": true, "writeTextFile": true},
                "terminal": true,
                "auth": {"terminal": true},
                "elicitation": {"form": {}, "url": {}},
                "plan": {},
                "subagents": {},
                "session": {"compaction": {}, "notices": {}, "configOptions": {"boolean": {}}},
            })),
            (Self::Everything, Version::V2) => {
                Some(json!({"auth": {"terminal": {}}, "elicitation": {"form": {}, "url": {}}}))
            }
        };
        let mut params = json!({"protocolVersion": version.number()});
        if capabilities.is_some() || version.is_v2() {
            params[version.info_key(Side::Client)] =
                json!({"name": "acp-conformance", "version": env!("CARGO_PKG_VERSION")});
        }
        if let Some(capabilities) = capabilities {
            params[version.pick("clientCapabilities", "capabilities")] = capabilities;
        }
        params
    }
}

/// A `result`, or an `error`.
pub(super) type Reply = Result<Value, Value>;

pub(super) struct Client {
    offer: Offer,
    root: PathBuf,
    terminals: usize,
    pub(super) conduct: Conduct,
}

/// What a probe may change. Each probe starts from the default.
#[derive(Default)]
pub(super) struct Conduct {
    /// Whether the user allows tools and fills in forms, or refuses.
    pub(super) agrees: bool,
    /// Requests of this method are left to the probe, in `held`.
    pub(super) holds: Option<&'static str>,
    pub(super) held: VecDeque<Line>,
    /// Sessions whose turn is cancelled.
    pub(super) cancelled: HashSet<String>,
    buffers: HashMap<String, String>,
    served: usize,
}

impl Client {
    pub(super) fn new(offer: Offer, root: &Path) -> Self {
        Self {
            offer,
            root: root.to_owned(),
            terminals: 0,
            conduct: Conduct::default(),
        }
    }

    pub(super) fn offer(&self) -> Offer {
        self.offer
    }

    /// The reply to `request`, unless it is held for the probe.
    pub(super) fn serve(&mut self, request: &Line) -> Option<Reply> {
        if self.conduct.holds == request.method() && !self.is_cancelled(request) {
            self.conduct.held.push_back(request.clone());
            return None;
        }
        Some(self.reply(request))
    }

    pub(super) fn reply(&mut self, request: &Line) -> Reply {
        let (params, cancelled) = (request.params(), self.is_cancelled(request));
        let exited = json!({"exitCode": 0});
        match request.method().unwrap_or_default() {
            PERMISSION if cancelled => Ok(json!({"outcome": {"outcome": "cancelled"}})),
            PERMISSION => {
                let kind = if self.conduct.agrees {
                    "allow_once"
                } else {
                    "reject_once"
                };
                Ok(choose(request, kind).unwrap_or(json!({"outcome": {"outcome": "cancelled"}})))
            }
            "fs/read_text_file" if self.offer == Offer::Part && !request.version.is_v2() => {
                self.read(params)
            }
            method
                if self.offer != Offer::Everything
                    || (request.version.is_v2() && method != ELICITATION) =>
            {
                Err(error(-32601, "Method not found"))
            }
            ELICITATION if cancelled => Ok(json!({"action": "cancel"})),
            ELICITATION if !self.conduct.agrees => Ok(json!({"action": "decline"})),
            ELICITATION if params["mode"] != "form" => Ok(json!({"action": "accept"})),
            ELICITATION => {
                let content = form::fill(&params["requestedSchema"], "sample");
                Ok(json!({"action": "accept", "content": content}))
            }
            "fs/read_text_file" => self.read(params),
            "fs/write_text_file" => self.write(params),
            "terminal/create" => {
                self.terminals += 1;
                Ok(json!({"terminalId": format!("terminal-{}", self.terminals)}))
            }
            "terminal/output" => {
                Ok(json!({"output": "", "truncated": false, "exitStatus": exited}))
            }
            WAIT_FOR_EXIT => Ok(exited),
            "terminal/kill" | "terminal/release" => Ok(json!({})),
            _ => Err(error(-32601, "Method not found")),
        }
    }

    fn is_cancelled(&self, request: &Line) -> bool {
        let session = request.params()["sessionId"].as_str();
        session.is_some_and(|id| self.conduct.cancelled.contains(id))
    }

    fn read(&mut self, params: &Value) -> Reply {
        let path = params["path"].as_str().unwrap_or_default();
        let text = self.conduct.buffers.get(path).cloned();
        let text = text.or_else(|| self.read_inside_root(path));
        let text = text.ok_or_else(|| error(-32002, "Resource not found"))?;
        self.conduct.served += text.len();
        if self.conduct.served > MAX_SERVED {
            self.conduct.buffers.clear();
            return Err(error(
                -32603,
                "The test client serves no more text in this probe",
            ));
        }
        let number = |key| params[key].as_u64().and_then(|n| usize::try_from(n).ok());
        let lines = text.split_inclusive('\n');
        let lines = lines.skip(number("line").unwrap_or(1).saturating_sub(1));
        let content: String = lines.take(number("limit").unwrap_or(usize::MAX)).collect();
        Ok(json!({"content": content}))
    }

    fn read_inside_root(&self, path: &str) -> Option<String> {
        let path = Path::new(path).canonicalize().ok()?;
        if !path.starts_with(self.root.canonicalize().ok()?) || !path.is_file() {
            return None;
        }
        let room = MAX_SERVED.saturating_sub(self.conduct.served) + 1;
        std::io::read_to_string(File::open(path).ok()?.take(room as u64)).ok()
    }

    fn write(&mut self, params: &Value) -> Reply {
        let (Some(path), Some(text)) = (params["path"].as_str(), params["content"].as_str()) else {
            return Err(error(-32602, "Invalid params"));
        };
        self.conduct
            .buffers
            .insert(path.to_owned(), text.to_owned());
        Ok(json!({}))
    }
}

/// The result that picks the option of `kind` in a permission request, if there is one.
pub(super) fn choose(request: &Line, kind: &str) -> Option<Value> {
    let options = request.params()["options"].as_array()?;
    let option = options.iter().find(|option| option["kind"] == kind)?;
    // With a repeated id, the agent might take the answer for an "always" option.
    let namesakes = options
        .iter()
        .filter(|other| other["optionId"] == option["optionId"]);
    let outcome = json!({"outcome": "selected", "optionId": option["optionId"]});
    (namesakes.count() == 1).then(|| json!({"outcome": outcome}))
}

pub(super) fn error(code: i64, message: &str) -> Value {
    json!({"code": code, "message": message})
}
