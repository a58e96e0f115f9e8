//! Runs a stateful app: the processor's loop, with stores that are restored before it and committed with it.

mod directory;
mod global;
mod holdings;
mod horizon;
mod merge;
mod restore;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leat_core::app::{CaughtUp, Checkpoint, Stateful};
use leat_core::{Message, Record, now_ms};
use leat_runtime::Task;

pub use self::directory::{Directory, own_address};
use self::global::GlobalTable;
pub use self::holdings::Holdings;
use self::holdings::Lease;
use self::horizon::Lookout;
use self::merge::Merge;
use super::processor::{self, Steps};
use super::tenure::Tenure;
use super::{App, blocking, reader};
use crate::failure::Failure;
use crate::fault;
use crate::topics::{Addressed, Side, StateTopics, Topic};

pub async fn run(app: Arc<App>, holdings: Arc<Holdings>) -> Result<(), String> {
    let lookout = Lookout::start(app.clone());
    let work = move |tenure: &mut Tenure<'_>| {
        let (Some(declared), Some(topics)) = (tenure.app.stage.stateful(), tenure.topics.state.clone()) else {
            return processor::work(tenure);
        };
        let lease = holdings.lease(owned_numbers(tenure, &topics.feeding)?)?;
        let mut state = State::restore(tenure, declared, topics, &lease, &lookout)?;
        let outcome = processor::work_with(tenure, &mut state);
        outcome.and(state.merge.resume_all(tenure))
    };
    blocking(&app, move |app| reader::run(app, None, work)).await
}

struct State<'a> {
    changelog: Topic,
    /// For each partition whose state is here. Any other task only re-keys, and has nothing to keep.
    checkpoints: BTreeMap<i32, Checkpoint>,
    global: Option<GlobalTable>,
    merge: Merge,
    lookout: &'a Lookout,
    began_ms: i64,
    buffer_budget: usize,
}

impl<'a> State<'a> {
    fn restore(
        tenure: &mut Tenure<'_>,
        declared: &Stateful,
        topics: StateTopics,
        lease: &Lease<'_>,
        lookout: &'a Lookout,
    ) -> Result<Self, Failure> {
        let StateTopics { changelog, global_table, feeding } = topics;
        let mut stores = BTreeMap::new();
        for &number in &lease.numbers {
            let store = declared.storage.on_disk(&number.to_string(), changelog.room());
            stores.insert(number, store.map_err(Failure::Stop)?);
        }
        let checkpoints = restore::from_changelog(tenure, &changelog, &mut stores)?;
        let mut global = global_table.map(|topic| GlobalTable::load(tenure, declared, topic)).transpose()?;
        for (number, task) in &mut tenure.tasks {
            let committed = stores.get(number).map(|store| store.committed());
            let store = stores.remove(number).unwrap_or_else(|| declared.storage.in_memory());
            let view = global.as_mut().and_then(GlobalTable::view);
            *task = tenure.app.stage.task_with_store(store, view).map_err(Failure::Stop)?;
            committed.into_iter().for_each(|committed| lease.publish(*number, committed));
        }
        lookout.watch(&tenure.topics);
        let merge = Merge::new(tenure, &feeding, global.is_some())?;
        let buffer_budget = declared.storage.buffer_budget() / tenure.app.settings.concurrency;
        Ok(Self { changelog, checkpoints, global, merge, lookout, began_ms: now_ms(), buffer_budget })
    }

    /// Sends a task's changes to the changelog, and returns whether it had any.
    fn send_changes(&self, tenure: &mut Tenure<'_>, number: i32) -> Result<bool, Failure> {
        let Some(store) = tenure.tasks.get_mut(&number).and_then(Task::store) else { return Ok(false) };
        let changes = store.changes().map_err(Failure::Stop)?;
        let (count, timestamp) = (changes.len(), Some(now_ms()));
        let mut addressed =
            Addressed { topic: self.changelog.name.clone(), partition: Some(number), record: Record::default() };
        for ((key, value), sent) in changes.into_iter().zip(1..) {
            addressed.record = Record { key: Some(key), value, timestamp, ..Record::default() };
            if sent == count { tenure.writer.send_tracked(&addressed) } else { tenure.writer.send(&addressed) }?;
        }
        Ok(count > 0)
    }
}

impl Steps for State<'_> {
    fn next(&mut self, tenure: &mut Tenure<'_>, wait: Duration) -> Result<Option<(usize, Message)>, Failure> {
        self.merge.next(tenure, self.global.as_mut(), wait)
    }

    /// A task is only known to have been caught up at some time in the past, so that is the time of its tick.
    fn before_tick(&mut self, tenure: &mut Tenure<'_>) -> Result<i64, Failure> {
        self.global.iter_mut().try_for_each(GlobalTable::follow)?;
        let Some(horizon) = self.lookout.horizon().filter(|horizon| horizon.at_ms >= self.began_ms) else {
            return Ok(now_ms());
        };
        let has_global = self.global.as_mut().is_none_or(|global| global.has_reached(&horizon));
        let mut caught_up: BTreeMap<_, _> =
            self.checkpoints.keys().map(|number| (*number, CaughtUp { main: true, other: has_global })).collect();
        for (index, lane) in tenure.lanes.iter().enumerate() {
            let has_reached =
                self.merge.processed(tenure, index) >= horizon.end(&lane.partition.topic, lane.partition.number);
            caught_up.entry(lane.partition.number).and_modify(|task| match lane.bookmark.side {
                Side::Main | Side::Rekeyed => task.main &= has_reached,
                Side::Table | Side::Stream => task.other &= has_reached,
            });
        }
        for (number, caught_up) in caught_up {
            tenure.tasks.entry(number).and_modify(|task| task.set_caught_up(caught_up));
        }
        Ok(horizon.at_ms)
    }

    fn is_full(&self, tenure: &mut Tenure<'_>) -> bool {
        let buffered = tenure.tasks.values_mut().filter_map(Task::store).map(|store| store.buffered_bytes()).sum();
        buffered > self.buffer_budget || tenure.is_transaction_full(buffered)
    }

    fn commit(&mut self, tenure: &mut Tenure<'_>) -> Result<(), Failure> {
        for index in 0..tenure.lanes.len() {
            tenure.lanes[index].done = self.merge.processed(tenure, index);
        }
        let (began_ms, mut changed) = (now_ms(), Vec::new());
        for &number in self.checkpoints.keys() {
            changed.extend(self.send_changes(tenure, number)?.then_some(number));
        }
        // A store that nothing changes must still show that it was complete, or it would be rebuilt as stale.
        let is_ageing = |checkpoint: &Checkpoint| began_ms - checkpoint.at_ms > self.changelog.tombstone_life_ms / 4;
        if self.checkpoints.values().any(is_ageing) {
            changed = self.checkpoints.keys().copied().collect();
            tenure.commit_all()?;
        } else {
            // A partition's next owner waits for open transactions that hold its offsets, and for no others.
            tenure.commit_with(|lane| changed.contains(&lane.partition.number))?;
        }
        if !changed.is_empty() {
            fault::boundary("before-apply");
        }
        for (number, checkpoint) in self.checkpoints.iter_mut().filter(|(number, _)| changed.contains(number)) {
            checkpoint.at_ms = began_ms;
            if let Some(end) = tenure.writer.tracked_end(*number) {
                checkpoint.offsets[0] = checkpoint.offsets[0].max(end);
            }
            let store = tenure.tasks.get_mut(number).and_then(Task::store);
            store.map_or(Ok(()), |store| store.commit(checkpoint)).map_err(Failure::Stop)?;
        }
        Ok(())
    }
}

/// The partitions whose state is here. Two owners of one would each write its changelog.
fn owned_numbers(tenure: &Tenure<'_>, feeding: &[Arc<str>]) -> Result<Vec<i32>, Failure> {
    let numbers_of = |topic: &Arc<str>| {
        let lanes = tenure.lanes.iter().filter(|lane| lane.partition.topic == *topic);
        lanes.map(|lane| lane.partition.number).collect::<Vec<_>>()
    };
    let numbers = feeding.first().map(numbers_of).unwrap_or_default();
    if feeding.iter().any(|topic| numbers_of(topic) != numbers) {
        let reason = "the group has split a partition's inputs between instances; give all of them the same options";
        return Err(Failure::Pause(reason.to_owned()));
    }
    Ok(numbers)
}
