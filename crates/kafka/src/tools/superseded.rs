//! Which dead letters a replay would let overwrite newer data.
//!
//! A replay comes after all that the app has taken since. Where only the latest record of a key counts, as in an
//! upsert or a table, it would set the key back, or bring back what was deleted.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use leat_core::app::Overwrites;
use leat_core::{DeadLetter, Position, Record, json, topic};

use super::Group;
use crate::cluster::{Cluster, Mark};
use crate::dead_letter::Kind;
use crate::failure::Failure;
use crate::group::Bookmark;
use crate::scan::Scan;
use crate::settled::{self, Visit};
use crate::topics::Topic;

/// For each input whose records overwrite, what has followed the letters from it.
#[derive(Default)]
pub struct Superseded {
    group: String,
    inputs: BTreeMap<String, History>,
}

/// Keys and records are known by their hashes, so that memory does not grow with their size.
struct History {
    overwrites: Overwrites,
    /// The earliest timestamp of a letter, at which the search begins.
    since: Option<i64>,
    /// The offset of each waiting letter's record. It stays -1 if retention has taken that, as all else is then later.
    letters: HashMap<u64, i64>,
    /// For each of their keys, the records that are not waiting themselves.
    others: HashMap<u64, Latest>,
}

/// By partition, and whether they are tombstones: the greatest offset and timestamp of some records.
type Latest = BTreeMap<(i32, bool), (i64, Option<i64>)>;

impl Superseded {
    /// Reads each input from its oldest waiting letter to its end, but only if its records overwrite.
    pub fn find(cluster: &Arc<Cluster>, group: &Group) -> Result<Self, Failure> {
        let (mut inputs, mut topics) = (BTreeMap::new(), BTreeSet::new());
        for (input, bookmark) in group.present_inputs() {
            if let Some(overwrites) = overwrites(cluster, group, bookmark)? {
                inputs.insert(input.clone(), History::new(overwrites));
                topics.insert(&*bookmark.dead_letters);
            }
        }
        if inputs.is_empty() {
            return Ok(Self::default());
        }
        settled::waiting(cluster, &group.name, topics, |unsettled| {
            let DeadLetter { origin, record, .. } = &unsettled.letter;
            let histories = inputs.iter_mut().filter(|(input, _)| is_from(origin, input, &group.name));
            histories.filter(|_| unsettled.kind == Kind::Record).for_each(|(_, history)| history.add_letter(record));
            Ok::<_, Failure>(Visit::Left)
        })?;
        let mut scan = Scan::to_ends(cluster)?;
        for (input, history) in &mut inputs {
            let (Some(since), Some(topic)) = (history.since, Topic::find(cluster, input)?) else { continue };
            let numbers = topic.numbers();
            let (firsts, ends) =
                (cluster.locate(input, &numbers, Mark::Time(since))?, cluster.locate(input, &numbers, Mark::End)?);
            for ((number, first), end) in numbers.into_iter().zip(firsts).zip(ends) {
                scan.part(cluster, input, number, first..end, |at, record| {
                    history.add_record(at.partition, at.offset, &record);
                    Ok::<_, Failure>(true)
                })?;
            }
        }
        Ok(Self { group: group.name.clone(), inputs })
    }

    pub fn contains(&self, DeadLetter { origin, record, .. }: &DeadLetter) -> bool {
        let mut histories = self.inputs.iter().filter(|(input, _)| is_from(origin, input, &self.group));
        histories.any(|(_, history)| history.supersedes(origin.partition, record))
    }
}

impl History {
    fn new(overwrites: Overwrites) -> Self {
        Self { overwrites, since: None, letters: HashMap::new(), others: HashMap::new() }
    }

    fn add_letter(&mut self, letter: &Record) {
        let Some(key) = self.key_of(letter) else { return };
        self.since = Some(self.since.unwrap_or(i64::MAX).min(letter.timestamp.unwrap_or(0)));
        self.letters.insert(identity(letter), -1);
        self.others.entry(key).or_default();
    }

    fn add_record(&mut self, partition: i32, offset: i64, record: &Record) {
        let Some(others) = self.key_of(record).and_then(|key| self.others.get_mut(&key)) else { return };
        match self.letters.get_mut(&identity(record)) {
            Some(position) => *position = offset,
            None => {
                let latest = others.entry((partition, record.value.is_none())).or_default();
                *latest = (offset, latest.1.max(record.timestamp));
            }
        }
    }

    /// Records with no key are spread over the partitions, and there only their timestamps put them in order.
    fn supersedes(&self, partition: i32, letter: &Record) -> bool {
        let others = self.key_of(letter).and_then(|key| self.others.get(&key));
        let (Some(others), Some(&own_offset)) = (others, self.letters.get(&identity(letter))) else { return false };
        others.iter().any(|(&(number, is_tombstone), &(offset, timestamp))| {
            let is_later = if number == partition { offset > own_offset } else { timestamp >= letter.timestamp };
            is_later && (!self.overwrites.has_version || is_tombstone || letter.value.is_none())
        })
    }

    /// The key of the row that a record stands for, as a sink finds it: in the payload, or else in the record's key.
    fn key_of(&self, record: &Record) -> Option<u64> {
        let Overwrites { fields, ignores_record_key, .. } = &self.overwrites;
        let key = record.key.as_deref().filter(|_| !ignores_record_key);
        let [of_payload, of_key] = [record.value.as_deref(), key].map(|document| {
            let mut found = Vec::new();
            let _ = json::read_object(document.filter(|_| !fields.is_empty()).unwrap_or_default(), &mut found);
            found
        });
        let part = |(index, field): (usize, &String)| {
            let named = of_payload.iter().chain(&of_key).find(|(name, _)| json::loose(name) == json::loose(field));
            let text = match (named, key) {
                (Some((_, value)), _) => value,
                (None, Some(key)) if fields.len() == 1 => str::from_utf8(key).ok()?,
                (None, key) => json::key_part(key?, index, fields.len()).ok()??,
            };
            Some(json::key_string(text.as_bytes()).unwrap_or(text.into()))
        };
        let parts: Option<Vec<_>> = fields.iter().enumerate().map(part).collect();
        parts.filter(|parts| !parts.is_empty()).map(|parts| hash(&parts)).or(key.map(|key| hash(&key)))
    }
}

/// What the records of an input come to in the end. They are followed through the stream's stateless apps, and no
/// further: an aggregate, for one, adds a replay to its latest result, which then rightly replaces the one before.
fn overwrites(cluster: &Arc<Cluster>, group: &Group, input: &Bookmark) -> Result<Option<Overwrites>, Failure> {
    let wiring = &group.contents.wiring;
    let (mut waiting, mut seen) = (vec![(group.name.as_str(), input)], BTreeSet::new());
    while let Some((name, bookmark)) = waiting.pop() {
        if bookmark.overwrites.is_some() {
            return Ok(bookmark.overwrites.clone());
        }
        let output = wiring.reader(name).and_then(|app| app.place.output.as_deref());
        let Some(output) = output.filter(|&output| bookmark.state.is_none() && seen.insert(output)) else { continue };
        if Topic::find(cluster, output)?.is_some_and(|topic| topic.is_compacted) {
            return Ok(Some(Overwrites::default()));
        }
        for reader in wiring.readers().filter(|app| app.place.reads(output)) {
            let progress = group.contents.progress(&reader.place.group, output, 0);
            waiting.extend(progress.map(|progress| (reader.place.group.as_str(), &progress.bookmark)));
        }
    }
    Ok(None)
}

/// A letter that has failed again has its position in the retry topic.
fn is_from(origin: &Position, input: &str, group: &str) -> bool {
    *origin.topic == *input || *origin.topic == topic::retries(input, group)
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

    /// A record for the row `id`, in any of the ways to say so.
    fn record_of(id: u8, timestamp: i64, random: &mut fastrand::Rng) -> Record {
        let keys = [format!("{id}"), format!(r#""{id}""#), format!(r#"{{ "userId": {id} }}"#)];
        let (key, value) = match random.u8(..4) {
            0 => (random.choice(keys), None),
            1 => (random.choice(keys), Some("{}".to_owned())),
            _ => (random.bool().then(|| "other".to_owned()), Some(format!(r#"{{"USER_ID":{id}}}"#))),
        };
        Record {
            key: key.map(Into::into),
            value: value.map(Into::into),
            timestamp: Some(timestamp),
            ..Record::default()
        }
    }

    #[test]
    fn a_letter_is_superseded_by_a_later_record_of_its_row_that_is_not_waiting_too() {
        let mut random = fastrand::Rng::with_seed(1);
        for has_version in [false, true].repeat(200) {
            // The row, the partition, the record, and whether it is waiting.
            let records: Vec<_> = (0..12)
                .map(|time| {
                    let id = random.u8(..3);
                    (id, random.i32(0..2), record_of(id, time, &mut random), random.u8(..3) == 0)
                })
                .collect();
            let mut history =
                History::new(Overwrites { fields: vec!["user_id".into()], has_version, ignores_record_key: false });
            let letters = records.iter().filter(|(.., is_waiting)| *is_waiting);
            letters.clone().for_each(|(_, _, letter, _)| history.add_letter(letter));
            let kept = &records[random.usize(..6)..];
            kept.iter()
                .zip(0..)
                .for_each(|((_, partition, record, _), offset)| history.add_record(*partition, offset, record));
            for (id, partition, letter, _) in letters {
                let is_superseded = kept.iter().any(|(other, _, record, is_waiting)| {
                    let is_later = other == id && !is_waiting && record.timestamp > letter.timestamp;
                    is_later && (!has_version || record.value.is_none() || letter.value.is_none())
                });
                assert_eq!(history.supersedes(*partition, letter), is_superseded, "{letter:?} among {kept:?}");
            }
        }
    }
}
