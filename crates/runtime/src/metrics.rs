//! The metrics of every app, in Prometheus' default registry.

use std::sync::LazyLock;

use leat_core::Position;
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts};

use crate::fused::{Ends, Passage, Tally};
use crate::spans::PendingSpans;
use crate::status::{AppStatus, Status};
use crate::{Health, ProcessSettings};

const LATENCY_BUCKETS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0, 300.0, 3600.0];

struct Families {
    read: IntCounterVec,
    written: IntCounterVec,
    filtered: IntCounterVec,
    dead: IntCounterVec,
    late: IntCounterVec,
    duplicate: IntCounterVec,
    restored: IntCounterVec,
    tenures: IntCounterVec,
    unrestored: IntGaugeVec,
    latency: HistogramVec,
    lag: IntGaugeVec,
    assigned: IntGaugeVec,
    buffered: IntGaugeVec,
    ready: IntGaugeVec,
}

static FAMILIES: LazyLock<Families> = LazyLock::new(|| {
    let counter = |name, help| registered(IntCounterVec::new(Opts::new(name, help), &["app"]));
    let gauge = |name, help, labels| registered(IntGaugeVec::new(Opts::new(name, help), labels));
    let latency =
        HistogramOpts::new("leat_record_latency_seconds", "Time from a record's timestamp to its commit by this app.");
    Families {
        read: counter("leat_records_in_total", "Records that the app has taken in and committed."),
        written: counter("leat_records_out_total", "Records written to a topic or by a sink."),
        filtered: counter("leat_records_filtered_total", "Records that gave no output."),
        dead: counter("leat_records_dead_total", "Records rejected: dead letters, or refusals to a source's client."),
        late: counter("leat_records_late_total", "Records that came after their windows had closed."),
        duplicate: counter("leat_records_duplicate_total", "Records that `dedupe` left out as copies."),
        restored: counter("leat_state_restored_records_total", "Records read to restore state."),
        tenures: registered(IntCounterVec::new(
            Opts::new("leat_tenures_total", "Stretches of work on a set of partitions, by why they ended."),
            &["app", "reason"],
        )),
        unrestored: gauge("leat_state_restore_lag", "Offsets that a restore has yet to read.", &["app"]),
        latency: registered(HistogramVec::new(latency.buckets(LATENCY_BUCKETS.to_vec()), &["app"])),
        lag: gauge(
            "leat_lag_records",
            "Offsets between the group and the end of a partition that this instance owns.",
            &["app", "topic", "partition"],
        ),
        assigned: gauge(
            "leat_assigned_partitions",
            "Partitions that this instance reads. With 0 it stands by.",
            &["app"],
        ),
        buffered: gauge(
            "leat_buffered_records",
            "Records that wait in a sink for their files to be finished.",
            &["app"],
        ),
        ready: gauge("leat_ready", "1 if the app is ready, and 0 if it is starting, paused or stopping.", &["app"]),
    }
});

fn registered<C: Collector + Clone + 'static>(collector: prometheus::Result<C>) -> C {
    let collector = collector.expect("metric names are constants, and valid");
    prometheus::register(Box::new(collector.clone())).expect("each metric is registered once");
    collector
}

/// What an app has done since its last commit. It is counted only once committed, so a retry counts nothing twice.
#[derive(Debug, Default)]
pub struct PendingCounts {
    /// The records that were read, whatever became of them, and the dead letters among them.
    read: usize,
    dead: usize,
    own: Tally,
    /// Of its fused steps.
    steps: Vec<Tally>,
    timestamps: Vec<i64>,
    pub ends: Ends,
    pub spans: PendingSpans,
}

impl PendingCounts {
    /// One record came in, and became this many.
    pub fn passed(&mut self, timestamp: Option<i64>, outputs: usize) {
        self.passed_after(&Passage::default(), None, timestamp, outputs);
    }

    /// The same, for a record that may have met fused steps.
    pub fn passed_after(
        &mut self,
        passage: &Passage,
        origin: Option<&Position>,
        timestamp: Option<i64>,
        outputs: usize,
    ) {
        let read = passage.arrived();
        let filtered = if outputs == 0 { read } else { passage.dropped_by_app };
        self.own += Tally { read, written: outputs, filtered, dead: 0 };
        self.timestamps.extend(timestamp);
        self.note_read(passage, origin, outputs > 0);
    }

    /// One record went to the app's own repartition topic. The app's metrics count it when it comes back from there.
    pub fn repartitioned(&mut self, passage: &Passage, origin: &Position) {
        self.note_read(passage, Some(origin), true);
    }

    /// So many records came of time passing.
    pub fn released(&mut self, outputs: usize) {
        self.own.written += outputs;
    }

    pub fn rejected(&mut self) {
        self.rejected_after(&Passage::default(), None);
    }

    pub fn rejected_after(&mut self, passage: &Passage, origin: Option<&Position>) {
        let own = usize::from(passage.arrived() > 0);
        self.own += Tally { read: own, dead: own, ..Tally::default() };
        self.dead += 1;
        self.note_read(passage, origin, false);
    }

    fn note_read(&mut self, passage: &Passage, origin: Option<&Position>, has_output: bool) {
        self.read += 1;
        if passage.is_through_steps() {
            self.add_to_steps(&passage.steps);
            let end = passage.steps.len() - usize::from(passage.arrived() == 0);
            origin.iter().for_each(|origin| self.ends.note(origin, (!has_output).then_some(end)));
        }
    }

    fn add_to_steps(&mut self, tallies: &[Tally]) {
        self.steps.resize(self.steps.len().max(tallies.len()), Tally::default());
        self.steps.iter_mut().zip(tallies).for_each(|(sum, tally)| *sum += *tally);
    }

    pub fn add(&mut self, other: Self) {
        self.read += other.read;
        self.dead += other.dead;
        self.own += other.own;
        self.add_to_steps(&other.steps);
        self.timestamps.extend(other.timestamps);
        self.ends.append(other.ends);
        self.spans.append(other.spans);
    }

    /// For a submission that is not accepted. Nothing of it counts, and its spans say why.
    pub fn give_up(&mut self, reason: &str) {
        *self = Self { spans: std::mem::take(&mut self.spans), ..Self::default() };
        self.spans.fail_all(reason);
    }

    pub fn read(&self) -> usize {
        self.read
    }

    pub fn dead(&self) -> usize {
        self.dead
    }
}

#[derive(Clone)]
pub struct Metrics {
    label: String,
    own: Counters,
    steps: Vec<Counters>,
    latency: Histogram,
}

/// Those that an app has, and each of its fused steps.
#[derive(Clone)]
struct Counters {
    read: IntCounter,
    written: IntCounter,
    filtered: IntCounter,
    dead: IntCounter,
}

impl Counters {
    fn new(label: &str) -> Self {
        let Families { read, written, filtered, dead, .. } = &*FAMILIES;
        let [read, written, filtered, dead] = [read, written, filtered, dead].map(|it| it.with_label_values(&[label]));
        Self { read, written, filtered, dead }
    }

    fn add(&self, Tally { read, written, filtered, dead }: Tally) {
        let counts = [(&self.read, read), (&self.written, written), (&self.filtered, filtered), (&self.dead, dead)];
        counts.into_iter().for_each(|(counter, count)| counter.inc_by(count as u64));
    }
}

impl Metrics {
    pub fn new(ProcessSettings { label, steps, .. }: &ProcessSettings) -> Self {
        Self {
            label: label.clone(),
            own: Counters::new(label),
            steps: steps.iter().map(|step| Counters::new(step)).collect(),
            latency: FAMILIES.latency.with_label_values(&[label]),
        }
    }

    /// Adds the counts to the metrics, exports their spans, and empties them.
    pub fn commit(&self, counts: &mut PendingCounts, now_ms: i64) {
        self.own.add(std::mem::take(&mut counts.own));
        self.steps.iter().zip(counts.steps.drain(..)).for_each(|(counters, tally)| counters.add(tally));
        (counts.read, counts.dead) = (0, 0);
        counts.spans.commit();
        self.observe_latencies(counts, now_ms);
    }

    /// Counts the records so far as having taken effect at this time.
    pub fn observe_latencies(&self, counts: &mut PendingCounts, now_ms: i64) {
        let seconds = counts.timestamps.drain(..).map(|timestamp| now_ms.saturating_sub(timestamp).max(0) as f64 / 1e3);
        if seconds.len() > LATENCY_BUCKETS.len() {
            // It touches the shared counters once, when it is dropped.
            let local = self.latency.local();
            seconds.for_each(|seconds| local.observe(seconds));
        } else {
            seconds.for_each(|seconds| self.latency.observe(seconds));
        }
    }

    /// A restore has read so many more records, and has so many offsets left.
    pub fn restored(&self, records: usize, left: i64) {
        FAMILIES.restored.with_label_values(&[&self.label]).inc_by(records as u64);
        FAMILIES.unrestored.with_label_values(&[&self.label]).set(left);
    }

    pub fn tenure_ended(&self, reason: &str) {
        FAMILIES.tenures.with_label_values(&[&self.label, reason]).inc();
    }

    /// It adds, since under `--concurrency` one process has several members of the group.
    pub fn add_assigned_partitions(&self, change: i64) {
        FAMILIES.assigned.with_label_values(&[&self.label]).add(change);
    }

    pub fn buffered_records(&self) -> GaugeShare {
        GaugeShare { gauge: FAMILIES.buffered.with_label_values(&[&self.label]), share: 0 }
    }

    /// `None` ends the series, for a partition that has moved to another instance.
    pub fn set_lag(&self, topic: &str, partition: i32, lag: Option<i64>) {
        let labels = [&self.label, topic, &partition.to_string()];
        match lag {
            Some(lag) => FAMILIES.lag.with_label_values(&labels).set(lag),
            None => drop(FAMILIES.lag.remove_label_values(&labels)),
        }
    }
}

/// One worker's part of a gauge, which is taken back when it is dropped.
pub struct GaugeShare {
    gauge: IntGauge,
    share: i64,
}

impl GaugeShare {
    pub fn set(&mut self, share: usize) {
        self.gauge.add(share as i64 - std::mem::replace(&mut self.share, share as i64));
    }
}

impl Drop for GaugeShare {
    fn drop(&mut self) {
        self.set(0);
    }
}

pub(crate) fn late_records(label: &str) -> IntCounter {
    FAMILIES.late.with_label_values(&[label])
}

pub(crate) fn duplicate_records(label: &str) -> IntCounter {
    FAMILIES.duplicate.with_label_values(&[label])
}

/// It is the process's, and is there only while tracing is on.
pub(crate) fn dropped_spans() -> IntCounter {
    static DROPPED: LazyLock<IntCounter> = LazyLock::new(|| {
        registered(IntCounter::new("leat_spans_dropped_total", "Sampled spans that the OTLP receiver has not taken."))
    });
    DROPPED.clone()
}

/// Each of an app's workers has a health of its own, and they are next to each other.
pub fn status(healths: &[Health]) -> Status {
    let of_app = |workers: &[Health]| {
        let (label, reason) = (workers[0].label(), workers.iter().find_map(Health::reason));
        // Asking the family for this label would create the series, and a source has none.
        let assigned = FAMILIES.assigned.collect();
        let mut series = assigned.iter().flat_map(|family| family.get_metric());
        let own = series.find(|one| one.get_label().iter().any(|pair| pair.value() == label));
        let of = |label: &str, steps| {
            let Counters { read, written, filtered, dead } = Counters::new(label);
            AppStatus {
                app: label.to_owned(),
                ready: reason.is_none(),
                reason: reason.clone(),
                records_in: read.get(),
                records_out: written.get(),
                records_filtered: filtered.get(),
                records_dead: dead.get(),
                partitions: own.map(|one| one.get_gauge().get_value() as u32),
                steps,
            }
        };
        of(label, workers[0].steps().iter().map(|step| of(step, Vec::new())).collect())
    };
    Status { apps: healths.chunk_by(|a, b| a.label() == b.label()).map(of_app).collect() }
}

pub(crate) fn render(apps: &[Health]) -> String {
    let is_ready = |label| apps.iter().all(|health| health.label() != label || health.readiness().is_ok());
    for health in apps {
        for label in health.steps().iter().map(String::as_str).chain([health.label()]) {
            FAMILIES.ready.with_label_values(&[label]).set(is_ready(health.label()).into());
        }
    }
    prometheus::TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
}
