//! A record of the topic `<group>.leat.filtered`. It says of a run of offsets which fused step has filtered each record
//! out, since such a step has no topic in which the record would be missing.

use leat_core::{Position, Record};
use leat_runtime::fused::{End, Run};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct FilterNote {
    version: u32,
    /// The app's steps at that time, which an edit may have changed since.
    pub steps: Vec<String>,
    topic_id: String,
    #[serde(flatten)]
    run: Run,
}

impl FilterNote {
    pub fn new(steps: &[String], topic_id: &str, run: Run) -> Self {
        Self { version: VERSION, steps: steps.to_vec(), topic_id: topic_id.to_owned(), run }
    }

    pub fn to_record(&self) -> Record {
        Record::of(serde_json::to_vec(self).unwrap_or_default())
    }

    /// `None` for a note of a later version, too. A trace then says that it cannot tell.
    pub fn of(record: &Record) -> Option<Self> {
        serde_json::from_slice(record.value.as_deref()?).ok().filter(|note: &Self| note.version == VERSION)
    }

    /// `None` if it says nothing of this record.
    pub fn end_of(&self, at: &Position, topic_id: &str) -> Option<End> {
        let is_of_it = self.run.partition == at.partition && self.run.topic == at.topic && self.topic_id == topic_id;
        self.run.end_of(at.offset).filter(|_| is_of_it)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens() {
        let stored =
            r#"{"version":1,"steps":["s.a"],"topic_id":"id","topic":"t","partition":2,"first":7,"ends":"+.01"}"#;
        let note = FilterNote::of(&Record::of(stored)).unwrap();
        let end = |offset, id| note.end_of(&Position { topic: "t".into(), partition: 2, offset }, id);
        assert_eq!([6, 7, 8, 9, 10].map(|it| end(it, "id")), [None, Some(None), None, Some(Some(0)), Some(Some(1))]);
        assert_eq!(end(7, "of a topic that was made again"), None);
        assert_eq!(note.to_record(), Record::of(stored));
    }
}
