//! How keys and values are laid out in the state, and so in the changelog.
//!
//! A key is a byte for its [`Space`], then parts that sort as their values do. A key with other parts would take a
//! new space. A value is a version byte, then postcard.

use std::ops::Range;

use bytes::{Buf, Bytes};
use leat_core::app::{State, StoreError, View};
use leat_core::{Header, Message, PayloadType, Position, Record, Rejection};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

const VALUE_VERSION: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    /// No parts.
    Watermark = 1,
    /// No parts. The number that the last held record got.
    Sequence = 2,
    /// Key and window start, or 0. What queries show: results, or the rows of a table.
    Rows = 3,
    /// Key and 0. The rows of the main input, where that is a table.
    MainRows = 4,
    /// Key. The bounds of its open sessions.
    Sessions = 5,
    /// Key, time and sequence number. The records of a stream-stream join; the other stream's sort first.
    OtherRecords = 6,
    MainRecords = 7,
    /// Key and sequence number. Records that wait for a table's row.
    Waiting = 8,
    /// These two are schedules: a time, then the key of an entry.
    Closing = 9,
    Expiring = 10,
    /// No parts. How far in event time the state is incomplete, because entries have expired.
    Forgotten = 11,
    /// Key, and the time at which the row was replaced or deleted. The earlier rows of a table.
    History = 12,
    /// Id, and with `--per-key` the key. The times at which `dedupe` has passed a record with it.
    Passed = 13,
    /// No parts. Whether release 0.1.0 has left keys here that are lists or maps in Java's form.
    HasJavaKeys = 14,
    /// The number of `Rows` or `MainRows`. The last row there that a change of its key has deleted.
    KeyChange = 15,
    /// Key. The open groups of `aggregator`.
    Groups = 16,
    /// The number of a group, and a record's place in it.
    Members = 17,
}

#[derive(Clone)]
pub struct Key(SmallVec<[u8; 64]>);

impl Space {
    pub fn key(self) -> Key {
        Key(smallvec![self as u8])
    }

    pub fn of(self, key: &[u8]) -> Key {
        self.key().bytes(key)
    }

    /// Those of its keys whose first part starts with this byte, which is neither 0 nor 255.
    pub fn starting_with(self, byte: u8) -> Range<Key> {
        self.key().raw(&[byte])..self.key().raw(&[byte + 1])
    }

    /// What comes after all its keys.
    pub fn end(self) -> Key {
        Key(smallvec![self as u8 + 1])
    }
}

impl Key {
    /// Zero is escaped, and two of them end the part, so a key sorts before those that it is a prefix of.
    fn bytes(mut self, bytes: &[u8]) -> Self {
        for piece in bytes.split_inclusive(|&byte| byte == 0) {
            self.0.extend_from_slice(piece);
            self.0.extend(piece.ends_with(&[0]).then_some(0xff));
        }
        self.raw(&[0, 0])
    }

    /// No stored number is negative, so as a bound a negative one stands for 0.
    pub fn number(self, number: i64) -> Self {
        self.raw(&number.max(0).to_be_bytes())
    }

    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// The keys that go on from this one with a number from `first` to `last`.
    pub fn between(self, first: i64, last: i64) -> Range<Self> {
        self.clone().number(first)..self.number(last.saturating_add(1))
    }

    /// The record's key and the first number of a stored key.
    pub fn parse(stored: &[u8]) -> Option<(Bytes, i64)> {
        let (mut key, mut rest) = (Vec::new(), stored.get(1..)?);
        loop {
            match rest.try_get_u8().ok()? {
                0 if rest.try_get_u8().ok()? == 0 => return Some((key.into(), rest.try_get_i64().ok()?)),
                byte => key.push(byte),
            }
        }
    }
}

impl std::ops::Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

pub fn load<T: DeserializeOwned>(state: &dyn View, key: &[u8]) -> Option<T> {
    decode(state, &state.get(key)?)
}

/// The entries of a range, each with its key.
pub fn load_range<T: DeserializeOwned>(state: &dyn View, range: Range<Key>, limit: usize) -> Vec<(Bytes, T)> {
    let entries = state.scan(&*range.start..&*range.end, limit).into_iter();
    entries.filter_map(|(key, value)| Some((key, decode(state, &value)?))).collect()
}

pub fn save(state: &mut dyn State, key: &[u8], value: &impl Serialize) -> Result<(), Rejection> {
    state.put(key, encode(value)?)
}

pub fn encode(value: &impl Serialize) -> Result<Bytes, Rejection> {
    // The copy has no spare capacity, which the budgets of the buffer and the cache would not count.
    let encoded = postcard::to_extend(value, SmallVec::<[u8; 256]>::from_slice(&[VALUE_VERSION]));
    let encoded = encoded.map_err(|error| Rejection::new(format!("the state cannot be encoded: {error}")))?;
    Ok(Bytes::copy_from_slice(&encoded))
}

pub fn try_decode<T: DeserializeOwned>(stored: &[u8]) -> Result<T, String> {
    match stored.split_first() {
        Some((&VALUE_VERSION, rest)) => postcard::from_bytes(rest).map_err(|error| format!("is damaged: {error}")),
        _ => Err("has a format that this release does not know; run a newer one".to_owned()),
    }
}

pub fn decode<T: DeserializeOwned>(state: &dyn View, stored: &[u8]) -> Option<T> {
    try_decode(stored).map_err(|fault| state.fail(StoreError(format!("a value in the state {fault}")))).ok()
}

/// A message in the state.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct StoredMessage {
    key: Option<Bytes>,
    pub value: Option<Bytes>,
    #[serde(with = "StoredPayloadType")]
    payload_type: PayloadType,
    headers: Vec<(Bytes, Option<Bytes>)>,
    pub timestamp: i64,
    origin: Option<(String, i32, i64)>,
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "PayloadType")]
pub enum StoredPayloadType {
    ByContentType,
    Int,
    Long,
    Double,
}

impl StoredMessage {
    pub fn of(Message { record, payload_type, origin, .. }: &Message) -> Self {
        let header = |Header { name, value }| (Bytes::copy_from_slice(name), value.map(Bytes::copy_from_slice));
        Self {
            key: record.key.clone(),
            value: record.value.clone(),
            payload_type: *payload_type,
            headers: record.headers.iter().map(header).collect(),
            timestamp: record.timestamp.unwrap_or(-1),
            origin: origin.as_ref().map(|origin| (origin.topic.to_string(), origin.partition, origin.offset)),
        }
    }

    pub fn message(&self) -> Message {
        let headers = self.headers.iter().map(|(name, value)| Header { name, value: value.as_deref() }).collect();
        let timestamp = Some(self.timestamp).filter(|&timestamp| timestamp != -1);
        let origin = self.origin.clone();
        Message {
            record: Record { key: self.key.clone(), value: self.value.clone(), headers, timestamp },
            payload_type: self.payload_type,
            origin: origin.map(|(topic, partition, offset)| Position { topic: topic.into(), partition, offset }),
            ..Message::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_their_parts_and_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut parts = move || {
            let key: Bytes = (0..random.usize(..4)).map(|_| [0, 1, 0xff][random.usize(..3)]).collect();
            (key, random.i64(0..) >> random.u32(..64))
        };
        for _ in 0..5000 {
            let (left, right) = (parts(), parts());
            let stored = |(key, number): &(Bytes, i64)| Space::Rows.of(key).number(*number).0;
            assert_eq!(stored(&left).cmp(&stored(&right)), left.cmp(&right));
            assert_eq!(Key::parse(&stored(&left)), Some(left));
        }
    }
}
