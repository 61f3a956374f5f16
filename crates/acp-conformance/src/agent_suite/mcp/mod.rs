//! The MCP servers that the suite gives to the agent, and the secret that it plants in them.
//!
//! The stdio server is a shell script, so that it needs no program of ours: the suite also runs
//! as a library, within somebody else's test binary.

mod http;
mod secret;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

pub(super) use self::{http::Remote, secret::Secret};
use super::workspace;
use crate::version::Version;

const SHELL: &str = "/bin/sh";

pub(super) struct Servers {
    version: Version,
    script: PathBuf,
    remote: Option<Remote>,
}

impl Servers {
    pub(super) fn new(folder: &Path, version: Version) -> io::Result<Self> {
        let script = folder.join("mcp-server.sh");
        // A checkout on Windows may have changed the line endings.
        fs::write(&script, include_str!("server.sh").replace('\r', ""))?;
        #[cfg(unix)]
        fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        Ok(Self {
            version,
            script,
            remote: None,
        })
    }

    pub(super) fn has_stdio(&self) -> bool {
        cfg!(unix) && Path::new(SHELL).exists()
    }

    /// A command that is harmless with any arguments, and with none.
    pub(super) fn script(&self) -> String {
        workspace::text(&self.script)
    }

    /// The file that the stdio server `name` makes once the agent has spoken to it.
    pub(super) fn contact_file(&self, name: &str) -> PathBuf {
        self.script.with_file_name(format!("contact-{name}"))
    }

    /// The entry for a stdio server. The script is not the command, since a temporary folder may
    /// forbid running programs.
    pub(super) fn stdio(&self, name: &str, arguments: &[&str]) -> Value {
        let ours = [self.script(), workspace::text(&self.contact_file(name))];
        let args: Vec<_> = ours
            .iter()
            .map(String::as_str)
            .chain(arguments.iter().copied())
            .collect();
        let mut server = json!({"name": name, "command": SHELL, "args": args, "env": []});
        if self.version.is_v2() {
            server["type"] = "stdio".into();
        }
        server
    }

    /// The HTTP servers, which listen on the loopback address from the first call on.
    pub(super) async fn remote(&mut self) -> io::Result<&Remote> {
        let remote = match self.remote.take() {
            Some(remote) => remote,
            None => Remote::start().await?,
        };
        Ok(self.remote.insert(remote))
    }
}
