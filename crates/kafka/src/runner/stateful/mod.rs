//! Runs a stateful app: the processor's loop, with stores that are restored before it and committed with it.
//!
//! A store and Kafka cannot commit together. So changes stay in a buffer, go to the changelog in the same transaction as
//! the output and offsets, and reach the store only after that has committed. A crash in between leaves the store behind
//! its changelog, which the next restore makes up for. It is never ahead, so it never has to be wiped after a crash.

mod directory;
mod end_offsets;
mod global;
mod input_time;
mod leases;
mod purge;
mod restore;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_core::app::{CaughtUp, Checkpoint, InputKind, Stateful};
use leat_core::{Message, Record, now_ms};
use leat_runtime::Task;

pub use self::directory::{OwnerDirectory, own_address};
use self::end_offsets::EndOffsetPoller;
use self::global::GlobalTable;
use self::input_time::{InputTimes, PendingInputTimes};
use self::leases::Lease;
pub use self::leases::StoreLeases;
use super::merge::{LookupTable, Merge};
use super::processor::{self, LoopHooks};
use super::tenure::Tenure;
use super::{TICK, Worker, blocking, reader};
use crate::client::ProducerRecord;
use crate::failpoint::{self, Point};
use crate::failure::Failure;
use crate::topics::{StateTopics, Topic};

pub async fn run(worker: Arc<Worker>, leases: Arc<StoreLeases>) -> Result<(), Failure> {
    let poller = EndOffsetPoller::start(worker.clone());
    purge::start(worker.clone());
    let work = move |tenure: &mut Tenure<'_>| {
        let (Some(declared), Some(topics)) = (tenure.worker.stage.stateful(), tenure.output.topics.state.clone())
        else {
            return processor::work(tenure);
        };
        let lease = leases.lease(owned_numbers(tenure, &topics.feeding)?)?;
        let mut state = TenureState::restore(tenure, declared, topics, &lease, &poller)?;
        processor::work_with(tenure, &mut state)
    };
    blocking(&worker, move |worker| reader::run(worker, None, work)).await
}

struct TenureState<'a> {
    changelog: Topic,
    /// For each partition whose state is here. Any other task only re-keys, and has nothing to keep.
    checkpoints: BTreeMap<i32, Checkpoint>,
    global: Option<GlobalTable>,
    input_times: PendingInputTimes,
    poller: &'a EndOffsetPoller,
    began_ms: i64,
    buffer_budget: usize,
}

impl<'a> TenureState<'a> {
    fn restore(
        tenure: &mut Tenure<'_>,
        declared: &Stateful,
        topics: StateTopics,
        lease: &Lease<'_>,
        poller: &'a EndOffsetPoller,
    ) -> Result<Self, Failure> {
        let StateTopics { changelog, global_table, .. } = topics;
        let mut stores = BTreeMap::new();
        for &number in &lease.numbers {
            let store = declared.storage.on_disk(&number.to_string(), changelog.room());
            stores.insert(number, store?);
        }
        let checkpoints = restore::from_changelog(tenure, &changelog, &mut stores)?;
        let mut global =
            global_table.map(|topic| GlobalTable::load(tenure, declared, topic, &changelog)).transpose()?;
        for (number, task) in &mut tenure.tasks {
            let committed = stores.get(number).map(|store| store.committed());
            let store = stores.remove(number).unwrap_or_else(|| declared.storage.in_memory());
            let view = global.as_mut().and_then(GlobalTable::view);
            *task = tenure.worker.stage.task_with_store(store, view)?;
            committed.into_iter().for_each(|committed| lease.publish(*number, committed));
        }
        poller.watch(&tenure.output.topics);
        let input_times = PendingInputTimes::default();
        let buffer_budget = declared.storage.buffer_budget() / tenure.worker.settings.concurrency;
        Ok(Self { changelog, checkpoints, global, input_times, poller, began_ms: now_ms(), buffer_budget })
    }

    /// Sends a task's changes to the changelog, and returns whether it had any.
    fn send_changes(&self, tenure: &mut Tenure<'_>, number: i32) -> Result<bool, Failure> {
        let Some(store) = tenure.tasks.get_mut(&number).and_then(Task::store) else { return Ok(false) };
        let changes = store.changes()?;
        let (count, timestamp) = (changes.len(), Some(now_ms()));
        let mut change =
            ProducerRecord { topic: self.changelog.name.clone(), partition: Some(number), record: Record::default() };
        for ((key, value), sent) in changes.into_iter().zip(1..) {
            change.record = Record { key: Some(key), value, timestamp, ..Record::default() };
            if sent == count {
                tenure.output.writer.send_tracked(&change)
            } else {
                tenure.output.writer.send(&change)
            }?;
        }
        Ok(count > 0)
    }

    /// A task is only known to have been caught up at some time in the past. That is the time for its tick, which
    /// this returns.
    fn note_caught_up(&mut self, tenure: &mut Tenure<'_>, merge: &Merge) -> Result<i64, Failure> {
        self.global.iter_mut().try_for_each(GlobalTable::follow)?;
        let Some(end_offsets) = self.poller.end_offsets().filter(|end_offsets| end_offsets.at_ms >= self.began_ms)
        else {
            return Ok(now_ms());
        };
        let has_global = self.global.as_mut().is_none_or(|global| global.has_reached(&end_offsets));
        let mut caught_up: BTreeMap<_, _> =
            self.checkpoints.keys().map(|number| (*number, CaughtUp { main: true, other: has_global })).collect();
        for (index, owned) in tenure.partitions.iter().enumerate() {
            let has_reached =
                merge.next_offset(tenure, index) >= end_offsets.end(&owned.partition.topic, owned.partition.number);
            caught_up.entry(owned.partition.number).and_modify(|task| match owned.metadata.kind {
                InputKind::Main | InputKind::Repartition => task.main &= has_reached,
                InputKind::Table | InputKind::GlobalTable | InputKind::Stream => task.other &= has_reached,
            });
        }
        if let Some(global) = self.global.as_mut().filter(|_| caught_up.values().all(|task| *task == CaughtUp::ALL)) {
            global.expire_history(end_offsets.at_ms)?;
        }
        for (number, caught_up) in caught_up {
            tenure.tasks.entry(number).and_modify(|task| task.set_caught_up(caught_up));
        }
        Ok(end_offsets.at_ms)
    }

    /// Moves the tasks on to the time of their input, and returns whether they have got there.
    ///
    /// In a backlog that can be a step of hours. Taking one task through it after another would put their results as far
    /// out of order, and make them late for the windows of the next app. So the earliest window always closes first.
    fn follow_input(&mut self, tenure: &mut Tenure<'_>, merge: &Merge, now: i64) -> Result<bool, Failure> {
        let is_reached = |input: &InputTimes| {
            let mut rekeyed = (0..)
                .zip(tenure.partitions.iter())
                .filter(|(_, it)| it.metadata.kind == InputKind::Repartition && !it.is_retry());
            let end_of = |number: i32| input.ends.get(number as usize).copied().unwrap_or(i64::MAX);
            rekeyed.all(|(index, owned)| merge.next_offset(tenure, index) >= end_of(owned.partition.number))
        };
        let Some(input) = self.input_times.update(self.poller.input_times(), is_reached) else { return Ok(true) };
        let time_of = |number: i32| input.times.get(number as usize).copied().unwrap_or(i64::MIN);
        let next_of = |tenure: &Tenure<'_>, number: i32| {
            let time = tenure.tasks.get(&number)?.next_closing().filter(|time| *time <= time_of(number))?;
            Some(Reverse((time, number)))
        };
        let mut closing: BinaryHeap<_> =
            self.checkpoints.keys().filter_map(|number| next_of(tenure, *number)).collect();
        let began = Instant::now();
        while let Some(Reverse((time, number))) = closing.pop() {
            tenure.tasks.entry(number).and_modify(|task| task.set_input_time(time));
            processor::tick(tenure, number, now)?;
            closing.extend(next_of(tenure, number));
            if began.elapsed() > TICK || self.is_full(tenure) {
                return Ok(false);
            }
        }
        for &number in self.checkpoints.keys() {
            tenure.tasks.entry(number).and_modify(|task| task.set_input_time(time_of(number)));
        }
        Ok(true)
    }
}

impl LoopHooks for TenureState<'_> {
    fn next(
        &mut self,
        tenure: &mut Tenure<'_>,
        merge: &mut Merge,
        wait: Duration,
    ) -> Result<Option<(usize, Message)>, Failure> {
        merge.next(tenure, self.global.as_mut().map(|table| table as &mut dyn LookupTable), wait)
    }

    fn tick(&mut self, tenure: &mut Tenure<'_>, merge: &Merge) -> Result<bool, Failure> {
        // Idle tasks close their windows by the clock, and so out of step with the others.
        tenure.tasks.values_mut().for_each(|task| task.set_caught_up(CaughtUp::default()));
        if !self.follow_input(tenure, merge, now_ms())? {
            return Ok(false);
        }
        let now = self.note_caught_up(tenure, merge)?;
        processor::tick_all(tenure, now).map(|()| true)
    }

    fn is_full(&self, tenure: &mut Tenure<'_>) -> bool {
        let buffered = tenure.tasks.values_mut().filter_map(Task::store).map(|store| store.buffered_bytes()).sum();
        buffered > self.buffer_budget || tenure.is_transaction_full(buffered)
    }

    fn commit(&mut self, tenure: &mut Tenure<'_>) -> Result<(), Failure> {
        let (began_ms, mut changed) = (now_ms(), Vec::new());
        for &number in self.checkpoints.keys() {
            changed.extend(self.send_changes(tenure, number)?.then_some(number));
        }
        for index in 0..tenure.partitions.len() {
            let number = tenure.partitions[index].partition.number;
            if changed.contains(&number) {
                let kept_after = tenure.tasks.get(&number).and_then(Task::kept_after);
                tenure.partitions.metadata_mut(index).state.iter_mut().for_each(|state| state.kept_after = kept_after);
            }
        }
        // A store that nothing changes must still show that it was complete, or it would be rebuilt as stale.
        let is_ageing = |checkpoint: &Checkpoint| began_ms - checkpoint.at_ms > self.changelog.tombstone_life_ms / 4;
        if self.checkpoints.values().any(is_ageing) {
            changed = self.checkpoints.keys().copied().collect();
            tenure.commit_all()?;
        } else {
            // A partition's next owner waits only for the open transactions that hold its offsets. So one that writes
            // a partition's changelog must hold them too, moved or not, or a restore could miss its changes.
            tenure.commit_with(|owned| changed.contains(&owned.partition.number))?;
        }
        if !changed.is_empty() {
            failpoint::reach(Point::BeforeApply);
        }
        for (number, checkpoint) in self.checkpoints.iter_mut().filter(|(number, _)| changed.contains(number)) {
            checkpoint.at_ms = began_ms;
            if let Some(end) = tenure.output.writer.tracked_end(*number) {
                checkpoint.offsets[0] = checkpoint.offsets[0].max(end);
            }
            let store = tenure.tasks.get_mut(number).and_then(Task::store);
            store.map_or(Ok(()), |store| store.commit(checkpoint))?;
        }
        Ok(())
    }
}

/// The partitions whose state is here. If the inputs of one were split between two instances, both would write its
/// changelog, and each would overwrite the other's changes.
fn owned_numbers(tenure: &Tenure<'_>, feeding: &[Arc<str>]) -> Result<Vec<i32>, Failure> {
    let numbers_of = |topic: &Arc<str>| {
        let partitions = tenure.partitions.iter().filter(|owned| owned.partition.topic == *topic);
        partitions.map(|owned| owned.partition.number).collect::<Vec<_>>()
    };
    let numbers = feeding.first().map(numbers_of).unwrap_or_default();
    if feeding.iter().any(|topic| numbers_of(topic) != numbers) {
        let reason = "the group has split a partition's inputs between instances; give all of them the same options";
        return Err(Failure::Pause(reason.to_owned()));
    }
    Ok(numbers)
}
