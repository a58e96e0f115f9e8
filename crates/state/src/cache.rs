//! Committed entries that a store's owner has used lately, and keys that it has found absent.
//!
//! Queries go past it. They run beside commits, and could put back a value that one has just replaced.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use leat_core::app::View;
use quick_cache::{Equivalent, Weighter};

use crate::Key;
use crate::scan_cache::ScanCache;

/// What an entry takes beside its bytes.
const ENTRY_OVERHEAD: usize = 160;

/// One store's part of the cache. All parts share one budget.
pub struct Cache {
    entries: Arc<quick_cache::sync::Cache<(u64, Key), Option<Bytes>, Size>>,
    scans: Arc<ScanCache>,
    part: u64,
}

impl Cache {
    pub fn new(bytes: usize) -> Self {
        let (bytes, for_scans) = (bytes - bytes / 8, bytes / 8);
        let entries = quick_cache::sync::Cache::with_weighter(bytes / ENTRY_OVERHEAD / 2, bytes as u64, Size);
        Self { entries: Arc::new(entries), scans: Arc::new(ScanCache::new(for_scans)), part: 0 }
    }

    /// An empty part. The entries of one that is dropped are pushed out in time.
    pub fn new_part(&self) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self { entries: self.entries.clone(), scans: self.scans.clone(), part: NEXT.fetch_add(1, Ordering::Relaxed) }
    }

    pub fn get(&self, key: &[u8]) -> Option<Option<Bytes>> {
        self.entries.get(&Lookup(self.part, key))
    }

    pub fn put(&self, key: &[u8], value: Option<Bytes>) {
        self.entries.insert((self.part, Key::from_slice(key)), value);
    }

    pub fn scan(&self, committed: &dyn View, range: Range<&[u8]>, limit: usize) -> Vec<(Bytes, Bytes)> {
        self.scans.scan(self.part, committed, range, limit)
    }

    /// Takes the changes of a commit.
    pub fn apply(&self, changes: &BTreeMap<Key, Option<Bytes>>) {
        changes.iter().for_each(|(key, value)| self.put(key, value.clone()));
        self.scans.apply(self.part, changes);
    }
}

#[derive(Hash)]
struct Lookup<'a>(u64, &'a [u8]);

impl Equivalent<(u64, Key)> for Lookup<'_> {
    fn equivalent(&self, (part, key): &(u64, Key)) -> bool {
        self.0 == *part && self.1 == &**key
    }
}

#[derive(Clone)]
struct Size;

impl Weighter<(u64, Key), Option<Bytes>> for Size {
    fn weight(&self, (_, key): &(u64, Key), value: &Option<Bytes>) -> u64 {
        (ENTRY_OVERHEAD + key.len() + value.as_ref().map_or(0, Bytes::len)) as u64
    }
}
