//! Runs a stateful app: the processor's loop, with stores that are restored before it and committed with it.

mod directory;
mod global;
mod holdings;
mod horizon;
mod input_time;
mod restore;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_core::app::{CaughtUp, Checkpoint, Stateful};
use leat_core::{Message, Record, now_ms};
use leat_runtime::Task;

pub use self::directory::{Directory, own_address};
pub use self::global::GlobalTable;
pub use self::holdings::Holdings;
use self::holdings::Lease;
use self::horizon::Lookout;
use self::input_time::{Awaited, InputTimes};
use super::merge::Merge;
use super::processor::{self, Steps};
use super::tenure::Tenure;
use super::{App, TICK, blocking, reader};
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
        processor::work_with(tenure, &mut state)
    };
    blocking(&app, move |app| reader::run(app, None, work)).await
}

struct State<'a> {
    changelog: Topic,
    /// For each partition whose state is here. Any other task only re-keys, and has nothing to keep.
    checkpoints: BTreeMap<i32, Checkpoint>,
    global: Option<GlobalTable>,
    input_times: Awaited,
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
        let StateTopics { changelog, global_table, .. } = topics;
        let mut stores = BTreeMap::new();
        for &number in &lease.numbers {
            let store = declared.storage.on_disk(&number.to_string(), changelog.room());
            stores.insert(number, store.map_err(Failure::Stop)?);
        }
        let checkpoints = restore::from_changelog(tenure, &changelog, &mut stores)?;
        let mut global =
            global_table.map(|topic| GlobalTable::load(tenure, declared, topic, &changelog)).transpose()?;
        for (number, task) in &mut tenure.tasks {
            let committed = stores.get(number).map(|store| store.committed());
            let store = stores.remove(number).unwrap_or_else(|| declared.storage.in_memory());
            let view = global.as_mut().and_then(GlobalTable::view);
            *task = tenure.app.stage.task_with_store(store, view).map_err(Failure::Stop)?;
            committed.into_iter().for_each(|committed| lease.publish(*number, committed));
        }
        lookout.watch(&tenure.topics);
        let input_times = Awaited::default();
        let buffer_budget = declared.storage.buffer_budget() / tenure.app.settings.concurrency;
        Ok(Self { changelog, checkpoints, global, input_times, lookout, began_ms: now_ms(), buffer_budget })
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

    /// A task is only known to have been caught up at some time in the past. That is the time for its tick, which
    /// this returns.
    fn note_caught_up(&mut self, tenure: &mut Tenure<'_>, merge: &Merge) -> Result<i64, Failure> {
        self.global.iter_mut().try_for_each(GlobalTable::follow)?;
        let Some(horizon) = self.lookout.horizon().filter(|horizon| horizon.at_ms >= self.began_ms) else {
            return Ok(now_ms());
        };
        let has_global = self.global.as_mut().is_none_or(|global| global.has_reached(&horizon));
        let mut caught_up: BTreeMap<_, _> =
            self.checkpoints.keys().map(|number| (*number, CaughtUp { main: true, other: has_global })).collect();
        for (index, lane) in tenure.lanes.iter().enumerate() {
            let has_reached =
                merge.processed(tenure, index) >= horizon.end(&lane.partition.topic, lane.partition.number);
            caught_up.entry(lane.partition.number).and_modify(|task| match lane.bookmark.side {
                Side::Main | Side::Rekeyed => task.main &= has_reached,
                Side::Table | Side::Stream => task.other &= has_reached,
            });
        }
        if let Some(global) = self.global.as_mut().filter(|_| caught_up.values().all(|task| *task == CaughtUp::ALL)) {
            global.expire_history(horizon.at_ms)?;
        }
        for (number, caught_up) in caught_up {
            tenure.tasks.entry(number).and_modify(|task| task.set_caught_up(caught_up));
        }
        Ok(horizon.at_ms)
    }

    /// Moves the tasks on to the time of their input, and returns whether they have got there.
    ///
    /// In a backlog that can be a step of hours. Taking one task through it after another would put their results as far
    /// out of order, and make them late for the windows of the next app. So the earliest window always closes first.
    fn follow_input(&mut self, tenure: &mut Tenure<'_>, merge: &Merge, now: i64) -> Result<bool, Failure> {
        let is_reached = |input: &InputTimes| {
            let mut rekeyed =
                (0..).zip(&tenure.lanes).filter(|(_, it)| it.bookmark.side == Side::Rekeyed && !it.is_retry());
            let end_of = |number: i32| input.ends.get(number as usize).copied().unwrap_or(i64::MAX);
            rekeyed.all(|(index, lane)| merge.processed(tenure, index) >= end_of(lane.partition.number))
        };
        let Some(input) = self.input_times.update(self.lookout.input_times(), is_reached) else { return Ok(true) };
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

impl Steps for State<'_> {
    fn next(
        &mut self,
        tenure: &mut Tenure<'_>,
        merge: &mut Merge,
        wait: Duration,
    ) -> Result<Option<(usize, Message)>, Failure> {
        merge.next(tenure, self.global.as_mut(), wait)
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
        for lane in tenure.lanes.iter_mut().filter(|lane| changed.contains(&lane.partition.number)) {
            let kept_after = tenure.tasks.get(&lane.partition.number).and_then(Task::kept_after);
            lane.bookmark.state.iter_mut().for_each(|state| state.kept_after = kept_after);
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
