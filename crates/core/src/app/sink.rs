use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{OpenContext, Overwrites, StoredLetter};
use crate::{DeadLetter, Message, Position, Record, Rejection};

/// Takes records out of a stream, in batches.
///
/// A sink that can store offsets in the same transaction as its writes implements [`claim`](Self::claim),
/// [`stored`](Self::stored) and [`forget_dead_letters`](Self::forget_dead_letters), and then takes each record
/// exactly once.
///
/// The runner calls one method at a time. It drops a call's future when its partitions are taken away or the
/// drain deadline passes, so the next call must not continue a transaction that an earlier one left open.
#[async_trait]
pub trait Sink: Send {
    /// Connects and checks that it can work. Called first, and again for as long as it asks for a retry.
    /// After a later outage the sink reconnects by itself, in the call that needs the connection.
    async fn open(&mut self, _context: &OpenContext) -> Result<(), SinkError> {
        Ok(())
    }

    /// Where it writes, once it is open. The runner learns from this that a sink was moved or relabelled.
    fn destination(&self) -> Option<Destination> {
        None
    }

    /// What is stored for each of these partitions, without its dead letters. Unlike a claim it changes nothing, so
    /// it can be asked while another instance is at work.
    async fn stored(&mut self, partitions: &[Partition]) -> Result<Vec<Option<StoredOffset>>, SinkError> {
        Ok(vec![None; partitions.len()])
    }

    /// Called before the first write after each start and rebalance, with the end of each partition. A former owner
    /// may have begun work on the records before these offsets. What is buffered will be offered again, and must be dropped.
    fn partitions_assigned(&mut self, _ends: Vec<Position>) {}

    /// Takes partitions over, ending any transaction that a former owner has open, and says where each stands,
    /// in the order of `claims`. `None` means that this sink stores no offsets.
    async fn claim(&mut self, _claims: &[Claim]) -> Result<Option<Vec<StoredOffset>>, SinkError> {
        Ok(None)
    }

    /// Returns once the batch is durable. After [`SinkError::Retry`] the runner offers the same batch again.
    ///
    /// If the batch has spans, one transaction must write the rows, store its [dead letters](Batch::dead_letters),
    /// and move each span's offset. If a stored offset or topic id is not the span's,
    /// or was [overwritten](OffsetOverwrite) since this sink's claim, it must write nothing and return
    /// [`SinkError::Fenced`]. A sink may cut the batch into several such transactions, in order. If only some commit,
    /// the next offer of the batch is fenced.
    ///
    /// After a panic the runner offers the records again in smaller batches, and rejects the one that panics alone.
    /// The sink is not replaced, so a panic must leave it fit for the next call.
    async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError>;

    /// For a sink that [buffers](Written::flush_within): makes all that it has taken durable, as `write` otherwise does with
    /// one batch. After [`SinkError::Retry`] it is called again.
    async fn flush(&mut self) -> Result<(), SinkError> {
        Ok(())
    }

    /// After a failed write or flush of a sink that stores no offsets: whether some of the records may have taken effect,
    /// and would do so twice if they were offered again.
    fn would_repeat(&self) -> bool {
        false
    }

    /// Checks that it could write. It is called every few seconds while no records come, so that an idle sink whose
    /// database is down is not ready.
    async fn probe(&mut self) -> Result<(), SinkError> {
        Ok(())
    }

    /// The dead letters before `Span::to` in each of these partitions are in Kafka, and need storing no longer.
    async fn forget_dead_letters(&mut self, _published: &[Span]) -> Result<(), SinkError> {
        Ok(())
    }

    /// Whether a record replaces what an earlier one has written. A replay must then mind their order. It is asked once
    /// the sink is open, and after each batch, which may have made the table.
    fn overwrites(&self) -> Option<Overwrites> {
        None
    }

    /// The most records that it wants in one batch.
    fn batch_limit(&self) -> usize {
        5_000
    }
}

impl dyn Sink {
    /// Writes a batch and flushes it, for a runner that has no topic to read it from again. After an error it has buffered
    /// nothing.
    pub async fn write_through(&mut self, batch: &Batch) -> Result<Written, SinkError> {
        let mut written = self.write(batch).await?;
        if written.flush_within.take().is_some() {
            self.flush().await.inspect_err(|_| self.partitions_assigned(Vec::new()))?;
        }
        Ok(written)
    }
}

/// What the runner should do about a failed call. The text names the cause and the fix, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Deserialize, Serialize)]
pub enum SinkError {
    /// An outage, or something that an operator can fix on the other side: pause, and call again.
    #[error("{0}")]
    Retry(String),
    /// Nothing was written, and only other records can show whether these are at fault: pause, and offer the batch
    /// again with those that have come since.
    #[error("{0}")]
    Undecided(String),
    /// The stored offsets are not where the batch begins: claim again, and read from there.
    #[error("the stored offsets have moved")]
    Fenced,
    /// It cannot work with these options: stop the app.
    #[error("{0}")]
    Stop(String),
}

#[derive(Debug, Default)]
pub struct Batch {
    /// In offset order within each partition. It is empty only for a sink that stores offsets, when those move
    /// past transaction markers.
    pub entries: Vec<Entry>,
    /// Ordered by topic and partition. Empty unless the sink stores offsets.
    pub spans: Vec<Span>,
    /// Whether functions or fused steps come before the sink. An [`Entry::original`] may then have what they are there to
    /// keep out of the database, such as a token, so the sink must not store it.
    pub has_passed_steps: bool,
    /// The names of the fused ones among them.
    pub fused_steps: Vec<String>,
}

/// One input record. Its messages are written all or none, so that replaying a dead letter repeats nothing.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Entry {
    /// `None` without a broker.
    pub origin: Option<Position>,
    pub original: Record,
    /// What decoding and the app's functions made of it.
    pub messages: Result<Messages, Rejection>,
}

/// What one record has become. It is usually one message, which then needs no allocation.
pub type Messages = SmallVec<[Message; 1]>;

impl Entry {
    /// The messages to write: none if the record was filtered or is already rejected.
    pub fn to_write(&self) -> &[Message] {
        self.messages.as_deref().unwrap_or_default()
    }

    pub fn dead_letter(&self, rejection: &Rejection) -> Option<DeadLetter> {
        let origin = self.origin.clone()?;
        Some(DeadLetter { origin, record: self.original.clone(), reason: rejection.reason.clone() })
    }
}

/// A record that no function has touched.
impl From<Message> for Entry {
    fn from(message: Message) -> Self {
        Self { origin: message.origin.clone(), original: message.record.clone(), messages: Ok([message].into()) }
    }
}

/// The outcome of a write. Indexes are into [`Batch::entries`].
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Written {
    /// Entries that the sink itself rejected. Those that came rejected are not repeated here.
    pub rejected: Vec<(usize, Rejection)>,
    /// Records for the app's output, in order, each with the entry that it answers.
    pub replies: Vec<(usize, Message)>,
    /// In an upsert, an entry whose key is not that of its row, so that a tombstone with it would leave the row.
    pub stray_key: Option<usize>,
    /// The sink has only buffered the batch, as for a file that holds many. The runner commits nothing of it until it has
    /// called [`Sink::flush`], which it does within this time. Such a sink has no replies.
    pub flush_within: Option<Duration>,
    /// Only a sink that stores no offsets may stop part of the way.
    pub unfinished: Option<Unfinished>,
}

/// The runner commits the entries before `from`, pauses, and offers the rest again.
#[derive(Debug, Deserialize, Serialize)]
pub struct Unfinished {
    pub from: usize,
    pub reason: String,
    /// How long the other side asked to be left alone.
    pub retry_after: Option<Duration>,
}

/// A partition as one group reads it. Offsets are stored under group, topic and number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub group: Arc<str>,
    pub topic: Arc<str>,
    pub number: i32,
    /// Kafka's id for the topic, which changes if the topic is deleted and made again.
    pub topic_id: Arc<str>,
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub partition: Partition,
    /// The offset to store, with the topic id, if the sink has none for this partition.
    pub start: i64,
    /// Stores `start` and the topic id over what is there.
    pub overwrite: Option<OffsetOverwrite>,
}

/// A compare-and-set of a stored offset. The claim fails with [`SinkError::Fenced`] unless `expected` is still stored.
///
/// The offset alone would not do: a former owner may wake after its successor has gone back and come as far again.
#[derive(Clone, Debug)]
pub struct OffsetOverwrite {
    pub expected: StoredOffset,
    /// The new [`StoredOffset::version`]. It is random, and never 0.
    pub version: i64,
}

/// What a sink has stored for a partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredOffset {
    pub topic_id: String,
    pub next_offset: i64,
    /// That of the last [`OffsetOverwrite`], or 0.
    pub version: i64,
    /// Those not yet forgotten, in offset order.
    pub dead_letters: Vec<StoredLetter>,
}

/// The offsets `from..to` of a partition, which a batch covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub partition: Partition,
    pub from: i64,
    pub to: i64,
}

/// Where a sink writes. Both parts are shown and stored in Kafka, so they hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Destination {
    /// What has one set of stored offsets, such as `db:5432/shop/public`.
    pub database: String,
    /// The table, or whatever stands for one.
    pub table: String,
}
