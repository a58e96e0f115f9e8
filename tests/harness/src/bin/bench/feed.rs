//! A program's input. A round is written in one transaction, so the program sees none of it until all of it is there,
//! and never shares the cores with the writing.

use std::ops::Range;
use std::time::{Duration, Instant};

use leat_harness::{Kafka, PATIENCE};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};

use crate::avro;
use crate::purchases::{Purchases, timestamp};
use crate::topic::{TIMEOUT, Topic};

pub struct Feed<'a> {
    producer: ThreadedProducer<DefaultProducerContext>,
    pub topic: Topic<'a>,
    pub is_avro: bool,
    pub timestamp: fn(usize) -> i64,
    written: usize,
    ends: Vec<i64>,
}

impl<'a> Feed<'a> {
    pub fn new(kafka: &'a Kafka, partitions: i32) -> Self {
        let (topic, mut config) = (Topic::new(kafka, partitions), kafka.config());
        config.set("transactional.id", format!("feed-{}", topic.name)).set("transaction.timeout.ms", "600000");
        config.set("partitioner", "murmur2_random").set("batch.size", "262144").set("linger.ms", "50");
        let producer: ThreadedProducer<_> = config.set("queue.buffering.max.kbytes", "65536").create().unwrap();
        producer.init_transactions(TIMEOUT).unwrap();
        Self { producer, topic, is_avro: false, timestamp, written: 0, ends: Vec::new() }
    }

    /// Writes the next records, with the headers that records of `http` always have. Returns their ids.
    pub fn hold(&mut self, purchases: &Purchases, count: usize) -> Range<usize> {
        let ids = self.written..self.written + count;
        let (before, as_avro) = (self.topic.ends(), avro::encoder(purchases));
        self.producer.begin_transaction().unwrap();
        for id in ids.clone() {
            let (key, value) =
                (purchases.buyer(id), if self.is_avro { as_avro(id) } else { purchases.json(id).into() });
            let headers = OwnedHeaders::new_with_capacity(2)
                .insert(Header { key: "contentType", value: Some("application/json") })
                .insert(Header { key: "leat_id", value: Some(&format!("{id:036}")) });
            let mut record = BaseRecord::to(&self.topic.name)
                .key(&key)
                .payload(&value)
                .headers(headers)
                .timestamp((self.timestamp)(id));
            while let Err((error, returned)) = self.producer.send(record) {
                assert_eq!(error, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
                std::thread::sleep(Duration::from_millis(5));
                record = returned;
            }
        }
        self.producer.flush(TIMEOUT).unwrap();
        // A partition that got nothing ends with a marker, which a program need not commit.
        let ends =
            self.topic.ends().into_iter().zip(before).map(|(end, before)| if end > before + 1 { end } else { 0 });
        (self.written, self.ends) = (ids.end, ends.collect());
        ids
    }

    /// Lets the program see the records, and waits until it has committed them all.
    pub fn release(&mut self) {
        self.producer.commit_transaction(TIMEOUT).unwrap();
        let (mut offsets, mut moved) = (self.topic.committed(), Instant::now());
        while offsets.iter().zip(&self.ends).any(|(offset, end)| offset < end) {
            assert!(moved.elapsed() < PATIENCE, "the program is stuck at {offsets:?} of {:?}", self.ends);
            std::thread::sleep(Duration::from_millis(10));
            if std::mem::replace(&mut offsets, self.topic.committed()) != offsets {
                moved = Instant::now();
            }
        }
    }

    pub fn end_round(&mut self) {
        self.topic.end_round(self.ends.clone());
    }
}
