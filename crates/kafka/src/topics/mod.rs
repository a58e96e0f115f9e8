//! The topics of one app: making sure that they exist, and checking a record against the one that it is for.

mod creation;
mod state;
mod topic;

use std::collections::HashMap;
use std::sync::Arc;

use leat_core::{Record, Rejection};
use leat_runtime::{Binding, Outgoing, Stage};
use serde::{Deserialize, Serialize};

use self::creation::{Creation, count};
pub use self::state::StateTopics;
pub use self::topic::Topic;
use crate::bindings::admin::NewTopic;
use crate::cluster::Cluster;
use crate::failure::Failure;

/// What an input is to its app. Only a stateful app has other kinds than the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    #[default]
    Main,
    /// The repartition topic.
    Rekeyed,
    Table,
    Stream,
}

impl Side {
    pub fn is_main(&self) -> bool {
        *self == Self::Main
    }
}

/// A topic that an app reads, with the two that its dead letters pass through.
#[derive(Clone, Debug)]
pub struct Input {
    pub topic: Topic,
    pub side: Side,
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
    pub state: Option<StateTopics>,
    output: Option<Topic>,
    /// Those that records have named, each with the reason if it cannot be written.
    routed: HashMap<Arc<str>, Result<Topic, Rejection>>,
    new_output: NewTopic,
}

impl Topics {
    pub fn prepare(cluster: &Cluster, binding: &Binding, stage: &Stage) -> Result<Self, Failure> {
        let creation = Creation { cluster, binding };
        let (inputs, state) = match stage.stateful() {
            Some(declared) => state::prepare(creation, declared).map(|(inputs, state)| (inputs, Some(state)))?,
            None => {
                let new = creation.ordinary(count(binding.input_partitions));
                let input = |name: &String| creation.input(Topic::ensure(cluster, name, &new)?, Side::Main);
                (binding.inputs.iter().map(input).collect::<Result<_, _>>()?, None)
            }
        };
        let mut topics = Self { inputs, state, ..Self::prepare_output(cluster, binding)? };
        topics.routed = topics.repartition().map(|topic| (topic.name.clone(), Ok(topic.clone()))).into_iter().collect();
        Ok(topics)
    }

    /// As if the app read nothing.
    pub fn prepare_output(cluster: &Cluster, binding: &Binding) -> Result<Self, Failure> {
        let new_output = Creation { cluster, binding }.ordinary(count(binding.partitions));
        let output = binding.output.as_ref().map(|name| Topic::ensure(cluster, name, &new_output)).transpose()?;
        Ok(Self { inputs: Vec::new(), state: None, output, routed: HashMap::new(), new_output })
    }

    pub fn repartition(&self) -> Option<&Topic> {
        self.inputs.iter().find(|input| input.side == Side::Rekeyed).map(|input| &input.topic)
    }

    pub fn global_table(&self) -> Option<&Topic> {
        self.state.as_ref()?.global_table.as_ref()
    }

    /// Those that the group reads.
    pub fn read(&self) -> impl Iterator<Item = &Topic> {
        self.inputs.iter().flat_map(|input| [&input.topic, &input.retries])
    }

    pub fn written(&self) -> impl Iterator<Item = &Topic> {
        let own = self.state.iter().map(|state| &state.changelog).chain(self.repartition());
        self.output.iter().chain(self.inputs.iter().map(|input| &input.dead_letters)).chain(own)
    }

    /// The first topic that these records name and that has yet to be [learnt](Self::learn).
    pub fn unknown(&self, outputs: &[Outgoing]) -> Option<Arc<str>> {
        outputs.iter().filter_map(|output| output.topic.as_ref()).find(|&name| !self.routed.contains_key(name)).cloned()
    }

    /// Creates a topic that a record has named, if it is missing. Returns how many partitions it can be written to.
    pub fn learn(&mut self, cluster: &Cluster, name: Arc<str>) -> Result<i32, Failure> {
        let topic = if self.read().any(|read| read.name == name) {
            Err(format!("the route {name} is the topic that this app reads"))
        } else {
            match cluster.ensure(&name, &self.new_output)? {
                Ok(description) => Ok(Topic::described(cluster, &name, description)?),
                Err(reason) => Err(reason),
            }
        };
        let partitions = topic.as_ref().map_or(0, |topic| topic.partitions);
        self.routed.insert(name, topic.map_err(Rejection::new));
        Ok(partitions)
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
