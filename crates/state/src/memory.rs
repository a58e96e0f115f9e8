//! The engine of the runner that has no broker.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::ops::Range;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use bytes::Bytes;
use leat_core::app::{Checkpoint, StoreError};

use crate::{Engine, Key};

#[derive(Default)]
pub struct Memory(RwLock<Contents>);

#[derive(Default)]
struct Contents {
    entries: BTreeMap<Bytes, Bytes>,
    checkpoint: Option<Checkpoint>,
}

impl Memory {
    fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Contents> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Engine for Memory {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.read().entries.get(key).cloned())
    }

    fn scan(&self, range: Range<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>, StoreError> {
        let contents = self.read();
        let found = contents.entries.range::<[u8], _>((Included(range.start), Excluded(range.end)));
        Ok(found.take(limit).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    fn apply(
        &self,
        changes: impl Iterator<Item = (Key, Option<Bytes>)>,
        checkpoint: &Checkpoint,
    ) -> Result<(), StoreError> {
        let mut contents = self.write();
        for (key, value) in changes {
            match value {
                Some(value) => contents.entries.insert(Bytes::copy_from_slice(&key), value),
                None => contents.entries.remove(&*key),
            };
        }
        contents.checkpoint = Some(checkpoint.clone());
        Ok(())
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>, StoreError> {
        Ok(self.read().checkpoint.clone())
    }

    fn wipe(&self) -> Result<(), StoreError> {
        *self.write() = Contents::default();
        Ok(())
    }
}
