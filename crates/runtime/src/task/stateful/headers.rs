//! What a message must remember while it waits in a topic of the app's own, as a re-keyed record or as a dead result.
//!
//! Each header is set or removed on the way in, so one that a producer has made up has no effect.

use leat_core::{DeadLetter, Headers, Message, PayloadType, Record, Rejection, RejectionKind};

/// It marks a value that is the text of a number.
const PAYLOAD_TYPE: &str = "leat_payload_type";
const PAYLOAD_TYPES: [(PayloadType, &[u8]); 3] =
    [(PayloadType::Int, b"int"), (PayloadType::Long, b"long"), (PayloadType::Double, b"double")];
/// It marks a timestamp of 0, which Kafka's client would take for none.
const TIME_ZERO: &str = "leat_time_zero";
/// The time of the input partition, in decimal milliseconds, where that was ahead of the record's own.
const PARTITION_TIME: &str = "leat_partition_time";
/// It marks a record that came from the retry topic of the input.
const REPLAY: &str = "leat_replay";

/// How a re-keyed record was read from the input.
#[derive(Clone, Copy, Default)]
pub struct Upstream {
    pub partition_time: Option<i64>,
    pub is_replay: bool,
}

impl Upstream {
    pub fn add_to(self, record: &mut Record) {
        let ahead = self.partition_time.filter(|time| Some(*time) > record.timestamp).map(|time| time.to_string());
        put(&mut record.headers, PARTITION_TIME, ahead.as_deref().map(str::as_bytes));
        put(&mut record.headers, REPLAY, self.is_replay.then_some(b""));
    }

    pub fn take_from(record: &mut Record) -> Self {
        let partition_time = take(&mut record.headers, PARTITION_TIME, |time| str::from_utf8(time).ok()?.parse().ok());
        Self { partition_time, is_replay: take(&mut record.headers, REPLAY, |_| Some(())).is_some() }
    }
}

pub fn to_record(Message { mut record, payload_type, .. }: Message) -> Record {
    let name = PAYLOAD_TYPES.into_iter().find(|(known, _)| *known == payload_type).map(|(_, name)| name);
    put(&mut record.headers, PAYLOAD_TYPE, name);
    put(&mut record.headers, TIME_ZERO, (record.timestamp == Some(0)).then_some(b""));
    record
}

/// The reverse of [`to_record`].
pub fn restore(message: &mut Message) {
    let record = &mut message.record;
    record.timestamp = take(&mut record.headers, TIME_ZERO, |_| Some(0)).or(record.timestamp);
    let named = |name: &[u8]| PAYLOAD_TYPES.into_iter().find(|(_, known)| *known == name).map(|(kind, _)| kind);
    message.payload_type = take(&mut record.headers, PAYLOAD_TYPE, named).unwrap_or_default();
}

/// The dead letter of a result that cannot be written. It has no origin, as no one record was read for it.
pub fn dead_result(result: Message, refusal: &Rejection) -> (Message, Rejection) {
    let mut record = to_record(result);
    record.headers.set(DeadLetter::RESULT_HEADER, b"");
    let reason = format!("this is a result, and it cannot be written: {refusal}");
    (record.into(), Rejection::of_kind(RejectionKind::Result, reason))
}

/// Returns whether a replayed message was a [`dead_result`], and makes it that result again.
pub fn restore_result(message: &mut Message) -> bool {
    let is_result = take(&mut message.record.headers, DeadLetter::RESULT_HEADER, |_| Some(())).is_some();
    if is_result {
        restore(message);
    }
    is_result
}

fn put(headers: &mut Headers, name: &str, value: Option<&[u8]>) {
    match value {
        Some(value) => headers.set(name, value),
        None => _ = take(headers, name, |_| Some(())),
    }
}

fn take<T>(headers: &mut Headers, name: &str, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    let value = read(headers.get(name)?);
    headers.retain(|header| header.name != name.as_bytes());
    value
}
