//! Makes sure that the topics of an app exist.

use leat_runtime::Binding;

use super::wanted::{self, FOR_EVER};
use super::{Input, InputKind, Topic};
use crate::client::cluster::Cluster;
use crate::failure::Failure;

#[derive(Clone, Copy)]
pub struct Creation<'a> {
    pub cluster: &'a Cluster,
    pub binding: &'a Binding,
}

impl Creation<'_> {
    /// A topic between apps.
    pub fn ordinary(self, name: &str, partitions: Option<i32>) -> Result<Topic, Failure> {
        Topic::ensure(self.cluster, name, &wanted::ordinary(self.binding, name, partitions))
    }

    pub fn positions(self, name: &str) -> Result<Input, Failure> {
        let topic = Topic::ensure(self.cluster, name, &wanted::positions(self.binding))?;
        if topic.expires {
            let reason = format!("retention would delete the source's position in {name}");
            return Err(Failure::Pause(format!("{reason}; set its cleanup.policy to compact")));
        }
        let input = self.input(topic, InputKind::Main)?;
        // One partition of the retry topic means one owner of the source.
        if let Some(Topic { name, .. }) = [&input.topic, &input.retries].iter().find(|topic| topic.partitions > 1) {
            return Err(format!("the topic {name} must have one partition; create it so").into());
        }
        Ok(input)
    }

    pub fn input(self, topic: Topic, kind: InputKind) -> Result<Input, Failure> {
        let Self { cluster, binding } = self;
        let beside = wanted::own(binding, topic.limit, Some(topic.partitions), FOR_EVER);
        let dead_letters = Topic::ensure(cluster, &binding.dead_letter_topic(&topic.name), &beside)?;
        let retries = Topic::ensure(cluster, &binding.prefix.retries(&topic.name, &binding.group), &beside)?;
        Ok(Input { topic, kind, retries, dead_letters })
    }
}
