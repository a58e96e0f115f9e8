//! What both kinds of producer share.

use std::sync::Arc;

use leat_core::Record;

/// A record that has been checked against its topic.
pub struct ProducerRecord {
    pub topic: Arc<str>,
    /// `None` leaves it to the producer, which hashes the key as Java does.
    pub partition: Option<i32>,
    pub record: Record,
}

/// What a producer has to know of a topic to size its batches and its queue.
pub struct WrittenTopic {
    pub name: Arc<str>,
    pub partitions: i32,
    pub max_message_bytes: usize,
}

/// What every producer needs. Records are checked against their topic's own limit, so the client's is out of the way.
pub const PRODUCING: &[(&str, &str)] = &[("enable.idempotence", "true"), ("message.max.bytes", "1000000000")];

/// Java's partitioner, and batches that the smallest of the topics will take.
pub fn producer_defaults(topics: &[WrittenTopic], batch: usize) -> [(&'static str, String); 3] {
    let limits: Vec<_> = topics.iter().map(|topic| topic.max_message_bytes).collect();
    let smallest = limits.iter().fold(batch, |least, &limit| limit.min(least));
    let largest = limits.iter().fold(8 << 20, |most, &limit| limit.max(most));
    [
        ("partitioner", "murmur2_random".to_owned()),
        ("batch.size", smallest.max(1).to_string()),
        ("queue.buffering.max.kbytes", (2 * largest / 1024).to_string()),
    ]
}
