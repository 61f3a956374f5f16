//! Builds the contenders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The built programs, by name.
pub struct Programs(HashMap<String, PathBuf>);

impl Programs {
    pub fn path(&self, name: &str) -> &Path {
        &self.0[name]
    }
}

fn release_build(package: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command.args(["build", "--release", "--locked", "--package", package]);
    command
}

pub fn build_programs() -> Result<Programs> {
    let mut examples = release_build("acp-examples");
    examples.args([
        "--manifest-path",
        "../Cargo.toml",
        "--bin",
        "stream-agent",
        "--bin",
        "acp-chat",
    ]);

    let mut programs = HashMap::new();
    for mut build in ["acp-bench", "ours", "rival"]
        .map(release_build)
        .into_iter()
        .chain([examples])
    {
        build
            .arg("--message-format=json-render-diagnostics")
            .stderr(Stdio::inherit());
        let output = build.output()?;
        ensure!(output.status.success(), "a build failed");
        for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
            let message = message?;
            if let (Some(name), Some(path)) = (
                message["target"]["name"].as_str(),
                message["executable"].as_str(),
            ) {
                programs.insert(name.to_owned(), path.into());
            }
        }
    }
    Ok(Programs(programs))
}

/// The processor time, user and system, of building `package` in an empty folder.
pub fn clean_build_seconds(package: &str, options: &[&str]) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let mut build = release_build(package);
    build.arg("--quiet").args(options);
    build
        .env("CARGO_TARGET_DIR", folder.path())
        .env("CARGO_BUILD_BUILD_DIR", folder.path());
    let before = children_seconds()?;
    ensure!(build.status()?.success(), "{package} did not build");
    Ok(children_seconds()? - before)
}

/// The sum of `cutime` and `cstime`, fields 16 and 17 in proc_pid_stat(5).
fn children_seconds() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let (_, from_field_3) = stat
        .rsplit_once(") ")
        .context("/proc/self/stat has no name")?;
    let ticks = from_field_3
        .split(' ')
        .skip(13)
        .take(2)
        .map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / rustix::param::clock_ticks_per_second() as f64)
}
