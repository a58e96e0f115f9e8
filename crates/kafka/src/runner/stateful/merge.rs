//! Takes the inputs of a task in the order of their timestamps, however the brokers happen to deliver them.
//!
//! A record waits while another input of its task has a backlog of which nothing has come yet. A table is read to
//! its end first. An input that floods in meanwhile is paused, which bounds memory.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use leat_core::Message;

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
    /// By lane, for those that are merged with another.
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
    /// Whether all that the partition was last known to hold has been read.
    is_dry: bool,
}

impl Merge {
    pub fn new(tenure: &Tenure<'_>, feeding: &[Arc<str>]) -> Result<Self, Failure> {
        let mut merge = Self::default();
        let mut inputs: Vec<_> =
            tenure.topics.inputs.iter().filter(|input| feeding.contains(&input.topic.name)).collect();
        if inputs.len() < 2 {
            return Ok(merge);
        }
        inputs.sort_by_key(|input| input.side != Side::Table);
        for topic in inputs.iter().map(|input| &input.topic) {
            let ends = tenure.app.cluster.locate(&topic.name, &topic.numbers(), Mark::End)?;
            for (number, first_end) in (0..).zip(ends) {
                let Ok(lane) = tenure.lane_of(&topic.name, number) else { continue };
                merge.queues.insert(lane, Queue { first_end, ..Queue::default() });
                merge.tasks.entry(number).or_default().push(lane);
            }
        }
        merge.queue_limit = (BUDGET / merge.queues.len().max(1)).max(LEAST_QUEUE_LIMIT);
        Ok(merge)
    }

    pub fn next(&mut self, tenure: &mut Tenure<'_>, wait: Duration) -> Result<Option<(usize, Message)>, Failure> {
        if self.queues.is_empty() {
            return tenure.read(wait);
        } else if let Some(next) = self.take(tenure)? {
            return Ok(Some(next));
        }
        let mut is_flowing = self.fill(tenure, wait)?;
        loop {
            match self.take(tenure)? {
                // Queues that only fill are soon paused.
                None if is_flowing => is_flowing = self.fill(tenure, Duration::ZERO)?,
                next => return Ok(next),
            }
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
            let (partition, read) = (&tenure.lanes[*lane].partition, tenure.lanes[*lane].read);
            queue.is_dry = read >= queue.first_end.max(tenure.member.last_seen_end(&partition.topic, partition.number));
            self.ready.extend((!queue.records.is_empty()).then_some(partition.number));
        }
        Ok(count == RECORDS_AT_ONCE)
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
        Ok(self.direct.pop_front())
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
                None if !queue.is_dry => return None,
                _ => {}
            }
        }
        earliest.map(|(lane, _)| lane)
    }
}

impl Queue {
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
