//! What the commands of both suites need of the person who runs them: flags, progress and Ctrl-C.

use std::io::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The status that shells give to a program ended by Ctrl-C.
pub(crate) const INTERRUPTED: u8 = 130;
/// The longest time that a flag takes: a day.
const MAX_SECONDS: f64 = 86_400.0;

pub(crate) fn variable(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = pair.ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub(crate) fn seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let seconds = seconds.filter(|seconds| *seconds > 0.0 && *seconds <= MAX_SECONDS);
    seconds.ok_or("give a number of seconds above 0 and up to 86400, such as 30 or 0.5")
}

/// Resolves at Ctrl-C, or when a CI system ends the job. It listens from the call on.
#[cfg(unix)]
pub(crate) fn interruption() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
pub(crate) fn interruption() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

/// Progress on stderr: a bar on a terminal, and in a log one line for each probe.
pub(crate) struct Progress {
    bar: ProgressBar,
}

impl Progress {
    pub(crate) fn new(probes: usize) -> Self {
        let style = ProgressStyle::with_template("{spinner} {pos}/{len} {elapsed:>3} {wide_msg}");
        let bar = ProgressBar::new(probes as u64)
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self { bar }
    }

    /// The next probe starts.
    pub(crate) fn probing(&self, name: &str) {
        self.bar.set_message(name.to_owned());
        self.bar.inc(1);
        if self.bar.is_hidden() {
            let (number, total) = (self.bar.position(), self.bar.length().unwrap_or_default());
            let seconds = self.bar.elapsed().as_secs_f64();
            // A log that nobody reads any more is no reason to stop the run.
            let _ = writeln!(
                std::io::stderr(),
                "[{number}/{total}] {name} (at {seconds:.1} s)"
            );
        }
    }
}
