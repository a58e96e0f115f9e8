//! Runs a sink. While it writes one batch on tokio, this thread gathers the next.
//!
//! A sink that stores offsets commits rows, rejects and offsets together, and is the authority on where it stands.
//! The group's offset follows, in one Kafka transaction with the dead letters.

mod call;
mod claim;
mod ruling;
mod start;

use std::time::{Duration, Instant};

use leat_core::app::{Batch, Sink, SinkError, Span, Unfinished, Written};
use leat_core::now_ms;
use leat_runtime::{Backoff, Guarantee};

use self::call::Call;
pub use self::call::SinkHandle;
pub use self::start::{confirm, prove};
use super::merge::Merge;
use super::tenure::Tenure;
use super::{App, TICK, reader};
use crate::dead_letter::Kind;
use crate::failure::Failure;
use crate::fault;

const MAX_BATCH_BYTES: usize = 4 << 20;
/// Under `--max-dead-letters` a batch is no larger than what is left of the rate, or than this.
const LEAST_BATCH_LIMIT: usize = 100;
const PART: &str = "sink";

type Write = Call<(Batch, Result<Written, SinkError>)>;

pub fn run(app: &App, sink: Box<dyn Sink>) -> Result<(), String> {
    let batch_limit = sink.batch_limit().max(1);
    let mut sink = SinkHandle::new(sink, app.binding.guarantee == Guarantee::ExactlyOnce);
    if app.at_start(|| sink.open(app))?.is_none() {
        return Ok(());
    }
    reader::run(app, Some(&sink), |tenure| {
        let stores_offsets = sink.may_store && claim::claim(tenure, &sink, false)?;
        let mut feeder = Feeder {
            // Only replies go on to other apps, which may have windows.
            merge: if app.binding.output.is_some() { Merge::new(tenure) } else { Merge::default() },
            tenure,
            sink: &sink,
            stores_offsets,
            batch_limit,
            next: Batch::default(),
            bytes: 0,
            is_waiting: false,
        };
        let outcome = feeder.work().and(feeder.merge.resume_all(feeder.tenure));
        // Trouble with a batch ends with the batch, which may now be another instance's.
        app.health.fine(PART);
        if outcome.is_err() && feeder.is_waiting && stores_offsets && tenure.is_interrupted() {
            // If the database can say what became of the batch, this is a clean stop after all, and the sink can be
            // moved or taken out of the stream without an operator.
            tenure.commit()?;
            return claim::claim(tenure, &sink, false).map(drop);
        }
        outcome
    })
}

struct Feeder<'t, 'a> {
    tenure: &'t mut Tenure<'a>,
    sink: &'t SinkHandle,
    merge: Merge,
    stores_offsets: bool,
    batch_limit: usize,
    next: Batch,
    bytes: usize,
    /// Whether a batch is with the sink, and nothing has been written for it in Kafka.
    is_waiting: bool,
}

impl Feeder<'_, '_> {
    fn work(&mut self) -> Result<(), Failure> {
        self.tenure.open(self.sink.destination.as_ref().filter(|_| self.stores_offsets))?;
        while !self.tenure.is_over() {
            self.gather(TICK)?;
            if self.next.entries.is_empty() {
                self.tenure.step_over_markers()?;
            }
            self.tenure.confirm_topics()?;
            let write = self.send_off();
            if self.tenure.is_commit_due(true) {
                self.tenure.commit()?;
                self.tenure.journal_rest_if_due()?;
            }
            if let Some((write, ends)) = write {
                self.gather(Duration::ZERO)?;
                self.see_through(write, &ends)?;
            }
        }
        self.tenure.commit()
    }

    /// Adds the records that are waiting to the next batch. It waits only if that is empty.
    fn gather(&mut self, wait: Duration) -> Result<(), Failure> {
        let memory = &self.tenure.memory;
        let allowed =
            memory.dead_letters.as_ref().map_or(usize::MAX, |rate| rate.left(Instant::now()).max(LEAST_BATCH_LIMIT));
        let (limit, now) = (self.batch_limit.min(allowed).min(memory.suspects.limit()), now_ms());
        while self.next.entries.len() < limit && self.bytes < MAX_BATCH_BYTES {
            let wait = if self.next.entries.is_empty() { wait } else { Duration::ZERO };
            let Some((lane, message)) = self.merge.next(self.tenure, None, wait)? else { break };
            let Some(task) = self.tenure.tasks.get_mut(&self.tenure.lanes[lane].partition.number) else { continue };
            let mut entry = task.entry(message, now);
            if let Some(rejection) =
                entry.origin.as_ref().and_then(|origin| self.tenure.memory.suspects.verdict(origin))
            {
                entry.messages = Err(rejection.clone());
            }
            self.bytes += entry.original.size().max(entry.to_write().iter().map(|part| part.record.size()).sum());
            self.next.entries.push(entry);
        }
        Ok(())
    }

    /// Starts writing the next batch, if any lane has moved. Returns where each lane will stand after it.
    fn send_off(&mut self) -> Option<(Write, Vec<i64>)> {
        let lanes = &self.tenure.lanes;
        let ends: Vec<_> = (0..lanes.len()).map(|lane| self.merge.processed(self.tenure, lane)).collect();
        let mut moved = lanes.iter().zip(&ends).filter(|(lane, end)| **end != lane.done).peekable();
        moved.peek()?;
        if self.stores_offsets {
            self.next.spans =
                moved.map(|(lane, &to)| Span { partition: lane.partition.clone(), from: lane.done, to }).collect();
        }
        self.bytes = 0;
        if !self.next.entries.is_empty() {
            fault::boundary("before-write");
        }
        Some((self.sink.write(std::mem::take(&mut self.next)), ends))
    }

    /// Offers the batch until all of it is written, or the tenure is interrupted.
    fn see_through(&mut self, mut write: Write, ends: &[i64]) -> Result<(), Failure> {
        let mut backoff = Backoff::default();
        loop {
            self.is_waiting = true;
            let (mut batch, result) = write.wait_in(self.tenure)?;
            self.is_waiting = false;
            let mut written = match result {
                Ok(written) => written,
                Err(SinkError::Retry(reason)) => Written {
                    unfinished: Some(Unfinished { from: 0, reason, retry_after: None }),
                    ..Written::default()
                },
                Err(error) => return Err(error.into()),
            };
            let Some(Unfinished { from, reason, retry_after }) = written.unfinished.take() else {
                self.tenure.app.health.fine(PART);
                return self.finish(batch, written, ends);
            };
            let rest = batch.entries.split_off(from.min(batch.entries.len()));
            if !batch.entries.is_empty() {
                backoff.reset();
            }
            self.settle(&batch, written)?;
            self.tenure.commit()?;
            self.tenure.app.health.trouble(PART, &reason);
            self.is_waiting = true;
            self.hold_off(backoff.next_wait().max(retry_after.unwrap_or_default()))?;
            write = self.sink.write(Batch { entries: rest, spans: batch.spans });
        }
    }

    fn finish(&mut self, batch: Batch, written: Written, ends: &[i64]) -> Result<(), Failure> {
        if !batch.entries.is_empty() {
            fault::boundary("after-write");
        }
        let has_dead_letters = self.settle(&batch, written)?;
        self.tenure.lanes.iter_mut().zip(ends).for_each(|(lane, &end)| lane.done = end);
        if self.tenure.has_output() {
            self.tenure.commit()?;
        }
        if has_dead_letters && self.stores_offsets {
            claim::forget_dead_letters(self.tenure, self.sink, batch.spans)?;
        }
        Ok(())
    }

    /// Writes the replies and dead letters of entries that the sink has finished. Returns whether any was a dead letter.
    fn settle(&mut self, batch: &Batch, written: Written) -> Result<bool, Failure> {
        let (tenure, mut has_dead_letters) = (&mut *self.tenure, false);
        for (entry, outcome) in batch.entries.iter().zip(tenure.app.stage.outcomes(&batch.entries, written)) {
            let Some(origin) = &entry.origin else { continue };
            let lane = tenure.lane_of(&origin.topic, origin.partition)?;
            tenure.settle(lane, origin.offset);
            let outcome = match outcome {
                Ok(mut replies) => tenure.write(&mut replies)?,
                Err(rejection) => Err(rejection),
            };
            match outcome.err().and_then(|rejection| entry.dead_letter(&rejection)) {
                Some(letter) => {
                    tenure.write_dead_letter(lane, &letter, &Kind::Record)?;
                    has_dead_letters = true;
                }
                None => tenure.tally.passed(entry.original.timestamp, entry.to_write().len()),
            }
            if tenure.is_transaction_full(0) {
                tenure.commit()?;
            }
        }
        Ok(has_dead_letters)
    }

    fn hold_off(&mut self, wait: Duration) -> Result<(), Failure> {
        let began = Instant::now();
        while let Some(left) = wait.checked_sub(began.elapsed()) {
            if self.tenure.is_interrupted() {
                return Err(call::interrupted());
            }
            self.tenure.rest(left.min(TICK))?;
        }
        Ok(())
    }
}
