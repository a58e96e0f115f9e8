use std::cell::RefCell;
use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigSource, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::{PATIENCE, block_on, leat, server, unique, until, until_some};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Seen {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Vec<u8>)>,
}

impl Seen {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or(b"null")).into_owned()
    }

    /// Its key, value and headers, to search.
    pub fn everything(&self) -> String {
        let headers = self.headers.iter().flat_map(|(name, value)| [name.as_bytes(), value]);
        headers.chain(self.key.as_deref()).chain(self.value.as_deref()).map(String::from_utf8_lossy).collect()
    }

    pub fn key_text(&self) -> String {
        String::from_utf8_lossy(self.key.as_deref().unwrap_or(b"null")).into_owned()
    }

    pub fn header(&self, name: &str) -> Option<String> {
        let found = self.headers.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(name));
        found.map(|(_, value)| String::from_utf8_lossy(value).into_owned())
    }

    fn of(message: &BorrowedMessage<'_>) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: message.partition(),
            offset: message.offset(),
            timestamp: message.timestamp().to_millis().unwrap_or(-1),
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers.map(|header| (header.key.to_owned(), header.value.unwrap_or_default().to_vec())).collect(),
        }
    }
}

pub struct Kafka {
    pub brokers: String,
    /// Sees the true end of a partition, whatever transactions are open.
    observer: BaseConsumer,
}

impl Kafka {
    /// The broker that tests share, and so must not disturb.
    pub fn shared() -> Self {
        Self::at(&server("KAFKA_BROKERS"))
    }

    pub fn at(brokers: &str) -> Self {
        let observer = config(brokers).set("isolation.level", "read_uncommitted").create().unwrap();
        Self { brokers: brokers.to_owned(), observer }
    }

    pub fn config(&self) -> ClientConfig {
        config(&self.brokers)
    }

    /// The `leat` command, pointed at this cluster.
    pub fn leat(&self, arguments: &[&str]) -> Command {
        let mut command = leat(arguments);
        command.env("LEAT_BROKERS", &self.brokers);
        command
    }

    /// `leat app run`, with an admin port.
    pub fn app(&self, name: &str, options: &[&str]) -> Command {
        self.leat(&[&["app", "run", name, "--admin-port=0"], options].concat())
    }

    pub fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let new = NewTopic::new(topic, partitions, TopicReplication::Fixed(-1));
        let new = settings.iter().fold(new, |new, (name, value)| new.set(name, value));
        self.create_as(new);
    }

    /// One partition, with its only replica on this broker.
    pub fn create_on(&self, topic: &str, broker: i32) {
        self.create_as(NewTopic::new(topic, 1, TopicReplication::Variable(&[&[broker]])));
    }

    fn create_as(&self, new: NewTopic<'_>) {
        block_on(self.admin().create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        until("the new topic", || self.partitions(new.name) == new.num_partitions && self.ends(new.name).is_some());
    }

    pub fn delete(&self, topic: &str) {
        block_on(self.admin().delete_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        until("the topic to go", || self.partitions(topic) == 0);
    }

    /// Does not wait for them to go.
    pub fn delete_all(&self, topics: &[String]) {
        let topics: Vec<_> = topics.iter().map(String::as_str).collect();
        block_on(self.admin().delete_topics(&topics, &AdminOptions::new())).unwrap();
    }

    /// Replaces all of a topic's own settings.
    pub fn configure(&self, topic: &str, settings: &[(&str, &str)]) {
        let change = AlterConfig::new(ResourceSpecifier::Topic(topic));
        let change = settings.iter().fold(change, |change, (name, value)| change.set(name, value));
        block_on(self.admin().alter_configs([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
        let wanted: BTreeMap<_, _> =
            settings.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        until("the new settings", || self.settings(topic) == wanted);
    }

    /// Changes one of a topic's settings, and keeps the others.
    pub fn set(&self, topic: &str, name: &str, value: &str) {
        let mut settings = self.settings(topic);
        if settings.insert(name.to_owned(), value.to_owned()).as_deref() != Some(value) {
            self.configure(topic, &settings.iter().map(|(name, value)| (&**name, &**value)).collect::<Vec<_>>());
        }
    }

    /// Those that the topic has of its own, and not from the broker.
    pub fn settings(&self, topic: &str) -> BTreeMap<String, String> {
        let (admin, wanted) = (self.admin(), ResourceSpecifier::Topic(topic));
        let describe = || block_on(admin.describe_configs([&wanted], &AdminOptions::new())).ok()?.remove(0).ok();
        let entries = until_some("the topic's settings", describe).entries.into_iter();
        entries
            .filter(|it| it.source == ConfigSource::DynamicTopic)
            .filter_map(|it| Some((it.name, it.value?)))
            .collect()
    }

    /// Of the topic's first partition.
    pub fn replicas(&self, topic: &str) -> usize {
        let metadata = until_some("metadata", || self.observer.fetch_metadata(Some(topic), TIMEOUT).ok());
        metadata.topics()[0].partitions()[0].replicas().len()
    }

    pub fn topics(&self) -> Vec<String> {
        let metadata = until_some("metadata", || self.observer.fetch_metadata(None, TIMEOUT).ok());
        metadata.topics().iter().map(|topic| topic.name().to_owned()).collect()
    }

    pub fn grow(&self, topic: &str, partitions: i32) {
        let more = NewPartitions::new(topic, partitions as usize);
        block_on(self.admin().create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
        until("the new partitions", || self.partitions(topic) == partitions && self.ends(topic).is_some());
    }

    pub fn delete_group(&self, group: &str) {
        let delete = || block_on(self.admin().delete_groups(&[group], &AdminOptions::new())).unwrap().remove(0);
        until("the group to be deleted", || delete().is_ok());
    }

    /// Does to partition 0 what retention would.
    pub fn delete_before(&self, topic: &str, offset: i64) {
        let list = list(topic, [Offset::Offset(offset)]);
        block_on(self.admin().delete_records(&list, &AdminOptions::new())).unwrap();
    }

    /// 0 if there is no such topic.
    pub fn partitions(&self, topic: &str) -> i32 {
        let metadata = until_some("metadata", || self.observer.fetch_metadata(Some(topic), TIMEOUT).ok());
        metadata.topics()[0].partitions().len() as i32
    }

    /// Whether every partition of the cluster has a leader, and all its replicas in sync.
    pub fn is_whole(&self) -> bool {
        self.observer.fetch_metadata(None, Duration::from_secs(2)).is_ok_and(|metadata| {
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            partitions.all(|partition| partition.leader() > 0 && partition.isr().len() == partition.replicas().len())
        })
    }

    /// Writes values with no key, spread over the partitions in turn.
    pub fn write(&self, topic: &str, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let partitions = self.partitions(topic);
        self.write_with(|send| {
            for (value, index) in values.into_iter().zip(0..) {
                send(BaseRecord::to(topic).partition(index % partitions).payload(value.as_ref()));
            }
        });
    }

    pub fn write_keyed(&self, topic: &str, key: &str, value: Option<&str>) {
        self.write_with(|send| {
            send(BaseRecord { payload: value.map(str::as_bytes), ..BaseRecord::to(topic).key(key.as_bytes()) })
        });
    }

    /// The header is empty.
    pub fn write_with_header(&self, topic: &str, key: &str, value: &str, header: &str) {
        let headers = OwnedHeaders::new().insert(Header { key: header, value: Some("") });
        self.write_with(|send| {
            send(BaseRecord::to(topic).key(key.as_bytes()).payload(value.as_bytes()).headers(headers))
        });
    }

    /// Writes each key, timestamp and value to the partition that Java would choose. The topic is set to keep
    /// records for ever, as retention would delete old ones at once.
    pub fn write_events(
        &self,
        topic: &str,
        events: impl IntoIterator<Item = (impl AsRef<[u8]>, i64, impl AsRef<[u8]>)>,
    ) {
        self.set(topic, "retention.ms", "-1");
        self.write_with(|send| {
            for (key, timestamp, value) in events {
                send(BaseRecord::to(topic).key(key.as_ref()).timestamp(timestamp).payload(value.as_ref()));
            }
        });
    }

    /// Writes a record, and leaves its transaction open until the result is called.
    pub fn write_uncommitted(&self, topic: &str, partition: i32, timestamp: i64, value: &str) -> impl FnOnce() + use<> {
        self.set(topic, "retention.ms", "-1");
        let producer: BaseProducer = self.config().set("transactional.id", unique("open")).create().unwrap();
        producer.init_transactions(TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        let record = BaseRecord::<(), _>::to(topic).partition(partition).timestamp(timestamp).payload(value);
        producer.send(record).unwrap();
        producer.flush(TIMEOUT).unwrap();
        move || producer.commit_transaction(TIMEOUT).unwrap()
    }

    /// Returns once the last transaction of this id has ended, as far as its coordinator knows. An open one is aborted.
    pub fn fence(&self, transactional_id: &str) {
        let producer: BaseProducer = self.config().set("transactional.id", transactional_id).create().unwrap();
        until("the transactional id", || producer.init_transactions(TIMEOUT).is_ok());
    }

    pub fn transactions(&self) -> Transactions {
        let mut config = self.config();
        let producer: BaseProducer =
            config.set("transactional.id", unique("writer")).set("partitioner", "murmur2_random").create().unwrap();
        producer.init_transactions(TIMEOUT).unwrap();
        Transactions(producer)
    }

    pub fn write_at(&self, topic: &str, timestamp: i64, value: &str) {
        self.set(topic, "retention.ms", "-1");
        self.write_with(|send| send(BaseRecord::to(topic).timestamp(timestamp).payload(value.as_bytes())));
    }

    fn write_with(&self, records: impl FnOnce(&dyn Fn(BaseRecord<'_, [u8], [u8]>))) {
        let mut config = self.config();
        config
            .set("enable.idempotence", "true")
            .set("partitioner", "murmur2_random")
            .set("message.max.bytes", "20000000");
        let producer: BaseProducer = config.create().unwrap();
        records(&|mut record| {
            while let Err((_, returned)) = producer.send(record) {
                assert!(producer.in_flight_count() > 0, "the producer refuses a record");
                producer.poll(Duration::from_millis(10));
                record = returned;
            }
        });
        until("the records to be written", || producer.flush(Duration::from_millis(5)).is_ok());
    }

    /// All that is committed in a topic, by partition and offset. It waits for open transactions to end.
    pub fn read(&self, topic: &str) -> Vec<Seen> {
        let ends = until_some("the topic's end", || self.ends(topic));
        let mut config = self.config();
        let consumer: BaseConsumer = config.set("group.id", "reader").set("fetch.wait.max.ms", "20").create().unwrap();
        consumer.assign(&list(topic, ends.iter().map(|_| Offset::Beginning))).unwrap();
        let has_ended = || {
            let positions = consumer.position().unwrap();
            positions.elements().iter().all(|entry| {
                let (first, end) = ends[entry.partition() as usize];
                first == end || entry.offset().to_raw().is_some_and(|position| position >= end)
            })
        };
        let (mut seen, mut last_record) = (Vec::new(), Instant::now());
        loop {
            match consumer.poll(Duration::from_millis(10)) {
                Some(Ok(message)) => {
                    seen.push(Seen::of(&message));
                    last_record = Instant::now();
                }
                _ if has_ended() => break,
                _ => assert!(last_record.elapsed() < PATIENCE, "cannot read {topic} to its end"),
            }
        }
        // Closing takes a tenth of a second.
        std::thread::spawn(move || drop(consumer));
        seen.sort_by_key(|record| (record.partition, record.offset));
        seen
    }

    pub fn texts(&self, topic: &str) -> Vec<String> {
        self.read(topic).iter().map(Seen::text).collect()
    }

    /// The last value of each key.
    pub fn latest(&self, topic: &str) -> BTreeMap<String, String> {
        self.read(topic).iter().map(|record| (record.key_text(), record.text())).collect()
    }

    /// How many offsets the topic has used, for records and for transaction markers.
    pub fn size(&self, topic: &str) -> usize {
        until_some("the topic's end", || self.ends(topic)).iter().map(|(_, end)| *end as usize).sum()
    }

    /// The first offset that each partition still has.
    pub fn firsts(&self, topic: &str) -> Vec<i64> {
        until_some("the topic's end", || self.ends(topic)).iter().map(|(first, _)| *first).collect()
    }

    /// Commits an offset of partition 0, as a consumer that is not Leat's would have.
    pub fn commit(&self, group: &str, topic: &str, offset: i64) {
        let offsets = list(topic, [Offset::Offset(offset)]);
        self.member_of(group).commit(&offsets, rdkafka::consumer::CommitMode::Sync).unwrap();
    }

    /// A group's committed offset in each partition, or -1.
    pub fn committed(&self, group: &str, topic: &str) -> Vec<i64> {
        self.offsets(&self.member_of(group), topic)
    }

    /// Waits until the group has committed all that the topic holds.
    #[track_caller]
    pub fn until_caught_up(&self, group: &str, topic: &str) {
        let (member, mut before) = (self.member_of(group), Vec::new());
        let seen = LastSeen(RefCell::default());
        // Each step of progress renews the patience.
        while !until_some(&format!("{group} to catch up with {topic}"), || {
            let (ends, offsets) = (self.ends(topic), self.offsets(&member, topic));
            seen.0.replace(format!("{group} has {offsets:?} of {topic}, whose first and end offsets are {ends:?}"));
            let ends = ends?;
            let is_caught_up = ends.iter().zip(&offsets).all(|((_, end), offset)| offset.max(&0) >= end);
            (is_caught_up || std::mem::replace(&mut before, offsets) != before).then_some(is_caught_up)
        }) {
            std::thread::sleep(Duration::from_millis(20));
        }
        std::thread::spawn(move || drop(member));
    }

    pub fn members(&self, group: &str) -> usize {
        self.observer.fetch_group_list(Some(group), TIMEOUT).unwrap().groups()[0].members().len()
    }

    fn member_of(&self, group: &str) -> BaseConsumer {
        self.config().set("group.id", group).set("isolation.level", "read_uncommitted").create().unwrap()
    }

    fn offsets(&self, member: &BaseConsumer, topic: &str) -> Vec<i64> {
        let wanted = || list(topic, (0..self.partitions(topic)).map(|_| Offset::Invalid));
        let offsets = until_some("the group's offsets", || member.committed_offsets(wanted(), TIMEOUT).ok());
        offsets.elements().iter().map(|entry| entry.offset().to_raw().unwrap().max(-1)).collect()
    }

    fn ends(&self, topic: &str) -> Option<Vec<(i64, i64)>> {
        let partitions = Some(self.partitions(topic)).filter(|&count| count > 0)?;
        (0..partitions)
            .map(|number| self.observer.fetch_watermarks(topic, number, Duration::from_secs(5)).ok())
            .collect()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config().create().unwrap()
    }
}

/// Says where things stood if a wait gives up.
struct LastSeen(RefCell<String>);

impl Drop for LastSeen {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0.borrow());
        }
    }
}

pub struct Transactions(BaseProducer);

impl Transactions {
    /// Commits records together, each with its topic, key, timestamp and value.
    pub fn write(&self, records: impl IntoIterator<Item = (String, String, i64, Option<String>)>) {
        self.begin();
        self.send(records);
        self.commit();
    }

    pub fn begin(&self) {
        self.0.begin_transaction().unwrap();
    }

    /// Returns once the brokers have the records.
    pub fn send(&self, records: impl IntoIterator<Item = (String, String, i64, Option<String>)>) {
        for (topic, key, timestamp, value) in records {
            let record =
                BaseRecord { payload: value.as_ref(), ..BaseRecord::to(&topic).key(&key).timestamp(timestamp) };
            self.0.send(record).unwrap();
        }
        self.0.flush(TIMEOUT).unwrap();
    }

    pub fn commit(&self) {
        self.0.commit_transaction(TIMEOUT).unwrap();
    }
}

fn config(brokers: &str) -> ClientConfig {
    let settings = [
        ("bootstrap.servers", brokers),
        ("enable.auto.commit", "false"),
        ("allow.auto.create.topics", "false"),
        ("reconnect.backoff.max.ms", "500"),
        ("fetch.queue.backoff.ms", "10"),
    ];
    settings.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn list(topic: &str, offsets: impl IntoIterator<Item = Offset>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    offsets.into_iter().zip(0..).for_each(|(offset, number)| list.add_partition_offset(topic, number, offset).unwrap());
    list
}
