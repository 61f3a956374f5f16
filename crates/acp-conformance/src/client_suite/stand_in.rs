//! The process that a client starts for the harness: as its agent, as a login, or in a terminal.
//!
//! It calls the harness on loopback, says how it was started, and does as it is told. It can
//! print, exit and copy bytes, and nothing else, so it is harmless wherever it is run. It ends
//! when the harness hangs up, so it is never left behind, and the harness sees its death at once.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs, thread};

use serde::{Deserialize, Serialize};

/// The only variable that a stand-in reports.
pub(super) const VARIABLE: &str = "ACP_CONFORMANCE_PROBE";

/// What a stand-in prints when it cannot call in, as from a sandbox.
pub(super) const UNREACHABLE: &str = "cannot-reach-the-harness";

#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    link: PathBuf,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

/// Where the harness listens. It is kept in a private file, since anyone can read a command line.
#[derive(Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) port: u16,
    pub(super) token: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub(super) token: String,
    pub(super) words: Vec<String>,
    pub(super) variable: Option<String>,
    pub(super) cwd: PathBuf,
}

/// The first two are confirmed with an empty line once they are carried out.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Print(String),
    FloodStderr {
        bytes: usize,
    },
    Exit(u8),
    /// From here on, join stdin and stdout to the socket.
    Serve,
}

pub(super) fn run(args: Args) -> ExitCode {
    match call(args) {
        Ok(harness) => obey(harness).unwrap_or(ExitCode::FAILURE),
        Err(error) => {
            // A terminal may capture either stream.
            let _ = writeln!(io::stdout(), "{UNREACHABLE}: {error}");
            let _ = writeln!(io::stderr(), "{UNREACHABLE}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn call(args: Args) -> io::Result<TcpStream> {
    let link: Link = serde_json::from_slice(&fs::read(args.link)?)?;
    let mut harness = TcpStream::connect((Ipv4Addr::LOCALHOST, link.port))?;
    harness.set_nodelay(true)?;
    let hello = Hello {
        token: link.token,
        words: args.words,
        variable: env::var(VARIABLE).ok(),
        cwd: env::current_dir()?,
    };
    harness.write_all((serde_json::to_string(&hello)? + "\n").as_bytes())?;
    Ok(harness)
}

fn obey(mut harness: TcpStream) -> io::Result<ExitCode> {
    let mut orders = BufReader::new(harness.try_clone()?);
    loop {
        let mut order = String::new();
        orders.read_line(&mut order)?;
        match serde_json::from_str(&order)? {
            Order::Print(text) => pass(text.as_bytes(), io::stdout())?,
            Order::FloodStderr { bytes } => {
                let line = "a line of the agent's log, which is no part of the protocol\n";
                // A client may have closed it, which harms nobody.
                let _ = io::stderr().write_all(line.repeat(bytes / line.len()).as_bytes());
            }
            Order::Exit(status) => return Ok(status.into()),
            Order::Serve => {
                thread::spawn(move || {
                    let _ = pass(io::stdin(), &harness);
                    harness.shutdown(Shutdown::Write)
                });
                // What the client wrote before it stopped reading still has to reach the harness.
                let _ = pass(&mut orders, io::stdout());
                io::copy(&mut orders, &mut io::sink())?;
                return Ok(ExitCode::SUCCESS);
            }
        }
        harness.write_all(b"\n")?;
    }
}

/// Unlike `io::copy`, holds nothing back.
fn pass(from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut from = BufReader::new(from);
    loop {
        let bytes = from.fill_buf()?;
        let count = bytes.len();
        if count == 0 {
            return Ok(());
        }
        to.write_all(bytes)?;
        to.flush()?;
        from.consume(count);
    }
}
