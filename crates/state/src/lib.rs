//! The store of stateful apps: a buffer of uncommitted writes over an engine, which is on disk or in memory.
//!
//! An engine only ever holds what has committed, together with its place in the changelog. So it is valid after any
//! crash, and a restore reads only the changelog's tail.

mod buffered;
mod cache;
mod declaration;
mod disk;
mod memory;
mod scan_cache;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use buffered::Buffered;
use bytes::Bytes;
use cache::Cache;
pub use declaration::{STATE_DIR, STATE_MEMORY, declare};
use disk::Disk;
use leat_core::app::{Checkpoint, Storage, Store, StoreError};
use memory::Memory;

/// The least budget that leaves room for a cache beside the engine's write buffers.
pub const MIN_MEMORY_BYTES: usize = 64 << 20;

/// All stores of one app in one process. Nothing is opened until the first store on disk is.
pub struct Stores {
    folder: PathBuf,
    memory_bytes: usize,
    disk: Mutex<Option<(Disk, Cache)>>,
}

impl Stores {
    /// The stores share `memory_bytes`, however many they are.
    pub fn new(folder: PathBuf, memory_bytes: usize) -> Self {
        Self { folder, memory_bytes: memory_bytes.max(MIN_MEMORY_BYTES), disk: Mutex::default() }
    }
}

impl Storage for Stores {
    fn in_memory(&self) -> Box<dyn Store> {
        Box::new(Buffered::new(Memory::default(), None, usize::MAX))
    }

    fn check_folder(&self) -> Result<(), StoreError> {
        let probe = self.folder.join(format!("probe-{}", std::process::id()));
        let tried = std::fs::create_dir_all(&probe).and_then(|()| std::fs::remove_dir(&probe));
        let folder = self.folder.display();
        tried.map_err(|error| StoreError(format!("cannot keep state in {folder}: {error}; check --state-dir")))
    }

    fn on_disk(&self, name: &str, max_entry_bytes: usize) -> Result<Box<dyn Store>, StoreError> {
        let mut opened = self.disk.lock().unwrap_or_else(PoisonError::into_inner);
        // A commit holds the buffers twice: as they are, and as the engine's batch. Entries and blocks share the rest.
        let cache_bytes = (self.memory_bytes - 2 * self.buffer_budget() - Disk::WRITE_BYTES) / 2;
        let (disk, cache) = match &mut *opened {
            Some(both) => both,
            none => none.insert((Disk::open(&self.folder, cache_bytes)?, Cache::new(cache_bytes))),
        };
        Ok(Box::new(Buffered::new(disk.section(name)?, Some(cache.new_part()), max_entry_bytes)))
    }

    fn buffer_budget(&self) -> usize {
        self.memory_bytes / 16
    }
}

/// Most keys lie inline, so that comparing them in the buffer and the cache follows no pointer.
type Key = smallvec::SmallVec<[u8; 32]>;

/// Holds committed state.
trait Engine: Send + Sync + 'static {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StoreError>;

    /// The range is not empty.
    fn scan(&self, range: Range<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>, StoreError>;

    /// All or nothing, to readers and after a crash. No key occurs twice.
    fn apply(
        &self,
        changes: impl Iterator<Item = (Key, Option<Bytes>)>,
        checkpoint: &Checkpoint,
    ) -> Result<(), StoreError>;

    fn checkpoint(&self) -> Result<Option<Checkpoint>, StoreError>;

    fn wipe(&self) -> Result<(), StoreError>;
}
