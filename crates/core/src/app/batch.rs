//! What every sink that stores offsets needs to know of a batch.

use std::ops::Range;

use super::{Batch, Entry, Partition, StoredLetter};
use crate::{Position, Rejection, reason_of_step};

impl Batch {
    /// The index of the span for a record's partition.
    pub fn span_of(&self, origin: &Position) -> Option<usize> {
        self.spans
            .iter()
            .position(|span| span.partition.number == origin.partition && span.partition.topic == origin.topic)
    }

    /// What to store for these entries: a letter for each that came rejected, or that the sink has `rejected`.
    pub fn dead_letters<'r>(
        &'r self,
        entries: Range<usize>,
        rejected: impl Fn(usize) -> Option<&'r Rejection>,
    ) -> Result<Vec<(&'r Partition, StoredLetter)>, String> {
        let letters = entries.filter_map(|index| self.letter_for(self.entries.get(index)?, rejected(index)));
        let with_partition = |letter: StoredLetter| match self.span_of(&letter.origin) {
            Some(at) => Ok((&self.spans[at].partition, letter)),
            None => Err(format!("the record {} is outside its batch's offsets", letter.origin)),
        };
        letters.map(with_partition).collect()
    }

    fn letter_for(&self, entry: &Entry, of_sink: Option<&Rejection>) -> Option<StoredLetter> {
        let reason = match &entry.messages {
            // A step's reason may show any part of the record, before later steps have removed anything.
            Err(Rejection { reason, .. }) if self.has_passed_steps => {
                let step = self.fused_steps.iter().find(|step| reason_of_step(reason, step).is_some());
                StoredLetter::lost_reason(step.map(String::as_str))
            }
            Err(rejection) => rejection.reason.clone(),
            Ok(_) => of_sink?.reason.clone(),
        };
        let record = (!self.has_passed_steps).then(|| entry.original.clone());
        Some(StoredLetter { origin: entry.origin.clone()?, record, reason })
    }
}
