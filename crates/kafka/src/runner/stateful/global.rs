//! A table that every instance reads whole. Its topic is its changelog.

use std::time::Duration;

use leat_core::app::{CaughtUp, Checkpoint, InputKind, SharedView, Stateful};
use leat_core::{Message, Position, Record, RecordError, now_ms};
use leat_runtime::Task;

use super::end_offsets::EndOffsets;
use super::restore::{OffsetRanges, RestoreReader};
use crate::client::cluster::{Cluster, OffsetSpec};
use crate::failure::Failure;
use crate::runner::merge::LookupTable;
use crate::runner::tenure::Tenure;
use crate::topics::Topic;

/// So that a flood of rows does not keep the runner from its group.
const READS_AT_ONCE: usize = 16;
/// Holds the id of the app's changelog. A reset makes a new one, and its old records need the table's whole history
/// again.
const CHANGELOG_KEY: &[u8] = b"\0changelog";

pub struct GlobalTable {
    topic: Topic,
    reader: RestoreReader,
    rows: Rows,
    /// Where its partitions ended when the brokers were last asked. Empty once it has been read that far.
    asked_ends: Vec<i64>,
}

struct Rows {
    task: Task,
    checkpoint: Checkpoint,
}

impl GlobalTable {
    pub fn load(
        tenure: &mut Tenure<'_>,
        declared: &Stateful,
        topic: Topic,
        changelog: &Topic,
    ) -> Result<Self, Failure> {
        let worker = tenure.worker;
        let ranges = OffsetRanges::measure(&worker.cluster, &topic, topic.numbers())?;
        let mut store = declared.storage.on_disk(&format!("global-{}", worker.index), usize::MAX)?;
        if !worker.stage.agrees_with(&*store) || store.get(CHANGELOG_KEY).is_none_or(|id| id != *changelog.id) {
            store.wipe()?;
        }
        let checkpoint = ranges.resume(store.as_mut(), &topic.numbers())?;
        store.put(CHANGELOG_KEY, changelog.id.to_string().into()).map_err(|refusal| Failure::Stop(refusal.reason))?;
        let mut reader = RestoreReader::new(&topic, (0..).zip(checkpoint.offsets.clone()).collect());
        let mut rows = Rows { task: worker.stage.task_with_store(store, None)?, checkpoint };
        reader.open(&worker.cluster)?;
        ranges.read(tenure, &mut reader, |records, reader| rows.apply(records, reader))?;
        rows.checkpoint.at_ms = ranges.at_ms;
        Ok(Self { topic, reader, rows, asked_ends: Vec::new() })
    }

    pub fn view(&mut self) -> Option<SharedView> {
        self.rows.task.store().map(|store| store.committed())
    }

    /// Takes in the rows that have come.
    pub fn follow(&mut self) -> Result<(), Failure> {
        for _ in 0..READS_AT_ONCE {
            let records = self.reader.read(Duration::ZERO)?;
            if records.is_empty() {
                break;
            }
            self.rows.apply(records, &self.reader)?;
        }
        Ok(())
    }

    /// Call it only while no task has a backlog, whose records could need any earlier row.
    pub fn expire_history(&mut self, now_ms: i64) -> Result<(), Failure> {
        let Rows { task, checkpoint } = &mut self.rows;
        task.set_caught_up(CaughtUp::ALL);
        task.tick(now_ms, &mut Vec::new()).map_err(|error| Failure::Stop(error.to_string()))?;
        let changed = task.store().filter(|store| store.buffered_bytes() > 0);
        Ok(changed.map_or(Ok(()), |store| store.commit(checkpoint))?)
    }

    fn is_behind(&self) -> bool {
        self.asked_ends.iter().zip(self.reader.next.values()).any(|(end, next)| next < end)
    }

    pub fn has_reached(&mut self, end_offsets: &EndOffsets) -> bool {
        let has_reached =
            self.reader.next.iter().all(|(number, next)| *next >= end_offsets.end(&self.topic.name, *number));
        if has_reached {
            self.rows.checkpoint.at_ms = end_offsets.at_ms;
        }
        has_reached
    }
}

impl LookupTable for GlobalTable {
    fn ask_for_ends(&mut self, cluster: &Cluster) -> Result<(), Failure> {
        self.asked_ends = cluster.list_offsets(&self.topic.name, &self.topic.numbers(), OffsetSpec::Latest)?;
        Ok(())
    }

    fn catch_up(&mut self, wait: &mut Duration) -> Result<bool, Failure> {
        if self.is_behind() {
            let records = self.reader.read(std::mem::take(wait))?;
            if !records.is_empty() {
                self.rows.apply(records, &self.reader)?;
            }
        }
        if !self.is_behind() {
            self.asked_ends.clear();
        }
        Ok(self.asked_ends.is_empty())
    }
}

impl Rows {
    fn apply(&mut self, records: Vec<(Position, Record)>, reader: &RestoreReader) -> Result<(), Failure> {
        let (now, mut refused) = (now_ms(), None);
        for (position, record) in records {
            let message = Message { origin: Some(position.clone()), ..record.into() };
            match self.task.process_from(&mut InputKind::GlobalTable.into(), message, now, &mut Vec::new()) {
                Ok(()) => {}
                Err(RecordError::Rejected(rejection)) => _ = refused.get_or_insert((position, rejection)),
                Err(RecordError::Retry(reason)) => return Err(Failure::Pause(reason)),
            }
        }
        // Every instance reads the record, so a dead letter for it would be written once by each.
        if let Some((position, rejection)) = refused {
            tracing::warn!("{position} is left out of the global table: {rejection}");
        }
        self.checkpoint.offsets = reader.next.values().copied().collect();
        Ok(self.task.store().map_or(Ok(()), |store| store.commit(&self.checkpoint))?)
    }
}
