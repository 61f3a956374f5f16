//! Whatever decodes is stable: encoding it and decoding that gives the same value and the same
//! bytes, from text and from a `Value`. The input is a method's name, a space, and JSON.
#![no_main]

use acp_types::v1::*;
use serde_json::{Deserializer, Value};

macro_rules! assert_stable {
    ($method:expr, $json:expr, $($message:ty),*) => {$(
        let decode = |json: &str| <$message>::decode($method, &mut Deserializer::from_str(json));
        if let Ok(first) = decode($json) {
            let encoded = serde_json::to_string(&first).unwrap();
            let second = decode(&encoded).unwrap();
            assert_eq!(first, second);
            assert_eq!(encoded, serde_json::to_string(&second).unwrap());
            let value: Value = serde_json::from_str(&encoded).unwrap();
            assert_eq!(first, <$message>::decode($method, value).unwrap());
        }
    )*};
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((method, json)) = input.split_once(' ') else {
        return;
    };
    assert_stable!(
        method,
        json,
        ClientRequest,
        ClientNotification,
        ClientResponse
    );
    assert_stable!(method, json, AgentRequest, AgentNotification, AgentResponse);
});
