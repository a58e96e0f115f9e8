//! What a tenure writes to the stream's journal, so that the group's offsets can be known after Kafka has forgotten them.
//!
//! The journal is outside the tenure's transactions, so order keeps it true. `Moving` is written before a commit that
//! moves a partition, and an exact offset only after a commit, which has proved that this member still owned it.

use std::time::{Duration, Instant};

use leat_core::app::Destination;
use leat_core::now_ms;
use leat_runtime::Stage;

use super::tenure::Tenure;
use crate::failure::Failure;
use crate::group::Lane;
use crate::stream::{Activity, Contents, Entry, Progress, SinkProgress};

/// After a crash, the journal is at most this far behind. It costs two small records for each partition that moves.
const INTERVAL: Duration = Duration::from_secs(30);
const FIRST_INTERVAL: Duration = Duration::from_secs(1);

pub struct Journaling {
    epoch: u64,
    tenure: i64,
    /// Whether a commit has followed the tenure's first record in the journal.
    pub is_proved: bool,
    next_rest: Instant,
}

impl Journaling {
    pub fn new(journal: &Contents) -> Self {
        let next_rest = Instant::now() + FIRST_INTERVAL;
        Self { epoch: journal.wiring.epoch, tenure: journal.end, is_proved: false, next_rest }
    }
}

impl Tenure<'_> {
    /// `destination` is that of a sink which stores offsets.
    pub fn journal_start(&mut self, destination: Option<&Destination>) -> Result<(), Failure> {
        let (Journaling { epoch, tenure, .. }, fingerprint) = (&self.journaling, fingerprint(&self.app.stage));
        let (now, mut elsewhere) = (now_ms(), Vec::new());
        for lane in &mut self.lanes {
            let before = lane.progress.take();
            let sink = destination.map(|it| SinkProgress::continued(before, it.clone(), lane.committed, now));
            let moves =
                sink.iter().flat_map(|sink| sink.moves_since(now, &lane.partition.topic, lane.partition.number));
            elsewhere.extend(moves);
            lane.progress = Some(Progress {
                epoch: *epoch,
                tenure: *tenure,
                topic_id: lane.partition.topic_id.to_string(),
                offset: lane.committed,
                activity: Activity::Moving,
                bookmark: lane.bookmark.clone(),
                fingerprint: fingerprint.clone(),
                sink,
            });
        }
        self.journaling.is_proved = false;
        self.write_journal(Activity::Moving, |_| true)?;
        elsewhere.iter().for_each(|line| tracing::warn!("{line}"));
        Ok(())
    }

    /// Call it before a commit.
    pub fn journal_moves(&mut self) -> Result<(), Failure> {
        self.write_journal(Activity::Moving, |lane| lane.done != lane.committed && !is_moving(lane))
    }

    /// Call it only when all that was processed is committed.
    pub fn journal_rest_if_due(&mut self) -> Result<(), Failure> {
        if Instant::now() < self.journaling.next_rest || !self.lanes.iter().any(is_moving) {
            return Ok(());
        }
        self.journaling.next_rest = Instant::now() + INTERVAL;
        self.prove_ownership()?;
        self.write_journal(Activity::Resting, is_moving)
    }

    /// Call it after the tenure's last commit.
    pub fn journal_stop(&mut self) -> Result<(), Failure> {
        self.prove_ownership()?;
        self.write_journal(if self.drain.has_finished() { Activity::Drained } else { Activity::Stopped }, |_| true)
    }

    pub fn prove_ownership(&mut self) -> Result<(), Failure> {
        if self.journaling.is_proved { Ok(()) } else { self.commit_all() }
    }

    fn write_journal(&mut self, activity: Activity, is_meant: impl Fn(&Lane) -> bool) -> Result<(), Failure> {
        let entries = self.lanes.iter_mut().filter(|lane| is_meant(lane)).filter_map(|lane| {
            let (partition, progress) = (&lane.partition, lane.progress.as_mut()?);
            (progress.offset, progress.activity) = (lane.committed, activity);
            Some(Entry::progress(&partition.group, &partition.topic, partition.number, progress))
        });
        self.app.journal.write(entries)
    }
}

fn is_moving(lane: &Lane) -> bool {
    lane.progress.as_ref().is_none_or(|progress| progress.activity == Activity::Moving)
}

/// A digest, since the options themselves may hold a secret.
pub fn fingerprint(stage: &Stage) -> Option<String> {
    let digest = openssl::sha::sha256(stage.stateful()?.fingerprint.as_bytes());
    digest.first_chunk().map(|start| format!("{:08x}", u32::from_be_bytes(*start)))
}
