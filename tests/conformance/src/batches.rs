//! Batches to offer a sink, and checks of its answers.

use leat_core::app::{Batch, Claim, Entry, Partition, Sink, SinkError, Span, StoredOffset, Written};
use leat_core::change::{KEY_CHANGE, UNAVAILABLE};
use leat_core::{Message, Position, Record, Type};

/// Offers a sink one batch after another, from partition 0.
pub struct Feeder {
    pub sink: Box<dyn Sink>,
    /// `None` if the sink stores no offsets.
    pub next_offset: Option<i64>,
}

impl Feeder {
    pub async fn claiming(mut sink: Box<dyn Sink>) -> Self {
        let next_offset = Some(stored_offset(&mut sink).await.next_offset);
        Self { sink, next_offset }
    }

    pub async fn offer(&mut self, entries: impl IntoIterator<Item = impl IntoEntry>) -> Result<Written, SinkError> {
        let mut batch = batch_at(self.next_offset.unwrap_or(0), entries);
        let end = batch.spans[0].to;
        batch.spans.retain(|_| self.next_offset.is_some());
        let written = self.sink.write(&batch).await?;
        assert!(written.unfinished.is_none());
        self.next_offset = self.next_offset.and(Some(end));
        Ok(written)
    }

    /// The entries that are rejected, and why.
    pub async fn feed(&mut self, entries: impl IntoIterator<Item = impl IntoEntry>) -> Vec<(usize, String)> {
        let written = self.offer(entries).await.unwrap();
        written.rejected.into_iter().map(|(entry, rejection)| (entry, rejection.reason)).collect()
    }
}

pub trait IntoEntry {
    fn into_entry(self) -> Entry;
}

impl IntoEntry for Entry {
    fn into_entry(self) -> Entry {
        self
    }
}

impl IntoEntry for Record {
    fn into_entry(self) -> Entry {
        Message::from(self).into()
    }
}

impl IntoEntry for &str {
    fn into_entry(self) -> Entry {
        Record::of(self.to_owned()).into_entry()
    }
}

/// With no payload, a tombstone.
pub fn keyed(key: &str, payload: Option<&str>) -> Record {
    Record { key: Some(key.to_owned().into()), value: payload.map(|text| text.to_owned().into()), ..Record::default() }
}

pub fn partition(number: i32) -> Partition {
    Partition { group: "s.sink".into(), topic: "s.http".into(), number, topic_id: "first".into() }
}

/// Claims partition 0.
pub async fn stored_offset(sink: &mut Box<dyn Sink>) -> StoredOffset {
    let claim = Claim { partition: partition(0), start: 0, overwrite: None };
    sink.claim(&[claim]).await.unwrap().unwrap().remove(0)
}

/// The entries at offsets `from..` of partition 0.
pub fn batch_at(from: i64, entries: impl IntoIterator<Item = impl IntoEntry>) -> Batch {
    let partition = partition(0);
    let mut entries: Vec<_> = entries.into_iter().map(IntoEntry::into_entry).collect();
    for (entry, offset) in entries.iter_mut().zip(from..) {
        entry.origin = Some(Position { topic: partition.topic.clone(), partition: 0, offset });
    }
    Batch { spans: vec![Span { partition, from, to: from + entries.len() as i64 }], entries, ..Batch::default() }
}

/// `expected` has each rejected entry, with a part of its reason.
#[track_caller]
pub fn assert_rejected(rejected: Vec<(usize, String)>, expected: &[(usize, &str)]) {
    let agrees = |((entry, reason), (expected, part)): (&(usize, String), &(usize, &str))| {
        entry == expected && reason.contains(part)
    };
    assert!(rejected.len() == expected.len() && rejected.iter().zip(expected).all(agrees), "{rejected:#?}");
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

#[track_caller]
pub fn retry_reason<T>(outcome: Result<T, SinkError>) -> String {
    match outcome.err() {
        Some(SinkError::Retry(reason)) => reason,
        other => panic!("expected a retry, got {other:?}"),
    }
}

/// A record as it is after decoding, with the type of each of its fields.
pub fn typed(payload: &str, fields: &[(&str, Type)]) -> Entry {
    let mut message = Message::from(Record::of(payload.to_owned()));
    let fields = fields.iter().map(|(name, its_type)| ((*name).to_owned(), its_type.clone().into()));
    message.types.payload = Some(Type::Record(fields.collect()).into());
    message.into()
}

/// A change of the row with this `id`, as `--envelope` makes one. With no row it is a delete.
pub fn change(id: u32, row: Option<&str>, headers: &[(&str, &str)]) -> Entry {
    let mut message = Message::from(keyed(&format!(r#"{{"id":{id}}}"#), row));
    headers.iter().for_each(|(name, value)| message.record.headers.set(name, value.as_bytes()));
    message.types.key = Some(Type::Any.into());
    message.into()
}

/// Row 1 gets its `large` field, changes without it, and moves to the key 2 and then to 3. At the end, `n` is 4.
pub fn changes_that_leave_out_a_field() -> [Entry; 6] {
    let (unavailable, moves) = ((UNAVAILABLE, r#"["large"]"#), |id| (KEY_CHANGE, id));
    [
        change(1, Some(r#"{"id":1,"large":"kept","n":1}"#), &[]),
        change(1, Some(r#"{"id":1,"n":2}"#), &[unavailable]),
        change(1, None, &[moves("a")]),
        change(2, Some(r#"{"id":2,"n":3}"#), &[unavailable, moves("a")]),
        change(2, None, &[moves("b")]),
        change(3, Some(r#"{"id":3,"n":4}"#), &[unavailable, moves("b")]),
    ]
}
