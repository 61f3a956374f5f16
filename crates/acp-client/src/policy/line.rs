//! The words of a shell line that is one plain command.

/// `None` if a shell could take `line` for more than a program and its arguments: for a second
/// command, a redirection, an expansion or an assignment.
///
/// What is plain is listed, rather than what is special, since the agent's shell is unknown.
pub(super) fn words(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let (mut word, mut quote) = (None::<String>, None);
    for c in line.trim_matches([' ', '\t', '\n']).chars() {
        match (quote, c) {
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '\'' | '"') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (Some(open), _) if c == open => quote = None,
            _ if is_plain(c, quote, word.as_deref()) => word.get_or_insert_default().push(c),
            _ => return None,
        }
    }
    words.extend(word);
    (quote.is_none() && !words.first()?.contains('=')).then_some(words)
}

fn is_plain(c: char, quote: Option<char>, before: Option<&str>) -> bool {
    let is_inside_word = before.is_some_and(|it| !it.is_empty() && !it.ends_with(['=', ':']));
    match (quote, c) {
        (_, '_' | '-' | '.' | '/' | ':' | '=' | '+' | ',' | '@' | ' ') => true,
        // As in `HEAD~1`. At a word's start it is a home folder.
        (None, '~') => is_inside_word,
        // macOS spells an accented letter as the letter and a combining mark.
        _ if c.is_alphanumeric() || ('\u{300}'..='\u{36f}').contains(&c) => true,
        // cmd and PowerShell do not agree with sh on what quotes protect.
        _ if cfg!(windows) => false,
        (None, '#' | '%') => is_inside_word,
        (None, _) => false,
        // fish takes a backslash as an escape even between single quotes.
        (Some(_), '\\' | '\0') => false,
        (Some('"'), '$' | '`' | '!') => false,
        (Some(_), _) => true,
    }
}

/// The line in `sh -c LINE`, which is how some agents run every command.
pub(super) fn given_to_shell(words: &[String]) -> Option<&str> {
    let [shell, flags, line] = words else {
        return None;
    };
    let folders = ["/bin/", "/usr/bin/"];
    let name = folders.iter().find_map(|folder| shell.strip_prefix(folder));
    let is_shell = ["bash", "dash", "sh", "zsh"].contains(&name.unwrap_or(shell));
    (is_shell && ["-c", "-lc"].contains(&flags.as_str())).then_some(line)
}
