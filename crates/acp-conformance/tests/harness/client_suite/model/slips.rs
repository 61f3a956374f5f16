//! Faults in what the model client sends, each spelled out by a word of its command line.
//!
//! | Word | Does |
//! | --- | --- |
//! | `swap=OLD=>NEW` | Replaces text in each line that it sends. `\n` and `\xff` become those bytes. |
//! | `say=LINE` | Sends that line before its prompt. |
//! | `put=METHOD:KEY=JSON` | Sets a parameter of its calls of that method. |
//! | `call=METHOD` | Calls that method before its prompt, whatever the agent offers. |
//! | `when=POINTER`, `if-key=POINTER` | Limits the last two to an agent whose `initialize` result has that on, or has that key. |

use serde_json::{Value, json};

use super::{Client, words};

/// The bytes that go out for `line`.
pub(super) fn garbled(mut line: String) -> Vec<u8> {
    for swap in words("swap=") {
        let (old, new) = swap.split_once("=>").unwrap();
        line = line.replace(old, &new.replace(r"\n", "\n"));
    }
    let parts: Vec<_> = line.split(r"\xff").map(str::as_bytes).collect();
    parts.join(&0xff)
}

impl Client {
    fn slips_here(&self) -> bool {
        let is_on = |value: &Value| value.is_object() || *value == true;
        words("when=")
            .iter()
            .all(|pointer| self.offer.pointer(pointer).is_some_and(is_on))
            && words("if-key=")
                .iter()
                .all(|pointer| self.offer.pointer(pointer).is_some())
    }

    pub(super) fn put(&self, method: &str, params: &mut Value) {
        for put in words(&format!("put={method}:"))
            .iter()
            .filter(|_| self.slips_here())
        {
            let (key, value) = put.split_once('=').unwrap();
            params[key] = serde_json::from_str(value).unwrap();
        }
    }

    pub(super) fn slip_before_prompt(&mut self, session: &Value) {
        for line in words("say=") {
            self.output
                .send_line(line.replace("{session}", &session.to_string()));
        }
        for method in words("call=") {
            let params = match &*method {
                "session/load" | "session/resume" => {
                    json!({"sessionId": "stored-1", "cwd": self.root, "mcpServers": []})
                }
                "session/delete" | "session/close" => json!({"sessionId": "stored-1"}),
                "logout" | "session/list" => json!({}),
                _ => json!({"sessionId": session}),
            };
            if self.slips_here() {
                let _ = self.call(&method, params);
            }
        }
    }
}
