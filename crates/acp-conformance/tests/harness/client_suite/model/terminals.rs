//! The model client's terminals.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use serde_json::{Value, json};

use super::files::is_inside;
use super::{Answer, Sender, has};

struct Terminal {
    process: Mutex<Child>,
    output: Mutex<Vec<u8>>,
    status: OnceLock<Value>,
    killed: AtomicBool,
    limit: usize,
}

#[derive(Default)]
pub(super) struct Terminals {
    by_id: HashMap<String, Arc<Terminal>>,
    created: usize,
    /// The folder of each descendant that has one other than the root session's.
    child_cwds: HashMap<Value, PathBuf>,
    cancelled: Arc<Mutex<Vec<Value>>>,
}

impl Terminals {
    pub(super) fn note_child(&mut self, parent: &Value, update: &Value) {
        let own = update["cwd"].as_str().filter(|_| !has("forget-child-cwd"));
        let inherited = self
            .child_cwds
            .get(parent)
            .filter(|_| !has("inherit-nothing"));
        if let Some(cwd) = own.map(PathBuf::from).or(inherited.cloned()) {
            self.child_cwds.insert(update["sessionId"].clone(), cwd);
        }
    }

    pub(super) fn cancel(&self, request: &Value) {
        self.cancelled.lock().unwrap().push(request.clone());
    }

    pub(super) fn serve(
        &mut self,
        method: &str,
        id: &Value,
        params: &Value,
        root: &Path,
        output: &Sender,
    ) -> Result<Option<Value>, i64> {
        if method == "terminal/create" {
            return self.create(params, root).map(Some);
        }
        let name = params["terminalId"].as_str().ok_or(-32602)?;
        let terminal = self.by_id.get(name).ok_or(-32002)?.clone();
        match method {
            "terminal/output" => return Ok(Some(terminal.output())),
            "terminal/wait_for_exit" if has("wait-on-the-reader") => {
                return Ok(Some(terminal.status.wait().clone()));
            }
            "terminal/wait_for_exit" if has("never-wait") => {
                return Ok(Some(json!({"exitCode": 7})));
            }
            "terminal/wait_for_exit" => {
                let (id, output, cancelled) = (id.clone(), output.clone(), self.cancelled.clone());
                let was_running =
                    terminal.status.get().is_none() && !terminal.killed.load(Ordering::SeqCst);
                thread::spawn(move || {
                    let status = terminal.status.wait().clone();
                    if was_running
                        && terminal.killed.load(Ordering::SeqCst)
                        && has("kill-forgets-waits")
                    {
                        return;
                    }
                    let code = if has("cancel-is-internal-error") {
                        -32603
                    } else {
                        -32800
                    };
                    output.answer(
                        &id,
                        if cancelled.lock().unwrap().contains(&id) {
                            Err(code)
                        } else {
                            Ok(status)
                        },
                    );
                });
                return Ok(None);
            }
            "terminal/kill" if !has("kill-releases") => {}
            "terminal/release" if has("release-keeps-id") => {}
            _ => drop(self.by_id.remove(name)),
        }
        if has("kill-clears-output") {
            terminal.output.lock().unwrap().clear();
        }
        terminal.killed.store(true, Ordering::SeqCst);
        let _ = terminal.process.lock().unwrap().kill();
        Ok(Some(json!({})))
    }

    fn create(&mut self, params: &Value, root: &Path) -> Answer {
        let items = |key| params[key].as_array().into_iter().flatten();
        let inherited = self
            .child_cwds
            .get(&params["sessionId"])
            .map_or(root, |cwd| cwd);
        let cwd = params["cwd"].as_str().map_or(inherited, Path::new);
        if has("deny") || !is_inside(cwd, root) && !has("no-roots") {
            return Err(-32602);
        }
        let mut command = Command::new(params["command"].as_str().ok_or(-32602)?);
        for argument in items("args").filter_map(Value::as_str) {
            command.args(argument.split(|character| character == ' ' && has("split-arguments")));
        }
        command.envs(
            items("env")
                .filter_map(|variable| variable["name"].as_str().zip(variable["value"].as_str())),
        );
        let spawned = command
            .current_dir(cwd)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        let mut process = spawned.map_err(|_| -32603)?;
        let mut pipe = process.stdout.take().unwrap();
        let limit = params["outputByteLimit"]
            .as_u64()
            .map_or(usize::MAX, |limit| limit as usize);
        let terminal = Arc::new(Terminal {
            process: process.into(),
            output: Mutex::default(),
            status: OnceLock::new(),
            killed: AtomicBool::new(false),
            limit,
        });

        self.created += usize::from(!has("one-terminal-id"));
        let name = format!("terminal-{}", self.created);
        self.by_id.insert(name.clone(), terminal.clone());
        let collecting = thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                let lines: Vec<_> = buffer[..count].split(|byte| *byte == b'\n').collect();
                let end = if has("pseudo-terminal") { "\r\n" } else { "\n" };
                terminal
                    .output
                    .lock()
                    .unwrap()
                    .extend(lines.join(end.as_bytes()));
            }
            let status = terminal.process.lock().unwrap().wait().unwrap();
            terminal.status.get_or_init(|| match status.code() {
                _ if has("killed-is-success") && terminal.killed.load(Ordering::SeqCst) => {
                    json!({"exitCode": 0})
                }
                Some(code) => json!({"exitCode": code}),
                None if has("pseudo-terminal") => json!({"exitCode": 137, "signal": null}),
                None => json!({"signal": "SIGKILL"}),
            });
        });
        if has("create-waits") {
            collecting.join().unwrap();
        }
        Ok(json!({"terminalId": name}))
    }
}

impl Terminal {
    fn output(&self) -> Value {
        let status = self
            .status
            .get()
            .cloned()
            .or(has("status-while-running").then(|| json!({"exitCode": 0})));
        let all = self.output.lock().unwrap();
        let cut = all.len().saturating_sub(self.limit);
        let kept = String::from_utf8_lossy(if has("keep-the-start") {
            &all[..all.len() - cut]
        } else {
            &all[cut..]
        });
        // A `swap` turns this into the escape of half a surrogate pair, which no `str` can hold.
        let kept = kept.replace(
            "\u{fffd}\u{fffd}\u{fffd}",
            if has("cut-code-units") { "<half>" } else { "" },
        );
        let kept = kept.trim_start_matches(|character| {
            character == char::REPLACEMENT_CHARACTER && !has("cut-anywhere")
        });
        json!({"output": kept, "truncated": cut > 0, "exitStatus": status})
    }
}
