//! Input: edited lines for prompts, and plain lines for answers.
//!
//! The line editor cannot be interrupted, while a question can be withdrawn at any moment. So an
//! answer is read with the terminal's own editing, by a read that is easily abandoned.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex};

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Editor};
use tokio::sync::{MutexGuard, oneshot};

use crate::screen::{FAINT, LinePrinter, PLAIN, STRONG, Screen};
use crate::{inert, tty};

pub(crate) struct Keyboard {
    screen: Arc<Screen>,
    /// Held by whoever reads, so that one question is open at a time.
    reader: tokio::sync::Mutex<()>,
    editing: tokio::sync::Mutex<()>,
}

impl Keyboard {
    pub(crate) fn new(screen: Arc<Screen>) -> Self {
        Self {
            screen,
            reader: Default::default(),
            editing: Default::default(),
        }
    }

    /// Whether a person can see a question and answer it.
    pub(crate) fn is_attended() -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// Waits until no other question is open and no line is being edited.
    pub(crate) async fn dialog(&self) -> Dialog<'_> {
        if self.editing.try_lock().is_err() {
            let note = "The agent has a question. Press Enter to see it.";
            self.screen.line(STRONG, note);
        }
        Dialog {
            screen: &self.screen,
            _reader: self.reader.lock().await,
        }
    }
}

pub(crate) struct Dialog<'a> {
    pub(crate) screen: &'a Screen,
    _reader: MutexGuard<'a, ()>,
}

impl Dialog<'_> {
    /// The trimmed answer, or `None` on Ctrl-D.
    pub(crate) async fn ask(&self, question: &str) -> Option<String> {
        // What was typed before the question appeared is no answer to it.
        tty::discard_input();
        self.screen.finish_line();
        self.screen.aside(STRONG, &(inert::exact(question) + " "));
        self.screen.flush().await;

        let (answer, answered) = oneshot::channel();
        std::thread::spawn(move || {
            let line = tty::read_line(|| answer.is_closed());
            let _ = answer.send(line);
        });
        let unanswered = Unanswered(self.screen);
        let line = answered.await.ok().flatten();
        std::mem::forget(unanswered);
        line.inspect(|_| self.screen.line_entered())
            .map(|line| line.trim().to_owned())
    }

    /// Lists `labels` by number, and asks until one is picked.
    pub(crate) async fn pick(&self, labels: &[String]) -> Option<usize> {
        for (number, label) in (1..).zip(labels) {
            self.screen.line(PLAIN, format!("  {number}. {label}"));
        }
        loop {
            let answer = self.ask(&format!("Choose 1-{}:", labels.len())).await?;
            if let Some(number) = answer
                .parse()
                .ok()
                .filter(|n| (1..=labels.len()).contains(n))
            {
                return Some(number - 1);
            }
        }
    }

    /// Asks until the answer is yes or no. Enter alone is no.
    pub(crate) async fn confirm(&self, question: &str) -> Option<bool> {
        loop {
            match &*self.ask(&format!("{question} [y/N]")).await?.to_lowercase() {
                "y" | "yes" => return Some(true),
                "" | "n" | "no" => return Some(false),
                _ => {}
            }
        }
    }
}

/// Tells the user when a question goes away by itself.
struct Unanswered<'a>(&'a Screen);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        tty::discard_input();
        self.0.line(FAINT, "The question was withdrawn.");
    }
}

/// Reads prompts, with history and completion.
pub(crate) struct LineEditor {
    editor: Option<Editor<Completions, DefaultHistory>>,
    printer: Option<LinePrinter>,
    _restore: tty::Restore,
}

impl LineEditor {
    pub(crate) fn new() -> rustyline::Result<Self> {
        let redirected = io::stdin().is_terminal() && !io::stdout().is_terminal();
        let config = Config::builder()
            .auto_add_history(true)
            .completion_type(CompletionType::List)
            .behavior(match redirected {
                true => Behavior::PreferTerm,
                false => Behavior::Stdio,
            });
        let mut editor = Editor::with_config(config.build())?;
        let printer = editor
            .create_external_printer()
            .ok()
            .filter(|_| !redirected);
        Ok(Self {
            editor: Some(editor),
            _restore: tty::Restore::new(),
            printer: printer.map(|printer| Arc::new(Mutex::new(printer)) as LinePrinter),
        })
    }

    /// Reads one prompt. Tab completes it to one of `completions`.
    pub(crate) async fn read(
        &mut self,
        keyboard: &Keyboard,
        completions: impl Fn() -> Vec<String> + Send + 'static,
    ) -> rustyline::Result<String> {
        let _reader = keyboard.reader.lock().await;
        let _editing = keyboard.editing.lock().await;
        keyboard.screen.finish_line();
        keyboard.screen.flush().await;

        let mut editor = self.editor.take().ok_or(ReadlineError::Eof)?;
        editor.set_helper(Some(Completions(Box::new(completions))));
        keyboard.screen.set_editor(self.printer.clone());
        let prompt = if io::stdin().is_terminal() { "> " } else { "" };
        let read = tokio::task::spawn_blocking(move || (editor.readline(prompt), editor)).await;
        keyboard.screen.set_editor(None);
        let (line, editor) = read.map_err(io::Error::other)?;
        self.editor = Some(editor);
        line.map(|line| line.trim_start_matches('\u{feff}').replace("\\\n", "\n"))
    }
}

/// Asked at each Tab, since an agent's commands often arrive after the prompt is shown.
struct Completions(Box<dyn Fn() -> Vec<String> + Send>);

impl Completer for Completions {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = &line[..cursor];
        let start = typed.rfind(' ').map_or(0, |space| space + 1);
        let mut words: Vec<_> = (self.0().iter())
            .filter(|whole| whole.starts_with(typed))
            .filter_map(|whole| whole[start..].split(' ').next())
            .map(|word| format!("{word} "))
            .collect();
        words.sort();
        words.dedup();
        Ok((start, words))
    }
}

impl Validator for Completions {
    fn validate(&self, line: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        Ok(match line.input().ends_with('\\') {
            true => ValidationResult::Incomplete,
            false => ValidationResult::Valid(None),
        })
    }
}

impl rustyline::hint::Hinter for Completions {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Completions {}

impl rustyline::Helper for Completions {}
