//! When a process that has ended is started again, for `leat run` and `leat server` alike.

use std::time::{Duration, Instant};

use leat_runtime::Backoff;

/// The first restart is at once. One that keeps crashing waits longer each time, so that it does not flood its log or
/// keep its group rebalancing.
pub struct RestartSchedule {
    backoff: Backoff,
    not_before: Instant,
}

impl Default for RestartSchedule {
    fn default() -> Self {
        Self { backoff: Backoff::default(), not_before: Instant::now() }
    }
}

impl RestartSchedule {
    /// A process that has run this long is no longer taken to be crashing.
    pub const STEADY: Duration = Duration::from_secs(10);

    /// `Ok` means that the caller is to restart the process now. The error is how long it has yet to wait.
    pub fn try_restart(&mut self, now: Instant) -> Result<(), Duration> {
        let overdue = now.checked_duration_since(self.not_before).ok_or_else(|| self.not_before - now)?;
        if overdue > Self::STEADY {
            self.backoff.reset();
        }
        self.not_before = now + self.backoff.next_wait();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_while_a_process_keeps_crashing_and_start_over_once_it_has_run() {
        let (mut schedule, mut now) = (RestartSchedule::default(), Instant::now());
        let mut crash_after = |running: Duration| {
            now += running;
            let wait = schedule.try_restart(now).err().unwrap_or_default();
            now += wait;
            assert!(wait.is_zero() || schedule.try_restart(now).is_ok());
            wait
        };
        let waits = [0, 0, 0, 0, 20, 0].map(|seconds| crash_after(Duration::from_secs(seconds)));
        assert!(waits[..4].is_sorted() && waits[3] >= 3 * waits[1] && !waits[1].is_zero(), "{waits:?}");
        assert!(waits[0].is_zero() && waits[4].is_zero() && waits[5] < waits[2], "{waits:?}");
    }
}
