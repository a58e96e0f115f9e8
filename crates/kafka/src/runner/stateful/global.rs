//! A table that every instance reads whole. Its topic is its changelog.

use std::time::Duration;

use leat_core::app::{CaughtUp, Checkpoint, Input, SharedView, Stateful};
use leat_core::{Message, Position, Record, now_ms};
use leat_runtime::Task;

use super::horizon::Horizon;
use super::restore::{Extent, Trail};
use crate::cluster::{Cluster, Mark};
use crate::failure::Failure;
use crate::runner::tenure::Tenure;
use crate::topics::Topic;

/// So that a flood of rows does not keep the runner from its group.
const READS_AT_ONCE: usize = 16;
/// Holds the id of the app's changelog. A reset makes a new one, and its old records need the table's whole history again.
const CHANGELOG_KEY: &[u8] = b"\0changelog";

pub struct GlobalTable {
    topic: Topic,
    trail: Trail,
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
        let app = tenure.app;
        let extent = Extent::measure(&app.cluster, &topic, topic.numbers())?;
        let mut store =
            declared.storage.on_disk(&format!("global-{}", app.worker), usize::MAX).map_err(Failure::Stop)?;
        if !app.stage.agrees_with(&*store) || store.get(CHANGELOG_KEY).is_none_or(|id| id != *changelog.id) {
            store.wipe().map_err(Failure::Stop)?;
        }
        let checkpoint = extent.resume(store.as_mut(), &topic.numbers())?;
        store.put(CHANGELOG_KEY, changelog.id.to_string().into()).map_err(|refusal| Failure::Stop(refusal.reason))?;
        let mut trail = Trail::new(&topic, (0..).zip(checkpoint.offsets.clone()).collect());
        let mut rows = Rows { task: app.stage.task_with_store(store, None).map_err(Failure::Stop)?, checkpoint };
        trail.open(&app.cluster)?;
        extent.read(tenure, &mut trail, |records, trail| rows.apply(records, trail))?;
        rows.checkpoint.at_ms = extent.at_ms;
        Ok(Self { topic, trail, rows, asked_ends: Vec::new() })
    }

    pub fn view(&mut self) -> Option<SharedView> {
        self.rows.task.store().map(|store| store.committed())
    }

    /// Takes in the rows that have come.
    pub fn follow(&mut self) -> Result<(), Failure> {
        for _ in 0..READS_AT_ONCE {
            let records = self.trail.read(Duration::ZERO)?;
            if records.is_empty() {
                break;
            }
            self.rows.apply(records, &self.trail)?;
        }
        Ok(())
    }

    /// Call it only while no task has a backlog, whose records could need any earlier row.
    pub fn expire_history(&mut self, now_ms: i64) -> Result<(), Failure> {
        let Rows { task, checkpoint } = &mut self.rows;
        task.set_caught_up(CaughtUp::ALL);
        task.tick(now_ms, &mut Vec::new()).map_err(|rejection| Failure::Stop(rejection.reason))?;
        let changed = task.store().filter(|store| store.buffered_bytes() > 0);
        changed.map_or(Ok(()), |store| store.commit(checkpoint)).map_err(Failure::Stop)
    }

    pub fn ask_for_ends(&mut self, cluster: &Cluster) -> Result<(), Failure> {
        self.asked_ends = cluster.locate(&self.topic.name, &self.topic.numbers(), Mark::End)?;
        Ok(())
    }

    /// Reads on towards the ends that were asked for, using up `wait` if need be. Returns whether it has come to them.
    pub fn catch_up(&mut self, wait: &mut Duration) -> Result<bool, Failure> {
        if self.is_behind() {
            let records = self.trail.read(std::mem::take(wait))?;
            if !records.is_empty() {
                self.rows.apply(records, &self.trail)?;
            }
        }
        if !self.is_behind() {
            self.asked_ends.clear();
        }
        Ok(self.asked_ends.is_empty())
    }

    fn is_behind(&self) -> bool {
        self.asked_ends.iter().zip(self.trail.next.values()).any(|(end, next)| next < end)
    }

    pub fn has_reached(&mut self, horizon: &Horizon) -> bool {
        let has_reached = self.trail.next.iter().all(|(number, next)| *next >= horizon.end(&self.topic.name, *number));
        if has_reached {
            self.rows.checkpoint.at_ms = horizon.at_ms;
        }
        has_reached
    }
}

impl Rows {
    fn apply(&mut self, records: Vec<(Position, Record)>, trail: &Trail) -> Result<(), Failure> {
        let (now, mut refused) = (now_ms(), None);
        for (position, record) in records {
            let message = Message { origin: Some(position.clone()), ..record.into() };
            if let Err(rejection) = self.task.process_from(&mut Input::Other.into(), message, now, &mut Vec::new()) {
                refused.get_or_insert((position, rejection));
            }
        }
        // Every instance reads the record, so a dead letter for it would be written once by each.
        if let Some((position, rejection)) = refused {
            tracing::warn!("{position} is left out of the global table: {rejection}");
        }
        self.checkpoint.offsets = trail.next.values().copied().collect();
        self.task.store().map_or(Ok(()), |store| store.commit(&self.checkpoint)).map_err(Failure::Stop)
    }
}
