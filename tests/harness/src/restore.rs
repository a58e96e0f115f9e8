//! Puts back what was captured from other servers.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use mongodb::bson::Document;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};

use crate::{Kafka, PATIENCE, Seen, block_on, server, unique, until};

/// What a topic held. An offset with no record is the marker that committed the records before it.
pub struct Contents {
    pub topic: String,
    /// One for each partition.
    pub ends: Vec<i64>,
    /// By partition and offset.
    pub records: Vec<Seen>,
}

pub struct CommittedOffset {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub metadata: String,
}

impl Kafka {
    /// As librdkafka prints it.
    pub fn topic_id(&self, topic: &str) -> String {
        BASE64_STANDARD_NO_PAD.encode(self.topic_id_bytes(topic))
    }

    /// The crate cannot ask for it, so this sends a Metadata request of version 10 itself.
    pub fn topic_id_bytes(&self, topic: &str) -> [u8; 16] {
        let length = u8::try_from(topic.len() + 1).ok().filter(u8::is_ascii).expect("a name whose length takes a byte");
        let name = [&[length], topic.as_bytes()].concat();
        let (header, one_topic, no_id, no_options) = (b"\0\x03\0\x0a\0\0\0\0\0\0\0", [2], [0; 16], [0; 5]);
        let request = [&header[..], &one_topic, &no_id, &name, &no_options].concat();
        let mut broker = TcpStream::connect(self.brokers.split(',').next().unwrap()).unwrap();
        broker.set_read_timeout(Some(PATIENCE)).unwrap();
        broker.write_all(&[&(request.len() as u32).to_be_bytes(), &request[..]].concat()).unwrap();

        let mut size = [0; 4];
        broker.read_exact(&mut size).unwrap();
        let mut answer = vec![0; u32::from_be_bytes(size) as usize];
        broker.read_exact(&mut answer).unwrap();
        let id = &answer[answer.windows(name.len()).position(|bytes| bytes == name).unwrap() + name.len()..][..16];
        assert_ne!(id, no_id, "there is no topic {topic}");
        id.try_into().unwrap()
    }

    /// Fills empty topics. Transactions end where they did, so each record has the offset that it had.
    pub fn restore_records(&self, topics: &[Contents]) {
        let plain: BaseProducer = self.config().set("enable.idempotence", "true").create().unwrap();
        let transactional: BaseProducer = self.config().set("transactional.id", unique("restore")).create().unwrap();
        transactional.init_transactions(PATIENCE).unwrap();
        for Contents { topic, ends, records } in topics {
            for run in records.chunk_by(|a, b| (a.partition, a.offset + 1) == (b.partition, b.offset)) {
                let last = run.last().unwrap();
                if last.offset + 1 == ends[last.partition as usize] {
                    // It must come after the marker of any transaction before it.
                    let end = || plain.client().fetch_watermarks(topic, last.partition, PATIENCE).map(|(_, end)| end);
                    until("the earlier records", || end() == Ok(run[0].offset));
                    send(&plain, topic, run);
                } else {
                    transactional.begin_transaction().unwrap();
                    send(&transactional, topic, run);
                    transactional.commit_transaction(PATIENCE).unwrap();
                }
            }
        }
        for Contents { topic, ends, .. } in topics.iter().filter(|contents| !contents.records.is_empty()) {
            until(&format!("{topic} to end where it did"), || self.size(topic) as i64 == ends.iter().sum::<i64>());
        }
    }

    /// Joins the group, commits and leaves, so that Kafka knows it as a group of consumers that have all stopped.
    pub fn restore_group(&self, group: &str, offsets: &[CommittedOffset]) {
        let member: BaseConsumer =
            self.config().set("group.id", group).set("fetch.wait.max.ms", "20").create().unwrap();
        let mut list = TopicPartitionList::new();
        for CommittedOffset { topic, partition, offset, metadata } in offsets {
            let mut entry = list.add_partition(topic, *partition);
            entry.set_offset(Offset::Offset(*offset)).unwrap();
            entry.set_metadata(metadata);
        }
        let topics = offsets.iter().filter(|entry| entry.partition == 0).map(|entry| &*entry.topic);
        member.subscribe(&topics.collect::<Vec<_>>()).unwrap();
        until(&format!("a commit as {group}"), || {
            member.poll(Duration::from_millis(10));
            member.assignment().unwrap().count() > 0 && member.commit(&list, CommitMode::Sync).is_ok()
        });
    }
}

fn send(producer: &BaseProducer, topic: &str, records: &[Seen]) {
    for Seen { partition, timestamp, key, value, headers, .. } in records {
        let headers = headers
            .iter()
            .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(value) }));
        let record = BaseRecord::to(topic).partition(*partition).timestamp(*timestamp).headers(headers);
        producer.send(BaseRecord::<[u8], [u8]> { key: key.as_deref(), payload: value.as_deref(), ..record }).unwrap();
    }
    until("the records to be written", || producer.flush(Duration::from_millis(5)).is_ok());
}

/// Fills a database of the shared MongoDB from Extended JSON, which has a list of documents for each collection.
/// `rewrite` gets each as BSON, and must keep its length.
pub fn restore_documents(database: &str, json: &str, rewrite: impl Fn(&[u8]) -> Vec<u8>) {
    let collections: BTreeMap<String, Vec<Document>> = serde_json::from_str(json).unwrap();
    let rewritten = |document: &Document| Document::from_reader(&*rewrite(&document.to_vec().unwrap())).unwrap();
    block_on(async {
        let database = mongodb::Client::with_uri_str(server("MONGODB_URL")).await.unwrap().database(database);
        for (name, documents) in collections {
            let documents: Vec<_> = documents.iter().map(rewritten).collect();
            database.collection::<Document>(&name).insert_many(documents).await.unwrap();
        }
    });
}
