//! Output: the agent's text on stdout and all else on stderr, in one order.
//!
//! Callers only append to a queue. A task writes the queue out whenever the runtime has nothing
//! else ready, so a burst costs one system call and a lone chunk is never held back. The write
//! itself runs on another thread, so a reader that stalls cannot keep Ctrl-C from being heard.

use std::io::{self, IsTerminal, Write};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use rustyline::ExternalPrinter;
use tokio::sync::{Notify, SetOnce};

use crate::inert;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const WARY: Style = AnsiColor::Yellow.on_default();
pub(crate) const ACCENT: Style = AnsiColor::Cyan.on_default();

/// Past this many unwritten bytes, the agent is made to wait.
const QUEUE_BYTES: usize = 256 * 1024;

pub(crate) type LinePrinter = Arc<Mutex<dyn ExternalPrinter + Send>>;

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Out,
    Err,
}

#[derive(Default)]
struct Queue {
    pieces: Vec<(Stream, String)>,
    bytes: usize,
    /// The stream whose last line is unfinished, as one terminal would show the two.
    open_line: Option<Stream>,
    /// Whether stdout, seen alone, ends in an unfinished line.
    stdout_open: bool,
    /// Set while the user edits a line, which output must go above.
    above_editor: Option<LinePrinter>,
}

pub(crate) struct Screen {
    queue: Mutex<Queue>,
    queued: Notify,
    writing: Arc<tokio::sync::Mutex<()>>,
    failure: SetOnce<io::Error>,
    stdout_is_terminal: bool,
    colored: bool,
}

impl Screen {
    pub(crate) fn start() -> Arc<Self> {
        let screen = Arc::new(Self {
            queue: Mutex::default(),
            queued: Notify::new(),
            writing: Arc::default(),
            failure: SetOnce::new(),
            stdout_is_terminal: io::stdout().is_terminal(),
            colored: AutoStream::choice(&io::stderr()) != ColorChoice::Never,
        });
        let writer = screen.clone();
        tokio::spawn(async move {
            loop {
                writer.queued.notified().await;
                writer.flush().await;
            }
        });
        screen
    }

    /// Adds to the agent's message.
    pub(crate) fn say(&self, text: &str) {
        let text = inert::prose(text);
        let mut queue = self.lock();
        if queue.open_line == Some(Stream::Err) {
            self.end_line(&mut queue);
        }
        self.push(&mut queue, Stream::Out, &text);
    }

    /// Keeps the next message from running on from the last.
    pub(crate) fn start_message(&self) {
        let mut queue = self.lock();
        if queue.stdout_open {
            self.push(&mut queue, Stream::Out, "\n");
        }
    }

    /// Adds to running text that is not the agent's message, such as a thought.
    pub(crate) fn aside(&self, style: Style, text: &str) {
        let text = inert::prose(text);
        let mut queue = self.lock();
        if queue.open_line == Some(Stream::Out) {
            self.end_line(&mut queue);
        }
        for line in text.split_inclusive('\n') {
            let words = line.strip_suffix('\n').unwrap_or(line);
            self.push(&mut queue, Stream::Err, &self.paint(style, words));
            self.push(&mut queue, Stream::Err, &line[words.len()..]);
        }
    }

    /// Writes one line of its own, with any control character in it spelled out.
    pub(crate) fn line(&self, style: Style, text: impl AsRef<str>) {
        let line = self.paint(style, &inert::exact(text.as_ref())) + "\n";
        let mut queue = self.lock();
        self.end_line(&mut queue);
        self.push(&mut queue, Stream::Err, &line);
    }

    /// Writes text that may have several lines, each behind `margin`.
    pub(crate) fn block(&self, style: Style, margin: &str, text: &str) {
        for line in inert::prose(text).lines() {
            self.line(style, format!("{margin}{line}"));
        }
    }

    pub(crate) fn finish_line(&self) {
        self.end_line(&mut self.lock());
    }

    /// Says that the user pressed Enter, which the terminal has echoed.
    pub(crate) fn line_entered(&self) {
        self.lock().open_line = None;
    }

    pub(crate) fn set_editor(&self, printer: Option<LinePrinter>) {
        self.lock().above_editor = printer;
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.lock().bytes > QUEUE_BYTES
    }

    /// Resolves when all that was queued has been written.
    pub(crate) async fn flush(&self) {
        // The thread holds the lock, so batches keep their order even if this future is dropped.
        let writing = self.writing.clone().lock_owned().await;
        let (pieces, editor) = {
            let mut queue = self.lock();
            queue.bytes = 0;
            (mem::take(&mut queue.pieces), queue.above_editor.clone())
        };
        if pieces.is_empty() {
            return;
        }
        let written = tokio::task::spawn_blocking(move || {
            let _writing = writing;
            write(pieces, editor)
        });
        if let Ok(Err(error)) = written.await {
            let _ = self.failure.set(error);
        }
    }

    /// Resolves if stdout cannot be written: its reader has gone, or the disk is full.
    pub(crate) async fn failed(&self) {
        self.failure.wait().await;
    }

    pub(crate) fn failure(&self) -> Option<&io::Error> {
        self.failure.get()
    }

    fn end_line(&self, queue: &mut Queue) {
        match queue.open_line {
            Some(Stream::Out) if self.stdout_is_terminal => self.push(queue, Stream::Out, "\n"),
            // A file gets the agent's text and no more.
            Some(_) => self.push(queue, Stream::Err, "\n"),
            None => {}
        }
    }

    fn push(&self, queue: &mut Queue, stream: Stream, text: &str) {
        if text.is_empty() {
            return;
        }
        if queue.pieces.is_empty() {
            self.queued.notify_one();
        }
        match queue.pieces.last_mut() {
            Some((last, piece)) if *last == stream => piece.push_str(text),
            _ => queue.pieces.push((stream, text.to_owned())),
        }
        queue.bytes += text.len();
        let open = !text.ends_with('\n');
        queue.open_line = open.then_some(stream);
        if stream == Stream::Out {
            queue.stdout_open = open;
        }
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.colored && !text.is_empty() {
            format!("{style}{text}{style:#}")
        } else {
            text.to_owned()
        }
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn write(pieces: Vec<(Stream, String)>, editor: Option<LinePrinter>) -> io::Result<()> {
    if let Some(editor) = editor {
        let text = pieces.into_iter().map(|(_, text)| text).collect();
        let mut editor = editor.lock().unwrap_or_else(PoisonError::into_inner);
        return editor.print(text).map_err(io::Error::other);
    }
    let mut result = Ok(());
    for (stream, text) in pieces {
        match stream {
            Stream::Out => {
                let mut stdout = io::stdout().lock();
                result = result.and_then(|()| stdout.write_all(text.as_bytes()));
                result = result.and_then(|()| stdout.flush());
            }
            // With stderr gone there is nobody to tell, and the answer can still be delivered.
            Stream::Err => drop(AutoStream::always(io::stderr()).write_all(text.as_bytes())),
        }
    }
    result
}
