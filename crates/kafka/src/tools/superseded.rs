//! Which dead letters a replay would let overwrite newer data.
//!
//! A replay comes after all that the app has taken since. Where only the latest record of a key counts, as in an
//! upsert or a table, it would set the key back, or bring back what was deleted.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use leat_core::app::Overwrites;
use leat_core::{DeadLetter, Position, Record, topic};

use super::Group;
use crate::cluster::{Cluster, Mark};
use crate::dead_letter::Kind;
use crate::failure::Failure;
use crate::group::Bookmark;
use crate::scan::Scan;
use crate::settled::{self, Visit};
use crate::topics::Topic;

/// For each partition of an input, what has followed the letters from it.
#[derive(Default)]
pub struct Superseded {
    group: String,
    partitions: BTreeMap<(String, i32), History>,
}

/// Keys and records are known by their hashes, so that memory does not grow with their size.
struct History {
    overwrites: Overwrites,
    /// Where the search begins.
    from: i64,
    /// The offset of each waiting letter's record. It stays -1 if retention has taken that, as all else is then later.
    letters: HashMap<u64, i64>,
    /// For each of their keys, the last record that is not waiting itself.
    latest: HashMap<u64, Latest>,
}

#[derive(Clone, Copy, Default)]
struct Latest {
    record: Option<i64>,
    tombstone: Option<i64>,
}

impl Superseded {
    /// Reads each partition from its oldest waiting letter to its end, but only if its records overwrite.
    pub fn find(cluster: &Arc<Cluster>, group: &Group) -> Result<Self, Failure> {
        let mut found = Self { group: group.name.clone(), partitions: BTreeMap::new() };
        let mut inputs = BTreeMap::new();
        for (input, bookmark) in group.present_inputs() {
            inputs.extend(overwrites(cluster, group, bookmark)?.map(|overwrites| (input, (bookmark, overwrites))));
        }
        if inputs.is_empty() {
            return Ok(found);
        }
        let topics: BTreeSet<_> = inputs.values().map(|(bookmark, _)| &*bookmark.dead_letters).collect();
        settled::waiting(cluster, &group.name, topics, |unsettled| {
            let DeadLetter { origin, record, .. } = &unsettled.letter;
            let input = inputs.iter().find(|(input, _)| found.is_from(origin, input));
            if let (Some((input, &(_, overwrites))), Some(key), Kind::Record) = (input, &record.key, &unsettled.kind) {
                let new = History { overwrites, from: i64::MAX, letters: HashMap::new(), latest: HashMap::new() };
                let history = found.partitions.entry(((*input).clone(), origin.partition)).or_insert(new);
                // One that has failed again has its position in the retry topic, and must be looked for.
                history.from = history.from.min(if *origin.topic == ***input { origin.offset } else { 0 });
                history.letters.insert(identity(record), -1);
                history.latest.insert(hash(key), Latest::default());
            }
            Ok::<_, Failure>(Visit::Left)
        })?;
        let mut scan = Scan::to_ends(cluster)?;
        for ((input, number), history) in &mut found.partitions {
            if Topic::find(cluster, input)?.is_some_and(|topic| *number < topic.partitions) {
                let first = cluster.locate(input, &[*number], Mark::Beginning)?[0].max(history.from);
                let end = cluster.locate(input, &[*number], Mark::End)?[0];
                scan.part(cluster, input, *number, first..end, |at, record| {
                    history.add(at.offset, &record);
                    Ok::<_, Failure>(true)
                })?;
            }
        }
        Ok(found)
    }

    pub fn contains(&self, DeadLetter { origin, record, .. }: &DeadLetter) -> bool {
        let is_its = |(input, number): &(String, i32)| *number == origin.partition && self.is_from(origin, input);
        self.partitions.iter().any(|(partition, history)| is_its(partition) && history.supersedes(record))
    }

    fn is_from(&self, origin: &Position, input: &str) -> bool {
        *origin.topic == *input || *origin.topic == topic::retries(input, &self.group)
    }
}

impl History {
    fn add(&mut self, offset: i64, record: &Record) {
        let Some(latest) = record.key.as_ref().and_then(|key| self.latest.get_mut(&hash(key))) else { return };
        match self.letters.get_mut(&identity(record)) {
            Some(position) => *position = offset,
            None if record.value.is_none() => *latest = Latest { record: Some(offset), tombstone: Some(offset) },
            None => latest.record = Some(offset),
        }
    }

    fn supersedes(&self, letter: &Record) -> bool {
        let latest = letter.key.as_ref().and_then(|key| self.latest.get(&hash(key)));
        let (Some(latest), Some(&offset)) = (latest, self.letters.get(&identity(letter))) else { return false };
        let is_protected_by_version = self.overwrites == Overwrites::ByVersion && letter.value.is_some();
        Some(offset) < if is_protected_by_version { latest.tombstone } else { latest.record }
    }
}

/// What the records of an input come to in the end. They are followed through the stream's stateless apps, and no
/// further: an aggregate, for one, adds a replay to its latest result, which then rightly replaces the one before.
fn overwrites(cluster: &Arc<Cluster>, group: &Group, input: &Bookmark) -> Result<Option<Overwrites>, Failure> {
    let (wiring, mut found) = (&group.contents.wiring, None);
    let (mut waiting, mut seen) = (vec![(group.name.as_str(), input)], BTreeSet::new());
    while let Some((name, bookmark)) = waiting.pop() {
        found = found.max(bookmark.overwrites);
        let output = wiring.reader(name).and_then(|app| app.place.output.as_deref());
        let Some(output) = output.filter(|&output| bookmark.state.is_none() && seen.insert(output)) else { continue };
        if Topic::find(cluster, output)?.is_some_and(|topic| topic.is_compacted) {
            return Ok(Some(Overwrites::Always));
        }
        for reader in wiring.readers().filter(|app| app.place.reads(output)) {
            let progress = group.contents.progress(&reader.place.group, output, 0);
            waiting.extend(progress.map(|progress| (reader.place.group.as_str(), &progress.bookmark)));
        }
    }
    Ok(found)
}

/// A replay keeps all three, so they find a record again wherever it has failed since.
fn identity(record: &Record) -> u64 {
    hash(&(&record.key, &record.value, record.timestamp))
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_letter_is_superseded_by_a_later_record_of_its_key_that_is_not_waiting_too() {
        let mut random = fastrand::Rng::with_seed(1);
        for overwrites in [Overwrites::ByVersion, Overwrites::Always].repeat(200) {
            let records: Vec<_> = (0..12)
                .map(|offset| {
                    let (key, value) = (Some(vec![random.u8(..3)].into()), (random.u8(..4) > 0).then(|| "v".into()));
                    (Record { key, value, timestamp: Some(offset), ..Record::default() }, random.u8(..3) == 0)
                })
                .collect();
            let letters = records.iter().filter(|(_, is_waiting)| *is_waiting).map(|(record, _)| record);
            let mut history = History {
                overwrites,
                from: 0,
                letters: letters.clone().map(|record| (identity(record), -1)).collect(),
                latest: letters.clone().flat_map(|it| &it.key).map(|key| (hash(key), Latest::default())).collect(),
            };
            let first_kept = random.usize(..6);
            records.iter().zip(0..).skip(first_kept).for_each(|((record, _), offset)| history.add(offset, record));
            for letter in letters {
                let mut later = records.iter().skip(first_kept).filter(|(record, is_waiting)| {
                    !is_waiting && record.key == letter.key && record.timestamp > letter.timestamp
                });
                let has_no_version = |record: &Record| overwrites == Overwrites::Always || record.value.is_none();
                assert_eq!(
                    history.supersedes(letter),
                    later.any(|(it, _)| has_no_version(it) || has_no_version(letter))
                );
            }
        }
    }
}
