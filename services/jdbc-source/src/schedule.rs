use std::time::Duration;

use tokio::time::Instant;

/// The runner wants an answer this often, however long the pause between polls is.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// When the database is next asked.
pub struct Schedule(Instant);

impl Schedule {
    pub fn now() -> Self {
        Self(Instant::now())
    }

    pub fn after(delay: Duration) -> Self {
        Self(Instant::now() + delay)
    }

    /// Waits for the time, or for a part of it.
    pub async fn is_due(&self) -> bool {
        if Instant::now() < self.0 {
            tokio::time::sleep_until(self.0.min(Instant::now() + LONGEST_WAIT)).await;
        }
        Instant::now() >= self.0
    }
}
