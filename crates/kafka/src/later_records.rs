//! The records that have followed a dead letter, by the row that they have written.
//!
//! Keys are known by their hashes, so that memory does not grow with their size.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use leat_core::Record;
use leat_core::app::{FallbackKey, Overwrites};
use leat_core::json::{self, KeyPart};

/// The key of the row that a record stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RowKey {
    Known(u64),
    /// It may be that of any row.
    Unknown,
}

impl RowKey {
    /// As a sink finds it: in the payload, or else in the record's key. `None` for a record that replaces no row.
    pub fn of(record: &Record, Overwrites { fields, otherwise, .. }: &Overwrites) -> Option<Self> {
        let (key, mut of_payload) =
            (record.key.as_deref().filter(|_| *otherwise == FallbackKey::RecordKey), Vec::new());
        let payload = record.value.as_deref().filter(|_| !fields.is_empty()).unwrap_or_default();
        let _ = json::read_object(payload, &mut of_payload);
        let part = |(index, field): (usize, &String)| {
            let is_its_field = |name: &str| json::loose(name) == json::loose(field);
            let named = of_payload.iter().find(|(name, _)| is_its_field(name)).map(|(_, json)| KeyPart::Json(json));
            Some(match named.or_else(|| json::key_part(key?, (index, fields.len()), is_its_field).ok()?)? {
                KeyPart::Json(json) => folded(&json::key_string(json.as_bytes()).unwrap_or(json.into())),
                KeyPart::Text(text) => folded(&text),
                KeyPart::Untyped(bytes) => folded(str::from_utf8(bytes).ok()?),
            })
        };
        let parts = fields.iter().enumerate().map(part).collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty());
        let known = parts.map(|parts| hash(&parts)).or(key.map(|key| hash(&key))).map(Self::Known);
        known.or((*otherwise == FallbackKey::Unknown).then_some(Self::Unknown))
    }
}

/// What the spellings of a key have in common, which a column's type may make equal: `7` and `7.0`, or a UUID in either
/// case. Two keys that only look alike cost a question, while two that are missed cost a row.
fn folded(part: &str) -> String {
    let number = part.trim().parse::<f64>().ok().filter(|number| number.abs() < 1e15).map(|number| number.to_string());
    number.unwrap_or_else(|| part.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""))
}

pub fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A dead letter, and where its record stood in its topic.
pub struct Earlier<'a> {
    pub record: &'a Record,
    pub key: RowKey,
    /// The partition and the offset. A result has never had any.
    pub place: Option<(i32, i64)>,
}

#[derive(Default)]
pub struct LaterRecords {
    /// The greatest offset and timestamp of each sort of record.
    latest: BTreeMap<Sort, (i64, Option<i64>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sort {
    /// `None` stands for the records of all keys together.
    key: Option<RowKey>,
    /// `None` in a later topic than the letter's.
    partition: Option<i32>,
    is_tombstone: bool,
}

impl LaterRecords {
    /// Without a `key`, the record counts only against letters whose own is unknown. That saves the memory for a key
    /// which no letter has. Without a `place`, it is from a later topic, to which other apps may write too.
    pub fn add(&mut self, record: &Record, key: Option<RowKey>, place: Option<(i32, i64)>) {
        let (partition, offset) = place.unzip();
        for key in [key, None] {
            let latest = self.latest.entry(Sort { key, partition, is_tombstone: record.value.is_none() }).or_default();
            *latest = (offset.unwrap_or(0), latest.1.max(record.timestamp));
        }
    }

    /// Whether one of them has, or may have, written the letter's row since.
    pub fn supersede(&self, Earlier { record, key, place }: &Earlier<'_>, has_version: bool) -> bool {
        let keys = if *key == RowKey::Unknown { vec![None] } else { vec![Some(*key), Some(RowKey::Unknown)] };
        let with_key = |key| {
            let from_first = self.latest.range(Sort { key, partition: None, is_tombstone: false }..);
            from_first.take_while(move |(sort, _)| sort.key == key)
        };
        keys.into_iter().flat_map(with_key).any(|(sort, &(offset, timestamp))| {
            let is_later = match (sort.partition, place) {
                // One of the same time may be from earlier in the letter's own topic, where it is judged.
                (None, _) => timestamp > record.timestamp,
                (Some(number), Some((own_number, own_offset))) if number == *own_number => offset > *own_offset,
                // Records with no key are spread over the partitions, and only their timestamps put them in order.
                (Some(_), _) => timestamp >= record.timestamp,
            };
            is_later && (!has_version || sort.is_tombstone || record.value.is_none())
        })
    }
}
