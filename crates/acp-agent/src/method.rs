//! Which methods the library speaks itself.

/// Whether stable version 1 has this method, in either direction. Such a method is no draft.
pub(crate) fn is_stable(method: &str) -> bool {
    match method.split_once('/') {
        None => matches!(method, "initialize" | "authenticate" | "logout"),
        Some(("session", name)) => matches!(
            name,
            "new"
                | "load"
                | "resume"
                | "list"
                | "close"
                | "delete"
                | "prompt"
                | "cancel"
                | "update"
                | "set_mode"
                | "set_config_option"
                | "request_permission"
        ),
        Some(("fs", name)) => matches!(name, "read_text_file" | "write_text_file"),
        Some(("terminal", name)) => {
            matches!(
                name,
                "create" | "output" | "wait_for_exit" | "kill" | "release"
            )
        }
        Some(("elicitation", name)) => matches!(name, "create" | "complete"),
        Some((family, _)) => family == "$",
    }
}
