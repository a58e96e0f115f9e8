//! The batches that a sink has taken and has yet to flush. Their offsets and dead letters wait here until it has.

use std::time::{Duration, Instant};

use leat_core::DeadLetter;
use leat_core::app::{Batch, Span, Written};
use leat_runtime::Stage;
use leat_runtime::fused::Passage;
use leat_runtime::metrics::{GaugeShare, PendingCounts};

use super::open_entries::OpenEntries;
use crate::dead_letter::DeadLetterKind;
use crate::failure::Failure;
use crate::runner::tenure::Tenure;

/// With more than this the runner has the sink flush, so that its own memory has a bound.
const MOST_RECORDS: usize = 2_000_000;
const MOST_LETTER_BYTES: usize = 8 << 20;

pub struct Buffered {
    /// Where each of the tenure's partitions will stand after the flush.
    pub ends: Vec<i64>,
    due: Instant,
    counts: PendingCounts,
    letters: Vec<(DeadLetter, Passage)>,
    letter_bytes: usize,
    gauge: GaugeShare,
}

impl Buffered {
    pub fn new(flush_within: Duration, gauge: GaugeShare) -> Self {
        let (ends, counts, letters) = Default::default();
        Self { ends, due: Instant::now() + flush_within, counts, letters, letter_bytes: 0, gauge }
    }

    pub fn add(&mut self, stage: &Stage, (batch, open): (&Batch, &mut OpenEntries), written: Written, ends: &[i64]) {
        self.due = self.due.min(Instant::now() + written.flush_within.unwrap_or_default());
        ends.clone_into(&mut self.ends);
        for (entry, outcome) in batch.entries.iter().zip(stage.outcomes(&batch.entries, written)) {
            let passage = open.end(entry, outcome.as_ref().err(), &mut self.counts);
            match outcome.err().and_then(|rejection| entry.dead_letter(&rejection)) {
                Some(letter) => {
                    self.letter_bytes += letter.record.size() + letter.reason.len();
                    self.letters.push((letter, passage));
                }
                None => {
                    let (origin, count) = (entry.origin.as_ref(), entry.to_write().len());
                    self.counts.passed_after(&passage, origin, entry.original.timestamp, count);
                }
            }
        }
        self.gauge.set(self.records());
    }

    pub fn records(&self) -> usize {
        self.counts.read() + self.letters.len()
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due || self.records() >= MOST_RECORDS || self.letter_bytes >= MOST_LETTER_BYTES
    }

    /// Call it after the flush. Returns the spans in which the sink may now forget its dead letters.
    pub fn commit(self, tenure: &mut Tenure<'_>) -> Result<Vec<Span>, Failure> {
        let moved = tenure.partitions.iter().zip(&self.ends).filter(|(owned, end)| owned.offsets.done() != **end);
        let spans =
            moved.map(|(owned, &to)| Span { partition: owned.partition.clone(), from: owned.offsets.done(), to });
        let spans = spans.filter(|_| !self.letters.is_empty()).collect();
        for (letter, passage) in &self.letters {
            let index = tenure.partitions.index_of(&letter.origin.topic, letter.origin.partition)?;
            tenure.partitions.mark_done(index, letter.origin.offset)?;
            tenure.write_dead_letter(index, letter, &DeadLetterKind::Record, passage)?;
            if tenure.is_transaction_full(0) {
                tenure.commit()?;
            }
        }
        self.ends.iter().enumerate().try_for_each(|(index, &end)| tenure.partitions.done_until(index, end))?;
        tenure.counts.add(self.counts);
        tenure.commit().map(|()| spans)
    }
}
