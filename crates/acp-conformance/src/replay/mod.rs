//! `replay`: plays the agent of a transcript to a live client.

mod compare;
mod mapping;
mod player;
mod script;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::report::printable;
use crate::{Error, Result};
use player::{Output, Player};
use script::Script;

/// The longest line that is taken from the client.
const MAX_LINE: u64 = 64 << 20;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Act as the agent of a transcript, on stdin and stdout
    Replay(Args),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The transcript, as `record` writes it
    file: PathBuf,

    /// At the first departure, fail the client's open requests and exit
    #[arg(long)]
    strict: bool,

    /// Also write the departures to this file, which stays empty if there are none
    #[arg(long, value_name = "FILE")]
    departures: Option<PathBuf>,

    /// How long a turn waits for a cancel that the recording has
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    cancel_timeout: u32,
}

/// Exits with 0 if the client did as the recorded one did, and with 1 if it departed.
pub(crate) async fn run(Command::Replay(args): Command) -> Result<ExitCode> {
    let name = args.file.display().to_string();
    let file =
        File::open(&args.file).map_err(|error| Error::io(format!("cannot read {name}"), error))?;
    let script = Script::read(&name, BufReader::new(file))?;
    let log = args.departures.as_ref().map(|path| {
        File::create(path)
            .map_err(|error| Error::io(format!("cannot write {}", path.display()), error))
    });
    let mut stage = Stage {
        name,
        client: BufWriter::new(io::stdout()),
        log: log.transpose()?,
        departed: false,
    };
    let mut player = Player::new(script, args.strict);
    let lines = read_lines();
    let patience = Duration::from_secs(args.cancel_timeout.into());
    let mut deadline = None;

    while stage.perform(player.take_output()).is_ok() && !player.has_stopped() {
        deadline = player
            .awaits_cancel()
            .then(|| deadline.unwrap_or_else(|| Instant::now() + patience));
        let wait = deadline.map_or(Duration::MAX, |deadline| {
            deadline.saturating_duration_since(Instant::now())
        });
        match lines.recv_timeout(wait) {
            Ok(line) => player.receive(&line),
            Err(RecvTimeoutError::Timeout) => {
                deadline = None;
                player.give_up_on_cancels();
            }
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    player.end();
    // The client may be gone, which the departures already say.
    let _ = stage.perform(player.take_output());
    Ok(ExitCode::from(u8::from(stage.departed)))
}

/// Reads on a thread, so that a client which writes without reading cannot lock the two of us.
fn read_lines() -> Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::sync_channel(1024);
    thread::spawn(move || -> io::Result<()> {
        let mut input = io::stdin().lock();
        loop {
            let mut line = Vec::new();
            let count = (&mut input).take(MAX_LINE).read_until(b'\n', &mut line)?;
            if count as u64 == MAX_LINE && !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            if count == 0 || sender.send(line).is_err() {
                return Ok(());
            }
        }
    });
    lines
}

struct Stage {
    name: String,
    client: BufWriter<io::Stdout>,
    log: Option<File>,
    departed: bool,
}

impl Stage {
    /// Departures go first: a client may end us as soon as it has its answer.
    fn perform(&mut self, output: Output) -> io::Result<()> {
        for departure in output.departures {
            self.departed = true;
            let text = format!(
                "{}:{}: {}\n",
                self.name,
                departure.line,
                printable(&departure.message)
            );
            let _ = write!(io::stderr(), "acp-conformance replay: {text}");
            self.log
                .iter_mut()
                .try_for_each(|log| log.write_all(text.as_bytes()))?;
        }
        for line in output.lines {
            self.client.write_all(&line)?;
            self.client.write_all(b"\n")?;
        }
        self.client.flush()
    }
}
