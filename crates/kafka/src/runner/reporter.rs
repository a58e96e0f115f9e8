//! Writes this instance's readiness and rates to the stream's journal, from a thread of its own.
//!
//! No promise rests on these reports. So one that cannot be written is only tried again, and holds nothing up.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use leat_core::{Rejection, now_ms};
use leat_runtime::lifecycle::Hold;
use leat_runtime::{Health, metrics};
use leat_topology::StreamApp;
use tokio::sync::oneshot;

use crate::failure::Failure;
use crate::stream::{InstanceReport, Journal, JournalEntry};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// Between two reports that differ in more than their rates. A reason may count the progress of a restore.
const CHANGE_INTERVAL: Duration = Duration::from_secs(2);
const BUSY_INTERVAL: Duration = Duration::from_secs(5);
const IDLE_INTERVAL: Duration = Duration::from_secs(20);
/// An instance counts as gone once it has been silent for so long.
const LIFE: Duration = Duration::from_secs(45);
/// What an app that is stopping spends on its last report.
const LAST_CHANCE: Duration = Duration::from_secs(1);
/// How long the last report of another app is left, for a person to see why that has ended.
const KEPT_MS: i64 = 7 * 24 * 3600 * 1000;

pub struct Reporter {
    /// Takes the reason if the app has failed.
    end: mpsc::Sender<Option<String>>,
    has_ended: oneshot::Receiver<()>,
}

struct Reporting {
    journal: Arc<Journal>,
    healths: Arc<[Health]>,
    hold: Option<Arc<Hold>>,
    id: String,
    /// The last that was tried, with when that was, and the records in and out until then.
    last: InstanceReport,
    tried: Instant,
    counts: [u64; 2],
    has_written: bool,
}

impl Reporter {
    pub fn start(journal: Arc<Journal>, place: StreamApp, healths: Arc<[Health]>, hold: Option<Arc<Hold>>) -> Self {
        let ((end, ending), (ended, has_ended)) = (mpsc::channel(), oneshot::channel());
        if !journal.stream.is_empty() {
            let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
            let (id, last) =
                (format!("{:016x}", fastrand::u64(..)), InstanceReport { place, host, ..Default::default() });
            let (tried, counts) = (Instant::now(), [0; 2]);
            let mut reporting = Reporting { journal, healths, hold, id, last, tried, counts, has_written: false };
            std::thread::spawn(move || {
                reporting.run(&ending);
                let _ = ended.send(());
            });
        }
        Self { end, has_ended }
    }

    /// Takes the report back or, after a failure, leaves one that says why.
    pub async fn finish(self, failure: Option<String>) {
        let _ = self.end.send(failure);
        let _ = tokio::time::timeout(LAST_CHANCE, self.has_ended).await;
    }
}

impl Reporting {
    fn run(&mut self, ending: &mpsc::Receiver<Option<String>>) {
        let mut wait = LOOK_INTERVAL;
        let failure = loop {
            match ending.recv_timeout(wait) {
                Err(RecvTimeoutError::Timeout) => wait = self.report_if_due().map_or(IDLE_INTERVAL, |()| LOOK_INTERVAL),
                ended => break ended.unwrap_or_default(),
            }
        };
        let _ = match failure {
            Some(reason) => {
                let (reason, at) = (Some(shown(&reason)), now_ms());
                self.last = InstanceReport { reason, has_failed: true, at, until: at, ..self.last.clone() };
                self.write()
            }
            None => self.journal.write(self.has_written.then(|| JournalEntry::report(&self.id, None))),
        };
    }

    fn report_if_due(&mut self) -> Result<(), Failure> {
        let Some(status) = metrics::status(&self.healths).apps.pop() else { return Ok(()) };
        let (reason, counts) = (status.reason.as_deref().map(shown), [status.records_read(), status.records_out]);
        let has_changed = (&reason, status.partitions) != (&self.last.reason, self.last.partitions);
        let (was_idle, is_idle) = (self.last.rate_in + self.last.rate_out == 0.0, counts == self.counts);
        let interval = match self.has_written {
            false if self.last.at == 0 => Duration::ZERO,
            false => CHANGE_INTERVAL,
            true if has_changed || was_idle && !is_idle => CHANGE_INTERVAL,
            true if was_idle => IDLE_INTERVAL,
            true => BUSY_INTERVAL,
        };
        if self.tried.elapsed() < interval {
            return Ok(());
        }
        // After a silence, all that is counted has come since the last look or the one before.
        let period = if was_idle { self.tried.elapsed().min(CHANGE_INTERVAL) } else { self.tried.elapsed() };
        let [rate_in, rate_out] = [0, 1].map(|at| (counts[at] - self.counts[at]) as f64 / period.as_secs_f64());
        let (at, partitions) = (now_ms(), status.partitions);
        let until = at + LIFE.as_millis() as i64;
        self.last = InstanceReport { reason, rate_in, rate_out, partitions, at, until, ..self.last.clone() };
        (self.tried, self.counts) = (Instant::now(), counts);
        self.write()
    }

    fn write(&mut self) -> Result<(), Failure> {
        // A held instance must change nothing, since its update may yet be called off.
        if self.hold.as_ref().is_some_and(|hold| !hold.is_released()) {
            return Ok(());
        }
        let mut entries = vec![JournalEntry::report(&self.id, Some(&self.last))];
        if !self.has_written {
            let contents = self.journal.read()?;
            if contents.end == 0 {
                return Ok(());
            }
            // Instances that were killed, or have failed, leave their reports to the next that starts.
            let outdated = contents.reports().filter(|(id, report)| {
                let is_own = report.place.name == self.last.place.name;
                *id != self.id && !report.is_live(self.last.at) && (is_own || report.at < self.last.at - KEPT_MS)
            });
            entries.extend(outdated.map(|(id, _)| JournalEntry::report(id, None)));
        }
        self.journal.write(entries).map(|()| self.has_written = true)
    }
}

/// As the reason of a dead letter: with no secret, and short.
fn shown(reason: &str) -> String {
    Rejection::new(reason).reason
}
