//! Keeps writes apart from the engine until they have committed.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use leat_core::app::{Change, Checkpoint, SharedView, State, Store, StoreError, View};
use leat_core::{Rejection, RejectionKind};

use crate::cache::Cache;
use crate::{Engine, Key};

/// fjall takes no key of 64 KiB, and needs room for a store's name.
const MAX_KEY_BYTES: usize = 32 << 10;
/// What an entry of the buffer takes beside its bytes.
const ENTRY_OVERHEAD: usize = 128;

pub struct Buffered<E> {
    committed: Arc<Committed<E>>,
    cache: Option<Cache>,
    buffer: BTreeMap<Key, Option<Bytes>>,
    bytes: usize,
    /// For each write since the mark, its key and what the buffer held there.
    undo: Vec<(Key, Option<Option<Bytes>>)>,
    max_entry_bytes: usize,
}

struct Committed<E> {
    engine: E,
    error: OnceLock<StoreError>,
}

impl<E: Engine> Buffered<E> {
    pub fn new(engine: E, cache: Option<Cache>, max_entry_bytes: usize) -> Self {
        let committed = Arc::new(Committed { engine, error: OnceLock::new() });
        Self { committed, cache, buffer: BTreeMap::new(), bytes: 0, undo: Vec::new(), max_entry_bytes }
    }

    fn write(&mut self, key: &[u8], value: Option<Bytes>) {
        let before = self.replace(Key::from_slice(key), Some(value));
        self.undo.push((Key::from_slice(key), before));
    }

    fn replace(&mut self, key: Key, entry: Option<Option<Bytes>>) -> Option<Option<Bytes>> {
        let fixed = ENTRY_OVERHEAD + key.len();
        let size = |entry: &Option<Option<Bytes>>| {
            entry.as_ref().map_or(0, |value| fixed + value.as_ref().map_or(0, Bytes::len))
        };
        self.bytes += size(&entry);
        let before = match entry {
            Some(value) => self.buffer.insert(key, value),
            None => self.buffer.remove(&key),
        };
        self.bytes -= size(&before);
        before
    }

    fn take_buffer(&mut self) -> BTreeMap<Key, Option<Bytes>> {
        self.undo.clear();
        self.bytes = 0;
        std::mem::take(&mut self.buffer)
    }

    fn forget_cached(&mut self) {
        self.cache = self.cache.as_ref().map(Cache::new_part);
    }

    /// A store that missed a write must not take the next, whose checkpoint would hide the gap.
    fn apply(&self, changes: BTreeMap<Key, Option<Bytes>>, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.check()?;
        self.committed.engine.apply(changes.into_iter(), checkpoint).inspect_err(|error| self.fail(error.clone()))
    }
}

impl<E: Engine> View for Committed<E> {
    fn get(&self, key: &[u8]) -> Option<Bytes> {
        let found = if key.len() > MAX_KEY_BYTES { Ok(None) } else { self.engine.get(key) };
        found.map_err(|error| self.fail(error)).unwrap_or_default()
    }

    fn scan(&self, range: Range<&[u8]>, limit: usize) -> Vec<(Bytes, Bytes)> {
        let found = if range.is_empty() { Ok(Vec::new()) } else { self.engine.scan(range, limit) };
        found.map_err(|error| self.fail(error)).unwrap_or_default()
    }

    fn fail(&self, error: StoreError) {
        self.error.get_or_init(|| error);
    }

    fn check(&self) -> Result<(), StoreError> {
        self.error.get().cloned().map_or(Ok(()), Err)
    }
}

impl<E: Engine> View for Buffered<E> {
    fn get(&self, key: &[u8]) -> Option<Bytes> {
        self.buffer.get(key).cloned().or_else(|| self.cache.as_ref()?.get(key)).unwrap_or_else(|| {
            let found = self.committed.get(key);
            self.cache.iter().for_each(|cache| cache.put(key, found.clone()));
            found
        })
    }

    fn scan(&self, range: Range<&[u8]>, limit: usize) -> Vec<(Bytes, Bytes)> {
        let (mut found, mut from) = (Vec::new(), range.start.to_vec());
        // The buffer may have deleted much of what the engine gives, and then it takes another round.
        while found.len() < limit && *from < *range.end {
            let stored = match &self.cache {
                Some(cache) => cache.scan(&*self.committed, &from..range.end, limit),
                None => self.committed.scan(&from..range.end, limit),
            };
            let until = match stored.last() {
                Some((last, _)) if stored.len() == limit => [last, &[0][..]].concat(),
                _ => range.end.to_vec(),
            };
            let mut stored = stored.into_iter().peekable();
            for (key, value) in self.buffer.range::<[u8], _>((Included(&*from), Excluded(&*until))) {
                found.extend(std::iter::from_fn(|| stored.next_if(|(earlier, _)| earlier[..] < key[..])));
                stored.next_if(|(same, _)| same[..] == key[..]);
                found.extend(value.clone().map(|value| (Bytes::copy_from_slice(key), value)));
                if found.len() >= limit {
                    break;
                }
            }
            found.extend(stored);
            from = until;
        }
        found.truncate(limit);
        found
    }

    fn fail(&self, error: StoreError) {
        self.committed.fail(error);
    }

    fn check(&self) -> Result<(), StoreError> {
        self.committed.check()
    }
}

impl<E: Engine> State for Buffered<E> {
    fn put(&mut self, key: &[u8], value: Bytes) -> Result<(), Rejection> {
        let size = key.len() + value.len();
        let reason = if key.len() > MAX_KEY_BYTES {
            format!("a key in the state has at most {MAX_KEY_BYTES} bytes")
        } else if size > self.max_entry_bytes {
            let room = self.max_entry_bytes;
            format!("the state of this key would take {size} bytes, and the changelog has room for {room}")
        } else {
            self.write(key, Some(value));
            return Ok(());
        };
        Err(Rejection::of_kind(RejectionKind::TooLarge, reason))
    }

    fn delete(&mut self, key: &[u8]) {
        if key.len() <= MAX_KEY_BYTES {
            self.write(key, None);
        }
    }
}

impl<E: Engine> Store for Buffered<E> {
    fn mark(&mut self) {
        self.undo.clear();
    }

    fn undo(&mut self) {
        while let Some((key, before)) = self.undo.pop() {
            self.replace(key, before);
        }
    }

    fn buffered_bytes(&self) -> usize {
        self.bytes
    }

    fn changes(&self) -> Result<Vec<Change>, StoreError> {
        self.check()?;
        Ok(self.buffer.iter().map(|(key, value)| (Bytes::copy_from_slice(key), value.clone())).collect())
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        let changes = self.take_buffer();
        self.cache.iter().for_each(|cache| cache.apply(&changes));
        self.apply(changes, checkpoint)
    }

    fn restore(&mut self, changes: Vec<Change>, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        if changes.iter().any(|(key, _)| key.len() > MAX_KEY_BYTES) {
            return Err(StoreError(format!(
                "the changelog has a key of over {MAX_KEY_BYTES} bytes, which Leat did not write"
            )));
        }
        self.forget_cached();
        let mut latest = BTreeMap::new();
        latest.extend(changes.into_iter().map(|(key, value)| (Key::from_slice(&key), value)));
        self.apply(latest, checkpoint)
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>, StoreError> {
        self.committed.engine.checkpoint()
    }

    fn wipe(&mut self) -> Result<(), StoreError> {
        self.take_buffer();
        self.forget_cached();
        self.committed.engine.wipe().inspect_err(|error| self.fail(error.clone()))
    }

    fn committed(&self) -> SharedView {
        self.committed.clone()
    }
}
