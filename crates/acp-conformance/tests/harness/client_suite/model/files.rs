//! The model client's files.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::{Answer, has};

pub(super) fn is_inside(path: &Path, root: &Path) -> bool {
    let real = path.ancestors().find_map(|path| path.canonicalize().ok());
    real.is_some_and(|real| real.starts_with(root.canonicalize().unwrap()))
}

pub(super) fn serve(method: &str, params: &Value, root: &Path) -> Answer {
    let path = Path::new(params["path"].as_str().ok_or(-32602)?);
    if !is_inside(path, root) && !has("no-roots") {
        return Err(-32602);
    }
    if method == "fs/read_text_file" {
        read(path, params)
    } else {
        write(path, params)
    }
}

fn read(path: &Path, params: &Value) -> Answer {
    let text = match fs::read_to_string(path) {
        Ok(text) if has("ascii-only") => text.replace(|character: char| !character.is_ascii(), "?"),
        Ok(text) => text,
        Err(_) if has("missing-is-empty") => String::new(),
        Err(_) => return Err(-32002),
    };
    let number = |key| params[key].as_u64().map(|number| number as usize);
    let skipped = number("line").map_or(0, |line| {
        line.saturating_sub(usize::from(!has("lines-from-zero")))
    });
    let lines = text
        .split_inclusive('\n')
        .skip(skipped)
        .take(number("limit").unwrap_or(usize::MAX));
    Ok(json!({"content": lines.collect::<String>()}))
}

fn write(path: &Path, params: &Value) -> Answer {
    let content = params["content"].as_str().ok_or(-32602)?;
    if has("deny") {
        return Err(-32603);
    }
    let file = fs::File::options()
        .write(true)
        .create(!has("never-create"))
        .truncate(!has("never-truncate"))
        .open(path);
    file.and_then(|mut file| file.write_all(content.as_bytes()))
        .map_err(|_| -32002)?;
    Ok(json!({}))
}
