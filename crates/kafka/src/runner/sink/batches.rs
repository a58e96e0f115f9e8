//! The loop of a sink's tenure: gather a batch, have it written, and commit what became of its records.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use leat_core::app::{Batch, Entry, SinkError, Span, Unfinished, Written};
use leat_core::{Message, Position, RecordError, Rejection, change, now_ms};
use leat_runtime::{Backoff, RecordCollector};

use super::buffered::Buffered;
use super::claim;
use super::handle::{self, SinkCall, SinkHandle, WriteOutcome};
use super::open_entries::OpenEntries;
use crate::dead_letter::DeadLetterKind;
use crate::failpoint::{self, Point};
use crate::failure::Failure;
use crate::runner::merge::Merge;
use crate::runner::replay_guard::ReplayGuard;
use crate::runner::tenure::{TRICKLE_BYTES, Tenure, task_for};
use crate::runner::{TICK, Worker};

const MAX_BATCH_BYTES: usize = 4 << 20;
/// Under `--max-dead-letters` a batch is no larger than what is left of the rate, or than this.
const LEAST_BATCH_LIMIT: usize = 100;
/// From the start of one small batch to the next. Each costs the broker a look-up and the sink a commit, so records
/// that follow one closely wait a moment for others.
const SMALL_BATCH_INTERVAL: Duration = Duration::from_millis(5);
const KEY_CHANGE_WAIT: Duration = Duration::from_secs(1);
const PART: &str = "sink";
/// How long a sink stays idle before it is asked whether it could write, and how long it may take to answer.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// How often a sink that is waiting reads the journal.
const SKIP_INTERVAL: Duration = Duration::from_secs(2);

type PendingWrite = SinkCall<(Batch, WriteOutcome)>;

/// Puts what the sink overwrites into the offset metadata, and returns whether that has changed.
pub fn note_overwrites(tenure: &mut Tenure<'_>, sink: &SinkHandle) -> Result<bool, Failure> {
    let (stage, of_sink) = (&tenure.worker.stage, sink.overwrites().wait_in(tenure)?);
    let before = &tenure.partitions[0].metadata.overwrites;
    // A sink that has lost its connection may not know its table for now.
    let known = of_sink.map(|of_sink| stage.before_steps(&of_sink)).or_else(|| before.clone());
    let overwrites = known.or_else(|| Some(stage.before_steps(sink.overwrites_at_open.as_ref()?)));
    let is_new = *before != overwrites;
    if is_new {
        tenure.partitions.update_metadata(|metadata| metadata.overwrites.clone_from(&overwrites));
    }
    Ok(is_new)
}

pub struct BatchLoop<'t, 'a> {
    tenure: &'t mut Tenure<'a>,
    sink: &'t SinkHandle,
    merge: Merge,
    replay_guard: ReplayGuard,
    stores_offsets: bool,
    batch_limit: usize,
    next: Batch,
    next_bytes: usize,
    open_entries: OpenEntries,
    deferred: Option<Deferred>,
    buffered: Option<Buffered>,
    /// Whether a batch is with the sink, and nothing has been written for it in Kafka.
    pub is_batch_in_doubt: bool,
    /// The waits before a batch that the sink could not judge is offered again.
    undecided: Backoff,
    /// When the sink last wrote, or was probed.
    last_contact: Instant,
    probe: Option<SinkCall<Result<(), SinkError>>>,
    last_look_for_skips: Instant,
}

/// A record that has to be [tried again later](RecordError::Retry). The tenure ends once those before it are written.
struct Deferred {
    index: usize,
    offset: i64,
    reason: String,
}

impl<'t, 'a> BatchLoop<'t, 'a> {
    /// Call it once the tenure is open.
    pub fn new(tenure: &'t mut Tenure<'a>, sink: &'t SinkHandle, stores_offsets: bool, batch_limit: usize) -> Self {
        Self {
            merge: Merge::new(tenure),
            replay_guard: ReplayGuard::default(),
            open_entries: OpenEntries::new(!tenure.worker.settings.steps.is_empty()),
            tenure,
            sink,
            stores_offsets,
            batch_limit,
            next: Batch::default(),
            next_bytes: 0,
            deferred: None,
            buffered: None,
            is_batch_in_doubt: false,
            undecided: Backoff::default(),
            last_contact: Instant::now(),
            probe: None,
            last_look_for_skips: Instant::now(),
        }
    }

    pub fn run(&mut self) -> Result<(), Failure> {
        let outcome = self.work().and(self.merge.resume_all(self.tenure));
        // A pause for a batch ends with the tenure, as the batch may now be another instance's.
        self.tenure.worker.health.clear(PART);
        outcome
    }

    fn work(&mut self) -> Result<(), Failure> {
        let ends = self.tenure.partitions.iter().zip(&self.tenure.fetcher.ends_at_start);
        self.sink.partitions_assigned(ends.map(|(owned, end)| owned.position(*end)).collect()).wait_in(self.tenure)?;
        while !self.tenure.is_over() {
            self.gather(if self.next.entries.is_empty() { TICK } else { Duration::ZERO })?;
            if self.next.entries.is_empty() {
                if let Some(Deferred { reason, .. }) = self.deferred.take() {
                    self.flush()?;
                    self.commit_if_needed()?;
                    return Err(Failure::Pause(reason));
                }
                self.tenure.fetcher.step_over_markers(&mut self.tenure.partitions)?;
            }
            self.gather_key_changes()?;
            self.tenure.fetcher.confirm_topic_ids(&self.tenure.partitions)?;
            self.replay_guard.tick();
            let small_batch_began = (!self.next.entries.is_empty() && self.is_trickle()).then(Instant::now);
            let write = self.start_write();
            let is_commit_due = match self.stores_offsets && write.is_some() {
                true => self.tenure.is_commit_of_stored_due(),
                false => self.tenure.is_commit_due(true),
            };
            if is_commit_due {
                self.tenure.commit()?;
                self.tenure.journal_offsets_if_due()?;
            }
            if let Some((write, ends)) = write {
                self.gather(Duration::ZERO)?;
                // A full batch takes no more records, so this spares the next write the wait.
                if self.room() == 0 {
                    self.tenure.fetcher.confirm_topic_ids(&self.tenure.partitions)?;
                }
                self.complete_write(write, &ends)?;
                self.last_contact = Instant::now();
                if note_overwrites(self.tenure, self.sink)? {
                    self.tenure.commit_all()?;
                }
                if let Some(began) = small_batch_began.filter(|_| self.is_trickle()) {
                    std::thread::sleep(SMALL_BATCH_INTERVAL.saturating_sub(began.elapsed()));
                }
            } else {
                self.probe_if_due()?;
            }
            let is_searching = self.tenure.retry.bisection.limit() < usize::MAX;
            // An app that is stopping waits for its offsets to reach the end of its input.
            let is_stopping = self.tenure.worker.stop.is_cancelled() && self.next.entries.is_empty();
            if self.buffered.as_ref().is_some_and(|buffered| buffered.is_due() || is_searching || is_stopping) {
                self.flush()?;
            }
        }
        self.flush()?;
        self.tenure.commit()
    }

    /// Has the sink write what it has buffered, and commits that.
    fn flush(&mut self) -> Result<(), Failure> {
        let Some(buffered) = self.buffered.take() else { return Ok(()) };
        let (mut backoff, has_records) = (Backoff::default(), buffered.records() > 0);
        (self.is_batch_in_doubt, self.probe) = (true, None);
        if has_records {
            failpoint::reach(Point::BeforeFlush);
        }
        while let Err(error) = self.sink.flush().wait_in(self.tenure)? {
            let SinkError::Retry(reason) = error else { return Err(error.into()) };
            self.pause(&reason, backoff.next_wait())?;
        }
        self.is_batch_in_doubt = false;
        self.tenure.worker.health.clear(PART);
        if has_records {
            failpoint::reach(Point::AfterWrite);
        }
        let published = buffered.commit(self.tenure)?;
        if self.stores_offsets && !published.is_empty() {
            claim::forget_dead_letters(self.tenure, self.sink, published)?;
        }
        Ok(())
    }

    /// Before a pause. A commit with nothing in it could count as progress, and make the app ready for a moment.
    fn commit_if_needed(&mut self) -> Result<(), Failure> {
        if self.tenure.needs_commit() { self.tenure.commit() } else { Ok(()) }
    }

    /// Makes an idle sink whose database is down not ready. It never waits, so it holds up no record and no rebalance.
    fn probe_if_due(&mut self) -> Result<(), Failure> {
        let (health, is_due) = (&self.tenure.worker.health, self.last_contact.elapsed() >= PROBE_INTERVAL);
        match self.probe.as_ref().map(|probe| probe.answer_within(Duration::ZERO)).transpose()? {
            None if is_due => (self.probe, self.last_contact) = (Some(self.sink.probe()), Instant::now()),
            Some(None) if is_due => health.not_ready(PART, "the database does not answer"),
            Some(Some(outcome)) => {
                outcome.map_or_else(|error| health.not_ready(PART, &error.to_string()), |()| health.clear(PART));
                self.probe = None;
            }
            _ => {}
        }
        Ok(())
    }

    /// How many more entries the next batch may take.
    fn room(&self) -> usize {
        let retry = &self.tenure.retry;
        let allowed =
            retry.dead_letters.as_ref().map_or(usize::MAX, |rate| rate.left(Instant::now()).max(LEAST_BATCH_LIMIT));
        let limit = self.batch_limit.min(allowed).min(retry.bisection.limit());
        let is_closed = self.next_bytes >= MAX_BATCH_BYTES || self.deferred.is_some();
        if is_closed { 0 } else { limit.saturating_sub(self.next.entries.len()) }
    }

    /// Whether the next batch is small for want of records.
    fn is_trickle(&self) -> bool {
        self.room() > 0 && self.next_bytes < TRICKLE_BYTES
    }

    /// Adds the records that are waiting to the next batch. It waits only for the first of them.
    fn gather(&mut self, mut wait: Duration) -> Result<(), Failure> {
        let (limit, now) = (self.next.entries.len() + self.room(), now_ms());
        while self.next.entries.len() < limit
            && self.next_bytes < MAX_BATCH_BYTES
            && self.take_next(std::mem::take(&mut wait), now)?
        {}
        Ok(())
    }

    /// A row whose key changes comes as a delete and an insert, and the insert may need values that only the deleted row
    /// has. So a batch that has one half waits a moment for the other, even past its size.
    fn gather_key_changes(&mut self) -> Result<(), Failure> {
        if self.sink.overwrites_at_open.is_none() || self.tenure.retry.bisection.limit() < self.batch_limit {
            return Ok(());
        }
        let (began, mut halves, mut seen) = (Instant::now(), HashSet::new(), 0);
        loop {
            let new = self.next.entries[seen..].iter().flat_map(Entry::to_write);
            for id in new.filter_map(|message| change::key_change(&message.record)) {
                if !halves.remove(id) {
                    halves.insert(id.to_vec());
                }
            }
            seen = self.next.entries.len();
            let is_full = seen >= 2 * self.batch_limit || self.next_bytes >= 2 * MAX_BATCH_BYTES;
            if halves.is_empty() || is_full || self.deferred.is_some() || began.elapsed() > KEY_CHANGE_WAIT {
                return Ok(());
            }
            self.take_next(TICK, now_ms())?;
        }
    }

    /// Returns whether it has added an entry to the next batch.
    fn take_next(&mut self, wait: Duration, now: i64) -> Result<bool, Failure> {
        let Some((index, mut message)) = self.merge.next(self.tenure, None, wait)? else { return Ok(false) };
        let overtaken = self.replay_guard.rejection_for(self.tenure, &self.merge, index, &mut message)?;
        let known = overtaken.or_else(|| self.tenure.known_rejection(message.origin.as_ref()?));
        let ((origin, task), original) = (task_for(&mut self.tenure.tasks, &message)?, message.record.clone());
        let span = self.tenure.worker.begin_span(&original, Some(&origin));
        span.iter().for_each(|span| span.put_on(&mut message.record));
        let prepared = match known {
            Some(rejection) => Err(rejection.into()),
            None => failpoint::try_to_pass(Point::BeforeDecode).and_then(|()| task.prepare_for_sink(message, now)),
        };
        let passage = task.take_passage();
        let messages = match prepared {
            Ok(messages) => Ok(messages),
            Err(RecordError::Rejected(rejection)) => Err(rejection),
            Err(RecordError::Retry(reason)) => {
                self.tenure.note_held(&origin);
                self.deferred = Some(Deferred { index, offset: origin.offset, reason });
                return Ok(false);
            }
        };
        self.open_entries.insert(&origin, span, passage);
        let entry = Entry { origin: Some(origin), original, messages };
        self.next_bytes += size_of_entry(&entry);
        self.next.entries.push(entry);
        Ok(true)
    }

    /// Hands the next batch to the sink, if any partition has moved. Returns where each will stand after it.
    fn start_write(&mut self) -> Option<(PendingWrite, Vec<i64>)> {
        let partitions = &self.tenure.partitions;
        let mut ends: Vec<_> = (0..partitions.len()).map(|index| self.merge.next_offset(self.tenure, index)).collect();
        if let Some(Deferred { index, offset, .. }) = self.deferred {
            ends[index] = offset;
        }
        let span = |(index, &to): (usize, &i64)| {
            let from = self.buffered.as_ref().map_or(partitions[index].offsets.done(), |buffered| buffered.ends[index]);
            (from != to).then(|| Span { partition: partitions[index].partition.clone(), from, to })
        };
        let mut moved = ends.iter().enumerate().filter_map(span).peekable();
        moved.peek()?;
        if self.stores_offsets {
            self.next.spans = moved.collect();
        }
        self.next.has_passed_steps = self.tenure.worker.stage.has_steps();
        self.next.fused_steps.clone_from(&self.tenure.worker.binding.place.steps);
        (self.next_bytes, self.probe) = (0, None);
        if !self.next.entries.is_empty() {
            failpoint::reach(Point::BeforeWrite);
        }
        Some((self.sink.write(std::mem::take(&mut self.next)), ends))
    }

    /// Offers the batch until all of it is written, or the tenure is interrupted.
    fn complete_write(&mut self, mut write: PendingWrite, ends: &[i64]) -> Result<(), Failure> {
        let mut backoff = Backoff::default();
        loop {
            self.is_batch_in_doubt = true;
            let (mut batch, outcome) = write.wait_in(self.tenure)?;
            self.is_batch_in_doubt = false;
            let mut written = match outcome {
                Ok(Ok(written)) => written,
                Ok(Err(SinkError::Retry(reason))) => Written {
                    unfinished: Some(Unfinished { from: 0, reason, retry_after: None }),
                    ..Written::default()
                },
                Ok(Err(SinkError::Undecided(reason))) => return self.take_back(batch, &reason),
                Ok(Err(error)) => return Err(error.into()),
                Err(panic) => return self.search_for_panic(&batch, panic),
            };
            let Some(Unfinished { from, reason, retry_after }) = written.unfinished.take() else {
                self.tenure.worker.health.clear(PART);
                self.undecided.reset();
                return self.finish(batch, written, ends);
            };
            let rest = batch.entries.split_off(from.min(batch.entries.len()));
            if !batch.entries.is_empty() {
                backoff.reset();
            }
            self.write_outcomes(&batch, written)?;
            self.tenure.commit()?;
            self.is_batch_in_doubt = true;
            if retry_after != Some(Duration::ZERO) {
                self.note_first_held(&rest);
            }
            self.pause(&reason, backoff.next_wait().max(retry_after.unwrap_or_default()))?;
            write = self.sink.write(Batch { entries: rest, ..batch });
        }
    }

    /// Ends the tenure, and has the next ones halve their batches until one record panics alone. A sink that stores no
    /// offsets repeats what it had done of the batch, as it does after a crash.
    fn search_for_panic(&mut self, batch: &Batch, panic: Rejection) -> Result<(), Failure> {
        let has_suspect = batch.entries.iter().any(|entry| !entry.to_write().is_empty());
        let Some(last) = batch.entries.last().and_then(|entry| entry.origin.clone()).filter(|_| has_suspect) else {
            return Err(Failure::Stop(format!("the sink has crashed, with no record to write: {panic}")));
        };
        // The search counts from the last commit.
        self.commit_if_needed()?;
        let suspects = batch.entries.len() + self.buffered.as_ref().map_or(0, Buffered::records);
        self.tenure.retry.bisection.failed(suspects, last, panic);
        Err(Failure::SinkPanicked)
    }

    /// Puts a batch back before the next one, and gathers further records while it waits.
    fn take_back(&mut self, batch: Batch, reason: &str) -> Result<(), Failure> {
        // No further record comes behind a deferred one, and only a new tenure tries that again.
        if let Some(Deferred { reason, .. }) = self.deferred.take() {
            return self.commit_if_needed().and(Err(Failure::Pause(reason)));
        }
        self.tenure.worker.health.not_ready(PART, reason);
        self.note_first_held(&batch.entries);
        self.look_for_skips()?;
        self.next_bytes += batch.entries.iter().map(size_of_entry).sum::<usize>();
        self.next.entries.splice(..0, batch.entries);
        let (began, wait) = (Instant::now(), self.undecided.next_wait());
        while began.elapsed() < wait && !self.tenure.is_over() {
            if self.room() == 0 { self.tenure.fetcher.idle(TICK)? } else { self.gather(TICK)? }
        }
        Ok(())
    }

    fn finish(&mut self, batch: Batch, written: Written, ends: &[i64]) -> Result<(), Failure> {
        if let Some(within) = written.flush_within.or(self.buffered.as_ref().map(|_| Duration::ZERO)) {
            let Worker { stage, metrics, .. } = self.tenure.worker;
            let buffered = self.buffered.get_or_insert_with(|| Buffered::new(within, metrics.buffered_records()));
            buffered.add(stage, (&batch, &mut self.open_entries), written, ends);
            return Ok(());
        }
        if !batch.entries.is_empty() {
            failpoint::reach(Point::AfterWrite);
        }
        let has_dead_letters = self.write_outcomes(&batch, written)?;
        ends.iter().enumerate().try_for_each(|(index, &end)| self.tenure.partitions.done_until(index, end))?;
        if self.tenure.output.writer.has_records() {
            self.tenure.commit()?;
        } else if self.stores_offsets {
            // The database's commit is the one that counts.
            self.tenure.worker.metrics.observe_latencies(&mut self.tenure.counts, now_ms());
        }
        // Only now that Kafka has the dead letters may their copies in the database go.
        if has_dead_letters && self.stores_offsets {
            claim::forget_dead_letters(self.tenure, self.sink, batch.spans)?;
        }
        Ok(())
    }

    /// Writes the replies and dead letters of entries that the sink has finished. Returns whether any was a dead letter.
    fn write_outcomes(&mut self, batch: &Batch, written: Written) -> Result<bool, Failure> {
        let mut has_dead_letters = false;
        for (entry, outcome) in batch.entries.iter().zip(self.tenure.worker.stage.outcomes(&batch.entries, written)) {
            let Some(origin) = &entry.origin else { continue };
            let rejection = match outcome {
                Ok(replies) if replies.is_empty() => None,
                Ok(replies) => self.collect_replies(origin, &replies)?,
                Err(rejection) => Some(rejection),
            };
            let tenure = &mut *self.tenure;
            let index = tenure.partitions.index_of(&origin.topic, origin.partition)?;
            tenure.partitions.mark_done(index, origin.offset)?;
            let passage = &self.open_entries.end(entry, rejection.as_ref(), &mut tenure.counts);
            if let Some(letter) = rejection.and_then(|rejection| entry.dead_letter(&rejection)) {
                tenure.write_dead_letter(index, &letter, &DeadLetterKind::Record, passage)?;
                has_dead_letters = true;
            } else {
                tenure.output.send_collected(&mut tenure.retry.retention)?;
                tenure.counts.passed_after(passage, Some(origin), entry.original.timestamp, entry.to_write().len());
            }
            if tenure.is_transaction_full(0) {
                tenure.commit()?;
            }
        }
        Ok(has_dead_letters)
    }

    /// Returns the rejection, if the replies cannot be written. An outage is waited out here, since a new tenure would
    /// repeat the calls that these are the replies to.
    fn collect_replies(&mut self, origin: &Position, replies: &[Message]) -> Result<Option<Rejection>, Failure> {
        let (mut backoff, mut has_paused) = (Backoff::default(), false);
        loop {
            let Tenure { worker, output, retry, .. } = &mut *self.tenure;
            let encode = |collector: &mut dyn RecordCollector| worker.stage.encode_replies(replies, collector);
            let rejection = match output.collect(&retry.refused_results, now_ms(), encode)? {
                Ok(()) => None,
                Err(RecordError::Rejected(rejection)) => Some(rejection),
                Err(RecordError::Retry(reason)) => {
                    self.commit_if_needed()?;
                    self.tenure.note_held(origin);
                    self.pause(&reason, backoff.next_wait())?;
                    has_paused = true;
                    continue;
                }
            };
            if has_paused {
                worker.health.clear(PART);
            }
            return Ok(rejection);
        }
    }

    fn pause(&mut self, reason: &str, wait: Duration) -> Result<(), Failure> {
        self.tenure.worker.health.not_ready(PART, reason);
        let began = Instant::now();
        while let Some(left) = wait.checked_sub(began.elapsed()) {
            if self.tenure.is_interrupted() {
                return Err(handle::interrupted());
            }
            self.look_for_skips()?;
            self.tenure.fetcher.idle(left.min(TICK))?;
        }
        Ok(())
    }

    fn note_first_held(&self, entries: &[Entry]) {
        let first = entries.iter().find(|entry| !entry.to_write().is_empty());
        first.and_then(|entry| entry.origin.as_ref()).into_iter().for_each(|origin| self.tenure.note_held(origin));
    }

    /// Ends the tenure if an operator has skipped a record, so that the next one rejects that.
    fn look_for_skips(&mut self) -> Result<(), Failure> {
        if self.last_look_for_skips.elapsed() < SKIP_INTERVAL {
            return Ok(());
        }
        self.last_look_for_skips = Instant::now();
        if self.tenure.has_new_skip() { Err(Failure::Superseded("a record has been skipped".into())) } else { Ok(()) }
    }
}

fn size_of_entry(entry: &Entry) -> usize {
    entry.original.size().max(entry.to_write().iter().map(|part| part.record.size()).sum())
}
