//! Brings a store up to the end of the topic that it is a copy of.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use leat_core::app::{Change, Checkpoint, Store};
use leat_core::{Position, Record, now_ms};

use crate::client::cluster::{Cluster, OffsetSpec};
use crate::failure::Failure;
use crate::runner::tenure::Tenure;
use crate::scan::Scan;
use crate::topics::Topic;

const PART: &str = "state";
const BYTES_AT_ONCE: usize = 2 << 20;
/// What a record takes in memory beside its bytes.
const RECORD_OVERHEAD: usize = 128;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// Restores each store from the changelog's partition with its number, and returns where each stands.
pub fn from_changelog(
    tenure: &mut Tenure<'_>,
    changelog: &Topic,
    stores: &mut BTreeMap<i32, Box<dyn Store>>,
) -> Result<BTreeMap<i32, Checkpoint>, Failure> {
    let ranges = OffsetRanges::measure(&tenure.worker.cluster, changelog, stores.keys().copied().collect())?;
    let mut checkpoints = BTreeMap::new();
    for (number, store) in stores.iter_mut() {
        checkpoints.insert(*number, ranges.resume(store.as_mut(), &[*number])?);
    }
    let starts = checkpoints.iter().map(|(number, checkpoint)| (*number, checkpoint.offsets[0]));
    let mut reader = RestoreReader::new(changelog, starts.collect());
    ranges.read(tenure, &mut reader, |records, reader| {
        let mut changes = BTreeMap::<_, Vec<Change>>::new();
        for (position, Record { key, value, .. }) in records {
            changes.entry(position.partition).or_default().extend(key.map(|key| (key, value)));
        }
        for ((number, store), checkpoint) in stores.iter_mut().zip(checkpoints.values_mut()) {
            let before = std::mem::replace(&mut checkpoint.offsets[0], reader.next[number]);
            if before != reader.next[number] {
                store.restore(changes.remove(number).unwrap_or_default(), checkpoint)?;
            }
        }
        Ok(())
    })?;
    for (store, checkpoint) in stores.values_mut().zip(checkpoints.values_mut()) {
        checkpoint.at_ms = ranges.at_ms;
        store.restore(Vec::new(), checkpoint)?;
    }
    Ok(checkpoints)
}

/// What some partitions of a topic held at one time.
pub struct OffsetRanges<'a> {
    topic: &'a Topic,
    pub at_ms: i64,
    /// The first offset, and the end. The end is past any open transaction, so reading to it waits for their outcome.
    bounds: BTreeMap<i32, (i64, i64)>,
}

impl<'a> OffsetRanges<'a> {
    pub fn measure(cluster: &Cluster, topic: &'a Topic, numbers: Vec<i32>) -> Result<Self, Failure> {
        let at_ms = now_ms();
        let firsts = cluster.list_offsets(&topic.name, &numbers, OffsetSpec::Earliest)?;
        let ends = cluster.list_offsets(&topic.name, &numbers, OffsetSpec::Latest)?;
        Ok(Self { topic, at_ms, bounds: numbers.into_iter().zip(firsts.into_iter().zip(ends)).collect() })
    }

    /// Where a copy of these partitions goes on. It is wiped if the rest of the topic would not make it whole.
    pub fn resume(&self, store: &mut dyn Store, numbers: &[i32]) -> Result<Checkpoint, Failure> {
        let bounds: Vec<_> = numbers.iter().map(|number| self.bounds[number]).collect();
        if let Some(checkpoint) = store.checkpoint()? {
            let is_within = |(offset, (first, end)): (&i64, &(i64, i64))| (first..=end).contains(&offset);
            let flaw = if checkpoint.topic_id != *self.topic.id || checkpoint.offsets.len() != bounds.len() {
                "is of an earlier topic of that name"
            } else if !checkpoint.offsets.iter().zip(&bounds).all(is_within) {
                "stands at an offset that the topic does not have"
            } else if self.at_ms - checkpoint.at_ms > self.topic.tombstone_life_ms / 2 {
                // The other half is for the restore itself, and for clocks that differ.
                "is so old that compaction may have removed tombstones that it has not seen"
            } else {
                return Ok(checkpoint);
            };
            tracing::info!("rebuilding the local copy of {}{numbers:?}, which {flaw}", self.topic.name);
            store.wipe()?;
        }
        let offsets = bounds.iter().map(|(first, _)| *first).collect();
        Ok(Checkpoint { topic_id: self.topic.id.to_string(), offsets, at_ms: self.at_ms })
    }

    /// Reads to the ends and shows its progress. It stays in the group, and gives up when the partitions are revoked.
    pub fn read(
        &self,
        tenure: &mut Tenure<'_>,
        reader: &mut RestoreReader,
        mut apply: impl FnMut(Vec<(Position, Record)>, &RestoreReader) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let left = |reader: &RestoreReader| {
            self.bounds.iter().map(|(number, (_, end))| (end - reader.next[number]).max(0)).sum()
        };
        let (worker, name, whole): (_, _, i64) = (tenure.worker, &self.topic.name, left(reader));
        let (began, mut reported, mut count) = (Instant::now(), Instant::now(), 0);
        let mut read = || {
            while left(reader) > 0 {
                tenure.fetcher.idle(Duration::ZERO)?;
                if tenure.is_interrupted() {
                    return Err(Failure::Superseded("the restore was interrupted".to_owned()));
                }
                reader.open(&worker.cluster)?;
                let records = reader.read(Duration::from_millis(10))?;
                count += records.len();
                worker.metrics.restored(records.len(), left(reader));
                apply(records, reader)?;
                if reported.elapsed() > REPORT_INTERVAL {
                    let done = 100 * (whole - left(reader)) / whole;
                    worker.health.busy(PART, &format!("restoring state from {name}: {done}% of {whole} offsets"));
                    reported = Instant::now();
                }
            }
            Ok(())
        };
        let outcome = read();
        worker.metrics.restored(0, 0);
        worker.health.clear(PART);
        if outcome.is_ok() && count > 0 {
            tracing::info!("restored {count} records from {name} in {:.1?}", began.elapsed());
        }
        outcome
    }
}

/// Reads a topic outside the group, and knows the next offset of each partition.
pub struct RestoreReader {
    topic: std::sync::Arc<str>,
    /// Made only when there is something to read.
    scan: Option<Scan>,
    pub next: BTreeMap<i32, i64>,
}

impl RestoreReader {
    pub fn new(topic: &Topic, next: BTreeMap<i32, i64>) -> Self {
        Self { topic: topic.name.clone(), scan: None, next }
    }

    pub fn open(&mut self, cluster: &Cluster) -> Result<(), Failure> {
        if self.scan.is_none() {
            self.scan.insert(Scan::new(cluster)?).start(&self.topic, self.next.clone())?;
        }
        Ok(())
    }

    /// The records that are waiting, up to a limit. It waits only for the first.
    pub fn read(&mut self, mut wait: Duration) -> Result<Vec<(Position, Record)>, Failure> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        let Some(scan) = &mut self.scan else { return Ok(records) };
        while bytes < BYTES_AT_ONCE
            && let Some((position, record)) = scan.next_within(std::mem::take(&mut wait))?
        {
            bytes += record.size() + RECORD_OVERHEAD;
            self.next.insert(position.partition, position.offset + 1);
            records.push((position, record));
        }
        for (number, position) in scan.positions() {
            self.next.entry(number).and_modify(|next| *next = position.max(*next));
        }
        Ok(records)
    }
}
