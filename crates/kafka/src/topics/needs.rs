//! The topics and rights that apps need, for a cluster on which someone else creates and grants them.

use std::collections::{BTreeMap, BTreeSet};

use leat_core::app::{InputKind, changelog_topic, repartition_topic};
use leat_core::topic;
use leat_runtime::{Binding, Driver, Guarantee, Instance};

use super::wanted::{self, FOR_EVER, WantedTopic, count};

const READ: &[&str] = &["Read", "DescribeConfigs"];
const WRITE: &[&str] = &["Write", "DescribeConfigs"];
const BOTH: &[&str] = &["Read", "Write", "DescribeConfigs"];

/// It reaches no broker, so it takes every topic for missing.
#[derive(Default)]
pub struct Needs {
    /// In the order in which records meet them.
    pub topics: Vec<NeededTopic>,
    /// The operations on each resource, by its kind, its pattern type and its name, in the words of `kafka-acls.sh`.
    pub acls: BTreeMap<(&'static str, &'static str, String), BTreeSet<&'static str>>,
}

pub struct NeededTopic {
    pub name: String,
    /// `Err` names the topic that it must have as many partitions as. `Ok(None)` is any number.
    pub partitions: Result<Option<i32>, String>,
    pub settings: BTreeMap<String, String>,
}

/// A topic that others take after.
struct Model {
    name: String,
    wanted: WantedTopic,
}

impl Needs {
    pub fn add(&mut self, Instance { driver, stage, binding, .. }: &Instance) {
        let mut binding = binding.clone();
        if let Driver::Source(source) = driver {
            binding.max_record_size = binding.max_record_size.max(source.largest_value());
        }
        let (binding, group) = (&binding, &binding.group);
        let ordinary = |name: &String, partitions| Model {
            name: name.clone(),
            wanted: wanted::ordinary(binding, name, partitions),
        };
        let inputs: Vec<_> =
            binding.inputs.iter().map(|name| ordinary(name, count(binding.input_partitions))).collect();
        for input in &inputs {
            self.topic(&input.name, &input.wanted, None, READ);
            self.beside(binding, input);
        }
        if let Some(own) = binding.positions_topic().map(|name| Model { name, wanted: wanted::positions(binding) }) {
            self.topic(&own.name, &own.wanted, None, BOTH);
            self.beside(binding, &own);
        }
        if let Some((declared, first)) = stage.stateful().zip(inputs.first()) {
            let other =
                declared.other.as_ref().map(|other| (other.kind, ordinary(&other.topic, first.wanted.partitions)));
            other.iter().for_each(|(_, other)| self.topic(&other.name, &other.wanted, None, READ));
            let joined = other.filter(|(kind, _)| *kind != InputKind::GlobalTable).map(|(_, other)| other);
            joined.iter().for_each(|other| self.beside(binding, other));
            let like = joined.as_ref().unwrap_or(first);
            let (limit, partitions) =
                (first.wanted.limit(), if declared.has_one_task { Some(1) } else { like.wanted.partitions });
            if declared.rekey.is_some() {
                let own =
                    Model { name: repartition_topic(group), wanted: wanted::repartition(binding, limit, partitions) };
                // The app deletes what it has processed.
                self.topic(&own.name, &own.wanted, Some(&like.name), &[BOTH, &["Delete"]].concat());
                self.beside(binding, &own);
            }
            self.topic(&changelog_topic(group), &wanted::changelog(binding, limit, partitions), Some(&like.name), BOTH);
            let late = declared.late_topic.as_ref();
            late.iter().for_each(|late| {
                self.topic(late, &wanted::between_apps(binding, count(binding.partitions)), None, WRITE)
            });
        }
        if let Some(output) = binding.output.as_ref().map(|name| ordinary(name, count(binding.partitions))) {
            self.topic(&output.name, &output.wanted, None, WRITE);
        }
        if !binding.place.steps.is_empty() {
            self.topic(&topic::filtered(group), &wanted::filter_notes(binding), None, BOTH);
        }
        if let Some(stream) = binding.stream() {
            self.topic(&topic::journal(stream), &wanted::journal(None), None, BOTH);
        }
        if binding.has_group() {
            self.topic(&binding.prefix.settled(group), &wanted::settled(), None, BOTH);
            self.grant("group", "literal", group, &["Read"]);
            let former = binding.take_over_from.iter().filter(|former| !former.is_empty());
            former.for_each(|former| self.grant("group", "literal", former, &["Describe"]));
            // `leat dlq` needs one even for an app that has no transactions.
            let is_exact = binding.guarantee == Guarantee::ExactlyOnce;
            self.grant(
                "transactional-id",
                "prefixed",
                &format!("{group}:{}", if is_exact { "" } else { "dlq" }),
                &["Write"],
            );
        }
    }

    fn beside(&mut self, binding: &Binding, input: &Model) {
        let wanted = wanted::own(binding, input.wanted.limit(), input.wanted.partitions, FOR_EVER);
        for name in [binding.dead_letter_topic(&input.name), binding.prefix.retries(&input.name, &binding.group)] {
            self.topic(&name, &wanted, Some(&input.name), BOTH);
        }
    }

    fn topic(&mut self, name: &str, wanted: &WantedTopic, like: Option<&str>, operations: &[&'static str]) {
        self.grant("topic", "literal", name, operations);
        if self.topics.iter().all(|known| known.name != name) {
            let partitions =
                like.filter(|_| wanted.partitions.is_none()).map_or(Ok(wanted.partitions), |it| Err(it.to_owned()));
            self.topics.push(NeededTopic {
                name: name.to_owned(),
                partitions,
                settings: wanted.choices().swap_remove(0),
            });
        }
    }

    fn grant(&mut self, kind: &'static str, pattern: &'static str, name: &str, operations: &[&'static str]) {
        self.acls.entry((kind, pattern, name.to_owned())).or_default().extend(operations);
    }
}
