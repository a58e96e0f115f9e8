use std::fmt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Headers, Types};

/// A record as it stands in a topic. Cloning one copies no bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Record {
    /// An empty key is a key: it is hashed, while `None` is spread over the partitions.
    pub key: Option<Bytes>,
    /// `None` is a tombstone. An empty value is not.
    pub value: Option<Bytes>,
    pub headers: Headers,
    /// Milliseconds since the epoch.
    pub timestamp: Option<i64>,
}

impl Record {
    /// A record with this value and nothing else.
    pub fn of(value: impl Into<Bytes>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }

    /// The bytes of key, value and headers together.
    pub fn size(&self) -> usize {
        let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
        length(&self.key) + length(&self.value) + self.headers.packed().len()
    }
}

/// Where a record was read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Position {
    pub topic: Arc<str>,
    pub partition: i32,
    pub offset: i64,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]@{}", self.topic, self.partition, self.offset)
    }
}

/// A record inside an app, between decoding and encoding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Message {
    pub record: Record,
    pub payload_type: PayloadType,
    #[serde(skip)]
    pub types: Types,
    /// `None` in a source, and without a broker.
    pub origin: Option<Position>,
    /// The topic to write to, in place of the app's output.
    pub destination: Option<Arc<str>>,
}

impl Message {
    pub fn is_tombstone(&self) -> bool {
        self.record.value.is_none()
    }
}

impl From<Record> for Message {
    fn from(record: Record) -> Self {
        Self { record, ..Self::default() }
    }
}

/// What an expression sees as `payload`.
///
/// Inside an app a number is held as its decimal text, so code that only needs bytes can ignore this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum PayloadType {
    /// Text or bytes, as [`crate::wire::is_text`] decides.
    #[default]
    ByContentType,
    Int,
    Long,
    Double,
}

/// The wall clock, in milliseconds since the epoch.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as i64)
}

/// Text without the byte order mark that Windows editors put first.
pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
