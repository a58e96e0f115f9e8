//! Streams and their releases, as they are stored. Nothing here has `Debug`, as all of it may hold secrets.

use std::collections::BTreeMap;

use leat_core::app::{Role, changelog_topic, repartition_topic};
use leat_core::topic;
use leat_core::topic::Prefix;
use leat_kafka::Connection;
use leat_topology::outside::OutsideApp;
use leat_topology::{Arguments, Catalog, FusedStep, PlannedApp, StreamApp, StreamApps, TOPIC_PREFIX};
use serde::{Deserialize, Serialize};

use crate::console::LetterOwner;
use crate::error::Result;

pub const STATE_DIR: &str = "state-dir";
/// They matter only when a topic is created, and a neighbour's count changes them, so they restart nothing.
const TOPIC_OPTIONS: [&str; 4] = ["partitions", "input-partitions", "max-record-size", "topic-settings"];

#[derive(Clone, Deserialize, Serialize)]
pub struct Stream {
    pub name: String,
    pub description: String,
    /// As it was created, or as it last came to run.
    pub recipe: Recipe,
    /// It is new whenever the recipe is, or the stream is deployed or undeployed. A change that names the revision it
    /// was based on cannot undo one that its author has not seen.
    #[serde(default = "first_revision")]
    pub revision: String,
    /// The latest release when it was last undeployed or saved. If that had failed, it is no longer news.
    #[serde(default)]
    pub undeployed_at: u32,
}

/// The revision of a stream that does not exist.
pub const NO_REVISION: &str = "none";

fn first_revision() -> String {
    "0".to_owned()
}

impl Stream {
    /// It is not yet stored, and has [`NO_REVISION`].
    pub fn new(name: &str, description: &str) -> Self {
        let (name, description, revision) = (name.to_owned(), description.to_owned(), NO_REVISION.to_owned());
        Self { name, description, recipe: Recipe::default(), revision, undeployed_at: 0 }
    }

    pub fn is_new(&self) -> bool {
        self.revision == NO_REVISION
    }

    /// The revision is random, so that a stream that is destroyed and created again repeats none.
    pub fn revised(&self, recipe: Recipe) -> Self {
        Self { recipe, revision: format!("{:016x}", fastrand::u64(..)), ..self.clone() }
    }
}

/// All that a user has said of a stream.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Recipe {
    pub definition: String,
    pub properties: Arguments,
    pub functions: Arguments,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Release {
    pub stream: String,
    pub version: u32,
    pub state: ReleaseState,
    /// What made it, such as `rollback to 1`.
    pub action: String,
    /// In milliseconds since the epoch.
    pub created: i64,
    /// Why it failed.
    pub reason: Option<String>,
    pub recipe: Recipe,
    /// Its plan, upstream first.
    pub apps: Vec<ReleasedApp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ReleaseState {
    Deploying,
    /// It has failed, and the release before it is being brought back.
    Reverting,
    Deployed,
    Failed,
    Superseded,
    Undeployed,
}

impl ReleaseState {
    pub fn has_run(self) -> bool {
        matches!(self, Self::Deployed | Self::Superseded | Self::Undeployed)
    }

    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Deploying | Self::Reverting)
    }
}

/// A planned app, with what a rollout needs to know of it.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct ReleasedApp {
    pub stream: String,
    pub label: String,
    pub app: String,
    pub outside: Option<OutsideApp>,
    pub count: usize,
    pub arguments: Arguments,
    pub inputs: Vec<String>,
    /// Such as the table of a join.
    pub further_inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub is_stateful: bool,
    /// It has state, and yet answers no queries, as a join of two streams does not.
    #[serde(default)]
    pub has_no_queries: bool,
    pub hands_over: bool,
    /// It is a source with a group and dead letters.
    #[serde(default)]
    pub has_position: bool,
    /// How long it may take to stop.
    pub stop_seconds: u64,
    /// The last release that restarted it with no change.
    pub forced_in: u32,
}

impl ReleasedApp {
    pub fn of(planned: &PlannedApp) -> Self {
        Self {
            stream: planned.stream.clone(),
            label: planned.label.clone(),
            app: planned.app().to_owned(),
            outside: planned.outside.clone(),
            count: planned.count,
            arguments: planned.arguments.clone(),
            inputs: planned.inputs().filter(|_| planned.spec.role != Role::Source).map(str::to_owned).collect(),
            further_inputs: planned.further_inputs().map(str::to_owned).collect(),
            outputs: planned.all_outputs().map(str::to_owned).collect(),
            is_stateful: planned.spec.is_stateful,
            has_no_queries: false,
            hands_over: planned.spec.listener.is_some_and(|listener| listener.handover_dir.is_some()),
            has_position: planned.spec.has_position,
            stop_seconds: 0,
            forced_in: 0,
        }
    }

    pub fn planned(&self, catalog: &Catalog) -> Result<PlannedApp> {
        let Self { stream, label, outside, count, arguments, .. } = self.clone();
        let spec = outside.as_ref().map_or_else(|| catalog.find(&self.app), |outside| Ok(outside.kind.spec()))?;
        Ok(PlannedApp { stream, label, spec, outside, count, arguments })
    }

    /// `stream.label`, after any `--topic-prefix`.
    pub fn name(&self) -> String {
        topic::of_app(&self.prefixed_stream(), &self.label)
    }

    /// The stream's name on Kafka.
    pub fn prefixed_stream(&self) -> String {
        format!("{}{}", self.prefix().as_str(), self.stream)
    }

    pub fn prefix(&self) -> Prefix {
        Prefix::new(self.argument(TOPIC_PREFIX).unwrap_or_default())
    }

    pub fn argument(&self, name: &str) -> Option<&str> {
        self.arguments.get(name).map(String::as_str)
    }

    /// Those that are fused into it, upstream first.
    pub fn steps(&self) -> Vec<FusedStep> {
        FusedStep::all_in(&self.arguments)
    }

    pub fn group(&self) -> &str {
        self.argument("group").or(self.argument("label").filter(|_| self.has_position)).unwrap_or_default()
    }

    pub fn has_dead_letters(&self) -> bool {
        self.outside.is_none() && (self.has_position || !self.is_source())
    }

    pub fn is_source(&self) -> bool {
        self.inputs.is_empty()
    }

    pub fn all_inputs(&self) -> impl Iterator<Item = &String> {
        self.inputs.iter().chain(&self.further_inputs)
    }

    pub fn dead_letter_topic(&self, input: &str) -> String {
        self.argument("dead-letter-topic")
            .map_or_else(|| self.prefix().dead_letters(input, self.group()), str::to_owned)
    }

    /// With the dead-letter topics of all the topics that it may read.
    pub fn letter_owner(&self, connection: Connection) -> LetterOwner {
        let repartition = self.is_stateful.then(|| repartition_topic(self.group()));
        let inputs = self.all_inputs().cloned().chain(repartition);
        let topics = inputs.map(|input| self.dead_letter_topic(&input)).collect();
        LetterOwner { connection, group: self.group().to_owned(), topics }
    }

    /// The options that a running instance depends on.
    pub fn settings(&self) -> BTreeMap<&str, &str> {
        let arguments = self.arguments.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        arguments.filter(|(name, _)| !TOPIC_OPTIONS.contains(name)).collect()
    }

    /// Whether an instance of one can stay on as an instance of the other.
    pub fn runs_like(&self, other: &Self) -> bool {
        (&self.label, &self.app, &self.outside, self.forced_in, self.settings())
            == (&other.label, &other.app, &other.outside, other.forced_in, other.settings())
    }

    pub fn is_wired_like(&self, other: &Self) -> bool {
        let steps = |app: &Self| Vec::from_iter(app.steps().into_iter().map(|step| step.name));
        (&self.inputs, &self.further_inputs, &self.outputs, self.group(), steps(self))
            == (&other.inputs, &other.further_inputs, &other.outputs, other.group(), steps(other))
    }

    /// A port other than the one that it can hand over, if it was given a number for it.
    pub fn fixed_port(&self) -> Option<u16> {
        self.argument(self.port_option())?.trim().parse().ok().filter(|&port| port != 0)
    }

    pub fn port_option(&self) -> &'static str {
        if self.outside.is_some() { "server.port" } else { "admin-port" }
    }

    /// Whether the two would listen on one port that is not handed over.
    pub fn needs_port_of(&self, other: &Self) -> bool {
        let ports = |app: &Self| app.fixed_port().map_or(0..0, |first| first.into()..usize::from(first) + app.count);
        ports(self).any(|port| ports(other).contains(&port))
    }

    /// Whether both can serve one listening socket, so that the new one can start before the old one stops.
    pub fn shares_socket_with(&self, old: &Self) -> bool {
        self.hands_over && old.hands_over && self.argument("host") == old.argument("host")
    }

    pub fn owned(&self) -> Owned {
        let name = self.name();
        if self.has_position && self.group() == name {
            let positions = leat_core::topic::positions(&format!("{}{}", self.prefix().as_str(), self.stream));
            let mut owned = Owned::by(&self.prefix(), &name, &self.outputs, Some([&positions].into_iter()));
            owned.topics.push(positions);
            return owned;
        }
        let has_own_group = self.group() == name && !self.is_source();
        Owned::by(&self.prefix(), &name, &self.outputs, has_own_group.then(|| self.all_inputs()))
    }
}

/// The topics and the group that are named after an app. Destinations and groups that a user has named may be shared.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Owned {
    pub topics: Vec<String>,
    pub group: Option<String>,
}

impl Owned {
    pub fn of(prefix: &Prefix, app: &StreamApp) -> Self {
        Self::by(prefix, &app.name, app.output.as_slice(), (app.group == app.name).then(|| app.topics_read()))
    }

    /// `inputs` is `None` unless the app has a group of its own name.
    fn by<'a>(
        prefix: &Prefix,
        name: &str,
        outputs: &[String],
        inputs: Option<impl Iterator<Item = &'a String>>,
    ) -> Self {
        let own = outputs.iter().filter(|topic| *topic == name);
        let mut topics: Vec<_> = own.flat_map(|output| [output.clone(), topic::sent(output)]).collect();
        let Some(inputs) = inputs else { return Self { topics, group: None } };
        topics.extend([prefix.settled(name), changelog_topic(name), repartition_topic(name), topic::filtered(name)]);
        for input in inputs.cloned().chain([repartition_topic(name)]) {
            topics.extend([prefix.dead_letters(&input, name), prefix.retries(&input, name)]);
        }
        Self { topics, group: Some(name.to_owned()) }
    }
}

/// What each of a release's apps is told of the others.
pub fn stream_apps(catalog: &Catalog, apps: &[ReleasedApp]) -> Result<Option<StreamApps>> {
    Ok(StreamApps::of(&apps.iter().map(|app| app.planned(catalog)).collect::<Result<Vec<_>, _>>()?))
}
