//! Notices a consumer that has silently stopped fetching.
//!
//! Workaround (librdkafka 2.16): the client retries by itself, and reports nothing while it does. If it stays stuck,
//! the app would look ready and idle while its lag grows. So when no record comes for long, a second client is asked
//! whether there are any to fetch.

use std::time::{Duration, Instant};

use crate::client::member::stable_ends;
use crate::client::standalone::StandaloneConsumer;
use crate::failure::Failure;
use crate::group::PartitionProgress;
use crate::runner::Worker;

/// How long a consumer may stay silent while records wait for it, or while it has yet to get its partitions.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Watchdog {
    /// Since when no record has come, or else when it last looked.
    silent_since: Option<Instant>,
    /// The partitions that had records waiting at the last look, each with the offset of the first.
    waiting: Vec<(String, i64)>,
}

impl Watchdog {
    /// Call it when a record comes, or fetching starts over.
    pub fn reset(&mut self) {
        self.silent_since = None;
        self.waiting.clear();
    }

    /// Call it when a poll gives no record. It is due twice within [`STALL_TIMEOUT`].
    pub fn is_due(&mut self, worker: &Worker) -> bool {
        let allowed_by_user = || worker.cluster.connection.duration("fetch.wait.max.ms").unwrap_or_default();
        let silence = self.silent_since.get_or_insert_with(Instant::now).elapsed();
        silence > STALL_TIMEOUT / 2 && silence > STALL_TIMEOUT / 2 + allowed_by_user()
    }

    /// Names a partition whose records were waiting at the last look too. Where the brokers cannot be asked it names
    /// none, since the monitor reports an outage.
    pub fn find_stuck<'a>(
        &mut self,
        worker: &Worker,
        fetched: impl Iterator<Item = &'a PartitionProgress>,
    ) -> Option<String> {
        let before = std::mem::replace(&mut self.waiting, with_records(worker, fetched).unwrap_or_default());
        self.silent_since = Some(Instant::now());
        before.into_iter().find(|waiting| self.waiting.contains(waiting)).map(|(partition, _)| partition)
    }
}

fn with_records<'a>(
    worker: &Worker,
    partitions: impl Iterator<Item = &'a PartitionProgress>,
) -> Result<Vec<(String, i64)>, Failure> {
    let behind: Vec<_> =
        partitions.filter(|owned| owned.offsets.read() < worker.monitor.last_seen_end(&owned.partition)).collect();
    let mut found = Vec::new();
    if behind.is_empty() {
        return Ok(found);
    }
    // The monitor's ends include open transactions, whose records no client would get.
    let second = StandaloneConsumer::of_group(&worker.cluster.connection, &worker.binding.group)?;
    for of_topic in behind.chunk_by(|a, b| a.partition.topic == b.partition.topic) {
        let topic = &of_topic[0].partition.topic;
        let ends = stable_ends(&second, topic, of_topic.iter().map(|owned| owned.partition.number))?;
        let waiting = of_topic.iter().zip(ends).filter(|(owned, end)| owned.offsets.read() < *end);
        found.extend(waiting.map(|(owned, _)| (format!("{topic}[{}]", owned.partition.number), owned.offsets.read())));
    }
    Ok(found)
}
