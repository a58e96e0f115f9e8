//! Keeps a copy of a tenure's offsets in the stream's journal. Kafka forgets a group's offsets a week after its app
//! stops, and the app would then read everything again.
//!
//! The journal is outside the tenure's transactions, so only the order of writes keeps it true. A partition is marked as
//! `Moving` before a commit moves it. Its exact offset is written only after a commit, which has shown that this member
//! owned it. Nothing fences a write here, so a zombie can still add an old offset. But each entry has the number of its
//! tenure, and only the highest counts.
//!
//! What remains is that after a crash the journal has only a lower bound. If Kafka then forgets the
//! offsets too, the app stops and an operator decides.

use std::time::{Duration, Instant};

use leat_core::app::Destination;
use leat_core::now_ms;
use leat_runtime::Stage;

use crate::failure::Failure;
use crate::group::PartitionProgress;
use crate::stream::{Activity, Journal, JournalContents, JournalEntry, ProgressEntry, SinkProgress};

/// After a crash, the journal is at most this far behind. It costs two small records for each partition that moves.
const INTERVAL: Duration = Duration::from_secs(30);
const FIRST_INTERVAL: Duration = Duration::from_secs(1);

pub struct Journaling<'a> {
    journal: &'a Journal,
    epoch: u64,
    tenure: i64,
    /// What the journal has for each of the tenure's partitions.
    entries: Vec<Option<ProgressEntry>>,
    /// Deletes what former owners have written, once this tenure's own entries are there.
    tombstones: Vec<JournalEntry>,
    next_checkpoint: Instant,
}

impl<'a> Journaling<'a> {
    pub(super) fn new(journal: &'a Journal, contents: &JournalContents, partitions: &[PartitionProgress]) -> Self {
        let entry_of = |PartitionProgress { partition, .. }: &PartitionProgress| {
            contents.progress(&partition.group, &partition.topic, partition.number).cloned()
        };
        let (entries, next_checkpoint) = (partitions.iter().map(entry_of).collect(), Instant::now() + FIRST_INTERVAL);
        let outdated = |PartitionProgress { partition, .. }: &PartitionProgress| {
            contents.outdated_progress(&partition.group, &partition.topic, partition.number, contents.end)
        };
        let tombstones = partitions.iter().flat_map(outdated).collect();
        Self { journal, epoch: contents.wiring.epoch, tenure: contents.end, entries, tombstones, next_checkpoint }
    }

    /// Until the tenure is open, this is what the partition's former owner has written.
    pub fn entry(&self, index: usize) -> Option<&ProgressEntry> {
        self.entries[index].as_ref()
    }

    pub(super) fn write_start(
        &mut self,
        partitions: &[PartitionProgress],
        fingerprint: Option<String>,
        destination: Option<&Destination>,
    ) -> Result<(), Failure> {
        let (now, mut elsewhere) = (now_ms(), Vec::new());
        for (owned, entry) in partitions.iter().zip(&mut self.entries) {
            let PartitionProgress { partition, metadata, offsets, passed_over, .. } = owned;
            // A sink's database may have put it back since.
            let moved = (passed_over.start, passed_over.end.min(offsets.committed()));
            let unread = ProgressEntry::unread_after(entry.as_ref(), &partition.topic_id, moved);
            let sink =
                destination.map(|it| SinkProgress::continued(entry.take(), it.clone(), offsets.committed(), now));
            elsewhere.extend(sink.iter().flat_map(|sink| sink.moves_since(now, &partition.topic, partition.number)));
            *entry = Some(ProgressEntry {
                epoch: self.epoch,
                tenure: self.tenure,
                topic_id: partition.topic_id.to_string(),
                offset: offsets.committed(),
                activity: Activity::Moving,
                metadata: metadata.clone(),
                fingerprint: fingerprint.clone(),
                sink,
                unread,
                follows_crash: false,
            });
        }
        self.write(partitions, Activity::Moving, |_, _| true)?;
        self.journal.write(std::mem::take(&mut self.tombstones))?;
        elsewhere.iter().for_each(|line| tracing::warn!("{line}"));
        Ok(())
    }

    /// Call it before each commit.
    pub(super) fn write_moves(&mut self, partitions: &[PartitionProgress]) -> Result<(), Failure> {
        self.write(partitions, Activity::Moving, |owned, entry| owned.offsets.needs_commit() && !is_moving(entry))
    }

    pub(super) fn is_checkpoint_due(&self) -> bool {
        Instant::now() >= self.next_checkpoint && self.entries.iter().flatten().any(is_moving)
    }

    pub(super) fn write_checkpoint(&mut self, partitions: &[PartitionProgress]) -> Result<(), Failure> {
        self.next_checkpoint = Instant::now() + INTERVAL;
        self.write(partitions, Activity::Resting, |_, entry| is_moving(entry))
    }

    pub(super) fn write_stop(&mut self, partitions: &[PartitionProgress], has_drained: bool) -> Result<(), Failure> {
        self.write(partitions, if has_drained { Activity::Drained } else { Activity::Stopped }, |_, _| true)
    }

    fn write(
        &mut self,
        partitions: &[PartitionProgress],
        activity: Activity,
        is_meant: impl Fn(&PartitionProgress, &ProgressEntry) -> bool,
    ) -> Result<(), Failure> {
        self.journal.write(partitions.iter().zip(&mut self.entries).filter_map(|(owned, entry)| {
            let (partition, entry) = (&owned.partition, entry.as_mut().filter(|entry| is_meant(owned, entry))?);
            (entry.offset, entry.activity) = (owned.offsets.committed(), activity);
            Some(JournalEntry::progress(&partition.group, &partition.topic, partition.number, entry))
        }))
    }
}

fn is_moving(entry: &ProgressEntry) -> bool {
    entry.activity == Activity::Moving
}

/// Stands for the options that give an app's state its meaning. It is a digest, since they may hold a secret.
pub fn fingerprint(stage: &Stage) -> Option<String> {
    let digest = openssl::sha::sha256(stage.stateful()?.fingerprint.as_bytes());
    digest.first_chunk().map(|start| format!("{:08x}", u32::from_be_bytes(*start)))
}
