//! When a tenure commits, and how.

use std::time::{Duration, Instant};

use leat_core::app::Destination;
use leat_core::now_ms;
use leat_runtime::Task;

use super::Tenure;
use super::journaling::fingerprint;
use crate::client::offset_list;
use crate::failure::Failure;
use crate::group::PartitionProgress;

/// Under load, this is how long output waits to become visible.
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
/// Offsets alone make nothing visible, so they can wait longer.
const QUIET_COMMIT_INTERVAL: Duration = Duration::from_millis(250);
/// Longer still if a sink has stored them itself. A commit of the group's copy holds up the records behind it.
const STORED_COMMIT_INTERVAL: Duration = Duration::from_secs(1);
/// Records that are slow to process, or become very many, do not keep a transaction open for longer than this.
const LONGEST_TRANSACTION: Duration = Duration::from_millis(500);
/// After a pause, an app with nothing to do counts as working once it has run this long.
const RECOVERY: Duration = Duration::from_secs(1);

impl Tenure<'_> {
    /// Whether more work would risk the transaction's timeout. `to_come` is the bytes that a commit would add to it.
    pub fn is_transaction_full(&self, to_come: usize) -> bool {
        let (bytes, age) = self.output.writer.pending();
        bytes + to_come >= self.retry.transaction_size.limit() || age >= LONGEST_TRANSACTION
    }

    /// Output is committed once the input runs dry and its [pace](super::pace) allows, and under load at intervals.
    pub fn is_commit_due(&self, is_dry: bool) -> bool {
        let (writer, age) = (&self.output.writer, self.last_commit.elapsed());
        self.counts.read() >= self.retry.bisection.limit()
            || self.is_transaction_full(0)
            // Each refused result costs a tenure, and that should not have to find the earlier ones again.
            || writer.sends_singly && self.counts.dead() > 0
            || is_dry && self.drain.is_under_way()
            || if writer.has_records() { is_dry && self.pace.left().is_zero() || age >= COMMIT_INTERVAL } else { age >= QUIET_COMMIT_INTERVAL }
    }

    /// For a sink that stores offsets, while records keep coming.
    pub fn is_commit_of_stored_due(&self) -> bool {
        self.counts.read() >= self.retry.bisection.limit() || self.last_commit.elapsed() >= STORED_COMMIT_INTERVAL
    }

    pub fn needs_commit(&self) -> bool {
        self.output.writer.has_records() || self.partitions.needs_commit()
    }

    /// Commits the output and the `done` offsets, if anything has moved.
    pub fn commit(&mut self) -> Result<(), Failure> {
        self.commit_with(|_| false)
    }

    /// As [`commit`](Self::commit), and with some offsets that have not moved.
    pub fn commit_with(&mut self, is_also_wanted: impl Fn(&PartitionProgress) -> bool) -> Result<(), Failure> {
        self.worker.health.note_alive();
        let has_moved = self.needs_commit();
        if has_moved {
            self.commit_transaction(is_also_wanted)?;
        }
        if has_moved || self.last_commit.elapsed() > RECOVERY {
            self.retry.note_progress(&self.worker.health);
        }
        Ok(())
    }

    /// Commits every offset, moved or not, for the sake of its metadata.
    pub fn commit_all(&mut self) -> Result<(), Failure> {
        self.commit_transaction(|_| true)
    }

    /// `destination` is that of a sink which stores offsets.
    pub fn journal_start(&mut self, destination: Option<&Destination>) -> Result<(), Failure> {
        self.is_ownership_confirmed = false;
        self.journaling.write_start(&self.partitions, fingerprint(&self.worker.stage), destination)
    }

    /// Call it only when all that was processed is committed.
    pub fn journal_offsets_if_due(&mut self) -> Result<(), Failure> {
        if self.journaling.is_checkpoint_due() {
            self.confirm_ownership()?;
            self.journaling.write_checkpoint(&self.partitions)?;
        }
        Ok(())
    }

    /// Call it after the tenure's last commit.
    pub fn journal_stop(&mut self) -> Result<(), Failure> {
        self.confirm_ownership()?;
        self.journaling.write_stop(&self.partitions, self.drain.has_finished())
    }

    /// Fails unless the partitions were still this member's at some time after it wrote its start to the journal. A
    /// commit is the only way to ask Kafka that.
    pub(super) fn confirm_ownership(&mut self) -> Result<(), Failure> {
        if self.is_ownership_confirmed { Ok(()) } else { self.commit_all() }
    }

    fn commit_transaction(&mut self, is_also_wanted: impl Fn(&PartitionProgress) -> bool) -> Result<(), Failure> {
        self.journaling.write_moves(&self.partitions)?;
        let writer = &mut self.output.writer;
        let ((bytes, age), began) = (writer.pending(), Instant::now());
        let mut wanted: Vec<_> =
            self.partitions.iter().filter(|owned| owned.offsets.needs_commit() || is_also_wanted(owned)).collect();
        // Kafka checks the group's generation only when a transaction has offsets. So output that no record has caused,
        // such as a closed window, goes with an unmoved offset, or a zombie could commit it.
        if wanted.is_empty() && writer.is_transactional() {
            wanted.push(&self.partitions[0]);
        }
        let offsets = offset_list(wanted.iter().map(|PartitionProgress { partition, offsets, metadata, .. }| {
            (&*partition.topic, partition.number, offsets.done(), Some(metadata.to_json()))
        }))?;
        let confirm_topic_ids = || self.fetcher.confirm_topic_ids(&self.partitions);
        if writer.is_transactional() {
            writer.commit_if(Some((offsets, &self.assignment.generation)), confirm_topic_ids)?;
        } else {
            // The output first. A crash between the two then repeats records, and loses none.
            writer.commit_if(None, confirm_topic_ids)?;
            if offsets.count() > 0 {
                self.fetcher.member.commit(&offsets)?;
            }
        }

        if bytes > 0 && self.output.writer.is_transactional() {
            let offsets = self.partitions.iter().map(|owned| owned.offsets.done() - owned.offsets.committed()).sum();
            self.pace.note_commit(began, (self.counts.read(), offsets), bytes);
        }
        self.partitions.commit();
        self.tasks.values_mut().for_each(Task::committed);
        self.retry.bisection.committed(self.counts.read());
        self.retry.transaction_size.learn(bytes, age + began.elapsed(), true, Instant::now());
        if self.output.committed() {
            self.retry.refused_results.committed();
        }
        if let Some(notes) = &self.worker.filter_notes {
            notes.add(std::mem::take(&mut self.counts.ends), &self.partitions);
        }
        self.worker.metrics.commit(&mut self.counts, now_ms());
        (self.last_commit, self.is_ownership_confirmed) = (Instant::now(), true);
        Ok(())
    }
}
