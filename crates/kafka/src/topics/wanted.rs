//! The settings of the topics that an app creates. Nothing here reaches Kafka, so `leat check` can print the same.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use leat_runtime::Binding;
use leat_topology::topic_settings::OF_A_TABLE;

use super::topic::DEFAULT_LIMIT;

const LIMIT: &str = "max.message.bytes";
/// For the key and headers that travel with a value, and for those that a dead letter gains.
const HEADER_ROOM: usize = 48_000;
/// A compressed batch can bring a record that is larger than its topic's limit, so Leat's own topics take this much
/// plain. It is also the most that many managed clusters allow.
const USUAL_CAP: usize = 8 << 20;

pub const FOR_EVER: Settings = &[("retention.ms", "-1"), ("retention.bytes", "-1"), ("cleanup.policy", "delete")];
pub const COMPACTED: Settings = &[("cleanup.policy", "compact")];
/// Kafka neither compacts nor deletes a partition's newest segment, which by default takes a gigabyte.
const SMALL_SEGMENTS: Settings = &[("segment.bytes", "67108864")];

type Settings = &'static [(&'static str, &'static str)];
pub type Configs = BTreeMap<String, String>;

/// A topic to create.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WantedTopic {
    /// Each of these two is the broker's choice if it is `None`.
    pub partitions: Option<i32>,
    pub replication_factor: Option<i32>,
    /// The promise rests on these, or the user has asked for them.
    pub required: Configs,
    /// These only save space or time. A cluster that refuses them does without.
    pub preferred: Configs,
    /// The values of `max.message.bytes` to try, in order. `None` leaves it to the broker.
    limits: Vec<Option<usize>>,
}

impl WantedTopic {
    /// Its settings at their best, and then with less and less.
    pub fn choices(&self) -> Vec<Configs> {
        let mut choices = Vec::new();
        for limit in self.limits.iter().copied().chain(self.limits.is_empty().then_some(None)) {
            for preferred in [self.preferred.clone(), Configs::new()] {
                let limit = limit.map(|bytes| (LIMIT.to_owned(), bytes.to_string()));
                let configs = preferred.into_iter().chain(limit).chain(self.required.clone()).collect();
                choices.extend((!choices.contains(&configs)).then_some(configs));
            }
        }
        choices
    }

    /// The size of record that it is meant to take.
    pub fn limit(&self) -> usize {
        self.choices()[0].get(LIMIT).and_then(|bytes| bytes.trim().parse().ok()).unwrap_or(DEFAULT_LIMIT)
    }
}

/// Any topic between apps, such as one that a record names.
pub fn between_apps(binding: &Binding, partitions: Option<i32>) -> WantedTopic {
    let limit = binding.max_record_size.saturating_add(HEADER_ROOM);
    let limits = [limit, limit.min(USUAL_CAP)].map(|limit| (limit > DEFAULT_LIMIT).then_some(limit));
    WantedTopic {
        partitions,
        replication_factor: count(binding.replication_factor),
        required: binding.topic_properties.clone(),
        preferred: Configs::new(),
        limits: limits.into_iter().chain([None]).collect(),
    }
}

/// One that is an input or the output of the app.
pub fn ordinary(binding: &Binding, name: &str, partitions: Option<i32>) -> WantedTopic {
    WantedTopic { required: requested_configs(binding, name), ..between_apps(binding, partitions) }
}

/// A topic of the app's own, with room for any record of a topic with this limit. The promise rests on that room and
/// on `settings`, so `--topic.*` does not change them.
pub fn own(binding: &Binding, source_limit: usize, partitions: Option<i32>, settings: Settings) -> WantedTopic {
    let mut wanted = between_apps(binding, partitions);
    let enough = source_limit + HEADER_ROOM;
    let limits = [enough.max(USUAL_CAP), enough.min(USUAL_CAP.max(source_limit)), source_limit];
    wanted.limits = limits.map(Some).into_iter().chain([None]).collect();
    wanted.required.remove(LIMIT);
    wanted.required.extend(owned(settings));
    wanted
}

pub fn changelog(binding: &Binding, source_limit: usize, partitions: Option<i32>) -> WantedTopic {
    with_small_segments(own(binding, source_limit, partitions, COMPACTED))
}

pub fn repartition(binding: &Binding, source_limit: usize, partitions: Option<i32>) -> WantedTopic {
    let mut wanted = with_small_segments(own(binding, source_limit, partitions, FOR_EVER));
    wanted.required.extend(owned(&[("message.timestamp.type", "CreateTime")]));
    wanted
}

/// An app that starts reads all of the journal, so its segments are closed and compacted every few hours.
pub fn journal(replication_factor: Option<i32>) -> WantedTopic {
    let mut wanted = with_small_segments(WantedTopic { replication_factor, ..settled() });
    wanted.preferred.extend(owned(&[("segment.ms", "14400000")]));
    wanted
}

/// It gets a record with each commit, and a source that starts reads all of it. So its segments are compacted early.
pub fn positions(binding: &Binding) -> WantedTopic {
    let mut wanted = with_small_segments(own(binding, between_apps(binding, None).limit(), Some(1), COMPACTED));
    wanted.preferred.extend(owned(&[("segment.bytes", "8388608")]));
    wanted
}

/// It is of use for as long as the app's input has the records, so it gets the same `--topic.*`.
pub fn filter_notes(binding: &Binding) -> WantedTopic {
    let mut required = binding.topic_properties.clone();
    required.retain(|name, _| name.starts_with("retention."));
    required.extend(owned(&[("cleanup.policy", "delete")]));
    let replication_factor = count(binding.replication_factor);
    with_small_segments(WantedTopic { partitions: Some(1), replication_factor, required, ..WantedTopic::default() })
}

pub fn settled() -> WantedTopic {
    WantedTopic { partitions: Some(1), required: owned(COMPACTED).collect(), ..WantedTopic::default() }
}

/// What the app and its neighbours ask of a topic between them.
pub fn requested_configs(binding: &Binding, name: &str) -> Configs {
    let of_a_table = owned(&OF_A_TABLE).filter(|_| binding.tables.iter().any(|table| table == name));
    let agreed = binding.topic_settings.get(name).cloned().unwrap_or_default();
    of_a_table.chain(binding.topic_properties.clone()).chain(agreed).collect()
}

pub fn count(option: Option<NonZeroUsize>) -> Option<i32> {
    option.map(|count| i32::try_from(count.get()).unwrap_or(i32::MAX))
}

fn with_small_segments(mut wanted: WantedTopic) -> WantedTopic {
    wanted.required.retain(|name, _| SMALL_SEGMENTS.iter().all(|(own, _)| own != name));
    WantedTopic { preferred: owned(SMALL_SEGMENTS).collect(), ..wanted }
}

fn owned(settings: Settings) -> impl Iterator<Item = (String, String)> {
    settings.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()))
}
