//! Keeps retention from deleting a record as soon as it is written.
//!
//! A record keeps its timestamp from app to app, and Kafka deletes a segment by the newest timestamp in it, from the
//! oldest segment on. So a replayed dead letter, or a result of old events, can be gone at the broker's next check. The
//! commit marker after it does not help: it is so much later that it starts a new segment.
//!
//! A new timestamp would change the windows of later apps. Instead, before an old record goes to a topic, each
//! partition gets a copy with the present time, in a transaction that is aborted. Readers skip the copy, and Kafka
//! keeps its segment, with all that follow, for the whole retention. The risk that remains is `retention.bytes`, and a
//! reader that ignores transactions, which sees the copy.

use std::collections::HashMap;
use std::sync::Arc;

use leat_core::Record;

use crate::client::ProducerRecord;
use crate::client::connection::Connection;
use crate::client::writer::Writer;
use crate::failure::Failure;
use crate::topics::{Retention, Topic};

#[derive(Default)]
pub struct RetentionGuard {
    /// By topic id and name, until when the last copies serve.
    guarded_until: HashMap<(Arc<str>, Arc<str>), i64>,
}

impl RetentionGuard {
    /// No record that is younger needs guarding in any of these topics.
    pub fn least_age<'a>(topics: impl Iterator<Item = &'a Topic>) -> i64 {
        topics.filter_map(|topic| topic.retention).map(Retention::risky_age).min().unwrap_or(i64::MAX)
    }

    /// Call it before the record is sent. With no transactional id it can only warn.
    pub fn guard(
        &mut self,
        connection: &Connection,
        transactional_id: Option<&str>,
        (topic, record): (&Topic, &Record),
        now_ms: i64,
    ) -> Result<(), Failure> {
        // The client gives the present time to a record whose timestamp is 0.
        let age = record.timestamp.filter(|&timestamp| timestamp > 0).map_or(0, |timestamp| now_ms - timestamp);
        let Some(retention) = topic.retention.filter(|retention| age > retention.risky_age()) else { return Ok(()) };
        let until = self.guarded_until.entry((topic.id.clone(), topic.name.clone())).or_default();
        if now_ms < *until {
            return Ok(());
        }
        if let Some(id) = transactional_id {
            let mut writer = Writer::new(connection, Some(format!("{id}:retention")), &[topic.for_producer()])?;
            let record = Record { timestamp: Some(now_ms), ..record.clone() };
            for partition in topic.numbers().into_iter().map(Some) {
                writer.send(&ProducerRecord { topic: topic.name.clone(), partition, record: record.clone() })?;
            }
            // Dropping the writer aborts.
            writer.flush()?;
        } else {
            tracing::warn!(
                "a record for {} is so old that retention may delete it at once, and only --guarantee=exactly-once \
                 prevents that; or raise the topic's retention.ms",
                topic.name
            );
        }
        *until = now_ms + retention.guard_life();
        Ok(())
    }
}

impl Retention {
    fn risky_age(self) -> i64 {
        self.ms.min(self.segment_ms) / 2
    }

    /// A record that is written at the end of this time is kept for that much less than the whole retention.
    fn guard_life(self) -> i64 {
        (self.ms / 100).max((self.ms / 4).min(60_000))
    }
}
