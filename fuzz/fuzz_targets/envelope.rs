//! A line is taken for what a full JSON parser says it is, and draws at most one response.
#![no_main]

use acp_fuzz::{exchange, line_limit};
use acp_peer::{Config, Noise};
use serde::de::IgnoredAny;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    if line.contains(&b'\n') {
        return;
    }
    let padded = [line, &[b' '; 200]].concat();
    let runs = [
        (Config::new(), line),
        (Config::new().noise(Noise::Skip), line),
        (line_limit(199), &padded),
    ];
    let [agent, client, oversized] = runs.map(|(config, line)| {
        let mut written = exchange(config, [line]).written;
        let response = written.pop();
        assert!(written.is_empty(), "two responses");
        response.inspect(|response| _ = serde_json::from_str::<IgnoredAny>(response).unwrap())
    });

    let Ok(message) = serde_json::from_slice::<Value>(line) else {
        return;
    };
    let is_call = message["jsonrpc"] == "2.0" && message["method"].is_string();
    let parse =
        |response: Option<String>| serde_json::from_str::<Value>(&response.unwrap()).unwrap();
    match message.get("id") {
        Some(id) if is_call => {
            assert_eq!(agent, client);
            let response = parse(agent);
            assert_eq!(
                (&response["id"], &response["result"]),
                (id, &message["params"])
            );
            let refusal = parse(oversized);
            assert_eq!(refusal["error"]["code"], -32600);
            // The outline of an oversized line keeps no nested value and no long string.
            if line.len() < 1000 && !id.is_array() && !id.is_object() {
                assert_eq!(&refusal["id"], id);
            }
        }
        None if is_call => assert_eq!((agent, client), (None, None)),
        _ => {
            assert_eq!(client, None);
            let is_response = ["id", "error"].iter().any(|key| message.get(key).is_some());
            if agent.is_some() || !is_response {
                assert!(agent.unwrap().contains(r#""code":-32600"#));
            }
        }
    }
});
