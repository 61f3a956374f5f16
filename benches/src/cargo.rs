//! Builds the contenders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const RELEASE: &str = "5789e6e";

/// The built programs, by name.
pub struct Programs(HashMap<String, PathBuf>);

impl Programs {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let program =
            |entry: std::fs::DirEntry| (entry.file_name().display().to_string(), entry.path());
        let programs = std::fs::read_dir(folder)?.map(|entry| Ok(entry.map(program)?));
        programs.collect::<Result<_>>().map(Self)
    }

    pub fn path(&self, name: &str) -> &Path {
        self.0
            .get(name)
            .unwrap_or_else(|| panic!("the program {name} is missing"))
    }
}

fn release_build(package: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command.args(["build", "--release", "--locked", "--package", package]);
    command
}

pub fn build_programs(with_mock: bool, with_released: bool) -> Result<Programs> {
    let in_workspace = |package, programs: &[&str]| {
        let mut build = release_build(package);
        build.args(["--manifest-path", "../Cargo.toml"]);
        build.args(programs.iter().flat_map(|name| ["--bin", name]));
        build
    };
    let mut builds = Vec::from(["acp-bench", "ours", "rival"].map(release_build));
    builds.push(in_workspace("acp-examples", &["stream-agent", "acp-chat"]));
    builds.extend(with_mock.then(|| in_workspace("acp-conformance", &["acp-conformance"])));
    if with_released {
        builds.push(released_agent()?);
    }

    let mut programs = HashMap::new();
    for mut build in builds {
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

/// The build of `stored-agent` as `released-agent`, on a copy of the first release.
fn released_agent() -> Result<Command> {
    let benches = Path::new(env!("CARGO_MANIFEST_DIR"));
    let tree = benches.join("target/released");
    let source = tree.join("examples/src/bin/released-agent.rs");
    std::fs::create_dir_all(&tree)?;
    let mut archive = Command::new("git");
    archive
        .current_dir(benches.join(".."))
        .args(["archive", RELEASE]);
    let mut archive = archive.stdout(Stdio::piped()).spawn()?;
    let mut tar = Command::new("tar");
    tar.current_dir(&tree).arg("-x");
    let unpacked = tar
        .stdin(archive.stdout.take().context("no pipe")?)
        .status()?;
    ensure!(
        archive.wait()?.success() && unpacked.success(),
        "cannot unpack the release {RELEASE}; in a shallow clone, run `git fetch --unshallow`"
    );
    std::fs::copy(benches.join("ours/src/bin/stored-agent.rs"), source)?;
    let mut build = release_build("acp-examples");
    build.current_dir(tree).args(["--bin", "released-agent"]);
    Ok(build)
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
