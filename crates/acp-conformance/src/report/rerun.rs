//! The command line that runs one rule again.

/// Options that choose rules or name report files. A rerun must not overwrite a full report.
const DROPPED: &[&str] = &[
    "--only",
    "--baseline",
    "--write-baseline",
    "--json",
    "--junit",
    "--html",
];

/// The current command line, split where `--only` goes.
#[derive(Clone, Debug)]
pub(crate) struct Rerun {
    command: Vec<String>,
    rest: Vec<String>,
}

impl Rerun {
    pub(crate) fn from_args() -> Self {
        let mut args = std::env::args_os().map(|arg| arg.to_string_lossy().into_owned());
        let command = args.by_ref().take(2).map(|arg| quoted(&arg)).collect();
        let mut rest = Vec::new();
        while let Some(arg) = args.next() {
            let (option, attached) = arg
                .split_once('=')
                .map_or((&*arg, None), |(option, value)| (option, Some(value)));
            let mut value = || {
                attached
                    .map(str::to_owned)
                    .or_else(|| args.next())
                    .unwrap_or_default()
            };
            if DROPPED.contains(&option) {
                value();
            } else if option == "--url" {
                // Some servers take a secret in the query.
                rest.push(match value() {
                    url if url.contains('?') => "--url \"$URL\"".to_owned(),
                    url => format!("--url {}", quoted(&url)),
                });
            } else if option == "--env" {
                // The value may be a key, and reports end up in CI logs.
                let name = quoted(value().split('=').next().unwrap_or_default());
                rest.push(format!("--env {name}=\"${name}\""));
            } else {
                rest.push(quoted(&arg));
                if arg == "--" {
                    rest.extend(args.by_ref().map(|arg| quoted(&arg)));
                }
            }
        }
        Self { command, rest }
    }

    /// Whether the command has this flag.
    pub(super) fn takes(&self, flag: &str) -> bool {
        let name = self.command.get(1).map_or("", String::as_str);
        crate::cli::has_flag(name, flag.trim_start_matches('-'))
    }

    pub(crate) fn only(&self, id: &str) -> String {
        [&self.command[..], &[format!("--only {id}")], &self.rest[..]]
            .concat()
            .join(" ")
    }
}

fn quoted(arg: &str) -> String {
    shlex::try_quote(arg).map_or_else(|_| arg.escape_debug().to_string(), String::from)
}
