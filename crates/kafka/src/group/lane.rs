use leat_core::app::Partition;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::Bookmark;
use crate::stream::Progress;

/// An owned partition, and how far it has come. Each offset is that of the next record: `committed ≤ done ≤ read`.
#[derive(Debug)]
pub struct Lane {
    pub partition: Partition,
    /// Which of the app's inputs it belongs to.
    pub input: usize,
    pub bookmark: Bookmark,
    /// What the stream's journal has for it.
    pub progress: Option<Progress>,
    pub read: i64,
    /// The next commit will cover the records before this.
    pub done: i64,
    pub committed: i64,
    /// The partition's end when the tenure began. No former owner has read a record from here on.
    pub end_at_start: i64,
    /// It is not fetched for now, as enough of its records wait to be processed.
    pub is_paused: bool,
}

impl Lane {
    pub fn is(&self, topic: &str, number: i32) -> bool {
        self.partition.number == number && *self.partition.topic == *topic
    }

    /// Whether it is of its input's retry topic.
    pub fn is_retry(&self) -> bool {
        *self.partition.topic != self.bookmark.input
    }

    pub fn jump_to(&mut self, offset: i64) {
        (self.read, self.done) = (offset, offset);
    }
}

pub fn offset_list<'a>(
    entries: impl IntoIterator<Item = (&'a str, i32, i64, Option<&'a Bookmark>)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (topic, number, offset, bookmark) in entries {
        let mut entry = list.add_partition(topic, number);
        entry.set_offset(Offset::Offset(offset))?;
        if let Some(bookmark) = bookmark {
            entry.set_metadata(bookmark.to_metadata());
        }
    }
    Ok(list)
}
