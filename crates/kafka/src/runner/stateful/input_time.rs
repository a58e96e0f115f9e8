//! Carries event time across the repartition topic.
//!
//! A task gets the records of all input partitions, from any instance and in any order. If their times closed its
//! windows, the first partition to be read would make the backlogs of the others late. So each input partition has a
//! time, which is committed with its offset, and a task's time is the least of those that have a backlog.
//!
//! The order of three questions makes this safe without markers in the topic, or clocks that agree:
//! 1. The group's offsets, with their times.
//! 2. The ends of the input. A partition that has come to its end held nothing back when those times were reached.
//!    They are asked for a round later, since a producer that writes hours of events at once reaches one partition
//!    before another.
//! 3. The ends of the repartition topic. A worker that has come to them has had every record before those offsets.
//!
//! So a task's time follows its input by up to a second and a half.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::client::cluster::{Offsets, TopicPartition};
use crate::group::OffsetMetadata;

/// A worker that is far behind in its repartition topic takes fewer and longer steps.
const MAX_WAITING: usize = 64;

pub type Times = BTreeMap<TopicPartition, i64>;

/// Where the input partitions ended at one moment, and the times that they had come to a round before.
#[derive(Clone)]
pub struct Snapshot {
    pub at_ms: i64,
    pub ends: BTreeMap<TopicPartition, i64>,
    pub times: Times,
}

/// What a set of input partitions allows a task's time to be.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// The greatest time that any had reached.
    latest: i64,
    /// The least time of those that have a backlog.
    held_at: i64,
}

impl Snapshot {
    pub fn is_reached(&self, offsets: &Offsets) -> bool {
        self.ends.keys().all(|partition| !self.has_backlog(partition, offsets))
    }

    /// A partition has a backlog only until it has come to this snapshot's end. Under load it never comes to its
    /// present one, and if its records are all filtered out, its time would then hold the others back for ever.
    pub fn bounds<'a>(
        &self,
        partitions: impl Iterator<Item = &'a TopicPartition>,
        now: &Times,
        offsets: &Offsets,
    ) -> Bounds {
        let time_in = |times: &Times, partition| times.get(partition).copied().unwrap_or(i64::MIN);
        partitions.fold(Bounds::NONE, |bounds, partition| {
            let held_at = if self.has_backlog(partition, offsets) { time_in(now, partition) } else { i64::MAX };
            bounds.and(Bounds { latest: time_in(&self.times, partition), held_at })
        })
    }

    fn has_backlog(&self, partition: &TopicPartition, offsets: &Offsets) -> bool {
        offsets.get(partition).map_or(0, |committed| committed.offset) < self.ends.get(partition).copied().unwrap_or(0)
    }
}

impl Bounds {
    const NONE: Self = Self { latest: i64::MIN, held_at: i64::MAX };

    pub fn and(self, other: Self) -> Self {
        Self { latest: self.latest.max(other.latest), held_at: self.held_at.min(other.held_at) }
    }

    pub fn time(self) -> i64 {
        self.latest.min(self.held_at)
    }
}

/// A partition whose metadata cannot be read has no time, and so holds the others back while it has a backlog.
pub fn times_in(offsets: &Offsets) -> Times {
    let time_of = |committed| OffsetMetadata::of(committed).ok()??.state?.time;
    offsets.iter().filter_map(|(partition, committed)| Some((partition.clone(), time_of(committed)?))).collect()
}

/// The time of each task, once it has processed its partition of the repartition topic up to the end that is given.
pub struct InputTimes {
    /// Both by partition number.
    pub times: Vec<i64>,
    pub ends: Vec<i64>,
}

/// The input times that a worker has heard of, oldest first.
#[derive(Default)]
pub struct PendingInputTimes {
    waiting: VecDeque<Arc<InputTimes>>,
    reached: Option<Arc<InputTimes>>,
}

impl PendingInputTimes {
    /// The latest that all the worker's tasks have come to. They move together, so that their results are in order.
    pub fn update(
        &mut self,
        latest: Option<Arc<InputTimes>>,
        is_reached: impl Fn(&InputTimes) -> bool,
    ) -> Option<Arc<InputTimes>> {
        let known = self.waiting.back().or(self.reached.as_ref());
        if let Some(latest) = latest.filter(|latest| known.is_none_or(|known| !Arc::ptr_eq(known, latest))) {
            self.waiting.truncate(MAX_WAITING - 1);
            self.waiting.push_back(latest);
        }
        while let Some(first) = self.waiting.pop_front_if(|first| is_reached(first)) {
            self.reached = Some(first);
        }
        self.reached.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Committed;

    /// Partitions whose records are in order, which are written and read in random steps while they are measured.
    #[test]
    fn time_never_passes_a_record_that_is_waiting_and_ends_at_the_latest() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let partitions: Vec<TopicPartition> =
                (0..random.i32(1..5)).map(|number| ("t".to_owned(), number)).collect();
            let (mut logs, mut read) = (vec![Vec::<i64>::new(); partitions.len()], vec![0; partitions.len()]);
            let (mut clock, mut earlier, mut time, mut times) = (0, None::<Snapshot>, i64::MIN, Times::new());
            for round in 0..40 {
                let is_last = round >= 37;
                for (log, read) in logs.iter().zip(&mut read) {
                    *read = if is_last { log.len() } else { (*read + random.usize(..3)).min(log.len()) };
                }
                let committed = |read: &usize| Committed { offset: *read as i64, metadata: Vec::new() };
                let offsets: Offsets = partitions.iter().cloned().zip(read.iter().map(committed)).collect();
                let time_of = |index: usize| Some((partitions[index].clone(), *logs[index][..read[index]].last()?));
                let former_times = std::mem::replace(&mut times, (0..partitions.len()).filter_map(time_of).collect());
                for _ in 0..if round < 30 { random.usize(..6) } else { 0 } {
                    clock += random.i64(0..10);
                    logs[random.usize(..partitions.len())].push(clock);
                }
                let ends = partitions.iter().cloned().zip(logs.iter().map(|log| log.len() as i64)).collect();
                let now = Snapshot { at_ms: round, ends, times: former_times };
                let before = earlier.take().unwrap_or_else(|| now.clone());
                let [a, b] =
                    [&before, &now].map(|snapshot| snapshot.bounds(partitions.iter(), &times, &offsets).time());
                time = time.max(a).max(b);
                let mut waiting = logs.iter().zip(&read).flat_map(|(log, read)| &log[*read..]);
                assert!(waiting.all(|record| *record >= time), "seed {seed}");
                earlier = Some(if before.is_reached(&offsets) { now } else { before });
            }
            assert_eq!(time, clock, "seed {seed}");
        }
    }
}
