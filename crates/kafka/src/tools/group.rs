//! An app, as far as its group's offsets and its stream's journal tell of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use leat_core::app::changelog_topic;
use leat_core::topic::{self, Prefix};

use super::streams::StreamView;
use crate::client::cluster::{Cluster, Offsets};
use crate::failure::Failure;
use crate::group::{MetadataError, OffsetMetadata, StateMetadata};
use crate::stream::{Journal, JournalContents, Start, fused_topics};
use crate::topics::Topic;

pub struct Group {
    pub name: String,
    /// Those that Kafka has not forgotten.
    pub offsets: Offsets,
    /// One for each topic that it reads or has read, by its name.
    pub inputs: BTreeMap<String, OffsetMetadata>,
    pub journal: Journal,
    pub contents: Arc<JournalContents>,
}

/// What a name on the command line stands for.
pub enum Called {
    Group(Box<Group>),
    /// Upstream first. Last comes a group that is called as the stream, which is how Data Flow names them.
    Stream(Vec<Group>),
}

impl Group {
    pub fn read(cluster: &Arc<Cluster>, name: &str) -> Result<Self, Failure> {
        Self::find(cluster, name)?.ok_or_else(|| unknown(name))?.if_under_prefix_of(cluster)
    }

    /// The name of a Leat app's group wins over that of a stream.
    pub fn all_called(cluster: &Arc<Cluster>, name: &str) -> Result<Called, Failure> {
        if let Some(app) = fused_topics::app_running(cluster, name) {
            return Err(format!("{name} runs inside {app}, which has its offsets and dead letters; name that").into());
        }
        let own = Self::find(cluster, name)?;
        let is_of_leat = own.as_ref().is_some_and(|group| !group.inputs.is_empty());
        let Some(stream) = (!is_of_leat).then(|| StreamView::find(cluster, name)).transpose()?.flatten() else {
            return Ok(Called::Group(own.ok_or_else(|| unknown(name))?.if_under_prefix_of(cluster)?.into()));
        };
        let mut groups = Vec::new();
        for name in stream.groups() {
            groups.extend(Self::find(cluster, name)?.map(|group| group.if_under_prefix_of(cluster)).transpose()?);
        }
        groups.extend(own.filter(|_| !stream.groups().any(|group| group == name)));
        Ok(Called::Stream(groups))
    }

    /// Under another prefix its dead letters would seem never to have been settled, and be replayed twice.
    fn if_under_prefix_of(self, cluster: &Cluster) -> Result<Self, Failure> {
        let (name, given) = (&self.name, cluster.connection.prefix.as_str());
        match self.prefix().as_str() {
            own if own == given || self.inputs.is_empty() => Ok(self),
            "" => Err(Failure::Stop(format!("the topics of {name} have no prefix; leave --topic-prefix out"))),
            own => Err(Failure::Stop(format!("the topics of {name} have a prefix; give --topic-prefix={own}"))),
        }
    }

    pub fn prefix(&self) -> Prefix {
        Prefix::new(self.inputs.values().find_map(|input| input.prefix.as_deref()).unwrap_or_default())
    }

    pub fn find(cluster: &Arc<Cluster>, name: &str) -> Result<Option<Self>, Failure> {
        let (offsets, mut inputs) = (cluster.all_offsets(name)?, BTreeMap::new());
        let mut damaged = Vec::new();
        for ((topic, _), committed) in &offsets {
            match OffsetMetadata::of(committed) {
                Ok(metadata) => inputs.extend(metadata.map(|metadata| (metadata.input.clone(), metadata))),
                // A reset is the way out of this, so it must be possible.
                Err(MetadataError::Damaged(_)) => damaged.push(topic),
                Err(error) => return Err(Failure::from(error)),
            }
        }
        let (journal, contents) = journal_of(cluster, name, &inputs)?;
        for (.., progress) in contents.progress_of(name) {
            inputs.entry(progress.metadata.input.clone()).or_insert_with(|| progress.metadata.clone());
        }
        let prefix = &cluster.connection.prefix;
        let known = contents.wiring.reader(name).filter(|app| !app.place.outside);
        let retries = |topic: &&String| prefix.retried(topic, name).is_some();
        for input in known.iter().flat_map(|app| &app.place.inputs).chain(damaged.into_iter().filter(|it| !retries(it)))
        {
            if !inputs.contains_key(input) {
                let mut metadata = OffsetMetadata::new(input, "", &prefix.dead_letters(input, name)).under(prefix);
                metadata.state = cluster.describe(&changelog_topic(name))?.map(|_| StateMetadata::default());
                inputs.insert(input.clone(), metadata);
            }
        }
        let is_known = !offsets.is_empty() || !inputs.is_empty();
        Ok(is_known.then(|| Self { name: name.to_owned(), offsets, inputs, journal, contents }))
    }

    pub fn of_leat(cluster: &Arc<Cluster>, name: &str) -> Result<Self, Failure> {
        Self::read(cluster, name)?.if_of_leat()
    }

    pub fn if_of_leat(self) -> Result<Self, Failure> {
        match self.inputs.is_empty() {
            true => {
                Err(format!("the group {} is not a Leat app's; an app's group is <stream>.<label>", self.name).into())
            }
            false => Ok(self),
        }
    }

    pub fn output(&self) -> Option<&str> {
        let of_reader = || self.contents.wiring.reader(&self.name)?.place.output.as_deref();
        self.positions().map_or_else(of_reader, |metadata| metadata.source_of.as_deref())
    }

    /// Set for a source. The `input` of this is the topic of its positions.
    pub fn positions(&self) -> Option<&OffsetMetadata> {
        let is_reader = self.contents.wiring.reader(&self.name).is_some();
        self.inputs.values().find(|metadata| metadata.source_of.is_some() && !is_reader)
    }

    /// Whether an edit of the stream has ended its reading of a topic.
    pub fn has_left(&self, input: &str) -> bool {
        self.contents.wiring.reading(&self.name, input).is_some_and(|reading| reading.is_closed)
    }

    /// The inputs that it has now or, if it has left the stream, all that it has had.
    pub fn present_inputs(&self) -> impl Iterator<Item = (&String, &OffsetMetadata)> {
        let is_in_stream = self.contents.wiring.reader(&self.name).is_some();
        self.inputs.iter().filter(move |(input, _)| !is_in_stream || !self.has_left(input))
    }

    /// Where it would go on in a partition.
    pub fn offset(&self, topic: &Topic, number: i32) -> Option<i64> {
        let committed = self.offsets.get(&(topic.name.to_string(), number)).map(|committed| committed.offset);
        Start::of(&self.contents, &self.name, (&topic.name, number), &topic.id, committed).offset()
    }
}

fn unknown(name: &str) -> Failure {
    Failure::Stop(format!(
        "the group {name} has no offsets, and no stream remembers it or has that name. An app's group is \
         <stream>.<label>, as `leat check` shows, and has offsets once the app has run"
    ))
}

/// A group that a user has named says in its offsets which stream it is in. Once those have expired, every journal
/// is searched for it.
fn journal_of(
    cluster: &Arc<Cluster>,
    group: &str,
    inputs: &BTreeMap<String, OffsetMetadata>,
) -> Result<(Journal, Arc<JournalContents>), Failure> {
    let open = |stream: &str| {
        let journal = Journal::new(cluster.clone(), stream, None);
        journal.read().map(|contents| (journal, contents))
    };
    let knows_it = |contents: &JournalContents| contents.wiring.readings.iter().any(|reading| reading.group == group);
    let named = inputs.values().find_map(|metadata| metadata.stream.as_deref());
    let likely = open(named.or(topic::stream_of(group)).unwrap_or(group))?;
    if inputs.is_empty() && !knows_it(&likely.1) {
        let topics = cluster.topics()?;
        let has_run = topics.iter().any(|name| cluster.connection.prefix.retried(name, group).is_some());
        for stream in topics.iter().filter_map(|name| name.strip_suffix(topic::JOURNAL_SUFFIX)).filter(|_| has_run) {
            // Another team's journal may be closed to this user.
            if let Some(found) = open(stream).ok().filter(|(_, contents)| knows_it(contents)) {
                return Ok(found);
            }
        }
    }
    Ok(likely)
}
