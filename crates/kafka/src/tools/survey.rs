//! What a deployer asks of Kafka about one group: how far it has come, who is in it, and taking a topic over from others.

use std::time::Duration;

use leat_runtime::Binding;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::error::RDKafkaErrorCode as Code;
use tokio_util::sync::CancellationToken;

use super::offsets::commit;
use crate::cluster::{Cluster, Mark, Place};
use crate::connection::{Connection, Quiet, Tuning};
use crate::group::{Bookmark, Reset};
use crate::outsider::Outsider;
use crate::scan::Scan;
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

    /// Whether a committed record before these ends is still to be read. Java's consumer leaves its offset before a
    /// last transaction marker, so offsets alone cannot tell.
    pub fn has_unread(&self, topic: &str, ends: &[i64]) -> Result<bool, String> {
        for ((number, start), &end) in (0..).zip(self.starts(topic, ends.len())?).zip(ends) {
            if start < end && !Scan::new(&self.cluster)?.part(topic, number, start..end, &mut |_, _| Ok(false))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The ids of the live members.
    pub fn members(&self) -> Result<Vec<String>, String> {
        Ok(self.cluster.members(&self.group)?)
    }

    /// Moves the group to the furthest offset of the former groups, and never back, so it can be repeated. If there is
    /// anything to move, it must have no members. Given its dead-letter topic, offsets that a sink has stored follow.
    pub fn inherit(&self, topic: &str, formers: &[&str], dead_letter_topic: Option<&str>) -> Result<(), String> {
        let Some(description) = self.cluster.describe(topic)? else { return Ok(()) };
        let places = places(topic, description.partitions as usize);
        let offsets_of = |group: &&str| {
            self.cluster.stable_offsets(group, &*Outsider::of_group(&self.cluster.connection, group)?, &places)
        };
        let (own, formers) =
            (offsets_of(&&*self.group)?, formers.iter().map(offsets_of).collect::<Result<Vec<_>, _>>()?);
        let bookmark = dead_letter_topic.map(|dead_letters| {
            let mut bookmark = Bookmark::new(topic, &description.id, dead_letters);
            bookmark.reset = Some(Reset::Moved);
            bookmark
        });
        let moves = places.iter().filter_map(|place| {
            let furthest = formers.iter().filter_map(|offsets| Some(offsets.get(place)?.offset)).max()?;
            let is_ahead = own.get(place).is_none_or(|own| own.offset < furthest);
            is_ahead.then_some((topic, place.1, furthest, bookmark.as_ref()))
        });
        let moves: Vec<_> = moves.collect();
        if moves.is_empty() { Ok(()) } else { commit(&self.cluster.connection, &self.group, moves) }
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
