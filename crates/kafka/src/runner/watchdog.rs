//! Notices a consumer that has silently stopped fetching.
//!
//! librdkafka retries by itself, and reports nothing while it does. If it stays stuck, the app would look ready and idle
//! while its lag grows. So when no record comes for long, a second client is asked whether there are any to fetch.

use std::time::{Duration, Instant};

use super::App;
use crate::failure::Failure;
use crate::group::{self, Lane};
use crate::outsider::Outsider;

/// How long a consumer may stay silent while records wait for it, or while it has yet to get its partitions.
pub const PATIENCE: Duration = Duration::from_secs(30);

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

    /// Call it when a poll gives no record. It looks twice within its patience.
    pub fn is_due(&mut self, app: &App) -> bool {
        let allowed_by_user = || app.cluster.connection.duration("fetch.wait.max.ms").unwrap_or_default();
        let silence = self.silent_since.get_or_insert_with(Instant::now).elapsed();
        silence > PATIENCE / 2 && silence > PATIENCE / 2 + allowed_by_user()
    }

    /// Names a partition whose records were waiting at the last look too. Where the brokers cannot be asked it names
    /// none, since the monitor reports an outage.
    pub fn look<'a>(&mut self, app: &App, fetched: impl Iterator<Item = &'a Lane>) -> Option<String> {
        let before = std::mem::replace(&mut self.waiting, with_records(app, fetched).unwrap_or_default());
        self.silent_since = Some(Instant::now());
        before.into_iter().find(|waiting| self.waiting.contains(waiting)).map(|(partition, _)| partition)
    }
}

fn with_records<'a>(app: &App, lanes: impl Iterator<Item = &'a Lane>) -> Result<Vec<(String, i64)>, Failure> {
    let behind: Vec<_> = lanes.filter(|lane| lane.read < app.monitor.last_seen_end(&lane.partition)).collect();
    let mut found = Vec::new();
    if behind.is_empty() {
        return Ok(found);
    }
    // The monitor's ends include open transactions, whose records no client would get.
    let second = Outsider::of_group(&app.cluster.connection, &app.binding.group)?;
    for of_topic in behind.chunk_by(|a, b| a.partition.topic == b.partition.topic) {
        let topic = &of_topic[0].partition.topic;
        let ends = group::stable_ends(&second, topic, of_topic.iter().map(|lane| lane.partition.number))?;
        let waiting = of_topic.iter().zip(ends).filter(|(lane, end)| lane.read < *end);
        found.extend(waiting.map(|(lane, _)| (format!("{topic}[{}]", lane.partition.number), lane.read)));
    }
    Ok(found)
}
