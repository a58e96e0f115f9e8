//! The three offsets of a partition that is being worked on.

/// Keeps `committed ≤ done ≤ read`. Each is the offset of the next record, as Kafka commits it.
///
/// - `read`: the consumer has returned all records before it. Fetching goes on from here.
/// - `done`: all records before it have their output, or their dead letter, in the open transaction. The next commit
///   sends this offset.
/// - `committed`: Kafka has it.
///
/// A `done` that passed `read` would commit records that nobody has seen, which loses them. A `done` or `read` that went
/// back would process records twice within a tenure, where no transaction can undo it. So such a step is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetTracker {
    committed: i64,
    done: i64,
    read: i64,
    /// A [seek](Self::seek) has gone back past Kafka's offset, so that is ahead of `committed` until the next commit.
    is_rewound: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("offset {offset} is out of order: the partition is done up to {done}, and read up to {read}")]
pub struct OutOfOrder {
    offset: i64,
    done: i64,
    read: i64,
}

impl OffsetTracker {
    pub fn at(offset: i64) -> Self {
        Self { committed: offset, done: offset, read: offset, is_rewound: false }
    }

    pub fn committed(&self) -> i64 {
        self.committed
    }

    pub fn done(&self) -> i64 {
        self.done
    }

    pub fn read(&self) -> i64 {
        self.read
    }

    pub fn needs_commit(&self) -> bool {
        self.done != self.committed || self.is_rewound
    }

    /// The consumer has returned the record at this offset.
    pub fn read_record(&mut self, offset: i64) -> Result<(), OutOfOrder> {
        if offset < self.read {
            return Err(self.out_of_order(offset));
        }
        self.read = offset + 1;
        Ok(())
    }

    /// The consumer has come to this position, past offsets that hold no record for it, such as transaction markers.
    pub fn read_until(&mut self, position: i64) {
        self.read = self.read.max(position);
    }

    /// All records before this offset have been dealt with.
    pub fn done_until(&mut self, offset: i64) -> Result<(), OutOfOrder> {
        if !(self.done..=self.read).contains(&offset) {
            return Err(self.out_of_order(offset));
        }
        self.done = offset;
        Ok(())
    }

    /// Goes on from an offset that has a higher authority than Kafka's: the one in a sink's database.
    pub fn seek(&mut self, offset: i64) {
        self.is_rewound |= offset < self.committed;
        (self.committed, self.done, self.read) = (self.committed.min(offset), offset, offset);
    }

    /// Kafka has committed `done`.
    pub fn commit(&mut self) {
        (self.committed, self.is_rewound) = (self.done, false);
    }

    fn out_of_order(&self, offset: i64) -> OutOfOrder {
        OutOfOrder { offset, done: self.done, read: self.read }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_sequence_of_calls_breaks_the_order_and_a_refused_one_changes_nothing() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut in_kafka = random.i64(0..20);
            let mut offsets = OffsetTracker::at(in_kafka);
            for _ in 0..60 {
                let (before, offset, call) = (offsets, (offsets.done + random.i64(-4..8)).max(0), random.u8(..9));
                let mut outcome = Ok(());
                match call {
                    0 => offsets.seek(offset),
                    1 | 2 => outcome = offsets.read_record(offset),
                    3 => offsets.read_until(offset),
                    4..=6 => outcome = offsets.done_until(offset),
                    // As a runner does, it sends only the offsets that say that they need it.
                    _ if offsets.needs_commit() => {
                        in_kafka = offsets.done();
                        offsets.commit();
                    }
                    _ => {}
                }
                assert!(offsets.committed <= offsets.done && offsets.done <= offsets.read, "seed {seed}: {offsets:?}");
                assert!(outcome.is_ok() || offsets == before, "seed {seed}");
                assert!(call == 0 || offsets.done >= before.done && offsets.read >= before.read, "seed {seed}");
                assert!(
                    offsets.needs_commit() || in_kafka == offsets.done(),
                    "seed {seed}: Kafka is left at {in_kafka}"
                );
            }
        }
    }

    /// A log has gaps, where its transaction markers are. Each crash goes back to what is committed.
    #[test]
    fn across_crashes_each_record_of_a_log_is_committed_once() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let log: Vec<i64> = (0..50).filter(|_| random.u8(..4) > 0).collect();
            let (mut offsets, mut queued, mut open, mut output) =
                (OffsetTracker::at(0), Vec::new(), Vec::new(), Vec::new());
            while offsets.committed() < 50 {
                match (random.u8(..20), log.iter().find(|offset| **offset >= offsets.read())) {
                    (0, _) => {
                        (offsets, queued, open) = (OffsetTracker::at(offsets.committed()), Vec::new(), Vec::new())
                    }
                    (1..=3, _) => {
                        offsets.done_until(queued.first().copied().unwrap_or(offsets.read())).unwrap();
                        offsets.commit();
                        output.append(&mut open);
                    }
                    (4..=11, _) if !queued.is_empty() => {
                        offsets.done_until(queued[0] + 1).unwrap();
                        open.push(queued.remove(0));
                    }
                    (_, Some(&next)) => {
                        offsets.read_record(next).unwrap();
                        assert!(offsets.read_record(next).is_err() && offsets.done_until(next + 2).is_err());
                        queued.push(next);
                    }
                    (_, None) => offsets.read_until(50),
                }
            }
            assert_eq!(output, log, "seed {seed}");
        }
    }
}
