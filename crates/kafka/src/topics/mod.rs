//! The topics of one app: making sure that they exist, and checking a record against the one that it is for.

pub mod audit;
mod creation;
pub mod needs;
mod replication;
mod state;
mod topic;
pub mod wanted;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_core::app::InputKind;
use leat_core::{Rejection, change};
use leat_runtime::{Binding, Outgoing, Stage};

use self::creation::Creation;
pub use self::state::StateTopics;
pub use self::topic::{Retention, Topic};
use self::wanted::WantedTopic;
pub use self::wanted::count;
use crate::client::ProducerRecord;
use crate::client::cluster::Cluster;
use crate::failure::Failure;

/// In a flood of refusals, the settings of their topic are looked up no more often than this.
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);

/// A topic that an app reads, with the two that its dead letters pass through.
#[derive(Clone, Debug)]
pub struct Input {
    pub topic: Topic,
    pub kind: InputKind,
    pub retries: Topic,
    pub dead_letters: Topic,
}

#[derive(Clone)]
pub struct Topics {
    pub inputs: Vec<Input>,
    pub state: Option<StateTopics>,
    /// The one input is the topic of a source's positions. Its group reads only the retry topic, and writes this.
    has_positions: bool,
    output: Option<Topic>,
    /// Those that records have named, each with the reason if it cannot be written.
    routed: HashMap<Arc<str>, Result<Topic, Rejection>>,
    new_output: WantedTopic,
    rechecked: Option<Instant>,
}

impl Topics {
    pub fn prepare(cluster: &Cluster, binding: &Binding, stage: &Stage) -> Result<Self, Failure> {
        let creation = Creation { cluster, binding };
        let (inputs, state) = match stage.stateful() {
            Some(declared) => state::prepare(creation, stage, declared).map(|(inputs, state)| (inputs, Some(state)))?,
            None if let Some(name) = binding.positions_topic() => (vec![creation.positions(&name)?], None),
            None => {
                let partitions = count(binding.input_partitions);
                let input = |name: &String| creation.input(creation.ordinary(name, partitions)?, InputKind::Main);
                (binding.inputs.iter().map(input).collect::<Result<_, _>>()?, None)
            }
        };
        let mut topics = Self { inputs, state, ..Self::prepare_output(cluster, binding)? };
        topics.routed = topics.repartition().map(|topic| (topic.name.clone(), Ok(topic.clone()))).into_iter().collect();
        topics.read().chain(topics.global_table()).chain(topics.positions()).try_for_each(Topic::require_read)?;
        topics.written().try_for_each(Topic::require_write)?;
        Ok(topics)
    }

    /// As if the app read nothing.
    pub fn prepare_output(cluster: &Cluster, binding: &Binding) -> Result<Self, Failure> {
        let (creation, partitions) = (Creation { cluster, binding }, count(binding.partitions));
        let output = binding.output.as_ref().map(|name| creation.ordinary(name, partitions)).transpose()?;
        let new_output = wanted::between_apps(binding, partitions);
        let (inputs, state, routed, rechecked) = Default::default();
        Ok(Self { inputs, state, has_positions: binding.has_position, output, routed, new_output, rechecked })
    }

    pub fn repartition(&self) -> Option<&Topic> {
        self.inputs.iter().find(|input| input.kind == InputKind::Repartition).map(|input| &input.topic)
    }

    pub fn global_table(&self) -> Option<&Topic> {
        self.state.as_ref()?.global_table.as_ref()
    }

    /// Those that the group reads.
    pub fn read(&self) -> impl Iterator<Item = &Topic> {
        self.inputs.iter().flat_map(|input| [&input.topic, &input.retries]).skip(usize::from(self.has_positions))
    }

    fn positions(&self) -> Option<&Topic> {
        self.inputs.first().filter(|_| self.has_positions).map(|input| &input.topic)
    }

    pub fn written(&self) -> impl Iterator<Item = &Topic> {
        let own = self.state.iter().map(|state| &state.changelog).chain(self.repartition()).chain(self.positions());
        self.output.iter().chain(self.inputs.iter().map(|input| &input.dead_letters)).chain(own)
    }

    /// The topic that this record names, if that has yet to be [added](Self::add_route).
    pub fn unknown_route(&self, output: &Outgoing) -> Option<Arc<str>> {
        output.topic.as_ref().filter(|&name| !self.routed.contains_key(name)).cloned()
    }

    /// Creates a topic that a record has named, if it is missing. Returns how many partitions it can be written to.
    pub fn add_route(&mut self, cluster: &Cluster, name: Arc<str>) -> Result<i32, Failure> {
        let prefix = &cluster.connection.prefix;
        let topic = if self.read().any(|read| read.name == name) {
            Err(format!("the route {name} is the topic that this app reads"))
        } else if !prefix.as_str().is_empty() && prefix.reserves(&name) {
            // A router refuses such names itself, but does not know the prefix.
            Err(format!("the route {name} is reserved for dead letters and replays"))
        } else {
            match replication::ensure(cluster, &name, &self.new_output)? {
                Ok(description) => Ok(Topic::described(cluster, &name, description)?),
                Err(reason) => Err(reason),
            }
        };
        topic.iter().try_for_each(Topic::require_write)?;
        let partitions = topic.as_ref().map_or(0, |topic| topic.partitions);
        self.routed.insert(name, topic.map_err(Rejection::new));
        Ok(partitions)
    }

    /// Those that results go to: the output, and the topics that records have named.
    pub fn targets(&self) -> impl Iterator<Item = &Topic> {
        self.output.iter().chain(self.routed.values().flatten())
    }

    pub fn output(&self) -> Option<&Topic> {
        self.output.as_ref()
    }

    pub fn target_called(&self, name: &str) -> Option<&Topic> {
        self.output.as_ref().filter(|output| *output.name == *name).or_else(|| self.routed.get(name)?.as_ref().ok())
    }

    /// Checks a record against its topic, and gives it its partition. `None` if the app has nowhere to write it.
    pub fn address(&self, mut output: Outgoing, now_ms: i64) -> Result<Option<ProducerRecord>, Rejection> {
        let Some(topic) = self.target(&output)? else { return Ok(None) };
        if topic.partitions > 1 {
            change::note_unordered(&mut output.record);
        }
        topic.admit(&output.record)?;
        let partition = topic.partition(output.placement)?;
        // The results of a backlog can all be too old for the topic. Left to the broker, each would cost a tenure.
        if output.is_released {
            topic.admit_age(&output.record, now_ms)?;
        }
        Ok(Some(ProducerRecord { topic: topic.name.clone(), partition, record: output.record }))
    }

    /// The topics with these names, which have just refused a record, unless that was asked a moment ago. An operator
    /// may have changed them as the last refusal advised, and should not have to wait for the monitor to notice.
    /// `None` stands for the app's output.
    pub fn due_for_recheck(&mut self, names: &[Option<Arc<str>>]) -> Vec<Topic> {
        if self.rechecked.is_some_and(|then| then.elapsed() < RECHECK_INTERVAL) {
            return Vec::new();
        }
        self.rechecked = Some(Instant::now());
        let is_output = |topic: &Topic| self.output.as_ref().is_some_and(|output| output.name == topic.name);
        let is_named =
            |topic: &&Topic| names.iter().any(|name| name.as_ref().map_or(is_output(topic), |it| *it == topic.name));
        self.targets().filter(is_named).cloned().collect()
    }

    /// `None` in an app that ends a stream, and so has nowhere to send replies.
    fn target(&self, output: &Outgoing) -> Result<Option<&Topic>, Rejection> {
        match output.topic.as_ref().and_then(|name| self.routed.get(name)) {
            Some(routed) => routed.as_ref().map(Some).map_err(Rejection::clone),
            None => Ok(self.output.as_ref()),
        }
    }
}

/// Whether any of them is no longer as it was described.
pub fn has_changed<'a>(cluster: &Cluster, topics: impl IntoIterator<Item = &'a Topic>) -> Result<bool, Failure> {
    for topic in topics {
        if !topic.is_unchanged(cluster)? {
            return Ok(true);
        }
    }
    Ok(false)
}
