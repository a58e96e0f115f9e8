//! The topics of one app: making sure that they exist, and checking a record against the one that it is for.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use leat_core::{Record, Rejection, RejectionKind, topic};
use leat_runtime::{Binding, Outgoing, Placement};

use crate::bindings::admin::{Description, NewTopic};
use crate::cluster::{Cluster, Place};
use crate::failure::Failure;

/// Kafka's default `max.message.bytes`.
const DEFAULT_LIMIT: usize = 1_048_588;
/// More than Kafka adds around a record in a batch of one.
const FRAMING: usize = 100;
/// For the key and headers that travel with a value, and for those that a dead letter gains.
const HEADER_ROOM: usize = 48_000;
/// A compressed batch can bring a record that is larger than its topic's limit, and dead letters are not compressed.
const LEAST_DEAD_LETTER_LIMIT: usize = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: Arc<str>,
    pub partitions: i32,
    pub limit: usize,
    is_compacted: bool,
}

impl Topic {
    pub fn find(cluster: &Cluster, name: &str) -> Result<Option<Self>, Failure> {
        cluster.describe(name)?.map(|description| Self::described(cluster, name, description)).transpose()
    }

    pub fn ensure(cluster: &Cluster, name: &str, new: &NewTopic) -> Result<Self, Failure> {
        Self::described(cluster, name, cluster.ensure(name, new)?.map_err(Failure::Stop)?)
    }

    fn described(cluster: &Cluster, name: &str, Description { id, partitions }: Description) -> Result<Self, Failure> {
        let settings = cluster.settings(name)?;
        Ok(Self {
            name: name.into(),
            id: id.into(),
            partitions: partitions.max(1),
            limit: settings.get("max.message.bytes").and_then(|limit| limit.parse().ok()).unwrap_or(DEFAULT_LIMIT),
            is_compacted: settings.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
        })
    }

    pub fn numbers(&self) -> Vec<i32> {
        (0..self.partitions).collect()
    }

    pub fn places(&self) -> impl Iterator<Item = Place> {
        (0..self.partitions).map(|number| (self.name.to_string(), number))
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
    fn partition(&self, placement: Placement) -> Result<Option<i32>, Rejection> {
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

/// A topic that an app reads, with the two that its dead letters pass through.
#[derive(Clone, Debug)]
pub struct Input {
    pub topic: Topic,
    pub retries: Topic,
    pub dead_letters: Topic,
}

/// A record that its topic will take.
pub struct Addressed {
    pub topic: Arc<str>,
    pub partition: Option<i32>,
    pub record: Record,
}

#[derive(Clone)]
pub struct Topics {
    pub inputs: Vec<Input>,
    output: Option<Topic>,
    /// Those that records have named, each with the reason if it cannot be written.
    routed: HashMap<Arc<str>, Result<Topic, Rejection>>,
    new_output: NewTopic,
}

impl Topics {
    pub fn prepare(cluster: &Cluster, binding: &Binding) -> Result<Self, Failure> {
        let number = |count: Option<NonZeroUsize>| count.map(|count| i32::try_from(count.get()).unwrap_or(i32::MAX));
        let new = |partitions, limit: usize| NewTopic {
            partitions,
            replication_factor: number(binding.replication_factor),
            settings: (limit > DEFAULT_LIMIT).then(|| ("max.message.bytes", limit.to_string())).into_iter().collect(),
        };
        let limit = binding.max_record_size.saturating_add(HEADER_ROOM);
        let input = |name: &String| {
            let topic = Topic::ensure(cluster, name, &new(number(binding.input_partitions), limit))?;
            let mut lasting = new(Some(topic.partitions), (topic.limit + HEADER_ROOM).max(LEAST_DEAD_LETTER_LIMIT));
            lasting.settings.extend(
                [("retention.ms", "-1"), ("retention.bytes", "-1"), ("cleanup.policy", "delete")]
                    .map(|(name, value)| (name, value.to_owned())),
            );
            let dead_letters = Topic::ensure(cluster, &binding.dead_letter_topic(name), &lasting)?;
            let retries = Topic::ensure(cluster, &topic::retries(name, &binding.group), &lasting)?;
            Ok::<_, Failure>(Input { topic, retries, dead_letters })
        };
        let inputs = binding.inputs.iter().map(input).collect::<Result<_, _>>()?;
        let new_output = new(number(binding.partitions), limit);
        let output = binding.output.as_ref().map(|name| Topic::ensure(cluster, name, &new_output)).transpose()?;
        Ok(Self { inputs, output, routed: HashMap::new(), new_output })
    }

    pub fn read(&self) -> impl Iterator<Item = &Topic> {
        self.inputs.iter().flat_map(|input| [&input.topic, &input.retries])
    }

    pub fn written(&self) -> impl Iterator<Item = &Topic> {
        self.output.iter().chain(self.inputs.iter().map(|input| &input.dead_letters))
    }

    /// The first topic that these records name and that has yet to be [learnt](Self::learn).
    pub fn unknown(&self, outputs: &[Outgoing]) -> Option<Arc<str>> {
        outputs.iter().filter_map(|output| output.topic.as_ref()).find(|&name| !self.routed.contains_key(name)).cloned()
    }

    /// Creates a topic that a record has named, if it is missing.
    pub fn learn(&mut self, cluster: &Cluster, name: Arc<str>) -> Result<(), Failure> {
        let topic = if self.read().any(|read| read.name == name) {
            Err(format!("the route {name} is the topic that this app reads"))
        } else {
            match cluster.ensure(&name, &self.new_output)? {
                Ok(description) => Ok(Topic::described(cluster, &name, description)?),
                Err(reason) => Err(reason),
            }
        };
        self.routed.insert(name, topic.map_err(Rejection::new));
        Ok(())
    }

    /// Moves what one record became into `addressed`: all of it, or on a rejection none.
    pub fn address(&self, outputs: &mut Vec<Outgoing>, addressed: &mut Vec<Addressed>) -> Result<(), Rejection> {
        let before = addressed.len();
        let outcome = outputs.drain(..).try_for_each(|Outgoing { record, topic, placement }| {
            let topic = match topic.and_then(|name| self.routed.get(&name)) {
                Some(routed) => routed.as_ref().map_err(Rejection::clone)?,
                // An app that ends a stream has nowhere to send replies.
                None => match &self.output {
                    Some(output) => output,
                    None => return Ok(()),
                },
            };
            topic.admit(&record)?;
            addressed.push(Addressed { topic: topic.name.clone(), partition: topic.partition(placement)?, record });
            Ok(())
        });
        outcome.inspect_err(|_| addressed.truncate(before))
    }
}
