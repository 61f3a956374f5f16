//! Attachments, as agents with different capabilities get them.

use acp_client::{AgentConnection, Attachment, ErrorKind};
use serde_json::{Value, json};

use crate::script::{Stage, kind};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0";
const PNG_IN_BASE64: &str = "iVBORw0KGgoAAA==";

async fn agent_taking(prompt: Value) -> Stage {
    Stage::new(json!({ "promptCapabilities": prompt })).await
}

fn block(attachment: &Attachment, agent: &AgentConnection) -> Value {
    serde_json::to_value(attachment.to_block(agent).unwrap()).unwrap()
}

async fn file(name: &str, content: &[u8]) -> Attachment {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    Attachment::file(folder.path().join(name)).await.unwrap()
}

#[tokio::test]
async fn each_file_takes_the_best_form_that_the_agent_accepts() {
    let all = agent_taking(json!({"image": true, "audio": true, "embeddedContext": true})).await;
    let embeds = agent_taking(json!({"embeddedContext": true})).await;
    let plain = agent_taking(json!({})).await;
    let long = vec![b'x'; (1 << 20) + 1];
    let huge = [PNG, &vec![0; 16 << 20]].concat();
    for (content, expected) in [
        (&b"text"[..], ["resource", "resource", "text"]),
        (b"", ["resource", "resource", "text"]),
        (b"GIF89a is a format", ["resource", "resource", "text"]),
        (PNG, ["image", "resource", "resource_link"]),
        (
            b"RIFF\0\0\0\0WAVEfmt ",
            ["audio", "resource", "resource_link"],
        ),
        (
            b"II*\0 a TIFF image",
            ["resource", "resource", "resource_link"],
        ),
        (b"%PDF-1.4", ["resource", "resource", "resource_link"]),
        (b"caf\xe9", ["resource", "resource", "resource_link"]),
        (&long, ["resource_link"; 3]),
        (&huge, ["resource_link"; 3]),
    ] {
        let attachment = file("misnamed.jpg", content).await;
        let forms = [&all, &embeds, &plain].map(|it| block(&attachment, &it.agent)["type"].take());
        assert_eq!(forms, expected, "{:?}", &content[..content.len().min(20)]);
    }

    let image = block(&file("a.jpg", PNG).await, &all.agent);
    assert_eq!(
        [&image["mimeType"], &image["data"]],
        ["image/png", PNG_IN_BASE64]
    );
    let text = file("é #1%.md", "\u{feff}one\r\n".as_bytes()).await;
    let text = &block(&text, &all.agent)["resource"];
    assert_eq!(text["text"], "one\r\n");
    let uri = text["uri"].as_str().unwrap();
    assert!(
        uri.starts_with("file:///") && uri.ends_with("/%C3%A9%20%231%25.md"),
        "{uri}"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn an_agent_that_sees_the_disk_gets_a_link_for_what_it_cannot_take() {
    let answer = r#"{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":1}}\n"#;
    let script =
        format!(r#"read -r line; id=${{line#*'"id":'}}; printf '{answer}' "${{id%%,*}}"; cat"#);
    let entry = acp_client::AgentEntry::new("sh").args(["-c", &script]);
    let connector = acp_client::Connector::new(crate::script::info(), acp_client::events().0);
    let agent = connector.spawn(entry).await.unwrap();
    let link = block(&file("notes.txt", b"text").await, &agent);
    assert_eq!(
        [&link["type"], &link["name"]],
        ["resource_link", "notes.txt"]
    );
    assert_eq!(link["size"], 4);

    let device = Attachment::file("/dev/zero").await.unwrap_err();
    assert_eq!(device.kind(), std::io::ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_selection_names_its_lines_and_cannot_close_its_own_fence() {
    let selection = Attachment::selection("/src/a.md", 3..=5, "```\ncode\n```\n");
    let embeds = agent_taking(json!({"embeddedContext": true})).await;
    let resource = json!({"uri": "file:///src/a.md#L3:5", "text": "```\ncode\n```\n"});
    assert_eq!(block(&selection, &embeds.agent)["resource"], resource);
    let plain = agent_taking(json!({})).await;
    let text = "\n<file:///src/a.md#L3:5>\n````\n```\ncode\n```\n````\n";
    assert_eq!(block(&selection, &plain.agent)["text"], text);
}

#[cfg(windows)]
#[tokio::test]
async fn a_windows_path_becomes_a_uri_in_any_spelling() {
    let embeds = agent_taking(json!({"embeddedContext": true})).await;
    for (path, uri) in [
        (r"C:\a b\c.rs", "file:///C:/a%20b/c.rs#L1:1"),
        (r"\\?\C:\c.rs", "file:///C:/c.rs#L1:1"),
        (r"\\?\UNC\host\share\c.rs", "file://host/share/c.rs#L1:1"),
    ] {
        let selection = Attachment::selection(path, 1..=1, "");
        assert_eq!(block(&selection, &embeds.agent)["resource"]["uri"], uri);
    }
}

#[tokio::test]
async fn a_pasted_image_goes_as_an_image_or_is_refused() {
    let (sees, blind) = (
        agent_taking(json!({"image": true})).await,
        agent_taking(json!({})).await,
    );
    assert_eq!(
        block(&Attachment::image(PNG), &sees.agent)["data"],
        PNG_IN_BASE64
    );
    let refusal = |bytes: &[u8], to: &Stage| kind(Attachment::image(bytes).to_block(&to.agent));
    assert_eq!(refusal(PNG, &blind), ErrorKind::Unsupported);
    assert_eq!(refusal(b"no image", &sees), ErrorKind::Unsupported);
    assert_eq!(
        refusal(&[PNG, &vec![0; 16 << 20]].concat(), &sees),
        ErrorKind::TooLarge
    );
}

#[tokio::test]
async fn a_folder_is_a_link_and_a_missing_file_is_named() {
    let (folder, stage) = (tempfile::tempdir().unwrap(), agent_taking(json!({})).await);
    let attachment = Attachment::file(folder.path()).await.unwrap();
    assert_eq!(block(&attachment, &stage.agent)["type"], "resource_link");
    let error = Attachment::file(folder.path().join("gone.txt"))
        .await
        .unwrap_err();
    assert!(error.to_string().contains("gone.txt"), "{error}");
}
