//! Runs a processor: read, process, write, and commit the output together with the offsets.

use std::time::{Duration, Instant};

use leat_core::app::InputKind;
use leat_core::{DeadLetter, Message, RecordError, Rejection, RejectionKind, now_ms};
use leat_runtime::InputPartition;
use leat_runtime::fused::Passage;
use leat_runtime::spans::Span;

use super::TICK;
use super::merge::Merge;
use super::replay_guard::ReplayGuard;
use super::tenure::{Tenure, task_for};
use crate::dead_letter::DeadLetterKind;
use crate::failure::Failure;

/// The clock is read once for so many records.
const RECORDS_PER_TURN: usize = 64;

/// The parts of the loop that a stateful app does in its own way.
pub trait LoopHooks {
    /// The next record to process, with the index of its partition.
    fn next(
        &mut self,
        tenure: &mut Tenure<'_>,
        merge: &mut Merge,
        wait: Duration,
    ) -> Result<Option<(usize, Message)>, Failure> {
        merge.next(tenure, None, wait)
    }

    /// Lets time pass in the tasks. Returns whether that is finished; otherwise it is called again at once.
    fn tick(&mut self, tenure: &mut Tenure<'_>, _: &Merge) -> Result<bool, Failure> {
        tick_all(tenure, now_ms()).map(|()| true)
    }

    /// Whether a commit is needed to free memory.
    fn is_full(&self, _: &mut Tenure<'_>) -> bool {
        false
    }

    fn commit(&mut self, tenure: &mut Tenure<'_>) -> Result<(), Failure> {
        tenure.commit()
    }
}

struct Stateless;

impl LoopHooks for Stateless {}

/// Why a turn of the loop has ended.
enum Turn {
    /// More records may be waiting.
    Busy,
    Dry,
    /// A record has to be [tried again later](RecordError::Retry).
    Retry(String),
}

pub fn work(tenure: &mut Tenure<'_>) -> Result<(), Failure> {
    work_with(tenure, &mut Stateless)
}

pub fn work_with(tenure: &mut Tenure<'_>, hooks: &mut impl LoopHooks) -> Result<(), Failure> {
    tenure.open(None)?;
    let mut merge = Merge::new(tenure);
    let outcome = work_until_over(tenure, &mut merge, hooks);
    outcome.and(merge.resume_all(tenure))
}

fn work_until_over(tenure: &mut Tenure<'_>, merge: &mut Merge, hooks: &mut impl LoopHooks) -> Result<(), Failure> {
    let (mut last_tick, mut wait, mut replay_guard) = (Instant::now(), Duration::ZERO, ReplayGuard::default());
    while !tenure.is_over() {
        let turn = take_turn(tenure, merge, &mut replay_guard, hooks, wait)?;
        replay_guard.confirm(tenure)?;
        if let Turn::Retry(reason) = turn {
            // The records before it are committed, so that each retry begins with this one and repeats no work.
            if tenure.needs_commit() {
                hooks.commit(tenure)?;
            }
            return Err(Failure::Pause(reason));
        }
        replay_guard.tick();
        if last_tick.elapsed() >= TICK && hooks.tick(tenure, merge)? {
            last_tick = Instant::now();
        }
        let is_dry = matches!(turn, Turn::Dry);
        if tenure.is_commit_due(is_dry) || hooks.is_full(tenure) {
            commit(tenure, merge, hooks)?;
            if is_dry && !tenure.is_interrupted() {
                std::thread::sleep(tenure.pace.rest());
            }
        }
        let until_commit = if tenure.output.writer.has_records() { tenure.pace.left() } else { TICK };
        wait = if is_dry { TICK.saturating_sub(last_tick.elapsed()).min(until_commit) } else { Duration::ZERO };
    }
    commit(tenure, merge, hooks)
}

/// Processes a few records. It waits only for the first.
fn take_turn(
    tenure: &mut Tenure<'_>,
    merge: &mut Merge,
    replay_guard: &mut ReplayGuard,
    hooks: &mut impl LoopHooks,
    mut wait: Duration,
) -> Result<Turn, Failure> {
    let mut now = None;
    for _ in 0..RECORDS_PER_TURN.min(tenure.retry.bisection.limit()) {
        let Some((index, mut message)) = hooks.next(tenure, merge, std::mem::take(&mut wait))? else {
            return Ok(Turn::Dry);
        };
        let dead = tenure.counts.dead();
        let overtaken = replay_guard.rejection_for(tenure, merge, index, &mut message)?;
        if let Some(reason) = process(tenure, index, message, overtaken, *now.get_or_insert_with(now_ms))? {
            return Ok(Turn::Retry(reason));
        }
        // After a dead letter the caller checks `--max-dead-letters`.
        if tenure.counts.dead() > dead || tenure.is_transaction_full(0) {
            break;
        }
    }
    Ok(Turn::Busy)
}

/// Adds a record's output, or its dead letter, to the open transaction. If it can do neither, it returns why the record
/// has to be tried again.
fn process(
    tenure: &mut Tenure<'_>,
    index: usize,
    message: Message,
    overtaken: Option<Rejection>,
    now: i64,
) -> Result<Option<String>, Failure> {
    let known = overtaken.or_else(|| tenure.known_rejection(message.origin.as_ref()?));
    let ((origin, task), record) = (task_for(&mut tenure.tasks, &message)?, message.record.clone());
    let owned = &tenure.partitions[index];
    let time = owned.metadata.state.as_ref().and_then(|state| state.time);
    let mut from = InputPartition { input: owned.metadata.kind, is_retry: owned.is_retry(), time };
    let span = tenure.worker.begin_span(&record, Some(&origin));
    let outcome = match known {
        Some(rejection) => Err(rejection.into()),
        None => tenure.output.collect(&tenure.retry.refused_results, now, |collector| {
            Span::around(span.as_ref(), collector, |collector| task.process_from(&mut from, message, now, collector))
        })?,
    };
    let passage = &task.take_passage();
    match outcome {
        Ok(()) => {
            let set_aside = task.take_set_aside();
            tenure.partitions.mark_done(index, origin.offset)?;
            let count = tenure.output.send_collected(&mut tenure.retry.retention)?;
            tenure.partitions.metadata_mut(index).state.iter_mut().for_each(|state| state.time = from.time);
            let rekeys = tenure.worker.stage.stateful().is_some_and(|declared| declared.rekey.is_some());
            match rekeys && from.input == InputKind::Main && count > 0 {
                true => tenure.counts.repartitioned(passage, &origin),
                false => tenure.counts.passed_after(passage, Some(&origin), record.timestamp, count),
            }
            let own_letter = set_aside.iter().find(|(message, _)| message.origin.as_ref() == Some(&origin));
            tenure.counts.spans.end(span, own_letter.map_or(Ok(count), |(_, rejection)| Err(&rejection.reason)));
            write_set_aside(tenure, origin.partition, set_aside)?;
        }
        Err(RecordError::Rejected(rejection)) => {
            tenure.partitions.mark_done(index, origin.offset)?;
            tenure.counts.spans.end(span, Err(&rejection.reason));
            write_dead_letter(tenure, index, Message { origin: Some(origin), ..record.into() }, rejection, passage)?;
        }
        Err(RecordError::Retry(reason)) => {
            tenure.note_held(&origin);
            return Ok(Some(reason));
        }
    }
    Ok(None)
}

pub fn tick_all(tenure: &mut Tenure<'_>, now: i64) -> Result<(), Failure> {
    // If the transaction fills up, the remaining tasks wait for the next tick. A random order starves none of them.
    let mut numbers: Vec<_> = tenure.tasks.keys().copied().collect();
    fastrand::shuffle(&mut numbers);
    for number in numbers {
        if tick(tenure, number, now)? && tenure.is_transaction_full(0) {
            break;
        }
    }
    Ok(())
}

/// Lets time pass in one task, and returns whether anything came of it.
pub fn tick(tenure: &mut Tenure<'_>, number: i32, now: i64) -> Result<bool, Failure> {
    let Some(task) = tenure.tasks.get_mut(&number) else { return Ok(false) };
    let outcome = tenure.output.collect(&tenure.retry.refused_results, now, |collector| task.tick(now, collector))?;
    // There is no record that could become a dead letter, so even a rejection can only pause the app.
    outcome.map_err(|error| Failure::Pause(error.to_string()))?;
    let set_aside = task.take_set_aside();
    let count = tenure.output.send_collected(&mut tenure.retry.retention)?;
    tenure.counts.released(count);
    let has_output = count > 0 || !set_aside.is_empty();
    write_set_aside(tenure, number, set_aside).map(|()| has_output)
}

/// Records that a task had held and has now given up on, and results that cannot be written.
fn write_set_aside(tenure: &mut Tenure<'_>, number: i32, records: Vec<(Message, Rejection)>) -> Result<(), Failure> {
    records.into_iter().try_for_each(|(message, rejection)| {
        // The app may have been given another input since it read the record.
        let partitions = &tenure.partitions;
        let own = message.origin.as_ref().and_then(|origin| partitions.index_of(&origin.topic, origin.partition).ok());
        let of_task = || partitions.iter().position(|owned| owned.partition.number == number && !owned.is_retry());
        write_dead_letter(tenure, own.or_else(of_task).unwrap_or(0), message, rejection, &Passage::default())
    })
}

/// A result has no origin. It is given the position of the partition's last record, so that its replay comes back to
/// the same task.
fn write_dead_letter(
    tenure: &mut Tenure<'_>,
    index: usize,
    Message { record, origin, .. }: Message,
    Rejection { kind, reason }: Rejection,
    passage: &Passage,
) -> Result<(), Failure> {
    let owned = &tenure.partitions[index];
    let origin = origin.unwrap_or_else(|| owned.position((owned.offsets.done() - 1).max(0)));
    let kind = match kind {
        RejectionKind::Late { closes_at } => DeadLetterKind::Late { closes_at },
        RejectionKind::Result => DeadLetterKind::Result,
        _ => DeadLetterKind::Record,
    };
    tenure.write_dead_letter(index, &DeadLetter { origin, record, reason }, &kind, passage)
}

/// Call it only when every record that the merge has given out is done.
fn commit(tenure: &mut Tenure<'_>, merge: &Merge, hooks: &mut impl LoopHooks) -> Result<(), Failure> {
    tenure.fetcher.step_over_markers(&mut tenure.partitions)?;
    for index in 0..tenure.partitions.len() {
        let next = merge.next_offset(tenure, index);
        tenure.partitions.done_until(index, next)?;
    }
    hooks.commit(tenure)?;
    tenure.journal_offsets_if_due()
}
