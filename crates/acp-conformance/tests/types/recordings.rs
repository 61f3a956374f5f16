//! The spec's examples and recordings of real programs, from the folder named by `ACP_SHARED`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

use crate::catalog::{Decoded, by_method, types};
use crate::same_json::difference;
use crate::schemas::OFFICIAL;

#[test]
#[ignore = "needs ACP_SHARED to name a folder with spec/examples and transcripts"]
fn examples_and_transcripts_are_read_whole_and_written_back() {
    let shared = PathBuf::from(env::var_os("ACP_SHARED").expect("ACP_SHARED is set"));
    for folder in ["spec/examples", "transcripts"] {
        let files = fs::read_dir(shared.join(folder))
            .unwrap()
            .map(|file| file.unwrap().path());
        let files = files.filter(|path| path.extension().is_some_and(|end| end == "jsonl"));
        let checked: usize = files.map(|path| check_file(&path)).sum();
        assert!(checked > 0, "no messages in {folder}");
        println!("{folder}: {checked} valid messages");
    }
}

fn check_file(path: &Path) -> usize {
    let error_type = &types()["Error"];
    let mut asked = HashMap::new();
    let mut checked = 0;
    for (index, line) in fs::read_to_string(path).unwrap().lines().enumerate() {
        let place = format!("{}:{}", path.display(), index + 1);
        let line: Value = serde_json::from_str(line).unwrap();
        let (message, by_agent) = (&line["message"], line["from"] == "agent");
        let id = message.get("id").map(Value::to_string);
        let (kind, method, sent) = match (message["method"].as_str(), id) {
            (Some(method), None) => ("Notification", method.to_owned(), &message["params"]),
            (Some(method), Some(id)) => {
                asked.insert((by_agent, id), method.to_owned());
                ("Request", method.to_owned(), &message["params"])
            }
            (None, id) => {
                let asked = asked.remove(&(!by_agent, id.unwrap()));
                let method = line["method"].as_str().map(Into::into).or(asked);
                ("Response", method.unwrap_or_default(), &message["result"])
            }
        };
        let (sent, decoded) = if let Some(error) = message.get("error") {
            (error, (error_type.from_value)(error.clone()))
        } else if is_valid(&method, kind, sent) {
            let sender = if by_agent { "Agent" } else { "Client" };
            (sent, by_method(&format!("{sender}{kind}"), &method, sent))
        } else {
            continue;
        };
        let decoded = decoded.unwrap_or_else(|error| panic!("{place}: {error}"));
        assert_eq!(difference(sent, &decoded.json()), None, "{place}");
        assert_nothing_stable_is_unknown(&decoded, &place);
        checked += 1;
    }
    checked
}

/// A method outside the schema may carry anything.
fn is_valid(method: &str, kind: &str, sent: &Value) -> bool {
    let mut definitions = OFFICIAL.definitions.iter();
    definitions
        .find(|(name, schema)| schema["x-method"] == method && name.ends_with(kind))
        .is_none_or(|(name, _)| OFFICIAL.accepts(name, sent))
}

/// Reads the indented `Debug` output, in which each unknown key stands inside its struct's name.
fn assert_nothing_stable_is_unknown(decoded: &Decoded, place: &str) {
    let schema = || Value::from(OFFICIAL.definitions.clone()).to_string();
    let mut open: Vec<&str> = Vec::new();
    for line in decoded.debug.lines() {
        let text = line.trim_start();
        open.truncate((line.len() - text.len()) / 4);
        let word = text.trim_start_matches("tag: ").trim_end_matches(',');
        match open[..] {
            [.., owner, "unknown: {"] => {
                let name = owner.trim_end_matches(" {").rsplit(' ').next().unwrap();
                let stable = OFFICIAL.shape(if name == "RpcError" { "Error" } else { name });
                assert!(
                    !stable.keys.contains_key(word.trim_matches('"')),
                    "{place}: {word}"
                );
            }
            [.., last] if last.ends_with("Unknown(") || last == "UnknownVariant {" => {
                assert!(
                    !schema().contains(&format!("\"const\":{word}")),
                    "{place}: {word}"
                );
            }
            _ => {}
        }
        open.push(text);
    }
}
