//! Each service beside its peers, and beside its floor: the least that a program doing the same I/O can
//! cost. `docs/performance.md` describes the method.

mod avro;
mod bento;
mod chart;
mod connect;
mod contest;
mod feed;
mod floors;
mod outputs;
mod pipeline;
mod programs;
mod purchases;
mod reader;
mod report;
mod running;
mod sections;
mod servers;
mod settings;
mod topic;
mod wrk;

use std::time::Instant;

use clap::{Parser, ValueEnum};
use sections::Section;
use servers::Bench;

/// Prints Markdown tables. Kafka and PostgreSQL are its own, unless KAFKA_BROKERS and POSTGRES_URL name others.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
struct Arguments {
    /// All of them, if none is given
    sections: Vec<Section>,
    #[command(flatten)]
    settings: settings::Settings,
    /// Draws the ratios to the peers, for the first size, into this SVG file
    #[arg(long, conflicts_with = "no_peers")]
    chart: Option<std::path::PathBuf>,
    #[command(subcommand)]
    floor: Option<floors::Floor>,
}

fn main() {
    let Arguments { sections, settings, chart, floor } = Arguments::parse();
    if let Some(floor) = floor {
        return floor.run();
    }
    let (bench, mut bars) = (Bench::start(settings), Vec::new());
    for section in if sections.is_empty() { Section::value_variants() } else { &sections } {
        let began = Instant::now();
        bars.extend(section.run(&bench));
        eprintln!("{section:?} took {} s", began.elapsed().as_secs());
    }
    if let Some(path) = chart {
        std::fs::write(path, chart::svg(&bars)).unwrap();
    }
}
