use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use tokio::sync::watch;

use crate::ProcessSettings;

/// Whether an app can do its work and, if not, why. Changes are logged, so a long outage is one line.
#[derive(Clone)]
pub struct Health(Arc<Shared>);

struct Shared {
    label: String,
    /// The labels of its fused steps, which are ready when it is.
    steps: Vec<String>,
    /// Each part of the app that has a reason not to be ready. Parts report independently.
    reasons: watch::Sender<BTreeMap<&'static str, String>>,
    born: Instant,
    /// Seconds after `born`; negative for an app with no loop to watch.
    last_beat: AtomicI64,
}

impl Health {
    /// The part that every app has. It starts out not ready.
    pub const RUNNER: &str = "runner";
    /// Far longer than any single call that a runner makes.
    const STALL_SECONDS: i64 = 180;

    pub fn new(ProcessSettings { label, steps, .. }: &ProcessSettings) -> Self {
        let reasons = watch::Sender::new([(Self::RUNNER, "starting".to_owned())].into());
        let (label, steps) = (label.clone(), steps.clone());
        Self(Arc::new(Shared { label, steps, reasons, born: Instant::now(), last_beat: AtomicI64::new(-1) }))
    }

    pub fn not_ready(&self, part: &'static str, reason: &str) {
        if self.set(part, reason) {
            tracing::warn!(app = self.0.label, "paused: {reason}");
        }
    }

    pub fn clear(&self, part: &'static str) {
        let mut was = None;
        self.0.reasons.send_if_modified(|reasons| {
            was = reasons.remove(part).filter(|_| reasons.is_empty());
            was.is_some()
        });
        if was.is_some_and(|reason| reason != "starting") {
            tracing::info!(app = self.0.label, "working again");
        }
    }

    /// Work that comes before readiness, and is no fault.
    pub fn busy(&self, part: &'static str, progress: &str) {
        if self.set(part, progress) {
            tracing::info!(app = self.0.label, "{progress}");
        }
    }

    pub fn draining(&self) {
        self.set("lifecycle", "stopping");
    }

    pub fn readiness(&self) -> Result<(), String> {
        self.reason().map_or(Ok(()), |reason| Err(format!("{}: {reason}", self.0.label)))
    }

    /// Why it is not ready.
    pub fn reason(&self) -> Option<String> {
        self.0.reasons.borrow().values().next().cloned()
    }

    pub async fn until_ready(&self) {
        // The sender lives in `self`, so the channel cannot close.
        let _ = self.0.reasons.subscribe().wait_for(BTreeMap::is_empty).await;
    }

    /// The runner's loop has come round.
    pub fn note_alive(&self) {
        self.0.last_beat.store(self.age(), Ordering::Relaxed);
    }

    /// An outage is no reason to restart an app. A loop that has stopped turning is.
    pub fn liveness(&self) -> Result<(), String> {
        let last_beat = self.0.last_beat.load(Ordering::Relaxed);
        match self.age() - last_beat {
            silence if last_beat >= 0 && silence > Self::STALL_SECONDS => {
                Err(format!("{}: stalled for {silence} s", self.0.label))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn label(&self) -> &str {
        &self.0.label
    }

    pub(crate) fn steps(&self) -> &[String] {
        &self.0.steps
    }

    fn age(&self) -> i64 {
        self.0.born.elapsed().as_secs() as i64
    }

    fn set(&self, part: &'static str, reason: &str) -> bool {
        let reason = &*leat_core::secret::conceal_in_message(reason);
        self.0.reasons.send_if_modified(|reasons| reasons.insert(part, reason.to_owned()).as_deref() != Some(reason))
    }
}
