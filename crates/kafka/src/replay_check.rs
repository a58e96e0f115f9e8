//! How far `leat dlq replay` has searched for later records, so that the app can search the rest.
//!
//! The command and the app run side by side. A record of a letter's key can come after the command has looked, and
//! still reach the app before the replay does. Only the app knows what it has taken by then.

use leat_core::Record;
use leat_core::app::Overwrites;
use serde::{Deserialize, Serialize};

const HEADER: &str = "leat_replay_check";

/// A header of a record in a retry topic. The app takes it off.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ReplayCheck {
    /// The version of this format.
    leat: u32,
    /// The app's input or, for a letter that is a result, its output.
    pub topic: String,
    /// By partition: no record before this offset supersedes the letter.
    searched_until: Vec<i64>,
    /// How a record of that topic finds its row, in each place where it overwrites one.
    pub overwrites: Vec<Overwrites>,
}

impl ReplayCheck {
    const VERSION: u32 = 1;

    pub fn new(topic: String, searched_until: Vec<i64>, overwrites: Vec<Overwrites>) -> Self {
        Self { leat: Self::VERSION, topic, searched_until, overwrites }
    }

    /// Where the app's own search of a partition starts. One that was added since the command looked is searched whole.
    pub fn start_in(&self, partition: i32) -> i64 {
        self.searched_until.get(partition as usize).copied().unwrap_or(0)
    }

    /// With `None` it removes the header, which the record may have had from its producer.
    pub fn set(record: &mut Record, check: Option<&Self>) {
        match check.and_then(|check| serde_json::to_vec(check).ok()) {
            Some(json) => record.headers.set(HEADER, &json),
            None => record.headers.retain(|header| header.name != HEADER.as_bytes()),
        }
    }

    pub fn take(record: &mut Record) -> Option<Result<Self, &'static str>> {
        let check = serde_json::from_slice::<Self>(record.headers.get(HEADER)?).ok();
        Self::set(record, None);
        let unknown = "it was replayed in a format that this release does not know; replay it with the app's release";
        Some(check.filter(|check| check.leat == Self::VERSION).ok_or(unknown))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_and_leaves_the_record_as_it_was() {
        let take = |stored: &str| {
            let mut record = Record::of("v");
            record.headers.set(HEADER, stored.as_bytes());
            let check = ReplayCheck::take(&mut record);
            assert_eq!(record, Record::of("v"));
            check.unwrap()
        };
        let stored = r#"{"leat":1,"topic":"t","searched_until":[3,0],"overwrites":[{"otherwise":"unknown"}]}"#;
        assert_eq!(
            take(stored),
            Ok(ReplayCheck::new("t".into(), vec![3, 0], vec![Overwrites::with_unknown_key(false)]))
        );
        assert!(take(&stored.replace(":1", ":2")).is_err());
    }
}
