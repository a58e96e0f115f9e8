//! The engine on disk. All stores are sections of one fjall tree, so they share one cache and one memtable, and
//! memory does not grow with the number of partitions.
//!
//! Nothing is synced. The changelog is the durable copy, and after a power cut the journal gives back a whole number
//! of batches, each with its checkpoint.

use std::fmt::Display;
use std::fs::Permissions;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use fjall::config::PartitioningPolicy;
use fjall::{Database, Keyspace, KeyspaceCreateOptions};
use leat_core::app::{Checkpoint, StoreError};

use crate::{Engine, Key};

/// It names the folder. A release with another format finds none of its own, and restores from the changelog.
const FORMAT_VERSION: u8 = 1;

const MEMTABLE_BYTES: usize = 8 << 20;
/// The one that takes writes, and as many as fjall lets wait for a flush.
const MEMTABLES: usize = 5;
/// The least that fjall allows. It bounds what a start has to replay.
const JOURNAL_BYTES: u64 = 64 << 20;
/// Instances of one app on one machine each take the first folder that is not locked.
const MAX_FOLDERS: usize = 64;
const WIPE_BATCH: usize = 10_000;

/// What follows a section's name in a key. A name has no such byte.
const CHECKPOINT: u8 = 0;
const ENTRY: u8 = 1;

#[derive(Clone)]
pub struct Disk {
    database: Database,
    tree: Keyspace,
    folder: PathBuf,
}

pub struct Section {
    disk: Disk,
    prefix: Vec<u8>,
    checkpoint_key: Vec<u8>,
}

/// Only its owner can do that. A volume that is shared through a group may hold a folder of another user.
fn keep_others_out(folder: &Path) -> std::io::Result<()> {
    match std::fs::set_permissions(folder, Permissions::from_mode(0o700)) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Ok(()),
        outcome => outcome,
    }
}

impl Disk {
    /// What it takes beside its cache of blocks.
    pub const WRITE_BYTES: usize = MEMTABLES * MEMTABLE_BYTES;

    pub fn open(parent: &Path, cache_bytes: usize) -> Result<Self, StoreError> {
        for folder in (0..MAX_FOLDERS).map(|number| parent.join(format!("v{FORMAT_VERSION}-{number}"))) {
            // The engine makes its files readable by all, so their folder keeps others out, even one that was there.
            std::fs::create_dir_all(&folder).and_then(|()| keep_others_out(&folder)).map_err(|error| {
                StoreError(format!("cannot create {}: {error}; choose another --state-dir", folder.display()))
            })?;
            let builder = Database::builder(&folder)
                .cache_size(cache_bytes as u64)
                .max_journaling_size(JOURNAL_BYTES)
                // The second spins during a compaction. With one, nothing would bound the memtable meanwhile.
                .worker_threads(2);
            let database = match builder.open() {
                Err(fjall::Error::Locked) => continue,
                opened => opened.map_err(|error| store_error(&folder, error))?,
            };
            // Whole filters and indexes are so large that each read would push the last one out of a small cache.
            let in_parts = || PartitioningPolicy::new([false, true]);
            let options = || {
                KeyspaceCreateOptions::default()
                    .max_memtable_size(MEMTABLE_BYTES as u64)
                    .filter_block_partitioning_policy(in_parts())
                    .index_block_partitioning_policy(in_parts())
            };
            let tree = database.keyspace("state", options).map_err(|error| store_error(&folder, error))?;
            return Ok(Self { database, tree, folder });
        }
        Err(StoreError(format!("{MAX_FOLDERS} other instances use {}; choose another --state-dir", parent.display())))
    }

    pub fn section(&self, name: &str) -> Result<Section, StoreError> {
        let key = |kind| [name.as_bytes(), &[kind]].concat();
        let section = Section { disk: self.clone(), prefix: key(ENTRY), checkpoint_key: key(CHECKPOINT) };
        // Entries with no checkpoint are what a crash left of a wipe.
        if section.checkpoint()?.is_none() {
            section.wipe()?;
        }
        Ok(section)
    }
}

fn store_error(folder: &Path, error: impl Display) -> StoreError {
    StoreError(format!(
        "the state in {} cannot be used: {error}; if the disk is sound and has room, stop the app and delete that \
         folder, and it is restored from the changelog",
        folder.display()
    ))
}

impl Section {
    fn key(&self, key: &[u8]) -> Vec<u8> {
        [&self.prefix, key].concat()
    }

    fn explained<T>(&self, result: Result<T, impl Display>) -> Result<T, StoreError> {
        result.map_err(|error| store_error(&self.disk.folder, error))
    }
}

impl Engine for Section {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.explained(self.disk.tree.get(self.key(key)))?.map(|value| Bytes::copy_from_slice(&value)))
    }

    fn scan(&self, range: Range<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>, StoreError> {
        let entries = self.disk.tree.range(self.key(range.start)..self.key(range.end)).take(limit).map(|entry| {
            let (key, value) = self.explained(entry.into_inner())?;
            Ok((Bytes::copy_from_slice(&key[self.prefix.len()..]), Bytes::copy_from_slice(&value)))
        });
        entries.collect()
    }

    fn apply(
        &self,
        changes: impl Iterator<Item = (Key, Option<Bytes>)>,
        checkpoint: &Checkpoint,
    ) -> Result<(), StoreError> {
        let (mut batch, tree) = (self.disk.database.batch(), &self.disk.tree);
        for (key, value) in changes {
            match value {
                Some(value) => batch.insert(tree, self.key(&key), &*value),
                None => batch.remove(tree, self.key(&key)),
            }
        }
        batch.insert(tree, &*self.checkpoint_key, self.explained(postcard::to_stdvec(checkpoint))?);
        self.explained(batch.commit())
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>, StoreError> {
        let stored = self.explained(self.disk.tree.get(&self.checkpoint_key))?;
        self.explained(stored.map(|stored| postcard::from_bytes(&stored)).transpose())
    }

    fn wipe(&self) -> Result<(), StoreError> {
        let Disk { database, tree, .. } = &self.disk;
        self.explained(tree.remove(&*self.checkpoint_key))?;
        let mut entries = tree.prefix(&self.prefix).peekable();
        while entries.peek().is_some() {
            let mut batch = database.batch();
            for entry in entries.by_ref().take(WIPE_BATCH) {
                batch.remove(tree, self.explained(entry.key())?);
            }
            self.explained(batch.commit())?;
        }
        Ok(())
    }
}
