use std::time::Duration;

/// Waits that double, with jitter so that instances do not all come back at once.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(100);
    const LONGEST: Duration = Duration::from_secs(5);

    pub fn next_wait(&mut self) -> Duration {
        let wait = Self::FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(Self::LONGEST);
        self.failures = self.failures.saturating_add(1);
        wait.mul_f64(0.75 + fastrand::f64() / 4.0)
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}
