//! What a worker has learnt from the tenures that have failed, and so the only state that outlasts one.

use std::time::Instant;

use leat_runtime::{Backoff, Health, Rate, RateLimiter};

use super::bisection::Bisection;
use super::refused_results::RefusedResults;
use super::retention::RetentionGuard;
use super::transaction_size::TransactionSize;

#[derive(Default)]
pub struct RetryState {
    pub backoff: Backoff,
    /// How many tenures in a row were superseded before they had committed any work.
    pub fruitless_tenures: u32,
    /// How many in a row have failed on a record before they had committed any work.
    pub failed_searches: u32,
    /// The app has paused, and has yet to show that it works again.
    pub is_recovering: bool,
    /// The consumer seems to be stuck, and is to be replaced.
    pub needs_new_client: bool,
    /// For `--max-dead-letters`.
    pub dead_letters: Option<RateLimiter>,
    pub bisection: Bisection,
    pub refused_results: RefusedResults,
    pub transaction_size: TransactionSize,
    pub retention: RetentionGuard,
}

impl RetryState {
    pub fn new(max_dead_letters: Option<Rate>) -> Self {
        Self { dead_letters: max_dead_letters.map(RateLimiter::new), ..Self::default() }
    }

    pub fn note_progress(&mut self, health: &Health) {
        self.backoff.reset();
        (self.fruitless_tenures, self.failed_searches) = (0, 0);
        if std::mem::take(&mut self.is_recovering) {
            health.clear(Health::RUNNER);
        }
    }

    pub fn is_over_dead_letter_limit(&self) -> bool {
        self.dead_letters.as_ref().is_some_and(|limiter| limiter.overdrawn_until(Instant::now()).is_some())
    }
}
