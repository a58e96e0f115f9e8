//! `--rate-limit`. Calls are spread evenly, as a service may count them over a shorter time than it says.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use leat_runtime::Rate;
use tokio::time::Instant;

/// When each app of this process made its last call. Under `--concurrency` its workers are built one by one.
static LAST_CALLS: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Option<Instant>>>>> = Mutex::new(BTreeMap::new());

pub struct Pace {
    interval: Duration,
    last_call: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl Pace {
    pub fn new(group: &str, rate: Rate) -> Self {
        let mut all = LAST_CALLS.lock().unwrap_or_else(PoisonError::into_inner);
        Self { interval: rate.interval(), last_call: all.entry(group.to_owned()).or_default().clone() }
    }

    /// Calls get their turns in the order in which they came.
    pub async fn wait(&self) {
        // The timer wakes up to a millisecond late, which would cap the rate if it added up.
        const LATENESS: Duration = Duration::from_millis(2);
        let mut last_call = self.last_call.lock().await;
        let due = last_call.map_or_else(Instant::now, |last| last + self.interval);
        if due > Instant::now() {
            tokio::time::sleep_until(due).await;
        }
        *last_call = Some(if due.elapsed() > LATENESS { Instant::now() } else { due });
    }

    /// How many calls it allows in this time, and at least one.
    pub fn calls_in(&self, time: Duration) -> usize {
        (time.div_duration_f64(self.interval) as usize).max(1)
    }
}
