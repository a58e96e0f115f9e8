//! What a deployer asks of Kafka about one group: how far it has come, and who is in it.

use std::collections::BTreeMap;
use std::time::Duration;

use leat_runtime::Binding;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::error::RDKafkaErrorCode as Code;
use tokio_util::sync::CancellationToken;

use super::offsets::commit;
use crate::cluster::{Cluster, Mark, Offsets, Place};
use crate::connection::{Connection, Quiet, Tuning};
use crate::group;
use crate::topics::Topics;

pub struct Survey {
    pub(super) cluster: Cluster,
    group: String,
}

/// What was settled when a topic was created.
pub struct Existing {
    pub id: String,
    pub partitions: usize,
    pub replicas: usize,
    /// Empty if this user may not read them.
    pub settings: BTreeMap<String, String>,
}

impl Survey {
    pub fn open(connection: &Connection, group: &str) -> Result<Self, String> {
        Ok(Self {
            cluster: Cluster::new(connection.clone(), group, CancellationToken::new())?,
            group: group.to_owned(),
        })
    }

    /// The end of each partition. A topic that does not exist has none.
    pub fn ends(&self, topic: &str) -> Result<Vec<i64>, String> {
        let Some(description) = self.cluster.describe(topic)? else { return Ok(Vec::new()) };
        Ok(self.cluster.locate(topic, &(0..description.partitions).collect::<Vec<_>>(), Mark::End)?)
    }

    pub fn existing(&self, topic: &str) -> Result<Option<Existing>, String> {
        let Some(description) = self.cluster.describe(topic)? else { return Ok(None) };
        let (partitions, settings) = (description.partitions as usize, self.cluster.settings(topic)?);
        let settings = settings.into_iter().collect();
        Ok(Some(Existing { id: description.id, partitions, replicas: description.replicas, settings }))
    }

    /// In offsets, which count the markers of transactions too.
    pub fn lag(&self, topic: &str) -> Result<i64, String> {
        let ends = self.ends(topic)?;
        Ok(self.starts(topic, ends.len())?.into_iter().zip(ends).map(|(start, end)| (end - start).max(0)).sum())
    }

    /// Whether the group has an offset in it. It has none in a table that each instance reads whole.
    pub fn is_read(&self, topic: &str) -> Result<bool, String> {
        Ok(!self.cluster.offsets(&places(topic, 1))?.is_empty())
    }

    /// The ids of the live members.
    pub fn members(&self) -> Result<Vec<String>, String> {
        Ok(self.cluster.members(&self.group)?)
    }

    /// For an app that cannot do it itself: the group starts where another has stopped, wherever it has no offset.
    pub fn take_over(&self, former: &str, topic: &str) -> Result<(), String> {
        let mut new = places(topic, self.ends(topic)?.len());
        let own = self.cluster.offsets(&new)?;
        new.retain(|place| !own.contains_key(place));
        let inherited = if new.is_empty() { Offsets::new() } else { group::take_over(&self.cluster, former, &new)? };
        let entries = inherited.iter().map(|((_, number), committed)| (topic, *number, committed.offset, None));
        if inherited.is_empty() { Ok(()) } else { commit(&self.cluster.connection, &self.group, entries) }
    }

    /// Creates the output topic of a binding, if it is missing, as its app would.
    pub fn create_output(&self, binding: &Binding) -> Result<(), String> {
        Ok(Topics::prepare_output(&self.cluster, binding).map(drop)?)
    }

    pub fn delete_topic(&self, topic: &str) -> Result<(), String> {
        Ok(self.cluster.delete(topic)?)
    }

    pub fn delete_group(&self) -> Result<(), String> {
        let admin: AdminClient<_> = self.cluster.connection.client(Tuning { defaults: &[], fixed: &[] }, Quiet(()))?;
        // An outage ends it here, since librdkafka aborts if a request times out and its coordinator then comes back.
        self.members()?;
        let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(30)));
        let runtime = tokio::runtime::Builder::new_current_thread().build().map_err(|error| error.to_string())?;
        let failed = |error: &dyn std::fmt::Display| format!("cannot delete the group {}: {error}", self.group);
        match runtime.block_on(admin.delete_groups(&[&self.group], &options)).map_err(|error| failed(&error))?.pop() {
            Some(Err((_, code))) if code != Code::GroupIdNotFound => Err(failed(&code)),
            _ => Ok(()),
        }
    }

    /// Where the group would go on in each partition.
    fn starts(&self, topic: &str, partitions: usize) -> Result<Vec<i64>, String> {
        if partitions == 0 {
            return Ok(Vec::new());
        }
        let places = places(topic, partitions);
        let (numbers, offsets): (Vec<_>, _) =
            (places.iter().map(|place| place.1).collect(), self.cluster.offsets(&places)?);
        let firsts = self.cluster.locate(topic, &numbers, Mark::Beginning)?;
        let start =
            |(place, first): (_, i64)| offsets.get(place).map_or(first, |committed| committed.offset.max(first));
        Ok(places.iter().zip(firsts).map(start).collect())
    }
}

fn places(topic: &str, partitions: usize) -> Vec<Place> {
    (0..).take(partitions).map(|number| (topic.to_owned(), number)).collect()
}
