//! Takes the inputs of a task in the order of their timestamps, however the brokers happen to deliver them.
//!
//! A record waits while another input of its task has a backlog of which nothing has come yet. A table is read to
//! its end first. An input that floods in meanwhile is paused, which bounds memory.
//!
//! Fetches cannot tell whether there is a backlog. A record may come before the row that was written ahead of it has
//! been heard of: from another broker, or in the first fetch after an assignment, which has only some partitions. So
//! the brokers are asked where the other inputs end, after the record has come. That is once for a whole backlog, and
//! otherwise at most once for a fetch.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use leat_core::Message;

use super::global::GlobalTable;
use crate::cluster::Mark;
use crate::failure::Failure;
use crate::runner::tenure::Tenure;
use crate::topics::Side;

/// For all queues together.
const BUDGET: usize = 16 << 20;
const LEAST_QUEUE_LIMIT: usize = 256 << 10;
const RECORDS_AT_ONCE: usize = 512;

#[derive(Default)]
pub struct Merge {
    /// By lane, for those that are merged with another or wait for a global table.
    queues: BTreeMap<usize, Queue>,
    /// The merged lanes of each task, a table's first.
    tasks: BTreeMap<i32, Vec<usize>>,
    /// The tasks that may have a record to give.
    ready: BTreeSet<i32>,
    /// Records of the lanes that are not merged.
    direct: VecDeque<(usize, Message)>,
    queue_limit: usize,
}

#[derive(Default)]
struct Queue {
    records: VecDeque<Message>,
    bytes: usize,
    is_paused: bool,
    /// The lane's end when the tenure began.
    first_end: i64,
    /// Its end when the brokers were last asked.
    asked_end: i64,
    /// Its end when it was last fetched.
    seen_end: i64,
    /// The records before this offset had been written when the ends of the task's other inputs were last asked for.
    covered_end: i64,
}

impl Merge {
    pub fn new(tenure: &Tenure<'_>, feeding: &[Arc<str>], has_global_table: bool) -> Result<Self, Failure> {
        let mut merge = Self::default();
        let mut inputs: Vec<_> =
            tenure.topics.inputs.iter().filter(|input| feeding.contains(&input.topic.name)).collect();
        if inputs.len() < 2 && !has_global_table {
            return Ok(merge);
        }
        inputs.sort_by_key(|input| input.side != Side::Table);
        for topic in inputs.iter().map(|input| &input.topic) {
            let ends = tenure.app.cluster.locate(&topic.name, &topic.numbers(), Mark::End)?;
            for (number, first_end) in (0..).zip(ends) {
                let Ok(lane) = tenure.lane_of(&topic.name, number) else { continue };
                merge.queues.insert(lane, Queue { first_end, asked_end: first_end, ..Queue::default() });
                merge.tasks.entry(number).or_default().push(lane);
            }
        }
        merge.queue_limit = (BUDGET / merge.queues.len().max(1)).max(LEAST_QUEUE_LIMIT);
        Ok(merge)
    }

    pub fn next(
        &mut self,
        tenure: &mut Tenure<'_>,
        mut global: Option<&mut GlobalTable>,
        mut wait: Duration,
    ) -> Result<Option<(usize, Message)>, Failure> {
        if self.queues.is_empty() {
            return tenure.read(wait);
        }
        // Queues that only fill are soon paused, so the loop ends.
        let mut is_flowing = true;
        loop {
            let is_held = global.as_deref_mut().map(|table| table.catch_up(&mut wait)).transpose()? == Some(false);
            if !is_held && let Some(next) = self.take(tenure)? {
                return Ok(Some(next));
            } else if let Some(next) = self.direct.pop_front() {
                return Ok(Some(next));
            } else if !is_held && self.ask_for_ends(tenure, global.as_deref_mut())? {
                continue;
            } else if !is_flowing {
                return Ok(None);
            }
            is_flowing = self.fill(tenure, std::mem::take(&mut wait))?;
        }
    }

    /// The offset of the first record of a lane that has not been given out.
    pub fn processed(&self, tenure: &Tenure<'_>, lane: usize) -> i64 {
        let waiting = match self.queues.get(&lane) {
            Some(queue) => queue.records.front(),
            None => self.direct.iter().find(|(of, _)| *of == lane).map(|(_, message)| message),
        };
        waiting.and_then(|message| message.origin.as_ref()).map_or(tenure.lanes[lane].read, |origin| origin.offset)
    }

    pub fn resume_all(&mut self, tenure: &Tenure<'_>) -> Result<(), Failure> {
        self.queues.iter_mut().try_for_each(|(lane, queue)| queue.set_paused(tenure, *lane, false))
    }

    /// Queues the records that have come, and returns whether there may be more.
    fn fill(&mut self, tenure: &mut Tenure<'_>, mut wait: Duration) -> Result<bool, Failure> {
        let (mut count, mut direct_bytes) = (0, 0);
        while count < RECORDS_AT_ONCE
            && direct_bytes < self.queue_limit
            && let Some((lane, message)) = tenure.read(std::mem::take(&mut wait))?
        {
            count += 1;
            let Some(queue) = self.queues.get_mut(&lane) else {
                direct_bytes += weight(&message);
                self.direct.push_back((lane, message));
                continue;
            };
            queue.bytes += weight(&message);
            queue.records.push_back(message);
            if queue.bytes > self.queue_limit {
                queue.set_paused(tenure, lane, true)?;
            }
        }
        tenure.step_over_markers()?;
        for (lane, queue) in &mut self.queues {
            let partition = &tenure.lanes[*lane].partition;
            queue.seen_end = tenure.member.last_seen_end(&partition.topic, partition.number);
            self.ready.extend((!queue.records.is_empty()).then_some(partition.number));
        }
        Ok(count == RECORDS_AT_ONCE)
    }

    /// Asks where the other inputs end, for each lane whose first record needs that. Returns whether any did.
    fn ask_for_ends(&mut self, tenure: &Tenure<'_>, global: Option<&mut GlobalTable>) -> Result<bool, Failure> {
        let (mut wanted, mut is_needed) = (BTreeMap::<&str, BTreeMap<i32, usize>>::new(), false);
        for (&lane, queue) in self.queues.iter_mut().filter(|(_, queue)| !queue.is_covered()) {
            let task = tenure.lanes[lane].partition.number;
            queue.covered_end = queue.seen_end.max(tenure.lanes[lane].read);
            for &other in self.tasks[&task].iter().filter(|other| **other != lane) {
                wanted.entry(&tenure.lanes[other].partition.topic).or_default().insert(task, other);
            }
            self.ready.insert(task);
            is_needed = true;
        }
        for (topic, lanes) in wanted {
            let ends = tenure.app.cluster.locate(topic, &Vec::from_iter(lanes.keys().copied()), Mark::End)?;
            for (lane, end) in lanes.into_values().zip(ends) {
                self.queues.entry(lane).and_modify(|queue| queue.asked_end = end);
            }
        }
        if let Some(table) = global.filter(|_| is_needed) {
            table.ask_for_ends(&tenure.app.cluster)?;
        }
        Ok(is_needed)
    }

    fn take(&mut self, tenure: &Tenure<'_>) -> Result<Option<(usize, Message)>, Failure> {
        while let Some(&task) = self.ready.first() {
            let Some((lane, queue)) =
                self.choose(tenure, task).and_then(|lane| Some((lane, self.queues.get_mut(&lane)?)))
            else {
                self.ready.remove(&task);
                continue;
            };
            let message = queue.records.pop_front();
            queue.bytes -= message.as_ref().map_or(0, weight);
            if queue.bytes <= self.queue_limit / 2 {
                queue.set_paused(tenure, lane, false)?;
            }
            return Ok(message.map(|message| (lane, message)));
        }
        Ok(None)
    }

    /// The lane whose record is next, unless the task has to wait.
    fn choose(&self, tenure: &Tenure<'_>, task: i32) -> Option<usize> {
        let mut earliest = None;
        for &lane in &self.tasks[&task] {
            let queue = &self.queues[&lane];
            let is_loading =
                tenure.lanes[lane].bookmark.side == Side::Table && self.processed(tenure, lane) < queue.first_end;
            match queue.records.front().map(|head| head.record.timestamp) {
                Some(_) if is_loading => return Some(lane),
                Some(time) if earliest.is_none_or(|(_, least)| time < least) => earliest = Some((lane, time)),
                None if tenure.lanes[lane].read < queue.asked_end.max(queue.seen_end) => return None,
                _ => {}
            }
        }
        earliest.map(|(lane, _)| lane).filter(|lane| self.queues[lane].is_covered())
    }
}

impl Queue {
    /// Whether its first record, if it has one, is before `covered_end`.
    fn is_covered(&self) -> bool {
        let first = self.records.front().and_then(|message| message.origin.as_ref());
        first.is_none_or(|origin| origin.offset < self.covered_end)
    }

    fn set_paused(&mut self, tenure: &Tenure<'_>, lane: usize, is_paused: bool) -> Result<(), Failure> {
        if std::mem::replace(&mut self.is_paused, is_paused) == is_paused {
            return Ok(());
        }
        let partition = &tenure.lanes[lane].partition;
        tenure.member.set_paused(&partition.topic, partition.number, is_paused)
    }
}

fn weight(message: &Message) -> usize {
    size_of::<Message>() + message.record.size()
}
