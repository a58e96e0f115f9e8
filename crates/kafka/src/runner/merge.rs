//! Takes the records of a worker's partitions in the order of their timestamps, however the brokers deliver them.
//!
//! A fetch brings up to a megabyte of one partition, which in a backlog can be hours of it. An app that passed that on
//! as it came would close the windows of later apps before the other partitions had had their turn. So a record waits
//! while another partition has a backlog of which nothing has come yet. A partition that floods in meanwhile is paused,
//! which bounds memory.
//!
//! Fetches cannot tell whether there is a backlog: a record may come before one that was written ahead of it has been
//! heard of, from another broker or in the next fetch. So the brokers are asked where the partitions end, after the
//! record has come. That is once for a whole backlog. For live records, the two sides of a join ask with each fetch.
//! Others ask once a second, and so can be that far out of order.
//!
//! The lines of one batch, and the parts of one record, have one timestamp, but may tell of hours of events. They are
//! taken in the order of their numbers, and the ends are asked for with each fetch of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::time::{Duration, Instant};

use leat_core::app::InputKind;
use leat_core::{Message, id, now_ms};

use super::tenure::Tenure;
use super::waiting_replays::WaitingReplays;
use crate::client::cluster::{Cluster, OffsetSpec};
use crate::failure::Failure;
use crate::group::PartitionProgress;
use crate::topics::Topics;

/// For all queues together.
const BUDGET: usize = 16 << 20;
const LEAST_QUEUE_LIMIT: usize = 128 << 10;
const RECORDS_AT_ONCE: usize = 512;
/// How far the records' time, or the clock, can move on before the ends are asked for again.
const SLACK_MS: i64 = 1000;
/// A transaction commits in its partitions one after another, and should not be taken apart. One that stays open for
/// longer than this holds up only its own partitions, unless they are a side of a join.
const OPEN_TRANSACTION_WAIT: Duration = Duration::from_millis(500);
/// A record that is further ahead of the clock has a wrong time, and must not hold its partition up until then.
const MAX_AHEAD_MS: i64 = 3_600_000;
/// Polling does not return for a transaction marker, which may be all that a partition still has to give.
const MARKER_WAIT: Duration = Duration::from_millis(5);

/// A table that is read outside the group. A record waits until it has all the rows that were there when the record
/// came.
pub trait LookupTable {
    fn ask_for_ends(&mut self, cluster: &Cluster) -> Result<(), Failure>;

    /// Reads on towards the ends that were asked for, using up `wait` if need be. Returns whether it has come to them.
    fn catch_up(&mut self, wait: &mut Duration) -> Result<bool, Failure>;
}

#[derive(Default)]
pub struct Merge {
    /// One for each partition. Without any, as by default, records are given as they come.
    queues: Vec<Queue>,
    /// The repartition topic, with what is joined to it, comes before the input that fills it, and so stays short.
    sets: Vec<MergeSet>,
    queue_limit: usize,
}

/// Partitions that are merged with each other.
#[derive(Default)]
struct MergeSet {
    /// Into the queues, and into the tenure's partitions.
    indexes: Vec<usize>,
    heads: BinaryHeap<Reverse<Head>>,
    /// Since when a partition has had a backlog and an empty queue.
    blocked_since: Option<Instant>,
    has_join: bool,
    /// When the ends of all partitions were last asked for: the time of the record that wanted them, and the clock.
    asked: Option<(i64, i64)>,
}

/// The first record of a queue. The order of the fields is that in which records are taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    time: i64,
    is_stream: bool,
    part: Option<u32>,
    index: usize,
}

struct Queue {
    /// Each with the time that it is merged by.
    records: VecDeque<(i64, Message)>,
    bytes: usize,
    set: usize,
    kind: QueueKind,
    is_table: bool,
    /// The partition's end when the brokers were last asked.
    end: i64,
    /// The furthest end that had been heard of before they were, open transactions included.
    end_seen: i64,
    /// The records before this had been written when the ends of all partitions were last asked for.
    ordered_until: i64,
    /// The records before this had been committed when the ends of the joined partitions were last asked for. Written
    /// is not enough: an open transaction may yet add the row that its record is to be joined with.
    joined_until: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum QueueKind {
    Plain,
    /// Of a retry topic. Only those that were there at the start, or after a pause, are waited for, as they must not
    /// overwrite what came after them. Later ones are fetched as they come.
    Replays,
    /// Its records meet those of another topic in a task's state, so none of them may be missed.
    Joined,
    /// The same, for a table that is only looked up. Its rows go first, whatever their time.
    LookedUp,
}

/// What one fetch should bring of a partition. More would fill its queue, and a pause drops what was fetched beyond.
pub fn fetch_bytes(topics: &Topics) -> usize {
    let partitions: i32 = topics.inputs.iter().map(|input| input.topic.partitions).sum();
    // A fetch brings a megabyte in all. Shared among partitions, it can be merged as it comes, and little has to wait.
    (queue_limit(partitions as usize) / 4).min((1 << 20) / partitions.clamp(1, 4) as usize)
}

fn queue_limit(partitions: usize) -> usize {
    (BUDGET / partitions.max(1)).max(LEAST_QUEUE_LIMIT)
}

impl Merge {
    /// Call it once the tenure is open.
    pub fn new(tenure: &Tenure<'_>) -> Self {
        if !tenure.merges_by_time() {
            return Self::default();
        }
        let (Tenure { worker, partitions, .. }, topics) = (tenure, &tenure.output.topics);
        let count = partitions.iter().filter(|owned| !owned.is_retry()).count();
        let other = worker.stage.other_input();
        let is_looked_up = other.is_some_and(|other| other.is_looked_up);
        let set_of = |kind: InputKind| usize::from(kind.is_main() && topics.repartition().is_some());
        let meeting = topics.inputs.iter().filter(|input| topics.state.is_some() && set_of(input.kind) == 0).count();
        let kind_of = |owned: &PartitionProgress| match owned.metadata.kind {
            _ if owned.is_retry() => QueueKind::Replays,
            InputKind::Table if is_looked_up => QueueKind::LookedUp,
            kind if meeting > 1 && !is_looked_up && set_of(kind) == 0 => QueueKind::Joined,
            _ => QueueKind::Plain,
        };
        let mut sets =
            vec![MergeSet { has_join: meeting > 1 || other.is_some(), ..MergeSet::default() }, MergeSet::default()];
        let queue = |(index, owned): (usize, &PartitionProgress)| {
            let set = set_of(owned.metadata.kind);
            sets[set].indexes.push(index);
            Queue {
                records: VecDeque::new(),
                bytes: 0,
                set,
                kind: kind_of(owned),
                is_table: owned.metadata.kind == InputKind::Table,
                end: if owned.is_retry() { tenure.fetcher.ends_at_start[index] } else { 0 },
                end_seen: 0,
                ordered_until: 0,
                joined_until: 0,
            }
        };
        Self { queues: partitions.iter().enumerate().map(queue).collect(), sets, queue_limit: queue_limit(count) }
    }

    /// The next record, with the index of its partition.
    pub fn next(
        &mut self,
        tenure: &mut Tenure<'_>,
        mut global: Option<&mut dyn LookupTable>,
        mut wait: Duration,
    ) -> Result<Option<(usize, Message)>, Failure> {
        if self.queues.is_empty() {
            return tenure.fetcher.poll(&mut tenure.partitions, wait);
        } else if !tenure.fetcher.is_fetching() {
            let WaitingReplays(ends) = WaitingReplays::find(tenure.fetcher.member, &tenure.partitions)?;
            ends.into_iter().for_each(|(index, end)| self.queues[index].end = end);
            (0..self.sets.len()).for_each(|set| self.check_blocked(tenure, set));
        }
        // Queues that only fill are soon paused, so the loop ends.
        let mut is_flowing = true;
        loop {
            let is_held = global.as_deref_mut().map(|table| table.catch_up(&mut wait)).transpose()? == Some(false);
            let mut has_asked = false;
            for set in (0..self.sets.len()).filter(|_| !is_held) {
                let Some(head @ Head { index, .. }) = self.first_in(set) else { continue };
                has_asked = self.ask_for_ends(tenure, head, global.as_deref_mut())?;
                if has_asked {
                    break;
                }
                return Ok(self.take(tenure, index)?.map(|message| (index, message)));
            }
            if !has_asked && !is_flowing {
                return Ok(None);
            } else if !has_asked {
                is_flowing = self.fill(tenure, std::mem::take(&mut wait))?;
            }
        }
    }

    /// The offset of a partition's first record that has not been given out.
    pub fn next_offset(&self, tenure: &Tenure<'_>, index: usize) -> i64 {
        self.queues.get(index).and_then(Queue::first_offset).unwrap_or(tenure.partitions[index].offsets.read())
    }

    /// Call it when the tenure ends, since a pause would outlast it.
    pub fn resume_all(&self, tenure: &mut Tenure<'_>) -> Result<(), Failure> {
        (0..self.queues.len()).try_for_each(|index| tenure.fetcher.set_paused(&tenure.partitions, index, false))
    }

    /// The earliest record, unless another partition may have an earlier one.
    fn first_in(&self, set: usize) -> Option<Head> {
        let MergeSet { heads, blocked_since, .. } = &self.sets[set];
        let Reverse(head) = *heads.peek()?;
        (blocked_since.is_none() || self.queues[head.index].kind == QueueKind::LookedUp).then_some(head)
    }

    fn take(&mut self, tenure: &mut Tenure<'_>, index: usize) -> Result<Option<Message>, Failure> {
        let queue = &mut self.queues[index];
        let (set, message) = (&mut self.sets[queue.set], queue.records.pop_front().map(|(_, message)| message));
        queue.bytes -= message.as_ref().map_or(0, weight);
        set.heads.pop();
        set.heads.extend(queue.head(index));
        if queue.is_awaited(&tenure.partitions[index]) {
            set.blocked_since.get_or_insert_with(Instant::now);
        }
        if queue.bytes <= self.queue_limit / 2 {
            tenure.fetcher.set_paused(&tenure.partitions, index, false)?;
        }
        Ok(message)
    }

    /// Queues the records that have come, and returns whether there may be more.
    fn fill(&mut self, tenure: &mut Tenure<'_>, mut wait: Duration) -> Result<bool, Failure> {
        let is_blocked = self.sets.iter().any(|set| set.blocked_since.is_some() && !set.heads.is_empty());
        if is_blocked {
            wait = wait.min(MARKER_WAIT);
        }
        let (mut count, latest) = (0, now_ms() + MAX_AHEAD_MS);
        while count < RECORDS_AT_ONCE
            && let Some((index, message)) = tenure.fetcher.poll(&mut tenure.partitions, std::mem::take(&mut wait))?
        {
            count += 1;
            let queue = &mut self.queues[index];
            let time = message.record.timestamp.filter(|time| *time <= latest && queue.kind != QueueKind::LookedUp);
            queue.bytes += weight(&message);
            queue.records.push_back((time.unwrap_or(i64::MIN), message));
            if queue.records.len() == 1 {
                self.sets[queue.set].heads.extend(queue.head(index));
            }
            if queue.bytes > self.queue_limit {
                tenure.fetcher.set_paused(&tenure.partitions, index, true)?;
            }
        }
        for set in 0..self.sets.len() {
            if self.sets[set].blocked_since.is_some() {
                tenure.fetcher.step_over_markers(&mut tenure.partitions)?;
                self.pass_open_transactions(tenure, set)?;
                self.check_blocked(tenure, set);
            }
        }
        Ok(count == RECORDS_AT_ONCE)
    }

    /// Asks where the partitions end, if this record needs that. Returns whether it did.
    fn ask_for_ends(
        &mut self,
        tenure: &mut Tenure<'_>,
        Head { time, part, index, .. }: Head,
        global: Option<&mut (dyn LookupTable + '_)>,
    ) -> Result<bool, Failure> {
        let queue = &self.queues[index];
        let (number, set) = (queue.set, &mut self.sets[queue.set]);
        let Some(offset) = queue.first_offset() else { return Ok(false) };
        let has_moved_on = |(asked_time, asked_at): (i64, i64)| {
            time > asked_time.saturating_add(SLACK_MS) || (now_ms() - asked_at).abs() > SLACK_MS
        };
        let asks_all = offset >= queue.ordered_until && (part.is_some() || set.asked.is_none_or(has_moved_on));
        let asks_joined = set.has_join && offset >= queue.joined_until;
        if queue.kind == QueueKind::LookedUp || !asks_all && !asks_joined {
            return Ok(false);
        } else if asks_all {
            set.asked = Some((time, now_ms()));
        }
        for &other in &set.indexes {
            let (queue, PartitionProgress { partition, offsets, .. }) =
                (&mut self.queues[other], &tenure.partitions[other]);
            let seen = if other == index {
                tenure.fetcher.member.last_seen_end(&partition.topic, partition.number)
            } else {
                0
            };
            queue.joined_until = queue.joined_until.max(offsets.read());
            queue.end_seen = queue.end_seen.max(queue.end).max(offsets.read()).max(seen);
            if asks_all {
                queue.ordered_until = queue.end_seen;
            }
        }
        if set.has_join {
            self.note_committed_backlogs(tenure, number)?;
        }
        let is_wanted =
            |queue: &Queue| queue.kind != QueueKind::Replays && (asks_all || queue.kind != QueueKind::Plain);
        for (topic, indexes) in self.by_topic(tenure, number, |_, queue| is_wanted(queue)) {
            let ends = tenure.worker.cluster.list_offsets(
                topic,
                &Vec::from_iter(indexes.keys().copied()),
                OffsetSpec::Latest,
            )?;
            indexes.into_values().zip(ends).for_each(|(index, end)| self.queues[index].end = end);
        }
        global.map_or(Ok(()), |table| table.ask_for_ends(&tenure.worker.cluster))?;
        tenure.fetcher.step_over_markers(&mut tenure.partitions)?;
        self.check_blocked(tenure, number);
        Ok(true)
    }

    /// Lets one question about the ends cover all of a long backlog. For a short one it is cheaper to ask again.
    fn note_committed_backlogs(&mut self, tenure: &Tenure<'_>, set: usize) -> Result<(), Failure> {
        let is_long =
            |_: &PartitionProgress, queue: &Queue| queue.end_seen - queue.joined_until > RECORDS_AT_ONCE as i64;
        for (topic, indexes) in self.by_topic(tenure, set, is_long) {
            let ends = tenure.fetcher.member.stable_ends(topic, indexes.keys().copied())?;
            for (index, end) in indexes.into_values().zip(ends) {
                self.queues[index].joined_until = self.queues[index].joined_until.max(end);
            }
        }
        Ok(())
    }

    /// Stops waiting for records that an open transaction has hidden for too long.
    fn pass_open_transactions(&mut self, tenure: &Tenure<'_>, number: usize) -> Result<(), Failure> {
        let set = &mut self.sets[number];
        if set.heads.is_empty() || set.blocked_since.is_none_or(|since| since.elapsed() < OPEN_TRANSACTION_WAIT) {
            return Ok(());
        }
        set.blocked_since = Some(Instant::now());
        let is_wanted = |owned: &PartitionProgress, queue: &Queue| {
            matches!(queue.kind, QueueKind::Plain | QueueKind::Replays) && queue.is_awaited(owned)
        };
        for (topic, indexes) in self.by_topic(tenure, number, is_wanted) {
            let ends = tenure.fetcher.member.stable_ends(topic, indexes.keys().copied())?;
            for (index, end) in indexes.into_values().zip(ends) {
                self.queues[index].end = self.queues[index].end.min(end);
            }
        }
        Ok(())
    }

    fn check_blocked(&mut self, tenure: &Tenure<'_>, set: usize) {
        let set = &mut self.sets[set];
        let is_blocked = set.indexes.iter().any(|&index| self.queues[index].is_awaited(&tenure.partitions[index]));
        set.blocked_since = is_blocked.then(|| set.blocked_since.unwrap_or_else(Instant::now));
    }

    /// Some partitions of a set, by topic and partition number.
    fn by_topic<'t>(
        &self,
        tenure: &'t Tenure<'_>,
        set: usize,
        is_wanted: impl Fn(&PartitionProgress, &Queue) -> bool,
    ) -> BTreeMap<&'t str, BTreeMap<i32, usize>> {
        let mut wanted = BTreeMap::<_, BTreeMap<_, _>>::new();
        for &index in &self.sets[set].indexes {
            let owned = &tenure.partitions[index];
            if is_wanted(owned, &self.queues[index]) {
                wanted.entry(&*owned.partition.topic).or_default().insert(owned.partition.number, index);
            }
        }
        wanted
    }
}

impl Queue {
    fn head(&self, index: usize) -> Option<Reverse<Head>> {
        let (time, message) = self.records.front()?;
        Some(Reverse(Head { time: *time, is_stream: !self.is_table, part: id::part(&message.record), index }))
    }

    fn first_offset(&self) -> Option<i64> {
        Some(self.records.front()?.1.origin.as_ref()?.offset)
    }

    fn is_awaited(&self, owned: &PartitionProgress) -> bool {
        self.records.is_empty() && owned.offsets.read() < self.end
    }
}

fn weight(message: &Message) -> usize {
    size_of::<Message>() + message.record.size()
}
