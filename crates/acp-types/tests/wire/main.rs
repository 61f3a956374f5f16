//! The types as a user meets them. Their agreement with the official schema is tested in
//! `acp-conformance`, which has that schema.

mod building;
mod errors;
mod lenient;
mod slips;
mod unknown;

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Decodes text, checking that a `Value` and the re-encoded text give the same.
#[track_caller]
fn read<T: Serialize + DeserializeOwned + PartialEq + Debug>(text: &str) -> T {
    let decoded: T = serde_json::from_str(text).unwrap();
    let value: Value = serde_json::from_str(text).unwrap();
    assert_eq!(T::deserialize(&value).unwrap(), decoded);
    assert_eq!(serde_json::from_value::<T>(value).unwrap(), decoded);
    assert_eq!(
        serde_json::from_str::<T>(&write(&decoded)).unwrap(),
        decoded
    );
    decoded
}

fn write(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

/// As [`read`], and the text is written back as the same JSON.
#[track_caller]
fn keep<T: Serialize + DeserializeOwned + PartialEq + Debug>(text: &str) -> T {
    let decoded: T = read(text);
    let sent: Value = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(&decoded).unwrap(), sent);
    decoded
}
