//! A consumer in a group.
//!
//! The rebalance callback runs inside `poll`, where the runner may be in the middle of a transaction. So the callback
//! only notes what has happened, and leaves the rebalance unanswered. The runner's own loop then makes its last commit
//! and gives the partitions up. The group waits for that, up to `max.poll.interval.ms`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use leat_runtime::Binding;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::Authenticated;
use super::bindings::offsets;
use super::cluster::{Cluster, Offsets, TopicPartition, committed, group_is_forbidden};
use super::connection::{self, CONSUMING, Connection, FETCHING, Properties};
use super::deadline;
use super::errors::is_transport_error;
use crate::failure::Failure;

/// `range` gives one member the same partition numbers of every topic, which a join and a retry topic depend on.
const PROTOCOL: &[(&str, &str)] = &[("group.protocol", "classic"), ("partition.assignment.strategy", "range")];

/// Partitions that the group has given this member, in order.
pub struct Assignment {
    pub partitions: Vec<TopicPartition>,
    /// The member id and generation at the time of the assignment. Kafka refuses offsets that are sent with it once the
    /// group has moved on (KIP-447). Asking for it anew at each commit would let a zombie that has since rejoined
    /// commit for partitions that it has lost.
    pub generation: Arc<ConsumerGroupMetadata>,
}

pub struct Member {
    consumer: Authenticated<BaseConsumer<Rebalances>>,
    group: String,
}

impl Member {
    /// `fetch_bytes` is the most that one fetch should bring of a partition.
    pub fn join(
        connection: &Connection,
        binding: &Binding,
        topics: &[&str],
        fetch_bytes: Option<usize>,
    ) -> Result<Self, Failure> {
        let mut fixed = [CONSUMING, PROTOCOL, &[("group.id", &binding.group)]].concat();
        fixed.extend(binding.instance_id.as_deref().map(|id| ("group.instance.id", id)));
        let (mut defaults, fetch_bytes) = (FETCHING.to_vec(), fetch_bytes.map(|bytes| bytes.to_string()));
        defaults.extend(fetch_bytes.as_deref().map(|bytes| ("max.partition.fetch.bytes", bytes)));
        let properties = Properties { defaults: &defaults, fixed: &fixed };
        let consumer: Authenticated<BaseConsumer<_>> = connection.client(properties, Rebalances::default())?;
        consumer.subscribe(topics)?;
        Ok(Self { consumer, group: binding.group.clone() })
    }

    /// `None` does not mean that no record is waiting: any other event ends the wait too.
    pub fn poll(&self, wait: Duration) -> Result<Option<BorrowedMessage<'_>>, Failure> {
        let error = match self.consumer.poll(wait).transpose() {
            Ok(message) => return Ok(message),
            Err(error) => error,
        };
        let group = &self.group;
        match (self.consumer.client().fatal_error(), error.rdkafka_error_code()) {
            (Some((Code::FencedInstanceId, _)), _) => {
                Err(Failure::Stop(format!("another instance has joined the group {group} with the same --instance-id")))
            }
            (Some((_, reason)), _) => Err(Failure::Stop(format!("the Kafka consumer cannot go on: {reason}"))),
            (_, Some(code)) if is_transport_error(code) || code == Code::PollExceeded => Ok(None),
            (_, Some(Code::AutoOffsetReset)) => Err(Failure::Superseded("an offset is out of range".to_owned())),
            (_, Some(Code::GroupAuthorizationFailed)) => Err(group_is_forbidden(group)),
            // Workaround (librdkafka 2.16): the client steps over a batch that it cannot decode, so polling on would
            // lose its records. The next tenure fetches it again.
            _ => Err(Failure::Pause(format!("cannot read as the group {group}: {}", self.rebalances().last_error()))),
        }
    }

    /// Whether the group has given this member's `--instance-id` to a later arrival.
    pub fn is_instance_id_fenced(&self) -> bool {
        matches!(self.consumer.client().fatal_error(), Some((Code::FencedInstanceId, _)))
    }

    /// A new assignment, once. Nothing is fetched until [`fetch`](Self::fetch) says from where.
    pub fn take_assignment(&self) -> Option<Assignment> {
        self.rebalances().assigned.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// The group waits for [`unassign`](Self::unassign), so there is time for a last commit.
    pub fn is_revoked(&self) -> bool {
        self.rebalances().is_revoked.load(Ordering::Relaxed)
    }

    pub fn unassign(&self) {
        self.rebalances().is_revoked.store(false, Ordering::Relaxed);
        let _ = self.consumer.unassign();
    }

    /// Fetches these partitions and no others, from these offsets. Whatever was prefetched is dropped.
    pub fn fetch(&self, from: &TopicPartitionList) -> Result<(), Failure> {
        Ok(self.consumer.assign(from)?)
    }

    pub fn stop_fetching(&self) {
        let _ = self.consumer.assign(&TopicPartitionList::new());
    }

    /// Stops fetching one partition, or goes on after the last record that was polled. A pause outlasts a rebalance.
    pub fn set_paused(&self, topic: &str, number: i32, is_paused: bool) -> Result<(), Failure> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, number);
        Ok(if is_paused { self.consumer.pause(&list) } else { self.consumer.resume(&list) }?)
    }

    /// Where a partition ended when it was last fetched, open transactions included.
    pub fn last_seen_end(&self, topic: &str, number: i32) -> i64 {
        offsets::last_seen_end(self.consumer.client().native_client(), topic, number)
    }

    /// Where these partitions end, or their first open transaction starts.
    pub fn stable_ends(&self, topic: &str, numbers: impl Iterator<Item = i32>) -> Result<Vec<i64>, Failure> {
        stable_ends(&self.consumer, topic, numbers)
    }

    /// Where polling has come to, which unlike a record's offset steps over transaction markers.
    pub fn positions(&self) -> Result<TopicPartitionList, Failure> {
        Ok(self.consumer.position()?)
    }

    pub fn stable_offsets(&self, cluster: &Cluster, partitions: &[TopicPartition]) -> Result<Offsets, Failure> {
        cluster.stable_offsets(&self.group, &self.consumer, partitions)
    }

    /// False also if the broker does not answer soon.
    pub fn has_stable_offset(&self, partition: &TopicPartition) -> bool {
        let offsets = committed(&self.consumer, std::slice::from_ref(partition));
        offsets.is_ok_and(|offsets| offsets.into_iter().all(|(_, offset)| offset.is_ok()))
    }

    /// Commits outside any transaction.
    pub fn commit(&self, offsets: &TopicPartitionList) -> Result<(), Failure> {
        self.consumer.commit(offsets, CommitMode::Sync).map_err(|error| match error.rdkafka_error_code() {
            Some(
                Code::RebalanceInProgress | Code::IllegalGeneration | Code::UnknownMemberId | Code::AssignmentLost,
            ) => Failure::Superseded("the group has moved on".to_owned()),
            _ => Failure::Pause(format!("cannot commit as the group {}: {error}", self.group)),
        })
    }

    /// Leaves the group, so that the others take over at once. With no broker to tell, it gives up soon.
    pub fn leave(self) {
        deadline::within(deadline::CLOSING, move || {
            self.rebalances().is_leaving.store(true, Ordering::Relaxed);
            if self.is_revoked() {
                self.unassign();
            }
            // A static member (KIP-345) does not leave its group on closing, but does on unsubscribing.
            self.consumer.unsubscribe();
            let until = Instant::now() + deadline::CLOSING;
            while self.consumer.subscription().is_ok_and(|topics| topics.count() > 0) && Instant::now() < until {
                self.consumer.poll(Duration::from_millis(5));
            }
            (0..4).for_each(|_| drop(self.consumer.poll(Duration::from_millis(5))));
            drop(self);
        });
    }

    fn rebalances(&self) -> &Rebalances {
        self.consumer.context()
    }
}

/// As [`Member::stable_ends`], for any consumer that sees only what is committed.
pub fn stable_ends<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    topic: &str,
    numbers: impl Iterator<Item = i32>,
) -> Result<Vec<i64>, Failure> {
    let mut query = TopicPartitionList::new();
    numbers.into_iter().try_for_each(|number| query.add_partition_offset(topic, number, Offset::End))?;
    let end_of = |entry: &TopicPartitionListElem<'_>| entry.error().ok().and(entry.offset().to_raw());
    let ask = || {
        consumer.offsets_for_times(query.clone(), Duration::from_secs(5)).ok()?.elements().iter().map(end_of).collect()
    };
    // The client does not follow the leaders of a topic that it does not read. It asks those that it last knew of, even
    // if they are down, until their entry in its cache expires.
    let ask_again = || consumer.fetch_metadata(Some(topic), Duration::from_secs(1)).ok().and_then(|_| ask());
    ask().or_else(ask_again).ok_or_else(|| {
        Failure::Pause(format!("cannot tell where {topic} ends, as the leader of a partition does not answer"))
    })
}

#[derive(Default)]
struct Rebalances {
    assigned: Mutex<Option<Assignment>>,
    is_revoked: AtomicBool,
    is_leaving: AtomicBool,
    last_error: Mutex<String>,
}

impl Rebalances {
    fn last_error(&self) -> String {
        self.last_error.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl ClientContext for Rebalances {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        connection::log(facility, message);
    }

    fn error(&self, _: KafkaError, reason: &str) {
        reason.clone_into(&mut self.last_error.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

impl ConsumerContext for Rebalances {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let mut assigned = self.assigned.lock().unwrap_or_else(PoisonError::into_inner);
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let mut partitions: Vec<TopicPartition> = list.to_topic_map().into_keys().collect();
            partitions.sort();
            // Until the assignment is answered the client cannot join again, so this generation is the right one.
            *assigned = consumer.group_metadata().map(Arc::new).map(|generation| Assignment { partitions, generation });
            let _ = consumer.assign(&TopicPartitionList::new());
        } else if self.is_leaving.load(Ordering::Relaxed) {
            let _ = consumer.unassign();
        } else {
            *assigned = None;
            self.is_revoked.store(true, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::ClientConfig;
    use rdkafka::mocking::MockCluster;

    use super::*;

    #[test]
    fn the_end_of_a_topic_is_found_after_its_leader_has_moved() {
        for is_down in [false, true] {
            let cluster = MockCluster::new(2).unwrap();
            cluster.create_topic("t", 1, 2).unwrap();
            cluster.partition_leader("t", 0, Some(1)).unwrap();
            let consumer: BaseConsumer =
                ClientConfig::new().set("bootstrap.servers", cluster.bootstrap_servers()).create().unwrap();
            assert_eq!(stable_ends(&consumer, "t", 0..1).unwrap(), [0]);

            cluster.partition_leader("t", 0, Some(2)).unwrap();
            if is_down {
                cluster.broker_down(1).unwrap();
            }
            assert_eq!(stable_ends(&consumer, "t", 0..1).unwrap(), [0], "{is_down}");
        }
    }
}
