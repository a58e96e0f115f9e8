//! A tenure is one unbroken stretch of work on one assignment, with one producer. It ends at a rebalance, a stop, or a
//! [`Failure`].
//!
//! | Module | Job |
//! |---|---|
//! | [`hanging`] | Waits until the former owner's transactions have ended everywhere |
//! | [`fetcher`] | Reads records |
//! | [`output`] | Checks and sends what they become |
//! | [`commit`] | Decides when to commit, and commits |
//! | [`pace`] | Spaces out small commits |
//! | [`diagnosis`] | Works out what a failure means for the next tenure |
//! | [`journaling`] | Keeps a copy of the offsets where Kafka does not expire them |
//! | [`skipping`] | Lets an operator give up a record that has to wait |
//! | [`drain`] | Takes what is left in the input before a stop |
//!
//! The offsets themselves belong to [`OwnedPartitions`].

mod commit;
mod diagnosis;
mod drain;
mod fetcher;
mod hanging;
mod journaling;
mod output;
mod pace;
mod skipping;
mod watchdog;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use leat_core::app::Destination;
use leat_core::{DeadLetter, Message, Position, without_values};
use leat_runtime::fused::Passage;
use leat_runtime::metrics::PendingCounts;
use leat_runtime::{Guarantee, Health, Task};

use self::drain::Drain;
use self::fetcher::Fetcher;
use self::journaling::Journaling;
pub use self::journaling::fingerprint;
use self::output::Output;
use self::pace::Pace;
pub use self::pace::TRICKLE_BYTES;
pub use self::watchdog::STALL_TIMEOUT;
use super::Worker;
use super::retry_state::RetryState;
use crate::client::member::{Assignment, Member};
use crate::dead_letter::DeadLetterKind;
use crate::failure::Failure;
use crate::group::{self, OwnedPartitions};

/// Refused results tend to come in runs, so a tenure that has found one goes on sending singly for this long.
const SEARCH_LENGTH: Duration = Duration::from_secs(5);

pub struct Tenure<'a> {
    pub worker: &'a Worker,
    pub partitions: OwnedPartitions,
    pub fetcher: Fetcher<'a>,
    /// By partition number.
    pub tasks: BTreeMap<i32, Task>,
    pub output: Output<'a>,
    /// The records in the open transaction.
    pub counts: PendingCounts,
    pub retry: &'a mut RetryState,
    pub journaling: Journaling<'a>,
    /// In a source that searches for a refused record: stands for the one batch in the open transaction.
    pub lone_suspect: Option<Position>,
    pub pace: Pace,
    assignment: &'a Assignment,
    drain: Drain,
    skipped: Vec<Position>,
    began: Instant,
    last_commit: Instant,
    /// Whether Kafka has accepted a commit since this tenure wrote its start to the journal.
    is_ownership_confirmed: bool,
}

impl<'a> Tenure<'a> {
    /// Makes this member the only one that can commit for its partitions. `group/fencing.rs` explains how.
    pub fn begin(
        worker: &'a Worker,
        member: &'a Member,
        assignment: &'a Assignment,
        retry: &'a mut RetryState,
    ) -> Result<Self, Failure> {
        let (Worker { cluster, binding, stage, .. }, assigned) = (worker, &assignment.partitions);
        let id = (binding.guarantee == Guarantee::ExactlyOnce)
            .then(|| group::transactional_id(&binding.group, &assigned[0]));
        let output = Output::open(worker, worker.prepare_topics()?, id, retry.refused_results.is_searching)?;
        if output.writer.is_transactional() {
            let any_topic = [output.topics.inputs[0].dead_letters.for_producer()];
            group::fence_former_owners(cluster, &binding.group, assigned, &any_topic)?;
        }
        // No edit hands the offsets of a source over, so it needs no place in the wiring.
        let journal =
            if binding.has_position { worker.journal.read()? } else { worker.journal.admit(&binding.place)? };
        group::check_identities(cluster, &binding.group, &output.topics, &journal)?;
        let (known, address) = ((&output.topics, &*journal), worker.address.as_deref());
        let partitions = group::starting_offsets(cluster, member, (binding, stage), known, assigned, address)?;
        let mut tenure = Self {
            fetcher: Fetcher::new(worker, member, partitions.len()),
            tasks: partitions.iter().map(|owned| (owned.partition.number, stage.task())).collect(),
            counts: PendingCounts::default(),
            journaling: Journaling::new(&worker.journal, &journal, &partitions),
            lone_suspect: None,
            pace: Pace::default(),
            drain: Drain::default(),
            skipped: skipping::skipped(&journal, &partitions),
            began: Instant::now(),
            last_commit: Instant::now(),
            is_ownership_confirmed: false,
            worker,
            partitions,
            output,
            retry,
            assignment,
        };
        tenure.wait_for_open_transactions(&journal)?;
        // Kafka refuses this commit if the group has moved on meanwhile. It also stores, in the offset metadata, which
        // transactional id the next owner has to fence.
        tenure.commit_all()?;
        Ok(tenure)
    }

    /// Starts fetching where the partitions stand. `destination` is that of a sink which stores offsets.
    pub fn open(&mut self, destination: Option<&Destination>) -> Result<(), Failure> {
        self.partitions.update_metadata(|metadata| (metadata.reset, metadata.is_doubtful) = (None, false));
        let ends = group::check_range(&self.worker.cluster, &self.partitions)?;
        self.journal_start(destination)?;
        if destination.is_some() {
            // An instance that froze before it claimed its partitions in the database, and woke after they had moved,
            // has just claimed them from their owner. The database cannot know that, so Kafka is asked before any write.
            self.confirm_ownership()?;
        }
        let merges_by_time = self.merges_by_time();
        self.fetcher.start(&mut self.partitions, ends, merges_by_time)?;
        self.began = Instant::now();
        if !self.retry.is_recovering {
            self.worker.health.clear(Health::RUNNER);
        }
        Ok(())
    }

    /// Whether the runner should make its last commit and return.
    pub fn is_over(&mut self) -> bool {
        let is_search_over = self.output.writer.sends_singly
            && !self.retry.refused_results.is_searching
            && self.began.elapsed() > SEARCH_LENGTH;
        self.fetcher.member.is_revoked()
            || self.worker.monitor.has_seen_change()
            || self.retry.is_over_dead_letter_limit()
            || is_search_over
            || self.worker.stop.is_cancelled() && self.drain.is_over(self.worker, &self.partitions)
    }

    /// Whether the group or an operator is waiting for this tenure to end, so that a long wait should be given up.
    pub fn is_interrupted(&self) -> bool {
        self.fetcher.member.is_revoked() || self.worker.stop.is_cancelled()
    }

    /// Whether records must be taken in the order of their timestamps, across partitions. That matters to state, of this
    /// app or a later one, and to an upsert, since records with no key spread a row's changes over the partitions.
    pub fn merges_by_time(&self) -> bool {
        let Self { worker, partitions, output, .. } = self;
        let is_last = worker.binding.output.is_none() && !worker.binding.routes && output.topics.state.is_none();
        let is_upsert = partitions[0].metadata.overwrites.is_some();
        let has_several = partitions.iter().filter(|owned| !owned.is_retry()).count() > 1;
        (!is_last || is_upsert) && (has_several || worker.stage.other_input().is_some())
    }

    /// Adds a dead letter to the open transaction. `index` is that of the partition which its record came from.
    pub fn write_dead_letter(
        &mut self,
        index: usize,
        letter: &DeadLetter,
        kind: &DeadLetterKind,
        passage: &Passage,
    ) -> Result<(), Failure> {
        self.counts.rejected_after(passage, Some(&letter.origin));
        let explained = self.worker.stage.explain(&letter.record, &letter.reason);
        let explained = explained.map(|reason| DeadLetter { reason, ..letter.clone() });
        let letter = explained.as_ref().unwrap_or(letter);
        self.output.send_dead_letter(self.partitions[index].input, letter, kind)?;
        // A flood shows in the metrics, and must not fill the log.
        if self.counts.dead() == 1 {
            let id = leat_core::id::of(&letter.record).filter(|_| self.worker.binding.has_position);
            let name = id.map_or_else(|| letter.origin.to_string(), |id| format!("the record {id}"));
            tracing::warn!("{name} is a dead letter: {}", without_values(&letter.reason));
        }
        self.retry.dead_letters.iter_mut().for_each(|limiter| limiter.spend(1, Instant::now()));
        Ok(())
    }
}

/// Where a fetched record is from, and the task that it is for. Every fetched record has both. If one did not, passing
/// over it would lose it.
pub fn task_for<'t>(
    tasks: &'t mut BTreeMap<i32, Task>,
    message: &Message,
) -> Result<(Position, &'t mut Task), Failure> {
    let found = message.origin.as_ref().and_then(|origin| Some((origin.clone(), tasks.get_mut(&origin.partition)?)));
    found.ok_or_else(|| Failure::Stop("a record was read that has no task; this is a fault in Leat".to_owned()))
}
