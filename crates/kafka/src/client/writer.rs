//! A producer that commits records together with the offsets of the input that they came from.
//!
//! With a transactional id both go in one Kafka transaction. Under `--guarantee=at-least-once` there is none: the
//! records are acknowledged first, and the caller commits the offsets after them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use leat_core::{Record, Rejection};
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{Message, TopicPartitionList};

use super::bindings::records::Producer;
use super::connection::{Connection, Logging, Properties};
use super::deadline::{CallThread, PendingCall};
use super::errors::{is_record_error, is_transport_error};
use super::producing::{PRODUCING, ProducerRecord, WrittenTopic, producer_defaults};
use super::queue_limit::{BATCH_BYTES, QueueLimit};
use crate::failpoint::{self, Point};
use crate::failure::Failure;

/// Also the broker's limit on a transaction, and so on how long an abandoned one can hold up readers.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Long, so that a batch goes when it is full or with the commit.
const LINGER_MS: &str = "100";

#[derive(Clone, Copy, Default)]
pub struct Reporting {
    /// Only such a writer hears of the records that succeed, and so has a [`tracked_end`](Writer::tracked_end).
    pub is_tracking: bool,
    /// Each record has a batch of its own. That is slow, but then the writer knows [which is refused](Writer::refused).
    pub sends_singly: bool,
}

pub struct Writer {
    producer: Producer<Logging<Deliveries>>,
    /// `None` under `at-least-once`.
    transactional_id: Option<String>,
    is_in_transaction: bool,
    pub sends_singly: bool,
    /// When the first record since the last commit was sent, and the size of all since.
    first_sent: Option<Instant>,
    bytes: usize,
    /// How long a transaction may stay open.
    timeout: Duration,
    queue_limit: QueueLimit,
    offsets_thread: CallThread,
}

impl Writer {
    /// Taking a transactional id bumps its producer epoch. That aborts the transaction that its last holder left
    /// open, and Kafka refuses all that this holder sends from then on.
    pub fn new(
        connection: &Connection,
        transactional_id: Option<String>,
        topics: &[WrittenTopic],
    ) -> Result<Self, Failure> {
        Self::open(connection, transactional_id, topics, Reporting::default())
    }

    pub fn open(
        connection: &Connection,
        transactional_id: Option<String>,
        topics: &[WrittenTopic],
        Reporting { is_tracking, sends_singly }: Reporting,
    ) -> Result<Self, Failure> {
        let computed = producer_defaults(topics, BATCH_BYTES);
        let timeout = TIMEOUT.as_millis().to_string();
        let mut defaults: Vec<_> = computed.iter().map(|(name, value)| (*name, value.as_str())).collect();
        // Workaround (librdkafka 2.16, issue 5511): going back to the bootstrap servers drops the known brokers, which
        // is what most often hangs `send_offsets`. The next writer starts from the bootstrap servers anyway.
        defaults.extend([("metadata.recovery.strategy", "none"), ("linger.ms", LINGER_MS)]);
        let mut fixed = PRODUCING.to_vec();
        fixed.push(("delivery.report.only.error", if is_tracking { "false" } else { "true" }));
        fixed.extend(sends_singly.then_some(("batch.num.messages", "1")));
        match &transactional_id {
            Some(id) => {
                defaults.push(("transaction.timeout.ms", &timeout));
                fixed.push(("transactional.id", id));
            }
            None => defaults.push(("message.timeout.ms", &timeout)),
        }
        let client =
            connection.client(Properties { defaults: &defaults, fixed: &fixed }, Logging(Deliveries::default()))?;
        let mut writer = Self {
            producer: Producer::new(client),
            transactional_id,
            is_in_transaction: false,
            sends_singly,
            first_sent: None,
            bytes: 0,
            timeout: connection.duration("transaction.timeout.ms").unwrap_or(TIMEOUT),
            queue_limit: QueueLimit::default(),
            offsets_thread: CallThread::default(),
        };
        for topic in topics {
            writer.queue_limit.allow_for(topic.partitions);
            writer.producer.prefetch_metadata(&topic.name).map_err(|error| Failure::Stop(error.text))?;
        }
        if writer.transactional_id.is_some() {
            // Workaround (librdkafka 2.16): with no connection open, `init_transactions` first sleeps for 500 ms. Any
            // request that connects to a broker avoids that.
            if let Some(topic) = topics.first() {
                let _ = writer.producer.client.client().fetch_watermarks(&topic.name, 0, Duration::from_millis(400));
            }
            writer.producer.client.init_transactions(TIMEOUT).map_err(|error| match code_of(&error) {
                Some(code) if is_transport_error(code) || code == Code::UnsupportedFeature => {
                    Failure::Pause(NO_TRANSACTIONS.to_owned())
                }
                _ => writer.to_failure(error),
            })?;
        }
        Ok(writer)
    }

    /// Lets the queue grow for a topic that was not known when the writer was opened.
    pub fn add_partitions(&mut self, count: i32) {
        self.queue_limit.allow_for(count);
    }

    pub fn is_transactional(&self) -> bool {
        self.transactional_id.is_some()
    }

    pub fn transactional_id(&self) -> Option<&str> {
        self.transactional_id.as_deref()
    }

    /// Whether anything was sent since the last commit.
    pub fn has_records(&self) -> bool {
        self.first_sent.is_some()
    }

    /// The size of what was sent since the last commit, and how long ago the first of it was.
    pub fn pending(&self) -> (usize, Duration) {
        (self.bytes, self.first_sent.map_or(Duration::ZERO, |then| then.elapsed()))
    }

    pub fn send(&mut self, addressed: &ProducerRecord) -> Result<(), Failure> {
        self.enqueue(addressed, if self.sends_singly { digest(&addressed.record) } else { UNTRACKED })
    }

    /// The [`digest`] of the record that has failed the transaction, if the writer sends them singly.
    pub fn refused(&self) -> Option<usize> {
        let (.., tag) = self.producer.client.context().first_failure.get()?;
        Some(*tag).filter(|tag| *tag > TRACKED)
    }

    /// As [`send`](Self::send), and notes where the record lands. It is for one topic only.
    pub fn send_tracked(&mut self, addressed: &ProducerRecord) -> Result<(), Failure> {
        self.enqueue(addressed, TRACKED)
    }

    /// The offset after the last tracked record that a partition has acknowledged.
    pub fn tracked_end(&self, partition: i32) -> Option<i64> {
        self.producer.client.context().tracked_ends().get(&partition).copied()
    }

    fn enqueue(
        &mut self,
        ProducerRecord { topic, partition, record }: &ProducerRecord,
        tag: usize,
    ) -> Result<(), Failure> {
        self.begin()?;
        self.first_sent.get_or_insert_with(Instant::now);
        self.bytes += record.size();
        self.queue_limit.add(record.size(), || self.producer.client.in_flight_count() as usize);
        loop {
            match self.producer.send(topic, *partition, record, tag) {
                Ok(()) => return Ok(()),
                Err(error) if error.code == Code::QueueFull && self.producer.client.in_flight_count() > 0 => {
                    self.flush()?
                }
                Err(error) => return Err(self.to_failure(KafkaError::MessageProduction(error.code))),
            }
        }
    }

    /// Returns once Kafka has acknowledged all that was sent.
    pub fn flush(&self) -> Result<(), Failure> {
        if !self.producer.flush(self.timeout + TIMEOUT) || self.producer.client.context().first_failure.get().is_some()
        {
            return Err(self.to_failure(KafkaError::Flush(Code::OperationTimedOut)));
        }
        Ok(())
    }

    /// Commits the transaction or, with none, waits for all acknowledgements. If the group has moved on from
    /// `generation`, Kafka refuses the offsets, and so the whole transaction (KIP-447).
    ///
    /// After an error the outcome is unknown, and a late commit could land on this producer's next transaction.
    /// So the writer must be dropped, and the offsets read again.
    pub fn commit(
        &mut self,
        offsets: Option<(TopicPartitionList, &Arc<ConsumerGroupMetadata>)>,
    ) -> Result<(), Failure> {
        self.commit_if(offsets, || Ok(()))
    }

    /// The same, unless `check` fails. That runs while the offsets are on their way, and so adds no wait.
    pub fn commit_if(
        &mut self,
        offsets: Option<(TopicPartitionList, &Arc<ConsumerGroupMetadata>)>,
        check: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.begin()?;
        let sending = offsets.map(|(offsets, generation)| self.send_offsets(offsets, generation.clone()));
        // The records need not wait for the offsets. Whether they arrived is checked later.
        if sending.is_some() {
            self.producer.flush(TIMEOUT);
        }
        let checked = check();
        if let Some(sending) = sending {
            let outcome = sending.wait().unwrap_or(Err(KafkaError::Flush(Code::OperationTimedOut)));
            outcome.map_err(|error| self.to_failure(error))?;
        }
        self.flush().and(checked)?;
        if self.has_records() {
            failpoint::reach(Point::BeforeCommit);
        }
        if self.is_in_transaction {
            with_retries(|| self.producer.client.commit_transaction(TIMEOUT))
                .map_err(|error| self.to_failure(error))?;
        }
        if self.has_records() {
            failpoint::reach(Point::AfterCommit);
        }
        (self.is_in_transaction, self.first_sent, self.bytes) = (false, None, 0);
        Ok(())
    }

    fn begin(&mut self) -> Result<(), Failure> {
        if self.is_transactional() && !self.is_in_transaction {
            self.producer.client.begin_transaction().map_err(|error| self.to_failure(error))?;
            self.is_in_transaction = true;
        }
        Ok(())
    }

    /// Workaround (librdkafka 2.16, issues 5456 and 5511): the call ignores its timeout, and never returns if the client
    /// has dropped the broker that it takes for the group's coordinator. So it is made on another thread, which is left
    /// behind if it is late. That call can commit nothing, since only this thread calls `commit_transaction`.
    fn send_offsets(
        &mut self,
        offsets: TopicPartitionList,
        generation: Arc<ConsumerGroupMetadata>,
    ) -> PendingCall<KafkaResult<()>> {
        let client = self.producer.client.clone();
        let send = move || with_retries(|| client.send_offsets_to_transaction(&offsets, &generation, TIMEOUT));
        self.offsets_thread.start(TIMEOUT, send)
    }

    /// The call that fails often shows only the consequence, while a delivery report has the cause.
    fn to_failure(&self, error: KafkaError) -> Failure {
        self.producer.flush(Duration::from_millis(200));
        let fatal = self.producer.client.client().fatal_error().map(|(code, _)| code);
        let (topic, code) = match self.producer.client.context().first_failure.get() {
            Some((topic, code, _)) if !is_consequence(*code) => (topic.as_str(), Some(*code)),
            _ => ("its topics", fatal.or(code_of(&error))),
        };
        let id = self.transactional_id.as_deref().unwrap_or_default();
        match code {
            Some(code) if is_record_error(code) => {
                Failure::RecordRefused(Rejection::new(format!("Kafka refuses the record for {topic}: {code}")))
            }
            Some(Code::TransactionalIdAuthorizationFailed) => Failure::Pause(format!(
                "this Kafka user may not use the transactional id {id}; grant Write and Describe on ids that start \
                 with the group's name, or use --guarantee=at-least-once"
            )),
            Some(Code::TopicAuthorizationFailed) => Failure::Pause(format!(
                "this Kafka user may not write {topic}; grant Write in Kafka's ACLs ({})",
                text_of(&error)
            )),
            Some(
                Code::Fenced
                | Code::ProducerFenced
                | Code::InvalidProducerEpoch
                | Code::IllegalGeneration
                | Code::UnknownMemberId
                | Code::FencedInstanceId
                | Code::RebalanceInProgress,
            ) => Failure::Superseded(format!(
                "another instance has taken over, or the transaction took longer than {:?} (--kafka.transaction.timeout.ms)",
                self.timeout
            )),
            Some(code) if is_transport_error(code) || code == Code::MessageTimedOut => {
                Failure::Pause("Kafka does not acknowledge writes".to_owned())
            }
            _ => Failure::Pause(format!("cannot write {topic}: {}", text_of(&error))),
        }
    }
}

/// Readers of its topics would otherwise wait for the transaction to time out.
impl Drop for Writer {
    fn drop(&mut self) {
        if self.is_in_transaction {
            let _ = self.producer.client.abort_transaction(Duration::from_secs(1));
        }
    }
}

fn with_retries(call: impl Fn() -> KafkaResult<()>) -> KafkaResult<()> {
    let until = Instant::now() + TIMEOUT;
    loop {
        match call() {
            Err(KafkaError::Transaction(error)) if error.is_retriable() && Instant::now() < until => {
                std::thread::sleep(Duration::from_millis(10));
            }
            outcome => return outcome,
        }
    }
}

const NO_TRANSACTIONS: &str = "Kafka does not start transactions. If the cluster has fewer than three brokers, lower \
    its transaction.state.log.replication.factor and transaction.state.log.min.isr; or, if the app has no state, \
    use --guarantee=at-least-once";

fn is_consequence(code: Code) -> bool {
    matches!(code, Code::PurgeQueue | Code::PurgeInflight)
}

fn code_of(error: &KafkaError) -> Option<Code> {
    match error {
        KafkaError::Transaction(error) => Some(error.code()),
        other => other.rdkafka_error_code(),
    }
}

fn text_of(error: &KafkaError) -> String {
    match error {
        KafkaError::Transaction(error) => error.string(),
        other => other.to_string(),
    }
}

#[derive(Default)]
struct Deliveries {
    /// With its topic and its tag.
    first_failure: OnceLock<(String, Code, usize)>,
    tracked_ends: Mutex<BTreeMap<i32, i64>>,
}

const UNTRACKED: usize = 0;
const TRACKED: usize = 1;

/// Tells a record from others in the same transaction, also when that is made again. It serves as the record's tag in
/// its delivery report.
pub fn digest(Record { key, value, timestamp, .. }: &Record) -> usize {
    (BuildHasherDefault::<DefaultHasher>::new().hash_one((key, value, timestamp)) as usize).max(TRACKED + 1)
}

impl Deliveries {
    fn tracked_ends(&self) -> MutexGuard<'_, BTreeMap<i32, i64>> {
        self.tracked_ends.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ProducerContext for Logging<Deliveries> {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, tag: usize) {
        if let (Ok(message), TRACKED) = (result, tag) {
            self.tracked_ends().insert(message.partition(), message.offset() + 1);
        } else if let Err((error, message)) = result {
            let code = match error.rdkafka_error_code() {
                // The other records of a refused batch may be reported first.
                Some(Code::InvalidDifferentRecord) => Code::InvalidRecord,
                code => code.unwrap_or(Code::Unknown),
            };
            self.first_failure.get_or_init(|| (message.topic().to_owned(), code, tag));
        }
    }
}
