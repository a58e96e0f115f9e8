//! Where a group goes on in a partition, by Kafka's offset and the journal together.

use leat_core::topic;

use super::{Activity, JournalContents};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Known(i64),
    /// A handover has set it, and the group has not read since. A sink's stored offset may be behind it.
    Inherited(i64),
    /// Kafka has forgotten the group's offset, and it may have been past this one.
    Doubtful(i64),
    /// The group has never read here.
    New,
}

impl Start {
    /// `committed` is the group's offset in Kafka, if it has one.
    pub fn of(
        journal: &JournalContents,
        group: &str,
        (topic, number): (&str, i32),
        id: &str,
        committed: Option<i64>,
    ) -> Self {
        let progress = journal.progress(group, topic, number).filter(|it| !topic::was_made_again(&it.topic_id, id));
        let own = match (committed, progress) {
            (Some(offset), _) => Self::Known(offset),
            (None, Some(progress)) if progress.activity == Activity::Moving => Self::Doubtful(progress.offset),
            (None, Some(progress)) => Self::Known(progress.offset),
            (None, None) => Self::New,
        };
        let handed = journal.wiring.reading(group, topic).filter(|reading| {
            progress.is_none_or(|progress| progress.epoch < reading.since)
                && !topic::was_made_again(&reading.offsets.topic_id, id)
        });
        match handed.and_then(|reading| reading.offsets.next.get(&number)) {
            Some(&offset) => Self::Inherited(offset.max(own.offset().unwrap_or(0))),
            None => own,
        }
    }

    pub fn offset(self) -> Option<i64> {
        match self {
            Self::Known(offset) | Self::Inherited(offset) | Self::Doubtful(offset) => Some(offset),
            Self::New => None,
        }
    }
}
