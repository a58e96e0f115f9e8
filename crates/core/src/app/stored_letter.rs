//! The form in which a sink stores a dead letter until the runner has published it. This is a stored format.

use bytes::{Buf, BufMut, Bytes};

use crate::headers::{put_field, take_field};
use crate::{Headers, Position, Record, reason_with_step};

const WITH_RECORD: u8 = 1;
const WITHOUT_RECORD: u8 = 2;
const LOST_REASON: &str = "it was rejected before the sink, and a crash has lost the reason; replay it";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredLetter {
    pub origin: Position,
    /// `None` where [the sink must not store it](super::Batch::has_passed_steps). The runner then reads it again.
    pub record: Option<Record>,
    /// With no record, it [says only that it is lost](Self::start_of_lost) unless the sink itself has rejected that.
    pub reason: String,
}

impl StoredLetter {
    /// What is stored in place of a step's reason. It keeps the name of a fused step, which an edit may have taken out of
    /// the sink by the time that the letter is read.
    pub(super) fn lost_reason(fused_step: Option<&str>) -> String {
        fused_step.map_or_else(|| LOST_REASON.to_owned(), |step| reason_with_step(LOST_REASON, step))
    }

    /// If a stored reason stands for a step's: how that began, which is with the step's name if that is fused.
    pub fn start_of_lost(reason: &str) -> Option<&str> {
        reason.strip_suffix(LOST_REASON)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let Self { origin, record, reason } = self;
        let mut stored = vec![if record.is_some() { WITH_RECORD } else { WITHOUT_RECORD }];
        stored.put_i32(origin.partition);
        stored.put_i64(origin.offset);
        stored.put_i64(record.as_ref().and_then(|record| record.timestamp).unwrap_or(-1));
        put_field(&mut stored, Some(origin.topic.as_bytes()));
        put_field(&mut stored, Some(reason.as_bytes()));
        if let Some(record) = record {
            put_field(&mut stored, record.key.as_deref());
            put_field(&mut stored, record.value.as_deref());
            put_field(&mut stored, Some(record.headers.packed()));
        }
        stored
    }

    pub fn from_bytes(stored: &[u8]) -> Result<Self, String> {
        match stored.split_first() {
            Some((&version @ (WITH_RECORD | WITHOUT_RECORD), rest)) => {
                Self::read(version, rest).ok_or_else(|| "a stored dead letter is damaged".to_owned())
            }
            _ => Err("a stored dead letter has a format that this release does not know; run a newer one".to_owned()),
        }
    }

    fn read(version: u8, mut rest: &[u8]) -> Option<Self> {
        let partition = rest.try_get_i32().ok()?;
        let offset = rest.try_get_i64().ok()?;
        let timestamp = Some(rest.try_get_i64().ok()?).filter(|&timestamp| timestamp != -1);
        let topic = str::from_utf8(take_field(&mut rest)??).ok()?.into();
        let reason = str::from_utf8(take_field(&mut rest)??).ok()?.to_owned();
        let mut letter = Self { origin: Position { topic, partition, offset }, record: None, reason };
        if version == WITH_RECORD {
            let key = take_field(&mut rest)?.map(Bytes::copy_from_slice);
            let value = take_field(&mut rest)?.map(Bytes::copy_from_slice);
            let headers = Headers::from_packed(take_field(&mut rest)??);
            letter.record = Some(Record { key, value, headers, timestamp });
        }
        Some(letter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Header;

    fn letter(record: Option<Record>) -> StoredLetter {
        StoredLetter { origin: Position { topic: "t".into(), partition: 2, offset: 7 }, record, reason: "bad".into() }
    }

    #[test]
    fn version_1_opens() {
        let stored = b"\x01\0\0\0\x02\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\x09\0\0\0\x01t\0\0\0\x03bad\
            \xff\xff\xff\xff\0\0\0\x01v\0\0\0\x0a\0\0\0\x01h\0\0\0\x011";
        let headers = [Header::new("h", b"1")].into_iter().collect();
        let record = Record { headers, timestamp: Some(9), ..Record::of("v") };
        assert_eq!(StoredLetter::from_bytes(stored), Ok(letter(Some(record))));
    }

    #[test]
    fn version_2_opens() {
        let stored = b"\x02\0\0\0\x02\0\0\0\0\0\0\0\x07\xff\xff\xff\xff\xff\xff\xff\xff\0\0\0\x01t\0\0\0\x03bad";
        assert_eq!(StoredLetter::from_bytes(stored), Ok(letter(None)));
    }

    #[test]
    fn any_letter_reads_back_and_any_truncation_is_an_error() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes = move || {
            let length = random.usize(..20);
            random.bool().then(|| std::iter::repeat_with(|| random.u8(..)).take(length).collect::<Bytes>())
        };
        for time in 0..600 {
            let (name, value) = (bytes().unwrap_or_default(), bytes());
            let headers = [Header { name: &name, value: value.as_deref() }].into_iter().collect();
            let record = Record { key: bytes(), value: bytes(), headers, timestamp: bytes().map(|_| time) };
            let letter = letter(bytes().map(|_| record));
            let stored = letter.to_bytes();
            assert_eq!(StoredLetter::from_bytes(&stored), Ok(letter));
            assert!((0..stored.len()).all(|length| StoredLetter::from_bytes(&stored[..length]).is_err()));
        }
    }
}
