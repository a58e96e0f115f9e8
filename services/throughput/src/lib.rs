//! The `throughput` app: it discards records, and logs how fast they come.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use leat_sdk::tokio::time::{Instant, sleep};
use leat_sdk::{
    App, AppSpec, Batch, Entry, Kind, OpenContext, OptionError, OptionSpec, Options, Role, Sink, SinkError, Written,
    async_trait, tokio, tracing,
};

const REPORT_EVERY: OptionSpec =
    OptionSpec::new("report-every-ms", Kind::Duration, "How often to log the rate, while records come.")
        .default("1000");

pub static APPS: &[&AppSpec] = &[&SPEC];

static SPEC: AppSpec = AppSpec {
    prefixes: &["throughput."],
    options: &[REPORT_EVERY],
    takes_truncations: true,
    ..AppSpec::new("throughput", Role::Sink, "Discards records, and logs how many come in a second.", build)
};

fn build(options: &Options) -> Result<App, OptionError> {
    match options.require::<Duration>(&REPORT_EVERY)? {
        interval if interval < Duration::from_millis(1) => Err(REPORT_EVERY.error("must be at least 1ms")),
        interval => Ok(App::sink(Throughput { interval, counts: Arc::default() })),
    }
}

struct Throughput {
    interval: Duration,
    counts: Arc<Counts>,
}

/// Since the last report.
#[derive(Default)]
struct Counts {
    records: AtomicUsize,
    bytes: AtomicUsize,
}

#[async_trait]
impl Sink for Throughput {
    async fn open(&mut self, context: &OpenContext) -> Result<(), SinkError> {
        let app = context.label.clone();
        tokio::spawn(report(Arc::downgrade(&self.counts), self.interval, move |line| tracing::info!(app, "{line}")));
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError> {
        let sizes =
            batch.entries.iter().flat_map(Entry::to_write).map(|it| it.record.value.as_ref().map_or(0, |it| it.len()));
        let (records, bytes) = sizes.fold((0, 0), |(records, bytes), size| (records + 1, bytes + size));
        self.counts.records.fetch_add(records, Ordering::Relaxed);
        self.counts.bytes.fetch_add(bytes, Ordering::Relaxed);
        Ok(Written::default())
    }
}

/// Ends when the sink is dropped.
async fn report(counts: Weak<Counts>, interval: Duration, mut log: impl FnMut(String)) {
    let mut total = 0;
    loop {
        let since = Instant::now();
        sleep(interval).await;
        let Some(counts) = counts.upgrade() else { return };
        let [records, bytes] = [&counts.records, &counts.bytes].map(|count| count.swap(0, Ordering::Relaxed));
        total += records;
        if records > 0 {
            let [rate, megabytes] = [records as f64, bytes as f64 / 1e6].map(|it| it / since.elapsed().as_secs_f64());
            log(format!("{rate:.0} records/s, {megabytes:.2} MB/s; {total} records in all"));
        }
    }
}

#[cfg(test)]
mod tests {
    use leat_sdk::{Message, Record};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_reports_each_interval_that_had_records() {
        let mut sink = Throughput { interval: Duration::from_secs(2), counts: Arc::default() };
        let (counts, interval, mut lines) = (Arc::downgrade(&sink.counts), sink.interval, Vec::new());
        let write = async move {
            for records in [100, 10] {
                let entries = vec![Message::from(Record::of(vec![0; 10_000])).into(); records];
                sink.write(&Batch { entries, ..Batch::default() }).await.unwrap();
                sleep(Duration::from_secs(5)).await;
            }
        };
        tokio::join!(write, report(counts, interval, |line| lines.push(line)));
        assert_eq!(
            lines,
            ["50 records/s, 0.50 MB/s; 100 records in all", "5 records/s, 0.05 MB/s; 110 records in all"]
        );
    }
}
