//! A source that can go on from where it was, such as a place in a log or a file.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::OpenContext;
use crate::{Record, Rejection};

/// Brings each record of its origin into a stream exactly once.
///
/// The runner commits the records of a batch and its positions in one Kafka transaction, as Kafka Connect does
/// (KIP-618). Only one instance reads at a time, and the others stand by. After any failure the runner drops the reader,
/// and asks for a new one at the positions that are committed. So a reader need not recover from anything.
#[async_trait]
pub trait PositionedSource: Send + Sync {
    /// Finds what would keep it from reading. Another instance may be at work, so this must not disturb the origin.
    async fn check(&self) -> Result<(), SourceError> {
        Ok(())
    }

    /// A former owner can no longer commit by now, but may still be connected to the origin.
    async fn read_from(&self, start: Start, context: &OpenContext) -> Result<Box<dyn SourceReader>, SourceError>;
}

#[async_trait]
pub trait SourceReader: Send {
    /// Adds the next records to an empty batch until it [is full](SourceBatch::is_full) or none is waiting, and sets the
    /// positions that follow them. Give each record an [id](crate::id::set_chosen) that is made from its position.
    ///
    /// While nothing comes, return an empty batch about once a second: replays wait for that. The runner itself pauses
    /// briefly after one. If the call fails or is dropped, the batch is discarded with the reader.
    async fn poll(&mut self, batch: &mut SourceBatch) -> Result<(), SourceError>;

    /// Every batch so far is committed, so the origin may forget its records. A crash can come between the commit and
    /// this call, so a new reader has to pass over what its positions cover.
    async fn acknowledge(&mut self) -> Result<(), SourceError> {
        Ok(())
    }
}

/// The text names the cause and the fix, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Deserialize, Serialize)]
pub enum SourceError {
    /// An outage, or something that an operator can fix on the other side: pause, and start again.
    #[error("{0}")]
    Retry(String),
    /// Going on would lose or repeat records, or the options cannot work: stop the app.
    #[error("{0}")]
    Stop(String),
}

/// The JSON of each position, by a key that the source has chosen, such as the name of a file.
pub type Positions = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Start {
    /// Empty at the first start, and after a reset.
    pub positions: Positions,
    /// There are no positions, and the user wants only what comes from now on. The first batch must then set the
    /// positions of the origin's end.
    pub is_at_latest: bool,
}

impl Start {
    pub fn position<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, SourceError> {
        let unreadable = |error| {
            SourceError::Stop(format!(
                "the position `{key}` cannot be read ({error}). Run the release that has stored it, or start over with \
                 `leat offsets reset`"
            ))
        };
        self.positions.get(key).map(|json| serde_json::from_str(json).map_err(unreadable)).transpose()
    }

    /// Moves it past a batch.
    pub fn advance(&mut self, changes: impl IntoIterator<Item = (String, Option<String>)>) {
        self.is_at_latest = false;
        for (key, json) in changes {
            match json {
                Some(json) => self.positions.insert(key, json),
                None => self.positions.remove(&key),
            };
        }
    }
}

/// Records, and the positions that follow them. They are committed together, or not at all.
#[derive(Debug, Deserialize, Serialize)]
pub struct SourceBatch {
    pub records: Vec<Record>,
    /// `None` removes a position.
    pub positions: BTreeMap<String, Option<String>>,
    most_records: usize,
    room_bytes: usize,
}

impl Default for SourceBatch {
    fn default() -> Self {
        Self::new(usize::MAX, usize::MAX)
    }
}

impl SourceBatch {
    /// Has the reason why a record is only a stand-in.
    const UNREADABLE: &str = "leat_unreadable";
    const MOST_BYTES: usize = 512 << 10;

    pub fn new(most_records: usize, most_bytes: usize) -> Self {
        let room_bytes = most_bytes.clamp(1, Self::MOST_BYTES);
        Self { records: Vec::new(), positions: BTreeMap::new(), most_records: most_records.max(1), room_bytes }
    }

    /// Records that share a position may still be added.
    pub fn is_full(&self) -> bool {
        self.records.len() >= self.most_records || self.room_bytes == 0
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.positions.is_empty()
    }

    pub fn push(&mut self, record: Record) {
        self.room_bytes = self.room_bytes.saturating_sub(record.size().max(1));
        self.records.push(record);
    }

    /// Makes a dead letter of something that cannot be made a record, such as a broken row. A replay cannot fix it, so
    /// the reason has to say what to do instead.
    pub fn push_unreadable(&mut self, mut stand_in: Record, reason: &str) {
        stand_in.headers.set(Self::UNREADABLE, reason.as_bytes());
        self.push(stand_in);
    }

    /// The rejection of a record that was [pushed as unreadable](Self::push_unreadable).
    pub fn unreadable(record: &Record) -> Option<Rejection> {
        record.headers.get(Self::UNREADABLE).map(|reason| Rejection::new(String::from_utf8_lossy(reason)))
    }

    pub fn set_position(&mut self, key: impl Into<String>, position: &impl Serialize) {
        let json = serde_json::to_string(position).unwrap_or_else(|_| "null".to_owned());
        self.room_bytes = self.room_bytes.saturating_sub(json.len());
        self.positions.insert(key.into(), Some(json));
    }

    pub fn remove_position(&mut self, key: impl Into<String>) {
        self.positions.insert(key.into(), None);
    }
}
