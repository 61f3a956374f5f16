//! Compares these crates with the official Rust SDK, across real processes and pipes.
//!
//! Every figure is the median of interleaved rounds, so a noisy spell hits all contenders alike.

mod agent_alone;
mod cargo;
mod chart;
mod pair;
mod stored;
mod table;
mod wire;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use crate::cargo::Programs;
use crate::table::{Contender, Table};

#[derive(Parser)]
#[command(about)]
struct Options {
    /// What to measure; everything by default
    parts: Vec<Part>,
    /// How often each contender is measured
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Also draw the ratios as an SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Build nothing, and take the programs from this folder
    #[arg(long, value_name = "FOLDER")]
    programs: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Each agent alone, against a driver that parses nothing
    Agent,
    /// Our agents with a store, against the same driver
    Stored,
    /// Each library's client with its own agent
    Pair,
    /// A clean release build of each minimal agent (some minutes)
    Build,
    /// A stored session of a million chunks, against our first release
    Load,
    /// One turn to up to 100 viewers
    Viewers,
    /// Our cost per session, byte and update as the job grows
    Scaling,
    /// What our processes hold over a million turns and a thousand agents (some minutes)
    Soak,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let wanted = |part| options.parts.is_empty() || options.parts.contains(&part);
    let programs = match &options.programs {
        Some(folder) => Programs::in_folder(folder)?,
        None => cargo::build_programs(wanted(Part::Stored), wanted(Part::Load))?,
    };

    let mut table = Table::default();
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        for contender in Contender::ALL {
            if wanted(Part::Stored) {
                stored::measure(contender, &programs, &mut table)?;
            }
            if wanted(Part::Agent) {
                agent_alone::measure(contender, &programs, &mut table)?;
            }
            if wanted(Part::Pair) {
                pair::measure(contender, &programs, &mut table)?;
            }
        }
    }
    if wanted(Part::Build) {
        let tuned = ["--no-default-features", "--features=tuned"];
        for (contender, package, options) in [
            (Contender::Ours, "ours-minimal", &[][..]),
            (Contender::Tuned, "rival-minimal", &tuned),
            (Contender::Default, "rival-minimal", &[]),
        ] {
            eprintln!("building {package} from clean");
            let seconds = cargo::clean_build_seconds(package, options)?;
            table.add("Clean release build, CPU s", contender, seconds);
        }
    }
    println!("{table}");
    if let Some(path) = &options.chart {
        std::fs::write(path, chart::draw(&table.ratios()))?;
    }
    if wanted(Part::Load) {
        stored::load(&programs, options.rounds)?;
    }
    for (part, program) in [
        (Part::Viewers, "viewers"),
        (Part::Scaling, "scaling"),
        (Part::Soak, "soak"),
    ] {
        if wanted(part) {
            let mut command = Command::new(programs.path(program));
            ensure!(
                command
                    .arg(programs.path("stream-agent"))
                    .status()?
                    .success(),
                "{program} failed"
            );
            println!();
        }
    }
    Ok(())
}
