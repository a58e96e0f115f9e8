//! Two passes over the topics. The first finds the records that are meant, which may be so in one topic only. The
//! second finds, by their ids, all that they stem from and all that stems from them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use leat_core::{DeadLetter, Position, Record, id};
use leat_runtime::fused::End;

use super::commit_time::{CommitMarkers, CommitTimes};
use super::graph::{Graph, GraphTopic, TopicKind};
use super::{LetterState, Progress, Query};
use crate::client::cluster::{Cluster, OffsetSpec};
use crate::dead_letter::{self, DeadLetterKind};
use crate::failure::Failure;
use crate::filter_note::FilterNote;
use crate::scan::Scan;
use crate::settled::{self, LetterMarker, Outcome};
use crate::tools::deleted::deleted_records;
use crate::tools::left_out::copied;

const MOST_FOUND: usize = 20_000;
const MOST_FOUND_BYTES: usize = 128 << 20;
/// In a topic whose broker sets the timestamps, a record is a little later than the one that it stems from.
const MARGIN_MS: i64 = 60_000;
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Found {
    /// In the order of the graph's topics, and within a partition of their offsets.
    pub hits: Vec<Hit>,
    pub letters: Vec<Letter>,
    /// By group and the place of its record: what had become of a letter that is purged.
    pub purged: HashMap<(String, Position), LetterState>,
    /// The topics of which other records' letters were discarded and purged. Nothing tells the ids of those.
    pub with_discarded: HashSet<String>,
    /// By topic: the latest timestamp that a record which Kafka has deleted may have had.
    pub deleted_until: BTreeMap<String, i64>,
    /// By group and the place of a record: the fused steps that the app then had, and where the record has ended.
    pub ends: HashMap<(String, Position), (Vec<String>, End)>,
}

pub struct Hit {
    pub at: Position,
    pub record: Record,
    pub written_at: Option<i64>,
}

pub struct Letter {
    pub group: String,
    pub letter: DeadLetter,
    pub is_result: bool,
    pub id: String,
    pub failed_at: Option<i64>,
    pub state: LetterState,
}

/// A record that the first pass has found.
struct Seed {
    id: String,
    timestamp: i64,
    /// Whether those that it stems from have the same timestamp.
    has_first_time: bool,
}

pub struct Search<'a> {
    cluster: &'a Cluster,
    graph: &'a Graph,
    query: &'a Query,
    scan: Scan,
    report: &'a mut dyn FnMut(&Progress) -> bool,
    /// By the [root](id::root) of their ids.
    seeds: HashMap<String, Vec<Seed>>,
    own_times: BTreeSet<&'a str>,
}

/// What to read of a topic.
type Extent<'a> = (&'a GraphTopic, Vec<(i32, Range<i64>)>);

impl<'a> Search<'a> {
    /// Also returns whether more records match, and notes for the user.
    pub fn run(
        cluster: &'a Cluster,
        graph: &'a Graph,
        query: &'a Query,
        report: &'a mut dyn FnMut(&Progress) -> bool,
    ) -> Result<(Found, bool, Vec<String>), Failure> {
        let (scan, own_times) = (Scan::to_ends(cluster)?, graph.with_own_times());
        let mut search = Self { cluster, graph, query, scan, report, seeds: HashMap::new(), own_times };
        let (has_more, problem) = search.find_seeds()?;
        if search.seeds.is_empty() {
            return Ok((Found::default(), false, Vec::from_iter(problem)));
        }
        Ok((search.follow()?, has_more, Vec::new()))
    }

    fn find_seeds(&mut self) -> Result<(bool, Option<String>), Failure> {
        let Query { records, since, limit, .. } = self.query;
        let (mut matcher, mut seeds, mut count) = (records.matcher(&self.cluster.connection), HashMap::new(), 0);
        let own = self.graph.topics.iter().filter(|topic| topic.is_own);
        let (extents, own_times) = (self.extents(own.map(|topic| (topic, *since)))?, self.own_times.clone());
        let mut first_topic = None;
        self.read(extents, false, |topic, _, stored| {
            // The second pass finds an id in the other topics.
            if records.id.is_some() && first_topic.as_ref().is_some_and(|first| *first != topic.topic.name) {
                return Ok(false);
            }
            let letter = letter_in(topic, &stored)?;
            let (record, name) =
                letter.as_ref().map_or((&stored, &topic.topic.name), |(it, ..)| (&it.record, &it.origin.topic));
            let is_recent = since.is_none_or(|since| stored.timestamp >= Some(since));
            let Some(id) = id::first(record).filter(|_| is_recent && matcher.matches(record)) else { return Ok(true) };
            let related: &mut Vec<Seed> = seeds.entry(id::root(id).to_owned()).or_default();
            let timestamp = record.timestamp.unwrap_or(0);
            match related.iter_mut().find(|seed| id::stems_from(id, &seed.id)) {
                Some(known) => known.timestamp = known.timestamp.min(timestamp),
                None if count == *limit => {
                    count += 1;
                    return Ok(false);
                }
                None => {
                    related.push(Seed { id: id.to_owned(), timestamp, has_first_time: !own_times.contains(&**name) });
                    count += 1;
                }
            }
            first_topic.get_or_insert_with(|| topic.topic.name.clone());
            Ok(true)
        })?;
        self.seeds = seeds;
        Ok((count > *limit, matcher.problem()))
    }

    fn follow(mut self) -> Result<Found, Failure> {
        let seeds = std::mem::take(&mut self.seeds);
        let earliest = seeds.values().flatten().map(|seed| seed.timestamp).min().unwrap_or(0).saturating_sub(MARGIN_MS);
        let is_time_known = seeds.values().flatten().all(|seed| seed.has_first_time);
        let since_in = |topic: &GraphTopic| match topic.kind {
            TopicKind::Records if self.own_times.contains(&*topic.topic.name) => None,
            TopicKind::Records => is_time_known.then_some(earliest),
            // A letter has the time of its failure, which is before its record's own if that lies in the future.
            TopicKind::DeadLetters | TopicKind::Replays => None,
        };
        let extents = self.extents(self.graph.topics.iter().map(|topic| (topic, since_in(topic))))?;
        let is_related = |record: &Record| {
            let is_in_line = |id| {
                let mut related = seeds.get(id::root(id)).into_iter().flatten();
                related.any(|seed| id::stems_from(id, &seed.id) || id::stems_from(&seed.id, id))
            };
            id::first(record).is_some_and(is_in_line)
        };
        let (mut found, mut places, mut bytes, mut markers) =
            (Found::default(), Vec::new(), 0, CommitMarkers::default());
        self.read(extents, true, |GraphTopic { topic, kind, .. }, at, stored| {
            markers.note_offset(&at);
            if !is_related(&stored) {
                return Ok(true);
            }
            bytes += stored.size();
            if found.hits.len() + found.letters.len() >= MOST_FOUND || bytes > MOST_FOUND_BYTES {
                return Err(format!(
                    "these records have become more than {MOST_FOUND} records, or {} MiB; give a lower --limit, or the \
                     --id of one part",
                    MOST_FOUND_BYTES >> 20
                )
                .into());
            }
            let stored = copied(&stored);
            if *kind != TopicKind::DeadLetters {
                markers.note_hit(&at, found.hits.len());
                found.hits.push(Hit { at, record: stored, written_at: None });
            } else if let Some((letter, kind, group)) = unwrapped(&stored)? {
                let id = String::from_utf8_lossy(&settled::marker_for(&topic.id, &at)).into_owned();
                let (is_result, failed_at) = (kind == DeadLetterKind::Result, stored.timestamp);
                found.letters.push(Letter { group, letter, is_result, id, failed_at, state: LetterState::Waiting });
                places.push(Vec::from_iter(settled::possible_markers(&topic.id, &at)));
            }
            Ok(true)
        })?;
        self.read_markers(&mut found, &places)?;
        self.read_filter_notes(&mut found)?;
        CommitTimes::new(self.cluster, self.graph).add_to(&mut found.hits, markers)?;
        let earliest = found.hits.iter().filter_map(|hit| hit.record.timestamp).min().unwrap_or(0);
        for GraphTopic { topic, .. } in self.graph.topics.iter().filter(|it| it.kind == TopicKind::Records) {
            let deleted = deleted_records(self.cluster, &mut self.scan, topic, earliest)?;
            // Compaction may have replaced any record but the last of its key.
            let until = deleted
                .iter()
                .filter_map(|it| it.timestamp)
                .max()
                .map(|it| if topic.is_compacted { i64::MAX } else { it });
            found.deleted_until.extend(until.map(|until| (topic.name.to_string(), until)));
        }
        Ok(found)
    }

    /// `keys` has, for each letter, those that a marker of it may have.
    fn read_markers(&mut self, found: &mut Found, keys: &[Vec<Bytes>]) -> Result<(), Failure> {
        let by_key: HashMap<_, _> =
            keys.iter().zip(0..).flat_map(|(keys, index)| keys.iter().map(move |key| (key, index))).collect();
        let places: HashSet<_> = found.hits.iter().map(|hit| hit.at.clone()).collect();
        let readers = self.graph.readers.iter().filter(|reader| !reader.markers.is_empty());
        let mut moved = BTreeSet::new();
        for (group, topic) in readers.map(|reader| (&reader.group, &reader.markers)).collect::<BTreeSet<_>>() {
            settled::read_markers(self.cluster, &mut self.scan, topic, |record| {
                let Some(marker) = LetterMarker::of(&record) else { return };
                let index: Option<usize> = record.key.as_ref().and_then(|key| by_key.get(key)).copied();
                let state = match marker.outcome {
                    Outcome::Replayed => LetterState::Replayed,
                    Outcome::Discarded => LetterState::Discarded,
                    Outcome::Moved => return moved.extend(index),
                };
                match (index, marker.purged) {
                    (Some(index), _) => found.letters[index].state = state,
                    (None, Some(origin)) if places.contains(&origin) => {
                        _ = found.purged.insert((group.clone(), origin), state)
                    }
                    (None, Some(origin)) if state == LetterState::Discarded => {
                        found.with_discarded.insert(origin.topic.to_string());
                    }
                    _ => {}
                }
            })?;
        }
        moved.into_iter().rev().for_each(|index| _ = found.letters.remove(index));
        Ok(())
    }

    fn read_filter_notes(&mut self, found: &mut Found) -> Result<(), Failure> {
        let id_of = |name: &str| Some(&*self.graph.topics.iter().find(|it| *it.topic.name == *name)?.topic.id);
        let with_notes = self.graph.readers.iter().filter_map(|reader| Some((&reader.group, reader.notes.as_ref()?)));
        for (group, topic) in with_notes.collect::<BTreeSet<_>>() {
            let is_read = |at: &&Position| self.graph.readers_of(&at.topic).any(|reader| reader.group == *group);
            let places = found.hits.iter().map(|hit| &hit.at).filter(is_read);
            let places = Vec::from_iter(places.filter_map(|at| Some((at, id_of(&at.topic)?))));
            let end = self.cluster.list_offsets(topic, &[0], OffsetSpec::Latest)?[0];
            // A record that was read again has a later note, which replaces the earlier.
            self.scan.what_is_kept(self.cluster, topic, vec![(0, 0..end)], |_, record| {
                let Some(note) = FilterNote::of(&record) else { return Ok(true) };
                for (at, end) in places.iter().filter_map(|(at, id)| Some((*at, note.end_of(at, id)?))) {
                    found.ends.insert((group.clone(), at.clone()), (note.steps.clone(), end));
                }
                Ok::<_, Failure>(!places.is_empty())
            })?;
        }
        Ok(())
    }

    fn extents(&self, topics: impl Iterator<Item = (&'a GraphTopic, Option<i64>)>) -> Result<Vec<Extent<'a>>, Failure> {
        let extent = |(topic, since): (&'a GraphTopic, Option<i64>)| {
            let offsets = |spec| self.cluster.list_offsets(&topic.topic.name, &topic.topic.numbers(), spec);
            let starts = offsets(since.map_or(OffsetSpec::Earliest, OffsetSpec::Timestamp))?;
            let ranges = starts.into_iter().zip(offsets(OffsetSpec::Latest)?).map(|(start, end)| start..end);
            Ok((topic, (0..).zip(ranges).collect()))
        };
        topics.map(extent).collect()
    }

    /// Goes on for as long as `visit` gives true.
    fn read(
        &mut self,
        extents: Vec<Extent<'a>>,
        is_following: bool,
        mut visit: impl FnMut(&GraphTopic, Position, Record) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        let size =
            |ranges: &[(i32, Range<i64>)]| ranges.iter().map(|(_, it)| (it.end - it.start).max(0) as u64).sum::<u64>();
        let total = extents.iter().map(|(_, ranges)| size(ranges)).sum();
        let mut progress = Progress { is_following, topic: String::new(), done: 0, total };
        let mut report = |progress: &Progress| match (self.report)(progress) {
            true => Ok(Instant::now()),
            false => Err(Failure::Stop("the search was called off".to_owned())),
        };
        for (topic, ranges) in extents.into_iter().filter(|(_, ranges)| size(ranges) > 0) {
            progress.topic = topic.topic.name.to_string();
            let (done_after, mut reported) = (progress.done + size(&ranges), report(&progress)?);
            let mut next: Vec<_> = ranges.iter().map(|(_, range)| range.start).collect();
            self.scan.give_ids(&topic.topic.id);
            let goes_on = self.scan.what_is_kept(self.cluster, &topic.topic.name, ranges, |at, record| {
                if let Some(next) = next.get_mut(at.partition as usize) {
                    progress.done += (at.offset + 1 - std::mem::replace(next, at.offset + 1)).max(0) as u64;
                }
                if reported.elapsed() >= REPORT_INTERVAL {
                    reported = report(&progress)?;
                }
                visit(topic, at, record)
            })?;
            if !goes_on {
                break;
            }
            progress.done = done_after;
        }
        Ok(())
    }
}

type Unwrapped = Option<(DeadLetter, DeadLetterKind, String)>;

fn letter_in(topic: &GraphTopic, stored: &Record) -> Result<Unwrapped, Failure> {
    if topic.kind == TopicKind::DeadLetters { unwrapped(stored) } else { Ok(None) }
}

/// With the group that has rejected it.
fn unwrapped(stored: &Record) -> Result<Unwrapped, Failure> {
    let Some(group) = dead_letter::group_of(stored) else { return Ok(None) };
    Ok(dead_letter::unwrap(stored, group)?.map(|(letter, kind)| (letter, kind, group.to_owned())))
}
