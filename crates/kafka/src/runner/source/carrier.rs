//! Takes a source's submissions to Kafka.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use leat_core::app::{Fate, Submission};
use leat_core::{Record, now_ms};
use leat_runtime::metrics::Tally;
use leat_runtime::{Health, Outgoing, Task, stamp};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{Producer as _, PurgeConfig};
use tokio::sync::mpsc;

use super::receipts::{NO_INDEX, Receipt, Receipts, Refused};
use crate::bindings::epoch;
use crate::bindings::records::Producer;
use crate::connection::Tuning;
use crate::failure::Failure;
use crate::runner::{App, blocking};
use crate::topics::{self, Addressed, Topics};
use crate::writer::{PRODUCING, producer_defaults};

const BATCH_BYTES: usize = 1_000_000;
const STALLED: &str = "Kafka does not acknowledge writes";
const PART: &str = "producer";

/// At a gap in a partition's sequence numbers librdkafka would start a new epoch, and so [double records](epoch).
const ONE_EPOCH: &[(&str, &str)] = &[
    // A record that times out would leave a gap.
    ("message.timeout.ms", "0"),
    // So would a batch that the broker refuses. The producer then fails instead, and is replaced.
    ("enable.gapless.guarantee", "true"),
    // So does a batch that reaches a new leader just after that has turned the one before away. This setting makes it
    // rare, and `fail_before_new_epoch` fails the producer when it happens all the same.
    ("max.in.flight.requests.per.connection", "1"),
];
/// The lines of the client's log that tell of a lost leader, and of a new epoch.
const DEBUG: &str = "topic,eos";

type SourceProducer = Producer<Receipts>;

pub struct Carrier {
    app: Arc<App>,
    topics: Topics,
    /// Why the topics cannot be written, as far as is known.
    trouble: Option<String>,
    producer: SourceProducer,
    /// Sends each record in a batch of its own, so that a refusal is that record's. It is made when it is needed.
    careful_producer: Option<SourceProducer>,
    refusals: mpsc::UnboundedSender<Refused>,
    patience: Duration,
    task: Task,
    outputs: Vec<Outgoing>,
    addressed: Vec<Addressed>,
}

impl Carrier {
    /// Submissions that the broker refuses come back through `refusals`, for [`retry`](Self::retry).
    pub fn new(
        app: Arc<App>,
        topics: Topics,
        patience: Duration,
        refusals: mpsc::UnboundedSender<Refused>,
    ) -> Result<Self, Failure> {
        let (producer, task) = (producer(&app, &topics, &[])?, app.stage.task());
        let (trouble, careful_producer, outputs, addressed) = Default::default();
        Ok(Self { app, topics, trouble, producer, careful_producer, refusals, patience, task, outputs, addressed })
    }

    pub async fn until_window_opens(&mut self) {
        self.producer.client.context().until_window_opens().await;
    }

    /// Acts on what the monitor has seen, and keeps readiness true to whether records get through.
    pub async fn look_after(&mut self) -> Result<(), String> {
        if self.app.monitor.has_seen_change() || self.trouble.is_some() {
            self.prepare_again().await?;
        }
        if has_failed(&self.producer) {
            retire(std::mem::replace(&mut self.producer, producer(&self.app, &self.topics, &[])?));
        }
        self.careful_producer.take_if(|careful| has_failed(careful)).into_iter().for_each(retire);
        match self.is_stalled(now_ms()) {
            true => self.app.health.trouble(PART, STALLED),
            false => self.app.health.fine(PART),
        }
        Ok(())
    }

    pub async fn submit(&mut self, Submission { records, reply }: Submission, now: i64) -> Result<(), String> {
        let mut receipt = Receipt::new(self.app.clone(), reply, now, self.refusals.clone());
        self.addressed.clear();
        let checked = match &self.trouble {
            Some(trouble) => Err(Fate::Unknown(trouble.clone())),
            None if self.is_stalled(now) => Err(Fate::Unknown(STALLED.to_owned())),
            None => self.check(records, now, &mut receipt.tally).await,
        };
        match checked {
            Ok(()) => self.send(Arc::new(receipt)).await,
            Err(fate) => {
                receipt.fail(fate);
                Ok(())
            }
        }
    }

    /// The broker refuses a whole batch, which holds other clients' records too, and may do so only because the topic's
    /// limit has been lowered. So a submission is refused only if that happens again with each record sent alone.
    pub async fn retry(&mut self, Refused { records, tally, reply }: Refused) -> Result<(), String> {
        let mut receipt = Receipt::new(self.app.clone(), reply, now_ms(), self.refusals.clone());
        (receipt.tally, receipt.is_careful) = (tally, true);
        if let Err(fate) = self.recheck_topics(records.iter().map(|it| it.topic.clone()).collect()).await {
            receipt.fail(fate);
            return Ok(());
        }
        for Addressed { topic, record, .. } in &records {
            if let Some(Err(rejection)) = self.topics.target_called(topic).map(|topic| topic.admit(record)) {
                receipt.fail(Fate::Rejected { index: NO_INDEX, rejection });
                return Ok(());
            }
        }
        self.addressed = records;
        self.send(Arc::new(receipt)).await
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
            loop {
                while let Some(name) = self.topics.unknown(&self.outputs) {
                    let mut topics = self.topics.clone();
                    let learn = move |app: &App| Ok(topics.learn(&app.cluster, name).map(|_| topics)?);
                    self.topics = blocking(&self.app, learn).await.map_err(Fate::Unknown)?;
                }
                match self.topics.address(&mut self.outputs, &mut self.addressed) {
                    Ok(()) => break,
                    Err(_) if self.recheck_topics(self.topics.names_of(&self.outputs)).await? => {}
                    Err(rejection) => return Err(rejected(rejection)),
                }
            }
        }
        Ok(())
    }

    /// Returns whether these topics have changed, and have been looked up again.
    async fn recheck_topics(&mut self, names: HashSet<Arc<str>>) -> Result<bool, Fate> {
        let due = self.topics.due_for_recheck(&names);
        let is_due = !due.is_empty();
        let compare = move |app: &App| Ok(topics::has_changed(&app.cluster, &due)?);
        let has_changed = is_due && blocking(&self.app, compare).await.map_err(Fate::Unknown)?;
        if has_changed {
            self.prepare_again().await.map_err(Fate::Unknown)?;
        }
        self.trouble.clone().map_or(Ok(has_changed), |trouble| Err(Fate::Unknown(trouble)))
    }

    async fn prepare_again(&mut self) -> Result<(), String> {
        match blocking(&self.app, |app| Ok(app.prepare_topics())).await? {
            Ok(topics) => {
                let limits = |topics: &Topics| topics.written().map(|topic| topic.limit).collect::<Vec<_>>();
                let is_batch_size_stale = limits(&topics) != limits(&self.topics);
                // A producer that was refused for want of a right has given up for good.
                if is_batch_size_stale || self.trouble.take().is_some() {
                    retire(std::mem::replace(&mut self.producer, producer(&self.app, &topics, &[])?));
                    self.careful_producer.take().into_iter().for_each(retire);
                }
                (self.topics, self.trouble) = (topics, None);
                self.app.health.fine(Health::RUNNER);
            }
            Err(failure) => self.app.health.trouble(Health::RUNNER, self.trouble.insert(failure.to_string())),
        }
        Ok(())
    }

    async fn send(&mut self, receipt: Arc<Receipt>) -> Result<(), String> {
        let settings: &[_] = if receipt.is_careful { &[("batch.num.messages", "1")] } else { &[] };
        let chosen = match (receipt.is_careful, &mut self.careful_producer) {
            (false, _) => &mut self.producer,
            (true, Some(careful)) => careful,
            (true, none) => none.insert(producer(&self.app, &self.topics, settings)?),
        };
        let (mut next, mut full_since, mut is_new) = (0, None, false);
        while let Some(Addressed { topic, partition, record }) = self.addressed.get(next) {
            chosen.client.context().expect();
            let queued = chosen.send(topic, *partition, record, receipt.clone());
            match queued.inspect_err(|_| chosen.client.context().reported()) {
                Ok(()) => (next, full_since) = (next + 1, None),
                Err(fault)
                    if fault.code == Code::QueueFull
                        && full_since.get_or_insert_with(Instant::now).elapsed() < self.patience =>
                {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                // The broker has refused a batch. A new producer cannot keep the order of a submission that is half sent.
                Err(_) if has_failed(chosen) && next == 0 && !is_new => {
                    retire(std::mem::replace(chosen, producer(&self.app, &self.topics, settings)?));
                    is_new = true;
                }
                Err(fault) => {
                    receipt.fail_in(topic, fault.code);
                    break;
                }
            }
        }
        receipt.all_sent(std::mem::take(&mut self.addressed));
        Ok(())
    }
}

/// Dropping a producer discards what it has not sent, and clients are waiting for that.
fn retire(producer: SourceProducer) {
    tokio::task::spawn_blocking(move || {
        let began = Instant::now();
        while !producer.flush(Duration::from_millis(20)) && began.elapsed() < Duration::from_secs(60) {
            // A failed producer purges its queue once. A batch that was under way then can come back, and would stay.
            if has_failed(&producer) {
                producer.client.purge(PurgeConfig::default().queue());
            }
        }
    });
}

fn has_failed(producer: &SourceProducer) -> bool {
    producer.client.client().fatal_error().is_some()
}

fn producer(app: &App, topics: &Topics, settings: &[(&str, &str)]) -> Result<SourceProducer, Failure> {
    let computed = producer_defaults(topics.written(), BATCH_BYTES);
    let defaults = computed.iter().map(|(name, value)| (*name, value.as_str())).chain([("linger.ms", "1")]);
    let debug = app.cluster.connection.property("debug").map_or(DEBUG.to_owned(), |given| format!("{given},{DEBUG}"));
    let reporting = [("delivery.report.only.error", "false"), ("debug", &debug)];
    let fixed = [PRODUCING, ONE_EPOCH, &reporting, settings].concat();
    let tuning = Tuning { defaults: &defaults.collect::<Vec<_>>(), fixed: &fixed };
    let mut producer = Producer::new(app.cluster.connection.client(tuning, Receipts::new())?);
    epoch::fail_before_new_epoch(producer.client.client())
        .and_then(|()| topics.written().try_for_each(|topic| producer.introduce(&topic.name)))
        .map_err(|fault| Failure::Stop(fault.text))?;
    Ok(producer)
}
