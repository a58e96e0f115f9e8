//! What has followed some dead letters, and whether it has written their rows since.
//!
//! Keys and records are known by their hashes, so that memory does not grow with their size.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use leat_core::Record;
use leat_core::app::Overwrites;
use leat_core::json::{self, KeyPart};

/// The records of how many timestamps are compared, to tell whether the apps on the way to an upsert change keys.
const SAMPLE: usize = 1_000;

/// Of the letters' own topic, and of the destination: the topic whose records overwrite.
pub struct History {
    overwrites: Overwrites,
    /// Whether there are apps between the two topics.
    is_upstream: bool,
    /// The earliest timestamp of a letter, at which the search begins.
    pub since: Option<i64>,
    /// The offset of each waiting letter's record. It stays -1 if retention has taken that, as all else is then later.
    letters: HashMap<u64, i64>,
    /// The records that are not waiting themselves: for each key of a letter, those with any key, and all.
    by_key: HashMap<u64, Latest>,
    with_a_key: Latest,
    all: Latest,
    /// Some records of the destination, by timestamp. Apps keep that, so it finds what a record was made from.
    sample: HashMap<Option<i64>, Sampled>,
}

/// By partition, which is `None` for all of the destination, and by whether they are tombstones: the greatest offset and
/// timestamp of some records.
type Latest = BTreeMap<(Option<i32>, bool), (i64, Option<i64>)>;

#[derive(Default)]
struct Sampled {
    /// The letters' topic has a record of this time. If not, these are from another writer.
    has_origin: bool,
    /// Each key, and whether that topic has it at this time.
    keys: HashMap<Option<u64>, bool>,
}

impl History {
    pub fn new(overwrites: Overwrites, is_upstream: bool) -> Self {
        let (letters, by_key, with_a_key, all, sample) = Default::default();
        Self { overwrites, is_upstream, since: None, letters, by_key, with_a_key, all, sample }
    }

    pub fn add_letter(&mut self, letter: &Record) {
        self.since = Some(self.since.unwrap_or(i64::MAX).min(letter.timestamp.unwrap_or(0)));
        self.letters.insert(identity(letter), -1);
        self.by_key.extend(self.key_of(letter).map(|key| (key, Latest::new())));
    }

    /// For a record of the destination, which may have come from any of its writers. Call it after the letters are added.
    pub fn add_arrival(&mut self, record: &Record) {
        let key = self.key_of(record);
        if record.timestamp >= self.since && (self.sample.len() < SAMPLE || self.sample.contains_key(&record.timestamp))
        {
            self.sample.entry(record.timestamp).or_default().keys.insert(key, false);
        }
        self.note(key, None, 0, record);
    }

    /// For a record of the letters' topic. Call it after the arrivals are added.
    pub fn add_record(&mut self, partition: i32, offset: i64, record: &Record) {
        let key = self.key_of(record);
        if let Some(sampled) = self.sample.get_mut(&record.timestamp) {
            sampled.has_origin = true;
            sampled.keys.entry(key).and_modify(|is_found| *is_found = true);
        }
        match self.letters.get_mut(&identity(record)) {
            Some(position) => *position = offset,
            None => self.note(key, Some(partition), offset, record),
        }
    }

    fn note(&mut self, key: Option<u64>, partition: Option<i32>, offset: i64, record: &Record) {
        let of_key = key.and_then(|key| self.by_key.get_mut(&key));
        for latest in [of_key, key.map(|_| &mut self.with_a_key), Some(&mut self.all)].into_iter().flatten() {
            let latest = latest.entry((partition, record.value.is_none())).or_default();
            *latest = (offset, latest.1.max(record.timestamp));
        }
    }

    /// Whether a letter's own key tells which row it would write. Past other apps that takes proof: records that have
    /// gone that way, all with the keys that they had.
    pub fn trusts_keys(&self) -> bool {
        let mut traced = self.sample.values().filter(|sampled| sampled.has_origin).peekable();
        let are_kept = traced.peek().is_some() && traced.all(|sampled| sampled.keys.values().all(|is_found| *is_found));
        !self.overwrites.is_key_unknown() && (!self.is_upstream || are_kept)
    }

    /// Records with no key are spread over the partitions, and there only their timestamps put them in order. A result
    /// has never had a partition.
    pub fn supersedes(&self, partition: Option<i32>, letter: &Record, trusts_keys: bool) -> bool {
        let rivals = match self.key_of(letter) {
            _ if !trusts_keys => Some(&self.all),
            Some(key) => self.by_key.get(&key),
            // An app on the way may yet give it one.
            None => self.is_upstream.then_some(&self.with_a_key),
        };
        let (Some(rivals), Some(&own_offset)) = (rivals, self.letters.get(&identity(letter))) else { return false };
        rivals.iter().any(|(&(number, is_tombstone), &(offset, timestamp))| {
            let is_later = match number {
                // Arrivals of the same time may be from earlier in the letter's own topic, where they are judged.
                None => timestamp > letter.timestamp,
                number if number == partition => offset > own_offset,
                Some(_) => timestamp >= letter.timestamp,
            };
            is_later && (!self.overwrites.has_version || is_tombstone || letter.value.is_none())
        })
    }

    /// The key of the row that a record stands for, as a sink finds it: in the payload, or else in the record's key.
    fn key_of(&self, record: &Record) -> Option<u64> {
        let Overwrites { fields, ignores_record_key, .. } = &self.overwrites;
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
        parts
            .filter(|parts| !parts.is_empty())
            .map(|parts| hash(&Vec::from_iter(parts.iter().map(|part| folded(part)))))
            .or(key.map(|key| hash(&key)))
    }
}

/// What the spellings of a key have in common, which a column's type or a step on the way may make equal: `7` and
/// `7.0`, or a UUID in either case. Two keys that only look alike cost a question, while two that are missed cost a row.
fn folded(part: &str) -> String {
    let number = part.trim().parse::<f64>().ok().filter(|number| number.abs() < 1e15).map(|number| number.to_string());
    number.unwrap_or_else(|| part.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""))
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
            let mut history = History::new(overwrites, false);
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
                assert_eq!(
                    history.supersedes(Some(*partition), letter, history.trusts_keys()),
                    is_superseded,
                    "{letter:?} among {kept:?}"
                );
            }
        }
    }

    #[test]
    fn past_other_apps_a_key_counts_only_if_later_records_have_kept_theirs() {
        let at = |timestamp, id: &str| Record { timestamp: Some(timestamp), ..Record::of(format!(r#"{{"id":{id}}}"#)) };
        let is_held = |letter: &str, later: &[(i64, &str)], arrived: &[(i64, &str)]| {
            let mut history = History::new(Overwrites { fields: vec!["id".into()], ..Overwrites::default() }, true);
            history.add_letter(&at(0, letter));
            arrived.iter().for_each(|&(time, id)| history.add_arrival(&at(time, id)));
            [(0, letter)].iter().chain(later).for_each(|&(time, id)| history.add_record(0, time, &at(time, id)));
            history.supersedes(Some(0), &at(0, letter), history.trusts_keys())
        };
        assert!(!is_held("7", &[], &[]), "nothing has followed");
        assert!(!is_held("7", &[(1, "8")], &[(1, "8"), (2, "9")]), "other keys, also from another writer");
        assert!(is_held("7", &[(1, "8")], &[(1, "8"), (2, "7")]), "its key from another writer");
        assert!(is_held("7", &[(1, "8")], &[(1, "80")]), "keys change on the way");
        assert!(is_held("7", &[(1, "8")], &[]), "no record has shown that they do not");
        for (letter, later) in [("7.0", "7"), (r#"" Ada@x.org""#, r#""ada@x.org""#)] {
            assert!(is_held(letter, &[(1, later)], &[(1, later)]), "{letter}");
        }
    }
}
