use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};

use crate::headers::{put_field, take_field};
use crate::{Headers, Position, Record, secret};

/// Why an app cannot take a record. Trying again would fail the same way, so an outage is never a rejection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Deserialize, Serialize)]
#[error("{reason}")]
pub struct Rejection {
    pub kind: RejectionKind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum RejectionKind {
    Invalid,
    /// It does not fit its topic.
    TooLarge,
    /// It has no key, and its topic is compacted.
    MissingKey,
    /// Its windows have closed. A replay counts it while its task still keeps those that close at this time.
    Late {
        closes_at: i64,
    },
    /// What is rejected is not a record that the app has read, but a result that it cannot write.
    Result,
}

impl Rejection {
    /// A reason may quote the record, and has to fit into a header beside it.
    const MAX_REASON_BYTES: usize = 2000;

    pub fn new(reason: impl Into<String>) -> Self {
        Self::of_kind(RejectionKind::Invalid, reason)
    }

    pub fn of_kind(kind: RejectionKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: secret::shorten(&secret::conceal_in_message(&reason.into()), Self::MAX_REASON_BYTES) }
    }
}

/// A rejected record, exactly as it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    pub origin: Position,
    pub record: Record,
    pub reason: String,
}

impl DeadLetter {
    /// Marks a result, so that its replay goes to the app's output and is not taken for input.
    pub const RESULT_HEADER: &str = "leat_result";

    const FORMAT_VERSION: u8 = 1;

    pub fn reason_without_values(&self) -> String {
        without_values(&self.reason)
    }

    /// The form in which a sink stores a dead letter until the runner has published it.
    pub fn to_stored(&self) -> Vec<u8> {
        let Self { origin, record, reason } = self;
        let mut stored = vec![Self::FORMAT_VERSION];
        stored.put_i32(origin.partition);
        stored.put_i64(origin.offset);
        stored.put_i64(record.timestamp.unwrap_or(-1));
        put_field(&mut stored, Some(origin.topic.as_bytes()));
        put_field(&mut stored, Some(reason.as_bytes()));
        put_field(&mut stored, record.key.as_deref());
        put_field(&mut stored, record.value.as_deref());
        put_field(&mut stored, Some(record.headers.packed()));
        stored
    }

    pub fn from_stored(stored: &[u8]) -> Result<Self, String> {
        match stored.split_first() {
            Some((&Self::FORMAT_VERSION, rest)) => {
                Self::from_version_1(rest).ok_or_else(|| "a stored dead letter is damaged".to_owned())
            }
            _ => Err("a stored dead letter has a format that this release does not know; run a newer one".to_owned()),
        }
    }

    fn from_version_1(mut rest: &[u8]) -> Option<Self> {
        let partition = rest.try_get_i32().ok()?;
        let offset = rest.try_get_i64().ok()?;
        let timestamp = Some(rest.try_get_i64().ok()?).filter(|&timestamp| timestamp != -1);
        let topic = str::from_utf8(take_field(&mut rest)??).ok()?.into();
        let reason = str::from_utf8(take_field(&mut rest)??).ok()?.to_owned();
        let key = take_field(&mut rest)?.map(Bytes::copy_from_slice);
        let value = take_field(&mut rest)?.map(Bytes::copy_from_slice);
        let headers = Headers::from_packed(take_field(&mut rest)??);
        let record = Record { key, value, headers, timestamp };
        Some(Self { origin: Position { topic, partition, offset }, record, reason })
    }
}

/// For the log, which more people read than the dead letters. A reason has what it shows of the record in double
/// quotes, as `{:?}` writes text, and each of those is left out here.
pub fn without_values(reason: &str) -> String {
    let (mut shown, mut is_quoted, mut is_escaped) = (String::new(), false, false);
    for character in reason.chars() {
        match character {
            '"' if !is_quoted => shown.push_str("\"…\""),
            _ if !is_quoted => shown.push(character),
            _ => {}
        }
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = is_quoted && character == '\\' && !is_escaped;
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Header;

    #[test]
    fn version_1_opens() {
        let stored = b"\x01\0\0\0\x02\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\x09\0\0\0\x01t\0\0\0\x03bad\
            \xff\xff\xff\xff\0\0\0\x01v\0\0\0\x0a\0\0\0\x01h\0\0\0\x011";
        let headers = [Header::new("h", b"1")].into_iter().collect();
        let expected = DeadLetter {
            origin: Position { topic: "t".into(), partition: 2, offset: 7 },
            record: Record { headers, timestamp: Some(9), ..Record::of("v") },
            reason: "bad".into(),
        };
        assert_eq!(DeadLetter::from_stored(stored), Ok(expected));
    }

    #[test]
    fn the_log_gets_no_value_even_of_a_reason_that_was_cut_off() {
        let (origin, record) = (Position { topic: "t".into(), partition: 0, offset: 0 }, Record::default());
        let reason = format!("{:?} breaks `rule`: \"the rest", r#"a"b\"#);
        assert_eq!(DeadLetter { origin, record, reason }.reason_without_values(), r#""…" breaks `rule`: "…""#);
    }

    #[test]
    fn any_dead_letter_reads_back_and_any_truncation_is_an_error() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes = move || {
            let length = random.usize(..20);
            random.bool().then(|| std::iter::repeat_with(|| random.u8(..)).take(length).collect::<Bytes>())
        };
        for offset in 0..300 {
            let (name, value) = (bytes().unwrap_or_default(), bytes());
            let headers = [Header { name: &name, value: value.as_deref() }].into_iter().collect();
            let letter = DeadLetter {
                origin: Position { topic: "t".into(), partition: 0, offset },
                record: Record { key: bytes(), value: bytes(), headers, timestamp: bytes().map(|_| offset) },
                reason: "why".into(),
            };
            let stored = letter.to_stored();
            assert_eq!(DeadLetter::from_stored(&stored), Ok(letter));
            assert!((0..stored.len()).all(|length| DeadLetter::from_stored(&stored[..length]).is_err()));
        }
    }
}
