//! The benchmark: heap, tuned heap and wal_delta in alternation. `docs/performance.md` describes it.
#![forbid(unsafe_code)]

mod case;
mod chart;
mod meter;
mod pgbench;
mod relay;
mod report;
mod sections;
mod server;
mod turns;
mod wal;
mod workload;

use std::path::PathBuf;

use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::case::{Bench, Variant};
use crate::sections::SECTIONS;

/// Measures wal_delta against heap on throwaway clusters of the installation that PG_CONFIG names.
#[derive(Parser)]
pub struct Options {
    /// The sections to run [default: all but long-checkpoints]
    #[arg(long, value_delimiter = ',', value_parser = section_names())]
    only: Vec<String>,
    /// Run only the cases whose names contain this text
    #[arg(long, default_value = "")]
    case: String,
    /// Run only these variants; goals that need another are left out
    #[arg(long, value_delimiter = ',')]
    variants: Vec<Variant>,
    /// Small tables and short runs: shows that a section works, and proves no goal
    #[arg(long)]
    quick: bool,
    /// How many times each variant runs
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// How long each run of pgbench lasts
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: Option<u32>,
    /// Hold pgbench to this many transactions a second, so that all variants do the same work
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Keep WAL under this directory; on a device of its own, the device's counters are WAL's alone
    #[arg(long)]
    wal_dir: Option<PathBuf>,
    /// Where the JSON files and the charts go
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
}

fn section_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        SECTIONS.iter().map(|it| clap::builder::PossibleValue::new(it.name).help(it.about)),
    )
}

fn main() -> std::io::Result<()> {
    let options = Options::parse();
    std::fs::create_dir_all(&options.out)?;
    let mut missed = Vec::new();
    for section in SECTIONS.iter().filter(|section| section.is_among(&options.only)) {
        println!("\n== {}: {} ==", section.name, section.about);
        let mut bench = Bench::new(&options);
        (section.run)(&mut bench);
        let report = bench.into_report(section.name);
        if !report.cases.is_empty() {
            report.save(&options.out)?;
        }
        missed.extend(report.missed_goals());
    }
    chart::draw_all(&options.out)?;

    println!("\nResults are in {}. Goals missed: {}", options.out.display(), missed.len());
    missed.iter().for_each(|goal| println!("  {goal}"));
    Ok(())
}
