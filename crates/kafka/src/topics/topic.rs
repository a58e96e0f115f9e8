//! One topic as the cluster describes it, and what it will take.

use std::sync::Arc;

use leat_core::{Record, Rejection, RejectionKind};
use leat_runtime::Placement;

use crate::bindings::admin::{Description, NewTopic};
use crate::cluster::{Cluster, Place};
use crate::failure::Failure;

/// Kafka's default `max.message.bytes`.
pub const DEFAULT_LIMIT: usize = 1_048_588;
/// Kafka's default `delete.retention.ms`.
const DEFAULT_TOMBSTONE_LIFE_MS: i64 = 86_400_000;
/// More than Kafka adds around a record in a batch of one.
const FRAMING: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: Arc<str>,
    pub partitions: i32,
    pub limit: usize,
    is_compacted: bool,
    /// Whether it is known to delete records by their age or by its size.
    pub expires: bool,
    /// How long compaction leaves a tombstone.
    pub tombstone_life_ms: i64,
}

impl Topic {
    pub fn find(cluster: &Cluster, name: &str) -> Result<Option<Self>, Failure> {
        cluster.describe(name)?.map(|description| Self::described(cluster, name, description)).transpose()
    }

    pub fn ensure(cluster: &Cluster, name: &str, new: &NewTopic) -> Result<Self, Failure> {
        Self::described(cluster, name, cluster.ensure(name, new)?.map_err(Failure::Stop)?)
    }

    pub(super) fn described(
        cluster: &Cluster,
        name: &str,
        Description { id, partitions }: Description,
    ) -> Result<Self, Failure> {
        let settings = cluster.settings(name)?;
        let has_policy = |word| settings.get("cleanup.policy").is_some_and(|policy| policy.contains(word));
        let tombstone_life = settings.get("delete.retention.ms").and_then(|life| life.parse().ok());
        Ok(Self {
            name: name.into(),
            id: id.into(),
            partitions: partitions.max(1),
            limit: settings.get("max.message.bytes").and_then(|limit| limit.parse().ok()).unwrap_or(DEFAULT_LIMIT),
            is_compacted: has_policy("compact"),
            expires: has_policy("delete"),
            tombstone_life_ms: tombstone_life.unwrap_or(DEFAULT_TOMBSTONE_LIFE_MS),
        })
    }

    pub fn numbers(&self) -> Vec<i32> {
        (0..self.partitions).collect()
    }

    pub fn places(&self) -> impl Iterator<Item = Place> {
        (0..self.partitions).map(|number| (self.name.to_string(), number))
    }

    /// The most bytes of key, value and headers that a record can have.
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(FRAMING)
    }

    /// Refuses what the broker would, since there one record fails a whole transaction.
    pub fn admit(&self, record: &Record) -> Result<(), Rejection> {
        let (name, size) = (&self.name, record.size() + FRAMING);
        if size > self.limit {
            let reason = format!(
                "the record needs {size} bytes, and the topic {name} takes {}; raise its max.message.bytes",
                self.limit
            );
            Err(Rejection::of_kind(RejectionKind::TooLarge, reason))
        } else if self.is_compacted && record.key.is_none() {
            let reason = format!("the topic {name} is compacted, so a record needs a key");
            Err(Rejection::of_kind(RejectionKind::MissingKey, reason))
        } else {
            Ok(())
        }
    }

    /// `None` leaves it to the producer, which hashes the key as Java does.
    pub(super) fn partition(&self, placement: Placement) -> Result<Option<i32>, Rejection> {
        match placement {
            Placement::ByKey => Ok(None),
            Placement::Modulo(number) => Ok(Some((number % self.partitions as u32) as i32)),
            Placement::Exactly(number) if (0..self.partitions.into()).contains(&number) => Ok(Some(number as i32)),
            Placement::Exactly(number) => Err(Rejection::new(format!(
                "there is no partition {number}: the topic {} has 0 to {}",
                self.name,
                self.partitions - 1
            ))),
        }
    }
}
