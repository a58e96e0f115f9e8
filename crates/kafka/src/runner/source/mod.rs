//! Runs a source: each submission is checked whole, produced, and answered from its delivery reports.

mod receipts;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use leat_core::app::{Fate, Outlet, Source, Submission};
use leat_core::{Record, now_ms};
use leat_runtime::metrics::Tally;
use leat_runtime::{Health, Outgoing, Task, stamp};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;
use tokio::sync::mpsc;

use self::receipts::{Receipt, Receipts, fate_of};
use super::{App, blocking};
use crate::bindings::records::Producer;
use crate::connection::{Quiet, Tuning};
use crate::failure::Failure;
use crate::topics::{Addressed, Topics};
use crate::writer::{PRODUCING, producer_defaults};

const SUBMISSIONS_AT_ONCE: usize = 1024;
const BATCH_BYTES: usize = 1_000_000;

pub async fn run(app: Arc<App>, source: Box<dyn Source>) -> Result<(), String> {
    let ((outlet, submissions), patience) = (Outlet::channel(), source.patience());
    let largest_value = source.largest_value();
    // A task of its own, so that it is not polled whenever the source is.
    let carrying = tokio::spawn(carry(app.clone(), submissions, patience, largest_value));
    let serving = async {
        if source.relieves_another() && app.stop.run_until_cancelled(app.health.until_ready()).await.is_none() {
            return Ok(());
        }
        source.run(outlet, app.stop.clone()).await
    };
    tokio::select! {
        outcome = serving => outcome,
        Ok(Err(reason)) = carrying => Err(reason),
    }
}

async fn carry(
    app: Arc<App>,
    mut submissions: mpsc::Receiver<Submission>,
    patience: Duration,
    largest_value: usize,
) -> Result<(), String> {
    let mut binding = app.binding.clone();
    binding.max_record_size = binding.max_record_size.max(largest_value);
    let prepare = move |app: &App| {
        Topics::prepare(&app.cluster, &binding, &app.stage).inspect(|topics| app.monitor.watch_topics(topics))
    };
    let first = prepare.clone();
    let Some(topics) = meanwhile(&app, &mut submissions, move |app| app.at_start(|| first(app))).await? else {
        return Ok(());
    };
    let mut carrier = Carrier::new(app.clone(), topics, patience)?;
    app.health.fine(Health::RUNNER);

    let mut waiting = Vec::new();
    while let Some(first) = submissions.recv().await {
        carrier.producer.client.context().until_window_opens().await;
        waiting.push(first);
        waiting.extend(std::iter::from_fn(|| submissions.try_recv().ok()).take(SUBMISSIONS_AT_ONCE));
        if app.monitor.has_seen_change() {
            let prepare = prepare.clone();
            match blocking(&app, move |app| Ok(prepare(app))).await? {
                Ok(topics) => carrier.topics = topics,
                Err(failure) => {
                    waiting
                        .drain(..)
                        .for_each(|submission| drop(submission.reply.send(Fate::Unknown(failure.to_string()))));
                }
            }
        }
        let now = now_ms();
        for submission in waiting.drain(..) {
            carrier.submit(submission, now).await?;
        }
    }
    Ok(())
}

/// Does blocking work. Submissions wait a moment for it, as at a normal start, and after that are turned away.
async fn meanwhile<T: Send + 'static>(
    app: &Arc<App>,
    submissions: &mut mpsc::Receiver<Submission>,
    work: impl FnOnce(&App) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let turn_away = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        while let Some(Submission { reply, .. }) = submissions.recv().await {
            let _ = reply.send(Fate::Unknown(app.health.readiness().err().unwrap_or_default()));
        }
        std::future::pending().await
    };
    tokio::select! {
        outcome = blocking(app, work) => outcome,
        never = turn_away => never,
    }
}

struct Carrier {
    app: Arc<App>,
    topics: Topics,
    producer: Producer<Quiet<Receipts>>,
    patience: Duration,
    task: Task,
    outputs: Vec<Outgoing>,
    addressed: Vec<Addressed>,
}

impl Carrier {
    fn new(app: Arc<App>, topics: Topics, patience: Duration) -> Result<Self, Failure> {
        let (producer, task) = (producer(&app, &topics)?, app.stage.task());
        Ok(Self { app, topics, producer, patience, task, outputs: Vec::new(), addressed: Vec::new() })
    }

    async fn submit(&mut self, Submission { records, reply }: Submission, now: i64) -> Result<(), String> {
        let mut receipt = Receipt::new(self.app.clone(), reply, now);
        self.addressed.clear();
        let checked = match self.is_stalled(now) {
            true => Err(Fate::Unknown("Kafka does not acknowledge writes".to_owned())),
            false => self.check(records, now, &mut receipt.tally).await,
        };
        match checked {
            Ok(()) => self.send(Arc::new(receipt)).await,
            Err(fate) => {
                receipt.fail(fate);
                Ok(())
            }
        }
    }

    /// Records that Kafka has not acknowledged stay queued until it does. So that they do not pile up during an
    /// outage, to be written long after their clients gave up, no more are taken.
    fn is_stalled(&self, now: i64) -> bool {
        let last_progress = &self.producer.client.context().last_progress;
        if self.producer.client.in_flight_count() == 0 {
            last_progress.store(now, Ordering::Relaxed);
        }
        now - last_progress.load(Ordering::Relaxed) > self.patience.as_millis() as i64
    }

    async fn check(&mut self, records: Vec<Record>, now: i64, tally: &mut Tally) -> Result<(), Fate> {
        for (index, mut record) in records.into_iter().enumerate() {
            stamp(&mut record, now);
            let (timestamp, rejected) = (record.timestamp, |rejection| Fate::Rejected { index, rejection });
            self.outputs.clear();
            self.task.process(record.into(), now, &mut self.outputs).map_err(rejected)?;
            tally.passed(timestamp, self.outputs.len());
            while let Some(name) = self.topics.unknown(&self.outputs) {
                let mut topics = self.topics.clone();
                let learn = move |app: &App| Ok(topics.learn(&app.cluster, name).map(|_| topics)?);
                self.topics = blocking(&self.app, learn).await.map_err(Fate::Unknown)?;
            }
            self.topics.address(&mut self.outputs, &mut self.addressed).map_err(rejected)?;
        }
        Ok(())
    }

    async fn send(&mut self, receipt: Arc<Receipt>) -> Result<(), String> {
        let (mut next, mut full_since) = (0, None);
        while let Some(Addressed { topic, partition, record }) = self.addressed.get(next) {
            self.producer.client.context().expect();
            let queued = self.producer.send(topic, *partition, record, receipt.clone());
            match queued.inspect_err(|_| self.producer.client.context().reported()) {
                Ok(()) => (next, full_since) = (next + 1, None),
                Err(fault)
                    if fault.code == Code::QueueFull
                        && full_since.get_or_insert_with(Instant::now).elapsed() < self.patience =>
                {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                Err(fault) => {
                    receipt.fail(fate_of(topic, fault.code));
                    if fault.code == Code::Fatal {
                        let broken = std::mem::replace(&mut self.producer, producer(&self.app, &self.topics)?);
                        tokio::task::spawn_blocking(move || drop(broken));
                    }
                    break;
                }
            }
        }
        receipt.all_sent();
        Ok(())
    }
}

fn producer(app: &App, topics: &Topics) -> Result<Producer<Quiet<Receipts>>, Failure> {
    let computed = producer_defaults(topics.written(), BATCH_BYTES);
    let defaults = computed.iter().map(|(name, value)| (*name, value.as_str())).chain([("linger.ms", "1")]);
    // When a record times out, the client starts its sequence numbers afresh. Records that it then sends again,
    // and that may already be in the topic, would be doubled though they are answered 202. So none times out.
    let fixed = [PRODUCING, &[("message.timeout.ms", "0"), ("delivery.report.only.error", "false")]].concat();
    let tuning = Tuning { defaults: &defaults.collect::<Vec<_>>(), fixed: &fixed };
    let mut producer = Producer::new(app.cluster.connection.client(tuning, Quiet(Receipts::new()))?);
    topics
        .written()
        .try_for_each(|topic| producer.introduce(&topic.name))
        .map_err(|fault| Failure::Stop(fault.text))?;
    Ok(producer)
}
