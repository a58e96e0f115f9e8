//! The app's side of `leat offsets skip`. It notes in the journal which record it is waiting with, and the command marks
//! that note. Each tenure begins by reading the journal, and then rejects the records that are marked.

use leat_core::{Position, Rejection};

use super::Tenure;
use crate::group::OwnedPartitions;
use crate::stream::{Held, JournalContents, JournalEntry};

pub(super) fn skipped(journal: &JournalContents, partitions: &OwnedPartitions) -> Vec<Position> {
    let marked = journal.held_by(&partitions[0].partition.group).filter(|(.., held)| held.is_skipped);
    let position = |(topic, number, held): (&str, i32, &Held)| {
        let owned = &partitions[partitions.index_of(topic, number).ok()?];
        (*owned.partition.topic_id == held.topic_id && held.offset >= owned.offsets.committed())
            .then(|| owned.position(held.offset))
    };
    marked.filter_map(position).collect()
}

impl Tenure<'_> {
    /// For a record that is not to be tried.
    pub fn known_rejection(&self, origin: &Position) -> Option<Rejection> {
        let found = self.retry.bisection.rejection_for(origin).cloned();
        found.or_else(|| self.skipped.contains(origin).then(Held::rejection))
    }

    /// The app is waiting already, and will come here again. So a journal that cannot be reached need not end the tenure.
    pub fn note_held(&self, origin: &Position) {
        let Ok(index) = self.partitions.index_of(&origin.topic, origin.partition) else { return };
        let (partition, journal) = (&self.partitions[index].partition, &self.worker.journal);
        let noted = journal.read().and_then(|contents| {
            let mut held = contents.held_by(&partition.group);
            // A mark that is still to come has to stay, as there is one note for each partition.
            let is_noted = held.any(|(topic, number, held)| {
                let is_ahead = held.is_skipped && held.topic_id == *partition.topic_id && held.offset > origin.offset;
                (topic, number) == (&*origin.topic, origin.partition)
                    && (is_ahead || held.is_at(&partition.topic_id, origin))
            });
            let held = Held { topic_id: partition.topic_id.to_string(), offset: origin.offset, is_skipped: false };
            journal.write(
                (!is_noted).then(|| JournalEntry::held(&partition.group, &origin.topic, origin.partition, Some(&held))),
            )
        });
        noted.unwrap_or_else(|failure| tracing::debug!("cannot note that {origin} has to wait: {failure}"));
    }

    /// Whether a record has been marked since the tenure began.
    pub fn has_new_skip(&self) -> bool {
        let marked = self.worker.journal.read().map(|journal| skipped(&journal, &self.partitions));
        marked.is_ok_and(|marked| marked.iter().any(|position| !self.skipped.contains(position)))
    }
}
