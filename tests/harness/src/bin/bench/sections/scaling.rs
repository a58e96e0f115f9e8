//! What the filter costs when one thing grows tenfold.

use crate::contest::Contender;
use crate::programs::{Job, Stack};
use crate::purchases::Purchases;
use crate::reader::Reader;
use crate::report::{self, cell, number, ratios};
use crate::running::Sample;
use crate::servers::Bench;
use crate::topic::PARTITIONS;

pub fn run(bench: &Bench) {
    let (records, size) = (bench.settings.records / 5, bench.settings.sizes[0]);
    let cases = [
        (records, PARTITIONS, size),
        (records * 10, PARTITIONS, size),
        (records, PARTITIONS * 10, size),
        (records, PARTITIONS, size * 10),
    ];
    let mut runs = cases.map(|(records, partitions, size)| {
        let name =
            format!("{} records of {} bytes, {partitions} partitions", number(records as f64), number(size as f64));
        let mut reader = Reader::start_with(bench, Stack::Leat, Job::Filter, partitions, &[]);
        let purchases = Purchases::new(size, bench.settings.keys);
        reader.round(&purchases, cases[0].0);
        (name, move || reader.round(&purchases, records), Vec::new())
    });
    for _ in 0..bench.settings.rounds {
        runs.iter_mut().for_each(|(_, round, samples)| samples.push(round()));
    }
    let figures: [fn(&Sample) -> Option<f64>; 3] =
        [|sample| Some(sample.seconds), |sample| sample.cpu_seconds, |sample| sample.peak_mib];
    let rows = runs.iter().map(|(name, _, samples)| {
        let both = |figure| [cell(samples.iter().filter_map(figure)), cell(ratios(samples, &runs[0].2, figure))];
        (name.clone(), figures.into_iter().flat_map(both).collect())
    });
    report::heading("Scaling of the filter");
    report::table("Input | Seconds | × first | CPU seconds | × first | Peak MiB | × first", rows);
}
