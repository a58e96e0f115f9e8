//! What an old app would leave behind if the stream went on without it. Every error here is passed on: what cannot be
//! read is never taken to be empty.

use std::collections::BTreeMap;

use leat_core::app::{changelog_topic, repartition_topic};
use leat_core::topic;
use leat_topology::StreamApp;

use super::edit::Edit;
use super::wiring::TopicOffsets;
use super::{Activity, Blocker, JournalContents, JournalEntry, ProgressEntry, Start};
use crate::client::cluster::{Cluster, OffsetSpec};
use crate::client::standalone::StandaloneConsumer;
use crate::failure::Failure;
use crate::group::OffsetMetadata;
use crate::scan::Scan;
use crate::settled::{self, Visit};

pub struct UnfinishedWork<'a> {
    cluster: &'a Cluster,
    journal: &'a JournalContents,
    group: &'a str,
    consumer: StandaloneConsumer,
}

/// Where a group stands in one topic.
pub struct GroupPosition {
    topic: String,
    id: String,
    /// By partition.
    pub(super) starts: Vec<Start>,
    pub ends: Vec<i64>,
    /// The starts that only the journal has, by partition.
    pub uncommitted: BTreeMap<i32, i64>,
    dead_letter_topic: Option<String>,
}

impl<'a> UnfinishedWork<'a> {
    pub fn of(cluster: &'a Cluster, journal: &'a JournalContents, group: &'a str) -> Result<Self, Failure> {
        Ok(Self { cluster, journal, group, consumer: StandaloneConsumer::of_group(&cluster.connection, group)? })
    }

    /// The first thing that keeps `app` from leaving. While it `is_running`, what it will finish as it stops, and what
    /// can only be known after that, is left out.
    pub(super) fn blocker(
        &self,
        edit: &Edit<'_>,
        app: &StreamApp,
        is_running: bool,
    ) -> Result<Option<Blocker>, Failure> {
        let group = self.group.to_owned();
        for topic in self.closing(edit, app) {
            let (input, retries) = (self.position(&topic)?, self.cluster.connection.prefix.retries(&topic, &group));
            if !is_running
                && (self.is_unconfirmed(app, &input)? || self.is_unconfirmed(app, &self.position(&retries)?)?)
            {
                return Ok(Some(Blocker::Unconfirmed { group, topic }));
            } else if let Some(blocker) = self.lasting_blocker(edit, app, &input)? {
                return Ok(Some(blocker));
            }
            // After the dead letters, so that one that is being replayed is seen in one place or the other.
            let retries = self.position(&retries)?;
            let needs_all = match app.inputs.contains(&topic) {
                true if edit.must_drain(&topic) => true,
                // The topic goes on being written, so the app can only be asked for what it held at the stop.
                true => !is_running && self.is_forsaken(edit, app, &topic) && !self.was_drained(&topic),
                false => !is_running && topic == repartition_topic(&group),
            };
            for position in needs_all.then_some(&input).into_iter().chain([&retries]) {
                if !self.is_discarded(app) && self.has_unread(position, &position.ends)? {
                    return Ok(Some(Blocker::Backlog { group, topic, behind: position.topic.clone() }));
                }
            }
        }
        for topic in edit.mixing(app).filter(|_| !self.is_discarded(app)) {
            let position = self.position(topic)?;
            if self.has_unread(&position, &position.ends)? {
                return Ok(Some(Blocker::Mixed { group, topic: topic.to_owned() }));
            }
        }
        Ok(None)
    }

    /// The topics that the app has to catch up with before it can leave.
    pub(super) fn to_catch_up_with(&self, edit: &Edit<'_>, app: &StreamApp) -> Vec<String> {
        let is_needed = |topic: &&String| edit.must_drain(topic) || self.is_forsaken(edit, app, topic);
        let closing = app.inputs.iter().filter(|topic| edit.successor(app).is_none_or(|new| !new.reads(topic)));
        let topics = closing.filter(is_needed).map(String::as_str).chain(edit.mixing(app));
        topics.filter(|_| !self.is_discarded(app)).map(str::to_owned).collect()
    }

    /// With its repartition topic, if the app leaves the stream.
    pub(super) fn closing(&self, edit: &Edit<'_>, app: &StreamApp) -> Vec<String> {
        let successor = edit.successor(app);
        let closing = app.topics_read().filter(|topic| successor.is_none_or(|new| !new.reads(topic)));
        closing.cloned().chain(successor.is_none().then(|| repartition_topic(self.group))).collect()
    }

    /// One that no amount of running clears.
    pub(super) fn lasting_blocker(
        &self,
        edit: &Edit<'_>,
        app: &StreamApp,
        position: &GroupPosition,
    ) -> Result<Option<Blocker>, Failure> {
        let (group, topic) = (self.group.to_owned(), position.topic.clone());
        if self.has_dead_letters(position)? {
            return Ok(Some(Blocker::DeadLetters { group, topic }));
        }
        let is_relabelled = |new: &&StreamApp| new.app == app.app && edit.old.find(new).is_none();
        if let Some(next_reader) = edit.opening().map(|(new, _)| new).find(is_relabelled)
            && edit.successor(app).is_none()
            && !self.is_discarded(app)
            && self.has_state()?
        {
            return Ok(Some(Blocker::State { group, next_reader: next_reader.name.clone() }));
        }
        if let Some(beside) = edit.bypass(app, &topic)
            && let Some((_, input)) = edit.opening().find(|(new, _)| new.is_same_as(app))
            && !was_reset(self.journal, self.group, input)
        {
            let began = edit.old.reading(&beside.group, &topic).map(|reading| &reading.offsets.next);
            let began_at = |number| began.and_then(|offsets| offsets.get(&number)).copied().unwrap_or(0);
            if position.offsets().next.into_iter().any(|(number, offset)| offset > began_at(number)) {
                return Ok(Some(Blocker::Overlap { group, beside: beside.group.clone(), topic, input: input.into() }));
            }
        }
        Ok(None)
    }

    /// A topic that does not exist has no partitions.
    pub fn position(&self, topic: &str) -> Result<GroupPosition, Failure> {
        let (id, partitions) = self.cluster.describe(topic)?.map_or_else(Default::default, |it| (it.id, it.partitions));
        let numbers: Vec<_> = (0..partitions).collect();
        let partitions: Vec<_> = numbers.iter().map(|number| (topic.to_owned(), *number)).collect();
        let committed = self.cluster.stable_offsets(self.group, &self.consumer, &partitions)?;
        let start = |place: &(String, i32)| {
            Start::of(self.journal, self.group, (topic, place.1), &id, committed.get(place).map(|it| it.offset))
        };
        let metadata = committed.values().next().map(OffsetMetadata::of).transpose()?.flatten();
        let metadata = metadata.or_else(|| self.progress(topic).next().map(|progress| progress.metadata.clone()));
        let uncommitted = |place: &(String, i32)| match start(place) {
            Start::Inherited(offset) if committed.get(place).is_none_or(|own| own.offset < offset) => {
                Some((place.1, offset))
            }
            _ => None,
        };
        Ok(GroupPosition {
            topic: topic.to_owned(),
            uncommitted: partitions.iter().filter_map(uncommitted).collect(),
            starts: partitions.iter().map(start).collect(),
            ends: self.cluster.list_offsets(topic, &numbers, OffsetSpec::Latest)?,
            dead_letter_topic: metadata.map(|metadata| metadata.dead_letters),
            id,
        })
    }

    /// The offsets that only Kafka has of an app that is not running. Each keeps its tenure, so it counts for nothing
    /// if the app has just started again.
    pub(super) fn progress_at_rest(&self, app: &StreamApp) -> Result<Vec<JournalEntry>, Failure> {
        let mut entries = Vec::new();
        for topic in app.topics_read().cloned().chain([repartition_topic(self.group)]) {
            for topic in [self.cluster.connection.prefix.retries(&topic, self.group), topic] {
                for (number, start) in (0..).zip(self.position(&topic)?.starts) {
                    let moving =
                        self.journal.progress(self.group, &topic, number).filter(|it| it.is_known_only_to_kafka());
                    if let (Some(moving), Start::Known(offset)) = (moving, start) {
                        let resting = ProgressEntry { offset, activity: Activity::Resting, ..moving.clone() };
                        entries.push(JournalEntry::progress(self.group, &topic, number, &resting));
                    }
                }
            }
        }
        Ok(entries)
    }

    /// Whether a committed record before these ends is still to be read. A group's offset may stand before a last
    /// transaction marker, so offsets alone cannot tell.
    pub fn has_unread(&self, position: &GroupPosition, ends: &[i64]) -> Result<bool, Failure> {
        let from = position.starts.iter().map(|start| start.offset().unwrap_or(0));
        Scan::has_records(self.cluster, &position.topic, (0..).zip(from.zip(ends).map(|(from, end)| from..*end)))
    }

    fn progress(&self, topic: &str) -> impl Iterator<Item = &ProgressEntry> {
        self.journal.progress_of(self.group).filter(move |(read, ..)| *read == topic).map(|(.., progress)| progress)
    }

    fn is_unconfirmed(&self, app: &StreamApp, position: &GroupPosition) -> Result<bool, Failure> {
        let mut progress = self.progress(&position.topic).peekable();
        // A sink of a release that kept no journal may have stored offsets, and may have been killed.
        let is_unknown_sink = progress.peek().is_none() && position.dead_letter_topic.is_some() && app.output.is_none();
        if progress.any(|progress| progress.unconfirmed_database().is_some()) {
            return Ok(true);
        }
        let is_doubtful = position.starts.iter().any(|start| matches!(start, Start::Doubtful(_)));
        Ok((is_unknown_sink || is_doubtful) && self.has_unread(position, &position.ends)?)
    }

    /// Whether no app is to take from a topic what this one took.
    fn is_forsaken(&self, edit: &Edit<'_>, app: &StreamApp, topic: &str) -> bool {
        edit.next_reader(topic).is_none() && edit.bypass(app, topic).is_none()
    }

    /// An app that keeps no journal cannot say, and whoever stopped it has to have seen to that.
    fn was_drained(&self, topic: &str) -> bool {
        self.progress(topic).all(|progress| progress.activity == Activity::Drained)
    }

    pub(super) fn is_discarded(&self, app: &StreamApp) -> bool {
        app.inputs.iter().all(|topic| self.journal.wiring.reading(self.group, topic).is_some_and(|it| it.is_discarded))
    }

    fn has_state(&self) -> Result<bool, Failure> {
        let has_taken_records = self.journal.progress_of(self.group).any(|(.., progress)| progress.offset > 0);
        Ok(has_taken_records && self.cluster.describe(&changelog_topic(self.group))?.is_some())
    }

    fn has_dead_letters(
        &self,
        GroupPosition { topic, dead_letter_topic, .. }: &GroupPosition,
    ) -> Result<bool, Failure> {
        let (retries, mut is_found) = (self.cluster.connection.prefix.retries(topic, self.group), false);
        let kept_in =
            dead_letter_topic.clone().unwrap_or_else(|| self.cluster.connection.prefix.dead_letters(topic, self.group));
        settled::waiting(self.cluster, self.group, [&*kept_in], |waiting| {
            is_found = [topic, &retries].iter().any(|origin| ***origin == *waiting.letter.origin.topic);
            Ok::<_, Failure>(if is_found { Visit::Enough } else { Visit::Left })
        })?;
        Ok(is_found)
    }
}

impl GroupPosition {
    pub(super) fn offsets(&self) -> TopicOffsets {
        let next = (0..).zip(&self.starts).filter_map(|(number, start)| Some((number, start.offset()?)));
        TopicOffsets { topic_id: self.id.clone(), next: next.collect() }
    }

    pub(super) fn end_offsets(&self) -> TopicOffsets {
        TopicOffsets { topic_id: self.id.clone(), next: (0..).zip(self.ends.iter().copied()).collect() }
    }
}

/// Whether `leat offsets reset` has moved a group in a topic since the group last read it.
pub(super) fn was_reset(journal: &JournalContents, group: &str, topic: &str) -> bool {
    let since = journal.wiring.reading(group, topic).map_or(0, |reading| reading.since);
    journal.progress_of(group).any(|(read, _, it)| read == topic && it.epoch >= since && it.metadata.reset.is_some())
}

/// The stream's own topics that have records which no app will read, each with the group that last read it. They were
/// written after a handover, as by an old source that was frozen during it.
pub fn unread_topics(
    cluster: &Cluster,
    stream: &str,
    journal: &JournalContents,
) -> Result<Vec<(String, String)>, Failure> {
    let wiring = &journal.wiring;
    let mut unread = Vec::new();
    for reading in wiring.readings.iter().filter(|it| it.is_closed && it.next_reader.is_none() && !it.is_discarded) {
        let is_read = wiring.readers().any(|app| app.place.reads(&reading.topic));
        if is_read || topic::stream_of(&reading.topic) != Some(stream) {
            continue;
        }
        let Some(description) = cluster.describe(&reading.topic)? else { continue };
        let ends = cluster.list_offsets(
            &reading.topic,
            &(0..description.partitions).collect::<Vec<_>>(),
            OffsetSpec::Latest,
        )?;
        let from = |number| reading.offsets.next.get(&number).copied().unwrap_or(0);
        let ranges = (0..).zip(ends).map(|(number, end)| (number, from(number)..end));
        if Scan::has_records(cluster, &reading.topic, ranges)? {
            unread.push((reading.topic.clone(), reading.group.clone()));
        }
    }
    Ok(unread)
}

/// What to do so that `group` reads one of the [`unread_topics`] again.
pub fn how_to_read(journal: &JournalContents, topic: &str, group: &str) -> String {
    let is_fused = journal.wiring.readers().flat_map(|app| &app.place.steps).any(|step| step == topic);
    match journal.wiring.reader(group).and_then(|app| app.place.steps.last()) {
        _ if is_fused => format!("deploy the stream with {}", leat_topology::fuse::opt_out(topic)),
        // Its process reads the topic before its steps. Naming that one would take records past them.
        Some(last_step) => format!("give {group} --input={last_step},{topic}"),
        None => format!("add it to the --input of {group}"),
    }
}
