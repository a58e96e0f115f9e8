//! What a group has committed in a store: its offsets, its dead letters, the files to be published, and their columns.
//! This is a stored format.
//!
//! It is one file, so that one write commits the records of all partitions. Each version of it has the next number, and is
//! created only if that number is free. That makes a change a compare-and-set with no more than `If-None-Match: *`, which a
//! local folder has too.

use std::collections::BTreeMap;

use bytes::Buf;
use leat_core::app::{Partition, SinkError, StoredLetter, StoredOffset};
use serde::{Deserialize, Serialize};

use super::columns::Column;
use super::store::{OWN_FOLDER, Staged, Store};

const VERSION: u32 = 1;
/// A listing that runs beside a change must still find a recent version.
const VERSIONS_KEPT: u64 = 8;
/// Each loss is another instance's change, so this is only reached in a crowd.
const MOST_TRIES: u32 = 50;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct State {
    leat: u32,
    /// By topic and number.
    pub partitions: BTreeMap<String, Progress>,
    /// In the order in which they were committed.
    pub unpublished: Vec<Staged>,
    pub tables: BTreeMap<String, Column>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Progress {
    pub topic_id: String,
    pub next_offset: i64,
    pub version: i64,
    /// Made anew for each claim. It starts the names of the files that this owner stages.
    pub owner: String,
    /// The flush that last moved it, which tells an owner that a write of its own has arrived.
    pub flush: String,
    pub letters: Vec<Letters>,
}

/// The dead letters with these offsets, in a staged file.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Letters {
    pub file: String,
    pub offsets: std::ops::Range<i64>,
}

impl Progress {
    pub fn key(partition: &Partition) -> String {
        format!("{}/{}", partition.topic, partition.number)
    }

    pub fn stored(&self) -> StoredOffset {
        StoredOffset {
            topic_id: self.topic_id.clone(),
            next_offset: self.next_offset,
            version: self.version,
            dead_letters: Vec::new(),
        }
    }

    pub fn keep_letters(&mut self, kept: std::ops::Range<i64>) {
        self.letters
            .iter_mut()
            .for_each(|it| it.offsets = it.offsets.start.max(kept.start)..it.offsets.end.min(kept.end));
        self.letters.retain(|letters| !letters.offsets.is_empty());
    }
}

pub struct Ledger {
    store: Store,
    folder: String,
    /// The last version that was seen, with its number.
    known: Option<(u64, State)>,
}

impl Ledger {
    pub fn new(store: Store, group: &str) -> Self {
        Self { store, folder: format!("{OWN_FOLDER}/{group}"), known: None }
    }

    pub fn staging_folder(&self) -> String {
        format!("{}/staged", self.folder)
    }

    pub async fn read(&mut self) -> Result<State, SinkError> {
        loop {
            let Some(&number) = self.numbers().await?.last() else {
                return Ok(self.known.insert(Default::default()).1.clone());
            };
            let Some(json) = self.store.read(&self.name_of(number)).await? else { continue };
            let state =
                serde_json::from_slice::<State>(&json).ok().filter(|state| state.leat == VERSION).ok_or_else(|| {
                    let name = self.name_of(number);
                    SinkError::Stop(format!("{name} in {} is damaged, or of a newer release", self.store.location))
                })?;
            return Ok(self.known.insert((number, state)).1.clone());
        }
    }

    /// Stores what `change` makes of the latest state, and returns that. A write may arrive and yet be reported as lost, so
    /// `change` must leave alone a state that has it already.
    pub async fn update(
        &mut self,
        mut change: impl FnMut(&mut State) -> Result<(), SinkError>,
    ) -> Result<State, SinkError> {
        for tries in 0..MOST_TRIES {
            let is_fresh = self.known.is_none();
            if is_fresh {
                self.read().await?;
            }
            let (number, before) = self.known.take().unwrap_or_default();
            let mut state = State { leat: VERSION, ..before.clone() };
            match change(&mut state) {
                // Only the latest version can say that there is nothing to do.
                outcome if outcome.is_err() || state == before => match is_fresh {
                    true => return outcome.map(|()| self.known.insert((number, before)).1.clone()),
                    false => continue,
                },
                _ => {}
            }
            let json = serde_json::to_vec(&state).map_err(|error| SinkError::Stop(error.to_string()))?;
            if self.store.create(&self.name_of(number + 1), json).await? {
                // The number is also free if it is so old that it has been deleted. Then there are later ones.
                let numbers = self.numbers().await?;
                if numbers.last() == Some(&(number + 1)) {
                    for old in numbers.into_iter().filter(|old| old + VERSIONS_KEPT <= number) {
                        self.store.delete(&self.name_of(old)).await?;
                    }
                    return Ok(self.known.insert((number + 1, state)).1.clone());
                }
            }
            tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(..=u64::from(tries) * 10))).await;
        }
        Err(SinkError::Retry(format!("other instances keep changing {} in {}", self.folder, self.store.location)))
    }

    pub async fn read_letters(&self, progress: &Progress) -> Result<Vec<StoredLetter>, SinkError> {
        let mut all = Vec::new();
        for Letters { file, offsets } in &progress.letters {
            // Another owner has claimed the partition, and has published them.
            let mut rest = self.store.read(file).await?.ok_or(SinkError::Fenced)?;
            while let Ok(length) = rest.try_get_u32() {
                let letter = StoredLetter::from_bytes(&rest.split_to(rest.len().min(length as usize)))
                    .map_err(SinkError::Stop)?;
                all.extend(offsets.contains(&letter.origin.offset).then_some(letter));
            }
        }
        Ok(all)
    }

    /// Deletes the staged files that no commit has, or ever will.
    pub async fn delete_garbage(&mut self) -> Result<(), SinkError> {
        // In this order: whoever has staged one of these files has claimed before that.
        let (folder, staged) = (self.staging_folder(), self.store.list(&self.staging_folder()).await?);
        let state = self.read().await?;
        let is_kept = |name: &str| {
            let is_its = |it: &Progress| {
                name.starts_with(&format!("{folder}/{}-", it.owner)) || it.letters.iter().any(|it| it.file == name)
            };
            state.partitions.values().any(is_its) || state.unpublished.iter().any(|file| file.staged == name)
        };
        self.store.delete_unfinished(&folder, is_kept);
        for name in staged.iter().filter(|name| !is_kept(name)) {
            self.store.delete(name).await?;
        }
        Ok(())
    }

    async fn numbers(&self) -> Result<Vec<u64>, SinkError> {
        let names = self.store.list(&format!("{}/ledger", self.folder)).await?;
        let mut numbers: Vec<u64> = names.iter().filter_map(|name| name.rsplit('/').next()?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn name_of(&self, number: u64) -> String {
        format!("{}/ledger/{number:020}", self.folder)
    }
}

/// For [`Ledger::read_letters`].
pub fn push_letter(file: &mut Vec<u8>, letter: &StoredLetter) {
    let stored = letter.to_bytes();
    file.extend((stored.len() as u32).to_be_bytes().into_iter().chain(stored));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens() {
        let stored = concat!(
            r#"{"leat":1,"partitions":{"t/0":{"topic_id":"i","next_offset":7,"version":2,"owner":"o","flush":"f","#,
            r#""letters":[{"file":"l","offsets":{"start":3,"end":7}}]}},"unpublished":[{"staged":"s","target":"t","size":1,"#,
            r#""placing":"replace"},{"staged":"s","target":"t","size":1,"placing":{"append":{"at":5}}}],"tables":{"":{"group":"#,
            r#"{"b":"unknown","a":{"list":{"scalar":"small-int64"}},"c":{"scalar":{"decimal":{"precision":9,"scale":2}}}}}}}"#
        );
        assert_eq!(serde_json::to_string(&serde_json::from_str::<State>(stored).unwrap()).unwrap(), stored);
    }
}
