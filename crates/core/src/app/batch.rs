//! What every sink that stores offsets needs to know of a batch.

use std::ops::Range;

use super::{Batch, Partition};
use crate::{DeadLetter, Position, Rejection};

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
    ) -> Result<Vec<(&'r Partition, DeadLetter)>, String> {
        let letters = entries.filter_map(|index| {
            let entry = self.entries.get(index)?;
            entry.dead_letter(entry.messages.as_ref().err().or_else(|| rejected(index))?)
        });
        let with_partition = |letter: DeadLetter| match self.span_of(&letter.origin) {
            Some(at) => Ok((&self.spans[at].partition, letter)),
            None => Err(format!("the record {} is outside its batch's offsets", letter.origin)),
        };
        letters.map(with_partition).collect()
    }
}
