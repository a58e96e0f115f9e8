//! The settings of the topics that an app creates.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use leat_core::topic;
use leat_runtime::Binding;
use leat_topology::topic_settings::OF_A_TABLE;

use super::topic::DEFAULT_LIMIT;
use super::{Input, InputKind, Topic};
use crate::client::NewTopic;
use crate::client::cluster::Cluster;
use crate::failure::Failure;

const LIMIT: &str = "max.message.bytes";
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
    pub fn ordinary(self, name: &str, partitions: Option<i32>) -> Result<Topic, Failure> {
        let mut new = self.between_apps(partitions);
        new.configs.extend(requested_configs(self.binding, name));
        Topic::ensure(self.cluster, name, &new)
    }

    /// What any topic between apps gets, such as one that a record names.
    pub fn between_apps(self, partitions: Option<i32>) -> NewTopic {
        self.with_limit(partitions, self.binding.max_record_size.saturating_add(HEADER_ROOM))
    }

    /// A topic of the app's own, with room for any record of `source`. The promise rests on that room and on
    /// `settings`, so `--topic.*` does not change them.
    pub fn own(self, name: &str, source: &Topic, partitions: i32, settings: &[(&str, &str)]) -> Result<Topic, Failure> {
        let limit = (source.limit + HEADER_ROOM).max(LEAST_OWN_LIMIT);
        let mut new = self.with_limit(Some(partitions), limit);
        new.configs.insert(LIMIT.to_owned(), limit.to_string());
        new.configs.extend(owned(settings));
        Topic::ensure(self.cluster, name, &new)
    }

    pub fn input(self, topic: Topic, kind: InputKind) -> Result<Input, Failure> {
        let beside = |name: String| self.own(&name, &topic, topic.partitions, FOR_EVER);
        let dead_letters = beside(self.binding.dead_letter_topic(&topic.name))?;
        let retries = beside(topic::retries(&topic.name, &self.binding.group))?;
        Ok(Input { topic, kind, retries, dead_letters })
    }

    fn with_limit(self, partitions: Option<i32>, limit: usize) -> NewTopic {
        let room = (limit > DEFAULT_LIMIT).then(|| (LIMIT.to_owned(), limit.to_string()));
        let configs = room.into_iter().chain(self.binding.topic_properties.clone()).collect();
        NewTopic { partitions, replication_factor: count(self.binding.replication_factor), configs }
    }
}

/// What the app and its neighbours ask of a topic between them.
pub fn requested_configs(binding: &Binding, name: &str) -> BTreeMap<String, String> {
    let of_a_table = owned(&OF_A_TABLE).filter(|_| binding.tables.iter().any(|table| table == name));
    let agreed = binding.topic_settings.get(name).cloned().unwrap_or_default();
    of_a_table.chain(binding.topic_properties.clone()).chain(agreed).collect()
}

fn owned<'a>(settings: &'a [(&str, &str)]) -> impl Iterator<Item = (String, String)> + 'a {
    settings.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()))
}

pub fn count(option: Option<NonZeroUsize>) -> Option<i32> {
    option.map(|count| i32::try_from(count.get()).unwrap_or(i32::MAX))
}
