//! Each service beside its floor: the least that a program doing the same I/O can cost. `docs/performance.md`
//! describes the method.

mod floors;
mod runs;

use clap::Parser;
use runs::{Bench, Figures};

#[derive(Parser)]
struct Arguments {
    /// For the services that read a topic
    #[arg(long, default_value_t = 1_000_000)]
    records: usize,
    /// Of HTTP load, in each round
    #[arg(long, default_value_t = 8)]
    seconds: u32,
    /// The median round is reported. One more comes first, to warm the broker up
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Only the comparisons whose floor has this in its name: axum, copy or psql
    #[arg(long, default_value = "", hide_default_value = true)]
    only: String,
    #[command(subcommand)]
    floor: Option<floors::Floor>,
}

type Run = (&'static str, fn(&Bench) -> Figures);

/// The first of each is the floor.
const COMPARISONS: [&[Run]; 3] = [
    &[("bare axum", Bench::bare_axum), ("http-ingest", Bench::ingest)],
    &[
        ("bare copy loop", Bench::copy_loop),
        ("filter", Bench::filter),
        ("transform", Bench::transform),
        ("log-sink", Bench::log),
    ],
    &[("psql COPY", Bench::psql_copy), ("jdbc-sink", Bench::jdbc)],
];

fn main() {
    let arguments = Arguments::parse();
    if let Some(floor) = arguments.floor {
        return floor.run();
    }
    let bench = Bench::start(arguments.records, arguments.seconds);
    println!(
        "| Program | Records/s | Of floor | CPU µs/record | Of floor | Idle MiB | Peak MiB |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for runs in COMPARISONS.into_iter().filter(|runs| runs[0].0.contains(&arguments.only)) {
        // Programs take turns, so that a slow minute of the machine falls on all of them.
        let rounds: Vec<Vec<_>> =
            (0..=arguments.rounds).map(|_| runs.iter().map(|(_, run)| run(&bench)).collect()).collect();
        for (index, (name, _)) in runs.iter().enumerate() {
            let median = |decimals: usize, figure: &dyn Fn(&Figures, &Figures) -> Option<f64>| {
                let mut values: Vec<_> =
                    rounds[1..].iter().filter_map(|round| figure(&round[index], &round[0])).collect();
                values.sort_by(f64::total_cmp);
                values.get(values.len() / 2).map_or("-".to_owned(), |value| format!("{value:.decimals$}"))
            };
            let cells = [
                median(0, &|own, _| Some(own.rate)),
                median(2, &|own, floor| Some(own.rate / floor.rate)),
                median(1, &|own, _| own.cpu_micros),
                median(2, &|own, floor| Some(own.cpu_micros? / floor.cpu_micros?)),
                median(1, &|own, _| own.idle_mib),
                median(1, &|own, _| own.peak_mib),
            ];
            println!("| {name} | {} |", cells.join(" | "));
        }
    }
}
