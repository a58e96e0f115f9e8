//! How far `leat dlq replay` has searched for later records, so that the app which overwrites can search the rest.
//!
//! The command and the apps run side by side. A record of a letter's key can come after the command has looked, by the
//! same way or from another writer, and still be written before the replay is. So the replay carries a header through
//! the apps on its way, up to the one that would overwrite. Only that one knows what it has taken by then.

use std::collections::BTreeMap;

use leat_core::Record;
use serde::{Deserialize, Serialize};

const HEADER: &str = "leat_replay_check";

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ReplayCheck {
    /// The version of this format.
    leat: u32,
    /// For each topic whose records overwrite, and each of its partitions: the offset up to which the command has read.
    pub searched_until: BTreeMap<String, Vec<i64>>,
}

impl ReplayCheck {
    const VERSION: u32 = 1;

    pub fn new(searched_until: BTreeMap<String, Vec<i64>>) -> Self {
        Self { leat: Self::VERSION, searched_until }
    }

    pub fn of(record: &Record) -> Option<Result<Self, &'static str>> {
        let check = serde_json::from_slice::<Self>(record.headers.get(HEADER)?).ok();
        let unknown = "it was replayed in a format that this release does not know; replay it with the app's release";
        Some(check.filter(|check| check.leat == Self::VERSION).ok_or(unknown))
    }

    /// A check with no topic removes the header, which the record may have from an earlier replay.
    pub fn put_on(&self, record: &mut Record) {
        match serde_json::to_vec(self) {
            Ok(json) if !self.searched_until.is_empty() => record.headers.set(HEADER, &json),
            _ => record.headers.retain(|header| header.name != HEADER.as_bytes()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_and_comes_off_without_a_trace() {
        let (mut record, stored) = (Record::of("v"), r#"{"leat":1,"searched_until":{"t":[3,0]}}"#);
        record.headers.set(HEADER, stored.as_bytes());
        assert_eq!(ReplayCheck::of(&record), Some(Ok(ReplayCheck::new([("t".into(), vec![3, 0])].into()))));
        record.headers.set(HEADER, stored.replace(":1", ":2").as_bytes());
        assert!(ReplayCheck::of(&record).unwrap().is_err());
        ReplayCheck::new(BTreeMap::new()).put_on(&mut record);
        assert_eq!(record, Record::of("v"));
    }
}
