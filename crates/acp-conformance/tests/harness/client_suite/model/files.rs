//! The model client's files.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::{Answer, has};

/// What an editor has been given to write, and has not saved.
static BUFFERS: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

pub(super) fn is_inside(path: &Path, root: &Path) -> bool {
    if has("roots-by-prefix") {
        return path.starts_with(root);
    }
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
    let unsaved = BUFFERS.lock().unwrap().get(path).cloned();
    let text = match unsaved.map_or_else(|| fs::read_to_string(path), Ok) {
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
    if has("unsaved-writes") {
        BUFFERS.lock().unwrap().insert(path.into(), content.into());
        return Ok(json!({}));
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
