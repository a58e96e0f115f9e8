//! A producer that writes records and offsets together: in a transaction or, at least once, the one before the other.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use leat_core::{Record, Rejection};
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{Message, TopicPartitionList};

use crate::backlog::{BATCH_BYTES, Backlog};
use crate::bindings::records::Producer;
use crate::cluster::is_silence;
use crate::connection::{Connection, Quiet, Tuning};
use crate::deadline;
use crate::failure::Failure;
use crate::fault;
use crate::topics::{Addressed, Topic};

/// Also the broker's limit on a transaction, and so on how long an abandoned one can hold up readers.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Long, so that a batch goes when it is full or with the commit.
const LINGER_MS: &str = "100";

/// What every producer needs. Records are checked against their topic's own limit, so the client's is out of the way.
pub const PRODUCING: &[(&str, &str)] = &[("enable.idempotence", "true"), ("message.max.bytes", "1000000000")];

/// Java's partitioner, and batches that the smallest of the topics will take.
pub fn producer_defaults<'a>(topics: impl Iterator<Item = &'a Topic>, batch: usize) -> [(&'static str, String); 3] {
    let limits: Vec<_> = topics.map(|topic| topic.limit).collect();
    let smallest = limits.iter().fold(batch, |least, &limit| limit.min(least));
    let largest = limits.iter().fold(8 << 20, |most, &limit| limit.max(most));
    [
        ("partitioner", "murmur2_random".to_owned()),
        ("batch.size", smallest.max(1).to_string()),
        ("queue.buffering.max.kbytes", (2 * largest / 1024).to_string()),
    ]
}

#[derive(Clone, Copy, Default)]
pub struct Reporting {
    /// Only such a writer hears of the records that succeed, and so has a [`tracked_end`](Writer::tracked_end).
    pub is_tracking: bool,
    /// Each record has a batch of its own. That is slow, but then the writer knows [which is refused](Writer::refused).
    pub sends_singly: bool,
}

pub struct Writer {
    producer: Producer<Quiet<Deliveries>>,
    /// `None` under `at-least-once`.
    transactional_id: Option<String>,
    is_in_transaction: bool,
    pub sends_singly: bool,
    /// When the first record since the last commit was sent, and the size of all since.
    first_sent: Option<Instant>,
    bytes: usize,
    /// How long a transaction may stay open.
    timeout: Duration,
    pub backlog: Backlog,
}

impl Writer {
    /// Taking a transactional id aborts what its last holder left open, and shuts that holder out.
    pub fn new(connection: &Connection, transactional_id: Option<String>, topics: &[&Topic]) -> Result<Self, Failure> {
        Self::open(connection, transactional_id, topics, Reporting::default())
    }

    pub fn open(
        connection: &Connection,
        transactional_id: Option<String>,
        topics: &[&Topic],
        Reporting { is_tracking, sends_singly }: Reporting,
    ) -> Result<Self, Failure> {
        let computed = producer_defaults(topics.iter().copied(), BATCH_BYTES);
        let timeout = TIMEOUT.as_millis().to_string();
        let mut defaults: Vec<_> = computed.iter().map(|(name, value)| (*name, value.as_str())).collect();
        // Going back to the bootstrap servers is what most often hangs `send_offsets`. The next writer starts there anyway.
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
        let client = connection.client(Tuning { defaults: &defaults, fixed: &fixed }, Quiet(Deliveries::default()))?;
        let mut writer = Self {
            producer: Producer::new(client),
            transactional_id,
            is_in_transaction: false,
            sends_singly,
            first_sent: None,
            bytes: 0,
            timeout: connection.duration("transaction.timeout.ms").unwrap_or(TIMEOUT),
            backlog: Backlog::default(),
        };
        for topic in topics {
            writer.backlog.allow_for(topic.partitions);
            writer.producer.introduce(&topic.name).map_err(|fault| Failure::Stop(fault.text))?;
        }
        if writer.transactional_id.is_some() {
            // Any request that connects to a broker will do. With no connection, the next call sleeps for 500 ms.
            if let Some(topic) = topics.first() {
                let _ = writer.producer.client.client().fetch_watermarks(&topic.name, 0, Duration::from_millis(400));
            }
            writer.producer.client.init_transactions(TIMEOUT).map_err(|error| match code_of(&error) {
                Some(code) if is_silence(code) || code == Code::UnsupportedFeature => {
                    Failure::Pause(NO_TRANSACTIONS.to_owned())
                }
                _ => writer.explain(error),
            })?;
        }
        Ok(writer)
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

    pub fn send(&mut self, addressed: &Addressed) -> Result<(), Failure> {
        self.enqueue(addressed, if self.sends_singly { digest(&addressed.record) } else { UNTRACKED })
    }

    /// The [`digest`] of the record that has failed the transaction, if the writer sends them singly.
    pub fn refused(&self) -> Option<usize> {
        let (.., receipt) = self.producer.client.context().first_failure.get()?;
        Some(*receipt).filter(|receipt| *receipt > TRACKED)
    }

    /// As [`send`](Self::send), and notes where the record lands. It is for one topic only.
    pub fn send_tracked(&mut self, addressed: &Addressed) -> Result<(), Failure> {
        self.enqueue(addressed, TRACKED)
    }

    /// The offset after the last tracked record that a partition has acknowledged.
    pub fn tracked_end(&self, partition: i32) -> Option<i64> {
        self.producer.client.context().tracked_ends().get(&partition).copied()
    }

    fn enqueue(&mut self, Addressed { topic, partition, record }: &Addressed, receipt: usize) -> Result<(), Failure> {
        self.begin()?;
        self.first_sent.get_or_insert_with(Instant::now);
        self.bytes += record.size();
        self.backlog.add(record.size(), || self.producer.client.in_flight_count() as usize);
        loop {
            match self.producer.send(topic, *partition, record, receipt) {
                Ok(()) => return Ok(()),
                Err(fault) if fault.code == Code::QueueFull && self.producer.client.in_flight_count() > 0 => {
                    self.flush()?
                }
                Err(fault) => return Err(self.explain(KafkaError::MessageProduction(fault.code))),
            }
        }
    }

    /// Returns once Kafka has acknowledged all that was sent.
    pub fn flush(&self) -> Result<(), Failure> {
        if !self.producer.flush(self.timeout + TIMEOUT) || self.producer.client.context().first_failure.get().is_some()
        {
            return Err(self.explain(KafkaError::Flush(Code::OperationTimedOut)));
        }
        Ok(())
    }

    /// Commits the transaction or, with none, waits for all acknowledgements. If the group has moved on from
    /// `generation`, Kafka refuses the offsets.
    ///
    /// After an error the outcome is unknown, and a late commit could land on this producer's next transaction.
    /// So the writer must be dropped, and the offsets read again.
    pub fn commit(
        &mut self,
        offsets: Option<(TopicPartitionList, &Arc<ConsumerGroupMetadata>)>,
    ) -> Result<(), Failure> {
        self.begin()?;
        if let Some((offsets, generation)) = offsets {
            self.send_offsets(offsets, generation.clone())?;
        }
        self.flush()?;
        if self.has_records() {
            fault::boundary("before-commit");
        }
        if self.is_in_transaction {
            patiently(|| self.producer.client.commit_transaction(TIMEOUT)).map_err(|error| self.explain(error))?;
        }
        if self.has_records() {
            fault::boundary("after-commit");
        }
        (self.is_in_transaction, self.first_sent, self.bytes) = (false, None, 0);
        Ok(())
    }

    fn begin(&mut self) -> Result<(), Failure> {
        if self.is_transactional() && !self.is_in_transaction {
            self.producer.client.begin_transaction().map_err(|error| self.explain(error))?;
            self.is_in_transaction = true;
        }
        Ok(())
    }

    /// The client ignores its timeout, and waits for ever, if it has dropped the broker that it takes for the group's
    /// coordinator. A call that is left behind can commit nothing.
    fn send_offsets(&self, offsets: TopicPartitionList, generation: Arc<ConsumerGroupMetadata>) -> Result<(), Failure> {
        let client = self.producer.client.clone();
        let send = move || patiently(|| client.send_offsets_to_transaction(&offsets, &generation, TIMEOUT));
        let sending = deadline::Call::start(TIMEOUT, send);
        // The records need not wait for the offsets. Whether they arrived is checked later.
        self.producer.flush(TIMEOUT);
        let outcome = sending.wait().unwrap_or(Err(KafkaError::Flush(Code::OperationTimedOut)));
        outcome.map_err(|error| self.explain(error))
    }

    /// The call that fails often shows only the consequence, while a delivery report has the cause.
    fn explain(&self, error: KafkaError) -> Failure {
        self.producer.flush(Duration::from_millis(200));
        let fatal = self.producer.client.client().fatal_error().map(|(code, _)| code);
        let (topic, code) = match self.producer.client.context().first_failure.get() {
            Some((topic, code, _)) if !is_consequence(*code) => (topic.as_str(), Some(*code)),
            _ => ("its topics", fatal.or(code_of(&error))),
        };
        let id = self.transactional_id.as_deref().unwrap_or_default();
        match code {
            Some(code) if is_records_fault(code) => {
                Failure::Unwritable(Rejection::new(format!("Kafka refuses the record for {topic}: {code}")))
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
            Some(code) if is_silence(code) || code == Code::MessageTimedOut => {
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

fn patiently(call: impl Fn() -> KafkaResult<()>) -> KafkaResult<()> {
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

/// Whether the broker would refuse the same record again, whenever it came.
pub fn is_records_fault(code: Code) -> bool {
    matches!(
        code,
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord | Code::InvalidTimestamp
    )
}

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
    /// With its topic and its receipt.
    first_failure: OnceLock<(String, Code, usize)>,
    tracked_ends: Mutex<BTreeMap<i32, i64>>,
}

const UNTRACKED: usize = 0;
const TRACKED: usize = 1;

/// Tells a record from others in the same transaction, also when that is made again. It serves as the record's receipt.
pub fn digest(Record { key, value, timestamp, .. }: &Record) -> usize {
    (BuildHasherDefault::<DefaultHasher>::new().hash_one((key, value, timestamp)) as usize).max(TRACKED + 1)
}

impl Deliveries {
    fn tracked_ends(&self) -> MutexGuard<'_, BTreeMap<i32, i64>> {
        self.tracked_ends.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ProducerContext for Quiet<Deliveries> {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, receipt: usize) {
        if let (Ok(message), TRACKED) = (result, receipt) {
            self.tracked_ends().insert(message.partition(), message.offset() + 1);
        } else if let Err((error, message)) = result {
            let code = match error.rdkafka_error_code() {
                // The other records of a refused batch may be reported first.
                Some(Code::InvalidDifferentRecord) => Code::InvalidRecord,
                code => code.unwrap_or(Code::Unknown),
            };
            self.first_failure.get_or_init(|| (message.topic().to_owned(), code, receipt));
        }
    }
}
