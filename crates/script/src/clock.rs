//! The processor time of this thread.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// To read the clock takes a system call, which would cost as much as a short script does.
const ACCURACY: Duration = Duration::from_millis(1);

thread_local! {
    static START: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

pub fn start() {
    if START.get().is_none_or(|(read_at, _)| read_at.elapsed() > ACCURACY) {
        START.set(Some((Instant::now(), now())));
    }
}

/// Whether the thread has worked for this long since [`start`].
pub fn has_passed(limit: Duration) -> bool {
    let limit = limit + ACCURACY;
    START.get().is_some_and(|(read_at, used)| read_at.elapsed() > limit && now().saturating_sub(used) > limit)
}

fn now() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
