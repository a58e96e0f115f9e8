//! Batches to offer a sink, and checks of its answers.

use leat_core::app::{Batch, Claim, Entry, Partition, Sink, SinkError, Span, StoredOffset, Written};
use leat_core::{Message, Position, Record};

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
    Batch { spans: vec![Span { partition, from, to: from + entries.len() as i64 }], entries }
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
