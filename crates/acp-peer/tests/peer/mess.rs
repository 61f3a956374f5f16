//! Ordinary mess is no error, and other noise costs only its own line.

use acp_peer::{Config, Noise};
use serde_json::json;

use crate::rig::{connect, idle};

const ECHO: &str = r#"{"jsonrpc":"2.0","id":1,"method":"echo","params":{"text":"naïve 🚀"}}"#;

#[tokio::test(start_paused = true)]
async fn a_bom_blank_lines_crlf_and_a_missing_last_lf_change_nothing() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    raw.write(format!("\u{feff}{ECHO}\r\n\n \t\r\n{ECHO}"))
        .await;
    raw.hang_up().await;
    for _ in 0..2 {
        assert_eq!(raw.receive().await["result"]["text"], "naïve 🚀");
    }
    assert_eq!(raw.line().await, "");
}

#[tokio::test(start_paused = true)]
async fn a_message_may_arrive_a_byte_at_a_time() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    for byte in ECHO.bytes().chain(*b"\n") {
        raw.write([byte]).await;
        idle().await;
    }
    assert_eq!(raw.receive().await["result"]["text"], "naïve 🚀");
}

#[tokio::test(start_paused = true)]
async fn any_string_may_hold_escapes() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    raw.write(r#"{"jsonrp\u0063":"2\u002e0","\ud83d":0,"id":1,"m\u0065thod":"\u0065cho","#)
        .await;
    raw.write("\"params\":{\"t\\u0065xt\":\"a\\/b\"}}\n").await;
    assert_eq!(raw.receive().await["result"]["text"], "a/b");
}

#[tokio::test(start_paused = true)]
async fn half_a_surrogate_pair_reads_as_the_replacement_character() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    raw.write(
        ECHO.replace(
            "naïve 🚀",
            r"\ud83d \ude80 \ud83d\ud83d\ude80 \\ud83d \uD83D",
        ) + "\n",
    )
    .await;
    assert_eq!(
        raw.receive().await["result"]["text"],
        "\u{fffd} \u{fffd} \u{fffd}🚀 \\ud83d \u{fffd}"
    );
}

#[tokio::test(start_paused = true)]
async fn ids_of_any_type_are_echoed_exactly() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    let ids = [
        "0",
        "-1",
        "1.50",
        "1e400",
        "123456789012345678901234567890",
        "null",
        "true",
    ];
    for id in ids
        .into_iter()
        .chain([r#""""#, r#""\u00e9\ud83d""#, r#"{"a": [1]}"#])
    {
        for method in ["unit", "start"] {
            raw.write(format!(
                "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\"}}\n"
            ))
            .await;
            assert_eq!(
                raw.line().await,
                format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{{}}}}\n")
            );
        }
    }
}

fn noise() -> [(&'static [u8], serde_json::Value); 8] {
    [
        (b"Loading plugins...", json!([null, -32700])),
        (b"caf\xe9 \xff", json!([null, -32700])),
        (
            br#"{"jsonrpc":"2.0","id":1,"method":"#,
            json!([null, -32700]),
        ),
        (br#"{"level":"info"}"#, json!([null, -32600])),
        (b"42", json!([null, -32600])),
        (
            br#"[{"jsonrpc":"2.0","id":1,"method":"unit"}]"#,
            json!([null, -32600]),
        ),
        (br#"{"id":1,"method":"unit"}"#, json!([1, -32600])),
        (
            br#"{"jsonrpc":"2.0","id":1,"method":5}"#,
            json!([1, -32600]),
        ),
    ]
}

#[tokio::test(start_paused = true)]
async fn an_agent_answers_and_reports_each_line_that_is_no_message() {
    for (line, expected) in noise() {
        let (_peer, journal, mut raw) = connect(Config::new());
        raw.write([line, b"\n"].concat()).await;
        assert_eq!(
            raw.errors().await,
            json!([expected]),
            "{}",
            line.escape_ascii()
        );
        assert_eq!(
            journal.entries(),
            [format!("skipped {}", line.escape_ascii())]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_reports_noise_and_stays_silent() {
    let (_peer, journal, mut raw) = connect(Config::new().noise(Noise::Skip));
    for (line, _) in noise() {
        raw.write([line, b"\n"].concat()).await;
    }
    assert!(raw.rest().await.is_empty());
    assert_eq!(journal.entries().len(), noise().len());
}

#[tokio::test(start_paused = true)]
async fn a_client_takes_a_message_that_noise_was_glued_to() {
    for glued in [
        &b"progress 50% {"[..],
        b"\x1b[2K\xff",
        br#"{"level":{"n":1}}"#,
    ] {
        let (_peer, journal, mut raw) = connect(Config::new().noise(Noise::Skip));
        raw.write([glued, ECHO.as_bytes(), b"\n"].concat()).await;
        assert_eq!(raw.receive().await["result"]["text"], "naïve 🚀");
        assert_eq!(
            journal.entries(),
            [format!("skipped {}", glued.escape_ascii())]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_with_a_broken_payload_is_refused_under_its_id() {
    for noise in [Noise::Answer, Noise::Skip] {
        let (_peer, _journal, mut raw) = connect(Config::new().noise(noise));
        raw.write(
            b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"fs/write\",\"params\":[\"\xe9\"]}\n",
        )
        .await;
        assert_eq!(raw.errors().await, json!([[1, -32700]]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_nobody_asked_for_draws_no_answer() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    raw.send(json!({"id": 999, "result": {}})).await;
    raw.send(json!({"id": null, "error": {"code": -32700, "message": "no"}}))
        .await;
    raw.send(json!({"error": {"code": -32700, "message": "no"}}))
        .await;
    assert!(raw.rest().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_long_request_is_answered_as_a_short_one_is_in_any_layout() {
    let layouts = [
        r#"{"jsonrpc":"2.0","id":1,"method":"echo","params":{"text":"TEXT"}}"#,
        r#"{ "jsonrpc": "2.0", "id": 1, "method": "echo", "params": { "text": "TEXT" } }"#,
        r#"{"jsonrpc":"2.0","id":1,"method":"echo","params":{"text":"TEXT"},"trace":{}}"#,
        r#"{"jsonrpc":"2.0","method":"echo","params":{"text":"TEXT"},"id":1}"#,
        r#"{"jsonrpc":"2.0","id":1,"method":"echo","x":{"a":1,"params":2},"params":{"text":"TEXT"}}"#,
        r#"{"jsonrpc":"2.0","id":1,"method":"echo","params":{"text":"TEXT\ud83d"}}"#,
        r#"{"jsonrpc":"2.0","id":1,"method":"echo","params":{"text":["TEXT"]}}"#,
        r#"{"jsonrpc":"2.0","id":1,"method":"echo","params":{"text":"TEXT\q"}}"#,
        r#"{"id":1,"method":"echo","params":{"text":"TEXT"}}"#,
    ];
    let (_peer, _journal, mut raw) = connect(Config::new());
    for layout in layouts {
        let mut answers = Vec::new();
        for text in ["#".to_owned(), "#".repeat(100_000)] {
            raw.write(layout.replace("TEXT", &text) + "\n").await;
            answers.push(raw.line().await.replace(&text, "TEXT"));
        }
        assert!(answers[0].contains(r#""id":1"#), "{layout}");
        assert_eq!(answers[0], answers[1], "{layout}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_byte_that_is_not_utf8_reads_as_the_replacement_character() {
    let (_peer, journal, mut raw) = connect(Config::new());
    raw.write(b"{\"jsonrpc\":\"2.0\",\"method\":\"log\",\"params\":{\"text\":\"a\xffb\"}}\n")
        .await;
    assert!(raw.rest().await.is_empty());
    assert_eq!(journal.entries(), ["a\u{fffd}b"]);
}

#[tokio::test(start_paused = true)]
async fn a_known_notification_is_taken_in_any_envelope() {
    let (_peer, journal, mut raw) = connect(Config::new());
    raw.send(json!({"id": 1, "method": "log", "params": {"text": "a"}}))
        .await;
    raw.send(json!({"id": null, "method": "log", "params": {"text": "b"}}))
        .await;
    raw.send(json!({"method": "log", "params": [{"text": "c"}]}))
        .await;
    raw.write("{\"method\":\"log\",\"params\":{\"text\":\"d\"}}\n")
        .await;
    assert_eq!(
        raw.rest().await,
        [json!({"jsonrpc": "2.0", "id": 1, "result": {}})]
    );
    assert_eq!(journal.entries(), ["a", "b", "c", "d"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_is_also_cancelled_in_the_older_spelling() {
    let (_peer, _journal, mut raw) = connect(Config::new());
    raw.send(json!({"id": 1, "method": "held"})).await;
    raw.send(json!({"method": "$/cancelRequest", "params": {"id": 1}}))
        .await;
    assert_eq!(raw.errors().await, json!([[1, -32800]]));
}

#[tokio::test(start_paused = true)]
async fn a_client_answers_a_request_that_lacks_its_version() {
    let (_peer, _journal, mut raw) = connect(Config::new().noise(Noise::Skip));
    raw.write("{\"id\":1,\"method\":\"fs/unknown\"}\n{\"id\":2,\"method\":\"GET\"}\n")
        .await;
    assert_eq!(raw.errors().await, json!([[1, -32601]]));
}
