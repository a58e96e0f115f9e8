//! The settings of the topics that an app creates.

use std::num::NonZeroUsize;

use leat_core::topic;
use leat_runtime::Binding;

use super::topic::DEFAULT_LIMIT;
use super::{Input, Side, Topic};
use crate::bindings::admin::NewTopic;
use crate::cluster::Cluster;
use crate::failure::Failure;

/// For the key and headers that travel with a value, and for those that a dead letter gains.
const HEADER_ROOM: usize = 48_000;
/// A compressed batch can bring a record that is larger than its topic's limit, and Leat's own topics take it plain.
const LEAST_OWN_LIMIT: usize = 8 << 20;

pub const FOR_EVER: &[(&str, &str)] =
    &[("retention.ms", "-1"), ("retention.bytes", "-1"), ("cleanup.policy", "delete")];

#[derive(Clone, Copy)]
pub struct Creation<'a> {
    pub cluster: &'a Cluster,
    pub binding: &'a Binding,
}

impl Creation<'_> {
    /// A topic between apps.
    pub fn ordinary(self, partitions: Option<i32>) -> NewTopic {
        self.with_limit(partitions, self.binding.max_record_size.saturating_add(HEADER_ROOM))
    }

    /// A topic of the app's own, with room for any record of `source`.
    pub fn own(
        self,
        name: &str,
        source: &Topic,
        partitions: i32,
        settings: &[(&'static str, &str)],
    ) -> Result<Topic, Failure> {
        let mut new = self.with_limit(Some(partitions), (source.limit + HEADER_ROOM).max(LEAST_OWN_LIMIT));
        new.settings.extend(settings.iter().map(|(name, value)| (*name, (*value).to_owned())));
        Topic::ensure(self.cluster, name, &new)
    }

    pub fn input(self, topic: Topic, side: Side) -> Result<Input, Failure> {
        let beside = |name: String| self.own(&name, &topic, topic.partitions, FOR_EVER);
        let dead_letters = beside(self.binding.dead_letter_topic(&topic.name))?;
        let retries = beside(topic::retries(&topic.name, &self.binding.group))?;
        Ok(Input { topic, side, retries, dead_letters })
    }

    fn with_limit(self, partitions: Option<i32>, limit: usize) -> NewTopic {
        NewTopic {
            partitions,
            replication_factor: count(self.binding.replication_factor),
            settings: (limit > DEFAULT_LIMIT).then(|| ("max.message.bytes", limit.to_string())).into_iter().collect(),
        }
    }
}

pub fn count(option: Option<NonZeroUsize>) -> Option<i32> {
    option.map(|count| i32::try_from(count.get()).unwrap_or(i32::MAX))
}
