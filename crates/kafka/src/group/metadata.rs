//! What Leat keeps beside each committed offset, in the offset's metadata. This is a stored format.

use leat_core::app::{InputKind, Overwrites, Unchanged};
use leat_core::topic::Prefix;
use serde::{Deserialize, Serialize};

use crate::client::Committed;
use crate::failure::Failure;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OffsetMetadata {
    /// The version of this format.
    leat: u32,
    /// The app's input and its id. Kafka forgets a deleted topic's offsets, but those of its retry topic carry
    /// these too, and so show that it was made again. An empty id stands for a topic that a reset has deleted.
    pub input: String,
    pub input_id: String,
    pub dead_letters: String,
    /// The stream whose journal has the group, if the group is not named after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
    /// The app's `--topic-prefix`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    #[serde(rename = "side", default, skip_serializing_if = "InputKind::is_main")]
    pub kind: InputKind,
    /// Set if only the latest record of a key counts for the app.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overwrites: Option<Overwrites>,
    /// What the app leaves as it is in the records that it writes to its output.
    #[serde(default, skip_serializing_if = "Unchanged::is_nothing")]
    pub unchanged: Unchanged,
    /// The app has an `--envelope`.
    #[serde(rename = "envelope", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_envelope: bool,
    /// The app keeps no rows itself, and has `overwrites` only since it may send a record to one that does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub routes: bool,
    /// The app is a sink, though it has an output for its replies.
    #[serde(rename = "replies", default, skip_serializing_if = "std::ops::Not::not")]
    pub writes_replies: bool,
    /// The app is a sink with functions, which may drop a record before it is written.
    #[serde(rename = "functions", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_functions: bool,
    /// The output of a source with a position, whose `input` is the topic of its positions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_of: Option<String>,
    /// Only a stateful app has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<StateMetadata>,
    /// Its owner's transactional id is made from this partition. The next owner must fence that id. Here and
    /// above, the stored name is that of version 1 of the format.
    #[serde(rename = "leads", default, skip_serializing_if = "std::ops::Not::not")]
    pub names_transactional_id: bool,
    /// What `leat offsets reset` asks of a sink that stores offsets. It stays until the sink has acted on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reset: Option<Reset>,
    /// The offset is the journal's, and the group may have been past it when Kafka forgot its own. It stays until a
    /// sink has gone on from its stored offset.
    #[serde(rename = "doubtful", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_doubtful: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateMetadata {
    /// The changelog that the offset belongs to. After a reset there is none.
    pub changelog_id: Option<String>,
    /// Where the partition's owner answers queries.
    pub address: Option<String>,
    /// The greatest event time before the offset, in a partition whose records reach windows through a repartition
    /// topic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<i64>,
    /// A replay can still correct the windows of this partition's task that close after this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_after: Option<i64>,
    /// Its results are made of all records so far, so a replay cannot set one back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accumulates: bool,
    /// A result that is a dead letter has yet to get its key from `--key-expression`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sets_keys: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reset {
    /// Go on from the group's offset, whatever is stored.
    Moved,
    /// Go on from the stored offset, even if the group is ahead.
    Stored,
    /// Go on from whichever is further.
    Current,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MetadataError {
    /// A reset writes it anew.
    #[error(
        "the metadata of one of the group's offsets is damaged ({0}). To go on from these offsets without it, run \
         `leat offsets reset` on the group with --to-current"
    )]
    Damaged(String),
    #[error("the group's offsets have a format that this release does not know; run a newer one")]
    UnknownVersion,
}

impl From<MetadataError> for Failure {
    fn from(error: MetadataError) -> Self {
        Self::Stop(error.to_string())
    }
}

impl OffsetMetadata {
    const VERSION: u32 = 1;

    pub fn new(input: &str, input_id: &str, dead_letters: &str) -> Self {
        let (input, input_id, dead_letters) = (input.to_owned(), input_id.to_owned(), dead_letters.to_owned());
        Self {
            leat: Self::VERSION,
            input,
            input_id,
            dead_letters,
            stream: None,
            prefix: None,
            kind: InputKind::Main,
            overwrites: None,
            unchanged: Unchanged::default(),
            has_envelope: false,
            routes: false,
            writes_replies: false,
            has_functions: false,
            source_of: None,
            state: None,
            names_transactional_id: false,
            reset: None,
            is_doubtful: false,
        }
    }

    pub fn under(self, prefix: &Prefix) -> Self {
        Self { prefix: Some(prefix.as_str().to_owned()).filter(|prefix| !prefix.is_empty()), ..self }
    }

    /// `None` for an offset that another program committed.
    pub fn of(committed: &Committed) -> Result<Option<Self>, MetadataError> {
        #[derive(Deserialize)]
        struct Versioned {
            leat: u32,
        }
        let damaged = |error: serde_json::Error| MetadataError::Damaged(error.to_string());
        match serde_json::from_slice(&committed.metadata) {
            Ok(Versioned { leat: Self::VERSION }) => {
                serde_json::from_slice(&committed.metadata).map(Some).map_err(damaged)
            }
            Ok(_) => Err(MetadataError::UnknownVersion),
            Err(error) if committed.metadata.starts_with(br#"{"leat":1,"#) => Err(damaged(error)),
            Err(_) => Ok(None),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(metadata: &[u8]) -> Result<Option<OffsetMetadata>, MetadataError> {
        OffsetMetadata::of(&Committed { offset: 0, metadata: metadata.to_vec() })
    }

    #[test]
    fn version_1_opens_and_foreign_metadata_is_passed_over() {
        let stored = r#"{"leat":1,"input":"t","input_id":"i","dead_letters":"d","leads":true,"reset":"moved"}"#;
        let expected = OffsetMetadata {
            names_transactional_id: true,
            reset: Some(Reset::Moved),
            ..OffsetMetadata::new("t", "i", "d")
        };
        assert_eq!(expected.to_json(), stored);
        assert_eq!(read(stored.as_bytes()), Ok(Some(expected)));
        assert_eq!([read(b""), read(b"\xffAgAAAX"), read(b"{}")], [Ok(None), Ok(None), Ok(None)]);
        assert!(read(br#"{"leat":2}"#).is_err());
    }

    #[test]
    fn metadata_of_version_1_that_cannot_be_read_is_not_taken_for_another_programs() {
        let stored = OffsetMetadata::new("t", "i", "d").to_json();
        let cut = (r#"{"leat":1,"#.len()..stored.len()).map(|end| &stored[..end]);
        for damaged in cut.chain([r#"{"leat":1,"input":7}"#]) {
            assert!(read(damaged.as_bytes()).unwrap_err().to_string().contains("damaged"), "{damaged}");
        }
    }
}
