//! Which dead letters a replay would let overwrite newer data.
//!
//! A replay comes after all that the app has taken since. Where only the latest record of a key counts, as in an
//! upsert or a table, it would set the key back, or bring back what was deleted.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use leat_core::app::Overwrites;
use leat_core::json::{self, KeyPart};
use leat_core::{DeadLetter, Position, Record, topic};

use super::Group;
use super::overwriting::{self, Overwriting};
use crate::cluster::{Cluster, Mark};
use crate::dead_letter::Kind;
use crate::failure::Failure;
use crate::scan::Scan;
use crate::settled::{self, Visit};
use crate::topics::Topic;

/// How many records are compared, to tell whether the apps on the way to an upsert change their keys.
const SAMPLE: usize = 1_000;

#[derive(Default)]
pub struct Superseded {
    group: String,
    histories: Vec<History>,
}

/// What has followed some letters, as it bears on one place where records overwrite. Keys and records are known by
/// their hashes, so that memory does not grow with their size.
struct History {
    /// The input that the letters are from or, for letters that are results, the output that they are for.
    topic: String,
    is_of_results: bool,
    destination: Overwriting,
    /// The earliest timestamp of a letter, at which the search begins.
    since: Option<i64>,
    /// The offset of each waiting letter's record. It stays -1 if retention has taken that, as all else is then later.
    letters: HashMap<u64, i64>,
    /// The records that are not waiting themselves: for each key of a letter, and of all keys together.
    by_key: HashMap<u64, Latest>,
    of_all_keys: Latest,
    /// The timestamps and keys of some records of the destination, until one like it is found in `topic`. Any that
    /// remains shows that keys change on the way, so that a letter's own does not tell which row it would write.
    unexplained: HashSet<(Option<i64>, Option<u64>)>,
}

/// By partition, and whether they are tombstones: the greatest offset and timestamp of some records.
type Latest = BTreeMap<(i32, bool), (i64, Option<i64>)>;

impl Superseded {
    /// Reads each input from its oldest waiting letter to its end, but only if its records overwrite.
    pub fn find(cluster: &Arc<Cluster>, group: &Group) -> Result<Self, Failure> {
        let (mut histories, mut topics) = (Vec::new(), BTreeSet::new());
        for (input, bookmark) in group.present_inputs() {
            let destinations = overwriting::after_input(cluster, group, bookmark)?;
            histories.extend(destinations.into_iter().map(|it| History::new(input, false, it)));
            topics.insert(&*bookmark.dead_letters);
        }
        if let Some(output) = group.output().filter(|_| group.inputs.values().any(|input| input.state.is_some())) {
            let destinations = overwriting::after_output(cluster, output)?;
            histories.extend(destinations.into_iter().map(|it| History::new(output, true, it)));
        }
        if histories.is_empty() {
            return Ok(Self::default());
        }
        settled::waiting(cluster, &group.name, topics, |unsettled| {
            let its_own = histories.iter_mut().filter(|it| it.is_of(&unsettled.letter, &unsettled.kind, &group.name));
            its_own.for_each(|history| history.add_letter(&unsettled.letter.record));
            Ok::<_, Failure>(Visit::Left)
        })?;
        for history in &mut histories {
            let Some(since) = history.since else { continue };
            let (topic, destination) = (history.topic.clone(), history.destination.topic.clone());
            // The destination comes first, so that all that it has is in the other topic by the time that is read.
            if destination != topic {
                read_since(cluster, &destination, since, |_, record| history.add_arrival(record))?;
            }
            read_since(cluster, &topic, since, |at, record| {
                history.add_record(at.partition, at.offset, record);
                true
            })?;
        }
        Ok(Self { group: group.name.clone(), histories })
    }

    pub fn contains(&self, letter: &DeadLetter, kind: &Kind) -> bool {
        let mut its_own = self.histories.iter().filter(|history| history.is_of(letter, kind, &self.group));
        // A result has never had a place in its topic.
        let partition = Some(letter.origin.partition).filter(|_| *kind == Kind::Record);
        its_own.any(|history| history.supersedes(partition, &letter.record))
    }
}

/// Goes on to the next partition when `visit` gives `false`.
fn read_since(
    cluster: &Arc<Cluster>,
    name: &str,
    since: i64,
    mut visit: impl FnMut(&Position, &Record) -> bool,
) -> Result<(), Failure> {
    let Some(topic) = Topic::find(cluster, name)? else { return Ok(()) };
    let (numbers, mut scan) = (topic.numbers(), Scan::to_ends(cluster)?);
    let (firsts, ends) =
        (cluster.locate(name, &numbers, Mark::Time(since))?, cluster.locate(name, &numbers, Mark::End)?);
    for ((number, first), end) in numbers.into_iter().zip(firsts).zip(ends) {
        scan.part(cluster, name, number, first..end, |at, record| Ok::<_, Failure>(visit(&at, &record)))?;
    }
    Ok(())
}

impl History {
    fn new(topic: &str, is_of_results: bool, destination: Overwriting) -> Self {
        let (letters, by_key, of_all_keys, unexplained) = Default::default();
        let topic = topic.to_owned();
        Self { topic, is_of_results, destination, since: None, letters, by_key, of_all_keys, unexplained }
    }

    fn is_of(&self, letter: &DeadLetter, kind: &Kind, group: &str) -> bool {
        match kind {
            Kind::Record => !self.is_of_results && is_from(&letter.origin, &self.topic, group),
            Kind::Result => self.is_of_results,
            // A late record is added to its window, and overwrites nothing.
            Kind::Late { .. } => false,
        }
    }

    fn add_letter(&mut self, letter: &Record) {
        self.since = Some(self.since.unwrap_or(i64::MAX).min(letter.timestamp.unwrap_or(0)));
        self.letters.insert(identity(letter), -1);
        self.by_key.extend(self.key_of(letter).map(|key| (key, Latest::new())));
    }

    /// For a record of the destination. Returns whether more are wanted.
    fn add_arrival(&mut self, record: &Record) -> bool {
        if record.timestamp >= self.since {
            self.unexplained.insert((record.timestamp, self.key_of(record)));
        }
        self.unexplained.len() < SAMPLE
    }

    fn add_record(&mut self, partition: i32, offset: i64, record: &Record) {
        let key = self.key_of(record);
        self.unexplained.remove(&(record.timestamp, key));
        if let Some(position) = self.letters.get_mut(&identity(record)) {
            *position = offset;
            return;
        }
        for latest in key.and_then(|key| self.by_key.get_mut(&key)).into_iter().chain([&mut self.of_all_keys]) {
            let latest = latest.entry((partition, record.value.is_none())).or_default();
            *latest = (offset, latest.1.max(record.timestamp));
        }
    }

    /// Records with no key are spread over the partitions, and there only their timestamps put them in order.
    fn supersedes(&self, partition: Option<i32>, letter: &Record) -> bool {
        let Overwrites { fields, ignores_record_key, has_version } = &self.destination.overwrites;
        let rivals = match self.key_of(letter) {
            _ if !self.unexplained.is_empty() => Some(&self.of_all_keys),
            Some(key) => self.by_key.get(&key),
            // Only the record's key counts here, and it has none.
            None if fields.is_empty() && !ignores_record_key => None,
            // An expression or a function may yet give it the key of any row.
            None => Some(&self.of_all_keys),
        };
        let (Some(rivals), Some(&own_offset)) = (rivals, self.letters.get(&identity(letter))) else { return false };
        rivals.iter().any(|(&(number, is_tombstone), &(offset, timestamp))| {
            let is_later = if Some(number) == partition { offset > own_offset } else { timestamp >= letter.timestamp };
            is_later && (!has_version || is_tombstone || letter.value.is_none())
        })
    }

    /// The key of the row that a record stands for, as a sink finds it: in the payload, or else in the record's key.
    fn key_of(&self, record: &Record) -> Option<u64> {
        let Overwrites { fields, ignores_record_key, .. } = &self.destination.overwrites;
        let (key, mut of_payload) = (record.key.as_deref().filter(|_| !ignores_record_key), Vec::new());
        let _ = json::read_object(
            record.value.as_deref().filter(|_| !fields.is_empty()).unwrap_or_default(),
            &mut of_payload,
        );
        let part = |(index, field): (usize, &String)| {
            let is_its_field = |name: &str| json::loose(name) == json::loose(field);
            let named = of_payload.iter().find(|(name, _)| is_its_field(name)).map(|(_, json)| KeyPart::Json(json));
            Some(match named.or_else(|| json::key_part(key?, (index, fields.len()), is_its_field).ok()?)? {
                KeyPart::Json(json) => json::key_string(json.as_bytes()).unwrap_or(json.into()),
                KeyPart::Text(text) => text,
                KeyPart::Untyped(bytes) => str::from_utf8(bytes).ok()?.into(),
            })
        };
        let parts: Option<Vec<_>> = fields.iter().enumerate().map(part).collect();
        parts.filter(|parts| !parts.is_empty()).map(|parts| hash(&parts)).or(key.map(|key| hash(&key)))
    }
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
            let overwrites = Overwrites { fields: vec!["user_id".into()], has_version, ignores_record_key: false };
            let mut history = History::new("t", false, Overwriting { topic: "t".into(), overwrites });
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
                assert_eq!(history.supersedes(Some(*partition), letter), is_superseded, "{letter:?} among {kept:?}");
            }
        }
    }
}
