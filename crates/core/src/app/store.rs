//! The state of one task, an ordered map of bytes, as a query, a processor and a runner each see it.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Rejection;

/// The store cannot be used, or what it holds cannot be trusted. No record is to blame and no retry would help, so the
/// app stops without a commit. The text names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// Reading cannot fail here, because a failing disk is not a record's fault. The view notes the error and reads as
/// empty, and nothing that was worked out from it is committed or answered.
pub trait View {
    fn get(&self, key: &[u8]) -> Option<Bytes>;

    /// The first `limit` keys of a range, in order, with their values.
    fn scan(&self, range: Range<&[u8]>, limit: usize) -> Vec<(Bytes, Bytes)>;

    /// Notes an error, such as a value that cannot be decoded.
    fn fail(&self, error: StoreError);

    /// The first error that was noted.
    fn check(&self) -> Result<(), StoreError>;
}

/// What a processor reads and writes. It sees its own writes. Keys that start with a zero byte are the runner's.
pub trait State: View {
    /// An entry that would not fit into the changelog rejects the record.
    fn put(&mut self, key: &[u8], value: Bytes) -> Result<(), Rejection>;

    fn delete(&mut self, key: &[u8]);
}

/// A changelog record: a key with its new value, or with `None` if it was deleted.
pub type Change = (Bytes, Option<Bytes>);

/// Committed state, which other threads can read while the task works.
pub type SharedView = Arc<dyn View + Send + Sync>;

/// State as a runner handles it. Writes stay in a buffer until [`commit`](Self::commit); dropping the store aborts.
pub trait Store: State + Send {
    /// Sets the point that [`undo`](Self::undo) returns to.
    fn mark(&mut self);

    fn undo(&mut self);

    /// The size of the writes since the last commit. It is 0 only if there are none.
    fn buffered_bytes(&self) -> usize;

    /// The last write to each key since the last commit. An error means that the transaction must not commit.
    fn changes(&self) -> Result<Vec<Change>, StoreError>;

    /// Applies the buffer and the checkpoint as one. Call it after the transaction with the changes has committed.
    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError>;

    /// Applies a stretch of the changelog, in which the later change of a key wins, and the checkpoint as one.
    fn restore(&mut self, changes: Vec<Change>, checkpoint: &Checkpoint) -> Result<(), StoreError>;

    /// What the committed state reflects. `None` for a new or wiped store.
    fn checkpoint(&self) -> Result<Option<Checkpoint>, StoreError>;

    /// Removes all state, and the checkpoint.
    fn wipe(&mut self) -> Result<(), StoreError>;

    fn committed(&self) -> SharedView;
}

/// How much of a topic a store has applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Checkpoint {
    /// Tells the topic from an earlier one of the same name.
    pub topic_id: String,
    /// The next offset to read: one for a changelog's partition, and one for each partition of a global table.
    pub offsets: Vec<i64>,
    /// When the store was last known to be complete. Once compaction may have removed a later tombstone, it is stale.
    pub at_ms: i64,
}

/// Opens stores. The app supplies it, so only stateful apps link a storage engine.
pub trait Storage: Send + Sync {
    fn in_memory(&self) -> Box<dyn Store>;

    /// Fails if stores could not be kept on disk. It opens none, so another process may be using them.
    fn check_folder(&self) -> Result<(), StoreError>;

    /// The store with this name, such as a partition number, as it was last committed. `max_entry_bytes` is what the
    /// changelog takes of a key and its value together.
    fn on_disk(&self, name: &str, max_entry_bytes: usize) -> Result<Box<dyn Store>, StoreError>;

    /// A runner commits early when the buffers of all its stores together pass this size.
    fn buffer_budget(&self) -> usize;
}
