//! What has followed some dead letters, and whether it has written their rows since.

use std::collections::{HashMap, HashSet};

use leat_core::Record;
use leat_core::app::Overwrites;

use crate::later_records::{Earlier, LaterRecords, RowKey, hash};

/// Of the letters' own topic, and of the destination: the topic whose records overwrite.
#[derive(Default)]
pub struct History {
    /// How a record of the letters' topic finds its row.
    pub overwrites: Overwrites,
    /// Whether there are apps between the two topics.
    is_upstream: bool,
    /// The earliest timestamp of a letter, at which the search begins.
    pub since: Option<i64>,
    /// The offset of each waiting letter's record. It stays -1 if retention has taken that, as all else is then later.
    letters: HashMap<u64, i64>,
    keys_of_letters: HashSet<RowKey>,
    /// Those that are not waiting themselves.
    later: LaterRecords,
}

impl History {
    pub fn new(overwrites: Overwrites, is_upstream: bool) -> Self {
        Self { overwrites, is_upstream, ..Self::default() }
    }

    /// Call it for every letter before any record is added.
    pub fn add_letter(&mut self, letter: &Record) {
        self.since = Some(self.since.unwrap_or(i64::MAX).min(letter.timestamp.unwrap_or(0)));
        self.letters.insert(identity(letter), -1);
        self.keys_of_letters.extend(self.key_of_letter(letter));
    }

    pub fn has_letter(&self, letter: &Record) -> bool {
        self.letters.contains_key(&identity(letter))
    }

    /// For a record of the destination, which may have come from any of its writers.
    pub fn add_arrival(&mut self, record: &Record, of_destination: &Overwrites) {
        self.add_later(record, RowKey::of(record, of_destination), None);
    }

    /// For a record of the letters' topic.
    pub fn add_record(&mut self, partition: i32, offset: i64, record: &Record) {
        match self.letters.get_mut(&identity(record)) {
            Some(position) => *position = offset,
            None => self.add_later(record, RowKey::of(record, &self.overwrites), Some((partition, offset))),
        }
    }

    fn add_later(&mut self, record: &Record, key: Option<RowKey>, place: Option<(i32, i64)>) {
        if let Some(key) = key {
            let is_wanted = key == RowKey::Unknown || self.keys_of_letters.contains(&key);
            self.later.add(record, is_wanted.then_some(key), place);
        }
    }

    /// `None` if it replaces no row. An expression on the way may find a field in a payload that is not plain JSON.
    pub fn key_of_letter(&self, letter: &Record) -> Option<RowKey> {
        RowKey::of(letter, &self.overwrites).or(self.is_upstream.then_some(RowKey::Unknown))
    }

    /// A result has no `partition`.
    pub fn supersedes(&self, partition: Option<i32>, letter: &Record) -> bool {
        let place = partition.zip(self.letters.get(&identity(letter)).copied());
        let earlier = self.key_of_letter(letter).map(|key| Earlier { record: letter, key, place });
        earlier.is_some_and(|earlier| self.later.supersede(&earlier, self.overwrites.has_version))
    }
}

/// A replay keeps all three, so they find a record again wherever it has failed since.
fn identity(record: &Record) -> u64 {
    hash(&(&record.key, &record.value, record.timestamp))
}

#[cfg(test)]
mod tests {
    use leat_core::app::Unchanged;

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
            let overwrites = Overwrites { fields: vec!["user_id".into()], has_version, ..Overwrites::default() };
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
                assert_eq!(history.supersedes(Some(*partition), letter), is_superseded, "{letter:?} among {kept:?}");
            }
        }
    }

    #[test]
    fn past_other_apps_a_key_counts_only_if_they_are_sure_to_keep_it() {
        let at = |timestamp, id: &str| Record { timestamp: Some(timestamp), ..Record::of(format!(r#"{{"id":{id}}}"#)) };
        let sink = Overwrites { fields: vec!["id".into()], ..Overwrites::default() };
        let is_held = |apps: &Unchanged, letter: &str, later: &[Record], arrived: &[Record]| {
            let mut history = History::new(sink.before(apps), true);
            history.add_letter(&at(0, letter));
            arrived.iter().for_each(|record| history.add_arrival(record, &sink));
            [at(0, letter)].iter().chain(later).zip(0..).for_each(|(record, at)| history.add_record(0, at, record));
            history.supersedes(Some(0), &at(0, letter))
        };
        let keeps_id = Unchanged { fields: vec!["id".into()], ..Unchanged::KEY };
        assert!(!is_held(&Unchanged::KEY, "7", &[], &[]), "nothing has followed");
        assert!(!is_held(&keeps_id, "7", &[at(1, "8")], &[at(1, "8"), at(2, "9")]), "other keys");
        assert!(is_held(&keeps_id, "7", &[at(1, "8")], &[at(1, "8"), at(2, "7")]), "its key from another writer");
        assert!(is_held(&Unchanged::KEY, "7", &[at(1, "8")], &[at(1, "8")]), "its key alone may change on the way");
        for (letter, later) in [("7.0", "7"), (r#"" Ada@x.org""#, r#""ada@x.org""#)] {
            assert!(is_held(&keeps_id, letter, &[at(1, later)], &[]), "{letter}");
        }
        let delete = [Record { key: Some("8".into()), value: None, ..at(1, "") }];
        assert!(!is_held(&Unchanged::ALL, "7", &delete, &[]), "another row's delete");
        assert!(is_held(&Unchanged::PAYLOAD, "7", &delete, &[]), "a delete that gets another key on the way");
    }
}
