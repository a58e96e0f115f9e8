//! Keeps a writer from running far ahead of the broker.
//!
//! Workaround (librdkafka 2.16): a broker thread spins on records that are due and cannot be sent yet, and a commit
//! makes all queued records due. So the writer waits while the queue is long, and each commit finds it short.

use std::time::Duration;

pub const BATCH_BYTES: usize = 256 << 10;
/// After this long the queue may grow after all, up to the client's own limit.
const LONGEST_WAIT_MS: usize = 20;

#[derive(Default)]
pub struct QueueLimit {
    partitions: usize,
    /// Since the last look at the client's queue.
    bytes: usize,
    records: usize,
}

impl QueueLimit {
    pub fn allow_for(&mut self, partitions: i32) {
        self.partitions += partitions as usize;
    }

    /// Notes a record, and waits while the client has more than a batch for each partition. One of them is then full,
    /// and goes without a commit.
    pub fn add(&mut self, bytes: usize, unacknowledged: impl Fn() -> usize) {
        (self.bytes, self.records) = (self.bytes + bytes, self.records + 1);
        if self.bytes >= BATCH_BYTES {
            let most = (self.partitions + 1) * self.records;
            for _ in (0..LONGEST_WAIT_MS).take_while(|_| unacknowledged() > most) {
                std::thread::sleep(Duration::from_millis(1));
            }
            (self.bytes, self.records) = (0, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// How often the queue is looked at while one batch of four records is added, if it shrinks by one each time.
    fn looks(queued: usize) -> usize {
        let (mut queue_limit, left) = (QueueLimit::default(), Cell::new(queued));
        queue_limit.allow_for(2);
        (0..4).for_each(|_| queue_limit.add(BATCH_BYTES / 4, || left.replace(left.get() - 1)));
        queued - left.get()
    }

    #[test]
    fn it_waits_only_behind_a_full_batch_and_not_for_ever() {
        assert_eq!(looks(12), 1);
        assert_eq!(looks(15), 4);
        assert_eq!(looks(1000), LONGEST_WAIT_MS);
    }
}
