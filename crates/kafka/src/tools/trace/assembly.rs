//! Puts the records that a search has found into trees. Nothing here reaches Kafka.
//!
//! A result is known by its id, which stems from that of the record it was made of. One id can be in a topic twice, as
//! when a client has sent a request again. Results then go to the record with their timestamp, or else in order.

use std::collections::{HashMap, HashSet};

use leat_core::{Position, Record, id};
use leat_runtime::record_line::RecordLine;

use super::graph::{Graph, Reader, ReaderKind};
use super::search::{Found, Hit, Letter};
use super::{LetterState, Node, Outcome, Step, fused};

/// A router can make a loop, and JSON parsers refuse deep documents.
const MOST_STEPS: usize = 30;

type ToLine<'a> = &'a dyn Fn(&Position, &Record) -> RecordLine;

struct Assembly<'a> {
    graph: &'a Graph,
    found: &'a Found,
    line: ToLine<'a>,
    /// By topic and an id: the indexes of the hits whose ids are that one, or are extended from it.
    stemming: HashMap<(&'a str, &'a str), Vec<usize>>,
    /// The same, of those that have exactly that id.
    by_id: HashMap<(&'a str, &'a str), Vec<usize>>,
    /// By group and the place of the record.
    letters: HashMap<(&'a str, &'a Position), Vec<usize>>,
    /// Those that have their places in a tree, and of the hits, those whose steps have been begun.
    placed: Vec<bool>,
    placed_letters: Vec<bool>,
    begun: Vec<bool>,
}

pub fn assemble<'a>(graph: &'a Graph, found: &'a Found, line: ToLine<'a>) -> Vec<Node> {
    let (placed, placed_letters) = (vec![false; found.hits.len()], vec![false; found.letters.len()]);
    let (stemming, by_id, letters) = Default::default();
    let mut assembly =
        Assembly { graph, found, line, stemming, by_id, letters, begun: placed.clone(), placed, placed_letters };
    for (index, hit) in found.hits.iter().enumerate() {
        let id = first_id(&hit.record);
        assembly.by_id.entry((&hit.at.topic, id)).or_default().push(index);
        for id in with_ancestors(id) {
            assembly.stemming.entry((&hit.at.topic, id)).or_default().push(index);
        }
    }
    for (index, Letter { group, letter, .. }) in found.letters.iter().enumerate().filter(|(_, it)| !it.is_result) {
        assembly.letters.entry((group, &letter.origin)).or_default().push(index);
    }
    // Upstream first, so that a record becomes a root only if nothing that it stems from is left.
    let depths = depths(graph);
    let depth_of = |topic: &str| depths.get(topic).copied().unwrap_or(0);
    let hits =
        found.hits.iter().enumerate().map(|(index, it)| (depth_of(&it.at.topic), false, it.record.timestamp, index));
    let letters = found.letters.iter().map(|it| &it.letter).enumerate();
    let letters = letters.map(|(index, it)| (depth_of(&it.origin.topic), true, it.record.timestamp, index));
    let mut roots: Vec<_> = hits.chain(letters).collect();
    roots.sort();
    let root = |(_, is_letter, _, index)| if is_letter { assembly.letter_as_root(index) } else { assembly.root(index) };
    roots.into_iter().filter_map(root).collect()
}

/// For each topic, a number that is greater than those of the topics before it. A retry topic follows its input.
fn depths(graph: &Graph) -> HashMap<&str, usize> {
    let mut depths = HashMap::new();
    for _ in 0..MOST_STEPS {
        for Reader { input, retries, outputs, .. } in &graph.readers {
            let depth = depths.get(&**input).copied().unwrap_or(0);
            for (topic, later) in outputs.iter().map(|output| (output, depth + 2)).chain([(retries, depth + 1)]) {
                depths.entry(&**topic).and_modify(|known| *known = later.max(*known)).or_insert(later);
            }
        }
    }
    depths
}

/// `a`, `a#1` and `a#1#2` for the last of these.
fn with_ancestors(id: &str) -> impl Iterator<Item = &str> {
    id.match_indices('#').map(|(at, _)| &id[..at]).chain([id])
}

fn first_id(record: &Record) -> &str {
    id::first(record).unwrap_or_default()
}

impl<'a> Assembly<'a> {
    fn root(&mut self, index: usize) -> Option<Node> {
        let sources = self.graph.sources.get(&*self.found.hits[index].at.topic).cloned().unwrap_or_default();
        (!std::mem::replace(&mut self.placed[index], true)).then(|| Node { sources, ..self.node(index, 0) })
    }

    /// For a letter whose record is not in a topic: one that Kafka has deleted, or a result that could not be written.
    fn letter_as_root(&mut self, index: usize) -> Option<Node> {
        let Letter { group, letter, .. } = self.found.letters.get(index).filter(|_| !self.placed_letters[index])?;
        let unknown = Reader { app: group.clone(), group: group.clone(), ..Reader::default() };
        let reader =
            self.graph.readers_of(&letter.origin.topic).find(|reader| reader.group == *group).unwrap_or(&unknown);
        let (id, record) =
            (id::of(&letter.record).unwrap_or_default().to_owned(), (self.line)(&letter.origin, &letter.record));
        Some(Node {
            id,
            sources: Vec::new(),
            record,
            written_at: None,
            steps: vec![self.letter_step(reader, index, 0)],
        })
    }

    fn node(&mut self, index: usize, depth: usize) -> Node {
        let (Hit { at, record, written_at }, mut steps) = (&self.found.hits[index], Vec::new());
        self.begun[index] = true;
        for reader in self.graph.readers_of(&at.topic).filter(|_| depth < MOST_STEPS) {
            let letters = self.letters.get(&(&*reader.group, at)).cloned().unwrap_or_default();
            let place = (reader.group.clone(), at.clone());
            let mut own = match self.found.purged.get(&place) {
                _ if !letters.is_empty() => letters.into_iter().map(|it| self.letter_step(reader, it, depth)).collect(),
                Some(&state) => self.purged_steps(reader, index, state, depth),
                None => self.steps(reader, index, false, depth),
            };
            // A later one is of a replay that is purged, and so has no place by which to find a note.
            own.iter_mut().take(1).for_each(|step| fused::attribute(step, &reader.steps, self.found.ends.get(&place)));
            steps.extend(own);
        }
        let id = id::of(record).unwrap_or_default().to_owned();
        Node { id, sources: Vec::new(), record: (self.line)(at, record), written_at: *written_at, steps }
    }

    fn letter_step(&mut self, reader: &Reader, index: usize, depth: usize) -> Step {
        let Letter { letter, id, failed_at, state, .. } = &self.found.letters[index];
        self.placed_letters[index] = true;
        let replay = self.replay_of(reader, &letter.record);
        let (letter, reason) = (Some(id.clone()), Some(letter.reason.clone()));
        let outcome = Outcome::DeadLetter { letter, reason, failed_at: *failed_at, state: *state };
        self.with_next(reader, outcome, Vec::from_iter(replay.filter(|_| *state == LetterState::Replayed)), depth)
    }

    fn replay_of(&self, reader: &Reader, record: &Record) -> Option<usize> {
        let is_its_replay = |&hit: &usize| first_id(&self.found.hits[hit].record) == first_id(record);
        let replays = self.free_in(&reader.retries, record).into_iter().filter(is_its_replay);
        replays.min_by_key(|&hit| self.found.hits[hit].record.timestamp != record.timestamp)
    }

    /// A letter of a copy of this record, which the reader took from a topic that no longer has it.
    fn stray_letter(&self, reader: &Reader, topic: &str, record: &Record) -> Option<usize> {
        let is_kept =
            |at: &Position| self.stemming_from(topic, record).iter().any(|&hit| self.found.hits[hit].at == *at);
        self.found.letters.iter().zip(&self.placed_letters).position(|(Letter { group, letter, .. }, is_placed)| {
            let is_of_it = *letter.origin.topic == *topic && first_id(&letter.record) == first_id(record);
            !is_placed && *group == reader.group && is_of_it && !is_kept(&letter.origin)
        })
    }

    /// A purge deletes a replay too, once the app has taken it. What the app did with it is then the second step.
    fn purged_steps(&mut self, reader: &Reader, index: usize, state: LetterState, depth: usize) -> Vec<Step> {
        let outcome = Outcome::DeadLetter { letter: None, reason: None, failed_at: None, state };
        let (mut step, record) = (self.with_next(reader, outcome, Vec::new(), depth), &self.found.hits[index].record);
        if state != LetterState::Replayed {
            return vec![step];
        } else if let Some(letter) = self.stray_letter(reader, &reader.retries, record) {
            step.next.extend(self.letter_as_root(letter));
        } else if let Some(replay) = self.replay_of(reader, record) {
            self.placed[replay] = true;
            step.next.push(self.node(replay, depth + 1));
        } else {
            return [step].into_iter().chain(self.steps(reader, index, true, depth)).collect();
        }
        vec![step]
    }

    /// What a reader has done with a record that is no dead letter, or with its replay if that is purged.
    fn steps(&mut self, reader: &Reader, index: usize, is_replayed: bool, depth: usize) -> Vec<Step> {
        let Hit { at, record, .. } = &self.found.hits[index];
        let standing = reader.standings.get(&(at.topic.to_string(), at.partition)).cloned().unwrap_or_default();
        let (is_taken, is_unread) =
            (at.offset < standing.next, standing.unread.iter().any(|it| it.contains(&at.offset)));
        if reader.has_left && (!is_taken || is_unread) {
            return Vec::new();
        } else if is_unread {
            // After an edit, the record has gone the old way.
            let has_former = self.graph.readers_of(&at.topic).any(|it| it.has_left && self.has_taken(it, at));
            return Vec::from_iter((!has_former).then(|| self.with_next(reader, Outcome::NotRead, Vec::new(), depth)));
        }
        // An app deletes what it has taken from its repartition topic, so a trace never shows that detour.
        let detour = self.repartition_reader(reader);
        if let Some(again) = detour
            && let Some(letter) = self.stray_letter(again, &again.input, record)
        {
            return vec![self.letter_step(again, letter, depth)];
        }
        let results = self.results(reader, index);
        if detour.zip(results.first()).is_some_and(|(again, &hit)| *self.found.hits[hit].at.topic == *again.input) {
            let passed = self.with_next(reader, Outcome::Passed { or: Vec::new() }, results, depth);
            return passed.next.into_iter().flat_map(|node| node.steps).collect();
        }
        let rivals = self.rivals(reader, record);
        let lost_in =
            |topic: &&String| self.found.deleted_until.get(*topic).is_some_and(|it| Some(*it) >= record.timestamp);
        let outcome = match reader.kind {
            _ if !results.is_empty() || is_taken && !rivals.is_empty() => Outcome::Passed { or: rivals },
            _ if !is_taken => Outcome::Waiting { reason: reader.hindrance.clone() },
            _ if is_replayed && self.found.with_discarded.contains(&reader.retries) => {
                Outcome::Unknown { reason: "its replay may be among those that failed again and were discarded".into() }
            }
            ReaderKind::Stateful => Outcome::InState,
            ReaderKind::Sink => Outcome::Written,
            ReaderKind::SinkWithFunctions => Outcome::Taken,
            ReaderKind::Outside => {
                Outcome::Unknown { reason: "as an outside app leaves no sign of what it did".to_owned() }
            }
            ReaderKind::Stateless => match reader.outputs.iter().find(lost_in) {
                Some(topic) => Outcome::Unknown { reason: format!("Kafka may have deleted what it wrote to {topic}") },
                None => Outcome::Filtered,
            },
        };
        vec![self.with_next(reader, outcome, results, depth)]
    }

    /// The same group, as the reader of what it has given new keys.
    fn repartition_reader(&self, reader: &Reader) -> Option<&'a Reader> {
        let first = reader.outputs.first()?;
        self.graph.readers.iter().find(|other| other.input == *first && other.group == reader.group)
    }

    /// The hits that this reader has made of the one with this index.
    fn results(&self, reader: &Reader, index: usize) -> Vec<usize> {
        let (hits, record) = (&self.found.hits, &self.found.hits[index].record);
        let has_copies = self.claimants(reader, first_id(record)).next().is_some();
        // Of a request that was sent twice, one copy may have been split earlier than the other.
        let is_anothers = |result: &Record| {
            let mut claimants = with_ancestors(first_id(result)).flat_map(|id| self.claimants(reader, id));
            result.timestamp != record.timestamp && claimants.any(|other| other.timestamp == result.timestamp)
        };
        let mut results = Vec::new();
        for (place, topic) in reader.outputs.iter().enumerate() {
            let (mut free, mut ids) = (self.free_in(topic, record), HashSet::new());
            free.retain(|&hit| !is_anothers(&hits[hit].record));
            free.sort_by_key(|&hit| hits[hit].record.timestamp != record.timestamp);
            free.retain(|&hit| !has_copies || ids.insert(first_id(&hits[hit].record)));
            free.sort_by_cached_key(|&hit| {
                Vec::from_iter(first_id(&hits[hit].record).split('#').map(|it| it.parse::<u64>().ok()))
            });
            results.extend(free);
            if place == 0 && self.repartition_reader(reader).is_some() && !results.is_empty() {
                break;
            }
        }
        results
    }

    /// The records with this id that the reader has taken, and which have yet to look for their results.
    fn claimants<'b>(&'b self, reader: &'b Reader, id: &'b str) -> impl Iterator<Item = &'b Record> {
        let by_id: &HashMap<(&str, &str), Vec<usize>> = &self.by_id;
        let copies = [&reader.input, &reader.retries].into_iter().flat_map(move |topic| by_id.get(&(&**topic, id)));
        let later = copies.flatten().filter(|&&hit| !self.begun[hit]).map(|&hit| &self.found.hits[hit]);
        let is_taken = |at| self.has_taken(reader, at) && !self.letters.contains_key(&(&reader.group, at));
        later.filter(move |hit| is_taken(&hit.at)).map(|hit| &hit.record)
    }

    /// Other apps that have taken the same record, where one of them all has written it to a topic that they share.
    fn rivals(&self, reader: &Reader, record: &Record) -> Vec<String> {
        let is_written = |topic: &&String| !self.stemming_from(topic, record).is_empty();
        let has_taken_it = |other: &Reader| {
            let mut places = self.stemming_from(&other.input, record).iter().map(|&hit| &self.found.hits[hit].at);
            places.any(|at| self.has_taken(other, at) && !self.letters.contains_key(&(&other.group, at)))
        };
        let shared: Vec<_> = reader.outputs.iter().filter(is_written).collect();
        let others = self.graph.readers.iter().filter(|other| other.group != reader.group);
        let rivals =
            others.filter(|other| other.outputs.iter().any(|topic| shared.contains(&topic)) && has_taken_it(other));
        rivals.map(|other| other.app.clone()).collect()
    }

    fn has_taken(&self, reader: &Reader, at: &Position) -> bool {
        let standing = reader.standings.get(&(at.topic.to_string(), at.partition));
        standing.is_some_and(|it| at.offset < it.next && !it.unread.iter().any(|range| range.contains(&at.offset)))
    }

    fn stemming_from<'b>(&'b self, topic: &'b str, record: &'b Record) -> &'b [usize] {
        let stemming: &HashMap<(&str, &str), _> = &self.stemming;
        stemming.get(&(topic, first_id(record))).map_or(&[], Vec::as_slice)
    }

    fn free_in(&self, topic: &str, record: &Record) -> Vec<usize> {
        self.stemming_from(topic, record).iter().copied().filter(|&hit| !self.placed[hit]).collect()
    }

    fn with_next(&mut self, reader: &Reader, outcome: Outcome, next: Vec<usize>, depth: usize) -> Step {
        next.iter().for_each(|&index| self.placed[index] = true);
        let (text, next) =
            (outcome.text(next.len()), next.into_iter().map(|index| self.node(index, depth + 1)).collect());
        Step { passed: Vec::new(), app: reader.app.clone(), group: reader.group.clone(), outcome, text, next }
    }
}
