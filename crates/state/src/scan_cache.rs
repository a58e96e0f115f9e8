//! The committed entries of the last few long scans.
//!
//! The engine keeps each version of an entry until its memtable is flushed, and a scan steps over them all. A busy key of a
//! sliding window has hundreds of entries, which every record scans and every commit writes again.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Included};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use leat_core::app::View;

use crate::Key;

/// A scan that finds fewer costs little, and would only push a long one out.
const LEAST_ENTRIES: usize = 64;
const MOST_SCANS: usize = 16;
/// What an entry takes beside its bytes.
const ENTRY_OVERHEAD: usize = 128;

/// All stores share it. Each is known by its [part](crate::cache::Cache::new_part).
pub struct ScanCache {
    /// The one that was used last is at the back.
    scans: Mutex<VecDeque<Scan>>,
    max_bytes: usize,
}

struct Scan {
    part: u64,
    range: Range<Key>,
    /// All that the range has, in order.
    entries: Vec<(Bytes, Bytes)>,
    bytes: usize,
}

impl ScanCache {
    pub fn new(max_bytes: usize) -> Self {
        Self { scans: Mutex::default(), max_bytes }
    }

    /// If the range starts within an earlier scan, `committed` is asked only for what lies past that.
    pub fn scan(&self, part: u64, committed: &dyn View, range: Range<&[u8]>, limit: usize) -> Vec<(Bytes, Bytes)> {
        if limit <= LEAST_ENTRIES {
            return committed.scan(range, limit);
        }
        let has_start = |scan: &Scan| (&*scan.range.start..&*scan.range.end).contains(&range.start);
        let (mut found, from) = match self.take(part, has_start) {
            Some(earlier) => (earlier.entries, earlier.range.end),
            None => (Vec::new(), range.start.into()),
        };
        found.truncate(found.partition_point(|(key, _)| key < range.end));
        found.drain(..found.partition_point(|(key, _)| key < range.start));
        found.truncate(limit);
        found.extend(committed.scan(&from..range.end, limit - found.len()));
        if found.len() < limit {
            self.keep(part, range.start.into()..range.end.into(), &found);
        }
        found
    }

    pub fn apply(&self, part: u64, changes: &BTreeMap<Key, Option<Bytes>>) {
        let within =
            |Range { start, end }: &Range<Key>| changes.range::<[u8], _>((Included(&**start), Excluded(&**end)));
        let outdated: Vec<_> =
            std::iter::from_fn(|| self.take(part, |it| within(&it.range).next().is_some())).collect();
        for Scan { range, entries, .. } in outdated {
            let mut entries = BTreeMap::from_iter(entries);
            for (key, value) in within(&range) {
                match value {
                    Some(value) => entries.insert(Bytes::copy_from_slice(key), value.clone()),
                    None => entries.remove(&**key),
                };
            }
            self.keep(part, range, &Vec::from_iter(entries));
        }
    }

    fn take(&self, part: u64, is_wanted: impl Fn(&Scan) -> bool) -> Option<Scan> {
        let mut scans = self.lock();
        let index = scans.iter().rposition(|scan| scan.part == part && is_wanted(scan))?;
        scans.remove(index)
    }

    fn keep(&self, part: u64, range: Range<Key>, entries: &[(Bytes, Bytes)]) {
        let bytes = entries.iter().map(|(key, value)| ENTRY_OVERHEAD + key.len() + value.len()).sum();
        if entries.len() < LEAST_ENTRIES || bytes > self.max_bytes {
            return;
        }
        let scan = Scan { part, range, entries: entries.to_vec(), bytes };
        let mut scans = self.lock();
        scans.push_back(scan);
        while scans.len() > MOST_SCANS || scans.iter().map(|scan| scan.bytes).sum::<usize>() > self.max_bytes {
            scans.pop_front();
        }
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Scan>> {
        self.scans.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
