//! Holds the promises to users that `cargo-semver-checks` cannot see: stored data keeps opening,
//! and flags, exit statuses and report fields keep their meaning.
//!
//! Every file in `data/` was written by the released build, commit 5789e6e. Never write one again
//! with a later build: add a file beside it.

mod client_data;
mod command_line;
mod reexports;
mod reports;
mod store;

use std::path::{Path, PathBuf};

use serde_json::Value;

fn data(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/data");
    folder.join(name)
}

fn text(name: &str) -> String {
    std::fs::read_to_string(data(name)).unwrap()
}

fn json(name: &str) -> Value {
    serde_json::from_str(&text(name)).unwrap()
}

/// Panics unless `today` has everything that `released` has. An object may have gained keys.
#[track_caller]
fn assert_whole(released: &Value, today: &Value) {
    if let Some(loss) = first_loss("$", released, today) {
        panic!("{loss}");
    }
}

fn first_loss(path: &str, released: &Value, today: &Value) -> Option<String> {
    match (released, today) {
        (Value::Object(released), Value::Object(today)) => {
            released
                .iter()
                .find_map(|(key, value)| match today.get(key) {
                    Some(now) => first_loss(&format!("{path}.{key}"), value, now),
                    None => Some(format!("{path}.{key} is gone")),
                })
        }
        (Value::Array(released), Value::Array(today)) if released.len() == today.len() => {
            let mut pairs = released.iter().zip(today).enumerate();
            pairs.find_map(|(at, (then, now))| first_loss(&format!("{path}[{at}]"), then, now))
        }
        _ => (released != today).then(|| format!("{path} was {released}, and is {today}")),
    }
}

#[test]
fn the_comparison_allows_a_new_key_and_no_loss() {
    use serde_json::json;
    let released = json!({"a": [{"b": null}]});
    let loss = |today| first_loss("$", &released, &today);
    assert_eq!(loss(json!({"a": [{"b": null, "c": 1}]})), None);
    assert_eq!(loss(json!({"a": [{}]})).unwrap(), "$.a[0].b is gone");
    assert!(loss(json!({"a": []})).is_some());
    assert!(loss(json!({"a": [{"b": 0}]})).is_some());
}
