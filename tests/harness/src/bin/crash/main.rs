//! Drives `http | filter | transform | jdbc`, `http | join | aggregate`, a windowed `aggregate`, `http | s3` and
//! `postgres-cdc | jdbc` through faults and an operator's actions, and then accounts for every request and change.
//! `docs/guarantees.md` describes the method.

mod actions;
mod archive;
mod audit;
mod faults;
mod load;
mod mirror;
mod pipeline;
mod totals;
mod windows;

use std::collections::HashSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use actions::Action;
use audit::{Audit, Evidence};
use clap::Parser;
use faults::Fault;
use load::{Load, Outcome};
use pipeline::{POSTGRES, Pipeline, Servers};

#[derive(Parser)]
struct Arguments {
    /// Chooses the faults and actions, their order and their targets
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Go on until at least this many requests are sent
    #[arg(long, default_value_t = 20_000)]
    requests: usize,
    /// Go on until at least this many faults are injected. The default is one of each kind
    #[arg(long, default_value_t = Fault::ALL.len())]
    faults: usize,
    /// Go on until an operator has acted at least this many times. The default is once in each way
    #[arg(long, default_value_t = Action::ALL.len())]
    actions: usize,
    /// Only the faults and actions whose names have this in them, such as CutKafka, or one of several: Edit|Replay
    #[arg(long, default_value = "")]
    only: String,
    /// Requests a second
    #[arg(long, default_value_t = 400)]
    rate: u32,
    /// Each waits for its answer, so a high rate needs many
    #[arg(long, default_value_t = 64)]
    clients: u32,
    /// Start with the filter and the transform fused into the sink
    #[arg(long)]
    fuse: bool,
    /// In place of faults, stop Kafka and then PostgreSQL for this long, and watch memory
    #[arg(long, value_parser = humantime::parse_duration)]
    outage: Option<Duration>,
}

/// What an app may gain between a fifth of an outage and its end.
const MEMORY_SLACK_MIB: f64 = 2.0;
/// The stateful apps and `s3` work on without PostgreSQL, and so fill their memtables and buffers.
const MEMTABLE_MIB: f64 = 8.0;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let servers = Servers::start();
    let results = match arguments.outage {
        Some(length) => outages(&servers, &arguments, length),
        None => [under_faults(&servers, &arguments), vec![at_least_once(&servers, &arguments)]].concat(),
    };
    for (claim, holds) in &results {
        println!("test {claim} ... {}", if *holds { "ok" } else { "FAILED" });
    }
    if results.iter().all(|(_, holds)| *holds) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

type Claim = (&'static str, bool);

/// Deals each kind once, in a random order, and then again.
struct Deck<T> {
    kinds: Vec<T>,
    left: Vec<T>,
    drawn: usize,
}

impl<T: Copy + std::fmt::Debug> Deck<T> {
    fn of(all: &[T], only: &str) -> Self {
        Self {
            kinds: all
                .iter()
                .copied()
                .filter(|kind| only.split('|').any(|part| format!("{kind:?}").contains(part)))
                .collect(),
            left: Vec::new(),
            drawn: 0,
        }
    }

    fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    /// How much of what is wanted has been drawn. Where none is wanted or can be drawn, its turn never comes.
    fn share_of(&self, wanted: usize) -> f64 {
        if self.is_empty() || wanted == 0 { f64::INFINITY } else { self.drawn as f64 / wanted as f64 }
    }

    fn draw(&mut self, random: &mut fastrand::Rng) -> T {
        if self.left.is_empty() {
            self.left = self.kinds.clone();
            random.shuffle(&mut self.left);
        }
        self.drawn += 1;
        self.left.remove(0)
    }
}

fn under_faults(servers: &Servers, arguments: &Arguments) -> Vec<Claim> {
    let mut random = fastrand::Rng::with_seed(arguments.seed);
    let mut pipeline = Pipeline::start(servers, "exactly-once", arguments.fuse);
    let (load, began) = (Load::start(pipeline.urls(), arguments.rate, arguments.clients), Instant::now());
    let (mut faults, mut actions) = (Deck::of(&Fault::ALL, &arguments.only), Deck::of(&Action::ALL, &arguments.only));
    assert!(!faults.is_empty() || !actions.is_empty(), "--only matches none of {:?} and {:?}", Fault::ALL, Action::ALL);
    loop {
        let (fault_share, action_share) = (faults.share_of(arguments.faults), actions.share_of(arguments.actions));
        if fault_share >= 1.0 && action_share >= 1.0 && load.sent() >= arguments.requests {
            break;
        }
        let what = if fault_share <= action_share {
            format!("fault {}: {}", faults.drawn + 1, faults.draw(&mut random).inject(&mut pipeline, &mut random))
        } else {
            format!(
                "action {}: {}",
                actions.drawn + 1,
                actions.draw(&mut random).take(&mut pipeline, &load, &mut random)
            )
        };
        println!("{:4} s, {:7} requests: {what}", began.elapsed().as_secs(), load.sent());
        load.until_sent(load.sent() + arguments.rate as usize);
    }
    let requests = load.stop();
    pipeline.finish();
    let audit = Audit::of(&requests, &Evidence::gather(&pipeline));
    println!("seed {}, {} faults, {} actions: {audit}", arguments.seed, faults.drawn, actions.drawn);
    let are_totals_exact = totals::are_exact(&pipeline);
    let are_windows_exact = windows::are_exact(&pipeline, &requests);
    let ends = check_ends(&pipeline, &requests);
    if !audit.is_clean() || !are_totals_exact || !are_windows_exact || ends.iter().any(|(_, holds)| !holds) {
        pipeline.print_logs();
        let bodies = servers.kafka.texts(&pipeline.name("http"));
        println!("{} are doubled in the source's own topic", bodies.len() - HashSet::<_>::from_iter(&bodies).len());
    }

    let accepted = requests
        .iter()
        .find(|request| request.outcome == Outcome::Accepted && load::Fate::of(request.number) == load::Fate::Row);
    let removal = format!("DELETE FROM events WHERE n = {}", accepted.unwrap().number);
    pipeline.databases.iter().for_each(|database| drop(database.run(&removal)));
    let tampered = Audit::of(&requests, &Evidence::gather(&pipeline));
    let claims = [
        ("nothing is lost, doubled, invented, damaged or out of order", audit.is_clean()),
        ("the totals of a join and an aggregate are exact", are_totals_exact),
        ("the totals of windows are exact, and no record within its grace is late", are_windows_exact),
        ("at least 90% of requests are answered 202", audit.accepted * 10 >= audit.requests * 9),
        ("the checker reports a row that is removed", tampered.lost.len() == audit.lost.len() + 1),
    ];
    [&claims[..], &ends].concat()
}

fn check_ends(pipeline: &Pipeline<'_>, requests: &[load::Request]) -> [Claim; 3] {
    let mirror = pipeline.mirror.as_ref().unwrap();
    [
        ("the mirror of two tables is equal row for row", mirror.is_equal()),
        ("their audit table has each change once", mirror.has_each_change_once()),
        ("DuckDB finds each accepted request once in Parquet on S3", archive::has_each_once(pipeline, requests)),
    ]
}

fn at_least_once(servers: &Servers, arguments: &Arguments) -> Claim {
    let mut pipeline = Pipeline::start(servers, "at-least-once", arguments.fuse);
    let load = Load::start(pipeline.urls(), arguments.rate.min(400), arguments.clients);
    for fault in [Fault::At("KILL", "before-commit", "filter"), Fault::At("KILL", "after-write", "jdbc")] {
        fault.inject(&mut pipeline, &mut fastrand::Rng::with_seed(arguments.seed));
    }
    let requests = load.stop();
    pipeline.finish();
    let audit = Audit::of(&requests, &Evidence::gather(&pipeline));
    println!("under at-least-once: {audit}");
    (
        "the checker reports repeats, and no loss, under at-least-once",
        !audit.doubled.is_empty() && audit.lost.is_empty(),
    )
}

fn outages(servers: &Servers, arguments: &Arguments, length: Duration) -> Vec<Claim> {
    let mut pipeline = Pipeline::start(servers, "exactly-once", arguments.fuse);
    let load = Load::start(pipeline.urls(), arguments.rate, arguments.clients);
    let mut is_flat = true;
    for (processes, signal) in [(&["kafka-1", "kafka-2", "kafka-3"][..], "KILL"), (&[POSTGRES], "QUIT")] {
        load.until_sent(load.sent() + 5 * arguments.rate as usize);
        processes.iter().for_each(|process| servers.rig.signal(process, signal));
        std::thread::sleep(length / 5);
        let early = pipeline.memory();
        std::thread::sleep(length - length / 5);
        for ((app, early), (_, late)) in early.into_iter().zip(pipeline.memory()) {
            println!("without {}: {app:12} {early:5.1} MiB, then {late:5.1} MiB", processes[0].trim_end_matches("-1"));
            let writes_state =
                processes == [POSTGRES] && pipeline::TOTALS.iter().chain(&["s3"]).any(|it| app.starts_with(it));
            is_flat &= late <= early + MEMORY_SLACK_MIB + if writes_state { MEMTABLE_MIB } else { 0.0 };
        }
        processes.iter().for_each(|process| servers.rig.start(process));
        servers.until_whole();
    }
    load.until_sent(load.sent() + 5 * arguments.rate as usize);
    let requests = load.stop();
    pipeline.finish();
    let audit = Audit::of(&requests, &Evidence::gather(&pipeline));
    println!("{audit}");
    let is_clean = audit.is_clean() && totals::are_exact(&pipeline) && windows::are_exact(&pipeline, &requests);
    if !is_clean {
        pipeline.print_logs();
    }
    let claims = [("memory stays flat through each outage", is_flat), ("nothing is lost or doubled by them", is_clean)];
    [&claims[..], &check_ends(&pipeline, &requests)].concat()
}
