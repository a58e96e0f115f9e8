//! Which of two offsets a sink goes on from: the one in its database, or the group's.
//!
//! The database commits first, so its offset is normally level with the group's or ahead, and is the one that counts. If
//! it is behind, either choice can be wrong: the stored offset may repeat records that went elsewhere, and the group's
//! may skip rows that a restore has lost. Unless the journal explains it, the app stops and an operator decides.

use leat_core::app::{Partition, StoredOffset};
use leat_core::topic;

use crate::failure::Failure;
use crate::group::Reset;
use crate::stream::{JournalContents, ProgressEntry};

/// What Kafka knows of one partition of a sink.
pub struct GroupOffset<'a> {
    pub partition: &'a Partition,
    pub committed: i64,
    pub reset: Option<Reset>,
    pub progress: Option<&'a ProgressEntry>,
    pub journal: &'a JournalContents,
    /// Where the sink writes now.
    pub database: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetChoice {
    /// The stored offset is the truth.
    Stored,
    /// The group's offset replaces it.
    Group,
}

impl GroupOffset<'_> {
    pub fn choose(&self, stored: &StoredOffset) -> Result<OffsetChoice, Failure> {
        let Partition { group, topic, number, topic_id } = self.partition;
        let is_of_earlier_topic = topic::was_made_again(&stored.topic_id, topic_id);
        let is_behind = stored.next_offset < self.committed;
        match self.reset {
            Some(Reset::Moved) => Ok(OffsetChoice::Group),
            Some(Reset::Current) if is_behind || is_of_earlier_topic => Ok(OffsetChoice::Group),
            _ if is_of_earlier_topic && self.journal.was_destroyed(&stored.topic_id) => Ok(OffsetChoice::Group),
            _ if is_of_earlier_topic => Err(Failure::Stop(format!(
                "the database has offsets for an earlier topic called {topic}, which was deleted and made again. \
                 To read the new one, run `leat offsets reset {group} --to-earliest`"
            ))),
            None if is_behind && self.has_come_back_to(stored) => Ok(OffsetChoice::Group),
            None if is_behind => Err(Failure::Stop(format!(
                "the group stands at offset {} of {topic}[{number}], but the database has its records only up to {}: \
                 it was restored, or another consumer has moved the group. To write what is missing, run \
                 `leat offsets reset {group} --to-stored`; to skip it, `leat offsets reset {group} --to-current`",
                self.committed, stored.next_offset
            ))),
            _ => Ok(OffsetChoice::Stored),
        }
    }

    /// The other database that the sink last wrote to, if it may have more than the group's offset covers and no
    /// operator has decided.
    pub fn unconfirmed_elsewhere(&self) -> Option<&str> {
        self.progress?.unconfirmed_database().filter(|former| *former != self.database && self.reset.is_none())
    }

    /// Whether this is the database that the sink last wrote to under another address, as after a failover.
    pub fn is_same_database(&self, stored: Option<&StoredOffset>) -> bool {
        self.left_this_database().is_none() && stored.is_some_and(|stored| stored.next_offset >= self.committed)
    }

    /// Whether the database is behind only by what the sink has since written to another.
    fn has_come_back_to(&self, stored: &StoredOffset) -> bool {
        let last = self.progress.and_then(|progress| progress.sink.as_ref());
        last.is_some_and(|last| last.destination.database != self.database)
            && self.left_this_database().is_some_and(|offset| offset <= stored.next_offset)
    }

    fn left_this_database(&self) -> Option<i64> {
        self.progress?.sink.as_ref()?.left(self.database)
    }
}

#[cfg(test)]
mod tests {
    use leat_core::app::Destination;

    use super::*;
    use crate::group::OffsetMetadata;
    use crate::stream::{Activity, SinkProgress};

    /// The sink has written to each database from that offset on, and the group is at 30.
    fn choice(history: &[(&str, i64)], database: &str, stored: i64, reset: Option<Reset>) -> Option<OffsetChoice> {
        let progress_at = |offset, sink| ProgressEntry {
            epoch: 1,
            tenure: 1,
            topic_id: "id".into(),
            offset,
            activity: Activity::Stopped,
            metadata: OffsetMetadata::new("t", "id", "d"),
            fingerprint: None,
            sink,
            unread: Vec::new(),
            follows_crash: false,
        };
        let sink = history.iter().fold(None, |before, &(database, from)| {
            let destination = Destination { database: database.into(), table: "t".into() };
            Some(SinkProgress::continued(Some(progress_at(from, before)), destination, from, 0))
        });
        let progress = progress_at(30, sink);
        let partition = &Partition { group: "g".into(), topic: "t".into(), number: 0, topic_id: "id".into() };
        let journal = &JournalContents::default();
        let expected = GroupOffset { partition, committed: 30, reset, progress: Some(&progress), journal, database };
        expected.choose(&StoredOffset { topic_id: "id".into(), next_offset: stored, ..StoredOffset::default() }).ok()
    }

    #[test]
    fn a_database_that_is_behind_was_restored_unless_the_sink_left_it_there() {
        let there_and_away = [("a", 0), ("b", 10)];
        assert_eq!(choice(&there_and_away, "a", 10, None), Some(OffsetChoice::Group));
        assert_eq!(choice(&there_and_away, "a", 9, None), None);
        assert_eq!(choice(&there_and_away, "b", 10, None), None);
        assert_eq!(choice(&there_and_away, "copy of a", 10, None), None);
        assert_eq!(choice(&[("a", 0), ("b", 10), ("a", 20)], "a", 20, None), None);
    }

    #[test]
    fn a_stored_offset_that_is_ahead_gives_way_only_to_a_move() {
        for reset in [None, Some(Reset::Current), Some(Reset::Stored)] {
            assert_eq!(choice(&[("a", 0)], "a", 35, reset), Some(OffsetChoice::Stored));
        }
        assert_eq!(choice(&[("a", 0)], "a", 35, Some(Reset::Moved)), Some(OffsetChoice::Group));
        assert_eq!(choice(&[("a", 0)], "a", 5, Some(Reset::Stored)), Some(OffsetChoice::Stored));
    }
}
