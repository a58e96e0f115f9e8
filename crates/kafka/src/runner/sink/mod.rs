//! Runs a sink. While it writes one batch on tokio, this thread gathers the next.
//!
//! A sink that stores offsets commits rows, rejects and offsets together, and is the authority on where it stands.
//! The group's offset follows, in one Kafka transaction with the dead letters.

mod call;
mod claim;
mod ruling;
mod start;

use std::time::{Duration, Instant};

use leat_core::app::{Batch, Entry, Sink, SinkError, Span, Unfinished, Written};
use leat_core::now_ms;
use leat_runtime::{Backoff, Guarantee};

use self::call::Call;
pub use self::call::SinkHandle;
pub use self::start::{confirm, prove};
use super::merge::Merge;
use super::replay_guard::ReplayGuard;
use super::tenure::Tenure;
use super::{App, TICK, reader};
use crate::dead_letter::Kind;
use crate::failure::Failure;
use crate::fault;

const MAX_BATCH_BYTES: usize = 4 << 20;
/// Under `--max-dead-letters` a batch is no larger than what is left of the rate, or than this.
const LEAST_BATCH_LIMIT: usize = 100;
const PART: &str = "sink";
/// How long a sink stays idle before it is asked whether it could write, and how long it may take to answer.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);

type Write = Call<(Batch, Result<Written, SinkError>)>;

pub fn run(app: &App, sink: Box<dyn Sink>) -> Result<(), String> {
    let batch_limit = sink.batch_limit().max(1);
    let mut sink = SinkHandle::new(sink, app.binding.guarantee == Guarantee::ExactlyOnce);
    if app.at_start(|| sink.open(app))?.is_none() {
        return Ok(());
    }
    reader::run(app, Some(&sink), |tenure| {
        note_overwrites(tenure, &sink)?;
        let stores_offsets = sink.may_store && claim::claim(tenure, &sink, false)?;
        let mut feeder = Feeder {
            merge: Merge::new(tenure),
            replay_guard: ReplayGuard::default(),
            tenure,
            sink: &sink,
            stores_offsets,
            batch_limit,
            next: Batch::default(),
            bytes: 0,
            is_waiting: false,
            undecided: Backoff::default(),
            last_contact: Instant::now(),
            probe: None,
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

/// Puts what the sink overwrites into the bookmarks, and returns whether that has changed them.
fn note_overwrites(tenure: &mut Tenure<'_>, sink: &SinkHandle) -> Result<bool, Failure> {
    let (app, of_sink) = (tenure.app, sink.overwrites().wait_in(tenure)?);
    // A sink that has lost its connection may not know its table for now.
    let known =
        of_sink.map(|of_sink| app.stage.before_steps(&of_sink)).or_else(|| tenure.lanes[0].bookmark.overwrites.clone());
    let overwrites = known.or_else(|| Some(app.stage.before_steps(sink.overwrites_at_open.as_ref()?)));
    let is_new = tenure.lanes[0].bookmark.overwrites != overwrites;
    if is_new {
        tenure.lanes.iter_mut().for_each(|lane| lane.bookmark.overwrites.clone_from(&overwrites));
    }
    Ok(is_new)
}

struct Feeder<'t, 'a> {
    tenure: &'t mut Tenure<'a>,
    sink: &'t SinkHandle,
    merge: Merge,
    replay_guard: ReplayGuard,
    stores_offsets: bool,
    batch_limit: usize,
    next: Batch,
    bytes: usize,
    /// Whether a batch is with the sink, and nothing has been written for it in Kafka.
    is_waiting: bool,
    /// The waits before a batch that the sink could not judge is offered again.
    undecided: Backoff,
    /// When the sink last wrote, or was probed.
    last_contact: Instant,
    probe: Option<Call<Result<(), SinkError>>>,
}

impl Feeder<'_, '_> {
    fn work(&mut self) -> Result<(), Failure> {
        self.tenure.open(self.sink.destination.as_ref().filter(|_| self.stores_offsets))?;
        self.sink.partitions_assigned(&self.tenure.lanes).wait_in(self.tenure)?;
        while !self.tenure.is_over() {
            self.gather(if self.next.entries.is_empty() { TICK } else { Duration::ZERO })?;
            if self.next.entries.is_empty() {
                self.tenure.step_over_markers()?;
            }
            self.tenure.confirm_topics()?;
            self.replay_guard.tick();
            let write = self.send_off();
            if self.tenure.is_commit_due(true) {
                self.tenure.commit()?;
                self.tenure.journal_rest_if_due()?;
            }
            if let Some((write, ends)) = write {
                self.gather(Duration::ZERO)?;
                self.see_through(write, &ends)?;
                self.last_contact = Instant::now();
                if note_overwrites(self.tenure, self.sink)? {
                    self.tenure.commit_all()?;
                }
            } else {
                self.probe_if_due()?;
            }
        }
        self.tenure.commit()
    }

    /// It never waits, so that a record is not held up, nor a rebalance.
    fn probe_if_due(&mut self) -> Result<(), Failure> {
        let (health, is_due) = (&self.tenure.app.health, self.last_contact.elapsed() >= PROBE_INTERVAL);
        match self.probe.as_ref().map(|probe| probe.answer_within(Duration::ZERO)).transpose()? {
            None if is_due => (self.probe, self.last_contact) = (Some(self.sink.probe()), Instant::now()),
            Some(None) if is_due => health.trouble(PART, "the database does not answer"),
            Some(Some(outcome)) => {
                outcome.map_or_else(|error| health.trouble(PART, &error.to_string()), |()| health.fine(PART));
                self.probe = None;
            }
            _ => {}
        }
        Ok(())
    }

    /// How many more entries the next batch may take.
    fn room(&self) -> usize {
        let memory = &self.tenure.memory;
        let allowed =
            memory.dead_letters.as_ref().map_or(usize::MAX, |rate| rate.left(Instant::now()).max(LEAST_BATCH_LIMIT));
        let limit = self.batch_limit.min(allowed).min(memory.suspects.limit());
        if self.bytes < MAX_BATCH_BYTES { limit.saturating_sub(self.next.entries.len()) } else { 0 }
    }

    /// Adds the records that are waiting to the next batch. It waits only for the first of them.
    fn gather(&mut self, mut wait: Duration) -> Result<(), Failure> {
        let (limit, now) = (self.next.entries.len() + self.room(), now_ms());
        while self.next.entries.len() < limit && self.bytes < MAX_BATCH_BYTES {
            let Some((lane, mut message)) = self.merge.next(self.tenure, None, std::mem::take(&mut wait))? else {
                break;
            };
            let overtaken = self.replay_guard.verdict(self.tenure, &self.merge, lane, &mut message)?;
            let Some(task) = self.tenure.tasks.get_mut(&self.tenure.lanes[lane].partition.number) else { continue };
            let mut entry = task.entry(message, now);
            let refused = || self.tenure.memory.suspects.verdict(entry.origin.as_ref()?).cloned();
            if let Some(rejection) = overtaken.or_else(refused) {
                entry.messages = Err(rejection);
            }
            self.bytes += size_of_entry(&entry);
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
        (self.bytes, self.probe) = (0, None);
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
                Err(SinkError::Undecided(reason)) => return self.take_back(batch, &reason),
                Err(error) => return Err(error.into()),
            };
            let Some(Unfinished { from, reason, retry_after }) = written.unfinished.take() else {
                self.tenure.app.health.fine(PART);
                self.undecided.reset();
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

    /// Puts a batch back before the next one, and gathers further records while it waits.
    fn take_back(&mut self, batch: Batch, reason: &str) -> Result<(), Failure> {
        self.tenure.app.health.trouble(PART, reason);
        self.bytes += batch.entries.iter().map(size_of_entry).sum::<usize>();
        self.next.entries.splice(..0, batch.entries);
        let (began, wait) = (Instant::now(), self.undecided.next_wait());
        while began.elapsed() < wait && !self.tenure.is_over() {
            if self.room() == 0 { self.tenure.rest(TICK)? } else { self.gather(TICK)? }
        }
        Ok(())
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

fn size_of_entry(entry: &Entry) -> usize {
    entry.original.size().max(entry.to_write().iter().map(|part| part.record.size()).sum())
}
