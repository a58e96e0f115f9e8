//! The records that have followed a dead letter, by the row that they have written.
//!
//! Keys are known by their hashes, so that memory does not grow with their size.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use leat_core::app::{FallbackKey, Overwrites};
use leat_core::json::{self, KeyPart};
use leat_core::{Record, change};

/// The key of the row that a record stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RowKey {
    Known(u64),
    /// It may be that of any row.
    Unknown,
}

impl RowKey {
    /// As a sink finds it: in the payload, or else in the record's key. `None` for a record that replaces no row.
    pub fn of(
        record: &Record,
        Overwrites { fields, inexact_fields, otherwise, is_by_table, .. }: &Overwrites,
    ) -> Option<Self> {
        if change::is_truncation(record) {
            return Some(Self::Unknown);
        }
        let otherwise = match otherwise {
            FallbackKey::OfEachTable if record.headers.get(change::KEY_COLUMNS).is_some() => FallbackKey::RecordKey,
            FallbackKey::OfEachTable => FallbackKey::Unknown,
            other => *other,
        };
        let goes_by_key = matches!(otherwise, FallbackKey::RecordKey | FallbackKey::RecordKeyOrUnknown);
        let (key, mut of_payload) = (record.key.as_deref().filter(|_| goes_by_key), Vec::new());
        let payload = record.value.as_deref().filter(|_| !fields.is_empty()).unwrap_or_default();
        let _ = json::read_object(payload, &mut of_payload);
        let mut is_unknown = false;
        let part = |(index, field): (usize, &String)| {
            let is_its_field = |name: &str| json::loose(name) == json::loose(field);
            let named = of_payload.iter().find(|(name, _)| is_its_field(name)).map(|(_, json)| KeyPart::Json(json));
            Some(match named.or_else(|| json::key_part(key?, (index, fields.len()), is_its_field).ok()?)? {
                _ if inexact_fields.contains(field) => String::new(),
                // MongoDB's extended JSON has several ways to write a time or a number.
                KeyPart::Json(json) if json.contains("\"$date") || json.contains("\"$number") => {
                    is_unknown = true;
                    String::new()
                }
                KeyPart::Json(json) => folded(&json::key_string(json.as_bytes()).unwrap_or(json.into())),
                KeyPart::Text(text) => folded(&text),
                KeyPart::Untyped(bytes) => folded(str::from_utf8(bytes).ok()?),
            })
        };
        let parts = fields.iter().enumerate().map(part).collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty());
        let table =
            record.headers.get(change::TABLE).filter(|_| *is_by_table).map(|it| folded(&String::from_utf8_lossy(it)));
        let known = parts.map(|parts| hash(&parts)).or(key.map(|key| hash(&(key, table)))).map(Self::Known);
        let may_be_any = matches!(otherwise, FallbackKey::Unknown | FallbackKey::RecordKeyOrUnknown);
        if is_unknown || known.is_none() && may_be_any { Some(Self::Unknown) } else { known }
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

/// The greatest offset and timestamp among some records of a partition.
#[derive(Clone, Copy)]
pub struct Latest {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
}

/// Records of one topic.
#[derive(Default)]
pub struct LaterRecords(BTreeMap<Sort, Latest>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sort {
    /// `None` stands for the records of all keys together.
    key: Option<RowKey>,
    partition: i32,
    is_tombstone: bool,
}

impl LaterRecords {
    /// Without a `key`, the record counts only against letters whose own is unknown. That saves the memory for a key
    /// which no letter has.
    pub fn add(&mut self, (partition, offset): (i32, i64), record: &Record, key: Option<RowKey>) {
        let (timestamp, is_tombstone) = (record.timestamp, record.value.is_none());
        for key in [key, None] {
            let latest =
                self.0.entry(Sort { key, partition, is_tombstone }).or_insert(Latest { partition, offset, timestamp });
            (latest.offset, latest.timestamp) = (latest.offset.max(offset), latest.timestamp.max(timestamp));
        }
    }

    /// Those that this letter would overwrite, or might, if it were written after them.
    pub fn overwritten_by(&self, letter: &Record, key: RowKey, has_version: bool) -> impl Iterator<Item = Latest> {
        let keys = if key == RowKey::Unknown { vec![None] } else { vec![Some(key), Some(RowKey::Unknown)] };
        let with_key = |key| {
            let from_first = self.0.range(Sort { key, partition: i32::MIN, is_tombstone: false }..);
            from_first.take_while(move |(sort, _)| sort.key == key)
        };
        // By its version a change event would be passed over, with the values that later ones have left out.
        let has_version = has_version && letter.headers.get(change::OPERATION).is_none();
        let is_at_risk = move |sort: &Sort| !has_version || sort.is_tombstone || letter.value.is_none();
        keys.into_iter().flat_map(with_key).filter(move |(sort, _)| is_at_risk(sort)).map(|(_, latest)| *latest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_key_in_two_tables_is_two_rows_only_for_a_sink_that_keeps_them_apart() {
        let key = |table: &str, is_by_table| {
            let mut record = Record { key: Some("2".into()), ..Record::of("{}") };
            record.headers.set(change::TABLE, table.as_bytes());
            RowKey::of(&record, &Overwrites { is_by_table, ..Overwrites::default() })
        };
        assert_ne!(key("orders", true), key("customers", true));
        assert_eq!([key("orders", true), key("orders", false)], [key("ORDERS", true), key("customers", false)]);
    }

    #[test]
    fn the_spellings_of_one_key_never_count_as_two() {
        let sink = Overwrites {
            fields: vec!["id".into(), "at".into()],
            inexact_fields: vec!["at".into()],
            ..Overwrites::default()
        };
        let key = |id: &str, at: &str| RowKey::of(&Record::of(format!(r#"{{"id":{id},"at":"{at}"}}"#)), &sink);
        assert_eq!(key("7", "2025-06-01T12:00:00Z"), key("7.0", "1 June 2025 14:00 +0200"));
        assert_eq!(key(r#"" Ada@x.org""#, ""), key(r#""ada@x.org""#, ""));
        assert_eq!(key(r#"{"$numberLong":"7"}"#, ""), Some(RowKey::Unknown));
        assert_ne!(key("7", ""), key("8", ""));
    }
}
