//! Reads the records of a tenure's partitions, and moves their `read` offsets.

use std::time::Duration;

use leat_core::Message;
use leat_core::app::Partition;
use rdkafka::Message as _;

use super::watchdog::{STALL_TIMEOUT, Watchdog};
use crate::client::member::Member;
use crate::client::offset_list;
use crate::client::positions::Positions;
use crate::client::unpack::Unpacker;
use crate::failure::Failure;
use crate::group::{OwnedPartitions, PartitionProgress};
use crate::runner::Worker;
use crate::runner::waiting_replays::WaitingReplays;

pub struct Fetcher<'a> {
    worker: &'a Worker,
    pub member: &'a Member,
    /// `None` while nothing is being fetched.
    positions: Option<Positions>,
    /// For each partition: whether it is paused, because enough of its records wait to be processed.
    paused: Vec<bool>,
    /// Where each partition ended when the tenure began. No former owner has read a record from there on.
    pub ends_at_start: Vec<i64>,
    /// Then the merge sees to it that replays come first.
    is_merged: bool,
    /// While there are any, only the retry topics are fetched.
    replays: WaitingReplays,
    watchdog: Watchdog,
    /// The consumer has stopped fetching, and has to be replaced.
    pub is_stuck: bool,
    /// For each partition: how far it had been read when its topic's id was last compared.
    confirmed: Vec<Option<i64>>,
    unpacker: Unpacker,
    /// The index of the last record's partition, which is most often that of the next too.
    last_read: usize,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(worker: &'a Worker, member: &'a Member, partitions: usize) -> Self {
        Self {
            worker,
            member,
            positions: None,
            paused: vec![false; partitions],
            ends_at_start: Vec::new(),
            is_merged: false,
            replays: WaitingReplays::default(),
            watchdog: Watchdog::default(),
            is_stuck: false,
            confirmed: vec![None; partitions],
            unpacker: Unpacker::default(),
            last_read: 0,
        }
    }

    pub(super) fn start(
        &mut self,
        partitions: &mut OwnedPartitions,
        ends: Vec<i64>,
        is_merged: bool,
    ) -> Result<(), Failure> {
        (self.ends_at_start, self.is_merged) = (ends, is_merged);
        self.fetch(partitions)
    }

    /// The next record, with the index of its partition.
    pub fn poll(
        &mut self,
        partitions: &mut OwnedPartitions,
        wait: Duration,
    ) -> Result<Option<(usize, Message)>, Failure> {
        if self.member.is_revoked() {
            return Ok(None);
        } else if !self.is_fetching() {
            self.fetch(partitions)?;
        } else if !self.replays.is_empty() && self.replays.are_read(partitions) {
            self.member.stop_fetching();
            self.fetch(partitions)?;
        }
        let Some(message) = self.member.poll(wait)? else { return self.note_empty_poll(partitions).map(|()| None) };
        self.watchdog.reset();
        if !partitions[self.last_read].is(message.topic(), message.partition()) {
            self.last_read = partitions.index_of(message.topic(), message.partition())?;
        }
        let index = self.last_read;
        partitions.read_record(index, message.offset())?;
        self.positions.iter_mut().for_each(|positions| positions.note_record(index));
        let record = self.unpacker.with_id(&message, &partitions[index].partition.topic_id);
        Ok(Some((index, Message { origin: Some(partitions[index].position(message.offset())), ..record.into() })))
    }

    pub fn is_fetching(&self) -> bool {
        self.positions.is_some()
    }

    /// Waits with fetching stopped. It still polls, or the group would drop this member after `max.poll.interval.ms`.
    /// The next [`poll`](Self::poll) goes on from the `read` offsets.
    pub fn idle(&mut self, wait: Duration) -> Result<(), Failure> {
        if self.positions.take().is_some() {
            self.member.stop_fetching();
        }
        self.worker.health.note_alive();
        if self.member.is_revoked() {
            std::thread::sleep(wait);
            return Ok(());
        }
        self.member.poll(wait).map(drop)
    }

    /// Stops fetching one partition, or goes on with it.
    pub fn set_paused(&mut self, partitions: &OwnedPartitions, index: usize, is_paused: bool) -> Result<(), Failure> {
        if std::mem::replace(&mut self.paused[index], is_paused) == is_paused {
            return Ok(());
        }
        let Partition { topic, number, .. } = &partitions[index].partition;
        self.member.set_paused(topic, *number, is_paused)
    }

    /// Counts transaction markers and aborted records as read. Otherwise lag would never reach zero, and retention
    /// could delete an offset that the group still stands at.
    pub fn step_over_markers(&mut self, partitions: &mut OwnedPartitions) -> Result<(), Failure> {
        let Some(positions) = &mut self.positions else { return Ok(()) };
        for entry in self.member.positions()?.elements() {
            let index = partitions.index_of(entry.topic(), entry.partition())?;
            if let Some(position) = positions.trusted(index, entry.offset(), partitions[index].offsets.read()) {
                partitions.read_until(index, position);
            }
        }
        Ok(())
    }

    /// Call it before what was read takes effect.
    ///
    /// Workaround (librdkafka 2.16): if a topic is deleted and made again, the consumer reads the new one from the old
    /// offset and reports nothing. That would skip the new topic's first records. So the topic's id is compared, at the
    /// cost of a request for each commit. Brokers before Kafka 2.8 have no topic ids, and there it goes unnoticed.
    pub fn confirm_topic_ids(&mut self, partitions: &OwnedPartitions) -> Result<(), Failure> {
        let mut rest = &mut self.confirmed[..];
        for of_topic in partitions.by_topic() {
            let Partition { topic, topic_id, .. } = &of_topic[0].partition;
            let confirmed = rest.split_off_mut(..of_topic.len()).unwrap_or_default();
            let has_moved = |(owned, until): (&PartitionProgress, &Option<i64>)| {
                owned.offsets.read() != until.unwrap_or(owned.offsets.committed())
            };
            if of_topic.iter().zip(&*confirmed).any(has_moved) {
                if self.worker.cluster.describe(topic)?.is_none_or(|now| now.id != **topic_id) {
                    return Err(Failure::Superseded(format!("the topic {topic} has changed")));
                }
                confirmed.iter_mut().zip(of_topic).for_each(|(until, owned)| *until = Some(owned.offsets.read()));
            }
        }
        Ok(())
    }

    fn fetch(&mut self, partitions: &mut OwnedPartitions) -> Result<(), Failure> {
        if !self.is_merged {
            self.replays = WaitingReplays::find(self.member, partitions)?;
        }
        let wanted = partitions.iter().filter(|owned| self.replays.allow(owned));
        let starts = wanted.map(|owned| (&*owned.partition.topic, owned.partition.number, owned.offsets.read(), None));
        self.member.fetch(&offset_list(starts)?)?;
        self.positions = Some(Positions::new(partitions.len()));
        self.watchdog.reset();
        self.step_over_markers(partitions)
    }

    fn note_empty_poll(&mut self, partitions: &mut OwnedPartitions) -> Result<(), Failure> {
        let is_due = self.watchdog.is_due(self.worker);
        // Replays end with a transaction marker, which polling does not return.
        if is_due || !self.replays.is_empty() {
            self.step_over_markers(partitions)?;
        }
        let fetched =
            partitions.iter().zip(&self.paused).filter(|(owned, paused)| self.replays.allow(owned) && !**paused);
        let stuck = is_due.then(|| self.watchdog.find_stuck(self.worker, fetched.map(|(owned, _)| owned)));
        let Some(partition) = stuck.flatten() else { return Ok(()) };
        self.is_stuck = true;
        Err(Failure::Pause(format!(
            "{partition} has records, but the Kafka client has fetched none for {} s; trying a new client",
            STALL_TIMEOUT.as_secs()
        )))
    }
}
