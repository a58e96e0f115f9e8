//! What a deployer asks of Kafka about one group: how far it has come, and who is in it.

use std::time::Duration;

use leat_runtime::Binding;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::error::RDKafkaErrorCode as Code;
use tokio_util::sync::CancellationToken;

use crate::cluster::{Cluster, Mark, Place};
use crate::connection::{Connection, Quiet, Tuning};
use crate::topics::Topics;

pub struct Survey {
    cluster: Cluster,
    group: String,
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

    /// In offsets, which count the markers of transactions too.
    pub fn lag(&self, topic: &str) -> Result<i64, String> {
        let ends = self.ends(topic)?;
        Ok(self.starts(topic, ends.len())?.into_iter().zip(ends).map(|(start, end)| (end - start).max(0)).sum())
    }

    /// The ids of the live members.
    pub fn members(&self) -> Result<Vec<String>, String> {
        Ok(self.cluster.members(&self.group)?)
    }

    /// Creates the output topic of a binding, if it is missing, as its app would.
    pub fn create_output(&self, binding: &Binding) -> Result<(), String> {
        Ok(Topics::prepare_output(&self.cluster, binding).map(drop)?)
    }

    /// Returns whether there was such a topic.
    pub fn delete_topic(&self, topic: &str) -> Result<bool, String> {
        Ok(self.cluster.describe(topic)?.map(|_| self.cluster.delete(topic)).transpose()?.is_some())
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
