//! What the `s3` sink costs on many partitions, with one open file and with a hundred.

use leat_harness::{Bucket, Rig, binary};

use crate::feed::Feed;
use crate::report::{self, cell, number};
use crate::running::{Running, Sample};
use crate::servers::Bench;

const PARTITIONS: i32 = 100;
/// Three files of the default `--roll-size`.
const ROUND_BYTES: usize = 400_000_000;

pub fn run(bench: &Bench) {
    let (rig, mut rows) = (Rig::up(&["minio", "python"], &[]), Vec::new());
    for purchases in bench.purchases_of_each_size() {
        for (folders, path) in [(1, "--path=all"), (100, "--path=part={payload.id%100}")] {
            let (bucket, mut feed) = (Bucket::on(&rig), Feed::new(&bench.kafka, PARTITIONS));
            let mut command = binary("leat-files");
            command.args(["s3", "--format=parquet", "--roll-time=15s", path, "--brokers", &bench.kafka.brokers]);
            let running = Running::start(command.args(bucket.options()).args([
                "--input",
                &feed.topic.name,
                "--group",
                &feed.topic.name,
            ]));
            let records = bench.settings.records.min(ROUND_BYTES / purchases.size);
            let round = |_| {
                feed.hold(&purchases, records);
                let sample = running.measure(bench, || {
                    feed.release();
                    records
                });
                feed.end_round();
                sample
            };
            let samples: Vec<Sample> = (0..bench.settings.rounds).map(round).collect();
            let all = records * samples.len();
            assert_eq!(
                bucket.query("SELECT count(*), count(DISTINCT id) FROM '**/*.parquet'"),
                [format!("{all}|{all}")]
            );
            let name = format!("{} records of {} bytes", number(records as f64), number(purchases.size as f64));
            let (cpu, peak) =
                (samples.iter().filter_map(Sample::cpu_micros), samples.iter().filter_map(|it| it.peak_mib));
            rows.push((name, vec![folders.to_string(), cell(cpu), cell(peak)]));
        }
    }
    report::heading(&format!("Parquet on S3, from {PARTITIONS} partitions"));
    report::table("A round | Folders | CPU µs/record | Peak MiB", rows);
}
