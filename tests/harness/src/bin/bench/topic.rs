//! A topic that lasts as long as one program's measurement, and holds no more than its last rounds.

use std::time::{Duration, Instant};

use leat_harness::{Kafka, PATIENCE, block_on, unique, until_some};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Offset, TopicPartitionList};

pub const PARTITIONS: i32 = 4;
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Topic<'a> {
    pub name: String,
    kafka: &'a Kafka,
    /// Sees the true ends, and the offsets of the group that has the topic's name.
    observer: BaseConsumer,
    admin: AdminClient<DefaultClientContext>,
    /// Where each partition ended after the last round.
    marks: Vec<i64>,
}

impl<'a> Topic<'a> {
    pub fn new(kafka: &'a Kafka, partitions: i32) -> Self {
        Self::named(kafka, unique("bench"), partitions)
    }

    pub fn named(kafka: &'a Kafka, name: String, partitions: i32) -> Self {
        kafka.create(&name, partitions, &[]);
        let observer = kafka.config().set("group.id", &name).set("isolation.level", "read_uncommitted").create();
        let (admin, marks) = (kafka.config().create().unwrap(), vec![0; partitions as usize]);
        Self { name, kafka, observer: observer.unwrap(), admin, marks }
    }

    pub fn ends(&self) -> Vec<i64> {
        let end = |partition| self.observer.fetch_watermarks(&self.name, partition as i32, TIMEOUT).ok();
        (0..self.marks.len()).map(|partition| until_some("the topic's end", || end(partition)).1).collect()
    }

    /// The offsets of the group that has the topic's name.
    pub fn committed(&self) -> Vec<i64> {
        let offsets = until_some("offsets", || self.observer.committed_offsets(self.list(&self.marks), TIMEOUT).ok());
        offsets.elements().iter().map(|entry| entry.offset().to_raw().unwrap().max(0)).collect()
    }

    /// Visits the committed records of this round, and ends it.
    pub fn read_round(&mut self, mut visit: impl FnMut(&BorrowedMessage<'_>)) {
        let (ends, mut config) = (self.ends(), self.kafka.config());
        config.set("group.id", "reader").set("isolation.level", "read_committed").set("fetch.wait.max.ms", "20");
        let consumer: BaseConsumer = config.create().unwrap();
        consumer.assign(&self.list(&self.marks)).unwrap();
        let has_ended = || {
            consumer.position().unwrap().elements().iter().all(|entry| {
                let partition = entry.partition() as usize;
                entry.offset().to_raw().unwrap().max(self.marks[partition]) >= ends[partition]
            })
        };
        let mut last_record = Instant::now();
        loop {
            match consumer.poll(Duration::from_millis(10)) {
                Some(message) => {
                    visit(&message.unwrap());
                    last_record = Instant::now();
                }
                None if has_ended() => break,
                None => assert!(last_record.elapsed() < PATIENCE, "cannot read {} to its end", self.name),
            }
        }
        // A request that was under way when its load ended may have been written since.
        let positions = consumer.position().unwrap();
        let read = positions.elements().into_iter().zip(ends).map(|(at, end)| at.offset().to_raw().unwrap().max(end));
        self.end_round(read.collect());
    }

    /// Deletes the round before this one. This one stays, since a group's offset may be before its last marker.
    pub fn end_round(&mut self, ends: Vec<i64>) {
        let before = std::mem::replace(&mut self.marks, ends);
        block_on(self.admin.delete_records(&self.list(&before), &AdminOptions::new())).unwrap();
    }

    fn list(&self, offsets: &[i64]) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (&offset, partition) in offsets.iter().zip(0..) {
            list.add_partition_offset(&self.name, partition, Offset::Offset(offset)).unwrap();
        }
        list
    }
}

/// Also deletes what programs have named after it: changelogs, dead letters and retries.
impl Drop for Topic<'_> {
    fn drop(&mut self) {
        let Ok(metadata) = self.observer.fetch_metadata(None, TIMEOUT) else { return };
        let names = metadata.topics().iter().map(|topic| topic.name());
        let own: Vec<_> = names.filter(|name| name.contains(&self.name)).collect();
        let _ = block_on(self.admin.delete_topics(&own, &AdminOptions::new()));
    }
}
