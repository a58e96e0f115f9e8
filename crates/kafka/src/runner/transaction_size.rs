//! How many bytes a transaction may take. The broker aborts one that outlasts `transaction.timeout.ms`, and the same
//! records would then fail in the same way for ever. How much fits depends on quotas and the network, so it is learnt.

use std::time::Duration;

const FIRST: usize = 256 << 10;
const LEAST: usize = 16 << 10;
const MOST: usize = 32 << 20;
/// A fifth of the default timeout.
const SLOW: Duration = Duration::from_secs(2);

pub struct TransactionSize(usize);

impl Default for TransactionSize {
    fn default() -> Self {
        Self(FIRST)
    }
}

impl TransactionSize {
    pub fn limit(&self) -> usize {
        self.0
    }

    /// A transaction of this size has committed, or has failed, so long after its first record.
    pub fn learn(&mut self, bytes: usize, took: Duration, has_committed: bool) {
        if took > SLOW && bytes > LEAST {
            let fitting = (bytes as f64 * SLOW.div_duration_f64(took)) as usize;
            // Of one that failed, only a part was written in that time.
            let limit = (if has_committed { fitting } else { fitting / 2 }).clamp(LEAST, self.0);
            if limit <= self.0 / 2 {
                tracing::warn!(
                    "Kafka took {took:.1?} over {} KiB, as it does when it is throttling this client by a quota or is \
                     overloaded; transactions are kept to {} KiB for now",
                    bytes >> 10,
                    limit >> 10
                );
            }
            self.0 = limit;
        } else if has_committed && took < SLOW / 4 && bytes >= self.0 / 4 {
            // Slowly, because a quota lets about ten seconds' worth through before it throttles.
            self.0 = (self.0 + self.0 / 4).min(MOST);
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
            let (mut size, rate) = (TransactionSize(random.usize(LEAST..=MOST)), 2f64.powf(13.0 + 17.0 * random.f64()));
            let failures = (0..100).filter(|_| {
                let took = Duration::from_secs_f64(size.limit() as f64 / rate);
                size.learn(size.limit(), took.min(timeout), took < timeout);
                took >= timeout
            });
            assert!(failures.last().is_none_or(|last| last < 3), "{rate} bytes a second");
            let took = Duration::from_secs_f64(size.limit() as f64 / rate);
            assert!(size.limit() == MOST || (SLOW / 4..SLOW.mul_f64(1.01)).contains(&took), "{took:?} at {rate}");
        }
    }

    #[test]
    fn an_outage_under_a_trickle_changes_nothing() {
        let mut size = TransactionSize::default();
        size.learn(500, Duration::from_secs(20), false);
        size.learn(500, Duration::from_millis(5), true);
        assert_eq!(size.limit(), FIRST);
    }
}
