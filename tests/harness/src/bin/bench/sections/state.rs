//! A sum with more keys than memory holds: filling its state, updating it, and restoring it from the changelog.

use crate::contest::Contender;
use crate::programs::{self, Job, Stack};
use crate::purchases::Purchases;
use crate::reader::Reader;
use crate::report::{self, cell, number};
use crate::running::Sample;
use crate::servers::Bench;

pub fn run(bench: &Bench) {
    let mut rows = Vec::new();
    for keys in [10, 100].map(|times| bench.settings.keys * times) {
        rows.extend(Job::Sum.stacks(bench).map(|stack| measure(bench, stack, keys)));
    }
    report::heading("State: a sum for each key");
    let columns =
        "Keys | New keys/s | Updates/s | CPU µs/update | Peak MiB | Restore, s | Records restored | Peak MiB restoring";
    report::table(columns, rows);
}

fn measure(bench: &Bench, stack: Stack, keys: usize) -> (String, Vec<String>) {
    let (purchases, most) = (Purchases::new(bench.settings.sizes[0], keys), bench.settings.records);
    let mut reader = Reader::start(bench, stack, Job::Sum);
    let filling: Vec<_> =
        (0..keys).step_by(most).map(|first| reader.round(&purchases, most.min(keys - first))).collect();
    let updates: Vec<_> = (0..bench.settings.rounds).map(|_| reader.round(&purchases, most / 4)).collect();
    let peak = filling.iter().chain(&updates).filter_map(|sample| sample.peak_mib).reduce(f64::max);

    let folder = programs::state_folder(bench, &reader.feed.topic.name);
    reader.restart(|| std::fs::remove_dir_all(&folder).unwrap());
    let restored = reader.running.process.metric("", "leat_state_restored_records_total");
    assert!(restored >= keys as f64, "only {restored} records were restored");
    let cells = vec![
        number(keys as f64 / filling.iter().map(|sample| sample.seconds).sum::<f64>()),
        cell(updates.iter().map(Sample::rate)),
        cell(updates.iter().filter_map(Sample::cpu_micros)),
        cell(peak),
        number(reader.running.start_seconds),
        number(restored),
        number(reader.running.process.memory("VmHWM")),
    ];
    // These sums are only right if they go on from the restored ones.
    reader.round(&purchases, most / 10);
    drop(reader);
    std::fs::remove_dir_all(folder).unwrap();
    let build = if stack == Stack::Leat { String::new() } else { format!(", {}", stack.name(bench, Job::Sum)) };
    (number(keys as f64) + &build, cells)
}
