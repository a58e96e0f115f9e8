//! How many bytes a transaction may take. The broker aborts one that outlasts `transaction.timeout.ms`, and the same
//! records would then fail in the same way for ever. How much fits depends on quotas and the network, so it is learnt.

use std::time::{Duration, Instant};

const FIRST: usize = 256 << 10;
const LEAST: usize = 16 << 10;
const MOST: usize = 32 << 20;
/// A fifth of the default timeout.
const SLOW: Duration = Duration::from_secs(2);
/// A quota lets about ten seconds' worth through at once, and then throttles. So for `CAUTION` after a slow transaction,
/// fast ones say little, and the limit grows only once in each of Kafka's quota windows.
const CAUTION: Duration = Duration::from_secs(60);
const QUOTA_WINDOW: Duration = Duration::from_secs(12);

pub struct TransactionSize {
    limit: usize,
    /// When a large transaction was last slow, and when the limit has last changed.
    caution: Option<(Instant, Instant)>,
}

impl Default for TransactionSize {
    fn default() -> Self {
        Self { limit: FIRST, caution: None }
    }
}

impl TransactionSize {
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// A transaction of this size has committed, or has failed, so long after its first record.
    pub fn learn(&mut self, bytes: usize, took: Duration, has_committed: bool, now: Instant) {
        let is_large = bytes >= self.limit / 4;
        if took > SLOW && bytes > LEAST {
            let fitting = (bytes as f64 * SLOW.div_duration_f64(took)) as usize;
            // Of one that failed, only a part was written in that time.
            let limit = (if has_committed { fitting } else { fitting / 2 }).clamp(LEAST, self.limit);
            if limit <= self.limit / 2 {
                tracing::warn!(
                    "Kafka took {took:.1?} over {} KiB, as it does when it is throttling this client by a quota or is \
                     overloaded; transactions are kept to {} KiB for now",
                    bytes >> 10,
                    limit >> 10
                );
            }
            (self.limit, self.caution) = (limit, is_large.then_some((now, now)).or(self.caution));
        } else if has_committed && took < SLOW / 4 && is_large {
            if self.caution.is_some_and(|(slow, changed)| now - slow < CAUTION && now - changed < QUOTA_WINDOW) {
                return;
            }
            self.limit = (self.limit + self.limit / 4).min(MOST);
            self.caution = self.caution.map(|(slow, _)| (slow, now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_any_steady_rate_transactions_come_to_fit_and_stay_so() {
        let (timeout, mut random) = (Duration::from_secs(10), fastrand::Rng::with_seed(1));
        for _ in 0..200 {
            let mut size = TransactionSize { limit: random.usize(LEAST..=MOST), caution: None };
            let (rate, mut now) = (2f64.powf(13.0 + 17.0 * random.f64()), Instant::now());
            let failures = (0..100).filter(|_| {
                let took = Duration::from_secs_f64(size.limit() as f64 / rate);
                now += took;
                size.learn(size.limit(), took.min(timeout), took < timeout, now);
                took >= timeout
            });
            assert!(failures.last().is_none_or(|last| last < 3), "{rate} bytes a second");
            let took = Duration::from_secs_f64(size.limit() as f64 / rate);
            assert!(size.limit() == MOST || (SLOW / 4..SLOW.mul_f64(1.01)).contains(&took), "{took:?} at {rate}");
        }
    }

    #[test]
    fn the_burst_that_a_quota_allows_does_not_undo_what_its_throttling_has_taught() {
        let (mut size, began) = (TransactionSize::default(), Instant::now());
        size.learn(FIRST, Duration::from_secs(8), true, began);
        let mut limit_after_burst = |at: Duration| {
            (0..50).for_each(|_| size.learn(size.limit(), Duration::from_millis(20), true, began + at));
            size.limit()
        };
        assert_eq!(limit_after_burst(Duration::from_secs(1)), 64 << 10);
        assert_eq!(limit_after_burst(QUOTA_WINDOW), 80 << 10);
        assert_eq!(limit_after_burst(CAUTION), MOST);
    }

    #[test]
    fn an_outage_under_a_trickle_changes_nothing() {
        let mut size = TransactionSize::default();
        size.learn(500, Duration::from_secs(20), false, Instant::now());
        size.learn(500, Duration::from_millis(5), true, Instant::now());
        assert_eq!(size.limit(), FIRST);
    }
}
