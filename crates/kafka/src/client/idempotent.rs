//! The producer of a source: idempotent, with no transactions, and with a report on each record.
//!
//! The broker drops a batch that is sent twice only if both copies have the same producer id, epoch and sequence
//! number. librdkafka starts a new epoch at any gap in a partition's sequence numbers, and a batch that it then sends
//! again is written twice, though it is reported once. So this producer is set up never to leave a gap, and to fail
//! rather than start a new epoch. Its owner then replaces it. The price is that the records in flight at that moment
//! are [in doubt](DeliveryFailure::InDoubt), and their sender has to try again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use leat_core::now_ms;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, Producer as _, ProducerContext, PurgeConfig};
use rdkafka::{ClientContext, Message};
use tokio::sync::{Notify, mpsc};

use super::bindings::records::{Producer, is_marked_unwritten};
use super::bindings::{ClientError, epoch};
use super::connection::{self, Connection, Properties};
use super::errors::is_record_error;
use super::producing::{PRODUCING, ProducerRecord, WrittenTopic, producer_defaults};
use crate::failpoint::{self, Point};
use crate::failure::Failure;

const BATCH_BYTES: usize = 1_000_000;

/// Workaround (librdkafka 2.16, issue 4953): each of these closes one way to a new epoch.
const ONE_EPOCH: &[(&str, &str)] = &[
    // A record that times out would leave a gap.
    ("message.timeout.ms", "0"),
    // So would a batch that the broker refuses. With this setting the producer fails instead.
    ("enable.gapless.guarantee", "true"),
    // So does a batch that reaches a new leader just after that has turned the one before away. This setting makes it
    // rare, and `fail_before_new_epoch` fails the producer when it happens all the same.
    ("max.in.flight.requests.per.connection", "1"),
];
/// The lines of the client's log that tell of a lost leader, and of a new epoch.
const DEBUG: &str = "topic,eos";

/// With so many records of a partition in flight, librdkafka sends it no more.
const CLIENT_WINDOW: usize = 5;
/// A broker that answers sooner than this is kept busier by letting the client queue.
const PROMPT_MS: i64 = 5;
/// The most that one slow partition holds up the others.
const LONGEST_HOLD: Duration = Duration::from_millis(100);

/// Is told of the records that fail. The producer holds it until it has reported on the record, so success shows as
/// being dropped with no failure.
pub trait DeliveryListener: Send + Sync + 'static {
    /// A time before its records were sent, in milliseconds since the epoch.
    fn began_ms(&self) -> i64;

    fn failed(&self, topic: &str, failure: DeliveryFailure);
}

pub enum DeliveryFailure {
    /// It is not written, because the broker refuses some record of its batch for what that is.
    Refused(Code),
    /// It is not written, because it was still queued when the producer failed.
    Purged,
    /// It may or may not be written.
    InDoubt(Code),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Batching {
    Usual,
    /// It is slow, but a refusal is then that record's own.
    EachRecordAlone,
}

pub struct IdempotentProducer<L: DeliveryListener>(Producer<DeliveryReports<L>>);

impl<L: DeliveryListener> IdempotentProducer<L> {
    /// Call it on tokio.
    pub fn new(connection: &Connection, topics: &[WrittenTopic], batching: Batching) -> Result<Self, Failure> {
        let computed = producer_defaults(topics, BATCH_BYTES);
        let defaults = computed.iter().map(|(name, value)| (*name, value.as_str())).chain([("linger.ms", "1")]);
        let debug = connection.property("debug").map_or(DEBUG.to_owned(), |given| format!("{given},{DEBUG}"));
        let mut fixed = [PRODUCING, ONE_EPOCH, &[("delivery.report.only.error", "false"), ("debug", &debug)]].concat();
        fixed.extend((batching == Batching::EachRecordAlone).then_some(("batch.num.messages", "1")));
        let properties = Properties { defaults: &defaults.collect::<Vec<_>>(), fixed: &fixed };
        let mut producer = Producer::new(connection.client(properties, DeliveryReports::new())?);
        epoch::fail_before_new_epoch(producer.client.client())
            .and_then(|()| topics.iter().try_for_each(|topic| producer.prefetch_metadata(&topic.name)))
            .map_err(|error| Failure::Stop(error.text))?;
        Ok(Self(producer))
    }

    /// Queues a record. After an error the listener is told nothing of it.
    pub fn send(&mut self, record: &ProducerRecord, listener: Arc<L>) -> Result<(), ClientError> {
        self.reports().unreported.fetch_add(1, Ordering::SeqCst);
        let queued = self.0.send(&record.topic, record.partition, &record.record, listener);
        queued.inspect_err(|_| self.reports().count_report())
    }

    /// Waits while a slow broker has records in flight. What has come meanwhile then goes as one batch.
    ///
    /// Workaround (librdkafka 2.16, issue 4989): the client applies its limit of five requests in flight to records, and
    /// its broker thread spins while further records are queued behind that limit.
    pub async fn until_window_opens(&mut self) {
        let reports = self.reports();
        let opened = reports.window_opened.notified();
        if reports.is_slow.load(Ordering::Relaxed) && reports.unreported.load(Ordering::SeqCst) >= CLIENT_WINDOW {
            let _ = tokio::time::timeout(LONGEST_HOLD, opened).await;
        }
    }

    /// How long records have been waiting with no answer from Kafka to any of them.
    pub fn unanswered_for(&self, now_ms: i64) -> Duration {
        let last_answer = &self.reports().last_answer_ms;
        if self.0.client.in_flight_count() == 0 {
            last_answer.store(now_ms, Ordering::Relaxed);
        }
        Duration::from_millis((now_ms - last_answer.load(Ordering::Relaxed)).max(0) as u64)
    }

    /// A producer that has failed takes no more records.
    pub fn has_failed(&self) -> bool {
        self.0.client.client().fatal_error().is_some()
    }

    /// Closes it in the background, once it has reported on its records. Dropping it would discard those.
    pub fn close(self) {
        tokio::task::spawn_blocking(move || {
            let began = Instant::now();
            while !self.0.flush(Duration::from_millis(20)) && began.elapsed() < Duration::from_secs(60) {
                // Workaround (librdkafka 2.16): a failed producer purges its queue once. A batch that was in flight
                // then can return to the queue, where it would never be reported.
                if self.has_failed() {
                    self.0.client.purge(PurgeConfig::default().queue());
                }
            }
        });
    }

    fn reports(&self) -> &DeliveryReports<L> {
        self.0.client.context()
    }
}

struct DeliveryReports<L> {
    /// When Kafka last answered, or had nothing to answer.
    last_answer_ms: AtomicI64,
    /// Whether its last answer took longer than [`PROMPT_MS`].
    is_slow: AtomicBool,
    /// When a batch last went to a broker that no longer led its partition.
    leader_lost_ms: AtomicI64,
    unreported: AtomicUsize,
    window_opened: Notify,
    reported: mpsc::UnboundedSender<Arc<L>>,
}

impl<L: DeliveryListener> DeliveryReports<L> {
    fn new() -> Self {
        // Dropping a listener answers a client. From librdkafka's thread each answer would cost a system call to wake
        // tokio, so the listeners are sent there and dropped together.
        let (reported, mut listeners) = mpsc::unbounded_channel();
        tokio::spawn(async move { while listeners.recv().await.is_some() {} });
        let (is_slow, leader_lost_ms, unreported, window_opened) = Default::default();
        Self { last_answer_ms: now_ms().into(), is_slow, leader_lost_ms, unreported, window_opened, reported }
    }

    fn count_report(&self) {
        if self.unreported.fetch_sub(1, Ordering::SeqCst) == CLIENT_WINDOW {
            self.window_opened.notify_waiters();
        }
    }
}

impl<L: DeliveryListener> ClientContext for DeliveryReports<L> {
    /// Workaround (librdkafka 2.16): a leader that is deposed answers NOT_LEADER_OR_FOLLOWER also for a batch that it
    /// has appended, and the client marks that batch as not persisted. The only sign of it is this line of
    /// `debug=topic`, which is logged before the batch is reported. Every record from before it is then in doubt.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if facility == "BROKERUA" {
            // Each broker's thread logs for itself, and one that is held up must not set the time back.
            self.leader_lost_ms.fetch_max(now_ms(), Ordering::Relaxed);
        }
        connection::log(facility, message);
    }

    fn error(&self, _: KafkaError, reason: &str) {
        connection::log("ERROR", reason);
    }
}

impl<L: DeliveryListener> ProducerContext for DeliveryReports<L> {
    type DeliveryOpaque = Arc<L>;

    fn delivery(&self, result: &DeliveryResult<'_>, listener: Arc<L>) {
        let now = now_ms();
        self.last_answer_ms.store(now, Ordering::Relaxed);
        self.is_slow.store(now - listener.began_ms() > PROMPT_MS, Ordering::Relaxed);
        self.count_report();
        failpoint::reach(Point::BeforeAnswer);
        if let Err((error, message)) = result {
            let is_unwritten =
                is_marked_unwritten(message) && self.leader_lost_ms.load(Ordering::Relaxed) < listener.began_ms();
            let failure = match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
                code if !is_unwritten => DeliveryFailure::InDoubt(code),
                code if is_record_error(code) || code == Code::InvalidDifferentRecord => DeliveryFailure::Refused(code),
                Code::PurgeQueue => DeliveryFailure::Purged,
                code => DeliveryFailure::InDoubt(code),
            };
            listener.failed(message.topic(), failure);
        }
        let _ = self.reported.send(listener);
    }
}
