//! The topics that a stream's records can reach, also in other streams, and each group's place in them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use leat_core::app::InputKind;
use leat_core::{now_ms, topic};

use crate::client::cluster::Cluster;
use crate::failure::Failure;
use crate::group::OffsetMetadata;
use crate::tools::Group;
use crate::tools::streams::{AppView, StreamView};
use crate::topics::Topic;

/// A router can write a topic for each customer.
const MOST_TOPICS: usize = 2000;

#[derive(Default)]
pub struct Graph {
    /// Upstream first, as far as there is such an order.
    pub topics: Vec<GraphTopic>,
    pub readers: Vec<Reader>,
    /// The names of the sources that write a topic.
    pub sources: BTreeMap<String, Vec<String>>,
    pub notes: Vec<String>,
}

pub struct GraphTopic {
    pub topic: Topic,
    pub kind: TopicKind,
    /// It is one of the stream's own, and not just downstream of it.
    pub is_own: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TopicKind {
    Records,
    DeadLetters,
    Replays,
}

/// One group's reading of one topic, and of its replays.
#[derive(Clone, Default)]
pub struct Reader {
    pub app: String,
    pub group: String,
    pub kind: ReaderKind,
    pub input: String,
    /// These two are empty for an outside app.
    pub retries: String,
    pub markers: String,
    /// The steps that are fused into it now, and the topic of its notes on steps, if there is one.
    pub steps: Vec<String>,
    pub notes: Option<String>,
    /// A repartition topic comes first, since what is written there leads to the others.
    pub outputs: Vec<String>,
    pub is_transactional: bool,
    /// An edit has ended this reading, so the records after its offsets are another's.
    pub has_left: bool,
    /// Why it takes no records.
    pub hindrance: Option<String>,
    /// By topic and partition.
    pub standings: BTreeMap<(String, i32), Standing>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ReaderKind {
    #[default]
    Stateless,
    Stateful,
    Sink,
    SinkWithFunctions,
    Outside,
}

#[derive(Clone, Default)]
pub struct Standing {
    pub next: i64,
    pub unread: Vec<Range<i64>>,
}

struct Discovery<'a> {
    cluster: &'a Arc<Cluster>,
    all_topics: Vec<String>,
    groups: BTreeMap<String, Option<Arc<Group>>>,
    own: &'a StreamView,
    /// The topics whose readers have yet to be looked for.
    pending: VecDeque<String>,
    seen: BTreeSet<String>,
    graph: Graph,
}

impl Graph {
    pub fn read(cluster: &Arc<Cluster>, stream: &str) -> Result<Self, Failure> {
        let missing = || {
            format!(
                "there is no stream called {stream} on this cluster. A stream is known once it has run on Kafka, and \
                 under the --topic-prefix that it runs with"
            )
        };
        let own = &StreamView::find(cluster, stream)?.ok_or_else(missing)?;
        let (groups, pending, seen, graph) = Default::default();
        let mut discovery = Discovery { cluster, all_topics: cluster.topics()?, groups, own, pending, seen, graph };
        for AppView { place, routes, .. } in &own.apps {
            discovery.pending.extend(place.topics_read().chain(&place.output).chain(routes).cloned());
            for topic in place.output.iter().chain(routes).filter(|_| place.is_source()) {
                discovery.graph.sources.entry(topic.clone()).or_default().push(place.name.clone());
            }
        }
        // A source's positions, and what apps read before an edit.
        for name in own.groups() {
            let inputs = discovery.group(name).map(|group| Vec::from_iter(group.inputs.keys().cloned()));
            discovery.pending.extend(inputs.into_iter().flatten());
        }
        let own_topics: BTreeSet<_> = discovery.pending.iter().cloned().collect();
        while let Some(name) = discovery.pending.pop_front() {
            discovery.visit(&name, own_topics.contains(&name))?;
        }
        Ok(discovery.graph)
    }

    pub fn readers_of<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = &'a Reader> {
        self.readers.iter().filter(move |reader| reader.input == topic || reader.retries == topic)
    }

    /// The topics whose records may have other timestamps than those that they stem from.
    pub fn with_own_times(&self) -> BTreeSet<&str> {
        let changing = self.readers.iter().filter(|it| matches!(it.kind, ReaderKind::Stateful | ReaderKind::Outside));
        let (mut pending, mut found) = (Vec::from_iter(changing.flat_map(|reader| &reader.outputs)), BTreeSet::new());
        while let Some(topic) = pending.pop() {
            if found.insert(&**topic) {
                pending.extend(self.readers_of(topic).flat_map(|reader| &reader.outputs));
            }
        }
        found
    }
}

impl Discovery<'_> {
    fn visit(&mut self, name: &str, is_own: bool) -> Result<(), Failure> {
        let is_of_positions = name == topic::positions(&self.own.name);
        if !self.seen.insert(name.to_owned()) {
            return Ok(());
        }
        let topic = if is_of_positions { None } else { self.add_topic(name, TopicKind::Records, is_own)? };
        // Each reader has a retry topic, whichever stream it is in. Since names may have dots, not every match is a group.
        let of_leat = self.all_topics.iter().filter_map(|retries| topic::reader_of(retries, name));
        let outside = self.own.apps.iter().map(|app| &app.place).filter(|place| place.outside && place.reads(name));
        let names: BTreeSet<_> = of_leat.chain(outside.map(|place| &*place.group)).map(str::to_owned).collect();
        for group in names.iter().filter_map(|group| self.group(group)).collect::<Vec<_>>() {
            let is_own = self.own.groups().any(|own| own == group.name);
            let elsewhere = (!is_own).then(|| StreamView::of(&group.journal.stream, &group.contents)).flatten();
            let view = elsewhere.as_ref().unwrap_or(self.own);
            let app = view.apps.iter().find(|app| app.place.group == group.name);
            let metadata = group.inputs.get(name);
            if metadata.is_none() && !app.is_some_and(|app| app.place.outside) {
                continue;
            }
            let mut reader = self.reader(&group, app, name, metadata);
            let mut read = Vec::from_iter(topic.clone());
            if let Some(metadata) = metadata {
                self.add_topic(&metadata.dead_letters, TopicKind::DeadLetters, is_own)?;
                read.extend(self.add_topic(&reader.retries, TopicKind::Replays, is_own)?);
            }
            for (topic, number) in
                read.iter().flat_map(|topic| (0..topic.partitions).map(move |number| (topic, number)))
            {
                let progress = group.contents.progress(&group.name, &topic.name, number);
                let progress = progress.filter(|progress| !topic::was_made_again(&progress.topic_id, &topic.id));
                let unread = progress.map(|progress| progress.unread.clone()).unwrap_or_default();
                let standing = Standing { next: group.offset(topic, number).unwrap_or(0), unread };
                reader.standings.insert((topic.name.to_string(), number), standing);
            }
            self.pending.extend(reader.outputs.iter().cloned());
            self.graph.readers.push(reader);
        }
        Ok(())
    }

    fn reader(&self, group: &Group, app: Option<&AppView>, input: &str, metadata: Option<&OffsetMetadata>) -> Reader {
        let (name, prefix) = (app.map_or(&group.name, |app| &app.place.name), group.prefix());
        let rekeys = metadata.is_some_and(|it| it.kind == InputKind::Main);
        let rekeyed =
            group.inputs.values().filter(|it| rekeys && it.kind == InputKind::Repartition).map(|it| &*it.input);
        let former = group.contents.wiring.reading(&group.name, input).and_then(|reading| reading.output.as_deref());
        // An edit may have given it another output than the one that is named after it.
        let named_after_it = Some(&**name).filter(|name| self.all_topics.iter().any(|topic| topic == name));
        let mut outputs = Vec::new();
        for topic in
            rekeyed.chain(group.output()).chain(former).chain(named_after_it).chain(group.contents.routes_of(name))
        {
            if topic != input && !outputs.iter().any(|known| known == topic) {
                outputs.push(topic.to_owned());
            }
        }
        let writes = group.output().or(former).is_some();
        let kind = match metadata {
            None => ReaderKind::Outside,
            Some(it) if it.state.is_some() => ReaderKind::Stateful,
            Some(it) if it.routes || writes && !it.writes_replies => ReaderKind::Stateless,
            Some(it) if it.has_functions => ReaderKind::SinkWithFunctions,
            Some(_) => ReaderKind::Sink,
        };
        let mut all_metadata = group.contents.progress_of(&group.name).map(|(.., progress)| &progress.metadata);
        Reader {
            app: name.clone(),
            group: group.name.clone(),
            kind,
            input: input.to_owned(),
            retries: metadata.map(|_| prefix.retries(input, &group.name)).unwrap_or_default(),
            markers: metadata.map(|_| prefix.settled(&group.name)).unwrap_or_default(),
            steps: app
                .filter(|app| app.place.inputs.iter().any(|it| it == input))
                .map(|app| app.place.steps.clone())
                .unwrap_or_default(),
            notes: Some(topic::filtered(&group.name)).filter(|notes| self.all_topics.contains(notes)),
            outputs,
            is_transactional: all_metadata.any(|metadata| metadata.names_transactional_id),
            has_left: group.has_left(input),
            hindrance: app.and_then(|app| app.hindrance(now_ms())),
            standings: BTreeMap::new(),
        }
    }

    /// Another team's group may be closed to this user.
    fn group(&mut self, name: &str) -> Option<Arc<Group>> {
        let find = || {
            let found = Group::find(self.cluster, name);
            let note = |failure| self.graph.notes.push(format!("{name} is left out: {failure}"));
            found.map_err(note).ok().flatten().map(Arc::new)
        };
        self.groups.entry(name.to_owned()).or_insert_with(find).clone()
    }

    fn add_topic(&mut self, name: &str, kind: TopicKind, is_own: bool) -> Result<Option<Topic>, Failure> {
        if let Some(known) = self.graph.topics.iter().find(|it| *it.topic.name == *name && it.kind == kind) {
            return Ok(Some(known.topic.clone()));
        } else if self.graph.topics.len() >= MOST_TOPICS {
            return Err(format!("the stream's records can reach more than {MOST_TOPICS} topics; use `leat tap`").into());
        }
        let found = Topic::find(self.cluster, name)?;
        found.iter().try_for_each(Topic::require_read)?;
        self.graph.topics.extend(found.clone().map(|topic| GraphTopic { topic, kind, is_own }));
        Ok(found)
    }
}
