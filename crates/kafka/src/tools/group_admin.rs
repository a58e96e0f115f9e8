//! What a deployer asks of Kafka about one group: how far it has come, and who is in it.

use std::collections::BTreeMap;

use leat_runtime::Binding;
use tokio_util::sync::CancellationToken;

use super::offsets::commit;
use crate::client::cluster::{Cluster, OffsetSpec, Offsets, TopicPartition};
use crate::client::connection::Connection;
use crate::failure::Failure;
use crate::group;
use crate::topics::Topics;

pub struct GroupAdmin {
    pub(super) cluster: Cluster,
    group: String,
}

/// What was fixed when a topic was created.
pub struct Existing {
    pub id: String,
    pub partitions: usize,
    pub replicas: usize,
    /// Empty if this user may not read them.
    pub settings: BTreeMap<String, String>,
}

impl GroupAdmin {
    pub fn open(connection: &Connection, group: &str) -> Result<Self, Failure> {
        Ok(Self {
            cluster: Cluster::new(connection.clone(), group, CancellationToken::new())?,
            group: group.to_owned(),
        })
    }

    /// The end of each partition. A topic that does not exist has none.
    pub fn ends(&self, topic: &str) -> Result<Vec<i64>, Failure> {
        let Some(description) = self.cluster.describe(topic)? else { return Ok(Vec::new()) };
        self.cluster.list_offsets(topic, &(0..description.partitions).collect::<Vec<_>>(), OffsetSpec::Latest)
    }

    pub fn existing(&self, topic: &str) -> Result<Option<Existing>, Failure> {
        let Some(description) = self.cluster.describe(topic)? else { return Ok(None) };
        let (partitions, settings) = (description.partitions as usize, self.cluster.topic_configs(topic)?);
        let settings = settings.into_iter().collect();
        Ok(Some(Existing { id: description.id, partitions, replicas: description.replicas, settings }))
    }

    /// In offsets, which count the markers of transactions too.
    pub fn lag(&self, topic: &str) -> Result<i64, Failure> {
        let ends = self.ends(topic)?;
        Ok(self.starts(topic, ends.len())?.into_iter().zip(ends).map(|(start, end)| (end - start).max(0)).sum())
    }

    /// Whether the group has an offset in it. It has none in a table that each instance reads whole.
    pub fn is_read(&self, topic: &str) -> Result<bool, Failure> {
        Ok(!self.cluster.committed_offsets(&topic_partitions(topic, 1))?.is_empty())
    }

    /// The ids of the live members.
    pub fn members(&self) -> Result<Vec<String>, Failure> {
        self.cluster.members(&self.group)
    }

    /// For an app that cannot do it itself: the group starts where another has stopped, wherever it has no offset.
    pub fn take_over(&self, former: &str, topic: &str) -> Result<(), Failure> {
        let mut new = topic_partitions(topic, self.ends(topic)?.len());
        let own = self.cluster.committed_offsets(&new)?;
        new.retain(|partition| !own.contains_key(partition));
        let inherited = if new.is_empty() { Offsets::new() } else { group::take_over(&self.cluster, former, &new)? };
        let entries = inherited.iter().map(|((_, number), committed)| (topic, *number, committed.offset, None));
        if inherited.is_empty() { Ok(()) } else { commit(&self.cluster.connection, &self.group, entries) }
    }

    /// Creates the output topic of a binding, if it is missing, as its app would.
    pub fn create_output(&self, binding: &Binding) -> Result<(), Failure> {
        Topics::prepare_output(&self.cluster, binding).map(drop)
    }

    pub fn delete_topic(&self, topic: &str) -> Result<(), Failure> {
        self.cluster.delete(topic)
    }

    pub fn delete_group(&self) -> Result<(), Failure> {
        self.cluster.delete_group(&self.group)
    }

    /// Where the group would go on in each partition.
    fn starts(&self, topic: &str, partitions: usize) -> Result<Vec<i64>, Failure> {
        if partitions == 0 {
            return Ok(Vec::new());
        }
        let partitions = topic_partitions(topic, partitions);
        let (numbers, offsets): (Vec<_>, _) =
            (partitions.iter().map(|partition| partition.1).collect(), self.cluster.committed_offsets(&partitions)?);
        let firsts = self.cluster.list_offsets(topic, &numbers, OffsetSpec::Earliest)?;
        let start = |(partition, first): (_, i64)| {
            offsets.get(partition).map_or(first, |committed| committed.offset.max(first))
        };
        Ok(partitions.iter().zip(firsts).map(start).collect())
    }
}

fn topic_partitions(topic: &str, partitions: usize) -> Vec<TopicPartition> {
    (0..).take(partitions).map(|number| (topic.to_owned(), number)).collect()
}
