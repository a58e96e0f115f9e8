//! Spaces out the transactions of a processor whose records come in a trickle.
//!
//! A transaction costs the broker as much as thousands of records do. And one that begins while the broker is still
//! ending the last is turned away, after which the client waits 20 ms. So a record that follows a commit closely waits a
//! moment for others. One that comes after a silence does not.

use std::time::{Duration, Instant};

/// From the start of one commit to the next, after one of [`FEW_RECORDS`] or more.
const SHORT: Duration = Duration::from_millis(25);
/// After one of fewer, unless they had come in transactions, and so have waited once already.
const LONG: Duration = Duration::from_millis(60);
const FEW_RECORDS: usize = 16;
/// With more than this in a transaction or a batch, the consumer's queue might fill up during a rest.
pub const TRICKLE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Default)]
pub struct Pace {
    last_began: Option<Instant>,
    gap: Duration,
    is_trickle: bool,
}

impl Pace {
    /// A transaction had so many input records and output bytes, and its commit `began` then. It moved the offsets by
    /// `offsets`, which is more than the records if there were transaction markers among them.
    pub fn note_commit(&mut self, began: Instant, (records, offsets): (usize, i64), bytes: usize) {
        // The second of two is free, as a lone record needs two to pass a repartition topic.
        let follows_closely = self.last_began.replace(began).is_some_and(|last| began - last < 2 * LONG);
        self.is_trickle = bytes < TRICKLE_BYTES;
        self.gap = match follows_closely {
            false => Duration::ZERO,
            true if self.is_trickle && records < FEW_RECORDS && offsets <= records as i64 => LONG,
            true => SHORT,
        };
    }

    /// Until the next commit.
    pub fn left(self) -> Duration {
        self.last_began.map_or(Duration::ZERO, |began| self.gap.saturating_sub(began.elapsed()))
    }

    /// How long to leave records unread. Each partition that is written by itself is added to the transaction with a
    /// request of its own, while those that are written together share one.
    pub fn rest(self) -> Duration {
        if self.is_trickle { self.left() } else { Duration::ZERO }
    }
}
