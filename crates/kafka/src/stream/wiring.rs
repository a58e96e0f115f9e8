//! Which apps a stream has, and which group has read which topic, now and before.

use std::collections::{BTreeMap, BTreeSet};

use leat_topology::StreamApp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Wiring {
    /// Counts its changes from 1. Of two records with one epoch, the first in the journal is the one that counts.
    pub epoch: u64,
    pub apps: Vec<KnownApp>,
    pub readings: Vec<Reading>,
    /// The groups that a handover is about to close. One of them that begins a tenure takes this back first, which
    /// makes the handover fail and look again. Otherwise it could start just after it was seen to have no members.
    pub stopping: BTreeSet<String>,
    /// The name of each app that a definition has ever had, by which its topics are found when they are to be deleted.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub ever_planned: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct KnownApp {
    #[serde(flatten)]
    pub place: StreamApp,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// It is in the definition that `leat run`, the server or the chart runs.
    Planned,
    ByHand,
    /// Only its group's offsets tell of it. It may have left the stream long ago.
    Adopted,
}

/// One group's reading of one topic.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Reading {
    pub group: String,
    pub topic: String,
    /// What the app writes, or wrote when the reading was closed.
    pub output: Option<String>,
    pub is_closed: bool,
    /// The group that went on where this one ended.
    #[serde(rename = "heir")]
    pub next_reader: Option<String>,
    /// An operator has given up what this reading leaves behind.
    pub is_discarded: bool,
    /// The epoch in which it was last opened or closed, and where it then stood. Progress of an earlier epoch is
    /// out of date.
    pub since: u64,
    pub offsets: TopicOffsets,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct TopicOffsets {
    pub topic_id: String,
    /// By partition. One that is missing is read from its beginning.
    pub next: BTreeMap<i32, i64>,
}

impl Wiring {
    pub fn readers(&self) -> impl Iterator<Item = &KnownApp> {
        self.apps.iter().filter(|app| !app.place.is_source())
    }

    pub fn find(&self, place: &StreamApp) -> Option<&KnownApp> {
        self.apps.iter().find(|app| app.place.is_same_as(place))
    }

    pub fn reader(&self, group: &str) -> Option<&KnownApp> {
        self.readers().find(|app| app.place.group == group)
    }

    pub fn reading(&self, group: &str, topic: &str) -> Option<&Reading> {
        self.readings.iter().find(|reading| reading.group == group && reading.topic == topic)
    }

    pub fn reading_mut(&mut self, group: &str, topic: &str) -> &mut Reading {
        let found = self.readings.iter().position(|reading| reading.group == group && reading.topic == topic);
        let index = found.unwrap_or_else(|| {
            self.readings.push(Reading { group: group.to_owned(), topic: topic.to_owned(), ..Reading::default() });
            self.readings.len() - 1
        });
        &mut self.readings[index]
    }

    /// Whether an app in this place may take records.
    pub fn has(&self, place: &StreamApp) -> bool {
        self.find(place).is_some_and(|known| known.stays_as(place))
    }

    /// The groups that records of a topic reach or have reached, by any wiring that the stream has had.
    pub fn ever_reached_from(&self, topic: &str) -> BTreeSet<&str> {
        let readers = |topic: &str| {
            let readings = self.readings.iter().filter(|reading| reading.topic == topic);
            readings.map(|reading| (&*reading.group, reading.output.as_deref())).collect()
        };
        walk(topic, readers)
    }
}

impl KnownApp {
    /// Whether an instance of this app can run on beside one in `place`.
    pub fn stays_as(&self, place: &StreamApp) -> bool {
        match self.origin {
            // Offsets say nothing of an output, and a group keeps those of a topic that it no longer reads.
            Origin::Adopted => place.inputs.iter().all(|topic| self.place.inputs.contains(topic)),
            _ => self.place.is_wired_like(place),
        }
    }
}

/// The groups among `apps` that records of a topic reach.
pub fn reached_from<'a>(apps: &'a [KnownApp], topic: &str) -> BTreeSet<&'a str> {
    walk(topic, |topic| {
        let readers = apps.iter().filter(|app| app.place.reads(topic));
        readers.map(|app| (&*app.place.group, app.place.output.as_deref())).collect()
    })
}

/// The groups among `apps` that an app's output reaches.
pub fn reached_by<'a>(apps: &'a [KnownApp], app: &StreamApp) -> BTreeSet<&'a str> {
    app.output.as_ref().map(|output| reached_from(apps, output)).unwrap_or_default()
}

/// `readers` gives the group and the output of each reader of a topic.
fn walk<'a>(topic: &str, readers: impl Fn(&str) -> Vec<(&'a str, Option<&'a str>)>) -> BTreeSet<&'a str> {
    let (mut seen, mut waiting) = (BTreeSet::new(), readers(topic));
    while let Some(reader @ (_, output)) = waiting.pop() {
        if seen.insert(reader) {
            waiting.extend(output.map(&readers).unwrap_or_default());
        }
    }
    seen.into_iter().map(|(group, _)| group).collect()
}
